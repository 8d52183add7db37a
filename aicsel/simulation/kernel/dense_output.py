"""Steps that pass over samples, whose records are then interpolated.

A step still ends at a sample: the last one that it can reach. So sparse samples are never
interpolated, and a plan with few samples does not compile this module's functions.

The interpolant of each state is y + θΔ + θ(1 - θ)(c0 + c1 θ + c2 θ²), for θ from 0 to 1. It is of
order 4 with either method. The Python functions here emit IR.
"""

from collections.abc import Sequence
from functools import cache

from aicsel.simulation.kernel import tableaux
from aicsel.simulation.kernel.arguments import IRArguments
from aicsel.simulation.kernel.llvm.builder import (
    INTEGER,
    POINTER,
    REAL,
    IRArray,
    IRBuilder,
    IRValue,
    Operand,
)
from aicsel.simulation.kernel.llvm.compiler import Library, hold_compiler_lock
from aicsel.simulation.kernel.steppers import (
    FSAL_STAGE,
    emit_add_square,
    emit_atol,
    emit_is_stiff,
    emit_largest_mean,
    emit_sensitivity_error,
    emit_weighted_sum,
    get_stage_arrays,
)

# The steps saved repay the compilation only if some simulation has this many samples,
MIN_DENSE_SAMPLES = 32
# and if the samples of all the simulations, times the states, are this many.
MIN_SAMPLED_STATES = 1000
# A step passes over at most this many samples per state, whose records cost more than the step.
# So the error still falls as the data grow, and as the likelihood becomes more sensitive to it.
MAX_SAMPLES_PER_STATE = 32
# The fractions θ at which the interpolant of Rodas5P is tested. One alone could be a root of
# the error.
DEFECT_FRACTIONS = (0.3, 0.7)
DENSE_ARRAY_COUNT = 5  # c0, c1, c2, and then the errors and the rates of that test


@hold_compiler_lock
@cache
def compile_dense_output(width: int) -> Library:
    """Compile two functions of (KernelArguments*, pointer to the step size, ...). Never freed.

    `extend_step(..., max_time)` lengthens a step that ends at the current stop, and returns the
    position of the stop at which it now ends. `interpolate_samples(..., end_position)` writes the
    records before that stop, and returns the squared error norm of the interpolant.
    """
    builder = IRBuilder(width)
    define = builder.define_function
    with define("extend_step", POINTER, POINTER, REAL, returns=INTEGER) as (pointer, step, time):
        _emit_extend_step(builder, IRArguments(pointer), IRArray(step, builder.vector_type), time)
    with define("interpolate_samples", POINTER, POINTER, INTEGER, returns=REAL) as arguments:
        args, h = IRArguments(arguments[0]), IRArray(arguments[1], builder.vector_type).load()
        _emit_fill_coefficients(builder, args, h)
        _emit_write_records(builder, args, h, end_position=arguments[2])
        builder.emit_return(_emit_interpolant_error(builder, args))
    return Library(str(builder))


def emit_interpolant_coefficients(
    args: IRArguments, h: IRValue, change: IRValue, stages: Sequence[IRValue]
) -> list[IRValue]:
    """Return c0, c1 and c2 of a state that has `stages`, and changes by `change` in the step."""
    c0 = h * stages[0] - change
    quartic = h * emit_weighted_sum(tableaux.DORMAND_PRINCE_DENSE, stages)
    explicit = (c0, change - h * stages[FSAL_STAGE] - c0 + quartic, -quartic)
    implicit = (emit_weighted_sum(weights, stages) for weights in tableaux.RODAS_DENSE)
    return list(map(emit_is_stiff(args).select, implicit, explicit, strict=True))


def _emit_extend_step(
    builder: IRBuilder, args: IRArguments, lane_steps: IRArray, max_time: IRValue
) -> None:
    first_position = args.stop_position.load()
    limit = args.end_stop.load().clamp_max(
        first_position + MAX_SAMPLES_PER_STATE * args.dynamic_count
    )
    end_position = builder.allocate_variable(first_position)
    end_time = builder.allocate_variable(args.y[args.state_count])
    with builder.emit_for(limit, start=first_position) as position:
        stop = args.stops[args.stop_order[position]]
        time = args.values[stop.time]
        is_event = stop.function.cast_type("ptrtoint", INTEGER) > 0
        # Estimated times may be in another order in another lane, which would extrapolate.
        is_unordered = (time < end_time.load()).reduce_any()
        builder.emit_break_if(is_event | is_unordered | ~(time.lane0 < max_time))
        end_position.store(position)
        end_time.store(time)
    with builder.emit_if(end_position.load() > first_position):
        lane_steps.store(lane_steps.load() + (end_time.load() - args.target_time.load()))
    builder.emit_return(end_position.load())


