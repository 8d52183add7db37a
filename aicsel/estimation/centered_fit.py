"""The steps of a fit, run on the centered model and reported in the user's parameters.

The user's parameters may not reproduce the fit once they are rounded to floats, so each result also
keeps its `centered_estimates`.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from sympy import Expr

from aicsel.core.correlation import find_correlation_symbols
from aicsel.core.dataset import Dataset
from aicsel.core.flags import FlagKind
from aicsel.core.formula import Mod
from aicsel.core.model import Model
from aicsel.core.options import SearchOptions
from aicsel.core.parameters import strip_label
from aicsel.core.results import Fit, Optimum
from aicsel.estimation.centering import Centering
from aicsel.estimation.centering_rules import center_model
from aicsel.estimation.correlated_search import find_correlated_optimum
from aicsel.estimation.finalization import finalize_fit
from aicsel.estimation.multistart import refine_from_donor
from aicsel.estimation.problem import get_problem
from aicsel.estimation.reference_search import search_from_reference

# Begins the name of the derived value that is a parameter of the original model.
ORIGINAL_PREFIX = "(original) "


def find_centered_optimum(
    model: Model, dataset: Dataset, options: SearchOptions, reference: Optimum | None = None
) -> Optimum:
    """`reference` is the result for the same model on a similar dataset."""

    def search_model(centering: Centering) -> Optimum:
        optimum = reference and search_from_reference(centering, dataset, options, reference)
        return optimum or find_correlated_optimum(centering.model, dataset, options)

    return _search_centered(model, dataset, options, search_model)


def is_searched_directly(model: Model, dataset: Dataset, options: SearchOptions) -> bool:
    """Return whether `find_centered_optimum` is one `Multistart` of `model` itself."""
    if options.starts == 0 or model.random or find_correlation_symbols(model):
        return False
    is_uncentered = center_model(model, dataset, can_relax=True).is_identity
    return is_uncentered and bool(get_problem(model, dataset, options).parameters)


def refine_centered_optimum(
    model: Model,
    dataset: Dataset,
    options: SearchOptions,
    donor: Model,
    estimates: Mapping[str, float],
) -> Optimum:
    """Search from the `estimates` of `donor`, which are in its original parameters."""

    def search_from_donor(centering: Centering) -> Optimum:
        return refine_from_donor(centering.model, dataset, options, donor, estimates, centering)

    return _search_centered(model, dataset, options, search_from_donor)


def finalize_centered_fit(
    model: Model, dataset: Dataset, options: SearchOptions, optimum: Optimum
) -> Fit:
    if not optimum.centered_estimates:
        return finalize_fit(model, dataset, options, optimum)
    centering = center_model(model, dataset, can_relax=optimum.is_relaxed)
    # As derived values, the original parameters get their standard errors by the delta method.
    originals = derive_original_parameters(centering, model)
    centered_model = replace(centering.model, derived={**centering.model.derived, **originals})
    fit = finalize_fit(centered_model, dataset, options, centering.to_centered_optimum(optimum))

    estimates = {
        name: value for name, value in fit.estimates.items() if strip_label(name) not in originals
    }
    if centering.is_relaxed and not _is_feasible(model, centering.to_original(estimates)):
        return finalize_fit(model, dataset, options, optimum)  # the polish crossed a bound
    bound_names = {flag.argument for flag in fit.flags if flag.kind is FlagKind.BOUND}
    standard_errors = {}
    for name in estimates:
        source_name = name
        if (base_name := ORIGINAL_PREFIX + strip_label(name)) in originals:
            source_name = base_name if base_name in fit.estimates else ORIGINAL_PREFIX + name
        if source_name in fit.standard_errors and name not in bound_names:
            standard_errors[name] = fit.standard_errors[source_name]
    return replace(
        fit,
        estimates=centering.to_original(estimates),
        centered_estimates=estimates,
        standard_errors=standard_errors,
    )


def derive_original_parameters(centering: Centering, model: Model) -> dict[str, Expr]:
    """Return derived values for the parameters of `model` that differ by more than a constant."""
    formulas = {entry.symbol: centering.express_formula(entry.symbol) for entry in model.parameters}
    return {
        ORIGINAL_PREFIX + symbol.name: unwrapped
        for symbol, formula in formulas.items()
        if (unwrapped := formula.replace(Mod, lambda angle, _: angle)).as_coeff_Add()[1] != symbol
    }


def _search_centered(
    model: Model, dataset: Dataset, options: SearchOptions, search: Callable[[Centering], Optimum]
) -> Optimum:
    """Relax the bounds that prevent centering. If the optimum violates one, search within them."""
    if options.starts == 0:  # the guesses are only scored, so they stay exactly as they are
        return search(Centering(model))
    centering = center_model(model, dataset, can_relax=True)
    optimum = centering.to_original_optimum(search(centering))
    if not centering.is_relaxed:
        return optimum
    if _is_feasible(model, optimum.estimates):
        alternatives = filter(partial(_is_feasible, model), optimum.alternative_optima)
        return replace(optimum, alternative_optima=tuple(alternatives))
    centering = center_model(model, dataset)
    return centering.to_original_optimum(search(centering))


def _is_feasible(model: Model, estimates: Mapping[str, float]) -> bool:
    parameters = {parameter.name: parameter for parameter in model.parameters}
    return bool(estimates) and all(
        parameter.lower <= value <= parameter.upper
        for name, value in estimates.items()
        if (parameter := parameters.get(strip_label(name)))
    )
