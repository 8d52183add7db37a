"""Predictive distributions of a fit with random effects, by quasi-Monte Carlo simulation.

Each draw takes population parameters from a multivariate t distribution with the covariance of the
estimates, and then one individual from that population. The likelihood region that bounds the
curves of other fits would cost an integral for each of its points.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special
from scipy.stats import qmc

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.core.random_effects import build_covariance, build_typical_model
from aicsel.core.trials import evaluate_trials
from aicsel.estimation.mixed.problem import MixedProblem
from aicsel.estimation.uncertainty import (
    compute_covariance,
    compute_information_root,
    compute_norms,
)
from aicsel.inference.bands import Band, Curve, PredictiveDistribution, list_knot_probabilities
from aicsel.inference.population.individuals import get_mixed_problem
from aicsel.inference.population.simulator import StudySimulator, correlate_normals
from aicsel.inference.series import concatenate_datasets, list_slices
from aicsel.model_search.candidate import FittedModel
from aicsel.simulation.simulator import Prediction, SimulationError, Simulator

# The limits of a 95% band then have an error of about 2% of its width.
_DRAW_COUNT = 1024
_MAX_FAILED_FRACTION = 0.01  # of the draws; with more, the tails of the others mean little
_SOBOL_SEED = 0  # the draws are a quadrature rule, not a part of the analysis


@dataclass(frozen=True, kw_only=True, eq=False)
class PopulationDistribution(PredictiveDistribution):
    """`mean` and `limits` are those of the typical individual, or of a named one."""

    # Shape (draw_count, point_count): new individuals, or posterior draws of the named one.
    individual_means: Floats
    individual_scales: Floats
    is_named: bool

    def compute_curve(self, level: float) -> Curve:
        curve, tail = super().compute_curve(level), (1 - level) / 2
        if self.is_named:
            return curve
        lower, upper = np.quantile(self.individual_means, [tail, 1 - tail], axis=0)
        return replace(curve, population=(lower, upper))

    def compute_population_cdf(self, y: Floats) -> Floats:
        return np.mean(self.individual_means < y, axis=0)

    def compute_measurement_cdf(self, y: Floats) -> Floats:
        draws = replace(self, noise_scale=self.individual_scales)
        return draws.compute_conditional_cdf(y, self._apply_link(self.individual_means)).mean(
            axis=0
        )

    def compute_prediction_band(self, tail: float) -> Band:
        return self._solve_prediction_band(tail)


def compute_population_distributions(
    fitted: FittedModel,
    options: SearchOptions,
    model: Model,
    designs: Sequence[Dataset],
    overrides: Mapping[str, float],
    level: float | None,
    individual: str | None,
) -> list[PredictiveDistribution]:
    """As `compute_distributions`, for the typical individual or the one labelled `individual`.

    Raises `SimulationError`.
    """
    design = concatenate_datasets(designs)
    sampler = _CurveSampler(fitted, options, model, design, overrides, individual)
    prediction = sampler.predict_center()
    probabilities = list_knot_probabilities(level)
    center_means, means, scales = np.full((3, 1, len(design)), np.nan)
    if level is not None:
        center_means, means, scales = sampler.draw_curves()
    limits = np.quantile(center_means, [1 - probabilities, probabilities], axis=0)
    return [
        PopulationDistribution(
            noise=model.observables[str(part.observable[0])].noise,
            mean=prediction.mean[rows],
            limits=limits[..., rows],
            probabilities=probabilities,
            degrees_of_freedom=np.full(len(part), sampler.degrees_of_freedom),
            noise_scale=prediction.scale[rows],
            trials=evaluate_trials(model, part),
            noise_degrees_of_freedom=np.full(len(part), sampler.degrees_of_freedom),
            individual_means=means[:, rows],
            individual_scales=scales[:, rows],
            is_named=individual is not None,
        )
        for part, rows in zip(designs, list_slices(designs), strict=True)
    ]


class _CurveSampler:
    """Draws curves of `model`, which is the fitted model under the conditions to predict."""

    def __init__(
        self,
        fitted: FittedModel,
        options: SearchOptions,
        model: Model,
        design: Dataset,
        overrides: Mapping[str, float],
        individual: str | None,
    ) -> None:
        problem = get_mixed_problem(fitted, options)
        self._values, self._overrides = problem.to_vector(fitted.fit.estimates), overrides
        self._problem = problem = problem.calibrate(self._values)
        self._population = StudySimulator(model, design, options.integrator)
        self._typical = Simulator(
            build_typical_model(model), design, options.integrator, problem.parameters
        )
        # The conditions may have removed effects, by fixing a median at 0.
        self._effect_indices = [list(fitted.model.random).index(name) for name in model.random]
        # The information about a standard deviation vanishes at 0, so there it counts as known.
        zero_indices = [index for index in problem.space.sd_indices if self._values[index] == 0]
        information_root = compute_information_root(problem, self._values)
        self._covariance = compute_covariance(problem, information_root, zero_indices)
        self._effects = problem.estimate_effects(self._values)
        groups = self._effects.groups
        self._group_index = None if individual is None else groups.index(individual)
        self.degrees_of_freedom = max(len(groups) - 1, 1)

    def predict_center(self) -> Prediction:
        """Predict the typical or the named individual at the estimates."""
        if self._group_index is None:
            return self._predict_curve(self._values, np.zeros(self._effects.modes.shape[1]))
        return self._predict_curve(self._values, self._effects.modes[self._group_index])

    def draw_curves(self) -> Floats:
        """Return the central means, and the individuals' means and scales: (3, draws, rows)."""
        rank, effect_count = self._covariance.root.shape[1], self._effects.modes.shape[1]
        sobol = qmc.Sobol(effect_count + 1 + rank, rng=_SOBOL_SEED).random(_DRAW_COUNT)
        uniforms = sobol + 2**-31  # the points are multiples of 2⁻³⁰, which include 0
        effect_normals = special.ndtri(uniforms[:, :effect_count])
        # G - 1 degrees of freedom, and a variance that maximum likelihood divides by G.
        chi_squares = special.chdtri(self.degrees_of_freedom, uniforms[:, effect_count, None])
        normals = special.ndtri(uniforms[:, effect_count + 1 :])
        displacements = normals * np.sqrt((self.degrees_of_freedom + 1) / chi_squares)
        all_values = self._displace_values(displacements)
        if self._group_index is None:
            factors = np.sqrt((self.degrees_of_freedom + 1) / self.degrees_of_freedom)
            all_effects = [
                correlate_normals(self._build_effect_covariance(values), factors * row)
                for values, row in zip(all_values, effect_normals, strict=True)
            ]
        else:
            all_effects = list(self._draw_posterior_effects(displacements, effect_normals))
        draws = np.stack(list(map(self._try_draw, all_values, all_effects, strict=True)), axis=1)
        is_failed = ~np.isfinite(draws).all(axis=(0, 2))
        if is_failed.mean() > _MAX_FAILED_FRACTION:
            return np.full((3, 1, draws.shape[2]), np.nan)
        draws[..., self._find_undetermined_rows()] = np.nan
        return draws[:, ~is_failed]

    def _try_draw(self, values: Floats, effects: Floats) -> Floats:
        try:
            center = individual = self._predict_curve(values, effects)
            if self._group_index is None:
                center = self._predict_curve(values, np.zeros_like(effects))
        except SimulationError:
            return np.full((3, len(self._typical.dataset)), np.nan)
        return np.array([center.mean, individual.mean, individual.scale])

    def _predict_curve(self, values: Floats, effects: Floats) -> Prediction:
        estimates = {**self._problem.to_estimates(values), **self._overrides}
        return self._population.predict_individuals(estimates, effects[self._effect_indices])

    def _build_effect_covariance(self, values: Floats) -> Floats:
        estimates = {**self._problem.to_estimates(values), **self._overrides}
        return build_covariance(self._problem.model, estimates)

    def _draw_posterior_effects(self, displacements: Floats, normals: Floats) -> Floats:
        """The mode moves with the population, since the individual's own data hold its curve."""
        index, steps = self._group_index, np.eye(displacements.shape[1]) / 2
        ahead, behind = (
            np.array([self._problem.estimate_effects(values).modes[index] for values in points])
            for points in (self._displace_values(steps), self._displace_values(-steps))
        )
        modes = self._effects.modes[index] + displacements @ (ahead - behind)
        return modes + correlate_normals(self._effects.covariances[index], normals)

    def _displace_values(self, displacements: Floats) -> Floats:
        """Move the estimates by (draws, rank) standard errors, within their bounds."""
        problem, values, root = self._problem, self._values, self._covariance.root
        return _move_within_bounds(
            problem, values, displacements @ root.T, compute_norms(root, axis=1)
        )

    def _find_undetermined_rows(self) -> np.ndarray:
        values = self._problem.to_vector(
            {**self._problem.to_estimates(self._values), **self._overrides}
        )
        gradients = self._typical.compute_jacobian(values).mean
        gradients[:, np.isin(self._problem.parameter_names, list(self._overrides))] = 0
        return np.isinf(self._covariance.compute_standard_errors(gradients))


def _move_within_bounds(
    problem: MixedProblem, values: Floats, steps: Floats, standard_errors: Floats
) -> Floats:
    """Step on the logarithm or logit of the distance to the bounds, which the steps cannot cross.

    A value within a standard error of a bound has no such scale, so it is reflected at the bound.
    If it is a standard deviation, its square takes the step, whose error stays finite near 0.
    """
    lower, upper = problem.lower, problem.upper
    below, above = values - lower, upper - values
    growth = np.exp(steps / below + steps / above)
    curved = np.select(
        [np.isinf(below) & np.isinf(above), np.isinf(above), np.isinf(below)],
        [values + steps, lower + below * growth, upper - above / growth],
        upper - (upper - lower) / (1 + growth * below / above),
    )
    linear = values + steps
    reflected = np.clip(2 * linear.clip(lower, upper) - linear, lower, upper)
    sds, sd_steps = values[problem.space.sd_indices], steps[:, problem.space.sd_indices]
    reflected[:, problem.space.sd_indices] = np.sqrt((sds**2 + 2 * sds * sd_steps).clip(0))
    return np.where(standard_errors < np.minimum(below, above), curved, reflected)
