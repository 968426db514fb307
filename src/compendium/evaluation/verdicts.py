"""Verdicts on a paper's claims, computed from an estimate and its interval."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from compendium.evaluation.intervals import Estimate

Verdict = Literal["reproduced", "not reproduced", "inconclusive", "not testable"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
CLAIM_COLUMNS = ["case", "claim", "published", "measured", "low", "high", "verdict"]


class ClaimResult(NamedTuple):
    """Our estimate for a claim on one record, and the verdict that follows."""

    measured: Estimate
    verdict: Verdict


def check_below(measured: Estimate, threshold: float) -> ClaimResult:
    """Test the claim that a quantity is below a threshold.

    Parameters
    ----------
    measured : Estimate
    threshold : float
        In the estimate's unit.

    Returns
    -------
    ClaimResult
        Reproduced if the whole interval is below `threshold`, and not reproduced if none of it is.
    """
    return _build_result(measured, measured.high < threshold, measured.low >= threshold)


def check_above(measured: Estimate, threshold: float) -> ClaimResult:
    """Test the claim that a quantity is above a threshold.

    Parameters
    ----------
    measured : Estimate
    threshold : float
        In the estimate's unit.

    Returns
    -------
    ClaimResult
        Reproduced if the whole interval is above `threshold`, and not reproduced if none of it is.
    """
    return _build_result(measured, measured.low > threshold, measured.high <= threshold)


def mark_not_testable(context: Estimate | None = None) -> ClaimResult:
    """Record that a claim cannot be tested on this record.

    Parameters
    ----------
    context : Estimate, optional
        Our value, shown beside the published one.
    """
    return ClaimResult(context or Estimate(np.nan), "not testable")


def _build_result(measured: Estimate, holds: bool, fails: bool) -> ClaimResult:
    return ClaimResult(
        measured, "reproduced" if holds else "not reproduced" if fails else "inconclusive"
    )


@dataclass(frozen=True)
class Claim:
    """A paper's claim and our rule for it, as written in `data/studies/<study>.toml`.

    Attributes
    ----------
    text, published, rule : str
        The claim, the paper's value and the rule, in words.
    quantity : str
        What the number in `claims.csv` is, with its unit.
    below, above : float, optional
        The threshold on that number, which is then positive and is pooled over vessels in
        logarithms. Without one, the vessels' verdicts are counted.
    variant_of : str, optional
        The key of the claim of which this is another metric, horizon or reading. A variant is
        listed beneath that claim and is not counted.
    evidence : {"measured", "simulated"}
        The runs that decide the overall verdict.
    timed : bool
        Whether the number is a run time, which `compendium check` ignores.
    """

    text: str
    published: str
    rule: str
    quantity: str = ""
    below: float | None = None
    above: float | None = None
    variant_of: str | None = None
    evidence: Literal["measured", "simulated"] = "measured"
    timed: bool = False

    @property
    def threshold(self) -> float | None:
        return self.above if self.below is None else self.below

    def evaluate(self, measured: Estimate) -> ClaimResult:
        """Compare `measured` with the threshold. A claim without one is not testable."""
        if self.below is not None:
            return check_below(measured, self.below)
        if self.above is not None:
            return check_above(measured, self.above)
        return mark_not_testable(measured)


def build_claim_table(
    claims: Mapping[str, Claim], results: Iterable[tuple[str, str, ClaimResult]]
) -> pd.DataFrame:
    """Build the contents of `claims.csv`.

    Parameters
    ----------
    claims : mapping of str to Claim
        A study's claims, by key.
    results : iterable of (case, key, ClaimResult)
    """
    rows = [
        (case, claims[key].text, claims[key].published, *result.measured, result.verdict)
        for case, key, result in results
    ]
    return pd.DataFrame(rows, columns=CLAIM_COLUMNS)
