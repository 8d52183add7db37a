"""The constrained fits of a likelihood profile, for a parameter or a derived value."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from aicsel.core.dataset import Floats
from aicsel.core.formula import find_symbols
from aicsel.core.parameters import find_dependencies, find_dynamic_symbols, strip_label
from aicsel.estimation.derived_values import build_derived_simulator, list_derived_variants
from aicsel.estimation.local_search import REFINEMENT_ACCURACY
from aicsel.estimation.objective import Objective
from aicsel.estimation.penalized_objective import PenalizedObjective
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.refit import refit_objective
from aicsel.inference.thresholds import FitUncertainty
from aicsel.simulation.simulator import SimulationError
lazy from aicsel.inference.population.thresholds import GroupUncertainty

# A profile that stays below the threshold over this ratio from its usual magnitude is unbounded.
MAX_PROFILE_RATIO = 1e6
# The first step is this many standard errors, and at most the second number, in z.
FIRST_STEP_STANDARD_ERRORS, MAX_FIRST_STEP = 0.5, 0.3
# The penalty is this much narrower than the first step, so that it dominates the deviance.
FIRST_STEP_TO_PENALTY_WIDTH = 4
# The range of the first step for a standard error below 20%. A tiny one may be an artifact of a
# prediction at the edge of its domain.
MIN_PRECISE_STEP, MAX_PRECISE_STEP = 1e-5, 0.1
PROFILE_TOLERANCE = 1e-5  # on the deviance of one constrained fit

type Uncertainty = FitUncertainty | GroupUncertainty


@dataclass(frozen=True)
class ProfilePoint:
    z: float  # the target of the constraint
    value: float  # of the profiled quantity
    deviance: float
    values: Floats  # of all the parameters
    cost: float  # deviance plus penalty, by which points at the same z are compared


class ProfileConstraint(ABC):
    """Holds a quantity at z = asinh(value / scale), which is logarithmic but can cross zero."""

    gradient: Floats  # of the quantity at the estimate; shape (1, parameters)

    def __init__(
        self, estimate: float, standard_error: float, typical: float, lower: float, upper: float
    ) -> None:
        self.estimate, self.bounds = estimate, (lower, upper)
        magnitudes = [abs(value) for value in (estimate, typical) if 0 < abs(value) < math.inf]
        magnitudes = magnitudes or [1.0]
        error = standard_error if standard_error > 0 else math.inf
        if lower < 0 < upper:
            self.scale = min(error, max(magnitudes))
        else:
            self.scale = min(magnitudes) / MAX_PROFILE_RATIO
        # Infinite bounds are replaced, and so are bounds of 0: there a product vanishes, although
        # it may fit at every positive value.
        max_magnitude = MAX_PROFILE_RATIO * max(*magnitudes, error if error < math.inf else 0)
        min_magnitude = min(self.scale, abs(estimate))
        self.z_bounds = [
            self.to_z(
                (bound or -sign * min_magnitude) if math.isfinite(bound) else sign * max_magnitude
            )
            for sign, bound in ((-1, lower), (1, upper))
        ]
        self.first_step = min(
            FIRST_STEP_STANDARD_ERRORS * error / math.hypot(estimate, self.scale), MAX_FIRST_STEP
        )

    @property
    def is_precise(self) -> bool:
        """Whether the standard error is small enough in z for a nearly quadratic profile."""
        return MIN_PRECISE_STEP < self.first_step < MAX_PRECISE_STEP

    def to_z(self, value: float) -> float:
        return math.asinh(value / self.scale)

    def fit_at_z(
        self,
        z: float,
        start: Floats,
        cost_cutoff: float = math.inf,
        fixed_values: Mapping[int, float] = frozendict(),
    ) -> ProfilePoint:
        """Fit from the values `start`. Stop early if the cost cannot reach `cost_cutoff`."""
        objective = self._create_objective(z, fixed_values)
        result = refit_objective(objective, start, PROFILE_TOLERANCE, cost_cutoff)
        if result.deviance == math.inf:
            return ProfilePoint(z, math.nan, math.inf, start, math.inf)
        return self._build_point(z, result.values, result.deviance)

    @abstractmethod
    def _create_objective(self, z: float, fixed_values: Mapping[int, float]) -> Objective[Any]: ...

    @abstractmethod
    def _build_point(self, z: float, values: Floats, cost: float) -> ProfilePoint: ...


class ParameterConstraint(ProfileConstraint):
    """Fixes the parameter at `index`."""

    def __init__(
        self, problem: FitProblem, values: Floats, index: int, uncertainty: Uncertainty
    ) -> None:
        self._problem, self._index = problem, index
        self.gradient = np.eye(len(values))[[index]]
        super().__init__(
            estimate=values[index],
            standard_error=uncertainty.compute_standard_errors(self.gradient)[0],
            typical=problem.full_transform.typical_values[index],
            lower=problem.lower[index],
            upper=problem.upper[index],
        )

    def _to_value(self, z: float) -> float:
        return float(np.clip(self.scale * math.sinh(z), *self.bounds))

    def _create_objective(self, z: float, fixed_values: Mapping[int, float]) -> Objective[Any]:
        return self._problem.create_objective({**fixed_values, self._index: self._to_value(z)})

    def _build_point(self, z: float, values: Floats, cost: float) -> ProfilePoint:
        return ProfilePoint(z, self._to_value(z), cost, values, cost)


class DerivedConstraint(ProfileConstraint):
    """Holds a derived value near z with a quadratic penalty.

    The optimum falls slightly short of z, but it minimizes the deviance among points with the
    value that it does reach, so it lies exactly on the profile (Kreutz, Raue and Timmer 2012,
    BMC Syst. Biol. 6).
    """

    def __init__(
        self, problem: FitProblem, values: Floats, name: str, uncertainty: Uncertainty
    ) -> None:
        base_name = strip_label(name)
        formula = problem.model.derived[base_name]
        names, rows = list_derived_variants(problem, base_name)
        self._simulator = build_derived_simulator(problem, base_name, rows[[names.index(name)]])
        # The penalty is not linear in the formula's parameters, so they must be searched.
        self._problem = problem.add_searched_symbols(
            find_dependencies(problem.model, formula) | find_dynamic_symbols(self._simulator.model)
        )
        self._readout = self._simulator.compile_readout(
            self._simulator.formulas, self._problem.searched_indices.tolist()
        )
        self.gradient = self._simulator.compute_jacobian(values).mean
        super().__init__(
            estimate=self._compute_value(values),
            standard_error=uncertainty.compute_standard_errors(self.gradient)[0],
            typical=self._compute_value(problem.full_transform.typical_values),
            lower=0 if _is_non_negative(problem, formula) else -math.inf,
            upper=math.inf,
        )

    def _compute_value(self, values: Floats) -> float:
        try:
            return float(self._simulator.predict_measurements(values).mean[0])
        except SimulationError:
            return math.nan

    def _create_objective(self, z: float, fixed_values: Mapping[int, float]) -> Objective[Any]:
        return PenalizedObjective(
            base=self._problem.create_objective(fixed_values),
            readout=self._readout,
            scale=self.scale,
            target=z,
            width=self.first_step / FIRST_STEP_TO_PENALTY_WIDTH,
        )

    def _build_point(self, z: float, values: Floats, cost: float) -> ProfilePoint:
        deviance = self._problem.compute_deviance(values, REFINEMENT_ACCURACY)
        return ProfilePoint(z, self._compute_value(values), deviance, values, cost)


def create_constraint(
    problem: FitProblem, values: Floats, name: str, uncertainty: Uncertainty
) -> ProfileConstraint:
    """Return the constraint on parameter or derived value `name`, around the optimum `values`."""
    if name in problem.parameter_names:
        return ParameterConstraint(
            problem, values, problem.parameter_names.index(name), uncertainty
        )
    return DerivedConstraint(problem, values, name, uncertainty)


def _is_non_negative(problem: FitProblem, formula: sympy.Expr) -> bool:
    positive_symbols = {
        parameter.symbol for parameter in problem.model.parameters if parameter.lower >= 0
    }
    dummies = {
        symbol: sympy.Dummy(positive=True) if symbol in positive_symbols else sympy.Dummy(real=True)
        for symbol in find_symbols(formula)
    }
    return bool(formula.xreplace(dummies).is_nonnegative)
