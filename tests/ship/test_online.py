import pickle
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import clone
from sklearn.exceptions import NotFittedError

from compendium import (
    CalmForecaster,
    InputError,
    LaguerreStack,
    MotionForecaster,
    Voyage,
    load_model,
    read_log,
    save_model,
)

LOG = Voyage(rate_hz=2, noise=0.03).simulate(2400)
PAST = replace(LOG, table=LOG.table.iloc[:2000])


def test_streaming_equals_batch():
    forecaster = MotionForecaster("roll", 10).fit(PAST)
    streamed = [forecaster.forecast()]
    streamed += [forecaster.update(row) for _, row in LOG.table.iloc[2000:2100].iterrows()]
    series = LOG.table.to_numpy()
    batch = (
        LaguerreStack().fit(series[:2000], np.arange(1, 21)).forecast(series, np.arange(1999, 2100))
    )
    for name in ("forecast", "low", "high"):
        np.testing.assert_allclose([t[name] for t in streamed], getattr(batch, name), atol=1e-9)
    assert streamed[0]["horizon_s"].tolist() == list(np.arange(1, 21) / 2)


def test_forecast_is_independent_of_the_maximum_horizon():
    near, far = (MotionForecaster("pitch", h).fit(PAST).forecast()["forecast"] for h in (2, 20))
    np.testing.assert_allclose(near, far[:4], atol=1e-9)


@pytest.fixture
def forecaster():
    return deepcopy(fit_forecaster())


@cache
def fit_forecaster():
    return MotionForecaster("roll", 5).fit(PAST)


def feed_samples(forecaster, start, stop, **overrides):
    for sample in LOG.table.iloc[start:stop].to_dict("records"):
        table = forecaster.update(sample | overrides)
    return table


def compute_error(table, stop):
    return np.sqrt(
        np.mean((table["forecast"] - LOG.table["roll"].to_numpy()[stop : stop + 10]) ** 2)
    )


def test_malformed_sample_is_refused_and_changes_nothing(forecaster):
    clean = deepcopy(forecaster)
    for sample in ({"Roll": 1}, [1, 2], 3.0, ["a", "b", "c"]):
        with pytest.raises(InputError, match="roll"):
            forecaster.update(sample)
    assert forecaster.update([1, 2, 3]).equals(clean.update({"heave": 3, "pitch": 2, "roll": 1}))


def test_log_that_ends_just_after_a_gap_is_warming_up():
    table = LOG.table.iloc[np.r_[:1000, 1995:2000]]
    forecaster = MotionForecaster().fit(replace(LOG, table=table, breaks=(1000,)))
    assert forecaster.status_ == "warming_up" and forecaster.forecast()["forecast"].isna().all()


@pytest.mark.parametrize("value", [327.67, -999.0, 25.0, np.inf, np.nan, None])
@pytest.mark.parametrize("channel", ["roll", "heave"])
def test_one_bad_value_leaves_forecast_and_band_near_the_clean_ones(forecaster, channel, value):
    clean = deepcopy(forecaster)
    table = feed_samples(forecaster, 2000, 2001, **{channel: value})
    assert forecaster.status_ == "degraded" and channel in forecaster.status_reason_
    np.testing.assert_allclose(
        table["forecast"], feed_samples(clean, 2000, 2001)["forecast"], atol=0.5
    )
    actual, expected = (feed_samples(model, 2001, 2020) for model in (forecaster, clean))
    assert forecaster.status_ == "ok"
    np.testing.assert_allclose(actual, expected, atol=0.1)


@pytest.mark.parametrize("value", [np.nan, 0.0])
def test_lost_covariate_degrades_to_the_other_channels(forecaster, value):
    table = feed_samples(forecaster, 2000, 2120, heave=value)
    assert forecaster.status_ == "degraded" and "heave is lost" in forecaster.status_reason_
    assert compute_error(table, 2120) < 0.25 * LOG.table["roll"].std()
    assert (
        compute_error(feed_samples(forecaster, 2120, 2250), 2250) < 0.25 * LOG.table["roll"].std()
    )
    assert forecaster.status_ == "ok"


@pytest.mark.parametrize("value", [np.nan, 0.0, -999.0])
def test_lost_target_gives_no_forecast_until_it_has_warmed_up(forecaster, value):
    assert feed_samples(forecaster, 2000, 2012, roll=value)["forecast"].isna().all()
    assert "roll is lost" in forecaster.status_reason_
    feed_samples(forecaster, 2012, 2020)
    assert forecaster.status_ == "warming_up"
    assert (
        compute_error(feed_samples(forecaster, 2020, 2150), 2150) < 0.25 * LOG.table["roll"].std()
    )


