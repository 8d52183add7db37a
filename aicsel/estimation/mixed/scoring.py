"""The gradient and the Fisher information of the marginal log-likelihood.

The gradient is the posterior mean of the complete-data score (Fisher's identity). Its quadrature
error would stall a search, so the nodes' own motion with the parameters is added: those terms have
a posterior mean of 0, and make it nearly the derivative of the rule's value.

The information is that of the linear mixed model at the modes (Lindstrom and Bates 1990, Biometrics
46, 673). In the comments, Z and r are a group's Jacobian in the effects and its residuals, G = ZᵀZ,
P = I + LᵀGL is the posterior precision of z, and B = L P⁻¹ Lᵀ the posterior covariance of η.
"""

from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.mixed.individuals import GroupLikelihood
from aicsel.estimation.mixed.modes import Modes


class Score(NamedTuple):
    gradient: Floats  # (coordinates,)
    information: Floats  # (coordinates, coordinates)


class PosteriorSample(NamedTuple):
    z: Floats  # (groups, nodes, effects)
    weights: Floats  # (groups, nodes); each row adds up to 1
    slopes: Floats  # (groups, nodes, directions): of the log-likelihood


def compute_score(
    likelihood: GroupLikelihood,
    modes: Modes,
    sample: PosteriorSample,
    neighbors: Floats,
    steps: Floats,
) -> Score:
    """`neighbors` (2, coordinates, parameters) are values `steps` apart in each coordinate."""
    population = likelihood.population
    covariance, model = population.covariance, _LinearModel(likelihood, modes)
    position_slopes, factor_slopes, matrix_slopes = (
        ((array[1] - array[0]).T / steps).T.reshape(len(steps), -1)
        for array in (
            population.to_positions(neighbors),
            covariance.build_factor(neighbors),
            covariance.build_matrix(neighbors),
        )
    )
    position_gradient, factor_gradient = model.compute_gradients(sample)
    slopes = np.hstack([position_slopes, matrix_slopes])
    return Score(
        position_slopes @ position_gradient + factor_slopes @ factor_gradient.ravel(),
        slopes @ model.compute_information() @ slopes.T,
    )


class _LinearModel:
    def __init__(self, likelihood: GroupLikelihood, modes: Modes) -> None:
        population = likelihood.population
        self._modes, self._factor = modes, likelihood.factor
        self._group_indices = population.simulator.group_indices
        _, residuals, self._jacobian, variance_slopes = likelihood.linearize_groups(
            modes.z, has_all_directions=True
        )
        effect_count, row_count = population.effect_count, len(self._group_indices)
        effect_jacobian = self._jacobian[:effect_count]
        # A forward difference of a loglik falls short of its slope by half a step of curvature.
        curvatures = population.sum_by_group(self._jacobian**2).T
        self._slope_corrections = curvatures[:, None] * likelihood.steps / 2
        self._is_noise = variance_slopes.any(axis=1)
        self._variance_slopes = slopes = variance_slopes[self._is_noise]
        self._location_jacobian = locations = effect_jacobian[:, :row_count]

        def sum_by_group(terms: Floats) -> Floats:
            return np.moveaxis(population.sum_by_group(terms), -1, 0)

        # The information between each direction and the effects, whose first rows are G.
        self._cross = sum_by_group(self._jacobian[:, None] * effect_jacobian)
        self._information = self._cross[:, :effect_count]
        # For each noise direction, with s the slopes of the log variances: Zᵀ s Z and Zᵀ s r.
        self._noise_cross = sum_by_group(slopes[:, None, None] * (locations[:, None] * locations))
        self._noise_slopes = sum_by_group(slopes[:, None] * (locations * residuals[:row_count]))
        precisions = modes._replace(information=self._information).compute_precisions(self._factor)
        self._root = np.linalg.cholesky(precisions)
        self._inverse_root = np.linalg.inv(self._root)

    def compute_gradients(self, sample: PosteriorSample) -> tuple[Floats, Floats]:
        """Return the gradients along the directions and by L."""
        factor, mode, inverse_root = self._factor, self._modes.z, self._inverse_root
        identity = np.eye(len(factor))
        weighted_slopes = sample.weights[..., None] * (sample.slopes + self._slope_corrections)
        effect_slopes = weighted_slopes[..., : len(factor)]
        position_gradient = weighted_slopes.sum(axis=(0, 1))
        factor_gradient = (effect_slopes.mT @ sample.z).sum(axis=0)

        # The derivatives of the rule by its center and by P. Both are 0 if it is exact.
        z_slopes = effect_slopes @ factor - sample.weights[..., None] * sample.z
        by_center = np.matvec(inverse_root.mT @ inverse_root, z_slopes.sum(axis=1))
        moments = inverse_root @ (z_slopes.mT @ (sample.z - mode[:, None]) + identity) @ self._root
        triangle = moments * (np.tri(len(factor)).T - identity / 2)
        by_precision = inverse_root.mT @ (triangle + triangle.mT) @ inverse_root / -2

        shifts = by_center @ factor.T
        position_gradient -= np.matvec(self._cross, shifts).sum(axis=0)
        position_gradient[self._is_noise] += np.matvec(self._noise_slopes, shifts).sum(axis=0)
        position_gradient[self._is_noise] -= np.einsum(
            "gaij,gij->a", self._noise_cross, factor @ by_precision @ factor.T
        )
        factor_gradient += self._modes.slopes.T @ by_center
        factor_gradient -= np.matvec(self._information, shifts).T @ mode
        factor_gradient += 2 * (self._information @ factor @ by_precision).sum(axis=0)
        return position_gradient, factor_gradient

    def compute_information(self) -> Floats:
        """Return the information on the directions, then on the covariance matrix."""
        information, is_noise, slopes = self._information, self._is_noise, self._variance_slopes
        root = self._factor @ self._inverse_root.mT
        posterior = root @ root.mT  # B
        absorbed = self._cross @ root
        means = self._jacobian @ self._jacobian.T - (absorbed @ absorbed.mT).sum(axis=0)
        means[is_noise] = means[:, is_noise] = 0

        # For variances it is tr(V⁻¹ dV V⁻¹ dV) / 2, where V⁻¹ = I - Z B Zᵀ.
        locations = self._location_jacobian.T
        leverages = np.vecdot(locations, np.matvec(posterior[self._group_indices], locations))
        products = posterior[:, None] @ self._noise_cross
        noise = slopes * (1 - 2 * leverages) @ slopes.T
        noise += np.einsum("gaij,gbji->ab", products, products)
        means[np.ix_(is_noise, is_noise)] = noise / 2
        remainders = np.eye(len(self._factor)) - posterior @ information
        marginal = (information @ remainders).reshape(len(information), -1)  # Zᵀ V⁻¹ Z
        pairs = (marginal.T @ marginal).reshape(2 * self._factor.shape).transpose(0, 2, 1, 3)
        size = self._factor.size
        cross = np.zeros((len(means), size))
        noise_cross = remainders.mT[:, None] @ self._noise_cross @ remainders[:, None]
        cross[is_noise] = noise_cross.sum(axis=0).reshape(-1, size) / 2
        return np.block([[means, cross], [cross.T, pairs.reshape(size, size) / 2]])
