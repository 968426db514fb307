"""The baseline that keeps learning: a vector autoregression refitted on sliding windows."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from compendium.arrays import Floats, Ints
from compendium.ship.baselines import VectorAR
from compendium.ship.ensemble.tracker import REFIT_PERIODS, estimate_recent_period
from compendium.ship.inputs import convert_fit_inputs, convert_predict_inputs

_WINDOW_PERIODS = (40, 160, 640)
_REFITS_PER_WINDOW = 10
_SCORE_MEMORY_BLOCKS = 8


class AdaptiveVectorAR(BaseEstimator):
    """`VectorAR`, refitted during `predict` on the last 40, 160 and 640 periods.

    A window is refitted whenever a tenth of it is new, with its order chosen again by AIC. Each
    block of four periods is forecast by the window with the lowest recent out-of-sample error.

    Parameters
    ----------
    max_order : int
        The highest order that AIC compares on the training part. Refits compare orders up to one
        and a half times the order selected there.

    Examples
    --------
    >>> t = np.arange(3000)
    >>> noise = np.random.default_rng(0).normal(0, 0.01, 3000)
    >>> x = np.sin(np.where(t < 1000, 0.5, 0.9) * t) + noise
    >>> forecast = AdaptiveVectorAR(8).fit(x[:1000], 5).predict(x, 2990)
    >>> bool(abs(forecast[0, 0] - x[2995]) < 0.05)
    True
    """

    is_sequential = True

    def __init__(self, max_order: int = 60) -> None:
        self.max_order = max_order

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Fit to `series` (samples, channels), target first, for horizons `steps` in samples."""
        series, steps = convert_fit_inputs(self, series, steps)
        period = estimate_recent_period(series[:, 0])
        self.windows_ = [round(count * period) for count in _WINDOW_PERIODS]
        self.block_length_, self.training_count_ = round(REFIT_PERIODS * period), len(series)
        self.model_ = VectorAR(max_order=self.max_order).fit(series[-self.windows_[-1] :], steps)
        block_count = min(_SCORE_MEMORY_BLOCKS, len(series) // (3 * self.block_length_))
        origins = np.arange(len(series) - 1 - block_count * self.block_length_, len(series))
        self.scores_: Floats = np.zeros(len(self.windows_))
        self.scores_ = self._run_blocks(series, origins[0], origins[-1:])[1]
        self.steps_ = steps
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps).

        Refitting starts after as many rows as the training part had.
        """
        series, origins = convert_predict_inputs(self, series, origins)
        return self._run_blocks(series, self.training_count_ - 1, origins)[0]

    def _run_blocks(self, series: Floats, first: int, origins: Ints) -> tuple[Floats, Floats]:
        """Return the forecasts at `origins`, and each window's score at the last of them."""
        steps, scores = self.model_.steps_, self.scores_.copy()
        result = self.model_.predict(series, origins)
        models, fitted_at = [self.model_] * len(scores), np.full(len(scores), -np.inf)
        max_order = min(self.max_order, self.model_.order_ * 3 // 2 + 1)
        forecasts = np.empty((len(scores), max(origins.max() + 1 - first, 0), len(steps)))
        for start in range(first, origins.max() + 1, self.block_length_):
            scored = np.arange(start - self.block_length_, start) + 1 - steps.max()
            if len(scored := scored[scored >= first]):
                errors = forecasts[:, scored - first] - series[scored[:, None] + steps, 0]
                log_mse = np.log(np.mean(errors**2, axis=1) + 1e-30).mean(axis=1)
                scores += (log_mse - scores) / _SCORE_MEMORY_BLOCKS
            rows = np.arange(start, min(start + self.block_length_, origins.max() + 1))
            offset = max(start - max_order, 0)
            for index, window in enumerate(self.windows_):
                if index and self.windows_[index - 1] > start:  # Both windows hold every row.
                    models[index] = models[index - 1]
                elif start - fitted_at[index] >= min(window, start) / _REFITS_PER_WINDOW:
                    training = series[max(start + 1 - window, 0) : start + 1]
                    models[index] = VectorAR(max_order=max_order).fit(training, steps)
                    fitted_at[index] = start
                recent = series[offset : rows[-1] + 1]
                forecasts[index, rows - first] = models[index].predict(recent, rows - offset)
            is_inside = (origins >= start) & (origins <= rows[-1])
            best = len(scores) - 1 - scores[::-1].argmin()  # A tie goes to the longest.
            result[is_inside] = forecasts[best, origins[is_inside] - first]
        return result, scores
