import inspect
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from compendium import Backtest, EchoStateNetwork, InputError, Voyage
from compendium.ship.backtest import Entry
from compendium.ship.embedding import scan_dimensions, select_delay
from compendium.ship.splits import PooledBacktest
from compendium.ship.surrogates import SurrogateTest
from compendium.studies import roll
from compendium.studies.ship import build_limit

LOG = Voyage(rate_hz=1).simulate(1500)
NULL = np.linspace(0.96, 1.04, 39)


def build_data(nrmse_by_model, **options):
    """Give each model white errors with the stated NRMSE at 5, 10 and 20 s."""
    test, generator = Backtest(LOG, "roll", [5, 10, 20]), np.random.default_rng(0)
    for name, nrmse in nrmse_by_model.items():
        errors = generator.normal(size=(1, *test.truth.shape)) * test.truth.std(axis=0) * nrmse
        test.entries[name] = Entry((EchoStateNetwork(13, 3),), test.truth + errors, None, 0.0)
    return roll.RollData(LOG, PooledBacktest([test]), **options)


def get_verdicts(data, prediction_ratio=1.0):
    tests = SurrogateTest(prediction_ratio, NULL), SurrogateTest(1.0, NULL)
    keys = {claim.text: key for key, claim in roll.CLAIMS.items()}
    claims = roll.evaluate_claims(data, *tests)
    return dict(zip(claims["claim"].map(keys), claims["verdict"], strict=True))


def load_log(log, monkeypatch, **parameters):
    monkeypatch.setattr(roll.Settings, "load_log", lambda *_: log)
    return roll.load_data(roll.Settings.from_parameters(**parameters))


@pytest.mark.parametrize(
    ("paper", "other", "expected"),
    [(0.3, 0.9, "reproduced"), (0.8, 0.3, "not reproduced"), (0.8, 0.7, "not testable")],
)
def test_normalized_error_is_testable_only_if_a_model_reaches_it(paper, other, expected):
    assert get_verdicts(build_data({"paper": paper, "improved": other}))["nmse_10"] == expected


def test_advantage_from_an_extra_channel_does_not_reproduce_the_ar_claim():
    verdicts = get_verdicts(build_data({"paper": 0.4, "ar": 0.6, "var_same_channels": 0.3}))
    assert (verdicts["beats_var_10"], verdicts["beats_ar_10"]) == ("not reproduced", "reproduced")
    assert roll.CLAIMS["beats_ar_10"].variant_of == "beats_var_10"


def test_growth_and_envelope_rules():
    growing = get_verdicts(build_data({"paper": [0.1, 0.2, 0.4]}))
    assert growing["grows"] == growing["envelope"] == "reproduced"
    shrinking = get_verdicts(build_data({"paper": [2, 1.5, 1], "ar": 0.1}))
    assert shrinking["grows"] == shrinking["envelope"] == "not reproduced"


@pytest.mark.parametrize(
    ("ratio", "expected"), [(0.5, "reproduced"), (0.9, "inconclusive"), (0.95, "not reproduced")]
)
def test_chaos_requires_more_than_a_significant_difference(ratio, expected):
    assert SurrogateTest(ratio, NULL).p_value < 0.05
    assert get_verdicts(build_data({"paper": 0.3}), ratio)["chaos"] == expected


def test_buoy_casts_no_verdict():
    data = build_data({"paper": 0.1, "var_same_channels": 0.5}, casts_verdict=False)
    assert set(get_verdicts(data, 0.5).values()) == {"not testable"}


def test_buoy_is_scored_at_the_same_number_of_periods(monkeypatch):
    times = np.arange(6000) / 10
    table = pd.DataFrame({"roll": np.sin(2 * np.pi * times / 2.8)}, times)
    monkeypatch.setattr(roll, "find_record_by_hash", lambda _: SimpleNamespace(casts_verdict=False))
    log = replace(LOG, table=table, rate_hz=10.0, sha256="0")
    data = load_log(log, monkeypatch, horizons=[5, 10])
    assert data.splits.horizons.tolist() == [1, 2, 5, 10]


def test_embedding_scores_list_networks_only():
    data = build_data({"paper": 0.3, "ar": 0.3})
    entries = data.splits.tests[0].entries
    entries["ar"] = replace(entries["ar"], models=(object(),))
    scores = roll.build_embedding_scores(data.splits)[["model", "metric", "value"]]
    expected = [["paper", "embedding_dimension", 13], ["paper", "embedding_delay_s", 3]]
    assert scores.to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("duration", "max_splits", "starts", "length"),
    [(6000, 8, [0], 6000), (8000, 8, [0, 2000, 4000, 6000], 2000), (8000, 2, [0, 6000], 2000)],
)
def test_splits_fill_the_record_up_to_the_cap(duration, max_splits, starts, length, monkeypatch):
    log = Voyage(rate_hz=1).simulate(duration)
    tests = load_log(log, monkeypatch, max_splits=max_splits).splits.tests
    assert [(t.table.index[0], len(t.table)) for t in tests] == [(s, length) for s in starts]


def test_constant_split_is_skipped_with_a_note(monkeypatch, caplog):
    log = Voyage(rate_hz=1).simulate(7200)
    log.table.iloc[:1800] = 0.0
    assert [test.table.index[0] for test in load_log(log, monkeypatch).splits.tests] == [
        1800,
        3600,
        5400,
    ]
    assert "Skipped the split from 0 s" in caplog.text


@pytest.mark.parametrize("name", ["nodes", "surrogates", "max_splits", "max_dimension", "horizons"])
def test_huge_sizes_are_rejected(name):
    with pytest.raises(InputError, match=name):
        roll.Settings.from_parameters(**{name: 10**9})


def test_paper_models_have_the_notebook_defaults_and_the_selected_embedding():
    settings, test = roll.Settings.from_parameters(), Backtest(LOG, "roll", [5])
    for name, parameter in list(inspect.signature(roll.build_paper_models).parameters.items())[2:]:
        assert parameter.default == getattr(settings, name)
    delay = select_delay(test.training)
    dimension = scan_dimensions(test.training, delay, use_nolds=False).select_dimension()
    first, second = roll.build_paper_models(test, [4, 5], nodes=20)
    assert (first.dimension, first.delay, second.random_state) == (dimension, delay, 5)
    assert first.tuning == second.tuning is not None
    assert roll.get_inputs(test) == ["roll", "pitch"]


def test_gap_to_limit_is_small_for_each_set_of_channels():
    settings = roll.Settings.from_parameters(limit_seeds=1, duration=600, horizons=[5])
    test, voyage = roll.load_data(settings).splits.tests[0], settings.build_voyage(roll.RATE_HZ)
    test.run("limit", build_limit(test, voyage, test.channels))
    scores = roll.measure_gap_to_limit(settings, test)
    assert scores["model"].tolist() == ["improved", "improved_roll_only"]
    assert scores["value"].between(0.9, 1.3).all()
