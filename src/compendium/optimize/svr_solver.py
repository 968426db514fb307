"""An exact active-set solver for the dual of ε-support-vector regression:

    minimise ½ βᵀKβ − yᵀβ + ε‖β‖₁    subject to    Σβ = 0,  |β| ≤ C.

Most coefficients sit at 0 or ±C. The others, the *free set*, put their points exactly on the edge
of the ε-tube, which is a linear system. The solver keeps a Cholesky factor of that system and
moves one point in or out at a time. Unlike LIBSVM's pairwise steps this does not slow down as C
grows, and started from the solution of a nearby problem, as in a swarm, it needs few moves.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from compendium.arrays import Bools, Floats, Ints
from compendium.optimize.cholesky import (
    compile_loop,
    compute_dot,
    delete_column,
    factorize,
    solve_transposed,
    solve_upper,
)

# Keeps the factor positive for repeated points. It moves a prediction by about C × RIDGE.
RIDGE = 1e-10
TOLERANCE = 1e-7
"""How far a point may lie on the wrong side of the tube, as a fraction of the target's range."""
# A literal start value would make numba compile each kernel that receives it twice.
_int64: Callable[[Any], Any] = np.int64


class _Workspace(NamedTuple):
    """The solver's state. R is `factor`, and RᵀR is the free set's kernel matrix."""

    factor: Floats
    free_set: Ints
    rows: Ints
    lapack_arguments: NDArray[np.int32]
    side: Floats
    """±1 for a free point, by the edge of the tube that it is on, and 0 for the others."""
    ones: Floats
    """R⁻ᵀ1."""
    gaps: Floats
    """R⁻ᵀ(each free point's distance to its edge)."""
    applied_beta: Floats
    """The β that the residual was last updated to."""
    violations: Floats
    values: Floats


