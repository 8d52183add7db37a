"""The stages of fitting many models: searching, seeding from each other's optima, finalizing.

Each stage reads only what earlier stages produced, and merges its results in a fixed order. So no
number depends on the workers, on what was cached, or on the order of the models.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import compress
from typing import Any

from aicsel.core.dataset import Dataset
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.core.results import Optimum, Status
from aicsel.execution.cache import compute_key
from aicsel.execution.executor import TaskFailure
from aicsel.execution.runner import CachedJob, TaskRunner
from aicsel.model_search import split_search, tasks
from aicsel.model_search.candidate import MIN_DEVIANCE_GAIN, Candidate, FittedModel
from aicsel.model_search.neighbors import find_nearest_models

# Besides its neighbors, so many leading models seed each model: a good optimum then reaches the
# whole collection in one round.
LEADING_DONOR_COUNT = 3
MAX_SEEDING_ROUNDS = 20  # an unbounded likelihood would improve in every round

type _Steps = Mapping[str, Callable[..., Any]]  # by cache key; each takes model, dataset, options
type Donors = Mapping[Candidate, Sequence[Candidate]]  # whose optima each candidate starts from


@dataclass(frozen=True)
class FitStages:
    """Each method runs one stage through the cache, and updates its candidates in place."""

    runner: TaskRunner
    options: SearchOptions
    reference_datasets: Mapping[Dataset, Dataset] = frozendict()  # see `similar_datasets`

    def search_optima(self, candidates: Iterable[Candidate], label: str = "searching") -> None:
        """Search each model from its own starts, unless that has been done.

        If the dataset has a reference, the model is first searched on that, in or out of this run.
        """
        pending = [candidate for candidate in candidates if not candidate.is_searched]
        references = {}
        reference_by_key: dict[tuple[str, Dataset], Candidate] = {}
        for candidate in pending:
            if dataset := self.reference_datasets.get(candidate.dataset):
                key = candidate.model.fingerprint, dataset
                reference = reference_by_key.setdefault(key, Candidate(candidate.model, dataset))
                references[candidate] = reference
        if references:
            self.search_optima(reference_by_key.values(), f"{label} reference datasets")
        can_split = self.runner.executor.has_spare_workers(len(pending))
        steps = {each: _create_search_step(references.get(each), can_split) for each in pending}
        outcomes = self._run_steps(label, steps, drops_unused_columns=True)
        for candidate, optimum in self._finish_searches({each: x for each, (x,) in outcomes}):
            candidate.optimum = optimum.merge_optimum(candidate.optimum)
            candidate.is_searched = True

    def count_parameters(self, candidates: Iterable[Candidate]) -> None:
        """Set each candidate's K, which a stepwise search needs before finalization."""
        steps = {
            candidate: {"count": tasks.run_count} for candidate in candidates if candidate.k is None
        }
        for candidate, (k,) in self._run_steps("counting", steps, drops_unused_columns=True):
            candidate.k = k

    def seed_from_donors(self, donors: Donors, label: str = "seeding") -> bool:
        """Refine each model from its donors' new optima. Return whether there were any."""
        steps = {}
        for candidate, offered_donors in donors.items():
            new_donors = list(filter(candidate.can_start_from, offered_donors))
            if new_donors and not candidate.failure_reason:
                candidate.donor_deviances |= {donor: donor.deviance for donor in new_donors}
                steps[candidate] = _create_refinement_steps(
                    (donor.model, donor.optimum.estimates) for donor in new_donors
                )
        self._refine_optima(label, steps)
        return bool(steps)

    def seed_from_origins(self, origins: Mapping[Candidate, Candidate]) -> None:
        """Refine each model from all new optima of its origin: itself under another likelihood."""
        steps = {}
        for candidate, origin in origins.items():
            if candidate.can_start_from(origin):
                candidate.donor_deviances[origin] = origin.deviance
                starts = (origin.optimum.estimates, *origin.optimum.alternative_optima)
                steps[candidate] = _create_refinement_steps((origin.model, each) for each in starts)
        self._refine_optima("refitting", steps)

    def share_optima(
        self,
        candidates: Sequence[Candidate],
        pool: Sequence[Candidate],
        *,
        only_from_better: bool = False,
    ) -> None:
        """Seed each candidate from its neighbors and the leaders in `pool`, until none improves.

        `only_from_better` skips the donors that fit no better than the candidate. So does a
        candidate that agrees with its reference dataset, where no second optimum was found.
        """
        if not self.options.shares_optima or not candidates:
            return
        neighbors = _find_neighbors(candidates, pool)
        for round_number in range(1, MAX_SEEDING_ROUNDS + 1):
            donors = _add_leading_donors(neighbors, pool)
            donors = {
                candidate: [donor for donor in offered if donor.deviance < candidate.deviance]
                if only_from_better or candidate.optimum.agrees_with_reference
                else offered
                for candidate, offered in donors.items()
            }
            if not self.seed_from_donors(donors, f"seeding, round {round_number}"):
                break

    def store_start(self, fitted: FittedModel, estimates: Mapping[str, float]) -> None:
        start = {name: float(value) for name, value in estimates.items()}
        entry = self._compute_starts_key(fitted.model, fitted.dataset)
        self.runner.cache.save(entry, {compute_key(start): start})

    def apply_stored_starts(self, candidates: Sequence[Candidate], *, share: bool = False) -> None:
        """Refine each model from its stored starts. With `share`, seed the others from it."""
        steps = {}
        for candidate in candidates:
            entry = self._compute_starts_key(candidate.model, candidate.dataset)
            if starts := self.runner.cache.load(entry):
                steps[candidate] = _create_refinement_steps(
                    (candidate.model, start) for start in starts.values()
                )
        if not steps:
            return
        previous_deviances = [candidate.deviance for candidate in candidates]
        self._refine_optima("updating", steps)
        if share:
            self.share_optima(candidates, candidates)
        for candidate, previous_deviance in zip(candidates, previous_deviances, strict=True):
            candidate.used_stored_start = candidate.deviance < previous_deviance - MIN_DEVIANCE_GAIN

    def finalize_fits(self, candidates: Sequence[Candidate]) -> list[FittedModel]:
        """Compute each fit's statistics, and find its nested models that fit almost as well."""
        steps = {
            candidate: _create_finalization_step(candidate.optimum) for candidate in candidates
        }
        fits = {}
        for candidate, (fit,) in self._run_steps("checking", steps):
            fits[candidate], candidate.k = fit, fit.k
        related = _add_leading_donors(_find_neighbors(candidates, candidates), candidates)
        simpler = {
            candidate: list(filter(candidate.has_small_gain_over, others))
            for candidate, others in related.items()
        }
        steps = {
            candidate: _create_nesting_steps(others)
            for candidate, others in simpler.items()
            if others
        }
        for candidate, is_nested in self._run_steps("checking nested models", steps):
            names = tuple(other.model.name for other in compress(simpler[candidate], is_nested))
            fits[candidate] = replace(fits[candidate], nested_models=names)
        return [
            candidate.create_unfitted_result(Status.FAILED, candidate.failure_reason)
            if candidate.failure_reason
            else candidate.create_result(fits[candidate])
            for candidate in candidates
        ]

    def _finish_searches(
        self, outcomes: Mapping[Candidate, Any]
    ) -> Iterator[tuple[Candidate, Optimum]]:
        """Yield each optimum. One that a suspended search reaches replaces it in the cache."""
        searches = {}
        for candidate, outcome in outcomes.items():
            if isinstance(outcome, Optimum):
                yield candidate, outcome
            else:
                dataset = tasks.drop_unused_columns(candidate.dataset, candidate.model)
                searches[candidate] = candidate.model, dataset, outcome
        if not searches:
            return
        optima = split_search.finish_searches(self.runner, self.options, list(searches.values()))
        for (candidate, (model, dataset, _)), optimum in zip(searches.items(), optima, strict=True):
            if isinstance(optimum, TaskFailure):
                candidate.failure_reason = optimum.reason
            else:
                self.runner.cache.save(
                    self._create_job(model, dataset, {}).entry, {"search": optimum}
                )
                yield candidate, optimum

    def _refine_optima(self, label: str, steps: Mapping[Candidate, _Steps]) -> None:
        for candidate, optima in self._run_steps(label, steps):
            candidate.optimum = reduce(Optimum.merge_optimum, optima, candidate.optimum)

    def _run_steps(
        self, label: str, steps: Mapping[Candidate, _Steps], *, drops_unused_columns: bool = False
    ) -> Iterator[tuple[Candidate, list[Any]]]:
        """Yield each candidate with the results of its steps, or record its failure."""
        candidates = [candidate for candidate in steps if not candidate.failure_reason]
        # Longest processing time first (Graham 1969, SIAM J. Appl. Math. 17).
        candidates.sort(key=lambda candidate: -len(candidate.model.parameters))
        jobs = []
        for candidate in candidates:
            dataset = tasks.drop_unused_columns(
                candidate.dataset, candidate.model, keeps_varying=not drops_unused_columns
            )
            jobs.append(self._create_job(candidate.model, dataset, steps[candidate]))
        outcomes = self.runner.run_cached_jobs(label, jobs)
        for candidate, outcome in zip(candidates, outcomes, strict=True):
            if isinstance(outcome, TaskFailure):
                candidate.failure_reason = outcome.reason
            else:
                yield candidate, outcome

    def _create_job(self, model: Model, dataset: Dataset, steps: _Steps) -> CachedJob:
        return CachedJob(
            compute_key(model.fingerprint, dataset.fingerprint, self.options),
            {key: partial(step, model, dataset, self.options) for key, step in steps.items()},
            affinity=model.fingerprint,
        )

    def _compute_starts_key(self, model: Model, dataset: Dataset) -> str:
        return compute_key("starts", model.fingerprint, dataset.fingerprint, self.options)


