"""The compiled entry point `run`: every simulation of a plan, then every measurement's formulas.

The driver handles events, switches, steady states and sampling. It leaves integration between
discontinuities to `args.advance`, which is `steppers` or a callback into `solve_ivp`.

The Python functions here emit IR; they do not simulate. In y, time follows the states.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from aicsel.simulation.kernel.arguments import IRArguments, IRRecords, SolverStatus
from aicsel.simulation.kernel.llvm.builder import (
    INTEGER,
    POINTER,
    REAL,
    IRArray,
    IRBuilder,
    IRValue,
)
from aicsel.simulation.kernel.llvm.compiler import Library, hold_compiler_lock
from aicsel.simulation.kernel.records import emit_record_sample

# Added to `max_steps` for each stop, because a stop can end a step.
EXTRA_STEPS_PER_STOP = 10

# A state that starts at 0 has no scale for its atol, so its scale floor is this fraction of the
# largest state.
SCALE_FLOOR_FRACTION = 1e-3
# The scale floor if all states start at 0. Rescaling corrects it if it is too large.
DEFAULT_SCALE_FLOOR = 1e-9
# The same for rates with a pulse. Its tail may be round-off of terms near 1, as in a difference of
# two sigmoids, which a lower floor would make the integrator resolve.
PULSE_SCALE_FLOOR = 1e-3
# If a state peaks below this fraction of its floor, it is unresolved: the simulation is repeated.
UNRESOLVED_FRACTION = 1e-4
# If it peaks below this fraction, it is exactly 0 apart from round-off in LSODA's pivoting.
ROUND_OFF_FRACTION = 1e-26
# Each repetition lowers a floor by a factor of at least 1e7, so this many reach underflow.
MAX_SCALING_PASSES = 48

# The steady-state search integrates over intervals that grow by this factor,
INTERVAL_GROWTH = 10
# so this many cover processes that are up to about 1e22 times slower than the data's time span.
MAX_STEADY_STATE_INTERVALS = 24
# A relative change below this multiple of rtol is attributed to integration error.
STEADY_STATE_RTOL_FACTOR = 100
# A slow transient's change grows by INTERVAL_GROWTH per interval. Growth below this is not one.
MAX_CHANGE_GROWTH = 2
# Relative changes below this are round-off, whatever their growth.
NEGLIGIBLE_CHANGE = 1e-10


@hold_compiler_lock
@cache
def compile_driver(width: int) -> Library:
    """Compile `run(KernelArguments*) -> SolverStatus` for `width` lanes. It is never freed."""
    builder = IRBuilder(width)
    # Each is a function of (arguments, simulation index) that returns a status.
    subroutines = {
        "resolve_switches": _emit_resolve_switches,
        "integrate_to_target": _emit_integrate_to_target,
        "find_steady_state": _emit_find_steady_state,
        "simulate": _emit_simulate,
        "simulate_with_rescaling": _emit_simulate_with_rescaling,
    }
    for name, emit_body in subroutines.items():
        with builder.define_function(name, POINTER, INTEGER, returns=INTEGER) as (pointer, index):
            emit_body(builder, IRArguments(pointer), index)
            builder.emit_return(SolverStatus.SUCCESS)
    with builder.define_function("run", POINTER, returns=INTEGER) as (pointer,):
        _emit_run(builder, IRArguments(pointer))
    return Library(str(builder))


def _emit_checked_call(
    builder: IRBuilder, args: IRArguments, subroutine: str, simulation_index: IRValue
) -> None:
    """Call `subroutine`, and return its status if it fails."""
    status = builder.emit_call(subroutine, args.pointer, simulation_index, returns=INTEGER)
    with builder.emit_if(status > SolverStatus.SUCCESS):
        builder.emit_return(status)


def _emit_run(builder: IRBuilder, args: IRArguments) -> None:
    with _emit_row_loop(builder, args.timers, args.timer_count) as (function, slots, time_slot):
        builder.emit_call(function, args.values, slots, args.y, args.values + time_slot)

    last_failure = builder.allocate_variable(SolverStatus.SUCCESS, INTEGER)
    with builder.emit_for(args.simulation_count) as index:
        simulation = args.simulations[index]
        with builder.emit_if(args.is_active[index] > 0):
            with builder.emit_if(args.timer_count > 0):  # constant times are presorted
                _emit_sort_stops(builder, args, simulation)
            status = builder.emit_call(
                "simulate_with_rescaling", args.pointer, index, returns=INTEGER
            )
            with builder.emit_if(status > SolverStatus.SUCCESS):
                with builder.emit_if(args.is_batch.is_equal(0)):
                    builder.emit_return(status)
                last_failure.store(status)
                with builder.emit_for(simulation.end_result, start=simulation.first_result) as slot:
                    args.values[slot] = math.nan
        # An inactive simulation depends on no perturbed parameter, so every lane equals lane 0.
        with (
            builder.emit_if(args.is_active[index].is_equal(0)),
            builder.emit_for(simulation.end_result, start=simulation.first_result) as slot,
        ):
            args.values[slot] = args.values[slot].lane0

    # Lane 0 outputs its value. The others output their difference from it, or 0 if not finite.
    differenced_count = args.is_batch.is_equal(0).select(args.output_count, 0)
    zero_in_lane0 = builder.broadcast_scalar(1).replace_lane(0, builder.create_constant(0, REAL))
    with _emit_row_loop(builder, args.tasks, args.task_count) as (function, slots, row):
        output = args.output + row * args.output_count
        builder.emit_call(function, args.values, slots, args.y, output)
        with builder.emit_for(differenced_count) as i:
            difference = output[i] - output[i].lane0
            difference = (abs(difference) < math.inf).select(difference, 0)
            output[i] = zero_in_lane0.is_equal(0).select(output[i], difference)
    builder.emit_return(last_failure.load())


@contextmanager
def _emit_row_loop(
    builder: IRBuilder, tasks: IRRecords, task_count: IRValue
) -> Iterator[tuple[IRValue, IRArray, IRValue]]:
    """Loop over every row of every task. Yield its function, its slots and its output index."""
    with builder.emit_for(task_count) as task_index:
        task = tasks[task_index]
        function, slot_count = task.function, task.slot_count
        slots = IRArray(task.slots_address, INTEGER)
        output_indices = IRArray(task.output_indices_address, INTEGER)
        with builder.emit_for(task.row_count) as row:
            yield function, slots + row * slot_count, output_indices[row]


def _emit_sort_stops(builder: IRBuilder, args: IRArguments, simulation: IRRecords) -> None:
    """Sort by (time, rank). Insertion sort suits: only stops at estimated times ever move."""
    first_stop = simulation.first_stop
    with builder.emit_for(simulation.end_stop, start=first_stop + 1) as position:
        stop_index = args.stop_order[position]
        insertion = builder.allocate_variable(position)
        time = args.values[args.stops[stop_index].time].lane0
        rank = args.stops[stop_index].rank
        with builder.emit_loop():
            builder.emit_break_if(insertion.load().is_equal(first_stop))
            previous_index = args.stop_order[insertion.load() - 1]
            previous_stop = args.stops[previous_index]
            previous_time = args.values[previous_stop.time].lane0
            is_ordered_tie = previous_time.is_equal(time) & (previous_stop.rank <= rank)
            builder.emit_break_if((previous_time < time) | is_ordered_tie)
            args.stop_order[insertion.load()] = previous_index
            insertion.store(insertion.load() - 1)
        args.stop_order[insertion.load()] = stop_index


def _emit_simulate_with_rescaling(builder: IRBuilder, args: IRArguments, index: IRValue) -> None:
    """Simulate, and repeat with lower scale floors while some state is unresolved."""
    with builder.emit_for(args.state_count) as i:
        args.scale_floors[i] = 0
    with builder.emit_for(MAX_SCALING_PASSES) as pass_index:
        _emit_checked_call(builder, args, "simulate", index)
        is_rescaled = builder.allocate_variable(0, INTEGER)
        with builder.emit_for(args.state_count) as i:
            peak, floor = args.peak_magnitudes[i], args.scale_floors[i]
            is_nonzero = peak > ROUND_OFF_FRACTION * floor
            with builder.emit_if(is_nonzero & (peak < UNRESOLVED_FRACTION * floor)):
                args.scale_floors[i] = peak * SCALE_FLOOR_FRACTION
                is_rescaled.store(1)
        builder.emit_break_if(is_rescaled.load().is_equal(0))
        with builder.emit_if(pass_index.is_equal(MAX_SCALING_PASSES - 1)):
            builder.emit_return(SolverStatus.UNRESOLVED)


def _emit_simulate(builder: IRBuilder, args: IRArguments, index: IRValue) -> None:
    """Run one simulation from its initial values to its last sample."""
    simulation = args.simulations[index]
    with builder.emit_for(args.state_count) as i:
        args.peak_magnitudes[i] = 0
    stop_count = simulation.end_stop - simulation.first_stop
    step_limit = args.max_steps + EXTRA_STEPS_PER_STOP * stop_count
    args.remaining_steps.store(step_limit)
    args.end_stop.store(simulation.end_stop)
    _emit_reset_stepper(args)
    _emit_state_update(builder, args, args.initialize, simulation.initialize_offset)
    _emit_checked_call(builder, args, "resolve_switches", index)
    with builder.emit_if(simulation.equilibration_slot >= 0):
        _emit_equilibration(builder, args, index, simulation)

    remaining_samples = builder.allocate_variable(simulation.sample_count)
    is_steady = builder.allocate_variable(0, INTEGER)
    next_position = builder.allocate_variable(simulation.first_stop)
    with builder.emit_loop():
        builder.emit_break_if(remaining_samples.load() <= 0)
        position = next_position.load()
        time = args.values[args.stops[args.stop_order[position]].time]
        args.stop_position.store(position)
        with builder.emit_if(time.lane0 < math.inf):
            args.target_time.store(time)
            _emit_checked_call(builder, args, "integrate_to_target", index)
        # `advance` has recorded the samples that it moved past.
        reached_position = args.stop_position.load()
        remaining_samples.store(remaining_samples.load() - (reached_position - position))
        next_position.store(reached_position + 1)
        stop = args.stops[args.stop_order[reached_position]]
        is_sample = stop.function.cast_type("ptrtoint", INTEGER).is_equal(0)
        with builder.emit_if(~is_sample & (time.lane0 < math.inf)):
            _emit_state_update(builder, args, stop.function, stop.offset)
            _emit_checked_call(builder, args, "resolve_switches", index)
        with builder.emit_if(is_sample):
            # A sample at t = inf reads the steady state.
            with builder.emit_if(time.lane0.is_equal(math.inf) & is_steady.load().is_equal(0)):
                _emit_checked_call(builder, args, "find_steady_state", index)
                is_steady.store(1)
            emit_record_sample(builder, args, stop.offset)
            remaining_samples.store(remaining_samples.load() - 1)
    step_count = step_limit - args.remaining_steps.load()
    args.peak_step_count.store(args.peak_step_count.load().clamp_min(step_count))


def _emit_reset_stepper(args: IRArguments) -> None:
    args.step_size.store(0)
    args.stiffness_count.store(0)


def _emit_state_update(
    builder: IRBuilder, args: IRArguments, function: IRValue, offset: IRValue
) -> None:
    """Call a model function that overwrites y. Its slots start at `args.indices[offset]`."""
    builder.emit_call(function, args.values, args.indices + offset, args.y, args.y)


def _emit_equilibration(
    builder: IRBuilder, args: IRArguments, index: IRValue, simulation: IRRecords
) -> None:
    """Set the states to the initial steady state, computed by the first simulation to use it."""
    steady_state = args.values + simulation.equilibration_slot
    start_time = args.y[args.state_count]
    with builder.emit_if(simulation.equilibration_slot.is_equal(simulation.first_result)):
        _emit_checked_call(builder, args, "find_steady_state", index)
        with builder.emit_for(args.state_count) as i:
            steady_state[i] = args.y[i]
    with builder.emit_for(args.state_count) as i:
        args.y[i] = steady_state[i]
    args.y[args.state_count] = start_time
    args.y[args.state_count + 1] = 0  # the variable EQUILIBRATING
    _emit_reset_stepper(args)
    _emit_checked_call(builder, args, "resolve_switches", index)


def _emit_resolve_switches(builder: IRBuilder, args: IRArguments, index: IRValue) -> None:
    """After a discontinuity, toggle switches one at a time until no margin is negative."""
    simulation = args.simulations[index]
    with builder.emit_loop():
        slots = args.indices + simulation.prepare_offset
        builder.emit_call(args.prepare, args.values, slots, args.y, args.cache)
        builder.emit_call(args.compute_margins, args.y, args.cache, args.switch_margins)
        first_violated = builder.allocate_variable(args.switch_count)
        with (
            builder.emit_for(args.switch_count) as i,
            builder.emit_if(args.switch_margins[i].lane0 < 0),
        ):
            first_violated.store(i.clamp_max(first_violated.load()))
        builder.emit_break_if(first_violated.load().is_equal(args.switch_count))

        # Each toggle counts as a step, which terminates chattering.
        args.remaining_steps.store(args.remaining_steps.load() - 1)
        with builder.emit_if(args.remaining_steps.load() < 0):
            builder.emit_return(SolverStatus.TOO_MANY_STEPS)
        switch = args.switches[first_violated.load()]
        args.y[switch.mode_index] = 1 - args.y[switch.mode_index]
        with builder.emit_if(args.y[switch.mode_index].lane0 > 0):
            offset = simulation.switch_offset + switch.offset
            _emit_state_update(builder, args, switch.function, offset)
    args.needs_restart.store(1)
    _emit_update_scales(builder, args)


def _emit_update_scales(builder: IRBuilder, args: IRArguments) -> None:
    """Update each state's peak magnitude, scale floor and lower bound."""
    largest_peak = builder.allocate_variable(0)
    lower_bound = builder.allocate_variable(0)
    with builder.emit_for(args.state_count) as i:
        state = args.y[i].lane0
        args.peak_magnitudes[i] = args.peak_magnitudes[i].clamp_min(abs(state))
        largest_peak.store(largest_peak.load().clamp_min(args.peak_magnitudes[i]))
        # The proof of non-negativity assumes that all of these states start non-negative.
        is_violated = (args.is_non_negative[i] > 0) & (state < 0)
        lower_bound.store(is_violated.select(-math.inf, lower_bound.load()))
    largest = largest_peak.load()
    has_pulses = args.monitor_count > args.switch_count
    default_floor = has_pulses.select(PULSE_SCALE_FLOOR, DEFAULT_SCALE_FLOOR)
    scale_floor = (largest > 0).select(SCALE_FLOOR_FRACTION * largest, default_floor)
    with builder.emit_for(args.state_count) as i:
        args.lower_bounds[i] = (args.is_non_negative[i] > 0).select(lower_bound.load(), -math.inf)
        with builder.emit_if(
            args.peak_magnitudes[i].is_equal(0) & args.scale_floors[i].is_equal(0)
        ):
            args.scale_floors[i] = scale_floor


