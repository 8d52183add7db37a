"""A reduced model, in which every definition and fixed value has been substituted.

A symbol in its formulas is `TIME`, `EQUILIBRATING`, a parameter, a state, a discrete state, an
unknown, an input, a lookup, a random effect, or otherwise a data column (including label tests).

The names of these classes and the order of their fields enter `Model.fingerprint`, which seeds the
searches. Changing either changes the random starts.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from enum import StrEnum, auto
from functools import cached_property
from typing import Literal

import sympy
from sympy import Expr, Symbol

from aicsel.core.formula import EQUILIBRATING, TIME, find_symbols

EFFECT_SUFFIX = ".eta"  # of the symbol of a random effect


class FamilyName(StrEnum):
    """The distribution of an observable's noise. `likelihood.families` has the densities."""

    NORMAL = auto()
    LOGNORMAL = auto()
    LAPLACE = auto()
    LOG_LAPLACE = auto()
    STUDENT_T = auto()
    POISSON = auto()
    NEGATIVE_BINOMIAL = auto()
    BINOMIAL = auto()
    BETA_BINOMIAL = auto()

    @property
    def has_log_link(self) -> bool:
        """Whether the noise is added to the logarithm of the prediction, so values are positive."""
        return self in (self.LOGNORMAL, self.LOG_LAPLACE)

    @property
    def is_discrete(self) -> bool:
        """Whether the support is the non-negative integers."""
        return self in (self.POISSON, self.NEGATIVE_BINOMIAL) or self.has_trials

    @property
    def is_additive(self) -> bool:
        """Whether the noise is added to the prediction itself, so the support is the real line."""
        return not (self.has_log_link or self.is_discrete)

    @property
    def is_gaussian(self) -> bool:
        """Whether the noise is normal on the link scale."""
        return self in (self.NORMAL, self.LOGNORMAL)

    @property
    def has_trials(self) -> bool:
        """Whether the prediction is the probability of success in each of `Noise.trials`."""
        return self in (self.BINOMIAL, self.BETA_BINOMIAL)

    @property
    def has_fixed_variance(self) -> bool:
        """Whether the mean determines the variance, so that the data can be overdispersed."""
        return self in (self.POISSON, self.BINOMIAL)


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """An estimated parameter. `positive` is (0, inf), and `real` is (-inf, inf)."""

    name: str
    lower: float
    upper: float
    guess: float | None = None
    per: str | None = None  # a column: one estimate for each of its labels, named `name[label]`
    # True for the undeclared `noise.sd`, `noise.tau` and `noise.white`, with any `.<column>`.
    is_implicit: bool = False

    @cached_property
    def symbol(self) -> Symbol:
        return Symbol(self.name)


@dataclass(frozen=True, kw_only=True)
class Correlation:
    """Two errors of one series correlate by (1 - `white`) exp(-|Δ`axis`| / `tau`).

    A series is one observable in one experiment, with one label in each of the `series` columns.
    """

    tau: Expr  # a parameter's symbol, or a number; infinity gives each series a constant offset
    white: Expr = sympy.S.Zero  # the independent share of the variance: a symbol, or a number
    series: tuple[str, ...] = ()
    axis: Symbol = TIME  # or a numeric column


@dataclass(frozen=True, kw_only=True)
class Noise:
    family: FamilyName = FamilyName.NORMAL
    # Sigma (divided by the square root of any weight), the negative binomial's size, the
    # beta-binomial's precision, or else 1. `pred` has been replaced by the observable's formula.
    scale: Expr = sympy.S.One
    trials: Expr = sympy.S.One  # a formula of columns and fixed lookups
    df: float | None = None  # degrees of freedom of Student's t
    correlation: Correlation | None = None
    # True for `correlation: none` too. It does not change the likelihood.
    is_correlation_stated: bool = field(default=False, compare=False)

    @property
    def formulas(self) -> tuple[Expr, ...]:
        correlation = (self.correlation.tau, self.correlation.white) if self.correlation else ()
        return self.scale, self.trials, *correlation


