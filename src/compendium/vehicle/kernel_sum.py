"""The prediction of a fitted SVR, arranged for the many small calls of a free run."""

import math

import numpy as np

from compendium.arrays import Floats
from compendium.jit import compile_kernel
from compendium.optimize.svr import FixedSVR

_BLOCK_ENTRIES = 50_000
"""A block of the kernel matrix with this many entries stays in the processor's cache."""
_MIN_EXPONENT, _SQUARING_COUNT = -40.0, 6
_SERIES = np.array([1 / math.factorial(power) for power in range(9, 0, -1)])


class KernelSum:
    """b + Σ βᵢ exp(−γ‖x − xᵢ‖²), with one matrix product for the exponents and one for the sum.

    Parameters
    ----------
    svr : FixedSVR
        Fitted to targets of shape (n, output_count).
    """

    def __init__(self, svr: FixedSVR) -> None:
        vectors, self._coefficients = svr.support_vectors_, svr.dual_coef_
        # Centring limits the cancellation in ‖x‖² − 2xᵀxᵢ + ‖xᵢ‖².
        self._center = vectors.sum(axis=0) / max(len(vectors), 1)
        vectors = vectors - self._center
        rows = [2 * vectors.T, -np.sum(vectors**2, axis=1), -np.ones(len(vectors))]
        self._exponent_matrix = svr.gamma * np.ascontiguousarray(np.vstack(rows))
        self._intercept = svr.intercept_ + self._coefficients.sum(axis=0)

    def evaluate(self, x: Floats) -> Floats:
        """Predict for `x` of shape (n, feature_count), which is not validated."""
        extended = np.ones((len(x), x.shape[1] + 2))
        centered = np.subtract(x, self._center, out=extended[:, :-2])
        extended[:, -1] = np.vecdot(centered, centered)
        outputs = np.empty((len(x), len(self._intercept)))
        row_count = max(32, _BLOCK_ENTRIES // max(len(self._coefficients), 1))
        for start in range(0, len(x), row_count):
            kernel = extended[start : start + row_count] @ self._exponent_matrix
            _apply_expm1(kernel.reshape(-1))
            outputs[start : start + row_count] = kernel @ self._coefficients
        return outputs + self._intercept


@compile_kernel(nogil=True, fastmath={"contract"})
def _apply_expm1(values: Floats) -> None:
    """Replace each x ≤ 0 by exp(x) − 1, to rounding. Unlike NumPy's, this vectorises on AVX2."""
    for index in range(len(values)):
        x, result = max(values[index], _MIN_EXPONENT) / (1 << _SQUARING_COUNT), 0.0
        for term in range(len(_SERIES)):
            result = result * x + _SERIES[term]
        result *= x
        for _ in range(_SQUARING_COUNT):
            result *= result + 2
        values[index] = result
