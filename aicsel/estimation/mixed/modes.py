"""The modes of each group's posterior distribution of z, by damped Fisher scoring."""

from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.mixed.individuals import GroupLikelihood

MAX_ITERATIONS = 40
MAX_STEP = 3  # in standard deviations of the population
MIN_STEP_REDUCTION = 0.1
# Beyond this precision, adding the identity of the prior to it is lost in round-off.
MAX_PRECISION = 1e14

# Other modes are searched from the best of many random points in each half of each axis, and from
# the ends of the axes. The spread and the distance are in standard deviations.
SCAN_POINT_COUNT, SCAN_SPREAD, START_DISTANCE = 128, 1.5, 2.5
MAX_MODE_COUNT = 3
MIN_MODE_DISTANCE = 1  # in posterior standard deviations
MIN_LOG_MASS_RATIO = -10  # a mode with less mass, relative to the largest, is ignored
SEARCH_TOLERANCE, RIDGE_TOLERANCE = 1e-3, 0.02


class Modes(NamedTuple):
    """One mode for each group, with the quadratic model of its log-likelihood in the effects."""

    z: Floats  # (groups, effects)
    log_densities: Floats  # (groups,): the loglik minus |z|²/2; NaN or -inf if undefined
    slopes: Floats  # (groups, effects)
    information: Floats  # (groups, effects, effects)

    def compute_precisions(self, factor: Floats) -> Floats:
        """Return the curvature of the log posterior in z."""
        precisions = factor.T @ self.information @ factor
        identity = np.eye(len(factor))
        return precisions + identity * (1 + precisions / MAX_PRECISION * len(factor))

    def compute_log_masses(self, factor: Floats) -> Floats:
        """Return the Laplace approximation of each group's marginal log-likelihood."""
        log_masses = self.log_densities - np.linalg.slogdet(self.compute_precisions(factor))[1] / 2
        return np.where(np.isfinite(log_masses), log_masses, -np.inf)

    def take_groups(self, groups: np.ndarray) -> Modes:
        return Modes._make(array[groups] for array in self)

    def replace_groups(self, is_replaced: np.ndarray, other: Modes) -> Modes:
        return Modes._make(
            np.where(is_replaced, new.T, old.T).T for new, old in zip(other, self, strict=True)
        )


class Anchor(NamedTuple):
    """Modes at other parameter values, from which those at nearby values are predicted."""

    modes: Modes
    individual_positions: Floats  # (groups, effects): the medians' positions plus the effects

    def predict_modes(self, likelihood: GroupLikelihood) -> Floats:
        """Return the modes that the quadratic models have under the current population."""
        modes, factor = self.modes, likelihood.factor
        effects = self.individual_positions - _get_median_positions(likelihood)
        targets = (modes.slopes + np.matvec(modes.information, effects)) @ factor
        return np.linalg.solve(modes.compute_precisions(factor), targets[..., None])[..., 0]


def create_anchor(likelihood: GroupLikelihood, modes: Modes) -> Anchor:
    return Anchor(modes, _get_median_positions(likelihood) + modes.z @ likelihood.factor.T)


def create_kernel(likelihood: GroupLikelihood, z: Floats) -> Modes:
    """Return the local quadratic model at `z`, tilted so that `z` is its posterior mode."""
    return evaluate_modes(likelihood, z)._replace(slopes=z @ np.linalg.pinv(likelihood.factor))


def _get_median_positions(likelihood: GroupLikelihood) -> Floats:
    return likelihood.population.to_positions(likelihood.values)[: len(likelihood.factor)]