@dataclass(frozen=True, kw_only=True)
class Observable:
    formula: Expr
    noise: Noise


@dataclass(frozen=True, kw_only=True)
class Unknown:
    """A value defined implicitly: the root of `residual` between `lower` and `upper`."""

    residual: Expr
    lower: Expr
    upper: Expr


@dataclass(frozen=True, kw_only=True)
class Input:
    """A function of time: a formula, or a column of one of the dataset's schedules.

    A measured input is extrapolated as a constant before its first time and after its last.
    """

    formula: Expr | None = None
    schedule: str = ""
    column: str = ""
    is_linear: bool = False  # linear interpolation; otherwise piecewise constant
    is_held: bool = False  # whether samples may lie far outside the times of a linear input


@dataclass(frozen=True, kw_only=True)
class Lookup:
    """A value that depends on a column's label: a number, or an estimated parameter's symbol."""

    column: str
    values: Mapping[str, Expr]


@dataclass(frozen=True, kw_only=True)
class Event:
    """A discontinuous change. Its formulas are evaluated with the values immediately before it.

    Simultaneous events are applied in the model's order. An event at a non-finite time never fires.
    """

    at: Expr | None = None  # the time: a formula of parameters, lookups and columns
    when: Expr | None = None  # instead of `at`: a condition that fires on each rising edge
    initially: bool = False  # whether a `when` that is true at the start fires
    add: Mapping[Symbol, Expr] = field(default_factory=dict)  # increments of states
    set: Mapping[Symbol, Expr] = field(default_factory=dict)  # new states and discrete states
    # The repetition period. Without `count`, it depends only on columns and repeats indefinitely.
    every: Expr | None = None
    count: Expr | None = None  # the number of occurrences: a formula of columns
    # The duration of an infusion. If set, `add` and `over` use only the symbols that `at` may use.
    over: Expr | None = None
    # The event occurs once per row of this schedule, whose columns shadow those of the data.
    schedule: str = ""

    def iter_formulas(self) -> Iterator[Expr]:
        timing = (self.at, self.when, self.every, self.count, self.over)
        yield from (formula for formula in timing if formula is not None)
        yield from (*self.add.values(), *self.set.values())


class EffectDistribution(StrEnum):
    """The distribution of a value among individuals."""

    NORMAL = auto()
    LOGNORMAL = auto()
    LOGIT_NORMAL = auto()


@dataclass(frozen=True, kw_only=True)
class RandomEffect:
    """A value that differs among the groups of `column` by a normal effect with mean 0."""

    column: str
    distribution: EffectDistribution
    median: Expr  # a formula of parameters, lookups and columns
    # The support of a logit-normal distribution.
    lower: Expr = sympy.S.Zero
    upper: Expr = sympy.S.One

    def build_value(self, effect: Expr) -> Expr:
        """Return the value of an individual whose effect is `effect` on the normal scale."""
        match self.distribution:
            case EffectDistribution.NORMAL:
                return self.median + effect
            case EffectDistribution.LOGNORMAL:
                return self.median * sympy.exp(effect)
        # Unlike the logit of the median, this form is finite at both bounds.
        weight = (self.median - self.lower) * sympy.exp(effect)
        return self.lower + (self.upper - self.lower) * weight / (self.upper - self.median + weight)


def to_effect_symbol(name: str) -> Symbol:
    """Return the symbol of the random effect of `name`. No spec can declare it."""
    return Symbol(name + EFFECT_SUFFIX)


