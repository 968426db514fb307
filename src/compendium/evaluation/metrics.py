"""The error metrics of all studies, and the table in `scores.csv`."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from compendium.arrays import Floats
from compendium.evaluation.intervals import Estimate, bootstrap_statistic

SCORE_COLUMNS = ["case", "model", "target", "mode", "horizon_s", "metric", "value", "low", "high"]
ScoreRow = tuple[str, str, str, str, float, str, float, float, float]


def compute_error_metrics(
    errors: ArrayLike, truth: ArrayLike | None = None, block: int = 1
) -> dict[str, Estimate]:
    """Compute error metrics over all samples and seeds.

    Parameters
    ----------
    errors : array_like of shape (sample_count,) or (seed_count, sample_count)
    truth : array_like of shape (sample_count,), optional
        The true values, in the errors' unit.
    block : int
        The bootstrap's block length in samples.

    Returns
    -------
    dict of str to Estimate
        `mae`, `mse` and `rmse`. Given `truth`, also `nmse` (MSE over its variance) and `nrmse`.
    """
    squared = np.square(errors)
    metrics = {
        "mae": bootstrap_statistic(np.asarray, np.abs(errors), block=block),
        "mse": bootstrap_statistic(np.asarray, squared, block=block),
    }
    metrics["rmse"] = Estimate(*np.sqrt(metrics["mse"]))
    if truth is not None:
        squared_deviations = np.square(truth - np.mean(np.asarray(truth)))
        metrics["nmse"] = bootstrap_statistic(np.divide, squared, squared_deviations, block=block)
        metrics["nrmse"] = Estimate(*np.sqrt(metrics["nmse"]))
    return metrics


def compute_interval_scores(truth: Floats, low: Floats, high: Floats, coverage: float) -> Floats:
    """Compute the interval score: a band's width, plus 2 / (1 − coverage) times any miss.

    Parameters
    ----------
    truth, low, high : ndarray
        Broadcast together. The score is in their unit, and lower is better.
    coverage : float
        The fraction of the truth that the central band should hold.

    Examples
    --------
    >>> compute_interval_scores(np.array([0.0, 3.0]), -1.0, 1.0, coverage=0.5)
    array([ 2., 10.])
    """
    miss = np.maximum(low - truth, 0) + np.maximum(truth - high, 0)
    return high - low + 2 / (1 - coverage) * miss


def build_score_rows(
    case: str, model: str, target: str, mode: str, horizon_s: float, metrics: Mapping[str, Estimate]
) -> list[ScoreRow]:
    """Build one row of `scores.csv` for each metric.

    Parameters
    ----------
    case, model, target, mode : str
        The values of those columns.
    horizon_s : float
        Seconds from the origin.
    metrics : mapping of str to Estimate
    """
    return [
        (case, model, target, mode, horizon_s, metric, *estimate)
        for metric, estimate in metrics.items()
    ]


def build_score_table(rows: Iterable[ScoreRow]) -> pd.DataFrame:
    """Build the contents of `scores.csv`.

    Parameters
    ----------
    rows : iterable of tuple
        From `build_score_rows`.
    """
    return pd.DataFrame(list(rows), columns=SCORE_COLUMNS)


def get_score(scores: pd.DataFrame, **filters: object) -> Estimate:
    """Get the one score that matches, as in `get_score(scores, model="paper", metric="rmse")`.

    Parameters
    ----------
    scores : DataFrame
        With the columns of `scores.csv`.
    **filters
        The required value of each named column.
    """
    matches = scores[(scores[list(filters)] == pd.Series(filters)).all(axis=1)]
    if len(matches) != 1:
        raise LookupError(f"expected one score to match {filters}; got {len(matches)}")
    return Estimate(*matches[["value", "low", "high"]].iloc[0])


def pivot_scores(scores: pd.DataFrame, rows: str, columns: str, spec: str = ".3g") -> pd.DataFrame:
    """Pivot scores into a table of "value (low to high)" text.

    Parameters
    ----------
    scores : DataFrame
        With the columns of `scores.csv`.
    rows, columns : str
        The columns of `scores` whose values label the table's rows and columns.
    spec : str
        The format of each number.
    """
    cells = [format(Estimate(*row), spec) for row in scores[["value", "low", "high"]].to_numpy()]
    table = scores.assign(cell=cells).pivot_table("cell", rows, columns, "first", sort=False)
    return table.replace("nan", "").rename_axis(columns=None).reset_index()
