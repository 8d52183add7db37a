"""Convergence of an optimum to its last reported digits."""

import math

import numpy as np
from scipy.optimize import least_squares

from aicsel.core.dataset import Floats
from aicsel.estimation.concentrated_correlation import concentrate_likelihood
from aicsel.estimation.concentrated_likelihood import ConcentratedFit
from aicsel.estimation.local_search import REFINEMENT_ACCURACY, STEP_TOLERANCE, minimize_deviance
from aicsel.estimation.objective import OPTIMUM_INSET
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.rugged.jump_margin import move_off_jump
from aicsel.estimation.sparse_algebra import build_sparse_matrix, factor_columns, reduce_rows
from aicsel.estimation.sum_of_squares import SumOfSquares
from aicsel.estimation.uncertainty import is_jacobian_sparse
from aicsel.simulation.kernel.arguments import Accuracy
from aicsel.simulation.simulator import REPORT_ACCURACY, Prediction, SimulationError

# The first stage only has to come near enough for the second to converge in a few steps.
DESCENT_TOLERANCE, MAX_DESCENT_EVALUATIONS = 1e-6, 200
MIN_DOGLEG_EVALUATIONS, MAX_DOGLEG_EVALUATIONS = 2, 25
# In microseconds, for each stage. Central differences make an iteration of the second cost this
# many evaluations of the first.
MAX_STAGE_COST, DOGLEG_COST_FACTOR = 5e6, 4
DEVIANCE_RESOLUTION = 1e-9  # smaller differences are integration error
MIN_FTOL = 1e-15  # a few times machine epsilon


def polish_optimum(
    problem: FitProblem, values: Floats, accuracy: Accuracy = REPORT_ACCURACY
) -> Floats:
    """Return values that fit at least as well as `values`, apart from a margin at a jump."""
    values = move_off_jump(problem, values, REFINEMENT_ACCURACY)  # the accuracy of the search
    return move_off_jump(problem, _descend_in_stages(problem, values, accuracy), accuracy)


def _descend_in_stages(problem: FitProblem, values: Floats, accuracy: Accuracy) -> Floats:
    """The first stage uses the search's coordinates, which follow curved valleys. The second uses
    the natural scale and central differences, and can reach or leave a bound.
    """
    tracker = problem.create_tracker(accuracy)
    result = minimize_deviance(
        tracker,
        problem.to_point(values, OPTIMUM_INSET),
        tolerance=DESCENT_TOLERANCE,
        max_evaluations=MAX_DESCENT_EVALUATIONS,
        max_cost=MAX_STAGE_COST,
    )
    iteration_cost = DOGLEG_COST_FACTOR * tracker.cost / tracker.evaluation_count
    max_evaluations = min(
        MIN_DOGLEG_EVALUATIONS + int(MAX_STAGE_COST / iteration_cost), MAX_DOGLEG_EVALUATIONS
    )
    deviance = problem.compute_deviance(values, accuracy)
    if result.deviance < math.inf:
        descended_deviance = problem.compute_deviance(result.values, accuracy)
        if descended_deviance < deviance:
            values, deviance = result.values, descended_deviance
    try:
        polished = _NaturalScaleSearch(problem, values, accuracy).run_dogleg(max_evaluations)
    except SimulationError, ValueError:  # a derivative is undefined at `values`
        return values
    is_no_worse = problem.compute_deviance(polished, accuracy) < deviance + DEVIANCE_RESOLUTION
    return polished if is_no_worse else values


