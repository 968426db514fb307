"""Backtests of the probability of calm, and scores of the "go" decisions that it gives."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats, Ints
from compendium.caching import cache_result
from compendium.evaluation.intervals import Estimate, bootstrap_statistic
from compendium.evaluation.metrics import build_score_rows, build_score_table
from compendium.logs import Log
from compendium.ship.backtest import Backtest
from compendium.ship.calm import CalmForecaster
from compendium.ship.limits import Limits, convert_limits, find_calm_windows

_DEFAULT_CALM_FRACTION = 0.4


class CalmBacktest(NamedTuple):
    """The forecast probability and the outcome of the window after each origin.

    Attributes
    ----------
    limits : mapping
    times, probability, is_calm : ndarray of shape (origin_count,)
        `times` is in seconds.
    climatology : float
        The fraction of the training part's windows that were calm.
    block_length : int
        The bootstrap's block, in origins.
    scores : DataFrame
        With the columns of `scores.csv`.
    """

    limits: Limits
    times: Floats
    probability: Floats
    is_calm: Bools
    climatology: float
    block_length: int
    scores: pd.DataFrame


def backtest_calm(
    test: Backtest, limits: Limits | None, duration: float, confidence: float
) -> CalmBacktest:
    """Fit a `CalmForecaster` to the training part of `test`, and feed it the rest as if live.

    Parameters
    ----------
    test : Backtest
    limits : mapping, optional
        As for `CalmForecaster`. By default, the limit on the target's size that 40% of the
        training part's windows keep.
    duration : float
        The window's length, in seconds.
    confidence : float
        The probability at which `improved` says go. `improved_even_odds` does at 0.5, and
        `persistence` whenever the window just past was calm.
    """
    rate_hz, split = test.log.rate_hz, test.split
    length = max(1, round(duration * rate_hz))
    training = replace(test.log, table=test.table.iloc[:split], breaks=(), lag_s=0.0)
    if not limits:
        peaks = pd.Series(np.abs(test.training)).rolling(length).max()
        limits = {test.target: float(f"{peaks.quantile(_DEFAULT_CALM_FRACTION):.2g}")}
        # A limit taken from the data is in their unit, whichever that is.
        training = replace(training, units={})
    origins = np.arange(split - 1, len(test.table) - length, test.stride)
    later = test.readings.iloc[split:]
    probability = _forecast_calm(training, later, origins[1:] - split, limits, duration)

    motions = {str(name): column.to_numpy() for name, column in test.table.items()}
    is_calm_after = find_calm_windows(convert_limits(limits), motions, rate_hz, length)
    is_calm, climatology = is_calm_after[origins], float(is_calm_after[: split - length].mean())
    rules = {
        "improved": (probability, confidence),
        "improved_even_odds": (probability, 0.5),
        "persistence": (is_calm_after[origins - length].astype(float), 0.5),
    }
    block, rows = round(4 * max(test.period_s, duration) * rate_hz / test.stride), []
    for model, (values, threshold) in rules.items():
        metrics = compute_decision_metrics(values, is_calm, threshold, climatology, block)
        rows += build_score_rows(test.case, model, "calm_window", "n_step", duration, metrics)
    times, scores = test.table.index.to_numpy()[origins], build_score_table(rows)
    return CalmBacktest(limits, times, probability, is_calm, climatology, block, scores)


@cache_result
def _forecast_calm(
    training: Log, later: pd.DataFrame, rows: Ints, limits: Limits, duration: float
) -> Floats:
    """Forecast the probability of calm at the end of `training`, then at `rows` of `later`."""
    forecaster = CalmForecaster(limits, duration).fit(training)
    return np.append(forecaster.probability(), forecaster.replay(later, rows)[:, 0])


def compute_decision_metrics(
    probability: Floats, is_calm: Bools, confidence: float, climatology: float, block: int
) -> dict[str, Estimate]:
    """Score the rule "go when `probability` reaches `confidence`".

    Parameters
    ----------
    probability : ndarray of shape (origin_count,)
        The forecast probability of a calm window.
    is_calm : ndarray of bool, of shape (origin_count,)
    confidence : float
    climatology : float
        The constant probability that `brier_skill` compares with.
    block : int
        The bootstrap's block length in origins.

    Returns
    -------
    dict of str to Estimate
        `false_go`, the fraction of go decisions whose window was not calm; `missed`, the fraction
        of calm windows without a go; `brier`, the mean squared error of the probability; and
        `brier_skill`, 1 minus its ratio to that of `climatology`.
    """
    is_go, errors = probability >= confidence, (probability - is_calm) ** 2
    reference = (climatology - is_calm) ** 2
    return {
        "false_go": bootstrap_statistic(np.divide, is_go & ~is_calm, is_go, block=block),
        "missed": bootstrap_statistic(np.divide, is_calm & ~is_go, is_calm, block=block),
        "brier": bootstrap_statistic(np.asarray, errors, block=block),
        "brier_skill": bootstrap_statistic(np.divide, reference - errors, reference, block=block),
    }


def compute_reliability(result: CalmBacktest, bin_count: int = 5) -> pd.DataFrame:
    """Compare the forecast probability with the observed frequency of calm, in bins.

    Parameters
    ----------
    result : CalmBacktest
    bin_count : int
        Equal bins from 0 to 1. Empty ones are omitted.

    Returns
    -------
    DataFrame
        `probability`, the bin's mean forecast; `frequency`, with its 95% interval `low` to `high`;
        and `fraction`, of all the origins.
    """
    bins, rows = np.minimum(result.probability * bin_count, bin_count - 1).astype(int), []
    for index in np.unique(bins):
        is_inside = bins == index
        frequency = bootstrap_statistic(
            np.divide, is_inside & result.is_calm, is_inside, block=result.block_length
        )
        rows.append((result.probability[is_inside].mean(), *frequency, is_inside.mean()))
    return pd.DataFrame(rows, columns=["probability", "frequency", "low", "high", "fraction"])
