"""A model with random effects on one dataset, compiled for fitting."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.model import EffectDistribution, Model, Parameter
from aicsel.core.options import Integrator
from aicsel.core.parameters import list_estimated_parameters
from aicsel.core.random_effects import build_individual_model, build_typical_model
from aicsel.estimation.local_search import REFINEMENT_ACCURACY, SEARCH_ACCURACY
from aicsel.estimation.location_parameters import find_location_ranges
from aicsel.estimation.mixed.calibration import MIN_STRATUM_SIZE, Calibration, calibrate_rule
from aicsel.estimation.mixed.covariance import (
    EffectCovariance,
    MixedSearchSpace,
    PartialCorrelationTransform,
)
from aicsel.estimation.mixed.individuals import MIN_STEP_SCALE, GroupLikelihood, Population
from aicsel.estimation.mixed.information import compute_observed_root
from aicsel.estimation.mixed.integration import Rule, compute_loglik, differentiate_loglik
from aicsel.estimation.mixed.modes import (
    SEARCH_TOLERANCE,
    Modes,
    create_anchor,
    find_modes,
    search_modes,
)
from aicsel.estimation.mixed.objective import COORDINATE_STEP, MarginalObjective
from aicsel.estimation.mixed.sampling import adapt_mixture
from aicsel.estimation.mixed.scoring import Score
from aicsel.estimation.parameter_scales import estimate_parameter_scales
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.separability import separate_parameters
from aicsel.likelihood.correlated import bind_values, create_likelihood
from aicsel.likelihood.protocols import Likelihood
from aicsel.simulation.kernel.arguments import Accuracy
from aicsel.simulation.population import PopulationSimulator
from aicsel.simulation.simulator import REPORT_ACCURACY, Prediction, SimulationError, Simulator

# Individuals typically differ by this fraction of a value, which is a lognormal effect's sd.
TYPICAL_VARIATION = 0.4
PREDICTION_RESOLUTION = 1e-7  # relative; a smaller sigma is lost in the posteriors' precision
REPORTED_MODE_TOLERANCE = 1e-9  # on the log posterior
MAX_MISSED_LOGLIK = 3  # a smaller error leaves the search in the right basin


@dataclass(frozen=True, kw_only=True, eq=False)
class EffectEstimates:
    """The posterior of each group's effects, by its highest mode and the curvature there."""

    groups: list[str]
    modes: Floats  # (groups, effects)
    covariances: Floats  # (groups, effects, effects)
    shrinkage: Floats  # (effects,): 1 - the modes' root mean square over sd; NaN if sd is 0
    prediction: Prediction  # at the modes


