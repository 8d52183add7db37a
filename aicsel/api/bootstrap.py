"""The result of `bootstrap`."""

from collections.abc import Sequence
from dataclasses import dataclass

lazy from matplotlib.figure import Figure

from aicsel.api.notices import collect_fit_notices, collect_omitted_models, warn_independent_draws
from aicsel.api.options import parse_enum, parse_integer, select_item
from aicsel.api.result import Result
from aicsel.api.session import Session
from aicsel.core.errors import InputError, Notice
from aicsel.core.messages import Option
from aicsel.core.options import Resampling
from aicsel.model_search.dataset_result import fit_datasets
from aicsel.presentation.tables.result_table import ResultTable
lazy from aicsel.inference.bootstrap import BootstrapSummary, run_bootstrap
lazy from aicsel.presentation.plots.bootstrap import plot_bootstrap
lazy from aicsel.presentation.tables import bootstrap as tables

MAX_REPLICATES = 100_000


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class BootstrapResult(Result):
    table_names = ("models", "assumptions")

    summaries: Sequence[BootstrapSummary]  # one for each dataset that has a ranked model

    def plot_frequencies(self, *, dataset: str | None = None) -> Figure:
        """Plot how often each model ranks first."""
        summary = select_item("dataset", dataset, {s.dataset: s for s in self.summaries})
        return plot_bootstrap(summary).to_figure()

    def _build_table(self, name: str) -> ResultTable:
        if name == "assumptions":
            return tables.build_assumption_frequency_table(self.summaries)
        return tables.build_model_frequency_table(self.summaries)

    def _arrange_tables(self, name: str | None) -> list[ResultTable]:
        return [table for s in self.summaries for table in tables.arrange_bootstrap_tables(s, name)]


def create_bootstrap_result(
    session: Session, replicates: int, resample: str, truth: str | None
) -> BootstrapResult:
    replicates = parse_integer("replicates", replicates, 1, MAX_REPLICATES)
    by_experiments = parse_enum("resample", resample, Resampling) is Resampling.EXPERIMENTS
    if truth and by_experiments:
        raise InputError(
            t"{Option('truth')} is for parametric resampling; experiments need no model"
        )
    truth = truth and session.collection.find_model(truth).name
    with session.open_fitter() as fitter:
        results = fit_datasets(fitter, session.collection, session.criterion)
        summaries = [
            run_bootstrap(fitter, result, replicates, truth=truth, by_experiments=by_experiments)
            for result in results
            if result.ranking.ranked
        ]
    notices = collect_fit_notices(session, results)
    if not by_experiments:
        notices += warn_independent_draws([r for r in results if not r.has_fixed_variance])
    if any(result.ranking.collection_size for result in results):
        notices.append(Notice("only the models that the stepwise search visited were refitted"))
    reasons = dict.fromkeys(reason for summary in summaries for reason in summary.failure_reasons)
    failures = [Notice(f"some replicates were lost, and count as failures: {r}") for r in reasons]
    failures += collect_omitted_models(results)
    return BootstrapResult(
        summaries=summaries, notices=notices + failures, is_complete=not failures
    )
