"""Assembly of a `Model` from a merged block, by substituting definitions and fixed values."""

import math
from collections.abc import Callable, Container, Mapping
from dataclasses import replace

import sympy
from sympy import Expr, S, Symbol

from aicsel.core.errors import InputError, Location, suggest_name
from aicsel.core.formula import TIME, If, create_label_test, find_symbols, to_float
from aicsel.core.model import Event, Input, Lookup, Model, Parameter, Unknown, to_effect_symbol
from aicsel.io.spec.blocks import (
    VALUE_NAMESPACE,
    BlockSection,
    EventSpec,
    LookupSpec,
    MeasuredInputSpec,
    ModelBlock,
    ParameterSpec,
    UnknownSpec,
)
from aicsel.io.spec.data.spec_data import SpecData
from aicsel.io.spec.document import describe_location
from aicsel.io.spec.observables import build_observables
from aicsel.io.spec.parsing import Formula
from aicsel.io.spec.random_effects import build_correlated_blocks, build_random_effects
from aicsel.io.spec.scope import FormulaScope
from aicsel.io.spec.sources import format_schedule_name


class ModelAssembler:
    """Builds the unreduced model of one block.

    A name that an event sets or that `equilibrate` overrides has three expansions:

    - `initial_scope`: its value at the start, for bounds, event times and initial values;
    - `current_scope`: its value as events change it, for observables and event actions;
    - `dynamics_scope`: as `current_scope`, plus the overrides during equilibration, for rates.

    In each of them, a name with a random effect expands to the value of an individual.
    """

    def __init__(self, block: ModelBlock, data: SpecData) -> None:
        _check_states(block)
        _check_event_targets(block)
        self.block = block
        self._states = {name: Symbol(name) for name in block.states}
        self._events: dict[str, EventSpec] = block.get_values(BlockSection.EVENTS)
        # A parameter `k` that an event sets becomes the discrete state `k(t)`.
        self._discrete_states = {
            Symbol(name): Symbol(f"{name}(t)")
            for event in self._events.values()
            for name in event.set
            if name not in self._states
        }
        self._overrides = _key_by_symbol(block.get_values(BlockSection.EQUILIBRATE))
        self.definitions = _key_by_symbol(
            block.get_values(BlockSection.PARAMETERS, Formula)
            | block.get_values(BlockSection.DEFINE, Formula)
        )
        self._lookups: dict[Symbol, LookupSpec] = {}
        for name, lookup in block.get_values(BlockSection.DEFINE, LookupSpec).items():
            self._add_lookup(name, lookup, data.labels.get(lookup.column))

        self._time_constants = data.time_axis.constants
        self.median_scope = FormulaScope(self.definitions, self._time_constants)
        self._random = build_random_effects(block, self.median_scope, data)
        self._correlated = build_correlated_blocks(block, self._random, data.outline)
        self.initial_scope = self._create_scope({}) if self._random else self.median_scope
        bindings = self._discrete_states
        self.current_scope = self._create_scope(bindings) if bindings else self.initial_scope
        overrides = self._expand_overrides(self.current_scope)
        self.dynamics_scope = (
            self._create_scope(bindings, overrides) if overrides else self.current_scope
        )

    def build_model(self, name: str, assumptions: Mapping[str, str]) -> Model:
        block = self.block
        start_formula = block.get_setting(BlockSection.START)
        start = self.initial_scope.expand_formula(start_formula) if start_formula else S.Zero
        observables, noise_parameters = build_observables(block, self.current_scope)
        parameters = [
            self._build_parameter(parameter_name, spec)
            for parameter_name, spec in block.get_values(
                BlockSection.PARAMETERS, ParameterSpec
            ).items()
        ]
        unknowns = _key_by_symbol(block.get_values(BlockSection.SOLVE))
        inputs = _key_by_symbol(block.get_values(BlockSection.INPUTS))
        return Model(
            name=name,
            assumptions=assumptions,
            parameters=(*parameters, *noise_parameters),
            observables=observables,
            odes=self._build_odes(),
            discrete_states=tuple(self._discrete_states.values()),
            initial=self._build_initial_values(start),
            start=start,
            unknowns={symbol: self._build_unknown(spec) for symbol, spec in unknowns.items()},
            inputs={symbol: self._build_input(spec) for symbol, spec in inputs.items()},
            lookups={symbol: self._build_lookup(spec) for symbol, spec in self._lookups.items()},
            events={key: self._build_event(spec) for key, spec in self._events.items()},
            samples=block.get_setting(BlockSection.SAMPLES) or "after",
            equilibrate=bool(block.get_setting(BlockSection.EQUILIBRATE)),
            random=self._random,
            correlated=self._correlated,
        )

    def locate_formula(self, predicate: Callable[[Expr], bool]) -> Location:
        """Locate the first formula whose expansion satisfies `predicate`, or else the file."""
        locations = self.initial_scope.locations | self.current_scope.locations
        locations |= self.dynamics_scope.locations
        matches = (location for expr, location in locations.items() if predicate(expr))
        return next(matches, self.block.file_location)

    def _create_scope(
        self, bindings: Mapping[Symbol, Expr], overrides: Mapping[Symbol, Expr] = frozendict()
    ) -> FormulaScope:
        bindings = {**self._time_constants, **bindings}
        scope = FormulaScope(self.definitions, bindings, overrides)
        if not self._random:
            return scope
        individual_values = {}
        for name, effect in self._random.items():
            # A median is a formula of other medians, as events and equilibration change them.
            median = scope.expansions.get(Symbol(name), Symbol(name))
            value = replace(effect, median=median).build_value(to_effect_symbol(name))
            individual_values[Symbol(name)] = value
        return FormulaScope(self.definitions, {**individual_values, **bindings}, overrides)

    def _add_lookup(self, name: str, lookup: LookupSpec, labels: Container[str] | None) -> None:
        """Register a lookup for `labels`, which are those in the data.

        A value that `Lookup` cannot hold becomes a conditional term.
        """
        values, conditional_terms = {}, []
        for label, value in lookup.values.items():
            if labels is not None and label not in labels:
                continue
            if self._is_lookup_value(value.expr):
                values[label] = value
            else:
                values[label] = Formula(S.Zero, value.location)
                conditional_terms.append(If(create_label_test(lookup.column, label), value.expr, 0))
        symbol = Symbol(name)
        if conditional_terms:
            symbol = Symbol(f"{name}({lookup.column})")
            total = sympy.Add(symbol, *conditional_terms)
            location = self.block.locate_entry(VALUE_NAMESPACE, name)
            self.definitions[Symbol(name)] = Formula(total, location)
        self._lookups[symbol] = LookupSpec(lookup.column, values)

    def _is_lookup_value(self, expr: Expr) -> bool:
        """Whether `expr` is a number, or a parameter that has one value at all times and rows."""
        if expr.is_number:
            return True
        if not expr.is_Symbol or expr in self._discrete_states or expr in self._overrides:
            return False
        entry = self.block.get_entries(BlockSection.PARAMETERS).get(expr.name)
        if entry is None or expr.name in self.block.get_entries(BlockSection.RANDOM):
            return False
        return not (isinstance(entry.value, ParameterSpec) and entry.value.per)

    def _expand_overrides(self, scope: FormulaScope) -> dict[Symbol, Expr]:
        """Expand the `equilibrate` values of names other than states."""
        return {
            symbol: scope.expand_formula(formula)
            for symbol, formula in self._overrides.items()
            if symbol.name not in self._states
        }

    def _build_parameter(self, name: str, spec: ParameterSpec) -> Parameter:
        expand = self.initial_scope.expand_formula
        lower, upper = to_float(expand(spec.lower)), to_float(expand(spec.upper))
        if not lower < upper:
            hint = f"to fix it, write `{name}: {lower:g}`" if lower == upper else "write [lo, hi]"
            message = f"the lower bound of `{name}`, {lower:g}, is not below its upper, {upper:g}"
            raise InputError(message, spec.lower.location, hint)
        guess = None
        if spec.guess:
            guess = to_float(expand(spec.guess))
            if not math.isfinite(guess):
                message = f"the guess of `{name}` must be finite, got {guess}"
                raise InputError(message, spec.guess.location)
        return Parameter(name=name, lower=lower, upper=upper, guess=guess, per=spec.per)

    def _build_odes(self) -> dict[Symbol, Expr]:
        expand = self.dynamics_scope.expand_formula
        terms: dict[str, list[Expr]] = {name: [] for name in self._states}
        for name, formula in self.block.get_values(BlockSection.ODES).items():
            terms[name].append(expand(formula))
        for reaction in self.block.get_values(BlockSection.REACTIONS).values():
            rate = expand(reaction.rate)
            for name, change in reaction.stoichiometry.items():
                if change:
                    terms[name].append(change * rate)
        return {state: sympy.Add(*terms[name]) for name, state in self._states.items()}

    def _build_initial_values(self, start: Expr) -> dict[Symbol, Expr]:
        """Expand the initial values, in which a state means its initial value and `t` the start."""
        scope = self.initial_scope
        if overrides := self._expand_overrides(scope):
            scope = self._create_scope(overrides)
        declared = self.block.get_values(BlockSection.INITIAL)
        formulas = {}
        for name, state in self._states.items():
            formula = self._overrides.get(state, declared[name])
            formulas[state] = Formula(scope.expand_formula(formula), formula.location)
        expansions = FormulaScope(formulas, {TIME: start}).expansions
        initial = {state: expansions[state] for state in formulas}
        for parameter, state in self._discrete_states.items():
            initial[state] = self.initial_scope.expansions.get(parameter, parameter)
            if find_symbols(initial[state]) & {TIME, *formulas}:
                message = f"an event sets `{parameter}`, whose definition depends on `t` or a state"
                raise InputError(message, self.block.locate_entry(VALUE_NAMESPACE, parameter.name))
        return initial

    def _build_unknown(self, spec: UnknownSpec) -> Unknown:
        expand = self.dynamics_scope.expand_formula
        return Unknown(
            residual=expand(spec.residual), lower=expand(spec.lower), upper=expand(spec.upper)
        )

    def _build_input(self, spec: Formula | MeasuredInputSpec) -> Input:
        if isinstance(spec, Formula):
            return Input(formula=self.dynamics_scope.expand_formula(spec))
        schedule = format_schedule_name(spec.sources, spec.column)
        return Input(
            schedule=schedule, column=spec.column, is_linear=spec.is_linear, is_held=spec.is_held
        )

    def _build_lookup(self, spec: LookupSpec) -> Lookup:
        expand = self.initial_scope.expand_formula
        values = {label: expand(formula) for label, formula in spec.values.items()}
        return Lookup(column=spec.column, values=values)

    def _build_event(self, spec: EventSpec) -> Event:
        # Only a triggered event can occur during equilibration.
        event_scope = self.dynamics_scope if "when" in spec.timing else self.current_scope
        timing = {}
        for key, formula in spec.timing.items():
            scope = event_scope if key == "when" else self.initial_scope
            timing[key] = scope.expand_formula(formula)
        if timing.get("over") == 0:  # a bolus
            del timing["over"]
        # The rate of an infusion is fixed before the simulation starts.
        amount_scope = self.initial_scope if "over" in timing else event_scope
        return Event(
            **timing,
            initially=spec.initially,
            add={
                state: amount_scope.expand_formula(formula)
                for state, formula in _key_by_symbol(spec.add).items()
            },
            set={
                self._discrete_states.get(target, target): event_scope.expand_formula(value)
                for target, value in _key_by_symbol(spec.set).items()
            },
            schedule=format_schedule_name(spec.sources) if spec.sources else "",
        )