def _emit_integrate_to_target(builder: IRBuilder, args: IRArguments, index: IRValue) -> None:
    """Integrate to the target time through any switches. Do nothing if that time has passed."""
    with builder.emit_loop():
        remaining_time = args.target_time.load() - args.y[args.state_count]
        is_at_target = ~(abs(remaining_time) > 0).reduce_any()
        builder.emit_break_if((remaining_time.lane0 < 0) | is_at_target)
        status = builder.emit_call(args.advance, args.pointer, returns=INTEGER)
        with builder.emit_if(~status.is_equal(SolverStatus.SWITCHED)):
            builder.emit_return(status)
        _emit_checked_call(builder, args, "resolve_switches", index)


def _emit_find_steady_state(builder: IRBuilder, args: IRArguments, index: IRValue) -> None:
    """Integrate over growing intervals until two in succession leave the states unchanged."""
    interval = builder.allocate_variable(args.values[args.span_slot].lane0)
    previous_change = builder.allocate_variable(math.inf)
    args.stop_position.store(-1)
    with builder.emit_for(MAX_STEADY_STATE_INTERVALS):
        with builder.emit_for(args.state_count) as i:
            args.y_previous[i] = args.y[i].lane0
        args.target_time.store(args.y[args.state_count] + interval.load())
        status = builder.emit_call("integrate_to_target", args.pointer, index, returns=INTEGER)
        with builder.emit_if(status > SolverStatus.SUCCESS):
            builder.emit_return(SolverStatus.NO_STEADY_STATE)

        change = builder.allocate_variable(0)  # the largest relative change of any state
        with builder.emit_for(args.state_count) as i:
            state = args.y[i].lane0
            scale = abs(state) + args.atol_factor * args.peak_magnitudes[i].clamp_min(
                args.scale_floors[i]
            )
            change.store(change.load().clamp_min(abs(state - args.y_previous[i]) / scale))
        is_small = previous_change.load() < STEADY_STATE_RTOL_FACTOR * args.rtol
        max_change = MAX_CHANGE_GROWTH * previous_change.load() + NEGLIGIBLE_CHANGE
        with builder.emit_if(is_small & (change.load() <= max_change)):
            builder.emit_return(SolverStatus.SUCCESS)
        previous_change.store(change.load())
        interval.store(INTERVAL_GROWTH * interval.load())
    builder.emit_return(SolverStatus.NO_STEADY_STATE)
