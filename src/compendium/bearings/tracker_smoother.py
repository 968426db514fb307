"""An iterated extended Kalman smoother that gives the evidence for one hypothesis about a target.

The state is (x, y, vx, vy, c, b): the target's position and velocity, a correlated bearing error
and a constant bias. Velocity and c are Ornstein-Uhlenbeck processes. Gauss-Newton iterations find
the most probable track, and the innovations of the last one give the Laplace approximation of the
marginal likelihood. Units are metres, seconds and radians.
"""

import math
from typing import NamedTuple

import numpy as np

from compendium.arrays import Floats
from compendium.jit import compile_kernel

RANGE_KERNEL_SD = 0.08
"""A hypothesis fixes the last log range to this sd, within which the model is nearly linear."""

_MIN_BIN_VARIANCE = math.radians(2e-3) ** 2
_INITIAL_SD_IN_RANGES = 3.0
_TOLERANCE = 0.08
_NONCONVERGENCE_PENALTY = 20.0
_kernel = compile_kernel(nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "arcp"})


class Bins(NamedTuple):
    """Means of consecutive bearings, in arrays of shape (bins,). The last bearing is alone."""

    t: Floats
    bearing: Floats
    own_x: Floats
    own_y: Floats
    size: Floats
    """The number of bearings in each bin; 0 only for a last bearing that is an outlier."""
    scatter: float
    """The sum of squared residuals about a line in each bin, in rad²."""
    scatter_dof: float


class Hypothesis(NamedTuple):
    """The levels that make the model Gaussian."""

    log_range: float
    velocity_sd: float
    white_sd: float
    correlated_sd: float
    correlation_time: float
    bias_sd: float
    decay: Floats
    """Shape (bins,): minus the log of the velocity's correlation with that at the previous bin."""


class Workspace(NamedTuple):
    """Arrays that `fit_track` overwrites, so that it allocates nothing."""

    transitions: Floats
    gains: Floats
    adjoints: Floats
    velocity: Floats
    """Shape (bins, 2): the smoothed velocity."""
    mean: Floats
    """Shape (6,): the last state."""
    covariance: Floats
    """Shape (6, 6): of the last state."""


@_kernel
def allocate_workspace(bin_count: int) -> Workspace:
    """Return a `Workspace` for `bin_count` bins."""
    return Workspace(
        np.zeros((bin_count, 7)),
        np.zeros((bin_count + 1, 11)),
        np.zeros((bin_count, 4)),
        np.zeros((bin_count, 2)),
        np.zeros(6),
        np.zeros((6, 6)),
    )


@_kernel
def fit_track(
    bins: Bins,
    hypothesis: Hypothesis,
    track: Floats,
    work: Workspace,
    max_iterations: int,
    min_log_evidence: float,
) -> float:
    """Refine `track` in place, and return the log evidence up to a constant.

    `track` has shape (bins, 2): bearing and range. The result is
    penalised if the iterations do not converge, and is -inf once it is below `min_log_evidence`.
    """
    _discretize(bins, hypothesis, work.transitions)
    scatter_term = -bins.scatter_dof * math.log(hypothesis.white_sd)
    scatter_term -= 0.5 * bins.scatter / hypothesis.white_sd**2
    log_evidence = change = 0.0
    for iteration in range(max_iterations):
        log_evidence = scatter_term + _filter(bins, hypothesis, track, work)
        if not log_evidence > min_log_evidence:
            return -np.inf
        # Half steps damp the oscillation of Gauss-Newton on a track that nears the observer.
        change = _smooth(bins, hypothesis, track, work, 1.0 if iteration < 3 else 0.5)
        if change < _TOLERANCE:
            return log_evidence
    return log_evidence - _NONCONVERGENCE_PENALTY * change


