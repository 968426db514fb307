"""Target motion analysis by batch likelihood, and the bound on any unbiased estimate.

A target on a steady course has four unknowns. With independent Gaussian errors of deviation σ,
the most likely track minimises the squared bearing residuals, and the Cramér–Rao bound on its
covariance is σ² (JᵀJ)⁻¹, where J is the derivative of the bearings by the unknowns.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import orth
from scipy.special import fdtrc, stdtrit

from compendium.arrays import Floats
from compendium.bearings import mle_solver
from compendium.bearings.geometry import MAX_RANGE_M, Bearings, PolarFrame, compute_direction
from compendium.bearings.solution import FALSE_ALARM_RATE, CheckedSolution, Solution

_TREND_DEGREE = 8
_APPROACH_SD = 10.0
"""Of the distance that the target moves relative to the observer, in units of its last range."""


def solve_maximum_likelihood(bearings: Bearings) -> Solution:
    """Fit a steady track by least squares on the bearings. It needs no initial state.

    Parameters
    ----------
    bearings : Bearings
    """
    frame = PolarFrame.from_track(bearings.t, bearings.own)
    run_count, sample_count = bearings.by_run.shape
    polar, products = np.zeros((run_count, 4)), np.empty((run_count, 5, 5))
    mle_solver.fit_least_squares(
        frame.observer, np.radians(bearings.by_run, order="C"), polar, products
    )
    freedom = np.full(run_count, sample_count - 4.0)
    covariance = _compute_covariance(products, products[:, 4, 4] / freedom)
    fields = _convert_fields(frame, polar, covariance) | {"degrees_of_freedom": freedom}
    return Solution(own=frame.last_position, **_squeeze_fields(bearings, fields))


def solve_steady_motion(
    bearings: Bearings, max_range_error: float = 0.2, min_manoeuvre_m: float = 5.0
) -> CheckedSolution:
    """Estimate a steady target's range, course and speed by robust maximum likelihood.

    It rejects outliers, estimates the noise from the inliers, and tests the residuals for a trend.
    `solve_motion(..., assume_steady=True)` checks the arguments and calls this.

    Parameters
    ----------
    bearings : Bearings
    max_range_error : float
        Range, course and speed are stated only if the range's standard deviation is below this
        fraction of the range.
    min_manoeuvre_m : float
        They also need the observer's RMS departure from a steady course to reach this many
        metres. It should exceed the error of the observer's positions.

    Returns
    -------
    CheckedSolution
        The target's motion at the last bearing.

    Examples
    --------
    >>> t = np.arange(0, 900, 10.0)
    >>> own_x, own_y = 3 * np.minimum(t, 450), 3 * np.maximum(t - 450, 0)
    >>> bearing = np.degrees(np.arctan2(2000 - 5 * t - own_x, 6000 - own_y))
    >>> solution = solve_steady_motion(Bearings(t, bearing, own_x, own_y))
    >>> print(f"{solution.range_m:.0f} m, course {solution.course_deg:.0f}°")
    6028 m, course 270°
    """
    frame = PolarFrame.from_track(bearings.t, bearings.own)
    run_count, sample_count = bearings.by_run.shape
    # Gaussian noise alone passes this cutoff once in 1 / FALSE_ALARM_RATE logs.
    cutoff = float(stdtrit(sample_count - 4, 1 - FALSE_ALARM_RATE / (2 * sample_count)))
    degree = min(_TREND_DEGREE, sample_count // 2)
    trends = orth(np.polynomial.legendre.legvander(2 * frame.observer[0] + 1, degree)).T

    polar, products = np.zeros((run_count, 4)), np.empty((run_count, 5, 5))
    weights, residuals = np.empty((run_count, sample_count)), np.empty((run_count, sample_count))
    freedom, noise, misfit_p, at_infinity = np.empty((4, run_count))
    rows = np.empty((5, sample_count))
    for run, measured in enumerate(np.radians(bearings.by_run, order="C")):
        products[run] = mle_solver.fit_robust(
            frame.observer, measured, cutoff, polar[run], weights[run], rows
        )
        residuals[run], freedom[run] = rows[4], max(weights[run].sum() - 4, 1)
        noise[run] = max(np.sqrt(products[run, 4, 4] / freedom[run]), mle_solver.MIN_NOISE)
        misfit_p[run] = _test_trend(rows, noise[run], trends)
        at_infinity[run] = mle_solver.compute_squares_at_infinity(
            frame.observer, measured, polar[run], weights[run]
        )

    inverse_sd = np.sqrt(_compute_covariance(products, noise**2)[:, 3, 3])
    # The estimate of the inverse range is nearly Gaussian, where that of the range is skewed.
    margin = stdtrit(freedom, 0.975) * inverse_sd
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = frame.baseline_m / np.maximum(polar[:, 3] + [margin, -margin], 0)
    is_unbounded = ~(low < MAX_RANGE_M) | (frame.baseline_m < min_manoeuvre_m)
    low[is_unbounded], high[is_unbounded | ~(high < MAX_RANGE_M)] = 0.0, np.inf
    unobservable = ~(inverse_sd < max_range_error * polar[:, 3])
    # The same test by likelihood ratio. On poor geometry, noise can suggest a near target for
    # which the curvature above overstates the information.
    unobservable |= at_infinity - products[:, 4, 4] < (noise / max_range_error) ** 2
    unobservable |= frame.baseline_m < min_manoeuvre_m
    high[at_infinity - products[:, 4, 4] < (stdtrit(freedom, 0.975) * noise) ** 2] = np.inf
    # Without a range, a track that ends on top of the observer could follow the last bearing's
    # noise. A weak prior against such an approach keeps the stated bearing smooth.
    for run in np.flatnonzero(unobservable).tolist():
        ridge, measured = (noise[run] / _APPROACH_SD) ** 2, np.radians(bearings.by_run[run])
        products[run] = mle_solver.fit_regularized(
            frame.observer, measured, weights[run], ridge, polar[run], rows
        )
        residuals[run] = rows[4]

    fields = _convert_fields(frame, polar, _compute_covariance(products, noise**2))
    fields["state"][unobservable] = fields["covariance"][unobservable] = np.nan
    fields |= {
        "degrees_of_freedom": freedom,
        "noise_deg": np.degrees(noise),
        "residuals_deg": np.degrees(residuals),
        "outliers": weights == 0,
        "misfit_p": misfit_p,
        "range_low_m": low,
        "range_high_m": high,
    }
    return CheckedSolution(own=frame.last_position, **_squeeze_fields(bearings, fields))


def solve_from_curve(bearings: Bearings, smoothed: Floats) -> Solution:
    """Fit a steady track to smoothed bearings. Their errors are correlated, so no covariance.

    Parameters
    ----------
    bearings : Bearings
        Gives the times and the observer's track.
    smoothed : ndarray of shape (sample_count,) or (run_count, sample_count)
        In degrees. The last is the solution's bearing.
    """
    fitted = solve_maximum_likelihood(bearings.replace_bearing(smoothed))
    return Solution(own=fitted.own, bearing_deg=smoothed[..., -1] % 360, state=fitted.state)


def compute_cramer_rao_bound(t: Floats, own: Floats, state: Floats, noise_deg: float) -> Solution:
    """Compute the least covariance of an unbiased estimate of a steady target.

    Parameters
    ----------
    t : ndarray of shape (sample_count,)
        Seconds.
    own : ndarray of shape (sample_count, 2)
        The observer's position in metres east and north.
    state : ndarray of shape (4,)
        The target's true x, y, vx and vy at the last time, in metres and seconds.
    noise_deg : float
        The standard deviation of one bearing.

    Returns
    -------
    Solution
        `state`, with the bound as its covariance.
    """
    frame = PolarFrame.from_track(t, own)
    polar, rows = frame.to_polar(state), np.empty((5, len(t)))
    any_sights = np.ascontiguousarray(
        compute_direction(np.zeros(len(t))).T
    )  # J does not depend on them.
    mle_solver.linearize_bearings(polar, frame.observer, any_sights, rows)
    covariance = _compute_covariance(rows @ rows.T, np.radians(noise_deg) ** 2)
    bound = Solution(own=frame.last_position, **_convert_fields(frame, polar, covariance))
    return replace(bound, state=state)


def _compute_covariance(products: Floats, variance: Floats) -> Floats:
    """σ² (JᵀJ)⁻¹. The ridge turns a direction with no information into a huge variance."""
    information = products[..., :4, :4]
    ridged = information + np.eye(4) * (1e-13 * information + 1e-18)
    return np.asarray(variance)[..., None, None] * np.linalg.inv(ridged)


def _convert_fields(frame: PolarFrame, polar: Floats, covariance: Floats) -> dict[str, Any]:
    state, derivative = frame.to_cartesian(polar)
    return {
        "bearing_deg": np.degrees(polar[..., 0]) % 360,
        "bearing_sd_deg": np.degrees(np.sqrt(covariance[..., 0, 0])),
        "state": state,
        "covariance": derivative @ covariance @ derivative.mT,
    }


def _squeeze_fields(bearings: Bearings, fields: dict[str, Any]) -> dict[str, Any]:
    return {name: bearings.squeeze_runs(values) for name, values in fields.items()}


def _test_trend(rows: Floats, noise: float, trends: Floats) -> float:
    """The p-value of an F test: do smooth trends explain residuals that the track cannot?

    Residuals are clipped rather than dropped, so that scattered outliers have little weight while
    a run of them on one side, as after a late turn, counts in full.
    """
    residuals = np.clip(rows[4], -3 * noise, 3 * noise)
    derivatives = rows[:4] / (np.linalg.norm(rows[:4], axis=1, keepdims=True) + 1e-300)
    basis = np.vstack([derivatives, trends])
    gram, projections = basis @ basis.T, basis @ residuals

    def compute_explained(size: int) -> tuple[float, int]:
        eigenvalues, eigenvectors = np.linalg.eigh(gram[:size, :size])
        kept = eigenvalues > 1e-11
        squares = (projections[:size] @ eigenvectors[:, kept]) ** 2 / eigenvalues[kept]
        return squares.sum(), int(kept.sum())

    by_track, track_rank = compute_explained(4)
    by_both, rank = compute_explained(len(basis))
    extra, freedom = rank - track_rank, len(residuals) - rank
    if min(extra, freedom) < 1:
        return 1.0
    variance = max((residuals @ residuals - by_both) / freedom, mle_solver.MIN_NOISE**2)
    return float(fdtrc(extra, freedom, max(by_both - by_track, 0) / extra / variance))
