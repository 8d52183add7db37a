"""Construction of a model's observables and their noise models."""

import math
from collections.abc import Mapping

from sympy import Expr, S, Symbol

from aicsel.core.arithmetic import build_power, substitute_symbols
from aicsel.core.errors import InputError
from aicsel.core.formula import find_symbols, to_float
from aicsel.core.model import FamilyName, Noise, Observable, Parameter
from aicsel.io.spec.blocks import (
    CORRELATION_KEYS,
    NOISE_KEYWORD_KEYS,
    BlockEntry,
    BlockSection,
    ModelBlock,
    ParameterSpec,
    SigmaSharing,
)
from aicsel.io.spec.correlation import NO_CORRELATION, add_correlations
from aicsel.io.spec.parsing import Formula
from aicsel.io.spec.scope import FormulaScope

type NoiseEntries = Mapping[str, BlockEntry]  # by key of `noise`

_PRED = Symbol("pred")
# Represents the prediction during expansion, because the user may also declare `pred`.
_PREDICTION_PLACEHOLDER = Symbol("(pred)")
_REQUIRED_KEYS = {
    FamilyName.STUDENT_T: ("df",),
    FamilyName.NEGATIVE_BINOMIAL: ("size",),
    FamilyName.BINOMIAL: ("trials",),
    FamilyName.BETA_BINOMIAL: ("trials", "precision"),
}
_COUNT_SCALE_KEYS = {FamilyName.NEGATIVE_BINOMIAL: "size", FamilyName.BETA_BINOMIAL: "precision"}


def get_scale_key(family: FamilyName) -> str | None:
    """Return the key of `noise` that gives `Noise.scale`; None if the family has no scale."""
    return _COUNT_SCALE_KEYS.get(family) if family.is_discrete else "sigma"


def build_observables(
    block: ModelBlock, scope: FormulaScope
) -> tuple[dict[str, Observable], list[Parameter]]:
    """Return the observables, and the noise parameters that are estimated but not declared."""
    noise_entries = merge_noise_entries(block)
    for entries in noise_entries.values():
        _check_noise_keys(entries)
    sigma_names = _name_implicit_sigmas(noise_entries, block)
    predictions, noises, sigma_formulas = {}, {}, {}
    for name, spec in block.get_values(BlockSection.OBSERVE).items():
        predictions[name] = scope.expand_formula(spec.formula)
        noises[name], sigma_formulas[name] = _build_noise(
            noise_entries[name], predictions[name], sigma_names.get(name), block, scope
        )
    noises, correlation_parameters = add_correlations(noises, noise_entries, sigma_formulas, block)
    observables = {
        name: Observable(formula=predictions[name], noise=noises[name]) for name in noises
    }
    sigmas = [
        Parameter(name=name, lower=0, upper=math.inf, is_implicit=True)
        for name in dict.fromkeys(sigma_names.values())
    ]
    return observables, [*sigmas, *correlation_parameters]


def merge_noise_entries(block: ModelBlock) -> dict[str, NoiseEntries]:
    """Overlay the model's `noise` with each observable's.

    One with a `family` inherits only `series` and, if that family can have one, `correlation`.
    """
    by_observable: dict[str, NoiseEntries] = {}
    for name, spec in block.get_values(BlockSection.OBSERVE).items():
        inherited = block.get_entries(BlockSection.NOISE)
        if "family" in spec.noise:
            inherited = {key: inherited[key] for key in CORRELATION_KEYS if key in inherited}
            is_correlated = (
                "correlation" in inherited and inherited["correlation"].value != NO_CORRELATION
            )
            if is_correlated and not get_family_name(spec.noise).is_gaussian:
                del inherited["correlation"]
        merged = {**inherited, **spec.noise}
        by_observable[name] = {key: entry for key, entry in merged.items() if entry.value}
    return by_observable


def get_family_name(entries: NoiseEntries) -> FamilyName:
    return FamilyName(entries["family"].value) if "family" in entries else FamilyName.NORMAL


