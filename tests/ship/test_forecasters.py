import numpy as np
import pandas as pd
import pytest
from sklearn import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import MinMaxScaler

from compendium import (
    AR,
    InputError,
    Lagged,
    LaguerreStack,
    SwarmSVR,
    VectorAR,
    Voyage,
)
from compendium.ship.forecaster import Persistence, add_scaling
from compendium.ship.gaussian import Autocorrelation, KnownCovariance
from compendium.ship.grey import READINGS, Grey

VOYAGE = Voyage(rate_hz=1, noise=0.05)
SERIES = VOYAGE.simulate(700).table.to_numpy().copy()
ONE = np.array([1])


def build_svr():
    return add_scaling(SwarmSVR(3, 2, random_state=0), MinMaxScaler())


FORECASTERS = {
    "persistence": Persistence,
    "ar": AR,
    "var": VectorAR,
    "autocorrelation": Autocorrelation,
    "limit": lambda: KnownCovariance(VOYAGE.compute_covariance(40), 30),
    "svr": lambda: Lagged(build_svr(), 3),
    "improved": LaguerreStack,
} | {reading: lambda reading=reading: Grey(build_svr(), 3, reading) for reading in READINGS}


@pytest.mark.parametrize("name", FORECASTERS)
def test_forecasts_are_causal_and_deterministic(name):
    altered, origins = SERIES.copy(), np.arange(399, 690)
    altered[501:] = 30 * np.random.default_rng(0).normal(size=altered[501:].shape)
    before, after = (
        FORECASTERS[name]().fit(x[:400], ONE).predict(x, origins) for x in (SERIES, altered)
    )
    np.testing.assert_array_equal(before[origins <= 500], after[origins <= 500])
    assert before[origins == 501] != after[origins == 501]


TABLE = pd.DataFrame(SERIES, columns=["roll", "pitch", "heave"])


@pytest.mark.parametrize("name", FORECASTERS)
def test_estimator_conventions(name):
    model = FORECASTERS[name]().fit(TABLE[:200], [1])
    expected = clone(model).fit(SERIES[:200], ONE).predict(SERIES, np.array([300, 500]))
    reordered = TABLE[["heave", "roll", "pitch"]]
    np.testing.assert_allclose(model.predict(reordered, [500, 300]), expected[::-1], atol=1e-9)
    with pytest.raises(NotFittedError):
        clone(model).predict(SERIES, [300])
    for series, origins, message in [
        (SERIES, [-1], "origins"),
        (SERIES, [700], "origins"),
        (SERIES, [1.5], "origins"),
        (SERIES[:, :2], [300], "3 channels"),
        (TABLE[["roll", "pitch"]], [300], "heave"),
    ]:
        with pytest.raises(InputError, match=message):
            model.predict(series, origins)
    for series, steps, message in [
        (SERIES, [0], "steps"),
        (SERIES, [10**9], "steps"),
        (SERIES, [], "steps"),
        (SERIES * [1, np.inf, 1], [1], "finite"),
        (TABLE.assign(time=pd.Timestamp("2020-01-01")), [1], "'time' holds times"),
    ]:
        with pytest.raises(InputError, match=message):
            model.fit(series, steps)


@pytest.mark.parametrize(
    "model", [AR(), VectorAR(), Lagged(LinearRegression(), 4), LaguerreStack()]
)
def test_a_one_dimensional_series_is_a_single_channel(model):
    expected = model.fit(SERIES[:200, :1], np.array([2])).predict(SERIES[:, :1], np.array([300]))
    for series in (TABLE["roll"], SERIES[:, 0].tolist()):
        np.testing.assert_allclose(model.fit(series[:200], 2).predict(series, 300), expected)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AR(order=0), "order"),
        (AR(order=10**9), "order"),
        (AR(order=400), "too short"),
        (VectorAR(max_order=-1), "max_order"),
        (Lagged(LinearRegression(), 10**9), "lags"),
        (Lagged(LinearRegression(), 3, delay=0), "delay"),
        (Lagged(LinearRegression(), 800), "too short"),
        (Lagged(LinearRegression, 3), "regressor"),
        (LaguerreStack(coverage=90), "coverage"),
        (Grey(LinearRegression(), 3, "windows"), "reading"),
    ],
)
def test_invalid_parameters_are_rejected_and_leave_the_model_unfitted(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(SERIES, 1)
    with pytest.raises(NotFittedError):
        model.predict(SERIES, 300)
