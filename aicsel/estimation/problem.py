"""One model on one dataset, compiled for fitting, and a cache of such problems."""

import hashlib
import math
import threading
from collections import OrderedDict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import sympy

from aicsel.algebra.identifiability.redundancy import Redundancy, find_redundancy
from aicsel.core.correlation import find_correlation_symbols
from aicsel.core.dataset import Dataset, Floats, Integers
from aicsel.core.model import Model, Parameter
from aicsel.core.options import Integrator, ParameterCount, SearchOptions
from aicsel.estimation.concentrated_correlation import concentrate_likelihood
from aicsel.estimation.concentrated_likelihood import ConcentratedLikelihood
from aicsel.estimation.conditional_objective import ConditionalObjective
from aicsel.estimation.location_parameters import find_location_ranges
from aicsel.estimation.objective import START_INSET, Objective, SearchSpace
from aicsel.estimation.parameter_scales import estimate_parameter_scales
from aicsel.estimation.separability import Separation, separate_parameters
from aicsel.estimation.tracker import ObjectiveTracker
from aicsel.estimation.transforms import ParameterTransform
from aicsel.likelihood.correlated import bind_values, create_likelihood
from aicsel.likelihood.protocols import Likelihood
from aicsel.simulation.kernel.arguments import Accuracy
from aicsel.simulation.simulator import (
    REFERENCE_ACCURACY,
    REPORT_ACCURACY,
    Prediction,
    SimulationError,
    Simulator,
)
lazy from aicsel.estimation.mixed import problem as mixed_problem

# The early-time problem has about the first third of the measurements, at no fewer than 3 times.
EARLY_TIME_QUANTILE, MIN_EARLY_TIMES = 0.35, 3
# The thinned problem has this many measurements, or this many for each parameter or simulation.
THINNED_ROW_COUNT, THINNED_ROWS_PER_UNIT = 2000, 50
MIN_THINNING_FACTOR = 5  # it exists only if the data have this many times as many
# Limits on the cache. A problem's memory is that of its model's machine code, which the datasets
# share, and a part proportional to its measurements, but no less than that of the third number.
MAX_CACHED_MODELS, MAX_CACHED_MEASUREMENTS, MIN_PROBLEM_SIZE = 64, 200_000, 150


