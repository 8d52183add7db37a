"""Equally good optima: one order for interchangeable components, and the estimates left open."""

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.core.flags import FlagKind
from aicsel.core.formula import find_symbols, iter_subexpressions
from aicsel.core.model import Model
from aicsel.core.parameters import strip_label
from aicsel.core.results import OPTIMUM_TOLERANCE, Fit, Optimum
from aicsel.core.symmetry import (
    Estimates,
    Source,
    Symmetry,
    align_estimates,
    choose_relabeling,
    relabel_values,
)
from aicsel.estimation.derived_values import compute_derived_values
from aicsel.estimation.local_search import REFINEMENT_ACCURACY
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.refit import refit_locally

_DERIVED_RTOL = 1e-6  # above the integration error of a derived value
# Optima are tied if their deviances differ by less. Within one basin that is 0.05 standard errors.
_TIE_TOLERANCE = 0.002
_REFIT_TOLERANCE = _TIE_TOLERANCE / 100
_MAX_EXCHANGES = 12  # each costs a local search, and only if a tied optimum is known
# Estimates are distinct if they differ by a standard error or, without one, by this fraction.
_MIN_RELATIVE_DIFFERENCE = 0.1


def expand_symmetries(problem: FitProblem, symmetries: Sequence[Symmetry]) -> list[Symmetry]:
    """Translate symmetries of declared parameters to the estimated ones, such as `k[wt]`."""
    names = set(problem.parameter_names)
    expanded: list[Symmetry] = []
    for symmetry in symmetries:
        by_suffix: dict[str, dict[str, Source]] = {}
        for name in problem.parameter_names:
            if source := symmetry.get(strip_label(name)):
                suffix = name.removeprefix(strip_label(name))
                by_suffix.setdefault(suffix, {})[name] = source._replace(name=source.name + suffix)
        parts = list(by_suffix.values())
        columns = {each.per for each in problem.model.parameters if each.name in symmetry}
        # Otherwise, the components of each label are exchanged separately.
        if len(columns) > 1 or problem.model.random:
            parts = [{name: source for part in parts for name, source in part.items()}]
        expanded += [
            part for part in parts if part and names >= {source.name for source in part.values()}
        ]
    return expanded


def order_components(
    problem: FitProblem, optimum: Optimum, symmetries: Sequence[Symmetry]
) -> Optimum:
    """Relabel `optimum` to be nearest to the guesses, and else to have ascending rates."""
    if not (symmetries and optimum.estimates):
        return optimum
    guesses = {each.name: each.guess for each in problem.parameters if each.guess is not None}
    nonlinear_names = _find_nonlinear_names(problem.model)
    names = sorted(
        problem.parameter_names, key=lambda name: strip_label(name) not in nonlinear_names
    )

    def compute_cost(values: Estimates) -> tuple[float, ...]:
        distance = math.fsum(
            abs(values[name] - guess) / (abs(values[name]) + abs(guess) or 1)
            for name, guess in guesses.items()
        )
        return distance, *(values[name] for name in names)

    relabeling = choose_relabeling(optimum.estimates, symmetries, compute_cost)
    centered = optimum.centered_estimates
    return replace(
        optimum,
        estimates=relabel_values(optimum.estimates, relabeling),
        centered_estimates=centered and relabel_values(centered, relabeling),
    )


def _find_nonlinear_names(model: Model) -> set[str]:
    """Find the symbols in rates, functions and powers, which tell components apart best."""
    nodes = iter_subexpressions(*model.iter_formulas())
    nonlinear_nodes = [node for node in nodes if node.args and not (node.is_Add or node.is_Mul)]
    return {symbol.name for symbol in find_symbols(*model.odes.values(), *nonlinear_nodes)}


