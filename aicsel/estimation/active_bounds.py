"""Finds the estimates that the likelihood drives onto a bound, or towards zero or infinity."""

import math
from dataclasses import dataclass

from aicsel.core.dataset import Floats
from aicsel.estimation.local_search import MAX_REFIT_COST, REFINEMENT_ACCURACY, minimize_deviance
from aicsel.estimation.problem import FitProblem

# An increase of the deviance below this counts as none. A refit converges less precisely.
DEVIANCE_TOLERANCE, REFITTED_DEVIANCE_TOLERANCE = 1e-5, 1e-3
REFIT_TOLERANCE, MAX_REFIT_EVALUATIONS = 1e-4, 80
ON_BOUND_RTOL = 1e-9  # the precision of a polished estimate
# An estimate is interior if its standard error is below this multiple of its distance from both
# zero and the nearest bound.
MAX_INTERIOR_RELATIVE_ERROR = 10
# An estimate this factor from its typical value may be diverging. It is then tested by moving it
# further, by the second factor.
MIN_DIVERGENCE_RATIO, DIVERGENCE_TEST_FACTOR = 3, 30


@dataclass(frozen=True)
class ActiveBounds:
    values: Floats  # with estimates that fit equally well on their bound moved onto it
    active_indices: list[int]  # includes `divergent_indices`
    divergent_indices: list[int]  # of estimates that tend to infinity


def find_active_bounds(
    problem: FitProblem, values: Floats, standard_errors: Floats
) -> ActiveBounds:
    best_deviance, values = problem.compute_deviance(values), values.copy()
    active_indices, divergent_indices = [], []
    for index, standard_error in enumerate(standard_errors):
        bound = _find_active_bound(problem, values, index, standard_error, best_deviance)
        if bound is None:
            continue
        active_indices.append(index)
        if math.isinf(bound):
            divergent_indices.append(index)
        elif _can_move_parameter(problem, values, index, bound, best_deviance):
            values[index] = bound
    return ActiveBounds(values, active_indices, divergent_indices)


def _find_active_bound(
    problem: FitProblem, values: Floats, index: int, standard_error: float, best_deviance: float
) -> float | None:
    """Return a bound at which the fit is no worse, provided that it is worse in the interior."""
    value, typical = values[index], problem.full_transform.typical_values[index]
    bounds = problem.lower[index], problem.upper[index]
    bound = min(bounds, key=lambda candidate: abs(candidate - value))
    distance = abs(bound - value)
    if value == bound or (distance <= ON_BOUND_RTOL * abs(value) and standard_error < math.inf):
        return bound
    if standard_error < MAX_INTERIOR_RELATIVE_ERROR * min(distance, abs(value)):
        return None

    def can_refit_at(fixed_value: float) -> bool:
        max_deviance = best_deviance + REFITTED_DEVIANCE_TOLERANCE
        result = minimize_deviance(
            problem.create_tracker(REFINEMENT_ACCURACY, {index: fixed_value}),
            problem.to_point(values),
            tolerance=REFIT_TOLERANCE,
            deviance_cutoff=max_deviance,
            max_evaluations=MAX_REFIT_EVALUATIONS,
            max_cost=MAX_REFIT_COST,
        )
        return result.deviance <= max_deviance

    infinity = math.copysign(math.inf, value)
    if infinity in bounds and abs(value) > MIN_DIVERGENCE_RATIO * abs(typical):
        bound, is_active = infinity, can_refit_at(value * DIVERGENCE_TEST_FACTOR)
    else:
        is_vanishing = bound == 0 and abs(value) < abs(typical) / MIN_DIVERGENCE_RATIO
        is_active = (
            math.isfinite(bound)
            and _can_move_parameter(problem, values, index, bound, best_deviance)
        ) or (is_vanishing and can_refit_at(value / DIVERGENCE_TEST_FACTOR))
    interior_value = sum(bounds) / 2 if typical == bound else typical
    return bound if is_active and not can_refit_at(interior_value) else None


def _can_move_parameter(
    problem: FitProblem, values: Floats, index: int, new_value: float, best_deviance: float
) -> bool:
    """Whether the fit is no worse at `new_value`, with the other parameters unchanged."""
    new_values = values.copy()
    new_values[index] = new_value
    return problem.compute_deviance(new_values) <= best_deviance + DEVIANCE_TOLERANCE
