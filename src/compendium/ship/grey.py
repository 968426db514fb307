"""Grey accumulation around a regressor: sum the series, predict the next sum, difference back."""

from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from compendium.arrays import Floats, Ints
from compendium.errors import InputError
from compendium.ship.forecaster import MAX_LAGS, build_delay_vectors
from compendium.ship.inputs import check_sample_count, convert_fit_inputs, convert_predict_inputs
from compendium.validation import check_integer

Reading = Literal["window", "whole_differenced", "whole_measured"]
READINGS: tuple[Reading, ...] = get_args(Reading)


def apply_ago(x: Floats) -> Floats:
    """Apply the accumulated generating operation, a cumulative sum, along the last axis."""
    return np.cumsum(x, axis=-1)


def apply_iago(sums: Floats) -> Floats:
    """Apply the inverse of `apply_ago`."""
    return np.diff(sums, axis=-1, prepend=0)


class Grey(BaseEstimator):
    """The pitch paper's one-step forecaster (its section 2.3), on the first channel alone.

    The training mean is removed first, or a ship's trim would turn the running sum into a ramp.

    Parameters
    ----------
    regressor : scikit-learn regressor
        Maps the last `lags` sums to the next.
    lags : int
    reading : {"window", "whole_differenced", "whole_measured"}
        With `window`, the sums restart with each window of lags. The others use one running sum,
        and subtract the last predicted or the last measured sum.

    Attributes
    ----------
    regressor_ : scikit-learn regressor

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> x = np.sin(0.7 * np.arange(100))
    >>> model = Grey(LinearRegression(), lags=3, reading="window").fit(x[:80], steps=1)
    >>> np.allclose(model.predict(x, origins=90), x[91])
    True
    """

    def __init__(self, regressor: Any, lags: int, reading: Reading = "window") -> None:
        self.regressor = regressor
        self.lags = lags
        self.reading = reading

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Fit to the first channel of `series` (samples, channels). `steps` must be 1."""
        series, steps = convert_fit_inputs(self, series, steps)
        if steps.tolist() != [1]:
            raise InputError(f"steps must be [1] for the grey model; got {steps.tolist()}")
        if self.reading not in READINGS:
            raise InputError(f"reading must be one of {READINGS}; got {self.reading!r}")
        lags = check_integer("lags", self.lags, 1, MAX_LAGS)
        check_sample_count(series, lags + 2, f"lags={lags}")
        self.mean_ = series[:, 0].mean()
        x, origins = series[:, 0] - self.mean_, np.arange(lags - 1, len(series) - 1)
        sums = self._build_sums(x, origins)
        self.regressor_ = clone(self.regressor).fit(sums, sums[:, -1] + x[origins + 1])
        self.steps_ = steps
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, 1)."""
        series, origins = convert_predict_inputs(self, series, origins)
        x = series[:, 0] - self.mean_
        sums = self._build_sums(x, origins)
        previous = sums[:, -1]
        if self.reading == "whole_differenced":
            previous = self.regressor_.predict(self._build_sums(x, origins - 1))
        pairs = np.column_stack([previous, self.regressor_.predict(sums)])
        return apply_iago(pairs)[:, 1:] + self.mean_

    def _build_sums(self, x: Floats, origins: Ints) -> Floats:
        if self.reading == "window":
            return apply_ago(build_delay_vectors(x, origins, self.lags))
        return build_delay_vectors(apply_ago(x), origins, self.lags)
