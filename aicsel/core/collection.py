"""The interface of a collection of models, and the space of choices that generates them."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from random import Random
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Self

from aicsel.core.dataset import Columns, Dataset
from aicsel.core.errors import InputError, Location, Notice, suggest_name
from aicsel.core.model import Model
from aicsel.core.options import Criterion, ParameterCount, SearchStrategy

type Choice = Mapping[str, str]  # assumption -> option
type _Assumptions = tuple[Assumption, ...]
# For each exclusion, the (assumption, option) pairs that are not matched yet. An empty set means
# that the partial choice is excluded.
type _Exclusions = frozenset[frozenset[tuple[str, str]]]

_OPTION_DIGITS = digits + ascii_uppercase + ascii_lowercase
# Counting choices under exclusions is #SAT, which is exponential in the worst case.
MAX_COUNTING_STEPS = 1_000_000


@dataclass(frozen=True, eq=False)
class Assumption:
    name: str
    options: Mapping[str, _Assumptions]  # option -> the assumptions nested under it

    def restrict_options(self, choice: Choice) -> Assumption:
        """Keep only the option that `choice` selects, if any, here and in nested assumptions."""
        is_selected = choice.get(self.name) in self.options
        options = {
            option: tuple(nested.restrict_options(choice) for nested in self.options[option])
            for option in ([choice[self.name]] if is_selected else self.options)
        }
        return Assumption(self.name, options)

    def iter_nested(self) -> Iterator[Assumption]:
        """Yield this assumption and its descendants, in preorder."""
        yield self
        for nested in self.options.values():
            for assumption in nested:
                yield from assumption.iter_nested()


@dataclass(frozen=True, eq=False)
class ChoiceSpace:
    """All combinations of options that are not excluded, counted and indexed without listing."""

    assumptions: _Assumptions = ()
    exclude: Sequence[Choice] = ()
    prefix: str = ""  # if set, a name is the prefix and one character for each option
    # Memoizes a pure function, so concurrent writes store equal values.
    _counts: dict[tuple[_Assumptions, _Exclusions], int] = field(default_factory=dict, init=False)

    @property
    def size(self) -> int:
        return self._count_choices(self.assumptions, self._exclusions)

    @cached_property
    def options(self) -> dict[str, tuple[str, ...]]:
        """The options of every assumption, including nested assumptions."""
        by_assumption: dict[str, list[str]] = {}
        for root in self.assumptions:
            for assumption in root.iter_nested():
                by_assumption.setdefault(assumption.name, []).extend(assumption.options)
        return {name: tuple(dict.fromkeys(options)) for name, options in by_assumption.items()}

    def format_name(self, choice: Choice) -> str:
        """Return the name of the model that `choice` generates."""
        if self.prefix:
            indices = (self.options[name].index(option) for name, option in choice.items())
            return self.prefix + "".join(_OPTION_DIGITS[i : i + 1] or f"({i})" for i in indices)
        if self._has_ambiguous_options:
            return "+".join(f"{name}={option}" for name, option in choice.items()) or "model"
        return "+".join(choice.values()) or "model"

    def find_choice(self, name: str) -> Choice | None:
        """Invert `format_name`. Return None if no choice has this name."""

        def iter_candidates(partial: Choice, pending: _Assumptions) -> Iterator[Choice]:
            if not pending:
                yield partial
                return
            for option, nested in pending[0].options.items():
                extended = {**partial, pending[0].name: option}
                if name.startswith(self.format_name(extended)):
                    yield from iter_candidates(extended, nested + pending[1:])

        for choice in iter_candidates({}, self.assumptions):
            if self.format_name(choice) == name and self.complete_choice(choice) is not None:
                return choice
        return None

    def __iter__(self) -> Iterator[Choice]:
        return map(self.get_choice, range(self.size))

    def get_choice(self, index: int) -> Choice:
        """Return the choice at `index` in lexicographic order."""
        choice: dict[str, str] = {}
        pending, exclusions = self.assumptions, self._exclusions
        while pending:
            for option, next_pending, next_exclusions in _iter_branches(pending, exclusions):
                count = self._count_choices(next_pending, next_exclusions)
                if index < count:
                    choice[pending[0].name] = option
                    pending, exclusions = next_pending, next_exclusions
                    break
                index -= count
            else:
                raise IndexError(index)
        return choice

    def draw_choice(self, random: Random) -> Choice:
        """Draw a choice uniformly at random."""
        return self.get_choice(random.randrange(self.size))

    def complete_choice(self, partial: Choice) -> Choice | None:
        """Return the first choice that agrees with `partial` on their common assumptions."""
        restricted = tuple(assumption.restrict_options(partial) for assumption in self.assumptions)
        return next(iter(replace(self, assumptions=restricted)), None)

    def iter_neighbors(self, choice: Choice, changes: int = 1) -> Iterator[Choice]:
        """Yield the choices that differ from `choice` in exactly `changes` assumptions.

        A nested assumption that a change activates takes its first allowed option.
        """
        single_changes = [
            (name, option)
            for name in choice
            for option in self.options[name]
            if option != choice[name]
        ]
        for change in map(dict, combinations(single_changes, changes)):
            if len(change) < changes:  # two options of the same assumption
                continue
            neighbor = self.complete_choice({**choice, **change})
            if neighbor is not None and change.items() <= neighbor.items():
                yield neighbor

    @cached_property
    def _has_ambiguous_options(self) -> bool:
        counts = Counter(option for options in self.options.values() for option in options)
        return any(count > 1 for count in counts.values())

    @cached_property
    def _exclusions(self) -> _Exclusions:
        return frozenset(frozenset(pattern.items()) for pattern in self.exclude)

    def _count_choices(self, pending: _Assumptions, exclusions: _Exclusions) -> int:
        if frozenset() in exclusions:
            return 0
        if not pending:
            return 1
        if (pending, exclusions) not in self._counts:
            if len(self._counts) * len(self.exclude) > MAX_COUNTING_STEPS:
                raise InputError(
                    "the entries of `exclude` are too interdependent to count the models",
                    hint="nest assumptions that depend on each other, or list the `models`",
                )
            total = 0
            for _, next_pending, next_exclusions in _iter_branches(pending, exclusions):
                total += self._count_choices(next_pending, next_exclusions)
            self._counts[pending, exclusions] = total
        return self._counts[pending, exclusions]


def _iter_branches(
    pending: _Assumptions, exclusions: _Exclusions
) -> Iterator[tuple[str, _Assumptions, _Exclusions]]:
    """Yield each option of `pending[0]`, with the assumptions and exclusions that then remain."""
    name = pending[0].name
    for option, nested in pending[0].options.items():
        remaining = frozenset(
            pattern - {(name, option)}
            for pattern in exclusions
            if dict(pattern).get(name, option) == option
        )
        yield option, nested + pending[1:], remaining


@dataclass(frozen=True, kw_only=True)
class SelectionDefaults:
    """The `selection` section of a spec. Options given by the caller take precedence."""

    criterion: Criterion | None = None
    search: SearchStrategy | None = None
    initial_choice: Choice | None = None  # of a stepwise search
    count: ParameterCount = ParameterCount.ESTIMABLE


class Collection(ABC):
    """The models of a spec and the datasets to fit them to.

    Models are built and validated on demand, which may raise `InputError`. No method changes a
    collection, so threads may share one.
    """

    title: str
    datasets: tuple[Dataset, ...]  # empty if the spec has no data
    files: Sequence[Path]  # the table files that were read, for data, events and inputs
    notices: Sequence[Notice]
    choices: ChoiceSpace
    listed_models: Mapping[str, Choice]  # the spec's `models`; if empty, each choice is a model
    selection: SelectionDefaults
    time_name: str  # the header of the time column; "" if there is none
    _original_datasets: tuple[Dataset, ...] = ()  # set by `select_datasets`

    @property
    def all_datasets(self) -> tuple[Dataset, ...]:
        """The spec's datasets, including those that `select_datasets` left out."""
        return self._original_datasets or self.datasets

    @property
    def size(self) -> int:
        return len(self.listed_models) or self.choices.size

    def get_dataset(self, name: str) -> Dataset:
        by_name = {dataset.name: dataset for dataset in self.datasets}
        if name not in by_name:
            raise InputError(f"the spec has no dataset `{name}`", hint=suggest_name(name, by_name))
        return by_name[name]

    def select_datasets(self, names: Iterable[str]) -> Self:
        """Return a copy with only the named datasets, in that order. No names selects all."""
        subset = copy.copy(self)
        subset.datasets = tuple(map(self.get_dataset, dict.fromkeys(names))) or self.datasets
        subset._original_datasets = self.all_datasets
        return subset

    @abstractmethod
    def iter_models(self) -> Iterator[Model]:
        """Yield every model in order. Two identical models raise `InputError`."""

    @abstractmethod
    def build_model(self, choice: Choice) -> Model:
        """Build the model for one combination of options."""

    @abstractmethod
    def find_model(self, name: str) -> Model:
        """Build the model with this name, without enumerating the collection."""

    @abstractmethod
    def collect_warnings(
        self, models: Sequence[Model], *, is_complete: bool = True
    ) -> list[Notice]:
        """Return warnings about `models`, such as negative states.

        If `is_complete`, `models` is the entire collection, so unused parameters are reported.
        """

    @abstractmethod
    def locate_model(self, model: Model) -> Location:
        """Return where the spec defines `model`, or the last of its options."""

    @abstractmethod
    def fix_values(self, values: Mapping[str, float]) -> Collection:
        """Return a copy in which these parameters, definitions, states or columns are fixed."""

    @abstractmethod
    def build_design(
        self,
        model: Model,
        points: Sequence[float],
        template: Dataset | None = None,
        along: str = "t",
    ) -> Dataset:
        """Build a dataset to predict: each series of `like` at each of `points` of column `along`.

        A series is one observable in one experiment, with one label in each label column that the
        model uses. Other columns take their median in the series. `like` defaults to the spec's
        first dataset; a spec without data has one series for each observable.
        """

    @abstractmethod
    def locate_measurement(self, dataset: str, row: int) -> Location:
        """Return the file and line of a row of the named dataset."""

    @abstractmethod
    def read_all_columns(self, dataset: str) -> Columns:
        """Return every column of the data at the rows of the named dataset, used or not.

        Each is labels, with "" if missing. Those that hold only numbers are numbers too.
        """

    @abstractmethod
    def parse_time(self, text: str) -> float:
        """Convert a number, `inf`, a date or h:mm:ss to a value of `t`."""

    @abstractmethod
    def format_time(self, time: float) -> str:
        """Invert `parse_time`. The result is a date if the data's times are dates."""
