"""The smoother against dense Gaussian algebra on the same linearised model."""

import numpy as np
import pytest
from scipy.linalg import expm
from scipy.stats import multivariate_normal

from compendium.bearings.tracker_smoother import (
    RANGE_KERNEL_SD,
    Bins,
    Hypothesis,
    allocate_workspace,
    fit_track,
)

BIN_COUNT = 12


def compute_prior_covariance(t, hypothesis, initial_sd):
    """The covariance of all states, discretised by Van Loan's method."""
    sds = [initial_sd] * 2 + [hypothesis.velocity_sd] * 2
    marginal = np.diag([*sds, hypothesis.correlated_sd, hypothesis.bias_sd]) ** 2
    joint = np.zeros((len(t), 6, len(t), 6))
    joint[0, :, 0] = marginal
    for k, dt in enumerate(np.diff(t), 1):
        rates = np.array(
            [0, 0, *[hypothesis.decay[k] / dt] * 2, 1 / hypothesis.correlation_time, 0]
        )
        drift = -np.diag(rates)
        drift[0, 2] = drift[1, 3] = 1
        block = expm(dt * np.block([[-drift, 2 * rates * marginal], [np.zeros((6, 6)), drift.T]]))
        transition = block[6:, 6:].T
        joint[k, :, :k] = np.tensordot(transition, joint[k - 1, :, :k], 1)
        joint[:k, :, k] = joint[k, :, :k].transpose(1, 2, 0)
        joint[k, :, k] = transition @ joint[k - 1, :, k - 1] @ transition.T
        joint[k, :, k] += transition @ block[:6, 6:]
    return joint.reshape(6 * len(t), -1)


@pytest.mark.parametrize("decay", [0.0, 0.004, 0.5])
def test_one_iteration_matches_dense_conditioning(decay):
    rng = np.random.default_rng(0)
    t = np.cumsum(rng.uniform(10, 40, BIN_COUNT))
    own = np.column_stack([3 * np.minimum(t, 150), 3 * np.maximum(t - 150, 0)])
    offsets = np.array([900, 2000]) + np.outer(t, [-4, 1]) - own
    bearing, ranges = np.arctan2(*offsets.T), np.hypot(*offsets.T)
    measured = bearing + rng.normal(0, 0.001, BIN_COUNT)
    bins = Bins(t, measured, *own.T.copy(), np.full(BIN_COUNT, 4.0), 0.0, 0.0)
    log_range = np.log(ranges[-1]) + 0.01
    hypothesis = Hypothesis(log_range, 5.0, 0.008, 0.003, 30.0, 0.002, np.full(BIN_COUNT, decay))

    track, work = np.column_stack([bearing, ranges]), allocate_workspace(BIN_COUNT)
    fit_track(bins, hypothesis, track, work, 20, -np.inf)
    bearing, ranges = track.T.copy()
    offsets = ranges[:, None] * np.column_stack([np.sin(bearing), np.cos(bearing)])
    prior_mean = np.tile([*(own[0] + offsets[0]), 0, 0, 0, 0], BIN_COUNT)
    prior = compute_prior_covariance(t, hypothesis, 3 * ranges[0])
    design = np.zeros((BIN_COUNT + 1, BIN_COUNT, 6))
    for k, (east, north) in enumerate(offsets / ranges[:, None] ** 2):
        design[k, k] = north, -east, 0, 0, 1, 1
    design[-1, -1, :2] = east, north
    design = design.reshape(BIN_COUNT + 1, -1)
    nominal = np.pad(own + offsets, ((0, 0), (0, 4))).ravel()
    innovation = np.r_[measured - bearing, log_range - np.log(ranges[-1])] - design @ (
        prior_mean - nominal
    )
    total = design @ prior @ design.T + np.diag([0.004**2] * BIN_COUNT + [RANGE_KERNEL_SD**2])
    gain = np.linalg.solve(total, design @ prior).T
    states = (prior_mean + gain @ innovation).reshape(-1, 6)
    expected = multivariate_normal.logpdf(innovation, cov=total) + len(total) / 2 * np.log(
        2 * np.pi
    )

    actual = fit_track(bins, hypothesis, track, work, 1, -np.inf)
    assert actual == pytest.approx(expected + 2 * np.log(ranges[0] / ranges[-1]), abs=0.01)
    np.testing.assert_allclose(work.mean, states[-1], rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(work.velocity, states[:, 2:4], atol=1e-3)
    np.testing.assert_allclose(track[:, 1], np.hypot(*(states[:, :2] - own).T), rtol=1e-3)
    covariance = (prior - gain @ design @ prior)[-6:, -6:]
    np.testing.assert_allclose(np.diag(work.covariance), np.diag(covariance), rtol=1e-3)
