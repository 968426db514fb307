import json
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from compendium import AR, InputError, Voyage, compare_models, read_log
from compendium.evaluation.metrics import get_score
from compendium.logs import RecordMissing
from compendium.logs.registry import RECORDS, SHIP_RECORDS
from compendium.ship.grey import READINGS, Grey
from compendium.studies.comparison import baselines, deep, run, storage
from compendium.studies.comparison.protocol import HORIZONS_S, ProtocolBacktest
from compendium.studies.comparison.records import POOLED, load_records

LOGS = {name: Voyage(rate_hz=1).simulate(700, seed) for seed, name in enumerate("abc")}
LOG = LOGS["a"]


class Constant:
    """Forecasts zero, with a band from -1 to 1."""

    def fit(self, series, steps):
        assert not hasattr(self, "steps"), "a fitted copy was reused"
        self.steps = steps

    def predict(self, series, origins):
        return np.zeros((len(origins), len(self.steps)))

    def band(self, series, origins):
        return self.predict(series, origins) - 1, self.predict(series, origins) + 1


class LookingAhead(Constant):
    def predict(self, series, origins):
        return series[origins[:, None] + self.steps, 0]


def compare(models=None, records=LOG, **options):
    return compare_models(models, records, **{"baselines": [], "horizons": 5} | options)


