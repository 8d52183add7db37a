"""Standard errors from the Fisher information (Seber and Wild 1989, Nonlinear Regression)."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.estimation.problem import FitProblem
from aicsel.estimation.sparse_algebra import (
    Matrix,
    build_sparse_matrix,
    compute_norms,
    invert_columns,
)
from aicsel.likelihood.correlated import CorrelatedLikelihood

# Derivatives are accurate to about 1e-9, so a smaller relative singular value is zero.
MIN_SINGULAR_VALUE = 1e-7
# A quantity is undetermined if more than this fraction of its gradient lies in the null space.
MAX_NULL_SPACE_FRACTION = 1e-4
# A Jacobian is treated as sparse if it has this many entries, and at most this share is nonzero.
MIN_SPARSE_SIZE, MAX_SPARSE_DENSITY = 50_000, 0.25


@dataclass(frozen=True)
class Covariance:
    """The covariance of the estimates: `root @ root.T`, and infinite along `null_space`."""

    root: Floats  # (parameters, rank)
    null_space: Floats  # (parameters, nullity)
    scales: Floats  # each parameter's standard error with all the others fixed

    @cached_property
    def parameter_errors(self) -> Floats:
        """The standard error of each parameter. inf if it is undetermined."""
        return _compute_errors(self.root, self.null_space, self.scales)

    def compute_standard_errors(self, gradients: Floats) -> Floats:
        """Apply the delta method to `gradients` (quantities, parameters). inf if undetermined."""
        scales = compute_norms(gradients * self.scales, axis=1)
        return _compute_errors(gradients @ self.root, gradients @ self.null_space, scales)


def _compute_errors(root: Floats, null_space: Floats, scales: Floats) -> Floats:
    is_undetermined = compute_norms(null_space, axis=1) > MAX_NULL_SPACE_FRACTION * scales
    return np.where(is_undetermined, np.inf, compute_norms(root, axis=1))


def compute_information_root(problem: FitProblem, values: Floats) -> Floats:
    """Return R, with one column per parameter, such that RᵀR is the Fisher information."""
    return problem.compute_information_root(values)


def is_jacobian_sparse(problem: FitProblem) -> bool:
    """Whether the Jacobian is large, and the likelihood can work on it by lane (see `readout`)."""
    parameter_count, likelihood = len(problem.parameters), problem.likelihood
    if problem.model.random or parameter_count * len(problem.dataset) < MIN_SPARSE_SIZE:
        return False
    lane_parameters = problem.simulator.readout.lane_parameters
    if isinstance(likelihood, CorrelatedLikelihood) and (
        len(likelihood.parameter_indices)
        or not all(map(likelihood.layout.is_constant_in_series, lane_parameters))
    ):
        return False  # whitening would mix the parameters of a lane
    return len(lane_parameters) <= MAX_SPARSE_DENSITY * parameter_count


def compute_compact_information_root(problem: FitProblem, values: Floats) -> Matrix:
    """As `compute_information_root`, but the result is sparse if the Jacobian is."""
    if not is_jacobian_sparse(problem):
        return problem.compute_information_root(values)
    simulator = problem.simulator
    prediction = simulator.predict_measurements(values)
    jacobian = simulator.compute_lane_jacobian(values)
    entries = problem.likelihood.compute_information_root(
        prediction.mean, prediction.scale, jacobian.mean, jacobian.scale
    )
    return build_sparse_matrix(entries, simulator.readout.lane_parameters.T, len(values))


def compute_covariance(
    problem: FitProblem, information_root: Floats, fixed_indices: Collection[int] = ()
) -> Covariance:
    """Treat `fixed_indices` as known. Ordinary least squares uses s² = RSS/(N - p), as R does."""
    parameter_count, measurement_count = len(problem.parameters), len(problem.dataset)
    is_free = np.ones(parameter_count, dtype=bool)
    is_free[list(fixed_indices)] = False

    def add_fixed_rows(free_rows: Floats) -> Floats:
        rows = np.zeros((parameter_count, *free_rows.shape[1:]))
        rows[is_free] = free_rows
        return rows

    factors = invert_columns(information_root[:, is_free], MIN_SINGULAR_VALUE)
    root, null_space, scales = map(add_fixed_rows, factors)
    if problem.is_ordinary_least_squares:
        residual_df = measurement_count - (problem.parameter_rank - 1)  # p excludes sigma
        root *= np.sqrt(measurement_count / max(residual_df, 1))
    return Covariance(root, null_space, scales)
