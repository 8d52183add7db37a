"""The compiled `advance`: integrate y to the target time, or to just past the first switch.

It may continue to a later sample instead: see `dense_output`.

All lanes take the same sequence of steps, so the differences between lanes are smooth in the
parameters and serve as derivatives. This is internal numerical differentiation: Bock (1981), in
Modelling of Chemical Reaction Systems, Springer.

Each simulation starts with the explicit Dormand-Prince 5(4) pair, and changes to the Rosenbrock
method Rodas5P once stability rather than accuracy limits the step size. `tableaux` cites both.
The Python functions here emit IR; they do not integrate.
"""

import math
from collections.abc import Sequence
from functools import cache

from aicsel.simulation.kernel import tableaux
from aicsel.simulation.kernel.arguments import IRArguments, SolverStatus
from aicsel.simulation.kernel.llvm.builder import (
    INTEGER,
    POINTER,
    REAL,
    IRArray,
    IRBuilder,
    IRValue,
)
from aicsel.simulation.kernel.llvm.compiler import Library, hold_compiler_lock
from aicsel.simulation.kernel.llvm.elementary import emit_approximate_power

STAGE_COUNT = 8  # Rodas5P has 8. Dormand-Prince has 7, and stores its error estimate in the last.
FSAL_STAGE = 6  # the last Dormand-Prince stage, which is also the first of the next step

# Step size control: Hairer, Nørsett & Wanner (1993), Solving ODEs I, section II.4.
SAFETY_FACTOR = 0.88
MIN_STEP_FACTOR, MAX_STEP_FACTOR = 0.1, 10
SQUARED_ERROR_EXPONENT = -0.1  # the error estimate is of order h^5, so its square is of h^10
MIN_SQUARED_ERROR = 1e-12  # keeps the power finite; the factor is at its maximum already
# The first step, as a fraction of the interval to the target. Error control corrects it.
INITIAL_STEP_FRACTION = 0.02
# A proposed step below this fraction of the interval is replaced by the initial step.
UNSET_STEP_FRACTION = 1e-30
# A step may be stretched by this factor to reach the target, which avoids a tiny final step.
FINAL_STEP_STRETCH = 1.05
# The step size has underflowed if it is below these fractions of the elapsed time and the interval.
MIN_STEP_PER_ELAPSED, MIN_STEP_PER_INTERVAL = 1e-19, 1e-40
# States below this magnitude are flushed to 0, because arithmetic on subnormal numbers is slow.
FLUSH_TO_ZERO_THRESHOLD = 1e-280
# A state that decreases through its lower bound must meet it within this fraction of its scale.
# That is far below the differences between lanes, so they still resolve the time of the crossing.
BOUND_CROSSING_PRECISION = 1e-11

# In a step below this fraction of the interval, no state's atol is reduced. A rate that starts
# like √t has the same relative error in a first step of any size.
MIN_RELATIVE_CONTROL_STEP = 1e-4

# Stiffness detection: Hairer & Wanner (1996), Solving ODEs II, section IV.2.
STIFFNESS_TEST_INTERVAL = 4  # in steps; a power of 2
# The tests shift by one step this often, or a cycle of rejected steps could skip all of them.
STIFFNESS_PHASE_INTERVAL = 32
STIFF_TEST_COUNT = 2  # this many consecutive positive tests select Rodas5P
# The threshold on (hλ)². Dormand-Prince is stable up to |hλ| = 3.3, but loses efficiency earlier.
STIFFNESS_THRESHOLD = 2.0

# A switch is located to within rtol of the step that first crossed it, clamped to this range.
MIN_SWITCH_RTOL, MAX_SWITCH_RTOL = 1e-8, 1e-6
# A very late sample makes that step long, so it counts as at most this multiple of the time,
MAX_SWITCH_STEP_PER_TIME = 100
# unless the time of the crossing is below this fraction of the step: it is then 0 up to round-off.
IMMEDIATE_SWITCH_FRACTION = 1e-12
# A step that crosses a switch is retried to end just before the interpolated crossing,
SWITCH_APPROACH_FRACTION = 0.99
# and is reduced at least by this factor, which guarantees convergence,
MAX_SWITCH_RETRY_FACTOR = 0.8
# but not below this fraction of the tolerance, so that a retried step can cross the switch.
MIN_SWITCH_STEP_FRACTION = 0.9


