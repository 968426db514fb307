"""One verdict on a claim from its results on several vessels."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri, stdtrit

from compendium.evaluation.intervals import Estimate, estimate_proportion
from compendium.evaluation.verdicts import Claim, ClaimResult, check_above, mark_not_testable


def pool_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Pool positive estimates from independent vessels into their geometric mean.

    Each vessel has the same weight. The interval is Student's on the logarithms, so it describes
    a typical vessel and not only these. Its standard error is at least the one that the vessels'
    own intervals imply, so a chance agreement between a few vessels cannot make it narrow.

    Parameters
    ----------
    estimates : sequence of Estimate
        One for each vessel. A single estimate is returned unchanged.

    Examples
    --------
    >>> f"{pool_estimates([Estimate(0.5), Estimate(1.0), Estimate(2.0)]):.2f}"
    '1.00 (0.18 to 5.59)'
    """
    if (count := len(estimates)) == 1:
        return estimates[0]
    values, _, highs = np.log(np.maximum(estimates, np.finfo(float).tiny)).T
    # The upper half-width is used because a lower end of zero has no logarithm.
    standard_errors = np.nan_to_num(highs - values, posinf=0) / ndtri(0.975)
    variance = max(values.var(ddof=1), np.mean(standard_errors**2)) / count
    margin = stdtrit(count - 1, 0.975) * np.sqrt(variance)
    return Estimate(*np.exp(values.mean() + np.array([0, -margin, margin])).tolist())


def merge_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Merge one vessel's positive estimates. They are dependent, so the interval does not narrow.

    Parameters
    ----------
    estimates : sequence of Estimate
    """
    if len(estimates) == 1:
        return estimates[0]
    logarithms = np.log(np.maximum(estimates, np.finfo(float).tiny))
    return Estimate(*np.exp(logarithms.mean(axis=0)).tolist())


def pool_results(claim: Claim, vessels: Sequence[Sequence[ClaimResult]]) -> ClaimResult:
    """Give a claim its overall verdict.

    Parameters
    ----------
    claim : Claim
    vessels : sequence of sequence of ClaimResult
        For each vessel, its results in one or more cases. Untestable results are left out.

    Returns
    -------
    ClaimResult
        With a threshold, the pooled estimate tested against it. Without one, the fraction of the
        vessels that reproduce the claim, tested against one half. Three or more vessels that all
        give the same verdict decide it: the interval is then wide because the effect's size
        differs between them, and not its direction.
    """
    testable = [[case for case in cases if case.verdict != "not testable"] for cases in vessels]
    results = [_merge_cases(cases) for cases in testable if cases]
    if len(results) < 2:
        return results[0] if results else mark_not_testable()
    estimates, verdicts = zip(*results, strict=True)
    if claim.threshold is not None and np.isfinite([e.value for e in estimates]).all():
        result = claim.evaluate(pool_estimates(estimates))
    else:
        result = _count_votes(np.array(verdicts))
    is_unanimous = len(verdicts) >= 3 and len(set(verdicts)) == 1
    if is_unanimous and result.verdict == "inconclusive":
        return result._replace(verdict=verdicts[0])
    return result


def _count_votes(verdicts: np.ndarray) -> ClaimResult:
    result = check_above(estimate_proportion(verdicts == "reproduced"), 0.5)
    # An inconclusive vessel is no evidence against the claim.
    is_refuted = estimate_proportion(verdicts != "not reproduced").high <= 0.5
    if result.verdict == "not reproduced" and not is_refuted:
        return result._replace(verdict="inconclusive")
    return result


def _merge_cases(cases: Sequence[ClaimResult]) -> ClaimResult:
    if len(cases) == 1:
        return cases[0]
    verdicts = {case.verdict for case in cases}
    return ClaimResult(
        merge_estimates([case.measured for case in cases]),
        verdicts.pop() if len(verdicts) == 1 else "inconclusive",
    )
