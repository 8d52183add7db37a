"""The curves, bands and residuals of one dataset's leading models, for plotting with the data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from aicsel.core.collection import Collection
from aicsel.core.dataset import Dataset, Floats
from aicsel.core.formula import find_symbols
from aicsel.core.options import SearchOptions
from aicsel.core.results import Status
from aicsel.core.trials import evaluate_trials
from aicsel.estimation.problem import get_problem
from aicsel.estimation.verification import verify_prediction
from aicsel.inference.centered_models import center_fitted_model
from aicsel.inference.curve_averaging import average_means, compute_averaging_weights
from aicsel.inference.distributions import compute_curve_at_rows
from aicsel.inference.panel_layout import create_panel_layout, needs_log_scale
from aicsel.inference.panels import MAX_CURVES, Panel, PanelSet
from aicsel.inference.population.individuals import estimate_effects, select_modes
from aicsel.inference.population.simulator import StudySimulator
from aicsel.inference.series import concatenate_datasets, list_slices
from aicsel.inference.thresholds import get_overdispersion
from aicsel.model_search.dataset_result import DatasetResult
from aicsel.model_search.stages import FittedModel
from aicsel.selection.weights import DECISIVE_WEIGHT
from aicsel.simulation.simulator import SimulationError, Simulator

_LEVEL = 0.95
_MAX_ERROR_BARS = 100  # more would overlap
_MAX_AVERAGED_MODELS = 100  # each costs a compilation


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedPoints:
    """The uncensored measurements of one observable. Arrays have shape (measurement_count,)."""

    label: str
    is_logarithmic: bool
    x: Floats
    y: Floats
    fitted: Floats
    residuals: Floats  # standardized
    prediction_band: Floats | None  # (lower or upper, measurement_count)


@dataclass(frozen=True, kw_only=True, eq=False)
class FittedCurves:
    """The bands, fitted values and residuals are those of the first model."""

    panel_set: PanelSet | None = None  # None if there is no model, or `failure_reason` is set
    failure_reason: str = ""  # why the first model has no solution at the measurements
    models: Sequence[str] = ()
    ranks: Mapping[str, int] = frozendict()  # of all ranked models, from 1
    points: Sequence[FittedPoints] = ()
    curve_failures: Mapping[str, str] = frozendict()  # by model: why a curve or band is missing
    varying_predictors: Sequence[str] = ()  # if any, curves are evaluated only at measurements
    median_noise_columns: Sequence[str] = ()  # the prediction band is for their medians
    group_column: str = ""  # if set, curves and residuals are those of each individual
    has_typical_curves: bool = False  # whether some curve omits the random effects of its model
    has_counts: bool = False
    has_correlation: bool = False  # if so, the residuals are innovations
    has_censored_values: bool = False

    @property
    def has_bands(self) -> bool:
        panels = self.panel_set.panels if self.panel_set else ()
        return any(panel.has_bands for panel in panels) or any(
            points.prediction_band is not None and np.isfinite(points.prediction_band).any()
            for points in self.points
        )


@np.errstate(all="ignore")
def compute_fitted_curves(
    collection: Collection,
    dataset_result: DatasetResult,
    options: SearchOptions,
    models: Sequence[str] = (),
) -> FittedCurves:
    """Simulate up to `MAX_CURVES` of `models`, by default the best.

    If no model is ranked, as with too few measurements, the default is those that were fitted.
    """
    ranking = dataset_result.ranking
    names = models or [entry.fit.model for entry in ranking.ranked or ranking.unranked]
    candidates = (dataset_result.fitted_models[name] for name in dict.fromkeys(names))
    fits = [fitted for fitted in candidates if fitted.fit.status != Status.FAILED][:MAX_CURVES]
    if not fits:
        return FittedCurves()
    try:
        builder = _FittedCurvesBuilder(collection, dataset_result, fits, options)
    except SimulationError as error:
        return FittedCurves(models=[fits[0].model.name], failure_reason=str(error))
    return builder.build_curves(compute_averaging_weights(ranking, models))


class _FittedCurvesBuilder:
    def __init__(
        self,
        collection: Collection,
        dataset_result: DatasetResult,
        fits: Sequence[FittedModel],
        options: SearchOptions,
    ) -> None:
        self.dataset_result, self.fits, self.options = dataset_result, fits, options
        self.leader, self.dataset = fits[0], dataset_result.dataset
        self.layout = create_panel_layout(
            collection, self.dataset, [fitted.model for fitted in fits]
        )
        self.curve_failures: dict[str, str] = {}

        leader, _ = center_fitted_model(self.leader)
        problem = get_problem(leader.model, self.dataset, options)
        self.group_column = leader.model.group_column
        if self.group_column:
            prediction = estimate_effects(leader, options).prediction
        else:
            values = problem.to_vector(leader.fit.estimates)
            prediction = verify_prediction(problem, values).prediction
        self.fitted_values = prediction.mean
        self.residuals = problem.standardize_residuals(prediction)
        # Binomial counts become proportions.
        trials = evaluate_trials(self.leader.model, self.dataset)
        self.measured_values = self.dataset.value / trials.clip(1)
        self.y_labels: dict[str, str] = {}
        self.is_logarithmic: dict[str, bool] = {}
        for name, observable in self.leader.model.observables.items():
            mask, family = self.dataset.observable == name, observable.noise.family
            if not mask.any():
                continue
            self.y_labels[name] = f"{name} / trials" if family.has_trials else name
            self.is_logarithmic[name] = needs_log_scale(
                self.measured_values[mask], prediction.scale[mask], family
            )

    def build_curves(self, weights: Mapping[str, float]) -> FittedCurves:
        layout, names = self.layout, [fitted.model.name for fitted in self.fits]
        panel_set = PanelSet(
            panels=self._build_panels(weights) if layout.panel_designs else [],
            series_count=layout.series_count,
            x_axis=layout.x_axis,
            models=names,
            level=_LEVEL,
        )
        varying_predictors = dict.fromkeys(
            column for panel in layout.panel_designs for column in panel.series.fixed_columns
        )
        noise_columns = set() if self.group_column else self._find_noise_columns()
        ranked = self.dataset_result.ranking.ranked
        observables = self.leader.model.observables.values()
        return FittedCurves(
            panel_set=panel_set,
            models=names,
            ranks={entry.fit.model: rank for rank, entry in enumerate(ranked, start=1)},
            points=self._build_points(),
            curve_failures=self.curve_failures,
            varying_predictors=list(varying_predictors),
            median_noise_columns=sorted(noise_columns - varying_predictors.keys()),
            group_column=self.group_column,
            has_typical_curves=any(
                fitted.model.group_column not in ("", self.group_column) for fitted in self.fits
            ),
            has_counts=any(observable.noise.family.is_discrete for observable in observables),
            has_correlation=any(observable.noise.correlation for observable in observables),
            has_censored_values=bool(self.dataset.censored.any()),
        )

    def _build_panels(self, weights: Mapping[str, float]) -> list[Panel]:
        designs = [panel.design for panel in self.layout.panel_designs]
        design = concatenate_datasets(designs)
        curves = np.full((len(self.fits), len(design)), np.nan)
        bands, typical = np.full((2, 2, len(design)), np.nan), None
        for index, fitted in enumerate(self.fits):
            try:
                curves[index] = self._predict_mean(fitted, design)
                if fitted is self.leader and self.group_column:
                    typical = self._predict_population(fitted, design, is_typical=True)
                elif fitted is self.leader:
                    bands = self._compute_bands(design)
            except SimulationError as error:
                self.curve_failures[fitted.model.name] = str(error)
        average = None if self.group_column else self._compute_average(design, weights)
        return [
            Panel(
                title=panel.title,
                y_label=self.y_labels[panel.series.observable],
                is_logarithmic=self.is_logarithmic[panel.series.observable],
                x=self.layout.x[panel.series.row_indices],
                y=self.measured_values[panel.series.row_indices],
                censored=self.dataset.censored[panel.series.row_indices],
                grid=panel.grid,
                curves=curves[:, rows],
                average=None if average is None else average[rows],
                bands=bands[..., rows],
                typical=None if typical is None else typical[rows],
            )
            for panel, rows in zip(self.layout.panel_designs, list_slices(designs), strict=True)
        ]

    def _predict_mean(self, fitted: FittedModel, design: Dataset) -> Floats:
        if column := fitted.model.group_column:
            return self._predict_population(fitted, design, is_typical=column != self.group_column)
        fitted, _ = center_fitted_model(fitted)
        problem = get_problem(fitted.model, self.dataset, self.options)
        simulator = Simulator(fitted.model, design, self.options.integrator, problem.parameters)
        return simulator.predict_measurements(problem.to_vector(fitted.fit.estimates)).mean

    def _predict_population(
        self, fitted: FittedModel, design: Dataset, *, is_typical: bool
    ) -> Floats:
        population = StudySimulator(fitted.model, design, self.options.integrator)
        effects = np.zeros(len(fitted.model.random))
        if not is_typical:
            effects = select_modes(estimate_effects(fitted, self.options), population.groups)
        return population.predict_individuals(fitted.fit.estimates, effects).mean

    def _compute_average(self, design: Dataset, weights: Mapping[str, float]) -> Floats | None:
        """Return None if the average would only repeat the best curve, or cannot be computed."""
        if not 1 < len(weights) <= _MAX_AVERAGED_MODELS or max(weights.values()) > DECISIVE_WEIGHT:
            return None
        fitted_models = self.dataset_result.fitted_models
        try:
            means = {name: self._predict_mean(fitted_models[name], design) for name in weights}
        except SimulationError:
            return None
        return average_means(means, weights)

    def _compute_bands(self, design: Dataset) -> Floats:
        overdispersion = get_overdispersion(self.dataset_result)
        curve = compute_curve_at_rows(self.leader, design, self.options, overdispersion, _LEVEL)
        return np.array([curve.confidence, curve.prediction])

    def _find_noise_columns(self) -> set[str]:
        """Return the noise's columns that vary in a panel's data, but are fixed along its curve."""
        model, numbers = self.leader.model, self.dataset.columns.numbers
        columns = {symbol.name for symbol in find_symbols(*model.noise_formulas) & model.columns}
        return {
            column
            for column in columns & numbers.keys()
            for panel in self.layout.panel_designs
            if np.ptp(panel.design.columns[column]) == 0
            and np.ptp(numbers[column][panel.series.row_indices]) > 0
        }

    def _build_points(self) -> list[FittedPoints]:
        band = None
        is_drawn_in_panels = self.layout.panel_designs or self.group_column
        if not is_drawn_in_panels and len(self.dataset) <= _MAX_ERROR_BARS:
            try:
                band = self._compute_bands(self.dataset)[1]
            except SimulationError:  # the Jacobian can fail where the model itself does not
                band = None
        is_uncensored = self.dataset.censored == 0
        return [
            FittedPoints(
                label=label,
                is_logarithmic=self.is_logarithmic[name],
                x=self.layout.x[mask],
                y=self.measured_values[mask],
                fitted=self.fitted_values[mask],
                residuals=self.residuals[mask],
                prediction_band=None if band is None else band[:, mask],
            )
            for name, label in self.y_labels.items()
            if (mask := (self.dataset.observable == name) & is_uncensored).any()
        ]
