"""How to lay out a fitted dataset: its x variable, its panels and the scale of each observable."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aicsel.core.collection import Collection
from aicsel.core.dataset import Dataset, Floats
from aicsel.core.formula import TIME
from aicsel.core.model import FamilyName, Model
from aicsel.core.random_effects import build_individual_model, build_typical_model
from aicsel.inference.panels import XAxis, create_x_axis, is_geometric, select_panels
from aicsel.inference.series import Series, find_series, get_x_values

_MIN_SERIES_LENGTH = 3  # shorter series do not show the shape of a curve
_MAX_TITLE_LENGTH = 48  # characters; two lines above the narrowest panel
_MAX_POLYLINE_POINTS = 300  # of a curve that is evaluated only at the measurements


@dataclass(frozen=True, eq=False)
class PanelDesign:
    """A series, and the points at which to evaluate the models in its panel."""

    series: Series
    title: str
    grid: Floats  # (point_count,)
    design: Dataset  # one row for each point of `grid`


@dataclass(frozen=True, kw_only=True, eq=False)
class PanelLayout:
    x_axis: XAxis
    x: Floats  # (measurement_count,)
    panel_designs: Sequence[PanelDesign]  # empty if no single variable orders the predictions
    series_count: int  # including the series without a panel


def create_panel_layout(
    collection: Collection, dataset: Dataset, models: Sequence[Model]
) -> PanelLayout:
    """If the first model has random effects, each individual is a series, however short."""
    column = models[0].group_column
    plain_models = [
        build_individual_model(model)
        if model.group_column == column
        else build_typical_model(model)
        for model in models
    ]
    all_series = find_series(collection, dataset, plain_models)
    along = all_series[0].along
    x = get_x_values(dataset, along)
    is_ordered = _is_ordered(dataset, all_series, 1 if column else _MIN_SERIES_LENGTH)
    if not is_ordered or len(np.unique(x)) == 1:
        along, x = "", number_measurements(dataset)

    def create_panel_design(series: Series) -> PanelDesign:
        title = _format_title(series, dataset)
        if column and title == dataset.columns.labels[column][series.row_indices[0]]:
            title = f"{column}={title}"
        if along and not series.fixed_columns:
            return PanelDesign(series, title, series.x, series.design)
        # If other predictors vary too, a curve at their medians would miss the measurements.
        rows = series.row_indices[np.argsort(x[series.row_indices], kind="stable")]
        rows = rows[np.unique(np.linspace(0, len(rows) - 1, _MAX_POLYLINE_POINTS, dtype=int))]
        return PanelDesign(series, title, x[rows], dataset.take_rows(rows))

    indices = select_panels([series.observable for series in all_series]) if is_ordered else []
    return PanelLayout(
        x_axis=create_x_axis(collection, along, x),
        x=x,
        panel_designs=[create_panel_design(all_series[index]) for index in indices],
        series_count=len(all_series),
    )


def number_measurements(dataset: Dataset) -> Floats:
    """Number the rows of each observable from 1."""
    numbers = np.empty(len(dataset))
    for name in np.unique(dataset.observable):
        mask = dataset.observable == name
        numbers[mask] = np.arange(1, mask.sum() + 1)
    return numbers


def needs_log_scale(values: Floats, noise_scale: Floats, family: FamilyName) -> bool:
    """Whether to plot an observable's measured `values` on a logarithmic axis."""
    if family.has_log_link:
        return bool(values.min() > 0)
    if family.is_discrete:
        return not family.has_trials and is_geometric(values)
    # A logarithmic axis would magnify small values that are mostly noise.
    is_above_noise = np.mean(values > 2 * noise_scale) > 0.9
    return bool(values.min() > 0 and is_above_noise) and is_geometric(values)


def _format_title(series: Series, dataset: Dataset) -> str:
    """Return the condition of `series` or, if that is too long, the names of its experiments."""
    experiments = "; ".join(dict.fromkeys(dataset.experiment[series.row_indices].tolist()))
    if experiments and len(series.condition) > _MAX_TITLE_LENGTH:
        return experiments
    return series.condition


def _is_ordered(dataset: Dataset, all_series: Sequence[Series], min_length: int) -> bool:
    """Whether the x variable orders the predictions, in series long enough to draw."""
    along = all_series[0].along
    x = get_x_values(dataset, along)
    median_length = np.median([len(series.row_indices) for series in all_series])
    if np.isnan(x).any() or (len(all_series) > 1 and median_length < min_length):
        return False
    return along == TIME.name or all(
        _is_monotonic_function(x[series.row_indices], dataset.columns[column][series.row_indices])
        for series in all_series
        for column in series.fixed_columns
    )


def _is_monotonic_function(x: Floats, values: Floats) -> bool:
    """Whether `values` is a monotonic function of `x`, as a dilution is in a titration."""
    order = np.argsort(x)
    steps = np.diff(values[order])
    is_function = not steps[np.diff(x[order]) == 0].any()
    return is_function and not (steps.max() > 0 > steps.min())
