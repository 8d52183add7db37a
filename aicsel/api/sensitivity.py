"""The result of `sensitivity`."""

from collections.abc import Sequence
from dataclasses import dataclass

lazy from matplotlib.figure import Figure

from aicsel.api.notices import collect_fit_notices, collect_omitted_models
from aicsel.api.options import select_item
from aicsel.api.result import Result
from aicsel.api.session import Session
from aicsel.core.errors import Notice
from aicsel.execution.executor import TaskFailure
from aicsel.model_search.dataset_result import fit_datasets
from aicsel.presentation.tables.result_table import ResultTable
lazy from aicsel.inference.sensitivity import ModelSensitivities, compute_sensitivities
lazy from aicsel.presentation.plots.sensitivity import plot_sensitivities
lazy from aicsel.presentation.tables import sensitivity as tables


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class SensitivityResult(Result):
    table_names = ("sensitivities", "pairs")

    sensitivities: Sequence[ModelSensitivities]  # one for each dataset and model

    def plot_sensitivities(self, *, model: str | None = None, dataset: str | None = None) -> Figure:
        """Plot the sensitivities of one model, by default the first."""
        dataset = select_item(
            "dataset", dataset, {s.dataset: s.dataset for s in self.sensitivities}
        )
        by_model = {s.model: s for s in self.sensitivities if s.dataset == dataset}
        selected = select_item("model", model or next(iter(by_model)), by_model)
        return plot_sensitivities(selected).to_figure()

    def _build_table(self, name: str) -> ResultTable:
        if name == "pairs":
            return tables.build_pairs_table(self.sensitivities)
        return tables.build_sensitivities_table(self.sensitivities)

    def _arrange_tables(self, name: str | None) -> list[ResultTable]:
        arranged = [
            table
            for sensitivities in self.sensitivities
            for table in tables.arrange_sensitivity_tables(sensitivities, name)
        ]
        if arranged and name != "pairs":
            notes = [tables.SENSITIVITY_LEGEND]
            if any(sensitivities.has_random_effects for sensitivities in self.sensitivities):
                notes.append("With random effects, this is for the typical individual.")
            arranged.append(ResultTable(notes=notes))
        return arranged


def create_sensitivity_result(session: Session, model_names: Sequence[str]) -> SensitivityResult:
    with session.open_fitter() as fitter:
        results = fit_datasets(fitter, session.collection, session.criterion, model_names)
        fitted_models = [
            fitted for result in results for fitted in result.select_models(model_names)
        ]
        outcomes = compute_sensitivities(fitter, fitted_models)
    failures = [
        Notice(f"model `{fitted.fit.model}` has no sensitivities: {outcome.reason}")
        for fitted, outcome in zip(fitted_models, outcomes, strict=True)
        if isinstance(outcome, TaskFailure)
    ]
    failures += collect_omitted_models(results, model_names)
    return SensitivityResult(
        sensitivities=[outcome for outcome in outcomes if not isinstance(outcome, TaskFailure)],
        notices=[*collect_fit_notices(session, results), *failures],
        is_complete=not failures,
    )
