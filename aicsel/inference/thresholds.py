"""Likelihood-ratio thresholds that allow for an estimated noise variance.

With one estimated sigma, N measurements and ν residual degrees of freedom, the deviance rises by
N log(1 + t²/ν) at a limit, where t is Student's quantile. That is exact for a linear model (Bates &
Watts 1988, Nonlinear Regression Analysis and Its Applications, chapter 6).

With several noise parameters, each quantity has its own effective N and ν, from the fractions of
its variance that the measurements contribute (Satterthwaite 1946, Biometrics Bulletin 2, 110).
Both come from the projection onto the derivatives of the log variances by the noise parameters,
which for separate sigmas is the mean within each sigma's measurements. An estimated correlation
makes that projection invalid, and `correlated_variances` gives N and ν instead.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.linalg import orth
from scipy.optimize import brentq

from aicsel.core.correlation import find_correlation_symbols
from aicsel.core.dataset import Floats
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.uncertainty import compute_covariance, compute_information_root
from aicsel.inference.correlated_variances import CorrelatedVariances, EffectiveSample
from aicsel.model_search.dataset_result import DatasetResult

# A sample of this size makes Student's t the normal distribution.
KNOWN_VARIANCE_SAMPLE_SIZE = 1e9
_LOG_SCALE_STEP = 1e-3  # of a forward difference, whose error only perturbs a weight
_NOISE_RANK_TOLERANCE = 1e-6  # relative; the derivatives are finite differences


@dataclass(frozen=True)
class Overdispersion:
    """The factors on variances that the likelihood lacks: see `DatasetResult`."""

    c_hat: float = 1.0  # of each count
    degrees_of_freedom: float = KNOWN_VARIANCE_SAMPLE_SIZE  # of the estimate of `c_hat`
    variance_factor: float = 1.0  # of the estimates; it includes `c_hat`


def get_overdispersion(dataset_result: DatasetResult) -> Overdispersion:
    """c-hat is the dispersion of the model with the fewest residual degrees of freedom."""
    if dataset_result.c_hat == 1:
        return Overdispersion(variance_factor=dataset_result.variance_factor)
    fits = (fitted.fit for fitted in dataset_result.fitted_models.values())
    degrees_of_freedom = min(fit.dispersion_df or KNOWN_VARIANCE_SAMPLE_SIZE for fit in fits)
    return Overdispersion(dataset_result.c_hat, degrees_of_freedom, dataset_result.variance_factor)


@dataclass(frozen=True, kw_only=True, eq=False)
class VarianceEstimate:
    """The precision of the variances of some quantities. Arrays have shape (quantities,)."""

    bias_factor: Floats  # the unbiased variance over the maximum-likelihood one
    degrees_of_freedom: Floats
    sample_size: Floats

    def compute_quantiles(self, probability: float) -> Floats:
        """Return Student's quantiles, in maximum-likelihood standard errors."""
        return special.stdtrit(self.degrees_of_freedom, probability) * np.sqrt(self.bias_factor)

    def compute_thresholds(self, probability: float) -> Floats:
        """Return the rise in deviance at the quantile `probability`."""
        wald_statistics = self.compute_quantiles(probability) ** 2
        return self.sample_size * np.log1p(wald_statistics / self.sample_size)


