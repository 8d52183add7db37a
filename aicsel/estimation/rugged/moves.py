"""Moves that take one rugged coordinate to another basin, at a resolution set by the data."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from aicsel.core.dataset import Floats, Integers
from aicsel.core.parameters import strip_label
from aicsel.estimation.rugged.coordinates import Role, RuggedCoordinate
from aicsel.estimation.rugged.descent import Descender, Move
from aicsel.estimation.rugged.equations import analyze_structure
from aicsel.estimation.rugged.residual_signal import ResidualSource
from aicsel.estimation.rugged.spectrum import (
    CYCLES_PER_UNEVEN_POINT,
    MAX_CYCLES,
    compute_periodogram,
    find_highest_peaks,
)

# A scan of a position visits this many intervals between samples, evenly spread over all of them,
# and every interval near the current value.
MAX_SCAN_POSITIONS, NEARBY_POSITIONS = 150, 10
BUMP_COUNT = 3  # of the residuals, where a component is placed
# A scan of a rate takes a few steps across each basin, which is one cycle wide.
MAX_SCAN_RATES, SCAN_RATES_PER_CYCLE, SCAN_DRAW_COUNT = 600, 2.5, 2
SPECTRAL_PEAK_COUNT = 3  # of each periodogram
# The highest peak may be a harmonic of the phase, and so may the current rate.
SUBHARMONIC_RATIOS = np.array([1 / 3, 1 / 2])
# A rate with jumps has no gradient, so it is also changed by these numbers of cycles, either way.
FINE_CYCLE_STEPS = np.geomspace(0.003, 0.5, 12)
SMOOTH_OFFSET_COUNT, SHARP_OFFSET_COUNT = 12, 100  # in one cycle
THRESHOLD_COUNT = 24  # from the measurements, and as many around the typical value
THRESHOLD_DECADES = 1

# Each placement is tried with this many values of the component's other parameters. The first
# quarter keep the current values, apart from offsets.
DRAW_COUNT, KEPT_DRAW_DIVISOR = 16, 4
DRAW_DECADES, REDRAW_PROBABILITY = (0.5, 1.0, 1.5), 0.75
GOLDEN_FRACTION = (math.sqrt(5) - 1) / 2  # any run of its multiples is evenly spread, modulo 1


class MoveGenerator:
    def __init__(
        self,
        descender: Descender,
        coordinates: Sequence[RuggedCoordinate],
        rng: np.random.Generator,
    ) -> None:
        self._descender, self._coordinates, self._rng = descender, coordinates, rng
        self._problem = descender.problem
        self.residual_source = ResidualSource(self._problem)

    def iter_moves(self, coordinate: RuggedCoordinate, values: Floats) -> Iterator[Move]:
        match coordinate.role:
            case Role.POSITION:
                zeros = coordinate.solve_zeros(values)
                if len(np.unique(zeros[np.isfinite(zeros)])) > 1:
                    yield from self._iter_position_scans(coordinate, values, zeros)
                    yield from self._iter_component_moves(coordinate, values, zeros)
            case Role.RATE:
                if len(counts := self._propose_cycle_counts(coordinate, values)):
                    yield Move(self.place_rate(coordinate, values, counts))
                if not coordinate.term.is_smooth:
                    yield self._create_fine_rate_move(coordinate, values)
            case Role.OFFSET:
                count = SMOOTH_OFFSET_COUNT if coordinate.term.is_smooth else SHARP_OFFSET_COUNT
                trials = np.tile(values, (count, 1, 1))
                fractions = (np.arange(count)[:, None] + self._rng.random()) / count
                self._set_offsets(coordinate, trials, fractions)
                yield Move(trials, is_scan=True, descent_count=1)

    def iter_rate_scans(self, rate: RuggedCoordinate, values: Floats) -> Iterator[Move]:
        """Try every slow rate. That finds one which no periodogram shows, as in a modulation."""
        min_count, slow_count, _ = _find_cycle_range(rate, values)
        step = max(1 / SCAN_RATES_PER_CYCLE, (slow_count - min_count) / MAX_SCAN_RATES)
        if len(counts := np.arange(min_count + step * self._rng.random(), slow_count, step)):
            yield Move(self.place_rate(rate, values, counts, SCAN_DRAW_COUNT), is_scan=True)

    def place_rate(
        self, rate: RuggedCoordinate, values: Floats, counts: Floats, draw_count: int = DRAW_COUNT
    ) -> Floats:
        """Return trials with each of `counts` cycles, and with random offsets and companions."""
        # The other rates of the phase, as in a chirp, define its axis.
        companions = np.setdiff1d(rate.companion_indices, list(rate.term_indices))
        draws = _draw_companions(self._descender, self._rng, values, companions, draw_count)
        rates = rate.solve_cycles(values, counts)
        trials = rate.set_value(draws, np.repeat(rates[:, None], draw_count, axis=1))
        fractions = self._rng.random((len(counts), 1)) + GOLDEN_FRACTION * np.arange(draw_count)
        for offset in self.find_dependents(rate, Role.OFFSET):
            self._set_offsets(offset, trials, fractions % 1)
            fractions = self._rng.random(fractions.shape)
        return trials

    def _propose_cycle_counts(self, rate: RuggedCoordinate, values: Floats) -> Floats:
        """Return the spectral peaks of the residuals and of the data, and some harmonics."""
        min_count, slow_count, max_count = _find_cycle_range(rate, values)
        if not min_count < max_count:
            return np.empty(0)
        axis = rate.compute_axis(values)
        residuals, _ = self.residual_source.compute_residuals(values, rate.rows, axis)
        proposals = [np.ptp(axis) * SUBHARMONIC_RATIOS, np.ptp(axis) / SUBHARMONIC_RATIOS]
        for signal in (residuals.values, residuals.detrend_measurements()):
            counts, power, *_ = compute_periodogram(
                residuals.axis, signal, residuals.series, max_count
            )
            proposals.append(counts[power.argmax()] * SUBHARMONIC_RATIOS)
            for limit in (slow_count, max_count):
                is_inside = (counts >= min_count) & (counts <= limit)
                peaks = find_highest_peaks(power[is_inside], SPECTRAL_PEAK_COUNT)
                proposals.append(counts[is_inside][peaks])
        counts = np.unique(np.concatenate(proposals))
        return counts[(counts > min_count) & (counts <= max_count)]

    def _create_fine_rate_move(self, rate: RuggedCoordinate, values: Floats) -> Move:
        """Change the rate slightly, and hold the phase at either end or at a random row."""
        axis = rate.compute_axis(values)
        counts = np.ptp(axis) + np.outer([-1, 1], FINE_CYCLE_STEPS * self._rng.uniform(1, 1.6))
        trials = rate.set_value(values, rate.solve_cycles(values, counts.ravel()))
        variants = [trials]
        for offset in self.find_dependents(rate, Role.OFFSET):
            phases = offset.evaluate_term(values)
            for pivot in (phases.argmin(), phases.argmax(), self._rng.integers(len(phases))):
                variants.append(offset.solve_term(trials, phases[pivot], int(pivot)))
        return Move(np.stack(variants, axis=1), descent_count=2)

    def _iter_position_scans(
        self, position: RuggedCoordinate, values: Floats, zeros: Floats
    ) -> Iterator[Move]:
        points = np.unique(zeros[np.isfinite(zeros)])
        midpoints = (points[1:] + points[:-1]) / 2
        stride, indices = math.ceil(len(midpoints) / MAX_SCAN_POSITIONS), np.arange(len(midpoints))
        distances = np.abs(indices - np.searchsorted(midpoints, values[position.index]))
        is_scanned = indices % stride == self._rng.integers(stride)
        midpoints = midpoints[is_scanned | (distances < max(stride, NEARBY_POSITIONS))]
        variants = [trials := position.set_value(values, midpoints)]
        if not position.term.is_smooth:
            # Move one end of an interval that is given by its start and its length.
            for other in self.find_dependents(position, Role.POSITION):
                if other.term is not position.term:
                    variants.append(other.solve_term(trials, other.evaluate_term(values)[0]))
            if len(companions := position.companion_indices):  # a jump may have been fitted to 0
                variants.append(trials.copy())
                draw = self._descender.draw_values(self._rng, DRAW_DECADES[0])
                variants[-1][:, companions] = draw[companions]
        siblings = self._find_siblings(position)
        if len(siblings) > 1 and analyze_structure(self._problem.model).has_nested_tests:
            # Keep the breakpoints in their current order, or in that of their declaration.
            for order in np.unique([siblings, siblings[np.argsort(values[siblings])]], axis=0):
                variants.append(trials.copy())
                variants[-1][:, order] = np.sort(trials[:, siblings])
        for variant in variants:
            yield Move(variant[:, None], is_scan=True, descent_count=2)

    def _iter_component_moves(
        self, position: RuggedCoordinate, values: Floats, zeros: Floats
    ) -> Iterator[Move]:
        """Put the component on a bump of the residuals, or exchange it with another."""
        if len(companions := position.companion_indices):
            is_finite = np.isfinite(zeros)
            residuals, order = self.residual_source.compute_residuals(
                values, position.rows[is_finite], zeros[is_finite]
            )
            bumps = zeros[is_finite][order][_select_bumps(residuals.compute_bump_heights())]
            draws = _draw_companions(self._descender, self._rng, values, companions, DRAW_COUNT)
            yield Move(position.set_value(draws, np.repeat(bumps[:, None], DRAW_COUNT, axis=1)))
        if len(others := np.setdiff1d(self._find_siblings(position), position.index)):
            exchanges = position.set_value(values, values[others])
            exchanges[np.arange(len(others)), others] = values[position.index]
            yield Move(exchanges[:, None], descent_count=1)

    def find_dependents(self, moved: RuggedCoordinate, role: Role) -> list[RuggedCoordinate]:
        """Return the other parameters with `role` in the terms that `moved` is part of."""
        return [
            other
            for other in self._coordinates
            if other.role is role
            and other.index != moved.index
            and moved.index in other.term_indices
        ]

    def _find_siblings(self, position: RuggedCoordinate) -> Integers:
        """Return the indices of `position` and of the positions that it can be exchanged with."""
        axes = position.term.formula.free_symbols - position.term.symbols
        indices = [
            other.index
            for other in self._coordinates
            if other.role is Role.POSITION
            and len(other.term.symbols) == len(position.term.symbols) == 1
            and other.term.formula.free_symbols - other.term.symbols == axes
            and np.array_equal(other.rows, position.rows)
        ]
        return np.unique([position.index, *indices])

    def _set_offsets(self, offset: RuggedCoordinate, trials: Floats, fractions: Floats) -> None:
        """Set `offset` to `fractions` of the cycle around 0, or of one well inside its bounds."""
        lower, upper = self._problem.lower[offset.index], self._problem.upper[offset.index]
        widths = np.minimum(1 / np.abs(offset.compute_slopes(trials)), upper - lower)
        margins = np.minimum(widths, upper - lower - widths) / 2
        firsts = np.clip(-widths / 2, lower + margins, upper - margins - widths)
        trials[..., offset.index] = firsts + fractions * widths


def iter_threshold_moves(
    descender: Descender, values: Floats, rng: np.random.Generator
) -> Iterator[Move]:
    """Scan each threshold on a state over the measurements, and around its typical value."""
    problem = descender.problem
    names = {
        index: strip_label(problem.parameter_names[index]) for index in problem.searched_indices
    }
    for threshold in analyze_structure(problem.model).thresholds:
        effects = np.array([index for index in names if names[index] in threshold.effect_names])
        for index in (index for index in names if names[index] in threshold.names):
            fractions = (np.arange(THRESHOLD_COUNT) + rng.random()) / THRESHOLD_COUNT
            factors = 10 ** (THRESHOLD_DECADES * (2 * fractions - 1))
            levels = np.union1d(
                np.quantile(problem.dataset.value, fractions),
                problem.full_transform.typical_values[index] * factors,
            )
            draw_count = KEPT_DRAW_DIVISOR if len(effects) > 1 else 1
            draws = _draw_companions(descender, rng, values, effects, draw_count)
            trials = np.tile(draws, (len(levels), 1, 1))
            trials[..., index] = levels[:, None]
            yield Move(trials, is_scan=True, descent_count=2)


def _find_cycle_range(rate: RuggedCoordinate, values: Floats) -> tuple[float, float, float]:
    """Return the fewest cycles to try, the most at two points per cycle, and the most of all."""
    counts = rate.count_cycles(values, rate.brackets)
    if not (len(counts := counts[np.isfinite(counts)]) and rate.measure_cycles(values)):
        return 0, 0, 0
    min_count, max_count = float(counts.min()), float(counts.max())
    point_count = len(np.unique(rate.doubling_shifts))
    if rate.sampling_rate < math.inf:
        # One whole band of aliases, between multiples of the Nyquist frequency, is enough.
        nyquist_count = rate.sampling_rate / 2
        band_count = math.ceil(math.floor(min_count) / nyquist_count) + 1
        max_count = min(max_count, band_count * nyquist_count)
    elif max_count > MAX_CYCLES:
        max_count = min_count + CYCLES_PER_UNEVEN_POINT * point_count
    return min_count, min(max_count, min_count + point_count / 2), max_count


def _draw_companions(
    descender: Descender, rng: np.random.Generator, values: Floats, indices: Integers, count: int
) -> Floats:
    """Return `count` copies of `values`. In the later ones, most of `indices` are redrawn."""
    draws = np.tile(values, (count, 1))
    for row in range(math.ceil(count / KEPT_DRAW_DIVISOR), count if len(indices) else 0):
        redrawn = indices[rng.random(len(indices)) < REDRAW_PROBABILITY]
        decades = DRAW_DECADES[(row - 1) % len(DRAW_DECADES)]
        draws[row, redrawn] = descender.draw_values(rng, decades)[redrawn]
    return draws


def _select_bumps(heights: Floats) -> Integers:
    """Return the highest peaks that are separated by a fall to half their height."""
    heights = heights.copy()
    indices: list[np.intp] = []
    while len(indices) < BUMP_COUNT and heights.max() > 0:
        indices.append(index := heights.argmax())
        runs = np.cumsum(heights < heights[index] / 2)
        heights[runs == runs[index]] = 0
    return np.array(indices, dtype=np.int64)
