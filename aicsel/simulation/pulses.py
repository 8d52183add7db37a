"""The parts of a model's rates that can form a pulse between the stages of one step.

Error control sees the rates only at the stages. A polynomial or a saturating power law of the
states cannot be flat at all of them and large in between, but other formulas can.
`kernel.step_guard` searches each step for an extremum of the formulas that are listed here.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations

import sympy
from sympy import Expr, Symbol

from aicsel.core.formula import (
    TIME,
    If,
    Maximum,
    Minimum,
    iter_subexpressions,
)
from aicsel.simulation.hybrid import ZERO, System

# A power up to this one is no narrower than the polynomials that a step integrates exactly.
MAX_POLYNOMIAL_DEGREE = 4

_KINK_FUNCTIONS = (sympy.Abs, Minimum, Maximum)
# Alone and with an argument that is linear in time, these have no flat part around a pulse.
_PULSE_FREE_FUNCTIONS = (
    sympy.exp,
    sympy.log,
    sympy.tanh,
    sympy.erf,
    sympy.atan,
    sympy.sin,
    sympy.cos,
)


def find_pulse_formulas(system: System) -> list[Expr]:
    """Return formulas such that a pulse in the rates is an extremum of at least one of them."""
    finder = _PulseFinder(system)
    residuals = [unknown.residual for unknown in system.unknowns.values()]
    subexpressions = iter_subexpressions(*system.rates.values(), *residuals)
    return list(
        dict.fromkeys(pulse for formula in subexpressions for pulse in finder.iter_pulses(formula))
    )


def are_pulses_broad(system: System, pulses: Iterable[Expr]) -> bool:
    """Whether all are ratios of low powers of states, so that a state changes severalfold in each.

    Error control misses such a pulse only where a state grows exactly like a polynomial.
    """
    return all(map(_PulseFinder(system).is_broad, pulses))


class _PulseFinder:
    """A shape is a function or a power that is not a polynomial or the reciprocal of one."""

    def __init__(self, system: System) -> None:
        self._variables: dict[Expr, frozenset[Symbol]] = {
            symbol: frozenset([symbol]) for symbol in (*system.rates, *system.unknowns, TIME)
        }
        self._shapes: dict[Expr, tuple[Expr, ...]] = {}

    def iter_pulses(self, formula: Expr) -> Iterator[Expr]:
        """Yield the pulses that the outermost operation of `formula` can form."""
        if not self._find_shapes(formula):
            return
        if formula.is_Add:
            yield from self._iter_sum_pulses(formula)
        elif formula.is_Mul:
            variables = self._find_variables(*self._find_shapes(formula))
            factors = [arg for arg in formula.args if variables & self._find_variables(arg)]
            if self._can_combine_to_pulse(factors):
                yield sympy.Mul(*factors)
        elif isinstance(formula, _KINK_FUNCTIONS):
            # Each is flat on one side of the kink, even if `formula` has a trend on both.
            level = formula.args[0] - sympy.Add(*formula.args[1:])
            yield from (Maximum(level, ZERO), Minimum(level, ZERO))
        elif not isinstance(formula, If) and not self._is_pulse_free(formula):
            yield formula

    def is_broad(self, pulse: Expr) -> bool:
        shapes = self._find_shapes(pulse)
        return bool(shapes) and all(
            self._is_power_law(shape) and shape.exp == -1 for shape in shapes
        )

    def _iter_sum_pulses(self, formula: Expr) -> Iterator[Expr]:
        """Yield the sums of terms that can cancel, without the terms whose trend would mask it."""
        terms = [term for term in formula.args if self._find_shapes(term)]
        groups = defaultdict(list)
        for term in terms:
            groups[self._find_variables(*self._find_shapes(term))].append(term)
        for group in (terms, *groups.values()):
            if self._can_combine_to_pulse(group):
                yield sympy.Add(*group)

    def _find_variables(self, *formulas: Expr) -> frozenset[Symbol]:
        """Return the symbols in `formulas` that change during a step."""
        for formula in formulas:
            if formula not in self._variables:
                self._variables[formula] = self._find_variables(*formula.args)
        return frozenset().union(*(self._variables[formula] for formula in formulas))

    def _find_shapes(self, formula: Expr) -> tuple[Expr, ...]:
        if formula not in self._shapes:
            shapes = [shape for arg in formula.args for shape in self._find_shapes(arg)]
            shapes += [formula] if self._is_shape(formula) else []
            self._shapes[formula] = tuple(dict.fromkeys(shapes))
        return self._shapes[formula]

    def _is_shape(self, formula: Expr) -> bool:
        if not self._find_variables(formula):
            return False
        if not formula.is_Pow:
            return bool(formula.is_Function) and not isinstance(formula, If)
        if formula.exp == -1:
            return any(
                not (part.is_Add or part.is_Mul or part.is_Symbol) and self._find_variables(part)
                for part in iter_subexpressions(formula.base)
            )
        return not (formula.exp.is_Integer and 0 < formula.exp <= MAX_POLYNOMIAL_DEGREE)

    def _is_pulse_free(self, shape: Expr) -> bool:
        if self._is_power_law(shape):
            return True
        return (
            isinstance(shape, _PULSE_FREE_FUNCTIONS)
            and self._find_variables(shape) == {TIME}
            and self._is_linear(shape.args[0])
        )

    def _is_linear(self, formula: Expr) -> bool:
        args = [arg for arg in formula.args if self._find_variables(arg)]
        is_linear = formula.is_Symbol or formula.is_Add or (formula.is_Mul and len(args) == 1)
        return is_linear and all(map(self._is_linear, args))

    def _is_power_law(self, formula: Expr) -> bool:
        """Whether `formula` is a ratio of sums of powers of states, such as a Hill function."""
        if not self._find_variables(formula):
            return True
        if formula.is_Add:
            is_allowed = not any(term.as_coeff_Mul()[0] < 0 for term in formula.args)
        elif formula.is_Pow:
            has_sum = any(self._find_variables(part) for part in formula.base.atoms(sympy.Add))
            is_allowed = not self._find_variables(formula.exp) and (
                formula.exp == -1 or not has_sum
            )
        else:
            is_allowed = formula.is_Mul or (formula.is_Symbol and formula != TIME)
        return is_allowed and all(map(self._is_power_law, formula.args))

    def _can_combine_to_pulse(self, operands: list[Expr]) -> bool:
        """Power laws need two thresholds on one state. Any other two operands suffice."""
        if len(operands) < 2:
            return False
        shapes = dict.fromkeys(shape for part in operands for shape in self._find_shapes(part))
        if not all(map(self._is_power_law, shapes)):
            return True
        thresholds = [
            self._find_variables(shape) for shape in shapes if shape.exp == -1 and shape.base.is_Add
        ]
        return any(first & second for first, second in combinations(thresholds, 2))