@dataclass(frozen=True, kw_only=True, eq=False)
class MixedProblem(FitProblem):
    """Its deviance is marginal. `simulator` predicts the typical individual."""

    space: MixedSearchSpace
    population_simulator: PopulationSimulator
    calibration: Calibration = field(default_factory=Calibration)

    @cached_property
    def population(self) -> Population:
        typical_values = self.full_transform.typical_values
        return Population(
            self.model, self.dataset, self.population_simulator, self.parameters, typical_values
        )

    @cached_property
    def objective(self) -> MarginalObjective:
        return self.create_objective(None)

    @cached_property
    def early_time_problem(self) -> None:
        return None

    def create_objective(self, fixed_values: Mapping[int, float] | None) -> MarginalObjective:
        space = self.space.fix_parameters(fixed_values or {})
        return MarginalObjective(self.population, space, self.calibration.rule)

    def add_searched_symbols(self, symbols: object) -> Self:
        return self

    def replace_measurements(self, values: Floats, censored: np.ndarray | None = None) -> Self:
        return replace(super().replace_measurements(values, censored), calibration=Calibration())

    def bind_likelihood(self, prediction: Prediction) -> Likelihood:
        return bind_values(self.likelihood, prediction.values[: len(self.lower)])

    @np.errstate(all="ignore")
    def compute_deviance(self, values: Floats, accuracy: Accuracy = REPORT_ACCURACY) -> float:
        if not (np.isfinite(values).all() and self.population.covariance.is_valid(values)):
            return math.inf
        loglik = compute_loglik(self._bind_values(values, accuracy), self.calibration.rule)
        loglik += self.population.likelihood.log_link_jacobian
        return -2 * loglik if math.isfinite(loglik) else math.inf

    def compute_reported_loglik(self, values: Floats, prediction: Prediction) -> float:
        return self.calibration.correction - self.compute_deviance(values) / 2

    @np.errstate(all="ignore")
    def calibrate(self, values: Floats) -> Self:
        likelihood = self._bind_values(values)
        calibration = calibrate_rule(likelihood, self._search_modes(likelihood))
        return replace(self, calibration=calibration)

    @np.errstate(all="ignore")
    def adopt_calibration(self, source: FitProblem, values: Floats) -> Self:
        assert isinstance(source, MixedProblem)
        rule, likelihood = source.calibration.rule, self._bind_values(values)
        components = search_modes(likelihood, self.calibration.rule.find_modes(likelihood))
        if len(rule.anchors) > len(components) and np.isfinite(components[0].log_densities).all():
            components = adapt_mixture(likelihood, components)
        anchors = tuple(create_anchor(likelihood, each) for each in components)
        rule = replace(rule, anchors=anchors, resolution=Rule.resolution)
        return replace(self, calibration=Calibration(rule=rule))

    @np.errstate(all="ignore")
    def misses_modes(self, values: Floats) -> bool:
        """Whether some groups have much higher modes than those that an ascent from 0 finds."""
        likelihood = self._bind_values(values, SEARCH_ACCURACY)
        nearest = find_modes(likelihood, SEARCH_TOLERANCE)
        masses = [
            each.compute_log_masses(likelihood.factor).sum()
            for each in (nearest, search_modes(likelihood, [nearest])[0])
        ]
        return bool(masses[1] - masses[0] > MAX_MISSED_LOGLIK)

    @np.errstate(all="ignore")
    def compute_laplace_deviance(self, values: Floats) -> float:
        likelihood = self._bind_values(values)
        modes = find_modes(likelihood, REPORTED_MODE_TOLERANCE)
        # The modes are those of the likelihood without kinks.
        log_densities = likelihood.compute_logliks(modes.z[:, None])[:, 0]
        modes = modes._replace(log_densities=log_densities - np.vecdot(modes.z, modes.z) / 2)
        loglik = modes.compute_log_masses(likelihood.factor)
        return -2 * (float(loglik.sum()) + self.population.likelihood.log_link_jacobian)

    @np.errstate(all="ignore")
    def compute_information_root(self, values: Floats, *, is_observed: bool = True) -> Floats:
        """Its rows are not measurements. Unless `is_observed`, it is the linearized model's."""
        rule, typical_values = self.calibration.rule, self.full_transform.typical_values
        # A curvature needs only two digits, which the smallest rule of each kind gives.
        rule = replace(rule, level=1, stratum_size=min(rule.stratum_size, MIN_STRATUM_SIZE))
        steps = COORDINATE_STEP * np.where(
            values == 0, MIN_STEP_SCALE * np.abs(typical_values), np.abs(values)
        )
        steps[self.space.sd_indices[-1] + len(values) + 1 :] = COORDINATE_STEP  # correlations

        def compute_score(center: Floats) -> Score | None:
            if not self.population.covariance.is_valid(center):
                return None
            neighbors = center + np.multiply.outer([-1, 1], np.diag(steps))
            neighbors = neighbors.clip(self.lower, self.upper)
            distances = (neighbors[1] - neighbors[0]).diagonal()
            likelihood = self._bind_values(center)
            result = differentiate_loglik(likelihood, rule, neighbors, distances)
            return result and result[1]

        lower, upper = (self.lower, self.upper) if is_observed else (values, values)
        return compute_observed_root(compute_score, values, lower, upper)

    def condition_on_modes(self, values: Floats) -> tuple[FitProblem, Floats]:
        likelihood, modes = self._find_highest_modes(values)
        return self._individual_problem, np.append(values, modes.z @ likelihood.factor.T)

    def estimate_effects(self, values: Floats) -> EffectEstimates:
        """Raises `SimulationError`."""
        likelihood, modes = self._find_highest_modes(values)
        factor, simulator = likelihood.factor, self.population_simulator
        effects, sds = modes.z @ factor.T, values[self.space.sd_indices]
        return EffectEstimates(
            groups=simulator.groups,
            modes=effects,
            covariances=factor @ np.linalg.inv(modes.compute_precisions(factor)) @ factor.T,
            shrinkage=1 - np.sqrt(np.mean(effects**2, axis=0)) / np.where(sds > 0, sds, np.nan),
            prediction=simulator.simulator.predict_measurements(np.append(values, effects)),
        )

    @cached_property
    def _individual_problem(self) -> Self:
        return replace(self, simulator=self.population_simulator.simulator)

    def _bind_values(
        self, values: Floats, accuracy: Accuracy = REFINEMENT_ACCURACY
    ) -> GroupLikelihood:
        workspace = self.population_simulator.create_workspace()
        accuracy = self.calibration.rule.relax_accuracy(accuracy)
        return GroupLikelihood(self.population, workspace, values, accuracy)

    def _search_modes(self, likelihood: GroupLikelihood) -> list[Modes]:
        modes = search_modes(likelihood, self.calibration.rule.find_modes(likelihood))
        if (is_undefined := ~np.isfinite(modes[0].log_densities)).any():
            group = self.population_simulator.groups[is_undefined.argmax()]
            raise SimulationError(
                f"the likelihood of {self.model.group_column} `{group}` is undefined"
            )
        return modes

    @np.errstate(all="ignore")
    def _find_highest_modes(self, values: Floats) -> tuple[GroupLikelihood, Modes]:
        likelihood, rule = self._bind_values(values), self.calibration.rule
        modes = rule.find_modes(likelihood) if rule.anchors else self._search_modes(likelihood)
        return likelihood, find_modes(likelihood, REPORTED_MODE_TOLERANCE, modes[0].z)


