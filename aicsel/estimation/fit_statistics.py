"""Goodness-of-fit statistics: RSS, RMSE and R², or the dispersion of counts."""

import math
from dataclasses import replace

import numpy as np

from aicsel.core.correlation import get_correlations
from aicsel.core.results import Fit
from aicsel.estimation.dispersion import compute_dispersion
from aicsel.estimation.problem import FitProblem
from aicsel.simulation.simulator import Prediction


def add_fit_statistics(fit: Fit, problem: FitProblem, prediction: Prediction) -> Fit:
    """Return `fit` with those statistics that are defined for its noise."""
    likelihood, measurement_count = problem.likelihood, len(problem.dataset)
    residuals = problem.standardize_residuals(prediction)
    residual_df = measurement_count - problem.parameter_rank + problem.sigma_count
    families = {observable.noise.family for observable in problem.model.observables.values()}
    if all(family.has_fixed_variance for family in families):
        dispersion = compute_dispersion(problem, residuals)
        return replace(
            fit, dispersion=dispersion.value, dispersion_df=dispersion.degrees_of_freedom
        )

    # A residual sum of squares needs one family, one sigma and independent errors.
    if (
        not problem.objective.is_least_squares
        or len(families) > 1
        or get_correlations(problem.model)
    ):
        return fit
    if problem.is_ordinary_least_squares:
        sigma = fit.estimates[problem.parameter_names[problem.separation.sigma_solver.indices[0]]]
    elif np.ptp(prediction.scale) == 0:
        sigma = prediction.scale[0]
    else:
        return fit
    rss = float(sigma**2 * (residuals @ residuals))
    # The total sum of squares is taken around each observable's weighted mean.
    weights = (sigma / prediction.scale) ** 2
    _, groups = np.unique(problem.dataset.observable, return_inverse=True)
    means = np.bincount(groups, weights * likelihood.linked_values) / np.bincount(groups, weights)
    tss = float(weights @ (likelihood.linked_values - means[groups]) ** 2)
    fit = replace(fit, rss=rss, r2=1 - rss / tss if tss else None)
    if residual_df <= 0:
        return fit
    adj_r2 = 1 - (rss / residual_df) / (tss / (measurement_count - len(means))) if tss else None
    return replace(fit, rmse=math.sqrt(rss / residual_df), adj_r2=adj_r2)
