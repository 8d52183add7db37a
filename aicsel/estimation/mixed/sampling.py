"""The marginal likelihood of each group to a known accuracy."""

from itertools import product
from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.mixed.individuals import GroupLikelihood
from aicsel.estimation.mixed.integration import integrate_groups
from aicsel.estimation.mixed.modes import Modes, create_kernel, trace_ridges
from aicsel.estimation.mixed.rules import (
    GAUSS_HERMITE_ORDERS,
    MAX_SOBOL_POINTS,
    build_gaussian_nodes,
    build_mixture_nodes,
    compute_log_sums,
    count_strata,
)

# Sampling continues until the standard error of the loglik is a fifth of the promised 0.05, or
# a third of it once the sample has many predictions (nodes times measurements).
TARGET_ERROR, LARGE_SAMPLE_ERROR, LARGE_SAMPLE_PREDICTIONS = 0.01, 0.015, 2e7
REPLICATE_COUNT, FIRST_STRATUM_SIZE = 4, 16
MAX_BATCH_SIZE = 2**22  # nodes times groups times strata; it bounds the memory
MAX_SAMPLED_PREDICTIONS = 4e8  # about a minute
# Quadrature is accepted for a group if its two highest orders differ by less than its share of
# this, and if it is within so many standard errors of the sample.
QUADRATURE_TOLERANCE, MAX_STANDARD_ERRORS = 0.03, 6
ROUND_OFF = 1e-6  # on a group's loglik

# A curved posterior has nodes of great weight away from its modes. The mixture then gains
# components at such nodes, as in population Monte Carlo (Cappé et al. 2004, J. Comput. Graph.
# Stat. 13, 907).
MAX_ADAPTATIONS, KERNELS_PER_ADAPTATION, PILOT_STRATUM_SIZE = 3, 8, 64
READAPTATION_SIZES = (128, 512)  # of a stratum, at which a group with a large error adapts again
MAX_RELATIVE_VARIANCE = 2.5  # of the weights of a group that needs no adaptation
RESAMPLING_POWER = 1.5  # of the weights; above 1 it favors what the mixture covers least


class Integral(NamedTuple):
    logliks: Floats  # (groups,)
    variances: Floats  # of the sample; 0 for quadrature
    components: list[Modes]  # of the mixture that was sampled


def integrate_accurately(likelihood: GroupLikelihood, modes: list[Modes]) -> Integral:
    """`modes` are those of `search_modes`."""
    population = likelihood.population
    sampler = _Sampler(likelihood, modes)
    logliks, variances = sampler.double_sample(np.ones(population.group_count, dtype=bool))
    if population.effect_count in GAUSS_HERMITE_ORDERS:
        lower, higher = (
            integrate_groups(likelihood, build_gaussian_nodes(modes[0], likelihood.factor, level))
            for level in (-2, -1)
        )
        is_accepted = (
            (modes[1].z == modes[0].z).all(axis=1)
            & (np.abs(higher - lower) < QUADRATURE_TOLERANCE / population.group_count)
            & (np.abs(higher - logliks) < MAX_STANDARD_ERRORS * np.sqrt(variances) + ROUND_OFF)
        )
        logliks[is_accepted], variances[is_accepted] = higher[is_accepted], 0

    if variances.max() < ROUND_OFF**2:
        return Integral(logliks, 0 * variances, modes)

    is_active, components = variances > 0, adapt_mixture(likelihood, modes)
    sampler = _Sampler(likelihood, components)
    sampler.double_sample(is_active)  # one small sample can miss a thin tail
    min_variances = np.zeros(population.group_count)
    while is_active.any():
        new_logliks, new_variances = sampler.double_sample(is_active)
        logliks[is_active] = new_logliks[is_active]
        variances[is_active] = np.maximum(new_variances, min_variances)[is_active]
        is_large = sampler.prediction_count > LARGE_SAMPLE_PREDICTIONS
        if variances.sum() < (LARGE_SAMPLE_ERROR if is_large else TARGET_ERROR) ** 2:
            break
        if not sampler.can_double:
            break
        # Few replicates can agree by chance, but a variance falls at most with the size cubed.
        min_variances = variances / 8
        # A group is done once its variance is well below an equal share of the target.
        is_active &= variances > TARGET_ERROR**2 / (4 * np.count_nonzero(variances))
        if sampler.stratum_size in READAPTATION_SIZES and variances.max() > TARGET_ERROR**2 / 2:
            kernels = _draw_kernels(likelihood, components, sampler.stratum_size, is_active)
            components = components + kernels
            sampler = _Sampler(likelihood, components, 2 * sampler.stratum_size)
    return Integral(logliks, variances, components)


