"""Order-of-magnitude estimates of the parameters, from the equations and the scales of the data.

Terms of a sum should have similar magnitudes, a state should change about once over the time span,
the argument of exp should be near 1, and an observable should be near its data. In logarithms
these are linear equations. Their solution is equivariant under changes of units, so the search is
too. They are solved by robust regression, because some terms really are negligible.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import sympy
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import spsolve
from sympy import Expr, Symbol

from aicsel.core.correlation import build_series_layout, find_correlation_symbols, get_correlations
from aicsel.core.dataset import Dataset, Floats
from aicsel.core.formula import (
    TIME,
    At,
    Ceil,
    Equal,
    Floor,
    If,
    Less,
    LessEqual,
    Maximum,
    Minimum,
    Mod,
    evaluate_formula,
    find_symbols,
    to_float,
)
from aicsel.core.model import Model, Observable, Parameter
from aicsel.core.parameters import strip_label
from aicsel.core.special_functions import Acosh, Asinh, LambertW, Lgamma, Log1p, Log2
from aicsel.estimation.location_parameters import find_location_ranges, select_data_columns

# The logarithm of how much faster the dynamics are than the time span suggests. It is left free.
LOG_SPEEDUP = Symbol("(log speedup)")

# The weight of each kind of equation: a heuristic precision, in reciprocal e-folds.
OBSERVABLE_WEIGHT = 3  # the data fix an observable's magnitude closely
BALANCE_WEIGHT = 0.7  # terms that are added, compared or assigned
EVENT_TIME_WEIGHT = 0.3  # an event may be much shorter than the experiment
WEAK_WEIGHT = 0.1  # decides only what no other equation does

# Typical magnitudes, as natural logarithms.
LOG_PROBABILITY = -1
LOG_RELATIVE_NOISE = -1
LOG_DISPERSION = 1.5  # of the negative binomial family's scale
LOG_PHASE = 2.5  # the argument of sin or cos covers about two cycles
# A parameter in [0, upper] is typically this many times smaller than its upper bound.
UPPER_BOUND_RATIO = 10

# Iteratively reweighted least squares with Cauchy weights: Holland & Welsch (1977), Commun. Stat.
# Theory Methods 6, 813-827. The result only centers the starts, so it need not converge fully.
REWEIGHTING_ITERATIONS = 8
CAUCHY_SCALE = 5  # the residual, in e-folds, that halves an equation's weight
MAX_DENSE_SYMBOLS = 300  # with more unknowns, sparse matrices are faster
RIDGE_PENALTY = 1e-8  # gives a magnitude of 1 to whatever no equation determines
MAX_LOG_MAGNITUDE = 200  # keeps products of a few magnitudes finite

# A log magnitude as an affine function of the symbols' log magnitudes. None keys the constant.
type LogMagnitude = dict[Symbol | None, float]


class _ScaleEquation(NamedTuple):
    residual: LogMagnitude
    weight: float
    is_lower_bound: bool  # if so, a negative residual is never downweighted


# These are as plausible at any magnitude of their argument.
_LOGARITHMIC_FUNCTIONS = (sympy.log, Log2, Log1p, Asinh, Acosh, Lgamma, LambertW)


def estimate_parameter_scales(
    model: Model, dataset: Dataset, parameters: Sequence[Parameter]
) -> Floats:
    """Return each parameter's log magnitude and its derivative with respect to `LOG_SPEEDUP`.

    The shape is (parameters, 2). The derivative is 1 for a rate constant and -1 for a time.
    """
    equations = _ScaleEquations(model, dataset)
    # A position on an axis that is centered on 0 has the magnitude of the data along that axis.
    location_ranges = find_location_ranges(model, dataset, model.parameters)
    for parameter, (lower, upper) in zip(model.parameters, location_ranges, strict=True):
        if lower < 0 < upper:
            magnitude: LogMagnitude = {None: math.log((upper - lower) / 4)}
            equations.add_equation({parameter.symbol: 1}, magnitude, OBSERVABLE_WEIGHT)
    for parameter in model.parameters:
        if parameter.lower > 0 and parameter.upper < math.inf:
            log_lower, log_upper = math.log(parameter.lower), math.log(parameter.upper)
            center, weight = (log_lower + log_upper) / 2, 2 / (1 + log_upper - log_lower)
            equations.add_equation({parameter.symbol: 1}, {None: center}, weight)
        elif parameter.lower == 0 and parameter.upper < math.inf:
            center = math.log(parameter.upper / UPPER_BOUND_RATIO)
            equations.add_equation({parameter.symbol: 1}, {None: center}, WEAK_WEIGHT)
    if correlation_symbols := find_correlation_symbols(model):
        # The geometric mean of the shortest and the longest lag.
        log_tau = float(np.log(build_series_layout(model, dataset).lag_range).mean())
        for tau in correlation_symbols & {entry.tau for entry in get_correlations(model).values()}:
            equations.add_equation({tau: 1}, {None: log_tau})
    solution = equations.solve_robustly()
    rows = [solution.get(Symbol(strip_label(parameter.name)), (0, 0)) for parameter in parameters]
    return np.array(rows).reshape(-1, 2)


def _measure_magnitude(values: Floats) -> LogMagnitude | None:
    """Return the 60th percentile of the finite nonzero magnitudes, or None if there are none."""
    magnitudes = np.sort(np.abs(values[np.isfinite(values) & (values != 0)]))
    return {None: math.log(magnitudes[len(magnitudes) * 3 // 5])} if len(magnitudes) else None


def _combine_linearly(*terms: tuple[float, LogMagnitude]) -> LogMagnitude:
    total: LogMagnitude = {}
    for weight, magnitude in terms:
        for key, coefficient in magnitude.items():
            total[key] = total.get(key, 0) + weight * coefficient
    return total


class _ScaleEquations:
    """The linear system. A magnitude of None belongs to a formula that is identically 0."""

    def __init__(self, model: Model, dataset: Dataset) -> None:
        self._equations: list[_ScaleEquation] = []
        self._magnitudes: dict[Expr, LogMagnitude | None] = {}
        self._columns = select_data_columns(model, dataset)
        schedules = dataset.schedules
        for table in (dataset.columns, *(schedule.columns for schedule in schedules.values())):
            for column in model.columns:
                if column.name in table:
                    self._magnitudes[column] = _measure_magnitude(table[column.name])
        self._magnitudes[TIME] = _measure_magnitude(dataset.time) or {}
        for symbol, model_input in model.inputs.items():
            if model_input.formula is None:
                values = schedules[model_input.schedule].columns[model_input.column]
                self._magnitudes[symbol] = _measure_magnitude(values)

        start = to_float(model.start) if model.start.is_number else dataset.time.min()
        time_scale = (_measure_magnitude((dataset.time - start) / 2) or {}) | {LOG_SPEEDUP: -1}
        self._add_dynamics(model, time_scale)
        for name, observable in model.observables.items():
            self._add_observable(observable, dataset.value[dataset.observable == name])

    def add_equation(
        self,
        left: LogMagnitude | None,
        right: LogMagnitude | None,
        weight: float = 1,
        *,
        is_lower_bound: bool = False,
    ) -> None:
        """Add left ≈ right. With `is_lower_bound`, `left` may be far larger but not far smaller."""
        if left is not None and right is not None:
            residual = _combine_linearly((1, left), (-1, right))
            self._equations.append(_ScaleEquation(residual, weight, is_lower_bound))

    def _add_dynamics(self, model: Model, time_scale: LogMagnitude) -> None:
        infer = self._infer_magnitude
        for state, rate in model.odes.items():
            rate_scale = _combine_linearly((1, {state: 1}), (-1, time_scale))
            for term in sympy.Add.make_args(rate):
                self.add_equation(infer(term), rate_scale, BALANCE_WEIGHT)

        assignments = list(model.initial.items())
        assignments += [(symbol, unknown.upper) for symbol, unknown in model.unknowns.items()]
        for symbol, model_input in model.inputs.items():
            if model_input.formula:
                assignments.append((symbol, model_input.formula))
        for symbol, lookup in model.lookups.items():
            assignments += [(symbol, value) for value in lookup.values.values()]
        for event in model.events.values():
            assignments += [*event.add.items(), *event.set.items()]
            if event.when is not None:
                infer(event.when)  # a threshold has the magnitude of the state that crosses it
            for time in (event.at, event.over, event.every):
                if time is not None:
                    self.add_equation(infer(time), time_scale, EVENT_TIME_WEIGHT)
        for symbol, value in dict.fromkeys(assignments):
            self.add_equation(infer(symbol), infer(value), BALANCE_WEIGHT)
        for unknown in model.unknowns.values():
            infer(unknown.residual)

    def _add_observable(self, observable: Observable, measurements: Floats) -> None:
        infer, family = self._infer_magnitude, observable.noise.family
        data_scale = _measure_magnitude(measurements)
        probability: LogMagnitude = {None: LOG_PROBABILITY}
        mean_scale = probability if family.has_trials else data_scale
        self.add_equation(infer(observable.formula), mean_scale, OBSERVABLE_WEIGHT)
        if family.is_discrete and not family.has_fixed_variance:
            self.add_equation(infer(observable.noise.scale), {None: LOG_DISPERSION})
        elif data_scale and not family.is_discrete:
            link_scale = {} if family.has_log_link else data_scale
            noise_scale = _combine_linearly((1, link_scale), (1, {None: LOG_RELATIVE_NOISE}))
            self.add_equation(infer(observable.noise.scale), noise_scale)

    def _infer_magnitude(self, formula: Expr) -> LogMagnitude | None:
        """Return the magnitude of `formula`. On first use, add the equations that it implies."""
        if formula not in self._magnitudes:
            if formula.is_Add and (merged := self._merge_data_terms(formula)) is not None:
                self._magnitudes[formula] = self._infer_magnitude(merged)
            else:
                arguments = [self._infer_magnitude(arg) for arg in formula.args]
                self._magnitudes[formula] = self._propagate_magnitudes(formula, arguments)
        return self._magnitudes[formula]

    def _merge_data_terms(self, total: Expr) -> Expr | None:
        """Replace the terms of the data and a constant, as in `t - 2011 - c`, by one symbol.

        Its magnitude is measured, because it can be far below that of either term.
        """
        constant, _ = total.as_coeff_Add()
        if not constant:
            return None
        data_terms = [
            term
            for term in total.args
            if (symbols := find_symbols(term))
            and all(symbol.name in self._columns for symbol in symbols)
            and not term.has(At)
        ]
        if not data_terms:
            return None
        difference = sympy.Add(constant, *data_terms)
        symbol = Symbol(f"(difference {len(self._magnitudes)})")
        self._magnitudes[symbol] = _measure_magnitude(evaluate_formula(difference, self._columns))
        return total - difference + symbol

    def _propagate_magnitudes(
        self, formula: Expr, arguments: list[LogMagnitude | None]
    ) -> LogMagnitude | None:
        nonzero = [magnitude for magnitude in arguments if magnitude is not None]
        if formula.is_Symbol:
            return {formula: 1}
        if not arguments:
            value = abs(to_float(formula))
            return {None: math.log(value)} if 0 < value < math.inf else None
        if formula.is_Mul:
            if None in arguments:
                return None
            return _combine_linearly(*((1, factor) for factor in nonzero))
        if formula.is_Pow:
            if formula.exp.is_number:
                exponent = to_float(formula.exp)
            else:
                self.add_equation(arguments[1], {})
                exponent = -1 if formula.exp.could_extract_minus_sign() else 1
            return None if arguments[0] is None else _combine_linearly((exponent, arguments[0]))
        if isinstance(formula, At | sympy.Abs):
            return arguments[0]
        if isinstance(formula, If):
            branches = [magnitude for magnitude in arguments[1:] if magnitude is not None]
            return self._equate_magnitudes(branches)
        if formula.is_Add and nonzero:
            return self._bound_sum(formula, nonzero)
        if isinstance(formula, Minimum | Maximum):
            return self._equate_magnitudes(nonzero)

        if isinstance(formula, Mod):  # the dividend spans a few periods
            self.add_equation(arguments[0], arguments[1], WEAK_WEIGHT)
            return arguments[1]
        if isinstance(formula, Floor | Ceil):
            self.add_equation(arguments[0], {}, WEAK_WEIGHT, is_lower_bound=True)
            return arguments[0]

        # Comparisons and transcendental functions have a magnitude of 1.
        if isinstance(formula, Less | LessEqual | Equal):
            self._equate_magnitudes(nonzero)
        elif isinstance(formula, sympy.sin | sympy.cos):
            self.add_equation(arguments[0], {None: LOG_PHASE})
        elif len(arguments) == 1:
            weight = WEAK_WEIGHT if isinstance(formula, _LOGARITHMIC_FUNCTIONS) else 1
            self.add_equation(arguments[0], {}, weight)
        return {}

    def _bound_sum(self, formula: Expr, terms: list[LogMagnitude]) -> LogMagnitude:
        """A sum of terms of one sign is at least each term. A difference is at most its terms."""
        total: LogMagnitude = {Symbol(f"(sum {len(self._magnitudes)})"): 1}
        if len({term.could_extract_minus_sign() for term in formula.args}) == 1:
            for term in terms:
                self.add_equation(total, term, BALANCE_WEIGHT, is_lower_bound=True)
        else:
            mean = self._equate_magnitudes(terms)
            self.add_equation(mean, total, BALANCE_WEIGHT, is_lower_bound=True)
        return total

    def _equate_magnitudes(self, magnitudes: list[LogMagnitude]) -> LogMagnitude | None:
        """Equate each of `magnitudes` to their mean, and return the mean."""
        mean = _combine_linearly(*((1 / len(magnitudes), magnitude) for magnitude in magnitudes))
        for magnitude in magnitudes:
            self.add_equation(magnitude, mean, BALANCE_WEIGHT)
        return mean if magnitudes else None

    def solve_robustly(self) -> dict[Symbol, list[float]]:
        """Return each symbol's log magnitude and its derivative with respect to `LOG_SPEEDUP`."""
        if not self._equations:
            return {}
        rows, weights, is_lower_bound = zip(*self._equations, strict=True)
        keys = dict.fromkeys(key for row in rows for key in row)
        symbols = [key for key in keys if key is not None and key != LOG_SPEEDUP]
        # The last two columns are the right-hand sides.
        column_indices = {key: i for i, key in enumerate([*symbols, None, LOG_SPEEDUP])}
        entries = [value for row in rows for value in row.values()]
        columns = [column_indices[key] for row in rows for key in row]
        offsets = np.cumsum([0, *map(len, rows)])
        matrix = csr_array((entries, columns, offsets), (len(rows), len(column_indices)), float)
        ridge, solve = RIDGE_PENALTY * eye_array(len(symbols)), spsolve
        if len(symbols) <= MAX_DENSE_SYMBOLS:
            matrix, ridge, solve = matrix.toarray(), ridge.toarray(), np.linalg.solve

        robust_weights = np.ones(len(rows))
        for _ in range(REWEIGHTING_ITERATIONS):
            normal_matrix = matrix.T * (robust_weights * np.square(weights)) @ matrix
            right_sides = normal_matrix[:-2, -2:] @ -np.eye(2)  # a dense array in either case
            solution = solve(normal_matrix[:-2, :-2] + ridge, right_sides)
            residuals = matrix[:, :-1] @ np.append(solution[:, 0], 1)
            # An exceeded lower bound is no violation, so it loses weight twice as fast.
            residuals = np.where(is_lower_bound, 2 * residuals.clip(0), residuals)
            robust_weights = 1 / (1 + (residuals / CAUCHY_SCALE) ** 2)
        solution = solution.clip(-MAX_LOG_MAGNITUDE, MAX_LOG_MAGNITUDE)
        return dict(zip(symbols, solution.tolist(), strict=True))
