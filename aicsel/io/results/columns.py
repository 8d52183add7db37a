"""The columns of a results table, parsed into the fields of `Fit`."""

import csv
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
lazy import json

from aicsel.core.dependence import Dependence, DependenceKind, ErrorStructure, RandomSuggestion
from aicsel.core.errors import InputError
from aicsel.core.escaping import unescape_formula
from aicsel.core.options import Criterion
from aicsel.core.results import Independence, IndependenceTest
from aicsel.core.symmetry import Symmetry, parse_source
from aicsel.io.results.dialects import ScoreColumns
from aicsel.io.tables import Table
from aicsel.io.tables.cells import is_missing

# The columns whose field of `Fit` has a different name.
_FIELD_NAMES = {
    "runaways": "divergent_parameters",
    "contains": "nested_models",
    "ambiguous": "ambiguous_parameters",
    "space": "collection_size",
}
_TEXT_COLUMNS = ("status", "dataset", "reason", "data_id", "model_id", "shard")
_MINIMUM_BY_INTEGER_COLUMN = {
    "n": 1,
    "k_declared": 0,
    "dispersion_df": 0,
    "starts": 0,
    "hits": 0,
    "space": 1,
}
_FLOAT_COLUMNS = ("rss", "rmse", "r2", "adj_r2", "dispersion", "loglik_error")
_LIST_COLUMNS = ("flags", "runaways", "contains", "ambiguous")
_ROBUST_PREFIX = "robust_"


def iter_prefixed_columns(table: Table, prefix: str) -> Iterator[tuple[str, int]]:
    """Yield the name after `prefix`, and the index, of each column such as `est.k`."""
    for header in table.headers:
        if header.lower().startswith(prefix):
            yield header[len(prefix) :].strip(), table.get_column_index(header)


def read_fit_fields(columns: ScoreColumns) -> dict[str, Sequence[Any]]:
    """Map each field of `Fit` that the table provides to its values, one for each row."""
    table = columns.table
    fields: dict[str, Sequence[Any]] = {"model": _read_model_names(columns)}
    for name in (*_TEXT_COLUMNS, *_MINIMUM_BY_INTEGER_COLUMN, *_FLOAT_COLUMNS, *_LIST_COLUMNS):
        if (index := columns.find_column(name)) is not None:
            fields[_FIELD_NAMES.get(name, name)] = _read_column(table, name, index)
    if "data_id" not in fields:
        fields.pop("model_id", None)  # in PEtab Select's tables, it is the model's name
    elif (index := columns.find_column("symmetries")) is not None:
        fields["symmetries"] = _read_symmetries(table, index)
    if "data_id" in fields and (index := table.find_column("independence")) is not None:
        fields["independence"] = _read_independence_tests(table, index)
    if columns.logliks is not None:
        fields["loglik"] = [None if math.isnan(value) else value for value in columns.logliks]
    if (index := columns.find_parameter_count_column()) is not None:
        fields["k"] = _read_integers(table, index, minimum=0)
    elif columns.implied_parameter_counts is not None:
        fields["k"] = columns.implied_parameter_counts

    scores = {
        criterion.value: table.read_numbers(index)
        for criterion in Criterion
        if (index := columns.find_column(criterion.value)) is not None
    }
    if "k" in fields and _is_saved_qaicc_ranking(table):
        # The saved k includes c-hat, and QAICc must be recomputed for the merged set of models.
        c_hats = table.read_numbers("c_hat")
        fields["k"] = [
            k - 1 if k and c_hat > 0 else k for k, c_hat in zip(fields["k"], c_hats, strict=True)
        ]
        scores.pop(Criterion.QAICC, None)
    fields["reported_criteria"] = _transpose_columns(scores, len(table))

    fields["assumptions"] = _read_prefixed_columns(table, "assume.", _read_texts)
    return fields | _read_estimates(table)


def read_refit_fields(table: Table) -> dict[str, Sequence[Any]]:
    """Map each field of `Fit.robust` to its values. Return none if the table has no refits."""
    if table.find_column(_ROBUST_PREFIX + "status") is None:
        return {}
    fields = _read_estimates(table, _ROBUST_PREFIX)
    for name in ("status", "reason", "loglik", *_LIST_COLUMNS):
        if (index := table.find_column(_ROBUST_PREFIX + name)) is not None:
            fields[_FIELD_NAMES.get(name, name)] = _read_column(table, name, index)
    return fields


def _read_estimates(table: Table, prefix: str = "") -> dict[str, Sequence[Any]]:
    return {
        "estimates": _read_prefixed_columns(table, prefix + "est.", Table.read_numbers),
        "standard_errors": _read_prefixed_columns(table, prefix + "se.", Table.read_numbers),
    }


def _read_prefixed_columns(
    table: Table, prefix: str, read_cells: Callable[[Table, int], Sequence[object]]
) -> list[dict[str, object]]:
    indices = iter_prefixed_columns(table, prefix)
    return _transpose_columns({name: read_cells(table, i) for name, i in indices}, len(table))