def adapt_mixture(likelihood: GroupLikelihood, modes: list[Modes]) -> list[Modes]:
    """Return `modes` and the further components that a curved posterior needs."""
    components = modes + trace_ridges(likelihood, modes[0])
    is_active = np.ones(len(modes[0].z), dtype=bool)
    for _ in range(MAX_ADAPTATIONS):
        size = min(PILOT_STRATUM_SIZE, _get_batch_size(components))
        if not (kernels := _draw_kernels(likelihood, components, size, is_active)):
            break
        components += kernels
    return components


def _draw_kernels(
    likelihood: GroupLikelihood, components: list[Modes], stratum_size: int, is_active: np.ndarray
) -> list[Modes]:
    """Return components at nodes of great weight, or none if the weights are even."""
    size = min(stratum_size, _get_batch_size([each.take_groups(is_active) for each in components]))
    z, log_terms, _ = _evaluate_mixture(likelihood, components, slice(size), 1, is_active)
    weights = np.exp(log_terms - compute_log_sums(log_terms)[:, None])
    if not np.vecdot(weights, weights).max() * weights.shape[1] > MAX_RELATIVE_VARIANCE:
        return []
    # Systematic resampling.
    sums, kernels = np.cumsum(weights**RESAMPLING_POWER, axis=1), []
    for level in (np.arange(KERNELS_PER_ADAPTATION) + 0.5) / KERNELS_PER_ADAPTATION:
        centers = components[0].z.copy()
        centers[is_active] = z[np.arange(len(z)), (sums > level * sums[:, -1:]).argmax(axis=1)]
        kernels.append(create_kernel(likelihood, centers))
    return kernels


def _evaluate_mixture(
    likelihood: GroupLikelihood,
    components: list[Modes],
    point_indices: slice,
    replicate: int,
    is_active: np.ndarray,
) -> tuple[Floats, Floats, Floats]:
    """Return the active groups' nodes, log(weight times likelihood), and log normalizers."""
    active_components = [each.take_groups(is_active) for each in components]
    nodes, log_normalizers = build_mixture_nodes(
        active_components, likelihood.factor, point_indices, replicate, np.flatnonzero(is_active)
    )
    logliks = likelihood.compute_logliks(nodes.z, is_active)
    return nodes.z, logliks + nodes.log_weights, log_normalizers


def _get_batch_size(components: list[Modes]) -> int:
    """Return the points per stratum that fit in memory at once."""
    return max(MAX_BATCH_SIZE // (count_strata(len(components)) ** 2 * len(components[0].z)), 1)


class _Sampler:
    """Independent replicates of a mixture rule, whose spread gives its error."""

    def __init__(
        self,
        likelihood: GroupLikelihood,
        components: list[Modes],
        first_size: int = FIRST_STRATUM_SIZE,
    ) -> None:
        self._likelihood, self._components = likelihood, components
        self.stratum_size, self._first_size = 0, first_size
        shape = REPLICATE_COUNT, likelihood.population.group_count
        self._log_sums, self._log_normalizers = np.full((2, *shape), -np.inf)

    @property
    def prediction_count(self) -> int:
        row_count = len(self._likelihood.population.simulator.group_indices)
        return self.stratum_size * count_strata(len(self._components)) * REPLICATE_COUNT * row_count

    @property
    def can_double(self) -> bool:
        is_affordable = 2 * self.prediction_count <= MAX_SAMPLED_PREDICTIONS
        return is_affordable and self.stratum_size < MAX_SOBOL_POINTS

    def double_sample(self, is_active: np.ndarray) -> tuple[Floats, Floats]:
        """Return logliks and variances, which are valid for groups that were always active."""
        first, end = self.stratum_size, 2 * self.stratum_size or self._first_size
        self.stratum_size = end
        batch_size = _get_batch_size([each.take_groups(is_active) for each in self._components])
        for replicate, start in product(range(REPLICATE_COUNT), range(first, end, batch_size)):
            indices = slice(start, min(start + batch_size, end))
            _, log_terms, log_normalizers = _evaluate_mixture(
                self._likelihood, self._components, indices, replicate + 1, is_active
            )
            for totals, terms in (
                (self._log_sums[replicate], compute_log_sums(log_terms)),
                (self._log_normalizers[replicate], log_normalizers),
            ):
                totals[is_active] = np.logaddexp(totals[is_active], terms)
        logliks = compute_log_sums(self._log_sums, 0) - compute_log_sums(self._log_normalizers, 0)
        ratios = np.exp(self._log_sums - self._log_normalizers - logliks)
        return logliks, ratios.var(axis=0, ddof=1) / REPLICATE_COUNT
