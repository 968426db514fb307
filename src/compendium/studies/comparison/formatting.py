"""The comparison's tables as text, each with its caption."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from compendium.evaluation.intervals import Estimate
from compendium.logs import Log
from compendium.reporting.models import ModelStyles
from compendium.studies.comparison import protocol
from compendium.studies.comparison.records import POOLED, find_record
from compendium.studies.comparison.scoring import SIGNIFICANCE_LEVEL, RecordResult

Table = tuple[pd.DataFrame, str]
_SKILL = (
    "Skill is 1 minus the RMSE over the autoregression's, from the geometric mean over vessels, "
    "with its 95% interval; higher is better."
)


def format_data_label(logs: Mapping[str, Log]) -> str:
    """Say which of the records are measured, simulated or a user's."""
    titles = {"measured": "Measured data", "user": "Data from logs", "simulated": "Simulated data"}
    cases: dict[str, list[str]] = {}
    for case, log in logs.items():
        cases.setdefault("measured" if find_record(log) else log.origin, []).append(case)
    return ". ".join(
        f"{titles[origin]}: {', '.join(names) if len(names) <= 8 else f'{len(names)} records'}"
        for origin, names in cases.items()
    )


def list_notes(results: Sequence[RecordResult], horizons: Sequence[float]) -> list[str]:
    """List what qualifies the scores: stored results, shared vessels, buoys and rounding."""
    notes = []
    if any(result.stored for result in results):
        notes.append("Stored models were run earlier, on the same samples and origins.")
    if buoys := [result.case for result in results if result.vessel is None]:
        notes.append(f"Buoys are not pooled: {', '.join(buoys)}.")
    vessels = [result.vessel for result in results]
    if len({*vessels} - {None}) == 1:
        notes.append("There is one vessel, so intervals come from a block bootstrap of its errors.")
    for vessel in dict.fromkeys(filter(None, vessels)):
        if len(cases := [result.case for result in results if result.vessel == vessel]) > 1:
            notes.append(f"{' and '.join(cases)} count as one vessel.")
    for result in results:
        actual = [result.test.horizons[result.test.get_horizon_index(h)] for h in horizons]
        if not np.allclose(actual, horizons, rtol=0.01):
            text = ", ".join(f"{horizon:.3g}" for horizon in actual)
            notes.append(f"On {result.case}, whole samples make the horizons {text} s.")
    return notes


def tabulate_scores(scores: pd.DataFrame, styles: ModelStyles) -> Table:
    """Tabulate each record's NRMSE and the pooled skill, by horizon and model."""
    cases = [case for case in scores["case"].unique() if case != POOLED]
    nrmse, skill = _get_estimates(scores, "nrmse"), _get_estimates(scores, "skill")
    rows = [
        [f"{horizon:g}", styles[name].label]
        + [_format_estimate(nrmse.get((case, name, horizon)), ".3f", False) for case in cases]
        + [_format_estimate(skill.get((POOLED, name, horizon)), ".2f")]
        for horizon, name in _list_rows(scores, styles, "nrmse")
    ]
    table = pd.DataFrame(rows, columns=["horizon (s)", "model", *cases, "skill"])
    caption = (
        f"NRMSE of {scores['target'].iloc[0]} forecasts on each record: the RMSE over the motion's "
        f"standard deviation. {_SKILL} Each record is cut to its first hour at up to "
        f"{protocol.MAX_RATE_HZ:g} Hz; the first {protocol.TRAIN_SHARE:.0%} trains, and up to "
        f"{protocol.ORIGIN_COUNT} origins in the rest test."
    )
    return table, caption


def tabulate_skill(scores: pd.DataFrame, styles: ModelStyles) -> Table:
    """Tabulate the pooled skill, with a column for each horizon."""
    skill, horizons = _get_estimates(scores, "skill"), np.unique(scores["horizon_s"].dropna())
    rows = [
        [style.label, *cells]
        for name, style in styles.items()
        if any(cells := [_format_estimate(skill.get((POOLED, name, h)), ".2f") for h in horizons])
    ]
    table = pd.DataFrame(rows, columns=["model", *(f"{horizon:g} s" for horizon in horizons)])
    return table, f"Skill of {scores['target'].iloc[0]} forecasts by horizon. {_SKILL}"


