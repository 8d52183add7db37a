"""Hypothesis tests on the residuals. Each also requires an effect size large enough to matter."""

import numpy as np
from scipy import special
from scipy.sparse import csr_array

from aicsel.core.correlation import assign_group_indices
from aicsel.core.dataset import Integers
from aicsel.estimation.diagnostics.residuals import TINY, PooledResiduals, ResidualAnalysis
from aicsel.estimation.sparse_algebra import (
    factor_columns,
    find_nonzero_columns,
    reduce_rows,
    to_dense,
)

SIGNIFICANCE_LEVEL = 0.01

# Minimum effect sizes. With many measurements, smaller effects are significant but harmless.
MIN_AUTOCORRELATION = 0.2
MIN_F_RATIO = 1.5
MIN_DISPERSION = 1.3

# Below these sizes the normal approximation for the autocorrelation is poor.
MIN_SERIES_LENGTH = 6
MIN_PAIR_COUNT = 9  # of adjacent residuals, over all series
# Residuals are winsorized at this multiple of their RMS, so that two outliers cannot decide a test.
WINSORIZING_LIMIT = 3
# With fewer degrees of freedom between replicates, the F test has almost no power.
MIN_PURE_ERROR_DOF = 3
# A pure error below this fraction of the lack of fit means that the replicates are duplicate rows.
DUPLICATE_ROW_RATIO = 1e-9


def is_autocorrelated(analysis: ResidualAnalysis) -> bool:
    """Test for positive lag-one autocorrelation: in all series together, then by observable."""
    pooled = analysis.pool_replicates(
        assign_group_indices(analysis.series_indices, analysis.axis_values)
    )
    if len(pooled.rows) < MIN_SERIES_LENGTH:
        return False
    series = analysis.series_indices[pooled.rows]
    observables = analysis.problem.dataset.observable[pooled.rows]
    # Element i of a mask says whether residuals i and i + 1 form a pair.
    is_pair = (series[1:] == series[:-1]) & (np.bincount(series)[series[1:]] >= MIN_SERIES_LENGTH)
    masks = [is_pair]
    if len(names := np.unique(observables)) > 1:
        masks += [is_pair & (observables[1:] == name) for name in names]
    bonferroni_level = SIGNIFICANCE_LEVEL / len(masks)

    limit = WINSORIZING_LIMIT * np.sqrt(np.mean(pooled.residuals**2))
    residuals = pooled.residuals.clip(-limit, limit)
    for mask in masks:
        pairs = np.flatnonzero(mask)
        if len(pairs) < MIN_PAIR_COUNT:
            continue
        lag_product = residuals[pairs] @ residuals[pairs + 1]
        is_large = lag_product > MIN_AUTOCORRELATION * (residuals[pairs] @ residuals[pairs])
        if not is_large or pooled.degrees_of_freedom < MIN_SERIES_LENGTH:
            continue
        mean, variance = _compute_null_moments(pooled, pairs)
        z_score = (lag_product / (residuals @ residuals) - mean) / np.sqrt(variance)
        if special.ndtr(-z_score) < bonferroni_level:
            return True
    return False


def _compute_null_moments(pooled: PooledResiduals, pairs: Integers) -> tuple[float, float]:
    """Return the exact mean and variance of r'Ar / r'r for the residuals r of a linear fit.

    A is symmetric, with 1/2 at (i, i + 1) for each i in `pairs`. M = I - QQ' projects onto the
    residual space, where Q is an orthonormal basis of the Jacobian's columns. Durbin & Watson
    (1950), Biometrika 37, 409-428.
    """
    dof, size = pooled.degrees_of_freedom, len(pooled.rows)
    positions = np.concatenate([[pairs, pairs + 1], [pairs + 1, pairs]], axis=1)
    a_jacobian = (
        csr_array((np.full(2 * len(pairs), 0.5), positions), (size, size)) @ pooled.jacobian
    )
    # Only the parameters that affect the pairs matter, and a square factor of their weights.
    columns = find_nonzero_columns(a_jacobian)
    weights = factor_columns(pooled.basis_weights[columns].T).T
    a_jacobian = a_jacobian[:, columns]
    projected = weights.T @ to_dense(pooled.jacobian[:, columns].T @ a_jacobian) @ weights  # Q'AQ
    a_basis = reduce_rows(a_jacobian) @ weights  # has the norm of AQ
    trace = -projected.trace()  # tr(MA)
    square_trace = len(pairs) / 2 - 2 * (a_basis**2).sum() + (projected**2).sum()  # tr((MA)²)
    return trace / dof, 2 * (dof * square_trace - trace**2) / (dof**2 * (dof + 2))


def has_lack_of_fit(analysis: ResidualAnalysis) -> bool:
    """The F test of lack of fit against pure error.

    Replicates agree in every covariate or, if there are too few of those, in their prediction.
    Draper & Smith (1998), Applied Regression Analysis, section 2.1.
    """
    dataset, is_included = analysis.problem.dataset, analysis.is_near_normal
    by_prediction = assign_group_indices(dataset.observable, dataset.time, analysis.prediction.mean)
    by_covariates = assign_group_indices(
        by_prediction, analysis.series_indices, *analysis.covariates.values()
    )
    for groups in (by_covariates, by_prediction):
        pure_error_dof = int(is_included.sum()) - len(np.unique(groups[is_included]))
        if pure_error_dof < MIN_PURE_ERROR_DOF:
            continue
        pooled = analysis.pool_replicates(groups)
        lack_of_fit_dof = pooled.degrees_of_freedom
        lack_of_fit = pooled.residuals @ pooled.residuals
        pure_error = (analysis.residuals[is_included] ** 2).sum() - lack_of_fit
        if lack_of_fit_dof < 1 or pure_error < DUPLICATE_ROW_RATIO * lack_of_fit:
            return False
        f_ratio = lack_of_fit / lack_of_fit_dof / (pure_error / pure_error_dof)
        p_value = special.fdtrc(lack_of_fit_dof, pure_error_dof, f_ratio)
        return bool(f_ratio > MIN_F_RATIO and p_value < SIGNIFICANCE_LEVEL)
    return False


def is_overdispersed(analysis: ResidualAnalysis, row_mask: np.ndarray | bool = True) -> bool:
    """Pearson's chi-square test, on the measurements whose noise has no estimated scale.

    The degrees of freedom match two moments: Satterthwaite (1946), Biometrics Bull. 2, 110-114.
    """
    is_gaussian = analysis.select_rows(lambda family: family.is_gaussian)
    has_known_variance = is_gaussian & ~analysis.problem.is_scale_estimated
    has_known_variance |= analysis.select_rows(lambda family: family.has_fixed_variance)
    is_included = analysis.is_valid & has_known_variance & row_mask
    count_variances = analysis.count_variances[is_included]
    # Rare counts are weighted by their variance, which keeps the tail close to a chi-square's.
    weights = np.minimum(count_variances, 1)
    parameter_count = len(find_nonzero_columns(analysis.jacobian[is_included]))
    null_mean = weights.sum() - min(parameter_count, analysis.problem.parameter_rank)
    if null_mean < 1:
        return False
    null_variance = 2 * null_mean + (weights**2 / (count_variances + TINY)).sum()
    dispersion = weights @ analysis.residuals[is_included] ** 2 / null_mean
    dof = 2 * null_mean**2 / null_variance
    p_value = special.chdtrc(dof, dispersion * dof)
    return bool(dispersion > MIN_DISPERSION and p_value < SIGNIFICANCE_LEVEL)
