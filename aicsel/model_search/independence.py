"""The test of independence: which fit of each dataset is tested, and the outcome for all its fits.

The test reads the residuals of the model that fits best. The largest model may be a bad one, whose
misfit would pass for drift and then excuse it.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial
from typing import Any

from aicsel.core.dependence import Dependence, ErrorStructure
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.core.results import NO_TEST, Independence, IndependenceTest, Status
from aicsel.execution.cache import compute_key
from aicsel.execution.executor import TaskFailure
from aicsel.execution.runner import CachedJob
from aicsel.model_search.candidate import MIN_DEVIANCE_GAIN, FittedModel
from aicsel.model_search.stages import FitStages
lazy from aicsel.estimation.dependence.detection import detect_dependence
lazy from aicsel.estimation.dependence.varying_parameters import suggest_random_effects

# Far more than the data determine. Fits that differ by round-off then give the same dependence, so
# that shards agree on it and cached refits remain valid.
_DEPENDENCE_DIGITS = 4

type TestsByDataset = Mapping[str, IndependenceTest]


def run_independence_tests(
    stages: FitStages, fitted_models: Iterable[FittedModel], models: Iterable[Model]
) -> dict[str, IndependenceTest]:
    """Test each dataset of `fitted_models`. `models` are all those that will share a ranking.

    An observable whose correlation any of `models` states is not tested: the ranking compares those
    hypotheses, and the other models would get a correlation that does not count in their K. Random
    effects state one for every observable.
    """
    stated_names = {
        name
        for model in models
        for name, observable in model.observables.items()
        if observable.noise.is_correlation_stated or model.random
    }
    groups: dict[str, list[FittedModel]] = {}
    for fitted in fitted_models:
        groups.setdefault(fitted.dataset.name, []).append(fitted)
    tests, jobs = {}, {}
    for name, group in groups.items():
        tests[name] = NO_TEST
        if stated_names >= group[0].model.observables.keys():
            tests[name] = IndependenceTest(Independence.STATED)
        elif (best := _find_tested_fit(group)) and best.fit.may_be_dependent:
            jobs[name] = _create_job(stages, best, sorted(stated_names))
        elif best and best.fit.may_be_dependent is not None:
            tests[name] = IndependenceTest(Independence.NOT_REFUTED)
    outcomes = stages.runner.run_cached_jobs("testing independence", list(jobs.values()))
    for name, outcome in zip(jobs, outcomes, strict=True):
        if not isinstance(outcome, TaskFailure):
            tests[name] = outcome[0]
    return tests


def find_maximal_models(models: Iterable[Model], max_count: int) -> list[Model]:
    """Return the models whose parameters no other model extends, or none if over `max_count`."""
    maximal: list[tuple[Model, Set[tuple[str, str | None]]]] = []
    keyed = [(model, _list_parameter_keys(model)) for model in models]
    for model, keys in sorted(keyed, key=lambda pair: -len(pair[1])):
        if not any(keys < other_keys for _, other_keys in maximal):
            maximal.append((model, keys))
        if len(maximal) > max_count:
            return []
    return [model for model, _ in maximal]


def _list_parameter_keys(model: Model) -> set[tuple[str, str | None]]:
    """A parameter with one estimate for each label extends the same parameter without."""
    return {(entry.name, per) for entry in model.parameters for per in (None, entry.per)}


def _find_tested_fit(fitted_models: Sequence[FittedModel]) -> FittedModel | None:
    """Return the fit with the highest loglik; among equals, the first of those with the largest K.

    Only Gaussian likelihoods can take a correlation. If some models have other families, one of
    those is tested, so that the dependence has a form that every model can share.
    """

    def count_non_gaussian(fitted: FittedModel) -> int:
        observables = fitted.model.observables.values()
        return sum(not observable.noise.family.is_gaussian for observable in observables)

    estimable = [
        fitted
        for fitted in fitted_models
        if fitted.fit.status == Status.OK and len(fitted.dataset) > (fitted.fit.k or 0) + 1
    ]
    if not estimable:
        return None
    max_count = max(map(count_non_gaussian, estimable))
    eligible = [fitted for fitted in estimable if count_non_gaussian(fitted) == max_count]
    min_loglik = max(fitted.fit.loglik or 0 for fitted in eligible) - MIN_DEVIANCE_GAIN / 2
    return max(
        (fitted for fitted in eligible if (fitted.fit.loglik or 0) >= min_loglik),
        key=lambda fitted: (fitted.fit.k or 0, fitted.model.fingerprint),
    )


def _create_job(stages: FitStages, fitted: FittedModel, stated_names: Sequence[str]) -> CachedJob:
    model, dataset, fit, options = fitted.model, fitted.dataset, fitted.fit, stages.options
    step = partial(_test_fit, fitted, options, stated_names)
    return CachedJob(
        compute_key(model.fingerprint, dataset.fingerprint, options),
        {compute_key("independence", fit.estimates, stated_names): step},
        affinity=model.fingerprint,
    )


def _test_fit(
    fitted: FittedModel, options: SearchOptions, stated_names: Sequence[str]
) -> IndependenceTest:
    model, dataset, fit = fitted.model, fitted.dataset, fitted.fit
    dependence = detect_dependence(model, dataset, options, fit, fitted.optimum, stated_names)
    if not dependence.structures:
        return IndependenceTest(Independence.NOT_REFUTED)
    structures = tuple(
        replace(_round_fields(each), family=model.observables[each.observable].noise.family.value)
        for each in dependence.structures
    )
    dependence = replace(_round_fields(dependence), structures=structures)
    dependence = replace(
        dependence, suggestion=suggest_random_effects(model, dataset, options, fit)
    )
    return IndependenceTest(Independence.REFUTED, dependence)


def _round_fields[Record: (Dependence, ErrorStructure)](record: Record) -> Record:
    rounded: dict[str, Any] = {
        name: float(f"{value:.{_DEPENDENCE_DIGITS}g}")
        for name, value in vars(record).items()
        if isinstance(value, float)
    }
    return replace(record, **rounded)
