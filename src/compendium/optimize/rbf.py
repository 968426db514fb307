"""The radial basis function kernel, exp(−γ‖a − b‖²)."""

import math
from threading import current_thread, main_thread

import numpy as np
from numpy import uint64

from compendium.arrays import Floats
from compendium.jit import compile_kernel
from compendium.parallel import map_in_threads

# Smaller entries change nothing, and their products are slow subnormal numbers.
_MIN_EXPONENT = -60.0
_TAYLOR_COEFFICIENTS = tuple(math.log(2) ** k / math.factorial(k) for k in range(13))
# Adding this rounds a float to an integer, and leaves its biased exponent in the lowest bits.
_ROUNDING_OFFSET = 1.5 * 2**52 + 1023
_BLOCK_SHAPE = 128, 1024
_MIN_PARALLEL_SIZE = 10**7

# No reassociation, which would cancel `_ROUNDING_OFFSET`.
_compile = compile_kernel(nogil=True, fastmath={"contract"}, error_model="numpy", _nrt=False)


def compute_rbf_kernel(a: Floats, b: Floats, gamma: float) -> Floats:
    """Compute the kernel matrix between the rows of `a` and of `b`, as (len(a), len(b))."""
    kernel = np.empty((len(a), len(b)))
    _fill_kernel(np.array(a, order="C"), np.array(b.T, order="C"), float(gamma), a is b, kernel)
    return kernel


def multiply_rbf_kernel(a: Floats, b: Floats, gamma: float, weights: Floats) -> Floats:
    """Compute `compute_rbf_kernel(a, b, gamma) @ weights` in blocks, without storing the kernel."""
    product = np.zeros((len(a), *weights.shape[1:]))
    row_count, column_count = _BLOCK_SHAPE

    def fill_rows(first_row: int) -> None:
        rows = slice(first_row, first_row + row_count)
        for start in range(0, len(b), column_count):
            columns = slice(start, start + column_count)
            product[rows] += compute_rbf_kernel(a[rows], b[columns], gamma) @ weights[columns]

    # In a pool's worker, such as a search's, the other cores are busy already.
    is_parallel = len(a) * len(b) > _MIN_PARALLEL_SIZE and current_thread() is main_thread()
    first_rows = range(0, len(a), row_count)
    list((map_in_threads if is_parallel else map)(fill_rows, first_rows))
    return product


@_compile
def _fill_kernel(
    a: Floats, b_transposed: Floats, gamma: float, is_symmetric: bool, kernel: Floats
) -> None:
    for i in range(len(a)):
        row = kernel[i]
        # Of a symmetric matrix, only the 16 × 16 tiles up to the diagonal are computed.
        count = uint64(min(i // 16 * 16 + 16, len(row)) if is_symmetric else len(row))
        for j in range(count):
            row[j] = 0.0
        for k in range(0, len(b_transposed) - 1, 2):
            a0, a1, b0, b1 = a[i, k], a[i, k + 1], b_transposed[k], b_transposed[k + 1]
            for j in range(count):
                row[j] = row[j] + (a0 - b0[j]) ** 2 + (a1 - b1[j]) ** 2
        if len(b_transposed) % 2:
            a0, b0 = a[i, -1], b_transposed[-1]
            for j in range(count):
                row[j] += (a0 - b0[j]) ** 2
        for j in range(count):
            row[j] = _compute_exp(max(-gamma * row[j], _MIN_EXPONENT))
        if is_symmetric and (i % 16 == 15 or i == len(a) - 1):
            start = uint64(i // 16 * 16)
            for j in range(start):
                for m in range(start, count):
                    kernel[j, m] = kernel[m, j]


@_compile
def _compute_exp(exponent: float) -> float:
    """Compute exp as 2^integer × 2^fraction, which vectorises, unlike the math library's."""
    power = exponent * (1 / math.log(2))
    rounded = np.float64(power + _ROUNDING_OFFSET)
    x, c = power - (rounded - _ROUNDING_OFFSET), _TAYLOR_COEFFICIENTS
    # Estrin's scheme has a shorter dependency chain than Horner's.
    x2 = x * x
    x4 = x2 * x2
    low = c[0] + c[1] * x + (c[2] + c[3] * x) * x2
    middle = c[4] + c[5] * x + (c[6] + c[7] * x) * x2
    high = c[8] + c[9] * x + (c[10] + c[11] * x) * x2 + c[12] * x4
    scale = np.int64(rounded.view(np.int64) << 52).view(np.float64)
    return (low + (middle + high * x4) * x4) * scale
