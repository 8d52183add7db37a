"""The memory layout of a simulation plan: constant tables, and the shapes of mutable buffers.

Dictionary keys in this module are field names of `KernelArguments`.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from sympy import Symbol

from aicsel.core.dataset import Floats, Integers
from aicsel.simulation.hybrid import RECORD_LINK, SAMPLE_INDEX, ZERO
from aicsel.simulation.kernel.arguments import (
    SIMULATION_FIELDS,
    STOP_FIELDS,
    SWITCH_FIELDS,
    TASK_FIELDS,
)
from aicsel.simulation.kernel.dense_output import (
    DENSE_ARRAY_COUNT,
    MIN_DENSE_SAMPLES,
    MIN_SAMPLED_STATES,
    compile_dense_output,
)
from aicsel.simulation.kernel.enclosures import ENCLOSURE_SIZE, SEGMENT_SIZE
from aicsel.simulation.kernel.functions import Dynamics
from aicsel.simulation.kernel.llvm.compiler import Library, compile_ir
from aicsel.simulation.kernel.step_guard import (
    INTERPOLANT_SIZE,
    compile_step_guard,
)
from aicsel.simulation.kernel.steppers import STAGE_COUNT
from aicsel.simulation.plan import RowTask, SimulationPlan

FLOAT_BYTES = 8
# Buffers start on a 64-byte cache line, so that no vector load straddles two lines.
CACHE_LINE_FLOATS = 8

type Shape = tuple[int, ...]


class BufferLayout:
    """The positions of named float arrays in one allocation, which keeps workspaces cheap."""

    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self._shapes = frozendict(shapes)
        self._slices: dict[str, slice] = {}
        self._total_size = 0
        for name, shape in shapes.items():
            size = int(np.prod(shape))
            self._slices[name] = slice(self._total_size, self._total_size + size)
            self._total_size += size + -size % CACHE_LINE_FLOATS

    def allocate_memory(self) -> Floats:
        """Return aligned, zeroed memory for all the buffers."""
        memory = np.zeros(self._total_size + CACHE_LINE_FLOATS)
        padding = -(memory.ctypes.data // FLOAT_BYTES) % CACHE_LINE_FLOATS
        return memory[padding:]

    def get_buffer(self, memory: Floats, name: str) -> Floats:
        return memory[self._slices[name]].reshape(self._shapes[name])

    def get_buffers(self, memory: Floats) -> dict[str, Floats]:
        return {name: self.get_buffer(memory, name) for name in self._slices}

    def compute_addresses(self, memory: Floats) -> dict[str, int]:
        base = memory.ctypes.data
        return {name: base + FLOAT_BYTES * span.start for name, span in self._slices.items()}


class CompiledPlan:
    """The machine code and constant tables of a `SimulationPlan`. Immutable.

    `fields` holds the constant arguments of the kernel: counts, and the addresses of functions
    and of `tables`. The addresses are valid while this object is alive.
    """

    def __init__(self, plan: SimulationPlan, non_negative: frozenset[Symbol]) -> None:
        dynamics, system = plan.dynamics, plan.dynamics.system
        self._plan = plan  # owns the arrays that the table of timers points to
        self._library = library = compile_ir(str(dynamics.builder))
        self.conservation_laws = dynamics.conservation_laws
        self.coarse_monitor_count = dynamics.coarse_monitor_count
        self.buffer_shapes = _list_buffer_shapes(dynamics)

        probed_indices = [dynamics.variable_indices[variable] for variable in plan.probed_variables]
        self.tables = _build_stop_tables(plan, library) | {
            "switches": _build_switch_table(dynamics, library),
            "timers": build_task_table(plan.timers, library),
            "probed_indices": np.array(probed_indices, dtype=np.int64),
            "is_non_negative": _mark_guarded_variables(dynamics, non_negative),
            "atol_scales": np.array([system.atol_scales.get(s, 1.0) for s in system.variables]),
        }
        self.fields = {
            "state_count": dynamics.state_count,
            "dynamic_count": dynamics.dynamic_count,
            "span_slot": plan.span_slot,
            "switch_count": len(dynamics.switch_handlers),
            "monitor_count": dynamics.monitor_count,
            "probed_count": len(plan.probed_variables),
            "increment_count": system.increment_count,
            "sample_counter_index": dynamics.variable_indices.get(SAMPLE_INDEX, -1),
            "record_link_index": dynamics.variable_indices.get(RECORD_LINK, -1),
            "simulation_count": len(plan.simulations),
            "timer_count": len(plan.timers),
            "initialize": library[dynamics.initialize.name],
            "prepare": library[dynamics.prepare.name],
        }
        self.fields |= {
            name: library[name] for name in ("compute_rates", "compute_margins", "compute_weights")
        }
        self.fields |= {name: table.ctypes.data for name, table in self.tables.items()}
        if dynamics.monitor_count:
            guard = compile_step_guard(dynamics.builder.width)
            self.fields |= {name: guard[name] for name in ("guard_step", "search_interpolant")}
            self.fields["compute_enclosures"] = library["compute_enclosures"]
        if lu := dynamics.lu:
            self.fields |= {name: lu.library[name] for name in ("factorize", "solve")}
            self.fields["build_matrix"] = library["build_matrix"]
        if _needs_dense_output(plan):
            dense = compile_dense_output(dynamics.builder.width)
            self.fields |= {name: dense[name] for name in ("extend_step", "interpolate_samples")}


def _needs_dense_output(plan: SimulationPlan) -> bool:
    dynamics = plan.dynamics
    sample_counts = [len(simulation.samples) for simulation in plan.simulations]
    return (
        dynamics.lu is not None
        and not dynamics.system.increment_count  # increments are reset at each sample
        and max(sample_counts) >= MIN_DENSE_SAMPLES
        and sum(sample_counts) * dynamics.state_count >= MIN_SAMPLED_STATES
    )


def build_task_table(tasks: Sequence[RowTask], library: Library) -> Integers:
    """Return one row per task. It holds addresses of the tasks' arrays, which must outlive it."""
    rows = []
    for task in tasks:
        row_count, slot_count = task.slots.shape
        function = library[task.function.name]
        slots, outputs = task.slots.ctypes.data, task.output_indices.ctypes.data
        rows.append((function, row_count, slots, slot_count, outputs))
    return _build_table(rows, TASK_FIELDS)


