"""Forecasts past the end of a log, and onward as new samples arrive."""

from typing import Self

import numpy as np
import pandas as pd

from compendium.arrays import Floats
from compendium.errors import InputError, format_option
from compendium.logs import Log
from compendium.ship.channels import convert_log
from compendium.ship.ensemble.stack import LaguerreStack
from compendium.ship.feed import Sample, SensorFeed, Time
from compendium.ship.inputs import ParameterMixin, check_fitted
from compendium.validation import check_number

MAX_STEPS = 2000
MAX_RATE_HZ = 10.0
"""The commands and notebooks decimate a faster ship's log to about this."""

_COLUMNS = pd.Index(["horizon_s", "forecast", "low", "high"])


class MotionForecaster(ParameterMixin):
    """A forecaster of one channel at every sample up to a horizon, from all of a log's channels.

    `fit` learns from a log and forecasts from its end. `update` advances by one sample and keeps
    learning. It gives what `Backtest` gives for `LaguerreStack` with that log as its training part.

    Parameters
    ----------
    channel : str
        The channel to forecast.
    horizon : float
        In seconds, and at most 2000 samples.
    coverage : float
        The fraction of the truth that the band should contain.
    adaptive : bool
        If False, the models stay as `fit` left them. The band still follows the errors.

    Attributes
    ----------
    status_ : {"ok", "warming_up", "degraded"}
        While warming up, or while the target is lost, the forecast and its band are NaN.
    status_reason_ : str
        Empty if the status is "ok".
    has_forecast_ : bool
    channels_ : list of str
        The channels that the model reads, target first.
    feed_ : SensorFeed
    tracker_ : Tracker

    Examples
    --------
    >>> from compendium import Voyage
    >>> log = Voyage(rate_hz=1).simulate(300)
    >>> forecaster = MotionForecaster("roll", horizon=3).fit(log)
    >>> forecaster.update({"roll": forecaster.forecast()["forecast"][0]})["horizon_s"].tolist()
    [1.0, 2.0, 3.0]
    >>> forecaster.status_
    'degraded'
    """

    def __init__(
        self,
        channel: str = "roll",
        horizon: float = 10,
        coverage: float = 0.9,
        adaptive: bool = True,
    ) -> None:
        self.channel = channel
        self.horizon = horizon
        self.coverage = coverage
        self.adaptive = adaptive
        self._check_parameters()

    def fit(self, log: Log | pd.DataFrame | pd.Series) -> Self:
        """Learn from a log, or from a table or series with times that `read_log` accepts."""
        vars(self).pop("status_", None)
        self._check_parameters()
        log = convert_log(log, self.channel)
        count = count_steps(self.horizon, log.rate_hz)
        self.horizons_ = np.round(np.arange(1, count + 1) / log.rate_hz, 6)
        # A decimated log trails its file, so the forecast must reach that much further.
        steps = np.arange(1, count + 1 + int(np.ceil(log.lag_s * log.rate_hz)))
        self._model_horizons = np.round(steps / log.rate_hz - log.lag_s, 6)
        self.feed_ = SensorFeed(log, [self.channel])
        self._order = self.feed_.get_column_order(self.channel)
        self.channels_ = [self.feed_.channels[index] for index in self._order]
        rows = self.feed_.read_training_rows(log)
        model = LaguerreStack(self.coverage, self.adaptive).fit(rows[:, self._order], steps)
        self.tracker_ = model.tracker_
        self._advance(rows[-1:])
        return self

    def forecast(self) -> pd.DataFrame:
        """Return the table `horizon_s, forecast, low, high`, counted from the newest sample."""
        check_fitted(self, "status_")
        return pd.DataFrame(self._latest, columns=_COLUMNS, copy=True)

    def update(self, sample: Sample, time: Time | None = None) -> pd.DataFrame:
        """Take the next sample, learn from it, and forecast from it.

        Parameters
        ----------
        sample : mapping, Series or sequence
            By channel name or in the log's order, in the log's units. An absent channel, None or
            NaN is a gap in that channel. `heading`, in degrees, can replace `yaw_rate`.
        time : float or datetime, optional
            Seconds on the log's clock, from which skipped samples are detected. A first time on
            another clock counts as a long gap. By default, one sample period has passed.

        Returns
        -------
        DataFrame
            As from `forecast`.
        """
        check_fitted(self, "status_")
        self._advance(self.feed_.read_sample(sample, time))
        return self.forecast()

    def _check_parameters(self) -> None:
        check_number(format_option("horizon"), self.horizon, 0)
        check_number(format_option("coverage"), self.coverage, 0, 1)

    def _advance(self, rows: Floats) -> None:
        result = self.tracker_.advance(rows[:, self._order], np.array([len(rows) - 1]))
        self.has_forecast_ = is_ready = bool(result.is_ready[0])
        self._latest = np.full((len(self.horizons_), 4), np.nan)
        self._latest[:, 0] = self.horizons_
        for column, values in enumerate(result[:3] if is_ready else (), 1):
            self._latest[:, column] = np.interp(self.horizons_, self._model_horizons, values[0])
        self.status_, self.status_reason_ = self.feed_.get_status(
            self.channel, self.tracker_, is_ready
        )

    def _reset_after_load(self) -> None:
        self._advance(self.feed_.restart())


def count_steps(seconds: float, rate_hz: float) -> int:
    """Round a positive time to whole samples, and refuse more than `MAX_STEPS`."""
    if (count := max(1, round(min(seconds * rate_hz, MAX_STEPS + 1)))) > MAX_STEPS:
        raise InputError(f"{seconds:g} s is more than {MAX_STEPS} samples ahead")
    return count
