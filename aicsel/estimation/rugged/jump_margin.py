"""Keeps an optimum a small distance from a jump of the likelihood.

A fit may improve until an event coincides with a sample. A descent then ends within round-off of
the jump, where another integrator would land on its other side.
"""

import math
from itertools import chain
from operator import attrgetter

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.objective import OPTIMUM_INSET, Evaluation
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.rugged.equations import analyze_structure
from aicsel.simulation.kernel.arguments import Accuracy

# In e-folds: a multiple of the integrator's tolerance, because errors of timing accumulate.
MARGIN_PER_RTOL, MIN_MARGIN = 100, 1e-7
MIN_JUMP = 0.2  # of a standardized residual; over the margin, a slope gives far less
STEP_MULTIPLES = np.array([2, 8])  # of the margin, directly away from the jump
RANDOM_STEP_MULTIPLES = np.geomspace(3, 100, 40)  # for a corner between two jumps


def move_off_jump(problem: FitProblem, values: Floats, accuracy: Accuracy) -> Floats:
    """Return `values`, or else nearby ones on the better side of the jump that they are at."""
    if not (analyze_structure(problem.model).has_jumps and len(problem.searched_indices)):
        return values
    tracker, point = problem.create_tracker(accuracy), problem.to_point(values, OPTIMUM_INSET)
    margin = max(MARGIN_PER_RTOL * accuracy.rtol, MIN_MARGIN)

    axis_steps = margin * np.vstack([np.eye(len(point)), -np.eye(len(point))])
    probes = [tracker.evaluate_point(point + step) for step in axis_steps]
    best = min(probes, key=attrgetter("deviance"))
    is_beyond = np.array([_is_across_jump(best, probe) for probe in probes])
    if best.deviance == math.inf or not is_beyond.any():
        return values
    random_directions = np.random.default_rng(0).normal(
        size=(len(point), len(RANDOM_STEP_MULTIPLES))
    )
    for offset in (
        *np.outer(STEP_MULTIPLES, -axis_steps[is_beyond].sum(axis=0)),
        *(margin * RANDOM_STEP_MULTIPLES * random_directions).T,
    ):
        center = tracker.evaluate_point(point + offset)
        neighbors = map(tracker.evaluate_point, center.point + axis_steps)
        if not any(_is_across_jump(best, each) for each in chain([center], neighbors)):
            return tracker.objective.get_values(center)
    return values


def _is_across_jump(base: Evaluation, other: Evaluation) -> bool:
    if other.deviance == math.inf:
        return True
    return bool(np.abs(other.residuals - base.residuals).max() > MIN_JUMP * base.residual_scale)