@dataclass(frozen=True, kw_only=True)
class Model:
    name: str
    assumptions: Mapping[str, str] = field(default_factory=dict)
    parameters: tuple[Parameter, ...] = ()
    observables: Mapping[str, Observable]
    odes: Mapping[Symbol, Expr] = field(default_factory=dict)
    # Parameters that events change, named `k(t)`. They are constant between events.
    discrete_states: tuple[Symbol, ...] = ()
    # By state and discrete state: formulas of parameters, lookups, columns, unknowns and inputs.
    initial: Mapping[Symbol, Expr] = field(default_factory=dict)
    start: Expr = sympy.S.Zero
    unknowns: Mapping[Symbol, Unknown] = field(default_factory=dict)
    inputs: Mapping[Symbol, Input] = field(default_factory=dict)
    lookups: Mapping[Symbol, Lookup] = field(default_factory=dict)
    events: Mapping[str, Event] = field(default_factory=dict)
    samples: Literal["before", "after"] = "after"  # relative to a simultaneous event
    # Whether to run to a steady state first, with time fixed at `start`. Overrides appear in the
    # formulas as If(EQUILIBRATING, override, default).
    equilibrate: bool = False
    derived: Mapping[str, Expr] = field(default_factory=dict)
    # Names that this model fixes or ties, as numbers or formulas of its parameters. They map
    # this model's optimum to a start for a model in which it is nested.
    fixed: Mapping[str, Expr] = field(default_factory=dict)
    # The formulas have `build_value(to_effect_symbol(name))` in place of each of these names.
    # `core.random_effects` turns such a model into one that can be simulated.
    random: Mapping[str, RandomEffect] = field(default_factory=dict)
    correlated: tuple[tuple[str, ...], ...] = ()  # disjoint blocks of names in `random`

    @property
    def effect_symbols(self) -> list[Symbol]:
        return [to_effect_symbol(name) for name in self.random]

    @property
    def group_column(self) -> str:
        """The column whose labels are the individuals; "" without random effects."""
        return next((effect.column for effect in self.random.values()), "")

    def iter_formulas(self) -> Iterator[Expr]:
        """Yield every formula that the likelihood depends on."""
        yield from (*self.odes.values(), *self.initial.values(), self.start)
        for observable in self.observables.values():
            yield from (observable.formula, *observable.noise.formulas)
        for unknown in self.unknowns.values():
            yield from (unknown.residual, unknown.lower, unknown.upper)
        for model_input in self.inputs.values():
            if model_input.formula is not None:
                yield model_input.formula
        for lookup in self.lookups.values():
            yield from lookup.values.values()
        for event in self.events.values():
            yield from event.iter_formulas()

    @property
    def noise_formulas(self) -> list[Expr]:
        noises = [observable.noise for observable in self.observables.values()]
        return [formula for noise in noises for formula in noise.formulas]

    @cached_property
    def columns(self) -> frozenset[Symbol]:
        """The symbols that take their values from the data or from a schedule."""
        declared = {TIME, EQUILIBRATING, *(parameter.symbol for parameter in self.parameters)}
        declared |= {*self.odes, *self.discrete_states, *self.unknowns, *self.inputs, *self.lookups}
        declared.update(self.effect_symbols)
        return frozenset(find_symbols(*self.iter_formulas(), *self.derived.values()) - declared)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that a fit depends on, which excludes the name and assumptions."""
        names = [entry.name for entry in fields(self) if entry.name not in ("name", "assumptions")]
        return _hash_structure([getattr(self, name) for name in names], {})


def _hash_structure(value: object, cache: dict[sympy.Basic, str]) -> str:
    """Return a Merkle hash that is the same in every process. `cache` memoizes subexpressions."""
    if isinstance(value, sympy.Basic) and value in cache:
        return cache[value]
    if isinstance(value, StrEnum):
        value = value.value
    type_name = type(value).__name__
    children: list[object] | None = None
    if isinstance(value, sympy.Basic):
        children = list(value.args) or None
    elif is_dataclass(value):
        children = [getattr(value, entry.name) for entry in fields(value)]
    elif isinstance(value, Mapping):
        type_name, children = "dict", list(value.items())
    elif isinstance(value, list | tuple):
        children = list(value)
    if children is not None:
        text = ",".join(_hash_structure(child, cache) for child in children)
    else:
        text = value.name if isinstance(value, Symbol) else repr(value)
    digest = hashlib.sha256(f"{type_name}({text})".encode()).hexdigest()[:32]
    if isinstance(value, sympy.Basic):
        cache[value] = digest
    return digest
