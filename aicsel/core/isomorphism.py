"""A hash of a model that ignores its names, and the renamings that leave a model unchanged.

Formulas are evaluated modulo a prime, so those that are equal as rational functions get one hash.
Each symbol's value, its color, comes from its role in the model by individualization and
refinement: McKay & Piperno (2014), J. Symb. Comput. 60, 94-112. There is no backtracking, so an
isomorphism can be missed in a highly regular model. A false one needs a collision of 61-bit hashes.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from enum import Enum, auto
from functools import cached_property

from sympy import Expr, Symbol

from aicsel.core.formula import Equal, LogicalAnd, LogicalOr, Maximum, Minimum
from aicsel.core.model import Model, to_effect_symbol
from aicsel.core.random_effects import (
    format_correlation_name,
    format_sd_name,
    iter_correlated_pairs,
)
from aicsel.core.reduction import prune_model
from aicsel.core.symmetry import Source, Symmetry

_MODULUS = 2**61 - 1  # a Mersenne prime
_COMMUTATIVE_FUNCTIONS = (Equal, LogicalAnd, LogicalOr, Maximum, Minimum)
# Telling n similar states apart takes up to n³ operations, so more than this keep their names.
MAX_RENAMED_STATES = 50

type _Colors = tuple[int, ...]  # one for each renamable symbol


class _FormulaOpcode(Enum):
    CONSTANT = auto()
    SUM = auto()
    PRODUCT = auto()
    POWER = auto()
    SEQUENCE = auto()
    MULTISET = auto()


def _hash_text(text: str) -> int:
    """Unlike `hash`, this is the same in every process."""
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) % _MODULUS


class ModelStructure:
    """The likelihood of a model as a straight-line program of its symbols' colors.

    Guesses and derived values are ignored, and so is `per` for `uniform_columns`.
    """

    def __init__(self, model: Model, uniform_columns: Container[str | None] = ()) -> None:
        model = prune_model(replace(model, derived={})) if model.derived else model
        self._parameters = model.parameters
        roles: dict[Symbol, object] = {
            parameter.symbol: (
                *(float(parameter.lower), float(parameter.upper)),
                None if parameter.per in uniform_columns else parameter.per,
            )
            for parameter in model.parameters
        }
        self._effect_names = list(model.random)
        self._correlated_pairs = list(iter_correlated_pairs(model))
        roles |= dict.fromkeys(model.effect_symbols, ("random", model.group_column))
        for section in ("odes", "discrete_states", "unknowns", "inputs", "lookups"):
            roles |= dict.fromkeys(getattr(model, section), section)
        if len(model.odes) > MAX_RENAMED_STATES:
            roles |= {state: ("odes", state.name) for state in model.odes}
        self._initial_colors = tuple(_hash_text(repr(role)) for role in roles.values())
        self._register_by_formula: dict[Expr, int] = {
            symbol: index for index, symbol in enumerate(roles)
        }
        self._program: list[tuple[_FormulaOpcode, int, tuple[int, ...]]] = []
        equations = replace(
            model, name="", assumptions={}, fixed={}, parameters=(), discrete_states=(), events={}
        )
        equations = replace(equations, random={}, correlated=())
        blocks = frozenset(frozenset(map(to_effect_symbol, block)) for block in model.correlated)
        self._compile_value((equations, tuple(model.events.values()), blocks))

    @property
    def canonical_hash(self) -> int:
        """Equal for models that differ only in the names of parameters, states and events."""
        return self._canonical_form.digest

    def find_symmetries(self) -> list[Symmetry]:
        """Return generators of the permutations of parameters that keep the likelihood.

        A permutation may also replace one fraction g by 1 - g.
        """
        canonical = self._canonical_form
        symmetries = []
        for form in self._iter_alternative_forms():
            if form.digest == canonical.digest:
                symmetry = {
                    parameter.name: Source(
                        self._parameters[canonical.colors.index(form.colors[index])].name,
                        is_complement=index == form.complemented_index,
                    )
                    for index, parameter in enumerate(self._parameters)
                }
                symmetry |= self._map_variance_parameters(form)
                symmetries.append(
                    {name: source for name, source in symmetry.items() if source != Source(name)}
                )
        return [symmetry for symmetry in symmetries if symmetry]

    def _map_variance_parameters(self, form: _Form) -> dict[str, Source]:
        """Return the sources of the sds and correlations, which follow their effects."""
        offset, canonical_colors = len(self._parameters), self._canonical_form.colors
        sources = {
            name: self._effect_names[canonical_colors.index(form.colors[index]) - offset]
            for index, name in enumerate(self._effect_names, start=offset)
        }
        names = {frozenset(pair): format_correlation_name(*pair) for pair in self._correlated_pairs}
        return {
            format_sd_name(name): Source(format_sd_name(source)) for name, source in sources.items()
        } | {
            name: Source(names[frozenset(map(sources.__getitem__, pair))])
            for pair, name in names.items()
        }

    @cached_property
    def _refined_colors(self) -> _Colors:
        return self._refine_colors(self._initial_colors)

    @cached_property
    def _canonical_form(self) -> _Form:
        return self._complete_form(self._refined_colors)

    def _iter_alternative_forms(self) -> Iterator[_Form]:
        """Yield the forms that result from breaking one tie differently, or from one complement."""
        colors = self._refined_colors
        while tied_indices := _find_first_tie(colors):
            first, *others = (self._individualize(colors, index) for index in tied_indices)
            yield from map(self._complete_form, others)
            colors = first
        for index, parameter in enumerate(self._parameters):
            if (parameter.lower, parameter.upper) == (0, 1):
                yield self._complete_form(self._refine_colors(self._initial_colors, index), index)

    def _complete_form(self, colors: _Colors, complemented_index: int | None = None) -> _Form:
        while tied_indices := _find_first_tie(colors):
            colors = self._individualize(colors, tied_indices[0], complemented_index)
        roles = sorted(zip(colors, self._initial_colors, strict=True))
        digest = hash((self._evaluate_program(colors, complemented_index)[-1], *roles)) % _MODULUS
        return _Form(digest, colors, complemented_index)

    def _individualize(
        self, colors: _Colors, index: int, complemented_index: int | None = None
    ) -> _Colors:
        return self._refine_colors(_mark_color(colors, index), complemented_index)

    def _refine_colors(self, colors: _Colors, complemented_index: int | None = None) -> _Colors:
        """Split tied symbols until none splits.

        The gradient of the model's hash splits most ties in one pass. The hash with one symbol
        marked splits more, at one pass for each symbol.
        """
        while len(counts := Counter(colors)) < len(colors):
            keys = self._differentiate_program(colors, complemented_index)
            if len(set(zip(colors, keys, strict=True))) == len(counts):
                keys = [
                    self._evaluate_program(_mark_color(colors, index), complemented_index)[-1]
                    if counts[color] > 1
                    else 0
                    for index, color in enumerate(colors)
                ]
            colors = tuple(
                hash((color, key)) % _MODULUS if counts[color] > 1 else color
                for color, key in zip(colors, keys, strict=True)
            )
            if len(set(colors)) == len(counts):
                break
        return colors

    def _differentiate_program(self, colors: _Colors, complemented_index: int | None) -> list[int]:
        """Differentiate in reverse mode. The derivatives of a hash are further hashes."""
        registers = self._evaluate_program(colors, complemented_index)
        adjoints = [0] * (len(registers) - 1) + [1]
        for opcode, constant, operand_indices in reversed(self._program):
            value, adjoint = registers.pop(), adjoints.pop() % _MODULUS
            operands = [registers[index] for index in operand_indices]
            for position, (index, operand) in enumerate(
                zip(operand_indices, operands, strict=True)
            ):
                match opcode:
                    case _FormulaOpcode.SUM:
                        slope = 1
                    case _FormulaOpcode.PRODUCT:
                        slope = math.prod(operands[:position] + operands[position + 1 :])
                    case _FormulaOpcode.POWER:
                        slope = operand and constant * pow(operand, constant - 1, _MODULUS)
                    case _FormulaOpcode.SEQUENCE:
                        slope = hash((value, position))
                    case _:
                        slope = hash((value, operand))
                adjoints[index] += adjoint * slope
        if complemented_index is not None:
            adjoints[complemented_index] *= -1
        return [adjoint % _MODULUS for adjoint in adjoints]

    def _evaluate_program(self, colors: _Colors, complemented_index: int | None) -> list[int]:
        """Return the registers. The last is the model's hash."""
        registers = list(colors)
        if complemented_index is not None:
            registers[complemented_index] = (1 - colors[complemented_index]) % _MODULUS
        for opcode, constant, operand_indices in self._program:
            operands = [registers[index] for index in operand_indices]
            match opcode:
                case _FormulaOpcode.CONSTANT:
                    value = constant
                case _FormulaOpcode.SUM:
                    value = sum(operands)
                case _FormulaOpcode.PRODUCT:
                    value = math.prod(operands)
                case _FormulaOpcode.POWER:  # tied colors can make a denominator 0
                    value = operands[0] and pow(operands[0], constant, _MODULUS)
                case _FormulaOpcode.SEQUENCE:
                    value = hash((constant, *operands))
                case _FormulaOpcode.MULTISET:
                    value = hash((constant, *sorted(operands)))
            registers.append(value % _MODULUS)
        return registers

    def _emit(self, opcode: _FormulaOpcode, constant: int = 0, *operands: object) -> int:
        """Compile `operands` and append an instruction. Return the register of its result."""
        self._program.append((opcode, constant, tuple(map(self._compile_value, operands))))
        return len(self._initial_colors) + len(self._program) - 1

    def _compile_value(self, value: object) -> int:
        if isinstance(value, Expr):
            if value not in self._register_by_formula:
                self._register_by_formula[value] = self._compile_formula(value)
            return self._register_by_formula[value]
        if isinstance(value, Mapping):
            return self._emit(_FormulaOpcode.MULTISET, 0, *value.items())
        if isinstance(value, frozenset):
            return self._emit(_FormulaOpcode.MULTISET, 0, *value)
        if is_dataclass(value):
            value = tuple(getattr(value, field.name) for field in fields(value) if field.compare)
        if isinstance(value, tuple):
            return self._emit(_FormulaOpcode.SEQUENCE, 0, *value)
        return self._emit(_FormulaOpcode.CONSTANT, _hash_text(repr(value)))

    def _compile_formula(self, formula: Expr) -> int:
        if formula.is_Rational and formula.q % _MODULUS:
            return self._emit(_FormulaOpcode.CONSTANT, formula.p * pow(formula.q, -1, _MODULUS))
        if formula.is_Add or formula.is_Mul:
            return self._emit(
                _FormulaOpcode.SUM if formula.is_Add else _FormulaOpcode.PRODUCT, 0, *formula.args
            )
        if formula.is_Pow and formula.exp.is_Integer:
            return self._emit(_FormulaOpcode.POWER, int(formula.exp), formula.base)
        name = type(formula).__name__
        if not formula.args:
            text = formula.name if formula.is_Symbol else str(formula)
            return self._emit(_FormulaOpcode.CONSTANT, _hash_text(f"{name} {text}"))
        is_commutative = isinstance(formula, _COMMUTATIVE_FUNCTIONS)
        opcode = _FormulaOpcode.MULTISET if is_commutative else _FormulaOpcode.SEQUENCE
        return self._emit(opcode, _hash_text(name), *formula.args)


@dataclass(frozen=True)
class _Form:
    """A coloring without ties, and the model's hash under it."""

    digest: int
    colors: _Colors
    complemented_index: int | None


def _mark_color(colors: _Colors, index: int) -> _Colors:
    return (*colors[:index], hash((colors[index],)) % _MODULUS, *colors[index + 1 :])


def _find_first_tie(colors: _Colors) -> list[int]:
    """Return the indices of the lowest color that occurs more than once."""
    tied_color = min((color for color, n in Counter(colors).items() if n > 1), default=None)
    return [index for index, color in enumerate(colors) if color == tied_color]
