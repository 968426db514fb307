"""ε-SVR on more samples than a kernel matrix can hold, in memory linear in their number.

The dual is minimised over a working set of points at a time, exactly, with the other coefficients
fixed. A fit to half of the samples gives the start: it tells which points lie clearly inside or
outside the tube, so that the first working set holds those near its edge.
"""

import numpy as np

from compendium.arrays import Bools, Floats, Ints
from compendium.optimize.rbf import compute_rbf_kernel, multiply_rbf_kernel
from compendium.optimize.svr_solver import RIDGE, DenseSolver

MAX_DENSE_SAMPLES = 4000
"""The largest kernel matrix in memory. With its factor, it takes up to 256 MB."""
TOLERANCE = 0.01
"""The largest KKT violation, as a fraction of the RMS error of the fit to half of the samples."""


class DecompositionSolver:
    """Solves the problems of `DenseSolver`, computing kernel entries as they are needed.

    Parameters
    ----------
    x : ndarray of shape (n, feature_count)
    gamma : float
    """

    def __init__(self, x: Floats, gamma: float) -> None:
        self._x, self._gamma = x, gamma

    def solve(
        self, y: Floats, train: Bools, c: float, epsilon: float, betas: Floats
    ) -> tuple[Floats, Floats]:
        """As `DenseSolver.solve`, except that the guesses in `betas` are not used."""
        x, gamma, errors = self._x, self._gamma, np.empty_like(y)
        betas[:] = 0
        biases, betas[:, train], errors[:, train] = _fit(x[train], y[:, train], gamma, c, epsilon)
        errors[:, ~train] = y[:, ~train] - _multiply(x[~train], x, gamma, betas) - biases[:, None]
        return biases, errors


Solver = DenseSolver | DecompositionSolver


def create_solver(x: Floats, gamma: float) -> Solver:
    """Create the solver that suits the number of rows of `x`."""
    if len(x) > MAX_DENSE_SAMPLES:
        return DecompositionSolver(x, gamma)
    return DenseSolver(compute_rbf_kernel(x, x, gamma))


def _fit(
    x: Floats, y: Floats, gamma: float, c: float, epsilon: float
) -> tuple[Floats, Floats, Floats]:
    """Return the biases, coefficients and errors for `y` of shape (output_count, n)."""
    betas = np.zeros(y.shape)
    if len(x) <= MAX_DENSE_SAMPLES:
        solver, all_rows = create_solver(x, gamma), np.ones(len(x), bool)
        biases, errors = solver.solve(np.ascontiguousarray(y), all_rows, c, epsilon, betas)
        return biases, betas, errors
    # Random, because every second row could alias with a periodic record.
    is_coarse = np.random.default_rng(0).permutation(len(x)) < len(x) // 2
    biases, errors = DecompositionSolver(x, gamma).solve(y, is_coarse, c, epsilon, betas)
    betas = np.array([_guess_beta(*pair, c, epsilon) for pair in zip(betas, errors, strict=True)])
    residuals = y - _multiply(x, x, gamma, betas)
    for output, error in enumerate(errors):
        tolerance = TOLERANCE * np.sqrt(np.mean(error[~is_coarse] ** 2)) + 3 * RIDGE * c
        margins = np.abs(np.abs(error) - epsilon)
        biases[output] = _minimize(
            x, gamma, c, epsilon, betas[output], residuals[output], margins, tolerance
        )
    return biases, betas, residuals - biases[:, None]


def _multiply(a: Floats, x: Floats, gamma: float, betas: Floats) -> Floats:
    """Compute Kβ at the rows of `a`, as (output_count, len(a))."""
    support = betas.any(axis=0)
    return multiply_rbf_kernel(a, x[support], gamma, betas.T[support]).T


def _minimize(
    x: Floats,
    gamma: float,
    c: float,
    epsilon: float,
    beta: Floats,
    residual: Floats,
    margins: Floats,
    tolerance: float,
) -> float:
    """Improve a feasible `beta` and its `residual` y − Kβ in place, and return the bias.

    The first working set holds the points with the smallest `margins`.
    """
    low, high = _compute_bias_limits(residual, beta, c, epsilon)
    violations = -margins
    for _ in range(len(x)):
        is_free = (beta != 0) & (np.abs(beta) < c)
        if is_free.sum() <= MAX_DENSE_SAMPLES // 2:
            rows = _find_largest(np.where(is_free, np.inf, violations), MAX_DENSE_SAMPLES)
        else:
            rows = _select_neighbourhood(x, low, high, is_free, tolerance)
        points, updated = x[rows], beta[rows]
        kernel, all_rows = compute_rbf_kernel(points, points, gamma), np.ones(len(rows), bool)
        y = residual[rows] + kernel @ updated
        bias, _ = DenseSolver(kernel).minimize(y, all_rows, c, epsilon, updated, tolerance / 100)
        residual -= _multiply(x, points, gamma, (updated - beta[rows])[None])[0]
        beta[rows] = updated
        low, high = _compute_bias_limits(residual, beta, c, epsilon)
        if low.max() - high.min() <= tolerance:
            return float(low.max() + high.min()) / 2
        violations = np.maximum(low - bias, bias - high)
    raise ArithmeticError(f"the SVR solver did not converge at C={c:g}: scale the data")


def _select_neighbourhood(
    x: Floats, low: Floats, high: Floats, is_free: Bools, tolerance: float
) -> Ints:
    """Select a working set when the free set is too large, which means that the kernel is narrow.

    It holds the worst violator's neighbours, and the extremes of `low` and `high`, which tie the
    neighbourhoods to one bias.
    """
    bias, size = np.median(low[is_free]), MAX_DENSE_SAMPLES // 4
    violations = np.maximum(low - bias, bias - high)
    distances = np.square(x - x[violations.argmax()]).sum(axis=1)
    distances[violations < -10 * tolerance] = np.inf
    extremes = [_find_largest(values, max(size // 16, 1)) for values in (low, -high)]
    return np.unique(np.concatenate([_find_largest(-distances, size), *extremes]))


def _guess_beta(coarse_beta: Floats, errors: Floats, c: float, epsilon: float) -> Floats:
    """Extend a fit to half of the samples, whose `errors` on all are given, to a feasible β."""
    if np.count_nonzero(np.abs(coarse_beta) == c) <= np.count_nonzero(coarse_beta) / 2:
        return coarse_beta
    excesses = np.abs(errors) - epsilon
    beta = np.where(excesses > 0, c * np.sign(errors), 0)
    imbalance = int(np.sign(beta).sum())
    beta[np.argsort(np.where(beta * imbalance > 0, excesses, np.inf))[: abs(imbalance)]] = 0
    return beta


def _compute_bias_limits(
    residual: Floats, beta: Floats, c: float, epsilon: float
) -> tuple[Floats, Floats]:
    """Compute the lowest and highest bias at which each point meets its KKT condition."""
    low = np.where(beta < c, residual + np.where(beta < 0, epsilon, -epsilon), -np.inf)
    high = np.where(beta > -c, residual + np.where(beta > 0, -epsilon, epsilon), np.inf)
    return low, high


def _find_largest(values: Floats, count: int) -> Ints:
    return np.argpartition(-values, count - 1)[:count]
