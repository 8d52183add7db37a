"""`aicsel bootstrap`."""

from typing import Any

import click

import aicsel
from aicsel.api.options import DEFAULT_REPLICATES
from aicsel.cli.options import (
    create_choice_option,
    create_table_option,
    dataset_option,
    fit_options,
    format_option,
    spec_argument,
)
from aicsel.cli.output import load_analysis, print_result
from aicsel.core.options import Resampling


@click.command("bootstrap")
@click.option(
    "-n",
    "--replicates",
    type=int,
    default=DEFAULT_REPLICATES,
    show_default=True,
    metavar="N",
    help="How many times to draw the data.",
)
@create_choice_option(
    "--resample",
    choices=Resampling,
    default=Resampling.PARAMETRIC,
    help="Draw from a fitted model, or draw whole experiments (with `random`, individuals).",
)
@click.option("--truth", metavar="MODEL", help="The model to draw from (default: the best).")
@create_table_option(aicsel.BootstrapResult.table_names)
@format_option
@spec_argument
@dataset_option
@fit_options
def run_bootstrap(
    spec: str,
    table: str | None,
    format: str,
    replicates: int,
    resample: str,
    truth: str | None,
    **options: Any,
) -> None:
    """Refit every model to resampled data, and count how often each model and assumption wins.

    Example: aicsel bootstrap specs/hare_lynx.yaml -n 200
    """
    analysis = load_analysis(spec, **options)
    print_result(analysis.run_bootstrap(replicates, resample=resample, truth=truth), format, table)