@_kernel
def _discretize(bins: Bins, hypothesis: Hypothesis, transitions: Floats) -> None:
    """Fill each row with the exact transition and process noise from the previous bin."""
    variance = hypothesis.velocity_sd**2
    for k in range(1, len(bins.t)):
        dt, decay = bins.t[k] - bins.t[k - 1], hypothesis.decay[k]
        if decay < 0.01:  # The closed forms cancel catastrophically here.
            mean_gain = 1 - decay / 2 + decay**2 / 6
            position_noise = decay * (2 / 3 - decay / 2)
        else:
            loss = -math.expm1(-decay)
            mean_gain = loss / decay
            position_noise = (2 * (decay - loss) - loss**2) / decay**2
        loss = mean_gain * decay
        memory = math.exp(-dt / hypothesis.correlation_time) if hypothesis.correlated_sd else 0.0
        transitions[k, 0] = dt * mean_gain
        transitions[k, 1] = 1 - loss
        transitions[k, 2] = memory
        transitions[k, 3] = variance * dt**2 * position_noise
        transitions[k, 4] = variance * dt * loss * mean_gain
        transitions[k, 5] = variance * loss * (2 - loss)
        transitions[k, 6] = hypothesis.correlated_sd**2 * (1 - memory**2)


@_kernel
def _filter(bins: Bins, hypothesis: Hypothesis, track: Floats, work: Workspace) -> float:
    """Run the Kalman filter linearised about `track`, and return its log likelihood."""
    mean, covariance, gains, count = work.mean, work.covariance, work.gains, len(bins.t)
    transitions = work.transitions
    mean[:] = 0.0
    covariance[:] = 0.0
    mean[0] = bins.own_x[0] + track[0, 1] * math.sin(track[0, 0])
    mean[1] = bins.own_y[0] + track[0, 1] * math.cos(track[0, 0])
    covariance[0, 0] = covariance[1, 1] = (_INITIAL_SD_IN_RANGES * track[0, 1]) ** 2
    covariance[2, 2] = covariance[3, 3] = hypothesis.velocity_sd**2
    covariance[4, 4], covariance[5, 5] = hypothesis.correlated_sd**2, hypothesis.bias_sd**2
    # Replace the initial position's Gaussian by a prior flat in the last bearing and log range.
    total = 4 * math.log(track[-1, 1] / track[0, 1])

    sine, cosine, determinant = 0.0, 0.0, 1.0
    for row in range(count + 1):
        k = min(row, count - 1)
        if 0 < row < count:
            step, keep, memory = transitions[k, 0], transitions[k, 1], transitions[k, 2]
            mean[0] += step * mean[2]
            mean[1] += step * mean[3]
            mean[2] *= keep
            mean[3] *= keep
            mean[4] *= memory
            for j in range(6):
                covariance[0, j] += step * covariance[2, j]
                covariance[1, j] += step * covariance[3, j]
                covariance[2, j] *= keep
                covariance[3, j] *= keep
                covariance[4, j] *= memory
            for j in range(6):
                covariance[j, 0] += step * covariance[j, 2]
                covariance[j, 1] += step * covariance[j, 3]
                covariance[j, 2] *= keep
                covariance[j, 3] *= keep
                covariance[j, 4] *= memory
            for j in range(2):
                covariance[j, j] += transitions[k, 3]
                covariance[j, j + 2] += transitions[k, 4]
                covariance[j + 2, j] += transitions[k, 4]
                covariance[j + 2, j + 2] += transitions[k, 5]
            covariance[4, 4] += transitions[k, 6]

        if row < count:
            sine, cosine = math.sin(track[k, 0]), math.cos(track[k, 0])
            gains[k, 9], gains[k, 10] = sine, cosine
            hx, hy, h_error = cosine / track[k, 1], -sine / track[k, 1], 1.0
            innovation = bins.bearing[k] - track[k, 0] - mean[4] - mean[5]
            variance = hypothesis.white_sd**2 / bins.size[k] if bins.size[k] else 1e6
            variance += _MIN_BIN_VARIANCE
        else:  # The hypothesis's log range enters as one more measurement.
            hx, hy, h_error = sine / track[k, 1], cosine / track[k, 1], 0.0
            innovation = hypothesis.log_range - math.log(track[k, 1]) + 1
            variance = RANGE_KERNEL_SD**2
        innovation -= hx * (mean[0] - bins.own_x[k]) + hy * (mean[1] - bins.own_y[k])
        for j in range(6):
            gains[row, j] = (
                hx * covariance[0, j]
                + hy * covariance[1, j]
                + h_error * (covariance[4, j] + covariance[5, j])
            )
        cross = (
            *(gains[row, 0], gains[row, 1], gains[row, 2]),
            *(gains[row, 3], gains[row, 4], gains[row, 5]),
        )
        variance += hx * cross[0] + hy * cross[1] + h_error * (cross[4] + cross[5])
        precision = 1 / variance
        for i in range(6):
            gain = gains[row, i] = cross[i] * precision
            mean[i] += gain * innovation
            for j in range(6):
                covariance[i, j] -= gain * cross[j]
        gains[row, 6], gains[row, 7], gains[row, 8] = hx, hy, innovation * precision
        total += innovation**2 * precision
        determinant *= variance
        if row % 8 == 7:  # One logarithm for several rows, before the product can underflow.
            total, determinant = total + math.log(determinant), 1.0
    return -0.5 * (total + math.log(determinant))