@dataclass(frozen=True, kw_only=True, eq=False)
class FitProblem:
    """Immutable, so threads can share it. Arrays of values follow `parameters`."""

    model: Model
    dataset: Dataset
    integrator: Integrator
    simulator: Simulator
    likelihood: Likelihood
    separation: Separation
    space: SearchSpace
    full_transform: ParameterTransform  # of all the parameters
    source: FitProblem | None = None  # the problem whose measurements this one replaces
    # A memo of `predict_with_scipy`: at most one pair of values and prediction.
    _scipy_memo: list[tuple[Floats, Prediction]] = field(default_factory=list, init=False)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.simulator.parameters

    @cached_property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    @property
    def parameter_rank(self) -> int:
        """The number of parameter combinations that the design determines, sigmas included."""
        return len(self.parameters) - self.redundancy.deficiency

    @cached_property
    def redundancy(self) -> Redundancy:
        return self.source.redundancy if self.source else find_redundancy(self.model, self.dataset)

    def count_parameters(self, count: ParameterCount) -> int:
        """Return K."""
        return len(self.parameters) if count is ParameterCount.DECLARED else self.parameter_rank

    @property
    def lower(self) -> Floats:
        return self.space.lower

    @property
    def upper(self) -> Floats:
        return self.space.upper

    @property
    def searched_indices(self) -> Integers:
        return self.space.searched_indices

    @property
    def transform(self) -> ParameterTransform:
        """The transform of the searched parameters."""
        return self.space.transform

    @property
    def sigma_count(self) -> int:
        """The number of estimated sigmas that have a closed-form optimum."""
        return self.separation.sigma_solver.count

    @property
    def has_variable_scale(self) -> bool:
        """Whether the noise scale depends on parameters other than those sigmas."""
        return self.separation.has_variable_scale

    @property
    def is_ordinary_least_squares(self) -> bool:
        """Whether the fit is least squares with known weights and one estimated sigma."""
        return self.objective.is_least_squares and self.separation.has_single_sigma

    @property
    def is_scale_estimated(self) -> np.ndarray:
        """For each measurement, whether its noise scale depends on a parameter."""
        return self.has_variable_scale | self.separation.sigma_solver.is_estimated

    @cached_property
    def objective(self) -> Objective[Any]:
        return ConditionalObjective(self.separation, self._concentrated_likelihood, self.space)

    @cached_property
    def early_time_problem(self) -> FitProblem | None:
        """The problem on the early measurements, if that has the same searched parameters.

        An oscillation or a threshold fits there before its timing is right, so that fit is a
        good start for the whole problem.
        """
        if self.thinned_problem:
            return self.thinned_problem.early_time_problem
        time = self.dataset.time
        max_time = np.quantile(time, EARLY_TIME_QUANTILE, method="lower")
        early_data = self.dataset.take_rows(np.flatnonzero(time <= max_time))
        if self.source:
            template = self.source.early_time_problem
            return template and template.replace_measurements(early_data.value, early_data.censored)
        can_oscillate = self.model.odes or any(
            formula.has(sympy.sin, sympy.cos) for formula in self.model.iter_formulas()
        )
        if not can_oscillate or len(np.unique(early_data.time)) < MIN_EARLY_TIMES:
            return None
        return self._build_subproblem(early_data)

    @cached_property
    def thinned_problem(self) -> FitProblem | None:
        """The problem on a small subset of very many measurements, whose fit is a cheap start.

        The subset is random, because a regular one would alias a periodic signal. It says too
        little to estimate correlations and random effects.
        """
        unit_count = max(self.simulator.program.affects_simulation.shape)
        row_count = max(THINNED_ROW_COUNT, THINNED_ROWS_PER_UNIT * unit_count)
        if len(self.dataset) < MIN_THINNING_FACTOR * row_count or self.model.random:
            return None
        if find_correlation_symbols(self.model):
            return None
        rows = np.random.default_rng(0).choice(len(self.dataset), row_count, replace=False)
        data = self.dataset.take_rows(np.sort(rows))
        if self.source:
            template = self.source.thinned_problem
            return template and template.replace_measurements(data.value, data.censored)
        return self._build_subproblem(data)

    def _build_subproblem(self, data: Dataset) -> FitProblem | None:
        """Return the problem on `data`, in the same coordinates, or None if it has others."""
        problem = build_problem(self.model, data, self.integrator)
        has_same_parameters = problem.parameter_names == self.parameter_names and np.array_equal(
            problem.searched_indices, self.searched_indices
        )
        return replace(problem, space=self.space) if has_same_parameters else None

    @cached_property
    def _concentrated_likelihood(self) -> ConcentratedLikelihood:
        return concentrate_likelihood(self.likelihood, self.separation)

    def create_objective(self, fixed_values: Mapping[int, float] | None) -> Objective[Any]:
        """Return the objective with the parameters at the given indices fixed."""
        if not fixed_values:
            return self.objective
        space = self.space.fix_parameters(fixed_values)
        return ConditionalObjective(self.separation, self._concentrated_likelihood, space)

    def create_tracker(
        self, accuracy: Accuracy, fixed_values: Mapping[int, float] | None = None
    ) -> ObjectiveTracker:
        """Return the state of a new local search, with its own workspace."""
        objective = self.create_objective(fixed_values)
        return ObjectiveTracker(objective, objective.create_workspace(), accuracy)

    def replace_measurements(self, values: Floats, censored: Integers | None = None) -> Self:
        """Return the same design with other measured values, without compiling again.

        Only observables that already have censored measurements may have any in `censored`.
        """
        censored = self.dataset.censored if censored is None else censored
        dataset = replace(self.dataset, value=values, censored=censored)
        likelihood = create_likelihood(self.model, dataset, self.parameters)
        return replace(self, dataset=dataset, likelihood=likelihood, source=self.source or self)

    def bind_likelihood(self, prediction: Prediction) -> Likelihood:
        """Return the likelihood with the correlation, if any, that goes with `prediction`."""
        return bind_values(self.likelihood, prediction.values)

    def compute_loglik(self, prediction: Prediction) -> float:
        location = self.likelihood.apply_link(prediction.mean)
        return self.bind_likelihood(prediction).compute_loglik(location, prediction.scale)

    def standardize_residuals(self, prediction: Prediction) -> Floats:
        location = self.likelihood.apply_link(prediction.mean)
        return self.bind_likelihood(prediction).standardize_residuals(location, prediction.scale)

    def compute_deviance(self, values: Floats, accuracy: Accuracy = REPORT_ACCURACY) -> float:
        """Return -2 loglik at exactly `values`, or inf if it is undefined."""
        try:
            loglik = self.compute_loglik(self.simulator.predict_measurements(values, accuracy))
        except SimulationError:
            return math.inf
        return -2 * loglik if math.isfinite(loglik) else math.inf

    def compute_reported_loglik(self, values: Floats, prediction: Prediction) -> float:
        """Return the loglik of a fit, from the verified `prediction` at its `values`."""
        return self.compute_loglik(prediction)

    def calibrate(self, values: Floats) -> Self:
        """Return the problem with any integral over random effects accurate near `values`."""
        return self

    def adopt_calibration(self, source: FitProblem, values: Floats) -> Self:
        """Like `calibrate`, but trust the rule of `source`, whose measurements are similar."""
        return self

    def compute_laplace_deviance(self, values: Floats) -> float:
        """Approximate any integral over random effects, so that one with sd 0 changes nothing."""
        return self.compute_deviance(values)

    def condition_on_modes(self, values: Floats) -> tuple[FitProblem, Floats]:
        """Return a problem and values that predict each individual at its most likely effects."""
        return self, values

    def compute_information_root(self, values: Floats) -> Floats:
        workspace = self.simulator.create_workspace()
        prediction = self.simulator.predict_measurements(values, workspace=workspace)
        jacobian = self.simulator.compute_jacobian(values, workspace=workspace)
        return self.bind_likelihood(prediction).compute_information_root(
            prediction.mean, prediction.scale, jacobian.mean, jacobian.scale
        )

    def add_searched_symbols(self, symbols: Collection[sympy.Symbol]) -> FitProblem:
        """Return the problem in which `symbols` are searched even if they are linear."""
        return assemble_problem(self.model, self.simulator, self.integrator, symbols)

    def predict_with_scipy(self, values: Floats) -> Prediction:
        """Predict with `solve_ivp`. That is slow, so the last result is memoized."""
        for memoized_values, prediction in tuple(self._scipy_memo):
            if np.array_equal(memoized_values, values):
                return prediction
        prediction = self.simulator.predict_measurements(values, REFERENCE_ACCURACY, use_scipy=True)
        self._scipy_memo[:] = [(values.copy(), prediction)]
        return prediction

    def to_point(self, values: Floats, inset: float = START_INSET) -> Floats:
        return self.space.to_point(values, inset)

    def to_vector(self, estimates: Mapping[str, float]) -> Floats:
        """Return values, with NaN for a parameter that is missing from `estimates`."""
        values = [estimates.get(name, math.nan) for name in self.parameter_names]
        return np.array(values, dtype=float)

    def to_estimates(self, values: Floats) -> dict[str, float]:
        return dict(zip(self.parameter_names, values.tolist(), strict=True))

    def create_rng(self, options: SearchOptions, *stream_key: object) -> np.random.Generator:
        """Seed from the content of the problem, so that no result depends on the order of fits."""
        key = repr((options.seed, self.model.fingerprint, self.dataset.fingerprint, stream_key))
        return np.random.default_rng(int.from_bytes(hashlib.sha256(key.encode()).digest()))


