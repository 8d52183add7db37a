"""Pointwise confidence and prediction bands of one model, and of a weighted mixture of models.

The uncertainty of a model's curve is given by its likelihood limits at a few probabilities, the
knots. Between and beyond them, a limit on the link scale is linear in Student's quantile, as it is
exactly for a linear model. The limits of a model average are quantiles of the weighted mixture of
these distributions, so they widen where the models disagree. These are model-averaged
tail area intervals: Turek & Fletcher (2012), Computational Statistics & Data Analysis 56, 2809.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy import special
lazy from scipy.optimize.elementwise import find_root

from aicsel.core.dataset import Floats, Integers
from aicsel.core.model import Noise
from aicsel.likelihood.families import Family
from aicsel.likelihood.registry import get_family

# Lower and upper limits, each (point_count,). NaN where the data do not determine the curve.
type Band = tuple[Floats, Floats]
type Cdf = Callable[[Floats], Floats]

# Quadrature rules (standard normal nodes, weights) that integrate non-Gaussian noise over the
# uncertainty of the curve. Gauss-Hermite suffices if the noise is the wider of the two. Otherwise
# the integrand is nearly a step function, which needs a uniform grid.
_GAUSS_HERMITE_RULE = hermegauss(5)
_UNIFORM_NODES = np.linspace(-3.6, 3.6, 19)
_UNIFORM_RULE = (_UNIFORM_NODES, np.exp(-(_UNIFORM_NODES**2) / 2))

# Tolerances of a limit, relative to the band's width. The CDF of counts is slow to evaluate.
_CONTINUOUS_TOLERANCE = 1e-6
_DISCRETE_TOLERANCE = 1e-3
_INITIAL_BRACKET_SDS = 3  # beyond the confidence limits; enough unless the tails are heavy
_MAX_BRACKET_EXPANSIONS = 30  # each triples the width, which covers Cauchy tails at any level
_TINY = 1e-300  # keeps logarithms and quotients finite
_MAX_EXPONENT = 300  # exp() of it can be squared without overflow
_INVALID_BRACKET = -1  # a status of `find_root`
_KNOT_FRACTIONS = np.array([0.5, 1])  # of the normal quantile at the limit of a band


def list_knot_probabilities(level: float | None) -> Floats:
    """Return the ascending probabilities, above 0.5, for a band with coverage `level`."""
    return special.ndtr(_KNOT_FRACTIONS * special.ndtri((1 + (level or 0.5)) / 2))


@dataclass(frozen=True, eq=False)
class Curve:
    """A mean with its bands. For binomial counts, all are proportions of the trials."""

    mean: Floats
    confidence: Band  # covers the true curve, pointwise
    prediction: Band  # covers one new measurement
    population: Band | None = None  # with random effects: covers the curve of a new individual


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictiveDistribution:
    """One model's distribution of one observable. Each array has shape (point_count,)."""

    noise: Noise
    mean: Floats  # for binomial counts, a proportion
    # The confidence limits of `mean`, with shape (lower or upper, knot_count, point_count). They
    # are not finite where the data set none.
    limits: Floats
    probabilities: Floats  # (knot_count,): that the true curve is below each upper limit
    degrees_of_freedom: Floats  # of the variance of `mean`
    noise_scale: Floats  # the family's second parameter: sigma, size or precision
    trials: Floats  # 1 for a family without trials
    noise_degrees_of_freedom: Floats  # of sigma
    c_hat: float = 1.0  # the overdispersion factor

    @cached_property
    def noise_sd(self) -> Floats:
        """The approximate standard deviation of one measurement, from the Fisher information."""
        information = self._family.compute_information(self.mean, self.noise_scale)
        sd = np.sqrt(self.c_hat / information)
        return sd * self.mean if self.noise.family.has_log_link else sd

    @property
    def quantile_tolerance(self) -> float:
        return _DISCRETE_TOLERANCE if self.noise.family.is_discrete else _CONTINUOUS_TOLERANCE

    def compute_curve(self, level: float) -> Curve:
        tail = (1 - level) / 2
        return Curve(
            self.mean, self.compute_confidence_band(tail), self.compute_prediction_band(tail)
        )

    def compute_mean_cdf(self, y: Floats) -> Floats:
        """Return the confidence that the true curve is below `y`."""
        return self._compute_student_cdf(y, self._mean_deviations)

    def compute_population_cdf(self, y: Floats) -> Floats:
        """Return the probability that the true curve of a new individual is below `y`."""
        return self.compute_mean_cdf(y)

    def compute_measurement_cdf(self, y: Floats) -> Floats:
        """Return the probability that a new measurement is below `y`."""
        if self.noise.family.is_gaussian:
            return self._compute_student_cdf(y, self._measurement_deviations)
        standard_errors = np.ptp(self.limits[:, -1], axis=0) / (2 * self._knot_quantiles[-1])
        is_noise_narrower = (standard_errors > self.noise_sd).any()
        nodes, weights = _UNIFORM_RULE if is_noise_narrower else _GAUSS_HERMITE_RULE
        # Shape (node_count, point_count).
        locations = self._compute_link_quantiles(special.ndtr(nodes), self._mean_deviations)
        return np.average(self.compute_conditional_cdf(y, locations), axis=0, weights=weights)

    def compute_conditional_cdf(self, y: Floats, locations: Floats) -> Floats:
        """Return the CDF of a measurement whose mean is `locations` on the link scale."""
        if self.noise.family.is_discrete:
            return self._compute_count_cdf(y, self._invert_link(locations))
        return self._compute_noise_cdf(self._apply_link(y), locations)

    def compute_confidence_band(self, tail: float) -> Band:
        """`tail` is the probability beyond each limit."""
        lower, upper = self._compute_student_band(tail, self._mean_deviations)
        if math.isclose(tail, 1 - self.probabilities[-1]):  # so that one side can be finite alone
            lower, upper = np.where(np.isfinite(self.limits), self.limits, np.nan)[:, -1]
        family = self.noise.family
        support = -np.inf if family.is_additive else 0, 1 if family.has_trials else np.inf
        return lower.clip(*support), upper.clip(*support)

    def compute_prediction_band(self, tail: float) -> Band:
        """`tail` is the probability beyond each limit."""
        if self.noise.family.is_gaussian:
            return self._compute_student_band(tail, self._measurement_deviations)
        return self._solve_prediction_band(tail)

    def _solve_prediction_band(self, tail: float) -> Band:
        cdf, bracket = self.compute_measurement_cdf, self._bracket_prediction_band(tail)
        width = 2 * self.noise_sd
        lower = _find_quantile(cdf, tail, bracket, width, self.quantile_tolerance)
        upper = _find_quantile(cdf, 1 - tail, bracket, width, self.quantile_tolerance)
        return self.round_to_support(lower, upper)

    def round_to_support(self, lower: Floats, upper: Floats) -> Band:
        """Round limits to the nearest values that a measurement can take."""
        family = self.noise.family
        if not family.is_discrete:
            return lower, upper
        maximum = 1 if family.has_trials else np.inf
        rounded = np.rint(np.array([lower, upper]) * self.trials) / self.trials
        lower, upper = rounded.clip(0, maximum) + 0.0  # the sum turns -0.0 into 0.0
        return lower, upper

    def _bracket_prediction_band(self, tail: float) -> Band:
        lower, upper = self.compute_confidence_band(tail)
        margin = _INITIAL_BRACKET_SDS * self.noise_sd
        low, high = lower - margin, upper + margin
        cdf = self.compute_measurement_cdf
        for _ in range(_MAX_BRACKET_EXPANSIONS):
            is_too_narrow = (cdf(low) > tail) | (cdf(high) < 1 - tail)
            if not (is_too_narrow & (self.noise_sd > 0)).any():
                break
            expansion = is_too_narrow * (high - low)
            low, high = low - expansion, high + expansion
        return low, high

    def _compute_noise_cdf(self, y: Floats, locations: Floats) -> Floats:
        lower_side = np.array(-1)
        return np.exp(self._family.compute_log_tail(y, lower_side, locations, self.noise_scale))

    def _compute_count_cdf(self, y: Floats, means: Floats) -> Floats:
        # Overdispersion scales the deviations from the mean by sqrt(c_hat).
        counts = means + (y - means) / np.sqrt(self.c_hat)
        max_count: Floats | float = np.inf
        if self.noise.family.has_trials:
            counts, max_count = counts * self.trials, self.trials
        cdf = self._compute_noise_cdf(counts, means)
        return np.where(counts <= 0, 0, np.where(counts > max_count, 1, cdf))

    @cached_property
    def _family(self) -> Family:
        return get_family(self.noise).bind_trials(self.trials)

    @cached_property
    def _knot_quantiles(self) -> Floats:
        """Student's quantiles, with shape (knot_count, point_count)."""
        return special.stdtrit(self.degrees_of_freedom, self.probabilities[:, None])

    @cached_property
    def _mean_deviations(self) -> Floats:
        """The distances of `limits` from the mean on the link scale. NaN if any is infinite."""
        deviations = np.abs(self._apply_link(self.limits) - self._apply_link(self.mean))
        return np.where(np.isfinite(self.limits).all(axis=(0, 1)), deviations, np.nan)

    @cached_property
    def _measurement_deviations(self) -> Floats:
        """Add Gaussian noise in quadrature to each limit: Zou & Donner (2008), Stat. Med. 27."""
        quantiles = special.stdtrit(self.noise_degrees_of_freedom, self.probabilities[:, None])
        return np.hypot(self._mean_deviations, quantiles * self.noise_scale)

    def _apply_link(self, y: Floats) -> Floats:
        """Map the range of the mean to the real line, so that limits stay within that range."""
        if self.noise.family.has_trials:
            return special.logit(y.clip(_TINY, np.nextafter(1, 0)))
        return y if self.noise.family.is_additive else np.log(y.clip(_TINY))

    def _invert_link(self, y: Floats) -> Floats:
        if self.noise.family.has_trials:
            return special.expit(y)
        return y if self.noise.family.is_additive else np.exp(y.clip(max=_MAX_EXPONENT))

    def _compute_student_cdf(self, y: Floats, deviations: Floats) -> Floats:
        difference = self._apply_link(y) - self._apply_link(self.mean)
        knots = np.where(difference < 0, deviations[0], deviations[1])
        statistic = _interpolate_knots(np.abs(difference), knots, self._knot_quantiles)
        return special.stdtr(self.degrees_of_freedom, np.copysign(statistic, difference))

    def _compute_link_quantiles(self, probabilities: Floats, deviations: Floats) -> Floats:
        """Invert `_compute_student_cdf`, on the link scale. Shape: (probabilities, points)."""
        statistics = special.stdtrit(self.degrees_of_freedom, probabilities[:, None])
        lower, upper = (
            _interpolate_knots(np.abs(statistics), self._knot_quantiles, knots)
            for knots in deviations
        )
        return self._apply_link(self.mean) + np.where(statistics < 0, -lower, upper)

    def _compute_student_band(self, tail: float, deviations: Floats) -> Band:
        limits = self._compute_link_quantiles(np.array([tail, 1 - tail]), deviations)
        lower, upper = np.where(limits[0] == limits[1], self.mean, self._invert_link(limits))
        return lower, upper