class FitUncertainty:
    """The covariance of the estimates `values`, and the precision of their noise variances."""

    def __init__(self, problem: FitProblem, values: Floats, overdispersion: Overdispersion) -> None:
        self._overdispersion = overdispersion
        information_root = compute_information_root(problem, values)
        self._covariance = compute_covariance(problem, information_root)
        # The rows are orthonormal in exact arithmetic, but for the bias factor of least squares.
        whitened = information_root @ self._covariance.root
        self._root_factor = math.sqrt(np.sum(whitened**2) / max(whitened.shape[1], 1)) or 1.0
        self._whitened_rows = whitened[: len(problem.dataset)] / self._root_factor

        self.is_noise_parameter, variance_slopes = _compute_variance_slopes(problem, values)
        norms = np.linalg.norm(variance_slopes, axis=0)
        self._noise_scales = 1 / np.where(norms > 0, norms, 1)
        variance_slopes = variance_slopes * self._noise_scales
        self._noise_basis = orth(variance_slopes, _NOISE_RANK_TOLERANCE)
        self._noise_influences = np.linalg.pinv(variance_slopes, _NOISE_RANK_TOLERANCE)
        leverages = self._noise_basis @ (np.sum(self._whitened_rows**2, axis=1) @ self._noise_basis)
        # Each measurement's share of a residual degree of freedom; they add up to at least 1.
        self._residual_fractions = (1 - leverages).clip(1 / len(leverages), 1)

        self._correlated: CorrelatedVariances | None = None
        if find_correlation_symbols(problem.model):
            is_implicit = np.array([parameter.is_implicit for parameter in problem.parameters])
            self._correlated = CorrelatedVariances(
                problem, values, self._covariance, self.is_noise_parameter | is_implicit
            )

    def compute_standard_errors(self, gradients: Floats) -> Floats:
        """Return them at the maximum-likelihood variances, without overdispersion."""
        return self._covariance.compute_standard_errors(gradients) / self._root_factor

    def compute_displacements(self, gradients: Floats) -> Floats:
        """Return the most likely change of the parameters that adds one standard error to each."""
        directions = gradients @ self._covariance.root
        norms = np.linalg.norm(directions, axis=1, keepdims=True)
        return (
            directions / np.where(norms > 0, norms, 1) @ self._covariance.root.T / self._root_factor
        )

    def assess_mean_variances(self, gradients: Floats) -> VarianceEstimate:
        """`gradients` (quantities, parameters) are those of functions of the means' parameters."""
        if self._correlated:
            sample = self._correlated.assess_means(gradients)
            return _convert_sample(sample, self._overdispersion.variance_factor)
        rows, basis, fractions = self._whitened_rows, self._noise_basis, self._residual_fractions
        directions = np.nan_to_num(gradients @ self._covariance.root, posinf=0, neginf=0)
        directions[~directions.any(axis=1)] = 1  # any direction serves if there is no gradient
        directions /= np.abs(directions).max(axis=1, keepdims=True, initial=0)

        def sum_contributions(weights: Floats) -> Floats:
            """Sum each measurement's contribution to each variance, times its weight."""
            return np.sum(directions @ (rows.T * weights @ rows) * directions, axis=1)

        def project_contributions(weights: Floats) -> Floats:
            sums = [sum_contributions(weights * column) for column in basis.T]
            return np.reshape(sums, (basis.shape[1], len(directions)))

        variances = sum_contributions(np.ones(len(rows)))
        unbiased_variances = sum_contributions(1 / fractions)
        shares = project_contributions(np.ones(len(rows))) / variances
        unbiased_shares = project_contributions(1 / fractions) / unbiased_variances
        inverse_dof = np.sum(
            basis.T / fractions @ basis @ unbiased_shares * unbiased_shares, axis=0
        )
        inverse_dof += 1 / self._overdispersion.degrees_of_freedom
        return VarianceEstimate(
            bias_factor=np.nan_to_num(unbiased_variances / variances, nan=1)
            * self._overdispersion.variance_factor,
            degrees_of_freedom=_invert_precision(inverse_dof),
            sample_size=_invert_precision(np.sum(shares**2, axis=0)),
        )

    def assess_noise_variances(self, gradients: Floats) -> VarianceEstimate:
        """`gradients` (quantities, parameters) are those of functions of the noise parameters."""
        if self._correlated:
            return _convert_sample(self._correlated.assess_sigmas(gradients))
        directions = gradients[:, self.is_noise_parameter] * self._noise_scales
        directions, inverse = np.unique(np.nan_to_num(directions), axis=0, return_inverse=True)
        influences = np.abs(directions @ self._noise_influences)
        shares = influences / influences.sum(axis=1, keepdims=True)
        sample_size = _invert_precision(np.sum(shares**2, axis=1))[inverse]
        fractions = np.nan_to_num(shares @ self._residual_fractions, nan=1)[inverse]
        fractions = np.where(fractions > 0, fractions, 1)
        return VarianceEstimate(
            bias_factor=1 / fractions,
            degrees_of_freedom=np.maximum(sample_size * fractions, 1),
            sample_size=sample_size,
        )

    def compute_threshold(self, gradient: Floats, level: float) -> float:
        """Return the rise in deviance at the limits of a quantity with this (1, parameters) row."""
        if gradient.any() and not gradient[:, ~self.is_noise_parameter].any():
            estimate = self.assess_noise_variances(gradient)
            if (sample_size := estimate.sample_size[0]) < KNOWN_VARIANCE_SAMPLE_SIZE / 2:
                return compute_sigma_threshold(sample_size, estimate.degrees_of_freedom[0], level)
        return float(self.assess_mean_variances(gradient).compute_thresholds((1 + level) / 2)[0])


