"""The models that a stepwise search has visited on one dataset, and their scores."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from aicsel.core.collection import Choice, Collection
from aicsel.core.dataset import Dataset
from aicsel.core.options import Criterion
from aicsel.core.reduction import canonicalize_model
from aicsel.core.results import Fit
from aicsel.model_search.candidate import Candidate
from aicsel.model_search.refitting import Refitter
from aicsel.model_search.stages import FitStages
from aicsel.selection.criteria import compute_criteria

# A model too large for AICc scores this times K + 1, so that descent leads to smaller models.
_OVERSIZE_PENALTY = 1e100


@dataclass(frozen=True, eq=False)
class ModelNode:
    """A choice of options. Choices that reduce to the same model share one candidate."""

    choice: Choice
    candidate: Candidate

    @property
    def k(self) -> int:
        return self.candidate.k or 0


class ModelSpace:
    def __init__(
        self, collection: Collection, dataset: Dataset, stages: FitStages, criterion: Criterion
    ) -> None:
        self.choices = collection.choices
        self._collection = collection
        self._dataset = dataset
        self._stages = stages
        self._refitter = Refitter(stages, {})
        # QAICc needs a dispersion that is known only at the end. AICc keeps more models than it.
        self._criterion = Criterion.AICC if criterion is Criterion.QAICC else criterion
        self._node_by_choice: dict[frozenset[tuple[str, str]], ModelNode] = {}
        self._node_by_model: dict[Hashable, ModelNode] = {}  # the first node of each model

    def __len__(self) -> int:
        return len(self._node_by_model)

    def score_by_refits(self, refitter: Refitter) -> None:
        """Score the visited models, and all later ones, under the dependence of `refitter`."""
        self._refitter = refitter
        refitter.update_refits(self.list_candidates())

    def list_candidates(self) -> list[Candidate]:
        return [node.candidate for node in self._node_by_model.values()]

    def rank_nodes(self) -> list[ModelNode]:
        """Return one node for each visited model, the best first."""
        return sorted(self._node_by_model.values(), key=self.compute_score)

    def compute_score(self, node: ModelNode) -> float:
        """Return the criterion at the best optimum so far; infinity if there is none."""
        if (deviance := self._refitter.get_deviance(node.candidate)) == math.inf:
            return math.inf
        fit = Fit(model="", loglik=-deviance / 2, k=node.k, n=self._dataset.sample_size)
        return compute_criteria(fit).get(self._criterion, _OVERSIZE_PENALTY * (1 + node.k))

    def visit_choice(self, choice: Choice) -> ModelNode:
        """Return the node of `choice`. Its model now counts as visited: the caller must fit it."""
        key = frozenset(choice.items())
        if key not in self._node_by_choice:
            model = self._collection.build_model(choice)
            node = ModelNode(choice, Candidate(model, self._dataset))
            first_node = self._node_by_model.setdefault(canonicalize_model(model), node)
            if first_node is not node:
                node = ModelNode(choice, first_node.candidate)
            self._node_by_choice[key] = node
        return self._node_by_choice[key]

    def search_nodes(self, nodes: Iterable[ModelNode]) -> None:
        """Run the full search of each model, from its own starts."""
        candidates = [node.candidate for node in nodes]
        self._stages.count_parameters(candidates)
        self._stages.search_optima(candidates, self._format_label("searching"))
        self._refitter.update_refits(candidates)

    def seed_nodes(self, donor_nodes: Mapping[ModelNode, Sequence[ModelNode]]) -> None:
        """Fit each node from the optima of its donors, or by a full search if that fails."""
        self._stages.count_parameters(node.candidate for node in donor_nodes)
        if self._stages.options.shares_optima:
            donors = {
                node.candidate: [origin.candidate for origin in origins]
                for node, origins in donor_nodes.items()
            }
            self._stages.seed_from_donors(donors, self._format_label("stepping"))
        self.search_nodes(node for node in donor_nodes if node.candidate.deviance == math.inf)
        self._refitter.update_refits(node.candidate for node in donor_nodes)

    def share_optima(self, nodes: Iterable[ModelNode]) -> None:
        """Seed `nodes` from the nearest and the best of all visited models."""
        candidates = list(dict.fromkeys(node.candidate for node in nodes))
        self._stages.share_optima(candidates, self.list_candidates())
        self._refitter.update_refits(candidates)

    def _format_label(self, activity: str) -> str:
        return f"{activity} ({len(self):,} models visited)"
