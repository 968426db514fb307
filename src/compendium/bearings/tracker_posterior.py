"""The Bayesian tracker on one series of bearings: sample the posterior, then summarise it."""

from typing import Any

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import ndtr, ndtri

from compendium.arrays import Bools, Floats
from compendium.bearings.geometry import compute_direction
from compendium.bearings.solution import FALSE_ALARM_RATE
from compendium.bearings.tracker_bins import (
    OUTLIER_SDS,
    average_bearings,
    estimate_rounding_sd,
    estimate_sd,
    find_rejected_bursts,
    screen_outliers,
    wrap_radians,
)
from compendium.bearings.tracker_prior import TrackPrior, build_sampler_prior
from compendium.bearings.tracker_sampler import Samples, find_start, run_chain
from compendium.bearings.tracker_smoother import Bins

_BURN_IN_STEPS = (250, 350)
_STEP_COUNT = 3200
_MODE_KERNEL_SD = 0.15
_GRID_SIZE = 100
_MAX_RESTART_ANGLE = 0.3
_MIN_RANGE_FRACTION = 0.03
_MAX_NOISE_DEG = 20.0
"""Beyond this the bearings follow no single target, and the linearisation is invalid."""


def estimate_posterior(
    t: Floats, bearing: Floats, own: Floats, prior: TrackPrior, seed: int
) -> dict[str, Any]:
    """Return the fields of a `BayesianSolution` for one run, and `log_range_sd`.

    `t` starts at 0 s, `bearing` is in radians, and `own`, in metres, ends at the origin.
    """
    min_sd = estimate_rounding_sd(bearing)
    smoothed, inliers, noise = screen_outliers(t, bearing, min_sd)
    bins = average_bearings(t, bearing, own, smoothed, inliers, min_sd)
    sampler_prior = build_sampler_prior(prior, t, own, noise)
    edges = np.array([0, prior.stationary_probability, prior.constant_probability, 1])
    motions = ndtri((edges[:-1] + edges[1:]) / 2)[np.diff(edges) > 0]
    latent, track = find_start(bins, sampler_prior, motions)
    rng = np.random.default_rng(seed)
    for step_count in _BURN_IN_STEPS:
        # The track so far separates outliers better than the local lines did.
        samples = run_chain(bins, sampler_prior, latent, track, step_count, rng)
        fitted = _interpolate_track(bins, samples.track, t, own)[0]
        residuals = wrap_radians(bearing - fitted)
        residuals -= np.median(residuals)
        noise = float(samples.weight @ np.hypot(samples.white_sd, samples.correlated_sd))
        noise = _choose_noise(estimate_sd(residuals, min_sd), noise, bins)
        inliers = np.abs(residuals) <= OUTLIER_SDS * noise
        is_manoeuvring = bool(samples.weight @ samples.is_manoeuvring > 0.99)
        restored = find_rejected_bursts(t, bearing, inliers, is_manoeuvring)
        inliers, smoothed = inliers | restored, np.unwrap(fitted + residuals * restored)
        previous, bins = bins, average_bearings(t, bearing, own, smoothed, inliers, min_sd)
        track = _interpolate_track(previous, track, bins.t, np.c_[bins.own_x, bins.own_y]).T.copy()
        track[:, 0] = bins.bearing + wrap_radians(track[:, 0] - bins.bearing)
        if np.abs(track[:, 0] - bins.bearing).max() > _MAX_RESTART_ANGLE:
            # The chain's track is no starting point for the new bins.
            latent, track = find_start(bins, sampler_prior, motions)
            run_chain(bins, sampler_prior, latent, track, step_count, rng)
    samples = run_chain(bins, sampler_prior, latent, track, _STEP_COUNT, rng)

    weight = samples.weight
    manoeuvre_probability = float(np.clip(weight @ samples.is_manoeuvring, 0, 1))
    prior_odds = prior.constant_probability / (1 - prior.constant_probability)
    bayes_factor = (1 - manoeuvre_probability) / max(manoeuvre_probability, 1e-12) / prior_odds
    fitted, ranges = _interpolate_track(bins, samples.track, t, own)
    is_correlated = weight * (samples.correlated_sd > 0)
    fields = _summarize_state(samples, prior, bayes_factor >= FALSE_ALARM_RATE)
    noise_deg = np.degrees(weight @ np.hypot(samples.white_sd, samples.correlated_sd))
    # A track through the observer fits any bearing, and its evidence means nothing.
    has_collapsed = ranges.min() < _MIN_RANGE_FRACTION * np.median(ranges)
    if noise_deg > _MAX_NOISE_DEG or inliers.mean() < 0.5 or has_collapsed:
        fields |= {"range_low_m": 0.0, "range_high_m": np.inf}
    return fields | {
        "noise_deg": noise_deg,
        "correlated_noise_deg": np.degrees(weight @ samples.correlated_sd),
        "correlation_time_s": (
            np.exp(np.average(np.log(samples.correlation_time), weights=is_correlated))
            if is_correlated.sum() > 0.5
            else np.nan
        ),
        "bias_deg": np.degrees(weight @ samples.mean[:, 5]),
        "residuals_deg": np.degrees(wrap_radians(bearing - fitted)),
        "ranges_m": ranges * fields["best_range_m"] / ranges[-1],
        "outliers": ~inliers,
        "misfit_p": min(bayes_factor, 1.0),
        "manoeuvre_probability": manoeuvre_probability,
        "turn_time_s": _locate_turn(samples, t[-1]) if bayes_factor < FALSE_ALARM_RATE else np.nan,
    }


