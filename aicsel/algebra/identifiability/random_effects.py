"""The directions in which the marginal likelihood of a model with random effects is constant.

Write the effects as η = B z, with one generic z for each individual. A change of the parameters
and of B that alters no prediction, whatever z, changes the covariance Ω of the effects by
A Ω + Ω Aᵀ, where A = δB B⁻¹. If that keeps the zeros of Ω, it is a direction of constant
likelihood. Other redundancies, such as that of sigma with an effect that is measured once in each
individual, are not found.
"""

import math
from dataclasses import replace
from itertools import combinations, count, product
from typing import SupportsInt

import numpy as np
import sympy
from flint import nmod_mat
from sympy import Expr, Symbol

from aicsel.algebra.design_rank.jacobian import compute_design_row_space
from aicsel.algebra.errors import NotApplicableError
from aicsel.algebra.polynomials.finite_field import (
    ResidueRows,
    build_matrix,
    compute_null_space,
    draw_point,
    draw_residue,
    reduce_rows,
)
from aicsel.core.arithmetic import substitute_symbols
from aicsel.core.dataset import Columns, Dataset, format_copy_labels
from aicsel.core.formula import parse_label_test
from aicsel.core.model import Model, Parameter
from aicsel.core.parameters import list_estimated_parameters
from aicsel.core.random_effects import iter_correlated_pairs, list_variance_parameters
from aicsel.core.reduction import apply_substitution

_INDIVIDUAL_COLUMN = "(individual)"  # the parentheses keep it apart from the user's names

type _Pair = tuple[int, int]  # indices into `Model.random`


def find_constant_directions(model: Model, dataset: Dataset, seed: int) -> ResidueRows:
    """Return a basis of directions, up to a factor on each of `list_estimated_parameters`."""
    parameters = list_estimated_parameters(model, dataset)
    fixed_count = len(parameters) - len(list_variance_parameters(model))
    size = len(model.random)
    loading_names = [f"(B {row} {column})" for row, column in product(range(size), repeat=2)]
    names = [*loading_names, *(parameter.name for parameter in parameters[:fixed_count])]
    null_space = _compute_null_space(model, dataset, loading_names, names, seed)
    if not null_space:
        return []

    indices = {name: index for index, name in enumerate(model.random)}
    pairs = [(indices[first], indices[second]) for first, second in iter_correlated_pairs(model)]
    zero_pairs = [
        pair for pair in combinations(range(size), 2) if {pair, pair[::-1]}.isdisjoint(pairs)
    ]
    covariance = _draw_covariance(size, pairs, seed)
    loadings = _reshape_square(list(draw_point(loading_names, seed).values()), size)
    solved_covariance = loadings.solve(covariance)
    rows = []
    for vector in null_space:
        change = _reshape_square(vector[: size * size], size) * solved_covariance
        change += change.transpose()
        sds = [change[index, index] / covariance[index, index] / 2 for index in range(size)]
        correlations = [change[i, j] / covariance[i, j] - sds[i] - sds[j] for i, j in pairs]
        violations = [change[pair] for pair in zero_pairs]
        entries: list[SupportsInt] = [*violations, *vector[size * size :], *sds, *correlations]
        rows.append(list(map(int, entries)))
    # In echelon form, the rows that begin with zeros span all such combinations.
    reduced = reduce_rows(rows, len(zero_pairs) + len(parameters))
    return [row[len(zero_pairs) :] for row in reduced if not any(row[: len(zero_pairs)])]


def convert_effects_to_columns(model: Model, dataset: Dataset, seed: int) -> tuple[Model, Dataset]:
    """Return the model of individuals whose effects are known, on a small generic design.

    Each experiment has new values of every effect and column. There are more experiments than
    parameters, so a redundancy on this design holds for all individuals.
    """
    known_model = replace(model, random={}, correlated=())
    has_labels = any(parse_label_test(symbol.name) for symbol in model.columns)
    if has_labels or model.lookups or any(parameter.per for parameter in model.parameters):
        raise NotApplicableError("its parameters depend on labels")
    _, first_rows = np.unique(dataset.observable, return_index=True)
    experiment_count, rng = len(model.parameters) + 1, np.random.default_rng(seed)
    numbers = {
        name: np.repeat(rng.uniform(1, 2, experiment_count), len(first_rows))
        for name in sorted(symbol.name for symbol in known_model.columns)
    }
    return known_model, replace(
        dataset.take_rows(np.tile(first_rows, experiment_count)),
        experiment=np.repeat(np.arange(experiment_count), len(first_rows)).astype(str),
        columns=Columns(numbers=numbers),
    )


def _compute_null_space(
    model: Model, dataset: Dataset, loading_names: list[str], names: list[str], seed: int
) -> ResidueRows:
    """Repeat the individuals with new values of z, until that raises the rank no further."""
    latent_model, previous_rank = _substitute_loadings(model, loading_names), -1
    for copy_count in (2**exponent for exponent in count()):
        copy_numbers, rows = np.divmod(np.arange(copy_count * len(dataset)), len(dataset))
        design = dataset.take_copies(rows, copy_numbers)
        individuals = format_copy_labels(design.columns.labels[model.group_column], copy_numbers)
        design = design.assign_labels(_INDIVIDUAL_COLUMN, individuals)
        space = compute_design_row_space(latent_model, design, names, seed)
        if space.rank in (previous_rank, len(names)):
            break
        previous_rank = space.rank
    return compute_null_space(space.list_rows(len(names)), len(names))


def _substitute_loadings(model: Model, loading_names: list[str]) -> Model:
    """Return the model with B z in place of the effects."""
    size = len(model.random)
    loadings = [Parameter(name=name, lower=-math.inf, upper=math.inf) for name in loading_names]
    latents = [
        replace(loadings[0], name=f"(z {index})", per=_INDIVIDUAL_COLUMN) for index in range(size)
    ]
    effects = sympy.Matrix(size, size, list(map(Symbol, loading_names)))
    effects *= sympy.Matrix([latent.symbol for latent in latents])
    replacements: dict[Expr, Expr] = dict(zip(model.effect_symbols, effects, strict=True))
    return replace(
        apply_substitution(model, lambda formula: substitute_symbols(formula, replacements)),
        parameters=(*model.parameters, *loadings, *latents),
        random={},
        correlated=(),
    )


def _draw_covariance(size: int, correlated_pairs: list[_Pair], seed: int) -> nmod_mat:
    covariance = _reshape_square([0] * size**2, size)
    for row, column in [*((index, index) for index in range(size)), *correlated_pairs]:
        value = draw_residue("covariance", row, column, seed)
        covariance[row, column] = covariance[column, row] = value
    return covariance


def _reshape_square(entries: list[int], size: int) -> nmod_mat:
    return build_matrix([entries[start : start + size] for start in range(0, size**2, size)], size)