def find_modes(
    likelihood: GroupLikelihood,
    tolerance: float,
    start: Floats | None = None,
    tilt: Floats | None = None,
) -> Modes:
    """Ascend until no step is predicted to gain `tolerance`, and take that last step too.

    A `tilt` moves the mean of z's prior from 0 to there, but not in the result's log densities.
    """
    population, factor = likelihood.population, likelihood.factor
    origin = np.zeros((population.group_count, population.effect_count))
    modes = evaluate_modes(likelihood, origin if start is None else start)
    is_undefined = ~np.isfinite(modes.log_densities)
    if start is not None and is_undefined.any():
        modes = modes.replace_groups(is_undefined, evaluate_modes(likelihood, origin))
    tilt = origin[0] if tilt is None else tilt
    fractions = np.isfinite(modes.log_densities).astype(float)
    for iteration in range(MAX_ITERATIONS + 1):
        gradients = modes.slopes @ factor + (tilt - modes.z)
        steps = np.linalg.solve(modes.compute_precisions(factor), gradients[..., None])[..., 0]
        fractions = np.fmin(fractions, MAX_STEP / np.sqrt(np.vecdot(steps, steps)))
        steps *= fractions[:, None]
        linear_gains = np.vecdot(gradients, steps)
        is_active = linear_gains > 2 * tolerance
        if iteration == MAX_ITERATIONS or not is_active.any():
            break
        trial = evaluate_modes(likelihood, modes.z + steps, is_active)
        gains = trial.log_densities - modes.log_densities + steps @ tilt
        modes = modes.replace_groups(is_active & (gains > 0), trial)
        # The maximum of the parabola through both points, as a multiple of the step.
        multiples = linear_gains / (2 * np.maximum(linear_gains - gains, linear_gains / 6))
        multiples = np.where(is_active, np.fmax(multiples, MIN_STEP_REDUCTION), 1)
        fractions = np.minimum(fractions * multiples, 1)
    steps[is_active] = 0
    slopes = modes.slopes - np.matvec(modes.information, steps @ factor.T)
    return modes._replace(z=modes.z + steps, slopes=slopes)


def evaluate_modes(
    likelihood: GroupLikelihood, z: Floats, is_active: np.ndarray | None = None
) -> Modes:
    logliks, residuals, jacobian, _ = likelihood.linearize_groups(z, is_active)
    # Row 0 of the products gives the slopes, and the others the information.
    products = np.concatenate([-residuals[None], jacobian])[:, None] * jacobian
    sums = likelihood.population.sum_by_group(products).transpose(2, 0, 1)
    if not (is_finite := np.isfinite(sums).all(axis=(1, 2))).all():
        sums[~is_finite], logliks[~is_finite] = 0, -np.inf
    return Modes(z, logliks - np.vecdot(z, z) / 2, sums[:, 0], sums[:, 1:])


def search_modes(likelihood: GroupLikelihood, known: list[Modes]) -> list[Modes]:
    """Return `MAX_MODE_COUNT` modes, by descending mass. A group with fewer repeats its first."""
    factor = likelihood.factor
    candidates = known + [
        find_modes(likelihood, SEARCH_TOLERANCE, start)
        for start in _choose_starts(likelihood).transpose(1, 0, 2)
    ]
    stacked = Modes._make(map(np.array, zip(*candidates, strict=True)))
    log_masses = np.array([candidate.compute_log_masses(factor) for candidate in candidates])
    min_log_masses = log_masses.max(axis=0) + MIN_LOG_MASS_RATIO
    groups = np.arange(log_masses.shape[1])
    selected: list[Modes] = []
    for _ in range(MAX_MODE_COUNT):
        indices = log_masses.argmax(axis=0)
        modes = Modes._make(array[indices, groups] for array in stacked)
        if selected:
            modes = modes.replace_groups(log_masses[indices, groups] < min_log_masses, selected[0])
        selected.append(modes)
        offsets = stacked.z - modes.z
        distances = np.vecdot(offsets, np.matvec(modes.compute_precisions(factor), offsets))
        log_masses[distances < MIN_MODE_DISTANCE**2] = -np.inf
    return selected


def _choose_starts(likelihood: GroupLikelihood) -> Floats:
    """Return shape (groups, starts, effects)."""
    group_count, effect_count = likelihood.population.group_count, len(likelihood.factor)
    points = np.random.default_rng(0).normal(0, SCAN_SPREAD, (SCAN_POINT_COUNT, effect_count))
    log_densities = likelihood.compute_logliks(np.tile(points, (group_count, 1, 1)))
    log_densities -= np.vecdot(points, points) / 2
    axes = np.vstack([np.eye(effect_count), -np.eye(effect_count)])
    is_in_half = axes @ points.T > 0
    best_points = points[np.where(is_in_half, log_densities[:, None], -np.inf).argmax(axis=2)]
    return np.concatenate(
        [best_points, np.tile(START_DISTANCE * axes, (group_count, 1, 1))], axis=1
    )


def trace_ridges(likelihood: GroupLikelihood, modes: Modes) -> list[Modes]:
    """Return kernels at the modes under priors that are moved along each axis.

    They lie far out on any ridge of the likelihood, which sampling would miss if it is thin.
    """
    identity = np.eye(len(likelihood.factor))
    return [
        create_kernel(likelihood, find_modes(likelihood, RIDGE_TOLERANCE, modes.z, tilt).z)
        for tilt in START_DISTANCE * np.vstack([identity, -identity])
    ]
