"""The sums from which an autoregression is solved, without building its matrix of lags."""

import numpy as np

from compendium.arrays import Floats


def compute_lag_products(series: Floats, lags: int) -> Floats:
    """Compute centred sums of products of x(t), x(t − 1), …, x(t − lags), over t ≥ lags.

    Rows and columns run over the channels within each lag. Neighbouring lags' sums differ by one
    term at each end, so the cost is one correlation per pair of channels.
    """
    sample_count, channels = series.shape
    x = series - series.mean(axis=0)
    products = np.empty((lags + 1, channels, lags + 1, channels))
    for a in range(channels):
        for b in range(channels):
            products[0, a, :, b] = np.correlate(x[:, b], x[lags:, a], "valid")[::-1]
    products[:, :, 0] = products[0].transpose(1, 2, 0)
    first, last = x[:lags][::-1], x[sample_count - lags :][::-1]
    for lag in range(lags):
        ends = np.multiply.outer(first[lag], first) - np.multiply.outer(last[lag], last)
        products[lag + 1, :, 1:] = products[lag, :, :-1] + ends
    sums = compute_lag_means(x, lags).ravel()
    return products.reshape(len(sums), -1) - (sample_count - lags) * np.outer(sums, sums)


def compute_lag_means(series: Floats, lags: int) -> Floats:
    """Compute the mean of x(t − lag) over t ≥ lags, as (lags + 1, channels)."""
    totals = np.cumsum(np.pad(series, ((1, 0), (0, 0))), axis=0)
    return (totals[::-1][: lags + 1] - totals[: lags + 1][::-1]) / (len(series) - lags)
