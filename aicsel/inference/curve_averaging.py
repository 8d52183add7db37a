"""Model averaging of curves.

Burnham & Anderson (2002), Model Selection and Multimodel Inference, chapter 4.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.inference.bands import Curve, PredictiveDistribution, compute_mixture_band
from aicsel.selection.ranking import Ranking, renormalize_weights

# Models beyond this cumulative weight are omitted: each costs a compilation and changes little.
AVERAGED_WEIGHT = 0.999
# A weight that underflowed to 0 would hide its model from `find_discriminating_point`.
_MIN_WEIGHT = 1e-100


def compute_averaging_weights(ranking: Ranking, models: Sequence[str] = ()) -> dict[str, float]:
    """Return the normalized weights of the models to average, by name, the best first.

    These are the ranked ones of `models`. The default is the best models up to `AVERAGED_WEIGHT`,
    and always the runner-up, so that there is a model to discriminate the best from. One model
    stands for all that are equivalent to it.
    """
    if models:
        entries = [entry for entry in ranking.ranked if entry.fit.model in models]
    else:
        entries = [
            entry
            for index, entry in enumerate(ranking.distinct_entries)
            if index < 2 or entry.cum_weight - entry.weight < AVERAGED_WEIGHT
        ]
    weights = renormalize_weights(entries)
    return {
        entry.fit.model: max(weight, _MIN_WEIGHT)
        for entry, weight in zip(entries, weights, strict=True)
    }


def average_means(means: Mapping[str, Floats], weights: Mapping[str, float]) -> Floats:
    """`means` has an array (point_count,) for every model in `weights`."""
    return np.array(list(weights.values())) @ np.array([means[name] for name in weights])


def average_curves(
    distributions: Mapping[str, PredictiveDistribution],
    curves: Mapping[str, Curve],
    weights: Mapping[str, float],
    level: float,
) -> Curve:
    """Return the mean and bands of the mixture. `curves` are the models' own, at `level`."""
    tail = (1 - level) / 2
    weight_vector = np.array(list(weights.values()))
    components = [distributions[name] for name in weights]
    confidence = compute_mixture_band(
        [component.compute_mean_cdf for component in components],
        [curves[name].confidence for name in weights],
        weight_vector,
        tail,
    )
    prediction = compute_mixture_band(
        [component.compute_measurement_cdf for component in components],
        [curves[name].prediction for name in weights],
        weight_vector,
        tail,
        components[0].quantile_tolerance,
    )
    population = None
    if any(curves[name].population for name in weights):
        population = compute_mixture_band(
            [component.compute_population_cdf for component in components],
            [curves[name].population or curves[name].confidence for name in weights],
            weight_vector,
            tail,
        )
    mean = average_means({name: curves[name].mean for name in weights}, weights)
    return Curve(mean, confidence, components[0].round_to_support(*prediction), population)
