"""Replicate datasets: drawn from a model, or by resampling whole experiments or individuals."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from aicsel.core.dataset import Dataset, Floats, Integers, Labels, format_copy_labels
from aicsel.core.model import FamilyName, Model
from aicsel.core.trials import evaluate_trials
from aicsel.inference.population.simulator import StudySimulator
from aicsel.inference.series import find_tested_columns
from aicsel.likelihood.correlated import bind_values, create_likelihood
from aicsel.simulation.simulator import Prediction, SimulationError, Simulator

_MAX_POPULATION_DRAWS = 20  # of one study, if some individual has no solution
# The shape parameters of the gamma and beta distributions must be positive.
_MIN_MEAN = 1e-100
_MIN_BETA_CONCENTRATION = 1e-3


@dataclass(frozen=True, eq=False)
class ClusterSample:
    """Experiments or individuals, drawn with replacement."""

    clusters: Labels  # of each row of the original dataset
    # One element for each resampled row:
    rows: Integers  # indices into the original dataset
    copy_numbers: Integers  # 0 for the first copy of a cluster, 1 for the second, and so on


def draw_synthetic_data(
    simulator: Simulator,
    prediction: Prediction,
    rng: np.random.Generator,
    c_hat: float = 1.0,
    measured_data: Dataset | None = None,
) -> Dataset:
    """Draw a value for each row of the simulator's dataset from the noise around `prediction`.

    Values are censored at the detection limits of `measured_data`, by default that dataset. Counts
    get `c_hat` times their variance. Values are NaN if `prediction` is outside the noise's domain.
    """
    model, design = simulator.model, simulator.dataset
    likelihood = create_likelihood(model, design, simulator.parameters)
    try:
        mean = prediction.mean
        if c_hat > 1:
            mean = _draw_overdispersed_means(model, design, prediction, rng, c_hat)
        values = bind_values(likelihood, prediction.values).draw_sample(rng, mean, prediction.scale)
    except ValueError:  # NumPy raises it for a negative sigma or mean count
        values = np.full(len(design), np.nan)
    if measured_data is None:
        measured_data = design
    censored = np.zeros(len(design), dtype=np.int64)
    for side in (-1, 1):
        limits = _find_detection_limits(design, measured_data, side)
        is_beyond_limit = side * values > side * limits
        values = np.where(is_beyond_limit, limits, values)
        censored = np.where(is_beyond_limit, side, censored)
    return replace(design, value=values, censored=censored)


def draw_population_data(
    population: StudySimulator,
    estimates: Mapping[str, float],
    rng: np.random.Generator,
    c_hat: float = 1.0,
) -> Dataset:
    """Draw new individuals, if the model has random effects, and then their measurements.

    As in the likelihood, effects without a solution do not occur. Raises `SimulationError`.
    """
    for _ in range(_MAX_POPULATION_DRAWS):
        with suppress(SimulationError):
            prediction = population.predict_individuals(
                estimates, population.draw_effects(estimates, rng)
            )
            data = draw_synthetic_data(population.simulator, prediction, rng, c_hat)
            if not (population.groups and np.isnan(data.value).any()):
                return data
    raise SimulationError("in each simulated study, some individual has no solution")


def draw_clusters(clusters: Labels, rng: np.random.Generator) -> ClusterSample:
    """Draw as many clusters as the rows have, with replacement: a cluster bootstrap."""
    names, cluster_indices = np.unique(clusters, return_inverse=True)
    draws = rng.integers(len(names), size=len(names))
    copy_counts = np.bincount(draws, minlength=len(names))[cluster_indices]  # by row
    rows = np.repeat(np.arange(len(clusters)), copy_counts)
    first_copy_indices = np.repeat(np.cumsum(copy_counts) - copy_counts, copy_counts)
    return ClusterSample(clusters, rows, np.arange(len(rows)) - first_copy_indices)


def build_resampled_dataset(dataset: Dataset, model: Model, sample: ClusterSample) -> Dataset:
    """Take the rows of `sample`, relabeled so that each copy has its own parameters and effects.

    Otherwise one such parameter would fit several copies, for the penalty of one.
    """
    resampled = dataset.take_copies(sample.rows, sample.copy_numbers)
    grouping_columns = {parameter.per for parameter in model.parameters if parameter.per}
    grouping_columns |= {effect.column for effect in model.random.values()}
    for column in grouping_columns - find_tested_columns(model):
        labels = dataset.columns.labels[column]
        if len(set(zip(labels, sample.clusters, strict=True))) == len(set(labels)):  # nested
            copy_labels = format_copy_labels(labels[sample.rows], sample.copy_numbers)
            resampled = resampled.assign_labels(column, copy_labels)
    return resampled


def _find_detection_limits(design: Dataset, measured_data: Dataset, side: int) -> Floats:
    """Return each row's lower (`side` -1) or upper (1) detection limit; infinite if it has none.

    A censored row keeps its limit. An uncensored row gets the nearest limit of its observable that
    its value did not exceed, and a row without a value gets the outermost.
    """
    # Values are multiplied by `side`, so that both sides are handled as upper limits.
    limits = np.full(len(design), np.inf)
    is_censored = measured_data.censored == side
    for name in np.unique(measured_data.observable[is_censored]):
        censored_values = measured_data.value[is_censored & (measured_data.observable == name)]
        known_limits = np.unique(side * censored_values)
        mask = design.observable == name
        values = np.nan_to_num(side * design.value[mask], nan=known_limits[-1])
        limits[mask] = np.append(known_limits, np.inf)[np.searchsorted(known_limits, values)]
    return side * limits


def _draw_overdispersed_means(
    model: Model, design: Dataset, prediction: Prediction, rng: np.random.Generator, c_hat: float
) -> Floats:
    """Draw means that give counts `c_hat` times their variance: gamma-Poisson or beta-binomial.

    McCullagh & Nelder (1989), Generalized Linear Models, sections 4.5 and 6.2.
    """
    means = prediction.mean.clip(_MIN_MEAN)
    for name, observable in model.observables.items():
        mask = design.observable == name
        if observable.noise.family == FamilyName.POISSON:
            means[mask] = rng.gamma(means[mask] / (c_hat - 1), c_hat - 1)
        else:
            trials = evaluate_trials(model, design)[mask]
            concentration = ((trials - c_hat) / (c_hat - 1)).clip(_MIN_BETA_CONCENTRATION)
            complements = (1 - means[mask]).clip(_MIN_MEAN)
            means[mask] = rng.beta(means[mask] * concentration, complements * concentration)
    return means
