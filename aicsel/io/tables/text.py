"""Reading delimited text: decoding it, inferring its separator and splitting it into cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

lazy import chardet

from aicsel.core.errors import InputError, Location
from aicsel.io.tables.cells import is_value
from aicsel.io.tables.sheet import MAX_CELLS, MAX_LINES, Sheet, check_size

# A few accents in a table of numbers are too little evidence to choose among all code pages.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# The separator is inferred from this many characters, but from no fewer lines than this.
SAMPLE_CHARACTER_COUNT = 20_000
MIN_SAMPLE_LINES = 4
_PLAIN_ASCII = re.compile(rb"[\t\n\r -~]+")

# Columns aligned with two or more spaces, whose cells may contain single spaces.
_ALIGNED_COLUMNS = "  "
_SEPARATORS = ("\t", ";", ",", "|", _ALIGNED_COLUMNS, " ")  # ties go to the earlier one
_END_OF_WORD = re.compile(r"\S[ \t]")


class _SeparatorScore(NamedTuple):
    """Compared lexicographically; the separator with the greatest score is used."""

    has_header: bool  # most rows have one width, and the first of them has fewer values
    net_value_count: int  # cells that are values, minus cells that contain another separator
    modal_row_count: int  # rows of the most common width


def decode_text(data: bytes, file: str) -> str:
    if _PLAIN_ASCII.fullmatch(data):  # chardet is slow to load
        return data.decode()
    detection = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=ENCODINGS)
    return _decode_bytes(data, detection["encoding"], file, "UTF-8, UTF-16 or Windows-1252")


def read_text_sheet(data: bytes, file: str) -> Sheet:
    text = decode_text(data, file)
    source_lines = _split_lines(text, file)
    sample = _take_sample(source_lines)
    separator = max(_SEPARATORS, key=lambda separator: _score_separator(sample, separator))
    if _is_space_separator(separator):
        separator_count = sum(1 for _ in _END_OF_WORD.finditer(text))
    else:
        separator_count = text.count(separator)
    check_size(file, separator_count + len(source_lines), MAX_CELLS, "cells")
    return _build_sheet(source_lines, separator, file)


def read_native_sheet(data: bytes, file: str) -> Sheet:
    """Read a results file, whose separator is known. A spreadsheet may have re-encoded it."""
    text = data.decode("ascii") if data.isascii() else decode_text(data, file)
    return _build_sheet(_split_lines(text, file), ",", file)


def _decode_bytes(data: bytes, encoding: str | None, file: str, expected_encodings: str) -> str:
    error = InputError(
        f"this is not text in {expected_encodings}", Location(file), "save it as UTF-8 text"
    )
    if encoding is None:
        raise error
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        raise error from None


def _split_lines(text: str, file: str) -> list[str]:
    # Old instruments end their files with Ctrl-Z.
    text = text.removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    check_size(file, text.count("\n"), MAX_LINES, "lines")
    # `splitlines` also breaks at form feeds, so its line numbers would differ from an editor's.
    return re.findall(r".*\n|.+", text)


def _take_sample(source_lines: Sequence[str]) -> list[str]:
    sample: list[str] = []
    character_count = 0
    for line in source_lines:
        if character_count > SAMPLE_CHARACTER_COUNT and len(sample) >= MIN_SAMPLE_LINES:
            break
        character_count += len(line)
        sample.append(line[:SAMPLE_CHARACTER_COUNT])
    return sample


def _score_separator(sample: Sequence[str], separator: str) -> _SeparatorScore:
    """`csv.Sniffer` is not used: title rows and decimal commas mislead it."""
    reader = _create_reader(sample, separator, strict=False)
    rows = list(filter(any, ([cell.strip() for cell in row] for row in reader)))
    width_counts = Counter(len(row) for row in rows if len(row) > 1)
    modal_width = max(width_counts, key=width_counts.__getitem__, default=1)
    value_counts = [sum(map(is_value, row)) for row in rows if len(row) == modal_width]
    other_separators = set("\t;,|") - {separator}
    unsplit_count = sum(
        not other_separators.isdisjoint(cell) and not is_value(cell) for row in rows for cell in row
    )
    net_value_count = sum(value_counts) - unsplit_count
    has_header = (
        modal_width > 1
        and len(value_counts) > len(rows) / 2
        and net_value_count > 0
        and value_counts[0] < max(value_counts)
    )
    return _SeparatorScore(has_header, net_value_count, width_counts[modal_width])


def _is_space_separator(separator: str) -> bool:
    return separator in (" ", _ALIGNED_COLUMNS)


def _create_reader(lines: Iterable[str], separator: str, *, strict: bool) -> Any:
    if separator == _ALIGNED_COLUMNS:
        lines, separator = (re.sub(r"\s{2,}", "\t", line.strip()) for line in lines), "\t"
    elif separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _build_sheet(source_lines: Sequence[str], separator: str, file: str) -> Sheet:
    rows, lines = [], []
    for line, row in _iter_rows(source_lines, separator, file):
        if any(row):
            rows.append(row)
            lines.append(line)
    return Sheet(
        file=file, rows=rows, lines=lines, separator=separator[0], source_lines=source_lines
    )


def _iter_rows(
    source_lines: Sequence[str], separator: str, file: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the first line number and the stripped cells of each row."""
    reader = _create_reader(source_lines, separator, strict=True)
    line = 1
    try:
        for row in reader:
            # Two stray quotes would make one cell of all the rows between them.
            if reader.line_num > line and _has_embedded_rows(row, separator):
                raise csv.Error
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error:
        location = Location(file, line, source_lines[line - 1].rstrip())
        if len(location.text) > (limit := csv.field_size_limit()):
            message = f"a cell on this line is unclosed or exceeds {limit:,} characters"
            raise InputError(message, location) from None
        raise InputError(
            "a quotation mark on this line is not closed at the end of its cell",
            location,
            'remove it, or put the whole cell in quotes and double those inside: "5"" tube"',
        ) from None


def _has_embedded_rows(row: Sequence[str], separator: str) -> bool:
    """Whether a continuation line of a multiline cell resembles a data row."""
    if _is_space_separator(separator):
        return True
    embedded_rows = [line.split(separator) for cell in row for line in cell.split("\n")[1:]]
    min_width = max(len(row), 2)
    return any(len(cells) >= min_width and any(map(is_value, cells)) for cells in embedded_rows)