def _compute_variance_slopes(problem: FitProblem, values: Floats) -> tuple[np.ndarray, Floats]:
    """Return which parameters affect only the noise, and d log(variance) / d each of them."""
    prediction = problem.simulator.predict_measurements(values)
    jacobian = problem.simulator.compute_jacobian(values)
    likelihood = problem.bind_likelihood(prediction)
    location = likelihood.apply_link(prediction.mean)
    # For a censored measurement the information is the observed one, which is no variance.
    information, perturbed_information = (
        likelihood.compute_information(location, prediction.scale * math.exp(step))[0]
        for step in (0, _LOG_SCALE_STEP)
    )
    exponents = np.log(information / perturbed_information) / _LOG_SCALE_STEP
    if (is_censored := problem.dataset.censored != 0).any():
        exponents[is_censored] = 0
    is_noise_parameter = jacobian.scale.any(axis=0) & ~jacobian.mean.any(axis=0)
    slopes = jacobian.scale[:, is_noise_parameter] * (exponents / prediction.scale)[:, None]
    return is_noise_parameter, np.nan_to_num(slopes, posinf=0, neginf=0)


def _convert_sample(sample: EffectiveSample, variance_factor: float = 1.0) -> VarianceEstimate:
    sample_size = _invert_precision(sample.inverse_size)
    degrees_of_freedom = np.maximum(sample_size * (1 - sample.lost_share.clip(0, 1)), 1)
    return VarianceEstimate(
        bias_factor=variance_factor * sample_size / degrees_of_freedom,
        degrees_of_freedom=degrees_of_freedom,
        sample_size=sample_size,
    )


def _invert_precision(precision: Floats) -> Floats:
    """Return a sample size from its reciprocal, which is 0 or NaN if the variance is known."""
    return 1 / np.nan_to_num(precision).clip(1 / KNOWN_VARIANCE_SAMPLE_SIZE, 1)


def compute_sigma_threshold(sample_size: float, degrees_of_freedom: float, level: float) -> float:
    """Return the quantile `level` of the rise in deviance at the true sigma.

    The rise is N (r - 1 - log r), where N r = RSS / sigma² is χ² with `degrees_of_freedom`. The
    two ratios r at which it has a given value are branches of Lambert's W.
    """

    def compute_excess_coverage(threshold: float) -> float:
        ratios = -special.lambertw(-math.exp(-1 - threshold / sample_size), [0, -1]).real
        lower, upper = special.chdtr(degrees_of_freedom, sample_size * ratios)
        return float(upper - lower - level)

    # The bracket keeps the argument of W away from its branch point and from underflow.
    return float(brentq(compute_excess_coverage, 1e-12 * sample_size, 500 * sample_size))
