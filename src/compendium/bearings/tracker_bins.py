"""Outlier screening and averaging of bearings, which bound the tracker's work per unit of time.

Angles are in radians.
"""

import math

import numpy as np

from compendium.arrays import Bools, Floats
from compendium.bearings.mle_solver import MIN_NOISE
from compendium.bearings.tracker_smoother import Bins
from compendium.errors import InputError

OUTLIER_SDS = 4.0
MAX_BINS = 20_000

_MAD_TO_SD = 1.4826
_MIN_BIN_COUNT = 36
_MAX_BIN_DURATION_S = 40.0
_MAX_BIN_ANGLE = math.radians(5.0)
_WINDOW_SIZE = 13
_MIN_GAP_INTERVALS = 20
_CHUNK_SIZE = 4096


def wrap_radians(angle: Floats) -> Floats:
    """Return `angle` in [-π, π)."""
    return (angle + np.pi) % (2 * np.pi) - np.pi


def estimate_sd(residuals: Floats, min_sd: float) -> float:
    """Return the standard deviation of the bulk of `residuals`, from their median magnitude."""
    magnitudes, sd = np.abs(residuals), np.inf
    for _ in range(4):  # Many outliers raise the median too, so trim and repeat.
        sd = max(_MAD_TO_SD * float(np.median(magnitudes[magnitudes <= 3 * sd])), min_sd)
    return sd


def estimate_rounding_sd(bearing: Floats) -> float:
    """Return the noise due to rounded or held values, which repeat and so hide their scatter."""
    steps = np.abs(wrap_radians(np.diff(bearing)))
    changes = steps[steps > MIN_NOISE]
    if not 0 < len(changes) < 0.75 * len(steps):
        return MIN_NOISE
    return max(float(np.quantile(changes, 0.25)) / math.sqrt(12), MIN_NOISE)


def screen_outliers(t: Floats, bearing: Floats, min_sd: float) -> tuple[Floats, Bools, float]:
    """Compare each bearing with a repeated-median line through its neighbours.

    Returns the unwrapped bearings with each outlier replaced by the line's value, which bearings
    are inliers, and a first estimate of the noise.
    """
    chunks = np.array_split(np.arange(len(t)), len(t) // _CHUNK_SIZE + 1)
    fitted, local_noise, inflation = np.hstack([_fit_lines(t, bearing, rows) for rows in chunks])
    residuals = wrap_radians(bearing - fitted)
    noise = estimate_sd(residuals, min_sd)
    inliers = np.abs(residuals) <= OUTLIER_SDS * np.clip(local_noise, noise, 2 * noise) * inflation
    inliers |= find_rejected_bursts(t, bearing, inliers, is_manoeuvring=False)
    return np.unwrap(fitted + residuals * inliers), inliers, noise


def find_rejected_bursts(t: Floats, bearing: Floats, inliers: Bools, is_manoeuvring: bool) -> Bools:
    """Return the bearings that agree with their burst, in bursts that are mostly not `inliers`.

    A burst lies between gaps, in which a manoeuvring target can go anywhere. If the other bursts
    fit a steady target, only the last can be right: an earlier one is another contact.
    """
    intervals = np.diff(t)
    burst = np.r_[0, np.cumsum(intervals > _MIN_GAP_INTERVALS * np.median(intervals))]
    sizes = np.bincount(burst)
    is_rejected = (np.bincount(burst, inliers) <= sizes / 2) & (sizes > 1) & (len(sizes) > 1)
    is_rejected[:-1] &= is_manoeuvring
    # Steps to the nearer neighbour in the burst.
    steps = np.where(np.diff(burst), np.inf, np.abs(wrap_radians(np.diff(bearing))))
    nearest = np.minimum(np.r_[np.inf, steps], np.r_[steps, np.inf])
    return is_rejected[burst] & (nearest < _MAX_BIN_ANGLE)


def _fit_lines(t: Floats, bearing: Floats, rows: np.ndarray) -> Floats:
    """Return each row's line value, the scatter about the line, and a factor for extrapolation."""
    size = min(_WINDOW_SIZE, max(len(t) // 4, 7) | 1)
    windows = np.clip(rows - size // 2, 0, len(t) - size)[:, None] + np.arange(size)
    windows = windows[windows != rows[:, None]].reshape(len(rows), size - 1)
    centre = np.angle(np.exp(1j * bearing[windows]).sum(axis=1))
    lags, angles = t[windows] - t[rows, None], wrap_radians(bearing[windows] - centre[:, None])
    # Each neighbour's slopes to all the others.
    others = (np.arange(size - 1)[:, None] + np.arange(1, size - 1)) % (size - 1)
    slopes = (angles[:, others] - angles[..., None]) / (lags[:, others] - lags[..., None])
    slope = np.median(np.sort(slopes)[..., (size - 2) // 2], axis=1, keepdims=True)
    intercepts = angles - slope * lags
    intercept = np.median(intercepts, axis=1)
    scatter = _MAD_TO_SD * np.median(np.abs(intercepts - intercept[:, None]), axis=1)
    lower, middle, upper = np.quantile(lags, [0.25, 0.5, 0.75], axis=1)
    inflation = np.maximum(np.abs(middle) / (upper - lower), 1.0) ** 2
    return np.array([centre + intercept, scatter, inflation])


def average_bearings(
    t: Floats, bearing: Floats, own: Floats, smoothed: Floats, inliers: Bools, min_sd: float
) -> Bins:
    """Return the means of the `inliers` in each bin, and their scatter within the bins.

    `smoothed` is an unwrapped bearing without outliers, which sets the bins' edges.
    """
    used = inliers.copy()
    used[-1] = True
    index = np.unique(_assign_bins(t, smoothed)[used], return_inverse=True)[1]
    size = np.bincount(index).astype(float)
    if len(size) > MAX_BINS:
        raise InputError(
            f"the log is too long for the tracker: {len(t):,} bearings over {t[-1] - t[0]:,.0f} s "
            f"need {len(size):,} bins, and the limit is {MAX_BINS:,}. Solve its last part"
        )
    unwrapped = smoothed + wrap_radians(bearing - smoothed) * inliers
    columns = t[used], unwrapped[used], *own[used].T
    mean_t, mean_bearing, own_x, own_y = (np.bincount(index, column) / size for column in columns)
    lag, offset = columns[0] - mean_t[index], columns[1] - mean_bearing[index]
    slope = np.bincount(index, lag * offset) / np.maximum(np.bincount(index, lag**2), 1e-300)
    dof = float(np.maximum(size - 2, 0).sum())
    scatter = max(float(np.sum((offset - slope[index] * lag) ** 2)), dof * min_sd**2)
    size[-1] = inliers[-1]
    return Bins(mean_t, mean_bearing, own_x, own_y, size, scatter, dof)


def _assign_bins(t: Floats, smoothed: Floats) -> np.ndarray:
    """Return each bearing's bin. A bin spans a limited time and angle; the last row is alone."""
    intervals = np.diff(t)
    observed_duration = np.minimum(intervals, 5 * np.median(intervals)).sum()
    duration = min(observed_duration / _MIN_BIN_COUNT, _MAX_BIN_DURATION_S)
    labels, start, label = np.empty(len(t), int), 0, 0
    times, angles = t.tolist(), smoothed.tolist()
    for k, time in enumerate(times):
        # Bins shorten towards the end, where the solution is stated.
        too_long = time - times[start] >= min(duration, 0.6 * (times[-1] - time))
        if too_long or abs(angles[k] - angles[start]) > _MAX_BIN_ANGLE:
            start, label = k, label + 1
        labels[k] = label
    return labels
