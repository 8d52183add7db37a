"""The residuals that are tested together, and the ways to split them into series."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aicsel.core.correlation import SeriesLayout, assign_group_indices
from aicsel.core.dataset import Floats, Integers
from aicsel.estimation.diagnostics.residuals import (
    ResidualAnalysis,
    compute_orthonormal_basis,
)

# An observable with this many rows is tested alone, unless there are too many such observables.
MIN_SEPARATE_ROWS, MAX_SEPARATE_OBSERVABLES = 30, 8
# The Pearson residual of a count with a smaller variance is almost always 0 or an outlier.
MIN_COUNT_VARIANCE = 0.1
# A covariate marks series if each of its values has this many rows on average.
MIN_ROWS_PER_LEVEL = 4
# Beyond this size of the Jacobian, evenly spaced series stand for all of them.
MAX_JACOBIAN_ENTRIES = 200_000
MIN_RETAINED_SERIES = 8

type SeriesColumns = tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class ResidualSample:
    """The usable rows of observables that are taken to share one error structure."""

    analysis: ResidualAnalysis
    observables: tuple[str, ...]
    rows: Integers
    is_count: bool  # Poisson or binomial
    has_known_variance: bool
    can_correlate: bool  # whether a likelihood with correlated errors exists for these observables

    @property
    def residuals(self) -> Floats:
        return self.analysis.residuals[self.rows]

    @cached_property
    def basis(self) -> Floats:
        """The directions that the fit has absorbed, with shape (rank, rows)."""
        return compute_orthonormal_basis(self.analysis.select_jacobian(self.rows)).T

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.rows) - len(self.basis)

    @cached_property
    def layouts(self) -> Mapping[SeriesColumns, SeriesLayout]:
        """The series that the design implies, and those that each unused column would give."""
        analysis, rows = self.analysis, self.rows
        dataset, axis_values = analysis.problem.dataset, analysis.axis_values[rows]
        series = assign_group_indices(dataset.observable[rows], dataset.experiment[rows])
        columns: SeriesColumns = ()
        for name, labels in self._iter_design_columns():
            if (split := assign_group_indices(series, labels)).max() > series.max():
                series, columns = split, (*columns, name)
        partitions = {columns: series}
        for name, labels in dataset.unused_labels.labels.items():
            split = assign_group_indices(series, labels[rows])
            is_new = not any(_is_same_partition(split, other) for other in partitions.values())
            if is_new and _is_identifier(split, series, axis_values):
                partitions[*columns, name] = split
        return {
            names: SeriesLayout(axis_values, indices)
            for names, indices in partitions.items()
            if 2 * (indices.max() + 1) <= len(rows)
        }

    def _iter_design_columns(self) -> Iterator[tuple[str, np.ndarray]]:
        analysis, rows = self.analysis, self.rows
        for name, labels in sorted(analysis.problem.dataset.columns.labels.items()):
            yield name, labels[rows]
        for name, values in sorted(analysis.covariates.items()):
            has_few_levels = MIN_ROWS_PER_LEVEL * len(np.unique(values[rows])) <= len(rows)
            if name != analysis.axis_column and has_few_levels:
                yield name, values[rows]


def collect_samples(
    analysis: ResidualAnalysis, skipped_observables: Collection[str] = ()
) -> list[ResidualSample]:
    """Group the observables whose correlation is not stated. Short ones of a kind are pooled."""
    problem = analysis.problem
    names, name_indices = np.unique(problem.dataset.observable, return_inverse=True)
    is_usable = analysis.is_valid & np.isfinite(analysis.axis_values)
    is_usable &= analysis.count_variances >= MIN_COUNT_VARIANCE
    usable_counts = np.bincount(name_indices, is_usable)
    is_complete = usable_counts == np.bincount(name_indices)
    is_scale_estimated = np.bincount(name_indices, problem.is_scale_estimated) > 0
    is_separate = usable_counts >= MIN_SEPARATE_ROWS
    is_separate &= is_separate.sum() <= MAX_SEPARATE_OBSERVABLES

    groups: dict[tuple[str, bool, bool, bool], list[int]] = {}
    for index, name in enumerate(names.tolist()):
        noise = problem.model.observables[name].noise
        if noise.is_correlation_stated or noise.correlation or name in skipped_observables:
            continue
        is_count, is_gaussian = noise.family.has_fixed_variance, noise.family.is_gaussian
        has_known_variance = is_count or (is_gaussian and not is_scale_estimated[index])
        can_correlate = is_gaussian and bool(is_complete[index])
        key = name if is_separate[index] else "", is_count, has_known_variance, can_correlate
        groups.setdefault(key, []).append(index)
    return [
        ResidualSample(
            analysis=analysis,
            observables=tuple(names[indices].tolist()),
            rows=_thin_series(analysis, np.flatnonzero(is_usable & np.isin(name_indices, indices))),
            is_count=is_count,
            has_known_variance=has_known_variance,
            can_correlate=can_correlate,
        )
        for (_, is_count, has_known_variance, can_correlate), indices in groups.items()
        if usable_counts[indices].any()
    ]


def _thin_series(analysis: ResidualAnalysis, rows: Integers) -> Integers:
    stride = math.ceil(len(rows) * analysis.jacobian.shape[1] / MAX_JACOBIAN_ENTRIES)
    if stride <= 1:
        return rows
    series = assign_group_indices(analysis.series_indices[rows])
    stride = max(1, min(stride, (series.max() + 1) // MIN_RETAINED_SERIES))
    return rows[series % stride == 0]


def _is_identifier(split: Integers, series: Integers, axis_values: Floats) -> bool:
    """Whether the parts of `series` are runs of rows, or tell replicates apart.

    A column that was computed from the measurements does neither, and would fake a correlation.
    """
    run_count = 1 + np.count_nonzero(np.diff(split[np.argsort(series, kind="stable")]))
    has_replicates = assign_group_indices(series, axis_values).max() + 1 < len(series)
    has_no_repeats = assign_group_indices(split, axis_values).max() + 1 == len(series)
    return bool(run_count == split.max() + 1 or (has_replicates and has_no_repeats))


def _is_same_partition(first: Integers, second: Integers) -> bool:
    return bool(first.max() == second.max() == assign_group_indices(first, second).max())
