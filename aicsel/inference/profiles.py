"""Profile-likelihood intervals for the parameters and derived values of fitted models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import partial

from aicsel.core.collection import Collection
from aicsel.core.errors import InputError
from aicsel.core.options import Criterion, SearchOptions
from aicsel.core.parameters import strip_label
from aicsel.execution.cache import compute_key
from aicsel.execution.executor import TaskFailure
from aicsel.execution.runner import CachedJob
from aicsel.inference.centered_profiles import trace_centered_profile
from aicsel.inference.conditions import format_name_hint
from aicsel.inference.profile_tracing import ProfileBranch, ProfileTrace
from aicsel.inference.thresholds import Overdispersion, get_overdispersion
from aicsel.model_search.dataset_result import DatasetResult, fit_datasets
from aicsel.model_search.fitter import Fitter
from aicsel.model_search.stages import FittedModel

_MAX_ROUNDS = 5  # of profiling and refitting; an unbounded likelihood would improve forever
_MIN_REPORTED_GAIN = 0.005  # in deviance; a smaller one would be printed as 0.00


class ProfileVerdict(StrEnum):
    DETERMINED = "determined"
    ONE_SIDED = "bounded on one side"
    BOUND_LIMITED = "limited by a bound"
    FLAT = "flat"
    FAILED = "failed"


@dataclass(frozen=True, kw_only=True)
class Profile:
    dataset: str
    model: str
    parameter: str  # or a derived value
    estimate: float
    threshold: float  # the rise in deviance (-2 loglik) at the limits
    lower: ProfileBranch
    upper: ProfileBranch
    failure: str = ""  # why the limits are unknown
    level: float = 0.95  # the coverage of the interval

    @property
    def verdict(self) -> ProfileVerdict:
        if self.failure:
            return ProfileVerdict.FAILED
        if self.lower.limiting_bounds or self.upper.limiting_bounds:
            return ProfileVerdict.BOUND_LIMITED
        has_limits = [branch.limit is not None for branch in (self.lower, self.upper)]
        if all(has_limits):
            return ProfileVerdict.DETERMINED
        return ProfileVerdict.ONE_SIDED if any(has_limits) else ProfileVerdict.FLAT

    @property
    def points(self) -> list[tuple[float, float]]:
        """(value, rise in deviance), in ascending order of value."""
        return sorted({*self.lower.points, (self.estimate, 0.0), *self.upper.points})


@dataclass(frozen=True, kw_only=True)
class Improvement:
    """A better optimum that profiling found."""

    dataset: str
    model: str
    gain: float  # the decrease in deviance

    def __str__(self) -> str:
        qualifier = f", dataset {self.dataset}" if self.dataset else ""
        return (
            f"profiling found a better optimum for model `{self.model}`{qualifier}: "
            f"-2 loglik fell by {self.gain:.2f}, and the fit is updated"
        )


@dataclass(frozen=True)
class ProfileSet:
    profiles: Sequence[Profile]
    dataset_results: Sequence[DatasetResult]  # after the improvements
    improvements: Sequence[Improvement]


@dataclass(frozen=True)
class _ProfileTarget:
    fitted: FittedModel
    name: str  # of a parameter or a derived value
    level: float
    overdispersion: Overdispersion


def compute_profiles(
    fitter: Fitter,
    collection: Collection,
    criterion: Criterion = Criterion.AICC,
    *,
    models: Sequence[str] = (),
    parameters: Sequence[str] = (),
    level: float = 0.95,
) -> ProfileSet:
    """Profile `parameters` (default: all) of `models` (default: the 95% set) in every dataset.

    A better optimum is stored as a start, and fitting and profiling are repeated.
    """
    results = initial_results = fit_datasets(fitter, collection, criterion, models)
    _check_parameters(
        parameters, [fitted for result in results for fitted in result.select_models(models)]
    )
    for round_number in range(1, _MAX_ROUNDS + 1):
        targets = [
            _ProfileTarget(fitted, name, level, get_overdispersion(result))
            for result in results
            for fitted in result.select_models(models)
            for name in fitted.fit.estimates
            if not parameters or not _get_aliases(name).isdisjoint(parameters)
        ]
        jobs = [_create_job(target, fitter.options) for target in targets]
        traces = [
            outcome if isinstance(outcome, TaskFailure) else outcome[0]
            for outcome in fitter.runner.run_cached_jobs("profiling", jobs)
        ]
        better_optima = [
            (target.fitted, trace.better_estimates)
            for target, trace in zip(targets, traces, strict=True)
            if isinstance(trace, ProfileTrace) and trace.better_estimates
        ]
        if not better_optima or round_number == _MAX_ROUNDS:
            break
        for fitted, estimates in better_optima:
            fitter.store_start(fitted, estimates)
            # The misfit of a missed optimum looks like dependence, so `fitted` may be a refit.
            result = next(each for each in results if each.ranking.dataset == fitted.fit.dataset)
            if (textbook := result.textbook_models[fitted.fit.model]) is not fitted:
                fitter.store_start(textbook, estimates)
        results = fit_datasets(fitter, collection, criterion, models)
    profiles = [
        _create_profile(target, trace) for target, trace in zip(targets, traces, strict=True)
    ]
    return ProfileSet(profiles, results, list(_iter_improvements(initial_results, results)))


def _get_aliases(name: str) -> set[str]:
    """Return the names that select the estimate `name`: `k` selects every `k[label]`."""
    return {name, strip_label(name)}


def _check_parameters(parameters: Sequence[str], fits: Sequence[FittedModel]) -> None:
    known_names = {
        alias for fitted in fits for name in fitted.fit.estimates for alias in _get_aliases(name)
    }
    for name in parameters:
        if fits and name not in known_names:
            hint = format_name_hint(name, known_names, "they estimate")
            raise InputError(f"none of the profiled models estimates `{name}`", hint=hint)


def _create_job(target: _ProfileTarget, options: SearchOptions) -> CachedJob:
    fitted = target.fitted
    model, optima = fitted.model, (fitted.fit.estimates, fitted.optimum.alternative_optima)
    arguments = options, target.name, target.level, target.overdispersion
    key = compute_key("profile", model.fingerprint, fitted.dataset.fingerprint, *optima, *arguments)
    call = partial(trace_centered_profile, fitted, *arguments)
    return CachedJob(key, {"trace": call}, model.fingerprint)


def _create_profile(target: _ProfileTarget, trace: ProfileTrace | TaskFailure) -> Profile:
    failure = ""
    if isinstance(trace, TaskFailure):
        failure = trace.reason
        trace = ProfileTrace()
    elif trace.better_estimates:
        failure = f"the likelihood still improved after {_MAX_ROUNDS} rounds, and may be unbounded"
    fit = target.fitted.fit
    return Profile(
        dataset=fit.dataset,
        model=fit.model,
        parameter=target.name,
        estimate=fit.estimates[target.name],
        threshold=trace.threshold,
        lower=trace.lower,
        upper=trace.upper,
        failure=failure,
        level=target.level,
    )


def _iter_improvements(
    initial_results: Sequence[DatasetResult], final_results: Sequence[DatasetResult]
) -> Iterator[Improvement]:
    for initial, final in zip(initial_results, final_results, strict=True):
        # Deviances under two dependences are not comparable.
        is_comparable = initial.ranking.independence == final.ranking.independence
        for name, fitted in initial.fitted_models.items():
            if is_comparable and name in final.fitted_models:
                gain = fitted.optimum.deviance - final.fitted_models[name].optimum.deviance
                if gain > _MIN_REPORTED_GAIN:
                    yield Improvement(dataset=fitted.fit.dataset, model=name, gain=gain)
