"""The interface between a search and the function that it minimizes.

The function is a deviance, -2 log-likelihood. Its argument is a *point*: the unconstrained
coordinates of the searched parameters (see `transforms`). *Values* are all the parameters, on
their natural scale.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from aicsel.core.dataset import Floats, Integers
from aicsel.estimation.transforms import ParameterTransform
from aicsel.simulation.kernel.arguments import Accuracy

# How far inside its bounds a point is placed, as a fraction of the range. The transform has zero
# slope on a bound, so a start needs an inset to leave it; a converged optimum must barely move.
START_INSET, OPTIMUM_INSET = 1e-5, 1e-9


@dataclass(frozen=True, kw_only=True, eq=False)
class SearchSpace:
    """The domain of an objective. A parameter with equal bounds is fixed."""

    transform: ParameterTransform  # of the searched parameters
    searched_indices: Integers  # the objective solves for the other parameters
    lower: Floats  # of all the parameters
    upper: Floats

    @property
    def is_free(self) -> np.ndarray:
        """For each searched parameter, whether it is not fixed."""
        return (self.lower < self.upper)[self.searched_indices]

    def fix_parameters(self, fixed_values: Mapping[int, float]) -> Self:
        lower, upper = self.lower.copy(), self.upper.copy()
        for index, value in fixed_values.items():
            lower[index] = upper[index] = value
        return replace(self, lower=lower, upper=upper)

    def to_point(self, values: Floats, inset: float = START_INSET) -> Floats:
        return self.transform.to_point(values[self.searched_indices], inset)


# These two are named tuples because a frozen dataclass takes 1 µs to construct, and a whole
# evaluation of a small model 13 µs.


class Evaluation(NamedTuple):
    """An objective at one point. It shares no memory with a workspace."""

    point: Floats
    accuracy: Accuracy
    status: int  # the SolverStatus of the simulation
    step_count: int  # integrator steps of the longest simulation
    deviance: float = math.inf  # inf if the model has no solution or no finite likelihood
    residuals: Floats = np.empty(0)
    residual_scale: float = 1.0  # see `Linearization`
    details: Any = None  # private to the objective, which needs it to linearize
    # The factors of the first residuals, if they vary with the point, as 1 / sigma does.
    weights: Floats | None = None
    resolution: float = 0.0  # smaller changes of the deviance are lost in its numerical noise

    def compute_residual_changes(self, base: Evaluation) -> Floats:
        """Return the changes since `base` of the residuals that have weights, at its weights."""
        if self.weights is None or base.weights is None:
            return self.residuals - base.residuals
        count = len(self.weights)
        return self.residuals[:count] * (base.weights / self.weights) - base.residuals[:count]


class Linearization(NamedTuple):
    """The Gauss-Newton model of a deviance.

    With r = `residuals`, J = `jacobian` and s = `residual_scale`, the gradient is 2 J r / s²
    and the curvature 2 J Jᵀ / s².
    """

    residuals: Floats
    jacobian: Floats  # (coordinates, residuals)
    residual_scale: float  # the estimated sigma of ordinary least squares; otherwise 1


class Objective[W](Protocol):
    """An immutable deviance function. Its mutable state is in a workspace of type `W`.

    No result depends on the earlier use of the workspace. Linearizing is fastest directly after
    evaluating, because the simulation is then reused.
    """

    @property
    def space(self) -> SearchSpace: ...

    @property
    def is_least_squares(self) -> bool:
        """Whether the deviance is an increasing function of the residual sum of squares."""

    def create_workspace(self) -> W: ...

    def evaluate_point(self, point: Floats, workspace: W, accuracy: Accuracy) -> Evaluation:
        """The result refers to `point`, which the caller must not modify afterwards."""

    def linearize_at_point(self, evaluation: Evaluation, workspace: W) -> Linearization | None:
        """Require a finite deviance. Return None if a perturbed simulation fails."""

    def get_values(self, evaluation: Evaluation) -> Floats:
        """Return all the parameters, fixed and solved ones included. Require a finite deviance."""

    def estimate_cost(self, evaluation_count: int, step_count: int) -> float:
        """Return a deterministic estimate of run time, in microseconds."""
