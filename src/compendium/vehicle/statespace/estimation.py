"""Levenberg-Marquardt estimation on multi-step error, with a Gaussian prior on the parameters."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from compendium.arrays import Floats, Ints
from compendium.vehicle.statespace.constraints import Constraints
from compendium.vehicle.statespace.integrator import Parameters
from compendium.vehicle.statespace.system import Structure
from compendium.vehicle.statespace.windows import (
    FOLD_COUNT,
    GROUP_COUNT,
    Linearization,
    NormalEquations,
    Simulation,
    Windows,
)

TOLERANCE = 3e-3
"""The relative decrease of the loss below which a search has converged."""
_MAX_RETRIES = 6
_JITTER = 1e-11
"""Relative to the diagonal of JᵀJ, which is singular when an input never varies independently."""


class Estimate(NamedTuple):
    """A parameter vector, and the masses for which it conserves energy."""

    values: Floats
    masses: Floats


class PhysicalProblem:
    """The coefficients of some terms, under the constraints that make them dissipative.

    The prior variance of the terms beyond the rigid body's follows the evidence, pooled
    within an equation and kind of term (MacKay 1992, Bayesian interpolation).

    Parameters
    ----------
    structure : Structure
    parameters : Parameters
        The values of everything that is not estimated.
    selected : ndarray of int
        Increasing indices in `structure.terms`.

    Attributes
    ----------
    precision : ndarray of shape (len(selected),)
        The inverse variances of the zero-mean prior.
    """

    def __init__(self, structure: Structure, parameters: Parameters, selected: Ints) -> None:
        self.parameters, self.selected = parameters, selected
        self._constraints = Constraints(structure, selected)
        equations, terms = structure.equations[selected], [structure.terms[i] for i in selected]
        self.entries = equations, structure.columns[selected]
        self._factors = structure.parameters.factors[: self.entries[1].max() + 1]
        self._is_adaptive = np.array([not term.is_rigid_body for term in terms])
        self._unit = structure.acceleration_scale[equations]
        self.precision = (self._unit * np.where(self._is_adaptive, 0.3, 30)) ** -2.0
        labels = [f"{term.equation} {term.kind} {term.is_rigid_body}" for term in terms]
        self._groups = np.unique(labels, return_inverse=True)[1]

    def build_parameters(self, estimate: Estimate) -> Parameters:
        """Insert `estimate` into `parameters`."""
        coefficients = np.zeros((len(estimate.masses), len(self._factors)))
        coefficients[self.entries] = estimate.values
        tensor = self._constraints.build_implicit_tensor(*estimate)
        return self.parameters._replace(
            factors=self._factors, coefficients=coefficients, implicit_tensor=tensor
        )

    def minimize(
        self, windows: Windows, estimate: Estimate, iterations: int, tolerance: float = TOLERANCE
    ) -> tuple[Estimate, Simulation]:
        """Take at most `iterations` steps, re-estimating the error scale and prior before each."""
        simulation, damping = windows.simulate(self.build_parameters(estimate)), 1e-3
        for _ in range(iterations):
            linear = windows.linearize(simulation)
            parts = linear.build_normal_equations(*self.entries, windows.folds, windows.pool)
            hessian, gradient = (part.sum(axis=0) for part in parts)
            self._update_prior(hessian, gradient, estimate)
            loss = windows.compute_loss(simulation.errors, linear.scale)
            loss += self.precision @ estimate.values**2 / 2
            for _ in range(_MAX_RETRIES):
                trial = self.solve(hessian, gradient, estimate, damping)
                result = windows.simulate(self.build_parameters(trial))
                new_loss = windows.compute_loss(result.errors, linear.scale)
                new_loss += self.precision @ trial.values**2 / 2
                if new_loss < loss:
                    break
                damping = max(damping * 6, 1e-5)
            else:
                break
            estimate, simulation, damping = trial, result, damping / 10
            if new_loss > (1 - tolerance) * loss:
                break
        return estimate, simulation

    def solve(self, hessian: Floats, gradient: Floats, start: Estimate, damping: float) -> Estimate:
        """Take one damped Gauss-Newton step from `start`, given the data's normal equations."""
        hessian = self._add_prior(hessian)
        hessian[np.diag_indices_from(hessian)] *= 1 + damping
        gradient = gradient + self.precision * start.values
        return Estimate(*self._constraints.solve(hessian, gradient, *start))

    def _update_prior(self, hessian: Floats, gradient: Floats, estimate: Estimate) -> None:
        if not self._is_adaptive.any():
            return
        root = self._compute_covariance_root(hessian)
        mean = estimate.values - root @ ((gradient + self.precision * estimate.values) @ root)
        determined = np.maximum(1 - self.precision * np.sum(root**2, axis=1), 0)
        squares = (mean / self._unit) ** 2
        # One pseudo-observation shrinks a term's variance to its group's, and a group's to 0.1².
        group_sums = np.bincount(self._groups, squares), np.bincount(self._groups, determined)
        group_variance = (group_sums[0] + 0.1**2) / (group_sums[1] + 1)
        variance = (squares + group_variance[self._groups]) / (determined + 1)
        precision = 1 / (np.minimum(variance, 3.0**2) * self._unit**2)
        self.precision = np.where(self._is_adaptive, precision, self.precision)

    def refit_without_folds(
        self, estimate: Estimate, equations: NormalEquations
    ) -> list[Parameters]:
        """Refit without each fold in turn, by one Gauss-Newton step from `estimate`."""
        hessians, gradients = (
            part.reshape(FOLD_COUNT, -1, *part.shape[1:]).sum(axis=1) for part in equations
        )
        hessian, gradient = hessians.sum(axis=0), gradients.sum(axis=0)
        return [
            self.build_parameters(self.solve(hessian - h, gradient - g, estimate, 1e-6))
            for h, g in zip(hessians, gradients, strict=True)
        ]

    def compute_standard_errors(
        self,
        windows: Windows,
        estimate: Estimate,
        linear: Linearization,
        equations: NormalEquations,
    ) -> Floats:
        """Combine a jackknife over `GROUP_COUNT` groups, the prior, and the numerical errors."""
        hessians, gradients = equations
        total, gradient = hessians.sum(axis=0), gradients.sum(axis=0)
        hessian = self._add_prior(total)

        def compute_shift(h: Floats, g: Floats) -> Floats:
            factor = _factorize(hessian - h)
            return linalg.cho_solve(factor, g - gradient / GROUP_COUNT, check_finite=False)

        shifts = list(windows.pool.map(compute_shift, hessians, gradients))
        root = self._compute_covariance_root(total)
        covariance, (parameters, errors, *_) = root @ root.T, linear.simulation
        finer = parameters._replace(substep_count=2 * parameters.substep_count)
        change = linear.weights * (windows.compute_errors(finer) - errors).reshape(len(errors), -1)
        # Richardson extrapolation of a second-order method.
        bias = 4 / 3 * covariance @ linear.compute_gradient(change, *self.entries)
        remaining = self.solve(total, gradient, estimate, 0).values - estimate.values
        # Neighbouring groups share a window's length of samples, which the jackknife would ignore.
        overlap = min(windows.steps[-1] * GROUP_COUNT / len(windows.runs), 1)
        jackknife = (1 + overlap) * (GROUP_COUNT - 1) * np.var(shifts, axis=0)
        return np.sqrt(jackknife + covariance**2 @ self.precision + bias**2 + remaining**2)

    def _add_prior(self, hessian: Floats) -> Floats:
        total = hessian.copy()
        total[np.diag_indices_from(total)] += self.precision + _JITTER * np.diag(hessian)
        return total

    def _compute_covariance_root(self, hessian: Floats) -> Floats:
        """Compute R such that RRᵀ is the posterior covariance."""
        return np.triu(
            linalg.lapack.dtrtri(_factorize(self._add_prior(hessian))[0], lower=True)[0].T
        )


def _factorize(matrix: Floats) -> tuple[Floats, bool]:
    """Compute the lower Cholesky factor in place. The transpose is in LAPACK's memory order."""
    return linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
