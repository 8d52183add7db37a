"""Validation of a stated correlation against the data."""

import numpy as np

from aicsel.core.correlation import SeriesLayout, assign_group_indices, get_correlations
from aicsel.core.dataset import Dataset, Integers
from aicsel.core.errors import InputError
from aicsel.core.model import Correlation
from aicsel.io.spec.blocks import ModelBlock
from aicsel.io.spec.checks.partial_evaluation import PartialEvaluator, RowMask
from aicsel.io.spec.data.grouping import factorize_rows
from aicsel.io.spec.data.spec_data import SpecData
from aicsel.io.spec.data.stacked_table import MISSING_LABELS, TIME_COLUMN
from aicsel.io.spec.observables import NoiseEntries, merge_noise_entries


def check_correlations(samples: PartialEvaluator, block: ModelBlock, data: SpecData) -> None:
    """Require uncensored measurements, each at a finite time in one series."""
    dataset, correlations = data.measurements.dataset, get_correlations(samples.model)
    for name, entries in merge_noise_entries(block).items():
        _check_series_columns(entries, data)
        rows = dataset.observable == name
        if name not in correlations or not rows.any():
            continue
        _check_time_column(samples, entries, data)
        context = f"`{name}` has `correlation: {entries['correlation'].value}`"
        samples.reject_rows(rows & np.isnan(dataset.time), "this measurement has no time")
        samples.reject_rows(
            rows & np.isinf(dataset.time),
            f"{context}, which cannot be combined with a steady-state measurement",
            "give the steady states a column and an observable of their own",
        )
        samples.reject_rows(
            rows & (dataset.censored != 0),
            f"{context}, which cannot be combined with a censored value",
            "leave the row out with `where`, or remove `correlation`",
        )
        for column in correlations[name].series:
            is_empty = np.isin(dataset.columns.labels[column], MISSING_LABELS)
            samples.reject_rows(rows & is_empty, f"`{column}` is empty here, but `series` needs it")
        _check_series(samples, correlations[name], rows, data, context)
        if samples.model.random:
            _check_series_within_groups(samples, correlations[name], rows, data, context)


def _check_series_within_groups(
    samples: PartialEvaluator, correlation: Correlation, rows: RowMask, data: SpecData, context: str
) -> None:
    """The likelihood of random effects is a product over individuals."""
    labels, column = samples.columns.labels, samples.model.group_column
    keys = (
        data.measurements.experiment_indices,
        rows,
        *(labels[name] for name in correlation.series),
    )
    series_indices, first_rows = factorize_rows(keys, len(rows))
    samples.reject_rows(
        rows & (labels[column] != labels[column][first_rows[series_indices]]),
        f"{context}, and this series spans several labels of `{column}`, the column of `random`",
        f"add `{column}` to `series` or to `experiments`",
    )


def _check_series_columns(entries: NoiseEntries, data: SpecData) -> None:
    for column in entries["series"].value.columns if "series" in entries else ():
        if column not in data.measurements.dataset.columns.labels:
            raise data.table.create_missing_column_error(column, entries["series"].location)


def _check_time_column(samples: PartialEvaluator, entries: NoiseEntries, data: SpecData) -> None:
    if error := data.measurements.column_errors.get(TIME_COLUMN):
        raise error
    if TIME_COLUMN not in data.table:
        columns = sorted(
            symbol.name
            for symbol in samples.model.columns
            if symbol.name in samples.columns.numbers
        )
        example = columns[0] if len(columns) == 1 else "COLUMN"
        raise InputError(
            "`correlation` decays with time, but the data have no column `t` or `time`",
            entries["correlation"].location,
            f"name the column along which the errors drift, as in `time: {example}`",
        )


def _check_series(
    samples: PartialEvaluator, correlation: Correlation, rows: RowMask, data: SpecData, context: str
) -> None:
    measurements, labels = data.measurements, samples.columns.labels
    series_indices = assign_group_indices(
        measurements.experiment_indices, *(labels[column] for column in correlation.series)
    )
    layout = SeriesLayout(measurements.dataset.time, np.where(rows, series_indices, -1))

    def reject_later_rows(is_invalid: np.ndarray, message: str, hint: str) -> None:
        """`is_invalid` follows `layout.rows`, and compares each row with the previous one."""
        if (positions := np.flatnonzero(is_invalid & ~layout.is_first)).size:
            previous, location = map(samples.locate_row, layout.rows[positions[0] - 1 :][:2])
            raise InputError(f"{context}, but {message} {previous}", location, hint)

    if column := samples.label_columns.get(correlation.tau):
        sorted_labels = labels[column][layout.rows]
        reject_later_rows(
            sorted_labels != np.roll(sorted_labels, 1),
            f"its sigma changes with `{column}` within one series, after",
            f"add `{column}` to `series` in `noise`",
        )
    if correlation.white == 0 and (layout.gaps[~layout.is_first] == 0).any():
        example = _suggest_series_column(measurements.dataset, rows, series_indices)
        reject_later_rows(
            layout.gaps == 0,
            "this measurement has the same series and time as",
            f"name the column that separates the replicates, as in `series: {example}` in `noise`; "
            "for repeated readings of one sample, write `correlation: ar1_plus_white`",
        )


def _suggest_series_column(dataset: Dataset, rows: RowMask, series_indices: Integers) -> str:
    """Return the label column with the fewest labels that leaves no time repeated in a series."""
    label_counts = {}
    for name, labels in {**dataset.unused_labels.labels, **dataset.columns.labels}.items():
        groups = assign_group_indices(series_indices[rows], dataset.time[rows], labels[rows])
        if groups.max() + 1 == len(groups):
            label_counts[name] = len(np.unique(labels[rows]))
    return min(label_counts, key=label_counts.__getitem__, default="COLUMN")