def _key_by_symbol[T](by_name: Mapping[str, T]) -> dict[Symbol, T]:
    return {Symbol(name): value for name, value in by_name.items()}


def _check_states(block: ModelBlock) -> None:
    initial_names = block.get_entries(BlockSection.INITIAL).keys()
    for name, location in block.states.items():
        if entry := block.entries.get((VALUE_NAMESPACE, name)):
            raise InputError(
                f"`{name}` is both a state ({describe_location(location)}) "
                f"and in `{entry.section}`",
                entry.location,
                "a state's value at the start belongs in `initial`",
            )
        if name not in initial_names:
            unused_names = initial_names - block.states.keys()
            hint = suggest_name(name, unused_names) or f"add it, as in initial: {{{name}: 0}}"
            raise InputError(f"state `{name}` has no value in `initial`", location, hint)


def _check_event_targets(block: ModelBlock) -> None:
    assignable = {
        *block.states,
        *block.get_entries(BlockSection.PARAMETERS),
        *block.get_entries(BlockSection.DEFINE),
    }
    hint = "to change a column or an input, multiply it by a parameter and set that"
    for event in block.get_values(BlockSection.EVENTS).values():
        for changes, allowed, description in (
            (event.add, block.states, "a state"),
            (event.set, assignable, "a state or a parameter"),
        ):
            for name, formula in changes.items():
                if name not in allowed:
                    message = f"the event changes `{name}`, which is not {description}"
                    raise InputError(message, formula.location, suggest_name(name, allowed) or hint)
