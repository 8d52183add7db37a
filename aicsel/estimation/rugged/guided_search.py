"""Continues a search whose objective is rugged, until independent guided starts agree.

A guided start is a random draw, or a fit to a growing window, followed by moves of each rugged
coordinate in turn until none improves the fit.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.options import Effort, SearchOptions
from aicsel.core.results import OPTIMUM_TOLERANCE
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.rugged.coordinates import Role, RuggedCoordinate, find_coordinates
from aicsel.estimation.rugged.descent import Descender, Move
from aicsel.estimation.rugged.equations import analyze_structure
from aicsel.estimation.rugged.moves import MoveGenerator, iter_threshold_moves
from aicsel.estimation.rugged.residual_signal import Residuals, ResidualSource, SignalLevel
from aicsel.estimation.rugged.windows import GrowingWindows
from aicsel.estimation.tracker import LocalResult

MAX_GUIDED_STARTS = frozendict({Effort.QUICK: 4, Effort.NORMAL: 12, Effort.THOROUGH: 100})
# How many guided starts must reach the best deviance, by the signal left in its residuals.
REQUIRED_HITS = frozendict({SignalLevel.NONE: 2, SignalLevel.PARTIAL: 4, SignalLevel.DOMINANT: 6})
MAX_SWEEPS = 8  # of all the coordinates, in one start
MIN_CYCLES = 2.5  # with fewer in the data, random starts find an oscillator's period
START_DECADES = 0.5
DECISIVE_GAIN = 50  # of the deviance; random starts that end this far behind are not resumed
WIDE_BASIN_HIT_FRACTION = 0.2  # of the random starts


@dataclass(frozen=True)
class GuidedResult:
    results: tuple[LocalResult, ...] = ()  # of independent starts, at refinement accuracy
    cost: float = 0
    is_settled: bool = False  # further random starts would add nothing
    has_residual_signal: bool = False  # the best fit may be a miss, however many starts reached it


def run_guided_search(
    problem: FitProblem,
    options: SearchOptions,
    best: LocalResult,
    start_deviances: Sequence[float],
    max_cost: float,
) -> GuidedResult:
    """`best` and `start_deviances` are the results of the random starts so far."""
    if best.deviance == math.inf or analyze_structure(problem.model).is_smooth:
        return GuidedResult()
    hits = np.count_nonzero(np.less(start_deviances, best.deviance + OPTIMUM_TOLERANCE))
    has_wide_basin = bool(hits > 1 and hits >= WIDE_BASIN_HIT_FRACTION * len(start_deviances))
    return _GuidedSearch(problem, options, max_cost).run_search(best, has_wide_basin)


def has_residual_signal(problem: FitProblem, values: Floats) -> bool:
    """Whether the residuals at `values` are more than noise."""
    axis = _choose_axis(problem, find_coordinates(problem))
    return (
        _compute_residuals(ResidualSource(problem), axis, values).measure_signal()
        > SignalLevel.NONE
    )


class _GuidedSearch:
    def __init__(self, problem: FitProblem, options: SearchOptions, max_cost: float) -> None:
        self._problem, self._max_cost = problem, max_cost
        self._max_starts = MAX_GUIDED_STARTS[options.effort]
        self._structure = analyze_structure(problem.model)
        self._rng = problem.create_rng(options, "guided")
        self._descender = Descender(problem)
        coordinates = find_coordinates(problem)
        self._rates = [coordinate for coordinate in coordinates if coordinate.role is Role.RATE]
        self._moves = MoveGenerator(self._descender, coordinates, self._rng)
        self._axis = _choose_axis(problem, coordinates)
        self._windows = GrowingWindows(self._descender, self._axis)

        self._steps: list[Callable[[Floats], Iterable[Move]]] = [
            partial(self._moves.iter_moves, coordinate) for coordinate in coordinates
        ]
        if self._structure.thresholds:
            self._steps.append(partial(iter_threshold_moves, self._descender, rng=self._rng))
        if self._structure.has_jumps:
            self._steps.append(partial(self._descender.iter_jump_moves, rng=self._rng))

    def run_search(self, best: LocalResult, has_wide_basin: bool) -> GuidedResult:
        structure = self._structure
        if not np.isfinite(self._axis).any():
            return GuidedResult()
        residuals = self._compute_residuals(best.values)
        is_dynamic = structure.can_oscillate or structure.has_state_trigger
        cycle_count = residuals.count_data_cycles() if is_dynamic else 0
        cycle_count = cycle_count if cycle_count >= MIN_CYCLES else 0
        is_oscillator = cycle_count > 0 or (
            structure.has_state_trigger and bool(structure.thresholds)
        )
        is_cyclic = is_oscillator or bool(self._rates)
        if not (is_cyclic or self._steps):
            return GuidedResult()
        level = residuals.measure_signal()
        has_one_step = len(self._steps) <= 1 and not self._rates
        if has_wide_basin and has_one_step and level is SignalLevel.NONE:
            return GuidedResult()

        results, random_deviance = [], best.deviance
        swept = self._sweep_coordinates(best)
        if swept.deviance < best.deviance - OPTIMUM_TOLERANCE:
            results.append(best := swept)
            level = self._compute_residuals(best.values).measure_signal()
        elif has_wide_basin and (level is SignalLevel.NONE or (has_one_step and not is_cyclic)):
            return GuidedResult(cost=self._cost)

        hits = len(results)
        for attempt in range(self._max_starts):
            level = level if is_cyclic else min(level, SignalLevel.PARTIAL)
            if hits >= REQUIRED_HITS[level] or self._cost > self._max_cost:
                break
            start = self._create_start(attempt, is_oscillator, cycle_count)
            results.append(result := self._sweep_coordinates(start, best.deviance))
            if result.deviance < best.deviance:
                best, level = result, self._compute_residuals(result.values).measure_signal()
            hits = sum(each.deviance < best.deviance + OPTIMUM_TOLERANCE for each in results)
        is_confirmed = hits >= REQUIRED_HITS[SignalLevel.NONE]
        is_doubtful = level > SignalLevel.NONE and (
            not is_confirmed or (level is SignalLevel.DOMINANT and is_cyclic)
        )
        has_beaten_random_starts = best.deviance < random_deviance - DECISIVE_GAIN
        is_settled = is_confirmed and (level is SignalLevel.NONE or has_beaten_random_starts)
        return GuidedResult(tuple(results), self._cost, is_settled and not is_doubtful, is_doubtful)

    @property
    def _cost(self) -> float:
        return self._descender.cost + self._windows.cost

    def _create_start(self, attempt: int, is_oscillator: bool, cycle_count: float) -> LocalResult:
        """A formula's rates come from periodograms, so only every second start needs windows."""
        start = None
        if is_oscillator:
            start = self._windows.fit_start(self._rng, cycle_count, attempt)
        elif self._rates and attempt % 2:
            start = self._windows.fit_start(self._rng, 0, attempt // 2)
        return start or LocalResult(math.inf, self._descender.draw_values(self._rng, START_DECADES))

    def _compute_residuals(self, values: Floats) -> Residuals:
        return _compute_residuals(self._moves.residual_source, self._axis, values)

    def _sweep_coordinates(
        self, current: LocalResult, swept_deviance: float = math.inf
    ) -> LocalResult:
        """Take each step in turn until none improves the fit, and refine the result.

        The optimum with `swept_deviance` has been swept before, so the sweep stops there.
        """
        unscanned_rates = self._rates.copy()

        def iter_rate_scans(values: Floats) -> Iterator[Move]:
            """A scan is slow, so each rate gets one, and only if the other moves have failed."""
            if (
                unscanned_rates
                and self._compute_residuals(values).measure_signal() > SignalLevel.NONE
            ):
                yield from self._moves.iter_rate_scans(unscanned_rates.pop(), values)

        steps = [*self._steps, *[iter_rate_scans] * len(self._rates)]
        failure_count = 0
        for iter_moves in islice(cycle(steps), MAX_SWEEPS * len(steps)):
            previous_deviance = current.deviance
            is_known = abs(previous_deviance - swept_deviance) < OPTIMUM_TOLERANCE
            if is_known or failure_count == len(steps) or self._cost > self._max_cost:
                break
            for move in iter_moves(current.values):
                current = self._descender.apply_move(move, current)
            has_improved = current.deviance < previous_deviance - OPTIMUM_TOLERANCE
            failure_count = 0 if has_improved else failure_count + 1
        return self._descender.refine_result(current)


def _compute_residuals(source: ResidualSource, axis: Floats, values: Floats) -> Residuals:
    rows = np.flatnonzero(np.isfinite(axis))
    return source.compute_residuals(values, rows, axis[rows])[0]


def _choose_axis(problem: FitProblem, coordinates: Sequence[RuggedCoordinate]) -> Floats:
    """Return each measurement's time, or else its first rugged term: inf where there is none."""
    time = problem.dataset.time
    if len(np.unique(time)) > 1 or not coordinates:
        return time
    axis, first = np.full(len(time), math.inf), coordinates[0]
    axis[first.rows] = first.compute_axis(first.typical_values)
    return axis
