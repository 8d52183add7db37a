"""Partial evaluation of a model's formulas from columns alone, before any parameter is known."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray
from sympy import Expr, Symbol

from aicsel.core.dataset import Columns, Floats
from aicsel.core.errors import InputError, Location
from aicsel.core.formula import (
    TIME,
    If,
    evaluate_formula,
    find_symbols,
    parse_label_test,
)
from aicsel.core.lookups import evaluate_lookup
from aicsel.core.model import Model
from aicsel.core.reduction import (
    DependencyGraph,
    build_dependency_graph,
    find_at_calls,
    find_reachable_symbols,
)
from aicsel.io.spec.data.stacked_table import MISSING_LABELS

type RowMask = NDArray[np.bool_]


@dataclass(frozen=True)
class PartialEvaluator:
    """Evaluates formulas on rows: measurements, or occurrences of an event.

    Arrays and masks have shape (row_count,).
    """

    model: Model
    columns: Columns
    row_count: int
    locate_row: Callable[[int], Location]

    @cached_property
    def label_columns(self) -> dict[Symbol, str]:
        """The label column of each lookup, random effect and parameter with `per`."""
        parameters = self.model.parameters
        columns = {parameter.symbol: parameter.per for parameter in parameters if parameter.per}
        columns |= dict.fromkeys(self.model.effect_symbols, self.model.group_column)
        return columns | {symbol: lookup.column for symbol, lookup in self.model.lookups.items()}

    def evaluate_formula(self, formula: Expr | None) -> Floats | None:
        """Return the value in each row, or None if `formula` is None or depends on the fit."""
        if formula is None:
            return None
        values = {symbol.name: self._evaluate_symbol(symbol) for symbol in find_symbols(formula)}
        if any(value is None for value in values.values()) or find_at_calls(formula):
            return None
        return np.broadcast_to(evaluate_formula(formula, values), self.row_count)

    def evaluate_or_nan(self, formula: Expr | None) -> Floats:
        """As `evaluate_formula`, with NaN in place of None. Comparisons with NaN are false."""
        values = self.evaluate_formula(formula)
        return np.full(self.row_count, np.nan) if values is None else values

    def reject_rows(self, is_invalid: RowMask, message: str, hint: str = "") -> None:
        """Raise `InputError` at the first invalid row, if there is one."""
        if is_invalid.any():
            raise InputError(message, self.locate_row(int(is_invalid.argmax())), hint)

    def check_values_present(
        self,
        formulas: Iterable[Expr],
        rows: RowMask,
        hint: str = "",
        symbols: Iterable[Symbol] | None = None,
    ) -> None:
        """Reject an empty cell or an unlisted label that `formulas` need in one of `rows`.

        `symbols` restricts the check; the default is all that the formulas depend on.
        """
        formulas = list(formulas)
        if symbols is None:
            symbols = find_reachable_symbols(formulas, self._graph)
        for symbol in sorted(symbols, key=lambda symbol: symbol.name):
            is_missing = rows & self.find_missing_rows(symbol)
            if not is_missing.any():
                continue
            memo: dict[Expr, RowMask] = {symbol: np.array(True)}
            uses = (self._find_dependent_rows(formula, memo) for formula in formulas)
            is_missing &= reduce(np.logical_or, uses)
            column = self.label_columns.get(symbol, symbol.name)
            if symbol in self.model.lookups:
                label = self.columns.labels[column][is_missing.argmax()]
                message = f"`{symbol}` has no value where `{column}` is `{label}`"
                self.reject_rows(is_missing, message, "list the label in `values`, spelled as here")
            message = f"`{column}` is empty here, but model `{self.model.name}` needs it"
            self.reject_rows(is_missing, message, hint)

    def find_missing_rows(self, symbol: Symbol) -> RowMask:
        column = self.label_columns.get(symbol, "")
        if column in self.columns.labels:
            labels = self.columns.labels[column]
            if symbol in self.model.lookups:
                return ~np.isin(labels, list(self.model.lookups[symbol].values))
            return np.isin(labels, MISSING_LABELS)
        if self._is_column(symbol) and not parse_label_test(symbol.name):
            return np.isnan(self.columns[symbol.name])
        return np.zeros(self.row_count, dtype=bool)

    def has_column(self, symbol: Symbol) -> bool:
        """Whether the column that `symbol` reads is present."""
        column = self.label_columns.get(symbol)
        return column in self.columns.labels if column else symbol.name in self.columns

    def _is_column(self, symbol: Symbol) -> bool:
        return (symbol in self.model.columns or symbol == TIME) and symbol.name in self.columns

    def _evaluate_symbol(self, symbol: Symbol) -> Floats | None:
        lookup = self.model.lookups.get(symbol)
        if lookup and lookup.column in self.columns.labels:
            if not all(value.is_number for value in lookup.values.values()):
                return None
            return evaluate_lookup(lookup, self.columns)
        return self.columns[symbol.name] if self._is_column(symbol) else None

    @cached_property
    def _graph(self) -> DependencyGraph:
        """The instantaneous dependencies, with lookups as leaves."""
        graph = build_dependency_graph(self.model, include_dynamics=False)
        return {symbol: graph[symbol] for symbol in graph if symbol not in self.model.lookups}

    def _find_dependent_rows(self, formula: Expr, memo: dict[Expr, RowMask]) -> RowMask:
        """Return the rows in which `formula` uses the symbol that `memo` initially maps to True.

        A branch of `if` counts only in the rows where it is taken, if the test can be evaluated.
        """
        if formula not in memo:
            memo[formula] = np.array(False)  # breaks the cycle of an unknown with its residual
            children = self._graph.get(formula, formula.args)
            masks = [self._find_dependent_rows(child, memo) for child in children]
            test = self.evaluate_formula(formula.args[0]) if isinstance(formula, If) else None
            if test is not None:
                masks = [masks[0], np.where(test != 0, masks[1], masks[2])]
            memo[formula] = reduce(np.logical_or, masks, np.array(False))
        return memo[formula]
