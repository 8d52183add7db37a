"""The entry points of the commands that fit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

lazy from matplotlib.figure import Figure

from aicsel.api.design import Changes, Coordinates
from aicsel.api.notices import collect_fit_notices
from aicsel.api.options import (
    DEFAULT_LEVEL,
    DEFAULT_REPLICATES,
    FitOptions,
    Names,
    SpecSource,
    list_names,
    parse_top,
    select_item,
)
from aicsel.api.ranking import (
    FIT_TABLES,
    INDIVIDUALS_TABLE,
    RankingResult,
    are_all_ranked,
    collect_ranking_notices,
)
from aicsel.api.session import Session, create_session
from aicsel.core.errors import InputError
from aicsel.core.messages import Option
from aicsel.core.options import Resampling
from aicsel.model_search.dataset_result import DatasetResult, fit_datasets
from aicsel.presentation.tables.ranking_layout import DEFAULT_TOP
from aicsel.presentation.tables.result_table import ResultTable
lazy from aicsel.api.bootstrap import BootstrapResult, create_bootstrap_result
lazy from aicsel.api.population import diagnose_population, estimate_individuals
lazy from aicsel.api.prediction import PredictionResult, create_prediction_result
lazy from aicsel.api.profiles import ProfileResult, create_profile_result
lazy from aicsel.api.report import Report, create_report
lazy from aicsel.api.sensitivity import SensitivityResult, create_sensitivity_result
lazy from aicsel.api.simulation import SimulationResult, create_simulation_result
lazy from aicsel.inference.fitted_curves import FittedCurves, compute_fitted_curves
lazy from aicsel.inference.population.individuals import IndividualEstimates
lazy from aicsel.presentation.plots import population as population_plots
lazy from aicsel.presentation.plots.fits import plot_fit
lazy from aicsel.presentation.plots.residuals import plot_residuals
lazy from aicsel.presentation.tables import individuals as individual_tables

type Shard = str | tuple[int, int]  # "2/8" or (2, 8)


class Analysis:
    """A spec with its data and options. Each method fits what it needs, and reuses earlier fits."""

    def __init__(self, session: Session) -> None:
        self.session = session

    def fit_models(
        self,
        *,
        shard: Shard | None = None,
        screen: bool = False,
        short_form: bool = False,
        top: int | None = None,
    ) -> FitResult:
        """Fit every model and rank them. `screen` skips the models that `reject_models` rejects."""
        session, top = self.session, parse_top(top)
        shard = None if shard is None else _parse_shard(shard)
        with session.open_fitter() as fitter:
            results = fit_datasets(
                fitter,
                session.collection,
                session.criterion,
                shard=shard,
                screen=screen,
                short_form=short_form,
            )
        rankings = [result.ranking for result in results]
        return FitResult(
            session=session,
            dataset_results=results,
            rankings=rankings,
            title=session.collection.title,
            top=top,
            input_paths=session.input_paths,
            notices=[
                *collect_fit_notices(session, results, has_verdict=True),
                *collect_ranking_notices(rankings),
            ],
            is_complete=are_all_ranked(rankings),
        )

    def compute_profiles(
        self, *, model: Names = (), parameter: Names = (), level: float = DEFAULT_LEVEL
    ) -> ProfileResult:
        """Compute likelihood-ratio intervals for the named models, by default the 95% set."""
        return create_profile_result(self.session, list_names(model), list_names(parameter), level)

    def run_bootstrap(
        self,
        replicates: int = DEFAULT_REPLICATES,
        *,
        resample: str = Resampling.PARAMETRIC,
        truth: str | None = None,
        seed: int | None = None,
    ) -> BootstrapResult:
        """Refit every model to resampled data, and count how often each ranks first.

        Parametric replicates are drawn from the fit of `truth`, by default the best model.
        """
        session = self.session.replace_seed(seed)
        return create_bootstrap_result(session, replicates, resample, truth)

    def predict_curves(
        self,
        *,
        model: Names = (),
        set: Changes | None = None,
        at: Coordinates | None = None,
        along: str | None = None,
        points: int | None = None,
        level: float = DEFAULT_LEVEL,
    ) -> PredictionResult:
        """Predict curves with bands for the named models or the 95% set, and their average.

        `set` changes parameters, columns or initial values. `at` holds times, or values of the
        column `along`.
        """
        return create_prediction_result(
            self.session, list_names(model), set, at, along, points, level
        )

    def compute_sensitivities(self, *, model: Names = ()) -> SensitivityResult:
        """Rank the parameters of the named models, or of the 95% set, by their effect."""
        return create_sensitivity_result(self.session, list_names(model))

    def simulate_model(
        self,
        *,
        model: str | None = None,
        set: Changes | None = None,
        at: Coordinates | None = None,
        along: str | None = None,
        points: int | None = None,
        noise: bool = False,
        individuals: int | None = None,
        seed: int | None = None,
    ) -> SimulationResult:
        """Simulate one model, by default the best, at the rows of the data or at `at`.

        Parameters that `set` omits are fitted or, without measurements, take their `guess`.
        `noise` draws synthetic measurements. With random effects it draws new individuals too, as
        many as `individuals` if that is given.
        """
        session = self.session.replace_seed(seed)
        return create_simulation_result(session, model, set, at, along, points, noise, individuals)

    def create_report(
        self,
        *,
        dataset: Names = (),
        top: int = DEFAULT_TOP,
        full: bool = False,
        figure_format: Names = (),
    ) -> Report:
        """Render the HTML report. `full` adds profiles, identifiability and rejection tests.

        `dataset` chooses the chapters. Figures are SVG, and also each `figure_format`.
        """
        return create_report(
            self.session, list_names(dataset), top, full, list_names(figure_format)
        )


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FitResult(RankingResult, Analysis):
    """A ranking with its fits, on which the other analyses build."""

    table_names = FIT_TABLES

    session: Session
    dataset_results: Sequence[DatasetResult]

    def plot_fit(self, *, model: Names = (), dataset: str | None = None) -> Figure:
        """Plot the data with the curves of the named or leading models, and the first's bands."""
        return plot_fit(self._compute_curves(model, dataset)).to_figure()

    def plot_residuals(self, *, model: str | None = None, dataset: str | None = None) -> Figure:
        """Plot the standardized residuals of one model, by default the best."""
        return plot_residuals(self._compute_curves(model, dataset)).to_figure()

    def plot_predictive_check(
        self, *, model: str | None = None, dataset: str | None = None
    ) -> Figure:
        """Plot the data beside simulated studies of a model with `random`, by default the best."""
        diagnostics = diagnose_population(self.session, self._select_result(dataset), model)
        return population_plots.plot_predictive_check(diagnostics.predictive_check).to_figure()

    def plot_effects(self, *, model: str | None = None, dataset: str | None = None) -> Figure:
        """Plot the individuals' random effects against the columns that describe them."""
        diagnostics = diagnose_population(self.session, self._select_result(dataset), model)
        return population_plots.plot_effects(diagnostics.covariates).to_figure()

    def _build_table(self, name: str) -> ResultTable:
        if name == INDIVIDUALS_TABLE:
            return individual_tables.build_individuals_table(self._individuals)
        return super()._build_table(name)

    def _arrange_tables(self, name: str | None) -> list[ResultTable]:
        if name != INDIVIDUALS_TABLE:
            return super()._arrange_tables(name)
        legend = individual_tables.INDIVIDUALS_LEGEND
        return [
            *map(individual_tables.arrange_individuals_table, self._individuals),
            ResultTable(notes=[legend if self._individuals else "No fitted model has `random`."]),
        ]

    @cached_property
    def _individuals(self) -> list[IndividualEstimates]:
        return estimate_individuals(self.session, self.dataset_results, self.top)

    def _select_result(self, dataset: str | None) -> DatasetResult:
        return select_item("dataset", dataset, {r.ranking.dataset: r for r in self.dataset_results})

    def _compute_curves(self, model: Names | None, dataset: str | None) -> FittedCurves:
        result = self._select_result(dataset)
        names = [
            select_item("model", name, result.fitted_models).fit.model for name in list_names(model)
        ]
        return compute_fitted_curves(
            self.session.collection, result, self.session.search_options, names
        )


