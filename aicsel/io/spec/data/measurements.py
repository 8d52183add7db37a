"""The measurements of a spec, before they are split into datasets."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from aicsel.core.dataset import Columns, Dataset, Integers, Labels
from aicsel.core.errors import InputError, Location, Notice, suggest_name
from aicsel.io.spec.data.clock_times import check_midnight_crossing
from aicsel.io.spec.data.columns import ColumnConverter, ColumnErrors
from aicsel.io.spec.data.grouping import factorize_rows, split_by_group
from aicsel.io.spec.data.stacked_table import TIME_COLUMN, StackedTable
from aicsel.io.spec.data.unused_labels import read_unused_labels
from aicsel.io.spec.data.usage import NameUsage
from aicsel.io.tables.times import TimeKind


@dataclass(frozen=True, kw_only=True)
class KeyColumns:
    """The columns that identify a simulation: the spec's `datasets` and `experiments`."""

    dataset: str  # "" if there is none
    experiment: Sequence[str]

    @property
    def names(self) -> list[str]:
        return list(filter(None, [self.dataset, *self.experiment]))


@dataclass(frozen=True, kw_only=True)
class PooledMeasurements:
    """N measurements in E experiments. Experiments are numbered across all datasets."""

    table: StackedTable
    dataset: Dataset  # all N measurements
    table_rows: Integers  # (N,): the row of each measurement in `table`
    experiment_indices: Integers  # (N,)
    first_indices: Integers  # (E,): the first measurement of each experiment
    experiment_keys: Mapping[str, Labels]  # key column -> (E,)
    column_errors: ColumnErrors

    @property
    def experiment_count(self) -> int:
        return len(self.first_indices)

    @cached_property
    def observable_names(self) -> set[str]:
        return set(np.unique(self.dataset.observable).tolist())

    def locate_measurement(self, index: int) -> Location:
        return self.table.locate_row(self.table_rows[index])


def read_measurements(
    table: StackedTable,
    observables: Mapping[str, Location],
    key_columns: KeyColumns,
    usage: NameUsage,
    converter: ColumnConverter,
    *,
    count_observables: Container[str],
    need_values: bool,
) -> PooledMeasurements:
    """Read one measurement for each non-empty cell of an observable, in row order.

    Unless `need_values`, a table without any value is a design: each empty cell is to be predicted.
    """
    _check_observable_columns(table, observables)
    columns, column_errors = converter.read_columns(table, usage)
    time = np.zeros(len(table))
    try:
        if TIME_COLUMN in table:
            time = converter.read_numbers(table, TIME_COLUMN)
    except InputError as error:
        column_errors[TIME_COLUMN] = error
    chunks = [
        (np.full(len(rows), name), rows, values, censored)
        for name in observables
        for rows, values, censored in table.iter_measurements(
            name, is_count=name in count_observables
        )
    ]
    names, rows, values, censored = map(np.concatenate, zip(*chunks, strict=True))
    has_value = ~np.isnan(values)
    if has_value.any() or need_values:
        measured = set(np.unique(names[has_value]))
        converter.notices.extend(_check_observables_measured(table, observables, measured))
        converter.notices.extend(_warn_missing_columns(table, observables))
    selected = np.flatnonzero(has_value if has_value.any() else ~has_value)
    selected = selected[np.argsort(rows[selected], kind="stable")]
    rows = rows[selected]
    unused_labels = read_unused_labels(table, [*usage.names, *observables, *key_columns.names])
    dataset = Dataset(
        observable=names[selected],
        value=values[selected],
        censored=censored[selected],
        time=time[rows],
        experiment=np.full(len(rows), ""),
        columns=columns.take_rows(rows),
        unused_labels=unused_labels.take_rows(rows),
    )
    keys = {name: table.read_keys(name, rows) for name in key_columns.names}
    for name in keys:
        converter.notices.extend(table.warn_similar_labels(name))
    if converter.time_axis.kind is TimeKind.DURATION:
        segment_indices = np.searchsorted(table.offsets, rows, side="right")
        series, _ = factorize_rows([*keys.values(), dataset.observable, segment_indices], len(rows))
        try:
            series_rows = [rows[members] for members in split_by_group(series)]
            converter.notices.extend(check_midnight_crossing(table, series_rows))
        except InputError as error:
            column_errors[TIME_COLUMN] = error
    return _assign_experiments(table, dataset, rows, keys, key_columns, column_errors)


