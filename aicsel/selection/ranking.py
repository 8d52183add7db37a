"""The ranking of each dataset's models by an information criterion."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from aicsel.core.errors import InputError, Notice
from aicsel.core.flags import Flag, FlagKind
from aicsel.core.messages import Option
from aicsel.core.options import Criterion
from aicsel.core.results import NO_TEST, Fit, Independence, IndependenceTest, Status
from aicsel.selection.criteria import (
    CRITERION_LABELS,
    compute_criteria,
    compute_short_form_offset,
    get_reported_criteria,
)
from aicsel.selection.dependence import resolve_independence, select_robust_fits
from aicsel.selection.overdispersion import MAX_PLAUSIBLE_C_HAT, estimate_c_hat
from aicsel.selection.weights import (
    CONFIDENCE_SET_WEIGHT,
    DECISIVE_WEIGHT,
    Support,
    classify_support,
    compute_akaike_weights,
    compute_evidence_ratio,
    compute_shared_weights,
)
lazy from aicsel.selection.reported_scores import check_reported_scores

# The expected gain in loglik from a parameter that fits only noise: half the mean of χ²(1).
_NULL_LOGLIK_GAIN = 0.5
# Equivalent models whose scores are this close are ordered by name, and not by round-off.
_TIE_TOLERANCE = 1e-4

type _Shares = tuple[Mapping[int, float], Mapping[int, float]]  # by index into `Ranking.ranked`


@dataclass(frozen=True, kw_only=True)
class RankingEntry:
    """A model in a ranking. Unless it is a `RankedEntry`, `reason` says why it has no rank."""

    fit: Fit
    status: Status
    reason: str
    k: int | None  # includes c-hat under QAICc
    scores: Mapping[Criterion, float]  # only the criteria that are defined
    flags: tuple[Flag, ...]


@dataclass(frozen=True, kw_only=True)
class RankedEntry(RankingEntry):
    score: float
    delta: float
    weight: float  # its share of `class_weight`
    class_weight: float  # of this model and those equivalent to it
    equivalent_models: tuple[str, ...]  # the others that differ from it only in names
    cum_weight: float  # of this model and all better ones
    evidence_ratio: float  # exp(Δ/2)
    in_set: bool  # whether the model is in the 95% confidence set

    @property
    def support(self) -> Support:
        return classify_support(self.delta)


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """The models of one dataset, ranked with an allowance for any dependence that was found."""

    dataset: str
    criterion: Criterion
    ranked: Sequence[RankedEntry]  # best first
    unranked: Sequence[RankingEntry]
    c_hat: float | None = None  # only under QAICc
    notices: Sequence[Notice] = ()
    independence: IndependenceTest = NO_TEST
    inflation: float = 1.0  # the divisor of each loglik: see `Dependence.inflation`
    unadjusted: Ranking | None = None  # the same models without that allowance, if there is one

    @property
    def textbook(self) -> Ranking:
        """The ranking by the likelihood that the spec states."""
        return self.unadjusted or self

    @property
    def is_adjusted(self) -> bool:
        return self.unadjusted is not None

    @property
    def has_refits(self) -> bool:
        """Whether the entries are those of `Fit.robust`."""
        return self.is_adjusted and self.criterion is not Criterion.QAICC

    @property
    def lacks_refits(self) -> bool:
        """Whether independence is refuted, but the fits share no dependence to allow for."""
        return self.independence == IndependenceTest(Independence.REFUTED)

    @cached_property
    def entries_by_model(self) -> dict[str, RankingEntry]:
        return {entry.fit.model: entry for entry in self.entries}

    @cached_property
    def entries(self) -> list[RankingEntry]:
        return [*self.ranked, *self.unranked]

    @cached_property
    def distinct_entries(self) -> list[RankedEntry]:
        """The best entry of each class of equivalent models."""
        return [members[0] for members in group_equivalent_entries(self.ranked)]

    @property
    def best(self) -> RankedEntry | None:
        return self.ranked[0] if self.ranked else None

    @property
    def confidence_set(self) -> list[RankedEntry]:
        return [entry for entry in self.ranked if entry.in_set]

    @property
    def n(self) -> int | None:
        return next((entry.fit.n for entry in self.entries if entry.fit.n is not None), None)

    @property
    def collection_size(self) -> int | None:
        """The number of models in the collection, or None if the search visited them all."""
        size = max(entry.fit.collection_size or 0 for entry in self.entries)
        return size if size > len(self.entries) else None

    @property
    def is_partial(self) -> bool:
        """Whether other shards of the run are missing."""
        return any(entry.fit.shard for entry in self.entries)

    @property
    def is_decisive(self) -> bool:
        return self.best is not None and self.best.class_weight > DECISIVE_WEIGHT

    @property
    def has_implausible_c_hat(self) -> bool:
        return self.c_hat is not None and self.c_hat > MAX_PLAUSIBLE_C_HAT

    def compute_standard_error(self, fit: Fit, parameter: str) -> float | None:
        """Return the fit's standard error, multiplied by √c-hat under QAICc."""
        standard_error = fit.standard_errors.get(parameter)
        return None if standard_error is None else standard_error * math.sqrt(self.c_hat or 1)

    def compute_tail_weight(self, top: int) -> float:
        """Sum the weights of all but the `top` best models."""
        return sum(entry.weight for entry in self.ranked[top:])

    def compute_shares(self, indices: Iterable[int]) -> _Shares:
        """Return the weight of each of these `ranked` entries among them, and 1/class size."""
        selected = list(indices)
        if len(selected) == len(self.ranked):
            return self._all_shares
        return _compute_shares(self.ranked, selected)

    @cached_property
    def _all_shares(self) -> _Shares:
        return _compute_shares(self.ranked, range(len(self.ranked)))

    def select_entries(self, entries: Sequence[RankingEntry]) -> Self:
        """Return a ranking of only `entries`. Their weights are not renormalized."""
        unadjusted = self.unadjusted and self.unadjusted.select_entries(
            [self.unadjusted.entries_by_model[entry.fit.model] for entry in entries]
        )
        return replace(
            self,
            unadjusted=unadjusted,
            ranked=[entry for entry in entries if isinstance(entry, RankedEntry)],
            unranked=[entry for entry in entries if not isinstance(entry, RankedEntry)],
        )


