"""Verification of a prediction by independent integrators, and arbitration where they disagree."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from itertools import combinations
from typing import NamedTuple

from aicsel.core.dataset import Floats
from aicsel.core.options import Integrator
from aicsel.estimation.polish import polish_optimum
from aicsel.estimation.problem import FitProblem, build_problem
from aicsel.simulation.kernel.arguments import Accuracy
from aicsel.simulation.simulator import (
    REFERENCE_ACCURACY,
    REPORT_ACCURACY,
    Prediction,
    SimulationError,
)

# Two deviances must agree to far less than a Δ that matters.
AGREEMENT_ATOL, AGREEMENT_RTOL = 0.01, 1e-7
# For arbitration. A tighter rtol would be dominated by round-off.
MAX_ACCURACY = Accuracy(rtol=1e-12, atol_factor=1e-12, max_steps=300_000)
# Where round-off in very stiff rates puts MAX_ACCURACY out of reach, convergence is tested from
# the other side.
COARSE_ACCURACY = replace(REPORT_ACCURACY, rtol=1e-7, sensitivity_weight=0)
# Radau is written in Python, so its step limit keeps it to a few seconds.
RADAU_ACCURACY = replace(REFERENCE_ACCURACY, max_steps=20_000, uses_radau=True)
# For a second polish, if the first one used inaccurate predictions.
REFINEMENT_ACCURACY = Accuracy(
    rtol=1e-11, atol_factor=1e-20, sensitivity_weight=1, max_steps=1_000_000
)
INTEGRAL_DOUBT = "the integrators disagree on the likelihood at the individuals' most likely values"


class _Method(Enum):
    SEARCH = auto()  # the integrator of the problem
    LSODA = auto()
    RADAU = auto()


class _Solution(NamedTuple):
    method: _Method
    prediction: Prediction
    deviance: float


@dataclass(frozen=True, kw_only=True)
class Verification:
    """The most credible prediction at one point."""

    prediction: Prediction
    confirms_search: bool  # whether the problem's own integrator agrees with it
    doubt: str = ""  # why nothing confirms it


def verify_prediction(
    problem: FitProblem, values: Floats, accuracy: Accuracy = REPORT_ACCURACY
) -> Verification:
    """Add integrations until two methods agree. The first is the problem's own, at `accuracy`.

    If no two agree, accept a method that alone is consistent between its two tolerances.
    Raises `SimulationError` if every integration fails.
    """
    problem, values = problem.condition_on_modes(values)
    predict = partial(problem.simulator.predict_measurements, values)

    def predict_at_second_tolerance() -> Prediction:
        try:
            return predict(MAX_ACCURACY)
        except SimulationError:
            return predict(COARSE_ACCURACY)

    attempts: list[tuple[_Method, Callable[[], Prediction]]] = [
        (_Method.SEARCH, partial(predict, accuracy)),
        (_Method.LSODA, partial(problem.predict_with_scipy, values)),
        (_Method.SEARCH, predict_at_second_tolerance),
        (_Method.LSODA, partial(predict, MAX_ACCURACY, use_scipy=True)),
        (_Method.RADAU, partial(predict, RADAU_ACCURACY, use_scipy=True)),
    ]
    if not problem.simulator.program.has_compiled_integrator:
        del attempts[2]  # it would be the same integration as the next one
    solutions: list[_Solution] = []
    errors, search_deviance = [], math.nan

    def accept_solution(solution: _Solution, doubt: str = "") -> Verification:
        is_confirmed = _is_close(search_deviance, solution.deviance)
        return Verification(
            prediction=solution.prediction, confirms_search=is_confirmed, doubt=doubt
        )

    has_scipy_failed = False
    for index, (method, integrate) in enumerate(attempts):
        # A failure of LSODA includes a retry with Radau, and tighter tolerances only fail slower.
        if has_scipy_failed and method is not _Method.SEARCH:
            continue
        try:
            prediction = integrate()
        except SimulationError as error:
            errors.append(error)
            has_scipy_failed |= index == 1
            if index == len(errors) - 1 == 1:  # neither integrator finds a solution
                raise
            continue
        loglik = problem.compute_loglik(prediction)
        solution = _Solution(method, prediction, -2 * loglik if math.isfinite(loglik) else math.inf)
        if index == 0:
            search_deviance = solution.deviance
        for other in solutions:
            if other.method is not method and _is_close(other.deviance, solution.deviance):
                return accept_solution(solution)
        solutions.append(solution)

    converged = [
        tight
        for loose, tight in combinations(solutions, 2)
        if _is_close(loose.deviance, tight.deviance)
    ]
    if len(converged) == 1:
        return accept_solution(converged[0])
    return accept_solution(solutions[-1], _format_doubt(solutions, errors))


def verify_optimum(problem: FitProblem, values: Floats) -> tuple[FitProblem, Floats, Verification]:
    """Verify a polished optimum. While its integrator proves wrong, polish with a better one.

    Return the problem whose integrator was used last, the new values and their verification.
    """
    verification = verify_prediction(problem, values)
    if verification.confirms_search and not verification.doubt:
        return problem, values, verification
    if problem.model.random:  # only the search's integrator is fast enough for the integral
        return problem, values, replace(verification, doubt=verification.doubt or INTEGRAL_DOUBT)
    values = polish_optimum(problem, values, REFINEMENT_ACCURACY)
    verification = verify_prediction(problem, values, REFINEMENT_ACCURACY)
    is_settled = verification.confirms_search or verification.doubt
    if is_settled or problem.integrator == Integrator.SCIPY:
        return problem, values, verification
    problem = build_problem(problem.model, problem.dataset, Integrator.SCIPY)
    values = polish_optimum(problem, values)
    return problem, values, verify_prediction(problem, values)


def _is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=AGREEMENT_RTOL, abs_tol=AGREEMENT_ATOL)


def _format_doubt(solutions: list[_Solution], errors: list[SimulationError]) -> str:
    logliks = sorted(-solution.deviance / 2 for solution in solutions)
    if len(logliks) == 1:
        return f"one integration gives loglik {logliks[0]:.3f}, but in the others {errors[0]}"
    return (
        f"the integrators give loglik from {logliks[0]:.3f} to {logliks[-1]:.3f}, and tighter "
        "tolerances do not settle it; the solution may be chaotic"
    )
