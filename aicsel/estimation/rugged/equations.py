"""Finds the terms of a model that make its likelihood rugged. Reads no data."""

from collections import defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import sympy
from sympy import Expr, Symbol

from aicsel.core.formula import (
    TIME,
    At,
    Ceil,
    Floor,
    If,
    Less,
    LessEqual,
    Maximum,
    Minimum,
    Mod,
    find_symbols,
    iter_subexpressions,
)
from aicsel.core.model import Model
from aicsel.core.parameters import find_dependencies

MAX_CACHED_STRUCTURES = 256
_WAVES = (sympy.sin, sympy.cos, sympy.tan)
_PERIODIC_FUNCTIONS = (*_WAVES, Mod, Floor, Ceil)


@dataclass(frozen=True)
class RuggedTerm:
    """A formula of data and parameters, without states.

    If `is_periodic`, it is a phase in cycles. Otherwise its zero is the position of a peak, a
    transition or a breakpoint.
    """

    formula: Expr
    is_periodic: bool
    is_smooth: bool
    symbols: frozenset[Symbol]  # the parameters and lookups that move the term
    # Those of the component that holds the term, such as a peak's width and amplitude.
    component_symbols: frozenset[Symbol]


class StateThreshold(NamedTuple):
    """A test of the states. Until it is crossed, none of these parameters has a gradient."""

    names: frozenset[str]  # of the parameters in the test
    effect_names: frozenset[str]  # of those in its branches or its event too


class _Candidate(NamedTuple):
    """A `RuggedTerm` if `formula` has the right symbols."""

    node: Expr  # where the model uses it
    formula: Expr
    is_periodic: bool = False
    is_smooth: bool = False


@dataclass(frozen=True)
class RuggedStructure:
    terms: tuple[RuggedTerm, ...]  # in an order that is the same in every process
    thresholds: tuple[StateThreshold, ...]
    has_state_trigger: bool  # an event fires when a state crosses a threshold
    has_nested_tests: bool  # one `if` lies in another, so the order of their breakpoints matters
    can_oscillate: bool  # by feedback, or because a state is an angle

    @property
    def has_jumps(self) -> bool:
        """Whether the likelihood may be discontinuous, or have a kink."""
        return self.has_state_trigger or not all(term.is_smooth for term in self.terms)

    @property
    def is_smooth(self) -> bool:
        return not (self.terms or self.thresholds or self.has_state_trigger or self.can_oscillate)


@dataclass(frozen=True)
class _ModelKey:
    fingerprint: str
    model: Model = field(compare=False)


def analyze_structure(model: Model) -> RuggedStructure:
    """Cached, because each dataset and each stage of a fit asks again."""
    return _analyze_structure(_ModelKey(model.fingerprint, model))


@lru_cache(maxsize=MAX_CACHED_STRUCTURES)
def _analyze_structure(key: _ModelKey) -> RuggedStructure:
    model = key.model
    nodes = list(iter_subexpressions(*model.iter_formulas()))
    triggers = [event.when for event in model.events.values() if event.when is not None]
    waves = [node for node in nodes if isinstance(node, _WAVES)]
    return RuggedStructure(
        terms=tuple(_iter_terms(model, nodes)),
        thresholds=tuple(_iter_thresholds(model, nodes)),
        has_state_trigger=not find_symbols(*triggers).isdisjoint(model.odes),
        has_nested_tests=any(isinstance(node, If) and len(node.atoms(If)) > 1 for node in nodes),
        can_oscillate=_has_negative_feedback(model)
        or not find_symbols(*waves).isdisjoint(model.odes),
    )


def _iter_terms(model: Model, nodes: list[Expr]) -> Iterator[RuggedTerm]:
    axes = {TIME, *model.columns}
    estimated = {*(parameter.symbol for parameter in model.parameters), *model.lookups}
    uses: dict[tuple[Expr, bool], list[_Candidate]] = {}
    for candidate in _iter_candidates(model, nodes):
        formula, symbols = candidate.formula, find_symbols(candidate.formula)
        if symbols & axes and symbols & estimated and symbols <= axes | estimated:
            formula = -formula if formula.could_extract_minus_sign() else formula
            uses.setdefault((formula, candidate.is_periodic), []).append(candidate)
    # In `mod(t - t0, P) < w`, only w is a position.
    moving_symbols = {
        formula: find_symbols(formula) - axes - find_symbols(*formula.atoms(*_PERIODIC_FUNCTIONS))
        for formula, _ in uses
    }
    all_symbols = set().union(*moving_symbols.values())
    for (formula, is_periodic), candidates in uses.items():
        if (symbols := moving_symbols[formula]) and not formula.has(At):
            holders = [candidate.node for candidate in candidates]
            component = _find_component_symbols(nodes, holders, all_symbols - symbols)
            yield RuggedTerm(
                formula,
                is_periodic,
                all(candidate.is_smooth for candidate in candidates),
                frozenset(symbols),
                frozenset(symbols | (component & estimated)),
            )


