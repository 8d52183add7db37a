"""Conversion of a model to a rational system.

A non-rational subexpression that contains no state, such as `exp(k)` or `sin(t)`, becomes a new
constant or signal.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

import sympy
from sympy import Expr, Symbol

from aicsel.algebra.errors import RANDOM_EFFECTS_REASON, NotApplicableError
from aicsel.algebra.polynomials.rational_system import (
    ProgramStep,
    RationalSystem,
    StepKind,
    StraightLineProgram,
)
from aicsel.core.dataset import Dataset
from aicsel.core.formula import (
    EQUILIBRATING,
    TIME,
    At,
    If,
    Not,
    Operation,
    RoundingOperation,
    evaluate_formula,
    find_symbols,
    to_float,
)
from aicsel.core.model import Model


@dataclass(frozen=True)
class RationalForm:
    system: RationalSystem
    definitions: Mapping[str, Expr]  # the model's expression for each constant and signal
    estimated: frozenset[str]  # the constants that the data's columns do not determine


def rationalize_model(
    model: Model,
    outputs: Sequence[Expr],
    *,
    keep_inputs: bool = False,
    include_initial: bool = False,
) -> RationalForm:
    """Convert the ODEs and `outputs`. Raise NotApplicableError if they are not rational.

    Without `keep_inputs`, an input that has a formula is replaced by that formula.
    """
    if model.random:
        raise NotApplicableError(RANDOM_EFFECTS_REASON)
    builder = _ProgramBuilder(model, keep_inputs)
    rate_program = builder.build_program(model.odes.values())
    output_program = builder.build_program(outputs)
    initial_program = None
    if include_initial:
        initial_program = builder.build_program(model.initial[state] for state in model.odes)
    system = RationalSystem(
        states=tuple(state.name for state in model.odes),
        constants=tuple(sorted(builder.constants)),
        signals=tuple(sorted(builder.signals)),
        rates=rate_program,
        outputs=output_program,
        initial=initial_program,
    )
    estimated = frozenset(
        name for name, definition in builder.constants.items() if builder.is_estimated(definition)
    )
    return RationalForm(system, builder.constants | builder.signals, estimated)


def resolve_constant(constant: Expr, model: Model, dataset: Dataset) -> list[str | float]:
    """Return, for each row of `dataset`, the value of `constant` or the name of its estimate.

    `constant` must be one symbol, or a formula of columns.
    """
    if constant in model.discrete_states:
        return [f"{constant}[{label}]" for label in dataset.experiment]
    if lookup := model.lookups.get(constant):
        labels = dataset.columns.labels[lookup.column]
        values_by_label = {
            label: resolve_constant(lookup.values.get(label, sympy.nan), model, dataset)
            for label in set(labels)
        }
        return [values_by_label[label][row] for row, label in enumerate(labels)]
    for parameter in model.parameters:
        if parameter.symbol == constant:
            if parameter.per is None:
                return [parameter.name] * len(dataset)
            return [f"{parameter.name}[{label}]" for label in dataset.columns.labels[parameter.per]]
    values = evaluate_formula(
        constant, lambda name: 0 if name == EQUILIBRATING.name else dataset.columns[name]
    )
    return values.tolist() if values.ndim else [float(values)] * len(dataset)


def find_estimated_symbols(model: Model) -> set[Symbol]:
    """Return the parameters, and the lookups, whose values may be parameters."""
    return {parameter.symbol for parameter in model.parameters} | model.lookups.keys()


class _ProgramBuilder:
    """Compiles formulas to programs, and collects the constants and signals that they use."""

    def __init__(self, model: Model, keep_inputs: bool) -> None:
        self.constants: dict[str, Expr] = {}
        self.signals: dict[str, Expr] = {}
        self._model = model
        self._estimated_symbols = find_estimated_symbols(model) | {*model.discrete_states}
        self._input_formulas: dict[Symbol, Expr] = {
            symbol: model_input.formula
            for symbol, model_input in model.inputs.items()
            if model_input.formula is not None and not keep_inputs
        }

    def is_estimated(self, expression: Expr) -> bool:
        return not self._estimated_symbols.isdisjoint(find_symbols(expression))

    def build_program(self, formulas: Iterable[Expr]) -> StraightLineProgram:
        steps: list[ProgramStep] = []
        step_indices: dict[Expr, int] = {}

        def add_step(expression: Expr) -> int:
            """Return the index of the step for `expression`. Equal subexpressions share one."""
            expression = self._rewrite_expression(expression)
            if expression in step_indices:
                return step_indices[expression]
            step: ProgramStep
            if expression.is_Rational or expression.is_Float:
                step = (StepKind.NUMBER, Fraction(str(expression)))
            elif expression.is_Add or expression.is_Mul:
                kind = StepKind.SUM if expression.is_Add else StepKind.PRODUCT
                step = (kind, tuple(map(add_step, expression.args)))
            elif expression.is_Pow and expression.exp.is_Number and expression.exp % 1 == 0:
                step = (StepKind.POWER, (add_step(expression.base), int(expression.exp)))
            else:
                step = (StepKind.VARIABLE, self._register_variable(expression))
            step_indices[expression] = len(steps)
            steps.append(step)
            return step_indices[expression]

        result_indices = tuple(map(add_step, formulas))
        return StraightLineProgram(tuple(steps), result_indices)

    def _rewrite_expression(self, expression: Expr) -> Expr:
        """Replace an input by its formula, and a conditional by a sum weighted with 0 and 1."""
        if expression in self._input_formulas:
            return self._rewrite_expression(self._input_formulas[expression])
        if isinstance(expression, If):
            condition, if_true, if_false = expression.args
            if condition == EQUILIBRATING:
                return self._rewrite_expression(if_false)
            is_false = Not(condition)
            return self._rewrite_expression((1 - is_false) * if_true + is_false * if_false)
        return expression

    def _register_variable(self, expression: Expr) -> str:
        """Return the name of a symbol, or of a new variable for a non-rational expression."""
        model = self._model
        if expression == TIME or expression in model.odes:
            return expression.name
        while not self._input_formulas.keys().isdisjoint(symbols := find_symbols(expression)):
            expression = expression.xreplace(self._input_formulas)
        if unknowns := sorted(symbol.name for symbol in symbols & model.unknowns.keys()):
            raise NotApplicableError(f"not rational: `{unknowns[0]}` is defined by `solve`")
        is_time_dependent = not symbols.isdisjoint({TIME, *model.inputs})
        if (
            symbols & model.odes.keys()
            or isinstance(expression, At)
            or (is_time_dependent and symbols & self._estimated_symbols)
        ):
            raise NotApplicableError(f"not rational: it has {_describe_operation(expression)}")
        if not symbols and not math.isfinite(to_float(expression)):
            raise NotApplicableError("not rational: it has a number that is not finite")
        # A name in a spec cannot start with a parenthesis, so this one is unique.
        name = expression.name if expression.is_Symbol else f"({expression})"
        (self.signals if is_time_dependent else self.constants)[name] = expression
        return name


def _describe_operation(expression: Expr) -> str:
    if expression.is_Pow:
        if expression.exp.is_number:
            return "a power that is not a whole number"
        return "a variable exponent"
    if isinstance(expression, Operation) and not isinstance(expression, RoundingOperation):
        return "a switch (`if`, `min`, `max` or a comparison)"
    return f"`{type(expression).__name__.lower()}`"
