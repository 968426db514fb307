"""Scoring of forecasters on one log, with the same training part and the same origins."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.signal import hilbert

from compendium.arrays import Floats, Ints
from compendium.caching import cache_result
from compendium.errors import InputError
from compendium.evaluation.intervals import (
    Estimate,
    bootstrap_statistic,
    estimate_mean,
    estimate_rmse_ratio,
)
from compendium.evaluation.metrics import build_score_rows, build_score_table, compute_error_metrics
from compendium.logs import Log
from compendium.ship.causality import check_causality, compute_outputs
from compendium.ship.channels import convert_log, select_channels
from compendium.ship.forecaster import Forecaster
from compendium.ship.inputs import MAX_STEP
from compendium.ship.period import estimate_period
from compendium.validation import check_number, convert_array

MIN_ORIGINS = 30
USEFUL_NRMSE = 0.5
"""A forecast is useful while it explains three quarters of the variance."""
_ORIGINS_PER_PERIOD = 16


@dataclass(frozen=True)
class Entry:
    """One model's results in a backtest.

    Attributes
    ----------
    models : tuple
        The fitted copies, one per seed.
    forecasts : ndarray of shape (seed_count, origin_count, horizon_count)
    bands : ndarray of shape (2, seed_count, origin_count, horizon_count), or None
        The low and high edges.
    seconds : float
        The first seed's time to fit and forecast.
    cpu_seconds : tuple of float
        The first seed's CPU time to fit, and to forecast, over all of the process's threads.
    """

    models: tuple[Any, ...]
    forecasts: Floats
    bands: Floats | None
    seconds: float
    cpu_seconds: tuple[float, float] = (np.nan, np.nan)

    @property
    def model(self) -> Any:
        """The first seed's model."""
        return self.models[0]

    def get_cache_key(self) -> tuple[Floats, Floats | None, float]:
        """Get the results alone: a fitted model and its unpickled copy can hash differently."""
        return self.forecasts, self.bands, self.seconds


