"""A table of text cells, whose columns are parsed on demand as labels, numbers or times."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple, Self

from aicsel.core.errors import InputError, Location, Notice, suggest_name
from aicsel.io.tables import numbers, times
from aicsel.io.tables.cells import CellError, NumberCell, is_missing, normalize_name
from aicsel.io.tables.numbers import DECIMAL_POINT, NumberFormat
from aicsel.io.tables.sheet import Sheet
from aicsel.io.tables.times import DateOrder, TimeKind

# These keep an error message within a few lines.
MAX_LISTED_HEADERS = 30
MAX_QUOTED_CHARACTERS = 60

_INFINITE_TIMES = frozenset({"inf", "infinity"})
_BOOLEAN_NUMBERS = frozendict({"False": "0", "True": "1"})

type ColumnKey = int | str  # an index, or a name as `Table.find_column` accepts it


class Measurements(NamedTuple):
    values: list[float]  # NaN where missing
    censored: list[int]  # -1 for `<value`, 1 for `>value`, otherwise 0


class Times(NamedTuple):
    values: list[float]  # NaN where missing; dates in days since 1970, durations in hours
    kind: TimeKind


@dataclass(frozen=True, kw_only=True)
class Table:
    sheet: Sheet
    header_location: Location
    header_rows: Sequence[Sequence[str]]
    # All data rows, selected or not: formats are inferred from the whole file.
    columns: Sequence[Sequence[str]]
    sheet_rows: Sequence[int]  # the index in `sheet` of each data row
    selected_rows: Sequence[int]  # indices into each of `columns`
    notices: Sequence[Notice] = ()  # about the lines and cells that were not read as data
    is_native: bool = False  # whether aicsel wrote the file
    decimal: str | None = None  # the decimal mark; None to infer it
    date_order: DateOrder | None = None  # None to infer it

    @property
    def file(self) -> str:
        return self.sheet.file

    @cached_property
    def headers(self) -> tuple[str, ...]:
        """The first nonempty header cell of each column. Headers may be empty or repeated."""
        return tuple(next(filter(None, cells), "") for cells in zip(*self.header_rows, strict=True))

    def __len__(self) -> int:
        return len(self.selected_rows)

    def locate_row(self, row: int) -> Location:
        return self.sheet.locate_row(self.sheet_rows[self.selected_rows[row]])

    def take_rows(self, rows: Iterable[int]) -> Self:
        """Return a view of `rows`. Invalid cells in other rows raise no error in it."""
        return replace(self, selected_rows=[self.selected_rows[row] for row in rows])

    def find_column(self, name: str) -> int | None:
        """Return the index of the column `name`. Without an exact match, ignore case and spaces."""
        similar = self._columns_by_normalized_header.get(normalize_name(name), [])
        matches = [column for column in similar if self.headers[column] == name] or similar
        if len(matches) > 1:
            message = f"columns {matches[0] + 1} and {matches[1] + 1} are both headed `{name}`"
            raise InputError(message, self.header_location, "give each its own name")
        return matches[0] if matches else None

    def get_column_index(self, column: ColumnKey) -> int:
        """Like `find_column`, but raise if there is no such column."""
        index = self.find_column(column) if isinstance(column, str) else column
        if index is None:
            headers = list(filter(None, self.headers))
            listing = "the columns are " + ", ".join(headers[:MAX_LISTED_HEADERS])
            hint = suggest_name(str(column), headers) or listing
            raise InputError(f"there is no column `{column}`", self.header_location, hint)
        return index

    def read_labels(self, column: ColumnKey) -> list[str]:
        """Return the cells in Unicode NFC, with no-break spaces replaced by spaces."""
        cells = self._select_cells(column)
        return [unicodedata.normalize("NFC", cell).replace("\xa0", " ") for cell in cells]

    def check_similar_labels(self, column: ColumnKey) -> list[Notice]:
        description = self._describe_column(column)
        return find_similar_labels(self.read_labels(column), description, self.locate_row)

    def read_numbers(self, column: ColumnKey) -> list[float]:
        """Return NaN for a missing value, and 0 or 1 for a data frame's booleans."""
        number_format = self._infer_number_format(column)
        if number_format.decimal == {"."} and "." not in number_format.thousands:
            values = numbers.parse_python_floats(self._select_cells(column))
            if values is not None:
                return values
        aliases = _BOOLEAN_NUMBERS if self._is_typed_column(column) else frozendict()
        return self._parse_cells(
            column, lambda cell: numbers.parse_number(aliases.get(cell, cell), number_format)
        )

    def read_measurements(self, column: ColumnKey) -> Measurements:
        text = "".join(self._select_cells(column))
        if text.isascii() and "<" not in text and ">" not in text:  # the fast path: no censoring
            values = self.read_numbers(column)
            if math.inf not in values and -math.inf not in values:
                return Measurements(values, [0] * len(values))
        number_format = self._infer_number_format(column)
        pairs = self._parse_cells(
            column, lambda cell: numbers.parse_measurement(cell, number_format)
        )
        return Measurements([value for value, _ in pairs], [censoring for _, censoring in pairs])

    def read_times(self, column: ColumnKey) -> Times:
        """Parse numbers, dates or durations, as the first finite time is. Any may be `inf`."""
        cells = self._select_cells(column)
        first_cell = next(filter(is_finite_time, cells), "")
        kind, order = times.classify_time(first_cell), self.date_order
        may_be_compact = first_cell and order is DateOrder.YEAR_FIRST
        if may_be_compact and times.are_compact_dates(filter(is_finite_time, cells)):
            kind = TimeKind.DATE
        if kind is TimeKind.NUMBER:
            return Times(self.read_numbers(column), kind)
        if kind is TimeKind.DATE and order is None:
            order = times.infer_date_order(self.columns[self.get_column_index(column)])

        def parse_time(cell: str) -> float:
            if is_missing(cell):
                return math.nan
            if cell.lower() in _INFINITE_TIMES:
                return math.inf
            if kind is TimeKind.DATE:
                return times.parse_days(cell, order)
            return times.parse_hours(cell)

        values = self._parse_cells(column, parse_time)
        if kind is TimeKind.DATE:
            self._check_dates(column, values)
        return Times(values, kind)

    def _check_dates(self, column: ColumnKey, days: Sequence[float]) -> None:
        """Raise if valid dates are in doubt. Unselected rows also reveal swapped dates."""
        all_cells = self.columns[self.get_column_index(column)]
        if doubt := times.find_swapped_date(all_cells):
            table = replace(self, selected_rows=range(len(all_cells)))
            raise table._create_cell_error(column, all_cells.index(doubt[0]), doubt[1])
        cells, is_stated = self._select_cells(column), self.date_order is not None
        if doubt := times.find_ambiguous_year(cells, days, is_order_stated=is_stated):
            raise self._create_cell_error(column, cells.index(doubt[0]), doubt[1])

    def _select_cells(self, column: ColumnKey) -> list[str]:
        cells = self.columns[self.get_column_index(column)]
        if self.selected_rows == range(len(cells)):
            return list(cells)
        return [cells[row] for row in self.selected_rows]

    def _parse_cells[Value](
        self, column: ColumnKey, parse_cell: Callable[[str], Value]
    ) -> list[Value]:
        """Parse each distinct cell once, and turn a `CellError` into a located `InputError`."""
        cells = self._select_cells(column)
        # A `NumberCell` equals a text cell with the same characters, but may have another value.
        keys = [(cell,) if type(cell) is NumberCell else cell for cell in cells]
        value_by_key = {}
        for key, cell in dict(zip(keys, cells, strict=True)).items():
            try:
                value_by_key[key] = parse_cell(cell)
            except CellError as error:
                raise self._create_cell_error(column, keys.index(key), error) from None
        return [value_by_key[key] for key in keys]

    def _create_cell_error(self, column: ColumnKey, row: int, error: CellError) -> InputError:
        cell = self._select_cells(column)[row][:MAX_QUOTED_CHARACTERS]
        message = f"`{cell}` in {self._describe_column(column)} {error.cause}"
        return InputError(message, self.locate_row(row), error.hint)

    def _describe_column(self, column: ColumnKey) -> str:
        index = self.get_column_index(column)
        return f"column `{self.headers[index]}`" if self.headers[index] else f"column {index + 1}"

    def _is_typed_column(self, column: ColumnKey) -> bool:
        return self.get_column_index(column) in (self.sheet.typed_columns or ())

    def _infer_number_format(self, column: ColumnKey) -> NumberFormat:
        """Use the stated decimal mark, or else the column's cells, or else those of the file."""
        if self.decimal and not self._is_typed_column(column):
            return NumberFormat.from_decimal_mark(self.decimal)
        cells = self.columns[self.get_column_index(column)]
        is_data_frame = self.sheet.typed_columns is not None
        if is_data_frame or not numbers.can_be_ambiguous(cells):
            return DECIMAL_POINT
        if number_format := NumberFormat.from_cells(cells):
            return number_format
        # Spreadsheets write semicolons in the locales where the point separates thousands.
        has_semicolons = self.sheet.separator == ";"
        if number_format := self._file_number_format:
            # Without a decimal comma, 1.200.000 in another column may be a serial number.
            is_weak = not number_format.decimal and "." in number_format.thousands
            return NumberFormat() if is_weak and not has_semicolons else number_format
        is_ambiguous = has_semicolons or numbers.may_group_thousands(cells, self.sheet.separator)
        return NumberFormat() if is_ambiguous else DECIMAL_POINT

    @cached_property
    def _file_number_format(self) -> NumberFormat:
        return NumberFormat.from_cells(chain.from_iterable(self.columns))

    @cached_property
    def _columns_by_normalized_header(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column, header in enumerate(self.headers):
            columns.setdefault(normalize_name(header), []).append(column)
        return columns


def is_finite_time(cell: str) -> bool:
    return not is_missing(cell) and cell.lower() not in _INFINITE_TIMES


def normalize_label(label: str) -> str:
    """Remove differences of case, spacing, outer points and trailing decimal zeros."""
    is_decimal = re.fullmatch(r"-?\d+[.,]\d+", label)
    return normalize_name(label.rstrip("0").rstrip(".,") if is_decimal else label).strip(".\0")


def find_similar_labels(
    labels: Sequence[str], column_name: str, locate_row: Callable[[int], Location]
) -> list[Notice]:
    """Report distinct labels that `normalize_label` makes equal."""
    first_rows: dict[str, int] = {}
    for row, label in enumerate(labels):
        first_rows.setdefault(label, row)
    first_spellings: dict[str, str] = {}
    notices = []
    for label, row in first_rows.items():
        first_spelling = first_spellings.setdefault(normalize_label(label), label)
        if first_spelling != label:
            message = f"`{label}` and `{first_spelling}` count as two values of {column_name}"
            hint = "use one spelling if they are the same value"
            notices.append(Notice(message, locate_row(row), hint))
    return notices
