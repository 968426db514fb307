"""The constraints that make the model dissipative, and least squares subject to them.

With a diagonal mass matrix M, the Coriolis terms do no work if, for each product of three
velocities, the coefficients that contribute it to νᵀMν̇ sum to zero when weighted by their masses.
"""

import numpy as np
from scipy import linalg, optimize

from compendium.arrays import Floats, Ints
from compendium.vehicle.statespace.system import Structure

_LOG_MASS_STD = 3.0
"""The prior standard deviation of the logarithm of each axis's typical kinetic energy."""
_MIN_QUADRATIC_DAMPING = 1e-3
"""At a velocity's RMS, per window length. It must be positive for the velocity to be bounded."""


class Constraints:
    """Energy conservation and positive damping for a subset of a structure's terms.

    Parameters
    ----------
    structure : Structure
    selected : ndarray of int
        Indices in `structure.terms`. A parameter vector starts with their coefficients.
    """

    def __init__(self, structure: Structure, selected: Ints) -> None:
        terms = [structure.terms[index] for index in selected]
        self._velocity_count = len(structure.layout.velocities)
        self._equations = structure.equations[selected]
        self._factors = structure.parameters.factors[structure.columns[selected]].astype(int)
        self._coriolis = np.flatnonzero([term.kind == "coriolis" for term in terms])
        self._damping = np.flatnonzero([term.kind == "damping" for term in terms])
        is_quadratic = [terms[i].signals[-1] == f"|{terms[i].equation}|" for i in self._damping]
        self._upper_bound = -_MIN_QUADRATIC_DAMPING / structure.window_s * np.array(is_quadratic)
        triples = ["".join(sorted((terms[i].equation, *terms[i].signals))) for i in self._coriolis]
        self._membership = np.unique(triples)[:, None] == np.array(triples, str)

    def solve(
        self, hessian: Floats, gradient: Floats, values: Floats, masses: Floats
    ) -> tuple[Floats, Floats]:
        """Minimise a quadratic expansion about `values` subject to the constraints.

        Returns the minimiser, and the masses for which it conserves energy. Their search starts
        from `masses`.
        """
        constrained = np.r_[self._coriolis, self._damping]
        order = np.r_[np.setdiff1d(np.arange(len(values)), constrained), constrained]
        factor = linalg.cholesky(hessian[np.ix_(order, order)], check_finite=False)
        target = factor @ values[order] - linalg.solve_triangular(factor, gradient[order], trans=1)
        # The trailing block is the problem in the constrained terms, with the others eliminated.
        start, count = len(values) - len(constrained), len(self._coriolis)
        block, block_target = factor[start:, start:], target[start:]
        basis = np.zeros((count, 0))
        if count:
            masses = self._fit_masses(block, block_target, masses)
            basis = linalg.null_space(self._build_work_matrix(masses))
        reduced = np.column_stack([block[:, :count] @ basis, block[:, count:], block_target])
        reduced, free_count = linalg.qr(reduced, mode="r")[0], basis.shape[1]
        matrix, right = reduced[free_count:, free_count:-1], reduced[free_count:, -1]
        norms = np.linalg.norm(matrix, axis=0)
        slack = optimize.nnls(-matrix / norms, right - matrix @ self._upper_bound, maxiter=5000)[0]
        damping = self._upper_bound - slack / norms
        right = reduced[:free_count, -1] - reduced[:free_count, free_count:-1] @ damping
        tail = np.r_[basis @ np.linalg.solve(reduced[:free_count, :free_count], right), damping]
        head = linalg.solve_triangular(
            factor[:start, :start], target[:start] - factor[:start, start:] @ tail
        )
        solution = np.empty(len(values))
        solution[order] = np.r_[head, tail]
        return solution, masses

    def build_implicit_tensor(self, values: Floats, masses: Floats) -> Floats:
        """Build `Parameters.implicit_tensor`, in which M times the Coriolis part is skew."""
        d = self._velocity_count
        work, index = np.zeros((d, d, d)), self._coriolis
        equations, (left, right, _) = self._equations[index], self._factors[index].T - 1
        work[equations, left, right] = masses[equations] * values[index]
        work = (work + work.transpose(0, 2, 1)) / 2
        tensor = np.zeros((d, d, 1 + 2 * d))
        tensor[:, :, 1 : 1 + d] = 2 / 3 * (work - work.transpose(1, 0, 2)) / masses[:, None, None]
        equations = self._equations[self._damping]
        tensor[equations, equations, self._factors[self._damping, 1]] = values[self._damping]
        return tensor.reshape(d * d, -1).T.copy()

    def _build_work_matrix(self, masses: Floats) -> Floats:
        rows = self._membership * masses[self._equations[self._coriolis]]
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def _fit_masses(self, factor: Floats, target: Floats, masses: Floats) -> Floats:
        """Find the masses under which the unconstrained estimate is closest to doing no work."""
        root = linalg.solve_triangular(factor, np.eye(len(factor)))[: len(self._coriolis)]
        estimate = root @ target

        is_in_equation = self._equations[self._coriolis, None] == np.arange(len(masses))
        covariance, prior = root @ root.T, np.eye(len(masses)) / _LOG_MASS_STD
        bound = 3 * _LOG_MASS_STD

        def whiten_work_matrix(log_masses: Floats) -> Floats:
            rows = self._build_work_matrix(np.exp(np.clip(log_masses, -bound, bound)))
            product = (projected := rows @ root) @ projected.T
            lower = np.linalg.cholesky(product + 1e-12 * np.diag(np.diag(product)))
            return linalg.solve_triangular(lower, rows, lower=True, check_finite=False)

        def compute_residuals(log_masses: Floats) -> Floats:
            return np.r_[whiten_work_matrix(log_masses) @ estimate, prior @ log_masses]

        def compute_jacobian(log_masses: Floats) -> Floats:
            # Taken at the nearest estimate that does no work, it gives the exact gradient.
            rows = whiten_work_matrix(log_masses)
            nearest = estimate - covariance @ (rows @ estimate @ rows)
            return np.vstack([rows * nearest @ is_in_equation, prior])

        log_masses = optimize.leastsq(
            compute_residuals,
            np.log(masses),
            Dfun=compute_jacobian,
            full_output=True,
            ftol=1e-3,
            maxfev=15,
            diag=np.ones(len(masses)),
        )[0]
        return np.exp(np.clip(log_masses, -bound, bound))
