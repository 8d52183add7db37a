"""One model's predictions, or synthetic data, at set, fitted or guessed parameter values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from aicsel.core.collection import Collection
from aicsel.core.dataset import Dataset, Floats
from aicsel.core.errors import InputError
from aicsel.core.formula import TIME
from aicsel.core.input_range import check_input_range
from aicsel.core.messages import Option
from aicsel.core.model import Model
from aicsel.core.options import Criterion, SearchOptions
from aicsel.core.parameters import list_estimated_parameters
from aicsel.core.random_effects import build_individual_model, build_typical_model
from aicsel.core.results import Status
from aicsel.execution.cache import compute_key
from aicsel.inference.centered_models import center_conditions
from aicsel.inference.conditions import Conditions, check_start_time, parse_conditions
from aicsel.inference.panel_layout import number_measurements
from aicsel.inference.panels import Panel, PanelSet, create_panel_set
from aicsel.inference.population.simulator import StudySimulator
from aicsel.inference.population.study import check_effect_covariance, repeat_individuals
from aicsel.inference.resampling import draw_synthetic_data
from aicsel.inference.series import (
    choose_x_variable,
    concatenate_datasets,
    find_series,
    get_x_values,
    group_rows,
    remove_noise,
)
from aicsel.model_search.dataset_result import DatasetResult, fit_datasets
from aicsel.model_search.fitter import Fitter
from aicsel.simulation.root_check import check_unique_roots
from aicsel.simulation.simulator import Prediction, SimulationError
lazy from aicsel.inference.population.individuals import estimate_effects, select_modes


@dataclass(frozen=True, kw_only=True)
class SimulationRequest:
    changes: Mapping[str, str]  # new values of parameters, definitions or columns, as text
    along: str | None = None  # `t`, or the numeric column that `points` refers to
    points: Sequence[float] | int | None = None  # values, a count, or None for the data's rows
    noise: bool = False  # whether to draw measurement noise, and new individuals
    individuals: int | None = None  # how many new individuals to draw; by default the data's


@dataclass(frozen=True)
class SimulatedDataset:
    model: Model
    is_fitted: bool  # whether any parameter values come from a fit
    data: Dataset
    request: SimulationRequest
    collection: Collection = field(repr=False)
    dataset_result: DatasetResult | None = field(default=None, repr=False)  # if fitted

    @property
    def panel_set(self) -> PanelSet:
        """The data arranged for a plot: as points if they have noise, else as curves."""
        data, has_noise = self.data, self.request.noise
        along = self.request.along or choose_x_variable(data, [self.model])
        if along != TIME.name and along not in data.columns.numbers:
            along = choose_x_variable(data, [self.model])
        is_individual = has_noise or self.request.individuals
        model = build_individual_model(self.model) if is_individual else self.model
        groups, x = group_rows(data, [model], along), get_x_values(data, along)
        if np.isnan(x).any() or len(np.unique(x)) == 1:
            along, x = "", number_measurements(data)
        panels = []
        for (condition, observable), group in groups:
            rows = group[np.argsort(x[group], kind="stable")]
            point_rows, curve_rows = (rows, rows[:0]) if has_noise else (rows[:0], rows)
            family = self.model.observables[observable].noise.family
            is_proportion = family.has_trials and not has_noise
            is_positive = bool((data.value[data.observable == observable] > 0).all())
            panels.append(
                Panel(
                    title=condition,
                    y_label=f"{observable} / trials" if is_proportion else observable,
                    is_logarithmic=family.has_log_link and is_positive,
                    x=x[point_rows],
                    y=data.value[point_rows],
                    censored=data.censored[point_rows],
                    grid=x[curve_rows],
                    curves=data.value[None, curve_rows],
                )
            )
        return create_panel_set(self.collection, panels, along, [self.model.name])


def simulate_datasets(
    fitter: Fitter,
    collection: Collection,
    criterion: Criterion,
    name: str | None,
    request: SimulationRequest,
) -> list[SimulatedDataset]:
    """Simulate the model `name`, by default the best, once for each dataset.

    Models are fitted only if that is needed to choose one, or to supply parameter values.
    Without measurements, the spec's guesses supply them.
    """
    has_measurements = any(not np.isnan(dataset.value).all() for dataset in collection.datasets)
    if name or collection.size == 1:
        model = collection.find_model(name) if name else next(collection.iter_models())
        setups = [
            _SimulationSetup(collection, model, dataset, request)
            for dataset in collection.datasets or [None]
        ]
        needs_fit = any(setup.list_missing_values({}) or setup.individual for setup in setups)
        if not (has_measurements and needs_fit):
            guesses = {
                parameter.name: parameter.guess
                for setup in setups
                for parameter in setup.parameters
                if parameter.guess is not None
            }
            return [
                SimulatedDataset(
                    model, False, setup.simulate_data(guesses, fitter.options), request, collection
                )
                for setup in setups
            ]
    elif not has_measurements:
        choices = collection.choices
        example = next(iter(collection.listed_models), choices.format_name(choices.get_choice(0)))
        raise InputError(
            "without measurements there is no best model to simulate",
            hint=t"choose one, as in {Option('model', example)}",
        )
    results = fit_datasets(fitter, collection, criterion, [name] if name else [])
    return [_simulate_fit(collection, result, name, request, fitter.options) for result in results]


def _simulate_fit(
    collection: Collection,
    dataset_result: DatasetResult,
    name: str | None,
    request: SimulationRequest,
    options: SearchOptions,
) -> SimulatedDataset:
    fitted = dataset_result.fitted_models[name or dataset_result.ranking.entries[0].fit.model]
    if fitted.fit.status == Status.FAILED:
        raise InputError(
            f"model `{fitted.fit.model}` could not be fitted: {fitted.fit.reason}",
            hint=t"give its values with {Option('set')}",
        )
    setup = _SimulationSetup(collection, fitted.model, fitted.dataset, request, dataset_result)
    overridden_names = [
        name for name in fitted.fit.estimates if setup.conditions.get_override(name) is not None
    ]
    centered, setup.model = center_conditions(fitted, setup.model, overridden_names)
    effects = None
    if setup.individual:
        try:
            [modes] = select_modes(estimate_effects(fitted, options), [setup.individual])
        except SimulationError as error:
            raise InputError(f"model `{fitted.fit.model}` has no individuals: {error}") from None
        effects = modes[[list(fitted.model.random).index(name) for name in setup.model.random]]
    data = setup.simulate_data(centered.fit.estimates, options, dataset_result.c_hat, effects)
    return SimulatedDataset(fitted.model, True, data, request, collection, dataset_result)


class _SimulationSetup:
    """A model under the requested conditions, and the rows to simulate."""

    def __init__(
        self,
        collection: Collection,
        model: Model,
        dataset: Dataset | None,
        request: SimulationRequest,
        dataset_result: DatasetResult | None = None,
    ) -> None:
        self.has_noise, self.measured_data = request.noise, dataset
        self.conditions = parse_conditions(collection, [model], request.changes)
        self.model = self.conditions.build_model(model.name)
        if dataset_result:
            self.model = dataset_result.adapt_model(self.model)
        if not self.has_noise:  # so that the noise parameters need no values
            self.model = remove_noise(self.model)
        self.individual = self.conditions.get_individual(self.model)
        if request.individuals and not self.model.random:
            raise InputError(t"{Option('individuals')} needs `random`, which `{model.name}` lacks")
        if request.individuals:
            self.individual = None  # a named individual only supplies the design
        elif not (self.has_noise or self.individual):
            self.model = build_typical_model(self.model)
        self.design = _build_design(self.conditions, self.model, dataset, request)
        if self.model.random and (count := request.individuals or int(dataset is None)):
            self.design = repeat_individuals(self.model, self.design, count)
        self.parameters = list_estimated_parameters(self.model, self.design)

    def list_missing_values(self, defaults: Mapping[str, float]) -> list[str]:
        """Return the parameters that neither the request nor `defaults` gives a value."""
        names = (parameter.name for parameter in self.parameters)
        return [
            name
            for name in names
            if self.conditions.get_override(name) is None and name not in defaults
        ]

    @np.errstate(all="ignore")
    def simulate_data(
        self,
        defaults: Mapping[str, float],
        options: SearchOptions,
        c_hat: float = 1.0,
        effects: Floats | None = None,
    ) -> Dataset:
        """`defaults` are the values of the parameters that the request does not set.

        Random effects are drawn, unless `effects` gives them.
        """
        model, design = self.model, self.design
        values = self._resolve_values(defaults)
        check_start_time(build_typical_model(model), design, values)
        check_effect_covariance(model, values)
        rng = np.random.default_rng([options.seed, int(compute_key(design.name), 16)])
        try:
            population = StudySimulator(model, design, options.integrator)
            effects = population.draw_effects(values, rng) if effects is None else effects
            simulator, vector = population.simulator, population.build_values(values, effects)
            prediction = simulator.predict_measurements(vector)
            check_unique_roots(simulator, vector)
        except SimulationError as error:
            raise InputError(f"model `{model.name}` has no solution here: {error}") from None
        data = replace(design, value=prediction.mean, censored=np.zeros_like(design.censored))
        if self.has_noise and np.isfinite(prediction.mean).all():
            data = draw_synthetic_data(simulator, prediction, rng, c_hat, self.measured_data)
        self._check_finite(data.value, prediction)
        return data

    def _resolve_values(self, defaults: Mapping[str, float]) -> dict[str, float]:
        if missing := [name.removesuffix("[]") for name in self.list_missing_values(defaults)]:
            raise InputError(
                f"model `{self.model.name}` needs values for {', '.join(missing)}",
                hint=t"give each a value with {Option('set')}",
            )
        values = {}
        for parameter in self.parameters:
            override = self.conditions.get_override(parameter.name)
            values[parameter.name] = defaults[parameter.name] if override is None else override
        return values

    def _check_finite(self, values: Floats, prediction: Prediction) -> None:
        if np.isfinite(values).all():
            return
        model, row = self.model, np.isfinite(values).argmin()
        name = str(self.design.observable[row])
        location = f" at t = {self.design.time[row]:g}" if model.odes else ""
        if not np.isfinite(prediction.mean[row]):
            raise InputError(
                f"model `{model.name}`: observable `{name}`{location} is {prediction.mean[row]}",
                hint="its formula is undefined at these parameter values",
            )
        # One invalid row makes the whole sample NaN, so `row` need not be the cause.
        raise InputError(
            f"model `{model.name}`: cannot draw noise for means from {prediction.mean.min():g} to "
            f"{prediction.mean.max():g}, with noise parameters from {prediction.scale.min():g} to "
            f"{prediction.scale.max():g}",
            hint="a mean or a noise parameter is outside the range that the noise allows",
        )


def _build_design(
    conditions: Conditions, model: Model, dataset: Dataset | None, request: SimulationRequest
) -> Dataset:
    points, along = request.points, request.along
    if dataset is None:
        if not isinstance(points, Sequence):
            raise InputError(
                "the spec has no data to take times from",
                hint=t"give them, as in {Option('at', '0..10')}",
            )
        design = conditions.collection.build_design(model, points, along=along or TIME.name)
        check_input_range(model, design)
        return design
    dataset = conditions.apply_to_dataset(dataset)
    if points is None:
        is_modeled = np.isin(dataset.observable, list(model.observables))
        return dataset.take_rows(np.flatnonzero(is_modeled))
    all_series = find_series(
        conditions.collection, dataset, [build_individual_model(model)], along, points
    )
    return concatenate_datasets([series.design for series in all_series])
