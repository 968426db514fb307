import shutil
from dataclasses import replace

import pandas as pd
import pytest

from compendium import InputError
from compendium.errors import RunError
from compendium.pipeline.check import check_results, find_altered_files, find_differences
from compendium.pipeline.citation import format_citation
from compendium.reporting.directories import FIGURES, read_manifest
from compendium.studies.registry import STUDIES, get_study

STORED = FIGURES / "pitch/simulated"


def read_stored_files():
    outputs = read_manifest(STORED)["outputs"]
    return {
        name: (STORED / name).read_bytes() if name != "predictions.csv" else b"" for name in outputs
    }


def find_drift(name, edit, **tolerances):
    edited = edit(pd.read_csv(STORED / name)).to_csv(index=False).encode()
    study = replace(get_study("pitch"), tolerances=tolerances)
    return list(find_differences(STORED, read_stored_files() | {name: edited}, study))


def scale_scores(query, factor):
    return lambda table: table.assign(
        value=table["value"].mask(table.eval(query), table["value"] * factor)
    )


@pytest.mark.parametrize("study", STUDIES)
def test_stored_reference_runs_match_their_hashes(study):
    for record in get_study(study).records:
        assert not list(find_altered_files(FIGURES / study / record))


def test_check_and_cite_refuse_an_altered_file(tmp_path, capsys):
    shutil.copytree(STORED.parent, tmp_path / "pitch")
    for name in ("scores.csv", "fig02_direct_svr.csv"):
        with (tmp_path / "pitch/simulated" / name).open("a") as file:
            file.write("1")
    with pytest.raises(RunError, match="altered"):
        check_results(["pitch"], figures=tmp_path)
    assert "pitch on simulated: scores.csv" in capsys.readouterr().out
    with pytest.raises(InputError, match="was changed"):
        format_citation(str(tmp_path / "pitch/simulated/fig02"))


@pytest.mark.parametrize("name", ["scores.csv", "claims.csv", "fig03_grey_svr.pdf"])
def test_file_missing_from_the_fresh_run_is_drift(name):
    fresh = read_stored_files()
    del fresh[name]
    problems = list(find_differences(STORED, fresh, get_study("pitch")))
    assert problems == [f"{name} is missing from the fresh run"]


def test_missing_row_and_changed_verdict_are_drift():
    assert "is missing" in find_drift("scores.csv", lambda table: table.iloc[1:])[0]
    assert "verdict was" in find_drift("claims.csv", lambda table: table.assign(verdict="other"))[0]


def test_run_times_are_exempt():
    timed = [claim.text for claim in get_study("pitch").claims.values() if claim.timed]

    def change_times(table):
        assert table["claim"].isin(timed).any()
        return table.assign(measured=table["measured"].mask(table["claim"].isin(timed), 99))

    assert find_drift("claims.csv", change_times) == []


@pytest.mark.parametrize(("factor", "has_drifted"), [(1.0009, False), (1.002, True)])
@pytest.mark.parametrize(("metric", "power"), [("rmse", 1), ("mse", 2)])
def test_rmse_and_mse_have_equivalent_tolerances(metric, power, factor, has_drifted):
    edit = scale_scores(f"model == 'persistence' and metric == '{metric}'", factor**power)
    problems = find_drift("scores.csv", edit)
    assert bool(problems) == has_drifted
    assert all(f"persistence, pitch, one_step, 1, {metric}" in problem for problem in problems)


@pytest.mark.filterwarnings("error")
def test_infinite_tolerance_exempts_a_model_in_one_case_only():
    edit = scale_scores("model == 'ar' and metric == 'nrmse'", 2)
    problems = find_drift("scores.csv", edit, **{"simulated, ar": float("inf")})
    assert problems and not any("[simulated," in problem for problem in problems)
