"""What a global search has found so far, and when that is enough."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.options import Effort, Optimizer, SearchOptions
from aicsel.core.results import OPTIMUM_TOLERANCE
from aicsel.estimation.tracker import LocalResult

MIN_CONFIRMING_STARTS = 2  # independent starts that must reach an optimum


@dataclass(frozen=True)
class SearchBudget:
    """Costs are in microseconds, estimated and not timed, so that results are reproducible."""

    min_starts: int  # per searched parameter
    max_starts: int  # per searched parameter
    required_hits: int  # starts that must reach the best deviance
    max_cost: float


SEARCH_BUDGETS = frozendict(
    {
        Effort.QUICK: SearchBudget(min_starts=4, max_starts=20, required_hits=2, max_cost=1e7),
        Effort.NORMAL: SearchBudget(min_starts=15, max_starts=100, required_hits=4, max_cost=1e8),
        Effort.THOROUGH: SearchBudget(
            min_starts=150, max_starts=1500, required_hits=10, max_cost=1e9
        ),
    }
)
MIN_BUDGET_DIMENSION = 4  # smaller models get the starts of this many parameters
EARLY_STOP_HIT_FACTOR = 15  # this multiple of `required_hits` ends a search before `min_starts`
FAILED_START_FACTOR = 10  # times `min_starts`: when to give up if no start has a solution
# At this fraction of `max_cost`, random starts give way to islands.
ISLAND_COST_FRACTION = 0.03
# The islands stop when the squared hits times the cost reach this fraction of `max_cost`. So they
# need fewer hits the longer they have failed to improve on them.
EVIDENCE_COST_FRACTION = 0.4
MAX_COUNTED_HITS = 3  # a wide basin has many hits, and must still be perturbed for a while
# Optima within this deviance, the penalty of one parameter, are rivals. Where there are several,
# a better one is likely too, so they divide the hits. Two starts among them count as this many.
RIVAL_MARGIN, MIN_RIVAL_HITS = 2, 1.5
# An expensive model gets this multiple of `required_hits` local searches, for up to this multiple
# of `max_cost`.
MIN_SEARCH_FACTOR, MAX_COST_FACTOR = 3, 6


class Member(NamedTuple):
    """A local optimum on an island."""

    deviance: float
    values: Floats
    start_index: int  # into `start_deviances`: the independent start that is credited with it


@dataclass(kw_only=True, eq=False)
class SearchState:
    """It refers to no compiled code, so a search can continue from it in another process."""

    best: LocalResult
    dimension: int  # the number of searched parameters
    step_limit: int  # of a coarse simulation
    coarse_bias: float = 0.0  # coarse minus refined deviance, at the best point
    is_best_converged: bool = True  # false if its refinement ran out of budget
    search_count: int = 0  # of local searches
    cost: float = 0.0
    # The final deviance of each independent start, or of the optimum that its island made of it.
    start_deviances: list[float] = field(default_factory=list)
    starts_until_best: int = 0  # how many starts it took to first reach the best optimum
    cost_until_best: float = 0.0  # of the last improvement by half of `RIVAL_MARGIN` or more
    candidates: list[LocalResult] = field(default_factory=list)  # for the alternative optima
    failure_statuses: list[int] = field(default_factory=list)  # of searches without a solution
    doubtful_deviance: float = math.inf  # of an optimum whose residuals still hold the signal
    islands: list[list[Member]] = field(default_factory=list)  # each sorted by deviance
    trial_count: int = 0  # of local searches on the islands

    def record_result(self, result: LocalResult) -> bool:
        """Record a result at refinement accuracy, and return whether it is the new best."""
        self.candidates.append(result)
        if result.deviance < self.best.deviance - OPTIMUM_TOLERANCE:
            self.starts_until_best = len(self.start_deviances) + 1
        if result.deviance < self.best.deviance - RIVAL_MARGIN / 2:
            self.cost_until_best = self.cost
        is_best = result.deviance < self.best.deviance
        if is_best:
            self.best = result
        return is_best

    def create_branch(self, search_count: int) -> Self:
        """Return the state for one further local search, with no cost and no history."""
        return type(self)(
            best=self.best,
            dimension=self.dimension,
            step_limit=self.step_limit,
            coarse_bias=self.coarse_bias,
            search_count=search_count,
        )

    def merge_branch(self, branch: Self) -> None:
        self.search_count += 1
        self.cost += branch.cost
        self.candidates += [result for result in branch.candidates if result is not branch.best]
        if branch.best.deviance < self.best.deviance:
            self.record_result(branch.best)
            self.coarse_bias, self.is_best_converged = branch.coarse_bias, branch.is_best_converged

    def needs_islands(self, options: SearchOptions) -> bool:
        """Return whether random starts have had their share of the budget."""
        is_adaptive = options.optimizer == Optimizer.AUTO and options.starts is None
        min_cost = ISLAND_COST_FRACTION * SEARCH_BUDGETS[options.effort].max_cost
        return is_adaptive and self.cost > min_cost and self.best.deviance < math.inf

    def is_finished(self, options: SearchOptions) -> bool:
        budget, start_count = SEARCH_BUDGETS[options.effort], len(self.start_deviances)
        if options.starts is not None:
            return start_count >= options.starts
        if self.cost > MAX_COST_FACTOR * budget.max_cost:
            return True
        if self.best.deviance == math.inf:
            return start_count >= FAILED_START_FACTOR * budget.min_starts
        hit_count = self._count_hits(OPTIMUM_TOLERANCE)
        if options.optimizer in (Optimizer.DIFFERENTIAL_EVOLUTION, Optimizer.DUAL_ANNEALING):
            return start_count >= budget.min_starts or hit_count >= budget.required_hits
        if self.search_count < MIN_SEARCH_FACTOR * budget.required_hits:
            return False
        dimension = max(self.dimension + 1, MIN_BUDGET_DIMENSION)
        if start_count >= budget.max_starts * dimension or self.cost > budget.max_cost:
            return True
        # In either case, the second half of the search must have found nothing better.
        if self.trial_count:
            evidence = min(self._weigh_hits(hit_count), MAX_COUNTED_HITS) ** 2 * self.cost
            is_stable = self.cost >= 2 * self.cost_until_best
            return is_stable and evidence >= EVIDENCE_COST_FRACTION * budget.max_cost
        required_hits = budget.required_hits
        if start_count < budget.min_starts * dimension:
            required_hits *= EARLY_STOP_HIT_FACTOR
        return start_count >= 2 * self.starts_until_best and hit_count >= required_hits

    def _count_hits(self, margin: float) -> int:
        return int(np.count_nonzero(np.less(self.start_deviances, self.best.deviance + margin)))

    def _weigh_hits(self, hit_count: int) -> float:
        if self._count_hits(RIVAL_MARGIN) < MIN_CONFIRMING_STARTS:
            return 0
        deviances = np.sort([member.deviance for island in self.islands for member in island])
        rival_deviances = deviances[deviances < self.best.deviance + RIVAL_MARGIN]
        optimum_count = 1 + np.count_nonzero(np.diff(rival_deviances) > OPTIMUM_TOLERANCE)
        return max(hit_count / int(optimum_count), MIN_RIVAL_HITS)
