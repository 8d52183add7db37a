"""The deviance of a model with random effects."""

import math
from dataclasses import dataclass, replace

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.conditional_objective import COMPILED_STEP_COST, SCIPY_STEP_COST
from aicsel.estimation.local_search import SEARCH_ACCURACY
from aicsel.estimation.mixed.covariance import MixedSearchSpace
from aicsel.estimation.mixed.individuals import GroupLikelihood, Population
from aicsel.estimation.mixed.integration import Rule, differentiate_loglik
from aicsel.estimation.mixed.modes import Anchor, create_anchor
from aicsel.estimation.objective import Evaluation, Linearization
from aicsel.simulation.kernel.arguments import Accuracy, SolverStatus
from aicsel.simulation.workspace import BatchWorkspace

COARSE_RULE = Rule(level=0, resolution=0.01)  # for `SEARCH_ACCURACY`
MAX_ANCHOR_DISTANCE = 0.25  # in any coordinate; further away, a group may have a higher mode
COORDINATE_STEP = 1e-5  # of central differences in the transform, which need no simulation
# Fisher's information on log(sd) vanishes faster than the slope as sd approaches 0. This much
# curvature per slope limits a step to 1.4 e-folds, so that an early step cannot remove an effect.
SD_CURVATURE_PER_SLOPE = 0.7
# The same for any coordinate, where it only keeps a direction without information finite.
MIN_CURVATURE_PER_SLOPE = 1e-3
CURVATURE_RIDGE, MIN_CURVATURE = 1e-10, 1e-100  # the first is relative
MAX_NEGATIVE_DEVIANCE = 200  # per measurement; a density of e^100

# A rough cost model, in microseconds, for one evaluation at `SEARCH_ACCURACY`.
RUN_COUNT, EVALUATION_COST, MEASUREMENT_COST = 20, 1500, 2


@dataclass
class MarginalWorkspace:
    simulation: BatchWorkspace
    anchor: Anchor | None = None  # the modes of the last evaluation
    anchor_point: Floats | float = 0.0


class MarginalObjective:
    """An `Objective`: -2 log of the likelihood, integrated over the effects.

    An evaluation includes the derivatives, because the working residuals depend on them. Unless
    the rule has anchors, the modes are searched from those of the previous evaluation if it was
    nearby. That changes the result only within the rule's error, or for a group with two modes.
    """

    is_least_squares = False

    def __init__(self, population: Population, space: MixedSearchSpace, rule: Rule) -> None:
        self._population, self.space, self._rule = population, space, rule
        self._coarse_rule = replace(COARSE_RULE, has_local_modes=rule.has_local_modes)
        half_steps = np.eye(len(space.lower)) * COORDINATE_STEP / 2
        self._offsets = np.vstack([0 * half_steps[0], -half_steps, half_steps])
        self._steps = np.full(len(space.lower), COORDINATE_STEP)
        self._curvatures_per_slope = np.full(len(space.lower), MIN_CURVATURE_PER_SLOPE)
        self._curvatures_per_slope[space.sd_indices] = SD_CURVATURE_PER_SLOPE

    def create_workspace(self) -> MarginalWorkspace:
        return MarginalWorkspace(self._population.simulator.create_workspace())

    def evaluate_point(
        self, point: Floats, workspace: MarginalWorkspace, accuracy: Accuracy
    ) -> Evaluation:
        population, simulation = self._population, workspace.simulation
        points = self.space.to_values(point + self._offsets)
        values, neighbors = points[0], points[1:].reshape(2, len(point), -1)
        simulation.last_failure = SolverStatus.SUCCESS
        if not (np.isfinite(values).all() and population.covariance.is_valid(values)):
            return Evaluation(point, accuracy, SolverStatus.SUCCESS, 0)
        rule = self._coarse_rule if accuracy.rtol >= SEARCH_ACCURACY.rtol else self._rule
        if (
            workspace.anchor
            and not rule.anchors
            and not rule.stratum_size
            and np.abs(point - workspace.anchor_point).max() < MAX_ANCHOR_DISTANCE
        ):
            rule = replace(rule, anchors=(workspace.anchor,))
        likelihood = GroupLikelihood(population, simulation, values, rule.relax_accuracy(accuracy))
        result = differentiate_loglik(likelihood, rule, neighbors, self._steps)
        if result is None:
            return Evaluation(point, accuracy, simulation.last_failure, simulation.max_step_count)
        loglik, (gradient, information), modes = result
        workspace.anchor, workspace.anchor_point = create_anchor(likelihood, modes), point
        deviance = -2 * (loglik + population.likelihood.log_link_jacobian)

        # Residuals r and a Jacobian J with J r = -gradient and J Jᵀ = the curvature.
        damping = self._curvatures_per_slope * np.abs(gradient) + MIN_CURVATURE
        scales = np.sqrt(np.abs(information.diagonal()) + damping)
        curvature = (information + np.diag(damping)) / scales / scales[:, None]
        eigenvalues, eigenvectors = np.linalg.eigh(curvature)
        roots = np.sqrt(eigenvalues.clip(CURVATURE_RIDGE))
        residuals = eigenvectors @ (-gradient / scales @ eigenvectors / roots)
        jacobian = scales[:, None] * eigenvectors * roots @ eigenvectors.T
        # A further residual, without derivatives, gives `SumOfSquares` slack for any decrease.
        headroom = max(deviance, 0) + MAX_NEGATIVE_DEVIANCE * len(
            population.simulator.group_indices
        )
        residuals = np.append(residuals, math.sqrt(headroom))
        jacobian = np.column_stack([jacobian, np.zeros(len(point))])
        return Evaluation(
            point,
            accuracy,
            SolverStatus.SUCCESS,
            simulation.max_step_count,
            deviance,
            residuals,
            details=jacobian,
            resolution=rule.resolution,
        )

    def linearize_at_point(
        self, evaluation: Evaluation, workspace: MarginalWorkspace
    ) -> Linearization:
        return Linearization(evaluation.residuals, evaluation.details, 1.0)

    def get_values(self, evaluation: Evaluation) -> Floats:
        return self.space.to_values(evaluation.point)

    def estimate_cost(self, evaluation_count: int, step_count: int) -> float:
        simulator = self._population.simulator.simulator
        program = simulator.program
        step_cost = COMPILED_STEP_COST * len(simulator.model.odes)
        if not program.has_compiled_integrator:
            step_cost = SCIPY_STEP_COST * program.width
        run_cost = step_count * step_cost * self._population.group_count
        evaluation_cost = EVALUATION_COST + MEASUREMENT_COST * len(simulator.dataset)
        return RUN_COUNT * run_cost + evaluation_count * evaluation_cost
