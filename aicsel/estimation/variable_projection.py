"""Closed-form optima of linear coefficients and of sigmas, given the other parameters.

Variable projection is due to Golub and Pereyra (1973, SIAM J. Numer. Anal. 10); the Jacobian is
the approximation of Kaufman (1975, BIT 15), which leaves the gradient exact.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from aicsel.core.dataset import Floats, Integers
from aicsel.estimation.bounded_least_squares import (
    Bounds,
    Solution,
    solve_by_factoring,
    solve_normal_equations,
)

# A relative singular value below this multiple of the bases' relative error is zero.
SINGULAR_VALUE_MARGIN = 10
_ZERO = np.zeros(1)


class SolvedParameters:
    """The parameters that measurements refer to through `slots`.

    A slot below `parameter_count` is a parameter, and any other a constant in `slot_values`.
    """

    def __init__(self, slots: Integers, parameter_count: int) -> None:
        self.indices = np.unique(slots[slots < parameter_count])
        self.count = len(self.indices)
        # The position of each slot in `indices`, or `count` for a constant.
        self._positions = np.searchsorted(self.indices, slots)

    def select_bounds(self, lower: Floats, upper: Floats) -> Bounds:
        """Return the bounds of these parameters, given those of all the parameters."""
        return lower[self.indices], upper[self.indices]

    def _sum_by_parameter(self, terms: Floats) -> Floats:
        sums = np.bincount(self._positions.ravel(), terms.ravel(), self.count + 1)
        return sums[:-1]


class SigmaSolver(SolvedParameters):
    """Sigmas that multiply the noise scale. `slots` has shape (measurements,)."""

    def __init__(self, slots: Integers, slot_values: Floats, parameter_count: int) -> None:
        super().__init__(slots, parameter_count)
        self.measurement_counts = self._sum_by_parameter(np.ones(len(slots)))
        self.is_estimated = slots < parameter_count
        self.known_sigmas = np.where(self.is_estimated, 1, slot_values[slots])  # 1 where estimated
        self._padding = np.ones(1)

    def compute_means(self, terms: Floats) -> Floats:
        """Return the mean over each sigma's measurements."""
        return self._sum_by_parameter(terms) / self.measurement_counts

    def compute_rms(self, residuals: Floats) -> Floats:
        return np.sqrt(self.compute_means(residuals * residuals))

    def solve_sigmas(self, residuals: Floats, min_sigmas: Floats, bounds: Bounds) -> Floats:
        """Return maximum-likelihood sigmas, from `residuals` weighted by the remaining scale."""
        lower, upper = bounds
        sigmas = np.maximum(self.compute_rms(residuals), min_sigmas)
        return np.minimum(np.maximum(sigmas, lower), upper)

    def expand_sigmas(self, sigmas: Floats) -> Floats:
        """Return each measurement's estimated sigma, or 1 if it has none."""
        return np.concatenate([sigmas, self._padding])[self._positions]

    def remove_means(self, terms: Floats, is_selected: np.ndarray) -> Floats:
        """Subtract from each row of `terms` its mean over each selected sigma's measurements."""
        bin_count = self.count + 1
        bins = self._positions + bin_count * np.arange(len(terms))[:, None]
        sums = np.bincount(bins.ravel(), terms.ravel(), bin_count * len(terms))
        factors = np.append(is_selected / self.measurement_counts, 0)
        return terms - (sums.reshape(-1, bin_count) * factors).take(bins)


class Projection(NamedTuple):
    """The solution of one weighted linear least-squares problem."""

    solution: Solution  # by block; logarithms where `CoefficientSolver.is_logarithm`
    multipliers: Floats  # the coefficient of each basis, known or solved, along axis 0
    weighted_bases: Floats
    location: Floats  # (measurements,): Σ coefficient × basis


class CoefficientSolver(SolvedParameters, ABC):
    """Coefficients that enter the location linearly. `slots` has shape (bases, measurements).

    Coefficients that share no measurement, directly or through others, are in separate blocks.
    """

    # (blocks, coefficients): positions in `indices`, padded with `count`.
    _members: Integers

    def __init__(
        self, slots: Integers, is_log_slot: np.ndarray, parameter_count: int, resolution: float
    ) -> None:
        """`resolution` is the relative error of the bases."""
        super().__init__(slots, parameter_count)
        self._min_singular_value = SINGULAR_VALUE_MARGIN * resolution
        self.basis_count = len(slots)
        self.is_logarithm = np.isin(self.indices, slots[is_log_slot])

    def select_bounds(self, lower: Floats, upper: Floats) -> Bounds:
        """Return them by block. Padding is fixed at 0."""
        lower, upper = super().select_bounds(lower, upper)
        with np.errstate(divide="ignore"):
            for bound in (lower, upper):
                np.log(bound, out=bound, where=self.is_logarithm)
        return np.append(lower, 0)[self._members], np.append(upper, 0)[self._members]

    def get_values(self, projection: Projection) -> Floats:
        """Return the values of the parameters at `indices`."""
        padded = np.empty(self.count + 1)
        padded[self._members] = projection.solution.variables
        return np.exp(padded[:-1], out=padded[:-1], where=self.is_logarithm)

    @abstractmethod
    def solve_coefficients(
        self, target: Floats, bases: Floats, weights: Floats, bounds: Bounds
    ) -> Projection:
        """Minimize |weights * (target - Σ coefficient * basis)| within `bounds`."""

    @abstractmethod
    def sum_differences(
        self, projection: Projection, offset: Floats, bases: Sequence[Floats]
    ) -> Floats:
        """Return the differences of the locations, given those of the offset and of each basis.

        Each has one row per parameter. The result is the argument of `project_jacobian`.
        """

    @abstractmethod
    def project_jacobian(self, jacobian: Floats, projection: Projection, weights: Floats) -> Floats:
        """Remove the span of the free bases from each row of a Jacobian of the locations."""


