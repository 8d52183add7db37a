"""The columns that no model uses, but that may identify series, such as wells or animals."""

from collections.abc import Iterable
from contextlib import suppress

from aicsel.core.dataset import Columns
from aicsel.core.errors import InputError
from aicsel.io.spec.data.stacked_table import TIME_COLUMN, StackedTable

# A table with more unused columns is a matrix of other measurements.
MAX_UNUSED_COLUMNS = 20
_PROBE_ROW_COUNT = 2000  # a column is read whole only if its first rows repeat their labels


def read_unused_labels(table: StackedTable, used_names: Iterable[str]) -> Columns:
    """Return the unused columns that have several labels, with two rows each on average."""
    used_headers = {""}
    for name in (TIME_COLUMN, *used_names):
        with suppress(InputError):  # raised later, if a model needs the column
            used_headers.add(table.get_header(name))
    variables = {name for segment in table.segments for name in segment.rows_by_variable}
    for segment in table.segments:
        if long := segment.long:
            used_headers |= {segment.table.headers[i] for i in (long.name_index, long.value_index)}
    names = []
    for name in table.names:
        with suppress(InputError):  # a repeated header names no single column
            if name not in variables and table.get_header(name) not in used_headers:
                names.append(name)
    if not names or len(names) > MAX_UNUSED_COLUMNS:
        return Columns()
    first = table.segments[0]
    probe = StackedTable([first.take_rows(range(min(len(first.table), _PROBE_ROW_COUNT)))])
    labels = {
        name: table.read_labels(name)
        for name in names
        if len(probe) < _PROBE_ROW_COUNT or 2 * len(set(probe.read_labels(name))) <= len(probe)
    }
    return Columns(
        labels={
            name: values
            for name, values in labels.items()
            if 1 < len(set(values.tolist())) <= len(table) / 2
        }
    )