class Backtest:
    """Fit on the first part of a log, then forecast from origins throughout the rest.

    Origins are every sample, or 16 to 32 per period where samples are denser than that. Samples
    that the reader filled in are not scored. Every score pools all of a model's seeds.

    In the methods, `name` is a model's name in `run`. `horizon` is in seconds, and may be omitted
    only if the backtest has a single horizon. `horizon_index` is an index into `horizons`.

    Parameters
    ----------
    log : Log, DataFrame or Series
        Of a log with long gaps, the longest segment is used.
    target : str
        The channel to forecast.
    horizons : float or sequence of float, optional
        In seconds, rounded to whole samples. By default, one sample.
    train_share : float
        The fraction of the samples to train on.
    case : str, optional
        The `case` column of the scores. By default, the log's name.

    Attributes
    ----------
    table : DataFrame
        The segment that is used. Its first `split` rows are the training part.
    readings : DataFrame
        `table` with NaN in place of filled values. A model with `accepts_gaps` set gets these.
    training : ndarray of shape (split,)
        The target in the training part.
    channels : list of str
        The target, then the other channels that vary in the training part.
    horizons, steps : ndarray of shape (horizon_count,)
        In seconds and in samples, increasing.
    origins : ndarray of shape (origin_count,)
        Row indices into `table`.
    truth : ndarray of shape (origin_count, horizon_count)
    entries : dict of str to Entry

    Examples
    --------
    >>> from compendium import AR, Voyage
    >>> test = Backtest(Voyage(rate_hz=1).simulate(600), "roll", horizons=[2, 5])
    >>> models = test.run("long", AR(order=12)), test.run("short", AR(order=1))
    >>> test.ratio("long", "short", horizon=2).high < 0.5
    True
    """

    def __init__(
        self,
        log: Log | pd.DataFrame | pd.Series,
        target: str,
        horizons: ArrayLike | None = None,
        train_share: float = 0.6,
        case: str | None = None,
    ) -> None:
        self.log = log = convert_log(log, target)
        self.target, self.case = target, case or log.name
        self.table = max(log.segments, key=len)
        self.readings = log.get_readings().loc[self.table.index]
        self.split = round(len(self.table) * check_number("train_share", train_share, 0, 1))
        seconds = convert_array(
            "horizons", 1 / log.rate_hz if horizons is None else horizons, (0, 1)
        )
        self.steps = np.unique([self._convert_to_step(h) for h in seconds.ravel().tolist()])
        self.horizons = np.round(self.steps / log.rate_hz, 6)
        origins = np.arange(self.split - 1, len(self.table) - self.steps[-1])
        if min(len(origins), self.split) < MIN_ORIGINS:
            raise InputError(
                f"{log.name} is too short: {len(self.table)} samples without a gap leave "
                f"{self.split} to train on and {len(origins)} to forecast {self.horizons[-1]:g} s "
                f"ahead from, and each needs {MIN_ORIGINS}"
            )
        self.channels = select_channels(self.table.iloc[: self.split], target, log.name)
        self.unit = log.units[target]
        values = self.table[target].to_numpy()
        self.training = values[: self.split]
        period = estimate_period(self.training)
        self.period_s = period / log.rate_hz
        self.stride = int(
            max(1, min(period // _ORIGINS_PER_PERIOD, self.steps[0], len(origins) / 500))
        )
        origins = origins[:: self.stride]
        is_filled = self.table.index.isin(log.table.index[list(log.filled)])
        self.origins = origins[~is_filled[origins[:, None] + self.steps].any(axis=1)]
        if len(self.origins) < MIN_ORIGINS:
            raise InputError(f"{log.name} misses too many samples in its test part to be scored")
        self.truth = values[self.origins[:, None] + self.steps]
        if not np.ptp(self.truth, axis=0).all():
            raise InputError(f"{log.name}: {target} is constant in the test part")
        self.entries: dict[str, Entry] = {}

    def run(self, name: str, *seeds: Forecaster, channels: Sequence[str] | None = None) -> Any:
        """Fit a model and record its forecasts.

        Parameters
        ----------
        name : str
            The model's name in the scores.
        *seeds : Forecaster
            The model, or copies of it with different seeds. Each is fitted in place.
        channels : sequence of str, optional
            The channels that it sees after the target. By default, all.

        Returns
        -------
        Forecaster
            The first of `seeds`.

        Raises
        ------
        InputError
            If a forecast or band has the wrong shape, or depends on a sample after its origin.
        """
        self.entries[name] = self.compute_entry(name, *seeds, channels=channels)
        return seeds[0]

    def compute_entry(
        self,
        name: str,
        *seeds: Forecaster,
        channels: Sequence[str] | None = None,
        is_checked: bool = True,
    ) -> Entry:
        """Do the work of `run`, but return the results without recording them. Thread-safe.

        `is_checked=False` skips the test for look-ahead, for a kind of model that has passed it.
        """
        if not seeds or not all(hasattr(m, "fit") and hasattr(m, "predict") for m in seeds):
            raise InputError(f"run needs a name, then a model with fit and predict; got {seeds}")
        selected = list(self.table) if channels is None else np.ravel(channels).tolist()
        if unknown := [channel for channel in selected if channel not in self.table]:
            raise InputError(f"channels must be among {list(self.table)}; got {unknown[0]!r}")
        table = self.readings if getattr(seeds[0], "accepts_gaps", False) else self.table
        series = table[[c for c in self.channels if c in (self.target, *selected)]].to_numpy()
        entry = _fit_and_forecast(
            name, seeds, series, self.split, self.steps, self.origins, is_checked
        )
        for model, fitted in zip(seeds, entry.models, strict=True):
            if fitted is not model:  # A copy from the cache.
                vars(model).update(vars(fitted))
        return replace(entry, models=seeds)

    def ratio(self, name: str, reference: str, horizon: float | None = None) -> Estimate:
        """Estimate the RMSE of model `name` over that of `reference`, with a paired interval."""
        index = self.get_horizon_index(horizon)
        errors = self.get_errors(name, index), self.get_errors(reference, index)
        if name == reference:
            return Estimate(1.0)
        return estimate_rmse_ratio(*errors, self.get_block_length(index))

    @cache_result
    def scores(self) -> pd.DataFrame:
        """Build the contents of `scores.csv`: every metric of every model at every horizon."""
        rows = []
        for name, entry in self.entries.items():
            for index, horizon in enumerate(self.horizons):
                errors = self.get_errors(name, index)
                metrics = self.compute_metrics(name, horizon)
                metrics["envelope_nrmse"] = self.estimate_envelope_error(name, horizon)
                if len(errors) > 1:
                    metrics["rmse_over_seeds"] = estimate_mean(np.sqrt(np.mean(errors**2, axis=1)))
                if entry.bands is not None:
                    metrics["coverage"] = self.estimate_coverage(name, horizon)
                if "ar" in self.entries and name != "ar":
                    metrics["rmse_over_ar"] = self.ratio(name, "ar", horizon)
                mode = self.get_mode(index)
                rows += build_score_rows(self.case, name, self.target, mode, horizon, metrics)
        return build_score_table(rows)

    def build_predictions(self) -> pd.DataFrame:
        """Build the contents of `predictions.csv`, from each model's first seed."""
        shared = {
            "target": self.target,
            "origin_s": np.repeat(self.table.index[self.origins], len(self.steps)),
            "horizon_s": np.tile(self.horizons, len(self.origins)),
            "truth": self.truth.ravel(),
        }
        tables = []
        for name, entry in self.entries.items():
            low, high = [np.nan] * 2 if entry.bands is None else entry.bands[:, 0].reshape(2, -1)
            columns = {"forecast": entry.forecasts[0].ravel(), "low": low, "high": high}
            tables.append(pd.DataFrame({"case": self.case, "model": name} | shared | columns))
        return pd.concat(tables, ignore_index=True)

    def compute_metrics(self, name: str, horizon: float | None = None) -> dict[str, Estimate]:
        """Compute `mae`, `mse`, `rmse`, `nmse` and `nrmse`, with intervals."""
        index = self.get_horizon_index(horizon)
        errors = self.get_errors(name, index)
        return compute_error_metrics(errors, self.truth[:, index], self.get_block_length(index))

    def compute_nrmse(self, name: str) -> Floats:
        """Compute the NRMSE at each horizon, without intervals."""
        squared = (self.get_entry(name).forecasts - self.truth) ** 2
        return np.sqrt(squared.mean(axis=(0, 1))) / self.truth.std(axis=0)

    def compute_useful_horizon(self, name: str) -> float:
        """Interpolate the horizon in seconds at which NRMSE first reaches 0.5, or return inf."""
        curve = np.append(0, self.compute_nrmse(name))
        if curve.max() < USEFUL_NRMSE:
            return np.inf
        index = int(np.argmax(curve >= USEFUL_NRMSE))
        crossing, horizons = slice(index - 1, index + 1), np.append(0, self.horizons)
        return float(np.interp(USEFUL_NRMSE, curve[crossing], horizons[crossing]))

    def estimate_envelope_error(self, name: str, horizon: float | None = None) -> Estimate:
        """Estimate the NRMSE of the Hilbert envelope. The best constant envelope scores 1."""
        index = self.get_horizon_index(horizon)
        signals = np.vstack([self.truth[:, index], self.get_entry(name).forecasts[..., index]])
        envelopes = np.abs(hilbert(signals - signals[0].mean()))
        errors, deviations = envelopes[1:] - envelopes[0], envelopes[0] - envelopes[0].mean()
        return estimate_rmse_ratio(errors, deviations, self.get_block_length(index))

    def estimate_coverage(self, name: str, horizon: float | None = None) -> Estimate:
        """Estimate the fraction of the truth that lies inside the model's band."""
        index, bands = self.get_horizon_index(horizon), self.get_entry(name).bands
        if bands is None:
            raise InputError(f"model {name!r} has no band")
        is_inside = ((bands[0] <= self.truth) & (self.truth <= bands[1]))[..., index]
        return bootstrap_statistic(np.asarray, is_inside, block=self.get_block_length(index))

    def get_entry(self, name: str) -> Entry:
        """Get a model's results."""
        if name not in self.entries:
            raise InputError(f"model {name!r} has not been run; choose from {list(self.entries)}")
        return self.entries[name]

    def get_errors(self, name: str, horizon_index: int) -> Floats:
        """Get forecast minus truth, as (seed_count, origin_count)."""
        return self.get_entry(name).forecasts[:, :, horizon_index] - self.truth[:, horizon_index]

    def get_horizon_index(self, horizon: float | None = None) -> int:
        """Get the index of a horizon in `horizons`."""
        if horizon is None and len(self.steps) == 1:
            return 0
        if horizon is None or not self.has_horizons(horizon):
            raise InputError(f"horizon must be one of {self.horizons.tolist()} s; got {horizon}")
        return self.steps.tolist().index(self._convert_to_step(horizon))

    def get_nearest_horizon(self, horizon: float) -> float:
        """Get the element of `horizons` that is closest to `horizon`."""
        return float(self.horizons[np.argmin(np.abs(self.horizons - horizon))])

    def has_horizons(self, *horizons: float) -> bool:
        """Return whether each of `horizons`, rounded to whole samples, is scored."""
        return all(self._convert_to_step(horizon) in self.steps for horizon in horizons)

    def get_mode(self, horizon_index: int) -> str:
        """Get the `mode` column of the scores."""
        return "one_step" if self.steps[horizon_index] == 1 else "n_step"

    def get_block_length(self, horizon_index: int) -> int:
        """Get the bootstrap's block in origins: four periods, or twice the horizon if longer."""
        sample_count = max(4 * self.period_s * self.log.rate_hz, 2 * self.steps[horizon_index])
        return round(sample_count / self.stride)

    def _convert_to_step(self, horizon: float) -> int:
        rate_hz = self.log.rate_hz
        return max(1, round(check_number("horizon", horizon, 0, MAX_STEP / rate_hz) * rate_hz))


@cache_result
def _fit_and_forecast(
    name: str,
    models: tuple[Any, ...],
    series: Floats,
    split: int,
    steps: Ints,
    origins: Ints,
    is_checked: bool,
) -> Entry:
    outputs, seconds, cpu_seconds = [], [], []
    for model in models:
        start, cpu_start = time.perf_counter(), time.process_time()
        model.fit(series[:split].copy(), steps.copy())
        cpu_fitted = time.process_time()
        outputs.append(compute_outputs(name, model, series, origins, len(steps)))
        seconds.append(time.perf_counter() - start)
        cpu_seconds.append((cpu_fitted - cpu_start, time.process_time() - cpu_fitted))
        if is_checked:
            check_causality(name, model, series, origins, outputs[-1])
    stacked = np.stack(outputs, axis=1)
    bands = stacked[1:] if len(stacked) > 1 else None
    return Entry(models, stacked[0], bands, seconds[0], cpu_seconds[0])
