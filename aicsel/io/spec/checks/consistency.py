"""Validation of a model against the data. Each error is located at its row."""

from dataclasses import replace
from functools import partial

import numpy as np
from sympy import Expr, S, Symbol

from aicsel.core.arithmetic import substitute_symbols
from aicsel.core.dataset import Dataset
from aicsel.core.errors import InputError
from aicsel.core.formula import TIME, find_symbols
from aicsel.core.input_range import check_input_range
from aicsel.core.model import Model, Noise, Observable
from aicsel.core.parameters import find_dynamic_symbols
from aicsel.core.reduction import find_at_calls, find_reachable_symbols
from aicsel.io.spec.blocks import VALUE_NAMESPACE, BlockSection, ModelBlock, build_definition_graph
from aicsel.io.spec.checks.correlation import check_correlations
from aicsel.io.spec.checks.events import check_events
from aicsel.io.spec.checks.names import resolve_data_symbols
from aicsel.io.spec.checks.partial_evaluation import PartialEvaluator, RowMask
from aicsel.io.spec.data.spec_data import SpecData
from aicsel.io.spec.data.stacked_table import TIME_COLUMN
from aicsel.io.spec.observables import get_scale_key
from aicsel.io.spec.parsing import Formula, get_column_name
from aicsel.io.spec.time_axis import ORIGIN

# Times that begin more than this many time spans from 0, such as calendar years, are unlikely to
# have their initial values at t = 0.
_MAX_START_GAP_IN_SPANS = 10
# The round-off allowed in a time such as t - 7, both relative and absolute.
_TIME_TOLERANCE = 1e-12


def check_model_against_data(model: Model, block: ModelBlock, data: SpecData) -> None:
    dataset = data.measurements.dataset
    columns = replace(dataset.columns, numbers={**dataset.columns.numbers, TIME.name: dataset.time})
    samples = PartialEvaluator(model, columns, len(dataset), data.measurements.locate_measurement)
    data_symbols = resolve_data_symbols(samples, block, data)
    for symbol, input_ in model.inputs.items():
        if input_.schedule:
            _check_input_has_values(symbol, input_.schedule, block, data)
    if data.has_data:
        check_correlations(samples, block, data)
        _check_times(samples, block, data)
        _check_constant_per_experiment(find_dynamic_symbols(model) & data_symbols, samples, data)
        dynamics = [*model.odes.values(), *model.initial.values(), model.start]
        samples.check_values_present(dynamics, np.ones(len(dataset), dtype=bool))
        for name, observable in model.observables.items():
            _check_observable(name, observable, samples, block, dataset)
        if model.random:
            _check_groups(samples, block, data)
        for measured in data.datasets if model.inputs else ():
            check_input_range(model, measured, partial(block.locate_entry, VALUE_NAMESPACE))
    check_events(samples, block, data)


def _check_groups(samples: PartialEvaluator, block: ModelBlock, data: SpecData) -> None:
    """Require an individual for each measurement, and several individuals in each dataset."""
    model, column = samples.model, samples.model.group_column
    samples.reject_rows(
        samples.find_missing_rows(model.effect_symbols[0]),
        f"`{column}` is empty here, but the random effects of model `{model.name}` need it",
        "give the row a label, or leave it out with `where`",
    )
    for dataset in data.datasets:
        labels = dataset.columns.labels[column]
        if (labels == labels[0]).all() and dataset.sample_size:
            scope = f" in dataset `{dataset.name}`" if dataset.name else ""
            hint = "a standard deviation needs several individuals: remove it from `random`"
            if column == data.outline.document["datasets"].text:
                hint = f"`datasets` fits each {column} alone: move `{column}` to `experiments`"
            location = block.locate_entry(BlockSection.RANDOM, next(iter(model.random)))
            message = f"`{column}` has the single label `{labels[0]}`{scope}"
            raise InputError(message, location, hint)


