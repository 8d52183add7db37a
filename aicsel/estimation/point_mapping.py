"""The compiled map from points to values, which `transforms` defines.

It runs in every evaluation, where its NumPy calls would cost as much as simulating a small model.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from aicsel.core.dataset import Floats
from aicsel.simulation.kernel.llvm.builder import INTEGER, POINTER, REAL, IRArray, IRBuilder
from aicsel.simulation.kernel.llvm.compiler import Library, hold_compiler_lock

# The call is too short to repay releasing the global interpreter lock.
_SIGNATURE = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 2)


class MapCoefficients[T](NamedTuple):
    is_bounded: T
    half_width: T
    center: T
    offset: T
    a: T
    b: T
    lower: T
    upper: T


def bind_point_map(table: Floats, points: Floats, values: Floats) -> Callable[[], None]:
    """Return a function that overwrites `values` with those of the present contents of `points`.

    `table` has the `MapCoefficients` of one parameter in each row. The other two arrays have the
    shape (..., parameters). All must be writable, C-contiguous and of floats.
    """
    if not points.size:
        return lambda: None
    assert points.dtype == values.dtype == np.float64 and points.shape == values.shape
    assert points.shape[-1] == len(table)
    # Each reference keeps its array alive.
    references = (ctypes.byref(ctypes.c_char.from_buffer(x)) for x in (table, points, values))
    return partial(_compile_map()[1], *references, len(table), points.size)


@hold_compiler_lock
@cache
def _compile_map() -> tuple[Library, Any]:
    """Return the library, and its function of (table, points, values, row count, value count)."""
    builder = IRBuilder(1)
    with builder.define_function("map_points", *[POINTER] * 3, INTEGER, INTEGER) as arguments:
        table, points, values = (IRArray(pointer, REAL) for pointer in arguments[:3])
        row_count, column_count = arguments[3], len(MapCoefficients._fields)
        with builder.emit_for(arguments[4]) as i:
            row = table + (i - i / row_count * row_count) * column_count
            c = MapCoefficients(*(row[column] for column in range(column_count)))
            scaled = (c.is_bounded > 0).select(
                builder.emit_call("sin", points[i], returns=REAL), points[i]
            )
            exp_z = builder.emit_call("exp", scaled * c.half_width + c.center, returns=REAL)
            value = c.offset + c.a * exp_z - c.b.is_equal(0).select(0, c.b / exp_z)
            # The hyperbolic sine does not keep a range such as [-1, inf) by itself.
            values[i] = value.clamp_min(c.lower).clamp_max(c.upper)
    library = Library(str(builder))
    return library, _SIGNATURE(library["map_points"])
