"""Ridge regression on standardised features from sums of products, so that no row is stored."""

import numpy as np
from scipy.linalg import lapack

from compendium.arrays import Floats
from compendium.jit import compile_kernel

RIDGES = np.logspace(-12, 3, 31)
"""The penalties per sample that are validated. The largest predicts the mean."""
_MAX_FREEDOM_PER_ROW = 0.5
_LAPACK_BLOCK = 32


class RidgeProblem:
    """The solutions for any penalties, from one factorisation of the features' correlation matrix.

    It is factored as Q T Qᵀ with T tridiagonal, in a quarter of an eigendecomposition's time.

    With about as many rows as features, a small penalty interpolates the noise and the variance
    of a prediction diverges. Validation on fewer rows does not show this, so penalties are bounded
    below: the effective degrees of freedom, Σ λ / (λ + ridge) over the eigenvalues λ of the
    correlation matrix, must not exceed half the number of rows.

    Parameters
    ----------
    moments : ndarray of shape (1 + target_count + feature_count,) * 2
        ZᵀZ for the rows Z = [1, targets, features]. There are at least two features.
    target_count : int
    """

    def __init__(self, moments: Floats, target_count: int) -> None:
        self._row_count, first = moments[0, 0], 1 + target_count
        means = moments[0] / self._row_count
        self._y_mean, self._x_mean = means[1:first], means[first:]
        scatter = moments[first:] - np.outer(moments[0, first:], means)
        norms = np.sqrt(np.maximum(np.diag(scatter, first), 1e-30))
        self._scale = norms[:, None]
        scatter /= self._scale
        correlation = (scatter[:, first:] / norms).T
        factors, self._diagonal, self._subdiagonal, self._reflector_scales, _ = lapack.dsytrd(
            correlation, lower=True, lwork=_LAPACK_BLOCK * len(norms), overwrite_a=True
        )
        self._reflectors = np.asfortranarray(factors[1:, :-1])
        self._cross = self._multiply_by_q(scatter[:, 1:first], "T")

    def find_min_ridge(self) -> float:
        """Find the smallest of `RIDGES` from which the degrees of freedom satisfy their bound."""
        freedom = _compute_freedom(self._diagonal, self._subdiagonal, RIDGES[:-1])
        too_small = np.flatnonzero(freedom > _MAX_FREEDOM_PER_ROW * self._row_count)
        return float(RIDGES[too_small.max(initial=-1) + 1])

    def solve_weights(self, ridges: Floats) -> tuple[Floats, Floats]:
        """Solve for the weights and intercepts, with a column for each element of `ridges`.

        `ridges` has shape (target_count,), or is several such arrays joined end to end.
        """
        repeats = len(ridges) // len(self._y_mean)
        solutions = np.ascontiguousarray(np.tile(self._cross, repeats))
        _solve_tridiagonal(self._diagonal, self._subdiagonal, ridges, solutions)
        weights = self._multiply_by_q(solutions, "N") / self._scale
        return weights, np.tile(self._y_mean, repeats) - self._x_mean @ weights

    def predict_path(self, features: Floats) -> Floats:
        """Predict for each of `RIDGES`, raised to the lower bound, as (ridges, rows, targets)."""
        ridges, indices = np.unique(np.maximum(RIDGES, self.find_min_ridge()), return_inverse=True)
        weights, intercepts = self.solve_weights(np.repeat(ridges, len(self._y_mean)))
        predictions = (features @ weights + intercepts).reshape(len(features), len(ridges), -1)
        return predictions.swapaxes(0, 1)[indices]

    def _multiply_by_q(self, matrix: Floats, transpose: str) -> Floats:
        work_size = 2 * _LAPACK_BLOCK * (matrix.shape[1] + 3 * _LAPACK_BLOCK)
        rest = lapack.dormqr(
            "L", transpose, self._reflectors, self._reflector_scales, matrix[1:], work_size
        )[0]
        return np.vstack([matrix[:1], rest])


@compile_kernel(nogil=True, error_model="numpy")
def _compute_freedom(diagonal: Floats, subdiagonal: Floats, ridges: Floats) -> Floats:
    """Compute n − ridge × d log det(T + ridge) / d ridge, from the pivots of the LDLᵀ factors.

    It is infinite for a ridge below T's rounding errors, which leaves the matrix indefinite.
    """
    freedom = np.zeros(len(ridges))
    for index, ridge in enumerate(ridges):
        pivot = derivative = 1.0
        for row in range(len(diagonal)):
            coupling = subdiagonal[row - 1] if row else 0.0
            multiplier = coupling / pivot
            derivative = 1 + multiplier * multiplier * derivative
            pivot = diagonal[row] + ridge - multiplier * coupling
            if pivot <= 0:
                freedom[index] = np.inf
                break
            freedom[index] += 1 - ridge * derivative / pivot
    return freedom


@compile_kernel(nogil=True, error_model="numpy")
def _solve_tridiagonal(diagonal: Floats, subdiagonal: Floats, ridges: Floats, x: Floats) -> None:
    """Replace each column of `x` by (T + its ridge)⁻¹ times it."""
    pivots = np.empty(x.shape)
    for column in range(len(ridges)):
        pivots[0, column] = diagonal[0] + ridges[column]
    for row in range(1, len(x)):
        coupling = subdiagonal[row - 1]
        for column in range(len(ridges)):
            multiplier = coupling / pivots[row - 1, column]
            pivots[row, column] = diagonal[row] + ridges[column] - multiplier * coupling
            x[row, column] -= multiplier * x[row - 1, column]
    for row in range(len(x) - 1, -1, -1):
        for column in range(len(ridges)):
            if row < len(subdiagonal):
                x[row, column] -= subdiagonal[row] * x[row + 1, column]
            x[row, column] /= pivots[row, column]
