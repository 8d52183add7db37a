"""Warnings about models that can be fitted, but are probably not what the user intended."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy
from sympy import Expr, Symbol

from aicsel.core.errors import Notice
from aicsel.core.formula import TIME
from aicsel.core.model import EffectDistribution, Model
from aicsel.core.parameters import list_groups
from aicsel.core.random_effects import MIN_INDIVIDUALS, format_sd_name
from aicsel.core.reduction import find_reachable_symbols
from aicsel.core.signs import NOT_NEGATIVE, ZERO, Signs, find_non_negative_states, infer_signs
from aicsel.io.spec.blocks import BlockSection, ModelBlock, ParameterSpec, build_definition_graph
from aicsel.io.spec.data.grouping import factorize_rows, split_by_group
from aicsel.io.spec.data.spec_data import SpecData
from aicsel.io.spec.outline import SpecOutline

# The number of times from which a non-decreasing series is considered cumulative. Noisy counts are
# rarely monotonic for this long. Integers with continuous noise may be a smooth signal, so they
# need more.
_MIN_CUMULATIVE_COUNT_TIMES = 8
_MIN_CUMULATIVE_INTEGER_TIMES = 12


def warn_unused_parameters(outline: SpecOutline, all_models: Sequence[Model]) -> Iterator[Notice]:
    """Warn of parameters that are in no formula or, unless `all_models` is empty, in no model."""
    referenced = {symbol.name for entry in outline.entries for symbol in entry.symbols}
    retained = {parameter.name for model in all_models for parameter in model.parameters}
    retained.update(name for model in all_models for name in model.fixed)
    for entry in outline.entries:
        if entry.section is not BlockSection.PARAMETERS:
            continue
        if entry.name not in referenced:
            yield Notice(f"no formula uses the parameter `{entry.name}`", entry.location)
        elif all_models and isinstance(entry.value, ParameterSpec) and entry.name not in retained:
            message = f"no observable depends on `{entry.name}`, so it is not estimated"
            yield Notice(message, entry.location)


def warn_random_effects(
    model: Model, block: ModelBlock, data: SpecData, distributions: dict[str, EffectDistribution]
) -> Iterator[Notice]:
    """Warn of few individuals, and of a distribution other than that in `distributions`.

    `distributions` is updated with the first distribution of each name.
    """
    for name, effect in model.random.items():
        if (first := distributions.setdefault(name, effect.distribution)) != effect.distribution:
            yield Notice(
                f"`{name}` is {first} in one model and {effect.distribution} in another, so the "
                f"model average of `{format_sd_name(name)}` mixes two scales",
                block.locate_entry(BlockSection.RANDOM, name),
                "read it from each model's own estimates",
            )
    if model.random and data.has_data:
        count = min(len(list_groups(model, dataset)) for dataset in data.datasets)
        if count < MIN_INDIVIDUALS:
            yield Notice(
                f"`{model.group_column}` has only {count} labels, too few to estimate a standard "
                "deviation well: it will be biased low",
                block.locate_entry(BlockSection.RANDOM, next(iter(model.random))),
                f"`per: {model.group_column}` estimates each value instead",
            )


def warn_ineffective_initial_values(outline: SpecOutline) -> Iterator[Notice]:
    """Warn of names that `equilibrate` overrides and whose own value is used only in `initial`."""
    overrides = [
        entry
        for entry in outline.entries
        if entry.section is BlockSection.EQUILIBRATE and entry.name
    ]
    if not overrides:
        return
    initial_formulas: list[Expr] = []
    other_formulas: list[Expr] = []
    event_targets: set[str] = set()
    for entry in outline.entries:
        if entry.section is BlockSection.INITIAL:
            initial_formulas += entry.expressions
        elif not entry.declares_value and entry.section is not BlockSection.EQUILIBRATE:
            other_formulas += entry.expressions
        if entry.section is BlockSection.EVENTS:
            event_targets |= {*entry.value.add, *entry.value.set}
    graph = build_definition_graph(outline.entries)
    initial_only = find_reachable_symbols(initial_formulas, graph)
    initial_only -= find_reachable_symbols(other_formulas, graph)
    ineffective = {symbol.name for symbol in initial_only} | (outline.state_names - event_targets)
    for entry in overrides:
        if entry.name in ineffective:
            yield Notice(
                f"the value of `{entry.name}` outside `equilibrate` has no effect: `initial` "
                "applies before the equilibration, not after it",
                entry.location,
                "to add something at the start, write an event like {at: 0, add: {ligand: dose}}",
            )


def warn_negative_states(model: Model, block: ModelBlock, data: SpecData) -> Iterator[Notice]:
    """Warn of states that start non-negative and have a loss term that persists at zero."""
    columns = data.measurements.dataset.columns.numbers
    non_negative = {parameter.symbol for parameter in model.parameters if parameter.lower >= 0}
    non_negative.add(TIME)
    non_negative.update(
        symbol
        for symbol in model.columns
        if symbol.name in columns and not (columns[symbol.name] < 0).any()
    )
    signs: dict[Expr, Signs] = dict.fromkeys(non_negative, NOT_NEGATIVE)
    if any(infer_signs(model.initial[state], signs) == {-1} for state in model.odes):
        return  # the states are signed quantities, such as voltages or positions
    non_negative.update(
        state
        for state in model.discrete_states
        if -1 not in infer_signs(model.initial[state], signs)
    )
    safe_states = find_non_negative_states(model.odes, non_negative)
    non_negative.update(model.odes)
    for state, rate in model.odes.items():
        if state not in safe_states and _has_loss_at_zero(rate, state, non_negative):
            hint = f"if it is an amount, each loss needs a rate that falls to 0 with `{state}`"
            yield Notice(f"`{state}` can be driven below zero", block.states[state.name], hint)


def _has_loss_at_zero(rate: Expr, state: Symbol, non_negative: set[Symbol]) -> bool:
    """Whether a term of `rate` can be negative, and cannot be positive, when `state` is 0."""
    signs: dict[Expr, Signs] = {**dict.fromkeys(non_negative, NOT_NEGATIVE), state: ZERO}
    return any(infer_signs(term, signs) - ZERO == {-1} for term in sympy.Add.make_args(rate))


def warn_cumulative_counts(model: Model, data: SpecData) -> Iterator[Notice]:
    """Warn of integer measurements that increase monotonically in every long series."""
    dataset, experiments = data.measurements.dataset, data.measurements.experiment_indices
    for name, observable in model.observables.items():
        family = observable.noise.family
        rows = np.flatnonzero(dataset.observable == name)
        if family.has_trials or (dataset.value[rows] % 1 != 0).any():
            continue
        rows = rows[np.argsort(dataset.time[rows], kind="stable")]
        series_indices, _ = factorize_rows([experiments[rows]], len(rows))
        min_times = (
            _MIN_CUMULATIVE_COUNT_TIMES if family.is_discrete else _MIN_CUMULATIVE_INTEGER_TIMES
        )
        increments = [
            np.diff(dataset.value[rows[members]])
            for members in split_by_group(series_indices)
            if len(np.unique(dataset.time[rows[members]])) >= min_times
        ]
        if increments and all((steps >= 0).all() and steps.any() for steps in increments):
            yield Notice(
                f"the counts of `{name}` never decrease, so they look cumulative",
                data.observable_locations[name],
                "running totals have correlated errors, which makes a ranking overconfident: fit "
                "the new counts of each interval, with a formula like C - at(C, t - 7)",
            )