class DenseSolver:
    """Solves any number of problems that share a kernel matrix, one at a time.

    Parameters
    ----------
    kernel : ndarray of shape (n, n)
    """

    def __init__(self, kernel: Floats) -> None:
        n = len(kernel)
        # An odd number of cache lines per row spreads a column over the cache's sets.
        factor = np.empty((n + 1, (n + 7) // 8 * 8 | 8))
        vectors, (free_set, rows) = np.empty((6, n)), np.empty((2, n), np.int64)
        self._kernel = kernel
        self._workspace = _Workspace(factor, free_set, rows, np.empty(3, np.int32), *vectors)

    def solve(
        self, y: Floats, train: Bools, c: float, epsilon: float, betas: Floats
    ) -> tuple[Floats, Floats]:
        """Replace the guesses `betas`, which need not be feasible, by the solutions.

        Parameters
        ----------
        y, betas : ndarray of shape (output_count, n)
        train : ndarray of shape (n,)
            Which rows to fit.
        c, epsilon : float

        Returns
        -------
        biases : ndarray of shape (output_count,)
        errors : ndarray of shape (output_count, n)
            y − prediction for every row, the held-out ones included.
        """
        biases, errors = np.empty(len(y)), np.empty_like(y)
        for output, y_range in enumerate(y.max(axis=1) - y.min(axis=1)):
            _make_feasible(betas[output], train, c)
            biases[output], errors[output] = self.minimize(
                y[output], train, c, epsilon, betas[output], TOLERANCE * y_range
            )
        return biases, errors

    def minimize(
        self, y: Floats, train: Bools, c: float, epsilon: float, beta: Floats, tolerance: float
    ) -> tuple[float, Floats]:
        """As `solve` for one output, from a `beta` within the bounds, whose sum is kept."""
        residual, tolerance = y.copy(), tolerance + 1e-13 * c
        bias = _minimize(
            self._kernel, y, train, c, epsilon, beta, tolerance, residual, self._workspace
        )
        if math.isnan(bias):
            raise ArithmeticError(f"the SVR solver did not converge at C={c:g}: scale the data")
        return bias, residual - bias


@compile_loop
def _make_feasible(beta: Floats, train: Bools, c: float) -> None:
    excess = 0.0
    for i in range(len(beta)):
        if not train[i]:
            beta[i] = 0.0
        elif abs(beta[i]) > c * (1 - 1e-12):
            beta[i] = np.sign(beta[i]) * c
        excess += beta[i]
    for at_bound in (False, True):
        for i in range(len(beta)):
            if abs(excess) > 1e-13 * c and beta[i] * excess > 0 and (abs(beta[i]) == c) == at_bound:
                cut = np.sign(excess) * min(abs(beta[i]), abs(excess))
                beta[i] -= cut
                excess -= cut


@compile_loop
def _minimize(
    kernel: Floats,
    y: Floats,
    train: Bools,
    c: float,
    epsilon: float,
    beta: Floats,
    tolerance: float,
    residual: Floats,
    work: _Workspace,
) -> float:
    """Improve a feasible `beta`, take `residual` from y to y − Kβ, and return the bias or NaN."""
    for i in range(len(y)):
        work.applied_beta[i] = 0.0
    size, bias = _initialize_free_set(kernel, beta, c, work), 0.0
    side, gaps = work.side, work.gaps

    for _ in range(20 * len(y) + 100):
        # Starting each round from true residuals also clears the last round's rounding errors.
        _update_residual(kernel, beta, residual, work)
        largest_gap = 0.0
        for k in range(size):
            i = work.free_set[k]
            gaps[k] = residual[i] - bias - RIDGE * beta[i] - epsilon * side[i]
            largest_gap = max(largest_gap, abs(gaps[k]))
        if largest_gap > tolerance:
            solve_transposed(work.factor, size, gaps)
            size, bias = _take_newton_steps(size, bias, beta, c, work)
            _update_residual(kernel, beta, residual, work)
        for k in range(size):
            gaps[k] = 0.0

        count = _find_violators(residual, bias, beta, train, epsilon, tolerance, size, work)
        if count == 0:
            return _centre_bias(residual, bias, beta, train, c, epsilon)
        for k in range(count):
            j = work.rows[k]
            error = y[j] - compute_dot(kernel[j], beta, len(y)) - bias
            # The candidates before it may have removed most of its violation.
            if _compute_violation(error, beta[j], epsilon) > work.violations[j] / 2:
                side[j] = np.sign(beta[j] if beta[j] else error)
                _add_point(kernel[j], j, error - RIDGE * beta[j] - epsilon * side[j], size, work)
                size, bias = _take_newton_steps(size + 1, bias, beta, c, work)
    return np.nan


@compile_loop
def _initialize_free_set(kernel: Floats, beta: Floats, c: float, work: _Workspace) -> int:
    """Factorise with the points nearest to 0 or ±C last, where deleting them is cheapest."""
    size, free_set, margins = _int64(0), work.free_set, work.values
    for i in range(len(beta)):
        margins[i] = min(abs(beta[i]), c - abs(beta[i]))
        work.side[i] = 0.0
        if margins[i] > 0:
            work.side[i] = np.sign(beta[i])
            _insert_sorted(free_set, size, i, margins)
            size += 1
    for a in range(size):
        source, row = kernel[free_set[a]], work.factor[a]
        for b in range(uint64(a), uint64(size)):
            row[b] = source[uint64(free_set[b])]
        row[a] += RIDGE
        work.ones[a] = 1.0
    factorize(work.factor, size, work.lapack_arguments)
    solve_transposed(work.factor, size, work.ones)
    return size


@compile_loop
def _insert_sorted(rows: Ints, count: int, row: int, keys: Floats) -> None:
    """Insert `row` among the first `count` of `rows`, which are in decreasing order of `keys`."""
    while count and keys[uint64(rows[uint64(count - 1)])] < keys[row]:
        rows[uint64(count)] = rows[uint64(count - 1)]
        count -= 1
    rows[count] = row


@compile_loop
def _compute_violation(error: float, coefficient: float, epsilon: float) -> float:
    """Return the KKT violation of a point at 0 or ±C."""
    if coefficient == 0:
        return abs(error) - epsilon
    return epsilon - error if coefficient > 0 else epsilon + error


@compile_loop
def _find_violators(
    residual: Floats,
    bias: float,
    beta: Floats,
    train: Bools,
    epsilon: float,
    tolerance: float,
    size: int,
    work: _Workspace,
) -> int:
    """Write the largest violators to `work.rows`, largest first, and return their number."""
    violations, rows, side = work.violations, work.rows, work.side
    for i in range(uint64(len(beta))):
        violation = _compute_violation(residual[i] - bias, beta[i], epsilon)
        violations[i] = violation if train[i] & (side[i] == 0) else 0.0
    # A round's fixed cost is size × n, so a larger problem takes more candidates per round.
    count, max_count, threshold = _int64(0), 16 + size // 8 + len(beta) // 128, tolerance
    for row in range(len(beta)):
        if violations[uint64(row)] > threshold:
            count = min(count + 1, max_count)
            _insert_sorted(rows, count - 1, row, violations)
            if count == max_count:
                threshold = violations[rows[count - 1]]
    return count


@compile_loop
def _take_newton_steps(
    size: int, bias: float, beta: Floats, c: float, work: _Workspace
) -> tuple[int, float]:
    """Take Newton steps on the free set, dropping each point that reaches 0 or ±C on the way."""
    free_set, side, ones, gaps, step = work.free_set, work.side, work.ones, work.gaps, work.values
    while size:
        shift = compute_dot(ones, gaps, size) / compute_dot(ones, ones, size)
        bias += shift
        for k in range(uint64(size)):
            gaps[k] -= shift * ones[k]
        if size == 1:  # The fixed Σβ fixes a single point, which only sets the bias.
            break
        solve_upper(work.factor, size, gaps, step)
        # A nearly singular free set would otherwise let rounding errors change Σβ.
        total = 0.0
        for k in range(uint64(size - 1)):
            total += step[k]
        step[size - 1] = -total

        length, blocking_index, bound = 1.0, _int64(-1), 0.0
        for k in range(uint64(size)):
            i = uint64(free_set[k])
            limit = side[i] * c * (step[k] * side[i] > 0)
            if abs(limit - beta[i]) < length * abs(step[k]):
                length, blocking_index, bound = abs((limit - beta[i]) / step[k]), _int64(k), limit
        for k in range(uint64(size)):
            beta[uint64(free_set[k])] += length * step[k]
            gaps[k] *= 1 - length
        if blocking_index < 0:
            break
        beta[free_set[blocking_index]], side[free_set[blocking_index]] = bound, 0.0
        delete_column(work.factor, size, blocking_index, ones, gaps)
        size -= 1
        for k in range(uint64(blocking_index), uint64(size)):
            free_set[k] = free_set[k + uint64(1)]
    return size, bias


@compile_loop
def _add_point(kernel_row: Floats, row: int, gap: float, size: int, work: _Workspace) -> None:
    factor, column = work.factor, work.values
    for k in range(uint64(size)):
        column[k] = kernel_row[uint64(work.free_set[k])]
    solve_transposed(factor, size, column)
    pivot = np.sqrt(max(kernel_row[row] + RIDGE - compute_dot(column, column, size), RIDGE))
    for k in range(uint64(size)):
        factor[k, uint64(size)] = column[k]
    factor[size, size], work.free_set[size] = pivot, row
    work.ones[size] = (1 - compute_dot(column, work.ones, size)) / pivot
    work.gaps[size] = (gap - compute_dot(column, work.gaps, size)) / pivot


@compile_loop
def _centre_bias(
    residual: Floats, bias: float, beta: Floats, train: Bools, c: float, epsilon: float
) -> float:
    """With every coefficient at 0 or ±C the bias has a range. Take its middle, as LIBSVM does."""
    low, high, rounding = -np.inf, np.inf, 1e-11 * c
    for i in range(len(beta)):
        if train[i]:
            if beta[i] < c - rounding:
                low = max(low, residual[i] + (epsilon if beta[i] < -rounding else -epsilon))
            if beta[i] > rounding - c:
                high = min(high, residual[i] + (-epsilon if beta[i] > rounding else epsilon))
    return (low + high) / 2 if -np.inf < low < high < np.inf else bias


@compile_loop
def _update_residual(kernel: Floats, beta: Floats, residual: Floats, work: _Workspace) -> None:
    """Bring `residual` from y − K `work.applied_beta` to y − K `beta`."""
    n, count, rows, changes = uint64(len(beta)), 0, work.rows, work.values
    for i in range(n):
        change = beta[i] - work.applied_beta[i]
        rows[uint64(count)], changes[uint64(count)], work.applied_beta[i] = i, change, beta[i]
        count += change != 0
    for k in range(0, count - 3, 4):
        r0, r1 = kernel[rows[k]], kernel[rows[k + 1]]
        r2, r3 = kernel[rows[k + 2]], kernel[rows[k + 3]]
        d0, d1, d2, d3 = changes[k], changes[k + 1], changes[k + 2], changes[k + 3]
        for i in range(n):
            residual[i] -= d0 * r0[i] + d1 * r1[i] + d2 * r2[i] + d3 * r3[i]
    for k in range(count - count % 4, count):
        r0, d0 = kernel[rows[k]], changes[k]
        for i in range(n):
            residual[i] -= d0 * r0[i]
