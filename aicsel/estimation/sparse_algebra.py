"""Linear algebra on Jacobians, which are sparse if each parameter affects few measurements."""

from itertools import pairwise

import numpy as np
from scipy.linalg.lapack import dtrtri
from scipy.sparse import csr_array

from aicsel.core.dataset import Floats, Integers

type Matrix = Floats | csr_array


def build_sparse_matrix(entries: Floats, columns: Integers, column_count: int) -> csr_array:
    """Place row i of `entries` at row i modulo len(`columns`) of `columns`.

    An entry whose column is `column_count` is dropped.
    """
    columns = np.resize(columns.astype(np.int32), entries.shape)
    is_stored = (columns < column_count) & (entries != 0)
    row_starts = np.cumulative_sum(is_stored.sum(axis=1), dtype=np.int32, include_initial=True)
    return csr_array(
        (entries[is_stored], columns[is_stored], row_starts), shape=(len(entries), column_count)
    )


def find_nonzero_columns(matrix: Matrix) -> Integers:
    if isinstance(matrix, np.ndarray):
        return np.flatnonzero(matrix.any(axis=0))
    return np.unique(matrix.indices)


def to_dense(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def reduce_rows(matrix: Matrix) -> Floats:
    """Return a dense matrix R with RᵀR = `matrix`ᵀ `matrix`, and few rows if that is sparse.

    The rows that have the same nonzero columns are replaced by their triangular factor.
    """
    if not isinstance(matrix, csr_array):
        return matrix
    column_count = matrix.shape[1]
    # The sum of a random key for each column identifies a row's pattern. Sums wrap around.
    keys = np.random.PCG64(0).random_raw(column_count)[matrix.indices]
    hashes = np.diff(np.cumulative_sum(keys, include_initial=True)[matrix.indptr])
    order = np.argsort(hashes, kind="stable")
    matrix, group_starts = matrix[order], np.unique(hashes[order], return_index=True)[1]
    matrix.sort_indices()
    factors = []
    for start, end in pairwise([*group_starts.tolist(), len(order)]):
        entries = matrix.data[matrix.indptr[start] : matrix.indptr[end]].reshape(end - start, -1)
        columns = matrix.indices[matrix.indptr[start] : matrix.indptr[start + 1]]
        factor = np.zeros((min(entries.shape), column_count))
        factor[:, columns] = np.linalg.qr(entries, "r")
        factors.append(factor)
    return np.vstack([np.empty((0, column_count)), *factors])


def compute_norms(matrix: Floats, axis: int) -> Floats:
    """Return Euclidean norms without squaring, which fails for an amplitude such as 1e-238."""
    return np.asarray(np.hypot.reduce(matrix, axis=axis, initial=0))


def factor_columns(matrix: Floats) -> Floats:
    """Return R of the QR factorization, which is square even if `matrix` has few rows."""
    triangle = np.zeros((matrix.shape[1], matrix.shape[1]))
    triangle[: min(matrix.shape)] = np.linalg.qr(matrix, "r")
    return triangle


def invert_columns(matrix: Floats, min_singular_value: float) -> tuple[Floats, Floats, Floats]:
    """Return (W, Z, s): `matrix` W is orthonormal, Z spans the null space, and s are 1 / norms.

    The rank is that of the columns scaled by s, at the tolerance `min_singular_value`.
    """
    count, triangle = matrix.shape[1], factor_columns(matrix)
    norms = compute_norms(triangle, axis=0)
    scales = 1 / np.where(norms > 0, norms, 1)
    triangle *= scales
    if count:
        inverse, error_code = dtrtri(triangle)
        # The Frobenius norm bounds the largest singular value, so the rank is certainly full.
        if not error_code and np.linalg.norm(inverse) * min_singular_value < 1:
            return inverse * scales[:, None], np.empty((count, 0)), scales
    _, singular_values, right_vectors = np.linalg.svd(triangle)
    directions, is_positive = (
        right_vectors.T * scales[:, None],
        singular_values > min_singular_value,
    )
    return (
        directions[:, is_positive] / singular_values[is_positive],
        directions[:, ~is_positive],
        scales,
    )
