"""Rankings as results: of `fit`, and of `rank` on saved or external scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

lazy from matplotlib.figure import Figure

from aicsel.api.options import (
    FilePath,
    TableSource,
    normalize_source,
    parse_enum,
    parse_top,
    select_item,
)
from aicsel.api.result import Result
from aicsel.core.errors import InputError, Location, Notice, deduplicate_notices
from aicsel.core.files import write_atomically
from aicsel.core.messages import Option
from aicsel.core.options import Criterion
from aicsel.core.results import Status
from aicsel.presentation.dependence import format_dependence
from aicsel.presentation.formats import OutputFormat, render_csv
from aicsel.presentation.tables.ranking import build_ranking_table
from aicsel.presentation.tables.ranking_layout import RANKING_TABLES, select_ranking_tables
from aicsel.presentation.tables.result_table import ResultTable
from aicsel.presentation.verdict import format_weight_scope
from aicsel.selection.ranking import Ranking, rank_fits
lazy from aicsel.api.outputs import check_results_path
lazy from aicsel.io.results.merging import merge_results
lazy from aicsel.io.results.reader import read_results
lazy from aicsel.presentation.plots import rankings as ranking_plots

INDIVIDUALS_TABLE = "individuals"
FIT_TABLES = (*RANKING_TABLES, INDIVIDUALS_TABLE)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RankingResult(Result):
    table_names = RANKING_TABLES

    rankings: Sequence[Ranking]  # one for each dataset
    title: str = ""
    top: int | None = None  # how many models to show; 0 for all
    input_paths: Sequence[FilePath] = ()  # the files that `save_csv` refuses to replace

    @property
    def ranking(self) -> ResultTable:
        """Every model on every dataset, with the columns of a results file."""
        return build_ranking_table(self.rankings)

    @property
    def caveats(self) -> list[Notice]:
        sentences = filter(None, dict.fromkeys(map(format_weight_scope, self.rankings)))
        complete_rankings = [ranking for ranking in self.rankings if not ranking.is_partial]
        return [*map(_convert_to_notice, sentences), *collect_dependence_notices(complete_rankings)]

    def get_ranking(self, dataset: str | None = None) -> Ranking:
        """Return one dataset's ranking as objects. `dataset` is optional if there is only one."""
        return select_item("dataset", dataset, {r.dataset: r for r in self.rankings})

    def save_csv(self, output: FilePath) -> None:
        """Write the results file atomically. `rank_results` reads it back whole."""
        fits = [entry.fit for ranking in self.rankings for entry in ranking.entries]
        check_results_path(output, self.input_paths, fits)
        write_atomically(Path(output), render_csv(self.ranking))

    def plot_weights(self, *, dataset: str | None = None) -> Figure:
        """Plot each model's Δ and weight."""
        return ranking_plots.plot_weights(self.get_ranking(dataset)).to_figure()

    def plot_assumptions(self, *, dataset: str | None = None) -> Figure:
        """Plot the weight of each assumption's options."""
        return ranking_plots.plot_assumptions(self.get_ranking(dataset)).to_figure()

    def _parse_table_name(self, name: str | None) -> str | None:
        if name == INDIVIDUALS_TABLE and name not in self.table_names:
            raise InputError(
                t"{Option('table', name)} needs the models and the data, which saved results lack",
                hint="ask `fit` for it, which reuses the cached fits",
            )
        return super()._parse_table_name(name)

    def _build_table(self, name: str) -> ResultTable:
        return select_ranking_tables(self.rankings, name, OutputFormat.CSV, self.top)[0]

    def _arrange_tables(self, name: str | None) -> list[ResultTable]:
        return select_ranking_tables(self.rankings, name, OutputFormat.TABLE, self.top, self.title)


def rank_results(
    *files: TableSource,
    criterion: str | None = None,
    short_form: bool = False,
    top: int | None = None,
    partial: bool = False,
) -> RankingResult:
    """Rank saved results or external scores, from files or data frames, without fitting.

    A table needs the column `model`, and one of: the criterion; n, k and loglik; n, k and rss.
    `partial` accepts a run of which some shards are missing.
    """
    criterion = parse_enum("criterion", criterion or Criterion.AICC, Criterion)
    if not files:
        raise InputError("there are no results to rank: give at least one file or data frame")
    sources = [normalize_source(file) for file in files]
    for file in sources:
        if isinstance(file, str) and Path(file).suffix in (".yaml", ".yml"):
            hint = "`aicsel fit` fits a spec's models and ranks them"
            raise InputError("`rank` takes tables of results, not a spec", Location(file), hint)
    results_files = [read_results(source, criterion) for source in sources]
    fits = merge_results(results_files, partial=partial)
    rankings = rank_fits(fits, criterion, short_form=short_form)
    file_notices = [notice for file in results_files for notice in file.notices]
    return RankingResult(
        rankings=rankings,
        top=parse_top(top),
        # A native results file loses nothing by being rewritten.
        input_paths=[
            source
            for source, file in zip(sources, results_files, strict=True)
            if isinstance(source, str) and not file.table.is_native
        ],
        notices=file_notices + collect_ranking_notices(rankings),
        is_complete=are_all_ranked(rankings),
    )


def collect_ranking_notices(rankings: Sequence[Ranking]) -> list[Notice]:
    return deduplicate_notices([notice for ranking in rankings for notice in ranking.notices])


def collect_dependence_notices(rankings: Sequence[Ranking]) -> list[Notice]:
    return [_convert_to_notice(sentence) for sentence in format_dependence(rankings)]


def _convert_to_notice(sentence: str) -> Notice:
    return Notice(sentence[0].lower() + sentence[1:-1])


def are_all_ranked(rankings: Sequence[Ranking]) -> bool:
    """Whether every model has a rank, apart from those that screening rejected."""
    unranked = (entry for ranking in rankings for entry in ranking.unranked)
    # One shard can consist of rejected models alone.
    has_leaders = all(ranking.ranked or ranking.is_partial for ranking in rankings)
    return has_leaders and all(entry.status is Status.REJECTED for entry in unranked)
