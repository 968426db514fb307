from dataclasses import replace

import pytest
from scipy import stats

from compendium import AR, Backtest, Voyage
from compendium.evaluation.metrics import get_score
from compendium.ship.forecaster import Persistence
from compendium.ship.splits import PooledBacktest, split_log

LOG = Voyage(rate_hz=1).simulate(1000)


def test_splits_are_disjoint_and_do_not_cross_gaps():
    pieces = split_log(replace(LOG, breaks=(150, 480), filled=(10, 700)), 200, None)
    assert [piece.table.index[0] for piece in pieces] == [150, 480, 680]
    assert [(len(p.table), p.breaks, p.filled) for p in pieces[1:]] == [
        (200, (), ()),
        (200, (), (20,)),
    ]


def test_a_short_log_gives_its_longest_segment():
    (piece,) = split_log(replace(LOG, breaks=(150, 480)), 600, 5)
    assert piece.table.equals(LOG.table.iloc[480:])


def test_pooled_scores_follow_from_the_predictions():
    pooled = PooledBacktest([Backtest(piece, "roll") for piece in split_log(LOG, 300, None)])
    for test in pooled.tests:
        test.run("ar", AR())
        test.run("persistence", Persistence())
    pooled.tests[0].run("ablation", AR(order=1))
    predictions = pooled.build_predictions().eval("squared = (forecast - truth) ** 2")
    rmse = predictions.groupby(["model", "split"])["squared"].mean() ** 0.5
    scores = pooled.scores()
    assert get_score(scores, model="ar", metric="rmse").value == pytest.approx(
        stats.gmean(rmse["ar"])
    )
    ratio = get_score(scores, model="persistence", metric="rmse_over_ar")
    assert ratio == pooled.ratio("persistence", "ar")
    assert ratio.value == pytest.approx(stats.gmean(rmse["persistence"] / rmse["ar"]))
    assert pooled.ratio("ablation", "ar") == pooled.tests[0].ratio("ablation", "ar")
