"""The fixed protocol: which samples train a model, and from which origins it is scored."""

import hashlib
from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from compendium.arrays import Bools, Floats, compute_scale, subsample_evenly
from compendium.errors import InputError
from compendium.evaluation.metrics import compute_interval_scores
from compendium.logs import Log
from compendium.ship.backtest import MIN_ORIGINS, Backtest
from compendium.ship.forecaster import Forecaster
from compendium.ship.splits import split_log

MAX_RATE_HZ = 2.0
MAX_DURATION_S = 3600.0
TRAIN_SHARE = 0.6
ORIGIN_COUNT = 200
END_MARGIN_S = 30.0
"""No origin is this close to the end, so that all horizons up to it have the same origins."""
HORIZONS_S = (1.0, 2.0, 5.0, 10.0)
BAND_COVERAGE = 0.9


class Losses(NamedTuple):
    """One model's losses on one record, from which no sample can be recovered.

    Attributes
    ----------
    errors : ndarray of shape (seed_count, origin_count, horizon_count)
        Absolute errors, in the target's unit.
    interval_scores, is_covered : ndarray of the same shape, or None
        Of the 90% band, if the model has one.
    fit_seconds : float
        The CPU time of `fit`.
    forecast_seconds : float
        The CPU time to forecast from all origins, with any band, divided by their number.
    """

    errors: Floats
    interval_scores: Floats | None
    is_covered: Bools | None
    fit_seconds: float
    forecast_seconds: float


class ProtocolBacktest(Backtest):
    """A `Backtest` on the first hour of a log's longest segment, with 200 evenly spaced origins.

    Parameters
    ----------
    log : Log
        Already decimated to `MAX_RATE_HZ`.
    target : str
    horizons : sequence of float
        In seconds. The origins do not depend on them, unless one exceeds `END_MARGIN_S`.
    """

    def __init__(self, log: Log, target: str, horizons: Sequence[float] = HORIZONS_S) -> None:
        longest = split_log(log, len(log.table), 1)[0]
        piece = split_log(longest, round(MAX_DURATION_S * log.rate_hz), 1)[0]
        super().__init__(piece, target, horizons, TRAIN_SHARE)
        margin = max(round(END_MARGIN_S * log.rate_hz), self.steps[-1])
        origins = np.arange(self.split - 1, len(self.table) - margin)
        # A filled value is no truth. The standard horizons always count, to fix the origins.
        steps = np.union1d(self.steps, np.round(np.multiply(HORIZONS_S, log.rate_hz)).astype(int))
        origins = origins[~np.isin(origins[:, None] + steps, piece.filled).any(axis=1)]
        if len(origins) < MIN_ORIGINS:
            raise InputError(
                f"{log.name} is too short: its test part has {len(origins)} origins before the "
                f"last {margin / log.rate_hz:g} s, and the comparison needs {MIN_ORIGINS}"
            )
        self.origins = subsample_evenly(origins, ORIGIN_COUNT)
        self.stride = np.diff(self.origins).mean()
        self.truth = self.table[target].to_numpy()[self.origins[:, None] + self.steps]

    def replace_horizons(self, horizons: Iterable[float]) -> Self:
        """Return a copy with the same origins, for some of its horizons or of `HORIZONS_S`."""
        test = copy(self)
        test.steps = np.unique([self._convert_to_step(horizon) for horizon in horizons])
        test.horizons = np.round(test.steps / self.log.rate_hz, 6)
        test.truth = self.table[self.target].to_numpy()[self.origins[:, None] + test.steps]
        return test

    def measure_losses(
        self, name: str, seeds: Sequence[Forecaster], channels: Sequence[str] | None = None
    ) -> Losses:
        """Fit and check a model, with the parameters of `run`, and keep only its losses."""
        entry = self.compute_entry(name, *seeds, channels=channels)
        fit_seconds, total_seconds = entry.cpu_seconds
        errors = np.abs(entry.forecasts - self.truth)
        losses = Losses(errors, None, None, fit_seconds, total_seconds / len(self.origins))
        if entry.bands is None:
            return losses
        low, high = entry.bands
        if (low > high).any():
            raise InputError(f"{name}: band must return (low, high) with low <= high")
        return losses._replace(
            interval_scores=compute_interval_scores(self.truth, low, high, BAND_COVERAGE),
            is_covered=(low <= self.truth) & (self.truth <= high),
        )

    def compute_digest(self) -> str:
        """Hash the samples, the split, the origins and the horizons.

        Samples are rounded to about 1e-6 of their standard deviation, so that the rounding errors
        of another machine's decimation filter give the same digest.
        """
        values = self.table[self.channels].to_numpy()
        rounded = (values / compute_scale(values) + 16).astype("<f4")
        layout = (self.channels, self.unit, f"{self.log.rate_hz:.6g}", self.split, BAND_COVERAGE)
        rows = (self.origins.tolist(), self.steps.tolist(), [int(row) for row in self.log.filled])
        scales = [f"{scale:.6g}" for scale in compute_scale(values)]
        return hashlib.sha256(rounded.tobytes() + repr((layout, rows, scales)).encode()).hexdigest()
