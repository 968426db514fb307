"""An upper Cholesky factor R in the leading block of a workspace: factorise, solve and update.

The factors have tens to hundreds of rows, where a BLAS call or an array slice costs more than the
arithmetic. So the loops take four rows at a time, and use unsigned indices, which vectorise.
"""

from typing import Any

import numpy as np
from llvmlite.binding import add_symbol
from numba import types
from numba.extending import get_cython_function_address
from numpy import uint64
from numpy.typing import NDArray

from compendium.arrays import Floats
from compendium.jit import compile_kernel

compile_loop = compile_kernel(
    nogil=True,
    fastmath={"reassoc", "contract", "nsz", "arcp"},
    error_model="numpy",
    no_cfunc_wrapper=True,
    _nrt=False,
)
"""For kernels that allocate nothing: reference counting is costly in short loops."""

# `np.linalg.cholesky` would copy the block three times. A named symbol keeps kernels cacheable.
add_symbol("compendium_dpotrf", get_cython_function_address("scipy.linalg.cython_lapack", "dpotrf"))
_dpotrf: Any = types.ExternalFunction("compendium_dpotrf", types.void(*[types.voidptr] * 5))
_LOWER = np.array([ord("L")], np.uint8)


@compile_loop
def compute_dot(a: Floats, b: Floats, size: int) -> float:
    """Compute the dot product of the first `size` elements."""
    total = 0.0
    for i in range(uint64(size)):
        total += a[i] * b[i]
    return total


@compile_loop
def factorize(factor: Floats, size: int, arguments: NDArray[np.int32]) -> None:
    """Replace the upper triangle of a positive definite matrix by R. `arguments` is workspace."""
    # To LAPACK, which reads by columns, this is the lower triangle.
    arguments[0], arguments[1] = size, factor.shape[1]
    _dpotrf(
        _LOWER.ctypes, arguments.ctypes, factor.ctypes, arguments[1:].ctypes, arguments[2:].ctypes
    )


@compile_loop
def solve_transposed(factor: Floats, size: int, x: Floats) -> None:
    """Replace `x` by R⁻ᵀx."""
    blocked = size - size % 4
    for k in range(0, blocked, 4):
        r0, r1, r2, r3 = factor[k], factor[k + 1], factor[k + 2], factor[k + 3]
        a, b, c, d = uint64(k), uint64(k + 1), uint64(k + 2), uint64(k + 3)
        s0, s1, s2, s3 = 1 / r0[a], 1 / r1[b], 1 / r2[c], 1 / r3[d]
        x0 = x[a] * s0
        x1 = (x[b] - x0 * r0[b]) * s1
        x2 = (x[c] - x0 * r0[c] - x1 * r1[c]) * s2
        x3 = (x[d] - x0 * r0[d] - x1 * r1[d] - x2 * r2[d]) * s3
        x[a], x[b], x[c], x[d] = x0, x1, x2, x3
        for i in range(uint64(k + 4), uint64(size)):
            x[i] -= x0 * r0[i] + x1 * r1[i] + x2 * r2[i] + x3 * r3[i]
    for k in range(blocked, size):
        x[k] /= factor[k, k]
        for j in range(k + 1, size):
            x[j] -= x[k] * factor[k, j]


@compile_loop
def solve_upper(factor: Floats, size: int, right_side: Floats, x: Floats) -> None:
    """Write R⁻¹ `right_side` to `x`."""
    for k in range(size - 4, -1, -4):
        r0, r1, r2, r3 = factor[k], factor[k + 1], factor[k + 2], factor[k + 3]
        a, b, c, d = uint64(k), uint64(k + 1), uint64(k + 2), uint64(k + 3)
        t0 = t1 = t2 = t3 = 0.0
        for i in range(uint64(k + 4), uint64(size)):
            t0 += r0[i] * x[i]
            t1 += r1[i] * x[i]
            t2 += r2[i] * x[i]
            t3 += r3[i] * x[i]
        x3 = (right_side[d] - t3) / r3[d]
        x2 = (right_side[c] - t2 - r2[d] * x3) / r2[c]
        x1 = (right_side[b] - t1 - r1[d] * x3 - r1[c] * x2) / r1[b]
        x0 = (right_side[a] - t0 - r0[d] * x3 - r0[c] * x2 - r0[b] * x1) / r0[a]
        x[a], x[b], x[c], x[d] = x0, x1, x2, x3
    for k in range(size % 4 - 1, -1, -1):
        total = 0.0
        for i in range(uint64(k + 1), uint64(size)):
            total += factor[k, i] * x[i]
        x[k] = (right_side[k] - total) / factor[k, k]


@compile_loop
def delete_column(factor: Floats, size: int, index: int, u: Floats, v: Floats) -> None:
    """Delete a column, and restore the triangle by Givens rotations that also rotate `u` and `v`.

    Row `size` of `factor` is overwritten.
    """
    one, last = uint64(1), uint64(size - 1)
    for k in range(index):
        row = factor[k]
        for i in range(uint64(index), last):
            row[i] = row[i + one]
    carried = factor[size]
    for i in range(uint64(index), last):
        carried[i] = factor[index, i + one]
    for k in range(index, size - 1):
        upper, lower = factor[k], factor[k + 1]
        a, b = carried[k], lower[k + 1]
        norm = np.sqrt(a * a + b * b)
        cos, sin = a / norm, b / norm
        upper[k] = norm
        for i in range(uint64(k + 1), last):
            a, b = carried[i], lower[i + one]
            upper[i], carried[i] = cos * a + sin * b, cos * b - sin * a
        u[k], u[k + 1] = cos * u[k] + sin * u[k + 1], cos * u[k + 1] - sin * u[k]
        v[k], v[k + 1] = cos * v[k] + sin * v[k + 1], cos * v[k + 1] - sin * v[k]
