"""The pipeline from a merged block to a reduced model."""

from collections.abc import Mapping
from dataclasses import replace

from sympy import Expr

from aicsel.core.arithmetic import is_undefined
from aicsel.core.formula import find_symbols
from aicsel.core.model import Model
from aicsel.core.random_effects import remove_effects
from aicsel.core.reduction import propagate_constants, prune_model
from aicsel.io.spec.assembly import ModelAssembler
from aicsel.io.spec.blocks import ModelBlock
from aicsel.io.spec.checks.structure import check_structure
from aicsel.io.spec.data.spec_data import SpecData
from aicsel.io.spec.derived import build_derived_values


def build_reduced_model(
    block: ModelBlock, name: str, assumptions: Mapping[str, str], data: SpecData
) -> Model:
    assembler = ModelAssembler(block, data)
    assembled = assembler.build_model(name, assumptions)
    measured = {
        column: observable
        for column, observable in assembled.observables.items()
        if column in data.measurements.observable_names
    }
    unpruned, substitute_constants = propagate_constants(replace(assembled, observables=measured))
    model = prune_model(unpruned)
    check_structure(model, assembler)
    # An effect that only derived values depend on is not estimated.
    unpruned = remove_effects(unpruned, unpruned.random.keys() - model.random.keys())
    if derived := build_derived_values(unpruned, model, assembler, substitute_constants, data):
        model = prune_model(replace(unpruned, derived=derived))
    return replace(model, fixed=_collect_fixed_values(model, assembler))


def _collect_fixed_values(model: Model, assembler: ModelAssembler) -> dict[str, Expr]:
    """Return the definitions that are numbers or functions of estimated parameters alone."""
    estimated = {parameter.symbol for parameter in model.parameters}
    expansions = assembler.median_scope.expansions
    values = {symbol.name: expansions[symbol] for symbol in assembler.definitions}
    return {
        name: value
        for name, value in values.items()
        if value.is_Integer or (find_symbols(value) <= estimated and not is_undefined(value))
    }
