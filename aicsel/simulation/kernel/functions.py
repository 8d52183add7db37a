"""The generated functions of one model, which the driver and the steppers call through pointers.

A function reads its inputs (parameters, columns, numbers and sampled states) from slots of the
value table, through an array of indices. So one function serves every experiment and every row.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from sympy import Expr, Symbol

from aicsel.core.formula import EQUILIBRATING, TIME
from aicsel.core.model import Unknown
from aicsel.core.signs import NOT_NEGATIVE
from aicsel.simulation.hybrid import Assignments, Increment, Switch, System
from aicsel.simulation.kernel.emit import NodeEmitter
from aicsel.simulation.kernel.enclosures import emit_enclosure_function
from aicsel.simulation.kernel.graph import ExpressionGraph, Node, NodeKind
from aicsel.simulation.kernel.llvm.builder import INTEGER, POINTER, IRArray, IRBuilder, IRValue
from aicsel.simulation.kernel.records import RecordRange, emit_record_sum
from aicsel.simulation.kernel.sparse import SparseLU, compile_sparse_lu
from aicsel.simulation.kernel.translation import GraphTranslator
from aicsel.simulation.pulses import are_pulses_broad, find_pulse_formulas
from aicsel.simulation.structure import find_conservation_laws

# Added to or subtracted from a switch's level, to decide its mode at a level of exactly 0.
SWITCH_LEVEL_BIAS = 1e-300
# A collection has few distinct sets of observables, and its models share them.
MAX_CACHED_ROW_MODULES = 16


class Probe(NamedTuple):
    """The value of a simulated variable at `time`, which is a formula of the data row."""

    time: Expr
    variable: Symbol


@dataclass(frozen=True)
class KernelFunction:
    """A generated function of (values, indices, y, output)."""

    name: str
    # What it expects at `values[indices[i]]`, for each i: a Symbol, a float or a Probe.
    slot_keys: tuple[Hashable, ...]


class FunctionEmitter:
    """Emits `KernelFunction`s into one module."""

    def __init__(self, width: int) -> None:
        self.builder = IRBuilder(width)
        self.graph = ExpressionGraph()
        self._function_count = 0

    def emit_function(self, results: Mapping[int, Node]) -> KernelFunction:
        """Emit a function that sets `output[i] = results[i]`. `output` may alias y."""
        self._function_count += 1
        name, builder = f"function{self._function_count}", self.builder
        slot_positions: dict[Hashable, int] = {}
        with builder.define_function(name, POINTER, POINTER, POINTER, POINTER) as pointers:
            values, y, output = (IRArray(pointers[i], builder.vector_type) for i in (0, 2, 3))
            indices = IRArray(pointers[1], INTEGER)

            def locate_slot(key: Hashable) -> IRValue:
                return indices[slot_positions.setdefault(key, len(slot_positions))]

            def load_node(node: Node) -> IRValue | None:
                if isinstance(node.key, RecordRange):
                    return emit_record_sum(node.key, values, lambda *key: locate_slot(Probe(*key)))
                if node.kind is NodeKind.SLOT:
                    return values[locate_slot(node.key)]
                return y[node.key] if node.kind in (NodeKind.STATE, NodeKind.DISCRETE) else None

            emitter = NodeEmitter(builder, self.graph, load_node)
            # Because of the aliasing, all results are computed before any is stored.
            computed = {index: emitter.emit_node(node) for index, node in results.items()}
            for index, value in computed.items():
                output[index] = value
        return KernelFunction(name, tuple(slot_positions))

    def emit_row_function(
        self, formulas: Sequence[Expr], unknowns: Mapping[Symbol, Unknown], probed: Set[Symbol]
    ) -> KernelFunction:
        """Emit `formulas` of one data row. The `probed` symbols are sampled from a simulation."""

        def create_translator(time: Expr) -> GraphTranslator:
            def resolve_symbol(symbol: Symbol) -> Node:
                if symbol == EQUILIBRATING:
                    return self.graph.zero
                if symbol == TIME and time != TIME:
                    return row_translator.translate_formula(time)
                key = Probe(time, symbol) if symbol in probed else symbol
                return self.graph.intern_leaf(NodeKind.SLOT, key)

            def resolve_at(call: Expr) -> Node:
                if isinstance(call, Increment):
                    start, end = (limit.xreplace({TIME: time}) for limit in call.args[1:])
                    records = RecordRange(call.args[0], start, end)
                    return self.graph.intern_leaf(NodeKind.SLOT, records)
                formula, other_time = call.args
                translator = create_translator(other_time.xreplace({TIME: time}))
                return translator.translate_formula(formula)

            return GraphTranslator(self.graph, resolve_symbol, unknowns, resolve_at)

        row_translator = create_translator(TIME)
        return self.emit_function(dict(enumerate(map(row_translator.translate_formula, formulas))))


@lru_cache(maxsize=MAX_CACHED_ROW_MODULES)
def emit_row_functions(
    groups: tuple[tuple[Expr, ...], ...],
    unknowns: tuple[tuple[Symbol, Unknown], ...],
    probed: frozenset[Symbol],
    width: int,
) -> tuple[str, list[KernelFunction]]:
    """Return the IR of a module with one function per group of formulas, and those functions."""
    emitter = FunctionEmitter(width)
    functions = [emitter.emit_row_function(formulas, dict(unknowns), probed) for formulas in groups]
    return str(emitter.builder), functions


class Dynamics(FunctionEmitter):
    """The functions of a `System`. With `stiff`, they include those that Rodas5P needs.

    The functions that run in every step take (y, cache, output). They read only the states and
    the cache of constant subexpressions, which `prepare` fills after each discontinuity.
    """

    def __init__(
        self, system: System, non_negative: frozenset[Symbol], width: int, supports_stiff: bool
    ) -> None:
        super().__init__(width)
        self.system = system
        self.variable_indices = {variable: i for i, variable in enumerate(system.variables)}
        self.state_count = len(system.rates)
        self.cache_indices: dict[Node, int] = {}  # the index of each constant subexpression
        self.conservation_laws = find_conservation_laws(system)
        self._translate = GraphTranslator(
            self.graph,
            self._resolve_symbol,
            system.unknowns,
            known_signs=dict.fromkeys(non_negative, NOT_NEGATIVE),
        ).translate_formula

        rates = [self._translate(rate) for rate in system.rates.values()]
        margins = [self._build_margin(switch) for switch in system.switches]
        # If the equations use time, it becomes a state with rate 1, so the Jacobian includes df/dt.
        time = self._resolve_symbol(TIME)
        if not rates or any(time in node.variables for node in (*rates, *margins)):
            rates.append(self.graph.one)
        self.dynamic_count = len(rates)
        self._emit_nodes("compute_rates", rates)
        self._emit_nodes("compute_margins", margins)
        pulse_formulas = find_pulse_formulas(system)
        pulses = dict.fromkeys(map(self._translate, pulse_formulas))
        monitors = [*margins, *(pulse for pulse in pulses if pulse.variables)]
        self.monitor_count = len(monitors)
        self.coarse_monitor_count = len(
            margins if are_pulses_broad(system, pulse_formulas) else monitors
        )
        emit_enclosure_function(self.builder, self.graph, monitors, self._load_cached)
        self._emit_conservation_weights()
        self.lu = self._emit_iteration_matrix(rates) if supports_stiff else None

        # The cache is complete only once all the functions that read it have been emitted.
        self.prepare = self.emit_function(
            {index: node for node, index in self.cache_indices.items()}
        )
        self.initialize = self._emit_initialization()
        self.timed_events = [
            self._emit_assignments(event.assignments, self._translate)
            for event in system.timed_events
        ]
        self.switch_handlers = [
            self._emit_assignments(switch.assignments, self._translate)
            for switch in system.switches
        ]

    def _resolve_symbol(self, symbol: Symbol) -> Node:
        if symbol not in self.variable_indices:
            return self.graph.intern_leaf(NodeKind.SLOT, symbol)
        index = self.variable_indices[symbol]
        is_continuous = index <= self.state_count  # the states, and then time
        return self.graph.intern_leaf(NodeKind.STATE if is_continuous else NodeKind.DISCRETE, index)

    def _emit_initialization(self) -> KernelFunction:
        initial_values = self.system.initial_values

        def resolve_symbol(symbol: Symbol) -> Node:
            if symbol in self.variable_indices:
                return translator.translate_formula(initial_values[symbol])
            return self._resolve_symbol(symbol)

        translator = GraphTranslator(self.graph, resolve_symbol, self.system.unknowns)
        return self._emit_assignments(initial_values, translator.translate_formula)

    def _emit_assignments(
        self, assignments: Assignments, translate: Callable[[Expr], Node]
    ) -> KernelFunction:
        indices = self.variable_indices
        return self.emit_function(
            {indices[variable]: translate(value) for variable, value in assignments.items()}
        )

    @contextmanager
    def _define_step_function(
        self, name: str
    ) -> Iterator[tuple[Callable[[Node], IRValue], IRArray]]:
        """Define a function of (y, cache, output). Yield its node emitter, and `output`."""
        builder = self.builder
        with builder.define_function(name, POINTER, POINTER, POINTER) as pointers:
            y, cache, output = (IRArray(pointer, builder.vector_type) for pointer in pointers)

            def load_node(node: Node) -> IRValue | None:
                if not node.variables:
                    return self._load_cached(cache, node)
                return y[node.key] if node.kind is NodeKind.STATE else None

            yield NodeEmitter(builder, self.graph, load_node).emit_node, output

    def _emit_nodes(self, function_name: str, nodes: list[Node]) -> None:
        with self._define_step_function(function_name) as (emit_node, output):
            for i, node in enumerate(nodes):
                output[i] = emit_node(node)

    def _build_margin(self, switch: Switch) -> Node:
        """Return the switch's level, signed so that it is negative when the mode must toggle."""
        graph, level = self.graph, self._translate(switch.level)
        bias = -SWITCH_LEVEL_BIAS if switch.is_strict else SWITCH_LEVEL_BIAS
        biased = graph.build_sum(level, graph.intern_leaf(NodeKind.NUMBER, bias))
        mode = self._resolve_symbol(switch.mode)
        return graph.build_conditional(mode, biased, graph.build_negation(biased))

    def _load_cached(self, cache: IRArray, node: Node) -> IRValue:
        return cache[self.cache_indices.setdefault(node, len(self.cache_indices))]

    def _emit_conservation_weights(self) -> None:
        """Output the weights of all the conservation laws, concatenated."""
        weights = [weight for law in self.conservation_laws.values() for weight in law.values()]
        with self._define_step_function("compute_weights") as (emit_node, output):
            for i, weight in enumerate(weights):
                output[i] = emit_node(self._translate(weight))

    def _emit_iteration_matrix(self, rates: list[Node]) -> SparseLU | None:
        """Output I - sJ in the layout of the returned solver. The caller puts s in `output[0]`.

        If the step is far longer than the fastest reaction, a conservation law makes this matrix
        singular to working precision. So each law replaces the row of its dependent state.
        Return None if the matrix is too large and too dense to compile.
        """
        laws = self.conservation_laws
        jacobian = {
            (i, state.key): (rate, state)
            for i, rate in enumerate(rates)
            if i not in laws
            for state in sorted(rate.variables, key=lambda leaf: leaf.key)
        }
        pattern = frozenset([*jacobian, *((i, j) for i, law in laws.items() for j in law)])
        lu = compile_sparse_lu(len(rates), pattern, frozenset(laws), self.builder.width)
        if lu is None:
            return None
        with self._define_step_function("build_matrix") as (emit_node, output):
            scale = output[0]
            for (i, j), index in lu.entry_indices.items():
                if (i, j) in jacobian:
                    derivative = self.graph.build_derivative(*jacobian[i, j])
                    output[index] = float(i == j) - scale * emit_node(derivative)
                elif j in laws.get(i, ()):
                    output[index] = emit_node(self._translate(laws[i][j]))
                else:
                    output[index] = float(i == j)
        return lu
