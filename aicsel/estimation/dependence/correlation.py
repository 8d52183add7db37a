"""The correlation of the errors within series, by a grid search of the restricted likelihood."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from aicsel.core.correlation import SeriesLayout
from aicsel.core.dataset import Floats
from aicsel.estimation.dependence.restricted_likelihood import (
    RestrictedFit,
    choose_conservative_candidate,
    fit_covariance,
)
from aicsel.estimation.dependence.samples import SeriesColumns
from aicsel.likelihood.whitening import Whitening

# Independent errors gain this much in restricted deviance about 2% of the time.
MIN_DEVIANCE_GAIN = 5
TAU_COUNT = 20
MIN_TAU_PER_GAP = 0.25  # neighbors then correlate by 0.02
WHITE_SHARES = (0.0001, 0.003, 0.015, 0.05, 0.12, 0.22, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96)


@dataclass(frozen=True, kw_only=True)
class CorrelationEstimate:
    series: SeriesColumns
    tau: float
    white: float
    lag_correlation: float  # the best estimate, at the median spacing
    is_offset: bool  # whether the errors of a series hardly change along it
    fit: RestrictedFit


def estimate_correlation(
    vectors: Floats, layouts: Mapping[SeriesColumns, SeriesLayout], test_count: int
) -> CorrelationEstimate | None:
    """Return None unless the data refute independence, as one of `test_count` samples.

    `vectors` holds the residuals and then an orthonormal basis of the Jacobian, as rows.
    """
    grids = {series: _search_grid(vectors, layout) for series, layout in layouts.items()}
    deviances = {series: min(fit.deviance for fit in grids[series].values()) for series in grids}
    series = min(deviances, key=deviances.__getitem__)
    bonferroni_term = 2 * math.log(test_count * len(layouts))
    gain = fit_covariance(vectors, 0).deviance - deviances[series]
    if not gain > MIN_DEVIANCE_GAIN + bonferroni_term:
        return None
    layout = layouts[series]
    tau, white = choose_conservative_candidate(grids[series])
    best_tau, best_white = min(grids[series], key=lambda key: grids[series][key].deviance)
    median_gap, max_span = _measure_spacing(layout)
    return CorrelationEstimate(
        series=series,
        tau=tau,
        white=white,
        lag_correlation=(1 - best_white) * math.exp(-median_gap / best_tau),
        is_offset=bool(layout.is_first.sum() > 1 and tau >= max_span),
        fit=grids[series][tau, white],
    )


def _search_grid(vectors: Floats, layout: SeriesLayout) -> dict[tuple[float, float], RestrictedFit]:
    median_gap, max_span = _measure_spacing(layout)
    taus = []
    if max_span:
        taus += np.geomspace(MIN_TAU_PER_GAP * median_gap, max_span, TAU_COUNT).tolist()
    # The offset of a single series cannot be told from the curve itself.
    if layout.is_first.sum() > 1 or not max_span:
        taus += [math.inf]
    fits = {}
    for tau, white in product(taus, WHITE_SHARES):
        whitening = Whitening(layout, tau, white)
        whitened = whitening.whiten_errors(vectors)
        fits[tau, white] = fit_covariance(whitened, whitening.log_determinant)
    return fits


def _measure_spacing(layout: SeriesLayout) -> tuple[float, float]:
    """Return the median distance between distinct neighbors, and the span of the longest series."""
    gaps = layout.gaps[layout.gaps > 0]
    spans = np.add.reduceat(layout.gaps, np.flatnonzero(layout.is_first))
    return float(np.median(gaps)) if len(gaps) else 0.0, float(spans.max())
