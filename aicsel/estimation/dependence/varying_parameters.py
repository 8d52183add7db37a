"""Which parameters of a pooled fit differ among groups of measurements: a suggestion for `random`.

The model is linearized at the pooled fit, and effects are added one at a time to the resulting
linear mixed model. Each step needs only each group's cross-products of residuals and derivatives.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Dataset, Floats, Integers, Labels
from aicsel.core.dependence import RandomSuggestion
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.core.parameters import find_dynamic_symbols, strip_label
from aicsel.core.random_effects import MIN_INDIVIDUALS
from aicsel.core.results import Fit
from aicsel.estimation.problem import FitProblem, get_problem
from aicsel.estimation.uncertainty import compute_compact_information_root
from aicsel.simulation.simulator import SimulationError

_MIN_GAIN = 12  # in deviance; an effect that does not exist gains this once in 4,000 tests
# In standard deviations. Outliers and unequal noise raise the gain, but not this statistic.
_MIN_AGREEMENT = 3
_MAX_STEPS = 12  # an effect is chosen again when later ones have lowered the noise
_MIN_STEP_GAIN = 1
_MAX_CROSS_PRODUCTS = 5_000_000  # of all the groups; bounds the memory
# The variances tried for an effect, over that of the estimate from an average group.
_VARIANCE_RATIOS = np.geomspace(0.03, 1e5, 40)


class EffectSelection(NamedTuple):
    gain: float  # in deviance
    indices: list[int]


@np.errstate(all="ignore")
def suggest_random_effects(
    model: Model, dataset: Dataset, options: SearchOptions, fit: Fit
) -> RandomSuggestion | None:
    """Return the column and the parameters that explain most, or None if none clearly does."""
    labels_by_column = dict(_iter_grouping_columns(model, dataset))
    if not labels_by_column or all(parameter.is_implicit for parameter in model.parameters):
        return None
    problem = get_problem(model, dataset, options)
    try:
        names, derivatives, residuals = _linearize_fit(problem, problem.to_vector(fit.estimates))
    except SimulationError:
        return None
    per_columns = {parameter.name: parameter.per for parameter in model.parameters}
    dynamic_names = {symbol.name for symbol in find_dynamic_symbols(model)}
    best_gain, suggestion = 0.0, None
    for column, labels in labels_by_column.items():
        groups, group_indices = np.unique(labels, return_inverse=True)
        if len(groups) * len(names) ** 2 > _MAX_CROSS_PRODUCTS:
            continue
        is_allowed = np.array([per_columns[name] != column for name in names], dtype=bool)
        selection = select_effects(derivatives * is_allowed, residuals, group_indices)
        if selection.gain > best_gain:
            chosen = tuple(names[index] for index in sorted(selection.indices))
            pair_count = len(set(zip(dataset.experiment.tolist(), labels.tolist(), strict=True)))
            splits_experiments = pair_count > len(np.unique(dataset.experiment))
            best_gain = selection.gain
            suggestion = RandomSuggestion(
                column=column,
                parameters=chosen,
                needs_experiments=splits_experiments and not dynamic_names.isdisjoint(chosen),
            )
    return suggestion


def _linearize_fit(problem: FitProblem, values: Floats) -> tuple[list[str], Floats, Floats]:
    """Return the declared parameters, the standardized derivatives by their effects, and residuals.

    A censored measurement has zeros.
    """
    prediction = problem.simulator.predict_measurements(values)
    root = compute_compact_information_root(problem, values)[: len(problem.dataset)]
    base_names = np.array(list(map(strip_label, problem.parameter_names)))
    names = [entry.name for entry in problem.model.parameters if not entry.is_implicit]
    factors = np.where(problem.lower >= 0, values, 1)  # the default distribution is lognormal
    derivatives = root @ (factors[:, None] * (base_names[:, None] == np.array(names)))
    is_measured = problem.dataset.censored == 0
    residuals = np.nan_to_num(problem.standardize_residuals(prediction))
    return names, derivatives * is_measured[:, None], residuals * is_measured


def _iter_grouping_columns(model: Model, dataset: Dataset) -> Iterator[tuple[str, Labels]]:
    """A column in the formulas, such as a dose, or that follows time, labels no individuals."""
    predictors = {symbol.name for symbol in model.columns}
    time_count = len(np.unique(dataset.time))
    for column, labels in {**dataset.columns.labels, **dataset.unused_labels.labels}.items():
        count = len(np.unique(labels))
        is_time = len(set(zip(labels.tolist(), dataset.time.tolist(), strict=True))) == count
        is_complete = not np.isin(labels, ("", "NA")).any()
        is_predictor = column in predictors or (is_time and time_count > 1)
        if count >= MIN_INDIVIDUALS and is_complete and not is_predictor:
            yield column, labels


def select_effects(
    derivatives: Floats, residuals: Floats, group_indices: Integers
) -> EffectSelection:
    """`derivatives` has shape (measurements, parameters). The noise variance is profiled out."""
    order = np.argsort(group_indices, kind="stable")
    blocks = np.split(
        np.column_stack([derivatives, residuals])[order], np.cumsum(np.bincount(group_indices))[:-1]
    )
    # Shape (groups, parameters + 1, parameters + 1), weighted by the inverse covariance so far.
    products = np.array([block.T @ block for block in blocks])
    is_candidate = _compute_agreement(blocks).max(initial=0) > _MIN_AGREEMENT
    total_gain = 0.0
    indices: list[int] = []
    for _ in range(_MAX_STEPS if is_candidate else 0):
        information = np.diagonal(products, axis1=1, axis2=2)[:, :-1]
        variances = _VARIANCE_RATIOS[:, None, None] / information.mean(axis=0)
        inflations = 1 + variances * information  # (ratios, groups, parameters)
        explained = (variances * products[:, -1, :-1] ** 2 / inflations).sum(axis=1)
        gains = -len(residuals) * np.log1p(-explained / products[:, -1, -1].sum())
        gains = np.nan_to_num(gains - np.log(inflations).sum(axis=1), posinf=0)
        thresholds = np.where(np.isin(range(gains.shape[1]), indices), _MIN_STEP_GAIN, _MIN_GAIN)
        gains[gains < thresholds] = 0
        ratio_index, index = map(int, np.unravel_index(gains.argmax(), gains.shape))
        if not gains[ratio_index, index]:
            break
        total_gain += float(gains[ratio_index, index])
        indices += [index] * (index not in indices)
        weights = variances[ratio_index, 0, index] / inflations[ratio_index, :, index]
        column = products[:, index]
        products = products - weights[:, None, None] * column[:, :, None] * column[:, None, :]
    return EffectSelection(total_gain, indices)


def _compute_agreement(blocks: list[Floats]) -> Floats:
    """Standardize the sum, over pairs in one group, of the products of each parameter's scores.

    This is the score test of Lin (1997), Biometrika 84, 309, without the squared terms.
    """
    total = variance = np.zeros(blocks[0].shape[1] - 1)
    for block in blocks:
        scores = block[:, :-1] * block[:, -1:]
        squares = np.sum(scores**2, axis=0)
        total = total + scores.sum(axis=0) ** 2 - squares
        variance = variance + 2 * (squares**2 - np.sum(scores**4, axis=0))
    return np.nan_to_num(total / np.sqrt(variance), posinf=0)
