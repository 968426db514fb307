import numpy as np
import pytest
from scipy import stats

from compendium.evaluation.intervals import Estimate
from compendium.evaluation.pooling import pool_estimates, pool_results
from compendium.evaluation.verdicts import Claim, ClaimResult

RATIO, QUALITATIVE = Claim("", "", "", below=1), Claim("", "", "")


def test_pooled_interval_is_students_on_the_logarithms():
    values = [0.8, 1.1, 0.7, 0.95]
    expected = np.exp(stats.ttest_1samp(np.log(values), 0).confidence_interval())
    pooled = pool_estimates([Estimate(value, 0.99 * value, 1.01 * value) for value in values])
    assert tuple(pooled) == pytest.approx((stats.gmean(values), *expected))


def test_agreement_by_chance_does_not_narrow_the_interval():
    assert pool_estimates([Estimate(0.9, 0.6, 1.35)] * 3).high > 1


def test_pooled_interval_has_nominal_coverage():
    samples = np.exp(np.random.default_rng(0).normal(0, 0.2, (1000, 5)))
    pooled = [pool_estimates([Estimate(v, v / 1.1, v * 1.1) for v in row]) for row in samples]
    assert 0.93 < np.mean([estimate.low < 1 < estimate.high for estimate in pooled]) < 0.98


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0.01, 0.5, 0.8], "reproduced"),
        ([100, 2, 1.25], "not reproduced"),
        ([0.01, 0.5, 1.0], "inconclusive"),
        ([0.01, 0.8], "inconclusive"),
    ],
)
def test_unanimous_vessels_decide_despite_a_wide_interval(values, expected):
    vessels = [[RATIO.evaluate(Estimate(value, value / 1.1, value * 1.1))] for value in values]
    measured, verdict = pool_results(RATIO, vessels)
    assert measured.low < 1 < measured.high and verdict == expected


def test_cases_of_one_vessel_are_not_independent_evidence():
    case = RATIO.evaluate(Estimate(0.9, 0.75, 1.08))
    measured, verdict = pool_results(RATIO, [[case] * 20])
    assert tuple(measured) == pytest.approx(tuple(case.measured)) and verdict == "inconclusive"


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        (["reproduced"] * 6, "reproduced"),
        (["not reproduced"] * 6, "not reproduced"),
        (["inconclusive"] * 6, "inconclusive"),
        (["not reproduced"] * 2, "inconclusive"),
        (["not reproduced"] * 3 + ["inconclusive"], "inconclusive"),
        (["reproduced", "not reproduced"] * 3, "inconclusive"),
        (["not testable"] * 6, "not testable"),
    ],
)
def test_claim_without_a_threshold_needs_a_clear_majority(verdicts, expected):
    vessels = [[ClaimResult(Estimate(1), verdict)] for verdict in verdicts]
    assert pool_results(QUALITATIVE, vessels).verdict == expected