@hold_compiler_lock
@cache
def compile_steppers(width: int) -> Library:
    """Compile `advance(KernelArguments*) -> SolverStatus` for `width` lanes. It is never freed."""
    builder = IRBuilder(width)
    # Each takes (arguments, pointer to the step size). It writes the new states to `args.y_next`,
    # and their error estimate to the last stage.
    methods = {"step_dormand_prince": _emit_dormand_prince_step, "step_rodas": _emit_rodas_step}
    for name, emit_step in methods.items():
        with builder.define_function(name, POINTER, POINTER) as (pointer, step_pointer):
            step_size = IRArray(step_pointer, builder.vector_type).load()
            emit_step(builder, IRArguments(pointer), step_size)
    with builder.define_function("advance", POINTER, returns=INTEGER) as (pointer,):
        _emit_advance(builder, IRArguments(pointer))
    return Library(str(builder))


def get_stage_arrays(args: IRArguments) -> list[IRArray]:
    return [args.stages + args.dynamic_count * stage for stage in range(STAGE_COUNT)]


def emit_is_stiff(args: IRArguments) -> IRValue:
    return args.stiffness_count.load() >= STIFF_TEST_COUNT


def emit_weighted_sum(weights: Sequence[float], values: Sequence[IRValue]) -> IRValue:
    terms = [value * weight for weight, value in zip(weights, values, strict=False) if weight]
    return sum(terms[1:], terms[0])


def _emit_dormand_prince_step(builder: IRBuilder, args: IRArguments, h: IRValue) -> None:
    """k_s = f(y + h Σ a_sj k_j). The caller provides k_0 = f(y)."""
    k = get_stage_arrays(args)
    for stage, weights in enumerate(tableaux.DORMAND_PRINCE_A, 1):
        y_stage = args.y_next if stage == FSAL_STAGE else args.y_stage
        with builder.emit_for(args.dynamic_count) as i:
            y_stage[i] = args.y[i] + h * emit_weighted_sum(weights, [k_j[i] for k_j in k[:stage]])
        builder.emit_call(args.compute_rates, y_stage, args.cache, k[stage])
    with builder.emit_for(args.dynamic_count) as i:
        slopes = [k_j[i] for k_j in k[: FSAL_STAGE + 1]]
        k[-1][i] = h * emit_weighted_sum(tableaux.DORMAND_PRINCE_ERROR, slopes)


def _emit_rodas_step(builder: IRBuilder, args: IRArguments, h: IRValue) -> None:
    """(I - γhJ) k_s = γh f(y + Σ a_sj k_j) + γ Σ c_sj k_j.

    This is the transformed form of Hairer & Wanner (1996), section IV.7, multiplied by γh so that
    h may be 0 in any lane. The last stage is both the final increment and the error estimate.
    """
    k, gamma = get_stage_arrays(args), tableaux.RODAS_GAMMA
    args.lu_entries[0] = h * gamma
    builder.emit_call(args.build_matrix, args.y, args.cache, args.lu_entries)
    builder.emit_call(args.factorize, args.lu_entries)
    for stage, (a, c) in enumerate(zip(tableaux.RODAS_A, tableaux.RODAS_C, strict=True)):
        with builder.emit_for(args.dynamic_count) as i:
            if stage == 0:
                args.y_stage[i] = args.y[i]
                k[stage][i] = 0
            else:
                increments = [k_j[i] for k_j in k[:stage]]
                args.y_stage[i] = args.y[i] + emit_weighted_sum(a, increments)
                k[stage][i] = emit_weighted_sum([gamma * c_j for c_j in c], increments)
        # `args.y_next` is scratch space for f until the last stage is done.
        builder.emit_call(args.compute_rates, args.y_stage, args.cache, args.y_next)
        builder.emit_call(args.solve, args.lu_entries, args.y_next, k[stage])
    with builder.emit_for(args.dynamic_count) as i:
        args.y_next[i] = args.y_stage[i] + k[-1][i]


