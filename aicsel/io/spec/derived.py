"""The `derive` section: scalar functions of the estimates that a model reports."""

from dataclasses import replace

from sympy import Expr, S, Symbol

from aicsel.core.arithmetic import is_undefined, substitute_symbols
from aicsel.core.errors import InputError, Location, suggest_name
from aicsel.core.formula import EQUILIBRATING, TIME
from aicsel.core.model import Model, to_effect_symbol
from aicsel.core.reduction import (
    Substitution,
    build_dependency_graph,
    find_at_calls,
    find_reachable_symbols,
)
from aicsel.io.spec.assembly import ModelAssembler
from aicsel.io.spec.blocks import BlockSection
from aicsel.io.spec.checks.structure import check_at_not_nested
from aicsel.io.spec.data.spec_data import SpecData
from aicsel.io.spec.scope import FormulaScope


def build_derived_values(
    unpruned: Model,
    pruned: Model,
    assembler: ModelAssembler,
    substitute_constants: Substitution,
    data: SpecData,
) -> dict[str, Expr]:
    """Return the derived values that depend only on data and on what `pruned` estimates.

    They may use states of `unpruned` that no observable depends on. With random effects, they
    are those of the typical individual.
    """
    block = assembler.block
    zero_effects = {
        to_effect_symbol(name): S.Zero for name in block.get_entries(BlockSection.RANDOM)
    }
    formulas = {}
    for name, formula in block.get_values(BlockSection.DERIVE).items():
        expansion = substitute_constants(assembler.current_scope.expand_formula(formula))
        formulas[Symbol(name)] = replace(formula, expr=expansion)
    if not formulas:
        return {}
    # A derived value may refer to another, unless the model declares the same name.
    referable = {
        symbol: formula
        for symbol, formula in formulas.items()
        if symbol.name not in block.declarations and symbol not in formula.symbols
    }
    scope = FormulaScope(referable, {})
    graph = build_dependency_graph(unpruned, include_dynamics=True)
    estimated = {parameter.symbol for parameter in pruned.parameters}
    available = {TIME, EQUILIBRATING, *estimated, *graph, *unpruned.inputs, *pruned.effect_symbols}

    derived = {}
    for symbol, formula in formulas.items():
        value = _substitute_discrete_states(scope.expand_formula(formula), unpruned)
        value = substitute_symbols(value, zero_effects)
        missing = [
            dependency
            for dependency in sorted(find_reachable_symbols([value], graph) - available, key=str)
            if dependency.name in block.declarations or not _is_column(dependency.name, data)
        ]
        for dependency in missing:
            if dependency.name not in data.outline.declarations and dependency not in formulas:
                hint = suggest_name(dependency.name, [*block.declarations, *data.table.names])
                raise InputError(f"unknown name `{dependency.name}`", formula.location, hint)
        if missing:  # only other models have the names that it needs
            continue
        if symbol in estimated:
            if value != symbol:
                message = f"`{symbol}` is both derived and estimated in model `{pruned.name}`"
                raise InputError(message, formula.location, "rename the derived value")
        elif not is_undefined(value):
            _check_time_independent(value, unpruned, formula.location)
            derived[symbol.name] = value
    return derived


def _is_column(name: str, data: SpecData) -> bool:
    """Whether a table has column `name`. Raise its deferred error if it could not be read."""
    if name in data.measurements.column_errors:
        raise data.measurements.column_errors[name]
    if name in data.measurements.dataset.columns:
        return True
    return any(name in schedule.columns for schedule in data.schedules.values())


def _substitute_discrete_states(formula: Expr, model: Model) -> Expr:
    """Replace each discrete state outside `at()` with its initial value."""
    protected = {call: call for call in find_at_calls(formula)}
    initial_values = {state: model.initial[state] for state in model.discrete_states}
    return substitute_symbols(formula, protected | initial_values)


def _check_time_independent(formula: Expr, model: Model, location: Location) -> None:
    calls = find_at_calls(formula)
    check_at_not_nested(calls, location)
    call_times = [call.args[1] for call in calls]
    if model.odes and any((time - model.start).is_negative for time in call_times):
        raise InputError("`at()` looks back before `start`", location)
    placeholders = {call: Symbol(f"(at {index})") for index, call in enumerate(calls)}
    graph = build_dependency_graph(model, include_dynamics=False)
    dependencies = find_reachable_symbols(
        [substitute_symbols(formula, placeholders), *call_times], graph
    )
    if time_varying := dependencies & {TIME, *model.odes, *model.inputs}:
        name = min(map(str, time_varying))
        hint = "give a time with `at()`" if name == "t" else f"give a time, as in at({name}, 10)"
        message = f"a derived value is one number, but `{name}` changes in time"
        raise InputError(message, location, hint)
