"""The probability that the motion stays within limits throughout a coming window."""

from typing import Self

import numpy as np
import pandas as pd

from compendium.arrays import Floats, Ints
from compendium.errors import format_option
from compendium.logs import Log
from compendium.logs.sensor_check import VALID
from compendium.ship.channels import convert_log
from compendium.ship.ensemble.stack import LaguerreStack
from compendium.ship.ensemble.tracker import Forecast, estimate_recent_period
from compendium.ship.error_paths import ErrorPaths
from compendium.ship.feed import Sample, SensorFeed, Time
from compendium.ship.inputs import ParameterMixin, check_fitted
from compendium.ship.limits import (
    Limits,
    convert_limits,
    explain_unmet_limits,
    find_calm_windows,
    list_source_channels,
)
from compendium.ship.online import count_steps
from compendium.validation import check_number

_MIN_PATHS = 10
_BATCH_ROWS = 2000
"""Bounds the forecasts that `replay` holds at once."""


class CalmForecaster(ParameterMixin):
    """The probability that every limit is kept for a duration, as a fraction of sample paths.

    Each limited channel is forecast as by `MotionForecaster`. The probability is 0 while one of
    them is warming up, or its newest sample is missing, rejected or suspect.

    Parameters
    ----------
    limits : mapping of str to float or (float, float)
        For a channel, `heave_rate` or `inclination`: the largest absolute value, or (low, high).
        In the log's units, and about zero, not about the ship's list or trim.
    duration : float
        The window's length, in seconds.
    max_start : float
        `probabilities` covers the windows that start up to this many seconds ahead.
    adaptive : bool
        If False, the models stay as `fit` left them.

    Attributes
    ----------
    status_ : {"ok", "warming_up", "degraded"}
    status_reason_ : str
    limit_reason_ : str
        Why no window of the training log kept the limits, or empty if one did.
    has_forecast_ : bool
        False while a limited channel is lost or warming up.

    Examples
    --------
    >>> from compendium import Voyage
    >>> log = Voyage(rate_hz=1).simulate(300)
    >>> CalmForecaster({"roll": 45}, duration=8).fit(log).probability()
    1.0
    >>> CalmForecaster({"roll": (40, 45)}, duration=8).fit(log).limit_reason_[:13]
    'the mean roll'
    """

    def __init__(
        self, limits: Limits, duration: float, max_start: float = 0, adaptive: bool = True
    ) -> None:
        self.limits = limits
        self.duration = duration
        self.max_start = max_start
        self.adaptive = adaptive
        self._check_parameters()

    def fit(self, log: Log | pd.DataFrame | pd.Series) -> Self:
        """Learn from a log, or from a table or series with times that `read_log` accepts."""
        vars(self).pop("status_", None)
        self._check_parameters()
        self._bounds = convert_limits(self.limits)
        log = convert_log(log, next(iter(self.limits)))
        self.feed_ = feed = SensorFeed(log, list_source_channels(self._bounds, log))
        count_steps(self.duration + self.max_start, log.rate_hz)
        # A decimated log trails its file, so each window is lengthened by that lag.
        lag = int(np.ceil(log.lag_s * log.rate_hz))
        self.window_length_ = count_steps(self.duration, log.rate_hz) + lag
        self.starts_ = np.round(np.arange(round(self.max_start * log.rate_hz) + 1) / log.rate_hz, 6)
        steps = np.arange(1, self.window_length_ + len(self.starts_))
        self._orders = [feed.get_column_order(target) for target in feed.targets]
        self._target_columns = np.array([order[0] for order in self._orders])

        rows = feed.read_training_rows(log)
        motions = dict(zip(feed.targets, rows.T[self._target_columns], strict=True))
        first = motions[feed.targets[0]]
        period = estimate_recent_period(first[~np.isnan(first)])
        self._paths = ErrorPaths(len(feed.targets), len(steps), period)
        origins = self._paths.select_origins(len(rows) - 1)
        models = [LaguerreStack(adaptive=self.adaptive) for _ in feed.targets]
        forecasts = [
            model.fit_forecast(rows[:, order], steps, origins)
            for model, order in zip(models, self._orders, strict=True)
        ]
        self.trackers_ = [model.tracker_ for model in models]
        self._follow_forecasts(rows[:-1], origins, forecasts, np.zeros(0, int))
        self.limit_reason_ = explain_unmet_limits(
            self._bounds, motions, log.rate_hz, self.window_length_ - lag
        )
        self._advance(rows[-1:])
        return self

    def probability(self) -> float:
        """Return the probability for the window that starts after the newest sample."""
        check_fitted(self, "status_")
        return float(self._latest[0])

    def probabilities(self) -> pd.DataFrame:
        """Return the table `start_s, probability`, for every start from 0 to `max_start`."""
        check_fitted(self, "status_")
        return pd.DataFrame({"start_s": self.starts_, "probability": self._latest})

    def update(self, sample: Sample, time: Time | None = None) -> float:
        """Take the next sample, as `MotionForecaster.update` does, and return `probability()`."""
        check_fitted(self, "status_")
        self._advance(self.feed_.read_sample(sample, time))
        return self.probability()

    def replay(self, table: pd.DataFrame, origins: Ints) -> Floats:
        """Take many consecutive samples, with the same results as `update` on each.

        Parameters
        ----------
        table : DataFrame
            The samples, with the log's columns. NaN is a gap.
        origins : ndarray of int
            The increasing row indices after which to estimate the probabilities.

        Returns
        -------
        ndarray of shape (origin_count, start_count)
        """
        check_fitted(self, "status_")
        samples, results = table.reindex(columns=self.feed_.channels).to_numpy(float), []
        for start in range(0, len(samples), _BATCH_ROWS):
            rows = self.feed_.check_rows(samples[start : start + _BATCH_ROWS])
            kept = origins[(origins >= start) & (origins < start + len(rows))] - start
            results.append(self._advance(rows, np.union1d(kept, len(rows) - 1))[: len(kept)])
        self.feed_.time_s += len(samples) / self.feed_.rate_hz
        return np.concatenate(results)

    def _check_parameters(self) -> None:
        convert_limits(self.limits)
        check_number(format_option("duration"), self.duration, 0)
        check_number(format_option("max_start"), self.max_start, 0, inclusive=True)

    def _advance(self, rows: Floats, outputs: Ints | None = None) -> Floats:
        """Return the probabilities after the rows `outputs`, which end with the last row."""
        outputs = np.array([len(rows) - 1]) if outputs is None else outputs
        origins = np.union1d(outputs, self._paths.select_origins(len(rows)))
        forecasts = [
            tracker.advance(rows[:, order], origins)
            for tracker, order in zip(self.trackers_, self._orders, strict=True)
        ]
        probabilities = self._follow_forecasts(rows, origins, forecasts, outputs)
        codes = self.feed_.codes[-len(rows) :][outputs][:, self._target_columns]
        probabilities[(codes != VALID).any(axis=1)] = 0
        self._latest = probabilities[-1]
        self._update_status([bool(forecast.is_ready[-1]) for forecast in forecasts], codes[-1])
        return probabilities

    def _follow_forecasts(
        self, rows: Floats, origins: Ints, forecasts: list[Forecast], outputs: Ints
    ) -> Floats:
        """Add the error paths in time order, and estimate the probabilities at `outputs`."""
        targets, start = rows[:, self._target_columns], 0
        probabilities = np.zeros((len(outputs), len(self.starts_)))
        path_origins = set(self._paths.select_origins(len(rows)).tolist())
        output_indices = {origin: index for index, origin in enumerate(outputs.tolist())}
        for index, origin in enumerate(origins.tolist()):
            self._paths.add_rows(targets[start : origin + 1])
            start = origin + 1
            if not all(forecast.is_ready[index] for forecast in forecasts):
                self._paths.discard_pending()
                continue
            mean = np.array([forecast.forecast[index] for forecast in forecasts])
            scale = np.array([forecast.recent_rmse[index] for forecast in forecasts])
            if origin in path_origins:
                self._paths.add_forecast(mean, scale)
            if origin in output_indices and 2 * self._paths.path_count >= _MIN_PATHS:
                paths = dict(
                    zip(self.feed_.targets, self._paths.build_paths(mean, scale), strict=True)
                )
                is_calm = find_calm_windows(
                    self._bounds, paths, self.feed_.rate_hz, self.window_length_
                )
                probabilities[output_indices[origin]] = is_calm.mean(axis=0)
        self._paths.add_rows(targets[start:])
        return probabilities

    def _update_status(self, is_ready: list[bool], codes: Ints) -> None:
        feed = self.feed_
        statuses = list(map(feed.get_status, feed.targets, self.trackers_, is_ready))
        self.has_forecast_ = all(is_ready) and 2 * self._paths.path_count >= _MIN_PATHS
        if not all(is_ready):
            # A lost channel ("degraded") is reported before one that warms up.
            blocking = (
                status for status, ready in zip(statuses, is_ready, strict=True) if not ready
            )
            self.status_, self.status_reason_ = min(blocking)
        elif not self.has_forecast_:
            self.status_ = "warming_up"
            self.status_reason_ = "too few forecasts of a whole window have been scored"
        elif codes.any():
            name = feed.targets[int(codes.argmax())]
            self.status_ = "degraded"
            self.status_reason_ = (
                f"the newest {name} is in doubt ({feed.get_fault(name)}), so the probability is 0"
            )
        else:
            self.status_, self.status_reason_ = min(statuses)

    def _reset_after_load(self) -> None:
        self._advance(self.feed_.restart())
