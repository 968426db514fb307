"""The three linear least-squares treatments of bearings."""

import math

import numpy as np

from compendium.arrays import Floats
from compendium.bearings.geometry import (
    MIN_BEARINGS,
    Bearings,
    compute_bearing,
    compute_direction,
    compute_length,
)
from compendium.bearings.mle import solve_from_curve
from compendium.bearings.solution import Solution
from compendium.jit import compile_kernel
from compendium.validation import check_integer

MAX_DEGREE = 10
_REFINEMENT_COUNT = 8
_compile = compile_kernel(nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"})


def fit_polynomial(bearings: Bearings, degree: int | None = None) -> Floats:
    """Fit bearing as a polynomial in time, by least squares.

    Parameters
    ----------
    bearings : Bearings
    degree : int, optional
        By default, the Bayesian information criterion selects one for each run.

    Returns
    -------
    ndarray of the shape of `bearings.bearing`
        The fitted bearings in degrees, unwrapped.
    """
    _check_degree(degree, len(bearings.t))
    measured = np.ascontiguousarray(np.atleast_2d(bearings.unwrapped))
    return bearings.squeeze_runs(_fit_polynomials(bearings.t.copy(), measured, degree or 0))


def track_polynomial(bearings: Bearings, times: Floats, degree: int | None = None) -> Floats:
    """Refit the polynomial to one run's bearings up to each time, and return its newest value.

    Parameters
    ----------
    bearings : Bearings
    times : ndarray of shape (time_count,)
        Seconds. A time with too few bearings for the fit gives NaN.
    degree : int, optional
        As in `fit_polynomial`.
    """
    _check_degree(degree, len(bearings.t))
    t, measured = bearings.t.copy(), bearings.select_runs(0).unwrapped
    min_count = max(MIN_BEARINGS, (degree or 0) + 1)
    return np.array(
        [
            _fit_polynomials(t[:n], measured[None, :n], degree or 0)[0, -1]
            if n >= min_count
            else np.nan
            for n in np.searchsorted(t, times, "right")
        ]
    )


def _check_degree(degree: int | None, sample_count: int) -> None:
    if degree is not None:
        check_integer("degree", degree, 1, min(MAX_DEGREE, sample_count - 1))


@_compile
def _remove_component(values: Floats, unit_vector: Floats) -> float:
    """Subtract from `values` their projection on `unit_vector`, and return its length."""
    length = 0.0
    for k in range(len(values)):
        length += values[k] * unit_vector[k]
    for k in range(len(values)):
        values[k] -= length * unit_vector[k]
    return length


@_compile
def _fit_polynomials(t: Floats, measured: Floats, degree: int) -> Floats:
    """Fit each row of `measured`; `degree` 0 selects one by BIC.

    It is compiled because the paper's claim of speed sets it against the compiled network.
    """
    count = len(t)
    # In an orthonormal basis, the fit of each lower degree is the first few terms of the highest.
    basis = np.empty(((degree or min(MAX_DEGREE, count // 3)) + 1, count))
    for order in range(len(basis)):
        row, squares = basis[order], 0.0
        for k in range(count):
            row[k] = (
                (2 * (t[k] - t[0]) / (t[-1] - t[0]) - 1) * basis[order - 1, k] if order else 1.0
            )
        for lower in range(order - 1, -1, -1):
            _remove_component(row, basis[lower])
        for k in range(count):
            squares += row[k] ** 2
        for k in range(count):
            row[k] /= math.sqrt(squares) + 1e-300
    fitted, residuals = np.empty(measured.shape), np.empty(count)
    for run in range(len(measured)):
        for k in range(count):
            residuals[k] = measured[run, k]
        min_criterion = np.inf
        for order in range(len(basis)):
            _remove_component(residuals, basis[order])
            squares = 0.0
            for k in range(count):
                squares += residuals[k] ** 2
            criterion = count * math.log(max(squares, 1e-18)) + order * math.log(count)
            if degree or criterion < min_criterion:
                min_criterion = criterion
                for k in range(count):
                    fitted[run, k] = measured[run, k] - residuals[k]
    return fitted


def solve_polynomial(bearings: Bearings, degree: int | None = None) -> Solution:
    """Fit a steady track to a polynomial in time: the baseline that the paper describes.

    Parameters
    ----------
    bearings : Bearings
    degree : int, optional
        As in `fit_polynomial`.
    """
    return solve_from_curve(bearings, fit_polynomial(bearings, degree))


def solve_pseudo_linear(bearings: Bearings) -> Solution:
    """Minimise the target's distances from the lines of sight.

    These are linear in its state, but shrink near the observer, so the range is biased low.

    Parameters
    ----------
    bearings : Bearings
    """
    return _solve_lines_of_sight(bearings, refinement_count=0)


def solve_instrumental(bearings: Bearings) -> Solution:
    """Remove the pseudo-linear bias with instruments from fitted bearings, weighted by 1 / range².

    Parameters
    ----------
    bearings : Bearings
    """
    return _solve_lines_of_sight(bearings, _REFINEMENT_COUNT)


def _solve_lines_of_sight(bearings: Bearings, refinement_count: int) -> Solution:
    duration = bearings.t[-1] - bearings.t[0]
    tau = ((bearings.t - bearings.t[-1]) / duration)[:, None]
    own = bearings.own - bearings.own[-1]
    states = []
    for normals in compute_direction(bearings.by_run + 90):
        design, offsets = np.hstack([normals, tau * normals]), (normals * own).sum(axis=1)
        state = np.linalg.lstsq(design, offsets)[0]
        for _ in range(refinement_count):
            sight = state[:2] + tau * state[2:] - own
            fitted = sight[:, ::-1] * [1, -1] / np.maximum(compute_length(sight), 1)[:, None] ** 3
            instruments = np.hstack([fitted, tau * fitted]).T
            state = np.linalg.lstsq(instruments @ design, instruments @ offsets)[0]
        states.append(state)
    relative = bearings.squeeze_runs(np.array(states) / [1, 1, duration, duration])
    # With a steady observer, these equations are solved by the observer's own track.
    relative = np.where(compute_length(relative)[..., None] > 1, relative, np.nan)
    state = relative + np.r_[bearings.own[-1], 0, 0]
    return Solution(own=bearings.own[-1], bearing_deg=compute_bearing(relative), state=state)
