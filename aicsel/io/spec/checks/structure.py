"""Validation of a reduced model's formulas, independent of the data."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from sympy import Expr, S, Symbol

from aicsel.core import limits
from aicsel.core.arithmetic import is_undefined, substitute_symbols
from aicsel.core.errors import InputError, Location
from aicsel.core.formula import EQUILIBRATING, TIME, find_symbols, to_float
from aicsel.core.model import Model
from aicsel.core.reduction import (
    build_dependency_graph,
    find_at_calls,
    find_reachable_symbols,
    list_observed_formulas,
)
from aicsel.io.spec.assembly import ModelAssembler
from aicsel.io.spec.blocks import VALUE_NAMESPACE, BlockSection, ModelBlock
from aicsel.io.spec.parsing import create_misplaced_at_error


class _DependencyRule(NamedTuple):
    """Formulas that are evaluated before the `forbidden` symbols have values."""

    subject: str  # names the formulas in the error message
    formulas: Iterable[Expr | None]
    forbidden: set[Symbol]
    location: Location


def check_structure(model: Model, assembler: ModelAssembler) -> None:
    _check_constants_finite(model, assembler)
    _check_unknowns(model, assembler.block)
    _check_at_calls(model, assembler.block)
    graph = build_dependency_graph(model, include_dynamics=False)
    for rule in _iter_dependency_rules(model, assembler.block):
        formulas = (formula for formula in rule.formulas if formula is not None)
        if violations := find_reachable_symbols(formulas, graph) & rule.forbidden:
            message = f"{rule.subject} cannot depend on `{min(map(str, violations))}`"
            raise InputError(message, rule.location)


def check_at_not_nested(calls: Iterable[Expr], location: Location) -> None:
    if any(find_at_calls(*call.args) for call in calls):
        raise InputError("`at()` cannot be nested inside `at()`", location)


def _iter_dependency_rules(model: Model, block: ModelBlock) -> Iterator[_DependencyRule]:
    states = set(model.odes)
    simulated = {*states, *model.discrete_states, *model.inputs, *model.unknowns}
    time_varying = {TIME, *simulated}
    estimated = {parameter.symbol for parameter in model.parameters} | {*model.effect_symbols}
    if model.start != 0:
        location = block.locate_entry(BlockSection.START)
        yield _DependencyRule("`start`", [model.start], time_varying, location)

    # The row of an input's table that applies at the start is chosen before fitting.
    measured_inputs = {symbol for symbol, input_ in model.inputs.items() if input_.formula is None}
    is_start_estimated = not model.start.free_symbols.isdisjoint([*estimated, *model.lookups])
    for state, rate in model.odes.items():
        location = block.locate_entry(BlockSection.INITIAL, state.name)
        formulas = [model.initial[state]]
        if is_start_estimated:
            rates = [substitute_symbols(rate, {EQUILIBRATING: S.One})] if model.equilibrate else []
            subject = "with an estimated `start`, the initial state"
            yield _DependencyRule(subject, formulas + rates, measured_inputs, location)
        yield _DependencyRule("through `solve`, an initial value", formulas, states, location)

    for symbol, input_ in model.inputs.items():
        location = block.locate_entry(VALUE_NAMESPACE, symbol.name)
        forbidden = {*states, *model.unknowns, symbol}
        yield _DependencyRule("an input", [input_.formula], forbidden, location)

    for name, event in model.events.items():
        location = block.locate_entry(BlockSection.EVENTS, name)
        durations = [event.every, event.over]
        yield _DependencyRule("unlike `when`, `at`", [event.at], time_varying, location)
        yield _DependencyRule("`every` and `over`", durations, time_varying, location)
        yield _DependencyRule("`count`", [event.count], time_varying | estimated, location)
        if event.count is None:
            yield _DependencyRule("without `count`, `every`", [event.every], estimated, location)
        if event.over is not None:
            subject = "with `over`, the amount in `add`"
            yield _DependencyRule(subject, event.add.values(), time_varying, location)

    for name, observable in model.observables.items():
        location = block.locate_entry(BlockSection.OBSERVE, name)
        times = [call.args[1] for call in find_at_calls(observable.formula, observable.noise.scale)]
        yield _DependencyRule("the time of `at()`", times, simulated, location)


def _check_constants_finite(model: Model, assembler: ModelAssembler) -> None:
    if is_undefined(*model.iter_formulas()):
        raise InputError(
            f"a formula of model `{model.name}` has no finite real value",
            assembler.locate_formula(is_undefined),
            "with the fixed values substituted, it may divide by zero or take a negative's root",
        )
    observed = list_observed_formulas(model)
    for formula in (*model.initial.values(), *model.odes.values(), *observed, model.start):
        if formula.as_coeff_Mul()[0].is_infinite or formula.as_coeff_Add()[0].is_infinite:
            location = assembler.locate_formula(lambda expr: expr.has(S.Infinity, -S.Infinity))
            raise InputError(f"a formula of model `{model.name}` is infinite", location)


def _check_at_calls(model: Model, block: ModelBlock) -> None:
    for name, observable in model.observables.items():
        calls = find_at_calls(observable.formula, observable.noise.scale)
        check_at_not_nested(calls, block.locate_entry(BlockSection.OBSERVE, name))
    # The parser rejects `at()` in the dynamics, so here it can only come from a definition.
    if find_at_calls(*replace(model, observables={}).iter_formulas()):
        definitions = block.get_entries(BlockSection.DEFINE).values()
        entry = next(entry for entry in definitions if find_at_calls(*entry.expressions))
        raise create_misplaced_at_error(entry.location)


def _check_unknowns(model: Model, block: ModelBlock) -> None:
    if len(model.unknowns) > limits.MAX_UNKNOWNS:
        message = f"model `{model.name}` has more unknowns than the limit of {limits.MAX_UNKNOWNS}"
        raise InputError(message, block.file_location)
    graph = build_dependency_graph(model, include_dynamics=False)
    dependencies = {
        symbol: find_reachable_symbols(graph[symbol], graph) for symbol in model.unknowns
    }
    for symbol, unknown in model.unknowns.items():
        location = block.locate_entry(VALUE_NAMESPACE, symbol.name)
        if symbol not in find_reachable_symbols([unknown.residual], graph):
            raise InputError(f"the equation for `{symbol}` does not contain `{symbol}`", location)
        if symbol in find_symbols(unknown.lower, unknown.upper):
            raise InputError(f"the range of `{symbol}` cannot depend on `{symbol}`", location)
        width = unknown.upper - unknown.lower
        if width.is_number and to_float(width) < 0:
            raise InputError(f"the range of `{symbol}` is reversed", location, "write [lo, hi]")
        # The size of the unknown's strongly connected component.
        coupled_count = sum(
            other in dependencies[symbol] and symbol in dependencies[other]
            for other in model.unknowns
        )
        if coupled_count > limits.MAX_COUPLED_UNKNOWNS:
            raise InputError(
                f"{coupled_count} unknowns depend on each other, "
                f"and the limit is {limits.MAX_COUPLED_UNKNOWNS}",
                location,
                "write those that have a closed form in `define`",
            )
