"""The score of a model at its guesses, without a search."""

import math

from aicsel.core.results import Optimum
from aicsel.estimation.local_search import REFINEMENT_ACCURACY, minimize_deviance
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.verification import verify_prediction
from aicsel.simulation.simulator import SimulationError

GUESS_TOLERANCE = 1e-8  # for the parameters without a guess; no polishing follows
UNDEFINED_LIKELIHOOD_REASON = "a prediction is undefined, or outside the domain of the noise family"


def evaluate_guesses(problem: FitProblem) -> Optimum:
    """Implicit sigmas, from `shared` or `separate`, have no guess and are optimized."""
    guesses, missing_names = {}, []
    for index, parameter in enumerate(problem.parameters):
        if parameter.guess is not None:
            guesses[index] = parameter.guess
        elif not parameter.is_implicit:
            missing_names.append(parameter.name)
    if missing_names:
        return Optimum(reason=f"with no starts, {', '.join(missing_names)} must have a guess")
    values = problem.full_transform.typical_values.copy()
    values[list(guesses)] = list(guesses.values())
    if len(guesses) < len(values):
        tracker = problem.create_tracker(REFINEMENT_ACCURACY, guesses)
        result = minimize_deviance(tracker, problem.to_point(values), tolerance=GUESS_TOLERANCE)
        values = result.values if result.deviance < math.inf else values
    try:
        prediction = verify_prediction(problem, values).prediction
        deviance = -2 * problem.compute_reported_loglik(values, prediction)
    except SimulationError as error:
        return Optimum(reason=str(error))
    if not math.isfinite(deviance):
        return Optimum(reason=UNDEFINED_LIKELIHOOD_REASON)
    return Optimum(deviance=deviance, estimates=problem.to_estimates(values))
