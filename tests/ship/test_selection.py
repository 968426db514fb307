import numpy as np
import pytest
from scipy import signal

from compendium import AR
from compendium.ship.forecaster import Persistence
from compendium.ship.selection import compute_holdout_rmse, select_settings


def test_holdout_is_the_second_half():
    x = np.concatenate([np.arange(50.0), 49 + 3 * np.arange(1.0, 51)])
    assert compute_holdout_rmse(Persistence(), x) == pytest.approx(3)


def test_each_setting_is_selected_given_the_earlier_ones_without_refitting():
    x = signal.lfilter([1], [1, 0, 0, 0, -0.9], np.random.default_rng(0).normal(size=2000))
    calls = []

    def build_model(base, extra, fixed):
        calls.append((base, extra))
        return AR(order=base + extra)

    grid = {"base": [1, 4], "extra": [0, -1, 300], "fixed": ["value"]}
    assert select_settings(build_model, grid, x) == {"base": 4, "extra": 0, "fixed": "value"}
    assert calls == [(1, 0), (4, 0), (4, -1), (4, 300)]
