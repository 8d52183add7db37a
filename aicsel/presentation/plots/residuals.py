"""Plots of one model at the measurements: measured against fitted values, and residuals."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from aicsel.core.errors import InputError
from aicsel.inference.fitted_curves import FittedCurves, FittedPoints
from aicsel.inference.panels import XAxis, is_geometric
from aicsel.presentation.plots.canvas import Plot
from aicsel.presentation.plots.elements import (
    BLACK,
    COLORS,
    GRAY,
    MARKERS,
    LegendEntry,
    add_legend,
    add_subplots,
    choose_grid_shape,
    draw_markers,
    set_log_scale,
    wrap_label,
)
from aicsel.presentation.plots.x_axis import configure_x_axis, convert_x


def plot_agreement(curves: FittedCurves) -> Plot:
    """Plot measured against fitted values, with one panel for each observable."""
    groups = _pool_if_many(curves.points)
    caption = (
        f"Each measurement against its fitted value under {curves.models[0]}. A perfect fit would "
        "lie on the line."
    )
    if curves.group_column:
        caption += f" The fitted values are those of each {curves.group_column}'s own curve."
    if all(group.prediction_band is not None for group in groups):
        caption += " Bars are 95% prediction intervals."
    return Plot(
        name="agreement",
        caption=caption,
        draw=partial(_draw_agreement, groups),
        height=3.4 if len(groups) == 1 else 2.7 * choose_grid_shape(len(groups))[0],
    )


def plot_residuals(curves: FittedCurves) -> Plot:
    """Plot the standardized residuals against the x variable, and against the fitted values."""
    if curves.panel_set is None or not curves.points:
        raise InputError("there are no residuals to plot", hint=curves.failure_reason)
    qualifier = " (Pearson's for counts)" if curves.has_counts else ""
    caption = (
        f"Residuals of {curves.models[0]}, in units of sigma{qualifier}. They should scatter "
        "evenly about zero, with no trend or funnel, and few should lie far beyond the dotted "
        "lines."
    )
    if curves.group_column:
        caption += (
            f" They are measured from each {curves.group_column}'s own curve, so with few "
            "measurements of each they are smaller than the noise."
        )
    if curves.has_correlation:
        caption += (
            " The errors are correlated, so each residual is less what the earlier ones of its "
            "series predict, over the standard deviation that remains."
        )
    if curves.has_censored_values:
        caption += " Censored values have no residual."
    return Plot(
        name="residuals",
        caption=caption,
        draw=partial(_draw_residuals, _pool_if_many(curves.points), curves.panel_set.x_axis),
        height=2.7,
    )


def _draw_agreement(groups: Sequence[FittedPoints], figure: Figure) -> None:
    for axes, group in zip(add_subplots(figure, len(groups)), groups, strict=True):
        diagonal = [group.fitted.min(), group.fitted.max()]
        axes.plot(diagonal, diagonal, color=COLORS[0], linewidth=1.2, zorder=4)
        if (band := group.prediction_band) is not None:
            axes.vlines(group.fitted, *band, color=COLORS[0], alpha=0.2, linewidth=3)
        draw_markers(axes, group.fitted, group.y)
        values = np.concatenate([group.y, group.fitted])
        if group.is_logarithmic and values.min() > 0:
            set_log_scale(axes.xaxis, values)
            set_log_scale(axes.yaxis, values)
        axes.set(xlabel="fitted", ylabel="measured", title=wrap_label(group.label, 30))


def _draw_residuals(groups: Sequence[FittedPoints], axis: XAxis, figure: Figure) -> None:
    left, right = figure.subplots(1, 2, sharey=True)
    entries: list[LegendEntry] = []
    for index, group in enumerate(groups):
        style: dict[str, Any] = {"color": COLORS[index], "marker": MARKERS[index]}
        draw_markers(left, convert_x(axis, group.x), group.residuals, **style)
        draw_markers(right, group.fitted, group.residuals, **style)
        entries.append((Line2D([], [], linestyle="", markersize=4, **style), group.label))
    fitted = np.concatenate([group.fitted for group in groups])
    if fitted.min() > 0 and (is_geometric(fitted) or any(group.is_logarithmic for group in groups)):
        set_log_scale(right.xaxis, fitted)
    configure_x_axis(left, axis, column_count=2)
    for axes in (left, right):
        axes.axhline(0, color=BLACK, linewidth=0.8)
        for level in (-2, 2):
            axes.axhline(level, color=GRAY, linewidth=1, linestyle=":")
    max_residual = max(np.nanmax(np.abs(group.residuals), initial=0) for group in groups)
    y_limit = 1.08 * max(2.5, max_residual)
    left.set(ylabel="standardised residual", ylim=(-y_limit, y_limit))
    right.set_xlabel("fitted value")
    if len(groups) > 1:
        add_legend(figure, entries)


def _pool_if_many(groups: Sequence[FittedPoints]) -> Sequence[FittedPoints]:
    """Merge the observables into one group if there are more of them than colors."""
    if len(groups) <= len(COLORS):
        return groups
    y = np.concatenate([group.y for group in groups])
    pooled = FittedPoints(
        label="all observables",
        is_logarithmic=is_geometric(y) or all(group.is_logarithmic for group in groups),
        x=np.concatenate([group.x for group in groups]),
        y=y,
        fitted=np.concatenate([group.fitted for group in groups]),
        residuals=np.concatenate([group.residuals for group in groups]),
        prediction_band=None,
    )
    return [pooled]
