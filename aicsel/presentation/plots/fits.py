"""Plots of the data with the curves of the leading models."""

import numpy as np

from aicsel.core.errors import InputError
from aicsel.inference.curve_averaging import AVERAGED_WEIGHT
from aicsel.inference.fitted_curves import FittedCurves
from aicsel.inference.panels import PanelSet
from aicsel.presentation.plots.canvas import Plot
from aicsel.presentation.plots.curves import plot_panels
from aicsel.presentation.plots.elements import format_truncation_note
from aicsel.presentation.plots.residuals import plot_agreement


def plot_fit(curves: FittedCurves) -> Plot:
    """Plot curves and bands or, if no variable orders the data, measured against fitted values."""
    if plots := list_fit_plots(curves):
        return plots[0]
    reasons = list_failure_notes(curves)
    raise InputError("there is no fitted curve to plot", hint=" ".join(reasons))


def list_fit_plots(curves: FittedCurves) -> list[Plot]:
    """Plot the panels, and measured against fitted values if some series has no panel."""
    panel_set = curves.panel_set
    if panel_set is None:
        return []
    plots = []
    if panel_set.panels:
        is_numbered = len(curves.ranks) > 1
        labels = [
            f"{curves.ranks[name]}. {name}" if is_numbered and name in curves.ranks else name
            for name in curves.models
        ]
        caption = _format_caption(curves, panel_set)
        plots.append(plot_panels("fit", caption, panel_set, labels, clip_to_data=True))
    if curves.points and len(panel_set.panels) < panel_set.series_count:
        plots.append(plot_agreement(curves))
    return plots


def list_failure_notes(curves: FittedCurves) -> list[str]:
    """Return a sentence for each curve that is missing."""
    if curves.failure_reason:
        return [f"There are no plots of {curves.models[0]}, because {curves.failure_reason}."]
    return [
        f"{name} is not drawn in full, because {reason}."
        for name, reason in curves.curve_failures.items()
    ]


def _format_caption(curves: FittedCurves, panel_set: PanelSet) -> str:
    panels = panel_set.panels
    model_count, ranked_count = len(curves.models), len(curves.ranks)
    if model_count == 1:
        subject = "the model"
    elif model_count >= ranked_count:
        subject = "each model"
    elif list(curves.models) == list(curves.ranks)[:model_count]:
        subject = f"the best {model_count} of {ranked_count:,} models"
    else:
        subject = f"{model_count} of {ranked_count:,} models"
    sentences = [f"The measurements, with the curve of {subject}."]
    if curves.group_column:
        sentences = [
            f"The measurements of each {curves.group_column}, with the curve of {subject} at the "
            f"individual's most probable values. The grey curve is the typical individual of "
            f"{curves.models[0]}, under the same conditions."
        ]
    if curves.has_typical_curves:
        sentences.append("Other models with random effects show their typical individual.")
    if model_count > 1:
        sentences.append("Where curves coincide, the first hides the others.")
    if any(panel.average is not None for panel in panels):
        sentences.append(
            f"The average is over the models that hold {AVERAGED_WEIGHT:.1%} of the weight."
        )
    if any(panel.has_bands for panel in panels):
        if model_count > 1:
            sentences.append(f"The bands belong to {curves.models[0]}.")
        sentences.append(
            "At each point, the 95% confidence band should hold the true curve, and the 95% "
            "prediction band a new measurement."
        )
    has_gaps = any(panel.bands is None or not np.isfinite(panel.bands).all() for panel in panels)
    if has_gaps and not (curves.curve_failures or curves.group_column):
        sentences.append("There is no band where the data do not determine the curve.")
    if curves.varying_predictors:
        sentences.append(
            f"The values of {', '.join(curves.varying_predictors)} change too, so the lines join "
            "the predictions at the measurements."
        )
    if curves.median_noise_columns:
        columns = ", ".join(curves.median_noise_columns)
        sentences.append(f"The prediction band is for the median of {columns}.")
    if panel_set.x_axis.has_steady_state:
        sentences.append("The steady state is at ∞.")
    return " ".join(sentences) + format_truncation_note(
        len(panels), panel_set.series_count, "series; the next figure has all"
    )
