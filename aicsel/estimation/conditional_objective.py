"""The deviance of a model without random effects."""

from functools import cached_property

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.concentrated_likelihood import ConcentratedLikelihood
from aicsel.estimation.objective import Evaluation, Linearization, SearchSpace
from aicsel.estimation.point_workspace import PointWorkspace
from aicsel.estimation.separability import Separation
from aicsel.simulation.kernel.arguments import Accuracy, SolverStatus
from aicsel.simulation.kernel.steppers import STAGE_COUNT

# A rough cost model, in microseconds. It decides when the search of a large model stops.
COMPILED_STEP_COST = 0.05  # per state, for 4 lanes
LU_OPERATION_COST = 0.0007  # for 4 lanes
PULSE_SEARCH_COST = 2  # per step and formula that can form a pulse
SCIPY_STEP_COST = 15  # per lane
EVALUATION_COST = 80
FACTORIZATION_COST = 0.002  # per cube of the number of parameters
MEASUREMENT_COST = 0.05
NORMAL_MATRIX_COST = 0.00005  # per measurement and pair of parameters


class ConditionalObjective:
    """An `Objective`: -2 loglik at the optimal linear coefficients and sigmas."""

    def __init__(
        self, separation: Separation, likelihood: ConcentratedLikelihood, space: SearchSpace
    ) -> None:
        self.space, self.is_least_squares = space, likelihood.is_least_squares
        self._separation, self._likelihood = separation, likelihood
        self._solved_bounds = likelihood.select_bounds(space.lower, space.upper)

    def create_workspace(self) -> PointWorkspace:
        return PointWorkspace(self._separation.readout, self.space)

    def evaluate_point(
        self, point: Floats, workspace: PointWorkspace, accuracy: Accuracy
    ) -> Evaluation:
        if status := workspace.simulate_point(point, accuracy):
            step_count = accuracy.max_steps if status == SolverStatus.TOO_MANY_STEPS else 0
            return Evaluation(point, accuracy, status, step_count)
        simulation = workspace.simulation
        fit = self._likelihood.fit_outputs(
            simulation.outputs, workspace.values, self._solved_bounds
        )
        step_count = simulation.max_step_count
        return Evaluation(
            point,
            accuracy,
            status,
            step_count,
            fit.deviance,
            fit.residuals,
            fit.residual_scale,
            fit,
            fit.working_residuals.location_factors if fit.working_residuals else None,
        )

    def linearize_at_point(
        self, evaluation: Evaluation, workspace: PointWorkspace
    ) -> Linearization | None:
        if workspace.simulate_perturbations(evaluation.point, evaluation.accuracy):
            return None
        return self._likelihood.linearize_fit(
            evaluation.details,
            workspace.simulation.get_differences,
            workspace.step,
            workspace.get_value_steps,
        )

    def get_values(self, evaluation: Evaluation) -> Floats:
        space = self.space
        values = space.lower.copy()
        values[space.searched_indices] = space.transform.to_values(evaluation.point)
        values = np.where(space.lower < space.upper, values, space.lower)
        return self._likelihood.insert_solved_values(values, evaluation.details)

    def estimate_cost(self, evaluation_count: int, step_count: int) -> float:
        step_cost, evaluation_cost = self._unit_costs
        return step_count * step_cost + evaluation_count * evaluation_cost

    @cached_property
    def _unit_costs(self) -> tuple[float, float]:
        """The cost of each step of the longest simulation, and of the rest of an evaluation."""
        simulator, searched_count = self._separation.simulator, len(self.space.searched_indices)
        if (dynamics := simulator.plan and simulator.plan.dynamics) and (lu := dynamics.lu):
            operation_count = lu.factorization_size + STAGE_COUNT * lu.substitution_size
            step_cost = COMPILED_STEP_COST * len(simulator.model.odes)
            step_cost += LU_OPERATION_COST * operation_count
            step_cost *= simulator.program.width / 4
            pulse_count = dynamics.coarse_monitor_count - len(dynamics.system.switches)
            step_cost += PULSE_SEARCH_COST * pulse_count
        else:
            step_cost = SCIPY_STEP_COST * (searched_count + 1)
        # Later groups run only for a linearization, which follows about half of the evaluations.
        first_count, *later_counts = self._separation.readout.active_simulations.sum(axis=1)
        run_count = float(first_count + sum(later_counts) / 2)
        row_cost = MEASUREMENT_COST + NORMAL_MATRIX_COST * searched_count**2
        fixed_cost = EVALUATION_COST + FACTORIZATION_COST * searched_count**3
        return run_count * step_cost, fixed_cost + len(simulator.dataset) * row_cost
