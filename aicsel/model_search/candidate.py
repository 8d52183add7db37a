"""A model on a dataset: mutable while it is being fitted, and frozen afterwards."""

import math
from dataclasses import dataclass, field, replace

from aicsel.core.dataset import Dataset
from aicsel.core.model import Model
from aicsel.core.results import OPTIMUM_TOLERANCE, Fit, Optimum, Status

# A smaller decrease in deviance changes no Akaike weight by more than 0.5%.
MIN_DEVIANCE_GAIN = 0.01


@dataclass(frozen=True)
class FittedModel:
    model: Model
    dataset: Dataset
    optimum: Optimum
    fit: Fit
    # Whether a start from `Fitter.store_start` improved the fit, directly or through a neighbor.
    used_stored_start: bool = False
    robust: FittedModel | None = None  # the model, dataset and optimum of `fit.robust`


@dataclass(eq=False)
class Candidate:
    model: Model
    dataset: Dataset
    optimum: Optimum = field(default_factory=Optimum)
    k: int | None = None  # as in `Fit`, once it has been counted
    is_searched: bool = False  # from its own starts, rather than only from other models' optima
    failure_reason: str = ""  # of a failed task; no further task is run for this candidate
    used_stored_start: bool = False
    # The deviance that each donor had when its optimum was last used as a start.
    donor_deviances: dict[Candidate, float] = field(default_factory=dict)

    @property
    def deviance(self) -> float:
        return math.inf if self.failure_reason else self.optimum.deviance

    def can_start_from(self, donor: Candidate) -> bool:
        """Whether `donor` has an optimum that is new to this candidate."""
        previous_deviance = self.donor_deviances.get(donor, math.inf)
        return donor is not self and donor.deviance < previous_deviance - MIN_DEVIANCE_GAIN

    def has_small_gain_over(self, other: Candidate) -> bool:
        """Whether each extra parameter may add under 0.5 to loglik, as `uninformative` requires."""
        if self.k is None or other.k is None:
            return False
        extra_count = self.k - other.k
        return extra_count > 0 and other.deviance - self.deviance < extra_count + OPTIMUM_TOLERANCE

    def create_result(self, fit: Fit) -> FittedModel:
        # Cache keys hash content, so `fit` may have been computed under other names.
        model, dataset = self.model, self.dataset
        fit = replace(fit, model=model.name, assumptions=model.assumptions, dataset=dataset.name)
        return FittedModel(model, dataset, self.optimum, fit, self.used_stored_start)

    def create_unfitted_result(self, status: Status, reason: str) -> FittedModel:
        fit = Fit(
            model=self.model.name,
            status=status,
            reason=reason,
            n=self.dataset.sample_size,
            data_id=self.dataset.data_id,
        )
        return self.create_result(fit)