def _choose_noise(robust_noise: float, modelled_noise: float, bins: Bins) -> float:
    """Return the scale against which a residual counts as an outlier.

    Residuals understate the noise where the track can follow single bearings, and outliers that
    are still in the bins overstate `modelled_noise`.
    """
    is_dense = bins.scatter_dof > len(bins.t)
    return max(robust_noise, min(modelled_noise, 2 * robust_noise) if is_dense else modelled_noise)


def _interpolate_track(bins: Bins, track: Floats, t: Floats, own: Floats) -> Floats:
    """Return rows of bearing and range at times `t`, seen from `own`."""
    positions = np.c_[bins.own_x, bins.own_y] + track[:, [1]] * _compute_sights(track[:, 0])
    east, north = (make_interp_spline(bins.t, positions, k=1)(t) - own).T
    return np.array([np.arctan2(east, north), np.hypot(east, north)])


def _compute_sights(bearing: Floats) -> Floats:
    return compute_direction(np.degrees(bearing))


def _summarize_state(samples: Samples, prior: TrackPrior, prefer_steady: bool) -> dict[str, Any]:
    """Return the last state and the range interval from a mixture of Gaussians in log range."""
    weight, log_range = samples.weight, np.log(samples.range)
    along = _compute_sights(samples.bearing) / samples.range[:, None]
    across = along[:, ::-1] * [1, -1]
    position_covariance = samples.covariance[:, :2, :2]
    log_sd = np.sqrt(
        np.maximum(np.einsum("ni,nij,nj->n", along, position_covariance, along), 1e-12)
    )
    bearing = weight @ samples.bearing
    bearing_variance = np.einsum("ni,nij,nj->n", across, position_covariance, across)

    # A grid at quantiles of the components resolves a narrow peak inside a wide distribution.
    grid = np.unique(
        np.quantile(log_range + np.outer([-3, -1, 1, 3], log_sd), np.linspace(0, 1, _GRID_SIZE))
    )
    offsets = grid - log_range[:, None]
    cumulative = weight @ ndtr(offsets / log_sd[:, None])
    low, lower, upper, high = np.interp([0.025, 0.16, 0.84, 0.975], cumulative, grid)

    # The single range is a smoothed mode, since undetectable manoeuvres give long skewed tails.
    selected: Bools = ~(samples.is_manoeuvring & prefer_steady)
    kernel_sd = np.hypot(log_sd, min(_MODE_KERNEL_SD, upper - lower))[:, None]
    kernels = (weight * selected)[:, None] / kernel_sd * np.exp(-0.5 * (offsets / kernel_sd) ** 2)
    near_mode = kernels[:, np.argmax(kernels.sum(axis=0))]
    mode = np.average(log_range, weights=near_mode)
    velocity = np.average(samples.mean[:, 2:4], axis=0, weights=near_mode)
    state = np.r_[np.exp(mode) * _compute_sights(bearing), velocity]
    deviations = samples.mean[:, :4] - state
    covariance = np.tensordot(weight, samples.covariance, 1) + (weight * deviations.T) @ deviations

    # The upper limit is the prior's own if it vanishes when far ranges are not discounted.
    undiscounted = weight * (1 / samples.range + samples.range**2 / prior.far_range_m**3)
    is_unbounded = np.average(samples.range > prior.max_range_m / 2, weights=undiscounted) > 0.1
    order = np.argsort(distances := np.hypot(log_range - mode, log_sd))
    inflation = prior.interval_inflation
    margins = np.array([min(low - mode, 0), max(high - mode, 0)])
    low_m, high_m = np.exp(mode + inflation * margins)
    return {
        "bearing_deg": np.degrees(bearing) % 360,
        "bearing_sd_deg": np.degrees(
            np.sqrt(weight @ (bearing_variance + (samples.bearing - bearing) ** 2))
        ),
        "state": state,
        "covariance": inflation**2 * covariance,
        "best_range_m": np.exp(mode),
        "range_low_m": low_m if np.exp(low) > 1.5 * prior.min_range_m else 0.0,
        "range_high_m": np.inf if is_unbounded else high_m,
        "log_range_sd": np.interp(0.68, np.cumsum(weight[order]), distances[order]),
    }


def _locate_turn(samples: Samples, duration: float) -> float:
    """Return the time at which a turn is most probable, or NaN if none has probability 0.5."""
    half_width = float(np.clip(0.06 * duration, 20.0, 120.0))
    candidates = np.arange(0, duration, max(half_width / 3, duration / 500))
    distances = np.abs(samples.turn_times[:, :, None] - candidates)
    # Weighting by the fitted change of velocity ignores turns that the bearings do not need.
    scores = np.einsum("n,nm,nmc->c", samples.weight, samples.turn_sizes, distances <= half_width)
    is_near = distances[:, :, np.argmax(scores)] <= half_width
    weights = samples.weight[:, None] * samples.turn_sizes * is_near
    if samples.weight @ is_near.any(axis=1) < 0.5 or not weights.any():
        return np.nan
    return float(np.average(samples.turn_times[is_near], weights=weights[is_near]))
