"""The table of each individual's parameter values."""

import math
from collections.abc import Sequence

from aicsel.core.parameters import strip_label
from aicsel.presentation.tables.result_table import Cell, ResultTable
from aicsel.presentation.wording import format_list, format_title
lazy from aicsel.inference.population.individuals import IndividualEstimates

# Beyond this, plots of the effects can hide or invent relations: Savic & Karlsson (2009), The AAPS
# Journal 11, 558.
MAX_RELIABLE_SHRINKAGE = 0.3
INDIVIDUALS_LEGEND = (
    "Each value is the most probable one for that individual, given its measurements and the "
    "population. Shrinkage says how far the values are pulled towards the median: 0% where each "
    "individual's data decide, and 100% where they say nothing."
)
_VALUE_COLUMNS = ("group", "parameter", "estimate", "effect", "effect_sd", "shrinkage")


def build_individuals_table(results: Sequence[IndividualEstimates]) -> ResultTable:
    rows = [(result.dataset, result.model, *value) for result in results for value in result.values]
    return ResultTable(columns=("dataset", "model", *_VALUE_COLUMNS), rows=rows)


def arrange_individuals_table(result: IndividualEstimates) -> ResultTable:
    """Give each individual a row, and each parameter a column."""
    shrinkage = {value.parameter: value.shrinkage for value in result.values}
    estimates: dict[str, dict[str, Cell]] = {}
    for value in result.values:
        estimates.setdefault(value.group, {})[value.parameter] = value.estimate
    by_effect = {strip_label(name): share for name, share in shrinkage.items()}
    notes = [
        "Shrinkage: "
        + ", ".join(f"{name} {format_shrinkage(share)}" for name, share in by_effect.items())
        + "."
    ]
    cautions = []
    if shrunken := [name for name, share in by_effect.items() if share > MAX_RELIABLE_SHRINKAGE]:
        cautions = [f"Individuals differ more in {format_list(shrunken)} than these values show."]
    return ResultTable(
        title=format_title(f"Individuals of {result.model}", result.dataset),
        columns=("(group)", *shrinkage),  # the parentheses keep it apart from the parameters
        labels={"(group)": result.column},
        rows=[[group, *map(values.get, shrinkage)] for group, values in estimates.items()],
        notes=[*notes, *cautions],
        cautions=cautions,
    )


def format_shrinkage(share: float) -> str:
    """A sample estimate of the shrinkage can be slightly negative, which means none."""
    return "does not vary" if math.isnan(share) else f"{max(share, 0):.0%}"
