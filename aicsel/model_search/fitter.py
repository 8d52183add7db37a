"""Fitting a collection. Every command fits through `Fitter.fit_collection`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from aicsel.core.collection import Collection
from aicsel.core.dataset import Dataset
from aicsel.core.errors import InputError
from aicsel.core.messages import Option
from aicsel.core.model import Model
from aicsel.core.options import Criterion, SearchOptions, SearchStrategy
from aicsel.core.results import Independence, IndependenceTest, Status
from aicsel.execution.cache import compute_key
from aicsel.execution.runner import TaskRunner
from aicsel.model_search.candidate import Candidate, FittedModel
from aicsel.model_search.independence import (
    TestsByDataset,
    find_maximal_models,
    run_independence_tests,
)
from aicsel.model_search.model_space import ModelSpace
from aicsel.model_search.refitting import Refitter
from aicsel.model_search.similar_datasets import find_reference_datasets
from aicsel.model_search.stages import FitStages
from aicsel.model_search.stepwise import run_stepwise_search
lazy from aicsel.algebra.rejection.analysis import run_rejection_tests
lazy from aicsel.algebra.rejection.results import RejectionVerdict

# At about a second each, more models take hours, which the user must request explicitly.
MAX_DEFAULT_MODELS = 5000
MAX_ENUMERATED_MODELS = 100_000  # every run, a shard too, builds and checks the whole list
# Up to this size, a named model is fitted with all the others, whose optima may improve its own.
MAX_COMPANION_MODELS = 64
# A shard fits at most this many models of other shards to find the dependence that all share.
MAX_REFERENCE_MODELS = 16

type Shard = tuple[int, int]  # (i, n): the i-th of n parts, counted from 1

_EXHAUSTIVE_OPTION = Option("search", SearchStrategy.EXHAUSTIVE)
_STEPWISE_OPTION = Option("search", SearchStrategy.STEPWISE)


def resolve_criterion(collection: Collection, criterion: str | None) -> Criterion:
    """Return `criterion`, or else the collection's default, or else AICc."""
    return Criterion(criterion or collection.selection.criterion or Criterion.AICC)


