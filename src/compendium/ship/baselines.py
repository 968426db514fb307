"""Autoregression by least squares: x(t) = c + A₁ x(t − 1) + … + Aₚ x(t − p) + noise."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg
from sklearn.base import BaseEstimator

from compendium.arrays import Floats, Ints, factor_cholesky
from compendium.ship.forecaster import MAX_LAGS, build_delay_vectors
from compendium.ship.inputs import (
    check_sample_count,
    convert_fit_inputs,
    convert_predict_inputs,
    find_varying_channels,
)
from compendium.ship.lags import compute_lag_means, compute_lag_products
from compendium.validation import check_integer

MAX_REGRESSORS = 6000
"""The limit on order × channels. Their Gram matrix is held in memory."""
_JITTER = 1e-13


class VectorAR(BaseEstimator):
    """A vector autoregression of all channels, iterated to each horizon to forecast the first.

    Channels that are constant in training are ignored.

    Parameters
    ----------
    order : int, optional
        By default, Akaike's information criterion (AIC) selects it.
    max_order : int
        The highest order that AIC compares. It is lowered to leave four samples per regressor,
        and to at most 6000 regressors.

    Attributes
    ----------
    order_ : int
    coef_ : ndarray of shape (order_ × channel_count, channel_count)
        The transposes of A₁ … Aₚ, stacked.
    intercept_ : ndarray of shape (channel_count,)

    Examples
    --------
    The first channel repeats the second, one sample later:

    >>> noise = np.random.default_rng(0).normal(size=201)
    >>> series = np.column_stack([noise[:-1], noise[1:]])
    >>> forecast = VectorAR(order=1).fit(series, 1).predict(series, 199)
    >>> bool(np.isclose(forecast[0, 0], noise[-1]))
    True
    """

    def __init__(self, order: int | None = None, max_order: int = 60) -> None:
        self.order = order
        self.max_order = max_order

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Fit to `series` (samples, channels), target first, for horizons `steps` in samples."""
        series, steps = convert_fit_inputs(self, series, steps)
        self.channel_indices_ = self._select_channels(series)
        x = series[:, self.channel_indices_]
        width = x.shape[1]
        self.order_ = self._select_order(x)
        products = compute_lag_products(x, self.order_)
        means = compute_lag_means(x, self.order_).ravel()
        factor = factor_cholesky(products[width:, width:], _JITTER)
        self.coef_ = linalg.cho_solve((factor, True), products[width:, :width])
        self.intercept_ = means[:width] - means[width:] @ self.coef_

        # Iterating the model is itself linear in the past, so each horizon is one filter.
        weights, constant = self.coef_[:, 0], self.intercept_[0]
        self.weights_ = np.empty((self.order_, width, len(steps)))
        self.constants_ = np.empty(len(steps))
        for step in range(1, max(steps) + 1):
            self.weights_[..., steps == step] = weights.reshape(-1, width, 1)
            self.constants_[steps == step] = constant
            constant = constant + weights[:width] @ self.intercept_
            weights = self.coef_ @ weights[:width] + np.append(weights[width:], np.zeros(width))
        self.steps_ = steps
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps)."""
        series, origins = convert_predict_inputs(self, series, origins)
        x = series[:, self.channel_indices_]
        return apply_filters(self.weights_, x, origins) + self.constants_

    def _select_channels(self, series: Floats) -> Ints:
        return find_varying_channels(series)

    def _select_order(self, x: Floats) -> int:
        sample_count, width = x.shape
        if self.order is not None:
            order = check_integer("order", self.order, 1, MAX_REGRESSORS // width)
            check_sample_count(x, order * (width + 1) + 2, f"order={order}")
            return order
        check_sample_count(x, 4 * width, "selecting the order")
        max_order = check_integer("max_order", self.max_order, 1, MAX_LAGS)
        max_order = min(max_order, max(1, min(sample_count // 4, MAX_REGRESSORS) // width))

        # All orders are compared on the same rows, so one factorisation gives every residual.
        products = compute_lag_products(x, max_order)
        factor = factor_cholesky(products[width:, width:], _JITTER)
        scale = np.sqrt(np.diag(products)[:width] + 1e-300)
        explained = linalg.solve_triangular(factor, products[width:, :width], lower=True) / scale
        by_lag = explained.reshape(max_order, width, width)
        total = products[:width, :width] / np.outer(scale, scale)
        residuals = total - np.cumsum(by_lag.swapaxes(1, 2) @ by_lag, axis=0)
        log_determinants = np.log(np.linalg.eigvalsh(residuals).clip(1e-12)).sum(axis=1)
        penalties = 2 * width**2 * np.arange(1, max_order + 1)
        return int(np.argmin((sample_count - max_order) * log_determinants + penalties)) + 1


class AR(VectorAR):
    """The target's own autoregression, iterated to each horizon. Other channels are ignored.

    Parameters
    ----------
    order : int, optional
        By default, Akaike's information criterion (AIC) selects it.
    max_order : int
        The highest order that AIC compares, lowered to a quarter of the samples if necessary.

    Attributes
    ----------
    order_ : int
    coef_ : ndarray of shape (order_, 1)
    intercept_ : ndarray of shape (1,)

    Examples
    --------
    >>> x = np.sin(0.5 * np.arange(100))
    >>> forecast = AR(order=2).fit(x[:80], steps=[1, 10]).predict(x, origins=79)
    >>> np.allclose(forecast, x[[80, 89]])
    True
    """

    def _select_channels(self, series: Floats) -> Ints:
        return find_varying_channels(series[:, :1])


def apply_filters(weights: Floats, series: Floats, origins: Ints) -> Floats:
    """Compute Σ weights[lag, channel, output] × series[origin − lag, channel] for each origin."""
    lags = len(weights)
    matrix = weights[::-1].transpose(1, 0, 2).reshape(-1, weights.shape[2])
    blocks = np.split(origins, range(256, len(origins), 256))  # Small enough to stay in cache.
    return np.concatenate([build_delay_vectors(series, block, lags) @ matrix for block in blocks])


def scan_ar_orders(x: Floats, max_order: int) -> Floats:
    """Compute the in-sample one-step mean absolute error of each order, as the pitch paper does.

    Parameters
    ----------
    x : ndarray of shape (sample_count,)
        The training part.
    max_order : int

    Returns
    -------
    ndarray of shape (max_order,)
        For orders 1 to `max_order`, on the same rows, in the unit of `x`.
    """
    origins = np.arange(max_order - 1, len(x) - 1)
    models = [AR(order).fit(x, 1) for order in range(1, max_order + 1)]
    return np.array([np.abs(m.predict(x, origins)[:, 0] - x[origins + 1]).mean() for m in models])
