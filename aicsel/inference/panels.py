"""Curves and measurements arranged in panels: plain data that a plot only has to draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest

import numpy as np

from aicsel.core.collection import Collection
from aicsel.core.dataset import Floats, Integers
from aicsel.core.formula import TIME

MAX_PANELS = 24  # six rows of four fill a page
MAX_CURVES = 4  # matplotlib has four line styles


@dataclass(frozen=True, kw_only=True, eq=False)
class XAxis:
    label: str
    values: Floats  # the distinct finite values, ascending
    is_logarithmic: bool
    has_steady_state: bool  # whether some value is infinite
    start_date: datetime | None  # the date at t = 0, if the times are dates


@dataclass(frozen=True, kw_only=True, eq=False)
class Panel:
    """One series."""

    title: str
    y_label: str  # panels with the same label share their y scale
    is_logarithmic: bool  # of the y axis
    x: Floats  # (measurement_count,), like `y` and `censored`
    y: Floats
    censored: Integers  # -1 if the value is below `y`, 1 if above, else 0
    grid: Floats  # (point_count,), ascending
    curves: Floats  # (model_count, point_count); NaN for a model without a solution
    average: Floats | None = None  # (point_count,)
    bands: Floats | None = None  # (confidence or prediction, lower or upper, point_count)
    # With random effects: the band of new individuals' curves, and the typical individual's curve.
    population: Floats | None = None  # (lower or upper, point_count)
    typical: Floats | None = None  # (point_count,)

    @property
    def has_bands(self) -> bool:
        return self.bands is not None and bool(np.isfinite(self.bands).any())


@dataclass(frozen=True, kw_only=True, eq=False)
class PanelSet:
    panels: Sequence[Panel]  # at most `MAX_PANELS`
    series_count: int  # including the series without a panel
    x_axis: XAxis
    models: Sequence[str]  # the name for each row of `Panel.curves`
    level: float = 0.95  # the coverage of the bands


def create_panel_set(
    collection: Collection,
    panels: Sequence[Panel],
    along: str,
    models: Sequence[str],
    level: float = 0.95,
) -> PanelSet:
    """Select from `panels`, which has one for each series, and give them a common x axis."""
    selected = [panels[index] for index in select_panels([panel.y_label for panel in panels])]
    x = np.concatenate([values for panel in selected for values in (panel.x, panel.grid)])
    return PanelSet(
        panels=selected,
        series_count=len(panels),
        x_axis=create_x_axis(collection, along, x),
        models=models,
        level=level,
    )


def select_panels(observables: Sequence[str]) -> list[int]:
    """Return up to `MAX_PANELS` indices, taken round-robin and then grouped by observable."""
    groups: dict[str, list[int]] = {}
    for index, observable in enumerate(observables):
        groups.setdefault(observable, []).append(index)
    interleaved = [
        index for indices in zip_longest(*groups.values()) for index in indices if index is not None
    ]
    selected = set(interleaved[:MAX_PANELS])
    return [index for indices in groups.values() for index in indices if index in selected]


def create_x_axis(collection: Collection, along: str, x: Floats) -> XAxis:
    """`along` is `t`, a column, or empty if `x` only numbers the measurements."""
    is_time = along == TIME.name
    values = np.unique(x[np.isfinite(x)])
    start_date = get_start_date(collection) if is_time else None
    return XAxis(
        label=(is_time and collection.time_name) or along or "measurement",
        values=values,
        is_logarithmic=not start_date and is_geometric(values),
        has_steady_state=bool(np.isposinf(x).any()),
        start_date=start_date,
    )


def get_start_date(collection: Collection) -> datetime | None:
    """Return the date at t = 0, or None if the times are not dates."""
    try:
        return datetime.fromisoformat(collection.format_time(0))
    except ValueError:
        return None


def is_geometric(values: Floats) -> bool:
    """Whether `values` span two decades, with half of them in the first tenth of a linear axis."""
    values = values[np.isfinite(values)]
    positive = values[values > 0]
    if len(positive) < 4 or values.min() < 0:
        return False
    return bool(positive.max() >= 100 * positive.min() and np.median(values) < values.max() / 10)
