"""Everything that a report shows, computed before any of it is drawn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from aicsel.algebra.identifiability.results import Identifiability
from aicsel.algebra.rejection.results import RejectionResult
from aicsel.core.collection import Collection
from aicsel.core.errors import Notice
from aicsel.core.model import Model
from aicsel.core.options import Criterion, SearchOptions
from aicsel.inference.fitted_curves import FittedCurves, compute_fitted_curves
from aicsel.inference.profiles import ProfileSet, compute_profiles
from aicsel.model_search.candidate import FittedModel
from aicsel.model_search.dataset_result import DatasetResult, fit_datasets
from aicsel.model_search.fitter import Fitter
from aicsel.selection.ranking import Ranking
from aicsel.simulation.simulator import SimulationError
lazy from aicsel.algebra.identifiability.analysis import assess_identifiability
lazy from aicsel.algebra.rejection.analysis import run_rejection_tests
lazy from aicsel.inference.population.diagnostics import (
    PopulationDiagnostics,
    compute_population_diagnostics,
)

_DEFAULT_CHAPTER_COUNT = 12  # each has about six figures, which dominate the time and file size
_MAX_LEADING_MODELS = 200  # whose equations are shown and analyzed, whatever `top` is


@dataclass(frozen=True, kw_only=True)
class ReportData:
    collection: Collection
    options: SearchOptions
    top: int | None  # how many models to show; None shows all
    dataset_results: Sequence[DatasetResult]
    fitted_curves: Mapping[str, FittedCurves]  # by name, for the datasets that have a chapter
    # For those whose 95% set has a model with random effects: of the first, or why there are none.
    populations: Mapping[str, PopulationDiagnostics | str] = frozendict()
    # Only in a full report:
    profiles: ProfileSet | None = None
    identifiability: Sequence[Identifiability] = ()
    rejections: Sequence[RejectionResult] = ()

    @property
    def rankings(self) -> list[Ranking]:
        return [result.ranking for result in self.dataset_results]

    @property
    def notices(self) -> list[Notice]:
        improvements = self.profiles.improvements if self.profiles else ()
        return [Notice(str(improvement)) for improvement in improvements]

    @property
    def chapters(self) -> list[DatasetResult]:
        """The results of the datasets that have a chapter."""
        return [
            result
            for result in self.dataset_results
            if result.ranking.dataset in self.fitted_curves
        ]

    @property
    def models(self) -> list[Model]:
        """All models, in descending order of their total weight over the datasets."""
        models = {
            name: fitted.model
            for result in self.dataset_results
            for name, fitted in result.textbook_models.items()
        }
        totals = {entry.fit.model: 0.0 for ranking in self.rankings for entry in ranking.entries}
        for ranking in self.rankings:
            for entry in ranking.ranked:
                totals[entry.fit.model] += entry.weight
        return [models[name] for name in sorted(totals, key=lambda name: -totals[name])]

    @property
    def leading_models(self) -> list[Model]:
        return self.models[: self.top][:_MAX_LEADING_MODELS]


def collect_report_data(
    collection: Collection,
    fitter: Fitter,
    criterion: Criterion,
    *,
    datasets: Sequence[str] = (),
    top: int | None = None,
    full: bool = False,
) -> ReportData:
    """Fit all datasets, and simulate those that have a chapter: `datasets`, or the first few.

    `full` adds profiles, structural identifiability and rejection tests.
    """
    named_datasets = [collection.get_dataset(name) for name in datasets]
    chapter_names = {
        dataset.name for dataset in named_datasets or collection.datasets[:_DEFAULT_CHAPTER_COUNT]
    }
    # Profiles come first, because they may find better optima.
    profiles = compute_profiles(fitter, collection, criterion) if full else None
    results = profiles.dataset_results if profiles else fit_datasets(fitter, collection, criterion)
    report = ReportData(
        collection=collection,
        options=fitter.options,
        top=top,
        dataset_results=results,
        fitted_curves={
            result.ranking.dataset: compute_fitted_curves(collection, result, fitter.options)
            for result in results
            if result.ranking.dataset in chapter_names
        },
        populations={
            result.ranking.dataset: _diagnose_population(collection, fits[0], fitter.options)
            for result in results
            if result.ranking.dataset in chapter_names
            and (fits := [fitted for fitted in result.select_models() if fitted.model.random])
        },
        profiles=profiles,
    )
    if not full:
        return report
    models = report.leading_models
    chapter_datasets = [result.dataset for result in report.chapters]
    return replace(
        report,
        identifiability=assess_identifiability(collection, models, chapter_datasets[0]),
        rejections=run_rejection_tests(models, chapter_datasets),
    )


def _diagnose_population(
    collection: Collection, fitted: FittedModel, options: SearchOptions
) -> PopulationDiagnostics | str:
    try:
        return compute_population_diagnostics(collection, fitted, options)
    except SimulationError as error:
        return f"There are no plots of the individuals of {fitted.fit.model}, because {error}."
