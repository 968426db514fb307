import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from compendium import Voyage
from compendium.ship.ensemble import members
from compendium.ship.ensemble.laguerre import FilterChain
from compendium.ship.ensemble.moments import RunningMoments
from compendium.ship.gaussian import KnownCovariance

VOYAGE = Voyage(rate_hz=1, noise=0.05)
SERIES = VOYAGE.simulate(2000).table.to_numpy().copy()


def compute_states(chain, series):
    regressors, _ = chain.advance(series, np.zeros(series.shape, bool))
    return regressors[:, 1 : 1 + len(chain.poles) * chain.channel_count]


def test_chain_is_orthonormal():
    responses = compute_states(FilterChain(20, 1), np.eye(2000, 1))
    np.testing.assert_allclose(responses.T @ responses, np.eye(responses.shape[1]), atol=1e-10)


def build_member(weights):
    width = len(weights)
    return members.Member(weights, np.zeros(width), np.ones(width), np.zeros((width, 6)))


def test_iterated_weights_equal_feeding_forecasts_back():
    chain, means = FilterChain(10, 3), np.array([0.5, -1.0, 2.0])
    regressors = chain.advance(SERIES[:50], np.zeros((50, 3), bool))[0][-1]
    state, steady_state = regressors[1:-6], np.outer(chain.dc_gains, means).ravel()
    weights = 0.1 * np.random.default_rng(0).normal(size=(3, len(state)))
    member = build_member(weights)._replace(means=means)
    direct = members.compute_forecast_weights(member, chain, np.array([5])) @ regressors
    for _ in range(5):
        sample = means + weights @ (state - steady_state)
        state = compute_states(chain, sample[None])[-1]
    assert direct[0] == pytest.approx(sample[0])


def test_unstable_model_stays_bounded():
    chain = FilterChain(2, 1)
    member = build_member(1.5 * np.eye(1, len(chain.poles)))
    near, far = members.compute_forecast_weights(member, chain, np.array([4, 2000]))
    assert np.linalg.norm(far) == pytest.approx(np.linalg.norm(near))


def test_imputation_equals_the_conditional_mean_of_an_ar1():
    chain = FilterChain(1e-3, 1)  # Every pole is 0, so the states are lags.
    chain.set_predictor(0.8 * np.eye(1, len(chain.poles)), np.zeros(1), np.ones(1))
    states = compute_states(chain, np.array([[1.0], [np.nan], [2.0]]))
    assert states[1, 0] == pytest.approx(0.8)
    assert states[2, :3] == pytest.approx([2, 0.8 * (1 + 2) / (1 + 0.8**2), 1])


def test_shrinkage_follows_the_isotonic_regression_of_scipy():
    random, shrunk, noise = np.random.default_rng(0), np.empty((2, 40)), np.empty(2)
    factor = np.tril(random.normal(size=(42, 42))) * np.geomspace(4, 0.5, 42)
    members._shrink_weights(factor, 1.5, np.empty((2, 41)), shrunk, noise)
    np.testing.assert_allclose(noise, np.sum(factor[40:, 40:] ** 2, axis=1) / 1.5)
    for output, channel in np.ndindex(2, 2):
        explained = factor[40 + output, channel:40:2]
        z2 = isotonic_regression(explained**2 / noise[output], increasing=False).x
        expected = explained * np.maximum(1 - members._NULL_Z2 / z2, 0)
        np.testing.assert_allclose(shrunk[output, channel::2], expected)


def test_lost_column_keeps_its_regression_on_the_known_ones():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    rows, moments = np.c_[np.ones(500), x, 2 * x + 0.1 * noise], RunningMoments(10, 3)
    moments.add_rows(rows, np.ones(3, bool), 1)
    moments.add_rows(rows * [1, 3, 99], np.array([True, True, False]), 1)
    covariance = moments.compute_covariance(0)[1]
    assert covariance[0, 0] > 5
    assert covariance[0, 1] / covariance[0, 0] == pytest.approx(2, abs=0.02)


def test_spectral_member_forecasts_as_well_as_the_known_covariance():
    chain, origins, steps = FilterChain(10, 3), np.arange(200, 1999), np.array([1])
    [member] = members.fit_spectral_members(SERIES, [], chain)
    regressors, _ = chain.advance(SERIES, np.zeros(SERIES.shape, bool))
    actual = regressors[origins] @ members.compute_forecast_weights(member, chain, steps)[0]
    best = KnownCovariance(VOYAGE.compute_covariance(150), 100).fit(SERIES, steps)
    truth = SERIES[origins + 1, 0]
    assert np.std(actual - truth) < 1.05 * np.std(best.predict(SERIES, origins)[:, 0] - truth)


def test_first_row_near_zero_does_not_dominate_the_moments():
    rows, moments = np.c_[np.ones(200), SERIES[:200, 0]], RunningMoments(10, 2)
    moments.add_rows(rows[:1], np.ones(2, bool), power=1e-4)
    moments.add_rows(rows[1:], np.ones(2, bool), power=1)
    assert moments.compute_covariance(2)[2] > 190