def _emit_advance(builder: IRBuilder, args: IRArguments) -> None:
    """Emit the adaptive loop: attempt a step, then reject it, shorten it or accept it."""
    k = get_stage_arrays(args)
    start_time = args.y[args.state_count]
    interval = args.target_time.load() - start_time
    # The variable MAX_STEP_SIZE does not apply in a steady-state search.
    max_step_size = (args.stop_position.load() < 0).select(
        math.inf, args.y[args.state_count + 2].lane0
    )
    with builder.emit_if(args.needs_restart.load() > 0):
        builder.emit_call(args.compute_rates, args.y, args.cache, k[0])
        args.needs_restart.store(0)
    with builder.emit_if(args.step_size.load() <= UNSET_STEP_FRACTION * interval.lane0):
        args.step_size.store(INITIAL_STEP_FRACTION * interval.lane0)
    # Time is measured from `start_time`, so that round-off in a large t loses no short step.
    elapsed = builder.allocate_variable(0, builder.vector_type)
    switch_tolerance = builder.allocate_variable(0)  # 0 until a step crosses a switch
    lane_steps = builder.allocate_variable(interval)

    with builder.emit_loop():
        args.remaining_steps.store(args.remaining_steps.load() - 1)
        with builder.emit_if(args.remaining_steps.load() < 0):
            builder.emit_return(SolverStatus.TOO_MANY_STEPS)
        remaining = interval - elapsed.load()
        proposed = args.step_size.load().clamp_max(max_step_size)
        min_step_size = (
            MIN_STEP_PER_ELAPSED * elapsed.load().lane0 + MIN_STEP_PER_INTERVAL * interval.lane0
        )
        with builder.emit_if(proposed < min_step_size):
            builder.emit_return(SolverStatus.DIVERGED)
        is_final = FINAL_STEP_STRETCH * proposed >= remaining.lane0
        # Each lane's step is proportional to its own remaining time, so all lanes arrive together.
        lane_steps.store(is_final.select(remaining, remaining * (proposed / remaining.lane0)))
        # A switch is approached in short steps, which must not pass over a sample.
        can_extend = is_final & switch_tolerance.load().is_equal(0)
        end_position = _emit_extension(builder, args, lane_steps, proposed, can_extend)
        is_extended = end_position > args.stop_position.load()
        h, is_stiff = lane_steps.load().lane0, emit_is_stiff(args)
        with builder.emit_if(~is_stiff):
            builder.emit_call("step_dormand_prince", args.pointer, lane_steps)
        with builder.emit_if(is_stiff):
            builder.emit_call("step_rodas", args.pointer, lane_steps)

        is_short_step = h < MIN_RELATIVE_CONTROL_STEP * interval.lane0
        error_norm = builder.allocate_variable(
            _emit_squared_error_norm(builder, args, is_short_step)
        )
        with builder.emit_if(is_extended & (error_norm.load() <= 1)):
            dense_error = builder.emit_call(
                args.interpolate_samples, args.pointer, lane_steps, end_position, returns=REAL
            )
            error_norm.store(dense_error.clamp_min(error_norm.load()))
        squared_error = error_norm.load()
        step_factor = _emit_step_factor(squared_error)
        with builder.emit_if(~(squared_error <= 1)):  # rejected, also if the error is NaN
            with builder.emit_if(~(h > 0)):
                builder.emit_return(SolverStatus.DIVERGED)
            is_finite = squared_error < math.inf
            args.step_size.store(h * is_finite.select(step_factor, MIN_STEP_FACTOR))
        with builder.emit_if(_emit_guard(builder, args, h, is_accurate=squared_error <= 1)):
            switch_index, fraction = _emit_find_first_crossing(builder, args)
            with builder.emit_if(switch_index < 0):
                # A step that was truncated at the target must not reduce the next one.
                min_next_step = (is_final & ~is_extended).select(proposed, 0)
                args.step_size.store((h * step_factor).clamp_min(min_next_step))
                with builder.emit_if(is_extended):
                    args.stop_position.store(end_position)
                    end_stop = args.stops[args.stop_order[end_position]]
                    args.target_time.store(args.values[end_stop.time])
                with builder.emit_if(~is_stiff):
                    _emit_stiffness_test(builder, args, h, is_short_step)
                    with builder.emit_for(args.dynamic_count) as i:
                        k[0][i] = k[FSAL_STAGE][i]
                is_clamped = _emit_accept_step(builder, args)
                elapsed.store(elapsed.load() + lane_steps.load())
                time = is_final.select(args.target_time.load(), start_time + elapsed.load())
                args.y[args.state_count] = time
                with builder.emit_if(is_clamped & ~is_stiff):
                    builder.emit_call(args.compute_rates, args.y, args.cache, k[0])
                with builder.emit_if(is_final):
                    builder.emit_return(SolverStatus.SUCCESS)
            with builder.emit_if(switch_index >= 0):
                _emit_approach_switch(builder, args, h, fraction, switch_tolerance)
                with builder.emit_if(h <= switch_tolerance.load()):
                    _emit_cross_switch(builder, args, lane_steps.load(), switch_index)
                    builder.emit_return(SolverStatus.SWITCHED)


def _emit_extension(
    builder: IRBuilder, args: IRArguments, lane_steps: IRArray, proposed: IRValue, is_due: IRValue
) -> IRValue:
    """Extend `lane_steps` to the last sample within reach. Return the position of its stop."""
    position = builder.allocate_variable(args.stop_position.load())
    has_dense_output = args.extend_step.cast_type("ptrtoint", INTEGER) > 0
    with builder.emit_if(is_due & has_dense_output & (position.load() >= 0)):
        max_time = args.y[args.state_count].lane0 + FINAL_STEP_STRETCH * proposed
        position.store(
            builder.emit_call(args.extend_step, args.pointer, lane_steps, max_time, returns=INTEGER)
        )
    return position.load()


