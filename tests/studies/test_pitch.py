from dataclasses import replace

import numpy as np
import pytest
from sklearn import clone

from compendium import InputError, Voyage
from compendium.ship.backtest import Entry
from compendium.ship.grey_svr import get_search
from compendium.studies import pitch
from compendium.studies.registry import get_study

CLAIMS = get_study("pitch").claims


@pytest.fixture
def load_table(tmp_path):
    def load(table, name="log", **parameters):
        path = tmp_path / f"{name}.csv"
        table.add_suffix(" (deg)").to_csv(path)
        return pitch.load_data(pitch.Settings.from_parameters(data=str(path), **parameters))

    return load


def simulate_pitch(duration, rate_hz):
    return Voyage(rate_hz=rate_hz).simulate(duration).table[["pitch"]]


def test_a_fast_log_is_decimated_causally_and_split_evenly(load_table):
    table = simulate_pitch(1000, 5)
    pooled = load_table(table, samples=200, max_splits=3)
    assert [test.table.index[0] for test in pooled.tests] == [0, 400, 800]
    assert pooled.horizons.tolist() == [1] and pooled.tests[0].split == 100
    table.loc[99.1:] *= 1.2
    changed = load_table(table, "changed", samples=200, max_splits=3)
    np.testing.assert_array_equal(changed.tests[0].training, pooled.tests[0].training)


def test_a_fast_log_too_short_at_1_hz_keeps_its_rate(load_table, caplog):
    assert load_table(simulate_pitch(60, 10)).horizons.tolist() == [0.1]
    assert "too short at 1 Hz" in caplog.text
    with pytest.raises(InputError, match="too short"):
        load_table(simulate_pitch(8, 10), "shorter")


def test_a_split_with_constant_pitch_is_skipped(monkeypatch, caplog):
    log = Voyage(rate_hz=1).simulate(600)
    log.table.loc[:150, "pitch"] = 0.5
    monkeypatch.setattr(pitch.Settings, "load_log", lambda *_: log)
    pooled = pitch.load_data(pitch.Settings.from_parameters(samples=200))
    assert [test.table.index[0] for test in pooled.tests] == [200, 400]
    assert "Skipped 1 of 3" in caplog.text


@pytest.mark.parametrize("name", ["particles", "generations", "hidden", "max_order", "max_splits"])
def test_huge_sizes_are_rejected(name):
    with pytest.raises(InputError, match=name):
        pitch.Settings.from_parameters(**{name: 10**9})


def build_backtest(error_scales):
    """Give each model independent errors, with standard deviation 1 unless stated."""
    pooled = pitch.load_data(pitch.Settings.from_parameters(samples=4000))
    test, generator = pooled.tests[0], np.random.default_rng(0)
    for name in sorted({name for pair in pitch.COMPARISONS.values() for name in pair}):
        errors = generator.normal(size=(1, *test.truth.shape))
        errors *= error_scales.get(name, 1) / np.sqrt(np.mean(errors**2))
        test.entries[name] = Entry((None,), test.truth + errors, None, 1.0)
    return pooled


def get_verdicts(pooled):
    table = pitch.evaluate_claims(pooled, order=2)
    return dict(zip(CLAIMS, table["verdict"], strict=True))


@pytest.mark.parametrize(
    ("error_scales", "reproduced", "not_reproduced"),
    [
        ({}, [], ["published_gain"]),
        (
            {"untuned_svr": 2, "grey_untuned": 0.5},
            ["beats_untuned"],
            ["swarm_helps", "published_gain"],
        ),
        (
            {"grey_wide": 0.5, "direct_shared": 2},
            ["grey_helps", "published_gain", "beats_shared", "wide_beats_bp"],
            [],
        ),
        ({"direct_wide": 0.5}, [], ["grey_helps", "published_gain"]),
        ({"direct_svr": 0.5}, ["svr_beats_bp"], ["beats_direct", "published_gain"]),
        ({"bp": 2}, ["wide_beats_bp", "beats_bp", "svr_beats_bp"], ["published_gain"]),
    ],
)
def test_verdict_rules(error_scales, reproduced, not_reproduced):
    expected = dict.fromkeys(CLAIMS, "inconclusive")
    expected |= dict.fromkeys(["order", "rmse", "seconds"], "not testable")
    expected |= dict.fromkeys(reproduced, "reproduced") | dict.fromkeys(
        not_reproduced, "not reproduced"
    )
    assert get_verdicts(build_backtest(error_scales)) == expected


def test_a_buoy_casts_no_verdict():
    pooled = build_backtest({"paper": 0.5})
    pooled.tests[0].log = replace(pooled.tests[0].log, name="ooi-buoy", origin="measured")
    assert set(get_verdicts(pooled).values()) == {"not testable"}


def test_the_paper_model_has_the_printed_search_and_selects_its_design():
    model = clone(pitch.build_paper_model())
    search = model.search
    assert (search.particles, search.generations, search.max_velocity) == (20, 200, 5)
    assert search.coefficients[1:] == (1.5, 1.7) and not search.log_search
    model.set_params(search__generations=3, selection_search__generations=2, max_order=2)
    noise = np.random.default_rng(0).normal(size=(200, 2))
    series = np.sin(0.6 * np.arange(200))[:, None] + [0.01, 100] * noise
    forecasts = model.fit(series[:100], 1).predict(series, np.arange(99, 199))
    assert model.design_["lags"] == model.model_.lags == 2
    assert get_search(model.model_).generations == 3
    assert np.std(forecasts[:, 0] - series[100:, 0]) < 0.1
