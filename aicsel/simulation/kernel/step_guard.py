"""The compiled search of one step for what its stages did not see.

That is a switch whose margin is negative only inside the step, or an extremum of a formula from
`pulses`. These margins and formulas are the monitors. The search runs on the step's `dense_output`,
with one segment of the step in each lane. It subdivides the segment whose enclosure lies farthest
outside the monitor's allowed range, until a segment is wholly outside that range or none can be.
Only such a segment shortens the step, so an overestimated enclosure costs no steps.
"""

import math
from functools import cache

from aicsel.simulation.kernel.arguments import IRArguments
from aicsel.simulation.kernel.dense_output import emit_interpolant_coefficients
from aicsel.simulation.kernel.enclosures import (
    ENCLOSURE_SIZE,
    ROUND_OFF_PADDING,
    SEGMENT_SIZE,
    Interval,
)
from aicsel.simulation.kernel.llvm.builder import POINTER, REAL, IRArray, IRBuilder, IRValue
from aicsel.simulation.kernel.llvm.compiler import Library, hold_compiler_lock
from aicsel.simulation.kernel.steppers import emit_atol, emit_weighted_sum, get_stage_arrays

INTERPOLANT_SIZE = 5  # per state: y, Δ, c0, c1, c2

# With 7 or more segments per level, this resolves 1e-12 of a step.
MAX_SUBDIVISIONS = 15
# An overestimate can misdirect that subdivision, so a sweep of the whole step follows its failure.
MAX_SWEEP_ITERATIONS = 64  # bounds the cost of a monitor that no enclosure can exclude
MIN_SWEEP_SEGMENT = 1e-12  # as a fraction of the step
SWEEP_GROWTH = 20  # of the length of the interval, after one that is excluded
# A pulse formula may leave the range of its values at the step's ends by the width of that range,
# plus this fraction of their magnitude.
PULSE_RTOL = 1e-4
# A segment with this fraction of the largest possible excess is near enough to the extremum for
# error control to see the pulse, once a step ends there.
MIN_EXCESS_FRACTION = 0.5
# The maxima of the second derivatives of θ(1 - θ)θ^n, for n = 0, 1, 2.
_CURVATURE_BOUNDS = (2, 4, 6)


@hold_compiler_lock
@cache
def compile_step_guard(width: int) -> Library:
    """Compile the guard for `width` lanes. It is never freed.

    `search_interpolant(KernelArguments*)` returns the θ at which the step must end instead, or 1.
    `guard_step(KernelArguments*, h)` first fills the interpolant from the compiled steppers.
    """
    builder = IRBuilder(width)
    with builder.define_function("enclose_segments", POINTER, REAL, REAL) as (pointer, start, end):
        _emit_enclose_segments(builder, IRArguments(pointer), start, end)
    with builder.define_function("search_interpolant", POINTER, returns=REAL) as (pointer,):
        _emit_search(builder, IRArguments(pointer))
    with builder.define_function("guard_step", POINTER, REAL, returns=REAL) as (pointer, h):
        _emit_dense_output(builder, IRArguments(pointer), h)
        builder.emit_return(builder.emit_call("search_interpolant", pointer, returns=REAL))
    return Library(str(builder))


def _emit_dense_output(builder: IRBuilder, args: IRArguments, h: IRValue) -> None:
    """Fill `args.interpolant` from lane 0 of the attempted step, whose size is `h`."""
    with builder.emit_for(args.dynamic_count) as i:
        k = [stage[i].lane0 for stage in get_stage_arrays(args)]
        start = args.y[i].lane0
        change = args.y_next[i].lane0 - start
        coefficients = emit_interpolant_coefficients(args, h, change, k)
        for index, value in enumerate((start, change, *coefficients)):
            args.interpolant[INTERPOLANT_SIZE * i + index] = value


def _emit_lane_fractions(builder: IRBuilder, start: IRValue, end: IRValue) -> list[IRValue]:
    """Return the θ at which each lane's segment starts and ends. Lane 0 is the point `start`."""
    grid = builder.broadcast_scalar(0)
    for lane in range(1, builder.width):
        grid = grid.replace_lane(lane, builder.create_constant(lane / (builder.width - 1), REAL))
    previous = (grid - 1 / (builder.width - 1)).clamp_min(0)
    return [start + (end - start) * fractions for fractions in (previous, grid)]


def _emit_enclose_segments(
    builder: IRBuilder, args: IRArguments, start: IRValue, end: IRValue
) -> None:
    """Fill `args.enclosures` for equal segments of θ from `start` to `end`."""
    fractions = _emit_lane_fractions(builder, start, end)
    length = fractions[1] - fractions[0]
    with builder.emit_for(args.dynamic_count) as i:
        y, change, *c = (
            args.interpolant[INTERPOLANT_SIZE * i + index] for index in range(INTERPOLANT_SIZE)
        )
        curvature = emit_weighted_sum(_CURVATURE_BOUNDS, [abs(c_j) for c_j in c])
        # Curvature within the error tolerance is noise, whose extrema must not limit the step.
        is_curved = curvature > emit_atol(args, i) + args.rtol * abs(y)
        weight = is_curved.select(1, 0)
        first, last = (
            y + theta * (change + weight * (1 - theta) * (c[0] + theta * (c[1] + theta * c[2])))
            for theta in fractions
        )
        # Between its ends, a state deviates from their chord by at most |y''| length² / 8.
        bend = weight * curvature * length * length
        padding = (abs(last - first) < bend).select(bend * (1 / 8), 0)
        padding += ROUND_OFF_PADDING * abs(last)
        states = (first, last, first.clamp_max(last) - padding, first.clamp_min(last) + padding)
        slopes = (last - first - 0.5 * bend, last - first + 0.5 * bend)
        lower_bound = (i < args.state_count).select(args.lower_bounds[i], -math.inf)
        for index, value in enumerate((*(y.clamp_min(lower_bound) for y in states), *slopes)):
            args.segments[SEGMENT_SIZE * i + index] = value
    builder.emit_call(args.compute_enclosures, args.segments, args.cache, args.enclosures)


