"""What estimation requires of a likelihood.

`mean` is an observable's formula, `location` is `mean` on the link scale, and `scale` is the
noise's sigma, size or precision. Each has shape (measurements,).
"""

from typing import Protocol

import numpy as np

from aicsel.core.dataset import Floats


class WorkingResiduals(Protocol):
    """A least-squares model of the deviance at one prediction.

    With r = `residuals` and J = `build_jacobian(...)`, the deviance has gradient 2 J r, and
    2 J Jᵀ is a positive semidefinite approximation of its Hessian.
    """

    @property
    def residuals(self) -> Floats: ...

    @property
    def location_factors(self) -> Floats:
        """The derivative of each of the first residuals by its measurement's location."""

    def build_jacobian(
        self,
        location_differences: Floats,
        scale_differences: Floats | None,
        scale_weights: Floats,
        step: float,
    ) -> Floats:
        """Return J, of shape (parameters, residuals).

        The differences have shape (parameters, measurements), are taken over `step`, and may be
        overwritten. `scale_differences * scale_weights` is the difference of log(scale); it is
        None if the scale is constant.
        """


class Likelihood(Protocol):
    """The distribution of one dataset's measurements, given a prediction. Immutable."""

    linked_values: Floats  # the measurements on the link scale
    has_log_link: np.ndarray  # bool: the measurement has a log link
    # bool: the measurement is uncensored, and normal on the link scale.
    # Only there are coefficients and sigmas solved for by weighted least squares.
    is_gaussian: np.ndarray
    is_discrete: bool  # some measurement is a count

    def apply_link(self, mean: Floats) -> Floats: ...

    def compute_inverse_link_slopes(self, mean: Floats) -> Floats:
        """Return d mean / d location."""

    def compute_log_densities(self, location: Floats, scale: Floats) -> Floats:
        """Return each measurement's term of the log-likelihood, on the link scale."""

    def compute_loglik(self, location: Floats, scale: Floats) -> float:
        """Include every constant. Return NaN outside the domain of the distribution."""

    def standardize_residuals(self, location: Floats, scale: Floats) -> Floats:
        """Return residuals in units of sigma, or Pearson's for counts. NaN where censored."""

    def compute_information(self, location: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """Return each measurement's Fisher information on its location and on log(scale)."""

    def compute_information_root(
        self, mean: Floats, scale: Floats, mean_jacobian: Floats, scale_jacobian: Floats
    ) -> Floats:
        """Return R, with one column per parameter, such that RᵀR is the Fisher information."""

    def draw_sample(self, rng: np.random.Generator, mean: Floats, scale: Floats) -> Floats:
        """Return synthetic measurements on the scale of the data, before any censoring."""
