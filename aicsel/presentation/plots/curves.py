"""Plots of a `PanelSet`: curves, bands and measurements, with one panel for each series."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from aicsel.core.dataset import Floats
from aicsel.core.errors import InputError
from aicsel.inference.panels import Panel, PanelSet, XAxis
from aicsel.inference.prediction import DatasetPrediction
from aicsel.inference.simulation import SimulatedDataset
from aicsel.presentation.plots.canvas import Plot
from aicsel.presentation.plots.elements import (
    BLACK,
    COLORS,
    GRAY,
    LINE_STYLES,
    LegendEntry,
    add_legend,
    add_subplots,
    choose_grid_shape,
    draw_markers,
    format_truncation_note,
    set_log_scale,
    wrap_label,
)
from aicsel.presentation.plots.x_axis import configure_x_axis, convert_x, get_steady_segment

_BAND_OPACITIES = {"confidence": 0.3, "prediction": 0.11}  # in the order of `Panel.bands`
_AVERAGE_STYLE: dict[str, Any] = {"color": BLACK, "linewidth": 0.7}
_TYPICAL_STYLE: dict[str, Any] = {"color": GRAY, "linewidth": 1.2}
_POPULATION_STYLE: dict[str, Any] = {"color": BLACK, "linewidth": 0.8, "linestyle": ":"}
_CENSORED_MARKERS = {-1: ("v", "below this limit"), 1: ("^", "above this limit")}
_ROW_HEIGHTS = {1: 3.2, 2: 2.7, 3: 2.1, 4: 1.5}  # inches, by the number of panels in a row
_MAX_MARKERS_OVER_CURVES = 100  # more would hide the curves, so they are drawn underneath
_LINE_WIDTH_FRACTION = 1 / 200  # of the range of a curve; a closer curve is hidden by it


def plot_prediction(prediction: DatasetPrediction) -> Plot:
    """Plot the curves of the first few models, with the bands of their average."""
    panel_set = prediction.panel_set
    if panel_set is None:
        raise InputError("there is no predicted curve to plot")
    has_average = panel_set.panels[0].average is not None
    band_owner = "the weighted average" if has_average else panel_set.models[0]
    model_count = len(prediction.series_predictions[0].curves)
    caption = (
        f"Predicted curves. The bands belong to {band_owner}."
        + format_truncation_note(len(panel_set.models), model_count, "models")
        + format_truncation_note(len(panel_set.panels), panel_set.series_count, "series")
    )
    band_color = BLACK if has_average else COLORS[0]
    return plot_panels("prediction", caption, panel_set, panel_set.models, band_color=band_color)


def plot_simulation(simulated: SimulatedDataset) -> Plot:
    """Plot synthetic data as points, or a simulation without noise as curves."""
    panel_set = simulated.panel_set
    subject = "Synthetic data from" if simulated.request.noise else "Simulation of"
    caption = f"{subject} {simulated.model.name}." + format_truncation_note(
        len(panel_set.panels), panel_set.series_count, "series"
    )
    return plot_panels("simulation", caption, panel_set, panel_set.models, marker_label="simulated")


def plot_panels(
    name: str,
    caption: str,
    panel_set: PanelSet,
    curve_labels: Sequence[str],
    *,
    band_color: str = COLORS[0],
    marker_label: str = "measured",
    clip_to_data: bool = False,
) -> Plot:
    """With `clip_to_data`, curves extend the y range only a little beyond the measurements."""
    row_count, column_count = choose_grid_shape(len(panel_set.panels))
    return Plot(
        name=name,
        caption=caption,
        draw=partial(_draw_panels, panel_set, curve_labels, band_color, marker_label, clip_to_data),
        height=0.8 + row_count * _ROW_HEIGHTS[column_count],
    )


def _draw_panels(
    panel_set: PanelSet,
    curve_labels: Sequence[str],
    band_color: str,
    marker_label: str,
    clip_to_data: bool,
    figure: Figure,
) -> None:
    panels = panel_set.panels
    column_count = choose_grid_shape(len(panels))[1]
    font_size = 9 if column_count < 4 else 7
    has_one_observable = len({panel.y_label for panel in panels}) == 1
    groups: dict[str, list[tuple[Axes, Panel]]] = {}
    for index, axes in enumerate(add_subplots(figure, len(panels))):
        panel = panels[index]
        _draw_curves(axes, panel, panel_set.x_axis, band_color)
        _draw_measurements(axes, panel, panel_set.x_axis)
        is_bottom_panel = index >= len(panels) - column_count
        configure_x_axis(axes, panel_set.x_axis, column_count, has_label=is_bottom_panel)
        axes.set_title(wrap_label(panel.title, 100 // column_count), fontsize=font_size)
        if not has_one_observable or index % column_count == 0:
            y_label = wrap_label(panel.y_label, 25 if column_count > 2 else 36)
            axes.set_ylabel(y_label, fontsize=font_size)
        groups.setdefault(panel.y_label, []).append((axes, panel))
    for group in groups.values():
        _share_y_scale(group, clip_to_data)
    entries = _list_curve_entries(panel_set, curve_labels, band_color)
    if entries := entries + _list_marker_entries(panels, marker_label):
        add_legend(figure, entries)


def _draw_curves(axes: Axes, panel: Panel, axis: XAxis, band_color: str) -> None:
    is_steady = np.isposinf(panel.grid)
    segments = [(convert_x(axis, panel.grid)[~is_steady], np.flatnonzero(~is_steady))]
    if is_steady.any():
        segments.append((get_steady_segment(axis), np.flatnonzero(is_steady)[[0, 0]]))
    zorder = 4 if len(panel.x) > _MAX_MARKERS_OVER_CURVES else 2
    bands = () if panel.bands is None else zip(panel.bands, _BAND_OPACITIES.values(), strict=True)
    for band, opacity in bands:
        for x, indices in segments:
            if len(x) == 1:
                axes.vlines(x, *band[:, indices], color=band_color, alpha=opacity, linewidth=8)
            else:
                axes.fill_between(
                    x, *band[:, indices], color=band_color, alpha=opacity, linewidth=0
                )
    for x, indices in segments:
        # A line through a single point would be invisible.
        options: dict[str, Any] = {"zorder": zorder, "marker": "o" if len(x) == 1 else ""}
        if panel.typical is not None:
            axes.plot(x, panel.typical[indices], **_TYPICAL_STYLE, **options)
        if panel.population is not None:
            axes.plot(x, panel.population[:, indices].T, **_POPULATION_STYLE, **options)
        for rank, curve in reversed(list(enumerate(panel.curves))):
            axes.plot(x, curve[indices], **_get_line_style(rank), **options)
        if panel.average is not None:
            axes.plot(x, panel.average[indices], **_AVERAGE_STYLE, **options)


def _draw_measurements(axes: Axes, panel: Panel, axis: XAxis) -> None:
    x, is_uncensored = convert_x(axis, panel.x), panel.censored == 0
    draw_markers(axes, x[is_uncensored], panel.y[is_uncensored])
    for side, (marker, _) in _CENSORED_MARKERS.items():
        mask = panel.censored == side
        draw_markers(axes, x[mask], panel.y[mask], **_get_hollow_style(marker))


def _share_y_scale(group: Sequence[tuple[Axes, Panel]], clip_to_data: bool) -> None:
    """Give the panels of one observable one y range.

    The range covers the measurements and, unless `clip_to_data`, the curves. Anything else widens
    it by at most a third on each side, so that a diverging band cannot flatten the data.
    """
    panels = [panel for _, panel in group]
    is_logarithmic = all(panel.is_logarithmic for panel in panels)
    curves = [panel.curves.ravel() for panel in panels]
    bands = [panel.bands.ravel() for panel in panels if panel.bands is not None]
    bands += [panel.typical for panel in panels if panel.typical is not None]
    required = np.concatenate([*(panel.y for panel in panels), *([] if clip_to_data else curves)])
    required, optional = required[np.isfinite(required)], np.concatenate([*curves, *bands])
    if not len(required):
        return
    offset = int(required.min() == 0)  # counts may be 0
    if is_logarithmic:
        with np.errstate(all="ignore"):
            required, optional = np.log(required + offset), np.log(optional + offset)
    low, high = required.min(), required.max()
    span = (high - low) or abs(high) or 1
    optional = optional[np.isfinite(optional)].clip(low - span / 3, high + span / 3)
    margin = span / 25
    limits = np.array([optional.min(initial=low) - margin, optional.max(initial=high) + margin])
    if is_logarithmic:
        limits = np.exp(limits) - offset
    for axes, _ in group:
        if is_logarithmic:
            set_log_scale(axes.yaxis, np.array([0.0, 1.0]) if offset else limits)
        axes.set_ylim(*limits)


def _get_line_style(rank: int) -> dict[str, Any]:
    width = 1.8 if rank == 0 else 1.3
    return {"color": COLORS[rank], "linestyle": LINE_STYLES[rank], "linewidth": width}


def _get_hollow_style(marker: str) -> dict[str, Any]:
    return {"marker": marker, "markerfacecolor": "white", "markeredgewidth": 0.9, "markersize": 5}


def _list_curve_entries(
    panel_set: PanelSet, curve_labels: Sequence[str], band_color: str
) -> list[LegendEntry]:
    panels = panel_set.panels
    entries: list[LegendEntry] = []
    for rank, label in enumerate(curve_labels):
        if any(np.isfinite(panel.curves[rank]).any() for panel in panels):
            if rank > 0 and all(_is_hidden(panel, rank) for panel in panels):
                label += " (hidden by the first)"
            entries.append((Line2D([], [], **_get_line_style(rank)), label))
    if any(panel.average is not None and np.isfinite(panel.average).any() for panel in panels):
        entries.append((Line2D([], [], **_AVERAGE_STYLE), "weighted average"))
    if any(panel.typical is not None for panel in panels):
        entries.append((Line2D([], [], **_TYPICAL_STYLE), "typical individual"))
    if any(panel.population is not None for panel in panels):
        label = f"{100 * panel_set.level:g}% of individuals"
        entries.append((Line2D([], [], **_POPULATION_STYLE), label))
    for index, (kind, opacity) in enumerate(_BAND_OPACITIES.items()):
        if any(
            panel.bands is not None and np.isfinite(panel.bands[index]).any() for panel in panels
        ):
            patch = Patch(color=band_color, alpha=opacity, linewidth=0)
            entries.append((patch, f"{100 * panel_set.level:g}% {kind} band"))
    return entries


def _list_marker_entries(panels: Sequence[Panel], marker_label: str) -> list[LegendEntry]:
    create_handle = partial(Line2D, [], [], linestyle="", color=BLACK)
    entries: list[LegendEntry] = []
    if any(len(panel.y) for panel in panels):
        entries.append((create_handle(marker="o", markersize=4), marker_label))
    for side, (marker, label) in _CENSORED_MARKERS.items():
        if any((panel.censored == side).any() for panel in panels):
            entries.append((create_handle(**_get_hollow_style(marker)), label))
    return entries


@np.errstate(all="ignore")
def _is_hidden(panel: Panel, rank: int) -> bool:
    """Whether the curve `rank` is everywhere within the line width of the first curve."""
    curves: Floats = panel.curves[[0, rank]]
    first, other = np.log(curves) if panel.is_logarithmic else curves
    return bool(np.abs(other - first).max() <= np.ptp(first) * _LINE_WIDTH_FRACTION)
