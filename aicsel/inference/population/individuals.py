"""Each individual's effects and parameter values: the modes of their posterior distributions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from aicsel.core.dataset import Dataset, Floats, Integers
from aicsel.core.formula import evaluate_formula, find_symbols
from aicsel.core.model import Model, to_effect_symbol
from aicsel.core.options import SearchOptions
from aicsel.core.parameters import get_natural_sort_key
from aicsel.estimation.problem import get_problem
from aicsel.execution.executor import Task, TaskFailure
from aicsel.model_search.candidate import FittedModel
from aicsel.model_search.fitter import Fitter
from aicsel.simulation.simulator import SimulationError
lazy from aicsel.estimation.mixed.problem import EffectEstimates, MixedProblem


class IndividualValue(NamedTuple):
    group: str
    parameter: str  # with a label, as in `CL[fed]`, if the median has `per` within the individual
    estimate: float  # NaN if a covariate of the median varies within the individual
    effect: float  # on the normal scale
    effect_sd: float  # of the posterior distribution, at the fitted population
    shrinkage: float  # of this effect over all individuals; NaN if its standard deviation is 0


@dataclass(frozen=True, kw_only=True)
class IndividualEstimates:
    dataset: str
    model: str
    column: str
    values: Sequence[IndividualValue]  # by group, then parameter


def compute_individual_estimates(
    fitter: Fitter, fits: Sequence[FittedModel]
) -> list[IndividualEstimates | TaskFailure]:
    """Return one result for each of `fits`, which have random effects."""
    tasks = [
        Task(partial(_estimate_individuals, fitted, fitter.options), fitted.model.fingerprint)
        for fitted in fits
    ]
    return fitter.runner.run_tasks("estimating individuals", tasks)


def get_mixed_problem(fitted: FittedModel, options: SearchOptions) -> MixedProblem:
    problem = get_problem(fitted.model, fitted.dataset, options)
    assert isinstance(problem, MixedProblem)
    return problem


@np.errstate(all="ignore")
def estimate_effects(fitted: FittedModel, options: SearchOptions) -> EffectEstimates:
    """Raises `SimulationError`."""
    problem = get_mixed_problem(fitted, options)
    return problem.estimate_effects(problem.to_vector(fitted.fit.estimates))


def select_modes(effects: EffectEstimates, groups: Sequence[str]) -> Floats:
    """Return the modes of `groups`, with shape (groups, effects)."""
    indices = {group: index for index, group in enumerate(effects.groups)}
    return effects.modes[[indices[group] for group in groups]]


def index_groups(model: Model, dataset: Dataset, groups: Sequence[str]) -> Integers:
    """Return the index into `groups` of each row."""
    indices = {group: index for index, group in enumerate(groups)}
    return np.array([indices[label] for label in dataset.columns.labels[model.group_column]])


def _estimate_individuals(
    fitted: FittedModel, options: SearchOptions
) -> IndividualEstimates | TaskFailure:
    try:
        return tabulate_individuals(fitted, estimate_effects(fitted, options))
    except SimulationError as error:
        return TaskFailure(str(error))


def tabulate_individuals(fitted: FittedModel, effects: EffectEstimates) -> IndividualEstimates:
    values = sorted(
        _iter_individual_values(fitted, effects), key=lambda row: get_natural_sort_key(row.group)
    )
    return IndividualEstimates(
        dataset=fitted.fit.dataset,
        model=fitted.fit.model,
        column=fitted.model.group_column,
        values=values,
    )


def _iter_individual_values(
    fitted: FittedModel, effects: EffectEstimates
) -> Iterator[IndividualValue]:
    model, dataset = fitted.model, fitted.dataset
    group_indices = index_groups(model, dataset, effects.groups)
    for effect_index, (name, effect) in enumerate(model.random.items()):
        symbol, modes = to_effect_symbol(name), effects.modes[:, effect_index]
        values = {
            other.name: _evaluate_symbol(other.name, model, dataset, fitted.fit.estimates)
            for other in find_symbols(effect.median)
        }
        values[symbol.name] = modes[group_indices]
        estimates = evaluate_formula(effect.build_value(symbol), values)
        keys = zip(group_indices.tolist(), _label_rows(name, model, dataset), strict=True)
        estimates_by_key: dict[tuple[int, str], set[float]] = {}
        for key, estimate in zip(keys, estimates.tolist(), strict=True):
            estimates_by_key.setdefault(key, set()).add(estimate)
        for (group_index, parameter), (estimate, *others) in estimates_by_key.items():
            variance = effects.covariances[group_index, effect_index, effect_index]
            yield IndividualValue(
                group=effects.groups[group_index],
                parameter=parameter,
                estimate=np.nan if others else estimate,
                effect=float(modes[group_index]),
                effect_sd=float(np.sqrt(variance)),
                shrinkage=float(effects.shrinkage[effect_index]),
            )


def _label_rows(name: str, model: Model, dataset: Dataset) -> list[str]:
    """Return `name` for each row, with the labels that select its median within an individual."""
    symbols, labels = find_symbols(model.random[name].median), dataset.columns.labels
    columns = {entry.per for entry in model.parameters if entry.per and entry.symbol in symbols}
    columns |= {lookup.column for symbol, lookup in model.lookups.items() if symbol in symbols}
    groups = labels[model.group_column].tolist()
    varying = [
        labels[column].tolist()
        for column in sorted(columns)
        if len(set(zip(groups, labels[column].tolist(), strict=True))) > len(set(groups))
    ]
    return [f"{name}[{', '.join(row)}]" for row in zip(*varying, strict=True)] or [name] * len(
        groups
    )


def _evaluate_symbol(
    name: str, model: Model, dataset: Dataset, estimates: Mapping[str, float]
) -> Floats | float:
    """Return the value of a parameter, a lookup or a column in each row, or NaN if it has none."""
    labels = dataset.columns.labels
    for parameter in model.parameters:
        if parameter.name == name and parameter.per:
            return np.array(
                [estimates.get(f"{name}[{row}]", np.nan) for row in labels[parameter.per]]
            )
    for symbol, lookup in model.lookups.items():
        if symbol.name == name:
            values = {
                label: evaluate_formula(formula, lambda key: estimates.get(key, np.nan))
                for label, formula in lookup.values.items()
            }
            return np.array([values.get(label, np.nan) for label in labels[lookup.column]])
    if name in estimates and name not in model.derived:
        return estimates[name]
    return dataset.columns[name] if name in dataset.columns else np.nan
