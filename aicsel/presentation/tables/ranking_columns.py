"""The labels and formats that the display forms of the ranking tables share."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from aicsel.core.messages import Message, Option
from aicsel.core.options import Criterion
from aicsel.presentation.tables.ranking import (
    ROBUST_PREFIX,
    SCORE_FORMAT,
)
from aicsel.presentation.tables.result_table import (
    WEIGHT_FORMAT,
    ResultTable,
)
from aicsel.selection.criteria import CRITERION_LABELS
from aicsel.selection.ranking import Ranking, RankingEntry

COLUMN_LABELS = {
    **{criterion.value: label for criterion, label in CRITERION_LABELS.items()},
    "rank": "#",
    "n": "N",
    "k": "K",
    "rss": "RSS",
    "rmse": "RMSE",
    "r2": "R²",
    "adj_r2": "adj. R²",
    "delta": "Δ",
    "cum_weight": "cum.",
    "evidence_ratio": "ratio",
    "in_set": "95% set",
    "set_size": "in 95% set",
    "balanced_weight": "balanced",
    "se": "SE",
    "robust_delta": "robust Δ",
    "robust_weight": "robust weight",
    "robust_in_set": "95% set",
    "robust_balanced_weight": "balanced",
    "robust_estimate": "robust estimate",
    "robust_se": "robust SE",
}
# The labels that change where robust columns stand beside these.
_TEXTBOOK_LABELS = {
    name: f"textbook {COLUMN_LABELS.get(name, name)}"
    for name in ("delta", "weight", "in_set", "estimate", "se")
}
COLUMN_FORMATS = {
    **dict.fromkeys(("loglik", "delta", *Criterion), SCORE_FORMAT),
    **dict.fromkeys(("weight", "cum_weight", "balanced_weight"), WEIGHT_FORMAT),
    **dict.fromkeys(("r2", "adj_r2"), ".4f"),
    **dict.fromkeys(("evidence_ratio", "se"), ".3g"),
}
COLUMN_FORMATS |= {ROBUST_PREFIX + name: spec for name, spec in COLUMN_FORMATS.items()}
SHOW_ALL = Option("top", 0)


def arrange_columns(
    table: ResultTable, columns: Sequence[str], title: str, notes: Iterable[Message]
) -> ResultTable:
    """Select and label those of `columns` that have values, and attach the nonempty `notes`."""
    return replace(
        table.select_nonempty_columns(*columns),
        title=title,
        notes=[note for note in notes if note],
        labels=COLUMN_LABELS,
        formats=COLUMN_FORMATS,
        key_column_count=1,
        caution_columns=("flags", "note", "status"),
    )


def label_textbook_columns(table: ResultTable, ranking: Ranking) -> ResultTable:
    return replace(table, labels=COLUMN_LABELS | _TEXTBOOK_LABELS) if ranking.is_adjusted else table


def format_flags(entry: RankingEntry) -> str:
    """Separate the flags by spaces, at which the cell can wrap."""
    return " ".join(map(str, entry.flags))
