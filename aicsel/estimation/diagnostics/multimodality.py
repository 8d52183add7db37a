"""Detection of a second, separate optimum that fits about as well as the best one."""

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.results import Optimum
from aicsel.estimation.diagnostics.residuals import TINY
from aicsel.estimation.local_search import MAX_REFIT_COST, REFINEMENT_ACCURACY, minimize_deviance
from aicsel.estimation.problem import FitProblem

# An optimum within this deviance of the best has comparable support, as with ΔAIC < 2.
MAX_DEVIANCE_DIFFERENCE = 2
# Two optima are separate if the deviance between them exceeds both by this much.
MIN_BARRIER_HEIGHT = 1
# In terms of |a - b|/(|a| + |b|): the least for a distinct value, and the most for an equal one.
MIN_DISTINCT_DIFFERENCE, MAX_EQUAL_DIFFERENCE = 0.1, 0.02
# Phases are equivalent if their sum or difference is within this of a nonzero multiple of π.
PHASE_TOLERANCE = 0.01
MIN_PHASE_SHIFT = 3  # just below π

# Limits on the cost of the refits.
MAX_CANDIDATES = 3
MAX_PROFILED_PARAMETERS = 3
MAX_REFIT_EVALUATIONS = 60


def has_second_optimum(problem: FitProblem, values: Floats, optimum: Optimum) -> bool:
    """Whether a distant point fits as well as `values`, with a deviance barrier between them."""
    alternatives = [problem.to_vector(estimates) for estimates in optimum.alternative_optima]
    candidates = [
        alternative
        for alternative in alternatives
        if _compute_relative_difference(values, alternative).max(initial=0)
        > MIN_DISTINCT_DIFFERENCE
        and not _is_symmetric_copy(values, alternative)
    ]
    for candidate in candidates[:MAX_CANDIDATES]:
        best_deviance = problem.compute_deviance(values, REFINEMENT_ACCURACY)
        deviance = problem.compute_deviance(candidate, REFINEMENT_ACCURACY)
        if deviance < best_deviance + MAX_DEVIANCE_DIFFERENCE:
            barrier = max(best_deviance, deviance) + MIN_BARRIER_HEIGHT
            if _has_barrier(problem, values, candidate, barrier):
                return True
    return False


def _compute_relative_difference(a: Floats, b: Floats) -> Floats:
    return np.abs(a - b) / (np.abs(a) + np.abs(b) + TINY)


def _is_symmetric_copy(values: Floats, alternative: Floats) -> bool:
    """Whether each changed value is only permuted, negated, complemented or shifted in phase."""
    is_changed = _compute_relative_difference(values, alternative) > MAX_EQUAL_DIFFERENCE
    old, new = values[is_changed], alternative[is_changed]
    images = np.concatenate([old, -old, 1 - old])
    is_image = _compute_relative_difference(new[:, None], images) < MAX_EQUAL_DIFFERENCE
    shifts = np.array([new - old, new + old])
    is_phase = (np.abs(np.sin(shifts)) < PHASE_TOLERANCE) & (np.abs(shifts) > MIN_PHASE_SHIFT)
    return bool((is_image.any(axis=1) | is_phase.any(axis=0)).all())


def _has_barrier(problem: FitProblem, values: Floats, alternative: Floats, barrier: float) -> bool:
    """Whether some parameter's profile deviance exceeds `barrier` midway between the two optima.

    Every path from one optimum to the other takes each parameter through its middle value.
    """
    products = values * alternative
    geometric_mean = np.sign(values) * np.sqrt(products.clip(0))
    midpoint = np.where(products > 0, geometric_mean, (values + alternative) / 2)
    if problem.compute_deviance(midpoint, REFINEMENT_ACCURACY) < barrier:
        return False
    differences = _compute_relative_difference(values, alternative)
    distinct_count = np.count_nonzero(differences > MIN_DISTINCT_DIFFERENCE)
    for index in np.argsort(-differences)[: min(MAX_PROFILED_PARAMETERS, distinct_count)]:
        fixed_values = {int(index): midpoint[index]}
        starts = (midpoint, values, alternative)
        if all(_refit_deviance(problem, start, fixed_values) > barrier for start in starts):
            return True
    return False


def _refit_deviance(problem: FitProblem, start: Floats, fixed_values: dict[int, float]) -> float:
    """Return the deviance of a local fit from `start`, with `fixed_values` by parameter index."""
    point = problem.to_point(start)
    tracker = problem.create_tracker(REFINEMENT_ACCURACY, fixed_values)
    return minimize_deviance(
        tracker, point, max_evaluations=MAX_REFIT_EVALUATIONS, max_cost=MAX_REFIT_COST
    ).deviance
