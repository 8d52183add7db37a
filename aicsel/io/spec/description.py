"""A reduced model as a list of equations for display."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from sympy import Expr, Symbol

from aicsel.core.arithmetic import to_rational
from aicsel.core.formula import TIME
from aicsel.core.model import (
    Event,
    Input,
    Lookup,
    Model,
    Noise,
    Parameter,
    RandomEffect,
    to_effect_symbol,
)
from aicsel.core.random_effects import (
    format_correlation_name,
    format_sd_name,
    iter_correlated_pairs,
)
from aicsel.io.spec.blocks import BlockSection
from aicsel.io.spec.observables import get_scale_key
from aicsel.io.spec.printing import format_latex_text, to_latex, to_text

type _Fragment = str | Expr


@dataclass(frozen=True)
class EquationLine:
    section: BlockSection
    name: str
    fragments: tuple[_Fragment, ...]  # literal text and formulas, to concatenate

    @property
    def text(self) -> str:
        return "".join(
            fragment if isinstance(fragment, str) else to_text(fragment)
            for fragment in self.fragments
        )

    @property
    def latex(self) -> str:
        """The line in LaTeX math mode."""
        return " ".join(
            format_latex_text(fragment) if isinstance(fragment, str) else to_latex(fragment)
            for fragment in self.fragments
        )


def describe_model(model: Model) -> list[EquationLine]:
    lines = []

    def add_line(section: BlockSection, name: str | Symbol, *fragments: _Fragment) -> None:
        lines.append(EquationLine(section, str(name), fragments))

    for state, rate in model.odes.items():
        add_line(BlockSection.ODES, state, "d", state, "/dt = ", rate)
    for state, value in model.initial.items():
        add_line(BlockSection.INITIAL, state, state, " = ", value)
    if model.start != 0:
        add_line(BlockSection.START, "", TIME, " = ", model.start)
    if model.equilibrate:
        add_line(BlockSection.EQUILIBRATE, "", "run to a steady state before the start")
    for symbol, unknown in model.unknowns.items():
        bounds = (" from ", unknown.lower, " to ", unknown.upper)
        add_line(BlockSection.SOLVE, symbol, unknown.residual, " = 0 for ", symbol, *bounds)
    for symbol, input_ in model.inputs.items():
        add_line(BlockSection.INPUTS, symbol, symbol, " = ", _describe_input(input_))
    for symbol, lookup in model.lookups.items():
        add_line(BlockSection.DEFINE, symbol, symbol, *_describe_lookup(lookup))
    for name, event in model.events.items():
        add_line(BlockSection.EVENTS, name, f"{name}:", *_describe_event(event))
    for name, observable in model.observables.items():
        add_line(BlockSection.OBSERVE, name, Symbol(name), " = ", observable.formula)
    for name, observable in model.observables.items():
        add_line(BlockSection.NOISE, name, Symbol(name), *_describe_noise(observable.noise))
    for name, effect in model.random.items():
        add_line(BlockSection.RANDOM, name, *_describe_effect(name, effect))
    for pair in iter_correlated_pairs(model):
        name, (first, second) = format_correlation_name(*pair), map(to_effect_symbol, pair)
        add_line(BlockSection.CORRELATED, name, first, " and ", second, ", by ", Symbol(name))
    for name, formula in model.derived.items():
        add_line(BlockSection.DERIVE, name, Symbol(name), " = ", formula)
    for parameter in model.parameters:
        add_line(
            BlockSection.PARAMETERS, parameter.name, parameter.symbol, *_describe_range(parameter)
        )
    return lines


def _describe_input(input_: Input) -> _Fragment:
    if input_.formula is not None:
        return input_.formula
    return f"{input_.schedule}, {'linear' if input_.is_linear else 'in steps'}"


def _describe_lookup(lookup: Lookup) -> Iterator[_Fragment]:
    yield f" by {lookup.column} = "
    for index, (label, value) in enumerate(lookup.values.items()):
        if index:
            yield ", "
        yield from (f"{label}: ", value)


def _describe_event(event: Event) -> Iterator[_Fragment]:
    for key in ("at", "when", "every", "count", "over"):
        if (formula := getattr(event, key)) is not None:
            yield from (f" {key} ", formula, ",")
    if event.schedule:
        yield f" for each row of {event.schedule},"
    actions = [(" add ", amount, " to ", state) for state, amount in event.add.items()]
    actions += [(" set ", state, " to ", value) for state, value in event.set.items()]
    for index, action in enumerate(actions):
        if index:
            yield ","
        yield from action


def _describe_noise(noise: Noise) -> Iterator[_Fragment]:
    yield f" is {noise.family}" + (f", df = {noise.df:g}" if noise.df else "")
    if noise.family.has_trials:
        yield from (", trials = ", noise.trials)
    if scale_key := get_scale_key(noise.family):
        yield from (f", {scale_key} = ", noise.scale)
    if correlation := noise.correlation:
        yield from (", correlated with tau = ", correlation.tau)
        if correlation.white != 0:
            yield from (" and white = ", correlation.white)
        if correlation.series:
            yield f" within each {' and '.join(correlation.series)}"


def _describe_effect(name: str, effect: RandomEffect) -> Iterator[_Fragment]:
    yield from (Symbol(name), f" is {effect.distribution} by {effect.column}: ")
    yield from (to_effect_symbol(name), " has mean 0 and sd ", Symbol(format_sd_name(name)))


def _describe_range(parameter: Parameter) -> Iterator[_Fragment]:
    lower, upper = parameter.lower, parameter.upper
    if upper == math.inf and lower in (0, -math.inf):
        yield " is positive" if lower == 0 else " is real"
    else:
        yield from (" is in [", to_rational(lower), ", ", to_rational(upper), "]")
    if parameter.per:
        yield f", one for each {parameter.per}"
