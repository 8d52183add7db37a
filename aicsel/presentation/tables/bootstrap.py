"""The tables of how often each model and option wins in the bootstrap."""

from collections.abc import Sequence
from dataclasses import replace

from aicsel.core.messages import Message, Option
from aicsel.inference.bootstrap import BootstrapSummary, SelectionCount
from aicsel.presentation.tables.result_table import WEIGHT_FORMAT, ResultTable, Row
from aicsel.presentation.wording import format_count, format_list, format_title

_COUNT_COLUMNS = ("weight", "wins", "share", "mc_error")
_FORMATS = {"weight": WEIGHT_FORMAT, "share": ".3f", "mc_error": ".3f"}


def build_model_frequency_table(summaries: Sequence[BootstrapSummary]) -> ResultTable:
    rows = [
        (summary.dataset, count.name, *_get_count_cells(count), count.failures)
        for summary in summaries
        for count in summary.models
    ]
    columns = ("dataset", "model", *_COUNT_COLUMNS, "failures")
    return ResultTable(columns=columns, rows=rows, formats=_FORMATS)


def build_assumption_frequency_table(summaries: Sequence[BootstrapSummary]) -> ResultTable:
    rows = [
        (summary.dataset, count.assumption, count.name, *_get_count_cells(count))
        for summary in summaries
        for count in summary.assumptions
    ]
    columns = ("dataset", "assumption", "option", *_COUNT_COLUMNS)
    return ResultTable(columns=columns, rows=rows, formats=_FORMATS)


def arrange_bootstrap_tables(
    summary: BootstrapSummary, table: str | None = None
) -> list[ResultTable]:
    """Arrange `table`, which is "models" or "assumptions", or both if it is None."""
    tables_by_name = {
        "models": build_model_frequency_table([summary]),
        "assumptions": build_assumption_frequency_table([summary]),
    }
    tables = [
        frequencies.drop_columns("dataset")
        for name, frequencies in tables_by_name.items()
        if frequencies.rows and table in (None, name)
    ] or [ResultTable()]
    clusters = f"individuals ({summary.group_column})" if summary.group_column else "experiments"
    source = f"from the fit of {summary.truth}" if summary.truth else f"of whole {clusters}"
    title = f"Wins in {format_count(summary.replicate_count, 'replicate')} {source}"
    tables[0] = replace(tables[0], title=format_title(title, summary.dataset))
    tables[-1] = replace(tables[-1], notes=_format_notes(summary))
    return tables


def _get_count_cells(count: SelectionCount) -> Row:
    return count.weight, count.wins, count.frequency, count.standard_error


def _format_notes(summary: BootstrapSummary) -> list[Message]:
    notes: list[Message] = [
        "weight is on the real data; mc_error is the Monte Carlo standard error of share."
    ]
    if summary.truth:
        notes.append(
            t"The shares say how often each would win if {summary.truth} were true, so they are "
            t"biased towards it. {Option('truth')} asks the same of a rival."
        )
    if summary.audited_count == summary.replicate_count:
        notes.append("Every refit was a full search.")
    elif summary.fully_searched_models:
        notes.append(
            f"Quick refits missed optima of {format_list(summary.fully_searched_models)} in the "
            f"first {summary.audited_count} replicates, so these had a full search in every "
            "replicate."
        )
    else:
        notes.append(
            f"The first {summary.audited_count} replicates had full searches, which the quick "
            "refits of the others were checked against."
        )
    return notes
