"""A scatter search over local optima, for a model that random starts do not settle.

The optima found so far are divided among islands. A *trial* is one local search on one island, from
a perturbation or a recombination of its optima, or from a new random start. Islands exchange no
points, so an optimum that two of them reach is confirmed independently.

Trials are planned a generation at a time and merged in order. So they can run in any processes, and
give the same result.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.options import SearchOptions
from aicsel.core.results import OPTIMUM_TOLERANCE
from aicsel.estimation.objective import SearchSpace
from aicsel.estimation.search_state import Member, SearchState

ISLAND_COUNT, MAX_MEMBERS = 3, 4
# A generation has at least so many trials, and grows to this fraction of the searches so far.
MIN_GENERATION_SIZE, GENERATION_FRACTION = 6, 0.25
BEST_PARENT_PROBABILITY = 0.5  # otherwise any member is the parent
JITTER_E_FOLDS = (0.7, 2.5)  # the range of the standard deviation
JITTER_INSET = 0.01  # frees a parameter from its bound
# A redraw replaces 1 to 2 + n // 5 of the n coordinates.
REDRAW_DECADES, COORDINATES_PER_REDRAW = 2.0, 5


class TrialKind(Enum):
    """Their number is coprime to `ISLAND_COUNT`, so each island cycles through all of them."""

    JITTER = auto()  # all the parameters move a little
    RANDOM = auto()
    CROSSOVER = auto()  # each parameter comes from one of two members
    REDRAW = auto()  # a few parameters move far


@dataclass(frozen=True, eq=False)
class Trial:
    index: int
    kind: TrialKind
    members: tuple[Member, ...]  # of its island
    branch: SearchState

    @property
    def island_deviance(self) -> float:
        return self.members[0].deviance if self.members else math.inf


@dataclass(frozen=True, eq=False)
class TrialResult:
    trial: Trial
    deviance: float
    values: Floats
    branch: SearchState


def create_islands(state: SearchState, starts: Iterable[Member], best: Member) -> None:
    """Divide the optima of the independent `starts` among the islands, and add the `best` one."""
    state.islands = [[] for _ in range(ISLAND_COUNT)]
    state.start_deviances[best.start_index] = best.deviance
    for member in (*starts, best):
        _add_member(state.islands[member.start_index % ISLAND_COUNT], member)


def _add_member(island: list[Member], member: Member) -> None:
    """Keep the best distinct optima."""
    if member.deviance == math.inf:
        return
    members = sorted([*island, member], key=lambda each: each.deviance)
    island.clear()
    for each in members:
        if not island or each.deviance > island[-1].deviance + OPTIMUM_TOLERANCE:
            island.append(each)
    del island[MAX_MEMBERS:]


def plan_generation(state: SearchState) -> list[Trial]:
    size = max(MIN_GENERATION_SIZE, int(GENERATION_FRACTION * state.search_count))
    trials = []
    for offset in range(size):
        index = state.trial_count + offset
        members = tuple(state.islands[index % ISLAND_COUNT])
        kind = list(TrialKind)[index % len(TrialKind)]
        if len(members) < (2 if kind is TrialKind.CROSSOVER else 1):
            kind = TrialKind.RANDOM
        trials.append(Trial(index, kind, members, state.create_branch(state.search_count + offset)))
    return trials


def merge_generation(
    state: SearchState, options: SearchOptions, results: Iterable[TrialResult]
) -> None:
    """Merge `results` in order, and consume none after the search is finished."""
    for result in results:
        island = state.islands[result.trial.index % ISLAND_COUNT]
        state.merge_branch(result.branch)
        state.trial_count += 1
        if result.trial.kind is TrialKind.RANDOM:
            start_index = len(state.start_deviances)
            state.start_deviances.append(result.deviance)
        else:
            # All the descendants on an island count as one hit: that of its best member's start.
            leader = island[0]
            start_index = leader.start_index
            if result.deviance < leader.deviance:
                state.start_deviances[start_index] = result.deviance
        _add_member(island, Member(result.deviance, result.values, start_index))
        if state.is_finished(options):
            return


def create_start(
    kind: TrialKind, members: Sequence[Member], space: SearchSpace, rng: np.random.Generator
) -> Floats:
    """Return a point that derives from `members`. `kind` is not RANDOM."""
    order = rng.permutation(len(members))
    if rng.random() < BEST_PARENT_PROBABILITY:
        order = order[np.argsort(order > 0, stable=True)]
    values = members[int(order[0])].values
    if kind is TrialKind.JITTER:
        log_factors = rng.normal(0, rng.uniform(*JITTER_E_FOLDS), len(values))
        return space.to_point(values * np.exp(log_factors), JITTER_INSET)
    if kind is TrialKind.CROSSOVER:
        is_inherited = rng.integers(2, size=len(values), dtype=bool)
        return space.to_point(np.where(is_inherited, values, members[int(order[1])].values))
    return redraw_coordinates(space.to_point(values), space, rng)


def redraw_coordinates(point: Floats, space: SearchSpace, rng: np.random.Generator) -> Floats:
    """Return a start for the optima that differ from `point` in few parameters."""
    ranks = rng.permutation(len(point))
    redraw_count = rng.integers(1, 3 + len(point) // COORDINATES_PER_REDRAW)
    return np.where(ranks < redraw_count, space.transform.draw_point(rng, REDRAW_DECADES), point)