def rank_fits(
    fits: Iterable[Fit], criterion: Criterion | str = Criterion.AICC, *, short_form: bool = False
) -> list[Ranking]:
    """Return one ranking for each dataset, in order of first appearance.

    `short_form` subtracts n (ln 2π + 1) from each score, which changes no Δ and no weight.
    """
    criterion = Criterion(criterion)
    if short_form and criterion is Criterion.QAICC:
        raise InputError("QAICc has no short form", hint="the short form is for least squares")
    fits_by_dataset: dict[str, list[Fit]] = {}
    for fit in fits:
        fits_by_dataset.setdefault(fit.dataset, []).append(fit)
    return [_rank_dataset(group, criterion, short_form) for group in fits_by_dataset.values()]


def _rank_dataset(fits: Sequence[Fit], criterion: Criterion, short_form: bool) -> Ranking:
    test = resolve_independence(fits)
    textbook = replace(_build_ranking(fits, criterion, short_form), independence=test)
    selection = select_robust_fits(fits, test.dependence, textbook.c_hat)
    if selection is None:
        return textbook
    robust_fits, inflation = selection
    robust = _build_ranking(robust_fits, criterion, short_form, inflation)
    return replace(robust, independence=test, unadjusted=textbook)


def _build_ranking(
    fits: Sequence[Fit], criterion: Criterion, short_form: bool, inflation: float = 1.0
) -> Ranking:
    c_hat = estimate_c_hat(fits) if criterion is Criterion.QAICC else None
    notices = []
    if any(fit.reported_criteria for fit in fits):
        notices += check_reported_scores(fits, criterion, c_hat)
        if short_form:
            option = Option("short_form", True)
            notices.append(Notice(t"the table states its own scores, so {option} leaves them"))
            short_form = False
    entries = [_score_fit(fit, criterion, c_hat, inflation, short_form) for fit in fits]
    scored_entries = sorted(
        (entry for entry in entries if entry.status == Status.OK),
        key=lambda entry: (entry.scores[criterion], entry.k or 0, entry.fit.model),
    )
    return Ranking(
        dataset=fits[0].dataset,
        criterion=criterion,
        ranked=_assign_weights(_flag_uninformative_models(scored_entries), criterion),
        unranked=[entry for entry in entries if entry.status != Status.OK],
        c_hat=c_hat,
        notices=notices,
        inflation=inflation,
    )


