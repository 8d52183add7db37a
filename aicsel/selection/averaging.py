"""Multimodel inference: summed weights and model-averaged estimates.

Burnham & Anderson (2002), Model Selection and Multimodel Inference, chapter 4.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from aicsel.selection.ranking import (
    RankedEntry,
    Ranking,
    group_equivalent_entries,
    renormalize_weights,
)
from aicsel.selection.weights import DECISIVE_WEIGHT
lazy from aicsel.selection.alignment import align_components

# Models that lack a standard error or a unique estimate are ignored up to this share of the weight.
_NEGLIGIBLE_WEIGHT = 0.01
# The meaning of an implicit sigma or tau depends on the noise model, so its average has none.
_IMPLICIT_NOISE_PREFIX = "noise."


class OptionWeight(NamedTuple):
    assumption: str
    option: str
    models: int  # the number of ranked models with the option
    weight: float | None  # None if there is no such model
    balanced_weight: float | None


class ParameterAverage(NamedTuple):
    parameter: str
    model_count: int
    weight: float  # the summed weight of the models that estimate the parameter
    estimate: float | None
    standard_error: float | None
    reason: str = ""  # why there is no estimate


def compute_assumption_weights(ranking: Ranking) -> list[OptionWeight]:
    """Compute each option's share of the weight of the models that make its assumption.

    The balanced weight uses the mean over an option's models instead of the sum, so that an option
    gains nothing from occurring in more models. Equivalent models count as one in both. Each
    assumption's options are sorted by weight.
    """
    indices_by_assumption: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, entry in enumerate(ranking.ranked):
        for assumption, option in entry.fit.assumptions.items():
            indices_by_assumption[assumption][option].append(index)
    for unranked_entry in ranking.unranked:
        for assumption, option in unranked_entry.fit.assumptions.items():
            indices_by_assumption[assumption].setdefault(option, [])
    return [
        option_weight
        for assumption, indices_by_option in indices_by_assumption.items()
        for option_weight in _compute_option_weights(ranking, assumption, indices_by_option)
    ]


def _compute_option_weights(
    ranking: Ranking, assumption: str, indices_by_option: Mapping[str, Sequence[int]]
) -> list[OptionWeight]:
    """The indices are into `ranking.ranked`."""
    weights, class_shares = ranking.compute_shares(chain.from_iterable(indices_by_option.values()))
    sums, means = {}, {}
    for option, indices in indices_by_option.items():
        if indices:
            sums[option] = math.fsum(map(weights.__getitem__, indices))
            means[option] = sums[option] / sum(map(class_shares.__getitem__, indices))
    sum_of_means = math.fsum(means.values())
    return [
        OptionWeight(
            assumption=assumption,
            option=option,
            models=len(indices_by_option[option]),
            weight=sums.get(option),
            balanced_weight=means[option] / sum_of_means if option in means else None,
        )
        for option in sorted(indices_by_option, key=lambda option: -sums.get(option, -1))
    ]


def find_decisive_options(ranking: Ranking) -> list[OptionWeight]:
    """Find the best model's options that have a rival and are decisive by both weights."""
    if ranking.best is None:
        return []
    best_assumptions = ranking.best.fit.assumptions
    options = [option for option in compute_assumption_weights(ranking) if option.models]
    option_counts = Counter(option.assumption for option in options)
    return [
        option
        for option in options
        if min(option.weight or 0, option.balanced_weight or 0) > DECISIVE_WEIGHT
        and best_assumptions.get(option.assumption) == option.option
        and option_counts[option.assumption] > 1
    ]


def sort_models_by_total_weight(rankings: Sequence[Ranking]) -> list[str]:
    """List all model names, by descending sum of their weights over the datasets."""
    totals: dict[str, float] = {}
    for ranking in rankings:
        for entry in ranking.entries:
            weight = entry.weight if isinstance(entry, RankedEntry) else 0.0
            totals[entry.fit.model] = totals.get(entry.fit.model, 0.0) + weight
    return sorted(totals, key=lambda model: -totals[model])


def compute_model_averages(ranking: Ranking) -> list[ParameterAverage]:
    """Average each parameter over the models that have a finite estimate of it."""
    entries_by_parameter: dict[str, list[RankedEntry]] = {}
    for entry in align_components(ranking.ranked, _NEGLIGIBLE_WEIGHT):
        for name, estimate in entry.fit.estimates.items():
            is_finite = math.isfinite(estimate) and name not in entry.fit.divergent_parameters
            if is_finite and not name.startswith(_IMPLICIT_NOISE_PREFIX):
                entries_by_parameter.setdefault(name, []).append(entry)
    return [
        _average_parameter(ranking, name, entries) for name, entries in entries_by_parameter.items()
    ]


def _average_parameter(
    ranking: Ranking, name: str, entries: Sequence[RankedEntry]
) -> ParameterAverage:
    """The unconditional standard error is √Σ w (se² + (estimate - mean)²).

    Burnham & Anderson (2004), Sociol. Methods Res. 33, 261.
    """
    classes = group_equivalent_entries(entries)
    total_weight = min(math.fsum(members[0].class_weight for members in classes), 1.0)
    ambiguous_weights = {
        entry.fit.model: weight
        for weight, entry in zip(renormalize_weights(entries), entries, strict=True)
        if name in entry.fit.ambiguous_parameters
    }
    if sum(ambiguous_weights.values()) > _NEGLIGIBLE_WEIGHT:
        reason = f"it differs between equally good fits of {next(iter(ambiguous_weights))}"
        return ParameterAverage(name, len(entries), total_weight, None, None, reason)
    unique_entries = [entry for entry in entries if entry.fit.model not in ambiguous_weights]
    terms = [
        (weight, entry.fit.estimates[name], ranking.compute_standard_error(entry.fit, name))
        for weight, entry in zip(renormalize_weights(unique_entries), unique_entries, strict=True)
    ]
    mean = math.fsum(weight * estimate for weight, estimate, _ in terms)
    deviations = [
        math.sqrt(weight) * math.hypot(standard_error or 0, estimate - mean)
        for weight, estimate, standard_error in terms
        if weight
    ]
    missing_weight = sum(weight for weight, _, standard_error in terms if standard_error is None)
    has_standard_error = missing_weight <= _NEGLIGIBLE_WEIGHT
    return ParameterAverage(
        parameter=name,
        model_count=len(entries),
        weight=total_weight,
        estimate=mean,
        standard_error=math.hypot(*deviations) if has_standard_error else None,
    )
