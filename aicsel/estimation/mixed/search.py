"""The global search of a model with random effects."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.options import Effort, SearchOptions
from aicsel.core.random_effects import build_typical_model
from aicsel.core.results import OPTIMUM_TOLERANCE, Optimum
from aicsel.estimation.local_search import REFINEMENT_ACCURACY
from aicsel.estimation.mixed.calibration import Calibration
from aicsel.estimation.mixed.problem import MixedProblem
from aicsel.estimation.mixed.starts import iter_starts
from aicsel.estimation.multistart import Multistart, run_multistart
from aicsel.estimation.problem import FitProblem, get_problem
from aicsel.estimation.search_state import SEARCH_BUDGETS
from aicsel.estimation.tracker import LocalResult

MAX_STARTS_FACTOR = 2  # times the budget's `min_starts`
MIN_POOLED_HIT_FRACTION = 0.3  # of a quick search's starts, or else the pooled search is repeated


def run_mixed_search(problem: FitProblem, options: SearchOptions) -> Optimum:
    """If the groups prove to have local modes, search again with the slower search for those."""
    assert isinstance(problem, MixedProblem)
    pooled = _search_pooled_model(problem, options)
    optimum = _run_starts(problem, options, pooled)
    if not optimum.estimates or not problem.misses_modes(
        values := problem.to_vector(optimum.estimates)
    ):
        return optimum
    rule = replace(problem.calibration.rule, anchors=(), stratum_size=0, has_local_modes=True)
    return _run_starts(
        replace(problem, calibration=Calibration(rule=rule)), options, pooled, values
    )


def _run_starts(
    problem: MixedProblem, options: SearchOptions, pooled: Optimum, *known: Floats
) -> Optimum:
    """Search from `known` values and `iter_starts`, until enough starts reach the best deviance."""
    search, budget = Multistart(problem, options), SEARCH_BUDGETS[options.effort]
    deviances: list[float] = []
    starts = chain(
        map(problem.to_point, known), iter_starts(problem, pooled, problem.create_rng(options))
    )
    for start in islice(starts, options.starts or MAX_STARTS_FACTOR * budget.min_starts):
        deviances.append(search.search_from_point(start))
        if _count_hits(deviances) >= budget.required_hits and not options.starts:
            break
    if pooled.deviance < math.inf:  # so that the model never fits worse than the pooled one
        values = np.nan_to_num(problem.to_vector(pooled.estimates))
        deviance = problem.compute_deviance(values, REFINEMENT_ACCURACY)
        search.state.record_result(LocalResult(deviance, values))
    return replace(search.build_optimum(), start_deviances=tuple(deviances))


def _search_pooled_model(problem: MixedProblem, options: SearchOptions) -> Optimum:
    pooled_problem = get_problem(build_typical_model(problem.model), problem.dataset, options)
    if not pooled_problem.parameters:
        return Optimum()
    if options.effort is Effort.NORMAL:
        optimum = run_multistart(pooled_problem, replace(options, effort=Effort.QUICK))
        deviances = optimum.start_deviances
        if _count_hits(deviances) >= MIN_POOLED_HIT_FRACTION * len(deviances):
            return optimum
    return run_multistart(pooled_problem, options)


def _count_hits(deviances: Sequence[float]) -> int:
    threshold = min(deviances) + OPTIMUM_TOLERANCE
    return sum(deviance < threshold for deviance in deviances)
