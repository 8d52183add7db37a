"""Refit every ranked model to bootstrap replicates of one dataset.

A replicate's optimum is nearly always close to the original fit, to an alternative optimum, or to
the refit of a simpler model. A few local searches from those points replace a full search.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from aicsel.core.correlation import find_correlation_symbols
from aicsel.core.dataset import Dataset, Floats, Labels, strip_copy_number
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.estimation.correlated_search import find_correlated_optimum
from aicsel.estimation.dispersion import Dispersion, compute_dispersion
from aicsel.estimation.local_search import LocalResult
from aicsel.estimation.multistart import run_multistart
from aicsel.estimation.nesting import embed_estimates
from aicsel.estimation.problem import FitProblem, build_problem, get_problem
from aicsel.estimation.refit import refit_locally
from aicsel.execution.cache import compute_key
from aicsel.inference.population.simulator import StudySimulator
from aicsel.inference.resampling import (
    ClusterSample,
    build_resampled_dataset,
    draw_clusters,
    draw_population_data,
    draw_synthetic_data,
)
from aicsel.simulation.simulator import SimulationError

type Estimates = Mapping[str, float]

_MAX_STARTS = 6  # per model; each costs a local search in every replicate
_MIN_OPTIMUM_DISTANCE = 2  # in standard errors; closer points are the same optimum
_DEVIANCE_TOLERANCE = 1e-3  # of a local search; far below what changes a winner
_MIN_NESTING_VIOLATION = 0.01  # in deviance; a simpler model may lead by less through round-off
_NO_DISPERSION = Dispersion(None, None)


@dataclass(frozen=True)
class BootstrapModel:
    model: Model
    starts: Sequence[Estimates]  # the original fit, then other optima
    standard_errors: Estimates  # of the original fit
    simpler_indices: Sequence[int]  # of earlier, similar models in the plan

    def select_new_optima(
        self, candidates: Iterable[Estimates], known_optima: Sequence[Estimates]
    ) -> list[Estimates]:
        """Return the `candidates` that are distinct from `known_optima` and from each other."""
        optima = list(known_optima)
        for candidate in candidates:
            if all(self._is_distinct(candidate, optimum) for optimum in optima):
                optima.append(candidate)
        return optima[len(known_optima) :]

    def add_starts(self, candidates: Iterable[Estimates]) -> BootstrapModel:
        starts = [*self.starts, *self.select_new_optima(candidates, self.starts)]
        return replace(self, starts=starts[:_MAX_STARTS])

    def _is_distinct(self, point: Estimates, other: Estimates) -> bool:
        return any(
            abs(point[name] - other.get(name, math.nan)) / self.standard_errors[name]
            > _MIN_OPTIMUM_DISTANCE
            for name in point.keys() & self.standard_errors.keys()
        )


@dataclass(frozen=True, kw_only=True)
class BootstrapPlan:
    dataset: Dataset
    options: SearchOptions
    models: Sequence[BootstrapModel]  # in ascending order of parameter count
    generator_index: int | None  # of the model that generates replicates; None draws clusters
    c_hat: float | None  # the overdispersion factor, under QAICc
    noise_factor: float = 1.0  # on the variance of the counts that are drawn

    @property
    def group_column(self) -> str:
        """The column of the individuals, which are the clusters; "" if experiments are."""
        return max(entry.model.group_column for entry in self.models)

    @property
    def clusters(self) -> Labels:
        column, dataset = self.group_column, self.dataset
        return dataset.columns.labels[column] if column else dataset.experiment

    @property
    def fingerprint(self) -> str:
        models = [
            (entry.model.fingerprint, entry.starts, entry.standard_errors, entry.simpler_indices)
            for entry in self.models
        ]
        factors = self.c_hat, self.noise_factor
        return compute_key(
            self.dataset.fingerprint, self.options, models, self.generator_index, *factors
        )


@dataclass(frozen=True)
class Refit:
    """One model on one replicate."""

    deviance: float  # infinite if the refit failed
    n: int
    k: int
    dispersion: Dispersion = _NO_DISPERSION
    # Only if there was a full search:
    full_search_gain: float = 0.0  # its decrease in deviance over the local searches
    new_optima: tuple[Estimates, ...] = ()  # its other optima that fit about as well or better


@np.errstate(all="ignore")
def refit_replicates(
    plan: BootstrapPlan, replicate_numbers: range, full_search_indices: Set[int]
) -> list[tuple[Refit, ...]]:
    """Return the refits by replicate, then model. Some models also get a full search."""
    replicates = [_draw_replicate(plan, number) for number in replicate_numbers]
    results: list[list[tuple[Refit, Estimates]]] = [[] for _ in replicates]
    # The outer loop is over models, because only a limited number of them stay compiled.
    for index, entry in enumerate(plan.models):
        original_problem = get_problem(entry.model, plan.dataset, plan.options)
        estimates = entry.starts[0]
        calibrated = original_problem.calibrate(original_problem.to_vector(estimates))
        for replicate, earlier_results in zip(replicates, results, strict=True):
            if isinstance(replicate, Dataset):
                problem = original_problem.replace_measurements(replicate.value, replicate.censored)
            else:
                dataset = build_resampled_dataset(plan.dataset, entry.model, replicate)
                problem = build_problem(entry.model, dataset, plan.options.integrator)
            values = _build_start_vector(problem, estimates, estimates)
            problem = problem.adopt_calibration(calibrated, values)
            earlier_results.append(
                _refit_model(plan, entry, problem, earlier_results, index in full_search_indices)
            )
    return [tuple(refit for refit, _ in replicate_results) for replicate_results in results]


def _draw_replicate(plan: BootstrapPlan, number: int) -> Dataset | ClusterSample:
    """Each replicate has its own seed, so results do not depend on how tasks are divided."""
    dataset, options = plan.dataset, plan.options
    rng = np.random.default_rng([options.seed, int(dataset.data_id[1:], 16), number])
    if plan.generator_index is None:
        return draw_clusters(plan.clusters, rng)
    generator = plan.models[plan.generator_index]
    if generator.model.random:
        population = StudySimulator(generator.model, dataset, options.integrator)
        return draw_population_data(population, generator.starts[0], rng, plan.c_hat or 1)
    problem = get_problem(generator.model, dataset, options)
    prediction = problem.simulator.predict_measurements(problem.to_vector(generator.starts[0]))
    return draw_synthetic_data(problem.simulator, prediction, rng, plan.noise_factor)


def _refit_model(
    plan: BootstrapPlan,
    entry: BootstrapModel,
    problem: FitProblem,
    earlier_results: Sequence[tuple[Refit, Estimates]],
    needs_full_search: bool,
) -> tuple[Refit, Estimates]:
    n, k = problem.dataset.sample_size, problem.count_parameters(plan.options.count)
    if not problem.parameters:
        values = np.empty(0)
        deviance = problem.compute_deviance(values)
        return Refit(deviance, n, k, _compute_dispersion(problem, values)), {}

    starts = [_build_start_vector(problem, start, entry.starts[0]) for start in entry.starts]
    best = LocalResult(math.inf, starts[0])
    for start in starts:
        best = _try_start(problem, best, start)
    for start in _iter_nested_starts(plan, entry, problem, earlier_results, best.deviance):
        best = _try_start(problem, best, start)

    gain, new_optima = 0.0, []
    has_local_optimum = best.deviance < math.inf
    if needs_full_search or not has_local_optimum:
        # `starts=0` would only score the guesses.
        options = replace(plan.options, starts=plan.options.starts or None)
        if find_correlation_symbols(problem.model):
            optimum = find_correlated_optimum(problem.model, problem.dataset, options)
        else:
            optimum = run_multistart(problem, options)
        if optimum.estimates and has_local_optimum:
            candidates = [optimum.estimates, *optimum.alternative_optima]
            new_optima = entry.select_new_optima(candidates, [problem.to_estimates(best.values)])
        if optimum.deviance < best.deviance:
            gain = best.deviance - optimum.deviance if has_local_optimum else 0
            best = LocalResult(optimum.deviance, problem.to_vector(optimum.estimates))
    dispersion = _compute_dispersion(problem, best.values) if plan.c_hat else _NO_DISPERSION
    refit = Refit(best.deviance, n, k, dispersion, gain, tuple(new_optima))
    return refit, problem.to_estimates(best.values)


def _build_start_vector(problem: FitProblem, start: Estimates, original_fit: Estimates) -> Floats:
    """Fill the gaps of `start` from `original_fit`. A copy `k[a'1]` defaults to `k[a]`."""
    values = {**original_fit, **start}

    def get_value(name: str) -> float:
        if name in values:
            return values[name]
        return values[strip_copy_number(name) + "]"]

    return np.array([get_value(name) for name in problem.parameter_names])


def _try_start(problem: FitProblem, best: LocalResult, start: Floats) -> LocalResult:
    """Return the better of `best` and a local search from `start`."""
    result = refit_locally(problem, start, _DEVIANCE_TOLERANCE, best.deviance)
    return result if result.deviance < best.deviance else best


def _iter_nested_starts(
    plan: BootstrapPlan,
    entry: BootstrapModel,
    problem: FitProblem,
    earlier_results: Sequence[tuple[Refit, Estimates]],
    best_deviance: float,
) -> Iterator[Floats]:
    """Yield starts from the best simpler model, and from any that is below `best_deviance`."""
    indices = sorted(entry.simpler_indices, key=lambda index: earlier_results[index][0].deviance)
    for rank, index in enumerate(indices):
        refit, estimates = earlier_results[index]
        fits_better = refit.deviance < best_deviance - _MIN_NESTING_VIOLATION
        if refit.deviance < math.inf and (fits_better or rank == 0):
            simpler_model, rng = plan.models[index].model, np.random.default_rng(index)
            exact_points, starts = embed_estimates(problem, simpler_model, estimates, rng)
            yield from (*starts, *exact_points) if fits_better else starts[:1]


def _compute_dispersion(problem: FitProblem, values: Floats) -> Dispersion:
    try:
        prediction = problem.simulator.predict_measurements(values)
    except SimulationError:
        return _NO_DISPERSION
    residuals = problem.standardize_residuals(prediction)
    return compute_dispersion(problem, residuals)
