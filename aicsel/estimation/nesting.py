"""Maps the optimum of one model, the donor, into another by the names of the parameters."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from statistics import median

import numpy as np

from aicsel.core.correlation import TAU_NAME, WHITE_NAME
from aicsel.core.dataset import Dataset, Floats
from aicsel.core.formula import evaluate_formula
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.core.parameters import strip_label
from aicsel.core.random_effects import (
    format_correlation_name,
    iter_correlated_pairs,
    list_variance_parameters,
)
from aicsel.core.results import Optimum
from aicsel.estimation.centering import Centering
from aicsel.estimation.centering_rules import center_model
from aicsel.estimation.problem import FitProblem, get_problem

# A new parameter starts at its typical value over this. At 0 its term would vanish, and the other
# parameters of that term would have no gradient.
NEW_PARAMETER_DIVISOR = 100
NEW_PARAMETER_DECADES = 2.0  # the spread of its random start
NESTING_TOLERANCE = 0.005  # on the deviance; above the integration error of a search
IMPLICIT_SIGMA_NAME = "noise.sd"


def embed_estimates(
    problem: FitProblem,
    donor: Model,
    estimates: Mapping[str, float],
    rng: np.random.Generator,
    centering: Centering | None = None,
) -> tuple[list[Floats], list[Floats]]:
    """Return values that may reproduce the donor's fit exactly, and values to search from."""
    transform = problem.full_transform
    donor_values = _map_donor_values(problem, donor, estimates)
    is_fixed_at_zero = (donor_values == 0) & ~np.isin(problem.parameter_names, list(estimates))
    donor_values = _center_values(problem, donor_values, centering)
    is_new = np.isnan(donor_values) | (is_fixed_at_zero & (donor_values == 0))
    fill_values = [transform.typical_values / NEW_PARAMETER_DIVISOR]
    if is_new[problem.searched_indices].any():
        random_values = transform.to_values(transform.draw_point(rng, NEW_PARAMETER_DECADES))
        fill_values += [transform.typical_values, random_values]
    starts = [np.where(is_new, values, donor_values) for values in fill_values]
    return _list_embeddings(problem, donor_values), starts


@np.errstate(all="ignore")
def is_nested_model(
    model: Model, dataset: Dataset, options: SearchOptions, donor: Model, optimum: Optimum
) -> bool:
    """Whether `model` reproduces the donor's `optimum` with its extra parameters disabled."""
    centering = center_model(model, dataset, can_relax=True)
    problem = get_problem(centering.model, dataset, options)
    base_names = set(map(_get_base_name, problem.parameter_names))
    has_donor_parameters = base_names.issuperset(map(_get_base_name, optimum.estimates))
    if not has_donor_parameters or len(optimum.estimates) >= len(problem.parameter_names):
        return False
    donor_values = _map_donor_values(problem, donor, optimum.estimates)
    deviance = optimum.deviance
    if donor.random:  # the error of a rule depends on the number of effects
        donor_problem = get_problem(donor, dataset, options)
        deviance = donor_problem.compute_laplace_deviance(
            donor_problem.to_vector(optimum.estimates)
        )
    return any(
        abs(problem.compute_laplace_deviance(values) - deviance) < NESTING_TOLERANCE
        for values in _list_embeddings(problem, _center_values(problem, donor_values, centering))
    )


def _center_values(problem: FitProblem, values: Floats, centering: Centering | None) -> Floats:
    """Convert original values. A missing one counts as 0 in the others, and stays NaN."""
    if not centering or centering.is_identity:
        return values
    is_missing = np.isnan(values)
    estimates = centering.to_centered(problem.to_estimates(np.where(is_missing, 0, values)))
    centered = problem.to_vector(estimates)
    return np.where(is_missing | np.isinf(centered), np.nan, centered)


def _map_donor_values(problem: FitProblem, donor: Model, estimates: Mapping[str, float]) -> Floats:
    """Return NaN where the donor has no value. `k` fills `k[wt]`; their median fills `k`."""
    estimates_by_base_name = defaultdict(list)
    for name, estimate in estimates.items():
        estimates_by_base_name[_get_base_name(name)].append(estimate)
    medians = {name: median(values) for name, values in estimates_by_base_name.items()}

    # An effect or a correlation that the donor lacks is 0 in it.
    medians = {entry.name: 0.0 for entry in list_variance_parameters(problem.model)} | medians
    for first, second in iter_correlated_pairs(donor):
        name = format_correlation_name(first, second)
        medians[format_correlation_name(second, first)] = medians.get(name, 0.0)

    def get_value(base_name: str, suffix: str) -> float:
        if base_name not in medians and base_name in donor.fixed:
            formula = donor.fixed[base_name]
            return float(evaluate_formula(formula, partial(get_value, suffix=suffix)))
        return estimates.get(base_name + suffix, medians.get(base_name, math.nan))

    values = []
    for name in problem.parameter_names:
        base_name = _get_base_name(name)
        values.append(get_value(base_name, name.removeprefix(base_name)))
    return np.array(values)


def _list_embeddings(problem: FitProblem, donor_values: Floats) -> list[Floats]:
    """Fill missing values with 0, which disables their terms, and with typical values."""
    is_missing, names = np.isnan(donor_values), problem.parameter_names
    # At a repeated time, only a `white` of 1 disables a correlation that the donor lacks.
    missing_names = {name for name, value in zip(names, is_missing, strict=True) if value}
    disabled = np.array(
        [
            name.startswith(WHITE_NAME) and name.replace(WHITE_NAME, TAU_NAME) in missing_names
            for name in names
        ],
        dtype=float,
    )
    fill_values = [disabled, problem.full_transform.typical_values] if missing_names else [disabled]
    return [
        np.clip(np.where(is_missing, fill_value, donor_values), problem.lower, problem.upper)
        for fill_value in fill_values
    ]


def _get_base_name(name: str) -> str:
    return IMPLICIT_SIGMA_NAME if name.startswith(IMPLICIT_SIGMA_NAME) else strip_label(name)
