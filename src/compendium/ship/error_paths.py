"""Sample paths of the future motion: the forecast plus errors that were really made."""

import numpy as np

from compendium.arrays import Floats, Ints

_CAPACITY = 250
_PATHS_PER_PERIOD = 2
_MAX_MISSING_FRACTION = 0.1


class ErrorPaths:
    """The most recent out-of-sample error paths, in units of the error that was expected.

    A path holds every channel and horizon from one origin, which preserves their correlations.

    Parameters
    ----------
    channel_count, step_count : int
        The horizons are 1 to `step_count` samples.
    period : float
        In samples.
    """

    def __init__(self, channel_count: int, step_count: int, period: float) -> None:
        # A long horizon gets a longer stride, so that the paths span several horizons.
        self.stride = max(1, round(period / _PATHS_PER_PERIOD), step_count // 25)
        self._errors = np.zeros((channel_count, _CAPACITY, step_count))
        self.path_count = self._sample_count = 0
        self._recent = np.full((step_count, channel_count), np.nan)
        self._pending: list[tuple[int, Floats, Floats]] = []

    def select_origins(self, row_count: int) -> Ints:
        """Select the rows, of the next `row_count`, whose forecasts `add_forecast` should get."""
        return np.arange(-self._sample_count % self.stride, row_count, self.stride)

    def add_forecast(self, forecast: Floats, scale: Floats) -> None:
        """Store the forecast and expected error, each (channels, steps), from the newest row."""
        self._pending.append((self._sample_count, forecast.copy(), scale.copy()))

    def add_rows(self, rows: Floats) -> None:
        """Take the next `rows` (sample_count, channels), and complete the paths that they end."""
        step_count, history = len(self._recent), np.concatenate([self._recent, rows])
        first = self._sample_count - step_count
        self._sample_count += len(rows)
        self._recent = history[-step_count:]
        while self._pending and self._pending[0][0] + step_count <= self._sample_count:
            start, forecast, scale = self._pending.pop(0)
            errors = (history[start - first :][:step_count].T - forecast) / scale
            if np.isnan(errors).mean(axis=1).max() <= _MAX_MISSING_FRACTION:
                self._errors[:, self.path_count % _CAPACITY] = np.nan_to_num(errors)
                self.path_count += 1

    def discard_pending(self) -> None:
        """Discard the forecasts whose outcome will not be seen."""
        self._pending = []

    def build_paths(self, forecast: Floats, scale: Floats) -> Floats:
        """Build (channels, paths, 1 + steps): the newest row, then the forecast ± each error."""
        count, step_count = min(self.path_count, _CAPACITY), len(self._recent)
        # Few independent paths understate the tails.
        inflation = 1 + 1 / max(count * min(self.stride / step_count, 1), 1)
        errors = self._errors[:, :count] * (inflation * scale[:, None])
        paths = np.empty((len(forecast), 2 * count, 1 + step_count))
        paths[:, :, 0] = self._recent[-1, :, None]
        np.add(forecast[:, None], errors, out=paths[:, :count, 1:])
        np.subtract(forecast[:, None], errors, out=paths[:, count:, 1:])
        return paths
