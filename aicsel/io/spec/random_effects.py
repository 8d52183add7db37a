"""The `random` and `correlated` sections: values that differ among individuals."""

import math
from collections.abc import Mapping
from dataclasses import replace

from sympy import Expr, Symbol

from aicsel.core.errors import InputError, suggest_name
from aicsel.core.formula import TIME, find_symbols, parse_label_test, to_float
from aicsel.core.model import EffectDistribution, RandomEffect
from aicsel.core.reduction import find_at_calls
from aicsel.core.signs import NOT_NEGATIVE, Signs, infer_signs
from aicsel.io.spec.blocks import (
    BlockEntry,
    BlockSection,
    LookupSpec,
    ModelBlock,
    ParameterSpec,
)
from aicsel.io.spec.data.spec_data import SpecData
from aicsel.io.spec.document import describe_location
from aicsel.io.spec.outline import SpecOutline
from aicsel.io.spec.scope import FormulaScope


def build_random_effects(
    block: ModelBlock, median_scope: FormulaScope, data: SpecData
) -> dict[str, RandomEffect]:
    """Return the effects of `block`. A name that only other models declare is ignored."""
    declarations = data.outline.declarations
    entries = []
    for name, entry in block.get_entries(BlockSection.RANDOM).items():
        if name not in declarations:
            hint = suggest_name(name, declarations) or "declare it in `parameters`"
            message = f"`{name}` is in `random`, but no model has a parameter `{name}`"
            raise InputError(message, entry.location, hint)
        if name in block.declarations:
            entries.append(entry)
    for entry in entries[1:]:
        if entry.value.column != entries[0].value.column:
            raise InputError(
                f"`{entry.name}` varies by `{entry.value.column}` and `{entries[0].name}` by "
                f"`{entries[0].value.column}`, but the random effects of a model share one column",
                entry.location,
                "nested and crossed effects are not supported; give one of the two `per` instead",
            )
    return {entry.name: _build_effect(entry, block, median_scope, data) for entry in entries}


def build_correlated_blocks(
    block: ModelBlock, effects: Mapping[str, RandomEffect], outline: SpecOutline
) -> tuple[tuple[str, ...], ...]:
    """Return the blocks of `effects`. A name that only other models make random is ignored."""
    owners: dict[str, BlockEntry] = {}
    blocks = []
    for entry in block.get_entries(BlockSection.CORRELATED).values():
        known = {other.name for other in outline.entries if other.section is BlockSection.RANDOM}
        for name in entry.value:
            if name not in known:
                hint = suggest_name(name, known) or f"add it, as in random: {{{name}: subject}}"
                message = f"`{name}` is in `correlated`, but not in `random`"
                raise InputError(message, entry.location, hint)
            if name in effects and (owner := owners.setdefault(name, entry)) is not entry:
                raise InputError(
                    f"`{name}` is in both `{owner.name}` ({describe_location(owner.location)}) "
                    f"and `{entry.name}`",
                    entry.location,
                    "an effect belongs to one list of `correlated`: merge the two",
                )
        blocks.append(tuple(name for name in entry.value if name in effects))
    return tuple(names for names in blocks if len(names) > 1)


def _build_effect(
    entry: BlockEntry, block: ModelBlock, scope: FormulaScope, data: SpecData
) -> RandomEffect:
    name, symbol = entry.name, Symbol(entry.name)
    median = scope.expansions.get(symbol, symbol)
    _check_median(entry, median, block)
    bounds = _find_range(name, block, data.outline, scope)
    if bounds:
        can_be_negative = to_float(bounds[0]) < 0
    else:
        # A value that is only ever 0 is an additive effect: no other distribution would vary.
        can_be_negative = median == 0 or -1 in _infer_median_signs(median, block, scope, data)
    default = EffectDistribution.NORMAL if can_be_negative else EffectDistribution.LOGNORMAL
    effect = RandomEffect(
        column=entry.value.column, distribution=entry.value.distribution or default, median=median
    )
    if effect.distribution is EffectDistribution.LOGIT_NORMAL and bounds:
        effect = replace(effect, lower=bounds[0], upper=bounds[1])
    _check_support(entry, effect, bounds)
    return effect


