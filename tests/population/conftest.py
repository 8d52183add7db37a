"""A balanced random-intercept study, whose fit and posterior have closed forms.

Searle, Casella & McCulloch (1992), Variance Components, section 3.7.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import aicsel


@dataclass(frozen=True)
class InterceptStudy:
    spec: dict
    data: pd.DataFrame
    result: aicsel.FitResult
    group_means: np.ndarray
    noise_variance: float
    effect_variance: float
    reliability: float  # the weight of an individual's own mean in its posterior mode


@pytest.fixture(scope="session")
def study():
    rng, group_count, row_count = np.random.default_rng(1), 24, 4
    weights = rng.uniform(50, 90, group_count)
    effects = (weights - 70) / 10 + rng.normal(0, 0.5, group_count)
    y = 10 + effects[:, None] + rng.normal(0, 1, (group_count, row_count))
    data = pd.DataFrame(
        {
            "id": np.repeat(np.arange(1, group_count + 1), row_count),
            "site": np.repeat(rng.choice(["north", "south"], group_count), row_count),
            "weight": np.repeat(weights, row_count),
            "t": np.tile(np.arange(row_count), group_count),
            "y": y.ravel(),
        }
    )
    spec = {
        "data": "simulated.csv",
        "parameters": {"a": "real"},
        "observe": {"y": "a"},
        "models": {"pooled": {}, "varies": {"random": {"a": "id"}}},
    }
    means, noise_variance = y.mean(axis=1), y.var(axis=1, ddof=1).mean()
    effect_variance = means.var() - noise_variance / row_count
    result = aicsel.fit_models(spec, data=data, jobs=1, no_cache=True)
    return InterceptStudy(
        spec, data, result, means, noise_variance, effect_variance, effect_variance / means.var()
    )
