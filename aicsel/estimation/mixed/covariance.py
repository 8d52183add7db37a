"""The covariance matrix of the effects, and search coordinates in which it is always valid."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from aicsel.core.dataset import Floats, Integers
from aicsel.core.model import Model, Parameter
from aicsel.core.random_effects import iter_correlated_pairs
from aicsel.estimation.objective import OPTIMUM_INSET, START_INSET, SearchSpace
from aicsel.estimation.transforms import DEFAULT_INSET, ParameterTransform

# A smaller pivot of a correlation matrix is round-off, and the matrix is singular.
MIN_PIVOT = 1e-14
MIN_EIGENVALUE = -1e-8  # of a correlation matrix that is valid up to round-off
# The likelihood has no slope at a standard deviation of 0, so a start is at least this fraction of
# the typical one.
MIN_START_SD_FRACTION = 0.05


class EffectCovariance:
    """Reads the last entries of parameter vectors, which may have leading axes."""

    def __init__(self, model: Model) -> None:
        names = list(model.random)
        pairs = [list(map(names.index, pair)) for pair in iter_correlated_pairs(model)]
        self._rows, self._columns = np.array(pairs, dtype=int).reshape(-1, 2).T
        self._identity = np.eye(len(names))
        self.sd_indices = np.arange(-len(names), 0) - len(pairs)
        self._correlation_indices = np.arange(-len(pairs), 0)

    def build_matrix(self, values: Floats) -> Floats:
        sds = values[..., self.sd_indices]
        return self._build_correlations(values) * sds[..., None] * sds[..., None, :]

    def build_factor(self, values: Floats) -> Floats:
        """Return L, such that L z are the effects if z is standard normal."""
        root = self._identity
        if len(self._rows):
            root = _factor_correlations(self._build_correlations(values))
        return values[..., self.sd_indices, None] * root

    def is_valid(self, values: Floats) -> bool:
        """Three correlations within [-1, 1] can contradict each other."""
        return len(self._rows) < 3 or bool(
            np.linalg.eigvalsh(self._build_correlations(values))[0] > MIN_EIGENVALUE
        )

    def _build_correlations(self, values: Floats) -> Floats:
        matrix = self._identity + np.zeros((*values.shape[:-1], 1, 1))
        correlations = values[..., self._correlation_indices]
        matrix[..., self._rows, self._columns] = correlations
        matrix[..., self._columns, self._rows] = correlations
        return matrix


def _factor_correlations(matrix: Floats) -> Floats:
    """Return a Cholesky factor. Unlike LAPACK's, it exists for a singular matrix."""
    factor = np.zeros(matrix.shape)
    for index in range(matrix.shape[-1]):
        column = matrix[..., index:, index] - np.matvec(
            factor[..., index:, :], factor[..., index, :]
        )
        pivot = column[..., :1]
        factor[..., index:, index] = (pivot > MIN_PIVOT) * column / np.sqrt(pivot.clip(MIN_PIVOT))
    return factor


class PartialCorrelationTransform(ParameterTransform):
    """Searches the partial correlations of each block, which are free within [-1, 1].

    They are those of a C-vine: Lewandowski, Kurowicka and Joe (2009), J. Multivar. Anal. 100, 1989.
    The partial correlations of a block's first effect equal its correlations.
    """

    def __init__(
        self, model: Model, parameters: Sequence[Parameter], scales: Floats, location_ranges: Floats
    ) -> None:
        super().__init__(parameters, scales, location_ranges)
        self._fixed_values: dict[int, float] = {}
        # For each block of three or more effects, the parameter index of each pair.
        self._blocks: list[Integers] = []
        index = len(parameters) - len(list(iter_correlated_pairs(model)))
        self.typical_values[index:] = 0
        for block in model.correlated:
            indices = np.full((len(block), len(block)), -1)
            for row, column in combinations(range(len(block)), 2):
                indices[row, column] = indices[column, row] = index
                index += 1
            if len(block) > 2:
                self._blocks.append(indices)

    def fix_parameter(self, index: int, value: float) -> Self:
        """Return a transform in which the other correlations stay valid with this value."""
        transform = copy(self)
        transform._fixed_values = self._fixed_values | {index: value}
        transform._blocks = []
        for indices in self._blocks:
            order = np.argsort(~(indices == index).any(axis=1), kind="stable")
            transform._blocks.append(indices[np.ix_(order, order)])
        return transform

    def bind_arrays(self, points: Floats, values: Floats) -> Callable[[], None]:
        map_elements = super().bind_arrays(points, values)

        def map_points() -> None:
            map_elements()
            self._convert_partial_correlations(values)

        return map_points

    def _convert_partial_correlations(self, values: Floats) -> None:
        for index, value in self._fixed_values.items():
            values[..., index] = value
        for indices in self._blocks:
            is_pair = np.tri(len(indices), k=-1, dtype=bool)
            partials = np.where(is_pair, values[..., indices].clip(-1, 1), np.eye(len(indices)))
            factor = partials.copy()
            factor[..., 1:] *= np.sqrt(np.cumprod(1 - partials[..., :-1] ** 2, axis=-1))
            values[..., indices[is_pair]] = (factor @ factor.mT)[..., is_pair].clip(-1, 1)

    def to_point(self, values: Floats, inset: float = DEFAULT_INSET) -> Floats:
        values = values.copy()
        for indices in self._blocks:
            is_pair = np.tri(len(indices), k=-1, dtype=bool)
            factor = _factor_correlations(np.where(indices < 0, 1, values[indices]))
            remainders = 1 - np.cumsum(factor**2, axis=1) + factor**2
            values[indices[is_pair]] = (factor / np.sqrt(remainders.clip(MIN_PIVOT)))[is_pair]
        return super().to_point(values, inset)


@dataclass(frozen=True, kw_only=True, eq=False)
class MixedSearchSpace(SearchSpace):
    """Every parameter is searched."""

    transform: PartialCorrelationTransform
    sd_indices: Integers

    def fix_parameters(self, fixed_values: Mapping[int, float]) -> Self:
        transform = self.transform
        for index, value in fixed_values.items():
            transform = transform.fix_parameter(index, value)
        return replace(super().fix_parameters(fixed_values), transform=transform)

    def to_point(self, values: Floats, inset: float = START_INSET) -> Floats:
        if inset > OPTIMUM_INSET:
            values, indices = values.copy(), self.sd_indices
            min_sds = MIN_START_SD_FRACTION * self.transform.typical_values[indices]
            is_vanishing = values[indices] < MIN_START_SD_FRACTION * min_sds
            values[indices] = np.where(is_vanishing, min_sds, values[indices])
        return super().to_point(values, inset)

    def to_values(self, points: Floats) -> Floats:
        return np.where(self.lower < self.upper, self.transform.to_values(points), self.lower)