def _get_coefficient_arrays(args: IRArguments) -> list[IRArray]:
    return [args.dense_coefficients + args.dynamic_count * index for index in range(3)]


def _emit_fill_coefficients(builder: IRBuilder, args: IRArguments, h: IRValue) -> None:
    stages, arrays = get_stage_arrays(args), _get_coefficient_arrays(args)
    with builder.emit_for(args.dynamic_count) as i:
        change = args.y_next[i] - args.y[i]
        coefficients = emit_interpolant_coefficients(args, h, change, [k[i] for k in stages])
        for array, coefficient in zip(arrays, coefficients, strict=True):
            array[i] = coefficient


def _emit_interpolate_state(
    args: IRArguments, index: IRValue, theta: Operand, c: Sequence[IRValue]
) -> IRValue:
    start = args.y[index]
    curve = (c[0] + theta * (c[1] + theta * c[2])) * (1 - theta)
    return start + theta * (args.y_next[index] - start + curve)


def _emit_write_records(
    builder: IRBuilder, args: IRArguments, h: IRValue, end_position: IRValue
) -> None:
    arrays = _get_coefficient_arrays(args)
    end_time = args.values[args.stops[args.stop_order[end_position]].time]
    inverse_step = (h > 0).select(1 / h, 0)
    with builder.emit_for(end_position, start=args.stop_position.load()) as position:
        stop = args.stops[args.stop_order[position]]
        theta = 1 - (end_time - args.values[stop.time]) * inverse_step
        record = args.values + stop.offset
        with builder.emit_for(args.probed_count) as column:
            i = args.probed_indices[column]
            with builder.emit_if(i < args.state_count):
                state = _emit_interpolate_state(args, i, theta, [array[i] for array in arrays])
                record[column] = state.clamp_min(args.lower_bounds[i])
            with builder.emit_if(i >= args.state_count):  # a discrete variable
                record[column] = args.y[i]


def _emit_interpolant_error(builder: IRBuilder, args: IRArguments) -> IRValue:
    """Return the squared error norm, relative to each state's smaller end.

    For Dormand-Prince the step's own estimate has the order of the interpolant. Rodas5P can end a
    long step exactly on a slow manifold that its interpolant leaves, so the defect is tested.
    """
    total = builder.allocate_variable(0, builder.vector_type)
    is_stiff = emit_is_stiff(args)
    with builder.emit_for(is_stiff.select(builder.create_constant(2, INTEGER), 1)) as index:
        errors = args.dense_coefficients + args.dynamic_count * 3
        with builder.emit_if(is_stiff):
            _emit_filtered_defect(
                builder, args, index.is_equal(0).select(*DEFECT_FRACTIONS), errors
            )
        with builder.emit_for(args.state_count) as i:
            error = is_stiff.select(errors[i], get_stage_arrays(args)[-1][i])
            magnitude = abs(args.y_next[i]).clamp_max(abs(args.y[i]))
            weight = 1 / (magnitude * args.rtol + emit_atol(args, i))
            for component in (error, emit_sensitivity_error(args, error)):
                emit_add_square(total, component, weight)
    return emit_largest_mean(args, total.load())


def _emit_filtered_defect(
    builder: IRBuilder, args: IRArguments, theta: IRValue, errors: IRArray
) -> None:
    """Solve (I - γhJ) e = γ (h f(p) - dp/dθ) for the `errors` e of the interpolant p at `theta`.

    In a stiff direction, e is the distance from the slow manifold.
    """
    arrays, rates = _get_coefficient_arrays(args), errors + args.dynamic_count
    with builder.emit_for(args.dynamic_count) as i:
        c = [array[i] for array in arrays]
        args.y_stage[i] = _emit_interpolate_state(args, i, theta, c)
        slope = args.y_next[i] - args.y[i] + (1 - 2 * theta) * c[0]
        slope += theta * ((2 - 3 * theta) * c[1] + theta * (3 - 4 * theta) * c[2])
        errors[i] = -tableaux.RODAS_GAMMA * slope
    builder.emit_call(args.compute_rates, args.y_stage, args.cache, rates)
    builder.emit_call(args.solve, args.lu_entries, rates, errors)
