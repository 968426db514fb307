import numpy as np
import pytest
from scipy import signal, stats

from compendium.evaluation.intervals import (
    bootstrap_statistic,
    estimate_mean,
    estimate_rmse_ratio,
)
from compendium.evaluation.metrics import compute_error_metrics


def test_error_metrics_match_known_values():
    metrics = compute_error_metrics(np.array([1.0, -1, 3, -3]), truth=np.array([0.0, 0, 10, 10]))
    values = {name: estimate.value for name, estimate in metrics.items()}
    assert values == pytest.approx(
        {"mae": 2, "mse": 5, "rmse": 5**0.5, "nmse": 0.2, "nrmse": 0.2**0.5}
    )


def test_blocks_restore_coverage_on_autocorrelated_series():
    noise = np.random.default_rng(0).normal(size=(150, 1500))
    series = signal.lfilter([1], [1, -0.9], noise)

    def compute_coverage(block):
        intervals = [bootstrap_statistic(np.asarray, x, block=block) for x in series]
        return np.mean([interval.low < 0 < interval.high for interval in intervals])

    assert compute_coverage(5) < 0.75 and 0.87 < compute_coverage(100) < 0.99


def test_paired_ratio_resolves_a_small_constant_gain():
    errors = np.random.default_rng(0).normal(size=200)
    assert tuple(estimate_rmse_ratio(0.99 * errors, errors)) == pytest.approx((0.99, 0.99, 0.99))


def test_seed_interval_is_students():
    values = [1.0, 1.4, 0.8, 1.1]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert estimate_mean(values)[1:] == pytest.approx(tuple(expected))


def test_interval_resamples_seeds():
    errors = np.random.default_rng(0).normal(size=200)
    ratio = estimate_rmse_ratio(1.01 * errors, [errors, errors, 3 * errors])
    assert ratio.value < 0.6 and ratio.high > 1
