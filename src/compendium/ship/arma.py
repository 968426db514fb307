"""The ARMA baseline: a(B) (x(t) − mean) = b(B) e(t), where B delays by one sample."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, signal
from sklearn.base import BaseEstimator

from compendium.arrays import Floats
from compendium.ship.forecaster import build_delay_vectors
from compendium.ship.inputs import (
    check_sample_count,
    convert_fit_inputs,
    convert_predict_inputs,
    find_varying_channels,
)
from compendium.validation import check_integer

_ORDERS = (1, 2, 4, 6, 8, 12, 16)
_SAMPLES_PER_ORDER, _MAX_EVALUATIONS = 20, 30


class ARMA(BaseEstimator):
    """An ARMA(p, p) model of the target, forecast by its steady-state Kalman predictor.

    The Hannan–Rissanen regression starts the coefficients, and conditional least squares refines
    them. Other channels are ignored.

    Parameters
    ----------
    order : int, optional
        p. By default, Akaike's criterion selects it from 1 to 16.

    Attributes
    ----------
    order_ : int
    ar_, ma_ : ndarray of shape (order_ + 1,)
        The polynomials a and b, each starting with 1.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=5000)
    >>> model = ARMA(order=1).fit(signal.lfilter([1, 0.5], [1, -0.8], noise), steps=1)
    >>> print(model.ar_.round(1), model.ma_.round(1))
    [ 1.  -0.8] [1.  0.5]
    """

    def __init__(self, order: int | None = None) -> None:
        self.order = order

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Fit to the first channel of `series` (samples, channels), for `steps` in samples."""
        series, steps = convert_fit_inputs(self, series, steps)
        find_varying_channels(series[:, :1])
        if self.order is None:
            orders = [p for p in _ORDERS if p == 1 or p * _SAMPLES_PER_ORDER <= len(series)]
        else:
            orders = [check_integer("order", self.order, 1, 100)]
        check_sample_count(series, _SAMPLES_PER_ORDER * orders[-1], f"order={orders[-1]}")
        self.mean_ = series[:, 0].mean()
        x = (series[:, 0] - self.mean_) / series[:, 0].std()
        # Every order is scored on the same rows, after the filter's initial transient.
        first_row = 4 * orders[-1]
        innovations = _estimate_innovations(x, first_row)
        fits = [_fit_polynomials(x, innovations, order, first_row) for order in orders]
        criteria = [
            (len(x) - first_row) * np.log(loss + 1e-300) + 4 * (len(ar) - 1) for loss, ar, _ in fits
        ]
        _, self.ar_, self.ma_ = fits[int(np.argmin(criteria))]
        self.order_, self.steps_ = len(self.ar_) - 1, steps
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps)."""
        series, origins = convert_predict_inputs(self, series, origins)
        x, columns = series[:, 0] - self.mean_, []
        for step in self.steps_:
            # Long division gives b = a f + Bʰ g, and the h-step predictor is g / b.
            remainder = signal.deconvolve(np.append(self.ma_, np.zeros(step - 1)), self.ar_)[1]
            columns.append(signal.lfilter(remainder[step:], self.ma_, x)[origins])
        return np.column_stack(columns) + self.mean_


def _build_lags(x: Floats, order: int) -> Floats:
    """Build the columns x(t − 1) to x(t − order), with zeros before the first sample."""
    return build_delay_vectors(np.append(0.0, x), np.arange(len(x)), order)[:, ::-1]


def _estimate_innovations(x: Floats, order: int) -> Floats:
    lags = _build_lags(x, order)
    return x - lags @ np.linalg.lstsq(lags[order:], x[order:])[0]


def _fit_polynomials(
    x: Floats, innovations: Floats, order: int, first_row: int
) -> tuple[float, Floats, Floats]:
    """Return half the sum of squared innovations from `first_row`, and the polynomials a and b."""

    def split_polynomials(coefficients: Floats) -> tuple[Floats, Floats]:
        return np.append(1, coefficients[:order]), np.append(1, coefficients[order:])

    def compute_residuals(coefficients: Floats) -> Floats:
        ar, ma = split_polynomials(coefficients)
        if np.abs(np.roots(ma)).max(initial=0) >= 1:  # The solver then shortens its step.
            return np.full(len(x) - first_row, np.inf)
        return signal.lfilter(ar, ma, x)[first_row:]

    def compute_jacobian(coefficients: Floats) -> Floats:
        ar, ma = split_polynomials(coefficients)
        filtered = signal.lfilter([1], ma, [x, -signal.lfilter(ar, ma, x)])
        return np.hstack([_build_lags(row, order) for row in filtered])[first_row:]

    regressors = np.hstack([-_build_lags(x, order), _build_lags(innovations, order)])
    start = np.linalg.lstsq(regressors[first_row + order :], x[first_row + order :])[0]
    radius = np.abs(np.roots(split_polynomials(start)[1])).max(initial=0)
    start[order:] *= (0.98 / max(radius, 0.98)) ** np.arange(1, order + 1)
    fit = optimize.least_squares(
        compute_residuals, start, compute_jacobian, ftol=1e-5, max_nfev=_MAX_EVALUATIONS
    )
    return fit.cost, *split_polynomials(fit.x)
