"""Location parameters: positions along an axis of the data, as c is in t - c or in x < c.

Outside the range of the data such a parameter often has zero gradient, and a start of random
magnitude seldom falls in a range such as 1950 to 2020. So starts are drawn from that range.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from sympy import Expr, Symbol

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.design_cache import cache_by_design
from aicsel.core.formula import TIME, Less, LessEqual, evaluate_formula, iter_subexpressions
from aicsel.core.model import Model, Parameter
from aicsel.core.parameters import strip_label


def select_data_columns(model: Model, dataset: Dataset) -> dict[str, Floats]:
    """Return the time, and the columns of the measurements that `model` uses."""
    names = [column.name for column in model.columns if column.name in dataset.columns]
    return {TIME.name: dataset.time} | {name: dataset.columns[name] for name in names}


def find_location_ranges(model: Model, dataset: Dataset, parameters: Sequence[Parameter]) -> Floats:
    """Return the (minimum, maximum) of the values at which each parameter meets the data.

    The shape is (parameters, 2). The row of a parameter that is not a location is NaN.
    """
    ranges = _find_ranges_by_name(model, dataset)
    rows = [ranges.get(strip_label(parameter.name), (np.nan, np.nan)) for parameter in parameters]
    return np.array(rows).reshape(-1, 2)


@cache_by_design
def _find_ranges_by_name(model: Model, dataset: Dataset) -> dict[str, tuple[float, float]]:
    columns = select_data_columns(model, dataset)
    ranges = {}
    for difference in _iter_differences(model):
        symbols = difference.free_symbols
        non_columns = [symbol for symbol in symbols if symbol.name not in columns]
        if len(non_columns) != 1 or len(symbols) == 1:
            continue
        if (root := _solve_linear(difference, non_columns[0])) is not None:
            locations = evaluate_formula(root, columns)
            locations = locations[np.isfinite(locations)]
            if len(locations):
                ranges[non_columns[0].name] = locations.min(), locations.max()
    return ranges


def _iter_differences(model: Model) -> Iterator[Expr]:
    """Yield the formulas whose zero may define a location: event times, sums and comparisons."""
    for event in model.events.values():
        if event.at is not None:
            yield TIME - event.at
    for formula in iter_subexpressions(*model.iter_formulas()):
        if formula.is_Add and all(len(term.args) <= 2 for term in formula.args):
            yield formula
        elif isinstance(formula, Less | LessEqual):
            yield formula.args[0] - formula.args[1]


def _solve_linear(formula: Expr, symbol: Symbol) -> Expr | None:
    """Solve `formula` = 0 for `symbol`. Return None unless its coefficient is a number."""
    intercept, dependent_term = formula.as_independent(symbol, as_Add=True)
    coefficient, factor = dependent_term.as_coeff_Mul()
    return -intercept / coefficient if factor == symbol else None
