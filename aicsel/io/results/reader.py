"""Reading of results: aicsel's own files without loss, and tables from other sources."""

import math
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from aicsel.core.errors import InputError, Notice
from aicsel.core.flags import parse_flag
from aicsel.core.messages import Message, Option
from aicsel.core.options import Criterion
from aicsel.core.results import REFIT_FIELDS, Fit, Status
from aicsel.io.results.columns import iter_prefixed_columns, read_fit_fields, read_refit_fields
from aicsel.io.results.dialects import HEADER_SYNONYMS, ScoreColumns
from aicsel.io.tables import Table, read_table
from aicsel.selection.criteria import (
    CRITERION_LABELS,
    compute_criteria,
    compute_least_squares_loglik,
    compute_short_form_offset,
)
lazy from aicsel.io.tables import DataFrame

# The first bytes of every results file that aicsel writes.
_NATIVE_SIGNATURE = b"dataset,model,status,n,k,loglik,rss,"
_SCORE_COLUMNS = ("n", "k", "loglik", "rss", *(criterion.value for criterion in Criterion))
_EXPECTED_HEADERS = (
    "model",
    *_SCORE_COLUMNS,
    *HEADER_SYNONYMS["model"],
    *HEADER_SYNONYMS["loglik"],
)
# Above the round-off of a recomputed score, and below the rounding of a published one.
_SCORE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class ResultsFile:
    """The fits of one file or data frame, in the order of the rows of `table`."""

    fits: Sequence[Fit]
    table: Table

    @property
    def notices(self) -> list[Notice]:
        """The table's own notices, and probable misspellings of dataset and option names."""
        indices = [index for _, index in iter_prefixed_columns(self.table, "assume.")]
        notices = list(self.table.notices)
        for index in [self.table.find_column("dataset"), *indices]:
            if index is not None:
                notices += self.table.check_similar_labels(index)
        return notices


def read_results(
    source: str | Path | DataFrame,
    criterion: Criterion | str | None = None,
    *,
    frame_name: str = "<data frame>",
) -> ResultsFile:
    """Read a file, standard input (`-`), or a data frame that messages call `frame_name`.

    With a `criterion`, a table whose columns cannot provide it is an error.
    """
    table = read_table(
        source,
        expected_columns=_EXPECTED_HEADERS,
        signature=_NATIVE_SIGNATURE,
        frame_name=frame_name,
    )
    if not len(table):
        raise InputError("there are no rows under the header", table.header_location)
    score_columns = ScoreColumns(table)
    columns = read_fit_fields(score_columns)
    refit_columns = read_refit_fields(table)
    fits = []
    for row_index, values in enumerate(zip(*columns.values(), strict=True)):
        try:
            fit = _create_fit(dict(zip(columns, values, strict=True)))
            if refit_columns and refit_columns["status"][row_index]:
                fit = _add_refit(
                    fit, {name: cells[row_index] for name, cells in refit_columns.items()}
                )
            fits.append(fit)
        except InputError as error:
            raise InputError(error.message, table.locate_row(row_index), error.hint) from None
    if criterion:
        _check_score_columns(score_columns, columns.keys(), Criterion(criterion))
    return ResultsFile(_drop_redundant_scores(fits), table)


def _create_fit(fields: dict[str, Any]) -> Fit:
    if not fields["model"]:
        raise InputError("this row has no model name")
    fields["status"] = _parse_status(fields.get("status", ""))
    fields["flags"] = tuple(map(parse_flag, fields.get("flags", ())))
    if (fields.get("rss") or 0) < 0:
        raise InputError(f"rss is {fields['rss']:g}, but a sum of squares cannot be negative")
    if fields["status"] is Status.UNDEFINED and _has_finite_score(fields):
        # Only the criterion of the saved ranking was undefined. Another may be defined.
        fields |= {"status": Status.OK, "reason": ""}
    if fields.get("data_id") and fields.get("loglik") is not None:
        fields["reported_criteria"] = {}  # aicsel's own scores, which may be in the short form
    if fields["status"] is Status.OK:
        fields |= _resolve_likelihood(fields)
    return Fit(**fields)