@pytest.fixture(autouse=True)
def isolate_storage(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPENDIUM_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("COMPENDIUM_NO_CACHE", raising=False)


@pytest.fixture
def fitted_names(monkeypatch):
    names = []

    def measure_baseline(name, test):
        names.append(name)
        return baselines.measure_baseline(name, test)

    monkeypatch.setattr(run, "measure_baseline", measure_baseline)
    return names


@pytest.fixture(scope="module")
def comparison():
    models = {"=zero $x^$ & 5%": Constant(), "_short": [AR(order=2), AR(order=3)]}
    return compare(models, LOGS, horizons=[5, 10], baselines=["persistence", "var"])


def test_scores_match_a_direct_computation(comparison):
    test, name = ProtocolBacktest(LOG, "roll"), "=zero $x^$ & 5%"
    roll = LOG.table["roll"].to_numpy()
    truth = roll[test.origins + 5]
    assert (test.split, test.origins[0], test.origins[-1], len(truth)) == (420, 419, 669, 200)

    def get_value(model, metric):
        return get_score(comparison.scores, case="a", model=model, metric=metric, horizon_s=5).value

    expected = np.sqrt(np.mean((roll[test.origins] - truth) ** 2))
    assert get_value("persistence", "rmse") == pytest.approx(expected)
    assert get_value(name, "coverage") == pytest.approx(np.mean(np.abs(truth) <= 1))
    expected = np.mean(2 + 20 * np.maximum(np.abs(truth) - 1, 0))
    assert get_value(name, "interval_score") == pytest.approx(expected)
    expected = 1 - np.sqrt(np.mean(truth**2)) / get_value("ar", "rmse")
    assert get_value(name, "skill") == pytest.approx(expected)


def test_skill_pools_the_vessels_geometrically(comparison):
    ratios = comparison.scores.query(
        "model == 'var' and horizon_s == 5 and metric == 'rmse_over_ar'"
    )
    logarithms = np.log(ratios.set_index("case")["value"][list(LOGS)])
    margin = 4.302653 * logarithms.sem()
    skill = get_score(comparison.scores, case=POOLED, model="var", horizon_s=5, metric="skill")
    assert skill.value == pytest.approx(1 - np.exp(logarithms.mean()))
    assert skill.low <= 1 - np.exp(logarithms.mean() + margin) + 1e-6


def test_each_pair_is_tested_once_and_corrected(comparison):
    tests = comparison.tests
    assert len(tests) == (4 + 3) * 2 * 4
    single = tests[tests["case"] != POOLED]
    assert single["p_holm"].min() == pytest.approx(len(single) * single["p_value"].min())
    assert ((tests["outcome"] == "inconclusive") == (tests["p_holm"] >= 0.05)).all()
    assert set(single.query("rival == 'var' and horizon_s == 5")["outcome"]) == {"worse"}


def test_user_models_have_their_own_colours(comparison):
    colors = [style.color for style in comparison.styles.values()]
    assert all(colors.count(color) == 1 for color in colors[-2:])


def test_save_keeps_names_as_text_and_loses_no_earlier_file(comparison, tmp_path):
    directory = comparison.save(tmp_path / "paper")
    latex = (directory / "table.tex").read_text()
    assert r"\label{tab:comparison-roll-scores}" in latex and "Simulated data" in latex
    assert r"\$x" in latex and r"\& 5\%" in latex and r"\_short" in latex
    assert "'=zero $x^$ & 5%" in set(pd.read_csv(directory / "scores.csv")["model"])
    assert (directory / "comparison.pdf").read_bytes().startswith(b"%PDF")
    references = (directory / "references.bib").read_text()
    assert all(key in references for key in ("{hou_roll,", "{pitch2016,", "{holm1979sequential,"))
    assert json.loads((directory / "comparison.json").read_text())["horizons_s"] == [5, 10]

    (directory / "table.tex").write_text("edited")
    compare().save(directory, width="page")
    assert [p.read_text() for p in directory.glob("superseded/*/table.tex")] == ["edited"]
    assert list(directory.glob("superseded/*/bands.tex")) and not (directory / "bands.tex").exists()


def test_save_refuses_a_file_as_directory(comparison, tmp_path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(InputError, match="cannot write"):
        comparison.save(tmp_path / "file")


def test_cache_is_used_until_the_data_code_or_horizons_change(fitted_names, monkeypatch):
    expected = compare().scores
    pd.testing.assert_frame_equal(compare().scores, expected)
    compare(horizons=[1, 10])
    assert len(fitted_names) == 1
    table = LOG.table.copy()
    table.iloc[100, 1] += 1e-9
    compare(records=replace(LOG, table=table))
    compare(horizons=7)
    compare(target="pitch")
    assert len(fitted_names) == 4
    monkeypatch.setattr(storage, "hash_code", lambda: "edited")
    compare()
    monkeypatch.setenv("COMPENDIUM_NO_CACHE", "1")
    compare()
    assert len(fitted_names) == 6


def test_code_hash_follows_the_models_source(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "PACKAGE", tmp_path)
    (tmp_path / "ship").mkdir()
    hashes = []
    for name, source in [("esn", "a"), ("esn", "b"), ("plots", "c")]:
        (tmp_path / "ship" / f"{name}.py").write_text(source)
        hashes.append(storage.hash_code.__wrapped__())
    assert hashes[0] != hashes[1] == hashes[2]


def test_damaged_cache_entry_is_recomputed(fitted_names, tmp_path):
    compare()
    (path,) = tmp_path.glob("cache/calls/*")
    path.write_bytes(path.read_bytes()[:100])
    compare()
    assert fitted_names == ["ar", "ar"]


def test_standard_score_is_independent_of_other_horizons():
    alone, mixed = (compare(horizons=h, baselines=["var"]).scores for h in (5, [3, 5, 25]))
    filters = {"case": LOG.name, "model": "var", "metric": "rmse"}
    assert get_score(alone, **filters, horizon_s=5) == get_score(mixed, **filters, horizon_s=5)
    errors = [get_score(mixed, **filters, horizon_s=horizon).value for horizon in (3, 5, 25)]
    assert errors == sorted(errors)


def test_stored_losses_pair_only_with_their_own_samples_and_origins(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(storage, "STORED_DIRECTORY", tmp_path)
    test = ProtocolBacktest(LOG, "roll")
    path = storage.get_stored_path("lstm", deep.LSTM(), test)
    storage.write_losses(path, test.measure_losses("lstm", [Constant()]), np.float32)
    assert storage.get_stored_path("lstm", deep.LSTM(max_updates=5), test) != path

    result = compare({"zero": Constant()}, horizons=[5, 7], baselines=["lstm"])
    scores = result.scores.query("metric == 'rmse' and horizon_s == 5").set_index("model")
    assert scores.loc["lstm", "value"] == pytest.approx(scores.loc["zero", "value"])
    assert scores["stored"].to_dict() == {"ar": False, "lstm": True, "zero": False}
    assert result.scores.query("model == 'lstm' and horizon_s == 7").empty
    assert "LSTM (stored)" in repr(result) and "No stored results of lstm" in caplog.text

    for records, horizons in [(replace(LOG, table=LOG.table * 1.01), 5), (LOG, [5, 40])]:
        assert "lstm" not in compare(None, records, horizons=horizons, baselines=["lstm"]).styles
    partial = compare(records=LOGS, baselines=["lstm"]).scores
    assert set(partial.query("model == 'lstm'")["case"]) == {"a"}


@pytest.mark.parametrize("name", SHIP_RECORDS)
def test_stored_losses_match_the_public_records(name):
    if not RECORDS[name].present:
        pytest.skip(f"{name} has not been fetched")
    log = load_records(name, "roll")[name]
    for target in {"roll", "pitch", "heave"} & set(log.table):
        for model, build in deep.DEEP_MODELS.items():
            path = storage.get_stored_path(model, build(), ProtocolBacktest(log, target))
            assert storage.read_losses(path).errors.shape == (1, 200, len(HORIZONS_S))


def test_one_vessel_counts_once_and_a_buoy_not_at_all():
    names = ["gould", "gould-day", "morro-buoy"]
    logs = [
        replace(v, name=n, origin="measured") for n, v in zip(names, LOGS.values(), strict=True)
    ]
    result = compare({"mine": AR(order=2)}, logs)
    ratios = result.scores.query("model == 'mine' and metric == 'rmse_over_ar'").set_index("case")
    expected = np.sqrt(ratios.loc[names[:2], ["value", "low", "high"]].prod())
    assert ratios.loc[POOLED, ["value", "low", "high"]].tolist() == pytest.approx(list(expected))
    assert POOLED not in set(result.tests["case"])
    assert len(result.notes) == 3 and "{data:gould-day," in result.format_bibtex()


def test_path_and_log_are_decimated_alike(tmp_path, write_ship_log):
    path = write_ship_log(tmp_path / "fast.csv", seconds=300, rate_hz=10)
    pd.read_csv(path).drop(index=[1000, 1001, *range(2000, 2100)]).to_csv(path, index=False)
    expected, actual = (load_records([source], "roll")["fast"] for source in (path, read_log(path)))
    assert (actual.rate_hz, actual.filled, actual.breaks) == (2, expected.filled, expected.breaks)
    pd.testing.assert_frame_equal(actual.get_readings(), expected.get_readings())


def test_long_log_is_cut_to_its_first_hour_and_filled_rows_are_not_scored():
    log = replace(Voyage(rate_hz=1).simulate(4000), filled=tuple(range(2500, 2600)))
    test = ProtocolBacktest(log, "roll")
    assert (len(test.table), test.table.index[0], len(test.origins)) == (3600, 0, 200)
    assert not np.isin(test.origins[:, None] + test.steps, log.filled).any()


def test_logs_with_one_name_stay_separate():
    assert list(load_records(LOGS.values(), "roll")) == [
        LOG.name,
        *(f"{LOG.name} ({n})" for n in "23"),
    ]


def test_absent_public_records_name_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setenv("COMPENDIUM_DATA", str(tmp_path))
    for records in (None, ["gould"]):
        with pytest.raises(RecordMissing, match="compendium fetch"):
            compare(records=records)


def test_model_that_cannot_be_copied_is_fitted_in_place():
    model = AR(order=2)
    model.lock = threading.Lock()
    assert "mine" in compare({"mine": model}).styles and model.order_ == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": {"mine": LookingAhead()}}, "On .*: mine looks ahead"),
        ({"models": AR()}, "must map names"),
        ({"models": {"mine": AR}}, "object with fit and predict"),
        ({"models": {"ar": AR()}}, "a baseline's name"),
        ({"target": "yaw"}, "target must be"),
        ({"horizons": 0.2}, "whole samples"),
        ({"horizons": [5, -1]}, "horizons must be"),
        ({"horizons": 1e6}, "horizons must be"),
        ({"baselines": ["arima"]}, "baselines must be among"),
        ({"records": []}, "records is empty"),
        ({"records": [LOG, LOG]}, "twice"),
        ({"records": replace(LOG, table=LOG.table[:120])}, "too short"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        compare(**arguments)


def test_deep_models_name_their_extra(monkeypatch):
    monkeypatch.setattr(deep, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="deep extra"):
        compare(baselines=["lstm"], deep=True)


@pytest.mark.parametrize("reading", READINGS)
@pytest.mark.parametrize("stride", [1, 2])
def test_iterated_grey_matches_a_loop_over_one_step_forecasts(reading, stride, monkeypatch):
    def fit_grey(series, steps):
        return SimpleNamespace(model_=Grey(LinearRegression(), 4, reading).fit(series, steps))

    monkeypatch.setattr(baselines, "clone", lambda model: model)
    roll = LOG.table["roll"].to_numpy()
    model = baselines.IteratedGrey(SimpleNamespace(fit=fit_grey), stride, 150)
    forecasts = model.fit(roll[:400], stride * np.arange(1, 4)).predict(roll, [450, 453])
    history = list(roll[399 - 149 * stride : 454 : stride])
    for _ in range(3):
        history.append(model.grey_.predict(history, len(history) - 1)[0, 0])
    assert forecasts[1] == pytest.approx(history[-3:])
