"""Model reduction: constant propagation, dead-code elimination and a canonical form."""

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from sympy import Expr, S, Symbol

from aicsel.core.arithmetic import hash_formula, substitute_symbols
from aicsel.core.formula import EQUILIBRATING, At, find_symbols, iter_subexpressions
from aicsel.core.model import Event, Model, to_effect_symbol
from aicsel.core.signs import NOT_NEGATIVE, Signs, infer_signs

type Substitution = Callable[[Expr], Expr]
type DependencyGraph = dict[Symbol, list[Expr]]  # symbol -> the formulas that determine it


def propagate_constants(model: Model) -> tuple[Model, Substitution]:
    """Remove states that remain zero and discrete states that keep their initial value.

    Also return the substitution of those constants, for use on other formulas. The analysis is
    optimistic: every candidate is assumed constant until one of its increments is nonzero
    (Wegman & Zadeck 1991, ACM Transactions on Programming Languages and Systems 13, 181-210).
    """
    constants = {symbol: S.Zero for symbol, input_ in model.inputs.items() if input_.formula == 0}
    if not model.odes:
        constants[EQUILIBRATING] = S.Zero
    candidates = {state: model.initial[state] for state in model.discrete_states}
    for state in model.odes:
        if substitute_symbols(model.initial[state], dict(constants)) == 0:
            candidates[state] = S.Zero

    increments = _collect_increments(model)
    dependents: dict[Symbol, list[Symbol]] = defaultdict(list)
    for state in candidates:
        for symbol in find_symbols(*increments[state]):
            dependents[symbol].append(state)

    worklist = list(candidates)
    while worklist:
        state = worklist.pop()
        if state not in candidates:
            continue
        substitution = _create_substitution(constants | candidates, model)
        if any(substitution(increment) != 0 for increment in increments[state]):
            del candidates[state]
            worklist += dependents[state]

    substitution = _create_substitution(constants | candidates, model)
    return apply_substitution(model, substitution, set(candidates)), substitution


def _collect_increments(model: Model) -> dict[Symbol, list[Expr]]:
    """For each state, return the formulas that are all zero if it is constant."""
    increments = {state: [rate] for state, rate in model.odes.items()}
    increments |= {state: [] for state in model.discrete_states}
    for event in filter(_can_occur, model.events.values()):
        for state, amount in event.add.items():
            increments[state].append(amount)
        for state, value in event.set.items():
            increments[state].append(value if state in model.odes else value - model.initial[state])
    return increments


def _create_substitution(constants: dict[Symbol, Expr], model: Model) -> Substitution:
    replacements: dict[Expr, Expr] = dict(constants)

    def substitute_constants(formula: Expr) -> Expr:
        result = substitute_symbols(formula, replacements)
        # SymPy leaves 0^n unevaluated, which would keep the Hill term of an absent species.
        powers = [node for node in iter_subexpressions(result) if node.is_Pow and node.base == 0]
        if not powers:
            return result
        signs: dict[Expr, Signs] = {
            parameter.symbol: NOT_NEGATIVE for parameter in model.parameters if parameter.lower >= 0
        }
        zeros = {power: S.Zero for power in powers if -1 not in infer_signs(power.exp, signs)}
        return substitute_symbols(result, zeros)

    return substitute_constants


def _can_occur(event: Event) -> bool:
    return event.at is not S.Infinity and event.when != 0 and event.count != 0


def apply_substitution(
    model: Model, substitution: Substitution, removed: Container[Symbol] = ()
) -> Model:
    """Apply `substitution` to the formulas of `model`, and drop the `removed` states."""

    def map_fields(record: Any, *names: str) -> Any:
        formulas = {name: getattr(record, name) for name in names}
        changes = {
            name: substitution(formula) for name, formula in formulas.items() if formula is not None
        }
        return replace(record, **changes)

    def map_states(formulas: Mapping[Symbol, Expr]) -> dict[Symbol, Expr]:
        return {
            state: substitution(formula)
            for state, formula in formulas.items()
            if state not in removed
        }

    events = {
        name: replace(
            map_fields(event, "at", "when", "every", "count", "over"),
            add={state: amount for state, amount in map_states(event.add).items() if amount != 0},
            set=map_states(event.set),
        )
        for name, event in model.events.items()
    }
    observables = {
        name: replace(
            map_fields(observable, "formula"), noise=map_fields(observable.noise, "scale", "trials")
        )
        for name, observable in model.observables.items()
    }
    return replace(
        model,
        observables=observables,
        odes=map_states(model.odes),
        discrete_states=tuple(state for state in model.discrete_states if state not in removed),
        initial=map_states(model.initial),
        unknowns={
            symbol: map_fields(unknown, "residual", "lower", "upper")
            for symbol, unknown in model.unknowns.items()
        },
        inputs={symbol: map_fields(input_, "formula") for symbol, input_ in model.inputs.items()},
        events={name: event for name, event in events.items() if _can_occur(event)},
    )


