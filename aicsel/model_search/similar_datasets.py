"""For each of many datasets, a reference dataset of the same shape, whose optima are its starts.

The choice depends only on the data of the whole spec: not on their order, nor on which of them a
run fits.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from aicsel.core.dataset import Dataset, Floats

MIN_DATASET_COUNT = 16  # with fewer, full searches of all cost little more
BIN_COUNT = 24  # for each observable; the means over bins suppress the noise
MIN_CORRELATION = 0.95  # between the bin means of a dataset and those of its reference


def find_reference_datasets(datasets: Sequence[Dataset]) -> dict[Dataset, Dataset]:
    """Return the reference of each dataset that has one. A reference has none itself.

    This is leader clustering: Hartigan (1975), Clustering Algorithms, chapter 3.
    """
    if len(datasets) < MIN_DATASET_COUNT:
        return {}
    groups = defaultdict(list)
    for dataset in sorted(datasets, key=lambda dataset: dataset.data_id):
        groups[frozenset(dataset.observable.tolist())].append(dataset)
    references = {}
    for group in groups.values():
        shapes = np.array([_compute_shape(dataset) for dataset in group])
        leaders: list[int] = []
        for index, shape in enumerate(shapes):
            if not (shapes[leaders] @ shape >= MIN_CORRELATION).any():
                leaders.append(index)
        for index in set(range(len(group))).difference(leaders):
            references[group[index]] = group[leaders[np.argmax(shapes[leaders] @ shapes[index])]]
    return references


def _compute_shape(dataset: Dataset) -> Floats:
    """Return bin means, scaled so that the product of two shapes is their mean correlation."""
    covariates = [values for _, values in sorted(dataset.columns.numbers.items())]
    order = np.lexsort((*covariates, dataset.time, dataset.experiment))
    names, shapes = np.unique(dataset.observable), []
    for name in names:
        values = dataset.value[order][dataset.observable[order] == name]
        sums = np.cumulative_sum(values - values.mean(), include_initial=True)
        edges = np.linspace(0, len(values), BIN_COUNT + 1)
        means = np.diff(np.interp(edges, np.arange(len(sums)), sums))
        shapes.append(means / (np.linalg.norm(means) or 1))
    return np.nan_to_num(np.concatenate(shapes)) / np.sqrt(len(names))
