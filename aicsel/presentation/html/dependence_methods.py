"""The sentences of the methods paragraph on how the errors depend on each other."""

from collections.abc import Iterator, Sequence

from aicsel.core.dependence import Dependence, DependenceKind, ErrorStructure
from aicsel.core.model import Model
from aicsel.core.results import Independence
from aicsel.presentation.wording import format_count, format_list
from aicsel.selection.ranking import Ranking


def describe_stated_errors(models: Sequence[Model], families: str) -> str:
    """`families` names the noise families of `models`."""
    count = sum(
        any(each.noise.correlation for each in model.observables.values()) for model in models
    )
    if not count:
        condition = " given the random effects" if any(model.random for model in models) else ""
        return f"The models take measurements to be independent{condition}, with {families} noise."
    scope = "" if count == len(models) else f" in {count:,} of the models, and not in the others"
    return (
        f"The noise was {families}. Its errors were taken to be correlated within each "
        f"series{scope}, with an estimated correlation that decays exponentially with time."
    )


def describe_independence_tests(rankings: Sequence[Ranking]) -> Iterator[str]:
    for outcome, text in _OUTCOME_SENTENCES.items():
        count = sum(ranking.independence.outcome is outcome for ranking in rankings)
        if count:
            yield text.format("" if len(rankings) == 1 else f" in {format_count(count, 'dataset')}")
    adjusted = [ranking for ranking in rankings if ranking.is_adjusted]
    dependences = [ranking.independence.dependence for ranking in adjusted if ranking.has_refits]
    if changes := _list_changes(list(filter(None, dependences))):
        yield (
            f"Every model was then refitted with {format_list(changes)}, estimated once from those "
            "residuals by restricted maximum likelihood and not counted as a parameter."
        )
    if inflations := [ranking.inflation for ranking in adjusted if ranking.inflation > 1]:
        size = f"{'up to ' if len(inflations) > 1 else ''}{max(inflations):.3g}"
        yield f"Log-likelihoods were divided, and variances multiplied, by a factor of {size}."
    if adjusted:
        yield (
            "The verdict, the robust weights, averages, intervals and bands include this "
            "allowance; the textbook values do not."
        )


_OUTCOME_SENTENCES = {
    Independence.UNTESTED: "Independence was not tested{}.",
    Independence.STATED: "The dependence of the errors was taken as stated{}, and not tested.",
    Independence.NOT_REFUTED: (
        "Independence was tested on the residuals of the best-fitting model, and not refuted{}."
    ),
    Independence.REFUTED: (
        "The assumed noise was tested on the residuals of the best-fitting model, and refuted{}."
    ),
}


def _list_changes(dependences: Sequence[Dependence]) -> list[str]:
    structures = [structure for dependence in dependences for structure in dependence.structures]
    has_numbers = len(structures) == 1
    return list(
        dict.fromkeys(text for each in structures for text in _iter_changes(each, has_numbers))
    )


def _iter_changes(structure: ErrorStructure, has_numbers: bool) -> Iterator[str]:
    def quantify(text: str, numbers: str) -> str:
        return f"{text} ({numbers})" if has_numbers else text

    if structure.white < 1:
        shape = (
            "a common offset"
            if DependenceKind.OFFSETS in structure.kinds
            else "an exponential correlation"
        )
        numbers = f"correlation time {structure.tau:.3g}, independent share {structure.white:.2g}"
        yield quantify(f"{shape} of the errors within each series", numbers)
    if structure.precision is not None:
        family, name = (
            ("negative binomial", "size")
            if structure.family == "poisson"
            else ("beta-binomial", "precision")
        )
        yield quantify(f"{family} noise", f"{name} {structure.precision:.3g}")
    elif structure.dispersion != 1 and structure.family in ("normal", "lognormal"):
        yield quantify("a rescaled variance", f"{structure.dispersion:.3g} times the stated one")
