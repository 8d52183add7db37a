"""New conditions for a fitted model: changed values of parameters, definitions or columns."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from aicsel.core.collection import Collection
from aicsel.core.dataset import Columns, Dataset
from aicsel.core.errors import InputError, suggest_name
from aicsel.core.formula import TIME, At, evaluate_formula, iter_subexpressions
from aicsel.core.messages import Option
from aicsel.core.model import Model
from aicsel.core.parameters import list_estimated_parameters, strip_label
from aicsel.core.random_effects import list_variance_parameters

_MAX_NAMES_IN_HINT = 30
_TIME_TOLERANCE = 1e-9  # for round-off in a time such as t - 0.1


@dataclass(frozen=True)
class Conditions:
    """Validated changes."""

    collection: Collection  # with the changed values substituted
    numbers: Mapping[str, float]  # by parameter, definition or numeric column
    labels: Mapping[str, str]  # by label column
    group_columns: Set[str]  # those that label the individuals of some model

    def build_model(self, name: str) -> Model:
        return self.collection.find_model(name)

    def apply_to_dataset(self, dataset: Dataset) -> Dataset:
        """Keep the experiments that the changes name, and set the columns in all their rows."""
        for column, label in self.labels.items():
            if column in self.group_columns or _is_experiment_selector(dataset, column):
                rows = np.flatnonzero(dataset.columns.labels[column] == label)
                if column in self.group_columns and not len(rows):
                    raise InputError(
                        f"dataset `{dataset.name}` has no {column} `{label}`",
                        hint=t"choose the dataset that has it with {Option('dataset')}",
                    )
                dataset = dataset.take_rows(rows) if len(rows) else dataset

        def fill_columns(
            columns: Mapping[str, np.ndarray], changes: Mapping[str, object]
        ) -> dict[str, np.ndarray]:
            return {
                name: np.full(len(dataset), changes[name]) if name in changes else values
                for name, values in columns.items()
            }

        numbers = fill_columns(dataset.columns.numbers, self.numbers)
        labels = fill_columns(dataset.columns.labels, self.labels)
        return replace(dataset, columns=Columns(numbers=numbers, labels=labels))

    def get_individual(self, model: Model) -> str | None:
        """Return the label that is set for the column of the random effects, if any."""
        return self.labels.get(model.group_column)

    def get_override(self, parameter: str) -> float | None:
        """Return the value set for an estimated parameter, if any. `k` sets every `k[label]`."""
        return self.numbers.get(parameter, self.numbers.get(strip_label(parameter)))


def parse_conditions(
    collection: Collection, models: Sequence[Model], changes: Mapping[str, str]
) -> Conditions:
    """Validate `changes`, which maps names to values as text."""
    columns = collection.datasets[0].columns if collection.datasets else Columns()
    labels = {name: text for name, text in changes.items() if name in columns.labels}
    numbers = {
        name: _parse_number(collection, name, text)
        for name, text in changes.items()
        if name in columns.numbers or name not in labels
    }
    grouping_columns = {parameter.per for model in models for parameter in model.parameters}
    group_columns = {model.group_column for model in models if model.random}
    for column, label in labels.items():
        if column in grouping_columns | group_columns or column not in numbers:
            _check_label(collection, column, label)
    # A per-label value and a name such as `noise.sd` are not declared, so the spec cannot fix them.
    undeclared_names = [name for name in numbers if "[" in name or "." in name]
    _check_estimated(collection, models, undeclared_names)
    fixed_values = {name: value for name, value in numbers.items() if name not in undeclared_names}
    if fixed_values:
        collection = collection.fix_values(fixed_values)
    return Conditions(collection, numbers, labels, group_columns)


def check_start_time(model: Model, design: Dataset, estimates: Mapping[str, float]) -> None:
    """Raise `InputError` if a row of `design` needs the state before the model's start time."""
    if not model.initial:
        return

    def get_value(name: str) -> object:
        if name == TIME.name:
            return design.time
        return design.columns[name] if name in design.columns else estimates.get(name, np.nan)

    start = np.broadcast_to(evaluate_formula(model.start, get_value), len(design))
    for name, observable in model.observables.items():
        nodes = iter_subexpressions(observable.formula)
        for time in (TIME, *(node.args[1] for node in nodes if isinstance(node, At))):
            is_early = evaluate_formula(time, get_value) < start - _TIME_TOLERANCE
            is_early &= design.observable == name
            if is_early.any():
                row = is_early.argmax()
                relation = "is before" if time == TIME else f"makes `at()` in `{name}` look before"
                raise InputError(
                    f"t = {design.time[row]:g} {relation} the start of model `{model.name}`",
                    hint=f"it starts at t = {start[row]:g}",
                )


def format_name_hint(name: str, candidates: Iterable[str], prefix: str) -> str:
    """Suggest the candidate most similar to `name`, or else list the candidates after `prefix`."""
    names = sorted(candidates)
    return suggest_name(name, names) or f"{prefix} {', '.join(names[:_MAX_NAMES_IN_HINT])}"


def _is_experiment_selector(dataset: Dataset, column: str) -> bool:
    """Whether `column` is part of the experiments' names, and more than a number in formulas."""
    pairs = set(
        zip(dataset.experiment.tolist(), dataset.columns.labels[column].tolist(), strict=True)
    )
    if column in dataset.columns.numbers and not dataset.schedules:
        return all(experiment == label for experiment, label in pairs)
    return all(
        f", {label}, " in f", {experiment}, " or f'"{label}"' in experiment
        for experiment, label in pairs
    )


def _check_label(collection: Collection, column: str, label: str) -> None:
    known_labels = {
        str(value) for dataset in collection.datasets for value in dataset.columns.labels[column]
    }
    if label not in known_labels:
        raise InputError(
            f"column `{column}` has no label `{label}` in the data",
            hint=format_name_hint(label, known_labels, "it has"),
        )


def _check_estimated(collection: Collection, models: Sequence[Model], names: Sequence[str]) -> None:
    known_names: set[str] = set()
    for model in models:
        parameters = [parameter for parameter in model.parameters if parameter.is_implicit]
        parameters += list_variance_parameters(model)
        for dataset in collection.datasets:
            parameters += list_estimated_parameters(model, dataset)
        known_names.update(parameter.name for parameter in parameters)
    for name in names:
        if name not in known_names:
            hint = format_name_hint(name, known_names, "it estimates")
            raise InputError(f"the model has no `{name}` to set", hint=hint)


def _parse_number(collection: Collection, name: str, text: str) -> float:
    """Accept a number, or a time in the format of the data, such as a date."""
    try:
        value = float(text)
    except ValueError:
        try:
            value = collection.parse_time(text)
        except InputError:
            value = np.nan
    if not np.isfinite(value):
        raise InputError(f"`{name}` must be set to a finite number, not `{text}`")
    return value
