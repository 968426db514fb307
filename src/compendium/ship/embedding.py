"""Select the delay τ and dimension d of the vectors (x(t − (d − 1)τ), …, x(t − τ), x(t)).

This is the only module that imports nolds. Its `corr_dim` has no Theiler window and counts each
point as its own neighbour, its `lyap_r` does not remove the mean, and both default to a random fit.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import signal

from compendium.arrays import Floats, Ints, subsample_evenly
from compendium.caching import cache_result
from compendium.errors import InputError
from compendium.ship import distances
from compendium.ship.forecaster import build_delay_vectors
from compendium.validation import check_integer, check_number, convert_array

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # nolds warns about its own use of deprecated interfaces.
    import nolds

AUTOCORRELATION_THRESHOLD = 1 - 1 / np.e
MAX_DIMENSION = 100
MAX_VECTORS = 1500
"""Delay vectors per correlation sum, subsampled evenly. nolds needs 9 n² bytes."""
FIT_RADIUS_COUNT = 8
_MIN_PAIRS, _MAX_PAIR_FRACTION = 200, 0.02  # The ends of the range of C(r) that D₂ is fitted to.
_OUTER_FRACTIONS = (0.05, 0.15, 0.4)  # Further values of C(r), for the local slopes only.
_MIN_VECTORS = 210  # Outside one Theiler window, so that the fitted range spans a factor of two.
_THEILER_DELAYS = 10  # About 1.5 periods of a narrow-band motion.
_CONFIRMING_DIMENSIONS = 3
_MAX_LYAPUNOV_SAMPLES = 5000


def compute_autocorrelation(x: ArrayLike) -> Floats:
    """Compute R(lag) / R(0) of the centred series.

    Parameters
    ----------
    x : array_like of shape (sample_count,)

    Returns
    -------
    ndarray of shape (sample_count,)
        The value at each lag in samples, from 0.
    """
    series = standardize_series(x)
    products = signal.correlate(series, series, method="fft")[len(series) - 1 :]
    return products / products[0]


def select_delay(x: ArrayLike) -> int:
    """Select τ, in samples: the first lag at which the autocorrelation is below 1 − 1/e.

    This is the rule of Hou et al., section 1, and the one inside `nolds.lyap_r`, which does not
    return its lag.

    Parameters
    ----------
    x : array_like of shape (sample_count,)

    Examples
    --------
    >>> select_delay(np.sin(2 * np.pi * np.arange(5000) / 100))  # acos(1 − 1/e) is 0.141 periods.
    15
    """
    return int(np.argmax(compute_autocorrelation(x) < AUTOCORRELATION_THRESHOLD))


@cache_result
def find_nolds_delay(x: ArrayLike) -> int:
    """Find the lag, in samples, that `nolds.lyap_r` picks by itself for the centred series.

    nolds does not return it, so this finds the explicit lag that gives the identical exponent.

    Parameters
    ----------
    x : array_like of shape (sample_count,)
        Memory grows with the square of its length, which is limited to 5000.
    """
    series = standardize_series(x)
    check_integer("the length of x", len(series), 100, _MAX_LYAPUNOV_SAMPLES)
    estimate = partial(nolds.lyap_r, series, emb_dim=2, min_tsep=5, trajectory_len=5, fit="poly")
    exponent, expected = estimate(lag=None), select_delay(series)
    lags = sorted(range(1, len(series) - 20), key=lambda lag: abs(lag - expected))
    return next(lag for lag in lags if estimate(lag=lag) == exponent)


@dataclass(frozen=True)
class DimensionScan:
    """The correlation sums C(r) at each embedding dimension, and the slopes fitted to them.

    Attributes
    ----------
    dimensions : ndarray of shape (dimension_count,)
        The embedding dimensions d.
    radii, sums : ndarray of shape (dimension_count, radius_count)
        r in standard deviations of the series, and C(r). D₂ uses the first `FIT_RADIUS_COUNT`.
    ceiling : float
        2 log₁₀ n for n vectors, above which D₂ is unreliable (Eckmann and Ruelle 1992).
    """

    dimensions: Ints
    radii: Floats
    sums: Floats
    ceiling: float

    @property
    def estimates(self) -> Floats:
        """The correlation dimension D₂ at each d: the slope of log C(r) against log r."""
        log_radii, log_sums = np.log([self.radii, self.sums])[:, :, :FIT_RADIUS_COUNT]
        log_radii -= log_radii.mean(axis=1, keepdims=True)
        return (log_radii * log_sums).sum(axis=1) / (log_radii**2).sum(axis=1)

    @property
    def local_slopes(self) -> Floats:
        """d log C / d log r between neighbouring radii, one row for each d."""
        return np.diff(np.log(self.sums)) / np.diff(np.log(self.radii))

    def select_dimension(self, tolerance: float = 0.03) -> int:
        """Select d: the first from which D₂ stops changing (Hou et al., section 1).

        Finite records of noise level off too, so this is no test for chaos.

        Parameters
        ----------
        tolerance : float
            From the selected d to each of the next three, D₂ rises by less than this fraction per
            added dimension.

        Returns
        -------
        int
            The largest scanned d if D₂ never levels off, and only then.
        """
        check_number("tolerance", tolerance, 0)
        estimates, added = self.estimates, np.arange(1, _CONFIRMING_DIMENSIONS + 1)
        for index, dimension in enumerate(self.dimensions[:-_CONFIRMING_DIMENSIONS]):
            if np.all(estimates[index + added] / estimates[index] - 1 < tolerance * added):
                return int(dimension)
        return int(self.dimensions[-1])


def compute_min_samples(delay: int, dimension: int) -> int:
    """Compute the length of the shortest series that has a D₂ at this `delay` and `dimension`."""
    return (dimension - 1 + _THEILER_DELAYS) * delay + _MIN_VECTORS


def limit_dimension(dimension: int, delay: int, sample_count: int) -> int:
    """Reduce `dimension` until the series has a D₂ and a vector spans at most a third of it."""
    max_span = min(sample_count - compute_min_samples(delay, 1), sample_count // 3)
    return int(np.clip(1 + max_span // delay, 1, dimension))


@cache_result
def scan_dimensions(
    x: ArrayLike,
    delay: int,
    max_dimension: int = 32,
    tolerance: float | None = None,
    use_nolds: bool = True,
) -> DimensionScan:
    """Estimate the correlation dimension for d = 1, 2, … with `nolds.corr_dim`.

    C(r) is the fraction of pairs of delay vectors within r of each other (Grassberger and
    Procaccia 1983). Pairs within 10 τ in time are excluded (Theiler 1986), because they make any
    smooth signal look one-dimensional.

    Parameters
    ----------
    x : array_like of shape (sample_count,)
    delay : int
        τ in samples.
    max_dimension : int
        The last d. The scan ends earlier if the series is too short, or if a delay vector would
        span more than a third of it.
    tolerance : float, optional
        If given, the scan ends as soon as `select_dimension(tolerance)` is decided.
    use_nolds : bool
        If False, a compiled loop counts the same pairs ten times faster. It serves the controls.

    Returns
    -------
    DimensionScan

    Examples
    --------
    >>> from compendium.simulate.chaos import simulate_henon
    >>> scan = scan_dimensions(simulate_henon(1000), delay=1, max_dimension=5)
    >>> scan.select_dimension(), f"{scan.estimates[1]:.1f}"
    (2, '1.2')
    """
    series = _dither_series(x)
    check_integer("delay", delay, 1, len(series))
    check_integer("max_dimension", max_dimension, 1, MAX_DIMENSION)
    last_dimension = limit_dimension(max_dimension, delay, len(series))
    dimensions = np.arange(1, last_dimension + 1)
    for scan in _extend_scan(series, delay, dimensions, _OUTER_FRACTIONS, use_nolds):
        if tolerance is not None and scan.select_dimension(tolerance) < scan.dimensions[-1]:
            break
    return scan


def estimate_correlation_dimension(x: ArrayLike, delay: int, dimension: int) -> float:
    """Estimate D₂ at one embedding dimension, as `scan_dimensions` does, by the compiled loop.

    Parameters
    ----------
    x : array_like of shape (sample_count,)
    delay, dimension : int
        τ in samples, and d.
    """
    (scan,) = _extend_scan(_dither_series(x), delay, np.array([dimension]), (), use_nolds=False)
    return float(scan.estimates[0])


def estimate_lyapunov_exponent(
    x: ArrayLike, delay: int, dimension: int, use_nolds: bool = True
) -> float:
    """Estimate the largest Lyapunov exponent with `nolds.lyap_r` (Rosenstein et al. 1993).

    The estimate is positive for filtered noise too, so compare it with surrogates.

    Parameters
    ----------
    x : array_like of shape (sample_count,)
        Memory grows with the square of its length, which is limited to 5000.
    delay, dimension : int
        τ in samples, and d.
    use_nolds : bool
        If False, a compiled search finds the same neighbours. It serves the surrogates.

    Returns
    -------
    float
        The mean rate, per sample, at which neighbours diverge over 10 τ.
    """
    series = standardize_series(x)
    window = _THEILER_DELAYS * delay
    min_samples = (dimension - 1) * delay + 3 * window + 2
    check_integer("the length of x", len(series), min_samples, _MAX_LYAPUNOV_SAMPLES)
    if use_nolds:
        options = {"min_tsep": window, "trajectory_len": window, "fit": "poly"}
        return float(nolds.lyap_r(series, dimension, delay, **options))
    origins = np.arange((dimension - 1) * delay, len(series))
    vectors = build_delay_vectors(series, origins, dimension, delay)
    neighbours = find_neighbours(vectors[: 1 - window], origins[: 1 - window], delay, 1)[:, 0]
    divergence = distances.compute_divergence(vectors, neighbours, window)
    return float(np.polyfit(np.arange(window), divergence, 1)[0])


def _extend_scan(
    series: Floats,
    delay: int,
    dimensions: Ints,
    outer_fractions: tuple[float, ...],
    use_nolds: bool,
) -> Iterator[DimensionScan]:
    """Yield the scan up to each of `dimensions` in turn."""
    if len(series) < (min_samples := compute_min_samples(delay, dimensions[-1])):
        raise InputError(
            f"x must have at least {min_samples} samples for dimension {dimensions[-1]} and "
            f"delay {delay}; got {len(series)}"
        )
    origins = _select_origins(series, delay, dimensions[-1])
    first_partners = np.searchsorted(origins, origins + _THEILER_DELAYS * delay, side="right")
    pair_count = int(np.sum(len(origins) - first_partners))
    vectors = build_delay_vectors(series, origins, dimensions[-1], delay)
    coordinates = np.ascontiguousarray(vectors.T[::-1], np.float32)
    fractions = np.array([_MIN_PAIRS / pair_count, _MAX_PAIR_FRACTION, *outer_fractions])
    squared_distances, curves = np.zeros(pair_count, np.float32), []
    for added in np.split(coordinates, dimensions[:-1]):
        sample = distances.add_squared_differences(added, first_partners, squared_distances)
        squared_radii = _select_squared_radii(sample, fractions)
        counts = distances.count_within(squared_distances, squared_radii)
        if use_nolds:
            fitted = squared_radii[:FIT_RADIUS_COUNT]
            counts[:FIT_RADIUS_COUNT] = _count_with_nolds(squared_distances, first_partners, fitted)
        curves.append((np.sqrt(squared_radii, dtype=float), counts / pair_count))
        radii, sums = np.swapaxes(curves, 0, 1)
        yield DimensionScan(dimensions[: len(radii)], radii, sums, 2 * np.log10(len(origins)))


def _select_squared_radii(sample: Floats, fractions: Floats) -> Floats:
    """Space the fitted radii between the first two quantiles of `sample`, and append the rest."""
    ranks = (fractions * len(sample)).astype(int)
    lowest = np.sort(np.partition(sample, ranks.max())[: ranks.max() + 1])
    smallest, largest, *outer = lowest[ranks].tolist()
    smallest = max(smallest, 1e-12 * largest, 1e-30)
    squared_radii = list(np.geomspace(smallest, max(largest, 1.1 * smallest), FIT_RADIUS_COUNT))
    for radius in outer:
        squared_radii.append(max(radius, 1.01 * squared_radii[-1]))
    return np.array(squared_radii, np.float32)


def _count_with_nolds(
    squared_distances: Floats, first_partners: Ints, squared_radii: Floats
) -> Floats:
    """Count the pairs within each radius, from the correlation sums of `nolds.corr_dim`."""
    count = len(first_partners)
    rows = np.split(squared_distances, np.cumsum(count - first_partners)[:-1])
    padding = np.full(count, np.inf, np.float32)

    # nolds gets row indices as its points, so that `dist` can apply the Theiler window.
    def get_later_distances(later: Floats, point: Ints) -> Floats:
        row = rows[point[0]]
        return np.concatenate([padding[: len(later) - len(row)], row])

    _, (_, log_sums, _) = nolds.corr_dim(
        np.arange(count),
        emb_dim=1,
        rvals=squared_radii.astype(float),
        dist=get_later_distances,
        fit="poly",
        debug_data=True,
    )
    # Remove the self-matches, which flatten the slope at small radii.
    return (np.rint(np.exp(log_sums) * count * (count - 1)) - count) // 2


def compute_mutual_information(x: ArrayLike, max_lag: int) -> Floats:
    """Compute the mutual information of x(t) and x(t + lag) (Fraser and Swinney 1986).

    Parameters
    ----------
    x : array_like of shape (sample_count,)
        It is divided into 4 to 16 bins of equal counts.
    max_lag : int
        In samples.

    Returns
    -------
    ndarray of shape (max_lag + 1,)
        Bits, from lag 0.
    """
    series = standardize_series(x)
    check_integer("max_lag", max_lag, 0, len(series) - 1)
    bin_count = int(np.clip(np.sqrt(len(series) / 20), 4, 16))
    labels = np.searchsorted(np.quantile(series, np.arange(1, bin_count) / bin_count), series)
    bits = []
    for lag in range(max_lag + 1):
        cells = labels[: len(series) - lag] * bin_count + labels[lag:]
        joint = np.bincount(cells, minlength=bin_count**2).reshape(bin_count, -1) / len(cells)
        independent = np.outer(joint.sum(axis=1), joint.sum(axis=0))[joint > 0]
        bits.append(joint[joint > 0] @ np.log2(joint[joint > 0] / independent))
    return np.array(bits)


def find_first_minimum(curve: Floats) -> int:
    """Find the first index k at which `curve` is no larger than its next k / 2 + 3 values."""
    return next(k for k in range(len(curve)) if curve[k] <= curve[k : k + k // 2 + 4].min())


@cache_result
def compute_false_neighbours(x: ArrayLike, delay: int, max_dimension: int = 10) -> Floats:
    """Compute the fraction of nearest neighbours in d dimensions that separate in d + 1.

    A neighbour is false if the added coordinate differs by over 10 times the distance, or if the
    new distance is over twice the series' standard deviation (Kennel et al. 1992).

    Parameters
    ----------
    x : array_like of shape (sample_count,)
    delay : int
        τ in samples.
    max_dimension : int

    Returns
    -------
    ndarray of shape (max_dimension,)
        The fraction for d = 1 … `max_dimension`.
    """
    series = _dither_series(x)
    origins = _select_origins(series, delay, max_dimension + 1)
    vectors = build_delay_vectors(series, origins, max_dimension + 1, delay)
    fractions = []
    for d in range(1, max_dimension + 1):
        differences = vectors[find_neighbours(vectors[:, :d], origins, delay, 1)[:, 0]] - vectors
        distance, added = np.linalg.norm(differences[:, :d], axis=1), np.abs(differences[:, d])
        fractions.append(np.mean((added > 10 * distance) | (np.hypot(added, distance) > 2)))
    return np.array(fractions)


def find_neighbours(vectors: Floats, origins: Ints, delay: int, count: int) -> Ints:
    """Find the rows of each vector's `count` nearest neighbours outside the Theiler window."""
    window = _THEILER_DELAYS * delay
    starts = np.searchsorted(origins, origins - window)
    stops = np.searchsorted(origins, origins + window, side="right")
    return distances.find_nearest(np.ascontiguousarray(vectors.T, np.float32), starts, stops, count)


def standardize_series(x: ArrayLike) -> Floats:
    """Return the 1-D series `x` with zero mean and unit variance. A constant one is an error."""
    series = convert_array("x", x, (1,))
    if not np.ptp(series):
        raise InputError(f"x must not be constant; every sample is {series[0]:g}")
    return (series - series.mean()) / series.std()


def _select_origins(series: Floats, delay: int, dimension: int) -> Ints:
    return subsample_evenly(np.arange((dimension - 1) * delay, len(series)), MAX_VECTORS)


def _dither_series(x: ArrayLike) -> Floats:
    """Add uniform noise of one quantisation step, because tied values have dimension 0."""
    series = standardize_series(x)
    step = np.diff(np.unique(series)).min()
    return series + step * np.random.default_rng(0).uniform(-0.5, 0.5, len(series))
