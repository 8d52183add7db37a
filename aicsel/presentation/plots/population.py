"""Plots that check random effects: the visual predictive check, and effects against covariates."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from aicsel.core.errors import InputError
from aicsel.inference.panels import XAxis, is_geometric
from aicsel.inference.population.covariates import CovariateTrends, EffectCovariates
from aicsel.inference.population.predictive_check import (
    LEVEL,
    PERCENTILES,
    ObservableCheck,
    PredictiveCheck,
)
from aicsel.presentation.plots.canvas import Plot
from aicsel.presentation.plots.elements import (
    BLACK,
    COLORS,
    GRAY,
    LegendEntry,
    add_legend,
    add_subplots,
    choose_grid_shape,
    draw_markers,
    format_truncation_note,
    set_log_scale,
    wrap_label,
)
from aicsel.presentation.plots.x_axis import configure_x_axis, convert_x
from aicsel.presentation.tables.individuals import MAX_RELIABLE_SHRINKAGE, format_shrinkage

_CENTER_LINE: dict[str, Any] = {"color": BLACK, "linewidth": 1.5, "marker": "o", "markersize": 3}
_OUTER_LINE: dict[str, Any] = {**_CENTER_LINE, "linewidth": 1, "linestyle": "--", "markersize": 2}
_CENTER_BAND: dict[str, Any] = {"color": COLORS[1], "alpha": 0.3, "linewidth": 0}
_OUTER_BAND: dict[str, Any] = {"color": COLORS[0], "alpha": 0.22, "linewidth": 0}
_MAX_EFFECTS = 8  # rows of panels on a page


def plot_predictive_check(check: PredictiveCheck) -> Plot:
    sentences = [
        f"Visual predictive check of {check.model}. The lines summarise the measurements in bins "
        f"of {check.x_axis.label}. Each band holds {LEVEL:.0%} of the same summary in "
        f"{check.study_count} simulated studies with new individuals, so a line should seldom "
        "leave its band."
    ]
    if any(observable.is_corrected for observable in check.observables):
        sentences.append(
            "Where doses or other conditions differ within a bin, measured and simulated values "
            "are rescaled to the bin's typical prediction."
        )
    if any(observable.censored.any() for observable in check.observables):
        sentences.append("A censored value, measured or simulated, counts as its limit.")
    row_count, column_count = choose_grid_shape(len(check.observables))
    return Plot(
        name="predictive-check",
        caption=" ".join(sentences),
        draw=partial(_draw_predictive_check, check),
        height=0.8 + row_count * (3.2 if column_count == 1 else 2.5),
    )


def plot_effects(effects: EffectCovariates) -> Plot:
    if not effects.covariates:
        raise InputError(
            f"the effects of model `{effects.model}` have nothing to be plotted against",
            hint="it takes an effect that varies, and a column with one value in each individual",
        )
    caption = (
        f"Each individual's random effects in {effects.model}, on the normal scale, against the "
        "columns that describe the individuals. A trend suggests a covariate: add it as an "
        "assumption, and let the ranking decide."
    )
    if max(effects.shrinkage.values()) > MAX_RELIABLE_SHRINKAGE:
        caption += f" Shrinkage above {MAX_RELIABLE_SHRINKAGE:.0%} can hide or invent a trend."
    caption += format_truncation_note(
        len(effects.covariates), effects.covariate_count, "columns, those with the clearest trends"
    )
    count = min(len(effects.shrinkage), _MAX_EFFECTS)
    row_count = count if len(effects.covariates) > 1 else choose_grid_shape(count)[0]
    return Plot(
        name="effects",
        caption=caption + format_truncation_note(count, len(effects.shrinkage), "effects"),
        draw=partial(_draw_effects, effects, count),
        height=max(0.6 + 1.55 * row_count, 2.6),
    )


def _draw_predictive_check(check: PredictiveCheck, figure: Figure) -> None:
    column_count = choose_grid_shape(len(check.observables))[1]
    all_axes = add_subplots(figure, len(check.observables))
    for axes, observable in zip(all_axes, check.observables, strict=True):
        _draw_observable(axes, observable, check.x_axis)
        configure_x_axis(axes, check.x_axis, column_count)
    has_percentiles = any(len(observable.observed) > 1 for observable in check.observables)
    has_means = any(len(observable.observed) == 1 for observable in check.observables)
    center = " or ".join(["median"] * has_percentiles + ["mean"] * has_means)
    outer = f"{PERCENTILES[0]}th and {PERCENTILES[-1]}th percentiles"
    entries: list[LegendEntry] = [
        (Line2D([], [], **_CENTER_LINE), f"measured {center}"),
        (Patch(**_CENTER_BAND), f"simulated {center}"),
    ]
    if has_percentiles:
        entries.append((Line2D([], [], **_OUTER_LINE), f"measured {outer}"))
        entries.append((Patch(**_OUTER_BAND), f"simulated {outer}"))
    add_legend(figure, entries)


def _draw_observable(axes: Axes, check: ObservableCheck, axis: XAxis) -> None:
    centers = convert_x(axis, check.bin_centers)
    draw_markers(axes, convert_x(axis, check.x), check.y, color=GRAY, zorder=1)
    for index, (observed, band) in enumerate(zip(check.observed, check.bands, strict=True)):
        is_center = index == len(check.observed) // 2
        band_style = _CENTER_BAND if is_center else _OUTER_BAND
        if len(centers) == 1:
            axes.vlines(centers, *band, color=band_style["color"], alpha=0.3, linewidth=16)
        else:
            axes.fill_between(centers, *band, **band_style)
        axes.plot(centers, observed, zorder=4, **(_CENTER_LINE if is_center else _OUTER_LINE))
    values = np.concatenate([check.y, check.bands.ravel()])
    if check.is_logarithmic and values.min() >= 0:
        set_log_scale(axes.yaxis, values)
    suffix = ", prediction-corrected" if check.is_corrected else ""
    axes.set_ylabel(wrap_label(check.label + suffix, 36))


def _draw_effects(effects: EffectCovariates, effect_count: int, figure: Figure) -> None:
    """Give each effect a row and each covariate a column. A single covariate needs no column."""
    column_count = len(effects.covariates)
    if has_rows := column_count > 1:
        grid = figure.subplots(
            effect_count, column_count, sharex="col", sharey="row", squeeze=False
        )
    else:
        grid = np.array(add_subplots(figure, effect_count))[:, None]
        column_count = choose_grid_shape(effect_count)[1]
    for index, (name, shrinkage) in enumerate(list(effects.shrinkage.items())[:effect_count]):
        for axes, trends in zip(grid[index], effects.covariates, strict=True):
            _draw_trend(axes, trends, index)
            if index == effect_count - 1 or not has_rows:
                _configure_covariate_axis(axes, trends, column_count)
        label = f"{wrap_label(name, 16)} effect\nshrinkage {format_shrinkage(shrinkage)}"
        grid[index, 0].set_ylabel(label)


def _configure_covariate_axis(axes: Axes, trends: CovariateTrends, column_count: int) -> None:
    axes.set_xlabel(wrap_label(trends.column, 100 // column_count))
    if trends.levels:
        width = 90 // column_count // len(trends.levels)
        labels = [wrap_label(level, max(width, 8)) for level in trends.levels]
        is_crowded = max(map(len, trends.levels)) > width
        axes.set_xticks(range(len(labels)), labels, rotation=90 if is_crowded else 0)
        axes.set_xlim(-0.6, len(labels) - 0.4)
    elif trends.x.min() > 0 and is_geometric(trends.x):
        set_log_scale(axes.xaxis, trends.x, tick_count=3)
    else:
        is_integer = bool((trends.x % 1 == 0).all())
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=is_integer))


def _draw_trend(axes: Axes, trends: CovariateTrends, effect_index: int) -> None:
    x, fitted = trends.x, trends.trends[:, effect_index]
    axes.axhline(0, color=GRAY, linewidth=0.8)
    if trends.levels:
        positions, first_indices = np.unique(x, return_index=True)
        axes.hlines(fitted[first_indices], positions - 0.3, positions + 0.3, color=COLORS[1])
        x = x + 0.18 * np.sin(np.arange(len(x)) * 2.4)  # the golden angle spreads the markers
    else:
        axes.plot(x, fitted, color=COLORS[1], linewidth=1.5, zorder=4)
    draw_markers(axes, x, trends.modes[:, effect_index])
    axes.set_title(f"R² = {trends.explained[effect_index]:.2f}", loc="right", fontsize=8, pad=2)
