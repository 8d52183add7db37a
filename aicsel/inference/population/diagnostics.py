"""Everything that a report shows about the random effects of one fit."""

from dataclasses import dataclass

import numpy as np

from aicsel.core.collection import Collection
from aicsel.core.options import SearchOptions
from aicsel.inference.population.covariates import EffectCovariates, relate_effects
from aicsel.inference.population.individuals import (
    IndividualEstimates,
    estimate_effects,
    tabulate_individuals,
)
from aicsel.inference.population.predictive_check import PredictiveCheck, compute_predictive_check
from aicsel.model_search.candidate import FittedModel


@dataclass(frozen=True, kw_only=True, eq=False)
class PopulationDiagnostics:
    individuals: IndividualEstimates
    predictive_check: PredictiveCheck
    covariates: EffectCovariates


@np.errstate(all="ignore")
def compute_population_diagnostics(
    collection: Collection, fitted: FittedModel, options: SearchOptions
) -> PopulationDiagnostics:
    """Raises `SimulationError`."""
    effects = estimate_effects(fitted, options)
    return PopulationDiagnostics(
        individuals=tabulate_individuals(fitted, effects),
        predictive_check=compute_predictive_check(collection, fitted, options),
        covariates=relate_effects(
            fitted, effects, collection.read_all_columns(fitted.dataset.name)
        ),
    )