def build_mixed_problem(model: Model, dataset: Dataset, integrator: Integrator) -> MixedProblem:
    parameters, typical_model = (
        list_estimated_parameters(model, dataset),
        build_typical_model(model),
    )
    simulator = Simulator(typical_model, dataset, integrator, parameters)
    likelihood = create_likelihood(model, dataset, parameters)
    sd_indices = EffectCovariance(model).sd_indices
    scales = estimate_parameter_scales(typical_model, dataset, parameters)
    scales[sd_indices] = _estimate_sd_scales(model, dataset)
    location_ranges = find_location_ranges(typical_model, dataset, parameters)
    transform = PartialCorrelationTransform(model, parameters, scales, location_ranges)
    symbols = [parameter.symbol for parameter in model.parameters]
    separation = separate_parameters(
        simulator, likelihood, searched_symbols=[*symbols, *model.lookups]
    )
    return MixedProblem(
        model=model,
        dataset=dataset,
        integrator=integrator,
        simulator=simulator,
        likelihood=likelihood,
        separation=replace(separation, resolution=PREDICTION_RESOLUTION),
        space=MixedSearchSpace(
            transform=transform,
            searched_indices=np.arange(len(parameters)),
            lower=transform.lower,
            upper=transform.upper,
            sd_indices=sd_indices,
        ),
        full_transform=transform,
        population_simulator=PopulationSimulator(model, dataset, integrator, parameters),
    )


def _estimate_sd_scales(model: Model, dataset: Dataset) -> Floats:
    """See `estimate_parameter_scales`. Only a normal effect has a unit."""
    scales = np.zeros((len(model.random), 2))
    is_normal = [each.distribution is EffectDistribution.NORMAL for each in model.random.values()]
    if any(is_normal):
        effects = [Parameter(name=each.name, lower=0, upper=0) for each in model.effect_symbols]
        magnitudes = estimate_parameter_scales(build_individual_model(model), dataset, effects)
        scales[is_normal] = magnitudes[is_normal]
    scales[:, 0] += math.log(TYPICAL_VARIATION)
    return scales
