"""Scores and paired tests from each record's losses, and their pooling over vessels."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from compendium.evaluation.intervals import (
    Estimate,
    bootstrap_statistic,
    estimate_mean,
    estimate_rmse_ratio,
)
from compendium.evaluation.metrics import build_score_rows, build_score_table, compute_error_metrics
from compendium.evaluation.pooling import merge_estimates, pool_estimates
from compendium.evaluation.significance import (
    adjust_p_values,
    compute_paired_p_value,
    compute_pooled_p_value,
)
from compendium.studies.comparison.protocol import Losses, ProtocolBacktest
from compendium.studies.comparison.records import POOLED, get_vessel

REFERENCE = "ar"
SIGNIFICANCE_LEVEL = 0.05
TEST_COLUMNS = ["case", "model", "rival", "target", "horizon_s", "rmse_ratio", "low", "high"]
_POOLED_METRICS = ("nrmse", "rmse_over_ar", "normalized_interval_score", "coverage")


class RecordResult(NamedTuple):
    """Every model's losses on one record. `stored` names those that were read from `data/`."""

    case: str
    test: ProtocolBacktest
    losses: dict[str, Losses]
    stored: set[str]

    @property
    def vessel(self) -> str | None:
        return get_vessel(self.case, self.test.log)

    def has_losses(self, horizon: float, *names: str) -> bool:
        index = self.test.get_horizon_index(horizon)
        return all(
            name in self.losses and not np.isnan(self.losses[name].errors[0, 0, index])
            for name in names
        )


def build_scores(
    results: Sequence[RecordResult], names: Sequence[str], horizons: Sequence[float]
) -> pd.DataFrame:
    """Build the contents of `scores.csv`: each record's scores, then the pooled ones."""
    target, rows = results[0].test.target, []
    for name in names:
        for horizon in horizons:
            scored = [result for result in results if result.has_losses(horizon, name)]
            by_case = {result.case: _compute_metrics(result, name, horizon) for result in scored}
            if vessels := _group_vessels(results, horizon, name):
                by_case[POOLED] = {
                    metric: _pool_metric(metric, [[by_case[c][metric] for c in v] for v in vessels])
                    for metric in _POOLED_METRICS
                    if metric in by_case[vessels[0][0]]
                }
            modes = {r.case: r.test.get_mode(r.test.get_horizon_index(horizon)) for r in scored}
            for case, metrics in by_case.items():
                value, low, high = metrics["rmse_over_ar"]
                metrics["skill"] = Estimate(1 - value, 1 - high, 1 - low)
                mode = modes.get(case, "n_step")
                rows += build_score_rows(case, name, target, mode, horizon, metrics)
        for result in results:
            if losses := result.losses.get(name):
                times = {
                    "fit_seconds": Estimate(losses.fit_seconds),
                    "forecast_seconds": Estimate(losses.forecast_seconds),
                }
                rows += build_score_rows(result.case, name, target, "n_step", np.nan, times)
    order = {case: index for index, case in enumerate([*(r.case for r in results), POOLED])}
    scores = build_score_table(sorted(rows, key=lambda row: order[row[0]]))
    return scores.assign(stored=scores["model"].isin({n for r in results for n in r.stored}))


def build_tests(
    results: Sequence[RecordResult], pairs: Sequence[tuple[str, str]], horizons: Sequence[float]
) -> pd.DataFrame:
    """Test each (model, rival) of `pairs` for equal mean squared error, at each horizon.

    Holm's correction treats the tests on single records as one family, and those over vessels as
    another.
    """
    rows = [
        row for pair in pairs for horizon in horizons for row in _test_pair(results, *pair, horizon)
    ]
    tests = pd.DataFrame(rows, columns=[*TEST_COLUMNS, "p_value"])
    families = tests["p_value"].astype(float).groupby(tests["case"] == POOLED)
    tests["p_holm"] = families.transform(lambda family: adjust_p_values(family.to_numpy()))
    direction = np.where(tests["rmse_ratio"] < 1, "better", "worse")
    tests["outcome"] = np.where(tests["p_holm"] < SIGNIFICANCE_LEVEL, direction, "inconclusive")
    return tests


def _test_pair(
    results: Sequence[RecordResult], name: str, rival: str, horizon: float
) -> Iterator[tuple[Any, ...]]:
    ratios, key = {}, (name, rival, results[0].test.target, horizon)
    for result in results:
        if result.has_losses(horizon, name, rival):
            index = result.test.get_horizon_index(horizon)
            errors = [result.losses[model].errors[..., index] for model in (name, rival)]
            block = result.test.get_block_length(index)
            ratios[result.case] = estimate_rmse_ratio(errors[0], errors[1], block)
            squared, reference = (np.mean(by_seed**2, axis=0) for by_seed in errors)
            p_value = compute_paired_p_value(squared, reference, block)
            yield result.case, *key, *ratios[result.case], p_value
    if len(vessels := _group_vessels(results, horizon, name, rival)) > 1:
        merged = [merge_estimates([ratios[case] for case in cases]) for cases in vessels]
        pooled = pool_estimates(merged)
        yield POOLED, *key, *pooled, compute_pooled_p_value(pooled, len(merged))


def _compute_metrics(result: RecordResult, name: str, horizon: float) -> dict[str, Estimate]:
    test, losses = result.test, result.losses[name]
    index = test.get_horizon_index(horizon)
    errors, truth = losses.errors[..., index], test.truth[:, index]
    block, reference = test.get_block_length(index), result.losses[REFERENCE].errors[..., index]
    metrics = compute_error_metrics(errors, truth, block)
    metrics["rmse_over_ar"] = (
        Estimate(1.0) if name == REFERENCE else estimate_rmse_ratio(errors, reference, block)
    )
    if losses.interval_scores is not None and losses.is_covered is not None:
        score = bootstrap_statistic(np.asarray, losses.interval_scores[..., index], block=block)
        metrics["interval_score"] = score
        metrics["normalized_interval_score"] = Estimate(*np.divide(score, truth.std()))
        is_covered = losses.is_covered[..., index]
        metrics["coverage"] = bootstrap_statistic(np.asarray, is_covered, block=block)
    return metrics


def _group_vessels(results: Sequence[RecordResult], horizon: float, *names: str) -> list[list[str]]:
    """List each vessel's cases, or none if a model lacks one: pooled scores must be comparable."""
    vessels: dict[str, list[str]] = {}
    for result in results:
        if (vessel := result.vessel) is not None:
            if not result.has_losses(horizon, *names):
                return []
            vessels.setdefault(vessel, []).append(result.case)
    return list(vessels.values())


def _pool_metric(metric: str, vessels: list[list[Estimate]]) -> Estimate:
    if metric == "coverage" and len(vessels) > 1:  # A fraction may be 0, which has no logarithm.
        means = [np.mean([estimate.value for estimate in records]) for records in vessels]
        return Estimate(*np.clip(estimate_mean(means), 0, 1).tolist())
    if all(estimate.value == 1 and np.isnan(estimate.low) for v in vessels for estimate in v):
        return Estimate(1.0)
    return pool_estimates([merge_estimates(records) for records in vessels])
