"""A log and the live samples after it, as checked rows on one time grid, with NaN for gaps."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from compendium.arrays import Floats, Ints
from compendium.errors import InputError
from compendium.logs import Log
from compendium.logs.names import MOTION_CHANNELS
from compendium.logs.sensor_check import FAULT_NAMES, MISSING, REPEATED, VALID, SensorCheck
from compendium.ship.channels import select_channels
from compendium.ship.ensemble.stack import MAX_SAMPLES, MIN_SAMPLES
from compendium.ship.ensemble.tracker import Tracker
from compendium.validation import check_number

Sample: TypeAlias = Mapping[str, float | None] | pd.Series | Sequence[float]
Time: TypeAlias = float | datetime | np.datetime64

_MAX_GAP_S = 60.0
"""A longer gap is represented by this much: it only has to restart the filters."""
_MAX_STD_RATIO = 3.0
"""An earlier segment is not learnt from if the target's size differs from the newest by more."""
_CLOCK_GAIN = 0.1


class SensorFeed:
    """Turns a log, then each new sample, into rows for a `Tracker`.

    Parameters
    ----------
    log : Log
    targets : sequence of str
        The channels to forecast.

    Attributes
    ----------
    channels : list of str
        The columns of the rows: the log's channels that vary.
    time_s : float
        The time of the newest row, on the log's clock or on that of `time`.
    training_span_s : tuple of float
        The times of the first and last rows that `read_training_rows` returned.
    """

    def __init__(self, log: Log, targets: Sequence[str]) -> None:
        recent = log.table.iloc[-MAX_SAMPLES:]
        for target in targets:
            select_channels(recent, target, log.name)
        self.columns, self.targets, self.rate_hz = list(log.table), list(targets), log.rate_hz
        self.channels = [name for name in self.columns if np.ptp(recent[name].to_numpy()) > 0]
        self._max_gap = round(max(_MAX_GAP_S * log.rate_hz, 60))
        self._previous_time: float | None = None
        self._previous_heading = np.nan

    def read_training_rows(self, log: Log) -> Floats:
        """Check the end of `log`, and return it from the last change of regime at a long gap."""
        readings = log.get_readings()[self.channels].iloc[-MAX_SAMPLES:]
        target = readings[self.targets[0]].dropna()
        gaps = np.flatnonzero(np.diff(target.index) > max(4 / self.rate_hz, 3.0)) + 1
        segments = [
            rows for rows in np.split(np.arange(len(target)), gaps) if len(rows) >= MIN_SAMPLES
        ]
        stds = np.log([target.iloc[rows].std() + 1e-30 for rows in segments])
        if (is_different := np.abs(stds - stds[-1:]) > np.log(_MAX_STD_RATIO)).any():
            readings = readings.loc[
                target.index[segments[np.flatnonzero(is_different)[-1] + 1][0]] :
            ]
        steps = np.clip(np.rint(np.diff(readings.index) * self.rate_hz), 1, self._max_gap)
        indices = np.append(0, np.cumsum(steps)).astype(int)
        indices, readings = indices[(kept := indices > indices[-1] - MAX_SAMPLES)], readings[kept]
        rows = np.full((indices[-1] - indices[0] + 1, len(self.channels)), np.nan)
        rows[indices - indices[0]] = readings.to_numpy()
        self._check = SensorCheck(self.channels, self.rate_hz, rows)
        self.training_span_s = (float(readings.index[0]), float(readings.index[-1]))
        self.time_s = self.training_span_s[1]
        rows = self.check_rows(rows)
        # The reader has replaced the values that it rejected, so only it knows why.
        self._faults_at_end = log.get_final_faults()
        return rows

    def read_sample(self, sample: Sample, time: Time | None) -> Floats:
        """Return the rows for one sample: one of NaN for each skipped time, then its own."""
        values, heading = self._convert_sample(sample)
        count = self._advance_clock(time)
        if "yaw_rate" in self.channels and np.isnan(values[i := self.channels.index("yaw_rate")]):
            values[i] = (
                ((heading - self._previous_heading + 180) % 360 - 180) * self.rate_hz / count
            )
        self._previous_heading = heading
        rows = np.full((min(count, self._max_gap), len(values)), np.nan)
        rows[-1] = values
        return self.check_rows(rows)

    def check_rows(self, rows: Floats) -> Floats:
        """Return `rows` (sample_count, channel_count) with NaN for each rejected value."""
        self.codes = self._check.classify_samples(rows)
        self._faults_at_end = {}
        return np.where(self.codes > REPEATED, np.nan, rows)

    def restart(self) -> Floats:
        """Return the rows of a long gap, after which `time` may be on a new clock."""
        rows = self.check_rows(np.full((self._max_gap, len(self.channels)), np.nan))
        self.codes[:] = VALID  # No sensor is known to be faulty.
        self._previous_time, self._previous_heading = None, np.nan
        return rows

    def get_fault(self, channel: str) -> str:
        """Get the reason why the newest value of `channel` is rejected or suspect."""
        code = self.codes[-1, self.channels.index(channel)]
        return self._faults_at_end.get(channel) or FAULT_NAMES[code]

    def get_column_order(self, target: str) -> Ints:
        """Get the indices of `channels` that put `target` first."""
        return np.argsort([name != target for name in self.channels], kind="stable")

    def get_status(self, target: str, tracker: Tracker, is_ready: bool) -> tuple[str, str]:
        """Get "ok", "warming_up" or "degraded" for the newest row, and the reason."""
        reasons, order = [], self.get_column_order(target)
        for position, index in enumerate(order):
            name, code = self.channels[index], self.codes[-1, index]
            fault = self.get_fault(name) if code else ""
            if code >= MISSING and not tracker.ages[position]:
                if not position:
                    return "degraded", f"{name} is lost ({fault}), so there is no forecast"
                reasons.append(f"{name} is lost ({fault}), so the other channels are used")
            elif code >= MISSING:
                reasons.append(f"the newest {name} is unusable ({fault}), and is imputed")
            elif not tracker.is_active[position]:
                reasons.append(f"{name} is not used again until its filters have settled")
        if not is_ready:
            remaining_s = max(tracker.warm_up_count - tracker.ages[0], 1) / self.rate_hz
            return "warming_up", f"{target} needs another {remaining_s:.3g} s of samples"
        return "degraded" if reasons else "ok", "; ".join(reasons)

    def _convert_sample(self, sample: Any) -> tuple[Floats, float]:
        """Return the value of each of `channels`, and the heading in degrees."""
        if isinstance(sample, pd.Series):
            sample = sample.to_dict()
        elif not isinstance(sample, Mapping):
            motions = [name for name in self.columns if name in MOTION_CHANNELS]
            length = len(sample) if np.ndim(np.asarray(sample, object)) == 1 else None
            if length not in (len(self.columns), len(motions)):
                raise InputError(
                    f"sample must map channels to numbers, or list {', '.join(self.columns)}; "
                    f"got {sample!r}"
                )
            sample = dict(
                zip(self.columns if length > len(motions) else motions, sample, strict=True)
            )
        if sample and sample.keys().isdisjoint([*self.columns, "heading"]):
            raise InputError(
                f"sample has none of the channels {', '.join(self.columns)}; got {list(sample)}"
            )
        values = np.empty(len(self.channels) + 1)
        for index, name in enumerate([*self.channels, "heading"]):
            value = sample.get(name)
            try:
                values[index] = np.nan if value is None or value is pd.NA else float(value)
            except (TypeError, ValueError):
                raise InputError(f"sample[{name!r}] must be a number; got {value!r}") from None
        return values[:-1], float(values[-1]) if abs(values[-1]) <= 360 else np.nan

    def _advance_clock(self, time: Time | None) -> int:
        """Return the number of sample periods since the previous row."""
        if time is None:
            self.time_s += 1 / self.rate_hz
            return 1
        if isinstance(time, datetime | np.datetime64):
            time = np.nan if pd.isna(time) else pd.Timestamp(time).timestamp()
        seconds, previous = check_number("time", time), self._previous_time
        periods = (seconds - self.time_s) * self.rate_hz
        if previous is not None and (seconds <= previous or periods < -2):
            raise InputError(
                f"time must advance by about {1 / self.rate_hz:g} s per sample, the log's rate; "
                f"got {seconds:.3f} after {previous:.3f}"
            )
        self._previous_time = seconds
        if periods >= self._max_gap or (previous is None and periods <= 0):
            self.time_s = seconds
            return self._max_gap
        # The grid follows the mean phase of the times, so jitter and drift make no false gaps.
        count = max(1, round(periods))
        self.time_s += (count + _CLOCK_GAIN * (periods - count)) / self.rate_hz
        return count
