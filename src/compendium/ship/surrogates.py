"""Test a series against surrogates: linearly filtered noise with its spectrum and values."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft, signal

from compendium.arrays import Floats
from compendium.caching import cache_result
from compendium.evaluation.intervals import Estimate
from compendium.ship import embedding
from compendium.ship.forecaster import build_delay_vectors
from compendium.validation import check_integer

MAX_SURROGATES = 9999
_MIN_SUBSAMPLED, _MAX_SAMPLES, _ITERATION_COUNT = 750, 1200, 50
_PREDICTION_DIMENSION, _NEIGHBOUR_COUNT = 4, 5
_BLOCK_ROWS = 16  # Surrogates that are iterated together, and fit the processor's cache.


class SurrogateTest(NamedTuple):
    """A statistic of a series and of its surrogates.

    Attributes
    ----------
    observed : float
    surrogates : ndarray of shape (surrogate_count,)
    """

    observed: float
    surrogates: Floats

    @property
    def p_value(self) -> float:
        """The one-sided rank p-value of a statistic as small as the observed one."""
        return (1 + np.count_nonzero(self.surrogates <= self.observed)) / (1 + len(self.surrogates))

    @property
    def ratio(self) -> Estimate:
        """The observed value over the surrogates' median, and over their central 95%."""
        quantiles = np.quantile(self.surrogates, [0.5, 0.975, 0.025], method="weibull")
        return Estimate(*(self.observed / quantiles).tolist())


def pool_surrogate_tests(tests: Sequence[SurrogateTest]) -> SurrogateTest:
    """Average a statistic over splits. The k-th surrogates' mean is a draw from the joint null.

    Parameters
    ----------
    tests : sequence of SurrogateTest
        With equal numbers of surrogates, drawn from different seeds.
    """
    observed, surrogates = zip(*tests, strict=True)
    return SurrogateTest(float(np.mean(observed)), np.mean(surrogates, axis=0))


class SurrogateEnsemble:
    """A series and its surrogates, with the three statistics that are compared between them.

    A difference shows that the series is not stationary filtered noise. A changing sea gives a
    small one, and low-dimensional chaos a large one.

    Parameters
    ----------
    x : array_like of shape (sample_count,)
        It is subsampled towards two samples per τ, but not below 750 samples. The first 1200 are
        used.
    count : int
        The number of surrogates.
    seed : int

    Attributes
    ----------
    stride : int
        Samples of `x` per sample of `series`.
    series : ndarray of shape (length,)
    surrogates : ndarray of shape (count, length)
    delay : int
        τ in samples of `series`.

    Examples
    --------
    >>> from compendium.simulate.chaos import simulate_henon
    >>> print(SurrogateEnsemble(simulate_henon(500), count=19).compare_prediction_error().p_value)
    0.05
    """

    def __init__(self, x: ArrayLike, count: int = 199, seed: int = 0) -> None:
        standardized = embedding.standardize_series(x)
        check_integer("the length of x", len(standardized), 100, 10**9)
        max_stride = len(standardized) // _MIN_SUBSAMPLED
        self.stride = max(1, min(embedding.select_delay(standardized) // 2, max_stride))
        self.series = _match_ends(standardized[:: self.stride][:_MAX_SAMPLES])
        self.surrogates = generate_surrogates(self.series, count, seed)
        self.delay = embedding.select_delay(self.series)

    @cache_result
    def compare_prediction_error(self) -> SurrogateTest:
        """Compare the NRMSE, 2τ ahead, of the mean future of five neighbours at d = 4."""
        return self._compare(lambda series: _compute_neighbour_error(series, self.delay))

    @cache_result
    def compare_correlation_dimension(self, dimension: int) -> SurrogateTest:
        """Compare D₂ at the embedding dimension `dimension`, or the largest that fits."""
        dimension = embedding.limit_dimension(dimension, self.delay, len(self.series))
        return self._compare(
            lambda series: embedding.estimate_correlation_dimension(series, self.delay, dimension)
        )

    @cache_result
    def compare_lyapunov_exponent(self, dimension: int, rate_hz: float) -> SurrogateTest:
        """Compare the largest Lyapunov exponent from nolds, in 1/s for `x` sampled at `rate_hz`.

        It uses all of `series`: the surrogates have the spectrum of the whole, and not of a part.
        """
        dimension = embedding.limit_dimension(dimension, self.delay, len(self.series))

        def estimate_exponent(series: Floats) -> float:
            use_nolds = series is self.series
            exponent = embedding.estimate_lyapunov_exponent(
                series, self.delay, dimension, use_nolds
            )
            return exponent * rate_hz / self.stride

        return self._compare(estimate_exponent)

    def _compare(self, statistic: Callable[[Floats], float]) -> SurrogateTest:
        return SurrogateTest(
            statistic(self.series), np.array(list(map(statistic, self.surrogates)))
        )


@cache_result
def generate_surrogates(x: Floats, count: int, seed: int) -> Floats:
    """Permute a series while keeping its spectrum (IAAFT; Schreiber and Schmitz 1996).

    Parameters
    ----------
    x : ndarray of shape (sample_count,)
    count : int
        The number of surrogates.
    seed : int

    Returns
    -------
    ndarray of shape (count, sample_count)
    """
    check_integer("count", count, 1, MAX_SURROGATES)
    amplitudes, values = np.abs(fft.rfft(x)), np.sort(x)
    surrogates = np.random.default_rng(seed).permuted(np.tile(x, (count, 1)), axis=1)
    for block in np.split(surrogates, range(_BLOCK_ROWS, count, _BLOCK_ROWS)):
        for _ in range(_ITERATION_COUNT):
            spectra = fft.rfft(block)
            spectra *= amplitudes / (np.abs(spectra) + 1e-100)
            np.put_along_axis(block, np.argsort(fft.irfft(spectra, len(x))), values, axis=1)
    return surrogates


def estimate_noise_fraction(x: ArrayLike) -> float:
    """Estimate the standard deviation of white sensor noise, as a fraction of the series'.

    Parameters
    ----------
    x : array_like of shape (sample_count,)
        Its spectrum above half the Nyquist frequency is taken to be noise.
    """
    series = embedding.standardize_series(x)
    frequencies, density = signal.welch(series, nperseg=min(256, len(series)))
    return float(np.sqrt(np.median(density[frequencies > 0.25]) / 2))


def _compute_neighbour_error(series: Floats, delay: int) -> float:
    origins = np.arange((_PREDICTION_DIMENSION - 1) * delay, len(series) - 2 * delay)
    vectors = build_delay_vectors(series, origins, _PREDICTION_DIMENSION, delay)
    future = series[origins + 2 * delay]
    rows = embedding.find_neighbours(vectors, origins, delay, _NEIGHBOUR_COUNT)
    return float(np.sqrt(np.mean((future[rows].mean(axis=1) - future) ** 2)) / series.std())


def _match_ends(series: Floats) -> Floats:
    """Trim the series so that it is nearly periodic: a jump would add noise to every surrogate."""
    offsets = np.arange(len(series) // 10)
    starts, ends = (
        np.column_stack([series[rows], series[rows + 1]]) for rows in (offsets, -2 - offsets)
    )
    mismatch = ((starts[:, None] - ends) ** 2).sum(axis=2)
    start, end = np.unravel_index(mismatch.argmin(), mismatch.shape)
    return series[start : -2 - end]
