"""The cheapest rule whose maximum is that of the accurate marginal likelihood."""

from dataclasses import dataclass, field, replace

import numpy as np

from aicsel.estimation.mixed.individuals import GroupLikelihood
from aicsel.estimation.mixed.integration import Rule, integrate_groups
from aicsel.estimation.mixed.modes import Modes, create_anchor
from aicsel.estimation.mixed.rules import count_strata
from aicsel.estimation.mixed.sampling import integrate_accurately
from aicsel.simulation.simulator import REPORT_ACCURACY

# The rules that a search may use, by ascending cost: (level, stratum size).
MIN_STRATUM_SIZE = 16
SEARCH_RULES = ((1, 0), (2, 0), (3, 0), *((1, MIN_STRATUM_SIZE * factor) for factor in (1, 4)))
MAX_SEARCH_PREDICTIONS = 3e6  # nodes times measurements, in one evaluation
# A rule's error in a group changes by about this multiple of itself over the range of parameters
# that one group allows. That gives the loglik that is lost by maximizing the rule.
ERROR_SLOPE_RATIO = 2
MAX_LOSS = 0.002  # it moves the estimates by 0.06 standard errors
# A search resolves a tenth of the loss, within these limits on the deviance.
MIN_RESOLUTION, MAX_RESOLUTION = 1e-7, 1e-4
MIXTURE_RESOLUTION = 3e-3  # its gradient is not quite that of its value

# The simulations use the loosest of these that changes the groups' logliks by less than the limit.
RTOLS = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
MAX_SIMULATION_ERROR = 1e-3  # for any group


@dataclass(frozen=True, kw_only=True, eq=False)
class Calibration:
    rule: Rule = field(default_factory=Rule)
    correction: float = 0.0  # the accurate loglik minus that of `rule`
    sampling_error: float | None = None  # its standard error; None if all of it is by quadrature
    loss: float = 0.0  # an estimate of how far the loglik at the rule's maximum is below its own


def calibrate_rule(likelihood: GroupLikelihood, modes: list[Modes]) -> Calibration:
    """`modes` are those of `search_modes`."""
    likelihood, simulation_bias = _relax_simulations(likelihood, modes[0])
    logliks, variances, components = integrate_accurately(likelihood, modes)
    anchors = tuple(create_anchor(likelihood, each) for each in components)
    row_count = len(likelihood.population.simulator.group_indices)
    calibrations: list[Calibration] = []
    for level, stratum_size in SEARCH_RULES:
        rule = Rule(
            level=level,
            stratum_size=stratum_size,
            anchors=anchors,
            resolution=MAX_RESOLUTION,
            min_rtol=likelihood.accuracy.rtol,
        )
        if count_strata(len(anchors)) * stratum_size * row_count > MAX_SEARCH_PREDICTIONS:
            break
        nodes = rule.build_nodes(rule.find_modes(likelihood), likelihood.factor)
        if calibrations and nodes.z.shape[1] * row_count > MAX_SEARCH_PREDICTIONS:
            continue
        errors = logliks - integrate_groups(likelihood, nodes)
        # Errors add up in the gradient if they have one sign, and else add to its variance.
        squares = errors.sum() ** 2 + len(likelihood.values) * (errors @ errors - variances.sum())
        calibrations.append(
            Calibration(
                rule=rule,
                correction=float(errors.sum()) - simulation_bias,
                sampling_error=float(np.sqrt(variances.sum())) or None,
                loss=float(np.nan_to_num(ERROR_SLOPE_RATIO**2 * squares / 2 / len(errors), nan=1)),
            )
        )
        if calibrations[-1].loss < MAX_LOSS:
            break
    best = min(calibrations, key=lambda calibration: calibration.loss)
    resolution = min(max(best.loss / 10, MIN_RESOLUTION), MAX_RESOLUTION)
    if best.rule.stratum_size:
        resolution = MIXTURE_RESOLUTION
    return replace(best, rule=replace(best.rule, resolution=resolution))


def _relax_simulations(likelihood: GroupLikelihood, modes: Modes) -> tuple[GroupLikelihood, float]:
    """Return the likelihood at the loosest adequate tolerance, and its bias at the modes."""
    nodes = modes.z[:, None]
    expected = likelihood.with_accuracy(REPORT_ACCURACY).compute_logliks(nodes)
    for rtol in RTOLS:
        relaxed = likelihood.with_accuracy(replace(likelihood.accuracy, rtol=rtol))
        errors = relaxed.compute_logliks(nodes) - expected
        if np.abs(errors).max() < MAX_SIMULATION_ERROR:
            break
    return relaxed, float(errors.sum())
