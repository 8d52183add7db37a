"""The argument structure that Python passes to the compiled kernel, declared once for both."""

import ctypes
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from typing import Any

from aicsel.simulation.kernel.llvm.builder import INTEGER, POINTER, REAL, IRArray, IRValue


class SolverStatus(IntEnum):
    """The return value of a compiled function. Values above SWITCHED are failures."""

    SUCCESS = 0
    SWITCHED = 1  # `advance` stopped before its target time, just past a switch
    TOO_MANY_STEPS = 2
    DIVERGED = 3
    NO_STEADY_STATE = 4
    UNRESOLVED = 5


STATUS_MESSAGES = {
    SolverStatus.TOO_MANY_STEPS: (
        "the equations take too many steps (very fast oscillation, or a test "
        "that switches back and forth without end)"
    ),
    SolverStatus.DIVERGED: "the solution blows up or becomes undefined",
    SolverStatus.NO_STEADY_STATE: "the system reaches no steady state",
    SolverStatus.UNRESOLVED: "a state stays too small for the integrator to resolve",
}


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """The tolerances and the step limit of the integrator."""

    rtol: float
    # A state's atol is rtol * atol_factor * its peak magnitude, so that its unit does not matter.
    atol_factor: float
    # The weight, in the error norm, of the errors in the differences between lanes.
    sensitivity_weight: float = 0.0
    max_steps: int  # per simulation, in addition to an allowance for each stop
    uses_radau: bool = False  # whether `solve_ivp` runs Radau instead of LSODA
    guards_broad_pulses: bool = True  # see `are_pulses_broad`; it can cost ten times the steps


# The columns of the integer record tables. A slot is an index into the value table.
SIMULATION_FIELDS = (
    "first_stop",
    "end_stop",  # exclusive
    "sample_count",
    # Offsets into `indices` of the slots that the model's functions read.
    "prepare_offset",
    "initialize_offset",
    "switch_offset",
    "equilibration_slot",  # the first slot of its initial steady state, or -1
    "first_result",  # it writes the slots in range(first_result, end_result)
    "end_result",
)
# A stop is a timed event or a sample. "time" is a slot, and "rank" orders simultaneous stops.
# An event's "offset" is into `indices`. A sample has a null "function", and its "offset" is the
# first slot that it writes.
STOP_FIELDS = ("time", "rank", "function", "offset")
# "mode_index" is an index into y. "offset" is relative to the simulation's "switch_offset".
SWITCH_FIELDS = ("mode_index", "function", "offset")
# The addresses are those of `RowTask.slots` and `RowTask.output_indices`.
TASK_FIELDS = ("function", "row_count", "slots_address", "slot_count", "output_indices_address")


class _FieldType(Enum):
    INTEGER = auto()
    REAL = auto()
    FUNCTION = auto()
    INTEGER_ARRAY = auto()
    REAL_ARRAY = auto()
    VECTOR_ARRAY = auto()
    INTEGER_VARIABLE = auto()  # the kernel writes variables during a run
    REAL_VARIABLE = auto()


