import numpy as np
import pytest

from compendium import Backtest, Voyage
from compendium.ship.calm_evaluation import (
    backtest_calm,
    compute_decision_metrics,
    compute_reliability,
)


def test_decision_metrics_match_worked_example():
    probability, is_calm = np.array([0.9, 0.1, 0.9, 0.6, 0.9]), np.array([0, 0, 1, 1, 0], bool)
    metrics = compute_decision_metrics(probability, is_calm, 0.8, climatology=0.5, block=1)
    actual = [metrics[name].value for name in ("false_go", "missed", "brier", "brier_skill")]
    assert actual == pytest.approx([2 / 3, 1 / 2, 0.36, 1 - 0.36 / 0.25])


def test_backtest_scores_the_window_after_each_origin():
    test = Backtest(Voyage(rate_hz=1).simulate(1500), "roll")
    result = backtest_calm(test, None, duration=6, confidence=0.8)
    roll, limit = test.table["roll"].abs(), result.limits["roll"]
    assert result.is_calm.tolist() == [roll.loc[t + 1 : t + 6].max() <= limit for t in result.times]
    assert result.climatology == pytest.approx(0.4, abs=0.03)
    skill = result.scores.query("metric == 'brier_skill'").set_index("model")["value"]
    assert skill["improved"] > 0.6 > skill["persistence"]
    table = compute_reliability(result)
    assert table["frequency"] @ table["fraction"] == pytest.approx(result.is_calm.mean())
