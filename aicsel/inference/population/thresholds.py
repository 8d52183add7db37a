"""Likelihood-ratio thresholds of a model with random effects.

What varies between G groups is estimated with G - 1 degrees of freedom, however often each group is
measured. A quantity gets those in proportion to how much its variance grows with the effects', and
else the degrees of freedom within groups (Satterthwaite 1946, Biometrics Bulletin 2, 110).
"""

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.mixed.problem import MixedProblem
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.uncertainty import compute_covariance
from aicsel.inference.thresholds import VarianceEstimate, compute_sigma_threshold

# The growth is measured with each standard deviation at this multiple of its estimate, or at its
# typical value if that is larger, so that an estimate of 0 still limits the degrees of freedom.
SD_FACTOR = 3
# A quantity whose variance then grows by this fraction of the new one is wholly between groups.
BETWEEN_GROUPS_GROWTH = 0.75


class GroupUncertainty:
    """The part of `FitUncertainty` that a profile needs."""

    def __init__(self, problem: FitProblem, values: Floats) -> None:
        assert isinstance(problem, MixedProblem)
        self._problem, sd_indices = problem, problem.space.sd_indices
        spread_values = values.copy()
        typical_sds = problem.full_transform.typical_values[sd_indices]
        spread_values[sd_indices] = np.maximum(SD_FACTOR * values[sd_indices], typical_sds)
        self._covariance, self._spread_covariance = (
            compute_covariance(problem, problem.compute_information_root(each, is_observed=False))
            for each in (values, spread_values)
        )
        self._is_sd = np.zeros(len(values), dtype=bool)
        self._is_sd[sd_indices] = True
        jacobian = problem.simulator.compute_jacobian(values)
        self.is_noise_parameter = ~jacobian.mean.any(axis=0)

    def compute_standard_errors(self, gradients: Floats) -> Floats:
        return self._covariance.compute_standard_errors(gradients)

    def compute_threshold(self, gradient: Floats, level: float) -> float:
        """Return the rise in deviance at the limits of a quantity with this (1, parameters) row."""
        group_count, row_count = self._problem.population.group_count, len(self._problem.dataset)
        between_dof, within_dof = max(group_count - 1, 1), max(row_count - group_count, 1)
        if gradient[:, self._is_sd].any():
            return compute_sigma_threshold(between_dof + 1, between_dof, level)
        ratio = self.compute_standard_errors(gradient)
        ratio /= self._spread_covariance.compute_standard_errors(gradient)
        share = np.nan_to_num((1 - ratio**2) / BETWEEN_GROUPS_GROWTH, nan=1).clip(0, 1)
        if gradient[:, self._problem.space.sd_indices[-1] :][:, 1:].any():  # a correlation
            share[:] = 1
        dof = 1 / (share / between_dof + (1 - share) / max(within_dof, between_dof))
        estimate = VarianceEstimate(
            bias_factor=(dof + 1) / dof, degrees_of_freedom=dof, sample_size=dof + 1
        )
        return float(estimate.compute_thresholds((1 + level) / 2)[0])
