"""The display forms of the ranking tables. `top` is the number of models to show, or None for all.

Each form selects, groups, labels and annotates the rows of a builder in `ranking.py`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from aicsel.core.flags import Flag, FlagKind
from aicsel.core.messages import Message
from aicsel.presentation.flag_descriptions import FLAG_DESCRIPTIONS
from aicsel.presentation.tables.dataset_display import (
    arrange_best_estimates,
    arrange_best_models,
    arrange_dataset_comparison,
)
from aicsel.presentation.tables.ranking import (
    ASSUMPTION_PREFIX,
    build_assumptions_table,
    build_averages_table,
    build_estimates_table,
    build_evidence_table,
    build_ranking_table,
)
from aicsel.presentation.tables.ranking_columns import (
    COLUMN_FORMATS,
    SHOW_ALL,
    arrange_columns,
    format_flags,
    label_textbook_columns,
)
from aicsel.presentation.tables.result_table import (
    WEIGHT_FORMAT,
    ResultTable,
    RowEmphasis,
    format_cell,
)
from aicsel.presentation.verdict import (
    Statement,
    compose_joint_verdict,
    compose_verdict,
    format_equivalences,
    format_weight_scope,
)
from aicsel.presentation.wording import format_count, format_title
from aicsel.selection.criteria import CRITERION_LABELS
from aicsel.selection.ranking import RankedEntry, Ranking, RankingEntry

_STATISTICS_COLUMNS = (
    *("model", "k", "loglik", "rss", "rmse", "r2", "adj_r2", "aicc", "aic", "bic", "qaicc"),
    *("delta", "weight", "cum_weight", "evidence_ratio", "in_set", "support"),
    *("hits", "starts", "flags"),
)
_ROBUST_COLUMNS = ("robust_delta", "robust_weight", "robust_in_set")
# With more datasets, the overview summarizes them instead of showing the tables of each.
_MAX_DETAILED_DATASETS = 4
# With more datasets, the overview omits the tables that have a column for each.
_MAX_COMPARED_DATASETS = 24
# More assumption columns fit in no terminal or page, so the model names take their place.
_MAX_ASSUMPTION_COLUMNS = 12


def arrange_overview(
    rankings: Sequence[Ranking], top: int | None, title: str = ""
) -> list[ResultTable]:
    """Arrange the default output. The verdict precedes the ranking, whose length varies."""
    if top is None or len(rankings) <= _MAX_DETAILED_DATASETS:
        tables = _arrange_detailed_overview(rankings, top)
        visible_entries = [entry for ranking in rankings for entry in ranking.ranked[:top]]
    else:
        tables = _arrange_summary_overview(rankings, top)
        visible_entries = [ranking.best for ranking in rankings if ranking.best]
    return [
        *([ResultTable(title=title)] if title else []),
        *(table for table in tables if table.rows or not table.columns),
        *arrange_flag_legend([flag for entry in visible_entries for flag in entry.flags]),
    ]


def _arrange_detailed_overview(rankings: Sequence[Ranking], top: int | None) -> list[ResultTable]:
    tables = []
    for ranking in rankings:
        tables += [
            _arrange_verdict(compose_verdict(ranking), ranking.dataset),
            arrange_ranking(ranking, top),
            arrange_unranked(ranking, top),
        ]
        if len(rankings) == 1:
            tables.append(arrange_assumptions(ranking))
        if ranking.best:
            tables.append(arrange_estimates(ranking, ranking.best))
    if len(rankings) > 1:
        tables += arrange_dataset_comparison(rankings, top)
    return tables


def _arrange_summary_overview(rankings: Sequence[Ranking], top: int) -> list[ResultTable]:
    tables = [_arrange_verdict(compose_joint_verdict(rankings)), arrange_best_models(rankings)]
    if len(rankings) <= _MAX_COMPARED_DATASETS:
        tables += arrange_dataset_comparison(rankings, top)
    return [*tables, arrange_best_estimates(rankings), _arrange_all_unranked(rankings, top)]


def _arrange_verdict(statements: Sequence[Statement], dataset: str = "") -> ResultTable:
    return ResultTable(
        title=format_title("Verdict", dataset),
        notes=[statement.text for statement in statements],
        cautions=[statement.text for statement in statements if statement.is_caution],
    )


def arrange_flag_legend(flags: Sequence[Flag]) -> list[ResultTable]:
    kinds = {flag.kind for flag in flags}
    notes = [t"{kind}: {text}" for kind, text in FLAG_DESCRIPTIONS.items() if kind in kinds]
    return [ResultTable(title="Flags", notes=notes)] if notes else []


def arrange_ranking(ranking: Ranking, top: int | None = None) -> ResultTable:
    """Arrange the main columns of the ranking, with one column for each assumption."""
    table = _build_ranked_rows(ranking, top)
    table = table.assign_column("rank", range(1, len(table.rows) + 1))
    assumptions = _select_assumption_columns(table)
    scores = [ranking.criterion.value, "delta", "weight", "in_set", "support"]
    if ranking.is_adjusted:
        scores = [*_ROBUST_COLUMNS, ranking.criterion.value, "weight"]
    columns = ["rank", "model", *assumptions, "k", *scores, "flags"]

    # This column follows from the others, as a name like `logistic+linear` does from the options.
    derived = "robust_delta" if ranking.is_adjusted else "support"
    omission_choices = [assumptions, [*assumptions, derived]]
    if _has_composite_names(table, assumptions):
        omission_choices = [["model"], ["model", derived], *omission_choices]
    else:
        omission_choices = [[derived], *omission_choices]
    table = _annotate_ranking(table, columns, ranking, top)
    return replace(
        table,
        labels={**table.labels}
        | {name: name.removeprefix(ASSUMPTION_PREFIX) for name in assumptions},
        omission_choices=omission_choices,
    )


def _select_assumption_columns(table: ResultTable) -> list[str]:
    """Select the assumptions that differ between the rows and do not just repeat the names."""
    models = table.get_column("model")
    names = [
        name
        for name in table.columns
        if name.startswith(ASSUMPTION_PREFIX)
        and len(set(options := table.get_column(name))) > 1
        and options != models
    ]
    return names if len(names) <= _MAX_ASSUMPTION_COLUMNS else []


def _has_composite_names(table: ResultTable, assumptions: Sequence[str]) -> bool:
    """Whether the model names join options with `+`, and `assumptions` identify each row."""
    choices = {tuple(row) for row in table.select_columns(*assumptions).rows}
    is_identified = bool(assumptions) and len(choices) == len(table.rows)
    return is_identified and any("+" in model for model in table.get_column("model"))


def arrange_statistics(ranking: Ranking, top: int | None = None) -> ResultTable:
    """Arrange the ranking with every statistic."""
    columns = list(_STATISTICS_COLUMNS)
    if ranking.is_adjusted:
        columns[2:2] = _ROBUST_COLUMNS
    return _annotate_ranking(_build_ranked_rows(ranking, top), columns, ranking, top)


def _build_ranked_rows(ranking: Ranking, top: int | None) -> ResultTable:
    entries = ranking.ranked[:top]
    table = build_ranking_table([ranking.select_entries(entries)])
    return table.assign_column("flags", [format_flags(entry) for entry in entries])


def _annotate_ranking(
    table: ResultTable, columns: Sequence[str], ranking: Ranking, top: int | None
) -> ResultTable:
    subject = "Robust ranking" if ranking.is_adjusted else "Ranking"
    title = format_title(f"{subject} by {CRITERION_LABELS[ranking.criterion]}", ranking.dataset)
    title += f": {format_count(len(ranking.entries), 'model')}"
    if ranking.n is not None:
        title += f", {format_count(ranking.n, 'measurement')}"
    notes = [_format_truncation_note(ranking, top), format_weight_scope(ranking)]
    if ranking.is_adjusted:
        notes.append("Scores that are not marked robust take the spec's noise at its word.")
    notes += format_equivalences(ranking.ranked[:top])
    if ranking.c_hat:
        notes.append(
            f"c-hat is {ranking.c_hat:.4g}, from the fullest model. It counts in K, and widens the "
            "standard errors by its square root."
        )
    return replace(
        label_textbook_columns(arrange_columns(table, columns, title, notes), ranking),
        row_emphasis=[_get_row_emphasis(ranking, entry) for entry in ranking.ranked[:top]],
    )


def _get_row_emphasis(ranking: Ranking, entry: RankedEntry) -> RowEmphasis:
    if entry is ranking.best:
        return RowEmphasis.LEADER
    return RowEmphasis.CONFIDENCE_SET if entry.in_set else RowEmphasis.NONE


def arrange_unranked(ranking: Ranking, top: int | None = None) -> ResultTable:
    table = _build_unranked_rows([ranking.select_entries(ranking.unranked[:top])])
    omitted_counts = Counter(entry.status for entry in ranking.unranked[len(table.rows) :])
    omitted = ", ".join(f"{count:,} more {status}" for status, count in omitted_counts.items())
    notes = [t"And {omitted}; {SHOW_ALL} shows all."] if omitted else []
    title = format_title("Not ranked", ranking.dataset)
    return arrange_columns(table, ["model", "status", "reason"], title, notes)


def _build_unranked_rows(rankings: Sequence[Ranking]) -> ResultTable:
    rows = [
        (ranking.dataset, entry.fit.model, entry.status, " ".join(entry.reason.split()))
        for ranking in rankings
        for entry in ranking.unranked
    ]
    return ResultTable(columns=("dataset", "model", "status", "reason"), rows=rows)


def _arrange_all_unranked(rankings: Sequence[Ranking], top: int) -> ResultTable:
    table = _build_unranked_rows(rankings)
    omitted_count = len(table.rows) - top
    notes = [t"And {omitted_count:,} more; {SHOW_ALL} shows all."] if omitted_count > 0 else []
    table = replace(table, rows=table.rows[:top])
    return arrange_columns(table, ["dataset", "model", "status", "reason"], "Not ranked", notes)


def arrange_assumptions(ranking: Ranking) -> ResultTable:
    table = build_assumptions_table([ranking])
    weights = ["weight", "balanced_weight"]
    if ranking.is_adjusted:
        weights = ["robust_weight", "robust_balanced_weight", "weight"]
    notes = [format_weight_scope(ranking)]
    if any(
        format_cell(weight, ".3f") != format_cell(balanced_weight, ".3f")
        for weight, balanced_weight in table.select_columns(*weights[:2]).rows
    ):
        note = "The balanced weight removes the advantage of an option that has more models."
        notes.insert(0, note)
    title = format_title("Assumptions", ranking.dataset)
    table = arrange_columns(table, ["assumption", "option", "models", *weights], title, notes)
    return replace(label_textbook_columns(table, ranking), key_column_count=2)


def arrange_estimates(ranking: Ranking, entry: RankingEntry) -> ResultTable:
    fit = entry.fit
    table = build_estimates_table([ranking.select_entries([entry])])
    remarks = [_format_parameter_remark(entry, name) for name in table.get_column("parameter")]
    statistics = {
        "RSS": format_cell(fit.rss, ".4g"),
        "RMSE": format_cell(fit.rmse, ".4g"),
        "R²": format_cell(fit.r2, ".4f"),
        "adjusted R²": format_cell(fit.adj_r2, ".4f"),
    }
    summary = ", ".join(f"{name} {text}" for name, text in statistics.items() if text)
    table = arrange_columns(
        table.assign_column("note", remarks),
        ["parameter", "robust_estimate", "robust_se", "estimate", "se", "note"],
        format_title(f"Estimates of {fit.model}", ranking.dataset),
        [f"Textbook fit: {summary}" if summary and ranking.has_refits else summary],
    )
    return label_textbook_columns(table, ranking)


def arrange_averages(ranking: Ranking) -> ResultTable:
    table = build_averages_table([ranking])
    notes = [
        "Each average is over the models that estimate the parameter. It makes sense only if the "
        "parameter means the same in all of them.",
        format_weight_scope(ranking),
    ]
    title = format_title("Model averages", ranking.dataset)
    return arrange_columns(table, table.columns[1:], title, notes)


def arrange_evidence(ranking: Ranking, top: int | None) -> ResultTable:
    """Pivot the evidence ratios into a matrix, whose diagonal is 1."""
    pairs = build_evidence_table([ranking], top).select_columns("model", "versus", "evidence_ratio")
    ratios = {(model, rival): ratio for model, rival, ratio in pairs.rows}
    models = [entry.fit.model for entry in ranking.ranked[:top]]
    ranks = [str(index + 1) for index in range(len(models))]
    notes = [
        "The weight of the row's model over that of the column's.",
        _format_truncation_note(ranking, top),
    ]
    return ResultTable(
        title=format_title("Evidence ratios", ranking.dataset),
        columns=["#", "model", *ranks],
        rows=[
            [rank, model, *(ratios.get((model, rival), 1.0) for rival in models)]
            for rank, model in zip(ranks, models, strict=True)
        ],
        notes=[note for note in notes if note],
        formats=dict.fromkeys(ranks, COLUMN_FORMATS["evidence_ratio"]),
        key_column_count=2,
    )


def _format_truncation_note(ranking: Ranking, top: int | None) -> Message:
    if not top or top >= len(ranking.ranked):
        return ""
    models = format_count(len(ranking.ranked) - top, "more model")
    weight = format_cell(ranking.compute_tail_weight(top), WEIGHT_FORMAT)
    return t"And {models}, with weight {weight} in all; {SHOW_ALL} shows all."


def _format_parameter_remark(entry: RankingEntry, parameter: str) -> str:
    if parameter in entry.fit.divergent_parameters:
        return "runs off to infinity"
    return "on a bound" if Flag(FlagKind.BOUND, parameter) in entry.flags else ""
