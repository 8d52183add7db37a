"""The covariance to report at an optimum: without the standard errors that the likelihood refutes.

The Fisher information grows without limit as a count's mean or probability nears the edge of its
domain, although the likelihood stays flat there. It also depends on the arbitrary value at which a
diverging estimate stopped, as under separation (Albert & Anderson 1984, Biometrika 71, 1).
"""

import math

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.active_bounds import REFIT_TOLERANCE, ActiveBounds, find_active_bounds
from aicsel.estimation.local_search import MAX_REFIT_COST, REFINEMENT_ACCURACY, minimize_deviance
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.sparse_algebra import reduce_rows
from aicsel.estimation.uncertainty import (
    Covariance,
    compute_compact_information_root,
    compute_covariance,
)

# At this many standard errors the deviance should rise by 4. A rise below the second number, on
# both sides, means that the standard error is more than three times too small.
TEST_STANDARD_ERRORS, MIN_DEVIANCE_RISE = 2, 0.4
MAX_TEST_EVALUATIONS = 30  # of a refit, which starts near its optimum


def analyze_curvature(problem: FitProblem, values: Floats) -> tuple[ActiveBounds, Covariance]:
    """Return the active bounds, and the covariance.

    It treats as fixed the parameters on a bound, and those without a valid standard error.
    """
    information_root = reduce_rows(compute_compact_information_root(problem, values))
    covariance = compute_covariance(problem, information_root)
    bounds = find_active_bounds(problem, values, covariance.parameter_errors)
    if not np.array_equal(bounds.values, values):
        information_root = reduce_rows(compute_compact_information_root(problem, bounds.values))
    if bounds.active_indices:
        covariance = compute_covariance(problem, information_root, bounds.active_indices)

    # A parameter at 0 removes a term. At any other bound, it can make the curve a step.
    needs_refit = bool(bounds.divergent_indices or bounds.values[bounds.active_indices].any())
    if not needs_refit and problem.objective.is_least_squares:
        return bounds, covariance
    deviance = problem.compute_deviance(bounds.values, REFINEMENT_ACCURACY)
    can_refit = needs_refit and _estimate_refit_cost(problem, bounds.values) < MAX_REFIT_COST

    def has_invalid_error(index: int) -> bool:
        error = covariance.parameter_errors[index]
        return 0 < error < math.inf and _is_flat(
            problem,
            bounds.values,
            covariance.root @ (TEST_STANDARD_ERRORS / error * covariance.root[index]),
            deviance + MIN_DEVIANCE_RISE,
            refit_index=index if can_refit else None,
        )

    searched_indices = problem.searched_indices.tolist()
    invalid_indices = list(filter(has_invalid_error, searched_indices))
    # Given the searched parameters, the deviance is not flat in a coefficient or a sigma.
    if invalid_indices or needs_refit:
        solved_indices = set(range(len(values))).difference(searched_indices)
        invalid_indices += filter(has_invalid_error, sorted(solved_indices))
    if invalid_indices:
        fixed_indices = [*bounds.active_indices, *invalid_indices]
        covariance = compute_covariance(problem, information_root, fixed_indices)
    return bounds, covariance


def _estimate_refit_cost(problem: FitProblem, values: Floats) -> float:
    """Return the cost of one refit for each parameter, which is prohibitive in a large model."""
    tracker = problem.create_tracker(REFINEMENT_ACCURACY)
    tracker.evaluate_point(problem.to_point(values))
    return tracker.cost * MAX_TEST_EVALUATIONS * len(values)


def _is_flat(
    problem: FitProblem,
    values: Floats,
    displacement: Floats,
    max_deviance: float,
    refit_index: int | None,
) -> bool:
    """Whether the deviance is below `max_deviance` on each side of `values` where it is defined.

    With a `refit_index`, all the parameters but that one are refitted.
    """
    has_defined_side = False
    for displaced in (values + displacement, values - displacement):
        is_inside = (problem.lower <= displaced) & (displaced <= problem.upper)
        if refit_index is None:
            if not is_inside.all():
                continue
            deviance = problem.compute_deviance(displaced, REFINEMENT_ACCURACY)
        elif is_inside[refit_index]:
            deviance = minimize_deviance(
                problem.create_tracker(REFINEMENT_ACCURACY, {refit_index: displaced[refit_index]}),
                problem.to_point(np.where(is_inside, displaced, values)),
                tolerance=REFIT_TOLERANCE,
                deviance_cutoff=max_deviance,
                max_evaluations=MAX_TEST_EVALUATIONS,
            ).deviance
        else:
            continue
        if max_deviance <= deviance < math.inf:
            return False
        has_defined_side |= deviance < max_deviance
    return has_defined_side