@np.errstate(all="ignore")
def build_problem(model: Model, dataset: Dataset, integrator: Integrator) -> FitProblem:
    if model.random:
        return mixed_problem.build_mixed_problem(model, dataset, integrator)
    return assemble_problem(model, Simulator(model, dataset, integrator), integrator)


def assemble_problem(
    model: Model,
    simulator: Simulator,
    integrator: Integrator,
    searched_symbols: Collection[sympy.Symbol] = (),
    separation: Separation | None = None,
) -> FitProblem:
    """Build a problem on a compiled model. `searched_symbols` are searched even if linear.

    `separation` may be that of another dataset with the same design.
    """
    dataset, parameters = simulator.dataset, simulator.parameters
    likelihood = create_likelihood(model, dataset, parameters)
    separation = separation or separate_parameters(
        simulator, likelihood, searched_symbols=searched_symbols
    )
    scales = estimate_parameter_scales(model, dataset, parameters)
    location_ranges = find_location_ranges(model, dataset, parameters)
    full_transform = ParameterTransform(parameters, scales, location_ranges)
    searched = separation.searched_indices
    transform = ParameterTransform(
        [parameters[index] for index in searched], scales[searched], location_ranges[searched]
    )
    return FitProblem(
        model=model,
        dataset=dataset,
        integrator=integrator,
        simulator=simulator,
        likelihood=likelihood,
        separation=separation,
        space=SearchSpace(
            transform=transform,
            searched_indices=searched,
            lower=full_transform.lower,
            upper=full_transform.upper,
        ),
        full_transform=full_transform,
    )


_problem_cache: OrderedDict[tuple[str, str, Integrator], FitProblem] = OrderedDict()
_problem_cache_lock = threading.Lock()


def get_problem(model: Model, dataset: Dataset, options: SearchOptions) -> FitProblem:
    """Return a problem from an LRU cache, because the stages of a fit are separate tasks.

    Datasets with the same design share the compiled model.
    """
    key = model.fingerprint, dataset.fingerprint, options.integrator
    with _problem_cache_lock:
        if problem := _problem_cache.get(key):
            _problem_cache.move_to_end(key)
            return problem
        templates = (
            other
            for (fingerprint, _, integrator), other in reversed(_problem_cache.items())
            if (fingerprint, integrator) == (model.fingerprint, options.integrator)
            and other.dataset.design_id == dataset.design_id
        )
        template = None if model.random else next(templates, None)
    # Compile without the lock. If two threads race, both get the first problem to be stored.
    if template and (simulator := template.simulator.replace_values(dataset)):
        problem = assemble_problem(model, simulator, options.integrator, (), template.separation)
    else:
        problem = build_problem(model, dataset, options.integrator)
    capacity = max(1, MAX_CACHED_MEASUREMENTS // max(len(dataset), MIN_PROBLEM_SIZE))
    with _problem_cache_lock:
        problem = _problem_cache.setdefault(key, problem)
        while (
            len(_problem_cache) > capacity
            or len({fingerprint for fingerprint, _, _ in _problem_cache}) > MAX_CACHED_MODELS
        ):
            _problem_cache.popitem(last=False)
    return problem
