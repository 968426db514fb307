import numpy as np
import pytest
from scipy import signal
from statsmodels.tsa.api import VAR
from statsmodels.tsa.ar_model import AutoReg, ar_select_order

from compendium import AR, VectorAR, Voyage
from compendium.ship.baselines import scan_ar_orders

VOYAGE = Voyage(rate_hz=1, noise=0.05)
SERIES = VOYAGE.simulate(700).table.to_numpy().copy()


def test_ar_agrees_with_statsmodels():
    x = SERIES[:400, :1] + 5
    model = AR(max_order=25).fit(x, np.array([1, 7]))
    assert model.order_ == max(ar_select_order(x[:, 0], 25, ic="aic").ar_lags)
    expected = AutoReg(x[:, 0], model.order_).fit().forecast(7)[[0, 6]]
    np.testing.assert_allclose(model.predict(x, np.array([399]))[0], expected, atol=1e-7)


def test_order_scan_levels_off_at_the_true_order():
    x = signal.lfilter([1], [1, -1.2, 0.7], np.random.default_rng(0).normal(size=5000))
    errors = scan_ar_orders(x, 4)
    assert errors[0] > 1.3 * errors[1]
    assert errors[1:] == pytest.approx(np.sqrt(2 / np.pi), rel=0.02)


@pytest.mark.parametrize("channel_count", [2, 3])
def test_vector_ar_agrees_with_statsmodels(channel_count):
    x = SERIES[:600, :channel_count] + 5
    model = VectorAR(max_order=25).fit(x, [7, 1])
    assert model.order_ == VAR(x).select_order(25).aic
    expected = VAR(x).fit(model.order_).forecast(x, 7)[[6, 0], 0]
    np.testing.assert_allclose(model.predict(x, 599)[0], expected, atol=1e-7)


@pytest.mark.parametrize("extra", [np.full(700, 0.3), SERIES[:, 0]], ids=["constant", "duplicate"])
def test_vector_ar_with_an_uninformative_channel_equals_ar(extra):
    series, origins = np.column_stack([SERIES[:, 0], extra]), np.arange(400, 700)
    actual, expected = (m(order=6).fit(series[:400], 3) for m in (VectorAR, AR))
    np.testing.assert_allclose(
        actual.predict(series, origins), expected.predict(series, origins), atol=1e-4
    )
    assert np.isfinite(VectorAR().fit(series[:400], 3).predict(series, origins)).all()
