"""The global search of a model whose correlation is estimated.

An evaluation with a free correlation costs several with a fixed one, and from a bad start the
correlation absorbs the misfit. So the random starts are spent on two least-squares problems: with
independent errors, and then at the correlation of the best fit. Only their optima are continued
with the correlation free.
"""

import math
from dataclasses import replace
from itertools import product

import numpy as np

from aicsel.core.correlation import (
    TAU_NAME,
    WHITE_NAME,
    find_correlation_symbols,
    fix_correlation,
    remove_correlation,
)
from aicsel.core.dataset import Dataset, Floats
from aicsel.core.model import Model
from aicsel.core.options import Effort, SearchOptions
from aicsel.core.results import OPTIMUM_TOLERANCE, Optimum
from aicsel.estimation.local_search import REFINEMENT_ACCURACY, SEARCH_ACCURACY
from aicsel.estimation.multistart import ALTERNATIVE_MARGIN, REFINEMENT_TOLERANCE, find_optimum
from aicsel.estimation.problem import FitProblem, get_problem
from aicsel.estimation.refit import refit_locally
from aicsel.estimation.tracker import LocalResult
from aicsel.likelihood.correlated import CorrelatedLikelihood

# A short `tau` without a white share and a long one with it can be separate optima, so each of
# these values of `white` starts a local search, at its best `tau` on a grid.
WHITE_STARTS = (0.001, 0.4, 0.9)
TAU_GRID_SIZE = 7  # from the median gap to the length of the longest series
# If this share of the independent starts agree, the second search only has to confirm them.
MIN_UNIMODAL_HIT_SHARE = 0.5
MIN_DISTANCE = 0.5  # in e-folds, summed over the parameters; a nearer optimum is not new
MAX_ROUNDS = 3  # of searching at a fixed correlation; each follows a move to another optimum


@np.errstate(all="ignore")
def find_correlated_optimum(model: Model, dataset: Dataset, options: SearchOptions) -> Optimum:
    """As `find_optimum`, which suffices for a model without an estimated correlation."""
    if not find_correlation_symbols(model) or options.starts == 0:
        return find_optimum(model, dataset, options)
    independent = find_optimum(remove_correlation(model), dataset, options)
    if independent.deviance == math.inf:
        return independent
    search = _CorrelationSearch(get_problem(model, dataset, options))
    optimum = search.continue_optima(independent, Optimum())
    if not search.has_other_parameters:
        return optimum

    hits = np.less(independent.start_deviances, independent.deviance + OPTIMUM_TOLERANCE)
    if options.effort is Effort.NORMAL and hits.mean() >= MIN_UNIMODAL_HIT_SHARE:
        options = replace(options, effort=Effort.QUICK)
    for _ in range(MAX_ROUNDS):
        fixed = find_optimum(fix_correlation(model, optimum.estimates), dataset, options)
        previous_deviance, optimum = optimum.deviance, search.continue_optima(fixed, optimum)
        if optimum.deviance > previous_deviance - OPTIMUM_TOLERANCE:
            break
    return replace(
        optimum,
        start_deviances=fixed.start_deviances,
        has_residual_signal=fixed.has_residual_signal,
    )


class _CorrelationSearch:
    """Local searches over all the parameters, from given values of the curve's parameters."""

    def __init__(self, problem: FitProblem) -> None:
        self._problem, self._tracker = problem, problem.create_tracker(SEARCH_ACCURACY)
        names = problem.parameter_names
        self._is_tau = np.strings.startswith(names, TAU_NAME)
        self._is_white = np.strings.startswith(names, WHITE_NAME)
        is_correlation = self._is_tau | self._is_white
        self.has_other_parameters = not is_correlation[problem.searched_indices].all()
        # For each sigma, a mask of its `tau` and `white`.
        suffixes = np.array(
            [name.removeprefix(TAU_NAME).removeprefix(WHITE_NAME) for name in names]
        )
        self._groups = [is_correlation & (suffixes == suffix) for suffix in suffixes[self._is_tau]]
        assert isinstance(problem.likelihood, CorrelatedLikelihood)
        self._taus = np.geomspace(*problem.likelihood.layout.lag_range, TAU_GRID_SIZE)
        self._visited: list[Floats] = []

    def continue_optima(self, source: Optimum, best: Optimum) -> Optimum:
        """Merge into `best` the searches from each optimum of `source` that is new."""
        for estimates in (source.estimates, *source.alternative_optima) if source.estimates else ():
            values = self._problem.to_vector(estimates)
            is_better = estimates is source.estimates and (
                source.deviance < best.deviance - OPTIMUM_TOLERANCE
            )
            if self._mark_visited(values) or is_better:
                optimum = self._search_correlation(values, best)
                self._mark_visited(self._problem.to_vector(optimum.estimates))
                best = best.merge_optimum(optimum)
        return best

    def _mark_visited(self, values: Floats) -> bool:
        """Record the curve's parameters, and return whether they are far from all earlier ones."""
        problem = self._problem
        searched = self._set_correlation(values, 1, 1)[problem.searched_indices]
        distances = [problem.transform.compute_distance(searched, other) for other in self._visited]
        self._visited.append(searched)
        return min(distances, default=math.inf) > MIN_DISTANCE

    def _search_correlation(self, values: Floats, best: Optimum) -> Optimum:
        problem = self._problem
        levels = WHITE_STARTS if self._is_white.any() else (0,)
        grids = [self._sort_grid(values, white) for white in levels]
        starts = [grid[0] for grid in grids]
        if not self.has_other_parameters:  # no other search confirms the optimum
            starts += [grid[1] for grid in grids]
        if best.estimates:
            starts.append(np.where(np.isnan(values), problem.to_vector(best.estimates), values))
        # Independent errors are scored exactly, so that the result is never worse than with them.
        independent = self._set_correlation(values, 0, 1)
        results = [
            LocalResult(problem.compute_deviance(independent, REFINEMENT_ACCURACY), independent)
        ]
        for start in starts:
            cutoff = min(best.deviance + ALTERNATIVE_MARGIN, *(entry.deviance for entry in results))
            results.append(refit_locally(problem, start, REFINEMENT_TOLERANCE, cutoff))
        result = self._recombine_groups(results)
        return Optimum(
            deviance=result.deviance,
            estimates=problem.to_estimates(result.values),
            start_deviances=tuple(entry.deviance for entry in results[1:]),
        )

    def _sort_grid(self, values: Floats, white: float) -> list[Floats]:
        """Return `values` with each `tau` of the grid, the best first."""
        return sorted(
            (self._set_correlation(values, tau, white) for tau in self._taus),
            key=lambda start: self._tracker.compute_deviance(self._problem.to_point(start)),
        )

    def _recombine_groups(self, results: list[LocalResult]) -> LocalResult:
        """Return the best result. Each sigma may take its correlation from a different one."""
        problem, best = self._problem, min(results, key=lambda result: result.deviance)
        for group, other in product(self._groups if len(self._groups) > 1 else (), results):
            start = np.where(group, other.values, best.values)
            deviance = self._tracker.compute_deviance(problem.to_point(start))
            if deviance < best.deviance - OPTIMUM_TOLERANCE:
                result = refit_locally(problem, start, REFINEMENT_TOLERANCE)
                best = result if result.deviance < best.deviance else best
        return best

    def _set_correlation(self, values: Floats, tau: float, white: float) -> Floats:
        return np.where(self._is_tau, tau, np.where(self._is_white, white, values))