def _emit_guard(builder: IRBuilder, args: IRArguments, h: IRValue, is_accurate: IRValue) -> IRValue:
    """Return whether the step is accurate and hides no pulse or switch. Shorten one that does."""
    fraction = builder.allocate_variable(1)
    with builder.emit_if(is_accurate & (args.monitor_count > 0)):
        fraction.store(builder.emit_call(args.guard_step, args.pointer, h, returns=REAL))
        with builder.emit_if(fraction.load() < 1):
            args.step_size.store(h * fraction.load().clamp_max(MAX_SWITCH_RETRY_FACTOR))
    return is_accurate & fraction.load().is_equal(1)


def _emit_step_factor(squared_error: IRValue) -> IRValue:
    """Return the ratio of the next step size to the one that gave `squared_error`."""
    error = squared_error.clamp_min(MIN_SQUARED_ERROR)
    step_factor = SAFETY_FACTOR * emit_approximate_power(error, SQUARED_ERROR_EXPONENT)
    return step_factor.clamp_min(MIN_STEP_FACTOR).clamp_max(MAX_STEP_FACTOR)


def emit_atol(args: IRArguments, state_index: IRValue) -> IRValue:
    return (
        args.rtol
        * args.atol_factor
        * args.peak_magnitudes[state_index].clamp_min(args.scale_floors[state_index])
    )


def _emit_scaled_atol(args: IRArguments, state_index: IRValue, is_short_step: IRValue) -> IRValue:
    scale = args.atol_scales[state_index]
    return emit_atol(args, state_index) * is_short_step.select(scale.clamp_min(1), scale)


def emit_add_square(total: IRArray, value: IRValue, weight: IRValue) -> None:
    total.store(total.load() + (value * weight) * (value * weight))


def _emit_squared_error_norm(
    builder: IRBuilder, args: IRArguments, is_short_step: IRValue
) -> IRValue:
    """Return the mean square of error/tolerance over the states, in the worst lane.

    It includes the error in each lane's difference from lane 0, and violations of lower bounds.
    """
    k = get_stage_arrays(args)
    total = builder.allocate_variable(0, builder.vector_type)
    precision_ratio = args.rtol * args.atol_factor * (1 / BOUND_CROSSING_PRECISION)
    crossing_weight = emit_is_stiff(args).select(1, precision_ratio.clamp_min(1))
    with builder.emit_for(args.state_count) as i:
        new_state, atol = args.y_next[i], _emit_scaled_atol(args, i, is_short_step)
        error = k[-1][i]
        violation = (new_state - args.lower_bounds[i]).clamp_max(0)
        # A state that is still decreasing below its bound has stepped over a pole of its rate.
        violation *= (k[FSAL_STAGE][i] < 0).select(crossing_weight, 1)
        weight = 1 / (abs(new_state).clamp_min(abs(args.y[i])) * args.rtol + atol)
        for component in (error, emit_sensitivity_error(args, error), violation):
            emit_add_square(total, component, weight)
    return emit_largest_mean(args, total.load())


def emit_sensitivity_error(args: IRArguments, error: IRValue) -> IRValue:
    return (error - error.lane0) * args.sensitivity_weight


def emit_largest_mean(args: IRArguments, total: IRValue) -> IRValue:
    """Return the largest lane of `total`, a sum over the states, divided by their number."""
    # NaN rejects the step only in lane 0. In another lane it invalidates only that derivative.
    largest = total.lane0.clamp_min(total.reduce_max())
    return largest / args.state_count.clamp_min(1).cast_type("sitofp", largest.type)


def _emit_accept_step(builder: IRBuilder, args: IRArguments) -> IRValue:
    """Copy the new states to y. Return whether any was clamped to its lower bound."""
    total_correction = builder.allocate_variable(0, builder.vector_type)
    with builder.emit_for(args.state_count) as i:
        state = args.y_next[i].clamp_min(args.lower_bounds[i])
        total_correction.store(total_correction.load() + (state - args.y_next[i]))
        args.y[i] = (abs(state) < FLUSH_TO_ZERO_THRESHOLD).select(0, state)
        args.peak_magnitudes[i] = args.peak_magnitudes[i].clamp_min(abs(state.lane0))
    return (total_correction.load() > 0).reduce_any()


