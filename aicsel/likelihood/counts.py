"""The noise families of counts.

`location` is the mean or, for a family with trials, the probability of success. `scale` is the
size of the negative binomial or the precision of the beta-binomial; the others ignore it.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from aicsel.core.dataset import Floats, Integers
from aicsel.likelihood.families import Family, differentiate_at_zero

# A mean this far outside its domain, relative to the largest mean, is round-off.
MEAN_ROUND_OFF = 1e-6
# These keep the information on a mean finite.
MIN_COUNT_MEAN, MAX_PROBABILITY = 1e-100, 1 - 1e-16
MIN_EXACT_MEAN = 1e-290  # a count divided by it does not overflow
# Replaces log(0) in a density. It is below the logarithm of every positive float, so a search
# prefers any mean that makes a count possible. A fit that ends without one is failed.
LOG_ZERO = -750.0
# With a curvature of slope² + this * |slope|, a step changes log(size) by at most 1 / this.
MIN_SIZE_CURVATURE_PER_SLOPE = 0.1
# Beyond this precision per trial, the log density is within 1e-8 of the binomial's, and differences
# of the digamma function lose their accuracy.
MAX_PRECISION_PER_TRIAL = 1e8
# The trapezoidal rule in the inverse hyperbolic sine of a standardized variable. It reaches 27
# standard deviations, as a logit-beta distribution has exponential tails.
_TAIL_GRID = np.linspace(-4, 4, 49)
_MIN_SHAPE = 1e-300  # the shape parameters of a beta distribution must be positive


class CountFamily(Family):
    @abstractmethod
    def _compute_tail_probabilities(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        """Return P(Y <= y) and P(Y > y)."""

    def _compute_saturated_location(self, y: Floats) -> Floats:
        """Return the location that maximizes the density of `y`."""
        return y

    def _clip_mean(self, location: Floats) -> Floats:
        """Clip `location` just above 0. Return NaN where it is negative beyond round-off."""
        round_off = MEAN_ROUND_OFF * np.max(location, initial=0)
        return np.where(location < -round_off, np.nan, np.maximum(location, MIN_COUNT_MEAN))

    def _compute_log_mean(self, location: Floats) -> Floats:
        """Return log(`location`), exact for any positive value and otherwise `LOG_ZERO`."""
        return np.log(location, out=np.full(location.shape, LOG_ZERO), where=location > 0)

    def compute_log_tail(
        self, y: Floats, side: Integers, location: Floats, scale: Floats
    ) -> Floats:
        limit = np.where(side < 0, np.ceil(y) - 1, np.floor(y))
        below, above = self._compute_tail_probabilities(limit, self._clip_mean(location), scale)
        return np.log(np.where(side < 0, below, above))

    def standardize_residuals(self, y: Floats, location: Floats, scale: Floats) -> Floats:
        deviation = self._compute_saturated_location(y) - location
        return deviation * np.sqrt(self.compute_information(location, scale))

    def _compute_location_slope(
        self, y: Floats, location: Floats, scale: Floats, information: Floats
    ) -> Floats:
        """This form holds for exponential families."""
        return information * (self._compute_saturated_location(y) - self._clip_mean(location))

    def compute_location_score(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        saturated = self._compute_saturated_location(y)
        information = self.compute_information(location, scale)
        slope = self._compute_location_slope(y, location, scale, information)
        # The density uses the exact mean, so the slope at a count must too.
        is_clipped = (y > 0) & (location > MIN_EXACT_MEAN) & (location < MIN_COUNT_MEAN)
        slope = slope * (MIN_COUNT_MEAN / np.where(is_clipped, location, MIN_COUNT_MEAN))
        # Far below a count, Fisher scoring predicts a gain above the saturated model's.
        max_log_density = self.compute_log_density(y, saturated, scale)
        max_gain = max_log_density - self.compute_log_density(y, location, scale)
        min_root = np.abs(slope) / np.sqrt(2 * np.maximum(max_gain, 1))
        return slope, np.maximum(np.sqrt(information), min_root)

    def compute_scale_score(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        slope, *_ = differentiate_at_zero(
            lambda offset: self.compute_log_density(y, location, scale * np.exp(offset))
        )
        return slope, slope * slope + MIN_SIZE_CURVATURE_PER_SLOPE * np.abs(slope)

    def compute_scale_information(self, y: Floats, location: Floats, scale: Floats) -> Floats:
        """Return the observed information, because the expected one is an infinite sum."""
        return differentiate_at_zero(
            lambda offset: self.compute_log_density(y, location, scale * np.exp(offset))
        )[1]


@dataclass(frozen=True)
class Poisson(CountFamily):
    def compute_log_density(self, y: Floats, location: Floats, scale: Floats) -> Floats:
        mean = self._clip_mean(location)
        return y * self._compute_log_mean(location) - mean - special.gammaln(y + 1)

    def _compute_tail_probabilities(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        return special.pdtr(y, location), special.pdtrc(y, location)

    def compute_information(self, location: Floats, scale: Floats) -> Floats:
        return 1 / self._clip_mean(location)

    def draw_sample(self, rng: np.random.Generator, location: Floats, scale: Floats) -> Floats:
        return rng.poisson(self._clip_mean(location)).astype(float)


@dataclass(frozen=True)
class NegativeBinomial(CountFamily):
    def compute_log_density(self, y: Floats, location: Floats, scale: Floats) -> Floats:
        """This form avoids cancellation as `scale` grows towards the Poisson limit."""
        mean = self._clip_mean(location)
        log_coefficient = -special.betaln(y + 1, scale) - np.log(y + scale)
        log_inverse_odds = np.log(scale) - self._compute_log_mean(location)
        return (
            log_coefficient - scale * np.log1p(mean / scale) - y * np.logaddexp(0, log_inverse_odds)
        )

    def _compute_tail_probabilities(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        failure_probability = location / (location + scale)
        return special.betaincc(y + 1, scale, failure_probability), special.betainc(
            y + 1, scale, failure_probability
        )

    def compute_information(self, location: Floats, scale: Floats) -> Floats:
        mean = self._clip_mean(location)
        return 1 / (mean + mean * mean / scale)

    def draw_sample(self, rng: np.random.Generator, location: Floats, scale: Floats) -> Floats:
        return rng.poisson(rng.gamma(scale, self._clip_mean(location) / scale)).astype(float)


@dataclass(frozen=True)
class Binomial(CountFamily):
    trials: Floats | float = 1.0

    def bind_trials(self, trials: Floats) -> Self:
        return replace(self, trials=trials)

    def _compute_saturated_location(self, y: Floats) -> Floats:
        return y / np.maximum(self.trials, 1)

    def _clip_mean(self, location: Floats) -> Floats:
        probability = np.minimum(super()._clip_mean(location), MAX_PROBABILITY)
        return np.where(location > 1 + MEAN_ROUND_OFF, np.nan, probability)

    def _compute_log_coefficient(self, y: Floats) -> Floats:
        return -special.betaln(y + 1, self.trials - y + 1) - np.log1p(self.trials)

    def compute_log_density(self, y: Floats, location: Floats, scale: Floats) -> Floats:
        log_success = np.minimum(self._compute_log_mean(location), 0)
        log_failure = np.log1p(-self._clip_mean(location)) + (location >= 1) * LOG_ZERO
        return self._compute_log_coefficient(y) + y * log_success + (self.trials - y) * log_failure

    def _get_threshold_shapes(self, y: Floats) -> tuple[Floats, Floats]:
        """The count exceeds `y` if the probability exceeds a beta variable with these shapes."""
        return y + 1, np.maximum(self.trials - y, _MIN_SHAPE)

    def _compute_tail_probabilities(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        shapes = self._get_threshold_shapes(y)
        return special.betaincc(*shapes, location), special.betainc(*shapes, location)

    def compute_information(self, location: Floats, scale: Floats) -> Floats:
        probability = self._clip_mean(location)
        return self.trials / (probability * (1 - probability))

    def draw_sample(self, rng: np.random.Generator, location: Floats, scale: Floats) -> Floats:
        trials = np.rint(self.trials).astype(int)
        return rng.binomial(trials, self._clip_mean(location)).astype(float)


@dataclass(frozen=True)
class BetaBinomial(Binomial):
    """Each measurement has its own probability, from a beta distribution with mean `location`."""

    def _compute_shapes(self, location: Floats, scale: Floats) -> tuple[Floats, Floats]:
        max_precision = MAX_PRECISION_PER_TRIAL * np.maximum(self.trials, 1)
        precision = np.minimum(np.where(scale > 0, scale, np.nan), max_precision)
        probability = self._clip_mean(location)
        return precision * probability, precision * (1 - probability)

    def compute_log_density(self, y: Floats, location: Floats, scale: Floats) -> Floats:
        alpha, beta = self._compute_shapes(location, scale)
        failures = self.trials - y
        # Below the clipped mean, the density of a success is proportional to the probability.
        log_clipping = np.minimum(self._compute_log_mean(location) - np.log(MIN_COUNT_MEAN), 0)
        return (
            self._compute_log_coefficient(y)
            + _compute_log_rising_factorial(alpha, y)
            + _compute_log_rising_factorial(beta, failures)
            - _compute_log_rising_factorial(alpha + beta, y + failures)
            + (y > 0) * log_clipping
            + ((failures > 0) & (location >= 1)) * LOG_ZERO
        )

    def _compute_location_slope(
        self, y: Floats, location: Floats, scale: Floats, information: Floats
    ) -> Floats:
        alpha, beta = self._compute_shapes(location, scale)
        success_slope = special.digamma(alpha + y) - special.digamma(alpha)
        failure_slope = special.digamma(beta + (self.trials - y)) - special.digamma(beta)
        return (alpha + beta) * (success_slope - failure_slope)

    def _compute_tail_probabilities(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        """Unlike a sum over the counts, the cost does not grow with the trials."""
        shapes = (*self._compute_shapes(location, scale), *self._get_threshold_shapes(y))
        below, above = _compare_beta_variables(*np.broadcast_arrays(*shapes))
        return np.where(y < self.trials, below, 1), np.where(y < self.trials, above, 0)

    def compute_information(self, location: Floats, scale: Floats) -> Floats:
        """Return the inverse variance of the proportion, which slightly understates it."""
        variance_inflation = 1 + np.maximum(self.trials - 1, 0) / (scale + 1)
        return super().compute_information(location, scale) / variance_inflation

    def draw_sample(self, rng: np.random.Generator, location: Floats, scale: Floats) -> Floats:
        return super().draw_sample(rng, rng.beta(*self._compute_shapes(location, scale)), scale)


def _compute_log_rising_factorial(base: Floats, count: Floats) -> Floats:
    """Return log Γ(base + count) - log Γ(base), without cancellation for a large `base`."""
    positive_count = np.maximum(count, 1)
    return (count > 0) * (special.gammaln(positive_count) - special.betaln(base, positive_count))


def _compare_beta_variables(a: Floats, b: Floats, c: Floats, d: Floats) -> tuple[Floats, Floats]:
    """Return P(X < Y) and P(X > Y) for independent X ~ Beta(a, b) and Y ~ Beta(c, d).

    The integral is over the logit of the narrower variable, where the other's CDF is smooth.
    """
    is_swapped = 1 / a + 1 / b < 1 / c + 1 / d
    a, b, c, d = np.where(is_swapped, [c, d, a, b], [a, b, c, d])[..., None]
    logits = np.log(c / d) + np.sqrt(1 / c + 1 / d) * np.sinh(_TAIL_GRID)
    log_densities = c * special.log_expit(logits) + d * special.log_expit(-logits)
    weights = special.softmax(log_densities + np.log(np.cosh(_TAIL_GRID)), axis=-1)
    below = (weights * special.betainc(a, b, special.expit(logits))).sum(axis=-1)
    above = (weights * special.betainc(b, a, special.expit(-logits))).sum(axis=-1)
    return np.where(is_swapped, above, below), np.where(is_swapped, below, above)
