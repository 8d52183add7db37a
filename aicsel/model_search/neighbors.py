"""Nearest neighbors among the models of a collection."""

from collections.abc import Iterable, Sequence

import numpy as np

from aicsel.core.model import Model
from aicsel.core.random_effects import list_variance_parameters

# A model has one neighbor for each model that differs in one assumption, within these bounds. The
# upper bound keeps the cost of a seeding round linear in the number of models.
MIN_NEIGHBORS = 10
MAX_NEIGHBORS = 24


def find_nearest_models(models: Sequence[Model], pool: Sequence[Model]) -> list[list[int]]:
    """Return, for each of `models`, the indices in `pool` of its neighbors, nearest first.

    The distance is the number of shared assumptions with different options, then the Hamming
    distance of the sets of parameter names. Fingerprints break ties, so `pool`'s order does not.
    """
    pool_order = np.argsort([other.fingerprint for other in pool], kind="stable")
    all_models = [*models, *(pool[index] for index in pool_order.tolist())]
    assumptions = _build_incidence_matrix(model.assumptions for model in all_models)
    options = _build_incidence_matrix(model.assumptions.items() for model in all_models)
    parameters = _build_incidence_matrix(
        [parameter.name for parameter in (*model.parameters, *list_variance_parameters(model))]
        for model in all_models
    )
    pool_rows = slice(len(models), None)
    parameter_counts = parameters.sum(axis=1)
    cutoff_rank = min(MAX_NEIGHBORS, len(pool) - 1)

    neighbors = []
    for row, model in enumerate(models):
        shared_assumptions = assumptions[pool_rows] @ assumptions[row]
        option_distance = shared_assumptions - options[pool_rows] @ options[row]
        shared_names = parameters[pool_rows] @ parameters[row]
        name_distance = parameter_counts[pool_rows] + parameter_counts[row] - 2 * shared_names
        distance = option_distance * (1.0 + parameters.shape[1]) + name_distance

        nearest = np.flatnonzero(distance <= np.partition(distance, cutoff_rank)[cutoff_rank])
        nearest = nearest[np.argsort(distance[nearest], kind="stable")][: MAX_NEIGHBORS + 1]
        others = [index for index in nearest if pool[pool_order[index]] is not model]
        adjacent_count = np.count_nonzero(option_distance[others] == 1)
        neighbor_count = np.clip(adjacent_count, MIN_NEIGHBORS, MAX_NEIGHBORS)
        neighbors.append(pool_order[others[:neighbor_count]].tolist())
    return neighbors


def _build_incidence_matrix(feature_sets: Iterable[Iterable[object]]) -> np.ndarray:
    """Return a 0/1 matrix of shape (sets, distinct features)."""
    column_by_feature: dict[object, int] = {}
    columns_by_row = [
        [column_by_feature.setdefault(feature, len(column_by_feature)) for feature in features]
        for features in feature_sets
    ]
    matrix = np.zeros((len(columns_by_row), len(column_by_feature)), dtype=np.float32)
    for row, columns in enumerate(columns_by_row):
        matrix[row, columns] = 1
    return matrix
