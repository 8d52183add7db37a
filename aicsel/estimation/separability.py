"""Finds the parameters that need no search: linear coefficients, and sigmas that multiply."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import sympy
from sympy import Expr, Symbol

from aicsel.core.correlation import SeriesLayout, assign_group_indices
from aicsel.core.dataset import Integers
from aicsel.core.formula import At, If, find_symbols
from aicsel.core.model import Model
from aicsel.core.parameters import find_dependencies, find_dynamic_symbols
from aicsel.estimation.variable_projection import (
    CoefficientSolver,
    SharedBasisSolver,
    SigmaSolver,
    SparseCoefficientSolver,
)
from aicsel.likelihood.correlated import CorrelatedLikelihood
from aicsel.likelihood.protocols import Likelihood
from aicsel.simulation.readout import Readout
from aicsel.simulation.simulator import Simulator
from aicsel.simulation.slots import Rows

ZERO, ONE = sympy.S.Zero, sympy.S.One
# Residuals below this fraction of the data are integration error, or round-off.
ODE_RESOLUTION, ALGEBRAIC_RESOLUTION = 1e-8, 1e-13

# Maps each linear symbol, or its logarithm, to its basis, and 1 to the remaining term.
type LinearTerms = dict[Expr, Expr]


@dataclass(frozen=True, kw_only=True, eq=False)
class Separation:
    """location = offset + Σ coefficient × basis, and scale = sigma × scale factor."""

    # Only their design is used, so datasets that differ in their values can share a separation.
    simulator: Simulator
    likelihood: Likelihood
    formulas: Mapping[str, list[Expr]]  # by observable: offset, scale factor, then the bases
    coefficient_solver: CoefficientSolver
    sigma_solver: SigmaSolver
    searched_indices: Integers  # of the parameters that are neither coefficients nor sigmas
    has_single_sigma: bool  # one estimated sigma applies to every measurement
    has_variable_scale: bool  # the scale factor depends on parameters or states
    resolution: float  # the relative error of the formulas
    # (blocks, measurements): see `SharedBasisSolver`. None unless several blocks share their bases.
    shared_rows: Integers | None

    @cached_property
    def row_sources(self) -> Integers | None:
        """For each measurement, its row of the readout. None if each has its own."""
        rows = self.shared_rows
        return None if rows is None else np.argsort(rows, axis=None) % rows.shape[1]

    @cached_property
    def without_coefficients(self) -> Separation:
        """The separation in which only the sigmas are solved for."""
        return separate_parameters(self.simulator, self.likelihood, solve_coefficients=False)

    @cached_property
    def readout(self) -> Readout:
        """Compiled on first use, because only a search needs it."""
        rows = None if self.shared_rows is None else self.shared_rows[0]
        return self.simulator.compile_readout(self.formulas, self.searched_indices.tolist(), rows)


def separate_parameters(
    simulator: Simulator,
    likelihood: Likelihood,
    *,
    solve_coefficients: bool = True,
    searched_symbols: Collection[Symbol] = (),
) -> Separation:
    """Parameters that `searched_symbols` refer to are never solved for."""
    return _Separator(simulator, likelihood, searched_symbols).build_separation(solve_coefficients)


class _Separator:
    def __init__(
        self, simulator: Simulator, likelihood: Likelihood, searched_symbols: Collection[Symbol]
    ) -> None:
        self._simulator, self._likelihood = simulator, likelihood
        self._model = model = simulator.model
        self._value_table = simulator.copy_value_table()
        self._parameter_count = len(simulator.parameters)
        self._rows = {
            name: np.flatnonzero(simulator.dataset.observable == name)
            for name in simulator.formulas
        }
        self._mean_symbols = {
            name: find_symbols(model.observables[name].formula) for name in self._rows
        }
        self._scale_symbols = {
            name: find_symbols(model.observables[name].noise.scale) for name in self._rows
        }
        # By symbol, the observables whose mean or scale uses it.
        self._mean_users, self._scale_users = map(
            _invert_mapping, (self._mean_symbols, self._scale_symbols)
        )
        # The parameters that a symbol can refer to: itself, or the values of a lookup.
        self._referents = {parameter.symbol: {parameter.symbol} for parameter in model.parameters}
        for symbol, lookup in model.lookups.items():
            self._referents[symbol] = find_symbols(*lookup.values.values())
        self._referrers = _invert_mapping(self._referents)
        self._non_negative_symbols = {
            parameter.symbol for parameter in model.parameters if parameter.lower >= 0
        }
        self._excluded_symbols = {
            *searched_symbols,
            *find_dynamic_symbols(model),
            *find_dependencies(model, *model.unknowns, *model.inputs),
        }
        self._used_symbols = self._excluded_symbols.union(
            *self._mean_symbols.values(), *self._scale_symbols.values()
        )
        for name, rows in self._rows.items():
            if not likelihood.is_gaussian[rows].all():
                self._excluded_symbols |= self._mean_symbols[name] | self._scale_symbols[name]
        if isinstance(likelihood, CorrelatedLikelihood):
            self._excluded_symbols |= self._find_varying_symbols(likelihood.layout)

    def _find_varying_symbols(self, layout: SeriesLayout) -> set[Symbol]:
        """Return the symbols that change their referent within a series, which whitening mixes."""
        varying = set()
        for symbol in (self._used_symbols - self._excluded_symbols) & self._referents.keys():
            users = {
                name: {symbol} & (self._mean_symbols[name] | self._scale_symbols[name])
                for name in self._rows
            }
            if not layout.is_constant_in_series(self._locate_symbols(users, 0, min_count=1)[0]):
                varying.add(symbol)
        return varying

    def build_separation(self, solve_coefficients: bool) -> Separation:
        sigmas = self._select_symbols(self._is_sigma)
        sigma_slots = self._locate_symbols(
            {name: sigmas & symbols for name, symbols in self._scale_symbols.items()},
            default=1,
            min_count=1,
        )[0]

        coefficients: set[Symbol] = set()
        if solve_coefficients:
            coefficients = self._select_symbols(partial(self._is_coefficient, sigma_slots))
        terms = {name: self._split_location(name, coefficients) or {} for name in self._rows}
        keys = {name: sorted(set(terms[name]) - {ONE}, key=str) for name in self._rows}
        coefficient_slots = self._locate_symbols(
            {name: [_strip_logarithm(key) for key in keys[name]] for name in self._rows}, default=0
        )

        is_log_slot = np.zeros(coefficient_slots.shape, dtype=bool)
        formulas = {}
        for name, rows in self._rows.items():
            scale = self._model.observables[name].noise.scale
            scale_factor = scale.xreplace(dict.fromkeys(sigmas, ONE))
            bases = [terms[name][key] for key in keys[name]]
            bases += [ZERO] * (len(coefficient_slots) - len(bases))
            formulas[name] = [terms[name].get(ONE, ZERO), scale_factor, *bases]
            for basis_index, key in enumerate(keys[name]):
                is_log_slot[basis_index, rows] = not key.is_Symbol

        slot_values, count = np.array(self._value_table.entries), self._parameter_count
        sigma_solver = SigmaSolver(sigma_slots, slot_values, count)
        resolution = ODE_RESOLUTION if self._model.odes else ALGEBRAIC_RESOLUTION
        shared_rows = self._find_shared_rows(coefficient_slots, formulas, sigma_solver)
        coefficient_solver = (
            SparseCoefficientSolver(coefficient_slots, is_log_slot, slot_values, count, resolution)
            if shared_rows is None
            else SharedBasisSolver(coefficient_slots, is_log_slot, shared_rows, count, resolution)
        )
        solved_indices = [*sigma_solver.indices, *coefficient_solver.indices]
        scale_factors = [outputs[1] for outputs in formulas.values()]
        return Separation(
            simulator=self._simulator,
            likelihood=self._likelihood,
            formulas=formulas,
            coefficient_solver=coefficient_solver,
            sigma_solver=sigma_solver,
            searched_indices=np.setdiff1d(np.arange(count), solved_indices).astype(int),
            has_single_sigma=sigma_solver.measurement_counts.tolist() == [len(sigma_slots)],
            has_variable_scale=_depends_on_parameters(self._model, scale_factors),
            resolution=resolution,
            shared_rows=shared_rows if shared_rows is not None and len(shared_rows) > 1 else None,
        )

    def _find_shared_rows(
        self, slots: Integers, formulas: Mapping[str, list[Expr]], sigma_solver: SigmaSolver
    ) -> Integers | None:
        """Return the measurements by block, if the blocks differ only in their coefficients."""
        if not slots.size or slots.max() >= self._parameter_count:
            return None
        block_indices = assign_group_indices(*slots)
        sizes = np.bincount(block_indices)
        if np.ptp(sizes) or len(np.unique(slots)) != len(sizes) * len(slots):
            return None
        if len(sizes) == 1:
            return np.arange(sizes[0])[None]
        classes = assign_group_indices(
            self._simulator.classify_rows(formulas), sigma_solver.known_sigmas
        )
        rows = np.lexsort((classes, block_indices)).reshape(len(sizes), -1)
        if (classes[rows] != classes[rows[0]]).any():
            return None
        if isinstance(self._likelihood, CorrelatedLikelihood):
            factor, *other_factors = {outputs[1] for outputs in formulas.values()}
            has_uniform_scale = factor.is_number and not other_factors
            if not (has_uniform_scale and self._is_whitening_shared(self._likelihood, rows)):
                return None
        return rows

    def _is_whitening_shared(self, likelihood: CorrelatedLikelihood, rows: Integers) -> bool:
        """Whether each block of `rows` is whitened apart, and as the first one alone would be."""
        if len(likelihood.parameter_indices):
            return False
        first = CorrelatedLikelihood(self._model, self._simulator.dataset.take_rows(rows[0]), ())
        by_block = np.random.default_rng(0).normal(size=rows.shape)
        errors = by_block.take(np.argsort(rows, axis=None))
        expected = first.whitening.whiten_errors(by_block)
        return np.allclose(likelihood.whitening.whiten_errors(errors)[rows], expected, 0, 1e-12)

    def _select_symbols(self, can_add: Callable[[Symbol, set[Symbol]], bool]) -> set[Symbol]:
        """Greedily select compatible symbols whose parameters have no other use."""
        eligible = self._used_symbols - self._excluded_symbols
        candidates = [
            symbol for symbol in self._referents if symbol in eligible and self._referents[symbol]
        ]
        # Symbols that refer to many parameters go first, because they save the most.
        scalars = {parameter.symbol for parameter in self._model.parameters if not parameter.per}
        candidates.sort(key=lambda symbol: symbol in scalars)
        while True:
            selected: set[Symbol] = set()
            for symbol in candidates:
                if can_add(symbol, selected):
                    selected.add(symbol)
            used_elsewhere = set().union(
                *(self._referents.get(symbol, ()) for symbol in self._used_symbols - selected)
            )
            conflicts = {symbol for symbol in selected if self._referents[symbol] & used_elsewhere}
            if not conflicts:
                return selected
            candidates = [symbol for symbol in candidates if symbol not in conflicts]

    def _is_sigma(self, symbol: Symbol, selected: set[Symbol]) -> bool:
        """Whether `symbol` occurs only as a factor of scales that have no other sigma."""
        if self._mean_users[symbol]:
            return False
        for name in self._scale_users[symbol]:
            terms = _split_linear_terms(self._model.observables[name].noise.scale, [symbol])
            if not selected.isdisjoint(self._scale_symbols[name]) or set(terms or ()) != {symbol}:
                return False
        return True

    def _is_coefficient(self, sigma_slots: Integers, symbol: Symbol, selected: set[Symbol]) -> bool:
        """Whether the locations are linear in `symbol` and `selected` jointly."""
        if self._scale_users[symbol]:
            return False
        # Symbols that share a parameter must all enter as the value, or all as its logarithm.
        aliases = {
            other
            for parameter in self._referents[symbol]
            for other in self._referrers[parameter]
            if other == symbol or other in selected
        }
        count = self._parameter_count
        entry_forms, pair_codes = set(), set()
        for name in {name for alias in aliases for name in self._mean_users[alias]}:
            rows, symbols = self._rows[name], self._mean_symbols[name]
            terms = self._split_location(name, (symbols & selected) | {symbol})
            if terms is None:
                return False
            entry_forms |= {key.is_Symbol for key in terms if _strip_logarithm(key) in aliases}
            sigma_indices = sigma_slots[rows].clip(max=count)  # `count` for any known sigma
            for alias in aliases & symbols:
                slots = self._value_table.locate_slots([alias], Rows(rows))[:, 0]
                pair_codes |= set(np.unique(slots * (count + 1) + sigma_indices).tolist())
        # A coefficient must be paired with one sigma, or its weights would depend on the solution.
        paired_slots = [code // (count + 1) for code in pair_codes]
        paired_indices = [slot for slot in paired_slots if slot < count]
        return len(entry_forms) == 1 and len(paired_indices) == len(set(paired_indices))

    def _split_location(self, name: str, symbols: set[Symbol]) -> LinearTerms | None:
        """Split observable `name`, on its link scale, into terms that are linear in `symbols`."""
        observable = self._model.observables[name]
        if not observable.noise.family.has_log_link:
            return _split_linear_terms(observable.formula, symbols)
        # log(a * exp(b) * c) = log(a) + b + log(c)
        factors = sympy.Mul.make_args(observable.formula)
        multipliers = [
            factor
            for factor in factors
            if factor in symbols and self._referents[factor] <= self._non_negative_symbols
        ]
        exponentials = [factor for factor in factors if isinstance(factor, sympy.exp)]
        remainder = sympy.Mul(
            *(factor for factor in factors if factor not in (*multipliers, *exponentials))
        )
        logarithm = sympy.Add(
            sympy.log(remainder, evaluate=remainder == 1),
            *(exponential.args[0] for exponential in exponentials),
        )
        terms = _split_linear_terms(logarithm, symbols)
        if terms is None:
            return None
        return terms | {sympy.log(multiplier): ONE for multiplier in multipliers}

    def _locate_symbols(
        self, symbols: Mapping[str, Collection[Symbol]], default: float, min_count: int = 0
    ) -> Integers:
        """Return the slots of each observable's `symbols`, padded with the constant `default`.

        Shape: (the most symbols of any observable, measurements).
        """
        shape = max(min_count, *map(len, symbols.values())), len(self._simulator.dataset)
        slots = np.full(shape, self._value_table.add_constants([default])[0])
        for name, rows in self._rows.items():
            located = self._value_table.locate_slots(list(symbols[name]), Rows(rows))
            slots[: len(symbols[name]), rows] = located.T
        return slots


def _invert_mapping[K](mapping: Mapping[K, set[Symbol]]) -> defaultdict[Symbol, list[K]]:
    inverse = defaultdict(list)
    for key, symbols in mapping.items():
        for symbol in symbols:
            inverse[symbol].append(key)
    return inverse


def _depends_on_parameters(model: Model, formulas: Collection[Expr]) -> bool:
    variable_lookups = [
        symbol
        for symbol, lookup in model.lookups.items()
        if find_dependencies(model, *lookup.values.values())
    ]
    parameters = [parameter.symbol for parameter in model.parameters]
    variables = [*parameters, *model.odes, *model.discrete_states, *variable_lookups]
    return not find_dependencies(model, *formulas).isdisjoint(variables)


def _strip_logarithm(key: Expr) -> Expr:
    return key.args[0] if key.args else key


def _split_linear_terms(formula: Expr, symbols: Collection[Symbol]) -> LinearTerms | None:
    """Return None if `formula` is not jointly linear in `symbols`."""
    if formula in symbols:
        return {formula: ONE}
    dependent = [arg for arg in formula.args if not find_symbols(arg).isdisjoint(symbols)]
    if not dependent:
        return {ONE: formula}
    # `formula` is `combine(*operands)`, and `combine` is linear.
    if formula.is_Mul and len(dependent) == 1:
        cofactor = sympy.Mul(*(arg for arg in formula.args if arg not in dependent))
        operands, combine = dependent, cofactor.__mul__
    elif formula.is_Add:
        operands, combine = list(formula.args), sympy.Add
    elif isinstance(formula, If) and formula.args[0] not in dependent:
        operands, combine = list(formula.args[1:]), partial(If, formula.args[0])
    elif isinstance(formula, At) and formula.args[1] not in dependent:
        operands, combine = dependent, lambda operand: At(operand, formula.args[1])
    else:
        return None
    operand_terms = []
    for operand in operands:
        if (terms := _split_linear_terms(operand, symbols)) is None:
            return None
        operand_terms.append(terms)
    keys = dict.fromkeys(key for terms in operand_terms for key in terms)
    return {key: combine(*(terms.get(key, ZERO) for terms in operand_terms)) for key in keys}
