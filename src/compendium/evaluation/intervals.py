"""95% confidence intervals.

All evaluators treat seeds alike: a score pools every seed of a model, and its interval resamples
the seeds as well as the samples. Pass errors of shape (seed_count, sample_count) to get that.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, stdtrit

from compendium.arrays import Bools, Floats

RESAMPLE_COUNT = 2000


class Estimate(NamedTuple):
    """A value with its 95% interval.

    Attributes
    ----------
    value : float
    low, high : float
        The interval's ends, in the value's unit. NaN if there is no interval.

    Examples
    --------
    >>> f"{Estimate(0.93, 0.88, 0.97):.2f}"
    '0.93 (0.88 to 0.97)'
    """

    value: float
    low: float = np.nan
    high: float = np.nan

    def __format__(self, spec: str) -> str:
        interval = "" if np.isnan(self.low) else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.value:{spec}}{interval}"


def bootstrap_statistic(
    statistic: Callable[..., Floats], *series: ArrayLike, block: int = 1
) -> Estimate:
    """Estimate a function of the series' means, with a circular block bootstrap interval.

    Parameters
    ----------
    statistic : callable
        Takes the mean of each series, and must accept arrays of resampled means.
    *series : array_like of shape (sample_count,) or (seed_count, sample_count)
        Samples are resampled jointly, so a comparison is paired. Each series' seeds are resampled
        independently.
    block : int
        The block length in samples. Use more than 1 for autocorrelated series.

    Returns
    -------
    Estimate
        The statistic with its percentile interval.
    """
    values = [np.atleast_2d(np.asarray(item, float)) for item in series]
    sample_count = values[0].shape[1]
    # At most 2000 blocks bounds the work; at least five keeps the resamples distinct.
    block = max(1, min(max(block, sample_count // 2000), sample_count // 5))
    starts, counts, generator_state = _draw_starts(sample_count, block)
    generator = np.random.default_rng()
    generator.bit_generator.state = generator_state

    def resample_means(by_seed: Floats) -> Floats:
        sums = np.cumsum(np.pad(by_seed, ((0, 0), (1, block)), mode="wrap"), axis=1)
        block_means = (sums[:, block : block + sample_count] - sums[:, :sample_count]) / block
        if counts is not None and np.isfinite(block_means).all():
            means = block_means @ counts.T / starts.shape[1]
        else:
            means = np.array([row[starts].mean(axis=1) for row in block_means])
        seed_indices = generator.integers(len(by_seed), size=means.shape)
        return np.take_along_axis(means, seed_indices, 0).mean(0)

    with np.errstate(divide="ignore", invalid="ignore"):
        value = statistic(*(by_seed.mean() for by_seed in values))
        resampled = statistic(*map(resample_means, values))
        # A ratio is 0/0 in a resample without events, which carries no information.
        defined = resampled[~np.isnan(resampled)] if not np.isnan(value) else [np.nan]
        low, high = np.quantile(defined, [0.025, 0.975], method="nearest")
    return Estimate(float(value), float(low), float(high))


@lru_cache(3)
def _draw_starts(sample_count: int, block: int) -> tuple:
    """Return the blocks' starts, each start's count if blocks are short, and the next RNG state."""
    generator = np.random.default_rng(0)
    starts = generator.integers(sample_count, size=(RESAMPLE_COUNT, sample_count // block))
    counts = None
    if block == 1:
        counts = np.array([np.bincount(row, minlength=sample_count) for row in starts], float)
    return starts, counts, generator.bit_generator.state


def estimate_rmse_ratio(errors: ArrayLike, reference: ArrayLike, block: int = 1) -> Estimate:
    """Estimate the RMSE of `errors` over that of `reference`, paired by sample.

    Parameters
    ----------
    errors, reference : array_like of shape (sample_count,) or (seed_count, sample_count)
        Two models' errors, in the same unit.
    block : int
        The bootstrap's block length in samples.

    Returns
    -------
    Estimate
        The ratio. 1 is no difference.
    """
    return bootstrap_statistic(
        lambda mse, reference_mse: np.sqrt(mse / reference_mse),
        np.square(errors),
        np.square(reference),
        block=block,
    )


def estimate_proportion(events: Bools) -> Estimate:
    """Estimate the fraction of true values, with the Clopper-Pearson interval.

    Parameters
    ----------
    events : ndarray of bool, of shape (trial_count,)
        Independent trials. Fewer than two give no interval.
    """
    trial_count, true_count = len(events), int(np.sum(events))
    if trial_count < 2:
        return Estimate(true_count if trial_count else np.nan)
    false_count = trial_count - true_count
    low = betaincinv(true_count, false_count + 1, 0.025) if true_count else 0.0
    high = betaincinv(true_count + 1, false_count, 0.975) if false_count else 1.0
    return Estimate(true_count / trial_count, float(low), float(high))


def estimate_mean(values: ArrayLike) -> Estimate:
    """Estimate the mean of independent replicates, with Student's interval.

    Parameters
    ----------
    values : array_like of shape (replicate_count,)
        A single replicate gives no interval.
    """
    replicates = np.asarray(values, float)
    mean, count = float(replicates.mean()), len(replicates)
    if count < 2:
        return Estimate(mean)
    margin = float(stdtrit(count - 1, 0.975) * replicates.std(ddof=1) / np.sqrt(count))
    return Estimate(mean, mean - margin, mean + margin)