@_kernel
def _smooth(
    bins: Bins, hypothesis: Hypothesis, track: Floats, work: Workspace, fraction: float
) -> float:
    """Move `track` to the smoothed states, and return the largest relative change.

    This is the disturbance form of the smoother, which inverts no covariance.
    """
    gains, transitions, adjoints, count = work.gains, work.transitions, work.adjoints, len(bins.t)
    x = y = vx = vy = error = bias = 0.0
    for row in range(count, -1, -1):
        weight = gains[row, 8] - gains[row, 0] * x - gains[row, 1] * y - gains[row, 2] * vx
        weight -= gains[row, 3] * vy + gains[row, 4] * error + gains[row, 5] * bias
        x, y = x + gains[row, 6] * weight, y + gains[row, 7] * weight
        if row == count:
            continue
        error, bias = error + weight, bias + weight
        adjoints[row, 0], adjoints[row, 1] = x, y
        adjoints[row, 2], adjoints[row, 3] = vx, vy
        if row:
            vx = transitions[row, 0] * x + transitions[row, 1] * vx
            vy = transitions[row, 0] * y + transitions[row, 1] * vy
            error *= transitions[row, 2]

    initial_variance = (_INITIAL_SD_IN_RANGES * track[0, 1]) ** 2
    x = bins.own_x[0] + track[0, 1] * gains[0, 9] + initial_variance * x
    y = bins.own_y[0] + track[0, 1] * gains[0, 10] + initial_variance * y
    vx, vy = vx * hypothesis.velocity_sd**2, vy * hypothesis.velocity_sd**2
    change = 0.0
    for k in range(count):
        if k:
            step, keep = transitions[k, 0], transitions[k, 1]
            q_xx, q_xv, q_vv = transitions[k, 3], transitions[k, 4], transitions[k, 5]
            x += step * vx + q_xx * adjoints[k, 0] + q_xv * adjoints[k, 2]
            y += step * vy + q_xx * adjoints[k, 1] + q_xv * adjoints[k, 3]
            vx = keep * vx + q_xv * adjoints[k, 0] + q_vv * adjoints[k, 2]
            vy = keep * vy + q_xv * adjoints[k, 1] + q_vv * adjoints[k, 3]
        east, north = (x - bins.own_x[k]) / track[k, 1], (y - bins.own_y[k]) / track[k, 1]
        along = east * gains[k, 9] + north * gains[k, 10]
        across = east * gains[k, 10] - north * gains[k, 9]
        change = max(change, abs(along - 1), 10 * abs(across))
        # A step in polar coordinates, limited so that the track cannot cross the observer.
        track[k, 0] += fraction * min(max(across, -0.3), 0.3)
        track[k, 1] *= 1 + fraction * min(max(along - 1, -0.6), 1.5)
        work.velocity[k, 0], work.velocity[k, 1] = vx, vy
    return change
