"""The precision of variances when the correlation of the errors is estimated.

Let g be the gradient of the logarithm of a variance, by the noise parameters in units of their
standard errors. The variance is then as precise as that of a sample of 2 / |g|² (Giesbrecht & Burns
1985, Biometrics 41, 477). Its bias follows from one scoring step towards the restricted likelihood,
which adds half the log determinant of the estimates' covariance. With one sigma and independent
errors, both are exact: N measurements and N - p degrees of freedom.
"""

from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.uncertainty import Covariance

_RELATIVE_STEP = 1e-5  # of a forward difference, whose error only perturbs a weight


class EffectiveSample(NamedTuple):
    """Arrays have shape (quantities,)."""

    inverse_size: Floats  # 0 for a variance that is known
    lost_share: Floats  # of the sample, which the fit of the means absorbs: p / N


class CorrelatedVariances:
    """`is_noise_parameter` marks the parameters that affect no mean, `tau` and `white` included."""

    def __init__(
        self,
        problem: FitProblem,
        values: Floats,
        covariance: Covariance,
        is_noise_parameter: np.ndarray,
    ) -> None:
        self._values, self._root = values, covariance.root
        self._is_noise_parameter = is_noise_parameter
        mean_jacobian = problem.simulator.compute_jacobian(values).mean

        def compute_information(point: Floats) -> Floats:
            """Return the information from the means, in the coordinates of `covariance.root`."""
            prediction = problem.simulator.predict_measurements(point)
            root = problem.bind_likelihood(prediction).compute_information_root(
                prediction.mean, prediction.scale, mean_jacobian, np.zeros_like(mean_jacobian)
            )
            rows = root[: len(mean_jacobian)] @ covariance.root
            return rows.T @ rows

        information, slopes = compute_information(values), []
        for index in np.flatnonzero(is_noise_parameter):
            step = _RELATIVE_STEP * min(covariance.scales[index], abs(values[index]) or np.inf)
            step = step if values[index] + step <= problem.upper[index] else -step
            point = values.copy()
            point[index] += step
            slopes.append((compute_information(point) - information) / step)
        # The derivatives of the covariance by the noise parameters, of shape (noise, rank, rank).
        self._covariance_slopes = -np.nan_to_num(np.array(slopes), posinf=0, neginf=0)
        self._noise_root = covariance.root[is_noise_parameter]
        traces = np.trace(self._covariance_slopes, axis1=1, axis2=2)
        self._restricted_step = traces @ self._noise_root / 2

    def assess_means(self, gradients: Floats) -> EffectiveSample:
        """`gradients` (quantities, parameters) are those of functions of the means' parameters."""
        directions = np.nan_to_num(gradients @ self._root, posinf=0, neginf=0)
        directions /= np.abs(directions).max(axis=1, keepdims=True, initial=0)
        slopes = np.sum(directions @ self._covariance_slopes * directions, axis=2)
        return self._assess_log_slopes((slopes / np.sum(directions**2, axis=1)).T)

    def assess_sigmas(self, gradients: Floats) -> EffectiveSample:
        """`gradients` are those of sigmas, each of which is linear in the noise parameters."""
        slopes = gradients[:, self._is_noise_parameter]
        sigmas = slopes @ self._values[self._is_noise_parameter]
        return self._assess_log_slopes(2 * slopes / sigmas[:, None])

    def _assess_log_slopes(self, log_slopes: Floats) -> EffectiveSample:
        standardized = np.nan_to_num(log_slopes, posinf=0, neginf=0) @ self._noise_root
        return EffectiveSample(
            np.sum(standardized**2, axis=1) / 2, standardized @ self._restricted_step
        )
