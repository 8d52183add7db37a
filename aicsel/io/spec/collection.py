"""The `Collection` that a spec describes."""

import copy
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np

from aicsel.core import limits
from aicsel.core.arithmetic import to_rational
from aicsel.core.collection import Choice, Collection
from aicsel.core.dataset import Columns, Dataset, Integers
from aicsel.core.errors import InputError, Location, Notice, deduplicate_notices, suggest_name
from aicsel.core.messages import Option
from aicsel.core.model import EffectDistribution, Model
from aicsel.core.options import SearchStrategy
from aicsel.core.reduction import canonicalize_model
from aicsel.io.spec.blocks import BlockEntry, BlockSection, EntryKey, ModelBlock
from aicsel.io.spec.checks import advisories
from aicsel.io.spec.checks.consistency import check_model_against_data
from aicsel.io.spec.data.design import build_design
from aicsel.io.spec.data.spec_data import read_spec_data
from aicsel.io.spec.data.stacked_table import MISSING_LABELS, TIME_COLUMN
from aicsel.io.spec.document import SpecNode
from aicsel.io.spec.observables import get_family_name, merge_noise_entries
from aicsel.io.spec.outline import SpecOutline
from aicsel.io.spec.parsing import Formula
from aicsel.io.spec.reduction import build_reduced_model
from aicsel.io.spec.sources import TableInput
from aicsel.io.spec.trials import attach_trials, declares_trials, iter_covering_choices

# For a misspelled model name: how many names are compared, and how many are listed.
_MAX_SUGGESTION_CANDIDATES = 200
_MAX_HINT_NAMES = 10


