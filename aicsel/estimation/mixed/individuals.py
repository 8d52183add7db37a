"""The likelihood of each group given its effects, and its derivatives.

Effects are η = L z, where L is the factor of their covariance and z is standard normal. Arrays of
effects have shape (groups, effects), or (groups, nodes, effects).

Derivatives are taken along *directions*: first each effect, then each parameter whose derivative
does not follow from an effect's.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.formula import find_symbols
from aicsel.core.model import EffectDistribution, Model, Parameter
from aicsel.estimation.mixed.covariance import EffectCovariance
from aicsel.estimation.point_workspace import choose_difference_step
from aicsel.likelihood.correlated import CorrelatedLikelihood, create_likelihood
from aicsel.likelihood.independent import IndependentLikelihood
from aicsel.simulation.kernel.arguments import Accuracy
from aicsel.simulation.population import PopulationSimulator, Variants
from aicsel.simulation.workspace import BatchWorkspace

# A parameter near 0 is perturbed as if it had this fraction of its typical value.
MIN_STEP_SCALE = 1e-3
# Nodes are evaluated in batches of about this many predictions, which stay in the CPU's cache.
BATCH_SIZE = 100_000


class GroupLinearization(NamedTuple):
    """The Gauss-Newton model of each group's log-likelihood. Residuals may be 2 per measurement."""

    logliks: Floats  # (groups,)
    residuals: Floats
    jacobian: Floats  # (directions, residuals)
    # The slopes of the log variances along the directions that change nothing else, and else 0.
    variance_slopes: Floats  # (directions, measurements)


class Population:
    """The groups of one dataset under one model. Immutable."""

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        simulator: PopulationSimulator,
        parameters: Sequence[Parameter],
        typical_values: Floats,
    ) -> None:
        self.simulator, self.covariance = simulator, EffectCovariance(model)
        self.group_count, self.effect_count = len(simulator.groups), len(model.random)
        self.typical_values = typical_values
        self.upper = np.array([parameter.upper for parameter in parameters])
        likelihood = create_likelihood(model, dataset, parameters)
        self.correlated = likelihood if isinstance(likelihood, CorrelatedLikelihood) else None
        independent = self.correlated.conditional if self.correlated else likelihood
        assert isinstance(independent, IndependentLikelihood)
        self.likelihood = independent
        self.smooth_likelihood = self.likelihood.round_kinks()

        groups = simulator.group_indices
        is_sorted = (np.diff(groups) >= 0).all()
        self._row_order = slice(None) if is_sorted else np.argsort(groups, kind="stable")
        self._first_rows = np.searchsorted(groups[self._row_order], np.arange(self.group_count))

        names = [parameter.name for parameter in parameters]
        medians = [name for name in model.random if name in names and _is_shift(model, name)]
        self._median_indices = np.array([names.index(name) for name in medians], dtype=int)
        self._median_effects = np.array(list(map(list(model.random).index, medians)), dtype=int)
        self.is_normal = np.array(
            [effect.distribution is EffectDistribution.NORMAL for effect in model.random.values()]
        )
        first_sd = len(parameters) + self.covariance.sd_indices[0]
        self.direction_indices = np.setdiff1d(np.arange(first_sd), self._median_indices)

    def to_positions(self, values: Floats) -> Floats:
        """Return the coordinates of `values` along the directions, with shape (..., directions)."""
        positions = np.zeros((*values.shape[:-1], self.effect_count))
        medians = values[..., self._median_indices]
        is_normal = self.is_normal[self._median_effects]
        log_medians = np.log(np.abs(medians).clip(np.finfo(float).tiny))
        positions[..., self._median_effects] = np.where(is_normal, medians, log_medians)
        return np.concatenate([positions, values[..., self.direction_indices]], axis=-1)

    def sum_by_group(self, terms: Floats) -> Floats:
        """Sum the last axis, of measurements or of residuals, to one of groups."""
        row_count = len(self.simulator.group_indices)
        if terms.shape[-1] > row_count:
            terms = terms[..., :row_count] + terms[..., row_count:]
        return np.add.reduceat(terms[..., self._row_order], self._first_rows, axis=-1)


def _is_shift(model: Model, name: str) -> bool:
    """Whether a change of the parameter `name` is the same as a change of everyone's effect."""
    effect = model.random[name]
    other_formulas = [
        value for lookup in model.lookups.values() for value in lookup.values.values()
    ]
    for other in model.random.values():
        other_formulas += [] if other is effect else [other.median, other.lower, other.upper]
    return (
        effect.distribution is not EffectDistribution.LOGIT_NORMAL
        and effect.median.is_Symbol
        and effect.median.name == name
        and effect.median not in find_symbols(*other_formulas)
    )


