"""Memoization by model and design, which the stages of a fit and the wells of a plate share."""

from collections.abc import Callable, Hashable
from functools import wraps
from typing import Concatenate

from aicsel.core.dataset import Dataset
from aicsel.core.model import Model

MAX_CACHED_RESULTS = 5000  # of one function; each is small


def cache_by_design[**P, R](
    function: Callable[Concatenate[Model, Dataset, P], R],
) -> Callable[Concatenate[Model, Dataset, P], R]:
    """`function` must not read the measured values, and callers must not modify its result."""
    results: dict[Hashable, R] = {}

    @wraps(function)
    def get_result(model: Model, dataset: Dataset, /, *args: P.args, **kwargs: P.kwargs) -> R:
        key = model.fingerprint, model.name, dataset.design_id, args, *kwargs.items()
        if (result := results.get(key)) is None:
            result = function(model, dataset, *args, **kwargs)
            if len(results) >= MAX_CACHED_RESULTS:
                results.clear()
            results[key] = result
        return result

    return get_result
