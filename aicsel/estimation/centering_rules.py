"""Finds the parameters that can absorb an offset of the data. `centering` has the rules."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import sympy
from sympy import Expr, Symbol

from aicsel.core.dataset import Dataset, Floats
from aicsel.core.design_cache import cache_by_design
from aicsel.core.formula import Mod, evaluate_formula, find_symbols, iter_subexpressions
from aicsel.core.model import Model, Parameter
from aicsel.core.reduction import apply_substitution
from aicsel.estimation.centering import Centering, ParameterMap
from aicsel.estimation.location_parameters import find_location_ranges, select_data_columns
from aicsel.estimation.polynomial_terms import group_terms, iter_expanded_terms

# Data whose center is within this many half-ranges of 0 lose under a digit for each power.
MIN_OFFSET_RATIO = 5
# The base of a power is rescaled if its geometric mean is more than this many decades from 1.
MIN_SCALE_DECADES = 2
PLACEHOLDER = Symbol("(placeholder)")


@np.errstate(all="ignore")
@cache_by_design
def center_model(model: Model, dataset: Dataset, *, can_relax: bool = False) -> Centering:
    """Return the identity if no parameter can absorb an offset of `dataset`.

    A bounded parameter cannot, unless `can_relax` permits removing its bounds.
    """
    if model.random:  # centering a median would change what its effect means
        return Centering(model)
    rewriter = _Rewriter(model, dataset, can_relax)
    rewriter.shift_locations()
    while rewriter.center_next_formula():
        pass
    rewriter.wrap_phases(model)
    centering = rewriter.centering
    if centering.is_identity:
        return centering
    guesses = centering.to_centered(
        {entry.name: entry.guess for entry in model.parameters if entry.guess is not None}
    )
    parameters = tuple(
        replace(entry, guess=guess if math.isfinite(guess) else None)
        for entry in centering.model.parameters
        for guess in [guesses.get(entry.name, math.nan)]
    )
    derived = {name: centering.express_formula(formula) for name, formula in model.derived.items()}
    centered_model = replace(centering.model, parameters=parameters, derived=derived)
    return replace(centering, model=centered_model)


def _choose_center(values: Floats) -> Expr | None:
    """Return a float near the middle of the range, or None if the range is near 0 or a point."""
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    center, half_range = (values.max() + values.min()) / 2, np.ptp(values) / 2
    return sympy.Rational(center) if 0 < MIN_OFFSET_RATIO * half_range < abs(center) else None


def _widen_bounds(parameter: Parameter, keeps_sign: bool) -> tuple[float, float]:
    return (
        0 if keeps_sign and parameter.lower >= 0 else -math.inf,
        0 if keeps_sign and parameter.upper <= 0 else math.inf,
    )


class _Rewriter:
    """Applies one exact step at a time to `centering`."""

    def __init__(self, model: Model, dataset: Dataset, can_relax: bool) -> None:
        self._can_relax = can_relax
        self.centering, self._dataset = Centering(model), dataset
        self._columns = select_data_columns(model, dataset)
        self._data_symbols = set(map(Symbol, self._columns))
        # A lookup refers to a parameter by its symbol alone, so that one cannot be rewritten.
        referents = find_symbols(
            *(value for lookup in model.lookups.values() for value in lookup.values.values())
        )
        self._parameters = {
            entry.symbol: entry for entry in model.parameters if entry.symbol not in referents
        }

    def shift_locations(self) -> None:
        parameters = list(self._parameters.values())
        ranges = find_location_ranges(self.centering.model, self._dataset, parameters)
        shifts = {
            entry.symbol: center
            for entry, location_range in zip(parameters, ranges, strict=True)
            if (center := _choose_center(location_range.clip(entry.lower, entry.upper)))
        }
        if not shifts:
            return
        original_map = {symbol: symbol + shift for symbol, shift in shifts.items()}
        centered_map = {symbol: symbol - shift for symbol, shift in shifts.items()}
        self._apply_step(original_map, original_map, centered_map)

    def center_next_formula(self) -> bool:
        """Apply one step, and return whether there was one to apply."""
        nodes = list(iter_subexpressions(*self.centering.model.iter_formulas()))
        if self._data_symbols.isdisjoint(nodes):
            return False
        for node in nodes:
            if node.is_Add and any(
                self._center_sum(node, axis, center) for axis, center in self._iter_axes(node)
            ):
                return True
            if isinstance(node, sympy.sin) and self._center_harmonic(node, nodes):
                return True
            is_power = node.is_Pow or isinstance(node, sympy.exp)
            if is_power and not node.as_base_exp()[1].is_number and self._center_power(node, nodes):
                return True
        return False

    def wrap_phases(self, original: Model) -> None:
        """Report a phase that absorbed an offset within one period of its lower bound, or of 0."""
        changed_names = self.centering.list_changed_names()
        if not changed_names:
            return
        entries = {entry.symbol: entry for entry in original.parameters}
        wrap_map = {}
        for wave in iter_subexpressions(*original.iter_formulas()):
            if not isinstance(wave, sympy.sin | sympy.cos):
                continue
            for term in sympy.Add.make_args(wave.args[0]):
                multiplier, symbol = term.as_independent(*entries, as_Add=False)
                if not (
                    symbol in entries and symbol.name in changed_names and multiplier.is_number
                ):
                    continue
                masks = {wave.args[0]: wave.args[0] - term}
                formulas = (
                    formula.xreplace({wave: wave.xreplace(masks)})
                    for formula in original.iter_formulas()
                )
                if symbol not in find_symbols(*formulas):
                    period, lower = 2 * math.pi / abs(float(multiplier)), entries[symbol].lower
                    lower = lower if math.isfinite(lower) else -period / 2
                    wrap_map[symbol] = lower + Mod(symbol - lower, period)
        maps = (*self.centering.original_maps, wrap_map)
        self.centering = replace(self.centering, original_maps=maps)

    def _apply_step(
        self,
        replacements: Mapping,
        original_map: ParameterMap,
        centered_map: ParameterMap,
        scaled_symbol: Symbol | None = None,
    ) -> None:
        """Widen the changed parameters' bounds: `scaled_symbol` keeps its sign, others nothing."""
        previous, is_relaxed = self.centering, self.centering.is_relaxed
        for symbol, formula in original_map.items():
            entry = self._parameters[symbol]
            if (shift := formula - symbol).is_number:
                lower, upper = entry.lower - float(shift), entry.upper - float(shift)
            else:
                lower, upper = _widen_bounds(entry, keeps_sign=symbol == scaled_symbol)
                is_relaxed |= (lower, upper) != (entry.lower, entry.upper)
            self._parameters[symbol] = replace(entry, lower=lower, upper=upper)
        model = apply_substitution(previous.model, lambda formula: formula.xreplace(replacements))
        parameters = tuple(self._parameters.get(entry.symbol, entry) for entry in model.parameters)
        self.centering = Centering(
            replace(model, parameters=parameters, start=model.start.xreplace(replacements)),
            (original_map, *previous.original_maps),
            (*previous.centered_maps, centered_map),
            is_relaxed,
        )

    def _evaluate_data(self, formula: Expr) -> Floats | None:
        """Return the values of a formula of the data alone, or None for any other formula."""
        symbols = find_symbols(formula)
        if not symbols or not symbols <= self._data_symbols:
            return None
        try:
            return evaluate_formula(formula, self._columns)
        except KeyError:  # `at` has no value without a simulation
            return None

    def _iter_axes(self, total: Expr) -> Iterator[tuple[Expr, Expr]]:
        """Yield each data factor of the terms, such as x or 1/T, that has an offset, and x0."""
        axes = {
            base ** sympy.sign(exponent) if exponent.is_Integer else factor: None
            for term in sympy.Add.make_args(total)
            if not self._parameters.keys().isdisjoint(sympy.Mul.make_args(term))
            or not self._data_symbols.issuperset(find_symbols(term))
            for factor in sympy.Mul.make_args(term)
            for base, exponent in [factor.as_base_exp()]
        }
        for axis in axes:
            values = self._evaluate_data(axis)
            if values is not None and (center := _choose_center(values)):
                yield axis, center

    def _center_sum(self, total: Expr, axis: Expr, center: Expr) -> bool:
        if not (shift := self._shift_polynomials(total, axis, center, {total: PLACEHOLDER})):
            return False
        shifted, original_map, centered_map = shift
        self._apply_step({total: shifted}, original_map, centered_map)
        return True

    def _center_harmonic(self, sine: Expr, nodes: list[Expr]) -> bool:
        """Move the angle at the center of the data into a and b of a sin(angle) + b cos(angle)."""
        (angle,) = sine.args
        waves = sine, sympy.cos(angle)
        for total in (node for node in nodes if node.is_Add):
            terms = [term for wave in waves for term in total.args if wave in term.args]
            amplitudes = [term / wave for term, wave in zip(terms, waves, strict=False)]
            masks = {total: total - sympy.Add(*terms)}
            if not (
                len(terms) == len(set(amplitudes)) == 2 and all(map(self._is_free, amplitudes))
            ):
                continue
            if not self._find_other_symbols(masks).isdisjoint(amplitudes):
                continue
            for axis, center in self._iter_axes(angle):
                shift = self._shift_polynomials(angle + PLACEHOLDER, axis, center, masks)
                if not shift or PLACEHOLDER not in shift[1]:
                    continue
                (shifted, *maps), (a, b) = shift, amplitudes
                for parameter_map in maps:
                    rotation = parameter_map.pop(PLACEHOLDER) - PLACEHOLDER
                    parameter_map[a] = a * sympy.cos(rotation) - b * sympy.sin(rotation)
                    parameter_map[b] = a * sympy.sin(rotation) + b * sympy.cos(rotation)
                if all(self._can_absorb(symbol, maps[0][symbol]) for symbol in amplitudes):
                    shifted -= PLACEHOLDER
                    centered = masks[total] + a * sympy.sin(shifted) + b * sympy.cos(shifted)
                    self._apply_step({total: centered}, *maps)
                    return True
        return False

    def _center_power(self, power: Expr, nodes: list[Expr]) -> bool:
        """Move the value of `power` at the center of the data into an amplitude."""
        base, exponent = power.as_base_exp()
        axes = list(self._iter_axes(exponent))
        scale = self._choose_scale(base)
        if not axes and not scale:
            return False
        products = [node for node in nodes if node.is_Mul and power in node.args]
        for amplitude in (factor for node in products for factor in node.args):
            if not self._is_free(amplitude, keeps_sign=True):
                continue
            cofactors = {node: node / amplitude for node in products if amplitude in node.args}
            if amplitude in self._find_other_symbols(cofactors):
                continue
            masks = {node: cofactor / power for node, cofactor in cofactors.items()}
            for centered, original_map, centered_map in self._iter_centered_powers(
                power, amplitude, masks, axes, scale
            ):
                if self._can_absorb(amplitude, centered_map[amplitude]):
                    replacements = {
                        node: amplitude * centered * mask for node, mask in masks.items()
                    }
                    self._apply_step(replacements, original_map, centered_map, amplitude)
                    return True
        return False

    def _iter_centered_powers(
        self,
        power: Expr,
        amplitude: Symbol,
        masks: Mapping[Expr, Expr],
        axes: list[tuple[Expr, Expr]],
        scale: Expr | None,
    ) -> Iterator[tuple[Expr, ParameterMap, ParameterMap]]:
        base, exponent = power.as_base_exp()
        if scale:
            yield (
                sympy.Pow(base / scale, exponent),
                {amplitude: amplitude * sympy.exp(-exponent * math.log(scale))},
                {amplitude: amplitude * sympy.exp(exponent * math.log(scale))},
            )
        # The amplitude acts as the intercept of the exponent.
        for axis, center in axes:
            shift = self._shift_polynomials(exponent + PLACEHOLDER, axis, center, masks)
            if shift and PLACEHOLDER in shift[1]:
                shifted, *maps = shift
                for parameter_map in maps:
                    intercept = parameter_map.pop(PLACEHOLDER) - PLACEHOLDER
                    parameter_map[amplitude] = amplitude * base**intercept
                yield base ** (shifted - PLACEHOLDER), maps[0], maps[1]

    def _choose_scale(self, base: Expr) -> Expr | None:
        """Return the geometric mean of a formula of the data, unless it is near 1."""
        values = self._evaluate_data(base)
        if values is None or not len(values := values[(values > 0) & np.isfinite(values)]):
            return None
        decades = np.log10(values).mean()
        return sympy.Rational(10**decades) if abs(decades) > MIN_SCALE_DECADES else None

    def _shift_polynomials(
        self, total: Expr, axis: Expr, center: Expr, masks: Mapping[Expr, Expr]
    ) -> tuple[Expr, dict[Symbol, Expr], dict[Symbol, Expr]] | None:
        """Return `total` in powers of `axis` - `center` and both maps, or None if none can shift.

        A polynomial can shift if each of its lower powers has a free coefficient. `masks`
        removes `total` from the model's formulas, to find the parameters with other uses.
        """
        other_symbols = self._find_other_symbols(masks) - {PLACEHOLDER}
        parameters = {PLACEHOLDER, *self._parameters}
        term_symbols = [find_symbols(term) for term in iter_expanded_terms(total, parameters)]

        def find_free_parameter(coefficient: Expr) -> tuple[Symbol, Expr] | None:
            for term in sympy.Add.make_args(coefficient):
                multiplier, symbol = term.as_coeff_Mul()
                use_count = sum(symbol in symbols for symbols in term_symbols)
                is_single_use = use_count == 1 and symbol not in other_symbols
                if is_single_use and (self._is_free(symbol) or symbol == PLACEHOLDER):
                    return symbol, multiplier
            return None

        shifted_terms = []
        original_map: dict[Symbol, Expr] = {}
        centered_map: dict[Symbol, Expr] = {}
        for cofactor, coefficients in group_terms(total, axis, parameters).items():
            free = [find_free_parameter(coefficients[i]) for i in range(max(coefficients))]
            maps: tuple[dict[Symbol, Expr], ...] = {}, {}
            for degree, (symbol, multiplier) in enumerate(filter(None, free) if all(free) else ()):
                for parameter_map, offset in zip(maps, (-center, center), strict=True):
                    increments = (
                        math.comb(higher, degree) * offset ** (higher - degree) * coefficient
                        for higher, coefficient in coefficients.items()
                        if higher > degree
                    )
                    parameter_map[symbol] = symbol + sympy.Add(*increments) / multiplier
            variable = axis
            if maps[0] and all(
                symbol == PLACEHOLDER or self._can_absorb(symbol, formula)
                for symbol, formula in maps[0].items()
            ):
                variable = axis - center
                original_map |= maps[0]
                centered_map |= maps[1]
            shifted_terms += [
                sympy.Mul(cofactor, term, variable**degree)
                for degree, coefficient in coefficients.items()
                for term in sympy.Add.make_args(coefficient)
            ]
        return (sympy.Add(*shifted_terms), original_map, centered_map) if original_map else None

    def _find_other_symbols(self, masks: Mapping[Expr, Expr]) -> set[Symbol]:
        """Return the symbols of the model's formulas after the replacements `masks`."""
        formulas = self.centering.model.iter_formulas()
        return find_symbols(*(formula.xreplace(masks) for formula in formulas))

    def _is_free(self, symbol: Expr, *, keeps_sign: bool = False) -> bool:
        """Whether `symbol` is a parameter whose bounds permit any shift, or any rescaling."""
        if not (entry := self._parameters.get(symbol)):
            return False
        return self._can_relax or _widen_bounds(entry, keeps_sign) == (entry.lower, entry.upper)

    def _can_absorb(self, absorber: Symbol, formula: Expr) -> bool:
        """Whether `formula` has one value for each estimate of `absorber`."""
        parameter = self._parameters[absorber]
        return all(
            symbol in self._parameters and self._parameters[symbol].per in (None, parameter.per)
            for symbol in find_symbols(formula)
        )
