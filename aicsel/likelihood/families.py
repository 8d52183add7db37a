"""The noise families: densities, tails, scores, Fisher information and random draws.

`y` and `location` are on the link scale, which is logarithmic for the log families. `scale` is
sigma, or the second parameter of a family in `counts`. The scores and
information are those of Fisher scoring (McCullagh and Nelder 1989, Generalized Linear Models).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from aicsel.core.dataset import Floats, Integers

# Keeps 1/|z| finite at a residual of zero, where a Laplace optimum usually lies.
MIN_LAPLACE_RESIDUAL = 1e-6
# For derivatives without a convenient closed form. Near eps^(1/4), as second differences need.
DIFFERENCE_STEP = 1e-4
_DIFFERENCE_OFFSETS = np.array([[-DIFFERENCE_STEP], [0], [DIFFERENCE_STEP]])


class Family(ABC):
    @abstractmethod
    def compute_log_density(self, y: Floats, location: Floats, scale: Floats) -> Floats: ...

    @abstractmethod
    def compute_log_tail(
        self, y: Floats, side: Integers, location: Floats, scale: Floats
    ) -> Floats:
        """Return log P(Y < y) where `side` is -1, and log P(Y > y) where it is 1."""

    @abstractmethod
    def draw_sample(self, rng: np.random.Generator, location: Floats, scale: Floats) -> Floats: ...

    @abstractmethod
    def compute_information(self, location: Floats, scale: Floats) -> Floats:
        """Return the Fisher information on `location`."""

    @abstractmethod
    def compute_location_score(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        """Return d log density / d location, and the square root of a curvature for a Newton step.

        The curvature itself can overflow.
        """

    @abstractmethod
    def compute_scale_score(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        """Return d log density / d log(scale), and a positive curvature for a Newton step."""

    @abstractmethod
    def compute_scale_information(
        self, y: Floats, location: Floats, scale: Floats
    ) -> Floats | float:
        """Return the Fisher information on log(scale)."""

    def bind_trials(self, trials: Floats) -> Self:
        """Return the family of measurements with these numbers of trials, if it has trials."""
        return self

    def standardize_residuals(self, y: Floats, location: Floats, scale: Floats) -> Floats:
        """Return residuals in units of sigma, or Pearson residuals for counts."""
        return (y - location) / scale


def differentiate_at_zero(function: Callable[[Floats], Floats]) -> tuple[Floats, ...]:
    """Return the slope, the negated second derivative and the value of `function` at 0."""
    # The zero broadcasts a result that ignores its argument, as Poisson noise ignores `scale`.
    below, center, above = function(_DIFFERENCE_OFFSETS) + 0 * _DIFFERENCE_OFFSETS
    slope = (above - below) / (2 * DIFFERENCE_STEP)
    curvature = (2 * center - above - below) / DIFFERENCE_STEP**2
    return slope, curvature, center


class LocationScaleFamily(Family):
    """y = location + scale * z, where z has a symmetric standard distribution."""

    _standard_information: tuple[float, float]  # on location and on log(scale), at scale 1

    @abstractmethod
    def _compute_standard_log_density(self, z: Floats) -> Floats: ...

    @abstractmethod
    def _compute_standard_log_cdf(self, z: Floats) -> Floats: ...

    @abstractmethod
    def _compute_irls_weight(self, z: Floats) -> Floats | float:
        """Return -(d log density / dz) / z, the weight of iteratively reweighted least squares."""

    def compute_log_density(self, y: Floats, location: Floats, scale: Floats) -> Floats:
        return self._compute_standard_log_density((y - location) / scale) - np.log(scale)

    def compute_log_tail(
        self, y: Floats, side: Integers, location: Floats, scale: Floats
    ) -> Floats:
        return self._compute_standard_log_cdf(
            side * (location - y) / np.where(scale > 0, scale, np.nan)
        )

    def compute_information(self, location: Floats, scale: Floats) -> Floats:
        return self._standard_information[0] / scale**2

    def compute_location_score(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        curvature = self._compute_irls_weight((y - location) / scale) / (scale * scale)
        return curvature * (y - location), np.sqrt(curvature)

    def compute_scale_score(
        self, y: Floats, location: Floats, scale: Floats
    ) -> tuple[Floats, Floats]:
        z = (y - location) / scale
        weighted_square = self._compute_irls_weight(z) * z * z
        return weighted_square - 1, self._standard_information[1] / 2 * (1 + weighted_square)

    def compute_scale_information(self, y: Floats, location: Floats, scale: Floats) -> float:
        return self._standard_information[1]


@dataclass(frozen=True)
class Normal(LocationScaleFamily):
    _standard_information = (1.0, 2.0)

    def _compute_standard_log_density(self, z: Floats) -> Floats:
        return -0.5 * z * z - 0.5 * math.log(2 * math.pi)

    def _compute_standard_log_cdf(self, z: Floats) -> Floats:
        return special.log_ndtr(z)

    def _compute_irls_weight(self, z: Floats) -> float:
        return 1.0

    def draw_sample(self, rng: np.random.Generator, location: Floats, scale: Floats) -> Floats:
        return rng.normal(location, scale)


@dataclass(frozen=True)
class Laplace(LocationScaleFamily):
    _standard_information = (1.0, 1.0)

    def _compute_standard_log_density(self, z: Floats) -> Floats:
        return -np.abs(z) - math.log(2)

    def _compute_standard_log_cdf(self, z: Floats) -> Floats:
        return np.where(z < 0, z - math.log(2), np.log1p(-0.5 * np.exp(-np.abs(z))))

    def _compute_irls_weight(self, z: Floats) -> Floats:
        return 1 / np.maximum(np.abs(z), MIN_LAPLACE_RESIDUAL)

    def draw_sample(self, rng: np.random.Generator, location: Floats, scale: Floats) -> Floats:
        return rng.laplace(location, scale)


@dataclass(frozen=True)
class RoundedLaplace(Laplace):
    """Without the kink, and not normalized. It is only for locating the center of a posterior."""

    def _compute_standard_log_density(self, z: Floats) -> Floats:
        return -np.hypot(z, 1)

    def _compute_irls_weight(self, z: Floats) -> Floats:
        return 1 / np.hypot(z, 1)


@dataclass(frozen=True)
class StudentT(LocationScaleFamily):
    df: float

    @property
    def _standard_information(self) -> tuple[float, float]:  # type: ignore[override]
        return (self.df + 1) / (self.df + 3), 2 * self.df / (self.df + 3)

    def _compute_standard_log_density(self, z: Floats) -> Floats:
        constant = special.betaln(0.5, self.df / 2) + math.log(self.df) / 2
        return -(self.df + 1) / 2 * np.log1p(z * z / self.df) - constant

    def _compute_standard_log_cdf(self, z: Floats) -> Floats:
        return np.log(special.stdtr(self.df, z))

    def _compute_irls_weight(self, z: Floats) -> Floats:
        return (self.df + 1) / (self.df + z * z)

    def draw_sample(self, rng: np.random.Generator, location: Floats, scale: Floats) -> Floats:
        return location + scale * rng.standard_t(self.df, len(location))