def _emit_search(builder: IRBuilder, args: IRArguments) -> None:
    zero, one = (builder.create_constant(number, REAL) for number in (0, 1))
    with builder.emit_for(args.monitor_count) as index:
        start, end = builder.allocate_variable(0), builder.allocate_variable(1)
        with builder.emit_if(index.is_equal(0)):
            builder.emit_call("enclose_segments", args.pointer, zero, one)
        enclosure = args.enclosures + ENCLOSURE_SIZE * index
        allowed = _emit_allowed_range(enclosure, is_margin=index < args.switch_count)
        result, result_excess = builder.allocate_variable(1), builder.allocate_variable(0)
        with builder.emit_for(MAX_SUBDIVISIONS):
            starts, ends = _emit_lane_fractions(builder, start.load(), end.load())
            excesses, bounds = _emit_excesses(enclosure, allowed)
            excess = excesses.reduce_max()
            with builder.emit_if(excess > result_excess.load()):
                result.store(_emit_select_first(ends, excesses.is_equal(excess)))
                result_excess.store(excess)
            bound = bounds.reduce_max()
            builder.emit_break_if(~(MIN_EXCESS_FRACTION * bound > result_excess.load()))
            is_selected = bounds.is_equal(bound)
            start.store(_emit_select_first(starts, is_selected))
            end.store(_emit_select_first(ends, is_selected))
            builder.emit_call("enclose_segments", args.pointer, start.load(), end.load())
        with builder.emit_if((result.load() > 0) & (result.load() < 1)):
            builder.emit_return(result.load())
        with builder.emit_if(end.load() - start.load() < 1):  # the subdivision found nothing
            _emit_sweep(builder, args, enclosure, allowed)
            builder.emit_call("enclose_segments", args.pointer, zero, one)  # for the next monitor
    builder.emit_return(one)


def _emit_sweep(
    builder: IRBuilder, args: IRArguments, enclosure: IRArray, allowed: Interval
) -> None:
    """Exclude segments in the order of time. Return from the search if one is outside `allowed`."""
    starts, ends = builder.allocate_variable(0), builder.allocate_variable(1)
    with builder.emit_for(MAX_SWEEP_ITERATIONS):
        start, end = starts.load(), ends.load()
        builder.emit_call("enclose_segments", args.pointer, start, end)
        firsts, lasts = _emit_lane_fractions(builder, start, end)
        excesses, bounds = _emit_excesses(enclosure, allowed)
        is_outside = (excesses > 0) & (lasts > 0) & (lasts < 1)
        with builder.emit_if(is_outside.reduce_any()):
            builder.emit_return(_emit_select_first(lasts, is_outside))
        is_open = (bounds > 0) & (lasts - firsts > MIN_SWEEP_SEGMENT)
        has_open = is_open.reduce_any()
        builder.emit_break_if(~has_open & (end >= 1))
        next_end = (end + SWEEP_GROWTH * (end - start)).clamp_max(1)
        starts.store(has_open.select(_emit_select_first(firsts, is_open), end))
        ends.store(has_open.select(_emit_select_first(lasts, is_open), next_end))


def _emit_excesses(enclosure: IRArray, allowed: Interval) -> Interval:
    """Return the least and the greatest distance of each segment's values outside `allowed`."""
    lower, upper = enclosure[1], enclosure[2]
    return Interval(
        (allowed.lower - upper).clamp_min(lower - allowed.upper),
        (allowed.lower - lower).clamp_min(upper - allowed.upper),
    )


def _emit_allowed_range(enclosure: IRArray, is_margin: IRValue) -> Interval:
    """Return the limits of a monitor, given its `enclosure` over the whole step."""
    values = enclosure[0]
    first, last = values.lane0, values.extract_lane(values.builder.width - 1)
    lower, upper = first.clamp_max(last), first.clamp_min(last)
    slack = upper - lower + PULSE_RTOL * abs(lower).clamp_min(abs(upper))
    # A margin that is negative at an end is left to the integrator's own search for the crossing.
    min_margin = (lower < 0).select(-math.inf, 0)
    return Interval(
        is_margin.select(min_margin, lower - slack), is_margin.select(math.inf, upper + slack)
    )


def _emit_select_first(fractions: IRValue, is_selected: IRValue) -> IRValue:
    """Return the smallest of `fractions` among the selected lanes."""
    return -is_selected.select(-fractions, -math.inf).reduce_max()