def _check_input_has_values(
    symbol: Symbol, schedule_name: str, block: ModelBlock, data: SpecData
) -> None:
    location = block.locate_entry(VALUE_NAMESPACE, symbol.name)
    if schedule_name not in data.schedules:
        hint = "give the spec `data`, or the input a `file`"
        raise InputError(f"`{symbol}` has no table", location, hint)
    schedule = data.schedules[schedule_name]
    has_no_rows = schedule.group_indices == len(schedule.row_groups) - 1  # for each experiment
    if has_no_rows.any():
        keys = data.measurements.experiment_keys.values()
        experiment = ", ".join(labels[has_no_rows.argmax()] for labels in keys)
        qualifier = f" for `{experiment}`" if experiment else ""
        message = f"input `{symbol}` has no values{qualifier} in {schedule.table.file_names}"
        raise InputError(message, location)


def _check_times(samples: PartialEvaluator, block: ModelBlock, data: SpecData) -> None:
    model, measurements = samples.model, data.measurements
    if not (model.initial or model.inputs or TIME in find_symbols(*model.iter_formulas())):
        return
    if TIME_COLUMN in measurements.column_errors:
        raise measurements.column_errors[TIME_COLUMN]
    if TIME_COLUMN not in data.table:
        location = data.outline.document["data"].location
        raise data.table.create_missing_column_error(TIME_COLUMN, location)
    time = measurements.dataset.time
    samples.reject_rows(np.isnan(time), "this measurement has no time")
    if not np.isfinite(time).any():
        return
    _check_start_declared(model, block, data)
    if model.initial:
        samples.reject_rows(
            time < samples.evaluate_or_nan(model.start),
            "this sample is taken before `start`",
            "move `start`, or leave the row out with `where`",
        )


def _check_start_declared(model: Model, block: ModelBlock, data: SpecData) -> None:
    """Require a `start` where the default of 0 is probably not intended."""
    time = data.measurements.dataset.time
    finite_times = time[np.isfinite(time)]
    first_time = finite_times.min()
    first_text = data.time_axis.format_time(first_time)
    location = data.measurements.locate_measurement(int((time == first_time).argmax()))
    start = block.get_setting(BlockSection.START)
    if data.time_axis.has_dates:
        if start is None:
            hint = f"add the date on which `t` is 0, as in `start: {first_text}`"
            raise InputError("the times are dates, so the spec needs a `start`", location, hint)
        if not _can_be_date(start, block, data):
            hint = f"write a date, as in `start: {first_text}` or `start: {first_text} - lag`"
            raise InputError("the times are dates, but `start` is not", start.location, hint)
        return
    is_far_from_zero = abs(first_time) > _MAX_START_GAP_IN_SPANS * np.ptp(finite_times)
    if model.initial and start is None and is_far_from_zero:
        message = f"the times begin at {first_text}, far from 0, so the spec needs a `start`"
        hint = f"add `start: {first_text}`, or `start: 0` if that is intended"
        raise InputError(message, location, hint)


def _can_be_date(formula: Formula, block: ModelBlock, data: SpecData) -> bool:
    """Whether `formula` depends on a date literal or a column, possibly through definitions."""
    graph = build_definition_graph(block)
    leaves = find_reachable_symbols([formula.expr], graph) - graph.keys()
    return any(symbol == ORIGIN or symbol.name in data.table for symbol in leaves)


def _check_constant_per_experiment(
    symbols: set[Symbol], samples: PartialEvaluator, data: SpecData
) -> None:
    """An experiment is one simulation, so the columns that it depends on must be constant."""
    measurements = data.measurements
    first_indices = measurements.first_indices[measurements.experiment_indices]
    for symbol in sorted(symbols, key=lambda symbol: symbol.name):
        label_column = samples.label_columns.get(symbol)
        if label_column:
            labels = samples.columns.labels[label_column]
            differs = labels != labels[first_indices]
        else:
            values = samples.columns[symbol.name]
            first_values = values[first_indices]
            differs = (values != first_values) & ~(np.isnan(values) & np.isnan(first_values))
        if not differs.any():
            continue
        name = label_column or get_column_name(symbol)
        hint = f"add `{name}` to `experiments`, or if it varies in time, declare it in `inputs`"
        if data.table.get_header(name) == data.table.get_header(TIME_COLUMN):
            hint = "the time is `t` in formulas"
        first_location = measurements.locate_measurement(first_indices[differs.argmax()])
        message = (
            f"the simulation depends on `{name}`, which differs from its value at "
            f"{first_location} in the same experiment"
        )
        samples.reject_rows(differs, message, hint)


