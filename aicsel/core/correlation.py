"""The series within which errors correlate, and the variants of a correlated model."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
from sympy import Expr, Float, Symbol

from aicsel.core.dataset import Dataset, Floats, Integers
from aicsel.core.formula import TIME
from aicsel.core.model import Correlation, Lookup, Model

TAU_NAME, WHITE_NAME = "noise.tau", "noise.white"


class SeriesLayout:
    """The rows of each series, sorted along an axis. A row with a negative index is in none.

    Attributes:
        rows: the indices of the rows in series, by series and then along the axis.
        is_first: for each of `rows`, whether it starts a series.
        gaps: for each of `rows`, the distance from the previous one; 0 if it starts a series.
    """

    def __init__(self, axis_values: Floats, series_indices: Integers) -> None:
        self.row_count = len(axis_values)
        order = np.lexsort((axis_values, series_indices))
        self.rows = order[series_indices[order] >= 0]
        self.is_first = np.diff(series_indices[self.rows], prepend=-1) != 0
        self.gaps = np.where(self.is_first, 0, np.diff(axis_values[self.rows], prepend=0))
        self._positions = np.argsort(self.rows)
        self._is_sorted = np.array_equal(self.rows, np.arange(self.row_count))

    @cached_property
    def lag_range(self) -> tuple[float, float]:
        """The median positive gap and the length of the longest series; both 1 without gaps."""
        if not len(gaps := self.gaps[self.gaps > 0]):
            return 1.0, 1.0
        return float(np.median(gaps)), float(np.bincount(self.is_first.cumsum(), self.gaps).max())

    def sort_rows(self, array: Floats) -> Floats:
        """Return the entries of `rows`. The result may be `array` itself."""
        return array if self._is_sorted else array.take(self.rows, axis=-1, mode="clip")

    def restore_rows(self, array: Floats, fill_value: float) -> Floats:
        """Invert `sort_rows`, with `fill_value` for the rows that are in no series."""
        if self._is_sorted:
            return array
        restored = np.full((*array.shape[:-1], self.row_count), fill_value, dtype=float)
        self.assign_rows(restored, array)
        return restored

    def assign_rows(self, target: Floats, array: Floats) -> None:
        """Set the entries of `rows` in `target` to `array`."""
        if len(self.rows) == self.row_count:  # gathering is several times faster than scattering
            array.take(self._positions, axis=-1, out=target, mode="clip")
        else:
            target[..., self.rows] = array

    def is_constant_in_series(self, array: np.ndarray) -> bool:
        """Whether each series has a single value in `array`, of shape (rows,)."""
        entries = array[self.rows]
        return bool(((entries[1:] == entries[:-1]) | self.is_first[1:]).all())


def get_correlations(model: Model) -> dict[str, Correlation]:
    """Return the correlation of each observable that has one."""
    return {
        name: observable.noise.correlation
        for name, observable in model.observables.items()
        if observable.noise.correlation
    }


def find_correlation_symbols(model: Model) -> set[Symbol]:
    """Return the estimated parameters that are a `tau` or a `white`."""
    correlations = get_correlations(model).values()
    values = {value for entry in correlations for value in (entry.tau, entry.white)}
    return {parameter.symbol for parameter in model.parameters if parameter.symbol in values}


def find_series_columns(model: Model) -> set[str]:
    """Return the label columns that split the series, and any numeric column that orders them."""
    correlations = get_correlations(model).values()
    axes = {entry.axis.name for entry in correlations if entry.axis != TIME}
    return axes.union(*(entry.series for entry in correlations))


def build_series_layout(model: Model, dataset: Dataset) -> SeriesLayout:
    """Arrange the rows of the correlated observables."""
    axis_values, series_indices = np.zeros(len(dataset)), np.full(len(dataset), -1)
    for name, correlation in get_correlations(model).items():
        rows = np.flatnonzero(dataset.observable == name)
        axis = correlation.axis
        axis_values[rows] = (dataset.time if axis == TIME else dataset.columns[axis.name])[rows]
        labels = [dataset.columns.labels[column][rows] for column in correlation.series]
        indices = assign_group_indices(dataset.experiment[rows], *labels)
        series_indices[rows] = series_indices.max() + 1 + indices
    return SeriesLayout(axis_values, series_indices)


def assign_group_indices(*columns: np.ndarray) -> Integers:
    """Return each row's index among the distinct rows of `columns`, in lexicographic order."""
    indices = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        distinct, column_indices = np.unique(column, return_inverse=True)
        indices = np.unique(indices * len(distinct) + column_indices, return_inverse=True)[1]
    return indices


def remove_correlation(model: Model) -> Model:
    """Return `model` with independent errors, and without the parameters of its correlation."""
    correlations = get_correlations(model)
    if not correlations:
        return model
    observables = {
        name: replace(observable, noise=replace(observable.noise, correlation=None))
        for name, observable in model.observables.items()
    }
    symbols = find_correlation_symbols(model)
    parameters = tuple(entry for entry in model.parameters if entry.symbol not in symbols)
    return replace(model, observables=observables, parameters=parameters)


def fix_correlation(model: Model, estimates: Mapping[str, float]) -> Model:
    """Return `model` with each `tau` and `white` fixed. One with `per` becomes a lookup."""
    symbols, lookups = find_correlation_symbols(model), dict(model.lookups)
    numbers: dict[Expr, Expr] = {}
    for parameter in model.parameters:
        if parameter.symbol in symbols and parameter.per:
            prefix = f"{parameter.name}["
            values = {
                name[len(prefix) : -1]: Float(value)
                for name, value in estimates.items()
                if name.startswith(prefix)
            }
            lookups[parameter.symbol] = Lookup(column=parameter.per, values=values)
        elif parameter.symbol in symbols:  # without an estimate, no measurement depends on it
            numbers[parameter.symbol] = Float(estimates.get(parameter.name, 0))
    observables = dict(model.observables)
    for name, entry in get_correlations(model).items():
        fixed = replace(entry, tau=entry.tau.xreplace(numbers), white=entry.white.xreplace(numbers))
        noise = replace(observables[name].noise, correlation=fixed)
        observables[name] = replace(observables[name], noise=noise)
    parameters = remove_correlation(model).parameters
    return replace(model, observables=observables, parameters=parameters, lookups=lookups)
