"""The tables of predicted curves, their bands, and the most discriminating next measurement."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from aicsel.core.collection import Collection
from aicsel.core.messages import Message, Option
from aicsel.inference.prediction import DatasetPrediction
from aicsel.inference.series import Series
from aicsel.presentation.tables.common import convert_axis_value
from aicsel.presentation.tables.result_table import ResultTable, Row, format_cell
from aicsel.presentation.wording import format_list, format_percent, format_title

_AVERAGE_NAME = "(average)"
_POSITION_COLUMNS = ("observable", "condition", "along", "x")
_BAND_COLUMNS = ("confidence_lower", "confidence_upper", "prediction_lower", "prediction_upper")
_POPULATION_COLUMNS = ("population_lower", "population_upper")
_X_FORMAT = ".6g"
# In noise standard deviations. One measurement cannot separate predictions that are closer.
_MIN_DECISIVE_GAP = 1


def build_curves_table(
    collection: Collection, predictions: Sequence[DatasetPrediction]
) -> ResultTable:
    """The columns of the population band are present if some curve has one."""
    rows: list[Row] = []
    for prediction in predictions:
        for series_prediction in prediction.series_predictions:
            series, average = series_prediction.series, series_prediction.average
            positions = [_get_position_cells(collection, series, x) for x in series.x.tolist()]
            curves = {**({_AVERAGE_NAME: average} if average else {}), **series_prediction.curves}
            for model, curve in curves.items():
                # Without random effects, every individual has the model's one curve.
                population = curve.population or curve.confidence
                arrays = (curve.mean, *curve.confidence, *curve.prediction, *population)
                points = zip(positions, *(array.tolist() for array in arrays), strict=True)
                rows += [
                    (prediction.dataset, model, *position, *values) for position, *values in points
                ]
    columns = ("dataset", "model", *_POSITION_COLUMNS, "mean", *_BAND_COLUMNS)
    table = ResultTable(columns=(*columns, *_POPULATION_COLUMNS), rows=rows)
    has_population = any(prediction.has_population_band for prediction in predictions)
    return table if has_population else table.select_columns(*columns)


def build_next_measurement_table(
    collection: Collection, predictions: Sequence[DatasetPrediction]
) -> ResultTable:
    rows = [
        (
            prediction.dataset,
            *_get_position_cells(collection, point.series, point.x),
            *point.means.keys(),
            *point.means.values(),
            point.separation,
        )
        for prediction in predictions
        if (point := prediction.discriminating_point)
    ]
    pair_columns = ("model", "rival", "model_mean", "rival_mean")
    return ResultTable(columns=("dataset", *_POSITION_COLUMNS, *pair_columns, "gap"), rows=rows)


def arrange_curve_tables(
    collection: Collection, prediction: DatasetPrediction
) -> list[ResultTable]:
    """Return one table for each series."""
    tables = [
        _arrange_series(collection, replace(prediction, series_predictions=[series_prediction]))
        for series_prediction in prediction.series_predictions
    ]
    if any(series_prediction.average for series_prediction in prediction.series_predictions):
        models = format_list(list(prediction.weights))
        note = f"{_AVERAGE_NAME} weighs {models} by their weights in the ranking."
        tables[-1] = replace(tables[-1], notes=[*tables[-1].notes, note])
    return tables


def _arrange_series(collection: Collection, prediction: DatasetPrediction) -> ResultTable:
    """`prediction` has exactly one series."""
    series = prediction.series_predictions[0].series
    curves = build_curves_table(collection, [prediction])
    table = curves.select_columns("model", "x", "mean")
    for band in ("confidence", *["population"] * prediction.has_population_band, "prediction"):
        limits = curves.select_columns(f"{band}_lower", f"{band}_upper").rows
        table = table.assign_column(f"{band} band", _format_bands(limits))
    fixed_values = [f"{name}={format_cell(value)}" for name, value in series.fixed_columns.items()]
    return replace(
        table,
        title=format_title(_format_series_name(series), prediction.dataset),
        labels={"x": _get_axis_name(collection, series)},
        formats={"x": _X_FORMAT},
        key_column_count=2,
        notes=[f"Held at the median: {', '.join(fixed_values)}."] if fixed_values else [],
    )


def format_band_legend(level: float, predictions: Sequence[DatasetPrediction]) -> Message:
    percent = format_percent(level)
    if any(prediction.has_population_band for prediction in predictions):
        option = Option("set", f"{predictions[0].group_column}=LABEL")
        return (
            t"The mean and its {percent} confidence band are for the typical individual, whose "
            t"parameters are the medians; {option} gives one in the data. The population band is "
            t"for the true curve of a new individual, and the prediction band for one measurement "
            t"of a new individual. An empty band is not determined by the data."
        )
    owner = " of the named individual" if predictions[0].group_column else ""
    return (
        f"The {percent} confidence band is for the true curve{owner}, point by point. The "
        "prediction band is for one new measurement. An empty band is not determined by the data."
    )


def format_next_measurement(collection: Collection, prediction: DatasetPrediction) -> list[Message]:
    """Describe the measurement that best separates the two leading models, if there is one."""
    point = prediction.discriminating_point
    if point is None:
        return []
    [row] = build_next_measurement_table(collection, [prediction]).iter_records()
    text = (
        f"{format_title('Measure next', prediction.dataset)}: {_format_series_name(point.series)} "
        f"at {_get_axis_name(collection, point.series)} = {format_cell(row['x'], _X_FORMAT)}. "
        f"There {row['model']} predicts {format_cell(row['model_mean'], '.4g')} and "
        f"{row['rival']} {format_cell(row['rival_mean'], '.4g')}, a gap of "
        f"{format_cell(row['gap'], '.2g')} standard deviations of the noise."
    )
    if row["gap"] < _MIN_DECISIVE_GAP:
        return [
            t"{text} That is too little for one measurement to decide: try elsewhere with "
            t"{Option('at')}, or other conditions with {Option('set')}."
        ]
    return [text]


def _format_bands(limits: Iterable[Row]) -> list[str]:
    """A limit that the data do not set is NaN. A band without either becomes an empty cell."""
    bands = []
    for lower, upper in (map(format_cell, row) for row in limits):
        if lower and upper:
            bands.append(f"{lower} to {upper}")
        else:
            bands.append(f"above {lower}" if lower else upper and f"below {upper}")
    return bands


def _get_position_cells(collection: Collection, series: Series, x: float) -> Row:
    x_cell = convert_axis_value(collection, series.along, x)
    return series.observable, series.condition, series.along, x_cell


def _format_series_name(series: Series) -> str:
    return series.observable + (f" ({series.condition})" if series.condition else "")


def _get_axis_name(collection: Collection, series: Series) -> str:
    return (collection.time_name or "t") if series.along == "t" else series.along