class GroupLikelihood:
    """The groups' likelihoods as functions of z, at one vector of `values`."""

    def __init__(
        self, population: Population, workspace: BatchWorkspace, values: Floats, accuracy: Accuracy
    ) -> None:
        self.population, self._workspace, self.values = population, workspace, values
        self.accuracy, self.factor = accuracy, population.covariance.build_factor(values)
        effect_count, indices = population.effect_count, population.direction_indices
        self._accuracy, step = choose_difference_step(workspace.readout.program, accuracy)

        scales = np.maximum(np.abs(values), MIN_STEP_SCALE * np.abs(population.typical_values))
        parameter_steps = step * scales[indices]
        parameter_steps[values[indices] + parameter_steps > population.upper[indices]] *= -1
        sd_indices = population.covariance.sd_indices
        normal_scales = np.maximum(values[sd_indices], population.typical_values[sd_indices])
        medians = population.to_positions(values)[:effect_count]  # a step must survive their sum
        normal_scales = np.maximum(normal_scales, MIN_STEP_SCALE * np.abs(medians))
        effect_steps = step * np.where(population.is_normal, normal_scales, 1)
        self.steps = np.concatenate([effect_steps, parameter_steps])

        displacements = np.eye(len(self.steps) + 1, len(self.steps), k=-1) * self.steps
        variant_values = np.repeat(values[None], len(displacements), axis=0)
        variant_values[:, indices] += displacements[:, effect_count:]
        self._variants = Variants(variant_values, displacements[:, :effect_count])

    def with_accuracy(self, accuracy: Accuracy) -> GroupLikelihood:
        return GroupLikelihood(self.population, self._workspace, self.values, accuracy)

    def compute_logliks(self, nodes: Floats, is_active: np.ndarray | None = None) -> Floats:
        """Return shape (groups, nodes), with -inf where the model is undefined.

        With `is_active`, `nodes` and the result have only the active groups.
        """
        return self._evaluate_nodes(nodes, 0, is_active)[..., 0]

    def compute_slopes(self, nodes: Floats) -> tuple[Floats, Floats]:
        """Return the log-likelihoods, and their slopes with shape (groups, nodes, directions)."""
        logliks = self._evaluate_nodes(nodes, len(self.steps), None)
        slopes = (logliks[..., 1:] - logliks[..., :1]) / self.steps
        return logliks[..., 0], np.where(np.isfinite(slopes), slopes, 0)

    def linearize_groups(
        self, z: Floats, is_active: np.ndarray | None = None, *, has_all_directions: bool = False
    ) -> GroupLinearization:
        """Differentiate by the effects alone, unless `has_all_directions`."""
        population, likelihood = self.population, self.population.smooth_likelihood
        steps = self.steps[: None if has_all_directions else population.effect_count, None]
        (locations,), (scales,) = self._predict_nodes(z[:, None], len(steps), is_active)
        location, scale = locations[0], scales[0]
        location_slopes = (locations[1:] - location) / steps
        log_scale_slopes = (scales[1:] / scale - 1) / steps
        working = likelihood.linearize_deviance(location, scale, bool(log_scale_slopes.any()))
        is_noise = ~location_slopes.any(axis=1, keepdims=True) & (not likelihood.is_discrete)
        is_noise[: population.effect_count] = False
        variance_slopes = np.where(is_noise, 2 * log_scale_slopes, 0)
        jacobian = working.build_jacobian(location_slopes, log_scale_slopes, np.ones(1), 1)
        logliks = population.sum_by_group(likelihood.compute_log_densities(location, scale))
        return GroupLinearization(
            logliks,
            working.residuals,
            np.where(np.isfinite(jacobian), jacobian, 0),
            variance_slopes,
        )

    def _evaluate_nodes(
        self, nodes: Floats, direction_count: int, is_active: np.ndarray | None
    ) -> Floats:
        """Return the log-likelihoods, with shape (groups, nodes, 1 + `direction_count`)."""
        population, width = self.population, self._workspace.readout.program.width
        run_size = width * (direction_count + 1) * len(population.simulator.group_indices)
        batch_size = min(width * max(BATCH_SIZE // run_size, 1), nodes.shape[1])
        groups = slice(None) if is_active is None else is_active
        logliks = np.empty((nodes.shape[1], direction_count + 1, len(nodes)))
        all_nodes = np.zeros((population.group_count, batch_size, population.effect_count))
        for start in range(0, len(logliks), batch_size):
            batch = slice(start, start + batch_size)
            batch_nodes = all_nodes[:, : len(logliks[batch])]
            batch_nodes[groups] = nodes[:, batch]
            prediction = self._predict_nodes(batch_nodes, direction_count, is_active)
            densities = population.likelihood.compute_log_densities(*prediction)
            logliks[batch] = population.sum_by_group(densities)[..., groups]
        return np.where(logliks < np.inf, logliks, -np.inf).transpose(2, 0, 1)

    def _predict_nodes(
        self, nodes: Floats, direction_count: int, is_active: np.ndarray | None
    ) -> tuple[Floats, Floats]:
        """Return locations and scales, with shape (nodes, 1 + `direction_count`, measurements)."""
        population, variants = self.population, self._variants.take_rows(slice(direction_count + 1))
        means, scales = population.simulator.simulate_nodes(
            self._workspace, variants, nodes @ self.factor.T, self._accuracy, is_active
        )
        locations = population.likelihood.apply_link(means)
        if population.correlated:  # given the earlier errors of its series, each is independent
            for index, values in enumerate(variants.values):
                locations[:, index], scales[:, index] = population.correlated.bind_values(
                    values
                ).condition_prediction(locations[:, index], scales[:, index])
        return locations, scales