def _emit_stiffness_test(
    builder: IRBuilder, args: IRArguments, h: IRValue, is_short_step: IRValue
) -> None:
    """Periodically update `args.stiffness_count` after a Dormand-Prince step of size `h`.

    The last two stages are at the same time, so |Δf|/|Δy| between them estimates the dominant
    eigenvalue λ. Every lane is tested, because lane 0 may be at a steady state. A simulation
    that has used half of its steps also counts as stiff.
    """
    phase = args.remaining_steps.load() + args.remaining_steps.load() / STIFFNESS_PHASE_INTERVAL
    with builder.emit_if((phase & (STIFFNESS_TEST_INTERVAL - 1)).is_equal(0)):
        k = get_stage_arrays(args)
        numerator = builder.allocate_variable(0, builder.vector_type)  # |h Δf|²
        denominator = builder.allocate_variable(0, builder.vector_type)  # |Δy|²
        with builder.emit_for(args.state_count) as i:
            atol = _emit_scaled_atol(args, i, is_short_step)
            weight = 1 / (atol + args.rtol * abs(args.y[i].lane0))
            slope_change = (k[FSAL_STAGE][i] - k[FSAL_STAGE - 1][i]) * h
            state_change = args.y_next[i] - args.y_stage[i]
            emit_add_square(numerator, slope_change, weight)
            emit_add_square(denominator, state_change, weight)
        is_limited = (numerator.load() > STIFFNESS_THRESHOLD * denominator.load()).reduce_any()
        is_stiff = is_limited | (2 * args.remaining_steps.load() < args.max_steps)
        args.stiffness_count.store(is_stiff.select(args.stiffness_count.load() + 1, 0))


def _emit_find_first_crossing(builder: IRBuilder, args: IRArguments) -> tuple[IRValue, IRValue]:
    """Return the first switch that the attempted step crosses, or -1 if there is none.

    Also return the fraction of the step before the crossing, by linear interpolation.
    """
    first_index = builder.allocate_variable(-1, INTEGER)
    first_fraction = builder.allocate_variable(math.inf)
    with builder.emit_if(args.switch_count > 0):
        builder.emit_call(args.compute_margins, args.y, args.cache, args.switch_margins)
        builder.emit_call(args.compute_margins, args.y_next, args.cache, args.next_switch_margins)
        with builder.emit_for(args.switch_count) as i:
            start_margin = args.switch_margins[i].lane0.clamp_min(0)
            end_margin = args.next_switch_margins[i].lane0
            fraction = start_margin / (start_margin - end_margin)
            with builder.emit_if((end_margin < 0) & (fraction < first_fraction.load())):
                first_index.store(i)
                first_fraction.store(fraction)
    return first_index.load(), first_fraction.load()


def _emit_approach_switch(
    builder: IRBuilder, args: IRArguments, h: IRValue, fraction: IRValue, tolerance: IRArray
) -> None:
    """Propose a shorter step after one of size `h` crossed a switch at `fraction` of its length."""
    with builder.emit_if(tolerance.load().is_equal(0)):
        time_scale = abs(args.y[args.state_count].lane0) + h * fraction
        is_immediate = time_scale < IMMEDIATE_SWITCH_FRACTION * h
        span = is_immediate.select(h, h.clamp_max(MAX_SWITCH_STEP_PER_TIME * time_scale))
        tolerance.store(span * args.rtol.clamp_min(MIN_SWITCH_RTOL).clamp_max(MAX_SWITCH_RTOL))
    step_factor = (SWITCH_APPROACH_FRACTION * fraction).clamp_max(MAX_SWITCH_RETRY_FACTOR)
    args.step_size.store((h * step_factor).clamp_min(MIN_SWITCH_STEP_FRACTION * tolerance.load()))


def _emit_cross_switch(
    builder: IRBuilder, args: IRArguments, lane_steps: IRValue, switch_index: IRValue
) -> None:
    """Accept the step, extrapolating each lane until its margin equals that of lane 0.

    The lanes then differ in time by the sensitivity of the crossing time.
    """
    end_margin, start_margin = (
        args.next_switch_margins[switch_index],
        args.switch_margins[switch_index],
    )
    extension = (end_margin - end_margin.lane0) / (start_margin - end_margin)
    extension = (abs(extension) < math.inf).select(extension, 0)
    with builder.emit_for(args.state_count) as i:
        args.y_next[i] = args.y_next[i] + extension * (args.y_next[i] - args.y[i])
    _emit_accept_step(builder, args)
    args.y[args.state_count] = args.y[args.state_count] + lane_steps * (1 + extension)
    args.step_size.store(0)
