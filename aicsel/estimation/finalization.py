"""Turns the optimum of a search into a `Fit`: polished, verified, and with standard errors."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np

from aicsel.core.dataset import Dataset
from aicsel.core.flags import Flag, FlagKind, has_flag
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.core.results import OPTIMUM_TOLERANCE, Fit, Optimum, Status
from aicsel.estimation.curvature import analyze_curvature
from aicsel.estimation.degeneracy import (
    diagnose_failure,
    diagnose_impossible_data,
    diagnose_unbounded_likelihood,
)
from aicsel.estimation.derived_values import compute_derived_values
from aicsel.estimation.diagnosis import diagnose_fit
from aicsel.estimation.fit_statistics import add_fit_statistics
from aicsel.estimation.guesses import UNDEFINED_LIKELIHOOD_REASON
from aicsel.estimation.polish import polish_optimum
from aicsel.estimation.problem import FitProblem, get_problem
from aicsel.estimation.rugged.equations import analyze_structure
from aicsel.estimation.search_state import MIN_CONFIRMING_STARTS
from aicsel.estimation.verification import verify_optimum, verify_prediction
from aicsel.simulation.root_check import check_unique_roots
from aicsel.simulation.simulator import SimulationError
lazy from aicsel.estimation.mixed import accuracy

# A verified deviance this far above that of the search lies on the other side of a jump.
MAX_JUMP_LOSS = 1


@np.errstate(all="ignore")
def finalize_fit(model: Model, dataset: Dataset, options: SearchOptions, optimum: Optimum) -> Fit:
    problem = get_problem(model, dataset, options)
    fit = Fit(
        dataset=dataset.name,
        model=model.name,
        assumptions=model.assumptions,
        n=dataset.sample_size,
        k=len(problem.parameters),
        data_id=dataset.data_id,
        starts=len(optimum.start_deviances) + len(optimum.seeded_deviances),
    )
    if optimum.reason and optimum.deviance == math.inf:
        return diagnose_failure(fit, problem, options, optimum.reason)
    try:
        return _complete_fit(fit, problem, optimum, is_optimized=options.starts != 0 and fit.k != 0)
    except SimulationError as error:
        return replace(fit, status=Status.FAILED, reason=str(error))


def _complete_fit(fit: Fit, problem: FitProblem, optimum: Optimum, is_optimized: bool) -> Fit:
    names, values = problem.parameter_names, problem.to_vector(optimum.estimates)
    flags: list[Flag] = []
    covariance, search_problem = None, problem
    check_unique_roots(problem.simulator, values)
    if is_optimized:
        if problem.model.random:
            problem, values = accuracy.polish_accurately(problem, optimum)
        else:
            values = polish_optimum(problem, values)
        problem, values, verification = verify_optimum(problem, values)
        if problem.integrator != search_problem.integrator or not verification.confirms_search:
            flags.append(Flag(FlagKind.INTEGRATORS_DISAGREE))
    else:
        problem = problem.calibrate(values)
        verification = verify_prediction(problem, values)
    if is_optimized and not verification.doubt:
        with suppress(SimulationError):  # a perturbed point has no solution: no standard errors
            bounds, covariance = analyze_curvature(problem, values)
            if not np.array_equal(values, bounds.values):
                values, verification = bounds.values, verify_prediction(problem, bounds.values)
            flags += [Flag(FlagKind.BOUND, names[index]) for index in bounds.active_indices]
            divergent_names = tuple(names[index] for index in bounds.divergent_indices)
            fit = replace(fit, divergent_parameters=divergent_names)

    prediction = verification.prediction
    loglik = problem.compute_reported_loglik(values, prediction)
    derived_estimates, errors = compute_derived_values(problem, values, covariance)
    fit = replace(fit, estimates=problem.to_estimates(values) | derived_estimates)
    if unbounded_fit := diagnose_unbounded_likelihood(fit, problem, prediction):
        return unbounded_fit
    if verification.doubt:  # without a loglik, so that no later ranking can score it
        flag = Flag(FlagKind.INTEGRATORS_DISAGREE)
        return replace(fit, status=Status.UNDEFINED, reason=verification.doubt, flags=(flag,))
    if impossible_fit := diagnose_impossible_data(fit, problem, prediction):
        return impossible_fit
    if not math.isfinite(loglik):
        return replace(fit, status=Status.FAILED, reason=UNDEFINED_LIKELIHOOD_REASON, estimates={})
    if covariance:
        errors = problem.to_estimates(covariance.parameter_errors) | errors
        errors = {name: error for name, error in errors.items() if 0 < error < math.inf}

    # The search's rule for an integral over random effects is less accurate than `loglik`.
    best_deviance = optimum.deviance if problem.model.random else min(optimum.deviance, -2 * loglik)
    hit_threshold = best_deviance + OPTIMUM_TOLERANCE
    independent_hits = sum(deviance < hit_threshold for deviance in optimum.start_deviances)
    hits = independent_hits + sum(deviance < hit_threshold for deviance in optimum.seeded_deviances)
    if is_optimized:
        has_few_hits = len(problem.searched_indices) and independent_hits < MIN_CONFIRMING_STARTS
        is_past_jump = analyze_structure(problem.model).has_jumps and (
            -2 * loglik > best_deviance + MAX_JUMP_LOSS and not problem.model.random
        )
        if has_few_hits or optimum.has_residual_signal or is_past_jump:
            flags.append(Flag(FlagKind.UNCONFIRMED))
        # A calibrated problem is accurate only near `values`, and not at the other optima.
        diagnosed_problem = search_problem if problem.model.random else problem
        diagnosis = diagnose_fit(diagnosed_problem, values, prediction, optimum)
        flags += diagnosis.flags
        fit = replace(fit, may_be_dependent=diagnosis.may_be_dependent)
        if covariance is None and not has_flag(flags, FlagKind.UNDIAGNOSED):
            flags.append(Flag(FlagKind.UNDIAGNOSED))
    fit = replace(fit, loglik=loglik, standard_errors=errors, hits=hits, flags=tuple(flags))
    if problem.model.random:
        return accuracy.add_integration_error(fit, problem)
    return add_fit_statistics(fit, problem, prediction)
