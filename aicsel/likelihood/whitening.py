"""Decorrelation, in linear time, of errors that correlate by (1 - white) exp(-|Δt| / tau).

With φ = exp(-Δt / tau) between neighbors, the differences x[i] - φ x[i-1] have a tridiagonal
covariance (Ansley 1979, Biometrika 66, 59). Its factorization L P Lᵀ gives the innovations of the
Kalman filter and their variances P. That holds at repeated times too, provided that white > 0.

Arrays follow the caller's order of the rows, along their last axis.
"""

import numpy as np
from scipy.linalg.lapack import dpttrf, dtbtrs

from aicsel.core.correlation import SeriesLayout
from aicsel.core.dataset import Floats

MIN_TAU = 1e-300  # replaces 0, so that a repeated time keeps its limit of φ = 1


class Whitening:
    """The factorization of one correlation matrix. Immutable.

    `tau` and `white` are numbers, or arrays that are constant within each series. `tau` may be 0
    or infinite. `innovation_sds` holds the standard deviation of each error given the earlier
    ones of its series, and is NaN if the matrix is singular.
    """

    @np.errstate(all="ignore")
    def __init__(self, layout: SeriesLayout, tau: Floats | float, white: Floats | float) -> None:
        self._layout = layout
        tau, white = (
            layout.sort_rows(entry) if isinstance(entry, np.ndarray) else entry
            for entry in (tau, white)
        )
        # `expm1` keeps 1 - φ² accurate if `tau` is far longer than the gaps.
        decrements = np.expm1(layout.gaps / -np.maximum(tau, MIN_TAU))
        decrements[layout.is_first] = -1
        self._decays = decays = 1 + decrements
        variances = -decrements * (1 + decays)
        self._band: Floats | None = None  # L in LAPACK's band storage; None for the identity
        if np.any(white) and len(decays) > 1:
            couplings = -white * decays
            variances, subdiagonal, _ = dpttrf(variances - 2 * couplings * decays, couplings[1:])
            self._band = np.ones((2, len(decays)), order="F")
            self._band[1, :-1] = subdiagonal
        sds = np.sqrt(variances) if (variances > 0).all() else np.full(len(decays), np.nan)
        self.innovation_sds = layout.restore_rows(sds, 1)

    @property
    def log_determinant(self) -> float:
        """That of the correlation matrix."""
        return 2 * float(np.log(self.innovation_sds).sum())

    def predict_errors(self, errors: Floats) -> Floats:
        """Return the expectation of each error, given the earlier ones of its series."""
        errors = self._layout.sort_rows(errors)
        return self._layout.restore_rows(errors - self._filter_sorted(errors.astype(float)), 0)

    def filter_errors(self, errors: Floats) -> None:
        """Subtract `predict_errors(errors)` in place, which leaves the innovations."""
        innovations = self._filter_sorted(self._layout.sort_rows(errors))
        if not np.may_share_memory(innovations, errors):
            self._layout.assign_rows(errors, innovations)

    def _filter_sorted(self, errors: Floats) -> Floats:
        """Return the innovations. `errors` is overwritten."""
        errors[..., 1:] -= errors[..., :-1] * self._decays[1:]
        return errors if self._band is None else _solve_bidiagonal(self._band, errors)

    def whiten_errors(self, errors: Floats) -> Floats:
        """Return the standardized innovations. They are independent, with the errors' variance."""
        return (errors - self.predict_errors(errors)) / self.innovation_sds

    def color_innovations(self, innovations: Floats) -> Floats:
        """Invert `whiten_errors`, which turns independent draws into correlated ones."""
        rows, errors = self._layout.rows, innovations * self.innovation_sds
        differences = errors[..., rows]
        if self._band is not None:
            differences[..., 1:] += self._band[1, :-1] * differences[..., :-1]
        band = np.ones((2, len(rows)), order="F")
        band[1, :-1] = -self._decays[1:]
        errors[..., rows] = _solve_bidiagonal(band, differences)
        return errors


def _solve_bidiagonal(band: Floats, right_sides: Floats) -> Floats:
    """Solve a unit lower bidiagonal system for each row of `right_sides`, which is overwritten."""
    if not right_sides.size:
        return right_sides
    columns = right_sides.reshape(-1, right_sides.shape[-1]).T
    solution, _ = dtbtrs(band, columns, uplo="L", diag="U", overwrite_b=True)
    return np.asarray(solution.T).reshape(right_sides.shape)
