"""The variance parameters of a model with random effects, and its forms without them."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np
from sympy import Expr, S

from aicsel.core.arithmetic import substitute_symbols
from aicsel.core.dataset import Floats
from aicsel.core.model import Model, Parameter, to_effect_symbol
from aicsel.core.reduction import apply_substitution

# With fewer, the maximum-likelihood estimate of a variance is at least a quarter too low.
MIN_INDIVIDUALS = 5


def format_sd_name(name: str) -> str:
    return f"{name}.sd"


def format_correlation_name(first: str, second: str) -> str:
    return f"{first}.corr.{second}"


def iter_correlated_pairs(model: Model) -> Iterator[tuple[str, str]]:
    for block in model.correlated:
        yield from combinations(block, 2)


def list_variance_parameters(model: Model) -> list[Parameter]:
    """Return the standard deviation of each effect, then the correlation of each pair."""
    sds = [Parameter(name=format_sd_name(name), lower=0, upper=math.inf) for name in model.random]
    return sds + [
        Parameter(name=format_correlation_name(*pair), lower=-1, upper=1)
        for pair in iter_correlated_pairs(model)
    ]


def build_covariance(model: Model, estimates: Mapping[str, float]) -> Floats:
    """Return the covariance matrix of the effects, in the order of `model.random`."""
    names = list(model.random)
    correlations = np.eye(len(names))
    for pair in iter_correlated_pairs(model):
        row, column = map(names.index, pair)
        value = estimates[format_correlation_name(*pair)]
        correlations[row, column] = correlations[column, row] = value
    sds = np.array([estimates[format_sd_name(name)] for name in names])
    return correlations * np.outer(sds, sds)


def remove_effects(model: Model, names: Collection[str]) -> Model:
    """Return the model in which every individual has the median of each of `names`."""
    if not names:
        return model
    zeros: dict[Expr, Expr] = {to_effect_symbol(name): S.Zero for name in names}
    blocks = (tuple(name for name in block if name not in names) for block in model.correlated)
    return replace(
        apply_substitution(model, lambda formula: substitute_symbols(formula, zeros)),
        random={name: effect for name, effect in model.random.items() if name not in names},
        correlated=tuple(block for block in blocks if len(block) > 1),
    )


def build_typical_model(model: Model) -> Model:
    """Return the model of the typical individual, whose effects are 0. It is the pooled model."""
    return remove_effects(model, model.random)


def build_individual_model(model: Model) -> Model:
    """Return the model in which each effect is a parameter, with one value for each individual."""
    effects = (
        Parameter(name=symbol.name, lower=-math.inf, upper=math.inf, per=model.group_column)
        for symbol in model.effect_symbols
    )
    parameters = (*model.parameters, *effects)
    return replace(model, parameters=parameters, derived={}, random={}, correlated=())
