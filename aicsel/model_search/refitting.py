"""Refitting models under the dependence that their dataset shows.

A refit's optimum is usually near that of the stated likelihood, so local searches replace a full
one: from the model's own optima, and then from related refits that fit better. The exception is a
model with many similar optima, of which the stated likelihood may prefer one that fits the drift.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from aicsel.core.dataset import Dataset
from aicsel.core.dependence import Dependence
from aicsel.core.flags import FlagKind
from aicsel.core.results import REFIT_FIELDS, Fit, Status
from aicsel.model_search.candidate import Candidate, FittedModel
from aicsel.model_search.independence import TestsByDataset
from aicsel.model_search.stages import FitStages
lazy from aicsel.core.dependence_application import apply_dependence

# A refit gets a full search if this share of the original starts ended at a rival optimum: one that
# is worse by more than 1 in deviance, but by less than 1 per measurement (a factor of e in RSS).
_MIN_RIVAL_SHARE = 0.25


@dataclass(frozen=True)
class Refitter:
    """Keeps a second candidate, the refit, for each candidate whose dataset shows dependence."""

    stages: FitStages
    tests: TestsByDataset
    _refits: dict[Candidate, Candidate] = field(default_factory=dict)
    _datasets: dict[str, Dataset] = field(default_factory=dict)  # shared by a dataset's refits

    def get_deviance(self, candidate: Candidate) -> float:
        """Return the deviance by which `candidate` will be ranked."""
        dependence = self._get_dependence(candidate)
        deviance = self._refits.get(candidate, candidate).deviance
        return deviance / dependence.inflation if dependence else deviance

    def update_refits(self, candidates: Iterable[Candidate]) -> None:
        """Refit each candidate whose optimum is new."""
        origins = {}
        for candidate in candidates:
            if candidate.deviance < math.inf and (dependence := self._get_dependence(candidate)):
                if candidate not in self._refits:
                    self._refits[candidate] = self._create_refit(candidate, dependence)
                origins[self._refits[candidate]] = candidate
        self.stages.seed_from_origins(origins)
        doubtful = [
            refit
            for refit, origin in origins.items()
            if refit.deviance == math.inf or _has_rival_optima(origin)
        ]
        self.stages.search_optima(doubtful, "refitting")

    def add_refits(
        self, candidates: Sequence[Candidate], fitted_models: Sequence[FittedModel]
    ) -> list[FittedModel]:
        """Return the `fitted_models` of `candidates` with their test and any finalized refit."""
        pairs = list(zip(candidates, fitted_models, strict=True))
        successes = [candidate for candidate, fitted in pairs if fitted.fit.status == Status.OK]
        self.update_refits(successes)
        origins = [candidate for candidate in successes if candidate in self._refits]
        refits = [self._refits[candidate] for candidate in origins]
        self.stages.share_optima(refits, refits, only_from_better=True)
        self.stages.apply_stored_starts(refits)
        results = dict(zip(origins, self.stages.finalize_fits(refits), strict=True))
        return [self._attach_refit(fitted, results.get(candidate)) for candidate, fitted in pairs]

    def _get_dependence(self, candidate: Candidate) -> Dependence | None:
        test = self.tests.get(candidate.dataset.name)
        return test.dependence if test else None

    def _create_refit(self, candidate: Candidate, dependence: Dependence) -> Candidate:
        model, dataset = apply_dependence(candidate.model, candidate.dataset, dependence)
        if model.fingerprint == candidate.model.fingerprint:  # there is only an inflation
            return candidate
        return Candidate(model, self._datasets.setdefault(dataset.name, dataset))

    def _attach_refit(self, fitted: FittedModel, refit: FittedModel | None) -> FittedModel:
        test = self.tests[fitted.dataset.name]
        fit = replace(fitted.fit, independence=test)
        if refit is None or test.dependence is None:
            return replace(fitted, fit=fit)
        robust_fit = _merge_fits(fit, refit).inflate_variances(test.dependence.inflation)
        return replace(
            fitted, fit=replace(fit, robust=robust_fit), robust=replace(refit, fit=robust_fit)
        )


def _has_rival_optima(candidate: Candidate) -> bool:
    excesses = [deviance - candidate.deviance for deviance in candidate.optimum.start_deviances]
    rival_count = sum(1 < excess < len(candidate.dataset) for excess in excesses)
    return rival_count > _MIN_RIVAL_SHARE * len(excesses)


def _merge_fits(original: Fit, refit: FittedModel) -> Fit:
    # A correlation along the series does not explain a lack of fit against replicates.
    inherited_kinds = {FlagKind.LACK_OF_FIT}
    if not refit.optimum.start_deviances:  # it rests on the original search
        inherited_kinds.add(FlagKind.UNCONFIRMED)
    merged = replace(original, **{name: getattr(refit.fit, name) for name in REFIT_FIELDS})
    flags = [flag for flag in original.flags if flag.kind in inherited_kinds]
    flags += [flag for flag in merged.flags if flag.kind not in inherited_kinds]
    return replace(merged, flags=tuple(flags))
