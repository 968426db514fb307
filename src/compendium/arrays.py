"""Array type aliases, and the array operations that several subpackages share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def subsample_evenly(indices: Ints, max_count: int | None) -> Ints:
    """Select evenly spaced elements, including the first and the last.

    Parameters
    ----------
    indices : ndarray of shape (n,)
    max_count : int or None
        The largest number of elements to return. None keeps all.

    Returns
    -------
    ndarray of shape (min(n, max_count),)

    Examples
    --------
    >>> subsample_evenly(np.arange(10), 4)
    array([0, 3, 6, 9])
    """
    count = min(len(indices), max_count or len(indices))
    return indices[np.linspace(0, len(indices) - 1, count).round().astype(int)]


def compute_scale(values: Floats) -> Floats:
    """Compute each column's standard deviation, or 1 for a constant column.

    Parameters
    ----------
    values : ndarray of shape (sample_count, column_count)

    Returns
    -------
    ndarray of shape (column_count,)
        A divisor for standardisation, in the columns' units.
    """
    std = values.std(axis=0)
    return np.where(std > 1e-9 * (1 + np.abs(values).max(axis=0)), std, 1.0)


def factor_cholesky(matrix: Floats, relative_jitter: float) -> Floats:
    """Factor a positive semi-definite matrix after enlarging its diagonal.

    Parameters
    ----------
    matrix : ndarray of shape (n, n)
    relative_jitter : float
        The fraction of each diagonal element that is added to it. Gram matrices of noise-free
        data are singular without it.

    Returns
    -------
    ndarray of shape (n, n)
        The lower triangular factor.
    """
    return np.linalg.cholesky(matrix + np.diag(relative_jitter * (np.diag(matrix) + 1e-30)))
