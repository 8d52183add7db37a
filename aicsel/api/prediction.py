"""The result of `predict`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

lazy from matplotlib.figure import Figure

from aicsel.api.design import Changes, Coordinates, format_changes, parse_points
from aicsel.api.notices import collect_fit_notices, collect_omitted_models
from aicsel.api.options import parse_level, select_item
from aicsel.api.result import Result
from aicsel.api.session import Session
from aicsel.core.collection import Collection
from aicsel.core.errors import Notice
from aicsel.model_search.dataset_result import fit_datasets
from aicsel.model_search.stages import FittedModel
from aicsel.presentation.tables.result_table import ResultTable
lazy from aicsel.inference.prediction import DatasetPrediction, compute_predictions
lazy from aicsel.presentation.plots.curves import plot_prediction
lazy from aicsel.presentation.tables import prediction as tables
lazy from aicsel.presentation.tables.common import format_cautions


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class PredictionResult(Result):
    table_names = ("curves", "next")

    collection: Collection
    predictions: Sequence[DatasetPrediction]  # one for each dataset
    fitted_models: Sequence[FittedModel]
    level: float
    # Returns `predictions` with the best next measurement, which only some tables need.
    find_next_measurements: Callable[[], Sequence[DatasetPrediction]]

    def plot_curves(self, *, dataset: str | None = None) -> Figure:
        """Plot the curves and their bands."""
        prediction = select_item("dataset", dataset, {p.dataset: p for p in self.predictions})
        return plot_prediction(prediction).to_figure()

    def _build_table(self, name: str) -> ResultTable:
        if name == "next":
            return tables.build_next_measurement_table(
                self.collection, self.find_next_measurements()
            )
        return tables.build_curves_table(self.collection, self.predictions)

    def _arrange_tables(self, name: str | None) -> list[ResultTable]:
        if name == "next":
            return [self._build_table(name)]
        curve_tables = [
            table
            for prediction in self.predictions
            for table in tables.arrange_curve_tables(self.collection, prediction)
        ]
        if not curve_tables:
            return []
        cautions = format_cautions(self.fitted_models)
        notes = [tables.format_band_legend(self.level, self.predictions), *cautions]
        if name is None:
            for prediction in self.find_next_measurements():
                notes += tables.format_next_measurement(self.collection, prediction)
        return [*curve_tables, ResultTable(notes=notes, cautions=cautions)]


def create_prediction_result(
    session: Session,
    model_names: Sequence[str],
    changes: Changes | None,
    at: Coordinates | None,
    along: str | None,
    points: int | None,
    level: float,
) -> PredictionResult:
    collection, level = session.collection, parse_level(level)
    grid, change_texts = parse_points(collection, at, points), format_changes(changes)
    predict = partial(compute_predictions, models=model_names, along=along, changes=change_texts)
    with session.open_fitter() as fitter:
        results = fit_datasets(fitter, collection, session.criterion, model_names)
        predictions = [
            predict(fitter, collection, result, points=grid, level=level) for result in results
        ]

    @cache
    def find_next_measurements() -> Sequence[DatasetPrediction]:
        if at is not None or points is not None:
            return predictions
        # The best measurement can lie between the default points, so search a dense grid.
        with session.open_fitter() as fitter:
            return [predict(fitter, collection, result, bands=False) for result in results]

    reasons = {name: reason for p in predictions for name, reason in p.failures.items()}
    failures = [
        Notice(f"model `{name}` has no curves here, so there is no average: {reason}")
        for name, reason in reasons.items()
    ]
    failures += collect_omitted_models(results, model_names)
    return PredictionResult(
        collection=collection,
        predictions=predictions,
        fitted_models=[
            fitted for result in results for fitted in result.select_models(model_names)
        ],
        level=level,
        find_next_measurements=find_next_measurements,
        notices=[*collect_fit_notices(session, results), *failures],
        is_complete=not failures,
    )