@dataclass(frozen=True)
class Fitter:
    runner: TaskRunner = field(default_factory=TaskRunner)
    options: SearchOptions = field(default_factory=SearchOptions)
    search: SearchStrategy | str | None = None  # by default, the collection's
    _reference_datasets: Mapping[Dataset, Dataset] = frozendict()  # set for one collection

    def fit_collection(
        self,
        collection: Collection,
        *,
        criterion: str | None = None,
        names: Sequence[str] = (),
        shard: Shard | None = None,
        screen: bool = False,
    ) -> list[FittedModel]:
        """Fit every model to every dataset, or those that a stepwise search by `criterion` visits.

        The models in `names` are always fitted, and in a large collection no others. With `screen`,
        the models that the rejection tests exclude are returned without being fitted.
        """
        fitter = self
        if self.options.uses_reference_datasets:
            references = find_reference_datasets(collection.all_datasets)
            fitter = replace(self, _reference_datasets=references)
        criterion = resolve_criterion(collection, criterion)
        return fitter._fit_models(collection, criterion, names, shard, screen)

    def _fit_models(
        self,
        collection: Collection,
        criterion: Criterion,
        names: Sequence[str],
        shard: Shard | None,
        screen: bool,
    ) -> list[FittedModel]:
        named_models = [collection.find_model(name) for name in dict.fromkeys(names)]
        needs_all_models = (
            not named_models
            or collection.size <= MAX_COMPANION_MODELS
            or criterion is Criterion.QAICC  # its dispersion comes from the fullest model
            or shard
            or screen
        )
        results = (
            self._search_models(collection, criterion, shard, screen) if needs_all_models else []
        )
        fitted_pairs = {(fitted.fit.model, fitted.fit.dataset) for fitted in results}
        remaining = [
            Candidate(model, dataset)
            for dataset in collection.datasets
            for model in named_models
            if (model.name, dataset.name) not in fitted_pairs
        ]
        if remaining:
            fitted_models = self._fit_candidates(remaining, share_stored_starts=False)
            tests = {fitted.dataset.name: fitted.fit.independence for fitted in results}
            tests = tests or run_independence_tests(self._stages, fitted_models, named_models)
            results += Refitter(self._stages, tests).add_refits(remaining, fitted_models)
        return results

    def store_start(self, fitted: FittedModel, estimates: Mapping[str, float]) -> None:
        """Cache `estimates` as an extra start for later fits of this model, dataset and options.

        A fit that the start improves has `used_stored_start` set.
        """
        self._stages.store_start(fitted, estimates)

    @property
    def _stages(self) -> FitStages:
        return FitStages(self.runner, self.options, self._reference_datasets)

    def _search_models(
        self, collection: Collection, criterion: Criterion, shard: Shard | None, screen: bool
    ) -> list[FittedModel]:
        if shard and criterion is Criterion.QAICC:
            raise InputError(
                "QAICc needs the fullest model, which a shard may lack",
                hint=t"fit the shards by AICc, and rank them with {Option('criterion', criterion)}",
            )
        strategy = self.search or (None if shard else collection.selection.search)
        # Listed models have no assumptions to step along.
        if strategy != SearchStrategy.STEPWISE or collection.listed_models:
            is_explicit = bool(strategy or shard or collection.listed_models)
            _check_model_count(collection.size, is_explicit=is_explicit)
            return self._fit_exhaustively(collection, shard, screen)
        if shard or screen:
            raise InputError(
                t"{Option('shard' if shard else 'screen')} needs the whole list of models, "
                t"which a stepwise search never builds",
                hint=t"omit it, or use {_EXHAUSTIVE_OPTION}",
            )
        return [
            fitted
            for dataset in collection.datasets
            for fitted in self._fit_stepwise(collection, dataset, criterion)
        ]

    def _fit_exhaustively(
        self, collection: Collection, shard: Shard | None, screen: bool
    ) -> list[FittedModel]:
        models = list(collection.iter_models())
        all_candidates = [
            Candidate(model, dataset) for dataset in collection.datasets for model in models
        ]
        shard = shard or (1, 1)
        candidates = _select_shard(all_candidates, shard)
        results = _screen_candidates(candidates) if screen else {}
        accepted = [candidate for candidate in candidates if candidate not in results]
        fitted_models = self._fit_candidates(accepted, share_stored_starts=True)
        tests = run_independence_tests(self._stages, fitted_models, models)
        if len(candidates) < len(all_candidates):
            tests |= self._retest_shard(fitted_models, models, tests)
        fitted_models = Refitter(self._stages, tests).add_refits(accepted, fitted_models)
        results |= zip(accepted, fitted_models, strict=True)
        shard_label = _format_shard_label(all_candidates, shard)
        return [_annotate_fit(results[candidate], shard=shard_label) for candidate in candidates]

    def _retest_shard(
        self, fitted_models: Sequence[FittedModel], models: Sequence[Model], tests: TestsByDataset
    ) -> TestsByDataset:
        """Repeat each refuted test with the maximal models, of which one usually fits best.

        Every shard then finds the same dependence. If they are too many, nothing is refitted.
        """
        suspects = [fitted for fitted in fitted_models if tests[fitted.dataset.name].dependence]
        datasets = dict.fromkeys(fitted.dataset for fitted in suspects)
        if not datasets:
            return {}
        maximal_models = find_maximal_models(models, MAX_REFERENCE_MODELS)
        if not maximal_models:
            return {dataset.name: IndependenceTest(Independence.REFUTED) for dataset in datasets}
        references = [Candidate(model, dataset) for dataset in datasets for model in maximal_models]
        reference_fits = self._fit_candidates(references, share_stored_starts=False)
        return run_independence_tests(self._stages, [*reference_fits, *suspects], models)

    def _fit_candidates(
        self, candidates: Sequence[Candidate], *, share_stored_starts: bool
    ) -> list[FittedModel]:
        self._stages.search_optima(candidates)
        self._stages.share_optima(candidates, candidates)
        self._stages.apply_stored_starts(candidates, share=share_stored_starts)
        return self._stages.finalize_fits(candidates)

    def _fit_stepwise(
        self, collection: Collection, dataset: Dataset, criterion: Criterion
    ) -> list[FittedModel]:
        """If independence is refuted, continue the search by the scores that allow for it."""
        space = ModelSpace(collection, dataset, self._stages, criterion)
        visited, fitted_models = self._explore_space(collection, space)
        models = (candidate.model for candidate in visited)
        tests = run_independence_tests(self._stages, fitted_models, models)
        refitter = Refitter(self._stages, tests)
        if tests[dataset.name].dependence:
            space.score_by_refits(refitter)
            visited, fitted_models = self._explore_space(collection, space)
        collection_size = collection.size if len(visited) < collection.size else None
        return [
            _annotate_fit(fitted, collection_size=collection_size)
            for fitted in refitter.add_refits(visited, fitted_models)
        ]

    def _explore_space(
        self, collection: Collection, space: ModelSpace
    ) -> tuple[list[Candidate], list[FittedModel]]:
        visited = run_stepwise_search(collection, space, self.options)
        self._stages.apply_stored_starts(visited)
        return visited, self._stages.finalize_fits(visited)


