"""The result of `report`: an HTML page and its figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from aicsel.api.options import STANDARD_STREAM, FilePath, parse_choice, parse_top
from aicsel.api.outputs import create_output_directory
from aicsel.api.ranking import are_all_ranked
from aicsel.core.errors import InputError, Notice
from aicsel.core.files import check_writable, write_atomically
lazy from aicsel.api.notices import collect_fit_notices
lazy from aicsel.api.profiles import collect_improvements
lazy from aicsel.api.session import Session
lazy from aicsel.inference.report_data import collect_report_data
lazy from aicsel.presentation.html.contents import build_page
lazy from aicsel.presentation.html.page import render_page
lazy from aicsel.presentation.plots.canvas import render_plots

FIGURE_FORMATS = ("svg", "pdf", "png")


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Report:
    html: str
    figures: Mapping[str, bytes]  # by file name
    notices: Sequence[Notice]
    is_complete: bool

    def save_html(self, output: FilePath = "report.html") -> None:
        check_report_path(output)
        write_atomically(Path(output), self.html.encode(errors="replace"))

    def save_figures(self, directory: FilePath) -> None:
        create_output_directory(directory)
        for name, content in self.figures.items():
            write_atomically(Path(directory, name), content)

    def _repr_html_(self) -> str:
        # The frame keeps the report's style sheet from applying to the notebook.
        return f'<iframe sandbox srcdoc="{escape(self.html)}" width="100%" height="800"></iframe>'


def create_report(
    session: Session,
    dataset_names: Sequence[str],
    top: int,
    full: bool,
    figure_formats: Sequence[str],
) -> Report:
    formats = [parse_choice("figure_format", name, FIGURE_FORMATS) for name in figure_formats] or [
        "svg"
    ]
    with session.open_fitter() as fitter:
        data = collect_report_data(
            session.collection,
            fitter,
            session.criterion,
            datasets=dataset_names,
            top=parse_top(top) or None,
            full=full,
        )
        page = build_page(data, _format_source_name(session.spec_path))
        images = render_plots(page.plots, list(dict.fromkeys(["svg", *formats])), fitter.runner)
    return Report(
        html=render_page(page, {plot: by_format["svg"] for plot, by_format in images.items()}),
        figures={
            f"{plot.name}.{suffix}": images[plot][suffix] for plot in images for suffix in formats
        },
        notices=[
            *collect_fit_notices(session, data.dataset_results, has_verdict=True),
            *(collect_improvements(data.profiles) if data.profiles else ()),
        ],
        is_complete=are_all_ranked(data.rankings),
    )


def check_report_path(output: FilePath) -> None:
    """Require an HTML file name, so that a report cannot replace a spec or data."""
    if Path(output).suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(
            f"the report is HTML, so it cannot be written as `{output}`",
            hint="end the name with .html; for a PDF, print the report from a browser",
        )
    check_writable(Path(output))


def _format_source_name(spec_path: FilePath | None) -> str:
    if spec_path is None:
        return "a Python dict"
    return "standard input" if spec_path == STANDARD_STREAM else Path(spec_path).name
