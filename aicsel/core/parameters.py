"""The parameters that a model estimates from one dataset."""

import re
from dataclasses import replace

import numpy as np
from sympy import Expr, Symbol

from aicsel.core.dataset import Dataset
from aicsel.core.formula import find_symbols
from aicsel.core.model import Model, Parameter
from aicsel.core.random_effects import list_variance_parameters

# Natural sorting pads each run of digits to this width, which fits any 64-bit integer.
_SORT_DIGIT_COUNT = 20


def list_estimated_parameters(model: Model, dataset: Dataset) -> tuple[Parameter, ...]:
    """Return the parameters that some measurement depends on.

    A parameter with `per` is expanded to one `name[label]` for each label of those measurements.
    The standard deviations and correlations of random effects come last.
    """
    row_masks = _compute_dependency_masks(model, dataset)

    def list_labels(symbol: Symbol, column: str) -> list[str]:
        labels = np.unique(dataset.columns.labels[column][row_masks[symbol]]).tolist()
        return sorted(labels, key=get_natural_sort_key)

    lookup_values = {
        lookup.values.get(label)
        for symbol, lookup in model.lookups.items()
        if symbol in row_masks
        for label in list_labels(symbol, lookup.column)
    }
    parameters: list[Parameter] = []
    for parameter in model.parameters:
        if parameter.per and parameter.symbol in row_masks:
            parameters += [
                replace(parameter, name=f"{parameter.name}[{label}]", per=None)
                for label in list_labels(parameter.symbol, parameter.per)
            ]
        elif parameter.symbol in row_masks or parameter.symbol in lookup_values:
            parameters.append(parameter)
    return (*parameters, *list_variance_parameters(model))


def list_groups(model: Model, dataset: Dataset) -> list[str]:
    """Return the labels of the individuals in natural order; none without random effects."""
    labels = np.unique(dataset.columns.labels[model.group_column]).tolist() if model.random else []
    return sorted(labels, key=get_natural_sort_key)


def _compute_dependency_masks(model: Model, dataset: Dataset) -> dict[Symbol, np.ndarray]:
    """Map each symbol to a Boolean mask, shape (n_measurements,), of the rows that depend on it."""
    row_masks: dict[Symbol, np.ndarray] = {}
    dynamic_symbols = find_dynamic_symbols(model)
    for name, observable in model.observables.items():
        mask = dataset.observable == name
        symbols = find_dependencies(model, observable.formula, *observable.noise.formulas)
        if not symbols.isdisjoint([*model.odes, *model.discrete_states]):
            symbols |= dynamic_symbols
        if mask.any():
            row_masks |= {symbol: mask | row_masks.get(symbol, False) for symbol in symbols}
    return row_masks


def strip_label(name: str) -> str:
    """Return `k` for `k[wt]`."""
    return name.partition("[")[0]


def get_natural_sort_key(label: str) -> str:
    """Return a key that sorts `gel2` before `gel10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_SORT_DIGIT_COUNT), label)


def find_dynamic_symbols(model: Model) -> set[Symbol]:
    """Return every symbol that the simulation depends on."""
    event_formulas = [
        formula for event in model.events.values() for formula in event.iter_formulas()
    ]
    return find_dependencies(
        model, *model.odes.values(), *model.initial.values(), model.start, *event_formulas
    )


def find_dependencies(model: Model, *formulas: Expr) -> set[Symbol]:
    """Return the symbols in `formulas`, and transitively those in their unknowns and inputs."""
    dependencies: set[Symbol] = set()
    while new_symbols := find_symbols(*formulas) - dependencies:
        dependencies |= new_symbols
        unknowns = [model.unknowns[symbol] for symbol in new_symbols if symbol in model.unknowns]
        inputs = [model.inputs[symbol].formula for symbol in new_symbols if symbol in model.inputs]
        formulas = (
            *(unknown.residual for unknown in unknowns),
            *(bound for unknown in unknowns for bound in (unknown.lower, unknown.upper)),
            *(formula for formula in inputs if formula is not None),
        )
    return dependencies
