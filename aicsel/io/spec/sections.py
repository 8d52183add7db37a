"""Parsers for the sections of a model block."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

import sympy

from aicsel.core.errors import InputError, Location, suggest_name
from aicsel.core.formula import TIME
from aicsel.core.model import EffectDistribution
from aicsel.core.reduction import find_at_calls
from aicsel.io.spec.blocks import (
    NOISE_KEYWORD_KEYS,
    ROW_TIME,
    BlockEntry,
    BlockSection,
    EntryKey,
    EventSpec,
    LookupSpec,
    MeasuredInputSpec,
    ModelBlock,
    ObservableSpec,
    ParameterSpec,
    RandomSpec,
    ReactionSpec,
    SeriesSpec,
    SigmaSharing,
    UnknownSpec,
    iter_formulas,
)
from aicsel.io.spec.document import SpecNode, describe_location
from aicsel.io.spec.parsing import (
    NAME_PATTERN,
    NUMBER_PATTERN,
    RESERVED_NAMES,
    Formula,
    create_misplaced_at_error,
    parse_formula,
)
from aicsel.io.spec.sources import parse_sources
from aicsel.io.spec.time_axis import HOUR, ORIGIN

_NAMED_RANGES = {"positive": ("0", "inf"), "real": ("-inf", "inf")}
# The keys of these sections never occur in formulas, so they can be any text.
_FREE_NAME_SECTIONS = (
    BlockSection.REACTIONS,
    BlockSection.EVENTS,
    BlockSection.OBSERVE,
    BlockSection.NOISE,
    BlockSection.CORRELATED,
)
# A definition may call `at()` for an observable; `checks.structure` verifies where it is used.
_AT_CALL_SECTIONS = (
    BlockSection.OBSERVE,
    BlockSection.DERIVE,
    BlockSection.DEFINE,
    BlockSection.NOISE,
)
_HYPHENATED_RANGE = re.compile(rf"({NUMBER_PATTERN}) *- *({NUMBER_PATTERN})")
# The coefficient has no exponent: `2E1` is two of species E1.
_REACTION_TERM = re.compile(rf"([0-9]{{1,20}}(?:\.[0-9]{{1,30}})?)?[\s*]*({NAME_PATTERN})")
_REACTION_HINT = "write it as S + I -> 2 I; beta*S*I"
_EVENT_TIMING_KEYS = ("at", "when", "every", "count", "over")
# (key, the key that it requires)
_EVENT_KEY_REQUIREMENTS = (
    ("count", "every"),
    ("every", "at"),
    ("over", "at"),
    ("file", "at"),
    ("initially", "when"),
    ("over", "add"),
)


def parse_block(node: SpecNode) -> ModelBlock:
    """Parse the model sections of `node`, ignoring its other keys."""
    entries: dict[EntryKey, BlockEntry] = {}
    for key, section_node in node.entries.items():
        if key not in BlockSection:
            continue
        for entry in _parse_section(BlockSection(key), section_node):
            _check_no_at_calls(entry)
            previous = entries.get(entry.key)
            if previous is None or previous.value is None:
                entries[entry.key] = entry
            elif entry.value is not None:
                message = f"`{entry.name}` is in both `{previous.section}` and `{key}`"
                hint = f"remove it here or at {describe_location(previous.location)}"
                raise InputError(message, entry.location, hint)
    return ModelBlock(entries)


def _parse_section(section: BlockSection, node: SpecNode) -> Iterator[BlockEntry]:
    if node.is_null and node.text:  # an explicit `null` removes the section
        yield BlockEntry(section, "", None, node.location)
    elif section is BlockSection.EQUILIBRATE:
        yield BlockEntry(section, "", True, node.location)
    elif section is BlockSection.START and not node.is_null:
        yield BlockEntry(section, "", _parse_formula(node), node.location)
    elif section is BlockSection.SAMPLES and not node.is_null:
        yield BlockEntry(section, "", node.text, node.location)

    parse_value = _VALUE_PARSERS.get(section, _parse_formula)
    for name, child in node.entries.items():
        if section not in _FREE_NAME_SECTIONS:
            _check_name(name, child.location)
        value: object
        if section is BlockSection.NOISE and name == "series":
            columns = tuple(dict.fromkeys(item.text for item in child.items))
            value = SeriesSpec(columns) if columns else None
        elif section is BlockSection.NOISE and (
            name in NOISE_KEYWORD_KEYS or child.text in SigmaSharing
        ):
            value = child.text
        else:
            value = None if child.is_null else parse_value(child)
        yield BlockEntry(section, name, value, child.location)


def _check_no_at_calls(entry: BlockEntry) -> None:
    if entry.section not in _AT_CALL_SECTIONS:
        for formula in iter_formulas(entry.value):
            if find_at_calls(formula.expr):
                raise create_misplaced_at_error(formula.location)


def _check_name(name: str, location: Location) -> None:
    if name in RESERVED_NAMES:
        message = f"`{name}` is a reserved name in formulas"
        raise InputError(message, location, f"choose another name, such as `{name}_`")
    if not re.fullmatch(NAME_PATTERN, name):
        hint = "a name has only letters, digits and `_`, and does not start with a digit"
        if ":" in name or "=" in name:
            hint = "write `name: value`, with a space after the colon"
        raise InputError(f"`{name}` is not a valid name", location, hint)


def _parse_formula(node: SpecNode) -> Formula:
    return parse_formula(node.text, node.location)


def _parse_formulas(node: SpecNode) -> dict[str, Formula]:
    return {name: _parse_formula(child) for name, child in node.entries.items()}


def _parse_constant(node: SpecNode) -> Formula:
    formula = _parse_formula(node)
    if formula.symbols - {ORIGIN, HOUR}:
        fallback_hint = "a formula of other names belongs in `define`"
        hint = suggest_name(node.text, _NAMED_RANGES) or fallback_hint
        raise InputError(f"`{node.text}` is not a number", node.location, hint)
    return formula


def _parse_parameter(node: SpecNode) -> Formula | ParameterSpec:
    bounds = node["range"] if node.entries else node
    if bounds.text in _NAMED_RANGES:
        lower, upper = (
            parse_formula(bound, bounds.location) for bound in _NAMED_RANGES[bounds.text]
        )
    elif isinstance(bounds.value, list):
        lower, upper = map(_parse_constant, bounds.items)
    elif node.entries:
        hint = suggest_name(bounds.text, _NAMED_RANGES) or "write [lo, hi], `positive` or `real`"
        raise InputError(f"`{bounds.text}` is not a range", bounds.location, hint)
    else:
        return _parse_fixed_parameter(node)
    guess = _parse_constant(node["guess"]) if "guess" in node else None
    return ParameterSpec(lower, upper, guess, node["per"].text or None)


def _parse_fixed_parameter(node: SpecNode) -> Formula:
    match = _HYPHENATED_RANGE.fullmatch(node.text)
    if match and float(match[1]) < float(match[2]):
        hint = f"write [{match[1]}, {match[2]}] to estimate it, or one number to fix it"
        raise InputError(f"`{node.text}` could be a range or a difference", node.location, hint)
    return _parse_constant(node)


def _parse_definition(node: SpecNode) -> Formula | LookupSpec:
    if not node.entries:
        return _parse_formula(node)
    return LookupSpec(node["by"].text, _parse_formulas(node["values"]))


def _parse_unknown(node: SpecNode) -> UnknownSpec:
    text, location = node["equation"].text, node["equation"].location
    sides = re.split(r"(?<![<>=!])=(?!=)", text)
    if len(sides) != 2:
        raise InputError("an equation needs one `=`", location, "write it as G + HG = G0")
    left, right = (parse_formula(side, location).expr for side in sides)
    lower, upper = map(_parse_formula, node["range"].items)
    return UnknownSpec(Formula(left - right, location), lower, upper)


def _parse_input(node: SpecNode) -> Formula | MeasuredInputSpec:
    if not node.entries:
        return _parse_formula(node)
    is_linear = node["interpolate"].text == "linear"
    is_held = node["extrapolate"].text == "hold"
    return MeasuredInputSpec(node["column"].text, is_linear, is_held, parse_sources(node["file"]))


def _parse_reaction(node: SpecNode) -> ReactionSpec:
    scheme, _, rate = node.text.replace("→", "->").partition(";")
    sides = scheme.split("->")
    if "<" in scheme:
        hint = "write two reactions, or one with the net rate: A -> B; kf*A - kr*B"
        raise InputError("a reaction goes one way", node.location, hint)
    if len(sides) != 2 or not rate.strip():
        message = "a reaction needs one `->`, then `;` and its rate"
        raise InputError(message, node.location, _REACTION_HINT)
    stoichiometry: Counter[str] = Counter()
    for sign, side in zip((-1, 1), sides, strict=True):
        if side.strip() in ("", "0", "∅"):
            continue
        for term in map(str.strip, side.split("+")):
            match = _REACTION_TERM.fullmatch(term)
            if not match:
                message = f"`{term}` is not a species with an optional coefficient"
                raise InputError(message, node.location, _REACTION_HINT)
            coefficient, species = match.groups()
            _check_name(species, node.location)
            stoichiometry[species] += sign * sympy.Rational(coefficient or 1)
    return ReactionSpec(stoichiometry, parse_formula(rate, node.location))


def _parse_event(node: SpecNode) -> EventSpec:
    timing = {key: _parse_formula(node[key]) for key in _EVENT_TIMING_KEYS if key in node}
    additions, assignments = _parse_formulas(node["add"]), _parse_formulas(node["set"])
    if ("at" in node) == ("when" in node):
        raise InputError("an event needs either `at` or `when`", node.location)
    if not additions and not assignments:
        raise InputError("an event needs `add` or `set`", node.location, "as in add: {gut: dose}")
    for key, required in _EVENT_KEY_REQUIREMENTS:
        if key in node and required not in node:
            raise InputError(f"an event's `{key}` goes only with `{required}`", node[key].location)
    if conflicts := additions.keys() & assignments.keys():
        raise InputError(f"the event both adds to `{min(conflicts)}` and sets it", node.location)
    if "file" in node:
        timing["at"] = Formula(timing["at"].expr.xreplace({TIME: ROW_TIME}), timing["at"].location)
    initially = node["initially"].text == "true"
    return EventSpec(timing, additions, assignments, initially, parse_sources(node["file"]))


def _parse_observable(node: SpecNode) -> ObservableSpec:
    if not node.entries:
        return ObservableSpec(_parse_formula(node), {})
    noise_entries = _parse_section(BlockSection.NOISE, node["noise"])
    noise = {entry.name: entry for entry in noise_entries if entry.name}
    return ObservableSpec(_parse_formula(node["formula"]), noise)


def _parse_random_effect(node: SpecNode) -> RandomSpec:
    if not node.entries:
        return RandomSpec(node.text, None)
    distribution = node["distribution"].text
    return RandomSpec(node["by"].text, EffectDistribution(distribution) if distribution else None)


def _parse_correlated_names(node: SpecNode) -> tuple[str, ...]:
    names = tuple(item.text for item in node.items)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"`{repeated[0]}` is listed twice", node.location)
    return names


# The values of all other sections are formulas.
_VALUE_PARSERS: dict[BlockSection, Callable[[SpecNode], object]] = {
    BlockSection.PARAMETERS: _parse_parameter,
    BlockSection.DEFINE: _parse_definition,
    BlockSection.SOLVE: _parse_unknown,
    BlockSection.INPUTS: _parse_input,
    BlockSection.REACTIONS: _parse_reaction,
    BlockSection.EVENTS: _parse_event,
    BlockSection.OBSERVE: _parse_observable,
    BlockSection.RANDOM: _parse_random_effect,
    BlockSection.CORRELATED: _parse_correlated_names,
}
