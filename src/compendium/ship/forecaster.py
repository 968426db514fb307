"""The forecaster protocol, persistence, and the adapter for scikit-learn regressors."""

from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline

from compendium.arrays import Floats, Ints
from compendium.errors import InputError
from compendium.ship.inputs import check_sample_count, convert_fit_inputs, convert_predict_inputs
from compendium.validation import check_integer

MAX_LAGS = 10_000


class Forecaster(Protocol):
    """The interface that `Backtest` requires.

    `series` has shape (sample_count, channel_count), with the target first. The package's own
    forecasters also take a DataFrame or a 1-D series, and a single step or origin.
    """

    def fit(self, series: Floats, steps: Ints) -> Self:
        """Learn from the training part to forecast each of `steps` samples ahead."""

    def predict(self, series: Floats, origins: Ints) -> Floats:
        """Forecast from the rows up to and including each origin, as (origins, steps)."""


def build_delay_vectors(series: Floats, origins: Ints, size: int, delay: int = 1) -> Floats:
    """Build each origin's vector of past samples.

    Parameters
    ----------
    series : ndarray of shape (sample_count, channel_count) or (sample_count,)
        Rows before the first are taken to equal the first.
    origins : ndarray of shape (origin_count,)
        The index of each vector's newest sample.
    size, delay : int
        The number of samples per channel, and their spacing in samples.

    Returns
    -------
    ndarray of shape (origin_count, channel_count × size)
        Channel by channel, oldest first.
    """
    rows = np.maximum(origins[:, None] - delay * np.arange(size)[::-1], 0)
    return np.hstack([channel[rows] for channel in series.reshape(len(series), -1).T])


def add_scaling(regressor: Any, scaler: Any) -> TransformedTargetRegressor:
    """Wrap a regressor so that it sees scaled features and a scaled target.

    Parameters
    ----------
    regressor : scikit-learn regressor
        After fitting, its copy is the wrapper's `regressor_[-1]`.
    scaler : scikit-learn transformer
        Copied for the features and for the target, and fitted to the training data.
    """
    pipeline = make_pipeline(clone(scaler), regressor)
    return TransformedTargetRegressor(pipeline, transformer=clone(scaler), check_inverse=False)


class Persistence(BaseEstimator):
    """The baseline that repeats the last sample: x̂(t + h) = x(t)."""

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Record the horizons `steps`, in samples."""
        _, self.steps_ = convert_fit_inputs(self, series, steps)
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps)."""
        series, origins = convert_predict_inputs(self, series, origins)
        return np.repeat(series[origins, :1], len(self.steps_), axis=1)


class Lagged(BaseEstimator):
    """A scikit-learn regressor as a forecaster, with one copy for each horizon.

    Parameters
    ----------
    regressor : scikit-learn regressor
        Maps the past samples of every channel to the target.
    lags : int
        The number of past samples per channel.
    delay : int
        Their spacing, in samples.

    Attributes
    ----------
    regressors_ : list
        The fitted copies, in the order of `steps`.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> ramp = np.arange(20.0)
    >>> Lagged(LinearRegression(), lags=2).fit(ramp, [1, 5]).predict(ramp, 19).round(6)
    array([[20., 24.]])
    """

    def __init__(self, regressor: Any, lags: int, delay: int = 1) -> None:
        self.regressor = regressor
        self.lags = lags
        self.delay = delay

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Fit to `series` (samples, channels), target first, for horizons `steps` in samples."""
        series, steps = convert_fit_inputs(self, series, steps)
        if not hasattr(self.regressor, "predict") or isinstance(self.regressor, type):
            raise InputError(f"regressor must be a scikit-learn regressor; got {self.regressor!r}")
        lags = check_integer("lags", self.lags, 1, MAX_LAGS)
        first_origin = (lags - 1) * check_integer("delay", self.delay, 1, MAX_LAGS)
        requirement = f"lags={lags} with delay={self.delay} and {max(steps)} steps"
        check_sample_count(series, first_origin + max(steps) + 2, requirement)
        origins = np.arange(first_origin, len(series) - max(steps))
        past = build_delay_vectors(series, origins, self.lags, self.delay)
        self.regressors_ = [clone(self.regressor).fit(past, series[origins + s, 0]) for s in steps]
        self.steps_ = steps
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps)."""
        series, origins = convert_predict_inputs(self, series, origins)
        past = build_delay_vectors(series, origins, self.lags, self.delay)
        return np.column_stack([regressor.predict(past) for regressor in self.regressors_])
