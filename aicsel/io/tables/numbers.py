"""Parsing numbers with either decimal mark.

0,5 and 1.234,5 are unambiguous. 1,234 and 1.234 each have two values, a factor of 1000 apart, and
are parsed only when other cells or the user determine the file's number format.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from aicsel.io.tables.cells import CellError, NumberCell, is_missing, normalize_characters

# A step from 85 to 1.290 is suspect, and one from 10 to 6.065 is not.
MAX_PLAUSIBLE_RATIO = 5

_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
_UNGROUPED = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|inf|infinity)", re.IGNORECASE)
_GROUPED = re.compile(
    r"[-+]?[1-9]\d{0,2}(?P<thousands>[., '])\d{3}(?:\1\d{3})*(?:(?!\1)(?P<decimal>[.,])\d+)?"
)
_CENSORED = re.compile(r"(?P<sign>[<>])=?\s*(?P<limit>.+)")
_UNIT_DIGITS = str.maketrans("23456789", "1" * 8)
_OTHER_MARK = frozendict({".": ",", ",": "."})


@dataclass(frozen=True)
class NumberFormat:
    """The decimal marks and thousands separators in use. False if none is known."""

    decimal: frozenset[str] = frozenset()
    thousands: frozenset[str] = frozenset()

    @classmethod
    def from_decimal_mark(cls, mark: str) -> Self:
        return cls(frozenset(mark), frozenset(_OTHER_MARK[mark]))

    @classmethod
    def from_cells(cls, cells: Iterable[str]) -> Self:
        """Collect the marks of the unambiguous numbers among `cells`."""
        decimal: set[str] = set()
        thousands: set[str] = set()
        # Only the pattern of the digits matters, and a long column has few patterns.
        for cell in {cell.translate(_UNIT_DIGITS) for cell in cells if "." in cell or "," in cell}:
            text = normalize_characters(cell).lstrip("<>= ")
            if _AMBIGUOUS.fullmatch(text):
                continue
            if _UNGROUPED.fullmatch(text):
                decimal.add("," if "," in text else ".")
            elif grouped := _GROUPED.fullmatch(text):
                thousands.add(grouped["thousands"])
                decimal.update(grouped["decimal"] or "")
        return cls(frozenset(decimal), frozenset(thousands))

    def __bool__(self) -> bool:
        return bool(self.decimal or self.thousands)


DECIMAL_POINT = NumberFormat(decimal=frozenset("."))


def can_be_ambiguous(cells: Sequence[str]) -> bool:
    """A fast test that is true of every column with an ambiguous number, and of some others."""
    text = "\n".join(cells)
    return not text.isascii() or re.search(r"(?m)[.,]\d{3}$", text) is not None


def may_group_thousands(cells: Sequence[str], separator: str) -> bool:
    """Whether the integers in a column suggest that its points are thousands separators."""
    texts = [normalize_characters(cell).lstrip("<>=+- ") for cell in cells if not is_missing(cell)]
    integers = {text for text in texts if text.isdecimal() and len(text) <= 3}
    # Software that writes 5 for 5.000 also writes 1.29 for 1.290.
    has_padding = any(text.endswith("0") and _AMBIGUOUS.fullmatch(text) for text in texts)
    if separator == ",":  # commas suggest a decimal point, and people type 0 for 0.000
        integers.discard("0")
    if any(len(text) == 3 or has_padding for text in integers):
        return True
    return any(
        int(integer) > MAX_PLAUSIBLE_RATIO * float(other.replace(",", "."))
        for pair in pairwise(texts)
        for integer, other in (pair, pair[::-1])
        if integer in integers and _AMBIGUOUS.fullmatch(other)
    )


def parse_python_floats(cells: Sequence[str]) -> list[float] | None:
    """The fast path: return None unless `float` parses every nonempty cell."""
    try:
        if "_" in "".join(cells):
            return None
        return [float(cell) if cell else math.nan for cell in cells]
    except ValueError:
        return None


def parse_number(cell: str, number_format: NumberFormat) -> float:
    """Return the value of `cell`, or NaN if it is missing."""
    if is_missing(cell):
        return math.nan
    if isinstance(cell, NumberCell):
        number_format = DECIMAL_POINT
    text = normalize_characters(cell)
    if ambiguous := _AMBIGUOUS.fullmatch(text):
        return _resolve_ambiguous_number(text, ambiguous["mark"], number_format)
    if _UNGROUPED.fullmatch(text):
        return float(text.replace(",", "."))
    if grouped := _GROUPED.fullmatch(text):
        return float(text.replace(grouped["thousands"], "").replace(",", "."))
    raise CellError("is not a number", _choose_hint(text))


def parse_measurement(cell: str, number_format: NumberFormat) -> tuple[float, int]:
    """Return the value and its censoring: -1 for `<value`, 1 for `>value`, and otherwise 0."""
    censored = None if is_missing(cell) else _CENSORED.fullmatch(normalize_characters(cell))
    value = parse_number(censored["limit"] if censored else cell, number_format)
    if math.isinf(value) or (censored and math.isnan(value)):
        raise CellError("is not a finite number", "leave the cell empty if the value is missing")
    if not censored:
        return value, 0
    return value, -1 if censored["sign"] == "<" else 1


def _resolve_ambiguous_number(text: str, mark: str, number_format: NumberFormat) -> float:
    as_integer, as_fraction = text.replace(mark, ""), text.replace(mark, ".")
    if number_format.decimal == {mark} and mark not in number_format.thousands:
        return float(as_fraction)
    if mark in number_format.thousands and mark not in number_format.decimal:
        return float(as_integer)
    raise CellError(
        f"is ambiguous: `{mark}` could mark decimals or thousands",
        f"write {as_integer} or {text}0; or, beside the spec's `file`, "
        f'`decimal: "{_OTHER_MARK[mark]}"` reads {as_integer} '
        f'and `decimal: "{mark}"` reads {as_fraction}',
    )


def _choose_hint(text: str) -> str:
    if text.startswith("#"):
        return "this is a spreadsheet error: correct its formula, or empty the cell"
    if text.startswith("="):
        return "this formula has no saved value: open the file in a spreadsheet, and save it"
    if _CENSORED.fullmatch(text):
        return "only a measurement can be censored"
    if re.fullmatch(r"b[lq]+o?[qd]?|l?lo[dq]|n\.?d\.?", text, re.IGNORECASE):  # BLQ, LOD, n.d.
        return "write a value below a limit as `<0.1`, with the limit; leave a missing one empty"
    if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", text):  # accounting notation
        return "a negative number starts with `-`"
    if re.fullmatch(r"[-+\d.,]+\s*[^\d\s.,].*", text):
        return "keep units and remarks out of the cell"
    return "a missing value is an empty cell, `NA` or `.`"
