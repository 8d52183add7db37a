"""The `correlation` and `series` of `noise`, and their implicit parameters."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import replace

from sympy import Expr, S

from aicsel.core.correlation import TAU_NAME, WHITE_NAME
from aicsel.core.errors import InputError
from aicsel.core.model import Correlation, Noise, Parameter
from aicsel.io.spec.blocks import BlockEntry, BlockSection, ModelBlock, ParameterSpec

NO_CORRELATION, AR1_PLUS_WHITE = "none", "ar1_plus_white"


def add_correlations(
    noises: Mapping[str, Noise],
    noise_entries: Mapping[str, Mapping[str, BlockEntry]],
    sigmas: Mapping[str, Expr],
    block: ModelBlock,
) -> tuple[dict[str, Noise], list[Parameter]]:
    """Return `noises` with their correlations, and a `tau` and a `white` for each sigma.

    The mappings are by observable. `sigmas` has each one's `sigma`, without any weight.
    """
    stated = {
        name: entries["correlation"]
        for name, entries in noise_entries.items()
        if "correlation" in entries
    }
    results = {
        name: replace(noise, is_correlation_stated=name in stated) for name, noise in noises.items()
    }
    groups: dict[Hashable, list[str]] = {}
    for name, entry in stated.items():
        if entry.value != NO_CORRELATION:
            _check_family(name, noises[name], entry)
            groups.setdefault((noises[name].family, sigmas[name]), []).append(name)

    parameters: dict[Parameter, None] = {}
    for names in groups.values():
        sigma = sigmas[names[0]]
        is_named = len(groups) > 1 or str(sigma).startswith("noise.sd.")
        suffix, column = f".{names[0]}" if is_named else "", _find_group_column(sigma, block)
        tau, white = (
            Parameter(name=name + suffix, lower=0, upper=upper, per=column, is_implicit=True)
            for name, upper in ((TAU_NAME, math.inf), (WHITE_NAME, 1))
        )
        for name in names:
            has_white = stated[name].value == AR1_PLUS_WHITE
            parameters |= dict.fromkeys([tau, white] if has_white else [tau])
            series = noise_entries[name].get("series")
            correlation = Correlation(
                tau=tau.symbol,
                white=white.symbol if has_white else S.Zero,
                series=tuple(sorted(series.value.columns)) if series else (),
            )
            results[name] = replace(results[name], correlation=correlation)
    return results, list(parameters)


def _check_family(name: str, noise: Noise, entry: BlockEntry) -> None:
    if not noise.family.is_gaussian:
        raise InputError(
            f"`correlation: {entry.value}` needs normal or lognormal noise, but `{name}` has "
            f"{noise.family} noise",
            entry.location,
            "write `correlation: none` beside that family, or remove `correlation`: `fit` then "
            "tests independence, and allows for what it finds",
        )


def _find_group_column(sigma: Expr, block: ModelBlock) -> str | None:
    """Return the `per` column of a sigma that is a single parameter."""
    specs = block.get_values(BlockSection.PARAMETERS, ParameterSpec)
    spec = specs.get(sigma.name) if sigma.is_Symbol else None
    return spec.per if spec else None
