"""Cholesky factors and triangular solves of the small systems that every refit needs.

NumPy has no banded or triangular solver, and importing SciPy's takes longer than a whole fit.
"""

import numpy as np

from compendium.arrays import Floats, Ints
from compendium.jit import compile_kernel

_VECTORISED = {"reassoc", "contract"}


def factor_submatrix(
    matrix: Floats, indices: Ints, relative_jitter: float, bandwidth: int | None = None
) -> Floats:
    """Compute the lower triangular L with L Lᵀ = the rows and columns `indices` of `matrix`.

    `relative_jitter` is as for `factor_cholesky`. Elements that are `bandwidth` or more from the
    diagonal count as 0. Raises `LinAlgError` unless the submatrix is positive definite.
    """
    factor = np.zeros((len(indices), len(indices)))
    if not _factor_columns(matrix, indices, relative_jitter, bandwidth or len(indices), factor):
        raise np.linalg.LinAlgError("matrix is not positive definite")
    return factor


def solve_triangular(factor: Floats, rows: Floats, transpose: bool = False) -> Floats:
    """Solve L x = row, or Lᵀ x = row, for each of `rows`. L is the leading block of `factor`."""
    solutions = np.array(rows, float, order="C")
    _substitute_rows(factor, solutions, transpose)
    return solutions


@compile_kernel(fastmath=_VECTORISED, error_model="numpy")
def _factor_columns(
    matrix: Floats, indices: Ints, relative_jitter: float, bandwidth: int, factor: Floats
) -> bool:
    for j in range(len(indices)):
        reciprocal = 0.0
        for i in range(j, j + bandwidth if j + bandwidth < len(indices) else len(indices)):
            value = matrix[indices[j], indices[i]]
            if i == j:
                value += relative_jitter * (value + 1e-30)
            # An unsigned index needs no wraparound check, which would prevent vectorisation.
            for k in range(np.uint64(i - bandwidth if i > bandwidth else 0), np.uint64(j)):
                value -= factor[i, k] * factor[j, k]
            if i == j:
                if not value > 0:
                    return False
                reciprocal = value**-0.5
            factor[i, j] = value * reciprocal
    return True


@compile_kernel(fastmath=_VECTORISED, error_model="numpy")
def _substitute_rows(factor: Floats, rows: Floats, transpose: bool) -> None:
    size = rows.shape[1]
    for step in range(size):
        i = size - 1 - step if transpose else step
        for row in range(len(rows)):
            value = rows[row, i]
            if transpose:
                value /= factor[i, i]
                for k in range(i):
                    rows[row, k] -= value * factor[i, k]
            else:
                for k in range(i):
                    value -= rows[row, k] * factor[i, k]
                value /= factor[i, i]
            rows[row, i] = value
