"""Many small, independent linear least-squares problems with bounds, solved as one batch.

Vectors have shape (problems, variables). The leading axis of a matrix may have length 1 if all the
problems share it.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from aicsel.core.dataset import Floats

TINY = 1e-300  # keeps a divisor positive
# Added to the unit diagonal of the normal equations, so that equal bases are not singular.
NORMAL_EQUATIONS_RIDGE = 1e-13
# A gradient below this fraction of the right-hand side is round-off, and releases no bound.
RELEASE_TOLERANCE = 1e-9
# Pivoting on all violations at once is fast but can cycle. After this many iterations only the
# first is pivoted, which terminates (Murty 1974, Opsearch 11).
BLOCK_PIVOT_ITERATIONS = 3
MAX_PIVOTS_PER_VARIABLE = 10

# The normal equations square the bases and their condition number. Beyond these limits on their
# diagonal and on a variance inflation factor, the bases themselves are factored, which is slower.
MIN_DIAGONAL, MAX_DIAGONAL = 1e-250, 1e250
MAX_VARIANCE_INFLATION = 1e8

type Bounds = tuple[Floats, Floats]  # lower, upper
# Given which variables are free and the values of the others, returns the unconstrained solution
# and the `Solution.inverse` of the free variables.
type _FreeSolver = Callable[[np.ndarray, Floats], tuple[Floats, Floats]]

_get_identity = cache(np.eye)  # LAPACK copies it


class Solution(NamedTuple):
    """With B = `bases`, Bᵀ `inverse` B projects onto the bases of the variables not on a bound."""

    variables: Floats
    inverse: Floats  # (problems, rows of B, rows of B)
    bases: Floats | None = None  # (problems, rows, measurements); None for the design itself


def solve_normal_equations(matrix: Floats, right_side: Floats, bounds: Bounds) -> Solution | None:
    """Return None if they are too ill-conditioned, or not finite."""
    diagonal = matrix.diagonal(0, 1, 2)
    if not all(MIN_DIAGONAL < entry < MAX_DIAGONAL for entry in diagonal.ravel().tolist()):
        return None
    lower, upper = bounds
    if diagonal.shape[1] == 1:
        variables = np.minimum(np.maximum(right_side / diagonal, lower), upper)
        inverse = ((variables > lower) & (variables < upper)) / diagonal
        return Solution(variables, inverse[..., None])
    if len(matrix) == 1:  # usually no variable is on a bound, and this takes few calls
        _, inverse, error_code = dposv(matrix[0], _get_identity(diagonal.size))
        if error_code or not diagonal.dot(inverse.diagonal())[0] < MAX_VARIANCE_INFLATION:
            return None
        variables = right_side.dot(inverse)
        if np.count_nonzero((variables > lower) & (variables < upper)) == variables.size:
            return Solution(variables, inverse[None])
    variables, inverse = _pivot_bounds(
        partial(_invert_free_matrix, matrix, diagonal**-0.5, right_side),
        lambda variables: right_side - np.matvec(matrix, variables),
        right_side,
        bounds,
    )
    is_accurate = (diagonal * inverse.diagonal(0, 1, 2)).max() < MAX_VARIANCE_INFLATION
    return Solution(variables, inverse) if is_accurate else None


def solve_by_factoring(
    design: Floats, targets: Floats, bounds: Bounds, min_singular_value: float
) -> Solution:
    """Use orthogonal factorizations of `design`, of shape (problems, variables, measurements).

    A singular value below `min_singular_value` times the largest is zero. The variables are NaN if
    `design` is not finite.
    """
    (lower, upper), scales = bounds, np.abs(design).max(axis=2)
    if not np.isfinite(scales).all():
        return Solution(np.full(lower.shape, np.nan), np.zeros((1, lower.shape[1], lower.shape[1])))
    scales[scales < TINY] = 1  # the variable would overflow
    orthonormal, triangle = np.linalg.qr((design / scales[..., None]).mT)
    targets = np.vecmat(targets, orthonormal)
    variables, projector = _pivot_bounds(
        partial(_decompose_free_columns, triangle, targets, min_singular_value),
        lambda variables: np.vecmat(targets - np.matvec(triangle, variables), triangle),
        np.vecmat(targets, triangle),
        (lower * scales, upper * scales),
    )
    return Solution(np.clip(variables / scales, lower, upper), projector, orthonormal.mT)


def _invert_free_matrix(
    matrix: Floats, scales: Floats, right_side: Floats, is_free: np.ndarray, start: Floats
) -> tuple[Floats, Floats]:
    scales = is_free * scales
    scaling = scales[:, :, None] * scales[:, None]
    scaled = matrix * scaling
    scaled.reshape(len(scaled), -1)[:, :: scales.shape[1] + 1] += NORMAL_EQUATIONS_RIDGE
    inverse = scaling * np.linalg.inv(scaled)
    return start + np.matvec(inverse, right_side - np.matvec(matrix, start)), inverse


def _decompose_free_columns(
    matrix: Floats, targets: Floats, min_singular_value: float, is_free: np.ndarray, start: Floats
) -> tuple[Floats, Floats]:
    left, singular_values, right = np.linalg.svd(matrix * is_free[:, None], full_matrices=False)
    is_positive = singular_values > min_singular_value * singular_values[:, :1]
    left *= is_positive[:, None]
    fixed = np.where(is_free, 0, start)
    components = np.vecmat(targets - np.matvec(matrix, fixed), left)
    solution = np.vecmat(components / np.where(is_positive, singular_values, 1), right)
    return np.where(is_free, solution, fixed), left @ left.mT


def _pivot_bounds(
    solve_free: _FreeSolver,
    compute_descent: Callable[[Floats], Floats],
    right_side: Floats,
    bounds: Bounds,
) -> tuple[Floats, Floats]:
    """Block principal pivoting. `right_side` is that of the normal equations."""
    lower, upper = bounds
    is_free = lower < upper
    solution = np.where(is_free, 0, lower)
    for iteration in range(MAX_PIVOTS_PER_VARIABLE * (lower.shape[1] + 1)):
        unclipped, inverse = solve_free(is_free, solution)
        solution = np.minimum(np.maximum(unclipped, lower), upper)
        violations = np.abs(solution - unclipped) > 0
        if iteration:  # before that, no variable that can move is on a bound
            descent = compute_descent(unclipped)
            can_descend = np.where(descent > 0, upper - unclipped, unclipped - lower) > 0
            is_steep = np.abs(descent) > RELEASE_TOLERANCE * np.abs(right_side)
            violations = np.where(is_free, violations, can_descend & is_steep)
        if not violations.any():
            break
        if iteration >= BLOCK_PIVOT_ITERATIONS:
            violations &= violations.cumsum(axis=1) == 1
        is_free ^= violations
    return solution, inverse
