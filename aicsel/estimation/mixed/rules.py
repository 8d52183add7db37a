"""Nodes and weights that integrate each group's likelihood over its standard normal z.

A Gaussian rule is centered on one mode and scaled by its curvature: adaptive Gauss-Hermite
quadrature (Pinheiro and Bates 1995, J. Comput. Graph. Stat. 4, 12). A mixture rule is importance
sampling from several modes, with defensive components for the tails (Hesterberg 1995, Technometrics
37, 185), at quasi-random points.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special
lazy from scipy.stats import qmc

from aicsel.core.dataset import Floats, Integers
from aicsel.estimation.mixed.modes import MAX_MODE_COUNT, Modes

# The order of a Gaussian rule at each level, by the number of effects.
GAUSS_HERMITE_ORDERS = frozendict(
    {1: (7, 15, 25, 41, 61), 2: (3, 5, 7, 11, 15), 3: (2, 3, 5, 7, 9), 4: (2, 3, 4, 5, 6)}
)
# With more effects, a Gaussian rule has this many pairs of quasi-random nodes per effect.
PAIRS_PER_EFFECT = (2, 5, 20, 80)

# A mixture has equally many nodes in each stratum. These are the ranks of the modes that have one.
MODE_STRATA = (0, 0, 0, 1, 2)
WIDE_STRATUM_SCALES = (1.5, 3)  # further strata around the first mode; the last one is the prior
SOBOL_BITS, MAX_SOBOL_POINTS = 30, 2**12


class Nodes(NamedTuple):
    """A group's marginal likelihood is the sum of weight times likelihood."""

    z: Floats  # (groups, nodes, effects)
    log_weights: Floats  # (groups, nodes)


class _Gaussians(NamedTuple):
    """One normal distribution for each group, whose precision is `root @ root.T`."""

    mean: Floats
    root: Floats

    @property
    def log_determinants(self) -> Floats:
        return np.log(self.root.diagonal(axis1=1, axis2=2)).sum(axis=1, keepdims=True)

    def transform_points(self, points: Floats) -> Floats:
        return self.mean[:, None] + points @ np.linalg.inv(self.root)

    def compute_log_densities(self, z: Floats) -> Floats:
        """Omit the constant of the standard normal density."""
        points = (z - self.mean[:, None]) @ self.root
        return self.log_determinants - _compute_squares(points) / 2


def _fit_gaussians(modes: Modes, factor: Floats) -> _Gaussians:
    return _Gaussians(modes.z, np.linalg.cholesky(modes.compute_precisions(factor)))


def _compute_squares(points: Floats) -> Floats:
    return np.asarray(np.einsum("...i,...i", points, points))


def compute_log_sums(log_terms: Floats, axis: int = -1) -> Floats:
    """SciPy's `logsumexp` takes ten times as long on small arrays."""
    maxima = log_terms.max(axis=axis, keepdims=True).clip(-np.finfo(float).max)
    return np.asarray(np.log(np.exp(log_terms - maxima).sum(axis=axis)) + maxima.squeeze(axis))


def build_gaussian_nodes(modes: Modes, factor: Floats, level: int) -> Nodes:
    """The rule is exact if the posterior is normal with the curvature of `modes`."""
    group_count, effect_count = modes.z.shape
    if effect_count in GAUSS_HERMITE_ORDERS:
        order = GAUSS_HERMITE_ORDERS[effect_count][level]
        points, log_weights = _build_product_rule(effect_count, order)
    else:
        points, log_weights = _build_antithetic_rule(effect_count, PAIRS_PER_EFFECT[level])
        points = points @ _draw_rotations(group_count, effect_count)
    gaussians = _fit_gaussians(modes, factor)
    z = gaussians.transform_points(points)
    return Nodes(z, log_weights - gaussians.log_determinants - _compute_squares(z) / 2)


