"""Improvement of a random start by fits to subsets of the measurements."""

import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.local_search import SEARCH_ACCURACY, minimize_deviance
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.tracker import ObjectiveTracker

# The early-time fit only moves a start into a basin, so it is short.
EARLY_FIT_TOLERANCE, EARLY_FIT_EVALUATIONS = 0.1, 12
# The thinned data can miss a weak signal, so one start in this many does not use them. The number
# is coprime to the periods with which the search alternates its other choices.
UNTHINNED_START_INTERVAL = 13
# Thinned fits have the same optimum if their deviances and points are equal when rounded to these.
DEVIANCE_DECIMALS, POINT_DECIMALS = 1, 2
# A thinned fit with this excess deviance over the best one is not continued. An excess D has a
# standard deviation of about 2√D between subsets, so this is five of them.
MAX_THINNED_EXCESS = 100


class SubsetFitter:
    """Belongs to one global search. `cost` is the estimated time of its fits, in microseconds."""

    def __init__(self, problem: FitProblem) -> None:
        self._problem = problem
        self._workspaces: dict[FitProblem, Any] = {}
        self._final_deviances: dict[Hashable, float] = {}  # by optimum of the thinned problem
        # The thinned and the final deviance of the best thinned fit whose search succeeded.
        self._best_deviances = math.inf, math.inf
        self._start_count, self.cost = 0, 0.0

    def fit_early_times(self, start: Floats) -> Floats:
        """Return `start`, improved on the early measurements if possible."""
        if not (problem := self._problem.early_time_problem):
            return start
        tracker = self._fit_subset(
            problem, start, tolerance=EARLY_FIT_TOLERANCE, max_evaluations=EARLY_FIT_EVALUATIONS
        )
        return tracker.best_point if tracker.best_deviance < math.inf else start

    def search_from_point(self, start: Floats, search: Callable[[Floats], float]) -> float:
        """Return the final deviance of `search`, a local search on all the measurements.

        If there are very many, `start` is fitted to the thinned ones first, and `search` runs only
        once from each of their optima. For a far worse optimum, the deviance is extrapolated.
        """
        self._start_count += 1
        problem = self._problem.thinned_problem
        if not problem or self._start_count % UNTHINNED_START_INTERVAL == 0:
            return search(start)
        tracker = self._fit_subset(problem, start)
        if tracker.best_deviance == math.inf:
            return search(start)
        best_thinned, best_final = self._best_deviances
        if (excess := tracker.best_deviance - best_thinned) > MAX_THINNED_EXCESS:
            return best_final + excess * len(self._problem.dataset) / len(problem.dataset)
        point = tracker.best_point
        key = round(tracker.best_deviance, DEVIANCE_DECIMALS), *np.round(point, POINT_DECIMALS)
        if key not in self._final_deviances:
            self._final_deviances[key] = search(point)
        if (deviance := self._final_deviances[key]) < math.inf and excess < 0:
            self._best_deviances = tracker.best_deviance, deviance
        return deviance

    def _fit_subset(self, problem: FitProblem, start: Floats, **limits: Any) -> ObjectiveTracker:
        if problem not in self._workspaces:
            self._workspaces[problem] = problem.objective.create_workspace()
        tracker = ObjectiveTracker(problem.objective, self._workspaces[problem], SEARCH_ACCURACY)
        minimize_deviance(tracker, start, **limits)
        self.cost += tracker.cost
        return tracker