def _interpolate_knots(x: Floats, x_knots: Floats, y_knots: Floats) -> Floats:
    """Evaluate the polyline from the origin through each point's knots, extended beyond the last.

    The knots have shape (knot_count, point_count) and ascend. `x` is non-negative.
    """
    x_start, y_start, y = 0.0, 0.0, np.zeros_like(x)
    for x_end, y_end in zip(x_knots, y_knots, strict=True):
        segment = y_start + (x - x_start) / (x_end - x_start + _TINY) * (y_end - y_start)
        y = np.where(x < x_start, y, segment)
        x_start, y_start = x_end, y_end
    return y


def compute_mixture_band(
    cdfs: Sequence[Cdf],
    bands: Sequence[Band],
    weights: Floats,
    tail: float,
    tolerance: float = _CONTINUOUS_TOLERANCE,
) -> Band:
    """Return the `tail` and 1 - `tail` quantiles of a mixture with one component per model.

    The components' own `bands` bracket the result. A component that has no band at a point is
    omitted there; if the omitted weight reaches `tail` / 2, the result there is NaN.
    """
    lowers, uppers = np.array(bands).transpose(1, 0, 2)  # each (model_count, point_count)
    point_weights = weights[:, None] * np.isfinite(lowers + uppers)
    total_weight = point_weights.sum(axis=0)
    min_width = np.fmin.reduce(uppers - lowers)

    def compute_cdf(y: Floats) -> Floats:
        components = zip(point_weights, cdfs, strict=True)
        return sum(weight * np.nan_to_num(cdf(y)) for weight, cdf in components) / total_weight

    def find_limit(probability: float, component_limits: Floats) -> Floats:
        bracket = np.fmin.reduce(component_limits), np.fmax.reduce(component_limits)
        limit = _find_quantile(compute_cdf, probability, bracket, min_width, tolerance)
        return np.where(total_weight > 1 - tail / 2, limit, np.nan)

    return find_limit(tail, lowers), find_limit(1 - tail, uppers)