class _NaturalScaleSearch:
    """Variables are displacements in units of each parameter's step scale. Sigmas are solved."""

    def __init__(self, problem: FitProblem, values: Floats, accuracy: Accuracy) -> None:
        self._problem, self._accuracy, self._simulator = problem, accuracy, problem.simulator
        self._workspace = self._simulator.create_workspace()
        separation = problem.separation.without_coefficients
        self._likelihood = concentrate_likelihood(problem.likelihood, separation)
        self._solved_bounds = self._likelihood.select_bounds(problem.lower, problem.upper)
        self._indices = separation.searched_indices
        self._known_sigmas = separation.sigma_solver.known_sigmas
        self._start = values.copy()
        self._start[separation.sigma_solver.indices] = 1  # so that predicted scales omit them
        self._scales = self._simulator.estimate_step_scales(self._start, accuracy, self._workspace)
        _, self._initial_fit = self._fit_values(self._to_values(np.zeros(len(self._indices))))
        self._is_sparse = is_jacobian_sparse(problem) and not separation.has_variable_scale
        self._sum_of_squares = SumOfSquares(
            self._initial_fit.deviance,
            self._initial_fit.residuals,
            self._likelihood.is_least_squares,
        )

    def run_dogleg(self, max_evaluations: int) -> Floats:
        """Use the box-constrained dogleg method of Voglis and Lagaris (2004)."""
        problem, indices = self._problem, self._indices
        if not len(indices):
            return self._likelihood.insert_solved_values(self._start, self._initial_fit)
        residuals = self._sum_of_squares.initial_residuals
        sensitivity = len(residuals) if self._likelihood.is_least_squares else residuals @ residuals
        ftol = DEVIANCE_RESOLUTION / sensitivity if problem.model.odes else 0
        bounds = [
            (bound - self._start)[indices] / self._scales[indices]
            for bound in (problem.lower, problem.upper)
        ]
        solution = least_squares(
            self._compute_residuals,
            np.zeros(len(indices)),
            self._compute_jacobian,
            bounds,
            method="dogbox",
            ftol=max(ftol, MIN_FTOL),
            xtol=STEP_TOLERANCE,
            gtol=None,
            x_scale="jac",
            max_nfev=max_evaluations,
        )
        values = self._to_values(solution.x)
        _, fit = self._fit_values(values)
        return self._likelihood.insert_solved_values(values, fit)

    def _to_values(self, displacement: Floats) -> Floats:
        values, indices = self._start.copy(), self._indices
        displaced = values[indices] + displacement * self._scales[indices]
        values[indices] = displaced.clip(self._problem.lower[indices], self._problem.upper[indices])
        return values

    def _fit_values(self, values: Floats) -> tuple[Prediction, ConcentratedFit]:
        prediction = self._simulator.predict_measurements(
            values, self._accuracy, workspace=self._workspace
        )
        location = self._problem.likelihood.apply_link(prediction.mean)
        outputs = np.array([location, prediction.scale / self._known_sigmas])
        return prediction, self._likelihood.fit_outputs(outputs, values, self._solved_bounds)

    def _compute_residuals(self, displacement: Floats) -> Floats:
        """With a sparse Jacobian they are rotated onto the first axis, and its rows reduced."""
        try:
            _, fit = self._fit_values(self._to_values(displacement))
            residuals = self._sum_of_squares.extend_residuals(fit.deviance, fit.residuals)
        except SimulationError:
            residuals = np.full(len(self._sum_of_squares.initial_residuals), math.inf)
        if self._is_sparse:
            return np.append(np.linalg.norm(residuals), np.zeros(len(self._indices)))
        return residuals

    def _compute_jacobian(self, displacement: Floats) -> Floats:
        values, simulator = self._to_values(displacement), self._simulator
        prediction, fit = self._fit_values(values)
        compute = simulator.compute_lane_jacobian if self._is_sparse else simulator.compute_jacobian
        jacobian = compute(values, self._scales, self._accuracy, self._workspace)
        link_slopes = self._problem.likelihood.compute_inverse_link_slopes(prediction.mean)
        output_slopes = jacobian.mean.T / link_slopes, jacobian.scale.T / self._known_sigmas
        linearization = self._likelihood.linearize_fit(
            fit,
            lambda output: output_slopes[output][slice(None) if self._is_sparse else self._indices],
            step=1,
            get_value_steps=lambda: np.ones(len(self._indices)),
        )
        extended = self._sum_of_squares.extend_jacobian(linearization.jacobian).T
        if self._is_sparse:
            residuals = self._sum_of_squares.extend_residuals(fit.deviance, fit.residuals)
            extended = self._reduce_jacobian(extended, residuals)
        return extended * self._scales[self._indices]

    def _reduce_jacobian(self, lane_jacobian: Floats, residuals: Floats) -> Floats:
        """Return the Jacobian that goes with the rotated residuals: R of the QR of [r, J]."""
        count = len(self._indices) + 1
        columns = np.full(len(self._start) + 1, count)  # by parameter; sigmas are dropped
        columns[self._indices] = np.arange(1, count)
        lane_columns = np.pad(columns[self._simulator.readout.lane_parameters.T], ((0, 0), (1, 0)))
        entries = np.column_stack([residuals, lane_jacobian])
        triangle = factor_columns(reduce_rows(build_sparse_matrix(entries, lane_columns, count)))
        return triangle[:, 1:] * math.copysign(1, triangle[0, 0])
