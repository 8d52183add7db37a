"""Bootstrap selection frequencies: how often each model and each option ranks first.

Buckland, Burnham & Augustin (1997), Biometrics 53, 603.

The first replicates are an audit, in which every model gets a full search besides its local
refits. New optima become starts for later replicates. If the local refits missed an optimum that
could change the winner, the audit is repeated, and a model that fails it again gets a full search
in every replicate.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial

from aicsel.core.dataset import Dataset
from aicsel.core.errors import InputError
from aicsel.core.messages import Option
from aicsel.core.options import Criterion, Effort, SearchOptions
from aicsel.core.random_effects import list_variance_parameters
from aicsel.core.results import OPTIMUM_TOLERANCE, Fit
from aicsel.execution.cache import compute_key
from aicsel.execution.executor import TaskFailure
from aicsel.execution.runner import CachedJob
from aicsel.inference.centered_models import center_fitted_model
from aicsel.inference.replicates import BootstrapModel, BootstrapPlan, Refit, refit_replicates
from aicsel.inference.series import find_tested_columns
from aicsel.model_search.dataset_result import DatasetResult
from aicsel.model_search.fitter import Fitter
from aicsel.model_search.neighbors import find_nearest_models
from aicsel.model_search.stages import FittedModel
from aicsel.selection.averaging import compute_assumption_weights
from aicsel.selection.ranking import RankedEntry, Ranking, group_equivalent_entries, rank_fits

_AUDIT_SIZES = {Effort.QUICK: 5, Effort.NORMAL: 10, Effort.THOROUGH: math.inf}  # in replicates
_MAX_AUDITS = 2
_REFITS_PER_TASK = 200  # amortizes the overhead of a task and of its cache entry
_FULL_SEARCH_COST = 50  # in local refits, roughly
_MAX_AUDITED_DELTA = 6  # a model further behind, even after a full search, cannot have won
_MIN_AUDIT_GAIN = 2 * OPTIMUM_TOLERANCE  # a smaller gain in deviance is the same optimum
_MIN_CLUSTERS = 4  # three experiments or individuals have only ten distinct resamples

type _ReplicateResult = Sequence[Refit] | TaskFailure  # in the order of the plan's models
type _ClassWins = Sequence[tuple[Sequence[RankedEntry], int]]  # equivalent models, and their wins


@dataclass(frozen=True, kw_only=True)
class SelectionCount:
    name: str  # of a model, or of an option of `assumption`
    assumption: str = ""
    weight: float | None  # on the original data
    wins: float  # equivalent models share a win
    trials: int  # replicates with a winner; for an option, with a winner that has `assumption`
    failures: int = 0  # replicates in which the model could not be ranked

    @property
    def frequency(self) -> float | None:
        return self.wins / self.trials if self.trials else None

    @property
    def standard_error(self) -> float | None:
        """The Monte Carlo standard error of `frequency`. A Jeffreys prior keeps it above 0."""
        frequency = (self.wins + 0.5) / (self.trials + 1)
        return math.sqrt(frequency * (1 - frequency) / self.trials) if self.trials else None


@dataclass(frozen=True, kw_only=True)
class BootstrapSummary:
    dataset: str
    truth: str | None  # the model that generated the replicates; None if clusters were drawn
    group_column: str = ""  # of the individuals, if some model has random effects
    replicate_count: int
    models: Sequence[SelectionCount]  # the most frequent winner first
    assumptions: Sequence[SelectionCount]
    audited_count: int  # how many replicates had a full search of every model
    fully_searched_models: Sequence[str]  # the models that failed the audit
    failure_reasons: Sequence[str]  # of the replicates that failed as a whole


def run_bootstrap(
    fitter: Fitter,
    dataset_result: DatasetResult,
    replicates: int,
    *,
    truth: str | None = None,
    by_experiments: bool = False,
    audit: int | None = None,
) -> BootstrapSummary:
    """Refit and rank the models on `replicates` resampled datasets.

    Args:
        truth: the model whose fit generates the replicates; by default the best.
        by_experiments: resample whole experiments instead, or individuals if there are effects.
        audit: the number of replicates in an audit; by default it depends on the effort.
    """
    ranking = dataset_result.ranking
    truth = None if by_experiments else truth or ranking.ranked[0].fit.model
    plan = create_bootstrap_plan(dataset_result, fitter.options, truth)
    names = [entry.model.name for entry in plan.models]
    audit_size = audit or _AUDIT_SIZES[fitter.options.effort]

    # Drawn counts carry the whole inflation, unless c-hat is estimated again from them.
    is_inflated = by_experiments or (plan.noise_factor > 1 and not plan.c_hat)
    rank_replicate = partial(
        _rank_replicate,
        names=names,
        criterion=ranking.criterion,
        inflation=ranking.inflation if is_inflated else 1.0,
    )

    results: list[_ReplicateResult] = []
    for _ in range(_MAX_AUDITS):
        numbers = range(len(results), int(min(len(results) + audit_size, replicates)))
        audited = _run_replicates(fitter, "checking refits", plan, numbers, set(range(len(names))))
        results += audited
        plan = _add_starts(plan, audited)
        failed_indices = _find_audit_failures(audited, names, rank_replicate)
        if not failed_indices:
            break
    audited_count = len(results)
    remaining_numbers = range(audited_count, replicates)
    results += _run_replicates(fitter, "resampling", plan, remaining_numbers, failed_indices)

    rankings = list(filter(None, map(rank_replicate, results)))
    wins = Counter(replicate_ranking.ranked[0].fit.model for replicate_ranking in rankings)
    class_wins = [
        (members, sum(wins[entry.fit.model] for entry in members))
        for members in group_equivalent_entries(ranking.ranked)
    ]
    reasons = (result.reason for result in results if isinstance(result, TaskFailure))
    return BootstrapSummary(
        dataset=ranking.dataset,
        truth=truth,
        group_column=plan.group_column,
        replicate_count=replicates,
        models=_count_model_wins(rankings, class_wins, replicates),
        assumptions=_count_option_wins(ranking, class_wins),
        audited_count=audited_count,
        fully_searched_models=[
            names[index] for index in sorted(failed_indices) if remaining_numbers
        ],
        failure_reasons=list(dict.fromkeys(reasons)),
    )


def create_bootstrap_plan(
    dataset_result: DatasetResult, options: SearchOptions, truth: str | None
) -> BootstrapPlan:
    """Plan refits of the ranked models. If `truth` is None, whole experiments are resampled."""
    fits = [
        dataset_result.fitted_models[entry.fit.model] for entry in dataset_result.ranking.ranked
    ]
    fits.sort(key=lambda fitted: (fitted.fit.k, fitted.model.fingerprint))
    names = [fitted.fit.model for fitted in fits]
    if truth and truth not in names:
        scope = _format_dataset_scope(dataset_result.dataset)
        raise InputError(f"model `{truth}` is not in the ranking{scope}, so it cannot be the truth")
    plan = BootstrapPlan(
        dataset=dataset_result.dataset,
        options=options,
        models=_create_bootstrap_models(fits),
        generator_index=names.index(truth) if truth else None,
        c_hat=dataset_result.ranking.c_hat,
        # Independent counts with this variance hold as much information as the measured ones.
        noise_factor=dataset_result.variance_factor if dataset_result.has_fixed_variance else 1.0,
    )
    if not truth:
        _check_clusters(plan)
    return plan


def _check_clusters(plan: BootstrapPlan) -> None:
    alternative = Option("resample", "parametric")
    column, count = plan.group_column, len(set(plan.clusters))
    for model in (entry.model for entry in plan.models if entry.model.random):
        if model.group_column != column or column in find_tested_columns(model):
            raise InputError(
                f"whole individuals of `{column}` cannot be resampled for model `{model.name}`, "
                "whose random effects have another column, or whose formulas test its labels",
                hint=t"use {alternative}",
            )
    if count < _MIN_CLUSTERS:
        noun, scope = (
            "individuals" if column else "experiments",
            _format_dataset_scope(plan.dataset),
        )
        raise InputError(
            f"resampling needs at least {_MIN_CLUSTERS} {noun}, and the data{scope} have {count}",
            hint=t"name the column of replicates under `experiments`, or use {alternative}",
        )


def _format_dataset_scope(dataset: Dataset) -> str:
    return f" of dataset `{dataset.name}`" if dataset.name else ""


def _create_bootstrap_models(fits: Sequence[FittedModel]) -> list[BootstrapModel]:
    models = [fitted.model for fitted in fits]
    parameter_sets = [
        {parameter.name for parameter in (*model.parameters, *list_variance_parameters(model))}
        for model in models
    ]
    neighbor_indices = find_nearest_models(models, models)
    entries = []
    for index, (original, neighbors) in enumerate(zip(fits, neighbor_indices, strict=True)):
        fitted, _ = center_fitted_model(original)
        simpler_indices = sorted(
            neighbor
            for neighbor in neighbors
            if neighbor < index and parameter_sets[neighbor] <= parameter_sets[index]
        )
        entry = BootstrapModel(
            fitted.model, [fitted.fit.estimates], fitted.fit.standard_errors, simpler_indices
        )
        entries.append(entry.add_starts(fitted.optimum.alternative_optima))
    return entries


def _add_starts(plan: BootstrapPlan, audited: Sequence[_ReplicateResult]) -> BootstrapPlan:
    """Add the optima that an audit found, those with the largest gain first."""
    successes = [result for result in audited if not isinstance(result, TaskFailure)]
    entries = []
    for index, entry in enumerate(plan.models):
        refits = [result[index] for result in successes]
        refits.sort(key=lambda refit: -refit.full_search_gain)
        entries.append(entry.add_starts(point for refit in refits for point in refit.new_optima))
    return replace(plan, models=entries)


def _run_replicates(
    fitter: Fitter,
    progress_label: str,
    plan: BootstrapPlan,
    numbers: range,
    full_search_indices: Set[int],
) -> list[_ReplicateResult]:
    replicate_cost = len(plan.models) + _FULL_SEARCH_COST * len(full_search_indices)
    batch_size = max(1, _REFITS_PER_TASK // replicate_cost)
    batches = [numbers[start : start + batch_size] for start in range(0, len(numbers), batch_size)]
    plan_key = plan.fingerprint, sorted(full_search_indices)
    jobs = [
        CachedJob(
            compute_key("bootstrap", plan_key, batch),
            {"refit": partial(refit_replicates, plan, batch, full_search_indices)},
        )
        for batch in batches
    ]
    outcomes = fitter.runner.run_cached_jobs(progress_label, jobs)
    results: list[_ReplicateResult] = []
    for batch, outcome in zip(batches, outcomes, strict=True):
        results += [outcome] * len(batch) if isinstance(outcome, TaskFailure) else outcome[0]
    return results


def _rank_replicate(
    result: _ReplicateResult, names: Sequence[str], criterion: Criterion, inflation: float
) -> Ranking | None:
    """Return None if the replicate has no winner."""
    if isinstance(result, TaskFailure):
        return None
    fits = [
        Fit(
            model=name,
            n=refit.n,
            k=refit.k,
            loglik=-refit.deviance / 2 / inflation,
            dispersion=refit.dispersion.value,
            dispersion_df=refit.dispersion.degrees_of_freedom,
        )
        for name, refit in zip(names, result, strict=True)
        if refit.deviance < math.inf
    ]
    return next((ranking for ranking in rank_fits(fits, criterion) if ranking.ranked), None)


def _find_audit_failures(
    audited: Sequence[_ReplicateResult],
    names: Sequence[str],
    rank_replicate: Callable[[_ReplicateResult], Ranking | None],
) -> set[int]:
    """Return the indices of the competitive models whose local refits missed an optimum."""
    failed_indices = set()
    for result in audited:
        ranking = rank_replicate(result)
        if ranking is None or isinstance(result, TaskFailure):
            continue
        for entry in ranking.ranked:
            if entry.delta < _MAX_AUDITED_DELTA:
                index = names.index(entry.fit.model)
                if result[index].full_search_gain > _MIN_AUDIT_GAIN:
                    failed_indices.add(index)
    return failed_indices


def _count_model_wins(
    rankings: Sequence[Ranking], class_wins: _ClassWins, replicate_count: int
) -> list[SelectionCount]:
    ranked_counts = Counter(entry.fit.model for ranking in rankings for entry in ranking.ranked)
    counts = [
        SelectionCount(
            name=entry.fit.model,
            weight=entry.weight,
            wins=_share_wins(wins, 1, len(members)),
            trials=len(rankings),
            failures=replicate_count - ranked_counts[entry.fit.model],
        )
        for members, wins in class_wins
        for entry in members
    ]
    return sorted(counts, key=lambda count: -count.wins)


def _count_option_wins(ranking: Ranking, class_wins: _ClassWins) -> list[SelectionCount]:
    trials: Counter[str] = Counter()
    option_wins: dict[tuple[str, str], float] = defaultdict(int)
    for members, wins in class_wins:
        pairs = [pair for entry in members for pair in entry.fit.assumptions.items()]
        member_counts = Counter(assumption for assumption, _ in pairs)
        trials.update(dict.fromkeys(member_counts, wins))
        for pair, count in Counter(pairs).items():
            option_wins[pair] += _share_wins(wins, count, member_counts[pair[0]])
    return [
        SelectionCount(
            name=option.option,
            assumption=option.assumption,
            weight=option.weight,
            wins=option_wins[option.assumption, option.option],
            trials=trials[option.assumption],
        )
        for option in compute_assumption_weights(ranking)
    ]


def _share_wins(wins: int, count: int, class_size: int) -> float:
    """Return the share of `count` models in the wins of their class, as an int if it is whole."""
    quotient, remainder = divmod(wins * count, class_size)
    return wins * count / class_size if remainder else quotient