def tabulate_tests(tests: pd.DataFrame, styles: ModelStyles) -> Table:
    """Tabulate each pair's test over vessels, and count its outcomes on single records."""
    rows = []
    for (horizon, name, rival), group in tests.sort_values("horizon_s", kind="stable").groupby(
        ["horizon_s", "model", "rival"], sort=False
    ):
        pooled, single = group[group["case"] == POOLED], group[group["case"] != POOLED]
        ratio, p_value = "", ""
        if len(summary := pooled if len(single) > 1 else single):
            ratio = f"{Estimate(*summary[['rmse_ratio', 'low', 'high']].iloc[0]):.2f}"
            p_value = f"{summary['p_holm'].iloc[0]:.2g}"
        counts = [(single["outcome"] == o).sum() for o in ("better", "inconclusive", "worse")]
        rows.append(
            [f"{horizon:g}", styles[name].label, styles[rival].label, ratio, p_value, *counts]
        )
    columns = [
        "horizon (s)",
        "model",
        "rival",
        "RMSE ratio",
        "p",
        "better",
        "inconclusive",
        "worse",
    ]
    pooled_count = int((tests["case"] == POOLED).sum())
    caption = (
        f"Paired tests on {', '.join(tests['target'].unique())}. The ratio is the model's RMSE "
        "over its rival's, pooled over vessels, with its uncorrected 95% interval and the "
        "corrected p-value. The last columns count the records by the outcome of a "
        f"Diebold-Mariano test at {SIGNIFICANCE_LEVEL:.0%}. Holm's correction covers the "
        f"{len(tests) - pooled_count} tests on records, and separately the {pooled_count} over "
        "vessels."
    )
    return pd.DataFrame(rows, columns=columns), caption


def tabulate_bands(scores: pd.DataFrame, styles: ModelStyles) -> Table:
    """Tabulate the pooled coverage and interval score of the models that have a band."""
    coverage = _get_estimates(scores, "coverage")
    score = _get_estimates(scores, "normalized_interval_score")
    rows = [
        [f"{horizon:g}", styles[name].label, f"{coverage[key]:.2f}", f"{score[key]:.2f}"]
        for horizon, name in _list_rows(scores, styles, "coverage")
        if (key := (POOLED, name, horizon)) in coverage
    ]
    caption = (
        f"The {protocol.BAND_COVERAGE:.0%} bands on {scores['target'].iloc[0]}, pooled over "
        "vessels, with 95% intervals. The interval score is the width plus "
        f"{2 / (1 - protocol.BAND_COVERAGE):.0f} times any miss, over the motion's standard "
        "deviation; lower is better."
    )
    return pd.DataFrame(
        rows, columns=["horizon (s)", "model", "coverage", "interval score"]
    ), caption


def tabulate_times(scores: pd.DataFrame, styles: ModelStyles) -> Table:
    """Tabulate each model's median CPU time over the records."""
    medians = scores.groupby(["model", "metric"])["value"].median()
    rows = [
        (style.label, medians[name, "fit_seconds"], 1e3 * medians[name, "forecast_seconds"])
        for name, style in styles.items()
    ]
    caption = (
        "Median CPU time over the records. A forecast covers all horizons and any band, and is "
        "timed in one batch of all origins, so it includes any learning between them. Stored and "
        "cached times are those of the run that made them."
    )
    return pd.DataFrame(rows, columns=["model", "fit (s)", "forecast (ms)"]), caption


def tabulate_records(results: Sequence[RecordResult]) -> Table:
    """Tabulate what the protocol takes from each record."""
    table = pd.DataFrame(
        {
            "record": case,
            "rate (Hz)": test.log.rate_hz,
            "training (min)": test.split / test.log.rate_hz / 60,
            "test (min)": (len(test.table) - test.split) / test.log.rate_hz / 60,
            "origins": len(test.origins),
            "channels": len(test.channels),
            "period (s)": test.period_s,
            "std": f"{test.truth.std():.3g} {test.unit}",
        }
        for case, test, *_ in results
    )
    target = results[0].test.target
    return table, f"The records, with the period and the standard deviation of {target}."


def _get_estimates(scores: pd.DataFrame, metric: str) -> dict[tuple[str, str, float], Estimate]:
    return {
        (row.case, row.model, row.horizon_s): Estimate(row.value, row.low, row.high)
        for row in scores[scores["metric"] == metric].itertuples()
    }


def _list_rows(scores: pd.DataFrame, styles: ModelStyles, metric: str) -> list[tuple[float, str]]:
    rows = {(horizon, name) for _, name, horizon in _get_estimates(scores, metric)}
    return sorted(rows, key=lambda row: (row[0], list(styles).index(row[1])))


def _format_estimate(estimate: Estimate | None, spec: str, has_interval: bool = True) -> str:
    if estimate is None:
        return ""
    return format(estimate if has_interval else estimate.value, f"z{spec}").replace("-", "−")
