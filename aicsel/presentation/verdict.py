"""The interpretation of a ranking, as plain sentences without markup."""

from collections.abc import Sequence
from typing import NamedTuple

from aicsel.core.flags import Flag, FlagKind, has_flag
from aicsel.core.results import Status
from aicsel.presentation.dependence import format_dependence
from aicsel.presentation.flag_descriptions import FLAG_CAUTIONS, MISFIT_FLAGS, RIVAL_CAUTIONS
from aicsel.presentation.tables.result_table import WEIGHT_FORMAT, format_cell
from aicsel.presentation.wording import format_count, format_list
from aicsel.selection.averaging import find_decisive_options
from aicsel.selection.overdispersion import MAX_PLAUSIBLE_C_HAT
from aicsel.selection.ranking import RankedEntry, Ranking, group_equivalent_entries
from aicsel.selection.weights import DECISIVE_WEIGHT

# The decisive options are the finding itself, so their list is rarely abbreviated.
_MAX_LISTED_OPTIONS = 12
# The `flags` column shows the other rivals in doubt, and `same_as` the other equivalent models.
_MAX_LISTED_RIVALS = 2
_MAX_LISTED_CLASSES = 4


class Statement(NamedTuple):
    """One or more sentences of a verdict."""

    text: str
    is_caution: bool = False


def format_verdict(ranking: Ranking) -> list[str]:
    return [statement.text for statement in compose_verdict(ranking)]


def format_joint_verdict(rankings: Sequence[Ranking]) -> list[str]:
    return [statement.text for statement in compose_joint_verdict(rankings)]


def compose_verdict(ranking: Ranking) -> list[Statement]:
    """State the conclusion, and then each qualification of it."""
    if ranking.is_partial:
        scope = format_weight_scope(ranking)
        text = f"No verdict yet. {scope} Merge all the parts with `aicsel rank`."
        return [Statement(text, is_caution=True)]
    if ranking.best is None:
        return [Statement("No model could be ranked.", is_caution=True)]
    statements = [
        Statement(_format_conclusion(ranking, ranking.best)),
        *_compose_dependence_cautions([ranking]),
        Statement(_format_best_model_caution(ranking, ranking.best), is_caution=True),
        Statement(_format_decisive_options(ranking)),
        *_compose_rival_cautions([ranking]),
        Statement(_format_unranked_models(ranking), is_caution=True),
        Statement(_format_rejected_models(ranking)),
        Statement(format_weight_scope(ranking)),
    ]
    return [statement for statement in statements if statement.text]


def compose_joint_verdict(rankings: Sequence[Ranking]) -> list[Statement]:
    """Summarize the verdicts on many datasets, each of which was ranked separately."""
    if partial_ranking := next((ranking for ranking in rankings if ranking.is_partial), None):
        return compose_verdict(partial_ranking)
    datasets_by_finding: dict[str, list[str]] = {}
    datasets_by_caution: dict[str, list[str]] = {}
    for ranking in rankings:
        datasets_by_finding.setdefault(_format_finding(ranking), []).append(ranking.dataset)
        for caution in _list_cautions(ranking):
            datasets_by_caution.setdefault(caution, []).append(ranking.dataset)

    statements = [
        Statement(
            f"{finding} in {len(names):,} of {len(rankings):,} datasets ({format_list(names)})."
        )
        for finding, names in sorted(datasets_by_finding.items(), key=lambda item: -len(item[1]))
    ]
    statements += _compose_dependence_cautions(rankings)
    for caution, names in datasets_by_caution.items():
        text = f"Be careful with the leading model in {_format_datasets(names)}: {caution}."
        statements.append(Statement(text, is_caution=True))
    statements += _compose_rival_cautions(rankings)
    incomplete = [each for each in rankings if each.ranked and _list_unranked_models(each)]
    if incomplete:
        models = dict.fromkeys(name for each in incomplete for name in _list_unranked_models(each))
        datasets = _format_datasets([ranking.dataset for ranking in incomplete])
        text = (
            f"{format_list(list(models))} could not be ranked in {datasets}, and might be better."
        )
        statements.append(Statement(text, is_caution=True))
    equivalences = dict.fromkeys(
        text for ranking in rankings for text in format_equivalences(ranking.ranked)
    )
    statements += map(Statement, list(equivalences)[:_MAX_LISTED_CLASSES])
    if any(ranking.collection_size for ranking in rankings):
        statements.append(
            Statement("Weights are over the models visited, not the whole collection.")
        )
    return statements


