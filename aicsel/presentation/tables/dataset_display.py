"""The display forms that compare the rankings of several datasets."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from aicsel.presentation.tables.ranking import (
    MAX_DATASETS_WITH_SCORES,
    ROBUST_PREFIX,
    build_assumptions_table,
    build_datasets_table,
    build_estimates_table,
    build_ranking_table,
)
from aicsel.presentation.tables.ranking_columns import (
    COLUMN_LABELS,
    SHOW_ALL,
    arrange_columns,
    format_flags,
)
from aicsel.presentation.tables.result_table import (
    WEIGHT_FORMAT,
    Cell,
    ResultTable,
    format_cell,
)
from aicsel.presentation.wording import format_count
from aicsel.selection.ranking import Ranking


def arrange_dataset_comparison(
    rankings: Sequence[Ranking], top: int | None = None
) -> list[ResultTable]:
    """Arrange the weights of the models and of the assumptions, with a column for each dataset."""
    table = build_datasets_table(rankings, top)
    superseded = (name for name in table.columns if ROBUST_PREFIX + name in table.columns)
    table = table.drop_columns(*superseded)
    models = {entry.fit.model for ranking in rankings for entry in ranking.entries}
    notes = []
    if omitted_count := len(models) - len(table.rows):
        notes.append(t"And {format_count(omitted_count, 'more model')}; {SHOW_ALL} shows all.")
    has_scores = len(rankings) <= MAX_DATASETS_WITH_SCORES
    title = "Models across datasets" if has_scores else "Model weights across datasets"
    return [replace(table, title=title, notes=notes), _arrange_assumptions_by_dataset(rankings)]


def _arrange_assumptions_by_dataset(rankings: Sequence[Ranking]) -> ResultTable:
    rows: list[list[Cell]] = []
    for assumption_table in build_assumptions_table(rankings).group_rows("assumption").values():
        for key, option_table in assumption_table.group_rows("assumption", "option").items():
            weights = {
                row["dataset"]: _get_robust_cell(row, "weight")
                for row in option_table.iter_records()
            }
            rows.append([*key, *(weights.get(ranking.dataset) for ranking in rankings)])
    labels = {f"weight {ranking.dataset}": ranking.dataset for ranking in rankings}
    return ResultTable(
        title="Assumption weights across datasets",
        columns=["assumption", "option", *labels],
        rows=rows,
        labels=labels,
        formats=dict.fromkeys(labels, WEIGHT_FORMAT),
        key_column_count=2,
    )


def arrange_best_models(rankings: Sequence[Ranking]) -> ResultTable:
    leaders = _select_leaders(rankings)
    set_sizes = [len(ranking.confidence_set) for ranking in rankings if ranking.best]
    table = build_ranking_table(leaders).assign_column("set_size", set_sizes)
    table = table.assign_column("weight", [leader.ranked[0].weight for leader in leaders])
    table = arrange_columns(
        table.assign_column("flags", [format_flags(leader.ranked[0]) for leader in leaders]),
        ["dataset", "n", "model", "weight", "set_size", "flags"],
        "Leading models",
        [t"{SHOW_ALL} shows each dataset's own tables."],
    )
    return replace(table, labels=COLUMN_LABELS | {"model": "best model"})


def arrange_best_estimates(rankings: Sequence[Ranking]) -> ResultTable:
    """Pivot the estimates of each dataset's best model into one row."""
    leaders = _select_leaders(rankings)
    table = build_estimates_table(leaders)
    texts = {}
    for row in table.iter_records():
        parts = [
            format_cell(_get_robust_cell(row, "estimate"), ".4g"),
            format_cell(_get_robust_cell(row, "se"), ".2g"),
        ]
        texts[row["dataset"], row["parameter"]] = " ± ".join(filter(None, parts))
    parameters = list(dict.fromkeys(table.get_column("parameter")))
    rows = [
        [leader.dataset, *(texts.get((leader.dataset, name), "") for name in parameters)]
        for leader in leaders
    ]
    return ResultTable(
        title="Estimates ± SE of the leading models",
        columns=["dataset", *parameters],
        rows=rows if parameters else [],
    )


def _get_robust_cell(row: Mapping[str, Cell], column: str) -> Cell:
    return row.get(ROBUST_PREFIX + column, row[column])


def _select_leaders(rankings: Sequence[Ranking]) -> list[Ranking]:
    return [ranking.select_entries([ranking.best]) for ranking in rankings if ranking.best]
