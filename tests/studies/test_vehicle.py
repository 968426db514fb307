import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from compendium import InputError, VehicleDynamics
from compendium.evaluation.metrics import get_score
from compendium.logs import RECORDS
from compendium.studies.vehicle import Settings, evaluate_claims, load_data
from compendium.vehicle.baselines import ARX, PersistenceModel
from compendium.vehicle.coverage import compute_coverage
from compendium.vehicle.evaluation import VehicleEvaluation, evaluate_models


def build_cart_table(seed, sample_count=400, rate=10):
    thrust = np.repeat(np.random.default_rng(seed).normal(size=sample_count // 4), 4)
    speed = lfilter([0, 0, 0.05], [1, -0.9], thrust)
    return pd.DataFrame({"t": np.arange(sample_count) / rate, "u": speed, "thrust": thrust})


@pytest.fixture
def write_csv(tmp_path):
    def write_table(name, table):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
        return str(tmp_path / f"{name}.csv")

    return write_table


def test_paper_thrust_laws_are_unidentifiable_and_manoeuvre_is_identifiable():
    data = load_data(Settings.from_parameters())
    constant, varying, identified, _ = map(compute_coverage, data.cases)
    assert max(constant["own"].min(), varying["own"].min()) < 0.01 < identified["own"].min()
    assert varying.query("kind == 'input'")["outside"].max() > 0.5
    assert identified.query("kind != 'pose'")["outside"].max() < 0.05
    assert [(len(c.training.find_origins()), len(c.rows)) for c in data.paper_cases] == [
        (750, 750)
    ] * 2


@pytest.mark.parametrize("name", ["particles", "generations", "iterations", "fit_pairs"])
def test_huge_size_is_rejected(name):
    with pytest.raises(InputError, match=name):
        Settings.from_parameters(**{name: 10**9})


def test_test_part_does_not_affect_fit(write_csv):
    table, forecasts = build_cart_table(0, 800), []
    for name, version in {
        "a": table,
        "b": table.assign(u=table["u"].mask(table["t"] > 40, 9)),
    }.items():
        (case,) = load_data(
            Settings.from_parameters(data=write_csv(name, version), inputs="thrust")
        ).cases
        forecasts.append(ARX().fit(case.training).forecast(case.test, np.array([100]), 50))
    np.testing.assert_array_equal(*forecasts)


def test_last_run_is_test_by_default(write_csv):
    files = [write_csv(str(seed), build_cart_table(seed, 400 + 40 * seed)) for seed in range(3)]
    (case,) = load_data(Settings.from_parameters(data=files, inputs="thrust")).cases
    assert (len(case.training), len(case.test)) == (840, 480)


def test_invalid_data_are_rejected_before_fitting(write_csv):
    good = write_csv("good", build_cart_table(0))
    wind_in_degrees = build_cart_table(0, 800).assign(
        wind_speed=1.0, wind_direction=np.linspace(0, 350, 800)
    )
    parameters_by_message = {
        "input columns": {"data": good, "inputs": []},
        "training data are too short": {"data": write_csv("short", build_cart_table(1, 120))},
        "test data are too short": {
            "data": good,
            "test": write_csv("brief", build_cart_table(2, 80)),
        },
        "never change": {"data": write_csv("still", build_cart_table(0, 800).assign(u=1.0))},
        "given twice": {"data": good, "test": good},
        "share one rate": {"data": [good, write_csv("slow", build_cart_table(3, rate=5))]},
        "lacks r": {
            "data": write_csv("more", build_cart_table(4).assign(r=0.1)),
            "test": good,
            "units": "rad",
        },
        "cannot be combined": {"data": ["simulated", good]},
        "are for logs": {"data": "simulated"},
        "in degrees": {
            "data": write_csv("windy", wind_in_degrees),
            "inputs": "wind_speed,wind_direction",
        },
        "cannot be read": {"vehicle": "absent.toml", "inputs": []},
    }
    for message, parameters in parameters_by_message.items():
        with pytest.raises(InputError, match=message):
            load_data(Settings.from_parameters(**{"inputs": "thrust"} | parameters))


@pytest.mark.slow
def test_command_runs_on_user_files(compendium, write_csv, tmp_path):
    name = "<b>$push_1$"
    a, b, c = (
        write_csv(f"run{k}", build_cart_table(k).rename(columns={"thrust": name})) for k in range(3)
    )
    options = ["--data", a, "--data", b, "--test", c, "--inputs", name]
    compendium("run", "vehicle", *options, "--quick", "--out", tmp_path / "out")
    output_directory = tmp_path / "out" / "vehicle" / "run0"
    scores = pd.read_csv(output_directory / "scores.csv").query(
        "target == 'velocity' and mode == 'n_step'"
    )
    assert set(scores["horizon_s"]) == {0.1, 1, 10}
    assert set(scores["case"]) == {"run0"}
    assert get_score(scores, model="improved", horizon_s=10).value < 1e-3
    assert get_score(scores, model="persistence", horizon_s=10).value > 0.1
    notebook = (output_directory / "notebook.ipynb").read_text("utf-8")
    assert '"stderr"' not in notebook


@pytest.mark.slow
@pytest.mark.skipif(not RECORDS["bluerov2"].present, reason="bluerov2 has not been fetched")
def test_improved_beats_arx_on_held_out_training_run_of_bluerov2():
    runs = load_data(Settings.from_parameters(data="bluerov2")).paper_cases[0].training
    case = VehicleEvaluation(
        "run 2",
        runs.select_rows(np.isin(runs.run_index, [0, 2])),
        runs.select_rows(runs.run_index == 1),
    )
    evaluate_models([case], "arx", [ARX()])
    evaluate_models([case], "improved", [VehicleDynamics(iterations=60)])
    assert case.estimate_ratio("improved", "arx", "velocity", "n_step", 1).high < 1
    assert case.results["improved"].diverged == 0


@pytest.mark.parametrize(
    ("model", "expected"),
    [(ARX(), {"reproduced"}), (PersistenceModel(), {"not reproduced"})],
)
def test_exact_model_passes_every_rule_and_persistence_passes_none(write_csv, model, expected):
    files = [write_csv(str(seed), build_cart_table(seed)) for seed in range(2)]
    data = load_data(Settings.from_parameters(data=files, inputs="thrust"))
    evaluate_models(data.cases, "paper", [model])
    evaluate_models(data.cases, "arx", [ARX()])
    for name in ("persistence", "untuned_svr"):
        evaluate_models(data.cases, name, [PersistenceModel()])
    claims = evaluate_claims(data)
    assert set(claims["verdict"]) == expected
    assert claims["claim"].is_unique

    del data.cases[0].results["arx"]
    verdicts = evaluate_claims(data).set_index("claim")["verdict"]
    is_testable = verdicts["The prediction matches the motion, running freely"] != "not testable"
    assert is_testable == isinstance(model, ARX)