# Each field is 8 bytes. A tuple of column names declares a record table.
_FIELDS: dict[str, _FieldType | tuple[str, ...]] = {
    "state_count": _FieldType.INTEGER,  # the number of ODE states
    "dynamic_count": _FieldType.INTEGER,  # integrated: one more if the equations use time
    "switch_count": _FieldType.INTEGER,
    "monitor_count": _FieldType.INTEGER,  # the switches, then the formulas that can form a pulse
    "probed_count": _FieldType.INTEGER,  # variables recorded at each sample
    "increment_count": _FieldType.INTEGER,  # see `System.increment_count`
    # Indices into y of SAMPLE_INDEX and RECORD_LINK, which exist only with increments.
    "sample_counter_index": _FieldType.INTEGER,
    "record_link_index": _FieldType.INTEGER,
    "max_steps": _FieldType.INTEGER,
    "simulation_count": _FieldType.INTEGER,
    "timer_count": _FieldType.INTEGER,
    "task_count": _FieldType.INTEGER,
    "output_count": _FieldType.INTEGER,  # formulas per measurement
    "is_batch": _FieldType.INTEGER,  # 1 in a `BatchWorkspace`
    "span_slot": _FieldType.INTEGER,  # the slot of the dataset's time span
    "rtol": _FieldType.REAL,
    "atol_factor": _FieldType.REAL,
    "sensitivity_weight": _FieldType.REAL,
    # The integrator: `steppers`, or a callback into SciPy.
    "advance": _FieldType.FUNCTION,
    # The functions of `step_guard`, which are set only if there are monitors.
    "guard_step": _FieldType.FUNCTION,
    "search_interpolant": _FieldType.FUNCTION,
    # The functions of `dense_output`, which are set only if there are many samples.
    "extend_step": _FieldType.FUNCTION,
    "interpolate_samples": _FieldType.FUNCTION,
    # The model's functions: see `functions.Dynamics` and `sparse.SparseLU`.
    "initialize": _FieldType.FUNCTION,
    "prepare": _FieldType.FUNCTION,
    "compute_rates": _FieldType.FUNCTION,
    "compute_margins": _FieldType.FUNCTION,
    "compute_enclosures": _FieldType.FUNCTION,
    "compute_weights": _FieldType.FUNCTION,
    "build_matrix": _FieldType.FUNCTION,
    "factorize": _FieldType.FUNCTION,
    "solve": _FieldType.FUNCTION,
    "values": _FieldType.VECTOR_ARRAY,  # the value table
    "y": _FieldType.VECTOR_ARRAY,  # in the order of `System.variables`
    "cache": _FieldType.VECTOR_ARRAY,  # subexpressions that are constant between discontinuities
    "target_time": _FieldType.VECTOR_ARRAY,  # one element: the time to integrate to
    "output": _FieldType.VECTOR_ARRAY,  # shape (measurements, formulas)
    "stages": _FieldType.VECTOR_ARRAY,  # shape (stages, integrated states)
    "y_stage": _FieldType.VECTOR_ARRAY,  # the states at the current stage
    "y_next": _FieldType.VECTOR_ARRAY,  # the states at the end of the attempted step
    "dense_coefficients": _FieldType.VECTOR_ARRAY,  # shape (DENSE_ARRAY_COUNT, integrated states)
    "lu_entries": _FieldType.VECTOR_ARRAY,  # the iteration matrix, and then its LU factors
    "switch_margins": _FieldType.VECTOR_ARRAY,  # per switch; negative when its mode must be toggled
    "next_switch_margins": _FieldType.VECTOR_ARRAY,  # the same at the end of the attempted step
    "segments": _FieldType.VECTOR_ARRAY,  # shape (integrated states, SEGMENT_SIZE)
    "enclosures": _FieldType.VECTOR_ARRAY,  # shape (monitors, ENCLOSURE_SIZE)
    "interpolant": _FieldType.REAL_ARRAY,  # shape (integrated states, INTERPOLANT_SIZE)
    "indices": _FieldType.INTEGER_ARRAY,  # the slots of all function calls, concatenated
    "stop_order": _FieldType.INTEGER_ARRAY,  # stop indices, sorted by time within each simulation
    "is_active": _FieldType.INTEGER_ARRAY,  # per simulation; 0 reuses lane 0 of the previous run
    "probed_indices": _FieldType.INTEGER_ARRAY,  # the indices into y that a sample records
    "is_non_negative": _FieldType.INTEGER_ARRAY,  # per state; 1 if it is proved non-negative
    "atol_scales": _FieldType.REAL_ARRAY,  # per state: see `System.atol_scales`
    "peak_magnitudes": _FieldType.REAL_ARRAY,  # per state: the largest magnitude so far
    "scale_floors": _FieldType.REAL_ARRAY,  # per state: the minimum scale for its atol
    "lower_bounds": _FieldType.REAL_ARRAY,  # per state: the lower bound, 0 or -inf
    "y_previous": _FieldType.REAL_ARRAY,  # per state: the last iterate of the steady-state search
    "simulations": SIMULATION_FIELDS,
    "stops": STOP_FIELDS,
    "switches": SWITCH_FIELDS,
    "timers": TASK_FIELDS,  # compute the stop times that depend on parameters
    "tasks": TASK_FIELDS,  # compute the formulas of the measurements
    # The position of the next stop in the sorted order, or -1 in a steady-state search. `advance`
    # may record samples and move past them. It then also updates "target_time".
    "stop_position": _FieldType.INTEGER_VARIABLE,
    "end_stop": _FieldType.INTEGER_VARIABLE,  # of the current simulation
    "needs_restart": _FieldType.INTEGER_VARIABLE,  # 1 if y has jumped since the last step
    "stiffness_count": _FieldType.INTEGER_VARIABLE,  # consecutive positive stiffness tests
    "remaining_steps": _FieldType.INTEGER_VARIABLE,
    "peak_step_count": _FieldType.INTEGER_VARIABLE,  # the largest step count of any simulation
    "step_size": _FieldType.REAL_VARIABLE,  # proposed for the next step; 0 if there is none yet
}
_FIELD_BYTES = 8
_REAL_TYPES = (_FieldType.REAL, _FieldType.REAL_VARIABLE)