def _find_quantile(
    cdf: Cdf, probability: float, bracket: Band, width: Floats, tolerance: float
) -> Floats:
    """Solve cdf(y) = `probability` at each point, to within `tolerance` * `width`.

    The unknown is proportional to asinh(y / width), so a bracket that spans many decades converges
    as fast as a narrow one. If `bracket` excludes the root, the result is its nearer end.
    """
    low, high = bracket
    width = width + 1e-9 * np.abs(high) + 1e-200  # positive even if the band has no width
    # With this factor, a unit step of the unknown changes y by at most `width`.
    stretch = np.hypot(1, np.maximum(np.abs(low), np.abs(high)) / width)

    def compute_excess(unknown: Floats, indices: Integers) -> Floats:
        # `find_root` passes only the points that have not converged, but `cdf` takes all.
        y = low.copy()
        y[indices] = width[indices] * np.sinh(unknown / stretch[indices])
        return np.nan_to_num(cdf(y)[indices], nan=1) - probability

    solution = find_root(
        compute_excess,
        (stretch * np.arcsinh(low / width), stretch * np.arcsinh(high / width)),
        args=(np.arange(len(low)),),
        tolerances={"xatol": tolerance},
    )
    nearer_end = np.where(solution.f_bracket[0] > 0, low, high)
    root = width * np.sinh(solution.x / stretch)
    return np.where(solution.status == _INVALID_BRACKET, nearer_end, root)