def _create_search_step(reference: Candidate | None, can_split: bool) -> _Steps:
    if reference is None or reference.deviance == math.inf:
        return {"search": split_search.start_search if can_split else tasks.run_search}
    step = partial(tasks.run_search, reference=reference.optimum)
    return {compute_key("search", reference.optimum): step}


def _create_refinement_steps(starts: Iterable[tuple[Model, Mapping[str, float]]]) -> _Steps:
    """Return a step for each (donor, start), sorted by key: the order of merging breaks ties."""
    steps = {}
    for donor, start in starts:
        key = compute_key("refine", donor.fingerprint, dict(start))
        steps[key] = partial(tasks.run_refinement, donor=donor, start=start)
    return {key: steps[key] for key in sorted(steps)}


def _create_finalization_step(optimum: Optimum) -> _Steps:
    return {compute_key("finalize", optimum): partial(tasks.run_finalization, optimum=optimum)}


def _create_nesting_steps(simpler: Iterable[Candidate]) -> _Steps:
    steps = {}
    for other in simpler:
        key = compute_key("nesting", other.model.fingerprint, other.optimum.estimates)
        steps[key] = partial(tasks.run_nesting_test, donor=other.model, optimum=other.optimum)
    return steps


def _group_by_dataset(candidates: Iterable[Candidate]) -> dict[Dataset, list[Candidate]]:
    groups: dict[Dataset, list[Candidate]] = {}
    for candidate in candidates:
        groups.setdefault(candidate.dataset, []).append(candidate)
    return groups


def _find_neighbors(candidates: Sequence[Candidate], pool: Sequence[Candidate]) -> Donors:
    neighbors = {}
    pool_by_dataset = _group_by_dataset(pool)
    for dataset, group in _group_by_dataset(candidates).items():
        others = pool_by_dataset[dataset]
        neighbor_indices = find_nearest_models(
            [candidate.model for candidate in group], [other.model for other in others]
        )
        for candidate, indices in zip(group, neighbor_indices, strict=True):
            neighbors[candidate] = [others[index] for index in indices]
    return neighbors


def _add_leading_donors(neighbors: Donors, pool: Sequence[Candidate]) -> Donors:
    def compute_sort_key(candidate: Candidate) -> tuple[float, str]:
        # AIC: by deviance alone, the leaders would be the largest models.
        return candidate.deviance + 2 * len(candidate.model.parameters), candidate.model.fingerprint

    leaders = {
        dataset: heapq.nsmallest(LEADING_DONOR_COUNT, group, key=compute_sort_key)
        for dataset, group in _group_by_dataset(pool).items()
    }
    return {
        candidate: list(dict.fromkeys([*donors, *leaders[candidate.dataset]]))
        for candidate, donors in neighbors.items()
    }
