import numpy as np
import pytest

from compendium import AR, Backtest, InputError, LaguerreStack, Voyage
from compendium.ship.gaussian import KnownCovariance
from compendium.simulate.ship import Ship

VOYAGE = Voyage(rate_hz=1, noise=0.05)
SERIES = VOYAGE.simulate(700).table.to_numpy().copy()
ONE = np.array([1])


def test_improved_is_between_the_limit_and_ar_and_its_band_holds():
    test = Backtest(VOYAGE.simulate(4000, seed=1), "roll", [2, 10], train_share=0.4)
    test.run("limit", KnownCovariance(VOYAGE.compute_covariance(140), 120))
    test.run("ar", AR())
    test.run("improved", LaguerreStack())
    for horizon in (2, 10):
        assert 0.99 < test.ratio("improved", "limit", horizon).value < 1.1
        assert test.ratio("improved", "ar", horizon).high < 1
        assert 0.87 < test.estimate_coverage("improved", horizon).value < 0.93


CLEAN = Voyage(rate_hz=2, noise=0.003).simulate(6000).table.to_numpy()


@pytest.fixture(scope="module")
def clean_model():
    return LaguerreStack().fit(CLEAN[:2000], np.array([20]))


def test_improved_has_unit_dc_gain():
    clean_model = LaguerreStack(adaptive=False).fit(CLEAN[:2000], 20)
    origins, shift = np.arange(2500, 3000), 0.3 * CLEAN.std(axis=0)
    moved = clean_model.predict(CLEAN + shift, origins) - clean_model.predict(CLEAN, origins)
    np.testing.assert_allclose(moved, shift[0], rtol=0.1)


def test_improved_is_usable_as_soon_as_it_has_warmed_up(clean_model):
    origins = clean_model.tracker_.warm_up_count + np.arange(0, 300, 5)
    errors = [
        clean_model.predict(CLEAN[start:], origins)[:, 0] - CLEAN[start + origins + 20, 0]
        for start in range(2000, 11_000, 600)
    ]
    by_origin = np.sqrt(np.mean(np.square(errors), axis=0))
    assert by_origin[:4].mean() < 2 * by_origin[-20:].mean()


def compute_rmse(model, series, origins):
    return np.sqrt(
        np.mean((model.predict(series, origins)[:, 0] - series[origins + model.steps_[0], 0]) ** 2)
    )


def test_improved_recovers_from_a_turn_and_its_band_holds_meanwhile():
    after = Voyage(Ship(heading=60), rate_hz=2).simulate(1100, seed=1).table.to_numpy()
    series = np.vstack([CLEAN[:1200], after[1200:]])
    origins = np.arange(1800, 2190)
    adaptive, frozen = (
        LaguerreStack(adaptive=flag).fit(series[:1200], 10) for flag in (True, False)
    )
    fresh = compute_rmse(LaguerreStack(adaptive=False).fit(after[1200:1800], 10), after, origins)
    assert compute_rmse(adaptive, series, origins) < 1.25 * fresh
    assert compute_rmse(frozen, series, origins) > 2 * fresh
    low, high = adaptive.band(series, np.arange(1200, 1560))
    truth = series[1210:1570, :1]
    assert np.mean((low <= truth) & (truth <= high)) >= 0.85


def test_leading_channel_is_used_and_a_noise_channel_is_not():
    series, origins = VOYAGE.simulate(2500).table.to_numpy(), np.arange(1500, 2490)
    noise = np.random.default_rng(1).normal(size=len(series))
    leading = np.roll(series[:, 0], -5) + 0.05 * noise
    plain, useless, informed = (
        compute_rmse(LaguerreStack().fit(x[:1500], 5), x, origins)
        for x in (series, np.c_[series, noise], np.c_[series, leading])
    )
    assert useless < 1.01 * plain and informed < 0.5 * plain


@pytest.mark.parametrize("rate_hz", [1, 10])
def test_one_minute_of_training_beats_the_mean(rate_hz):
    series = Voyage(rate_hz=rate_hz).simulate(120).table.to_numpy()
    model = LaguerreStack().fit(series[: 60 * rate_hz], 2 * rate_hz)
    assert (
        compute_rmse(model, series, np.arange(60 * rate_hz, 117 * rate_hz))
        < 0.3 * series[:, 0].std()
    )


def test_time_scale_from_harbour_noise_is_replaced_at_sea():
    sea = Voyage().simulate(600).table.to_numpy()
    series = np.vstack([0.02 * np.random.default_rng(0).normal(size=(500, 3)), sea])
    model = LaguerreStack().fit(series[:500], 50)
    assert compute_rmse(model, series, np.arange(4500, 6400)) < 0.25 * sea[:, 0].std()


def test_scattered_dropouts_cost_little(clean_model):
    series, origins = CLEAN[:3000].copy(), np.arange(2000, 2980)
    series[2000:][np.random.default_rng(0).random((1000, 3)) < 0.05] = np.nan
    errors = clean_model.predict(series, origins)[:, 0] - CLEAN[origins + 20, 0]
    assert np.sqrt(np.mean(errors**2)) < 1.15 * compute_rmse(clean_model, CLEAN, origins)


@pytest.mark.parametrize("samples", [500, 3000])
def test_improved_is_about_as_good_as_the_last_value_on_a_random_walk(samples):
    steps, origins = np.array([10]), np.arange(samples, 2 * samples - 10)
    for seed in range(3):
        walk = np.random.default_rng(seed).normal(size=(2 * samples, 1)).cumsum(axis=0)
        forecast = LaguerreStack().fit(walk[:samples], steps).predict(walk, origins)
        assert np.sqrt(np.mean((forecast - walk[origins + 10]) ** 2)) < 2 * np.sqrt(10)


def test_band_keeps_coverage_as_variance_grows():
    series = VOYAGE.simulate(4000).table.to_numpy() * np.linspace(1, 6, 4000)[:, None]
    origins = np.arange(1000, 3995)
    low, high = LaguerreStack().fit(series[:1000], np.array([5])).band(series, origins)
    truth = series[origins + 5, :1]
    assert 0.85 < np.mean((low <= truth) & (truth <= high)) < 0.95


@pytest.mark.parametrize(
    "series",
    [
        np.sin(0.3 * np.arange(400))[:, None],
        np.column_stack([SERIES[:400, 0]] * 2),
        np.arange(400.0)[:, None],
    ],
    ids=["noise-free sine", "one channel twice", "ramp"],
)
def test_improved_forecasts_degenerate_records(series):
    origins = np.arange(300, 399)
    forecast = LaguerreStack().fit(series[:300], ONE).predict(series, origins)
    assert np.std(forecast[:, 0] - series[origins + 1, 0]) < 0.25 * series[:, 0].std()


def test_origins_may_be_unsorted_and_repeated(clean_model):
    origins = np.array([900, 300, 500, 300, 410, 20])
    unique, inverse = np.unique(origins, return_inverse=True)
    expected = clean_model.predict(CLEAN, unique)[inverse]
    np.testing.assert_array_equal(clean_model.predict(CLEAN, origins), expected)


def test_a_constant_channel_is_ignored_and_a_constant_target_is_rejected():
    series = np.insert(SERIES[:300], 3, 4.0, axis=1)
    actual, expected = (LaguerreStack().fit(x, 2).predict(x, 299) for x in (series, SERIES[:300]))
    np.testing.assert_allclose(actual, expected, atol=0.02)
    with pytest.raises(InputError, match="constant"):
        LaguerreStack().fit(series[:, 3:], 2)
