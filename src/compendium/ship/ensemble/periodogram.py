"""A cross-periodogram in which a high peak does not leak over a low noise floor."""

import numpy as np
from numpy import fft

from compendium.arrays import Floats, Ints
from compendium.ship.lags import compute_lag_products


class Periodogram:
    """The series is whitened by a vector autoregression, transformed, and coloured again.

    Tapering would stop the leak too, but it wastes the record's ends, and the sides of any gap.
    """

    def __init__(self, series: Floats, order: int) -> None:
        samples, channels = series.shape
        self.frequencies = fft.rfftfreq(samples)[1:-1]
        """In cycles a sample."""
        products = compute_lag_products(series, order) / samples
        products.flat[:: len(products) + 1] += 1e-9
        taps = np.linalg.solve(products, np.eye(len(products), channels))
        whiten = fft.rfft(taps.reshape(-1, channels, channels).T.copy(), samples)
        self._colour = np.linalg.inv(whiten[..., 1:-1].T).T.copy()
        self._white = fft.irfft((whiten * fft.rfft(series.T.copy())).sum(axis=1), samples)
        self._usable = np.arange(samples) >= order  # Earlier rows wrap round to the record's end.
        self._white -= self._white[:, order:].mean(axis=1, keepdims=True)

    def compute_values(self, excluded_rows: Ints | None = None) -> np.ndarray:
        """Compute (channels, channels, frequencies) without the innovations in `excluded_rows`."""
        used = self._usable.copy()
        if excluded_rows is not None:
            used[excluded_rows] = False
        innovations = fft.rfft(self._white * (used / np.sqrt(used.sum())))[:, 1:-1]
        transform = (self._colour * innovations).sum(axis=1)
        return transform[:, None] * transform.conj()
