"""The marginal log-likelihood of each group, under one rule of integration."""

from dataclasses import dataclass, replace

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.mixed.individuals import GroupLikelihood
from aicsel.estimation.mixed.modes import Anchor, Modes, find_modes, search_modes
from aicsel.estimation.mixed.rules import (
    Nodes,
    build_gaussian_nodes,
    build_mixture_nodes,
    compute_log_sums,
)
from aicsel.estimation.mixed.scoring import PosteriorSample, Score, compute_score
from aicsel.simulation.kernel.arguments import Accuracy

# The noise of a deviance is at most about this, times the number of groups, times the square root
# of the tolerance on their log posteriors: a rule's value hardly depends on its exact center.
MODE_SENSITIVITY = 0.01
MIN_MODE_TOLERANCE, MAX_MODE_TOLERANCE = 1e-7, 2e-3
MIXTURE_MODE_TOLERANCE = 1e-4
DEFAULT_MIN_RTOL = 1e-6  # enough for a search, unless the data have over four digits


@dataclass(frozen=True, kw_only=True, eq=False)
class Rule:
    level: int = 1  # of a Gaussian rule
    stratum_size: int = 0  # if positive, the rule is a mixture with a component for each anchor
    anchors: tuple[Anchor, ...] = ()  # without any, the mode is searched from the median
    has_local_modes: bool = False  # whether that search can miss the highest mode
    resolution: float = 1e-3  # of the deviance
    min_rtol: float = DEFAULT_MIN_RTOL  # the simulations need no tighter tolerance

    def relax_accuracy(self, accuracy: Accuracy) -> Accuracy:
        return replace(accuracy, rtol=max(accuracy.rtol, self.min_rtol), sensitivity_weight=0)

    def find_modes(self, likelihood: GroupLikelihood) -> list[Modes]:
        """Return the mode of the first anchor, then the other components of a mixture."""
        sensitivity = MODE_SENSITIVITY * likelihood.population.group_count
        tolerance = (self.resolution / sensitivity) ** 2
        if self.stratum_size:  # its value depends still less on the modes
            tolerance = MIXTURE_MODE_TOLERANCE
        tolerance = min(max(tolerance, MIN_MODE_TOLERANCE), MAX_MODE_TOLERANCE)
        if not self.anchors:
            modes = find_modes(likelihood, tolerance)
            if self.has_local_modes:
                modes = find_modes(likelihood, tolerance, search_modes(likelihood, [modes])[0].z)
            return [modes]
        start = self.anchors[0].predict_modes(likelihood)
        modes = find_modes(likelihood, tolerance, start)
        # What the anchors do not predict, such as the effect of a common parameter, moves them all.
        return [modes] + [
            anchor.modes._replace(z=anchor.predict_modes(likelihood) + (modes.z - start))
            for anchor in (self.anchors[1:] if self.stratum_size else ())
        ]

    def build_nodes(self, modes: list[Modes], factor: Floats) -> Nodes:
        if not self.stratum_size:
            return build_gaussian_nodes(modes[0], factor, self.level)
        nodes, log_normalizers = build_mixture_nodes(modes, factor, slice(self.stratum_size))
        return Nodes(nodes.z, nodes.log_weights - log_normalizers[:, None])


def integrate_groups(likelihood: GroupLikelihood, nodes: Nodes) -> Floats:
    return compute_log_sums(likelihood.compute_logliks(nodes.z) + nodes.log_weights)


def compute_loglik(likelihood: GroupLikelihood, rule: Rule) -> float:
    """Return -inf if the model is undefined for some group. The link's Jacobian is left out."""
    modes = rule.find_modes(likelihood)
    if not np.isfinite(modes[0].log_densities).all():
        return -np.inf
    return float(integrate_groups(likelihood, rule.build_nodes(modes, likelihood.factor)).sum())


def differentiate_loglik(
    likelihood: GroupLikelihood, rule: Rule, neighbors: Floats, steps: Floats
) -> tuple[float, Score, Modes] | None:
    """Return `compute_loglik`, `compute_score` and the first modes, or None if undefined."""
    modes = rule.find_modes(likelihood)
    if not np.isfinite(modes[0].log_densities).all():
        return None
    nodes = rule.build_nodes(modes, likelihood.factor)
    log_terms, slopes = likelihood.compute_slopes(nodes.z)
    log_terms += nodes.log_weights
    logliks = compute_log_sums(log_terms)
    sample = PosteriorSample(nodes.z, np.exp(log_terms - logliks[:, None]), slopes)
    try:
        score = compute_score(likelihood, modes[0], sample, neighbors, steps)
    except np.linalg.LinAlgError:  # the information has overflowed
        return None
    is_defined = np.isfinite(score.gradient).all() and np.isfinite(score.information).all()
    return (float(logliks.sum()), score, modes[0]) if is_defined else None
