"""An objective plus a quadratic penalty that holds a derived value or a mean near a target."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.objective import Evaluation, Linearization, Objective, SearchSpace
from aicsel.estimation.point_workspace import PointWorkspace
from aicsel.simulation.kernel.arguments import Accuracy
from aicsel.simulation.readout import Readout

type PenalizedWorkspace = tuple[Any, PointWorkspace]  # of the base, and of the derived value


@dataclass(frozen=True, kw_only=True, eq=False)
class PenalizedObjective:
    """An `Objective`: base deviance + ((asinh((q - `center`) / `scale`) - `target`) / `width`)².

    q is the first output of `readout` at measurement `row`. `readout` varies the searched
    parameters, and q must not depend on a parameter that `base` solves for.
    """

    base: Objective[Any]
    readout: Readout
    scale: float
    target: float
    width: float
    row: int = 0
    center: float = 0.0

    @property
    def space(self) -> SearchSpace:
        return self.base.space

    @property
    def is_least_squares(self) -> bool:
        return False

    def create_workspace(self) -> PenalizedWorkspace:
        return self.base.create_workspace(), PointWorkspace(self.readout, self.space)

    def evaluate_point(
        self, point: Floats, workspace: PenalizedWorkspace, accuracy: Accuracy
    ) -> Evaluation:
        base_workspace, derived_workspace = workspace
        base = self.base.evaluate_point(point, base_workspace, accuracy)
        if base.deviance == math.inf:
            return base
        status = derived_workspace.simulate_point(point, accuracy)
        derived_value = float(derived_workspace.simulation.outputs[0, self.row]) - self.center
        penalty_residual = (math.asinh(derived_value / self.scale) - self.target) / self.width
        if status or not math.isfinite(penalty_residual):
            return Evaluation(point, accuracy, status, base.step_count)
        weights = np.ones(len(base.residuals) + 1)
        if base.weights is not None:
            weights[: len(base.weights)] = base.weights
        weights[:-1] /= base.residual_scale
        return base._replace(
            deviance=base.deviance + penalty_residual * penalty_residual,
            residuals=np.concatenate([base.residuals / base.residual_scale, [penalty_residual]]),
            residual_scale=1.0,
            details=(base, derived_value),
            weights=weights,
        )

    def linearize_at_point(
        self, evaluation: Evaluation, workspace: PenalizedWorkspace
    ) -> Linearization | None:
        base_workspace, derived_workspace = workspace
        base_evaluation, derived_value = evaluation.details
        base = self.base.linearize_at_point(base_evaluation, base_workspace)
        status = derived_workspace.simulate_perturbations(evaluation.point, evaluation.accuracy)
        if base is None or status:
            return None
        differences = derived_workspace.simulation.get_differences(0)[:, self.row, None]
        derived_slopes = differences / derived_workspace.step
        penalty_slopes = derived_slopes / (math.hypot(derived_value, self.scale) * self.width)
        jacobian = np.concatenate([base.jacobian / base.residual_scale, penalty_slopes], axis=1)
        return Linearization(evaluation.residuals, jacobian, 1.0)

    def get_values(self, evaluation: Evaluation) -> Floats:
        base_evaluation, _ = evaluation.details
        return self.base.get_values(base_evaluation)

    def estimate_cost(self, evaluation_count: int, step_count: int) -> float:
        return self.base.estimate_cost(evaluation_count, step_count)
