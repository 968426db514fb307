import numpy as np

from compendium import Backtest, Voyage
from compendium.ship.adaptive_var import AdaptiveVectorAR
from compendium.ship.baselines import VectorAR
from compendium.simulate.ship import Ship


def compute_ratio(log):
    test = Backtest(log, "roll", 3, train_share=0.4)
    test.run("adaptive", AdaptiveVectorAR(20))
    test.run("fixed", VectorAR(max_order=20))
    return test.ratio("adaptive", "fixed").value


def test_refitting_helps_after_a_turn_and_costs_little_without_one():
    log = Voyage(rate_hz=1).simulate(2500)
    assert 0.9 < compute_ratio(log) < 1.03
    after = Voyage(Ship(heading=60), rate_hz=1).simulate(2500, seed=1).table.to_numpy()
    log.table.iloc[900:] = after[900:] * np.array([1, -1, -1])
    assert compute_ratio(log) < 0.85
