"""The optimum of the accurate marginal likelihood, and the error that remains in it."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.flags import Flag, FlagKind
from aicsel.core.random_effects import build_typical_model
from aicsel.core.results import Fit, Optimum, Status
from aicsel.estimation.centering_rules import center_model
from aicsel.estimation.local_search import REFINEMENT_ACCURACY, minimize_deviance
from aicsel.estimation.mixed.problem import MixedProblem
from aicsel.estimation.mixed.starts import select_distinct_values
from aicsel.estimation.objective import OPTIMUM_INSET
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.uncertainty import compute_norms
from aicsel.simulation.simulator import SimulationError

POLISH_TOLERANCE, MAX_POLISH_EVALUATIONS = 1e-6, 40
# The rule is calibrated again if its error may have changed by this much during the descent.
MAX_DRIFT = 0.015
MAX_CALIBRATED_GAIN = 0.5  # on the deviance; it is also calibrated again after any longer descent
MAX_ROUNDS = 8
# Other optima are polished too if they are this many e-folds away. A smaller gain is a tie.
MAX_RIVALS, MIN_RIVAL_DISTANCE, MIN_RIVAL_GAIN = 2, 1, 0.02

# The possible error of a loglik is so many standard errors, plus the loss of the search's rule.
STANDARD_ERROR_COUNT = 3
MAX_PRECISE_ERROR = 0.05
MAX_RANKED_ERROR = 1  # the penalty of one parameter

# Of the typical curve's Jacobian with unit columns. Below it, differences cannot find the optimum.
MIN_SINGULAR_VALUE = 1e-4
OFFSET_REASON = (
    "the data are too far from 0 for a model with `random`, which is not centered automatically; "
    "subtract the offset in its formulas, as in `b*(year - 2011)`"
)


class _Polished(NamedTuple):
    problem: MixedProblem
    values: Floats
    loglik: float


def polish_accurately(problem: FitProblem, optimum: Optimum) -> tuple[FitProblem, Floats]:
    """Return the best values near the search's optima, and the problem calibrated there.

    The search's rule can misjudge which of two distant optima is the better one.
    """
    assert isinstance(problem, MixedProblem)
    optima = (optimum.estimates, *optimum.alternative_optima)
    first, *others = select_distinct_values(problem, optima, MIN_RIVAL_DISTANCE)[: MAX_RIVALS + 1]
    best = _alternate_descent(problem, first)
    for values in others:
        with suppress(SimulationError):
            rival = _alternate_descent(problem, values)
            if rival.loglik > best.loglik + MIN_RIVAL_GAIN:
                best = rival
    return best.problem, best.values


def _alternate_descent(problem: MixedProblem, values: Floats) -> _Polished:
    """Alternate calibration and descent."""
    for _ in range(MAX_ROUNDS):
        problem = problem.calibrate(values)
        result = minimize_deviance(
            problem.create_tracker(REFINEMENT_ACCURACY),
            problem.to_point(values, OPTIMUM_INSET),
            tolerance=POLISH_TOLERANCE,
            max_evaluations=MAX_POLISH_EVALUATIONS,
        )
        gain = problem.compute_deviance(values, REFINEMENT_ACCURACY) - result.deviance
        if gain > 0:
            values = result.values
        # The distance in standard errors, times the slope of the error.
        drift = math.sqrt(max(gain, 0) * 2 * max(problem.calibration.loss, 0))
        if gain < MAX_CALIBRATED_GAIN and drift < MAX_DRIFT:
            break
    else:
        problem = problem.calibrate(values)
    loglik = problem.calibration.correction - problem.compute_deviance(values) / 2
    return _Polished(problem, values, loglik)


def add_integration_error(fit: Fit, problem: FitProblem) -> Fit:
    """Flag a fit whose loglik is imprecise, and leave it unranked if that could mislead."""
    assert isinstance(problem, MixedProblem)
    if _is_lost_in_offset(problem, problem.to_vector(fit.estimates)):
        return replace(
            fit, status=Status.UNDEFINED, reason=OFFSET_REASON, loglik=None, standard_errors={}
        )
    calibration = problem.calibration
    fit = replace(fit, loglik_error=calibration.sampling_error)
    error = STANDARD_ERROR_COUNT * (calibration.sampling_error or 0) + calibration.loss
    if error <= MAX_PRECISE_ERROR:
        return fit
    fit = replace(fit, flags=(*fit.flags, Flag(FlagKind.IMPRECISE)))
    if error <= MAX_RANKED_ERROR:
        return fit
    reason = (
        f"the integral over the random effects does not converge: loglik is about "
        f"{fit.loglik:.1f}, but may be off by {error:.1f}; let fewer parameters vary"
    )
    return replace(fit, status=Status.UNDEFINED, reason=reason, loglik=None)


def _is_lost_in_offset(problem: MixedProblem, values: Floats) -> bool:
    """Whether the parameters are nearly collinear, and centering the data would separate some."""
    typical_model = build_typical_model(problem.model)
    if center_model(typical_model, problem.dataset, can_relax=True).is_identity:
        return False
    try:
        jacobian = problem.simulator.compute_jacobian(values).mean
    except SimulationError:
        return True
    norms = compute_norms(jacobian, axis=0)
    columns = jacobian[:, norms > 0] / norms[norms > 0]
    return bool(
        not np.isfinite(columns).all()
        or np.linalg.svdvals(columns).min(initial=1) < MIN_SINGULAR_VALUE
    )
