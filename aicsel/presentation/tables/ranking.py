"""The builders of the ranking tables: fixed column names, full precision, all datasets together."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import lru_cache
from itertools import chain, permutations
lazy import json

from aicsel.core.dependence import Dependence
from aicsel.core.options import Criterion
from aicsel.core.results import Fit, Independence
from aicsel.core.symmetry import Symmetry
from aicsel.presentation.tables.result_table import WEIGHT_FORMAT, Cell, ResultTable, Row
from aicsel.selection.averaging import (
    compute_assumption_weights,
    compute_model_averages,
    sort_models_by_total_weight,
)
from aicsel.selection.criteria import CRITERION_LABELS
from aicsel.selection.ranking import RankedEntry, Ranking, RankingEntry
from aicsel.selection.weights import compute_evidence_ratio

ASSUMPTION_PREFIX = "assume."
ROBUST_PREFIX = "robust_"
SCORE_FORMAT = ".2f"
# With more datasets, the comparison has room for only their weights.
MAX_DATASETS_WITH_SCORES = 4

_FIT_COLUMNS = ("dataset", "model", "status", "n", "k", "loglik", "rss", "rmse", "r2", "adj_r2")
_SCORE_COLUMNS = (Criterion.AIC, Criterion.AICC, Criterion.BIC)
_WEIGHT_COLUMNS = ("delta", "weight", "cum_weight", "evidence_ratio", "in_set")
_DIAGNOSTIC_COLUMNS = ("flags", "reason", "starts", "hits", "data_id")
# These come last, and only if some row has a value.
_OPTIONAL_COLUMNS = (
    *("support", "qaicc", "c_hat", "dispersion", "dispersion_df"),
    *("runaways", "contains", "shard", "space"),
    *("model_id", "same_as", "symmetries", "ambiguous", "k_declared", "loglik_error"),
    *("independence", "dependence", "robust_delta", "robust_status", "robust_reason"),
    *("robust_loglik", "robust_flags", "robust_runaways", "robust_contains", "robust_ambiguous"),
)
_ROBUST_WEIGHT_COLUMNS = ("robust_weight", "robust_in_set")
_NO_REFIT = Fit(model="")


def is_ranking_column(name: str) -> bool:
    """Whether `build_ranking_table` can have a column of this name."""
    required = (*_FIT_COLUMNS, *_SCORE_COLUMNS, *_WEIGHT_COLUMNS, *_DIAGNOSTIC_COLUMNS)
    prefixes = (ASSUMPTION_PREFIX, "est.", "se.", "robust_est.", "robust_se.")
    columns = (*required, *_OPTIONAL_COLUMNS, *_ROBUST_WEIGHT_COLUMNS)
    return name in columns or name.startswith(prefixes)


def build_ranking_table(rankings: Sequence[Ranking]) -> ResultTable:
    """Build the results file, from which `read_results` can restore the same rankings.

    The order of the rows, and every column without `robust_`, are those of the textbook ranking.
    """
    pairs = [(ranking, entry) for ranking in rankings for entry in ranking.textbook.entries]
    entries = [entry for _, entry in pairs]
    refits = [_get_refit(ranking, entry) or _NO_REFIT for ranking, entry in pairs]
    refit_parameters = _collect_unique_names(refit.estimates for refit in refits)
    assumptions = _collect_unique_names(entry.fit.assumptions for entry in entries)
    parameters = _collect_unique_names(entry.fit.estimates for entry in entries)
    optional_rows = [(*_get_optional_cells(*pair), *_get_dependence_cells(*pair)) for pair in pairs]
    optional_indices = [
        index
        for index in range(len(_OPTIONAL_COLUMNS))
        if any(cells[index] is not None for cells in optional_rows)
    ]
    return ResultTable(
        columns=[
            *_FIT_COLUMNS,
            *(criterion.value for criterion in _SCORE_COLUMNS),
            *_WEIGHT_COLUMNS,
            *_DIAGNOSTIC_COLUMNS,
            *(ASSUMPTION_PREFIX + name for name in assumptions),
            *(f"est.{name}" for name in parameters),
            *(f"se.{name}" for name in parameters),
            *(_OPTIONAL_COLUMNS[index] for index in optional_indices),
            *_ROBUST_WEIGHT_COLUMNS,
            *(f"robust_est.{name}" for name in refit_parameters),
            *(f"robust_se.{name}" for name in refit_parameters),
        ],
        rows=[
            [
                *_get_required_cells(entry),
                *map(entry.fit.assumptions.get, assumptions),
                *map(entry.fit.estimates.get, parameters),
                *map(entry.fit.standard_errors.get, parameters),
                *(optional_cells[index] for index in optional_indices),
                *_get_robust_weight_cells(ranking, entry),
                *map(refit.estimates.get, refit_parameters),
                *map(refit.standard_errors.get, refit_parameters),
            ]
            for (ranking, entry), optional_cells, refit in zip(
                pairs, optional_rows, refits, strict=True
            )
        ],
        key_column_count=2,
    )


def build_assumptions_table(rankings: Sequence[Ranking]) -> ResultTable:
    """Build one row for each option, in the order of the robust weights."""
    rows: list[Row] = []
    for ranking in rankings:
        options = compute_assumption_weights(ranking)
        textbook_options = (
            compute_assumption_weights(ranking.textbook) if ranking.is_adjusted else options
        )
        textbook_by_key = {(each.assumption, each.option): each for each in textbook_options}
        for option in options:
            textbook = textbook_by_key[option.assumption, option.option]
            weights = (
                (None, None) if ranking.lacks_refits else (option.weight, option.balanced_weight)
            )
            rows.append((ranking.dataset, *textbook, *weights))
    columns = ("dataset", "assumption", "option", "models", "weight", "balanced_weight")
    return ResultTable(columns=(*columns, "robust_weight", "robust_balanced_weight"), rows=rows)


def build_averages_table(rankings: Sequence[Ranking]) -> ResultTable:
    rows = [
        (
            ranking.dataset,
            row.parameter,
            row.model_count,
            row.weight,
            row.estimate,
            row.standard_error,
            row.reason or None,
        )
        for ranking in rankings
        for row in compute_model_averages(ranking)
    ]
    columns = ("dataset", "parameter", "models", "weight", "estimate", "se", "reason")
    table = ResultTable(columns=columns, rows=rows)
    return table if any(table.get_column("reason")) else table.drop_columns("reason")


def build_estimates_table(rankings: Sequence[Ranking]) -> ResultTable:
    rows: list[Row] = []
    for ranking in rankings:
        for fit in (entry.fit for entry in ranking.entries):
            fits = (ranking.textbook.entries_by_model[fit.model].fit, fit)
            for name in fits[0].estimates:
                cells = [
                    (each.estimates.get(name), ranking.compute_standard_error(each, name))
                    for each in fits
                ]
                rows.append((ranking.dataset, fit.model, name, *chain.from_iterable(cells)))
    robust_columns = ("robust_estimate", "robust_se")
    columns = ("dataset", "model", "parameter", "estimate", "se", *robust_columns)
    table = ResultTable(columns=columns, rows=rows)
    is_adjusted = any(ranking.is_adjusted for ranking in rankings)
    return table if is_adjusted else table.drop_columns(*robust_columns)


def build_evidence_table(rankings: Sequence[Ranking], top: int | None) -> ResultTable:
    """Build one row for each ordered pair of the `top` best models."""
    rows = [
        (
            ranking.dataset,
            entry.fit.model,
            rival.fit.model,
            compute_evidence_ratio(rival.score - entry.score),
        )
        for ranking in rankings
        for entry, rival in permutations(ranking.ranked[:top], 2)
    ]
    return ResultTable(columns=("dataset", "model", "versus", "evidence_ratio"), rows=rows)


def build_datasets_table(rankings: Sequence[Ranking], top: int | None = None) -> ResultTable:
    """Build one row for each of the `top` models, with its score and weight in each dataset."""
    models = sort_models_by_total_weight(rankings)[:top]
    columns: dict[str, Sequence[Cell]] = {"model": models}
    formats, labels = {}, {}
    for ranking in rankings:
        entries = _find_ranked_entries(ranking.textbook, models)
        weight_column = f"weight {ranking.dataset}".strip()
        if len(rankings) <= MAX_DATASETS_WITH_SCORES:
            score_column = f"{CRITERION_LABELS[ranking.criterion]} {ranking.dataset}".strip()
            columns[score_column] = [entry.score if entry else None for entry in entries]
            formats[score_column] = SCORE_FORMAT
        else:
            labels[weight_column] = ranking.dataset
        columns[weight_column] = [entry.weight if entry else None for entry in entries]
        formats[weight_column] = WEIGHT_FORMAT
        if ranking.is_adjusted:
            robust_column, entries = (
                ROBUST_PREFIX + weight_column,
                _find_ranked_entries(ranking, models),
            )
            columns[robust_column] = [entry.weight if entry else None for entry in entries]
            formats[robust_column] = WEIGHT_FORMAT
            labels[robust_column] = labels.get(weight_column, f"robust {weight_column}")
    rows = list(zip(*columns.values(), strict=True))
    return ResultTable(columns=list(columns), rows=rows, formats=formats, labels=labels)


def _find_ranked_entries(ranking: Ranking, models: Iterable[str]) -> list[RankedEntry | None]:
    entries = map(ranking.entries_by_model.get, models)
    return [entry if isinstance(entry, RankedEntry) else None for entry in entries]


def _get_required_cells(entry: RankingEntry) -> tuple[Cell, ...]:
    fit = entry.fit
    weight_cells: Sequence[Cell] = (None,) * len(_WEIGHT_COLUMNS)
    if isinstance(entry, RankedEntry):
        weight_cells = [getattr(entry, column) for column in _WEIGHT_COLUMNS]
    flags = _join_names(map(str, entry.flags))
    single_line_reason = " ".join(entry.reason.split())
    return (
        *(fit.dataset, fit.model, entry.status, fit.n, entry.k),
        *(fit.loglik, fit.rss, fit.rmse, fit.r2, fit.adj_r2),
        *map(entry.scores.get, _SCORE_COLUMNS),
        *weight_cells,
        *(flags, single_line_reason, fit.starts, fit.hits, fit.data_id),
    )


def _get_optional_cells(ranking: Ranking, entry: RankingEntry) -> tuple[Cell, ...]:
    fit = entry.fit
    return (
        entry.support if isinstance(entry, RankedEntry) else None,
        entry.scores.get(Criterion.QAICC),
        ranking.c_hat,
        fit.dispersion,
        fit.dispersion_df,
        _join_names(fit.divergent_parameters) or None,
        _join_names(fit.nested_models) or None,
        fit.shard or None,
        fit.collection_size,
        fit.model_id or None,
        _join_names(entry.equivalent_models) or None if isinstance(entry, RankedEntry) else None,
        _format_symmetries(fit.symmetries) if fit.symmetries else None,
        _join_names(fit.ambiguous_parameters) or None,
        fit.k_declared,
        fit.loglik_error,
    )


def _get_refit(ranking: Ranking, entry: RankingEntry) -> Fit | None:
    """Omit the refits of merged runs that found different dependences."""
    return entry.fit.robust if ranking.independence.dependence else None


def _get_robust_weight_cells(ranking: Ranking, entry: RankingEntry) -> tuple[Cell, Cell]:
    robust = ranking.entries_by_model[entry.fit.model] if ranking.is_adjusted else entry
    if isinstance(robust, RankedEntry) and not ranking.lacks_refits:
        return robust.weight, robust.in_set
    return None, None


def _get_dependence_cells(ranking: Ranking, entry: RankingEntry) -> tuple[Cell, ...]:
    outcome = entry.fit.independence.outcome
    outcome_cell = None if outcome is Independence.UNTESTED else outcome
    refit, dependence = _get_refit(ranking, entry), ranking.independence.dependence
    if refit is None or dependence is None:
        return (outcome_cell, *(None,) * 9)
    robust = ranking.entries_by_model[entry.fit.model]
    return (
        outcome_cell,
        _format_dependence(dependence),
        robust.delta if isinstance(robust, RankedEntry) else None,
        refit.status,
        " ".join(refit.reason.split()) or None,
        refit.loglik,
        _join_names(map(str, robust.flags if ranking.has_refits else refit.flags)) or None,
        _join_names(refit.divergent_parameters) or None,
        _join_names(refit.nested_models) or None,
        _join_names(refit.ambiguous_parameters) or None,
    )


@lru_cache(maxsize=1)  # consecutive rows share it
def _format_dependence(dependence: Dependence) -> str:
    return json.dumps(asdict(dependence), separators=(",", ":"))


def _format_symmetries(symmetries: Sequence[Symmetry]) -> str:
    return json.dumps(
        [{name: source and str(source) for name, source in each.items()} for each in symmetries]
    )


def _join_names(names: Iterable[str]) -> str:
    """Join with semicolons. A name that contains one is quoted as in CSV."""
    return ";".join(
        '"' + name.replace('"', '""') + '"' if ";" in name or name.startswith('"') else name
        for name in names
    )


def _collect_unique_names(groups: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(groups)))
