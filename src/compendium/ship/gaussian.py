"""The best forecast of a stationary Gaussian process, given its covariance function.

x̂(t + h) = cov(x(t + h), past) cov(past)⁻¹ past
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, signal
from sklearn.base import BaseEstimator

from compendium.arrays import Floats, Ints
from compendium.errors import InputError
from compendium.ship.baselines import apply_filters
from compendium.ship.embedding import compute_autocorrelation
from compendium.ship.forecaster import MAX_LAGS
from compendium.ship.inputs import check_sample_count, convert_fit_inputs, convert_predict_inputs
from compendium.validation import check_integer


class KnownCovariance(BaseEstimator):
    """The minimum-error forecaster of a zero-mean process. It learns nothing from the data.

    Parameters
    ----------
    covariance : ndarray of shape (lags + max(steps), channel_count, channel_count)
        `covariance[lag]` is E[x(t + lag) x(t)ᵀ]. Further lags are ignored.
    lags : int
        The number of past samples of each channel that a forecast uses.
    """

    def __init__(self, covariance: Floats, lags: int) -> None:
        self.covariance = covariance
        self.lags = lags

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Solve for the horizons `steps`, in samples. Only the shape of `series` is used."""
        series, steps = convert_fit_inputs(self, series, steps)
        channel_count = series.shape[1]
        lags = np.arange(check_integer("lags", self.lags, 1, MAX_LAGS))
        expected = (self.lags + int(max(steps)), channel_count, channel_count)
        if (shape := self.covariance[: expected[0]].shape) != expected:
            raise InputError(f"covariance must have shape {expected}; got {shape}")
        positive_lags = self.covariance[: self.lags]
        two_sided = np.concatenate([positive_lags[:0:-1].transpose(0, 2, 1), positive_lags])
        past = two_sided[lags - lags[:, None] + self.lags - 1].transpose(0, 2, 1, 3)
        past = past.reshape(self.lags * channel_count, -1)
        # For a sensor with no noise. In place, because the matrix can take 100 MB.
        past[np.diag_indices_from(past)] *= 1 + 1e-11
        cross = self.covariance[lags[:, None] + steps, 0].transpose(0, 2, 1)
        factor = linalg.cho_factor(past.T, overwrite_a=True, check_finite=False)
        weights = linalg.cho_solve(factor, cross.reshape(len(past), -1), check_finite=False)
        self.weights_ = weights.reshape(self.lags, channel_count, -1)
        self.steps_ = steps
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps)."""
        series, origins = convert_predict_inputs(self, series, origins)
        return apply_filters(self.weights_, series, origins)


class Autocorrelation(BaseEstimator):
    """The same predictor, from the target's estimated autocorrelation.

    The record's ends are tapered first. The number of lags and the tapered fraction are selected
    on the last quarter of the training part.

    Parameters
    ----------
    max_lags : int
        The largest number of past samples to try.
    """

    def __init__(self, max_lags: int = 60) -> None:
        self.max_lags = max_lags

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Fit to the first channel of `series`, for the horizons `steps` in samples."""
        series, steps = convert_fit_inputs(self, series, steps)
        check_sample_count(series, max(8, 4 * max(steps) - 3), f"validating {max(steps)} steps")
        x, split = series[:, :1], len(series) * 3 // 4
        origins = np.arange(split - 1, len(x) - max(steps))
        truth = x[origins[:, None] + steps, 0]

        def compute_loss(candidate: tuple[int, float]) -> float:
            self._solve(x[:split], steps, *candidate)
            return np.log(np.mean((self._apply(x, origins) - truth) ** 2, axis=0)).sum()

        max_lags = min(check_integer("max_lags", self.max_lags, 1, MAX_LAGS), split // 4)
        grid = [(max(1, max_lags // k), taper) for k in (1, 2, 4, 8) for taper in (0.1, 0.3, 0.6)]
        self._solve(x, steps, *min(grid, key=compute_loss))
        self.steps_ = steps
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps)."""
        return self._apply(*convert_predict_inputs(self, series, origins))

    def _apply(self, series: Floats, origins: Ints) -> Floats:
        return self.predictor_.predict(series[:, :1] - self.mean_, origins) + self.mean_

    def _solve(self, x: Floats, steps: Ints, lags: int, taper: float) -> None:
        self.mean_, lag_count = x.mean(), lags + max(steps)
        # A record's abrupt ends would leak the spectral peak over the noise floor.
        tapered = (x[:, 0] - self.mean_) * signal.windows.tukey(len(x), taper)
        covariance = np.pad(compute_autocorrelation(tapered), (0, lag_count))[:lag_count]
        self.predictor_ = KnownCovariance(covariance[:, None, None], lags).fit(x, steps)