def format_weight_scope(ranking: Ranking) -> str:
    """Say which models the weights are normalized over. Return "" for the whole collection."""
    if ranking.is_partial:
        shards = {entry.fit.shard.split()[0] for entry in ranking.entries if entry.fit.shard}
        return (
            f"Weights are over shard {format_list(sorted(shards))} alone, not the whole collection."
        )
    if size := ranking.collection_size:
        return f"Weights are over the {len(ranking.entries):,} models visited, of {size:,}."
    return ""


def format_equivalences(entries: Sequence[RankedEntry]) -> list[str]:
    """Name the best classes of equivalent models among `entries`."""
    classes = group_equivalent_entries(entry for entry in entries if entry.equivalent_models)
    return [
        f"{format_list(_list_class_names(members[0]))} differ only in names, so they share one "
        "model's weight."
        for members in classes[:_MAX_LISTED_CLASSES]
    ]


def _list_class_names(entry: RankedEntry) -> list[str]:
    return sorted([entry.fit.model, *entry.equivalent_models])


def _format_class_name(entry: RankedEntry) -> str:
    """Return the same name for all equivalent models, such as `a (same as b and c)`."""
    first, *others = _list_class_names(entry)
    return f"{first} (same as {format_list(others)})" if others else first


def _format_datasets(names: Sequence[str]) -> str:
    return f"{format_count(len(names), 'dataset')} ({format_list(names)})"


def _format_finding(ranking: Ranking) -> str:
    """Return the conclusion without numbers, so that datasets can be grouped by it."""
    if ranking.best is None or len(ranking.distinct_entries) == 1:
        return "Too few models are ranked to compare any"
    if ranking.is_decisive:
        return f"{_format_class_name(ranking.best)} is the best of these models"
    return f"Inconclusive, with no weight above {DECISIVE_WEIGHT},"


def _format_conclusion(ranking: Ranking, best: RankedEntry) -> str:
    name, weight = _format_class_name(best), format_cell(best.class_weight, WEIGHT_FORMAT)
    entries = ranking.distinct_entries
    if len(entries) == 1:
        is_alone = len(ranking.entries) == 1
        premise = "There is only one model" if is_alone else f"Only {name} is ranked"
        return f"{premise}, so nothing was compared: its weight of 1 is no evidence."
    if ranking.is_decisive and (_has_misfit(ranking) or ranking.is_adjusted):
        return f"{name} is the best of these models (weight {weight}), but may not be a good one."
    if ranking.is_decisive:
        return f"{name} is the best of these models, with weight {weight}."

    second, rivals = entries[1], [entry for entry in entries[1:] if entry.in_set]
    ratio = format_cell(second.evidence_ratio, ".1f")
    comparison = "level with" if ratio == "1.0" else f"{ratio} times that of"
    noun = "model" if len(entries) == len(ranking.ranked) else "distinct model"
    text = (
        f"Inconclusive: no model has a weight above {DECISIVE_WEIGHT}. {name} leads with {weight}, "
        f"{comparison} {_format_class_name(second)}. The 95% set holds {len(rivals) + 1:,} of "
        f"{format_count(len(entries), noun)}."
    )
    if rivals and all(has_flag(rival.flags, FlagKind.UNINFORMATIVE) for rival in rivals):
        text += " The others in it only add parameters that hardly improve the fit."
    return text