@cache
def _build_product_rule(dimension: int, order: int) -> tuple[Floats, Floats]:
    """Return points, and the logarithms of their weights over the standard normal kernel."""
    roots, weights = np.polynomial.hermite_e.hermegauss(order)
    indices = np.array(list(product(range(order), repeat=dimension)))
    log_weights = np.log(weights / weights.sum()) + roots**2 / 2
    return roots[indices], log_weights[indices].sum(axis=1)


@cache
def _build_antithetic_rule(dimension: int, pairs_per_dimension: int) -> tuple[Floats, Floats]:
    """The points have the moments of the standard normal distribution up to the third."""
    points = _to_normal(_get_sobol_integers(dimension)[: pairs_per_dimension * dimension])
    points = np.linalg.qr(points)[0] * math.sqrt(len(points))
    points = np.vstack([points, -points])
    return points, _compute_squares(points) / 2 - math.log(len(points))


def _draw_rotations(count: int, dimension: int) -> Floats:
    """Each group gets its own, so that the errors of a rule cancel instead of adding up."""
    return np.linalg.qr(np.random.default_rng(0).normal(size=(count, dimension, dimension)))[0]


@cache
def _get_sobol_integers(dimension: int) -> Integers:
    points = qmc.Sobol(dimension, bits=SOBOL_BITS, rng=0).random(MAX_SOBOL_POINTS)
    return (points * 2**SOBOL_BITS).astype(np.int64)


def _to_normal(integers: Integers) -> Floats:
    return special.ndtri((integers + 0.5) / 2**SOBOL_BITS)


def count_strata(component_count: int) -> int:
    return len(MODE_STRATA) + len(WIDE_STRATUM_SCALES) + 1 + component_count - MAX_MODE_COUNT


def build_mixture_nodes(
    components: Sequence[Modes],
    factor: Floats,
    point_indices: slice,
    replicate: int = 0,
    group_indices: Integers | None = None,
) -> tuple[Nodes, Floats]:
    """Return nodes with unnormalized weights, and each group's log normalizer.

    `components` are those of `search_modes`, then any further centers, which get a stratum each.
    The normalizer is the rule's integral of the Laplace approximations' mixture, so the normalized
    rule is exact for a normal posterior. Replicates and groups get independent digital shifts.
    """
    modes = components[:MAX_MODE_COUNT]
    gaussians = [_fit_gaussians(each, factor) for each in modes]
    first = gaussians[0]
    tails = [first._replace(root=first.root / scale) for scale in WIDE_STRATUM_SCALES]
    tails.append(_Gaussians(0 * first.mean, 0 * first.root + np.eye(len(factor))))
    tails += [_fit_gaussians(each, factor) for each in components[MAX_MODE_COUNT:]]
    strata = [*(gaussians[rank] for rank in MODE_STRATA), *tails]

    integers = _get_sobol_integers(len(factor))[point_indices]
    groups = np.arange(len(first.mean)) if group_indices is None else group_indices
    shape = groups[-1] + 1, len(strata), 1, len(factor)
    shifts = np.random.default_rng(replicate).integers(2**SOBOL_BITS, size=shape)[groups]
    z = np.concatenate(
        [
            stratum.transform_points(_to_normal(integers ^ shift))
            for stratum, shift in zip(strata, shifts.swapaxes(0, 1), strict=True)
        ],
        axis=1,
    )
    log_densities = np.array([each.compute_log_densities(z) for each in (*gaussians, *tails)])
    maxima = log_densities.max(axis=0)
    densities = np.exp(log_densities - maxima)
    proposals = np.tensordot([*np.bincount(MODE_STRATA), *np.ones(len(tails))], densities, 1)
    log_masses = np.array([each.compute_log_masses(factor) for each in modes])
    shares = np.exp(log_masses - compute_log_sums(log_masses, axis=0))
    controls = np.einsum("mg,mgn->gn", shares, densities[: len(modes)])
    log_weights = -_compute_squares(z) / 2 - maxima - np.log(proposals)
    return Nodes(z, log_weights), np.log((controls / proposals).sum(axis=1))
