"""The series of a dataset: which measurements share a curve, and the variable along that curve."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from aicsel.core.collection import Collection
from aicsel.core.dataset import Columns, Dataset, Floats, Integers, Schedule
from aicsel.core.errors import InputError, suggest_name
from aicsel.core.formula import TIME, At, find_symbols, iter_subexpressions, parse_label_test
from aicsel.core.input_range import check_input_range
from aicsel.core.model import Model, Noise
from aicsel.core.parameters import find_dependencies

SMOOTH_POINT_COUNT = 160  # a curve with this many points looks smooth
_MAX_LEVELS = 12  # a column with more distinct values is a covariate, without a curve per value


@dataclass(frozen=True, kw_only=True, eq=False)
class Series:
    """One observable under one set of conditions."""

    observable: str
    condition: str  # such as "dose=10, strain=wt"; empty if the dataset has only one
    along: str  # "t", or a numeric column
    x: Floats  # (point_count,), the values of `along` to predict at
    row_indices: Integers  # the row indices of its measurements in the dataset
    fixed_columns: Mapping[str, float]  # columns that vary among those rows, fixed at their median
    design: Dataset  # one row for each x


def find_series(
    collection: Collection,
    dataset: Dataset,
    models: Sequence[Model],
    along: str | None = None,
    points: Sequence[float] | int = SMOOTH_POINT_COUNT,
) -> list[Series]:
    """Split `dataset` into series that are common to all `models`.

    `points` is the values of `along`, or how many to spread over the measured range.
    """
    predictors = _list_predictors(dataset, models)
    along = along or choose_x_variable(dataset, models)
    if along not in (TIME.name, *predictors):
        choices = ", ".join([TIME.name, *predictors])
        hint = suggest_name(along, predictors) or f"choose from {choices}"
        raise InputError(f"the curves do not depend on a column `{along}`", hint=hint)
    dependent_models = [
        model
        for model in models
        if along == TIME.name or any(symbol.name == along for symbol in model.columns)
    ]
    design_model = max(dependent_models, key=lambda model: len(model.initial))
    measured_x, start = get_x_values(dataset, along), _find_common_start(models, along)

    all_series = []
    for (condition, observable), rows in group_rows(dataset, models, along):
        template = dataset.take_rows(rows)
        template = replace(template, experiment=np.full(len(rows), template.experiment[0]))
        if isinstance(points, int):
            grid = _create_grid(measured_x[rows], measured_x, points, start)
        else:
            grid = list(points)
        design = collection.build_design(design_model, grid, template, along)
        if not isinstance(points, int):  # a default grid ends at the samples, which are checked
            for model in models:
                check_input_range(model, design)
        fixed_columns = {
            column: float(design.columns[column][0])
            for column in predictors
            if column != along and np.ptp(template.columns[column]) > 0
        }
        all_series.append(
            Series(
                observable=observable,
                condition=condition,
                along=along,
                x=np.array(grid, dtype=float),
                row_indices=rows,
                fixed_columns=fixed_columns,
                design=design,
            )
        )
    return all_series


def group_rows(
    dataset: Dataset, models: Sequence[Model], along: str
) -> list[tuple[tuple[str, str], Integers]]:
    """Return ((condition, observable), row indices) for each series, in order of appearance."""
    factors = _list_condition_factors(dataset, models, along)
    groups: dict[tuple[str, ...], list[int]] = {}
    for row, key in enumerate(zip(*factors, dataset.observable.tolist(), strict=True)):
        groups.setdefault(key, []).append(row)
    return [
        ((", ".join(levels), observable), np.array(rows))
        for (*levels, observable), rows in groups.items()
    ]


def choose_x_variable(dataset: Dataset, models: Sequence[Model]) -> str:
    """Return `t` if the models and data have a time course, else the most varied predictor."""
    uses_time = any(
        model.initial or TIME in find_symbols(*model.iter_formulas()) for model in models
    )
    is_finite = np.isfinite(dataset.time)
    experiments = dataset.experiment[is_finite].tolist()
    samples = set(zip(experiments, dataset.time[is_finite], strict=True))
    if uses_time and len(samples) > len(set(experiments)):
        return TIME.name
    level_counts = {
        column: len(np.unique(dataset.columns[column]))
        for column in _list_predictors(dataset, models)
    }
    most_varied = max(level_counts, key=level_counts.__getitem__, default=TIME.name)
    return TIME.name if uses_time and level_counts.get(most_varied, 1) == 1 else most_varied


def get_x_values(dataset: Dataset, along: str) -> Floats:
    return dataset.time if along == TIME.name else dataset.columns[along]


def remove_noise(model: Model) -> Model:
    """Return `model` with default noise, so that its formulas are only those of the means."""
    observables = {
        name: replace(observable, noise=Noise()) for name, observable in model.observables.items()
    }
    return replace(model, observables=observables)


def concatenate_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """Concatenate the rows of `datasets`, which have the same columns and schedules."""

    def concatenate_columns(tables: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
        return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}

    def merge_schedules(name: str) -> Schedule:
        schedules = [dataset.schedules[name] for dataset in datasets]
        rows = {key: value for schedule in schedules for key, value in schedule.rows.items()}
        return replace(schedules[0], rows=rows)

    return Dataset(
        name=datasets[0].name,
        observable=np.concatenate([dataset.observable for dataset in datasets]),
        value=np.concatenate([dataset.value for dataset in datasets]),
        censored=np.concatenate([dataset.censored for dataset in datasets]),
        time=np.concatenate([dataset.time for dataset in datasets]),
        experiment=np.concatenate([dataset.experiment for dataset in datasets]),
        columns=Columns(
            numbers=concatenate_columns([dataset.columns.numbers for dataset in datasets]),
            labels=concatenate_columns([dataset.columns.labels for dataset in datasets]),
        ),
        schedules={name: merge_schedules(name) for name in datasets[0].schedules},
    )


def list_slices(datasets: Sequence[Dataset]) -> list[slice]:
    """Return the rows that each of `datasets` has in their concatenation."""
    offsets = accumulate(map(len, datasets), initial=0)
    return [slice(start, stop) for start, stop in pairwise(offsets)]


def _list_predictors(dataset: Dataset, models: Sequence[Model]) -> list[str]:
    """Return the numeric columns that some mean depends on, excluding those only in the noise."""
    names = set()
    for model in models:
        dependencies = find_dependencies(
            model, *replace(remove_noise(model), events={}).iter_formulas()
        )
        for event in model.events.values():
            # The columns of an event's schedule shadow those of the data.
            shadowed = dataset.schedules[event.schedule].columns if event.schedule else ()
            symbols = find_dependencies(model, *event.iter_formulas())
            dependencies |= {symbol for symbol in symbols if symbol.name not in shadowed}
        names |= {symbol.name for symbol in dependencies & model.columns}
    return sorted(names & dataset.columns.numbers.keys())


def _list_condition_factors(
    dataset: Dataset, models: Sequence[Model], along: str
) -> list[list[str]]:
    """For each factor that distinguishes series, return its level in each row, as "dose=10"."""
    levels_by_column = {
        column: dataset.columns.labels[column]
        for column in sorted(find_label_columns(models) & dataset.columns.labels.keys())
    }
    x = get_x_values(dataset, along)
    has_states = any(model.initial for model in models)
    experiment_count = _count_distinct_rows(dataset.experiment)
    for column in [*_list_predictors(dataset, models), *([TIME.name] if has_states else [])]:
        values = get_x_values(dataset, column)
        is_per_experiment = (
            has_states and _count_distinct_rows(dataset.experiment, values) == experiment_count
        )
        # A factorial design: few levels, and on average two or more of them at each x.
        is_crossed_with_x = _count_distinct_rows(values) <= _MAX_LEVELS and (
            _count_distinct_rows(values, x) >= 2 * _count_distinct_rows(x)
        )
        if column != along and (is_per_experiment or is_crossed_with_x or column == TIME.name):
            levels_by_column.setdefault(column, np.char.mod("%.10g", values))
    factors = [
        [f"{column}={level}" for level in levels.tolist()]
        for column, levels in levels_by_column.items()
    ]
    if dataset.schedules:
        # Each experiment has its own inputs, so only factors that vary within one add anything.
        factors = [dataset.experiment.tolist()] + [
            factor
            for factor in factors
            if _count_distinct_rows(dataset.experiment, np.array(factor)) > experiment_count
        ]
    return [factor for factor in factors if len(set(factor)) > 1]


def find_label_columns(models: Sequence[Model]) -> set[str]:
    columns: set[str] = set()
    for model in models:
        columns |= {parameter.per for parameter in model.parameters if parameter.per}
        columns |= find_tested_columns(model)
    return columns


def find_tested_columns(model: Model) -> set[str]:
    """Return the label columns that the formulas of `model` compare or use in a lookup."""
    columns = {test[0] for symbol in model.columns if (test := parse_label_test(symbol.name))}
    return columns | {lookup.column for lookup in model.lookups.values()}


def _count_distinct_rows(*columns: np.ndarray) -> int:
    return len(set(zip(*(column.astype(str).tolist() for column in columns), strict=True)))


def _find_common_start(models: Sequence[Model], along: str) -> float:
    """Return the earliest x at which every model is defined, or infinity if that is unknown."""
    formulas = [observable.formula for model in models for observable in model.observables.values()]
    if along != TIME.name or any(isinstance(node, At) for node in iter_subexpressions(*formulas)):
        return np.inf
    return max(
        float(model.start) if model.initial and model.start.is_number else np.inf
        for model in models
    )


def _create_grid(
    series_x: Floats, dataset_x: Floats, point_count: int, start: float
) -> list[float]:
    """Spread points over the measured range, geometrically if the measurements span decades.

    A steady-state measurement adds the point infinity.
    """
    finite_x = np.unique(series_x[np.isfinite(series_x)])
    if len(finite_x) < 2:
        finite_x = np.unique(dataset_x[np.isfinite(dataset_x)])
    steady_state = [np.inf] if np.isposinf(series_x).any() else []
    if not len(finite_x):
        return steady_state
    low, high = min(finite_x[0], start), finite_x[-1]
    positive_x = finite_x[finite_x > 0]
    grid = np.linspace(low, high, point_count)
    if low >= 0 and len(positive_x) > 2 and np.median(positive_x) < high / 10:
        geometric_grid = np.geomspace(positive_x[0], high, point_count - (low < positive_x[0]))
        # A curve for plotting keeps both grids, to look smooth on either kind of axis.
        linear_grid = grid if point_count >= SMOOTH_POINT_COUNT else np.empty(0)
        grid = np.concatenate([[low], geometric_grid, linear_grid])
    return [*np.unique(grid).tolist(), *steady_state]