class SparseCoefficientSolver(CoefficientSolver):
    """For any pattern of coefficients. It sums the normal equations over the nonzero terms."""

    def __init__(
        self,
        slots: Integers,
        is_log_slot: np.ndarray,
        slot_values: Floats,
        parameter_count: int,
        resolution: float,
    ) -> None:
        super().__init__(slots, is_log_slot, parameter_count, resolution)
        constants = slot_values[slots]  # NaN for a parameter
        with np.errstate(all="ignore"):
            self._known_multipliers = np.nan_to_num(
                np.where(is_log_slot, np.log(constants), constants)
            )
        positions, count = self._positions, self.count
        is_solved = positions < count
        block_indices = np.arange(count)
        if self.basis_count > 1:
            anchors = np.broadcast_to(positions.min(axis=0), positions.shape)
            edges = positions[is_solved], anchors[is_solved]
            graph = coo_array((np.ones(len(edges[0])), edges), shape=(count, count))
            block_indices = connected_components(graph, directed=False)[1].astype(np.int64)
            sizes = np.bincount(block_indices)
            if len(sizes) * sizes.max(initial=0) ** 2 > count**2:  # the padding would cost more
                block_indices[:] = 0
        self._members, cells = _arrange_groups(block_indices, int(block_indices.max(initial=0)) + 1)
        size, cell_count = self._members.shape[1], self._members.size
        # Flat indices into the arrays by block. A constant has the index after the last.
        self._cells = np.append(cells, cell_count)[positions]
        pair_indices = self._cells[:, None] * size + self._cells % max(size, 1)
        is_pair_solved = is_solved[:, None] & is_solved
        self._pair_indices = np.where(is_pair_solved, pair_indices, cell_count * size).ravel()
        self._padding_matrix = (self._members == count)[:, None] * np.eye(size)

    @cached_property
    def _row_layout(self) -> tuple[Integers, Integers]:
        """The measurements by block, and their flat indices. The last block has no coefficient."""
        block_count, size = self._members.shape
        return _arrange_groups(self._cells.min(axis=0) // size, block_count + 1)

    def solve_coefficients(
        self, target: Floats, bases: Floats, weights: Floats, bounds: Bounds
    ) -> Projection:
        weighted_bases = bases * weights
        weighted_target = (target - (self._known_multipliers * bases).sum(axis=0)) * weights
        right_side = _sum_by_index(
            self._cells, weighted_bases * weighted_target, self._members.shape
        )
        products = weighted_bases[:, None] * weighted_bases
        matrix = _sum_by_index(self._pair_indices, products, self._padding_matrix.shape)
        solution = solve_normal_equations(matrix + self._padding_matrix, right_side, bounds)
        if solution is None:
            rows, flat_indices = self._row_layout
            row_count = rows.shape[1]
            design_indices = self._cells * row_count + flat_indices % row_count
            design = _sum_by_index(design_indices, weighted_bases, (*right_side.shape, row_count))
            targets = np.append(weighted_target, 0)[rows[:-1]]
            solution = solve_by_factoring(design, targets, bounds, self._min_singular_value)
        multipliers = np.concatenate([solution.variables.ravel(), _ZERO]).take(self._cells)
        multipliers += self._known_multipliers
        return Projection(solution, multipliers, weighted_bases, (multipliers * bases).sum(axis=0))

    def sum_differences(
        self, projection: Projection, offset: Floats, bases: Sequence[Floats]
    ) -> Floats:
        for multipliers, basis in zip(projection.multipliers, bases, strict=True):
            offset += multipliers * basis
        return offset

    def project_jacobian(self, jacobian: Floats, projection: Projection, weights: Floats) -> Floats:
        (_, inverse, orthonormal), weighted_bases = projection.solution, projection.weighted_bases
        weighted, count = jacobian * weights, len(jacobian)
        if orthonormal is not None:
            rows, flat_indices = self._row_layout
            by_block = np.pad(weighted, ((0, 0), (0, 1))).take(rows, axis=1)
            components = np.matvec(inverse, np.matvec(orthonormal, by_block[:, :-1]))
            by_block[:, :-1] -= np.vecmat(components, orthonormal)
            return by_block.reshape(count, -1).take(flat_indices, axis=1) / weights
        size = self._members.size + 1
        flat_indices = np.arange(count)[:, None, None] * size + self._cells
        padded = _sum_by_index(flat_indices, weighted[:, None] * weighted_bases, (count, size))
        right_sides = padded[:, :-1].reshape(count, *self._members.shape)
        if self.basis_count == 1:  # faster than products of 1 × 1 matrices
            right_sides *= inverse[..., 0]
        else:
            right_sides[:] = (right_sides.swapaxes(0, 1) @ inverse).swapaxes(0, 1)
        padded[:, -1] = 0
        return jacobian - (padded.take(flat_indices) * weighted_bases).sum(axis=1) / weights


class SharedBasisSolver(CoefficientSolver):
    """For blocks that all have the same bases and weights, as the wavelengths of spectra do.

    `rows` has the measurements of each block, in corresponding order. The bases, and their
    differences, are given only for `rows[0]`. A model without `per` is the case of one block.
    """

    def __init__(
        self,
        slots: Integers,
        is_log_slot: np.ndarray,
        rows: Integers,
        parameter_count: int,
        resolution: float,
    ) -> None:
        first_rows = rows[:, 0]
        super().__init__(
            slots[:, first_rows], is_log_slot[:, first_rows], parameter_count, resolution
        )
        self._members, self._rows = self._positions.T, rows
        self._flat_indices = np.argsort(rows, axis=None) if len(rows) > 1 else None

    def solve_coefficients(
        self, target: Floats, bases: Floats, weights: Floats, bounds: Bounds
    ) -> Projection:
        if self._flat_indices is None:
            targets = target[None]
        else:
            targets, weights = target.take(self._rows), weights.take(self._rows[0])
        design = bases * weights
        matrix, right_side = design.dot(design.T)[None], targets.dot((design * weights).T)
        solution = solve_normal_equations(matrix, right_side, bounds) or solve_by_factoring(
            design[None], targets * weights, bounds, self._min_singular_value
        )
        location = solution.variables.dot(bases).ravel()
        if self._flat_indices is not None:
            location = location.take(self._flat_indices)
        return Projection(solution, solution.variables.T, design, location)

    def sum_differences(
        self, projection: Projection, offset: Floats, bases: Sequence[Floats]
    ) -> Floats:
        """The measurements of the result are in the order of `rows`."""
        if self._flat_indices is None:
            for multiplier, basis in zip(projection.multipliers, bases, strict=True):
                offset += multiplier * basis
            return offset
        differences = projection.solution.variables @ np.stack(bases, axis=1)
        differences += offset[:, None]
        return differences.reshape(len(offset), -1)

    def project_jacobian(self, jacobian: Floats, projection: Projection, weights: Floats) -> Floats:
        _, inverse, orthonormal = projection.solution
        bases = projection.weighted_bases if orthonormal is None else orthonormal[0]
        if self._flat_indices is None:
            jacobian -= jacobian.dot((bases * weights).T).dot(inverse[0]).dot(bases / weights)
            return jacobian
        # Two-dimensional products, with a row for each parameter and block, are the fastest.
        weights, rows = weights.take(self._rows[0]), jacobian.reshape(-1, self._rows.shape[1])
        sums = rows.dot((bases * weights).T).reshape(len(jacobian), len(self._rows), -1)
        components = np.matvec(inverse, sums).reshape(len(rows), -1)
        rows = dgemm(-1, (bases / weights).T, components.T, 1, rows.T, overwrite_c=True).T
        return rows.reshape(jacobian.shape).take(self._flat_indices, axis=1, mode="clip")


def _arrange_groups(group_indices: Integers, group_count: int) -> tuple[Integers, Integers]:
    """Return a table of each group's items, padded with the item count, and their flat indices."""
    item_count, sizes = len(group_indices), np.bincount(group_indices, minlength=group_count)
    ranks = np.argsort(np.argsort(group_indices, kind="stable"))
    flat_indices = group_indices * sizes.max() + ranks - (sizes.cumsum() - sizes)[group_indices]
    table = np.full((group_count, sizes.max()), item_count)
    table.flat[flat_indices] = np.arange(item_count)
    return table, flat_indices


def _sum_by_index(flat_indices: Integers, terms: Floats, shape: tuple[int, ...]) -> Floats:
    """Return an array of `shape`. Terms with an index beyond its size are dropped."""
    size = math.prod(shape)
    return np.bincount(flat_indices.ravel(), terms.ravel(), size)[:size].reshape(shape)
