from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from compendium import AR, Backtest, InputError, Lagged, Voyage, caching
from compendium.ship.forecaster import Persistence

LOG = Voyage(rate_hz=2).simulate(600)


class Leaking(Persistence):
    """Returns the increment that follows each origin from `first_origin` on."""

    def __init__(self, first_origin=0):
        self.first_origin = first_origin

    def predict(self, series, origins):
        increments = series[origins + 2, :1] - series[origins + 1, :1]
        return series[origins, :1] + increments * (origins >= self.first_origin)[:, None]


class LeakingBand(Persistence):
    def band(self, series, origins):
        return series[origins + 10, :1] - 1, series[origins + 10, :1] + 1


@pytest.mark.parametrize(
    ("models", "output"),
    [
        ([Leaking()], "forecast"),
        ([Leaking(first_origin=1185)], "forecast"),
        ([Persistence(), Leaking()], "forecast"),
        ([LeakingBand()], "band"),
    ],
    ids=["every origin", "last origins", "second seed", "band"],
)
def test_look_ahead_is_rejected(models, output):
    test = Backtest(LOG, "roll", [5])
    with pytest.raises(InputError, match=f"looks ahead.*{output}"):
        test.run("leaking", *models)
    assert not test.entries


@pytest.mark.parametrize("horizons", [[-5], [0], [np.nan], [], [1e300], ["soon"]])
def test_invalid_horizons_are_rejected(horizons):
    with pytest.raises(InputError, match="horizon"):
        Backtest(LOG, "roll", horizons)


def test_unknown_names_and_ambiguous_horizons_are_rejected():
    test = Backtest(LOG, "roll", [0.5, 5])
    with pytest.raises(InputError, match="got 'ptich'"):
        test.run("persistence", Persistence(), channels=["ptich"])
    test.run("persistence", Persistence())
    test.run("ridge", Lagged(Ridge(), 5))
    for horizon in (None, -1, 3):
        with pytest.raises(InputError, match="horizon"):
            test.ratio("ridge", "persistence", horizon)
    with pytest.raises(InputError, match="'rigde' has not been run"):
        test.ratio("rigde", "rigde", 5)


def test_a_data_frame_and_a_single_horizon_need_no_wrapping():
    test = Backtest(LOG.table.reset_index(), "roll", 5)
    test.run("persistence", Persistence())
    test.run("ridge", Lagged(Ridge(), 30))
    assert test.ratio("ridge", "persistence") == test.ratio("ridge", "persistence", 5)
    np.testing.assert_allclose(test.truth, Backtest(LOG, "roll", [5]).truth)


def test_a_model_is_fitted_on_the_training_part_with_the_target_first():
    class Recording(Persistence):
        def fit(self, series, steps):
            self.seen = series
            return super().fit(series, steps)

    seen = Backtest(LOG, "pitch", train_share=0.25).run("m", Recording(), channels=["heave"]).seen
    np.testing.assert_array_equal(seen, LOG.table[["pitch", "heave"]].iloc[:300])


def test_predictions_align_with_the_log_and_give_the_scores():
    test = Backtest(LOG, "roll", [2, 5])
    test.run("ridge", Lagged(Ridge(), 30))
    rows = test.build_predictions().query("horizon_s == 5")
    np.testing.assert_array_equal(rows["truth"], LOG.table["roll"].loc[rows["origin_s"] + 5])
    assert rows["origin_s"].min() == 359.5
    score = test.scores().query("horizon_s == 5 and metric == 'rmse'")["value"].item()
    assert score == pytest.approx(np.sqrt(np.mean((rows["forecast"] - rows["truth"]) ** 2)))


def test_filled_samples_are_not_scored_and_gaps_are_not_crossed():
    test = Backtest(replace(LOG, breaks=(100,), filled=(1000,)), "roll", [1])
    test.run("persistence", Persistence())
    targets = test.build_predictions().eval("origin_s + horizon_s")
    assert test.table.index[0] == 50
    assert 500 not in targets.to_numpy() and 500.5 in targets.to_numpy()


def test_useful_horizon_of_persistence_on_a_sine():
    table = pd.DataFrame({"roll": np.sin(2 * np.pi * LOG.table.index / 20)}, LOG.table.index)
    test = Backtest(replace(LOG, table=table), "roll", [1, 1.5, 2, 5])
    test.run("persistence", Persistence())
    # Its NRMSE is 2 sin(πh/T).
    assert test.compute_useful_horizon("persistence") == pytest.approx(
        20 / np.pi * np.arcsin(0.25), 0.02
    )


def test_short_logs_and_absent_channels_are_named():
    with pytest.raises(InputError, match="too short"):
        Backtest(LOG, "roll", [300])
    with pytest.raises(InputError, match="no usable heave"):
        Backtest(replace(LOG, table=LOG.table[["roll"]]), "heave")


def test_every_score_pools_the_seeds():
    test = Backtest(LOG, "roll", [2])
    test.run("ar", AR())
    test.run("ridge", Lagged(Ridge(), 30), Lagged(Ridge(1e4), 30))
    scores = test.scores().set_index(["model", "metric"])["value"]
    assert scores["ridge", "rmse"] == pytest.approx(
        np.sqrt(np.mean(test.get_errors("ridge", 0) ** 2))
    )
    assert scores["ridge", "rmse_over_ar"] == pytest.approx(
        scores["ridge", "rmse"] / scores["ar", "rmse"]
    )


def test_cached_run_fits_the_model_in_place_without_refitting(monkeypatch, tmp_path):
    monkeypatch.setenv(caching.KEY_VARIABLE, "key")
    monkeypatch.setenv("COMPENDIUM_CACHE", str(tmp_path))
    first, second, model = Backtest(LOG, "roll", [2]), Backtest(LOG, "roll", [2]), AR()
    expected = first.run("ar", AR())
    monkeypatch.setattr(AR, "fit", lambda *_: pytest.fail("fit was called again"))
    assert second.run("ar", model) is model is second.entries["ar"].model
    np.testing.assert_array_equal(model.coef_, expected.coef_)
    np.testing.assert_array_equal(second.get_errors("ar", 0), first.get_errors("ar", 0))