def _check_model_count(model_count: int, *, is_explicit: bool) -> None:
    limit = MAX_ENUMERATED_MODELS if is_explicit else MAX_DEFAULT_MODELS
    if model_count <= limit:
        return
    hint = t"{_STEPWISE_OPTION} looks for the best without fitting them all"
    if model_count <= MAX_ENUMERATED_MODELS:
        hint += t"; to fit them all, use {_EXHAUSTIVE_OPTION}, "
        hint += t"or split the job with {Option('shard')}"
    raise InputError(
        f"the collection has {model_count:,} models, and at most {limit:,} are fitted "
        + ("in full" if is_explicit else "by default"),
        hint=hint,
    )


def _select_shard(candidates: Sequence[Candidate], shard: Shard) -> list[Candidate]:
    """Assign candidates round-robin in order of size, so that shards take about equally long."""
    number, shard_count = shard
    if not 1 <= number <= shard_count:
        raise InputError(t"{Option('shard')} needs i from 1 to n, got {number}/{shard_count}")
    if shard_count > len(candidates):
        raise InputError(
            t"{Option('shard')} asks for {shard_count} parts, "
            t"but there are only {len(candidates)} fits",
            hint=f"use at most {len(candidates)} parts",
        )
    by_size = sorted(candidates, key=lambda candidate: len(candidate.model.parameters))
    selected = set(by_size[number - 1 :: shard_count])
    return [candidate for candidate in candidates if candidate in selected]


def _format_shard_label(all_candidates: Sequence[Candidate], shard: Shard) -> str:
    """The label's hash distinguishes this job's shards from those of another spec or other data."""
    number, shard_count = shard
    if shard_count == 1:
        return ""
    fingerprints = [
        (candidate.model.fingerprint, candidate.dataset.fingerprint) for candidate in all_candidates
    ]
    return f"{number}/{shard_count} of c{compute_key(fingerprints)[:9]}"


def _screen_candidates(candidates: Sequence[Candidate]) -> dict[Candidate, FittedModel]:
    """Return the results of the candidates that the rejection tests exclude."""
    models = {candidate.model.name: candidate.model for candidate in candidates}
    datasets = dict.fromkeys(candidate.dataset for candidate in candidates)
    rejections = {
        (test.dataset, test.model): test
        for test in run_rejection_tests(list(models.values()), list(datasets))
        if test.verdict == RejectionVerdict.REJECTED
    }
    return {
        candidate: candidate.create_unfitted_result(
            Status.REJECTED, f"screened out before fitting (p-value {test.p_value_text})"
        )
        for candidate in candidates
        if (test := rejections.get((candidate.dataset.name, candidate.model.name)))
    }


def _annotate_fit(fitted: FittedModel, **fields: Any) -> FittedModel:
    robust = fitted.robust and _annotate_fit(fitted.robust, **fields)
    fit = replace(fitted.fit, robust=robust.fit if robust else None, **fields)
    return replace(fitted, fit=fit, robust=robust)