@np.errstate(all="ignore")
def add_equivalent_optima(
    fit: Fit, problem: FitProblem, optimum: Optimum, symmetries: Sequence[Symmetry]
) -> Fit:
    """Record `symmetries`, and the estimates that differ between tied optima in any other way."""
    extended = tuple(_extend_to_derived_values(fit, problem, each) for each in symmetries)
    ambiguous_names: set[str] = set()
    for estimates in _iter_tied_optima(fit, problem, optimum, symmetries):
        derived, _ = compute_derived_values(problem, problem.to_vector(estimates), None)
        ambiguous_names |= _find_distinct_names(fit, {**estimates, **derived})
    return replace(fit, symmetries=extended, ambiguous_parameters=tuple(sorted(ambiguous_names)))


def _extend_to_derived_values(fit: Fit, problem: FitProblem, symmetry: Symmetry) -> Symmetry:
    values = problem.to_vector(relabel_values(fit.estimates, symmetry))
    images, _ = compute_derived_values(problem, values, None)
    names = [name for name in fit.estimates if name not in problem.parameter_names]
    extended = dict(symmetry)
    for name in names:
        matches = [
            other
            for other in names
            if math.isclose(images.get(name, math.nan), fit.estimates[other], rel_tol=_DERIVED_RTOL)
        ]
        if name not in matches:
            extended[name] = Source(matches[0]) if matches else None
    return extended


def _iter_tied_optima(
    fit: Fit, problem: FitProblem, optimum: Optimum, symmetries: Sequence[Symmetry]
) -> Iterator[Estimates]:
    """Yield other optima that are as good as `fit`, each with new distinct parameters."""

    def align_to_fit(estimates: Estimates) -> Estimates:
        relabeling = align_estimates(estimates, symmetries, fit.estimates, fit.standard_errors)
        return relabel_values(estimates, relabeling)

    known_names: set[str] = set()
    # A refit integrates over random effects as the search did, less accurately than `fit`.
    deviance = optimum.deviance if problem.model.random else -2 * (fit.loglik or 0)

    def iter_starts() -> Iterator[Floats]:
        for alternative in optimum.alternative_optima:
            if _find_distinct_names(fit, align_to_fit(alternative)) - known_names:
                start = problem.to_vector(alternative)
                start_deviance = problem.compute_deviance(start, REFINEMENT_ACCURACY)
                if start_deviance < deviance + OPTIMUM_TOLERANCE:
                    yield start
        # A search keeps few of the orders of three or more components, so others are tried.
        values = problem.to_vector(fit.estimates)
        yield from islice(_iter_exchanges(problem, values, known_names), _MAX_EXCHANGES)

    for start in iter_starts():
        result = refit_locally(problem, start, _REFIT_TOLERANCE)
        if abs(result.deviance - deviance) < _TIE_TOLERANCE:
            estimates = align_to_fit(problem.to_estimates(result.values))
            if new_names := _find_distinct_names(fit, estimates) - known_names:
                known_names.update(new_names)
                yield estimates


def _iter_exchanges(problem: FitProblem, values: Floats, names: Set[str]) -> Iterator[Floats]:
    """Exchange a searched value in `names` with one of the same range that is not in it."""
    for indices in map(list, combinations(problem.searched_indices, 2)):
        first, second = (problem.parameters[index] for index in indices)
        has_same_range = (first.lower, first.upper) == (second.lower, second.upper)
        if has_same_range and (first.name in names) != (second.name in names):
            exchanged = values.copy()
            exchanged[indices] = values[indices[::-1]]
            yield exchanged


def _find_distinct_names(fit: Fit, estimates: Estimates) -> set[str]:
    """Find where `estimates` differ from those of `fit`, apart from parameters on a bound."""
    bound_names = {flag.argument for flag in fit.flags if flag.kind is FlagKind.BOUND}
    return {
        name
        for name, value in fit.estimates.items()
        if name not in bound_names
        and abs(estimates.get(name, value) - value)
        > fit.standard_errors.get(name, _MIN_RELATIVE_DIFFERENCE * abs(value))
    }
