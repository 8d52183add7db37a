"""The sections of a report, in order."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from aicsel.core.messages import Option, OptionSyntax, format_message
from aicsel.inference.panels import get_start_date
from aicsel.inference.report_data import ReportData
from aicsel.model_search.dataset_result import DatasetResult
from aicsel.presentation.html.mathml import typeset_equations
from aicsel.presentation.html.methods import format_methods
from aicsel.presentation.html.page import Block, Page, Section
from aicsel.presentation.html.provenance import build_provenance_tables
from aicsel.presentation.plots.canvas import Plot
from aicsel.presentation.plots.elements import format_truncation_note
from aicsel.presentation.plots.fits import list_failure_notes, list_fit_plots
from aicsel.presentation.plots.profiles import plot_profiles
from aicsel.presentation.plots.rankings import (
    MAX_DATASET_COLUMNS,
    plot_assumptions,
    plot_dataset_weights,
    plot_weights,
)
from aicsel.presentation.plots.residuals import plot_residuals
from aicsel.presentation.plots.waterfall import plot_waterfall
from aicsel.presentation.tables import dataset_display, ranking_display
from aicsel.presentation.tables.algebra import (
    arrange_identifiability_tables,
    arrange_rejection_tables,
)
from aicsel.presentation.tables.individuals import INDIVIDUALS_LEGEND, arrange_individuals_table
from aicsel.presentation.tables.profiles import arrange_interval_tables
from aicsel.presentation.tables.result_table import ResultTable
from aicsel.presentation.verdict import format_joint_verdict, format_verdict
from aicsel.presentation.wording import format_count
from aicsel.selection.criteria import CRITERION_LABELS
from aicsel.selection.ranking import Ranking
lazy from aicsel.presentation.plots.population import plot_effects, plot_predictive_check

_MAX_EXPANDED_MODELS = 4  # with more, only the first model's equations are expanded
_MAX_STATISTICS_ROWS = 300  # of the collapsed tables, summed over chapters
_MAX_FILE_PREFIX_LENGTH = 40  # characters of a dataset's name


def build_page(report: ReportData, source: str) -> Page:
    """`source` is the name of the spec."""
    rankings, collection = report.rankings, report.collection
    sizes = [format_count(len(report.models), "model")]
    if len(rankings) == 1:
        verdict = format_verdict(rankings[0])
        sections = _build_chapter_sections(report, report.chapters[0])
    else:
        sizes.append(format_count(len(rankings), "dataset"))
        verdict = format_joint_verdict(rankings)
        sections = [Section("Across datasets", list(_iter_comparison_blocks(report)))]
        sections += [_build_chapter(report, result) for result in report.chapters]
    sections.append(Section("Equations", list(_iter_equation_blocks(report))))
    if report.profiles:
        sections += [_build_identifiability_section(report), _build_rejection_section(report)]
    sections.append(Section("Methods", [format_methods(report)]))
    sections.append(Section("Record", build_provenance_tables(report, source)))
    sizes.append(format_count(sum(map(len, collection.datasets)), "measurement"))
    return Page(
        title=collection.title or source,
        subtitle=" · ".join([*sizes, f"ranked by {CRITERION_LABELS[rankings[0].criterion]}"]),
        verdict=verdict,
        sections=sections,
    )


def _iter_comparison_blocks(report: ReportData) -> Iterator[Block]:
    rankings, models = report.rankings, [model.name for model in report.models]
    yield "Each dataset is fitted and ranked on its own."
    if len(report.chapters) < len(rankings):
        yield format_message(
            t"Of the {len(rankings):,} datasets, {len(report.chapters):,} have a chapter with "
            t"their own tables and plots. The option {Option('dataset')} chooses which.",
            OptionSyntax.FLAG,
        )
    yield replace(dataset_display.arrange_best_models(rankings), notes=[])
    if len(models) > 1:
        yield plot_dataset_weights(rankings, models)
    if len(rankings) <= MAX_DATASET_COLUMNS:
        weights, assumptions = dataset_display.arrange_dataset_comparison(rankings, report.top)
        if len(models) > 1:
            yield Section("As a table", [weights], is_collapsed=True)
        yield assumptions
    yield dataset_display.arrange_best_estimates(rankings)
    entries = [entry for ranking in rankings for entry in ranking.entries[: report.top]]
    yield from ranking_display.arrange_flag_legend(
        [flag for entry in entries for flag in entry.flags]
    )


def _build_chapter(report: ReportData, result: DatasetResult) -> Section:
    """Nest the sections of one of several datasets, and give its plots unique file names."""
    ranking = result.ranking
    number = report.rankings.index(ranking) + 1
    words = re.findall("[A-Za-z0-9]+", ranking.dataset[:_MAX_FILE_PREFIX_LENGTH])
    prefix = "-".join([f"{number:02}", *words])

    def rename_plot(block: Block) -> Block:
        return replace(block, name=f"{prefix}-{block.name}") if isinstance(block, Plot) else block

    sections = [
        replace(section, blocks=[rename_plot(block) for block in section.blocks])
        for section in _build_chapter_sections(report, result)
    ]
    return Section(f"Dataset {ranking.dataset}", [" ".join(format_verdict(ranking)), *sections])


def _build_chapter_sections(report: ReportData, result: DatasetResult) -> list[Section]:
    ranking = result.ranking
    curves = report.fitted_curves[ranking.dataset]
    is_comparison = len(ranking.ranked) > 1
    optima = {name: fitted.optimum for name, fitted in result.textbook_models.items()}
    waterfall = plot_waterfall(ranking, optima)
    blocks_by_title: dict[str, Sequence[Block]] = {
        "Ranking": list(_iter_ranking_blocks(report, ranking)),
        "Assumptions": list(_iter_assumption_blocks(ranking)) if is_comparison else [],
        "Data and fits": [*list_fit_plots(curves), *list_failure_notes(curves)],
        "Residuals": [plot_residuals(curves)] if curves.points else [],
        "Individuals": list(_iter_population_blocks(report, ranking.dataset)),
        "Evidence": [plot_weights(ranking)] if is_comparison else [],
        "Estimates": list(_iter_estimate_blocks(ranking, report.top)),
        "Profiles": list(_iter_profile_blocks(report, ranking.dataset)),
        "Search": [waterfall] if waterfall else [],
    }
    return [Section(title, blocks) for title, blocks in blocks_by_title.items() if blocks]


def _iter_ranking_blocks(report: ReportData, ranking: Ranking) -> Iterator[Block]:
    top = report.top
    yield ranking_display.arrange_ranking(ranking, top)
    yield ranking_display.arrange_unranked(ranking, top)
    if len(report.dataset_results) == 1:
        yield from ranking_display.arrange_flag_legend(
            [flag for entry in ranking.ranked[:top] for flag in entry.flags]
        )
    if ranking.ranked:
        max_rows = top and max(top, _MAX_STATISTICS_ROWS // len(report.chapters))
        table = replace(ranking_display.arrange_statistics(ranking, max_rows), title="")
        title = f"Every statistic of {format_count(len(table.rows), 'model')}"
        yield Section(title, [table], is_collapsed=True)


def _iter_population_blocks(report: ReportData, dataset: str) -> Iterator[Block]:
    population = report.populations.get(dataset)
    if isinstance(population, str):
        yield population
    elif population:
        yield plot_predictive_check(population.predictive_check)
        if population.covariates.covariates:
            yield plot_effects(population.covariates)
        table = arrange_individuals_table(population.individuals)
        yield Section(
            table.title, [INDIVIDUALS_LEGEND, replace(table, title="")], is_collapsed=True
        )


def _iter_assumption_blocks(ranking: Ranking) -> Iterator[Block]:
    if any(entry.fit.assumptions for entry in ranking.ranked):
        yield plot_assumptions(ranking)
        table = replace(ranking_display.arrange_assumptions(ranking), title="")
        yield Section("As a table", [table], is_collapsed=True)


def _iter_estimate_blocks(ranking: Ranking, top: int | None) -> Iterator[Block]:
    entries = [entry for entry in ranking.entries if entry.fit.estimates][:top]
    tables = [ranking_display.arrange_estimates(ranking, entry) for entry in entries]
    yield from _collapse_after_first(tables, "Estimates")
    if len(ranking.confidence_set) > 1:
        yield ranking_display.arrange_averages(ranking)


def _iter_profile_blocks(report: ReportData, dataset: str) -> Iterator[Block]:
    if not report.profiles:
        return
    profiles = [profile for profile in report.profiles.profiles if profile.dataset == dataset]
    leader_profiles = [profile for profile in profiles if profile.model == profiles[0].model]
    if any(not profile.failure for profile in leader_profiles):
        yield plot_profiles(leader_profiles)
    tables = arrange_interval_tables(replace(report.profiles, profiles=profiles))
    interval_tables = [table for table in tables if table.columns]
    yield from _collapse_after_first(interval_tables[: report.top], "Intervals")
    yield from (table for table in tables if not table.columns)


def _iter_equation_blocks(report: ReportData) -> Iterator[Block]:
    text = "These are the models as they were fitted, with definitions and fixed values put in."
    if start_date := get_start_date(report.collection):
        text += f" The time t counts days from {start_date.isoformat().removesuffix('T00:00:00')}."
    yield text
    sections = []
    for model in report.leading_models:
        choices = ", ".join(f"{name} = {option}" for name, option in model.assumptions.items())
        notes = [ResultTable(notes=[f"It assumes {choices}."])] if choices else []
        sections.append(Section(model.name, [*notes, typeset_equations(model)]))
    if len(sections) <= _MAX_EXPANDED_MODELS:
        yield from sections
    else:
        yield from _collapse_after_first(sections, "Equations")
    if omitted_count := len(report.models) - len(sections):
        omitted = format_count(omitted_count, "more model")
        note = f"And {omitted}, with less weight; aicsel check shows any of them."
        yield ResultTable(notes=[note])


def _collapse_after_first(model_blocks: Sequence[Block], subject: str) -> list[Block]:
    """Put all but the first model's block in a collapsed section."""
    if len(model_blocks) < 2:
        return list(model_blocks)
    title = f"{subject} of {format_count(len(model_blocks) - 1, 'more model')}"
    return [model_blocks[0], Section(title, model_blocks[1:], is_collapsed=True)]


def _build_identifiability_section(report: ReportData) -> Section:
    text = "Which parameters would perfect data from these experiments determine?"
    if len(report.dataset_results) > 1:
        text += f" This is for the experiments of dataset {report.chapters[0].ranking.dataset}."
    tables = arrange_identifiability_tables(report.identifiability)
    return Section("Identifiability", [text + _format_scope_note(report), *tables])


def _build_rejection_section(report: ReportData) -> Section:
    text = (
        "Could each model produce the data, at any parameter values? This test needs no fit. "
        "That a model is not rejected is no evidence for it."
    )
    tables = arrange_rejection_tables(report.rejections)
    return Section("Rejection", [text + _format_scope_note(report), *tables])


def _format_scope_note(report: ReportData) -> str:
    return format_truncation_note(
        len(report.leading_models), len(report.models), "models, those with the most weight"
    )
