import numpy as np
import pytest

from compendium.evaluation.intervals import Estimate
from compendium.evaluation.verdicts import Claim


@pytest.mark.parametrize(
    ("estimate", "expected_below", "expected_above"),
    [
        (Estimate(0.8, 0.7, 0.9), "reproduced", "not reproduced"),
        (Estimate(0.95, 0.9, 1.1), "inconclusive", "inconclusive"),
        (Estimate(1.2, 1.1, 1.3), "not reproduced", "reproduced"),
        (Estimate(1.0, 1.0, 1.0), "not reproduced", "not reproduced"),
        (Estimate(0.5), "inconclusive", "inconclusive"),
        (Estimate(np.nan), "inconclusive", "inconclusive"),
    ],
)
def test_verdict_follows_the_interval(estimate, expected_below, expected_above):
    assert Claim("", "", "", below=1).evaluate(estimate).verdict == expected_below
    assert Claim("", "", "", above=1).evaluate(estimate).verdict == expected_above
    assert Claim("", "", "").evaluate(estimate).verdict == "not testable"