def build_dependency_graph(model: Model, *, include_dynamics: bool) -> DependencyGraph:
    """Map unknowns, inputs and lookups to the formulas that determine them at one instant.

    With `include_dynamics`, also map states to their initial values, rates and events.
    """
    graph = {
        symbol: [unknown.residual, unknown.lower, unknown.upper]
        for symbol, unknown in model.unknowns.items()
    }
    for symbol, input_ in model.inputs.items():
        if input_.formula is not None:
            graph[symbol] = [input_.formula]
    graph |= {symbol: list(lookup.values.values()) for symbol, lookup in model.lookups.items()}
    if include_dynamics:
        graph |= {state: [value, model.start] for state, value in model.initial.items()}
        for state, rate in model.odes.items():
            graph[state].append(rate)
        for event in model.events.values():
            timing = list(replace(event, add={}, set={}).iter_formulas())
            for state, value in (*event.add.items(), *event.set.items()):
                graph[state] += [value, *timing]
    return graph


def find_reachable_symbols(formulas: Iterable[Expr], graph: DependencyGraph) -> set[Symbol]:
    """Return the symbols that `formulas` depend on, directly or through `graph`."""
    visited: set[Expr] = set()
    stack = list(formulas)
    while stack:
        node = stack.pop()
        if node not in visited:
            visited.add(node)
            stack += graph.get(node, ()) if node.is_Symbol else node.args
    return {node for node in visited if node.is_Symbol}


def find_at_calls(*formulas: Expr) -> list[Expr]:
    """Return the calls of `at(formula, time)`."""
    return [node for node in iter_subexpressions(*formulas) if isinstance(node, At)]


def list_observed_formulas(model: Model) -> list[Expr]:
    """Return the prediction and the noise's formulas of each observable."""
    return [
        formula
        for observable in model.observables.values()
        for formula in (observable.formula, *observable.noise.formulas)
    ]


def prune_model(model: Model) -> Model:
    """Remove everything that no observable or derived value depends on."""
    roots = [*list_observed_formulas(model), *model.derived.values()]
    live = find_reachable_symbols(roots, build_dependency_graph(model, include_dynamics=True))

    def select_live[T](by_symbol: Mapping[Symbol, T]) -> dict[Symbol, T]:
        return {symbol: value for symbol, value in by_symbol.items() if symbol in live}

    events = {}
    for name, event in model.events.items():
        additions, assignments = select_live(event.add), select_live(event.set)
        if additions or assignments:
            duration = event.over if additions else None
            events[name] = replace(event, add=additions, set=assignments, over=duration)
    odes, initial = select_live(model.odes), select_live(model.initial)
    random = {
        name: effect for name, effect in model.random.items() if to_effect_symbol(name) in live
    }
    blocks = (tuple(name for name in block if name in random) for block in model.correlated)
    pruned = replace(
        model,
        parameters=tuple(parameter for parameter in model.parameters if parameter.symbol in live),
        odes=odes,
        discrete_states=tuple(state for state in model.discrete_states if state in live),
        initial=initial,
        start=model.start if initial else S.Zero,
        unknowns=select_live(model.unknowns),
        inputs=select_live(model.inputs),
        lookups=select_live(model.lookups),
        events=events,
        samples=model.samples if events else "after",
        equilibrate=model.equilibrate and bool(odes),
        random=random,
        correlated=tuple(block for block in blocks if len(block) > 1),
    )
    if EQUILIBRATING in live and not pruned.equilibrate:
        return prune_model(propagate_constants(pruned)[0])
    return pruned


def canonicalize_model(model: Model, uniform_columns: Container[str | None] = ()) -> Hashable:
    """Return a key that is equal for duplicate models.

    It ignores the order of declarations, guesses, derived values and event names. It also ignores
    `per` for `uniform_columns`, which have a single label in each dataset.
    """
    if model.derived:
        model = prune_model(replace(model, derived={}))
    parameters = frozenset(
        replace(
            parameter, guess=None, per=None if parameter.per in uniform_columns else parameter.per
        )
        for parameter in model.parameters
    )
    events = tuple(map(_to_hashable, model.events.values()))
    blocks = frozenset(map(frozenset, model.correlated))
    equations = replace(model, name="", assumptions={}, fixed={}, parameters=(), events={})
    equations = replace(equations, discrete_states=(), correlated=())
    return parameters, events, blocks, _to_hashable(equations)


def _to_hashable(value: Any) -> Hashable:
    if isinstance(value, Mapping):
        return frozenset((key, _to_hashable(item)) for key, item in value.items())
    if is_dataclass(value):
        return tuple(
            _to_hashable(getattr(value, field.name)) for field in fields(value) if field.compare
        )
    return hash_formula(value) if isinstance(value, Expr) else value
