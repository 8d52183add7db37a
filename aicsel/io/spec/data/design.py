"""Designs for prediction: the series of a dataset at new times, or at new values of a column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aicsel.core.correlation import get_correlations
from aicsel.core.dataset import Columns, Dataset, Floats
from aicsel.core.errors import InputError, suggest_name
from aicsel.core.formula import TIME, parse_label_test
from aicsel.core.model import Model
from aicsel.io.spec.data.grouping import factorize_rows, split_by_group


def build_design(model: Model, points: Sequence[float], template: Dataset, along: str) -> Dataset:
    """Implement `Collection.build_design`. Rows are ordered by series, then by point."""
    is_observed = np.isin(template.observable, list(model.observables))
    template = template.take_rows(np.flatnonzero(is_observed))
    numeric_columns = sorted(
        {symbol.name for symbol in model.columns} & set(template.columns.numbers)
    )
    if along != TIME.name and along not in numeric_columns:
        message = f"model `{model.name}` uses no column `{along}`"
        raise InputError(message, hint=suggest_name(along, numeric_columns))

    label_columns = _find_label_columns(model)
    # In a spec without data, every label is empty.
    series_columns = [name for entry in get_correlations(model).values() for name in entry.series]
    labels = dict.fromkeys([*label_columns, *series_columns], np.full(len(template), "")) | dict(
        template.columns.labels
    )
    keys = [template.experiment, template.observable, *(labels[name] for name in label_columns)]
    series_indices, first_rows = factorize_rows(keys, len(template))
    series_rows = split_by_group(series_indices)

    numbers = {}
    for name, values in {**template.columns.numbers, TIME.name: template.time}.items():
        medians = [_compute_lower_median(values[rows]) for rows in series_rows]
        numbers[name] = np.repeat(medians, len(points))
    numbers[along] = np.tile(np.asarray(points, dtype=float), len(first_rows))
    time = numbers.pop(TIME.name)
    rows = np.repeat(first_rows, len(points))
    design = replace(
        template.take_rows(rows),
        value=np.full(len(rows), np.nan),
        censored=np.zeros(len(rows), dtype=np.int64),
        time=time,
        columns=Columns(
            numbers=numbers, labels={name: column[rows] for name, column in labels.items()}
        ),
    )
    return _split_experiments(design, along) if along != TIME.name and model.initial else design


def _find_label_columns(model: Model) -> list[str]:
    names = {parameter.per for parameter in model.parameters if parameter.per}
    names |= {effect.column for effect in model.random.values()}
    names |= {lookup.column for lookup in model.lookups.values()}
    names |= {test[0] for symbol in model.columns if (test := parse_label_test(symbol.name))}
    return sorted(names)


def _compute_lower_median(values: Floats) -> float:
    """Return the lower median, ignoring NaN. Unlike the midpoint, it is a value that occurs."""
    ordered = np.sort(values[~np.isnan(values)])
    return ordered[(len(ordered) - 1) // 2] if len(ordered) else np.nan


def _split_experiments(dataset: Dataset, column: str) -> Dataset:
    """Make each value of `column` a separate experiment, with its parent's schedule rows."""
    parents = dataset.experiment.tolist()
    names = [
        f"{parent}, {value}".removeprefix(", ")
        for parent, value in zip(parents, dataset.columns[column].tolist(), strict=True)
    ]
    parent_by_name = dict(zip(names, parents, strict=True))
    schedules = {}
    for schedule_name, schedule in dataset.schedules.items():
        rows = {
            name: schedule.rows[parent]
            for name, parent in parent_by_name.items()
            if parent in schedule.rows
        }
        schedules[schedule_name] = replace(schedule, rows=rows)
    return replace(dataset, experiment=np.array(names), schedules=schedules)
