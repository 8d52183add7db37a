"""The choice of ranking tables for the options `table`, `format` and `top`."""

from collections.abc import Sequence
from enum import StrEnum, auto

from aicsel.presentation.formats import OutputFormat
from aicsel.presentation.tables import dataset_display
from aicsel.presentation.tables import ranking as builders
from aicsel.presentation.tables import ranking_display as display
from aicsel.presentation.tables.result_table import ResultTable
from aicsel.selection.ranking import Ranking


class RankingTable(StrEnum):
    RANKING = auto()
    ASSUMPTIONS = auto()
    AVERAGES = auto()
    ESTIMATES = auto()
    EVIDENCE = auto()
    DATASETS = auto()


RANKING_TABLES = tuple(table.value for table in RankingTable)
# About one screen of rows.
DEFAULT_TOP = 20
# The evidence table grows with the square of the number of models: this allows 90,000 rows.
_MAX_EVIDENCE_MODELS = 300


def select_ranking_tables(
    rankings: Sequence[Ranking],
    table: RankingTable | str | None,
    format: OutputFormat | str,
    top: int | None,
    title: str = "",
) -> list[ResultTable]:
    """Return the named `table`, or the overview if it is None.

    `top` limits the number of models, and 0 means all. By default, only the displayed overview
    and the displayed evidence matrix are limited, to `DEFAULT_TOP`.
    """
    table = None if table is None else RankingTable(table)
    is_machine_readable = OutputFormat(format).is_machine_readable
    if top is None and table in (None, RankingTable.EVIDENCE) and not is_machine_readable:
        top = DEFAULT_TOP
    top = top or None
    if table is RankingTable.EVIDENCE:
        top = min(top or _MAX_EVIDENCE_MODELS, _MAX_EVIDENCE_MODELS)

    if is_machine_readable:
        return [_build_table(rankings, table or RankingTable.RANKING, top)]
    if table is None:
        return display.arrange_overview(rankings, top, title)
    tables = _arrange_tables(rankings, table, top)
    nonempty_tables = [result for result in tables if result.rows or not result.columns]
    return nonempty_tables or [ResultTable(notes=[f"These results have no {table}."])]


def _build_table(rankings: Sequence[Ranking], table: RankingTable, top: int | None) -> ResultTable:
    truncated_rankings = [
        ranking.select_entries([*ranking.ranked[:top], *ranking.unranked]) if top else ranking
        for ranking in rankings
    ]
    match table:
        case RankingTable.RANKING:
            return builders.build_ranking_table(truncated_rankings)
        case RankingTable.ASSUMPTIONS:
            return builders.build_assumptions_table(rankings)
        case RankingTable.AVERAGES:
            return builders.build_averages_table(rankings)
        case RankingTable.ESTIMATES:
            return builders.build_estimates_table(truncated_rankings)
        case RankingTable.EVIDENCE:
            return builders.build_evidence_table(rankings, top)
        case RankingTable.DATASETS:
            return builders.build_datasets_table(rankings, top)


def _arrange_tables(
    rankings: Sequence[Ranking], table: RankingTable, top: int | None
) -> list[ResultTable]:
    match table:
        case RankingTable.RANKING:
            tables = []
            for ranking in rankings:
                tables.append(display.arrange_statistics(ranking, top))
                tables.append(display.arrange_unranked(ranking, top))
            entries = [entry for ranking in rankings for entry in ranking.ranked[:top]]
            flags = [flag for entry in entries for flag in entry.flags]
            return tables + display.arrange_flag_legend(flags)
        case RankingTable.ASSUMPTIONS:
            return [display.arrange_assumptions(ranking) for ranking in rankings]
        case RankingTable.AVERAGES:
            return [display.arrange_averages(ranking) for ranking in rankings]
        case RankingTable.ESTIMATES:
            return [
                display.arrange_estimates(ranking, entry)
                for ranking in rankings
                for entry in ranking.entries[:top]
            ]
        case RankingTable.EVIDENCE:
            return [display.arrange_evidence(ranking, top) for ranking in rankings]
        case RankingTable.DATASETS:
            return dataset_display.arrange_dataset_comparison(rankings, top)
