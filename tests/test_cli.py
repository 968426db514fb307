import io

import numpy as np
import pandas as pd

from compendium import MotionForecaster, read_log


def test_list_shows_parameters_and_records(compendium, tmp_path):
    text = compendium("list", COMPENDIUM_DATA=tmp_path).stdout
    assert "generations = 200" in text and "palmer       absent" in text


def test_forecast_prints_the_python_result(compendium, write_ship_log, tmp_path):
    log = write_ship_log(tmp_path / "ship.csv", rate_hz=2)
    process = compendium(
        "forecast", log, "--channel", "Pitch", "--horizon", 4, "--plot", tmp_path / "p.png"
    )
    expected = MotionForecaster("pitch", 4).fit(read_log(log)).forecast()
    actual = pd.read_csv(io.StringIO(process.stdout))
    assert list(actual) == ["horizon_s", "forecast", "low", "high"] and len(actual) == 8
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_calm_prints_one_and_zero_for_extreme_limits(compendium, write_ship_log, tmp_path):
    log = write_ship_log(tmp_path / "ship.csv")
    assert compendium("calm", log, "--limit", "roll=50", "--limit", "heave=50").stdout == "1.000\n"
    assert compendium("calm", log, "--limit", "roll=0.01").stdout == "0.000\n"


def test_calm_reports_its_basis_and_refuses_a_dead_sensor(compendium, write_ship_log, tmp_path):
    table = pd.read_csv(log := write_ship_log(tmp_path / "ship.csv"))
    roll, heave = (table.filter(like=name).columns[0] for name in ("roll", "heave"))
    table.loc[len(table) - 40 :, heave] = np.nan
    table.to_csv(log, index=False)
    process = compendium("calm", log, "--limit", "roll=40:50", "--max-start", 3)
    assert pd.read_csv(io.StringIO(process.stdout)).iloc[-1].tolist() == [3, 0]
    for text in (f"from t = {table.iloc[-1, 0]:g} s", "heave is lost", "mean roll"):
        assert text in process.stderr
    table.loc[len(table) - 40 :, roll] = 0
    table.to_csv(log, index=False)
    process = compendium("calm", log, "--limit", "roll=50", succeeds=False)
    assert "roll is lost (frozen sensor)" in process.stderr and not process.stdout


def test_notebooks_does_not_overwrite_files(compendium, tmp_path):
    compendium("notebooks", tmp_path)
    (tmp_path / "04_roll.ipynb").write_text("edited")
    assert "already exists" in compendium("notebooks", tmp_path, succeeds=False).stderr
    assert (tmp_path / "04_roll.ipynb").read_text() == "edited"
