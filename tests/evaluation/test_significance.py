import numpy as np
import pytest
from scipy import signal, stats
from statsmodels.stats.multitest import multipletests

from compendium.evaluation.intervals import Estimate
from compendium.evaluation.pooling import pool_estimates
from compendium.evaluation.significance import (
    adjust_p_values,
    compute_paired_p_value,
    compute_pooled_p_value,
)


def generate_losses(correlation, trial_count=1500):
    noise = np.random.default_rng(0).normal(size=(trial_count, 3, 200))
    errors = signal.lfilter([1], [1, -correlation], noise)
    return (errors[:, :2] + errors[:, 2:]) ** 2


@pytest.mark.parametrize(("correlation", "block"), [(0, 1), (0.7, 7), (0.9, 30)])
def test_paired_test_keeps_its_level_under_autocorrelation(correlation, block):
    p_values = np.array([compute_paired_p_value(*t, block) for t in generate_losses(correlation)])
    assert 0.025 < np.mean(p_values < 0.05) < 0.075
    assert np.mean(p_values < 0.002) < 0.008


def test_ordinary_t_test_fails_on_the_same_autocorrelated_losses():
    losses = generate_losses(0.9)
    assert np.mean(stats.ttest_rel(losses[:, 0], losses[:, 1], axis=1).pvalue < 0.05) > 0.3


def test_paired_test_detects_a_doubled_error():
    p_values = [compute_paired_p_value(4 * a, b, 7) for a, b in generate_losses(0.7, 100)]
    assert np.median(p_values) < 1e-4


def test_blocks_that_contradict_the_overall_mean_decide_nothing():
    reference = np.ones(150)
    losses = np.append(np.full(149, 0.1), 200)
    assert compute_paired_p_value(losses, reference) == 1


def test_identical_losses_give_a_p_value_of_one():
    losses = generate_losses(0, 1)[0, 0]
    assert compute_paired_p_value(losses, losses) == 1
    assert compute_paired_p_value(0 * losses, 0 * losses) == 1


def test_pooled_p_value_is_students_on_the_logarithms():
    ratios = [0.8, 0.95, 0.7, 1.02, 0.9]
    pooled = pool_estimates([Estimate(ratio) for ratio in ratios])
    expected = stats.ttest_1samp(np.log(ratios), 0).pvalue
    assert compute_pooled_p_value(pooled, 5) == pytest.approx(expected)


def test_holm_correction_matches_statsmodels():
    p_values = np.random.default_rng(0).uniform(size=40) ** 4
    assert adjust_p_values(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])
