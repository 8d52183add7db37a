"""Where the search of a model with random effects starts.

An evaluation costs as much as a whole local search of the pooled model. So the pooled model gets
the many starts, and its optima start the marginal likelihood, beside a few random points.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.results import Optimum
from aicsel.estimation.mixed.problem import MixedProblem

# A pooled optimum that differs by less, in e-folds, from one already tried is skipped.
MIN_START_DISTANCE = 0.5
# Random starts cycle through these spreads, in decades, around the typical values.
START_DECADES = (0.3, 0.5, 1.0)
LOG_SD_SPREAD = 0.5  # the start of a standard deviation is near its typical value


def select_distinct_values(
    problem: MixedProblem, all_estimates: Iterable[Mapping[str, float]], min_distance: float
) -> list[Floats]:
    """Drop estimates that differ from earlier ones only in the effects' variances, or little.

    Missing estimates get typical values.
    """
    transform, first_sd = problem.full_transform, problem.space.sd_indices[0]
    selected: list[Floats] = []
    for estimates in all_estimates:
        values = problem.to_vector(estimates)
        values = np.where(np.isnan(values), transform.typical_values, values)
        others = (np.append(other[:first_sd], values[first_sd:]) for other in selected)
        if all(transform.compute_distance(values, other) > min_distance for other in others):
            selected.append(values)
    return selected


def iter_starts(
    problem: MixedProblem, pooled: Optimum, rng: np.random.Generator
) -> Iterator[Floats]:
    """Yield points without end: any guess and the pooled optima alternate with random points."""
    transform, sd_indices = problem.full_transform, problem.space.sd_indices
    all_estimates = (pooled.estimates, *pooled.alternative_optima) if pooled.estimates else ()
    guesses = {each.name: each.guess for each in problem.parameters if each.guess is not None}
    all_estimates = (guesses, *all_estimates) if guesses else all_estimates
    optima = select_distinct_values(problem, all_estimates, MIN_START_DISTANCE)
    typical_point = problem.to_point(transform.typical_values)
    for index in count():
        if index < len(optima):
            yield problem.to_point(optima[index])
        point = transform.draw_point(rng, START_DECADES[index % len(START_DECADES)])
        point[sd_indices[0] :] = typical_point[sd_indices[0] :]
        point[sd_indices] += rng.normal(0, LOG_SD_SPREAD, len(sd_indices))
        yield point