def _read_independence_tests(table: Table, index: int) -> list[IndependenceTest]:
    outcomes, dependence_index = _read_texts(table, index), table.find_column("dependence")
    texts = [""] * len(table) if dependence_index is None else _read_texts(table, dependence_index)
    tests: dict[tuple[str, str], IndependenceTest] = {}
    for row_index, (outcome, text) in enumerate(cells := list(zip(outcomes, texts, strict=True))):
        if (outcome, text) in tests:
            continue
        try:
            dependence = _parse_dependence(text) if text else None
            tests[outcome, text] = IndependenceTest(
                Independence(outcome or Independence.UNTESTED), dependence
            )
        except ValueError, TypeError, KeyError:
            message = "`independence` or `dependence` is not as `aicsel fit` writes it"
            raise InputError(message, table.locate_row(row_index), "empty both cells") from None
    return [tests[pair] for pair in cells]


def _parse_dependence(text: str) -> Dependence:
    record = json.loads(text)
    structures = tuple(
        ErrorStructure(
            **each
            | {"kinds": tuple(map(DependenceKind, each["kinds"])), "series": tuple(each["series"])}
        )
        for each in record["structures"]
    )
    if not (structures and record["inflation"] >= 1):
        raise ValueError(text)
    if suggestion := record.get("suggestion"):
        suggestion = RandomSuggestion(
            **suggestion | {"parameters": tuple(suggestion["parameters"])}
        )
    return Dependence(**record | {"structures": structures, "suggestion": suggestion})


def _is_saved_qaicc_ranking(table: Table) -> bool:
    return table.find_column("c_hat") is not None and table.find_column("dispersion") is not None


def _read_model_names(columns: ScoreColumns) -> list[str]:
    table, index = columns.table, columns.find_column("model")
    if index is None:
        # R writes row names under an empty header. Otherwise, report the missing column.
        index = 0 if table.headers[0] == "" else table.get_column_index("model")
    return [unescape_formula(name) for name in table.read_labels(index)]


def _read_column(table: Table, name: str, index: int) -> Sequence[Any]:
    if name in _MINIMUM_BY_INTEGER_COLUMN:
        return _read_integers(table, index, _MINIMUM_BY_INTEGER_COLUMN[name])
    if name in (*_FLOAT_COLUMNS, "loglik"):
        return [None if math.isnan(value) else value for value in table.read_numbers(index)]
    if name in _LIST_COLUMNS:
        return [_split_names(text) for text in _read_texts(table, index)]
    return _read_texts(table, index)


def _read_texts(table: Table, index: int) -> list[str]:
    """R writes NA for an empty cell. aicsel never does, so in its own files NA is a name."""
    return [
        "" if text == "NA" and not table.is_native else unescape_formula(text)
        for text in table.read_labels(index)
    ]


def _read_integers(table: Table, index: int, minimum: int) -> list[int | None]:
    integers: list[int | None] = []
    cells = zip(table.read_labels(index), table.read_numbers(index), strict=True)
    for row_index, (text, value) in enumerate(cells):
        if is_missing(text):
            integers.append(None)
        elif value.is_integer() and value >= minimum:
            # Parse the text if possible: the size of a model space can exceed 2**53.
            integers.append(int(text) if text.isdecimal() else int(value))
        else:
            header = table.headers[index]
            message = f"{header} is {text}, but must be a whole number of at least {minimum}"
            raise InputError(message, table.locate_row(row_index))
    return integers


def _read_symmetries(table: Table, index: int) -> list[tuple[Symmetry, ...]]:
    def parse_cell(row_index: int, text: str) -> tuple[Symmetry, ...]:
        try:
            return tuple(
                {name: parse_source(source) if source else None for name, source in each.items()}
                for each in json.loads(text or "[]")
            )
        except ValueError, TypeError, AttributeError:
            message = "`symmetries` is not a JSON list that maps names to names"
            raise InputError(message, table.locate_row(row_index), "empty the cell") from None

    return [parse_cell(*cell) for cell in enumerate(_read_texts(table, index))]


def _split_names(text: str) -> tuple[str, ...]:
    """Split at semicolons. A name that contains one is quoted as in CSV."""
    if '"' in text:
        names = next(csv.reader([text.replace("\n", " ")], delimiter=";"))
    else:
        names = text.split(";")
    return tuple(name.strip() for name in names if name)


def _transpose_columns(
    columns: Mapping[str, Sequence[object]], row_count: int
) -> list[dict[str, object]]:
    """Return one dict for each row, without the cells that are empty or NaN (unequal to itself)."""
    rows = zip(*columns.values(), strict=True) if columns else [()] * row_count
    return [
        {name: cell for name, cell in zip(columns, row, strict=True) if cell == cell and cell != ""}
        for row in rows
    ]