def _check_observable(
    name: str,
    observable: Observable,
    samples: PartialEvaluator,
    block: ModelBlock,
    dataset: Dataset,
) -> None:
    model = samples.model
    rows = (dataset.observable == name) & ~np.isnan(dataset.value)
    formulas = [observable.formula, *observable.noise.formulas]
    if Symbol(name) in find_symbols(observable.formula) & model.columns:
        message = f"`{name}` is predicted from its own measurements in model `{model.name}`"
        hint = "the formula needs a state, a parameter or a definition of that name"
        raise InputError(message, block.locate_entry(BlockSection.OBSERVE, name), hint)
    samples.check_values_present(formulas, rows)
    for call in find_at_calls(*formulas) if model.initial else ():
        start, time = samples.evaluate_or_nan(model.start), samples.evaluate_or_nan(call.args[1])
        is_at_start = np.isclose(time, start, rtol=_TIME_TOLERANCE, atol=_TIME_TOLERANCE)
        samples.reject_rows(
            rows & (time < start) & ~is_at_start,
            f"for this row, `at()` in `{name}` looks back before `start`",
            "move `start` earlier, or limit the time with `max`, as in at(x, max(t - 7, 0))",
        )
    _check_support(name, observable.noise, rows, samples, dataset)


def _check_support(
    name: str, noise: Noise, rows: RowMask, samples: PartialEvaluator, dataset: Dataset
) -> None:
    """Reject a measurement outside the support of its noise family, and an invalid scale."""
    model, value, censored = samples.model, dataset.value, dataset.censored
    context = f"model `{model.name}` gives `{name}` {noise.family} noise"
    if noise.family.has_log_link:
        samples.reject_rows(
            rows & (value <= 0),
            f"{context}, which needs values above 0",
            "write a value below the detection limit as `<0.1`, or leave the row out with `where`",
        )
    if noise.family.is_discrete:
        is_invalid = (value < 0) | (value % 1 != 0) | ((value == 0) & (censored < 0))
        samples.reject_rows(rows & is_invalid, f"{context}, which needs whole numbers >= 0")
    if noise.family.has_trials:
        trials = samples.evaluate_formula(noise.trials)
        if trials is None:
            message = f"{context}, but its `trials` uses more than columns and fixed values"
            samples.reject_rows(rows, message, "N counts the trials, so give them as a column")
            return
        message = f"{context}, but its `trials` is not a whole number here"
        samples.reject_rows(rows & (trials % 1 != 0), message)
        exceeds = (value > trials) | ((value == trials) & (censored > 0))
        samples.reject_rows(rows & exceeds, f"{context}, but the count is above its `trials`")

    # An implicit sigma is a positive factor, so the rest of the scale can still be checked.
    unit_sigmas: dict[Expr, Expr] = {
        parameter.symbol: S.One for parameter in model.parameters if parameter.is_implicit
    }
    scale = samples.evaluate_formula(substitute_symbols(noise.scale, unit_sigmas))
    if scale is not None:
        scale_key = get_scale_key(noise.family)
        keys = f"`{scale_key}`" if noise.family.is_discrete else "`sigma` or `weight`"
        samples.reject_rows(
            rows & ~((scale > 0) & np.isfinite(scale)),
            f"the {keys} of `{name}` is not a finite number above 0 here",
            "leave the row out with `where`",
        )
