"""Local sensitivities of the observables at a fit, and pairs of strongly correlated estimates.

The measure is the root mean square of Brun, Reichert & Künsch (2001), Water Resources Research 37,
1015.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import partial

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.options import SearchOptions
from aicsel.core.random_effects import list_variance_parameters
from aicsel.estimation.problem import get_problem
from aicsel.estimation.sparse_algebra import compute_norms
from aicsel.estimation.uncertainty import (
    compute_covariance,
    compute_information_root,
)
from aicsel.execution.executor import Task, TaskFailure
from aicsel.model_search.fitter import Fitter
from aicsel.model_search.stages import FittedModel
from aicsel.simulation.simulator import SimulationError

CORRELATION_THRESHOLD = 0.95  # either estimate then explains 90% of the other's variance
# Relative sizes below this are within the error of a finite-difference Jacobian.
_ZERO_TOLERANCE = 1e-3
_MAX_ROUNDING_LOGLIK_ERROR = 0.1  # a larger change means that the curve has visibly moved


class Direction(StrEnum):
    """How an observable changes, over its measurements, as a parameter increases."""

    NONE = ""
    UP = auto()
    DOWN = auto()
    BOTH = auto()


@dataclass(frozen=True, kw_only=True)
class ParameterEffect:
    """The root mean square of θ ∂y/∂θ over the measurements of one observable y, in two units."""

    observable: str
    parameter: str
    sensitivity: float  # over the RMS of y: 1 means that 1% more of θ changes y by 1%
    in_noise: float  # in standard deviations of the noise
    direction: Direction


@dataclass(frozen=True, kw_only=True)
class CorrelatedPair:
    parameters: tuple[str, str]
    correlation: float  # of the estimates
    is_exact: bool  # whether some change in both, and perhaps in others, alters no prediction


@dataclass(frozen=True, kw_only=True)
class ModelSensitivities:
    dataset: str
    model: str
    effects: Sequence[ParameterEffect]  # the largest first
    pairs: Sequence[CorrelatedPair]  # the most strongly correlated first
    zero_parameters: Sequence[str]  # estimated as 0, so that a relative change is undefined
    has_random_effects: bool = False  # if so, `effects` are those on the typical individual


def compute_sensitivities(
    fitter: Fitter, fits: Sequence[FittedModel]
) -> list[ModelSensitivities | TaskFailure]:
    """Return one result for each of `fits`."""
    tasks = [
        Task(partial(_differentiate_fit, fitted, fitter.options), fitted.model.fingerprint)
        for fitted in fits
    ]
    return fitter.runner.run_tasks("differentiating", tasks)


@np.errstate(all="ignore")
def _differentiate_fit(
    fitted: FittedModel, options: SearchOptions
) -> ModelSensitivities | TaskFailure:
    problem = get_problem(fitted.model, fitted.dataset, options)
    names, values = problem.parameter_names, problem.to_vector(fitted.fit.estimates)
    try:
        prediction = problem.simulator.predict_measurements(values)
        jacobian = problem.simulator.compute_jacobian(values)
        information_root = compute_information_root(problem, values)
    except SimulationError as error:
        return TaskFailure(str(error))
    loglik_error = abs(problem.compute_loglik(prediction) - (fitted.fit.loglik or 0))
    if fitted.fit.centered_estimates and not loglik_error < _MAX_ROUNDING_LOGLIK_ERROR:
        return TaskFailure(
            "the data are so far from 0 that its estimates, rounded to floats, do not reproduce "
            "the fit; subtract the offset in its formulas, as in `b*(year - 2011)`"
        )
    is_noise_parameter = jacobian.scale.any(axis=0) & ~jacobian.mean.any(axis=0)
    is_noise_parameter |= np.array(
        [parameter.is_implicit for parameter in problem.parameters], bool
    )
    variance_names = [parameter.name for parameter in list_variance_parameters(fitted.model)]
    indices = np.flatnonzero(~is_noise_parameter & ~np.isin(names, variance_names))
    # With random effects, the rows of `information_root` are not the measurements.
    whitened_jacobian = problem.bind_likelihood(prediction).compute_information_root(
        prediction.mean, prediction.scale, jacobian.mean, jacobian.scale
    )
    effects = []
    for observable in problem.simulator.formulas:
        rows = np.flatnonzero(fitted.dataset.observable == observable)
        magnitude = _compute_rms(prediction.mean[rows]) or 1
        effects += [
            ParameterEffect(
                observable=observable,
                parameter=names[index],
                sensitivity=_compute_rms(values[index] * jacobian.mean[rows, index]) / magnitude,
                in_noise=_compute_rms(values[index] * whitened_jacobian[rows, index]),
                direction=_classify_direction(jacobian.mean[rows, index]),
            )
            for index in indices
        ]
    covariance = compute_covariance(problem, information_root)
    null_space = covariance.null_space / covariance.scales[:, None]
    return ModelSensitivities(
        dataset=fitted.fit.dataset,
        model=fitted.fit.model,
        effects=sorted(effects, key=lambda effect: -effect.sensitivity),
        pairs=_find_correlated_pairs(names, covariance.root, null_space),
        zero_parameters=[names[index] for index in indices if values[index] == 0],
        has_random_effects=bool(fitted.model.random),
    )


def _compute_rms(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _classify_direction(derivatives: Floats) -> Direction:
    threshold = _ZERO_TOLERANCE * np.abs(derivatives).max()
    has_decrease = (derivatives < -threshold).any()
    if (derivatives > threshold).any():
        return Direction.BOTH if has_decrease else Direction.UP
    return Direction.DOWN if has_decrease else Direction.NONE


def _find_correlated_pairs(
    names: Sequence[str], covariance_root: Floats, null_space: Floats
) -> list[CorrelatedPair]:
    """Both matrices have one row per parameter.

    The variance along `null_space` is infinite, so it alone determines the correlations of the
    parameters that it involves.
    """
    is_undetermined = (compute_norms(null_space, axis=1) > _ZERO_TOLERANCE)[:, None]
    factors = np.hstack([covariance_root * ~is_undetermined, null_space * is_undetermined])
    factors /= compute_norms(factors, axis=1)[:, None] + np.finfo(float).tiny
    correlations = (factors @ factors.T).clip(-1, 1)
    thresholds = np.where(is_undetermined, _ZERO_TOLERANCE, CORRELATION_THRESHOLD)
    pairs = [
        CorrelatedPair(
            parameters=(names[row], names[column]),
            correlation=float(correlations[row, column]),
            is_exact=bool(is_undetermined[row, 0]),
        )
        for row, column in np.argwhere(np.triu(np.abs(correlations) >= thresholds, 1)).tolist()
    ]
    return sorted(pairs, key=lambda pair: (not pair.is_exact, -abs(pair.correlation)))
