"""A simpler objective with about the same optimum, for fits to a part of the data.

Its errors are independent, with a fixed scale, because on a few points an estimated sigma or
correlation would absorb the signal. Its loss is Cauchy's, because least squares has no gradient
in the phase of a sawtooth: the few samples on the wrong side of a jump cancel all the others.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy

from aicsel.core.dataset import Floats, Integers
from aicsel.core.model import FamilyName, Model, Noise
from aicsel.estimation.objective import Evaluation, Linearization, Objective, SearchSpace
from aicsel.estimation.problem import FitProblem, build_problem
from aicsel.simulation.kernel.arguments import Accuracy

SCALE_FRACTION = 0.5  # of the standard deviation of an observable's measurements


def build_surrogate(problem: FitProblem, rows: Integers) -> tuple[FitProblem, Objective[Any]]:
    """Return the problem on `rows` without noise parameters, and its robust objective."""
    dataset = problem.dataset.take_rows(rows)
    surrogate = build_problem(_fix_noise(problem), dataset, problem.integrator)
    objective = surrogate.objective
    return surrogate, CauchyObjective(objective) if objective.is_least_squares else objective


def _fix_noise(problem: FitProblem) -> Model:
    observables = dict(problem.model.observables)
    for name, observable in observables.items():
        family = observable.noise.family
        values = problem.likelihood.linked_values[problem.dataset.observable == name]
        if not family.is_discrete and len(values):
            noise = Noise(
                family=FamilyName.LOGNORMAL if family.has_log_link else FamilyName.NORMAL,
                scale=sympy.Rational(SCALE_FRACTION * (values.std() or abs(values[0]) or 1)),
            )
            observables[name] = replace(observable, noise=noise)
    return replace(problem.model, observables=observables)


@dataclass(frozen=True)
class CauchyObjective:
    """An `Objective`: the sum of log(1 + r²) over the residuals r of a least-squares one."""

    inner: Objective[Any]
    is_least_squares = True

    @property
    def space(self) -> SearchSpace:
        return self.inner.space

    def create_workspace(self) -> Any:
        return self.inner.create_workspace()

    def evaluate_point(self, point: Floats, workspace: Any, accuracy: Accuracy) -> Evaluation:
        evaluation = self.inner.evaluate_point(point, workspace, accuracy)
        if evaluation.deviance == np.inf:
            return evaluation
        losses = np.log1p(evaluation.residuals**2)
        residuals = np.copysign(np.sqrt(losses), evaluation.residuals)
        return evaluation._replace(deviance=losses.sum(), residuals=residuals, details=evaluation)

    def linearize_at_point(self, evaluation: Evaluation, workspace: Any) -> Linearization | None:
        if not (linearization := self.inner.linearize_at_point(evaluation.details, workspace)):
            return None
        inner, outer = linearization.residuals, evaluation.residuals
        slopes = np.where(outer == 0, 1, inner / outer / (1 + inner**2))
        return Linearization(outer, linearization.jacobian * slopes, 1)

    def get_values(self, evaluation: Evaluation) -> Floats:
        return self.inner.get_values(evaluation.details)

    def estimate_cost(self, evaluation_count: int, step_count: int) -> float:
        return self.inner.estimate_cost(evaluation_count, step_count)
