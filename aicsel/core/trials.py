"""The number of binomial trials behind each measurement."""

import numpy as np
from sympy import Symbol

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.formula import TIME, evaluate_formula, find_symbols
from aicsel.core.lookups import evaluate_lookup
from aicsel.core.model import Model


def evaluate_trials(model: Model, dataset: Dataset) -> Floats:
    """Return the trials that `model` states for each row, and 1 where the family has none."""
    trials = np.ones(len(dataset))
    for name, observable in model.observables.items():
        if not observable.noise.family.has_trials:
            continue
        formula, rows = observable.noise.trials, dataset.observable == name
        if rows.any():
            symbols = find_symbols(formula)
            values = {symbol.name: _read_symbol(symbol, model, dataset) for symbol in symbols}
            trials = np.where(rows, evaluate_formula(formula, values), trials)
    return trials


def _read_symbol(symbol: Symbol, model: Model, dataset: Dataset) -> Floats:
    if lookup := model.lookups.get(symbol):
        return evaluate_lookup(lookup, dataset.columns)
    return dataset.time if symbol == TIME else dataset.columns[symbol.name]
