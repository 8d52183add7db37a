"""Detection of a fitted curve that matches the samples only by oscillating between them."""

from dataclasses import replace

import numpy as np
import sympy

from aicsel.core.correlation import assign_group_indices
from aicsel.core.dataset import Floats, Integers
from aicsel.core.formula import iter_subexpressions
from aicsel.core.model import Model
from aicsel.estimation.diagnostics.residuals import ResidualAnalysis
from aicsel.estimation.local_search import REFINEMENT_ACCURACY
from aicsel.simulation.simulator import SimulationError, Simulator

# Where each sampling interval is evaluated. The spacing is uneven, so it has no alias of its own.
INTERVAL_FRACTIONS = np.array([0, 0.11, 0.24, 0.38, 0.47, 0.62, 0.76, 0.85])
MAX_INTERVALS = 200  # bounds the cost on large datasets
MIN_INTERVALS = 3  # a shorter series says too little about the curve's shape

# A reversal is ignored if it is smaller than these fractions of the noise or of the curve's range.
MIN_TURN_NOISE_FRACTION = 0.01
MIN_OSCILLATION_RANGE_FRACTION = 0.02
# A spike exceeds the sampled values by this many times their range, plus this many times the noise.
SPIKE_RANGE_FACTOR, SPIKE_NOISE_FACTOR = 2, 5


def is_aliased(analysis: ResidualAnalysis, values: Floats) -> bool:
    """Whether a curve has more extrema than samples, or a spike between two samples."""
    problem, series_indices = analysis.problem, analysis.series_indices
    if not _can_alias(problem.model, is_time_course=not analysis.axis_column):
        return False
    start_rows, end_rows = _find_sampling_intervals(analysis)
    if not len(start_rows):
        return False
    try:
        interior = _predict_within_intervals(analysis, values, start_rows, end_rows)
    except SimulationError:
        return False
    mean = analysis.prediction.mean
    curves = np.column_stack([interior, mean[end_rows]])
    has_log_link = analysis.select_rows(lambda family: family.has_log_link)
    noise_sd = np.where(has_log_link, mean, 1) / analysis.inverse_sd
    for series in np.unique(series_indices[start_rows]):
        curve = curves[series_indices[start_rows] == series]
        if len(curve) >= MIN_INTERVALS:
            typical_sd = np.nanmedian(noise_sd[series_indices == series])
            if _has_excess_extrema(curve, typical_sd) or _has_spike(curve, typical_sd):
                return True
    return False


def _can_alias(model: Model, *, is_time_course: bool) -> bool:
    """Whether `model` can oscillate. One with repeated doses or inputs is expected to."""
    has_repeats = any(
        event.every or event.schedule or event.when for event in model.events.values()
    )
    if has_repeats or model.inputs or (model.initial and not is_time_course):
        return False
    return len(model.odes) > 1 or any(
        formula.func in (sympy.sin, sympy.cos)
        for formula in iter_subexpressions(*model.iter_formulas())
    )


def _find_sampling_intervals(analysis: ResidualAnalysis) -> tuple[Integers, Integers]:
    """Return the rows at the start and at the end of each interval between samples of a series."""
    finite_rows = np.flatnonzero(np.isfinite(analysis.axis_values))
    points = assign_group_indices(analysis.series_indices, analysis.axis_values)
    rows = finite_rows[np.unique(points[finite_rows], return_index=True)[1]]
    intervals = np.flatnonzero(np.diff(analysis.series_indices[rows]) == 0)[:MAX_INTERVALS]
    return rows[intervals], rows[intervals + 1]


def _predict_within_intervals(
    analysis: ResidualAnalysis, values: Floats, start_rows: Integers, end_rows: Integers
) -> Floats:
    """Return the predicted means, with shape (intervals, len(INTERVAL_FRACTIONS))."""
    problem = analysis.problem
    starts, ends = analysis.axis_values[start_rows, None], analysis.axis_values[end_rows, None]
    grid = (starts + INTERVAL_FRACTIONS * (ends - starts)).ravel()
    design = problem.dataset.take_rows(np.repeat(start_rows, len(INTERVAL_FRACTIONS)))
    if analysis.axis_column:
        numbers = {**design.columns.numbers, analysis.axis_column: grid}
        design = replace(design, columns=replace(design.columns, numbers=numbers))
    else:
        design = replace(design, time=grid)
    simulator = Simulator(problem.model, design, problem.integrator, problem.parameters)
    prediction = simulator.predict_measurements(values, REFINEMENT_ACCURACY)
    return prediction.mean.reshape(len(start_rows), -1)


def _has_excess_extrema(curve: Floats, noise_sd: float) -> bool:
    """`curve` has one row per interval, from its starting sample to its ending one."""
    total_variation = np.abs(np.diff(curve)).sum(axis=1)
    net_change = np.abs(curve[:, -1] - curve[:, 0])
    has_extremum = total_variation - net_change > MIN_TURN_NOISE_FRACTION * noise_sd
    # With at most one extremum, total variation = 2 * range - net change.
    excess_variation = total_variation - 2 * np.ptp(curve, axis=1) + net_change
    threshold = max(noise_sd, MIN_OSCILLATION_RANGE_FRACTION * np.ptp(curve)) / 2
    has_second_extremum = excess_variation > threshold
    extremum_count = has_extremum.sum() + has_second_extremum.sum()
    return bool(has_second_extremum.any() and extremum_count > len(curve))


def _has_spike(curve: Floats, noise_sd: float) -> bool:
    samples = curve[:, [0, -1]]
    overshoot = max(curve.max() - samples.max(), samples.min() - curve.min())
    return bool(overshoot > SPIKE_RANGE_FACTOR * np.ptp(samples) + SPIKE_NOISE_FACTOR * noise_sd)
