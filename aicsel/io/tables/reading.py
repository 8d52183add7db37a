"""Reading a `Table` from a text file, a workbook or a data frame."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path

from aicsel.core.errors import InputError, Location, Notice, suggest_name
from aicsel.io.tables.cells import is_value, normalize_name
from aicsel.io.tables.layout import (
    MAX_HEADER_ROW,
    build_native_layout,
    count_expected_names,
    infer_layout,
)
from aicsel.io.tables.sheet import MAX_BYTES, MAX_NATIVE_BYTES, Sheet, check_size
from aicsel.io.tables.table import Table
from aicsel.io.tables.text import read_native_sheet, read_text_sheet
from aicsel.io.tables.times import DateOrder
lazy from aicsel.io.tables.blocks import crop_sheet, has_titled_block, select_block
lazy from aicsel.io.tables.data_frame import DataFrame, convert_data_frame
lazy from aicsel.io.tables.workbook import read_workbook

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .ods; .xls
_CHUNK_BYTES = 1_000_000  # `read(limit)` would allocate the whole limit


def read_table(
    source: str | Path | DataFrame,
    /,
    *,
    sheet: str | int | None = None,
    block: str | None = None,
    cell_range: str | None = None,
    header_row_count: int = 1,
    expected_columns: Iterable[str] = (),
    decimal: str | None = None,
    date_order: DateOrder | None = None,
    signature: bytes | None = None,
    frame_name: str = "<data frame>",
) -> Table:
    """Read a text file, a workbook or a pandas data frame. The path `-` is standard input.

    `sheet`, `cell_range` and `block` select part of a file, in that order. `expected_columns` help
    to find the sheet, the block and the header. `decimal` and `date_order` disambiguate 1,234 and
    03/04/2021. A file that starts with `signature` is native: aicsel wrote it, so its format is not
    inferred. Errors call a data frame `frame_name`.
    """
    if not isinstance(source, str | os.PathLike):
        return convert_data_frame(source, frame_name, header_row_count, decimal, date_order)
    file = "<stdin>" if source == "-" else str(source)
    data, is_native = _read_bytes(source, file, signature)
    expected_names = {normalize_name(name) for name in expected_columns}
    if data.startswith(_WORKBOOK_SIGNATURES):
        sheets = read_workbook(data, file, sheet)
    elif sheet is not None:
        raise InputError(f"there is no sheet `{sheet}`: this is not a workbook", Location(file))
    else:
        sheets = [read_native_sheet(data, file) if is_native else read_text_sheet(data, file)]
    if cell_range is not None:
        sheets = [crop_sheet(grid, cell_range) for grid in sheets]
        if not any(grid.rows for grid in sheets):
            raise InputError(f"the range `{cell_range}` has no filled cell", Location(file))
    if block is not None and len(sheets) > 1:
        sheets = [
            grid for grid in sheets if has_titled_block(grid, block, expected_names)
        ] or sheets
    grid, notices = _choose_sheet(sheets, file, expected_names)
    if is_native:
        layout = build_native_layout(grid)
    else:
        grid, block_notices = select_block(grid, block, expected_names)
        layout = infer_layout(grid, header_row_count, expected_names)
        notices += [*grid.notices, *block_notices, *_warn_hidden_rows(grid, layout.body)]
    width = len(layout.header_rows[0])
    rows = [grid.rows[index] for index in layout.body]
    rows = [row if len(row) == width else (row + [""] * width)[:width] for row in rows]
    cells = list(chain.from_iterable(rows))
    return Table(
        sheet=grid,
        header_location=grid.locate_row(layout.header_index),
        header_rows=layout.header_rows,
        columns=[cells[column::width] for column in range(width)],
        sheet_rows=layout.body,
        selected_rows=range(len(rows)),
        notices=notices + layout.notices,
        is_native=is_native,
        decimal="." if is_native else decimal,
        date_order=date_order,
    )


def _read_bytes(path: str | Path, file: str, signature: bytes | None) -> tuple[bytes, bool]:
    """Return the content, and whether it starts with `signature`."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as stream:
            prefix = stream.read(len(signature or b""))
            is_native = prefix == signature
            limit = MAX_NATIVE_BYTES if is_native else MAX_BYTES
            if path != "-":
                check_size(file, os.path.getsize(path), limit, "bytes")
            chunks = iter(lambda: stream.read(_CHUNK_BYTES), b"")
            data = prefix + b"".join(islice(chunks, limit // _CHUNK_BYTES + 1))
    except FileNotFoundError:
        sibling_names = (sibling.name for sibling in Path(path).parent.glob("*"))
        hint = suggest_name(Path(path).name, sibling_names)
        raise InputError("there is no such file", Location(file), hint) from None
    except OSError as error:
        raise InputError(f"cannot read it: {str(error.strerror).lower()}", Location(file)) from None
    check_size(file, len(data), limit, "bytes")
    return data, is_native


def _choose_sheet(
    sheets: Sequence[Sheet], file: str, expected_names: Collection[str]
) -> tuple[Sheet, list[Notice]]:
    """Return the first sheet with the best score, and a notice if other sheets tie with it."""
    if not sheets:
        raise InputError("the workbook has no visible sheet", Location(file))
    if len(sheets) == 1:
        return sheets[0], []
    scores = [_score_sheet(sheet, expected_names) for sheet in sheets]
    best, *tied = [
        sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)
    ]
    if not tied:
        return best, []
    listing = ", ".join(f"`{sheet.name}`" for sheet in tied)
    message = f"only sheet `{best.name}` is read, not {listing}"
    return best, [Notice(message, Location(file), "a spec chooses one with `sheet`")]


def _warn_hidden_rows(sheet: Sheet, body: Sequence[int]) -> Iterator[Notice]:
    if hidden := [index for index in body if sheet.lines[index] in sheet.hidden_lines]:
        suffix = f" ({len(hidden)} such rows)" if len(hidden) > 1 else ""
        hint = "to leave rows out, delete them or use `where`"
        yield Notice(f"this row is hidden, but is read{suffix}", sheet.locate_row(hidden[0]), hint)


def _score_sheet(sheet: Sheet, expected_names: Collection[str]) -> tuple[int, bool]:
    """Return the most expected names in one row, and whether several rows hold values."""
    rows = sheet.rows[:MAX_HEADER_ROW]
    name_count = max((count_expected_names(row, expected_names) for row in rows), default=-1)
    return name_count, sum(any(map(is_value, row)) for row in rows) > 1
