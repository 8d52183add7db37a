"""A short search of one dataset, which relies on the full search of a similar one, its reference.

The reference's search has surveyed the objective. If it found one dominant optimum, that is a start
here, and a few random starts check it. Anything unexpected leads to the full search.
"""

import math
from dataclasses import replace

import numpy as np

from aicsel.core.correlation import find_correlation_symbols
from aicsel.core.dataset import Dataset, Floats
from aicsel.core.options import SearchOptions
from aicsel.core.results import OPTIMUM_TOLERANCE, Optimum
from aicsel.estimation.centering import Centering
from aicsel.estimation.multistart import Multistart
from aicsel.estimation.nesting import embed_estimates
from aicsel.estimation.problem import get_problem

# An optimum competes with the best if its deviance is within this much for each measurement: in
# least squares, if it leaves under twice the variance.
COMPETING_MARGIN = math.log(2)
# An optimum is dominant if these shares of the starts reach it, and reach a competing one.
MIN_HIT_SHARE, MAX_COMPETING_SHARE = 0.2, 0.05
# At `MIN_HIT_SHARE`, the second number of starts all miss with a probability of 3%.
MIN_OTHER_STARTS, MAX_OTHER_STARTS = 3, 16


@np.errstate(all="ignore")
def search_from_reference(
    centering: Centering, dataset: Dataset, options: SearchOptions, reference: Optimum
) -> Optimum | None:
    """Search `centering.model`. Return None if it needs the full search.

    The estimates of `reference` are in the original parameters.
    """
    model = centering.model
    has_own_search = model.random or find_correlation_symbols(model)
    if has_own_search or not _is_dominant(reference, len(dataset)):
        return None
    problem = get_problem(model, dataset, options)
    if not len(problem.searched_indices):
        return None
    rng = problem.create_rng(options, "reference")
    _, starts = embed_estimates(problem, model, reference.estimates, rng, centering)
    return _ShortSearch(problem, options).confirm_start(problem.to_point(starts[0]))


class _ShortSearch(Multistart):
    def confirm_start(self, start: Floats) -> Optimum | None:
        """Return None unless `start` leads to a dominant optimum that another start reaches."""
        deviances, guess = self.state.start_deviances, self._build_guess_point()
        deviances.append(self.search_from_point(start))
        if guess is not None:
            deviances.append(self.search_from_point(guess, target_deviance=math.inf))
        while deviances[0] < math.inf and len(deviances) <= MAX_OTHER_STARTS:
            deviances.append(self._run_random_start(len(deviances), self.search_from_point))
            excesses = np.subtract(deviances[1:], deviances[0])
            is_beaten = excesses.min() < -OPTIMUM_TOLERANCE
            if is_beaten or _count_competitors(excesses, len(self._problem.dataset)):
                break
            if len(excesses) >= MIN_OTHER_STARTS and excesses.min() < OPTIMUM_TOLERANCE:
                return self._check_rugged_terms()
        return None

    def _check_rugged_terms(self) -> Optimum | None:
        """Similar data may still differ in a small peak or a period, which random starts miss."""
        deviance = self.state.best.deviance
        self._run_guided_starts()
        if (
            self.state.best.deviance < deviance - OPTIMUM_TOLERANCE
            or self.state.doubtful_deviance < math.inf
        ):
            return None
        return replace(self.build_optimum(), agrees_with_reference=True)


def _is_dominant(optimum: Optimum, measurement_count: int) -> bool:
    excesses = np.subtract(optimum.start_deviances, optimum.deviance)
    return bool(
        optimum.deviance < math.inf
        and np.count_nonzero(excesses < OPTIMUM_TOLERANCE) >= MIN_HIT_SHARE * len(excesses)
        and _count_competitors(excesses, measurement_count) <= MAX_COMPETING_SHARE * len(excesses)
    )


def _count_competitors(excesses: np.ndarray, measurement_count: int) -> int:
    """`excesses` are the deviances of local searches above the best one."""
    is_close = excesses < COMPETING_MARGIN * measurement_count
    return int(np.count_nonzero(is_close & (excesses >= OPTIMUM_TOLERANCE)))
