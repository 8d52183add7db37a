"""Starts that are fitted to a growing window of the data.

Over many cycles a wrong period fits worse than a flat line. Over the first one or two it does not,
and the period found there is accurate enough for a window that is somewhat longer.
"""

import math
from functools import cached_property
from operator import attrgetter

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.results import OPTIMUM_TOLERANCE
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.rugged.descent import Descender
from aicsel.estimation.rugged.equations import analyze_structure
from aicsel.estimation.rugged.moves import iter_threshold_moves
from aicsel.estimation.rugged.surrogate import build_surrogate
from aicsel.estimation.tracker import LocalResult

WINDOW_GROWTH = 1.6
MIN_SPARE_POINTS = 4  # a window has this many measurements more than there are searched parameters
FIRST_WINDOW_CYCLES = (1.5, 0.7, 2.5)  # successive starts cycle through these
FIRST_WINDOW_STARTS, DRAWS_PER_START = 12, 4
TRIGGER_DRAWS_PER_START = 24  # no gradient leads from a start that never fires to one that does
DRAW_DECADES = (0.3, 0.5, 1.0)
BEAM_WIDTH = 4  # the distinct optima of one window that are refitted on the next
MAX_WINDOW_EVALUATIONS = 30  # a longer descent overfits a window


class GrowingWindows:
    """Nested subsets of a problem's measurements, in the order of `axis`. Built on first use."""

    def __init__(self, descender: Descender, axis: Floats) -> None:
        self._whole, self._problem, self._axis = descender, descender.problem, axis
        self._descenders: dict[int, Descender] = {}  # by level

    @cached_property
    def _ends(self) -> Floats:
        """The last value of the axis in each window, ascending."""
        min_count = len(self._problem.searched_indices) + MIN_SPARE_POINTS
        level_count = max(math.floor(math.log(len(self._axis) / min_count, WINDOW_GROWTH)), 0)
        fractions = WINDOW_GROWTH ** -np.arange(level_count, -1, -1.0)
        return np.unique(np.quantile(self._axis, fractions, method="higher"))

    @property
    def cost(self) -> float:
        """That of the searches on proper subsets."""
        return sum(each.cost for each in self._descenders.values())

    def fit_start(
        self, rng: np.random.Generator, cycle_count: float, attempt: int
    ) -> LocalResult | None:
        """Return an optimum of the whole problem. `cycle_count` is that of the data, or 0."""
        if cycle_count:
            fraction = FIRST_WINDOW_CYCLES[attempt % len(FIRST_WINDOW_CYCLES)] / cycle_count
            spans = (self._ends - self._axis.min()) / np.ptp(self._axis[np.isfinite(self._axis)])
            first_level = int(np.abs(np.log(spans / fraction)).argmin())
        else:
            first_level = attempt % max(len(self._ends) - 2, 1)
        descender = self._get_descender(first_level)
        has_jumps = analyze_structure(self._problem.model).has_state_trigger
        draw_count = TRIGGER_DRAWS_PER_START if has_jumps else DRAWS_PER_START
        starts = []
        for index in range(FIRST_WINDOW_STARTS):
            decades = DRAW_DECADES[index % len(DRAW_DECADES)]
            draws = np.array([descender.draw_values(rng, decades) for _ in range(draw_count)])
            starts.append(draws[descender.compute_deviances(draws).argmin()])
        beam: list[LocalResult] = []
        for level in range(first_level, len(self._ends)):
            previous, descender = descender.problem, self._get_descender(level)
            if beam:
                starts = [
                    _transfer_values(each.values, previous, descender.problem) for each in beam
                ]
            beam = _select_distinct(
                [
                    descender.descend_from(start, max_evaluations=MAX_WINDOW_EVALUATIONS)
                    for start in starts
                ]
            )
            if not beam:
                return None
            leader = beam[0]
            for move in iter_threshold_moves(descender, leader.values, rng):
                leader = descender.apply_move(move, leader)
            if has_jumps:
                for move in descender.iter_jump_moves(leader.values, rng):
                    leader = descender.apply_move(move, leader)
            beam = _select_distinct([leader, *beam])
        return self._whole.descend_from(
            _transfer_values(beam[0].values, descender.problem, self._problem)
        )

    def _get_descender(self, level: int) -> Descender:
        if level not in self._descenders:
            rows = np.flatnonzero(self._axis <= self._ends[level])
            self._descenders[level] = Descender(*build_surrogate(self._problem, rows))
        return self._descenders[level]


def _transfer_values(values: Floats, source: FitProblem, target: FitProblem) -> Floats:
    """A parameter that only the later measurements use gets its typical value."""
    transferred = target.to_vector(source.to_estimates(values))
    return np.where(np.isnan(transferred), target.full_transform.typical_values, transferred)


def _select_distinct(results: list[LocalResult]) -> list[LocalResult]:
    distinct: list[LocalResult] = []
    for result in sorted(results, key=attrgetter("deviance")):
        previous_deviance = distinct[-1].deviance if distinct else -math.inf
        if previous_deviance + OPTIMUM_TOLERANCE < result.deviance < math.inf:
            distinct.append(result)
    return distinct[:BEAM_WIDTH]
