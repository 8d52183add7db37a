"""A fast test that spares most fits the estimation of a correlation."""

import math
from collections.abc import Iterator

import numpy as np

from aicsel.core.correlation import SeriesLayout
from aicsel.core.dataset import Floats
from aicsel.estimation.dependence.samples import ResidualSample, collect_samples
from aicsel.estimation.diagnostics.residual_tests import is_overdispersed
from aicsel.estimation.diagnostics.residuals import TINY, ResidualAnalysis

# The 96th percentile. Residuals that the restricted likelihood calls dependent score above 2.
MIN_SCREENING_SCORE = 1.75
MIN_DEGREES_OF_FREEDOM = 8  # with fewer, the fit has absorbed any drift


def screen_residuals(analysis: ResidualAnalysis) -> bool | None:
    """Return whether the errors may be dependent, or None if there is nothing to test."""
    samples = [sample for sample in collect_samples(analysis) if is_testable(sample)]
    if not samples:
        return None
    return any(has_excess_scatter(sample) or has_serial_pattern(sample) for sample in samples)


def is_testable(sample: ResidualSample) -> bool:
    return sample.has_known_variance or sample.degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM


def has_excess_scatter(sample: ResidualSample) -> bool:
    analysis = sample.analysis
    if not sample.has_known_variance or sample.degrees_of_freedom < 1:
        return False
    return is_overdispersed(
        analysis, np.isin(analysis.problem.dataset.observable, sample.observables)
    )


def has_serial_pattern(sample: ResidualSample) -> bool:
    return sample.degrees_of_freedom >= MIN_DEGREES_OF_FREEDOM and any(
        score > MIN_SCREENING_SCORE
        for layout in sample.layouts.values()
        for score in _iter_scores(sample.residuals, sample.basis, layout)
    )


def _iter_scores(residuals: Floats, basis: Floats, layout: SeriesLayout) -> Iterator[float]:
    """Score the product of each residual with the sum of 1, √n or all earlier ones of its series.

    The products normalize themselves, so unequal variances and outliers are not taken for drift.
    """
    vectors = layout.sort_rows(np.vstack([residuals, basis]))
    positions = np.arange(len(residuals))
    series_starts = np.maximum.accumulate(np.where(layout.is_first, positions, 0))
    max_length = int((positions - series_starts).max()) + 1
    earlier_sums = vectors.cumsum(axis=1) - vectors
    variance = residuals @ residuals / (len(residuals) - len(basis))
    for window in {1, math.isqrt(max_length), max_length}:
        window_starts = np.maximum(positions - window, series_starts)
        products = vectors * (earlier_sums - earlier_sums[:, window_starts])
        null_mean = -variance * products[1:].sum()  # fitting makes residuals anticorrelated
        yield float((products[0].sum() - null_mean) / (np.linalg.norm(products[0]) + TINY))