def _check_noise_keys(entries: NoiseEntries) -> None:
    family = get_family_name(entries)
    required_keys = _REQUIRED_KEYS.get(family, ())
    allowed_keys = {*NOISE_KEYWORD_KEYS, *required_keys}
    if not family.is_discrete:
        allowed_keys |= {"sigma", "weight"}
    for key, entry in entries.items():
        if key not in allowed_keys:
            raise InputError(f"{family} noise has no `{key}`", entry.location)
        if key not in (*NOISE_KEYWORD_KEYS, "sigma") and not isinstance(entry.value, Formula):
            hint = f"to estimate it, declare a parameter and write `{key}: its_name`"
            raise InputError(f"`{key}` cannot be `{entry.value}`", entry.location, hint)
    for key in required_keys:
        if key not in entries:
            raise InputError(f"{family} noise needs `{key}`", entries["family"].location)


def _name_implicit_sigmas(
    noise_entries: Mapping[str, NoiseEntries], block: ModelBlock
) -> dict[str, str]:
    """Map each observable whose sigma is estimated implicitly to that parameter's name."""
    continuous = {
        name: entries
        for name, entries in noise_entries.items()
        if not get_family_name(entries).is_discrete
    }
    has_several = len(continuous) > 1
    sigma_names = {}
    shared: list[NoiseEntries] = []
    for name, entries in continuous.items():
        sigma = entries["sigma"].value if "sigma" in entries else None
        if sigma is None and has_several:
            location = entries.get("family", block.entries[BlockSection.OBSERVE, name]).location
            raise InputError(
                f"with several observables, `{name}` needs a `sigma` in `noise`",
                location,
                "write `sigma: separate` for one estimate each, or `sigma: shared` for one in all, "
                "if they have the same units and precision",
            )
        if sigma == SigmaSharing.SHARED:
            shared.append(entries)
        if not isinstance(sigma, Formula):
            is_separate = has_several and sigma == SigmaSharing.SEPARATE
            sigma_names[name] = f"noise.sd.{name}" if is_separate else "noise.sd"
    for entries in shared[1:]:
        first_family, family = get_family_name(shared[0]), get_family_name(entries)
        if family != first_family:
            message = f"a sigma cannot be `shared` between {first_family} and {family} noise"
            raise InputError(message, entries["sigma"].location, "write `sigma: separate`")
    return sigma_names


def _build_noise(
    entries: NoiseEntries,
    prediction: Expr,
    sigma_name: str | None,
    block: ModelBlock,
    scope: FormulaScope,
) -> tuple[Noise, Expr]:
    """Also return the scale as the spec states it: without the weight, and in terms of `pred`."""
    values = {
        key: _expand_noise_formula(entry, block, scope)
        for key, entry in entries.items()
        if isinstance(entry.value, Formula)
    }
    _check_noise_values(values, entries, block)
    family = get_family_name(entries)
    sigma = Symbol(sigma_name) if sigma_name else values.get(get_scale_key(family) or "", S.One)
    scale = sigma * build_power(values.get("weight", S.One), -S.Half)
    noise = Noise(
        family=family,
        scale=substitute_symbols(scale, {_PREDICTION_PLACEHOLDER: prediction}),
        trials=values.get("trials", S.One),
        df=to_float(values["df"]) if "df" in values else None,
    )
    return noise, sigma


def _expand_noise_formula(entry: BlockEntry, block: ModelBlock, scope: FormulaScope) -> Expr:
    """Expand a formula of `noise`.

    There `pred` always means the prediction. In a definition it does so only if it is undeclared.
    """
    formula = substitute_symbols(entry.value.expr, {_PRED: _PREDICTION_PLACEHOLDER})
    value = scope.expand_formula(Formula(formula, entry.location))
    if _PRED.name in block.declarations:
        return value
    return substitute_symbols(value, {_PRED: _PREDICTION_PLACEHOLDER})


def _check_noise_values(
    values: Mapping[str, Expr], entries: NoiseEntries, block: ModelBlock
) -> None:
    estimated = block.get_values(BlockSection.PARAMETERS, ParameterSpec)
    fit_dependent = {_PREDICTION_PLACEHOLDER.name, *block.states, *estimated}
    for key in values.keys() & {"weight", "trials"}:
        if any(symbol.name in fit_dependent for symbol in find_symbols(values[key])):
            hint = "put parameters and `pred` in `sigma`" if key == "weight" else ""
            message = f"`{key}` can use only columns and fixed values"
            raise InputError(message, entries[key].location, hint)
    for key, value in values.items():
        if (key == "df" or value.is_number) and not 0 < to_float(value) < math.inf:
            raise InputError(f"`{key}` must be a finite number above 0", entries[key].location)