def _iter_thresholds(model: Model, nodes: list[Expr]) -> Iterator[StateThreshold]:
    parameters = {parameter.symbol for parameter in model.parameters}
    for node in nodes:
        if not isinstance(node, Less | LessEqual):
            continue
        symbols = find_symbols(node)
        if symbols & parameters and not symbols.isdisjoint(model.odes):
            holders = [other for other in nodes if node in other.args]
            for event in model.events.values():
                if event.when is not None and event.when.has(node):
                    holders += event.iter_formulas()
            yield StateThreshold(
                frozenset(symbol.name for symbol in symbols & parameters),
                frozenset(symbol.name for symbol in find_symbols(*holders) & parameters),
            )


def _has_negative_feedback(model: Model) -> bool:
    """Whether states form a loop, unless each can only promote the others, as compartments do."""
    signed = {parameter.symbol for parameter in model.parameters if parameter.lower < 0}

    def is_promoting(term: Expr, state: Symbol) -> bool:
        """Whether `term` of the rate of `state` has no other state, or is proportional to it."""
        symbols = find_symbols(term)
        others = {each for each in symbols if each in model.odes and each != state}
        coefficient, factors = term.as_coeff_mul()
        is_monomial = all(
            (factor.base if factor.is_Pow else factor).is_Symbol for factor in factors
        )
        return not others or bool(
            coefficient > 0 and is_monomial and others <= set(factors) and not symbols & signed
        )

    if all(
        is_promoting(term, state)
        for state, rate in model.odes.items()
        for term in sympy.Add.make_args(rate)
    ):
        return False
    graph = {
        state: {each for each in find_dependencies(model, rate) if each in model.odes} - {state}
        for state, rate in model.odes.items()
    }
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return True
    return False


def _iter_candidates(model: Model, nodes: list[Expr]) -> Iterator[_Candidate]:
    for event in model.events.values():
        if event.at is not None and not event.schedule:
            holder = sympy.Tuple(*event.iter_formulas())
            yield _Candidate(holder, TIME - event.at)
            if event.every is not None:
                yield _Candidate(holder, (TIME - event.at) / event.every, is_periodic=True)
    axes = {TIME, *model.columns}
    tests = [node for node in nodes if isinstance(node, Less | LessEqual)]
    tested_nodes = set(iter_subexpressions(*tests))  # `sin(w*t) > 0` is a square wave
    for node in nodes:
        if isinstance(node, _WAVES):
            cycles = _extract_phase(model, node.args[0]) / (2 * sympy.pi)
            yield _Candidate(node, cycles, is_periodic=True, is_smooth=node not in tested_nodes)
        elif isinstance(node, _PERIODIC_FUNCTIONS):
            divisor = node.args[1] if isinstance(node, Mod) else 1
            yield _Candidate(node, _extract_phase(model, node.args[0]) / divisor, is_periodic=True)
        elif isinstance(node, Less | LessEqual | Minimum | Maximum):
            yield _Candidate(node, node.args[0] - node.args[1])
        elif not (node.is_Add or node.is_Mul):
            for total in _iter_innermost_differences(node, axes):
                yield _Candidate(total, total, is_smooth=True)
            if isinstance(node, sympy.log) and node.args[0].is_Mul:  # log(x/c) is a difference
                yield _Candidate(node, node, is_smooth=True)


def _iter_innermost_differences(node: Expr, axes: Set[Symbol]) -> Iterator[Expr]:
    """Yield the sums that are arguments of `node`, or their factors, such as `x - c`.

    A sum such as `1 + exp(x - c)` is omitted, because it holds another sum of the data.
    """
    for argument in node.args:
        for total in sympy.Mul.make_args(argument):
            if total.is_Add and not any(
                inner.is_Add and not inner.free_symbols.isdisjoint(axes)
                for inner in iter_subexpressions(*total.args)
            ):
                yield total


def _extract_phase(model: Model, angle: Expr) -> Expr:
    """Return the part of `angle` that grows along the data: without inputs, unknowns or waves.

    An unknown E with the equation E - e sin(E) = M, as in Kepler's, is replaced by M.
    """
    replacements = {
        symbol: entry.formula for symbol, entry in model.inputs.items() if entry.formula
    }
    for symbol in angle.free_symbols & model.unknowns.keys():
        replacements[symbol] = model.unknowns[symbol].residual.xreplace({symbol: sympy.S.Zero})
    angle = angle.xreplace(replacements)
    axes = {TIME, *model.columns}
    modulations = {
        wave: sympy.S.Zero
        for wave in angle.atoms(*_WAVES)
        if wave.free_symbols & axes and wave.free_symbols - axes
    }
    return angle.xreplace(modulations)


def _find_component_symbols(
    nodes: list[Expr], holders: list[Expr], foreign_symbols: Set[Symbol]
) -> set[Symbol]:
    """Return the symbols of each of `nodes` that has one of `holders` and no `foreign_symbols`."""
    parents = defaultdict(list)
    for node in nodes:
        for argument in node.args:
            parents[argument].append(node)
    symbols, pending = find_symbols(*holders) - foreign_symbols, list(holders)
    while pending:
        for parent in parents.pop(pending.pop(), ()):
            if foreign_symbols.isdisjoint(parent_symbols := find_symbols(parent)):
                symbols |= parent_symbols
                pending.append(parent)
    return symbols
