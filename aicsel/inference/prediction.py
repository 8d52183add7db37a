"""Predicted curves of each model and of the model average, with bands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from aicsel.core.collection import Collection
from aicsel.core.dataset import Dataset
from aicsel.core.model import Model
from aicsel.core.random_effects import build_typical_model
from aicsel.execution.executor import Task, TaskFailure
from aicsel.inference.bands import Curve, PredictiveDistribution
from aicsel.inference.conditions import Conditions, check_start_time, parse_conditions
from aicsel.inference.curve_averaging import average_curves, compute_averaging_weights
from aicsel.inference.distributions import compute_distributions
from aicsel.inference.experimental_design import DiscriminatingPoint, find_discriminating_point
from aicsel.inference.panels import MAX_CURVES, Panel, PanelSet, create_panel_set
from aicsel.inference.population.study import check_effect_covariance
from aicsel.inference.series import SMOOTH_POINT_COUNT, Series, find_series, get_x_values
from aicsel.inference.thresholds import Overdispersion, get_overdispersion
from aicsel.model_search.dataset_result import DatasetResult
from aicsel.model_search.fitter import Fitter
from aicsel.model_search.stages import FittedModel


@dataclass(frozen=True, eq=False)
class SeriesPrediction:
    series: Series
    curves: Mapping[str, Curve]  # by model name, the best first
    average: Curve | None  # None if fewer than two models are averaged


@dataclass(frozen=True, kw_only=True)
class DatasetPrediction:
    dataset: str
    series_predictions: Sequence[SeriesPrediction]
    weights: Mapping[str, float]  # of the models in the average
    discriminating_point: DiscriminatingPoint | None
    failures: Mapping[str, str]  # for each model that has no curves, the reason
    panel_set: PanelSet | None = None  # the same curves, arranged for a plot
    group_column: str = ""  # of the individuals, if some model has random effects

    @property
    def has_population_band(self) -> bool:
        return any(
            curve and curve.population
            for prediction in self.series_predictions
            for curve in (prediction.average, *prediction.curves.values())
        )


@np.errstate(all="ignore")
def compute_predictions(
    fitter: Fitter,
    collection: Collection,
    dataset_result: DatasetResult,
    *,
    models: Sequence[str] = (),
    along: str | None = None,
    points: Sequence[float] | int = SMOOTH_POINT_COUNT,
    changes: Mapping[str, str] | None = None,
    level: float = 0.95,
    bands: bool = True,
) -> DatasetPrediction:
    """Predict every series of one dataset.

    Args:
        models: the models to predict and to average. By default the 95% set is predicted, and
            the whole ranking is averaged.
        along: `t`, or the numeric column that varies along each curve.
        points: the values of `along`, or how many to spread over the measured range.
        changes: new values of parameters, definitions or columns, as text.
        level: the coverage of the bands.
        bands: if false, `series_predictions` is empty; the discriminating point needs no bands.
    """
    selected_names = [fitted.fit.model for fitted in dataset_result.select_models(models)]
    weights = compute_averaging_weights(dataset_result.ranking, models)
    names = dict.fromkeys([*selected_names, *weights])
    fits = [dataset_result.fitted_models[name] for name in names]
    dataset, target_models = dataset_result.dataset, [fitted.model for fitted in fits]
    conditions = parse_conditions(collection, target_models, changes or {})
    if changes:
        dataset = conditions.apply_to_dataset(dataset)
        target_models = [dataset_result.adapt_model(conditions.build_model(name)) for name in names]
    typical_models = list(map(build_typical_model, target_models))
    all_series = find_series(collection, dataset, typical_models, along, points) if fits else []

    overdispersion, band_level = get_overdispersion(dataset_result), level if bands else None
    tasks = [
        _create_task(fitter, fitted, model, all_series, conditions, overdispersion, band_level)
        for fitted, model in zip(fits, target_models, strict=True)
    ]
    distributions: dict[str, list[PredictiveDistribution]] = {}  # by model, then series
    failures: dict[str, str] = {}
    for name, outcome in zip(names, fitter.runner.run_tasks("predicting", tasks), strict=True):
        if isinstance(outcome, TaskFailure):
            failures[name] = outcome.reason
        else:
            distributions[name] = outcome
    if not weights.keys().isdisjoint(failures):
        weights = {}  # an average that lacks one of its models would be misleading

    predictions = [
        _predict_series(
            series,
            {name: by_series[index] for name, by_series in distributions.items()},
            selected_names,
            weights,
            level,
        )
        for index, series in enumerate(all_series if bands else ())
    ]
    panel_set = None
    if predictions and predictions[0].curves:
        # Naming an individual keeps the conditions of its measurements.
        has_changes = bool((changes or {}).keys() - conditions.group_columns)
        panels = [
            _create_panel(prediction, target_models[0], dataset, has_changes=has_changes)
            for prediction in predictions
        ]
        curve_names = list(predictions[0].curves)[:MAX_CURVES]
        panel_set = create_panel_set(collection, panels, all_series[0].along, curve_names, level)
    return DatasetPrediction(
        dataset=dataset_result.ranking.dataset,
        series_predictions=predictions,
        weights=weights,
        discriminating_point=find_discriminating_point(all_series, distributions, weights),
        failures=failures,
        panel_set=panel_set,
        group_column=min(conditions.group_columns, default=""),
    )


def _create_task(
    fitter: Fitter,
    fitted: FittedModel,
    model: Model,
    all_series: Sequence[Series],
    conditions: Conditions,
    overdispersion: Overdispersion,
    level: float | None,
) -> Task:
    designs = [series.design for series in all_series]
    overrides = {
        name: value
        for name in fitted.fit.estimates
        if (value := conditions.get_override(name)) is not None
    }
    check_effect_covariance(model, {**fitted.fit.estimates, **overrides})
    for design in designs:
        check_start_time(build_typical_model(model), design, {**fitted.fit.estimates, **overrides})
    call = partial(
        compute_distributions,
        fitted,
        fitter.options,
        model,
        designs,
        overrides,
        overdispersion,
        level,
        conditions.get_individual(fitted.model),
    )
    return Task(call, fitted.model.fingerprint)


def _predict_series(
    series: Series,
    distributions: Mapping[str, PredictiveDistribution],
    selected_names: Sequence[str],
    weights: Mapping[str, float],
    level: float,
) -> SeriesPrediction:
    curves = {
        name: distribution.compute_curve(level) for name, distribution in distributions.items()
    }
    average = average_curves(distributions, curves, weights, level) if len(weights) > 1 else None
    selected_curves = {name: curves[name] for name in selected_names if name in curves}
    return SeriesPrediction(series, selected_curves, average)


def _create_panel(
    prediction: SeriesPrediction, model: Model, dataset: Dataset, *, has_changes: bool
) -> Panel:
    """The bands are those of the average or, if there is none, of the first model."""
    series, curves = prediction.series, list(prediction.curves.values())[:MAX_CURVES]
    family = model.observables[series.observable].noise.family
    banded_curve = prediction.average or curves[0]
    # Measurements are shown only if they have the conditions and the unit of the curves.
    is_comparable = not (has_changes or series.fixed_columns or family.has_trials)
    rows = series.row_indices if is_comparable else series.row_indices[:0]
    order = np.argsort(series.x)
    means = np.array([curve.mean for curve in curves])
    return Panel(
        title=series.condition,
        y_label=f"{series.observable} / trials" if family.has_trials else series.observable,
        is_logarithmic=family.has_log_link and bool((means > 0).all()),
        x=get_x_values(dataset, series.along)[rows],
        y=dataset.value[rows],
        censored=dataset.censored[rows],
        grid=series.x[order],
        curves=means[:, order],
        average=prediction.average.mean[order] if prediction.average else None,
        bands=np.array([banded_curve.confidence, banded_curve.prediction])[..., order],
        population=np.array(banded_curve.population)[:, order] if banded_curve.population else None,
    )