def _check_median(entry: BlockEntry, median: Expr, block: ModelBlock) -> None:
    """Require one median at all times, which is not estimated for each individual."""
    name, column = entry.name, entry.value.column
    if name in block.states:
        hint = f"give its initial value a parameter, as in initial: {{{name}: {name}0}}"
        raise InputError(f"`{name}` is a state, so it cannot be in `random`", entry.location, hint)
    time_varying = {
        TIME.name,
        *block.states,
        *block.get_entries(BlockSection.SOLVE),
        *block.get_entries(BlockSection.INPUTS),
    }
    names = {symbol.name for symbol in find_symbols(median)}
    if names & time_varying or find_at_calls(median):
        raise InputError(
            f"`{name}` cannot be in `random`, because it is not a constant of each individual",
            entry.location,
            "put one of the parameters in its formula in `random`",
        )
    for other, spec in block.get_values(BlockSection.PARAMETERS, ParameterSpec).items():
        if other in names and spec.per == column:
            raise InputError(
                f"`{other}` has `per: {column}`, so `{name}` cannot also be random by `{column}`",
                entry.location,
                "`per` estimates each value freely, and `random` their distribution: keep one",
            )


def _find_range(
    name: str, block: ModelBlock, outline: SpecOutline, scope: FormulaScope
) -> tuple[Expr, Expr] | None:
    """Return the range of `name`, or else its range in the first block that estimates it.

    A model that fixes or ties a median thus keeps the distribution, and stays nested.
    """
    for candidate in (block, *outline.blocks):
        if spec := candidate.get_values(BlockSection.PARAMETERS, ParameterSpec).get(name):
            return scope.expand_formula(spec.lower), scope.expand_formula(spec.upper)
    return None


def _infer_median_signs(
    median: Expr, block: ModelBlock, scope: FormulaScope, data: SpecData
) -> Signs:
    signs: dict[Expr, Signs] = {}
    for name, spec in block.get_values(BlockSection.PARAMETERS, ParameterSpec).items():
        if to_float(scope.expand_formula(spec.lower)) >= 0:
            signs[Symbol(name)] = NOT_NEGATIVE
    for name, values in data.measurements.dataset.columns.numbers.items():
        if name not in block.declarations and not (values < 0).any():
            signs[Symbol(name)] = NOT_NEGATIVE
    for name, lookup in block.get_values(BlockSection.DEFINE, LookupSpec).items():
        formulas = map(scope.expand_formula, lookup.values.values())
        if all(-1 not in infer_signs(formula, dict(signs)) for formula in formulas):
            signs[Symbol(name)] = signs[Symbol(f"{name}({lookup.column})")] = NOT_NEGATIVE
    for symbol in find_symbols(median):
        if parse_label_test(symbol.name):
            signs[symbol] = NOT_NEGATIVE
    return infer_signs(median, signs)


def _check_support(
    entry: BlockEntry, effect: RandomEffect, bounds: tuple[Expr, Expr] | None
) -> None:
    name = entry.name
    if effect.distribution is EffectDistribution.LOGNORMAL:
        lowest = bounds[0] if bounds and not effect.median.is_number else effect.median
        if lowest.is_number and to_float(lowest) < 0:
            message = f"`{name}` can be negative, so its distribution cannot be lognormal"
            hint = "give it a range without negative values, or write `distribution: normal`"
            raise InputError(message, entry.location, hint)
    elif effect.distribution is EffectDistribution.LOGIT_NORMAL:
        lower, upper = to_float(effect.lower), to_float(effect.upper)
        if not math.isfinite(upper - lower):
            message = f"the distribution logit_normal needs two finite bounds for `{name}`"
            raise InputError(message, entry.location, f"write a range, as in `{name}: [0, 1]`")
        if effect.median.is_number and not lower <= to_float(effect.median) <= upper:
            message = (
                f"`{name}` is fixed at {to_float(effect.median):g}, outside the range "
                f"[{lower:g}, {upper:g}] of its logit_normal distribution"
            )
            raise InputError(message, entry.location)