class KernelArguments(ctypes.Structure):
    """The structure as Python sees it. Arrays and functions are integer addresses."""

    __slots__ = ()  # or else a misspelled field would be accepted, and the real one left at 0
    _fields_ = tuple(
        (name, ctypes.c_double if field_type in _REAL_TYPES else ctypes.c_int64)
        for name, field_type in _FIELDS.items()
    )


class IRArguments:
    """The structure as one generated function sees it, with an attribute for each field.

    A field is loaded once, in the function's entry block. Variables are `IRArray`s instead, to be
    loaded and stored explicitly.
    """

    def __init__(self, pointer: IRValue) -> None:
        self.pointer = pointer

    def __getattr__(self, name: str) -> Any:
        with self.pointer.builder.insert_at_entry():
            field = self._load_field(name)
        setattr(self, name, field)
        return field

    def _load_field(self, name: str) -> IRValue | IRArray | IRRecords:
        field_index = getattr(KernelArguments, name).offset // _FIELD_BYTES
        address = (IRArray(self.pointer, INTEGER) + field_index).pointer
        field_type = _FIELDS[name]
        match field_type:
            case _FieldType.INTEGER_VARIABLE:
                return IRArray(address, INTEGER)
            case _FieldType.REAL_VARIABLE:
                return IRArray(address, REAL)
            case _FieldType.INTEGER:
                return IRArray(address, INTEGER).load()
            case _FieldType.REAL:
                return IRArray(address, REAL).load()
        pointer = IRArray(address, POINTER).load()
        match field_type:
            case _FieldType.INTEGER_ARRAY:
                return IRArray(pointer, INTEGER)
            case _FieldType.REAL_ARRAY:
                return IRArray(pointer, REAL)
            case _FieldType.VECTOR_ARRAY:
                return IRArray(pointer, pointer.builder.vector_type)
            case tuple():
                return IRRecords(IRArray(pointer, INTEGER), field_type)
        return pointer


@dataclass(frozen=True)
class IRRecords:
    """A pointer to records of integers. `records[i].name` loads the column `name` of row i."""

    cells: IRArray
    columns: tuple[str, ...]

    def __getitem__(self, row: IRValue) -> IRRecords:
        return IRRecords(self.cells + row * len(self.columns), self.columns)

    def __getattr__(self, column: str) -> IRValue:
        cell = self.cells[self.columns.index(column)]
        is_address = column == "function" or column.endswith("_address")
        return cell.cast_type("inttoptr", POINTER) if is_address else cell
