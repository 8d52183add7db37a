"""Conversion of a model and its experiments to an `IdentifiabilityProblem`."""

import math
from fractions import Fraction

import sympy
from sympy import Expr, Symbol

from aicsel.algebra.errors import NotApplicableError
from aicsel.algebra.identifiability.local import (
    ConstantBindings,
    ExperimentCondition,
    IdentifiabilityProblem,
)
from aicsel.algebra.polynomials.finite_field import to_residue
from aicsel.algebra.polynomials.rational_system import TIME_NAME
from aicsel.algebra.polynomials.rationalization import (
    RationalForm,
    rationalize_model,
    resolve_constant,
)
from aicsel.core.dataset import Dataset
from aicsel.core.formula import find_symbols, to_float
from aicsel.core.model import Model, Observable
from aicsel.core.parameters import list_estimated_parameters


def list_unknowns(model: Model, dataset: Dataset | None) -> tuple[str, ...]:
    """Return the estimated parameters, except implicit sigmas, which are always identifiable."""
    parameters = model.parameters if dataset is None else list_estimated_parameters(model, dataset)
    return tuple(parameter.name for parameter in parameters if not parameter.is_implicit)


def build_problem(model: Model, dataset: Dataset | None) -> IdentifiabilityProblem:
    """Idealize the experiments: signals are generic, and outputs are known at all times.

    Without `dataset` there is one experiment. Raise NotApplicableError for an unsupported model.
    """
    if model.events:
        raise NotApplicableError("it has events")
    if model.equilibrate:
        raise NotApplicableError("it starts from a steady state")
    if find_symbols(model.start) - model.columns:
        raise NotApplicableError("its start is estimated")
    outputs = _list_outputs(model)
    form = rationalize_model(model, [formula for _, formula in outputs], include_initial=True)
    if not all(form.definitions[name].is_Symbol for name in form.estimated):
        raise NotApplicableError("not rational in its parameters")
    unknowns = list_unknowns(model, dataset)
    if dataset is None:
        values: dict[str, str | float] = {TIME_NAME: to_float(model.start)}
        values |= {name: name for name in form.estimated}
        all_outputs = tuple(range(len(outputs)))
        conditions = [ExperimentCondition(_bind_constants(values, set(unknowns)), all_outputs)]
    else:
        conditions = _build_conditions(
            model, dataset, form, [name for name, _ in outputs], set(unknowns)
        )
    return IdentifiabilityProblem(form.system, unknowns, tuple(conditions))


def has_informative_scale(model: Model, observable: Observable) -> bool:
    """Whether the noise scale depends on more than the data's columns and an implicit sigma."""
    symbols = find_symbols(observable.noise.scale)
    return bool(symbols - model.columns - _find_implicit_sigmas(model))


def _find_implicit_sigmas(model: Model) -> set[Symbol]:
    return {parameter.symbol for parameter in model.parameters if parameter.is_implicit}


def _list_outputs(model: Model) -> list[tuple[str, Expr]]:
    """Return (observable name, formula) for each mean and each informative noise scale."""
    outputs = [(name, observable.formula) for name, observable in model.observables.items()]
    unit_sigmas = dict.fromkeys(_find_implicit_sigmas(model), sympy.S.One)
    for name, observable in model.observables.items():
        if has_informative_scale(model, observable):
            scale = observable.noise.scale.xreplace(unit_sigmas)
            # If sigma is the root of a sum of squares, the variance is rational.
            factors = sympy.Mul.make_args(scale)
            has_root = any(factor.is_Pow and not factor.exp.is_Integer for factor in factors)
            outputs.append((name, scale**2 if has_root else scale))
    return outputs


def _build_conditions(
    model: Model,
    dataset: Dataset,
    form: RationalForm,
    output_names: list[str],
    unknowns: set[str],
) -> list[ExperimentCondition]:
    """Group the rows of `dataset` by their constants and, if there are signals, by experiment."""
    definitions = {name: form.definitions[name] for name in form.system.constants}
    definitions[TIME_NAME] = model.start if model.odes else sympy.S.Zero
    columns = [resolve_constant(definition, model, dataset) for definition in definitions.values()]
    experiments = dataset.experiment.tolist() if form.system.signals else [""] * len(dataset)
    rows = zip(dataset.observable.tolist(), experiments, *columns, strict=True)
    observed: dict[tuple[ConstantBindings, str], set[str]] = {}
    for observable, experiment, *values in dict.fromkeys(rows):
        constants = _bind_constants(dict(zip(definitions, values, strict=True)), unknowns)
        observed.setdefault((constants, experiment), set()).add(observable)
    conditions = []
    for (constants, experiment), names in observed.items():
        indices = tuple(index for index, name in enumerate(output_names) if name in names)
        conditions.append(ExperimentCondition(constants, indices, experiment))
    return conditions


def _bind_constants(values: dict[str, str | float], unknowns: set[str]) -> ConstantBindings:
    """Convert numbers to residues. Missing values and unused names are omitted, and so generic."""
    bindings: list[tuple[str, int | str]] = []
    for name, value in values.items():
        if isinstance(value, str):
            if value in unknowns:
                bindings.append((name, value))
        elif math.isfinite(value):
            bindings.append((name, to_residue(Fraction(repr(value)))))
    return tuple(bindings)