def create_placeholder_measurements(
    observables: Sequence[str], key_columns: KeyColumns, schedules: Sequence[StackedTable]
) -> PooledMeasurements:
    """For a spec without data, create one missing value for each observable and experiment.

    The experiments are those of the first schedule that has a key column.
    """
    keyed_tables = (
        table
        for table in schedules
        if len(table) and any(key in table for key in key_columns.names)
    )
    table = next(keyed_tables, StackedTable([]))
    labels = {name: table.read_labels(name) for name in key_columns.names if name in table}
    _, first_rows = factorize_rows(list(labels.values()), len(table) or 1)
    rows = np.repeat(first_rows, len(observables))
    dataset = Dataset(
        observable=np.tile(observables, len(first_rows)),
        value=np.full(len(rows), np.nan),
        censored=np.zeros(len(rows), dtype=np.int64),
        time=np.zeros(len(rows)),
        experiment=np.full(len(rows), ""),
    )
    keys = {name: column[rows] for name, column in labels.items()}
    return _assign_experiments(table, dataset, rows, keys, key_columns, {})


def _assign_experiments(
    table: StackedTable,
    dataset: Dataset,
    table_rows: Integers,
    keys: Mapping[str, Labels],
    key_columns: KeyColumns,
    column_errors: ColumnErrors,
) -> PooledMeasurements:
    """Group the measurements into experiments by `keys`, which has arrays of shape (N,)."""
    experiment_indices, first_indices = factorize_rows(list(keys.values()), len(table_rows))
    experiment_keys = {name: labels[first_indices] for name, labels in keys.items()}
    name_columns = [experiment_keys[key].tolist() for key in key_columns.experiment if key in keys]
    names = [_format_experiment_name(labels) for labels in zip(*name_columns, strict=True)]
    experiment = np.array(names or [""] * len(first_indices))[experiment_indices]
    columns = Columns(numbers=dataset.columns.numbers, labels={**keys, **dataset.columns.labels})
    return PooledMeasurements(
        table=table,
        dataset=replace(dataset, experiment=experiment, columns=columns),
        table_rows=table_rows,
        experiment_indices=experiment_indices,
        first_indices=first_indices,
        experiment_keys=experiment_keys,
        column_errors=column_errors,
    )


def _format_experiment_name(labels: Sequence[str]) -> str:
    """Join `labels`. Quotes distinguish (`a, b`, `c`) from (`a`, `b, c`)."""
    if len(labels) == 1:
        return labels[0]
    return ", ".join(f'"{label}"' if "," in label else label for label in labels)


def _check_observable_columns(table: StackedTable, observables: Mapping[str, Location]) -> None:
    is_long = any(segment.long for segment in table.segments)
    for name, location in observables.items():
        # If both `a` and `A` are observed, only an exact match of the header counts.
        belongs_to_other = name not in table.names and table.get_header(name) in observables
        if belongs_to_other or (name not in table and not is_long):
            raise table.create_missing_column_error(name, location)
    if not any(name in table for name in observables):
        name, location = next(iter(observables.items()))
        raise table.create_missing_column_error(name, location)


def _check_observables_measured(
    table: StackedTable, observables: Mapping[str, Location], measured: set[str]
) -> Iterator[Notice]:
    """Warn of an unmeasured observable. It is an error if it looks misspelled, or if all are."""
    variables = {name for segment in table.segments for name in segment.rows_by_variable}
    for name, location in observables.items():
        if name not in measured:
            message = f"there are no measurements of `{name}` in {table.file_names}"
            hint = suggest_name(name, variables - measured - {name})
            if hint or not measured:
                raise InputError(message, location, hint)
            yield Notice(f"{message}, so it is left out", location)


def _warn_missing_columns(
    table: StackedTable, observables: Mapping[str, Location]
) -> Iterator[Notice]:
    """Warn of a file that has no observable, or in which one seems to be misspelled."""
    for segment in table.segments:
        location = segment.table.header_location
        missing = [name for name in observables if not segment.find_column(name)]
        if len(missing) == len(observables) and len(segment.table):
            message = "this table has no observed column, so its rows give no measurement"
            yield Notice(message, location)
        if segment.long:
            continue
        for name in missing:
            if hint := suggest_name(name, set(segment.table.headers) - observables.keys()):
                yield Notice(f"this table has no column `{name}`", location, hint)