def load_analysis(spec: SpecSource, **options: Unpack[FitOptions]) -> Analysis:
    """Read and validate a spec and its data, from a path or a dict, without fitting yet."""
    return Analysis(create_session(spec, need_data=True, **options))


def simulate_model(
    spec: SpecSource,
    *,
    model: str | None = None,
    set: Changes | None = None,
    at: Coordinates | None = None,
    along: str | None = None,
    points: int | None = None,
    noise: bool = False,
    individuals: int | None = None,
    **options: Unpack[FitOptions],
) -> SimulationResult:
    """Simulate as `Analysis.simulate_model` does, from a spec that needs no data."""
    session = create_session(spec, need_data=False, **options)
    return create_simulation_result(session, model, set, at, along, points, noise, individuals)


def fit_models(
    spec: SpecSource,
    *,
    shard: Shard | None = None,
    screen: bool = False,
    short_form: bool = False,
    top: int | None = None,
    **options: Unpack[FitOptions],
) -> FitResult:
    """Fit every model of a spec, from a path or a dict, and rank them.

    `data` is a path or a data frame that replaces the spec's data file. The other keywords are
    the options of `aicsel fit`.
    """
    analysis = load_analysis(spec, **options)
    return analysis.fit_models(shard=shard, screen=screen, short_form=short_form, top=top)


def _parse_shard(shard: Shard) -> tuple[int, int]:
    text = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else str(shard)
    match = re.fullmatch(r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(
            t"{Option('shard')} is `{text}`, but must be i/n with i from 1 to n, such as 2/8"
        )
    return int(match[1]), int(match[2])
