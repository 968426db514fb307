"""The adapter around Chronos-2, with a stand-in for the network, which needs the deep extra."""

from types import SimpleNamespace

import numpy as np
import pytest

from compendium.ship import pretrained

SERIES = np.arange(120.0).reshape(60, 2)


@pytest.fixture
def contexts(monkeypatch):
    received = []

    def predict_quantiles(inputs, prediction_length, quantile_levels):
        """Forecast the last sample, plus 100 for each step, plus the quantile's level."""
        received.extend(inputs)
        offsets = 100 * np.arange(1, prediction_length + 1)[:, None] + quantile_levels
        return [SimpleNamespace(numpy=(x[:, -1, None, None] + offsets).copy) for x in inputs], None

    pipeline = SimpleNamespace(predict_quantiles=predict_quantiles)
    monkeypatch.setattr(pretrained, "_load_pipeline", lambda checkpoint: pipeline)
    return received


def test_context_ends_at_the_origin_and_quantiles_follow_the_steps(contexts):
    model = pretrained.Chronos2(context_length=10).fit(SERIES[:30], steps=[1, 3])
    expected = SERIES[[3, 40], :1] + [100, 300]
    assert model.predict(SERIES, [3, 40]) == pytest.approx(expected + 0.5)
    low, high = model.band(SERIES, [3, 40])
    assert low == pytest.approx(expected + 0.05) and high == pytest.approx(expected + 0.95)
    assert [x.T.tolist() for x in contexts] == [SERIES[:4].tolist(), SERIES[31:41].tolist()]


def test_inference_is_reused_only_for_the_same_context_and_horizon(contexts):
    model = pretrained.Chronos2(context_length=10).fit(SERIES, steps=1)
    model.predict(SERIES, 40)
    assert model.predict(SERIES[:, ::-1], 40)[0, 0] == SERIES[40, 1] + 100.5
    assert len(contexts) == 1
    model.predict(SERIES + np.array([0, 1]), 40)
    model.fit(SERIES, steps=2).predict(SERIES, 40)
    assert len(contexts) == 3