def _get_best_model_flags(ranking: Ranking) -> list[Flag]:
    """Omit the flags that c-hat or an inflation corrects for, although the residuals keep them."""
    flags = ranking.best.flags if ranking.best else ()
    corrected_kinds = {FlagKind.OVERDISPERSED} if ranking.c_hat else set()
    if ranking.inflation > 1:
        corrected_kinds = {FlagKind.OVERDISPERSED, FlagKind.AUTOCORRELATED}
    return [flag for flag in flags if flag.kind not in corrected_kinds]


def _has_misfit(ranking: Ranking) -> bool:
    flags = _get_best_model_flags(ranking)
    return ranking.has_implausible_c_hat or any(flag.kind in MISFIT_FLAGS for flag in flags)


def _list_cautions(ranking: Ranking) -> list[str]:
    """Return one clause for each reason to distrust the best model."""
    flags = _get_best_model_flags(ranking)
    cautions = [f"{text} ({kind})" for kind, text in FLAG_CAUTIONS.items() if has_flag(flags, kind)]
    if ranking.has_implausible_c_hat:
        cautions.append(
            f"c-hat is above {MAX_PLAUSIBLE_C_HAT}, so even the fullest model may miss a trend"
        )
    parameters = [flag.argument for flag in flags if flag.kind is FlagKind.BOUND and flag.argument]
    if parameters:
        cautions.append(f"it has {format_list(parameters)} on a bound")
    return cautions


def _format_best_model_caution(ranking: Ranking, best: RankedEntry) -> str:
    cautions = _list_cautions(ranking)
    if not cautions:
        return ""
    has_rivals = len(ranking.entries) > 1
    text = f"Be careful with {best.fit.model if has_rivals else 'it'}: {'; '.join(cautions)}."
    if has_rivals and _has_misfit(ranking):
        text += " Weights only compare the models given, and all of them may be poor."
    return text


def _format_decisive_options(ranking: Ranking) -> str:
    options = [] if ranking.is_decisive else find_decisive_options(ranking)
    if not options:
        return ""
    choices = [f"{option.assumption} = {option.option}" for option in options]
    choice_list = format_list(choices, _MAX_LISTED_OPTIONS)
    return f"The data do favour {choice_list} (weight above {DECISIVE_WEIGHT})."


def _compose_dependence_cautions(rankings: Sequence[Ranking]) -> list[Statement]:
    return [Statement(text, is_caution=True) for text in format_dependence(rankings)]


def _compose_rival_cautions(rankings: Sequence[Ranking]) -> list[Statement]:
    """Name the rivals of the best models whose scores are in doubt, however far behind they are."""
    statements = []
    for kind, template in RIVAL_CAUTIONS.items():
        rivals = [
            entry.fit
            for ranking in rankings
            for entry in ranking.distinct_entries[1:]
            if has_flag(entry.flags, kind)
        ]
        if rivals:
            names = list(dict.fromkeys(fit.model for fit in rivals))
            text = template.format(format_list(names, _MAX_LISTED_RIVALS)) + f" ({kind})"
            if len(rankings) > 1:
                datasets = list(dict.fromkeys(fit.dataset for fit in rivals))
                text += f" in {_format_datasets(datasets)}"
            statements.append(Statement(text + ".", is_caution=True))
    return statements


def _list_unranked_models(ranking: Ranking) -> list[str]:
    """List the models that have no score, except those that screening rejected."""
    return [entry.fit.model for entry in ranking.unranked if entry.status != Status.REJECTED]


def _format_unranked_models(ranking: Ranking) -> str:
    names = _list_unranked_models(ranking)
    text = f"{format_list(names)} could not be ranked, and might be better." if names else ""
    doubtful_names = [
        entry.fit.model
        for entry in ranking.unranked
        if has_flag(entry.flags, FlagKind.INTEGRATORS_DISAGREE)
    ]
    if doubtful_names:
        caution = RIVAL_CAUTIONS[FlagKind.INTEGRATORS_DISAGREE]
        text += f" {caution.format(format_list(doubtful_names))}."
    return text


def _format_rejected_models(ranking: Ranking) -> str:
    count = sum(entry.status == Status.REJECTED for entry in ranking.unranked)
    return f"Screening rejected {format_count(count, 'model')} before fitting." if count else ""
