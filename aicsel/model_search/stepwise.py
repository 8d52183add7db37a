"""Searching a space of models without enumerating it.

Greedy descents start from several models. If they all end at the same score, the space is taken to
have one local minimum. Otherwise a beam search keeps the best models of each size and tries every
step from them, which escapes local minima. A visited model is fitted from the optimum of the model
that it was reached from, and the leaders get full searches at the end.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from random import Random

from aicsel.core.collection import Choice, Collection
from aicsel.core.options import Effort, SearchOptions
from aicsel.model_search.candidate import MIN_DEVIANCE_GAIN, Candidate
from aicsel.model_search.model_space import ModelNode, ModelSpace

# Beyond this Δ a model has essentially no support (Burnham & Anderson 2002, section 2.6).
MAX_SUPPORTED_DELTA = 10


@dataclass(frozen=True, kw_only=True)
class StepwiseBudget:
    random_starts: int  # starting models, besides the first and the last of the collection
    max_leaders: int  # that get a full search, besides the neighbors of the best model
    max_beam_width: int
    max_models: int  # the beam search stops at this number of visited models,
    max_fraction: float  # or at this fraction of the collection


BUDGETS = frozendict(
    {
        Effort.QUICK: StepwiseBudget(
            random_starts=1, max_leaders=4, max_beam_width=4, max_models=1000, max_fraction=0.1
        ),
        Effort.NORMAL: StepwiseBudget(
            random_starts=2, max_leaders=10, max_beam_width=32, max_models=10_000, max_fraction=0.15
        ),
        Effort.THOROUGH: StepwiseBudget(
            random_starts=8, max_leaders=40, max_beam_width=128, max_models=40_000, max_fraction=0.5
        ),
    }
)


def run_stepwise_search(
    collection: Collection, space: ModelSpace, options: SearchOptions
) -> list[Candidate]:
    """Extend `space`. Return the visited models, each with the best optimum found for it."""
    budget, initial_count = BUDGETS[options.effort], len(space)
    choices = _draw_initial_choices(collection, budget.random_starts, Random(options.seed))
    starts = [*space.rank_nodes()[:1], *map(space.visit_choice, choices)]
    space.search_nodes(starts)
    final_scores = [space.compute_score(node) for node in _run_descents(space, starts)]
    if max(final_scores) > min(final_scores) + MIN_DEVIANCE_GAIN:
        max_models = min(budget.max_models, budget.max_fraction * collection.size)
        _run_beam_search(space, budget.max_beam_width, initial_count + max_models)
    _refine_leaders(space, budget.max_leaders)
    return space.list_candidates()


def _draw_initial_choices(collection: Collection, random_count: int, rng: Random) -> list[Choice]:
    """The first and the last model of a collection are usually its smallest and its largest."""
    choices, initial_choice = collection.choices, collection.selection.initial_choice
    requested_choice = choices.complete_choice(initial_choice) if initial_choice else None
    return [
        *([requested_choice] if requested_choice else []),
        choices.get_choice(0),
        choices.get_choice(choices.size - 1),
        *(choices.draw_choice(rng) for _ in range(random_count)),
    ]


def _expand_nodes(
    space: ModelSpace, nodes: Iterable[ModelNode]
) -> dict[ModelNode, list[ModelNode]]:
    """Fit the models that differ from each node in one assumption. Return them, the best first."""
    neighbors = {
        node: list(map(space.visit_choice, space.choices.iter_neighbors(node.choice)))
        for node in nodes
    }
    donors: dict[ModelNode, list[ModelNode]] = {}
    for node in sorted(neighbors, key=space.compute_score):
        for neighbor in neighbors[node]:
            donors.setdefault(neighbor, [node])
    space.seed_nodes(donors)
    return {node: sorted(steps, key=space.compute_score) for node, steps in neighbors.items()}


def _combine_steps(space: ModelSpace, origin: ModelNode, steps: Sequence[ModelNode]) -> ModelNode:
    """Visit the model with the changes of all `steps`. If it is excluded, return the first step."""
    changes = {
        assumption: option
        for step in reversed(steps)
        for assumption, option in step.choice.items()
        if origin.choice.get(assumption) != option
    }
    choice = space.choices.complete_choice({**origin.choice, **changes})
    return steps[0] if choice is None else space.visit_choice(choice)


def _run_descents(space: ModelSpace, starts: Iterable[ModelNode]) -> list[ModelNode]:
    """Descend greedily from all `starts` in lockstep, and return the local minima."""
    current_nodes = list(starts)
    minima = []
    while current_nodes:
        donors: dict[ModelNode, list[ModelNode]] = {}
        successors = {}
        for node, steps in _expand_nodes(space, current_nodes).items():
            threshold = space.compute_score(node) - MIN_DEVIANCE_GAIN
            improving = [step for step in steps if space.compute_score(step) < threshold]
            # Taking the best 2, 4, 8... or all improving steps at once shortens a long descent.
            counts = [2**power for power in range(len(improving).bit_length())] + [len(improving)]
            combined = [
                _combine_steps(space, node, improving[:count]) for count in counts if count > 1
            ]
            donors |= {successor: [improving[0]] for successor in combined}
            successors[node] = improving[:1] + combined
        space.seed_nodes(donors)
        minima += [node for node in successors if not successors[node]]
        current_nodes = [
            min(nodes, key=space.compute_score) for nodes in successors.values() if nodes
        ]
    return minima


def _run_beam_search(space: ModelSpace, max_width: int, max_models: float) -> None:
    """Sweep K from 0 to one above the best model's, doubling the beam's width in each sweep."""
    expanded_nodes: set[ModelNode] = set()
    for width in (2**power for power in range(1, max_width.bit_length())):
        k = 0
        while k <= (ranked_nodes := space.rank_nodes())[0].k + 1:
            best_of_size = [node for node in ranked_nodes if node.k == k][:width]
            if beam := [node for node in best_of_size if node not in expanded_nodes]:
                neighbor_count = sum(1 for _ in space.choices.iter_neighbors(beam[0].choice))
                if len(space) + neighbor_count * len(beam) > max_models:
                    return
                expanded_nodes.update(_expand_nodes(space, beam))
            k += 1


def _visit_swaps(space: ModelSpace, origin: ModelNode, steps: Sequence[ModelNode]) -> None:
    """Fit the pairs of `steps` that do not both add parameters or both remove them."""
    space.seed_nodes(
        {
            _combine_steps(space, origin, pair): [max(pair, key=lambda step: step.k)]
            for pair in combinations(steps, 2)
            if (pair[0].k - origin.k) * (pair[1].k - origin.k) <= 0
        }
    )


def _refine_leaders(space: ModelSpace, max_leaders: int) -> None:
    """Iterate until the leaders have had full searches and no step or swap improves on the best."""
    verified_nodes: set[ModelNode] = set()
    while True:
        ranked_nodes = space.rank_nodes()
        best = ranked_nodes[0]
        max_score = space.compute_score(best) + MAX_SUPPORTED_DELTA
        leaders = [
            node for node in ranked_nodes[:max_leaders] if space.compute_score(node) <= max_score
        ]
        if best in verified_nodes and all(
            node.candidate.is_searched or node.candidate.failure_reason for node in leaders
        ):
            return
        space.search_nodes(leaders)
        space.share_optima(leaders)
        if space.rank_nodes()[0] is best and best not in verified_nodes:
            steps = _expand_nodes(space, [best])[best]
            if space.rank_nodes()[0] is best:
                verified_nodes.add(best)
                # A step may score badly only because its optimum is far from this model's.
                space.search_nodes(steps)
                _visit_swaps(space, best, steps)