class SpecCollection(Collection):
    """Reads all tables on construction, and builds each model on demand."""

    def __init__(
        self, document: SpecNode, directory: Path, *, data: TableInput | None, need_data: bool
    ) -> None:
        self._outline = outline = SpecOutline(document)
        self._file_location = Location(document.location.file)
        self._fixed_entries: Mapping[EntryKey, BlockEntry] = {}  # set by `fix_values`
        self.title = document["title"].text
        self.choices = outline.choices
        self.selection = outline.parse_selection()
        self.listed_models = {name: model.choice for name, model in outline.listed_models.items()}

        # The first model determines the observables. Every other model must agree with it.
        self._first_name, first_choice = next(self._iter_named_choices())
        first_block = self._merge_blocks(self._first_name, first_choice)
        self._is_discrete = _classify_observables(first_block)
        observe_entries = first_block.get_entries(BlockSection.OBSERVE)
        self._data = read_spec_data(
            outline,
            {name: entry.location for name, entry in observe_entries.items()},
            directory,
            count_observables=[name for name, is_count in self._is_discrete.items() if is_count],
            replacement=data,
            need_data=need_data,
        )
        self.datasets = self._data.datasets if self._data.has_data else ()
        if self.datasets and any(map(declares_trials, outline.entries)):
            models = self._build_covering_models()
            self.datasets = tuple(
                attach_trials(dataset, models, self._file_location) for dataset in self.datasets
            )
        self.files = self._data.files
        self.time_name = self._data.table.get_header(TIME_COLUMN)
        self.notices = deduplicate_notices(
            [
                *outline.warn_unused_options(),
                *advisories.warn_ineffective_initial_values(outline),
                *self._data.notices,
            ]
        )

    def iter_models(self) -> Iterator[Model]:
        document = self._outline.document
        if self.size > limits.MAX_LISTED_MODELS:
            stepwise = Option("search", SearchStrategy.STEPWISE)
            raise InputError(
                f"there are {self.size:,} models, "
                f"and the limit for listing is {limits.MAX_LISTED_MODELS:,}",
                document["assumptions"].location,
                t"fit with {stepwise} to explore them without listing",
            )
        names: set[str] = set()
        first_names: dict[Hashable, str] = {}  # by canonical form
        for name, choice in self._iter_named_choices():
            location = self._outline.locate_model(name, choice)
            if name in names:
                hint = "remove `+` from the names of options"
                raise InputError(f"two models are named `{name}`", location, hint)
            names.add(name)
            model = self._build_named_model(name, choice)
            if self._fixed_entries:
                # Fixing values can make models identical, but such models are never ranked.
                yield model
                continue
            key = canonicalize_model(model, self._data.uniform_columns)
            first_name = first_names.setdefault(key, name)
            if first_name == name:
                yield model
            elif document["selection"]["twins"].text != "drop":
                raise InputError(
                    f"models `{first_name}` and `{name}` come out the same, and would count twice",
                    location,
                    "nest the assumption under the option where it matters, or `exclude` one; "
                    "under `models`, remove one",
                )

    def build_model(self, choice: Choice) -> Model:
        return self._build_named_model(self.choices.format_name(choice), choice)

    def find_model(self, name: str) -> Model:
        if self.listed_models:
            choice = self.listed_models.get(name)
        else:
            choice = self.choices.find_choice(name)
        if choice is None:
            names = list(dict(islice(self._iter_named_choices(), _MAX_SUGGESTION_CANDIDATES)))
            listing = "the models include " + ", ".join(names[:_MAX_HINT_NAMES])
            hint = suggest_name(name, names) or listing
            raise InputError(f"there is no model `{name}`", self._file_location, hint)
        return self._build_named_model(name, choice)

    def collect_warnings(
        self, models: Sequence[Model], *, is_complete: bool = True
    ) -> list[Notice]:
        notices = list(
            advisories.warn_unused_parameters(self._outline, models if is_complete else ())
        )
        distributions: dict[str, EffectDistribution] = {}
        for model in models:
            block = self._merge_blocks(model.name, model.assumptions)
            notices += advisories.warn_negative_states(model, block, self._data)
            notices += advisories.warn_random_effects(model, block, self._data, distributions)
        notices += advisories.warn_cumulative_counts(models[0], self._data)
        return deduplicate_notices(notices)

    def locate_model(self, model: Model) -> Location:
        return self._outline.locate_model(model.name, model.assumptions)

    def fix_values(self, values: Mapping[str, float]) -> Self:
        names = {*self._outline.declarations, *self._data.usage.numbers}
        location = self._file_location
        entries = dict(self._fixed_entries)
        for name, value in values.items():
            if name not in names:
                hint = suggest_name(name, names)
                raise InputError(f"the spec has no `{name}` to set", location, hint)
            section = (
                BlockSection.INITIAL
                if name in self._outline.state_names
                else BlockSection.PARAMETERS
            )
            entry = BlockEntry(section, name, Formula(to_rational(value), location), location)
            entries[entry.key] = entry
        collection = copy.copy(self)
        collection._fixed_entries = entries
        return collection

    def build_design(
        self,
        model: Model,
        points: Sequence[float],
        template: Dataset | None = None,
        along: str = "t",
    ) -> Dataset:
        return build_design(
            model, points, self._data.datasets[0] if template is None else template, along
        )

    def locate_measurement(self, dataset: str, row: int) -> Location:
        return self._data.table.locate_row(self._find_table_rows(dataset)[row])

    def read_all_columns(self, dataset: str) -> Columns:
        table, numbers, labels = self._data.table, {}, {}
        # A renamed column has two names, of which the spec's comes first.
        for name in {table.get_header(name) or name: name for name in table.names[::-1]}.values():
            with suppress(InputError):
                cells = table.read_labels(name)
                labels[name] = np.where(np.isin(cells, MISSING_LABELS), "", cells)
                numbers[name], _ = table.read_numbers(name)
        return Columns(numbers=numbers, labels=labels).take_rows(self._find_table_rows(dataset))

    def parse_time(self, text: str) -> float:
        return self._data.time_axis.parse_time(text)

    def format_time(self, time: float) -> str:
        return self._data.time_axis.format_time(time)

    def _find_table_rows(self, dataset: str) -> Integers:
        """Return the row in the data table of each measurement of the named dataset."""
        pooled = self._data.measurements
        if key_column := self._outline.document["datasets"].text:
            return pooled.table_rows[pooled.dataset.columns.labels[key_column] == dataset]
        return pooled.table_rows

    def _iter_named_choices(self) -> Iterator[tuple[str, Choice]]:
        if self.listed_models:
            return iter(self.listed_models.items())
        return ((self.choices.format_name(choice), choice) for choice in self.choices)

    def _build_covering_models(self) -> list[Model]:
        """Build every listed model, or a model for each option."""
        named_choices = self.listed_models or {
            self.choices.format_name(choice): choice
            for choice in iter_covering_choices(self.choices)
        }
        models = []
        for name, choice in named_choices.items():
            with suppress(InputError):  # raised again if the model is used
                models.append(self._build_named_model(name, choice))
        return models

    def _merge_blocks(self, name: str, choice: Choice) -> ModelBlock:
        merged = self._outline.merge_blocks(name, choice)
        block = ModelBlock({**merged.entries, **self._fixed_entries})
        if not block.get_entries(BlockSection.OBSERVE):
            raise InputError(
                f"model `{name}` observes nothing",
                self._outline.locate_model(name, choice),
                "add `observe`, with a formula for each measured column",
            )
        return block

    def _build_named_model(self, name: str, choice: Choice) -> Model:
        block = self._merge_blocks(name, choice)
        location = self._outline.locate_model(name, choice)
        if self._data.has_data:
            self._check_comparable(name, block, location)
        try:
            model = build_reduced_model(block, name, choice, self._data)
        except OverflowError:
            raise InputError(f"a number in model `{name}` is too large", location) from None
        check_model_against_data(model, block, self._data)
        return model

    def _check_comparable(self, name: str, block: ModelBlock, location: Location) -> None:
        """Require the same observables as the first model, and a mass or a density as it has."""
        pair = f"`{self._first_name}` and `{name}`"
        is_discrete = _classify_observables(block)
        if unshared := is_discrete.keys() ^ self._is_discrete.keys():
            message = f"only one of models {pair} observes `{min(unshared)}`"
            hint = "all models must be scored on the same measurements"
            raise InputError(message, location, hint)
        for column in is_discrete:
            if is_discrete[column] != self._is_discrete[column]:
                message = f"one of models {pair} gives `{column}` a count family, and one a density"
                hint = "their likelihoods are not comparable: use one kind"
                raise InputError(message, location, hint)


def _classify_observables(block: ModelBlock) -> dict[str, bool]:
    """Map each observable to whether its noise family is discrete."""
    return {
        name: get_family_name(entries).is_discrete
        for name, entries in merge_noise_entries(block).items()
    }
