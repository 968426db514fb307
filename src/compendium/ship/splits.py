"""Many train-test splits of one long record, and scores pooled over them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from compendium.arrays import subsample_evenly
from compendium.errors import InputError
from compendium.evaluation.intervals import Estimate
from compendium.evaluation.metrics import SCORE_COLUMNS, build_score_table
from compendium.evaluation.pooling import pool_estimates
from compendium.logs import Log
from compendium.ship.backtest import Backtest


def split_log(log: Log, sample_count: int, max_count: int | None) -> list[Log]:
    """Cut a log into disjoint, gap-free pieces of equal length.

    Parameters
    ----------
    log : Log
    sample_count : int
        The length of each piece. If no segment is that long, the longest is the only piece.
    max_count : int or None
        If there are more pieces, this many are kept, evenly spaced from the first to the last.

    Returns
    -------
    list of Log
        In order. Their times still count from the start of `log`.

    Examples
    --------
    >>> from compendium import Voyage
    >>> pieces = split_log(Voyage(rate_hz=1).simulate(550), sample_count=100, max_count=3)
    >>> [int(piece.table.index[0]) for piece in pieces]
    [0, 200, 400]
    """
    segments = list(pairwise([0, *log.breaks, len(log.table)]))
    length = min(sample_count, max(stop - start for start, stop in segments))
    starts = [row for start, stop in segments for row in range(start, stop - length + 1, length)]
    return [
        replace(
            log,
            table=log.table.iloc[start : start + length],
            breaks=(),
            filled=tuple(row - start for row in log.filled if start <= row < start + length),
        )
        for start in subsample_evenly(np.array(starts), max_count).tolist()
    ]


def _pool_fractions(estimates: Sequence[Estimate]) -> Estimate:
    return Estimate(*np.minimum(pool_estimates(estimates), 1).tolist())


class PooledBacktest:
    """The scores of several backtests of one record, pooled over the splits.

    A pooled score is the geometric mean, so that the roughest sea does not dominate. Its interval
    is Student's over the splits, so it includes the variation between training parts and seas.

    The methods are those of `Backtest`. Each uses the splits on which all the models that it names
    were run, so an ablation may run on the first split alone.

    Parameters
    ----------
    tests : sequence of Backtest
        One per split, with the same target and horizons.

    Attributes
    ----------
    tests : list of Backtest
    """

    def __init__(self, tests: Sequence[Backtest]) -> None:
        self.tests = list(tests)
        first = self.tests[0]
        self.case, self.target, self.unit = first.case, first.target, first.unit
        self.horizons, self.has_horizons = first.horizons, first.has_horizons
        self.get_horizon_index = first.get_horizon_index
        self.period_s = float(np.median([test.period_s for test in self.tests]))

    def select_tests(self, *names: str) -> list[Backtest]:
        """Select the splits on which all the named models were run."""
        if not (tests := [test for test in self.tests if set(names) <= test.entries.keys()]):
            raise InputError(f"no split has results for all of the models {list(names)}")
        return tests

    def ratio(self, name: str, reference: str, horizon: float | None = None) -> Estimate:
        """Estimate the RMSE of model `name` over that of `reference`."""
        ratios = [t.ratio(name, reference, horizon) for t in self.select_tests(name, reference)]
        return ratios[0] if name == reference else pool_estimates(ratios)

    def compute_metrics(self, name: str, horizon: float | None = None) -> dict[str, Estimate]:
        """Compute `mae`, `mse`, `rmse`, `nmse` and `nrmse`, with intervals."""
        by_split = [test.compute_metrics(name, horizon) for test in self.select_tests(name)]
        return {key: pool_estimates([metrics[key] for metrics in by_split]) for key in by_split[0]}

    def estimate_envelope_error(self, name: str, horizon: float | None = None) -> Estimate:
        """Estimate the NRMSE of the Hilbert envelope."""
        tests = self.select_tests(name)
        return pool_estimates([test.estimate_envelope_error(name, horizon) for test in tests])

    def estimate_coverage(self, name: str, horizon: float | None = None) -> Estimate:
        """Estimate the fraction of the truth that lies inside the model's band."""
        tests = self.select_tests(name)
        return _pool_fractions([test.estimate_coverage(name, horizon) for test in tests])

    def scores(self) -> pd.DataFrame:
        """Build the contents of `scores.csv`, with one row for all splits."""
        keys, rows = SCORE_COLUMNS[:-3], list[Any]()
        for key, group in pd.concat(t.scores() for t in self.tests).groupby(keys, sort=False):
            pool = _pool_fractions if key[-1] == "coverage" else pool_estimates
            rows.append((*key, *pool([Estimate(*row) for row in group.drop(columns=keys).values])))
        return build_score_table(rows)

    def build_predictions(self) -> pd.DataFrame:
        """Build the contents of `predictions.csv`. Its last column, `split`, counts from 1."""
        tables = [t.build_predictions().assign(split=n) for n, t in enumerate(self.tests, 1)]
        return pd.concat(tables, ignore_index=True)
