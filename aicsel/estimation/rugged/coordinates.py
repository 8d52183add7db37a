"""The searched parameters of rugged terms, and the values at which they meet the data.

A *position* moves the zero of a term, a *rate* changes the number of cycles that a phase covers,
and an *offset* shifts a phase as a whole. Arrays of values have shape (..., parameters).
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

from aicsel.core.dataset import Floats, Integers
from aicsel.core.formula import evaluate_formula
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.rugged.equations import RuggedTerm, analyze_structure
from aicsel.estimation.rugged.spectrum import find_sampling_rate, scale_axis
from aicsel.simulation.slots import Rows

# A root is bracketed among these multiples of the parameter's typical value, of either sign.
BRACKET_FACTORS = np.logspace(-9, 9, 37)
BISECTION_COUNT = 12  # the final secant step then has a relative error of about 1e-7
MIN_DISTINCT_POINTS = 5  # a term that takes fewer values has no axis to search along
OFFSET_RTOL = 1e-6  # relative to the shift of a phase, a smaller change of its span is round-off


class Role(Enum):
    POSITION = auto()
    RATE = auto()
    OFFSET = auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class RuggedCoordinate:
    """One estimated parameter of one term."""

    term: RuggedTerm
    index: int  # of the parameter
    term_indices: frozenset[int]  # of every parameter that moves the term on `rows`
    rows: Integers  # the measurements that it affects through the term
    slots: Mapping[str, Integers]  # by symbol, each row's index into the values and `constants`
    constants: Floats
    typical_values: Floats  # of all the parameters
    brackets: Floats  # ascending values of the parameter, from bound to bound
    companion_indices: Integers  # the other searched parameters of the term's component
    offset_indices: tuple[int, ...] = ()  # of the term's offsets

    @cached_property
    def role(self) -> Role:
        if not self.term.is_periodic:
            return Role.POSITION
        shifts = self.doubling_shifts
        return Role.OFFSET if np.ptp(shifts) <= OFFSET_RTOL * np.abs(shifts).max() else Role.RATE

    @property
    def is_rugged(self) -> bool:
        """Whether the term is periodic, has a jump, or changes sign within the bounds."""
        if self.term.is_periodic or not self.term.is_smooth:
            return True
        positions = np.linspace(0, len(self.rows) - 1, MIN_DISTINCT_POINTS).astype(np.int64)
        term = self.evaluate_term(self.set_value(self.typical_values, self.brackets), positions)
        return bool((term < 0).any() and (term > 0).any())

    @cached_property
    def doubling_shifts(self) -> Floats:
        """The change of the term on each row when the parameter's typical value is doubled."""
        values = self.typical_values
        trials = self.set_value(values, values[self.index] * np.array([1, 2]))
        return np.diff(self.evaluate_term(trials), axis=0)[0]

    @cached_property
    def sampling_rate(self) -> float:
        """For a rate, the change of cycles that gives an alias, or inf if there is none."""
        if not np.isfinite(self.doubling_shifts).all():
            return math.inf
        return find_sampling_rate(scale_axis(self.doubling_shifts))

    def compute_axis(self, values: Floats) -> Floats:
        """Return the term on each row, at typical values if it is degenerate at `values`."""
        axis = self.evaluate_term(self._reset_offsets(values))
        if np.isfinite(axis).all() and np.ptp(axis) > OFFSET_RTOL * np.abs(axis).max():
            return axis
        return np.nan_to_num(self.evaluate_term(self.typical_values), posinf=0, neginf=0)

    def evaluate_term(self, values: Floats, positions: Integers | slice = slice(None)) -> Floats:
        """Return the term at `rows[positions]`, which become the last axis."""
        count = values.shape[-1]

        def get_value(name: str) -> Floats:
            slots = self.slots[name][positions]
            if (slots >= count).all():
                return self.constants[slots]
            estimates = values[..., slots.clip(max=count - 1)]
            return np.where(slots < count, estimates, self.constants[slots])

        return evaluate_formula(self.term.formula, get_value)

    def set_value(self, values: Floats, trial_values: Floats) -> Floats:
        """Return `values` with this parameter replaced, broadcast to the shape of the trials."""
        trials = np.broadcast_to(values, (*trial_values.shape, values.shape[-1])).copy()
        trials[..., self.index] = trial_values
        return trials

    def measure_cycles(self, values: Floats) -> float:
        """Return the cycles that the phase covers at `values`."""
        return float(np.ptp(self.compute_axis(values)))

    def count_cycles(self, values: Floats, trial_values: Floats) -> Floats:
        """Return the cycles that the phase covers at each of this parameter's `trial_values`."""
        return self._create_cycle_counter(values)(trial_values)

    def solve_cycles(self, values: Floats, cycle_counts: Floats) -> Floats:
        """Return the parameter's value for each of `cycle_counts`, or NaN if it has none."""
        count_cycles = self._create_cycle_counter(values)
        return self._find_roots(lambda trial_values: count_cycles(trial_values) - cycle_counts)

    def solve_zeros(self, values: Floats) -> Floats:
        """Return the parameter's value that puts the term's zero on each row, or NaN."""

        def compute_term(trials: Floats) -> Floats:
            def get_value(name: str) -> Floats:
                slots = self.slots[name]
                return np.where(slots == self.index, trials, table[slots])

            return evaluate_formula(self.term.formula, get_value)

        table = np.concatenate([values, self.constants[len(values) :]])
        return self._find_roots(compute_term)

    def compute_slopes(self, values: Floats, position: int = 0) -> Floats:
        """Return the term's change per unit of a parameter that it is linear in, on one row."""
        positions = np.array([position])
        shifted = self.set_value(values, values[..., self.index] + self.typical_values[self.index])
        shifts = self.evaluate_term(shifted, positions) - self.evaluate_term(values, positions)
        return shifts[..., 0] / self.typical_values[self.index]

    def solve_term(self, trials: Floats, target: Floats, position: int = 0) -> Floats:
        """Set this parameter in `trials`, so that on one row the term equals `target`."""
        errors = self.evaluate_term(trials, np.array([position]))[..., 0] - target
        steps = errors / self.compute_slopes(trials, position)
        return self.set_value(trials, trials[..., self.index] - steps)

    def _reset_offsets(self, values: Floats) -> Floats:
        """Offsets that differ between labels would count as cycles."""
        values, indices = values.copy(), list(self.offset_indices)
        values[indices] = self.typical_values[indices]
        return values

    def _create_cycle_counter(self, values: Floats) -> Callable[[Floats], Floats]:
        axis, values = self.compute_axis(values), self._reset_offsets(values)
        ends = np.array([axis.argmin(), axis.argmax()])

        def count_cycles(trial_values: Floats) -> Floats:
            phases = self.evaluate_term(self.set_value(values, trial_values), ends)
            return np.abs(phases[..., 1] - phases[..., 0])

        return count_cycles

    def _find_roots(self, compute_errors: Callable[[Floats], Floats]) -> Floats:
        """Return the largest root of each of n functions. They map (k, n or 1) to (k, n)."""
        errors = compute_errors(self.brackets[:, None])
        is_bracket = errors[:-1] * errors[1:] <= 0
        last = len(is_bracket) - 1 - is_bracket[::-1].argmax(axis=0)
        lower, upper, columns = self.brackets[last], self.brackets[last + 1], np.arange(len(last))
        lower_error, upper_error = errors[last, columns], errors[last + 1, columns]
        for _ in range(BISECTION_COUNT):
            middle = (lower + upper) / 2
            error = compute_errors(middle[None])[0]
            is_lower = error * lower_error > 0
            lower, lower_error = np.where(is_lower, [middle, error], [lower, lower_error])
            upper, upper_error = np.where(is_lower, [upper, upper_error], [middle, error])
        fractions = np.nan_to_num(lower_error / (lower_error - upper_error))
        return np.where(is_bracket.any(axis=0), lower + fractions * (upper - lower), np.nan)


