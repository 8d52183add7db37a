"""Standardized residuals, grouped into series and replicates for the diagnostic tests."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from sympy import Symbol

from aicsel.core.correlation import assign_group_indices
from aicsel.core.dataset import Floats, Integers
from aicsel.core.model import FamilyName
from aicsel.core.parameters import find_dependencies, find_dynamic_symbols
from aicsel.core.trials import evaluate_trials
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.sparse_algebra import (
    Matrix,
    find_nonzero_columns,
    invert_columns,
    reduce_rows,
    to_dense,
)
from aicsel.estimation.uncertainty import compute_compact_information_root
from aicsel.simulation.simulator import Prediction

# The residual of a count with a smaller variance is too skewed to be treated as normal.
MIN_COUNT_VARIANCE = 1
# Within this many standard deviations of a detection limit, uncensored residuals are biased.
DETECTION_LIMIT_MARGIN = 2
# Singular values of the column-normalized Jacobian below this are finite-difference error.
RANK_TOLERANCE = 1e-6
TINY = 1e-300  # added to a denominator that may be 0


def compute_orthonormal_basis(jacobian: Floats) -> Floats:
    """Return a basis of the column space, with shape (rows, rank)."""
    normalized = jacobian / (np.linalg.norm(jacobian, axis=0) + TINY)
    basis, singular_values, _ = np.linalg.svd(normalized, full_matrices=False)
    return np.asarray(basis[:, singular_values > RANK_TOLERANCE])


@dataclass(frozen=True)
class PooledResiduals:
    """One residual of unit variance for each group of replicates."""

    rows: Integers  # shape (groups,): one measurement of each group
    residuals: Floats  # shape (groups,)
    jacobian: Matrix  # shape (groups, parameters), without the columns that are 0

    @cached_property
    def basis_weights(self) -> Floats:
        """W, of shape (parameters, rank): `jacobian` W is an orthonormal basis of the columns."""
        return invert_columns(reduce_rows(self.jacobian), RANK_TOLERANCE)[0]

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.rows) - self.basis_weights.shape[1]


class ResidualAnalysis:
    """The inputs that the diagnostics share. Each array has one row per measurement.

    Attributes:
        residuals: standardized, on the link scale; the innovations of correlated errors.
        inverse_sd: the square root of the information on the location.
        jacobian: of the standardized residuals, with one column per parameter. It may be sparse.
        count_variances: the variance of a count, and inf for a continuous measurement.
        is_valid: the residual is finite and not near a detection limit.
        is_near_normal: it is valid, and not that of a rare count.
        covariates: the numeric columns, except those that only the noise uses.
        series_indices: a series has one observable, one experiment and one set of labels.
        axis_column: the covariate along which a series is ordered, or "" for time.
        axis_values: the values of that covariate, or the times.
    """

    def __init__(self, problem: FitProblem, values: Floats, prediction: Prediction) -> None:
        self.problem, self.prediction = problem, prediction
        dataset, likelihood = problem.dataset, problem.bind_likelihood(prediction)
        location = likelihood.apply_link(prediction.mean)
        self.residuals = likelihood.standardize_residuals(location, prediction.scale)
        self.inverse_sd = np.sqrt(likelihood.compute_information(location, prediction.scale)[0])
        self.jacobian = compute_compact_information_root(problem, values)[: len(dataset)]

        trials = evaluate_trials(problem.model, dataset)
        is_count = self.select_rows(lambda family: family.is_discrete)
        self.count_variances = np.where(is_count, (trials / self.inverse_sd) ** 2, np.inf)
        is_finite = np.isfinite(self.residuals * self.inverse_sd)
        self.is_valid = is_finite & ~self._is_near_detection_limit(location)
        self.is_near_normal = self.is_valid & (self.count_variances >= MIN_COUNT_VARIANCE)

        self.covariates = self._find_covariates()
        self.series_indices = assign_group_indices(
            dataset.observable, dataset.experiment, *dataset.columns.labels.values()
        )
        self.axis_column = self._choose_axis_column()
        self.axis_values = self.covariates[self.axis_column] if self.axis_column else dataset.time

    def select_rows(self, predicate: Callable[[FamilyName], bool]) -> np.ndarray:
        """Return a mask of the measurements whose noise family satisfies `predicate`."""
        mask = np.zeros(len(self.problem.dataset), dtype=bool)
        for name, observable in self.problem.model.observables.items():
            if predicate(observable.noise.family):
                mask |= self.problem.dataset.observable == name
        return mask

    def pool_replicates(self, group_indices: Integers) -> PooledResiduals:
        """Combine the near-normal residuals of each group by inverse-variance weighting."""
        rows = np.flatnonzero(self.is_near_normal)
        _, first, groups = np.unique(group_indices[rows], return_index=True, return_inverse=True)
        inverse_sd = self.inverse_sd[rows]
        weights = inverse_sd / np.sqrt(np.bincount(groups, inverse_sd**2))[groups]
        residuals = np.bincount(groups, weights * self.residuals[rows], len(first)).astype(float)
        jacobian = (
            csr_array((weights, (groups, rows)), (len(first), len(self.residuals))) @ self.jacobian
        )
        return PooledResiduals(rows[first], residuals, jacobian[:, find_nonzero_columns(jacobian)])

    def select_jacobian(self, rows: Integers | np.ndarray) -> Floats:
        """Return `rows` of the Jacobian as a dense array, without the columns that are 0."""
        jacobian = self.jacobian[rows]
        return to_dense(jacobian[:, find_nonzero_columns(jacobian)])

    def _is_near_detection_limit(self, location: Floats) -> np.ndarray:
        dataset = self.problem.dataset
        is_near = np.zeros(len(location), dtype=bool)
        for name in np.unique(dataset.observable[dataset.censored != 0]):
            is_observable = dataset.observable == name
            for side in (-1, 1):
                is_censored = is_observable & (dataset.censored == side)
                limits = side * self.problem.likelihood.linked_values[is_censored]
                distances = (limits.min(initial=np.inf) - side * location) * self.inverse_sd
                is_near |= is_observable & (distances < DETECTION_LIMIT_MARGIN)
        return is_near

    def _find_covariates(self) -> dict[str, Floats]:
        model = self.problem.model
        means = [observable.formula for observable in model.observables.values()]
        mean_symbols = find_dependencies(model, *means) | find_dynamic_symbols(model)
        noise_only = find_dependencies(model, *model.noise_formulas) - mean_symbols
        columns = self.problem.dataset.columns.numbers
        return {name: column for name, column in columns.items() if Symbol(name) not in noise_only}

    def _choose_axis_column(self) -> str:
        """Use time if any series has several times, or else the covariate with the most values."""
        time_points = assign_group_indices(self.series_indices, self.problem.dataset.time)
        if time_points.max() != self.series_indices.max() or not self.covariates:
            return ""
        return max(sorted(self.covariates), key=lambda name: len(np.unique(self.covariates[name])))
