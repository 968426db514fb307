"""Convex weights for an average of models, fitted to held-out errors."""

import numpy as np

from compendium.arrays import Bools, Floats
from compendium.jit import compile_kernel

_MAX_PIVOTS = 2000
"""Only rounding at a degenerate solution can prevent termination, and that solution is optimal."""


def fit_convex_weights(grams: Floats) -> Floats:
    """Fit the weights w ≥ 0 that sum to 1 and minimise wᵀ G w, for each matrix G in `grams`.

    Parameters
    ----------
    grams : ndarray of shape (problem_count, model_count, model_count)
        The sums of products of the models' errors. Each must be positive definite.

    Returns
    -------
    ndarray of shape (problem_count, model_count)

    Examples
    --------
    >>> fit_convex_weights(np.array([[[1.0, 0.0], [0.0, 3.0]], [[1.0, 2.0], [2.0, 5.0]]]))
    array([[0.75, 0.25],
           [1.  , 0.  ]])
    """
    # w is proportional to the v ≥ 0 for which G v − 1 is non-negative and orthogonal to v.
    tableaus = np.concatenate([grams, np.full((*grams.shape[:2], 1), -1.0)], axis=2)
    is_used = np.zeros(grams.shape[:2], bool)
    _solve_complementarity(tableaus, is_used)
    weights = np.maximum(tableaus[:, :, -1], 0) * is_used
    return weights / weights.sum(axis=1, keepdims=True)


@compile_kernel(error_model="numpy")
def _solve_complementarity(tableaus: Floats, is_basic: Bools) -> None:
    """Pivot on the first negative element of the last column until none is left (Murty's rule)."""
    size = tableaus.shape[1]
    for problem in range(len(tableaus)):
        tableau = tableaus[problem]
        for _ in range(_MAX_PIVOTS):
            k = 0
            while k < size and tableau[k, size] >= 0:
                k += 1
            if k == size:
                break
            is_basic[problem, k] = not is_basic[problem, k]
            pivot, tableau[k, k] = tableau[k, k], -1.0
            for j in range(size + 1):
                tableau[k, j] /= -pivot
            for i in range(size):
                if i != k:
                    multiplier, tableau[i, k] = tableau[i, k], 0.0
                    for j in range(size + 1):
                        tableau[i, j] += multiplier * tableau[k, j]
