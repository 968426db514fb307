import numpy as np
import pytest
from scipy import signal
from statsmodels.tsa.arima.model import ARIMA

from compendium import InputError
from compendium.ship.arma import ARMA

AR_POLYNOMIAL, MA_POLYNOMIAL = [1, -1.6, 0.9], [1, 0.5, 0.3]
X = 3 + signal.lfilter(MA_POLYNOMIAL, AR_POLYNOMIAL, np.random.default_rng(0).normal(size=3000))


def test_fit_recovers_the_polynomials():
    model = ARMA(order=2).fit(X, steps=1)
    assert model.ar_ == pytest.approx(AR_POLYNOMIAL, abs=0.03)
    assert model.ma_ == pytest.approx(MA_POLYNOMIAL, abs=0.05)


def test_selected_order_forecasts_as_well_as_the_true_model():
    origins = np.arange(2000, 2999)
    errors = ARMA().fit(X[:2000], steps=1).predict(X, origins)[:, 0] - X[origins + 1]
    innovations = signal.lfilter(AR_POLYNOMIAL, MA_POLYNOMIAL, X - 3)[origins + 1]
    assert errors.std() == pytest.approx(innovations.std(), rel=0.015)


def test_forecasts_match_the_kalman_filter_of_statsmodels():
    model = ARMA(order=2).fit(X[:1000], steps=[1, 2, 9])
    parameters = [model.mean_, *-model.ar_[1:], *model.ma_[1:], 1.0]
    expected = ARIMA(X[:1201], order=(2, 0, 2)).filter(parameters).forecast(9)[[0, 1, 8]]
    assert model.predict(X, origins=1200)[0] == pytest.approx(expected)


def test_noise_free_sinusoid_is_forecast_exactly():
    x = np.sin(0.5 * np.arange(500))
    forecast = ARMA().fit(x[:400], steps=10).predict(x, origins=450)
    assert forecast[0, 0] == pytest.approx(x[460], abs=0.02)


@pytest.mark.parametrize(("series", "message"), [(np.ones(100), "constant"), (X[:10], "too short")])
def test_unusable_series_is_refused(series, message):
    with pytest.raises(InputError, match=message):
        ARMA().fit(series, steps=1)
