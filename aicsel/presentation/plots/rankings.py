"""Plots of rankings: Δ and weight by model, weight by option, and weight by dataset."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from aicsel.core.dataset import Floats
from aicsel.core.errors import InputError
from aicsel.presentation.plots.canvas import Plot
from aicsel.presentation.plots.elements import (
    BAR_ROW_HEIGHT,
    BLACK,
    COLORS,
    GRAY,
    MAX_BARS,
    ROW_LABEL_WIDTH,
    add_legend,
    draw_bars,
    format_truncation_note,
    number_names,
    set_fraction_axis,
    set_row_labels,
    wrap_label,
)
from aicsel.presentation.tables.result_table import WEIGHT_FORMAT, format_cell
from aicsel.selection.averaging import OptionWeight, compute_assumption_weights
from aicsel.selection.criteria import CRITERION_LABELS
from aicsel.selection.ranking import RankedEntry, Ranking

MAX_DATASET_COLUMNS = 40  # their labels would overlap beyond it
_MAX_OPTIONS = 40  # rows that fill a page
_MAX_ANNOTATED_COLUMNS = 14  # narrower cells cannot hold a number
_MAX_DELTA = 30  # longer bars are truncated, so that small differences stay visible
# Substantial and essentially no support: Burnham & Anderson (2002), Model Selection and
# Multimodel Inference, section 2.6.
_DELTA_GUIDES = (2, 10)


def plot_weights(ranking: Ranking) -> Plot:
    """Plot Δ and the weight of the best models as bars."""
    entries, criterion = ranking.ranked[:MAX_BARS], CRITERION_LABELS[ranking.criterion]
    if not entries:
        raise InputError("there are no weights to plot, because no model is ranked")
    names = number_names(entry.fit.model for entry in entries)
    line_breaks = max(wrap_label(name, ROW_LABEL_WIDTH).count("\n") for name in names)
    caption = (
        f"Δ{criterion} and weight of each model. A model left of the dotted line at 2 has "
        "substantial support, and one right of that at 10 has essentially none."
    )
    caption += _format_adjustment_note([ranking])
    if entries[-1].delta > _MAX_DELTA:
        caption += " An arrow marks a bar that is cut short."
    caption += format_truncation_note(
        len(entries), len(ranking.ranked), "ranked models, the best first"
    )
    return Plot(
        name="weights",
        caption=caption,
        draw=partial(_draw_weights, entries, names, criterion),
        height=0.95 + (BAR_ROW_HEIGHT + 0.05 * line_breaks) * len(entries),
    )


def plot_assumptions(ranking: Ranking) -> Plot:
    """Plot the summed weight of each option of each assumption."""
    options = [
        option for option in compute_assumption_weights(ranking) if option.weight is not None
    ]
    if not options:
        raise InputError("there are no assumption weights to plot: no ranked model has assumptions")
    shown = options[:_MAX_OPTIONS]
    return Plot(
        name="assumptions",
        caption="Weight of each option of each assumption. It is the sum over the option's models."
        + _format_adjustment_note([ranking])
        + format_truncation_note(len(shown), len(options), "options"),
        draw=partial(_draw_assumptions, shown),
        height=0.65 + BAR_ROW_HEIGHT * len(shown),
    )


def plot_dataset_weights(rankings: Sequence[Ranking], models: Sequence[str]) -> Plot:
    """Plot a heat map with a row for each of `models` and a column for each dataset."""
    shown_rankings, shown_models = rankings[:MAX_DATASET_COLUMNS], models[:MAX_BARS]
    columns = [
        {entry.fit.model: entry.weight for entry in ranking.ranked} for ranking in shown_rankings
    ]
    weights = np.array(
        [[column.get(name, math.nan) for column in columns] for name in shown_models]
    )
    datasets = [ranking.dataset for ranking in shown_rankings]
    return Plot(
        name="datasets",
        caption="Weight of each model in each dataset. A dash marks a model that is not ranked."
        + _format_adjustment_note(shown_rankings)
        + format_truncation_note(
            len(shown_models), len(models), "models, those with the most weight"
        )
        + format_truncation_note(len(datasets), len(rankings), "datasets"),
        draw=partial(_draw_dataset_weights, weights, shown_models, datasets),
        height=1.1 + 0.32 * max(len(shown_models), 2),
    )


def _format_adjustment_note(rankings: Sequence[Ranking]) -> str:
    is_adjusted = any(ranking.is_adjusted for ranking in rankings)
    return " The values are the robust ones, which allow for dependent errors." * is_adjusted


def _draw_weights(
    entries: Sequence[RankedEntry], names: Sequence[str], criterion: str, figure: Figure
) -> None:
    left, right = figure.subplots(1, 2, sharey=True)
    colors = [COLORS[0] if entry.in_set else GRAY for entry in entries]
    lengths = [min(entry.delta, _MAX_DELTA) for entry in entries]
    labels = [
        format_cell(entry.delta, ".1f") + (" →" if entry.delta > _MAX_DELTA else "")
        for entry in entries
    ]
    draw_bars(left, lengths, labels, colors)
    for delta in _DELTA_GUIDES:
        left.axvline(delta, color=GRAY, linestyle=":", linewidth=1, zorder=0)
    left.set(xlabel=f"Δ{criterion}", xlim=(0, max(1.3 * max(lengths), _DELTA_GUIDES[-1] + 1)))
    set_row_labels(left, names)
    _draw_weight_bars(right, [entry.weight for entry in entries], colors)
    meanings = {COLORS[0]: "in the 95% set", GRAY: "outside it"}
    add_legend(
        figure, [(Patch(color=color), text) for color, text in meanings.items() if color in colors]
    )


def _draw_assumptions(options: Sequence[OptionWeight], figure: Figure) -> None:
    """`options` are grouped by assumption, each group in descending order of weight."""
    axes = figure.subplots()
    sizes = [len(list(group)) for _, group in groupby(options, lambda option: option.assumption)]
    colors = [COLORS[0] if rank == 0 else GRAY for size in sizes for rank in range(size)]
    _draw_weight_bars(axes, [option.weight or 0 for option in options], colors)
    set_row_labels(axes, [f"{option.assumption} = {option.option}" for option in options])
    for boundary in np.cumsum(sizes[:-1]):
        axes.axhline(boundary - 0.5, color=GRAY, linewidth=0.5)


def _draw_weight_bars(axes: Axes, weights: Sequence[float], colors: Sequence[str]) -> None:
    draw_bars(axes, weights, [format_cell(weight, WEIGHT_FORMAT) for weight in weights], colors)
    set_fraction_axis(axes, "weight")


def _draw_dataset_weights(
    weights: Floats, models: Sequence[str], datasets: Sequence[str], figure: Figure
) -> None:
    """`weights` has shape (model_count, dataset_count), with NaN for an unranked model."""
    axes = figure.subplots()
    x_edges, y_edges = np.arange(len(datasets) + 1) - 0.5, np.arange(len(models) + 1) - 0.5
    mesh = axes.pcolormesh(
        x_edges, y_edges, weights, cmap="Blues", vmin=0, vmax=1, edgecolor="white"
    )
    for (row, column), weight in np.ndenumerate(weights):
        if len(datasets) <= _MAX_ANNOTATED_COLUMNS or math.isnan(weight):
            text, color = format_cell(weight, ".2f") or "–", "white" if weight > 0.6 else BLACK
            axes.text(column, row, text, color=color, fontsize=7.5, ha="center", va="center")
    set_row_labels(axes, models)
    labels = [wrap_label(name, 20) for name in datasets]
    axes.set_xticks(range(len(labels)), labels)
    if len(labels) * max(map(len, labels)) > 50:  # characters that fit side by side
        axes.tick_params(axis="x", labelrotation=90)
    axes.set_xlabel("dataset")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.colorbar(mesh, label="weight", aspect=3 * len(models) + 6)
