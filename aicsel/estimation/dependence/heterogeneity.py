"""The variation between series that a stationary correlation does not explain.

Series that differ in a parameter, such as a rate, deviate along that parameter's column of the
Jacobian. The variance of its scores between series measures that: the cluster-robust variance of
Liang & Zeger (1986), Biometrika 73, 13-22.
"""

import numpy as np
from scipy import special

from aicsel.core.correlation import SeriesLayout
from aicsel.core.dataset import Floats
from aicsel.estimation.dependence.restricted_likelihood import fit_covariance
from aicsel.estimation.dependence.varying_parameters import select_effects
from aicsel.likelihood.whitening import Whitening

SIGNIFICANCE_LEVEL = 0.1  # lenient, as independence is already refuted
MAX_CONCENTRATION = 0.4  # that of two and a half series of equal weight
_INTERVAL_QUANTILE = 0.975


def compute_heterogeneity_inflation(
    residuals: Floats, jacobian: Floats, layout: SeriesLayout, whitening: Whitening
) -> float:
    """Return the factor on the variances that covers the most variable parameter, or 1.

    `jacobian` has shape (parameters, rows), and `residuals` have variance 1 after `whitening`. The
    factor includes Student's correction for the number of series.
    """
    jacobian = jacobian[jacobian.any(axis=1)]
    directions = layout.sort_rows(whitening.whiten_errors(jacobian))
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    innovations = layout.sort_rows(whitening.whiten_errors(residuals))
    innovations = innovations - np.linalg.lstsq(directions.T, innovations)[0] @ directions
    series_starts = np.flatnonzero(layout.is_first)
    # The sum of the squared shares that the series have in the information on each parameter.
    concentrations = (np.add.reduceat(directions**2, series_starts, axis=1) ** 2).sum(axis=1)
    is_shared = concentrations <= MAX_CONCENTRATION
    if not is_shared.any():
        return 1.0
    scores = np.add.reduceat(directions[is_shared] * innovations, series_starts, axis=1)
    degrees_of_freedom = 1 / concentrations[is_shared] - 1
    ratios = (scores**2).sum(axis=1) / (1 - concentrations[is_shared])
    p_values = special.chdtrc(degrees_of_freedom, ratios * degrees_of_freedom)
    is_variable = p_values * len(p_values) < SIGNIFICANCE_LEVEL
    is_variable |= _prefers_random_effects(residuals, jacobian[is_shared], layout, whitening)
    quantiles = special.stdtrit(degrees_of_freedom, _INTERVAL_QUANTILE)
    factors = ratios * (quantiles / special.ndtri(_INTERVAL_QUANTILE)) ** 2
    return float(factors[is_variable].max(initial=1))


def _prefers_random_effects(
    residuals: Floats, jacobian: Floats, layout: SeriesLayout, whitening: Whitening
) -> bool:
    """Whether varying parameters explain the residuals better than the correlation does."""
    independent = fit_covariance(residuals[None], 0)
    correlated = fit_covariance(whitening.whiten_errors(residuals[None]), whitening.log_determinant)
    series_indices = layout.is_first.cumsum() - 1
    selection = select_effects(
        layout.sort_rows(jacobian).T, layout.sort_rows(residuals), series_indices
    )
    return selection.gain > max(independent.deviance - correlated.deviance, 0)
