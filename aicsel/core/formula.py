"""Formulas: SymPy expressions, extended by a few functions.

A formula consists of numbers (exact rationals for the user's literals), symbols without
assumptions, sums, products, powers, SymPy's exp, log, Abs, sin, cos, tan, atan, tanh and erf, the
functions of `special_functions`, and those below. Booleans are the numbers 1 and 0. SymPy's
Piecewise, Min and Max are not used, because they take milliseconds to construct and reorder their
arguments.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, reduce
from typing import Any, ClassVar

import numpy as np
import sympy
from sympy import Expr, Symbol
lazy from scipy.special import erf, polygamma

from aicsel.core.special_functions import SpecialFunction

TIME = Symbol("t")
# 1 while a model runs to its initial steady state, and 0 afterwards.
EQUILIBRATING = Symbol("(equilibrating)")
# For `floor`, `ceil` and `mod`, a number this close to an integer is that integer. Otherwise the
# round-off of a few operations would make floor(t/0.1) equal 2 at t = 0.3.
INTEGER_SNAP_RTOL = 1e-15
MAX_INTEGER_SNAP = 1e-10  # the absolute limit, so that a large number keeps its fractional part


def _is_real_constant(formula: Expr) -> bool:
    return formula.is_number and formula.is_comparable


class Operation(sympy.Function):
    """A function that is folded to a constant when all its arguments are numbers."""

    compute: ClassVar[Callable[..., Any]]  # the NumPy implementation

    @classmethod
    def eval(cls, *args: Expr) -> Expr | None:
        if all(map(_is_real_constant, args)):
            return sympy.Integer(int(cls.compute(*map(float, args))))
        return None


class Less(Operation):
    compute = np.less


class LessEqual(Operation):
    compute = np.less_equal


class Equal(Operation):
    compute = np.equal


class Not(Operation):
    compute = np.logical_not


class LogicalAnd(Operation):
    compute = np.logical_and


class LogicalOr(Operation):
    compute = np.logical_or


class Minimum(Operation):
    compute = np.minimum

    @classmethod
    def eval(cls, *args: Expr) -> Expr | None:
        return min(args) if all(map(_is_real_constant, args)) else None


class Maximum(Operation):
    compute = np.maximum

    @classmethod
    def eval(cls, *args: Expr) -> Expr | None:
        return max(args) if all(map(_is_real_constant, args)) else None


class If(Operation):
    """If(condition, then, otherwise). Any nonzero condition is true."""

    compute = staticmethod(np.where)

    @classmethod
    def eval(cls, *args: Expr) -> Expr | None:
        condition, then, otherwise = args
        if condition.is_Number:
            return otherwise if condition.is_zero else then
        return then if then == otherwise else None


def _compute_snap_tolerance(x: Any) -> Any:
    return np.minimum(INTEGER_SNAP_RTOL * np.abs(x), MAX_INTEGER_SNAP)


class RoundingOperation(Operation):
    """A function that is discontinuous wherever its argument, or quotient, is an integer."""

    @classmethod
    def eval(cls, *args: Expr) -> Expr | None:
        if not all(map(_is_real_constant, args)):
            return None
        with np.errstate(all="ignore"):
            value = float(cls.compute(*map(float, args)))
        return sympy.Rational(repr(value)) if np.isfinite(value) else sympy.S(value)


class Floor(RoundingOperation):
    @staticmethod
    def compute(x: Any) -> Any:
        is_integer = np.ceil(x) - x <= _compute_snap_tolerance(x)
        return np.where(is_integer, np.ceil(x), np.floor(x)) + 0.0  # -0 becomes 0


class Ceil(RoundingOperation):
    @staticmethod
    def compute(x: Any) -> Any:
        return 0.0 - Floor.compute(-x)


class Mod(RoundingOperation):
    """Mod(a, b) = a - b floor(a/b), which has the sign of b."""

    @staticmethod
    def compute(dividend: Any, divisor: Any) -> Any:
        remainder = np.abs(np.fmod(dividend, divisor))
        distance = np.minimum(remainder, np.abs(divisor) - remainder)
        tolerance = _compute_snap_tolerance(np.divide(dividend, divisor)) * np.abs(divisor)
        return np.where(distance <= tolerance, 0.0, np.mod(dividend, divisor))


class At(sympy.Function):
    """At(formula, time): the formula's value at another time of the same experiment."""

    @classmethod
    def eval(cls, formula: Expr, time: Expr) -> Expr | None:
        return formula if formula.is_number or time == TIME else None


def create_label_test(column: str, text: str) -> Symbol:
    """Return a symbol for `column == "text"`, which acts as an indicator column."""
    return Symbol(f'{column} == "{text}"')


def parse_label_test(name: str) -> tuple[str, str] | None:
    """Return (column, text) for the name of a label test, and None for any other name."""
    column, separator, text = name.partition(' == "')
    return (column, text[:-1]) if separator else None


def iter_subexpressions(*formulas: Expr) -> Iterator[Expr]:
    """Yield each distinct subexpression once, in time linear in the size of the DAG."""
    visited, stack = set(), list(formulas)
    while stack:
        node = stack.pop()
        if node not in visited:
            visited.add(node)
            stack.extend(node.args)
            yield node


def find_symbols(*formulas: Expr) -> set[Symbol]:
    if len(formulas) == 1:
        return set(_find_formula_symbols(formulas[0]))
    return {node for node in iter_subexpressions(*formulas) if node.is_Symbol}


@lru_cache(maxsize=1024)  # the analyses of a model ask for the same subexpressions repeatedly
def _find_formula_symbols(formula: Expr) -> tuple[Symbol, ...]:
    return tuple(node for node in iter_subexpressions(formula) if node.is_Symbol)


_NUMPY_FUNCTIONS: dict[type, Callable[..., Any]] = {
    sympy.Add: lambda *terms: reduce(np.add, terms),
    sympy.Mul: lambda *factors: reduce(np.multiply, factors),
    sympy.Pow: np.power,
    sympy.exp: np.exp,
    sympy.log: np.log,
    sympy.Abs: np.abs,
    sympy.sin: np.sin,
    sympy.cos: np.cos,
    sympy.tan: np.tan,
    sympy.atan: np.arctan,
    sympy.tanh: np.tanh,
    sympy.erf: lambda x: erf(x),  # the lambda defers the import of SciPy
    sympy.polygamma: lambda order, x: polygamma(order.astype(int), x),  # in derivatives only
}


def to_float(formula: Expr) -> float:
    """Return the value of a formula without symbols, or NaN if it is not real."""
    try:
        return float(formula)
    except TypeError:
        return float("nan")


def evaluate_formula(formula: Expr, values: Callable[[str], Any] | Mapping[str, Any]) -> Any:
    """Evaluate with NumPy broadcasting. `values` maps each symbol's name to a number or an array.

    Invalid operations return NaN or inf without a warning.
    """
    get_value = values if callable(values) else values.__getitem__
    cache: dict[Expr, Any] = {}

    def evaluate_node(node: Expr) -> Any:
        if node not in cache:
            if node.is_Symbol:
                result = get_value(node.name)
            elif not node.args:
                result = to_float(node)
            elif isinstance(node, Operation | SpecialFunction):
                result = type(node).compute(*map(evaluate_node, node.args))
            else:
                result = _NUMPY_FUNCTIONS[type(node)](*map(evaluate_node, node.args))
            cache[node] = np.asarray(result, dtype=float)
        return cache[node]

    with np.errstate(all="ignore"):
        return evaluate_node(formula)