def _score_fit(
    fit: Fit, criterion: Criterion, c_hat: float | None, inflation: float, short_form: bool
) -> RankingEntry:
    """Compute the scores of `fit`. The status becomes UNDEFINED if `criterion` has no value."""
    n, k = fit.n, fit.k + 1 if c_hat and fit.k is not None else fit.k
    status, reason = fit.status, fit.reason
    scores: dict[Criterion, float] = {}
    if status == Status.OK:
        scores = compute_criteria(fit, c_hat, inflation) | get_reported_criteria(fit)
        if short_form and n:
            offset = compute_short_form_offset(n)
            scores = {name: score - offset for name, score in scores.items()}
        label = CRITERION_LABELS[criterion]
        is_corrected = criterion in (Criterion.AICC, Criterion.QAICC)
        if is_corrected and n is not None and k is not None and n <= k + 1:
            scores.pop(criterion, None)
            status = Status.UNDEFINED
            reason = f"too few measurements: {label} needs N > K + 1, but N = {n}, K = {k}"
        elif criterion not in scores:
            status, reason = Status.UNDEFINED, f"no value from which to work out {label}"
    return RankingEntry(fit=fit, status=status, reason=reason, k=k, scores=scores, flags=fit.flags)


def _assign_weights(entries: Sequence[RankingEntry], criterion: Criterion) -> list[RankedEntry]:
    """`entries` are sorted by score. In the result, equivalent models are adjacent."""
    classes = group_equivalent_entries(entries)
    class_weights = compute_akaike_weights([members[0].scores[criterion] for members in classes])
    ranked_entries = []
    cum_weight = 0.0
    for members, class_weight in zip(classes, class_weights, strict=True):
        in_set = cum_weight <= CONFIDENCE_SET_WEIGHT
        shares, names = [1.0], []
        if len(members) > 1:
            limit = members[0].scores[criterion] + _TIE_TOLERANCE
            members.sort(key=lambda entry: (max(entry.scores[criterion], limit), entry.fit.model))
            shares = compute_akaike_weights([entry.scores[criterion] for entry in members])
            names = sorted(entry.fit.model for entry in members)
        for entry, share in zip(members, shares, strict=True):
            score = entry.scores[criterion]
            cum_weight += share * class_weight
            delta = score - entries[0].scores[criterion]
            ranked_entry = RankedEntry(
                **vars(entry),
                score=score,
                delta=delta,
                weight=share * class_weight,
                class_weight=class_weight,
                cum_weight=min(cum_weight, 1.0),
                evidence_ratio=compute_evidence_ratio(delta),
                in_set=in_set,
                equivalent_models=tuple([name for name in names if name != entry.fit.model]),
            )
            ranked_entries.append(ranked_entry)
    return ranked_entries


def group_equivalent_entries[Entry: RankingEntry](entries: Iterable[Entry]) -> list[list[Entry]]:
    """Return the classes of equivalent models, in order of first appearance."""
    classes: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        classes.setdefault(entry.fit.class_key, []).append(entry)
    return list(classes.values())


def renormalize_weights(entries: Sequence[RankedEntry]) -> list[float]:
    """Compute weights among `entries` from the scores, as their own weights may underflow to 0."""
    scores = [entry.score for entry in entries]
    return compute_shared_weights(scores, [entry.fit.class_key for entry in entries])


def _compute_shares(ranked: Sequence[RankedEntry], indices: Sequence[int]) -> _Shares:
    entries = [ranked[index] for index in indices]
    class_sizes = Counter(entry.fit.class_key for entry in entries)
    weights = dict(zip(indices, renormalize_weights(entries), strict=True))
    return weights, {index: 1 / class_sizes[ranked[index].fit.class_key] for index in indices}


def _flag_uninformative_models(entries: Sequence[RankingEntry]) -> list[RankingEntry]:
    """Recompute the UNINFORMATIVE flags, which depend on the order of the sorted `entries`."""
    uninformative = Flag(FlagKind.UNINFORMATIVE)
    better_fits: dict[str, Fit] = {}
    flagged_entries = []
    for entry in entries:
        if entry.fit.nested_models:
            flags = tuple(flag for flag in entry.flags if flag != uninformative)
            if _has_uninformative_parameters(entry.fit, better_fits):
                flags += (uninformative,)
            entry = entry if flags == entry.flags else replace(entry, flags=flags)
        better_fits[entry.fit.model] = entry.fit
        flagged_entries.append(entry)
    return flagged_entries


def _has_uninformative_parameters(fit: Fit, better_fits: Mapping[str, Fit]) -> bool:
    """Whether `fit` extends a better-ranked model by parameters that gain no more than noise.

    Arnold (2010), J. Wildl. Manage. 74, 1175.
    """
    if fit.k is None or fit.loglik is None:
        return False
    for name in fit.nested_models:
        nested_fit = better_fits.get(name)
        if nested_fit is None or nested_fit.k is None or nested_fit.loglik is None:
            continue
        extra_count = fit.k - nested_fit.k
        if extra_count > 0 and fit.loglik - nested_fit.loglik < _NULL_LOGLIK_GAIN * extra_count:
            return True
    return False
