"""`aicsel simulate`."""

from typing import Any

import click

import aicsel
from aicsel.api.options import STANDARD_STREAM
from aicsel.cli.options import (
    dataset_option,
    design_options,
    fit_options,
    format_option,
    spec_argument,
)
from aicsel.cli.output import print_notices, print_result
from aicsel.core.files import check_writable
from aicsel.presentation.formats import OutputFormat


@click.command("simulate")
@click.option("--model", metavar="NAME", help="The model (default: the best).")
@design_options
@click.option("--noise", is_flag=True, help="Draw synthetic data from the model's noise.")
@click.option(
    "--individuals",
    type=int,
    metavar="N",
    help="Draw N new individuals, for a model with `random`.",
)
@click.option("-o", "--output", metavar="FILE", help="Save as CSV, in place of printing.")
@format_option
@spec_argument
@dataset_option
@fit_options
def run_simulate(spec: str, format: str, output: str | None, **options: Any) -> None:
    """Work out one model at the rows of the data, or at other times.

    Values that --set does not give are fitted or, in a spec without measurements, taken from each
    parameter's `guess`.

    Example: aicsel simulate specs/hare_lynx.yaml --noise --seed 1 -f csv
    """
    if output == STANDARD_STREAM:
        output, format = None, OutputFormat.CSV
    if not output:
        print_result(aicsel.simulate_model(spec, **options), format)
        return
    check_writable(output)
    result = aicsel.simulate_model(spec, **options)
    print_notices(result.notices)
    result.save_csv(output)
