"""The likelihood of censored measurements (Tobin 1958, Econometrica 26)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aicsel.core.dataset import Floats, Integers
from aicsel.likelihood.counts import MIN_COUNT_MEAN, CountFamily
from aicsel.likelihood.families import Family, differentiate_at_zero


@dataclass(frozen=True)
class CensoredFamily(Family):
    """Measurements known only to lie below (`side` -1) or above (`side` 1) their value."""

    family: Family
    side: Integers

    def compute_log_density(self, y: Floats, location: Floats, scale: Floats) -> Floats:
        return self.compute_log_tail(y, self.side, location, scale)

    def compute_log_tail(
        self, y: Floats, side: Integers, location: Floats, scale: Floats
    ) -> Floats:
        return self.family.compute_log_tail(y, side, location, scale)

    def draw_sample(self, rng: np.random.Generator, location: Floats, scale: Floats) -> Floats:
        return self.family.draw_sample(rng, location, scale)

    def compute_information(self, location: Floats, scale: Floats) -> Floats:
        return self.family.compute_information(location, scale)

    def standardize_residuals(self, y: Floats, location: Floats, scale: Floats) -> Floats:
        return np.full(len(y), np.nan)

    def compute_location_score(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        step_unit = 1 / np.sqrt(self.compute_information(location, scale))
        if isinstance(self.family, CountFamily):  # the perturbed mean must stay positive
            step_unit = np.minimum(step_unit, np.maximum(location, MIN_COUNT_MEAN))
        slope, curvature = _compute_score(
            lambda offset: self.compute_log_density(y, location + offset * step_unit, scale)
        )
        return slope / step_unit, np.sqrt(curvature) / step_unit

    def compute_scale_score(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        return _compute_score(
            lambda offset: self.compute_log_density(y, location, scale * np.exp(offset))
        )

    def compute_scale_information(self, y: Floats, location: Floats, scale: Floats) -> Floats:
        return self.compute_scale_score(y, location, scale)[1]


def _compute_score(compute_log_probability: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    slope, curvature, log_probability = differentiate_at_zero(compute_log_probability)
    # A Newton step predicts a gain of slope² / (2 curvature), which cannot exceed -log_probability.
    return slope, np.maximum(curvature, slope * slope / (1e-100 - 2 * log_probability))
