"""The Jacobian of a problem with n + 1 residuals that has the gradient and curvature of a fit.

MINPACK uses only the norm, gradient and curvature, so it is given the residuals (|r|, 0, ..., 0)
and a square root of the curvature. That avoids a QR factorization of all the data, and admits two
terms that Gauss-Newton omits:

- the curvature of the transform, without which the search converges slowly at a bound and
  overshoots in z;
- a rank-one secant estimate of the residuals' curvature (after NL2SOL: Dennis, Gay and Welsch 1981,
  ACM Trans. Math. Softw. 7), without which large residuals make the steps zigzag.

These terms are compiled, because on a small model their NumPy calls cost more than the simulation.
"""

import ctypes
from collections.abc import Callable
from enum import IntEnum
from functools import cache

import numpy as np
from scipy.linalg.lapack import dpotrf

from aicsel.core.dataset import Floats
from aicsel.estimation.transforms import ParameterTransform
from aicsel.simulation.kernel.llvm.builder import (
    INTEGER,
    POINTER,
    REAL,
    IRArray,
    IRBuilder,
    IRValue,
)
from aicsel.simulation.kernel.llvm.compiler import Library, hold_compiler_lock

CURVATURE_RIDGE = 1e-13  # relative; keeps the curvature positive definite despite round-off
MIN_CURVATURE = 1e-200  # for a coordinate that has no effect
MAX_Z_STEP = 5  # added curvature limits a step in z to about this many e-folds
# The secant term is updated only if the step and the change of gradient have this cosine.
# Otherwise it decays, since it describes an earlier point.
MIN_SECANT_COSINE, SECANT_DECAY = 0.01, 0.5

# The call is too short to repay releasing the global interpreter lock.
_SIGNATURE = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_double)


class _Row(IntEnum):
    """The rows of the memory that Python shares with the compiled function. Each has length n."""

    HALF_WIDTHS = 0
    IS_BOUNDED = 1
    POINT = 2
    PREVIOUS_POINT = 3
    PREVIOUS_GRADIENT = 4  # the previous Jacobian times the present residuals
    SECANT = 5
    GRADIENT = 6
    CURVATURE = 7  # the first of n rows


class ReducedJacobian:
    """The mutable state of one descent from `start`.

    With g = J r, `matrix` has the row g / |r| and then Lᵀ, where L Lᵀ is the curvature minus
    g gᵀ / |r|². So `matrix.T @ matrix` is the curvature.
    """

    def __init__(self, transform: ParameterTransform, start: Floats) -> None:
        self._size = len(start)
        memory = np.zeros((_Row.CURVATURE + self._size, self._size))
        memory[_Row.HALF_WIDTHS] = transform.half_widths
        memory[_Row.IS_BOUNDED] = transform.is_bounded
        memory[_Row.PREVIOUS_POINT] = start
        self._point, self._gradient = memory[_Row.POINT], memory[_Row.GRADIENT]
        self._previous_gradient = memory[_Row.PREVIOUS_GRADIENT]
        self.matrix, self._curvature = memory[_Row.GRADIENT :], memory[_Row.CURVATURE :]
        self._address = memory.ctypes.data
        _, self._add_terms = _compile_terms()
        self.full_jacobian: Floats | None = None  # of the last update

    def update_matrix(
        self, point: Floats, jacobian: Floats, residuals: Floats, norm: float
    ) -> bool:
        """Return False if the curvature is not positive definite. `norm` is that of `residuals`."""
        self._point[:] = point
        jacobian.dot(residuals, self._gradient)
        if self.full_jacobian is not None:
            self.full_jacobian.dot(residuals, self._previous_gradient)
        self.full_jacobian = jacobian
        jacobian.dot(jacobian.T, self._curvature)
        self._add_terms(self._address, self._size, norm)
        # The flags are lower, clean and overwrite. The transpose is in Fortran order, so no copy.
        return not dpotrf(self._curvature.T, True, True, True)[1]


@hold_compiler_lock
@cache
def _compile_terms() -> tuple[Library, Callable[[int, int, float], None]]:
    """Return a function of (memory, n, |r|), and the library that must outlive it."""
    builder = IRBuilder(1)
    with builder.define_function("add_terms", POINTER, INTEGER, REAL) as (pointer, size, norm):
        rows = [IRArray(pointer, REAL) + size * row for row in _Row]
        _emit_update_secant(builder, rows, size)
        _emit_add_terms(builder, rows, size, norm)
    library = Library(str(builder))
    return library, _SIGNATURE(library["add_terms"])


def _emit_update_secant(builder: IRBuilder, rows: list[IRArray], size: IRValue) -> None:
    """Choose v such that v vᵀ times the step is the change of the gradient."""
    sums = [builder.allocate_variable(0) for _ in range(3)]
    changes, secant = rows[_Row.PREVIOUS_GRADIENT], rows[_Row.SECANT]
    with builder.emit_for(size) as i:
        step = rows[_Row.POINT][i] - rows[_Row.PREVIOUS_POINT][i]
        rows[_Row.PREVIOUS_POINT][i] = rows[_Row.POINT][i]
        changes[i] = change = rows[_Row.GRADIENT][i] - changes[i]
        for total, term in zip(sums, (step * change, step * step, change * change), strict=True):
            total.store(total.load() + term)
    inner_product, squared_step, squared_change = (total.load() for total in sums)
    norm_product = (squared_step * squared_change).call_intrinsic("sqrt")
    is_updated = inner_product > MIN_SECANT_COSINE * norm_product
    root = inner_product.call_intrinsic("sqrt")
    with builder.emit_for(size) as i:
        secant[i] = is_updated.select(changes[i] / root, SECANT_DECAY * secant[i])


def _emit_add_terms(builder: IRBuilder, rows: list[IRArray], size: IRValue, norm: IRValue) -> None:
    """Update the upper triangle of the curvature, and divide the gradient by `norm`."""
    secant, gradient = rows[_Row.SECANT], rows[_Row.GRADIENT]
    with builder.emit_for(size) as i:
        # Along a bounded coordinate u, z is proportional to sin(u).
        angle = rows[_Row.POINT][i] * rows[_Row.IS_BOUNDED][i]
        cosine, tangent = (builder.emit_call(name, angle, returns=REAL) for name in ("cos", "tan"))
        damping = abs(gradient[i] * rows[_Row.HALF_WIDTHS][i] * cosine) / MAX_Z_STEP
        transform_term = damping - (gradient[i] * tangent).clamp_max(0)
        diagonal = rows[_Row.CURVATURE] + i * (size + 1)
        ridge = CURVATURE_RIDGE * (diagonal.load() + secant[i] * secant[i])
        diagonal.store(diagonal.load() + ridge + transform_term + MIN_CURVATURE)
        gradient[i] = gradient[i] / norm
        with builder.emit_for(i + 1) as j:
            entry = rows[_Row.CURVATURE] + (j * size + i)
            entry.store(entry.load() + secant[i] * secant[j] - gradient[i] * gradient[j])