def _build_table(rows: Sequence[Sequence[int]], columns: tuple[str, ...]) -> Integers:
    return np.array(rows, dtype=np.int64).reshape(-1, len(columns))


def _build_stop_tables(plan: SimulationPlan, library: Library) -> dict[str, Integers]:
    """Return the tables of simulations and of stops, and the slot indices that they refer to."""
    constants = plan.values.entries
    event_functions = [library[function.name] for function in plan.dynamics.timed_events]
    slot_indices: list[int] = []

    def append_slots(slots: tuple[int, ...] | Integers) -> int:
        slot_indices.extend(slots)
        return len(slot_indices) - len(slots)

    simulation_rows = []
    stop_rows: list[tuple[int, ...]] = []
    for simulation in plan.simulations:
        stops = [
            (time_slot, rank, event_functions[event_index], append_slots(slots))
            for time_slot, rank, event_index, slots in simulation.events
        ]
        for (time_slot, rank), record in simulation.samples.items():
            stops.append(
                (time_slot, rank, 0, simulation.first_record + record * len(plan.probed_variables))
            )
        # Presorting by the constant times leaves the driver's insertion sort little to move.
        # `max` maps the NaN of an estimated time to -inf.
        stops.sort(key=lambda stop: (max(-np.inf, constants[stop[0]]), stop[1]))
        simulation_rows.append(
            (
                len(stop_rows),
                len(stop_rows) + len(stops),
                len(simulation.samples),
                *map(append_slots, simulation.slots),
                simulation.equilibration_slot,
                simulation.first_result,
                simulation.end_result,
            )
        )
        stop_rows += stops
    return {
        "indices": np.array(slot_indices, dtype=np.int64),
        "simulations": _build_table(simulation_rows, SIMULATION_FIELDS),
        "stops": _build_table(stop_rows, STOP_FIELDS),
    }


def _build_switch_table(dynamics: Dynamics, library: Library) -> Integers:
    rows, first_slot = [], 0
    for switch, handler in zip(dynamics.system.switches, dynamics.switch_handlers, strict=True):
        rows.append((dynamics.variable_indices[switch.mode], library[handler.name], first_slot))
        first_slot += len(handler.slot_keys)
    return _build_table(rows, SWITCH_FIELDS)


def _mark_guarded_variables(dynamics: Dynamics, non_negative: frozenset[Symbol]) -> Integers:
    """Return 1 for each variable that the integrator clips at 0.

    A variable that triggers a switch at 0 is not clipped, so that every lane can cross 0.
    """
    levels = [switch.level for switch in dynamics.system.switches]
    is_guarded = [
        variable in non_negative and all(level.xreplace({variable: ZERO}) != 0 for level in levels)
        for variable in dynamics.system.variables
    ]
    return np.array(is_guarded, dtype=np.int64)


def _list_buffer_shapes(dynamics: Dynamics) -> dict[str, Shape]:
    vector_size = dynamics.state_count + 1  # the states, then the time
    row_counts = {
        "y": len(dynamics.variable_indices),
        "cache": len(dynamics.cache_indices),
        "target_time": 1,
        "stages": STAGE_COUNT * vector_size,
        "y_stage": vector_size,
        "y_next": vector_size,
        "dense_coefficients": DENSE_ARRAY_COUNT * vector_size,
        "lu_entries": 1 + len(dynamics.lu.entry_indices) if dynamics.lu else 0,
        "switch_margins": len(dynamics.switch_handlers),
        "next_switch_margins": len(dynamics.switch_handlers),
        "segments": SEGMENT_SIZE * vector_size,
        "enclosures": ENCLOSURE_SIZE * dynamics.monitor_count,
    }
    width = dynamics.builder.width
    shapes: dict[str, Shape] = {name: (count, width) for name, count in row_counts.items()}
    shapes["interpolant"] = (vector_size, INTERPOLANT_SIZE)
    return shapes | dict.fromkeys(
        ("peak_magnitudes", "scale_floors", "lower_bounds", "y_previous"), (vector_size,)
    )
