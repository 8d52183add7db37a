"""The value table that compiled functions read and write. A slot is an index into it."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Self, cast

import numpy as np
from sympy import Expr, Symbol

from aicsel.core.dataset import Columns, Dataset, Floats, Integers
from aicsel.core.formula import TIME, evaluate_formula, to_float
from aicsel.core.model import Model, Parameter


@dataclass(frozen=True)
class Rows:
    """The contexts in which a formula is evaluated. Every array has shape (rows,)."""

    entries: Integers  # indices into the dataset
    columns: Columns = field(default_factory=Columns)  # these shadow the dataset's columns
    slot_indices: Mapping[Hashable, Integers] = field(default_factory=dict)  # these shadow both

    def __len__(self) -> int:
        return len(self.entries)


class ValueTable:
    """Allocates slots: first the estimated parameters, then constants and results on demand."""

    def __init__(self, model: Model, dataset: Dataset, parameters: Sequence[Parameter]) -> None:
        self.model, self.dataset = model, dataset
        self.parameter_count = len(parameters)
        self.entries: list[float] = [np.nan] * len(parameters)  # NaN unless the slot is a constant
        self._parameter_slots = {parameter.name: i for i, parameter in enumerate(parameters)}
        self._group_columns = {parameter.name: parameter.per for parameter in model.parameters}
        self._constant_slots: dict[int, int] = {}  # by bit pattern, so that NaN is a usable key

    def copy(self) -> Self:
        table = copy(self)
        table.entries, table._constant_slots = self.entries.copy(), self._constant_slots.copy()
        return table

    def reserve_slots(self, count: int) -> int:
        """Allocate `count` consecutive slots for results, and return the first."""
        first_slot = len(self.entries)
        self.entries += [np.nan] * count
        return first_slot

    def add_constants(self, numbers: Floats | Sequence[float]) -> Integers:
        """Return the slot of each number. Equal numbers share a slot, so slots can be compared."""
        bits = np.array(numbers, dtype=float).view(np.int64)
        distinct_bits, inverse = np.unique(bits, return_inverse=True)
        keys = distinct_bits.tolist()
        for key, value in zip(keys, distinct_bits.view(float).tolist(), strict=True):
            if key not in self._constant_slots:
                self._constant_slots[key] = len(self.entries)
                self.entries.append(value)
        return np.array([self._constant_slots[key] for key in keys], dtype=np.int64)[inverse]

    def locate_slots(self, keys: Sequence[Hashable], rows: Rows) -> Integers:
        """Return the slot of each symbol, number or probe in `keys`, with shape (rows, keys)."""
        slots = np.empty((len(rows), len(keys)), dtype=np.int64)
        for column, key in enumerate(keys):
            if key in rows.slot_indices:
                slots[:, column] = rows.slot_indices[key]
            elif isinstance(key, Symbol):
                slots[:, column] = self._locate_symbol(key, rows)
            else:
                slots[:, column] = self.add_constants([cast(float, key)])
        return slots

    def evaluate_constant(self, formula: Expr, rows: Rows) -> Floats:
        """Evaluate `formula` on each row. The result is NaN where it depends on a parameter."""
        symbols = sorted(formula.free_symbols, key=str)
        slots = self.locate_slots(symbols, rows)
        arguments = np.array(self.entries)[slots]
        values = evaluate_formula(
            formula, {symbol.name: arguments[:, i] for i, symbol in enumerate(symbols)}
        )
        return np.where((slots < self.parameter_count).any(axis=1), np.nan, values)

    def _locate_symbol(self, symbol: Symbol, rows: Rows) -> Integers | int:
        name, dataset = symbol.name, self.dataset
        if name in self._group_columns:  # a parameter
            if not (group_column := self._group_columns[name]):
                return self._locate_value(symbol)
            labels, inverse = self._find_distinct_labels(group_column, rows)
            values = [Symbol(f"{name}[{label}]") for label in labels]
        elif lookup := self.model.lookups.get(symbol):
            labels, inverse = self._find_distinct_labels(lookup.column, rows)
            values = [lookup.values.get(label) for label in labels]
        elif name in rows.columns:
            return self.add_constants(rows.columns[name])
        else:
            column = dataset.time if symbol == TIME else dataset.columns[name]
            return self.add_constants(column[rows.entries])
        return np.array([self._locate_value(value) for value in values], dtype=np.int64)[inverse]

    def _find_distinct_labels(self, column: str, rows: Rows) -> tuple[list[str], Integers]:
        """Return the distinct labels in `column`, and each row's index into them."""
        labels = rows.columns.labels.get(column)
        if labels is None:
            labels = self.dataset.columns.labels[column][rows.entries]
        distinct_labels, inverse = np.unique(labels, return_inverse=True)
        return distinct_labels.tolist(), inverse

    def _locate_value(self, value: Expr | None) -> int:
        """Return the slot of a parameter or a number. A value that no measurement needs is NaN."""
        if isinstance(value, Symbol) and value.name in self._parameter_slots:
            return self._parameter_slots[value.name]
        return self.add_constants([np.nan if value is None else to_float(value)])[0]
