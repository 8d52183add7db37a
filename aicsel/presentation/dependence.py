"""What the test of independence found, in words, with the line that would state it in the spec."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from aicsel.core.dependence import Dependence, DependenceKind, ErrorStructure, RandomSuggestion
from aicsel.presentation.wording import format_count, format_list
from aicsel.selection.ranking import Ranking

_OVERDISPERSED_FAMILIES = {"poisson": "negative_binomial", "binomial": "beta_binomial"}
# Independent noise is worth a parameter if it causes this share of the differences of neighbors.
_MIN_WHITE_SHARE = 0.3
_LACKING_REFITS = (
    "The errors are dependent or overdispersed{}, but these results come from separate runs that "
    "share no allowance for it, so the weights overstate the evidence. Run `aicsel fit` on the "
    "whole collection; with the same cache, it repeats no search."
)


def format_dependence(rankings: Sequence[Ranking]) -> list[str]:
    """State the finding, and any lack of refits. Several datasets are summarized together."""

    def format_scope(subset: Sequence[Ranking]) -> str:
        names = [ranking.dataset for ranking in subset]
        scope = f" in {format_count(len(names), 'dataset')} ({format_list(names)})"
        return scope if len(rankings) > 1 else ""

    sentences = []
    if adjusted := [ranking for ranking in rankings if ranking.is_adjusted]:
        dependences = list(filter(None, (each.independence.dependence for each in adjusted)))
        structures = [structure for each in dependences for structure in each.structures]
        findings = _iter_findings(structures, has_numbers=len(adjusted) == 1)
        is_correlated = any(each.kinds != (DependenceKind.OVERDISPERSION,) for each in structures)
        problem = "not independent" if is_correlated else "overdispersed"
        sentences.append(
            f"The errors are {problem}{format_scope(adjusted)}: {'; '.join(findings)}. "
            f"The robust weights and intervals allow for that.{_format_advice(dependences)}"
        )
    if lacking := [ranking for ranking in rankings if ranking.lacks_refits]:
        sentences.append(_LACKING_REFITS.format(format_scope(lacking)))
    return sentences


def _iter_findings(structures: Sequence[ErrorStructure], *, has_numbers: bool) -> Iterator[str]:
    for kind in DependenceKind:
        matches = [structure for structure in structures if kind in structure.kinds]
        if not matches:
            continue
        names = format_list(list(dict.fromkeys(structure.observable for structure in matches)))
        if kind is DependenceKind.DRIFT:
            correlation = max(structure.lag_correlation for structure in matches)
            size = f" (neighbours correlate by {min(correlation, 0.99):.2f})" if has_numbers else ""
            yield f"the residuals of {names} drift{size}, or else every model misses a trend"
        elif kind is DependenceKind.OFFSETS:
            unit = f"`{matches[0].series[-1]}`" if matches[0].series else "experiment"
            yield (
                f"in {names}, each {unit} lies off the fitted curve, by chance or by an effect "
                "that every model lacks"
            )
        else:
            dispersion = max(structure.dispersion for structure in matches)
            size = f"has {dispersion:.3g} times the" if has_numbers else "has more than the"
            yield f"{names} {size} variance that its noise allows, or else every model fits poorly"


def _format_advice(dependences: Sequence[Dependence]) -> str:
    """Of several suggestions for `random`, give the most frequent."""
    suggestions = Counter(filter(None, (dependence.suggestion for dependence in dependences)))
    remedies = dict.fromkeys(
        _format_remedy(structure, kind)
        for dependence in dependences
        for structure in dependence.structures
        for kind in structure.kinds
        if not (suggestions and kind is DependenceKind.OFFSETS)
    )
    listed = list(filter(None, remedies))
    advice = f" To state it in the spec, {format_list(listed)}." if listed else ""
    for suggestion, _ in suggestions.most_common(1):
        advice += _format_suggestion(suggestion, is_alternative=bool(listed))
    return advice


def _format_suggestion(suggestion: RandomSuggestion, *, is_alternative: bool) -> str:
    column, names = suggestion.column, suggestion.parameters
    # A header with other characters would be ambiguous in YAML's flow style.
    value = column if re.fullmatch(r"[\w .-]+", column) else json.dumps(column, ensure_ascii=False)
    line = ", ".join(f"{name}: {value}" for name in names)
    text = f" {'Or, to' if is_alternative else 'To'} let each `{column}` have its own values, "
    text += f"add `random: {{{line}}}`"
    if suggestion.needs_experiments:
        text += f", and `{column}` to `experiments`"
    return text + ("; fewer effects may do." if len(names) > 1 else ".")


def _format_remedy(structure: ErrorStructure, kind: DependenceKind) -> str:
    """Return "" if the spec has no way to state this."""
    if kind is DependenceKind.OVERDISPERSION:
        family = _OVERDISPERSED_FAMILIES.get(structure.family)
        return f"give `noise` the family `{family}`" if family else "make sigma a parameter"
    if kind is DependenceKind.OFFSETS:
        return "list the parameters that vary under `random`"
    if structure.white == 1 or structure.axis:
        return ""
    has_white = structure.white > _MIN_WHITE_SHARE * (1 - structure.lag_correlation)
    name = "ar1_plus_white" if has_white else "ar1"
    series = f", series: [{', '.join(structure.series)}]" if structure.series else ""
    return f"add `noise: {{correlation: {name}{series}}}`"