def test_time_reveals_skipped_samples_but_jitter_does_not(forecaster):
    untimed, random = deepcopy(forecaster), np.random.default_rng(0)
    for index in range(2000, 2030):
        sample = LOG.table.iloc[index]
        expected = untimed.update({} if index == 2010 else sample)
        if index != 2010:
            actual = forecaster.update(sample, time=sample.name + random.uniform(-0.15, 0.15))
    np.testing.assert_allclose(actual, expected)
    with pytest.raises(InputError, match="time must advance"):
        forecaster.update(sample, time=1000.0)
    forecaster.update(sample, time=pd.Timestamp("2024-01-01"))
    assert forecaster.status_ == "warming_up"


def test_heading_replaces_yaw_rate_across_north():
    heading = (LOG.table["heave"] * 2) % 360
    table = LOG.table[["roll"]].assign(heading_deg=heading).reset_index()
    by_heading = MotionForecaster("roll", 2).fit(table.iloc[:600])
    by_rate, rates = deepcopy(by_heading), read_log(table).table["yaw_rate"].to_numpy()
    by_heading.update(
        {"roll": table["roll"][600], "yaw_rate": rates[600], "heading": heading.iloc[600]}
    )
    by_rate.update([table["roll"][600], rates[600]])
    for index in range(601, 640):
        actual = by_heading.update({"roll": table["roll"][index], "heading": heading.iloc[index]})
        expected = by_rate.update([table["roll"][index], rates[index]])
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_loaded_forecaster_warms_up_and_keeps_what_it_learnt(forecaster, tmp_path):
    save_model(forecaster, tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert loaded.status_ == "warming_up" and loaded.forecast()["forecast"].isna().all()
    forecaster.update({}, time=1e6)
    actual, expected = (feed_samples(model, 3000, 3200) for model in (loaded, forecaster))
    assert loaded.status_ == "ok"
    np.testing.assert_allclose(actual, expected, atol=0.02)


def test_state_does_not_grow_with_the_feed(forecaster):
    size = len(pickle.dumps(forecaster))
    forecaster.tracker_.advance(LOG.table.to_numpy()[2000:], np.array([0]))
    assert len(pickle.dumps(forecaster)) < 1.2 * size


def test_harbour_before_a_gap_is_not_learnt_from():
    harbour = 0.02 * np.random.default_rng(0).normal(size=(1500, 3))
    table = LOG.table.iloc[np.r_[:1500, 2500:3000]].copy()
    table.iloc[:1500] = harbour
    forecaster = MotionForecaster("roll", 5).fit(table.reset_index())
    assert forecaster.feed_.training_span_s[0] >= 1250
    assert compute_error(forecaster.forecast(), 3000) < 0.25 * LOG.table["roll"].std()


def test_noise_free_sinusoids_are_forecast_exactly():
    t = np.arange(160) / 10
    table = pd.DataFrame(
        {"t": t, "heave": np.sin(t), "roll": np.sin(2 * t), "pitch": np.cos(2 * t)}
    )
    forecast = MotionForecaster("heave", 2).fit(table).forecast()
    np.testing.assert_allclose(
        forecast["forecast"], np.sin(t[-1] + forecast["horizon_s"]), atol=0.02
    )


def test_a_decimated_log_is_forecast_from_its_true_end():
    t = np.arange(30_008) / 100
    noise = 1e-3 * np.random.default_rng(0).normal(size=len(t))
    log = read_log(pd.DataFrame({"t": t, "roll": np.sin(t) + noise}), "ship", max_rate_hz=10)
    table = MotionForecaster("roll", 3).fit(log).forecast()
    assert log.lag_s > 0.15
    np.testing.assert_allclose(table["forecast"], np.sin(t[-1] + table["horizon_s"]), atol=0.01)


@pytest.mark.parametrize("model", [MotionForecaster("roll", 2), CalmForecaster({"roll": 2}, 2)])
def test_estimator_conventions(model):
    roll = LOG.table["roll"].iloc[:400]
    expected = model.fit(replace(LOG, table=roll.to_frame())).update([0.5])
    assert clone(model).get_params() == model.get_params()
    with pytest.raises(NotFittedError):
        clone(model).update([0.5])
    for log in (roll.reset_index(), roll, roll.rename(None)):
        np.testing.assert_allclose(clone(model).fit(log).update([0.5]), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "parameters"),
    [
        (MotionForecaster(), {"horizon": -1}),
        (MotionForecaster(), {"horizon": 1e308}),
        (MotionForecaster(), {"coverage": "high"}),
        (MotionForecaster(), {"horizons": 5}),
        (CalmForecaster({"roll": 2}, 8), {"duration": 0}),
        (CalmForecaster({"roll": 2}, 8), {"limits": {"roll": -2}}),
        (CalmForecaster({"roll": 2}, 8), {"limits": 2}),
    ],
)
def test_invalid_parameters_are_rejected(model, parameters):
    with pytest.raises(InputError):
        model.set_params(**parameters).fit(PAST)


def test_command_modules_import_no_slow_library():
    code = "import sys, compendium.ship.online_notes; print(*sys.modules)"
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "compendium.ship.calm" in modules
    assert not modules & {"joblib", "matplotlib", "sklearn", "scipy.linalg", "scipy.special"}
