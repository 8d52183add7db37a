"""A likelihood that is maximized over its linear coefficients and sigmas in closed form."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.bounded_least_squares import Bounds
from aicsel.estimation.objective import Linearization
from aicsel.estimation.separability import Separation
from aicsel.estimation.variable_projection import Projection
from aicsel.likelihood.independent import MIN_LOG_LOCATION, IndependentLikelihood
from aicsel.likelihood.protocols import WorkingResiduals

# The order of a separation's outputs.
LOCATION_OUTPUT, SCALE_OUTPUT, FIRST_BASIS_OUTPUT = range(3)
MAX_DEVIANCE = 1e300  # a larger one counts as infinite, so that sums of deviances cannot overflow
MIN_SIGMA = 1e-150  # its square does not underflow
# Unless a bound holds a sigma, its standardized residuals have an rms of 1, up to round-off.
FREE_SIGMA_TOLERANCE = 1e-9

type SolvedBounds = tuple[Bounds, Bounds]  # of the sigmas, and of the coefficients


class ConcentratedFit(NamedTuple):
    deviance: float  # inf if it is undefined
    residuals: Floats
    residual_scale: float
    weights: Floats  # 1 / scale, without the estimated sigmas
    sigmas: Floats | float  # a float in least squares
    projection: Projection | None  # None without linear coefficients
    working_residuals: WorkingResiduals | None  # None in least squares
    context: Any = None  # what a subclass needs to linearize


class _Weighting(NamedTuple):
    weights: Floats
    min_sigmas: Floats  # below these, residuals are numerical error
    deviance_offset: float  # in least squares, the deviance at zero residuals and sigma 1


class ConcentratedLikelihood:
    """Maps the outputs of a separation's formulas to a deviance and residuals. Immutable.

    In least squares the residuals are (location - y) * weights. Otherwise they are the
    likelihood's working residuals.
    """

    def __init__(self, likelihood: IndependentLikelihood, separation: Separation) -> None:
        self._likelihood, self._separation = likelihood, separation
        self._sigma_solver = separation.sigma_solver
        self._coefficient_solver = separation.coefficient_solver
        self._is_gaussian = bool(likelihood.is_gaussian.all())
        self.is_least_squares = (
            self._is_gaussian
            and not separation.has_variable_scale
            and (separation.has_single_sigma or self._sigma_solver.count == 0)
        )
        # A memo. Without a variable scale, every call computes the same weighting.
        self._constant_weighting: _Weighting | None = None
        self._has_unit_weights = False  # set with the memo, to skip multiplications by 1

    def select_bounds(self, lower: Floats, upper: Floats) -> SolvedBounds:
        return (
            self._sigma_solver.select_bounds(lower, upper),
            self._coefficient_solver.select_bounds(lower, upper),
        )

    def fit_outputs(self, outputs: Floats, values: Floats, bounds: SolvedBounds) -> ConcentratedFit:
        """Solve for the coefficients and sigmas. `outputs` are those of the separation's readout.

        `values` supplies the parameters that belong to the likelihood and not to any output.
        """
        likelihood, location = self._likelihood, self._expand_rows(outputs[LOCATION_OUTPUT])
        sigma_bounds, coefficient_bounds = bounds
        weighting = self._constant_weighting or self._compute_weighting(outputs[SCALE_OUTPUT])
        weights, min_sigmas, deviance = weighting

        projection = None
        if self._coefficient_solver.basis_count:
            bases = outputs[FIRST_BASIS_OUTPUT:]
            projection = self._coefficient_solver.solve_coefficients(
                likelihood.linked_values - location, bases, weights, coefficient_bounds
            )
            location = location + projection.location
        residuals = location - likelihood.linked_values
        if not self._has_unit_weights:
            residuals *= weights

        sigmas: Floats | float = 1.0
        residual_scale, working_residuals = 1.0, None
        if self.is_least_squares:
            sum_of_squares = float(residuals.dot(residuals))
            if self._separation.has_single_sigma:
                (lower, upper), count = sigma_bounds, len(residuals)
                rms = math.sqrt(sum_of_squares / count)
                sigma = min(max(rms, min_sigmas.item(), lower.item()), upper.item())
                sigmas = residual_scale = sigma
                deviance = deviance + 2 * count * math.log(sigma) + sum_of_squares / sigma / sigma
            else:
                deviance += sum_of_squares
        else:
            if self._sigma_solver.count:
                sigmas = self._sigma_solver.solve_sigmas(residuals, min_sigmas, sigma_bounds)
                scale = self._sigma_solver.expand_sigmas(sigmas) / weights
            else:
                scale = 1 / weights
            if not self._is_gaussian:
                clipped_location = location.clip(MIN_LOG_LOCATION)
                location = np.where(likelihood.has_log_link, clipped_location, location)
            deviance = -2 * likelihood.compute_loglik(location, scale)
            working_residuals = likelihood.linearize_deviance(
                location, scale, self._separation.has_variable_scale
            )
            residuals = working_residuals.residuals
        if not abs(deviance) < MAX_DEVIANCE:
            deviance = math.inf
        return ConcentratedFit(
            deviance, residuals, residual_scale, weights, sigmas, projection, working_residuals
        )

    def linearize_fit(
        self,
        fit: ConcentratedFit,
        get_differences: Callable[[int], Floats],
        step: float,
        get_value_steps: Callable[[], Floats],
    ) -> Linearization:
        """`get_differences(output)` returns a new (parameters, measurements) array, over `step`.

        `get_value_steps()` returns the change of each searched parameter's value over `step`.
        """
        scale_differences = None
        if self._separation.has_variable_scale:
            scale_differences = self._expand_rows(get_differences(SCALE_OUTPUT))
        differences = self._sum_location_differences(fit, get_differences)
        return self._linearize_differences(fit, differences, scale_differences, step)

    def _sum_location_differences(
        self, fit: ConcentratedFit, get_differences: Callable[[int], Floats]
    ) -> Floats:
        differences = get_differences(LOCATION_OUTPUT)
        if not fit.projection:
            return differences
        solver = self._coefficient_solver
        bases = [get_differences(FIRST_BASIS_OUTPUT + index) for index in range(solver.basis_count)]
        return solver.sum_differences(fit.projection, differences, bases)

    def _expand_rows(self, output: Floats) -> Floats:
        """Return one column per measurement, given one per row of the readout."""
        sources = self._separation.row_sources
        return output if sources is None else output.take(sources, axis=-1)

    def _linearize_differences(
        self,
        fit: ConcentratedFit,
        differences: Floats,
        scale_differences: Floats | None,
        step: float,
    ) -> Linearization:
        if fit.projection:
            differences = self._coefficient_solver.project_jacobian(
                differences, fit.projection, fit.weights
            )
        if fit.working_residuals is None:
            differences *= 1 / step if self._has_unit_weights else fit.weights / step
            return Linearization(fit.residuals, differences, fit.residual_scale)
        scale_weights = fit.weights * self._sigma_solver.known_sigmas
        if scale_differences is not None and self._sigma_solver.count:
            # A free sigma absorbs the mean change of log(scale). Counting that change as curvature
            # would shorten the steps until the convergence is sublinear.
            rms = self._sigma_solver.compute_rms(fit.residuals[: len(scale_weights)])
            is_free = np.abs(rms - 1) < FREE_SIGMA_TOLERANCE
            log_differences = scale_differences * scale_weights
            scale_differences = self._sigma_solver.remove_means(log_differences, is_free)
            scale_differences /= scale_weights
        jacobian = fit.working_residuals.build_jacobian(
            differences, scale_differences, scale_weights, step
        )
        return Linearization(fit.residuals, jacobian, 1.0)

    def insert_solved_values(self, values: Floats, fit: ConcentratedFit) -> Floats:
        """Return a copy of `values` with the sigmas and coefficients of `fit`."""
        values, solver = values.copy(), self._coefficient_solver
        values[self._sigma_solver.indices] = fit.sigmas
        if fit.projection:
            values[solver.indices] = solver.get_values(fit.projection)
        return values

    def _compute_weighting(self, scale_output: Floats) -> _Weighting:
        likelihood = self._likelihood
        scale = self._expand_rows(scale_output) * self._sigma_solver.known_sigmas
        weights = 1 / scale
        magnitudes = np.where(likelihood.has_log_link, 1, likelihood.linked_values) * weights
        min_sigmas = self._sigma_solver.compute_rms(self._separation.resolution * magnitudes)
        offset = (
            -2 * likelihood.compute_loglik(likelihood.linked_values, scale)
            if self.is_least_squares
            else 0
        )
        weighting = _Weighting(weights, min_sigmas + MIN_SIGMA, float(offset))
        if not self._separation.has_variable_scale:
            self._constant_weighting = weighting
            self._has_unit_weights = bool((weights == 1).all())
        return weighting
