"""The visual predictive check: statistics of the data, beside their range in simulated studies.

Measurements are pooled in bins of the x variable. Where the typical prediction differs within a
bin, as it does between doses, they are first rescaled to its median there: Bergstrand, Hooker,
Wallin & Karlsson (2011), The AAPS Journal 13, 143.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aicsel.core.collection import Collection
from aicsel.core.dataset import Floats, Integers
from aicsel.core.model import FamilyName
from aicsel.core.options import SearchOptions
from aicsel.core.trials import evaluate_trials
from aicsel.inference.panel_layout import needs_log_scale
from aicsel.inference.panels import XAxis, create_x_axis
from aicsel.inference.population.simulator import StudySimulator
from aicsel.inference.resampling import draw_population_data
from aicsel.inference.series import choose_x_variable, get_x_values
from aicsel.model_search.candidate import FittedModel

PERCENTILES = (10, 50, 90)  # a bin seldom has enough measurements for more extreme ones
LEVEL = 0.95
_STUDY_COUNT = 400  # puts 10 studies beyond each limit
_MAX_BINS = 12
_MIN_BIN_SIZE = 10  # fewer measurements have no 10th percentile
_MAX_OBSERVABLES = 6
_EQUAL_PREDICTION_RTOL = 1e-6  # above the error of the integrator


@dataclass(frozen=True, kw_only=True, eq=False)
class ObservableCheck:
    """Statistics are `PERCENTILES` or, for proportions of trials, the mean."""

    label: str
    is_logarithmic: bool
    is_corrected: bool  # whether `y` is rescaled to the typical prediction of its bin
    x: Floats  # (measurement_count,), like `y` and `censored`
    y: Floats
    censored: Integers
    bin_centers: Floats  # (bin_count,)
    observed: Floats  # (statistic_count, bin_count)
    bands: Floats  # (statistic_count, lower or upper, bin_count)


@dataclass(frozen=True, kw_only=True, eq=False)
class PredictiveCheck:
    model: str
    study_count: int
    x_axis: XAxis
    observables: Sequence[ObservableCheck]


def compute_predictive_check(
    collection: Collection, fitted: FittedModel, options: SearchOptions
) -> PredictiveCheck:
    """Simulate new individuals at the rows of the data. Raises `SimulationError`."""
    model, dataset, estimates = fitted.model, fitted.dataset, fitted.fit.estimates
    population = StudySimulator(model, dataset, options.integrator)
    rng = np.random.default_rng([options.seed, int(dataset.data_id[1:], 16)])
    studies = (draw_population_data(population, estimates, rng) for _ in range(_STUDY_COUNT))
    # Row 0 is the data. A censored value counts as its limit, in the data and in the simulations.
    values = np.array([dataset.value, *(study.value for study in studies)])
    values /= evaluate_trials(model, dataset).clip(1)
    prediction = population.predict_individuals(estimates, np.zeros(len(model.random)))
    along = choose_x_variable(dataset, [model])
    typical, x = prediction.mean, get_x_values(dataset, along)
    if np.isnan(x).any() or len(np.unique(x)) == 1:
        along, x = "typical prediction", typical

    checks = []
    for name in [name for name in model.observables if name in dataset.observable]:
        rows, family = (
            np.flatnonzero(dataset.observable == name),
            model.observables[name].noise.family,
        )
        bins = _split_into_bins(x[rows])
        y = values[:, rows]
        corrected = y if family.has_trials else _correct_values(y, typical[rows], bins)
        statistics = np.stack(
            [_summarize_bin(corrected[:, each], family) for each in bins], axis=-1
        )
        bands = np.quantile(statistics[:, 1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2], axis=1)
        checks.append(
            ObservableCheck(
                label=f"{name} / trials" if family.has_trials else name,
                is_logarithmic=needs_log_scale(y[0], prediction.scale[rows], family),
                is_corrected=not np.allclose(corrected[0], y[0], _EQUAL_PREDICTION_RTOL, 0),
                x=x[rows],
                y=corrected[0],
                censored=dataset.censored[rows],
                bin_centers=np.array(
                    [np.quantile(x[rows][each], 0.5, method="lower") for each in bins]
                ),
                observed=statistics[:, 0],
                bands=bands.swapaxes(0, 1),
            )
        )
    return PredictiveCheck(
        model=model.name,
        study_count=_STUDY_COUNT,
        x_axis=create_x_axis(collection, along, x),
        observables=checks[:_MAX_OBSERVABLES],
    )


def _split_into_bins(x: Floats) -> list[Integers]:
    """Return the indices in each bin. Splitting at the widest gaps keeps nominal times together."""
    order = np.argsort(x, kind="stable")
    gaps = np.nan_to_num(np.diff(x[order]))  # NaN between two steady states
    min_size, edges = max(_MIN_BIN_SIZE, len(x) // (2 * _MAX_BINS)), [0, len(x)]
    for edge in (np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps)] + 1).tolist():
        if len(edges) <= _MAX_BINS and min(abs(edge - other) for other in edges) >= min_size:
            edges.append(edge)
    return np.split(order, sorted(edges)[1:-1])


def _correct_values(values: Floats, typical: Floats, bins: Sequence[Integers]) -> Floats:
    """Rescale `values` (studies, rows) in each bin, or shift them if it predicts 0 or less."""
    corrected = values.copy()
    for rows in bins:
        median = np.median(typical[rows])
        if (typical[rows] > 0).all():
            corrected[:, rows] *= median / typical[rows]
        else:
            corrected[:, rows] += median - typical[rows]
    return corrected


def _summarize_bin(values: Floats, family: FamilyName) -> Floats:
    """Map (studies, rows) to (statistics, studies)."""
    if family.has_trials:
        return values.mean(axis=1)[None]
    return np.percentile(values, PERCENTILES, axis=1)
