"""The individuals of fits with random effects."""

from collections.abc import Sequence

from aicsel.api.options import select_item
from aicsel.api.session import Session
from aicsel.core.errors import InputError
from aicsel.core.results import Status
from aicsel.execution.executor import TaskFailure
from aicsel.inference.population.individuals import (
    IndividualEstimates,
    compute_individual_estimates,
)
from aicsel.model_search.candidate import FittedModel
from aicsel.model_search.dataset_result import DatasetResult
from aicsel.simulation.simulator import SimulationError
lazy from aicsel.inference.population.diagnostics import (
    PopulationDiagnostics,
    compute_population_diagnostics,
)


def estimate_individuals(
    session: Session, results: Sequence[DatasetResult], top: int | None
) -> list[IndividualEstimates]:
    """Return those of the first `top` models with random effects on each dataset; 0 for all."""
    fits = [fitted for result in results for fitted in _list_random_fits(result)[: top or None]]
    with session.open_fitter() as fitter:
        outcomes = compute_individual_estimates(fitter, fits)
    estimates = []
    for fitted, outcome in zip(fits, outcomes, strict=True):
        if isinstance(outcome, TaskFailure):
            raise _create_failure_error(fitted, outcome.reason)
        estimates.append(outcome)
    return estimates


def diagnose_population(
    session: Session, result: DatasetResult, model_name: str | None
) -> PopulationDiagnostics:
    """Diagnose the named model, by default the best that has random effects."""
    fits = {fitted.fit.model: fitted for fitted in _list_random_fits(result)}
    if not fits or model_name in result.fitted_models.keys() - fits.keys():
        subject = f"model `{model_name}` is not a" if model_name else "there is no"
        raise InputError(f"{subject} fitted model with `random`")
    fitted = select_item("model", model_name or next(iter(fits)), fits)
    try:
        return compute_population_diagnostics(session.collection, fitted, session.search_options)
    except SimulationError as error:
        raise _create_failure_error(fitted, str(error)) from None


def _list_random_fits(result: DatasetResult) -> list[FittedModel]:
    fits = (result.fitted_models[entry.fit.model] for entry in result.ranking.entries)
    return [fitted for fitted in fits if fitted.model.random and fitted.fit.status == Status.OK]


def _create_failure_error(fitted: FittedModel, reason: str) -> InputError:
    return InputError(f"the individuals of model `{fitted.fit.model}` have no solution: {reason}")