def _add_refit(fit: Fit, fields: dict[str, Any]) -> Fit:
    fields["status"] = _parse_status(fields["status"])
    fields["flags"] = tuple(map(parse_flag, fields.get("flags", ())))
    # An optional column is omitted if it is empty, which must not leave the textbook value.
    defaults = {name: getattr(Fit(model=""), name) for name in REFIT_FIELDS}
    return replace(fit, robust=replace(fit, **defaults | fields))


def _parse_status(text: str) -> Status:
    value = text.lower() or Status.OK
    if value not in Status:
        hint = "a status is one of " + ", ".join(Status)
        raise InputError(f"unknown status `{value}`", hint=hint)
    return Status(value)


def _has_finite_score(fields: dict[str, Any]) -> bool:
    """Whether the row has a finite loglik or states a finite criterion."""
    values = [fields.get("loglik"), *fields["reported_criteria"].values()]
    return any(value is not None and math.isfinite(value) for value in values)


def _resolve_likelihood(fields: dict[str, Any]) -> dict[str, Any]:
    """Return updated fields: loglik from rss if it is missing, and only finite scores."""
    loglik, rss, n = fields.get("loglik"), fields.get("rss"), fields.get("n")
    scores = fields["reported_criteria"]
    if loglik is None and rss is not None and n:
        loglik = compute_least_squares_loglik(rss, n=n) if rss else math.inf
    if loglik == math.inf or -math.inf in scores.values():
        reason = "the likelihood is unbounded: the fit is perfect"
        return {"status": Status.UNDEFINED, "reason": reason, "loglik": None}
    finite_scores = {name: score for name, score in scores.items() if score != math.inf}
    return {"loglik": loglik, "reported_criteria": finite_scores}


def _drop_redundant_scores(fits: Sequence[Fit]) -> list[Fit]:
    """Drop the reported scores of each dataset in which they all follow from loglik.

    Otherwise all are kept, so that they remain on one scale and a contradiction can be detected.
    """
    stated_datasets = {
        fit.dataset
        for fit in fits
        if fit.status is Status.OK and fit.reported_criteria and not _has_redundant_scores(fit)
    }
    return [
        replace(fit, reported_criteria={})
        if fit.reported_criteria and fit.dataset not in stated_datasets
        else fit
        for fit in fits
    ]


def _has_redundant_scores(fit: Fit) -> bool:
    """Whether the reported scores all follow from loglik, in the full or the short form."""
    computed_scores = compute_criteria(fit)
    differences = [
        computed_scores.get(Criterion(name), math.inf) - score
        for name, score in fit.reported_criteria.items()
    ]
    return any(
        all(abs(difference - offset) < _SCORE_TOLERANCE for difference in differences)
        for offset in (0.0, compute_short_form_offset(fit.n or 0))
    )


def _check_score_columns(columns: ScoreColumns, fields: Set[str], criterion: Criterion) -> None:
    """Require columns that give `criterion`. A row that only lacks values is listed as unranked."""
    table = columns.table
    present = {*fields, *(name for name in Criterion if columns.find_column(name) is not None)}
    sufficient_sets = [{criterion.value}, {"n", "k", "loglik"}, {"n", "k", "rss"}]
    if criterion is Criterion.AIC:
        sufficient_sets.append({"k", "loglik"})
    elif criterion is Criterion.AICC:
        sufficient_sets.append({"n", "k", "aic"})
    if any(names <= present for names in sufficient_sets):
        return
    hint: Message = f"add `{criterion}`, or `n`, `k` and `loglik`, or `n`, `k` and `rss`"
    if "k" not in present and table.find_column("df") is not None:
        hint = t"{hint}; if `df` counts the parameters, rename it to `k`"
    if available := next((other for other in Criterion if other in present), None):
        hint = t"{hint}; or rank with {Option('criterion', available)}"
    message = f"these columns do not give {CRITERION_LABELS[criterion]}"
    raise InputError(message, table.header_location, hint)
