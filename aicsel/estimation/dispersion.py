"""Pearson's dispersion of counts.

McCullagh & Nelder (1989), Generalized Linear Models, sections 4.4 and 4.5.
"""

from typing import NamedTuple

import numpy as np

from aicsel.core.correlation import assign_group_indices
from aicsel.core.dataset import Floats
from aicsel.estimation.problem import FitProblem


class Dispersion(NamedTuple):
    value: float | None  # None for a saturated model
    degrees_of_freedom: int | None


def compute_dispersion(problem: FitProblem, residuals: Floats) -> Dispersion:
    """Return χ² over its degrees of freedom, from Pearson `residuals` that are NaN if censored.

    A single trial cannot be overdispersed, so such rows are pooled by their covariates. A row of
    several trials remains one unit, as the variation between such rows is what is measured.
    """
    dataset = problem.dataset
    groups = np.arange(len(dataset))
    is_included = np.isfinite(residuals)
    if dataset.trials is not None:
        binomial_names = [
            name
            for name, observable in problem.model.observables.items()
            if observable.noise.family.has_trials
        ]
        is_binomial = np.isin(dataset.observable, binomial_names)
        is_included &= dataset.trials > 0
        if (dataset.trials[is_binomial] <= 1).all():
            groups = assign_group_indices(
                np.where(is_binomial, -1, groups),
                *(dataset.observable, dataset.experiment, dataset.time),
                *(*dataset.columns.numbers.values(), *dataset.columns.labels.values()),
            )
    sizes = np.bincount(groups[is_included])
    sums = np.bincount(groups[is_included], residuals[is_included])
    degrees_of_freedom = max(int(np.count_nonzero(sizes)) - problem.parameter_rank, 0)
    chi_square = float((sums**2 / sizes.clip(1)).sum())
    value = chi_square / degrees_of_freedom if degrees_of_freedom else None
    return Dispersion(value, degrees_of_freedom)
