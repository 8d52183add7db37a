"""The options that commands share. Their names are the API's keywords, which it validates."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import click

from aicsel.api.options import DEFAULT_LEVEL, DEFAULT_POINTS
from aicsel.api.ranking import FIT_TABLES
from aicsel.core.options import (
    Criterion,
    Effort,
    Integrator,
    Optimizer,
    SearchOptions,
    SearchStrategy,
)
from aicsel.presentation.formats import OutputFormat
from aicsel.presentation.tables.ranking_layout import DEFAULT_TOP

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def combine_options(*decorators: Decorator) -> Decorator:
    def add_options(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return add_options


def create_choice_option(
    *flags: str, choices: Iterable[str], help: str, default: str | None = None
) -> Decorator:
    choice_type = click.Choice([str(choice) for choice in choices], case_sensitive=False)
    default = default and str(default)
    return click.option(*flags, type=choice_type, default=default, show_default=True, help=help)


def create_table_option(names: Sequence[str]) -> Decorator:
    return create_choice_option(
        "--table", choices=names, help=f"Print one table (CSV and JSON: {names[0]})."
    )


def create_algebra_time_limit_option(default: float) -> Decorator:
    return click.option(
        "--time-limit",
        type=float,
        default=default,
        show_default=True,
        metavar="SECONDS",
        help="Stop the algebra of one model after this long.",
    )


def _parse_assignments(
    ctx: click.Context, option: click.Parameter, texts: Sequence[str]
) -> dict[str, str]:
    assignments: dict[str, str] = {}
    for text in texts:
        name, _, value = (field.strip() for field in text.rpartition("="))
        if not name or not value:
            raise click.BadParameter(f"`{text}` is not NAME=VALUE, such as dose=10")
        if assignments.setdefault(name, value) != value:
            raise click.BadParameter(f"`{name}` is set twice")
    return assignments


ignore_priors_option = click.option(
    "--ignore-priors",
    is_flag=True,
    help="Use a PEtab problem that has objective priors, by its likelihood alone.",
)
spec_argument = combine_options(
    click.argument("spec", type=click.Path(allow_dash=True)), ignore_priors_option
)
dataset_option = click.option(
    "--dataset", multiple=True, metavar="NAME", help="Only this dataset; repeatable."
)
model_option = click.option(
    "--model", multiple=True, metavar="NAME", help="Only this model; repeatable."
)
format_option = create_choice_option(
    "-f", "--format", choices=OutputFormat, default=OutputFormat.TABLE, help="How to print."
)
criterion_option = create_choice_option(
    "--criterion", choices=Criterion, help="What to rank by (default: aicc)."
)
level_option = click.option(
    "--level",
    type=float,
    default=DEFAULT_LEVEL,
    show_default=True,
    metavar="FRACTION",
    help="The confidence level.",
)

ranking_options = combine_options(
    click.option("--short-form", is_flag=True, help="Give scores in the form N ln(RSS/N) + ..."),
    create_choice_option(
        "--table", choices=FIT_TABLES, help="Print one table in full, in place of the overview."
    ),
    click.option(
        "--top",
        type=int,
        metavar="N",
        help=f"Show the best N models; 0 for all (overview: {DEFAULT_TOP}).",
    ),
    format_option,
    click.option("-o", "--output", metavar="FILE", help="Save the whole ranking as CSV."),
)

design_options = combine_options(
    click.option(
        "--set",
        multiple=True,
        callback=_parse_assignments,
        metavar="NAME=VALUE",
        help="Change a parameter, a column or a state's initial value; repeatable.",
    ),
    click.option(
        "--at",
        "--times",
        metavar="LIST",
        help="Times, or values of --along: like 0,2,5 or 0..10. Dates and inf work too.",
    ),
    click.option("--along", metavar="COLUMN", help="Vary this column, or `t` for time."),
    click.option(
        "--points",
        type=int,
        metavar="N",
        help=f"How many points a range has (default: {DEFAULT_POINTS}).",
    ),
)

# The keys of `FitOptions`, except `dataset`, which has another meaning in `report`.
fit_options = combine_options(
    criterion_option,
    click.option(
        "--seed",
        type=int,
        default=SearchOptions.seed,
        metavar="N",
        help="The same seed gives the same numbers.",
    ),
    create_choice_option(
        "--effort",
        choices=Effort,
        default=SearchOptions.effort,
        help="How long to search for a better optimum.",
    ),
    create_choice_option(
        "--optimizer",
        choices=Optimizer,
        default=SearchOptions.optimizer,
        help="How to search each model's parameters.",
    ),
    click.option(
        "--starts",
        type=int,
        metavar="N",
        help="Exactly this many random starts a model; 0 only scores the guesses.",
    ),
    create_choice_option(
        "--integrator",
        choices=Integrator,
        default=SearchOptions.integrator,
        help="What solves the ODEs during the search.",
    ),
    create_choice_option(
        "--search", choices=SearchStrategy, help="Fit every model, or step towards the best."
    ),
    click.option(
        "-j",
        "--jobs",
        type=int,
        metavar="N",
        help="Processes to use. By default, the cores that this job was given.",
    ),
    click.option(
        "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."
    ),
    click.option(
        "--time-limit",
        type=float,
        metavar="SECONDS",
        help="Fail a model when one step of its fit takes longer.",
    ),
    click.option(
        "--cache",
        type=click.Path(file_okay=False),
        metavar="DIR",
        help="Store fits here (default: $AICSEL_CACHE, or your cache directory).",
    ),
    click.option("--no-cache", is_flag=True, help="Neither reuse nor store fits."),
    click.option("-q", "--quiet", is_flag=True, help="Show no progress."),
)