def find_coordinates(problem: FitProblem) -> list[RuggedCoordinate]:
    """A parameter with `per` gives one coordinate for each label."""
    # A phase means nothing until its rate is right, so the rates come first.
    coordinates = sorted(_iter_coordinates(problem), key=lambda each: each.role is not Role.RATE)
    offsets = [coordinate for coordinate in coordinates if coordinate.role is Role.OFFSET]
    # A smooth sum without a zero, such as K + x or 1 + (x/c)^h, positions nothing.
    active_terms = {each.term for each in coordinates if each.is_rugged}
    return [
        replace(
            each,
            offset_indices=tuple(offset.index for offset in offsets if offset.term is each.term),
        )
        for each in coordinates
        if each.term in active_terms
    ]


def _iter_coordinates(problem: FitProblem) -> Iterator[RuggedCoordinate]:
    if not (terms := analyze_structure(problem.model).terms):
        return
    table, dataset = problem.simulator.copy_value_table(), problem.dataset
    all_rows = Rows(np.arange(len(dataset)))
    typical_values = problem.full_transform.typical_values
    for term in terms:
        symbols = sorted(term.formula.free_symbols | term.component_symbols, key=str)
        if not all(s.name in dataset.columns for s in problem.model.columns.intersection(symbols)):
            continue  # a column of a schedule
        slots = dict(zip(symbols, table.locate_slots(symbols, all_rows).T, strict=True))
        constants = np.array(table.entries)
        moving_slots = np.array([slots[symbol] for symbol in symbols if symbol in term.symbols])
        is_defined = np.all(
            [
                (slots[symbol] < len(typical_values)) | np.isfinite(constants[slots[symbol]])
                for symbol in term.formula.free_symbols
            ],
            axis=0,
        )
        for index in np.intersect1d(moving_slots, problem.searched_indices).tolist():
            is_affected = problem.simulator.program.affects_measurement[index]
            rows = np.flatnonzero((moving_slots == index).any(axis=0) & is_defined & is_affected)
            row_slots = {symbol.name: column[rows] for symbol, column in slots.items()}
            if max(len(np.unique(column)) for column in row_slots.values()) < MIN_DISTINCT_POINTS:
                continue
            magnitudes = abs(typical_values[index]) * BRACKET_FACTORS
            brackets = np.concatenate([-magnitudes, [0], magnitudes])
            companions = np.intersect1d(list(row_slots.values()), problem.searched_indices)
            yield RuggedCoordinate(
                term=term,
                index=index,
                term_indices=frozenset(np.unique(moving_slots[:, rows]).tolist()),
                rows=rows,
                slots=row_slots,
                constants=constants,
                typical_values=typical_values,
                brackets=np.unique(brackets.clip(problem.lower[index], problem.upper[index])),
                companion_indices=companions[companions != index],
            )
