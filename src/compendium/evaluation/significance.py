"""Paired tests of two forecasters' losses, and the correction for making many of them."""

import numpy as np
from scipy.special import stdtr, stdtrit

from compendium.arrays import Floats
from compendium.evaluation.intervals import Estimate

MIN_BLOCKS, MAX_BLOCKS = 3, 15


def compute_paired_p_value(losses: Floats, reference: Floats, block: int = 1) -> float:
    """Test whether two autocorrelated series of losses differ, on both sides.

    This is Diebold and Mariano's test with the logarithm of a block's mean as the loss. The series
    are cut into consecutive blocks, long enough to be nearly independent, and Student's test is
    applied to the blocks' log ratios. With raw differences the roughest sea would decide alone.
    If the log ratios and the overall means disagree on which series is lower, the result is 1.

    Parameters
    ----------
    losses, reference : ndarray of shape (n,)
        Not negative, and in the order of time.
    block : int
        The shortest block in samples, unless that leaves fewer than `MIN_BLOCKS`.

    Examples
    --------
    >>> a, b = np.random.default_rng(0).normal(size=(2, 200)) ** 2
    >>> compute_paired_p_value(a, b) > 0.05, compute_paired_p_value(4 * a, b) < 1e-4
    (True, True)
    """
    count = int(np.clip(len(losses) // max(block, 1), MIN_BLOCKS, MAX_BLOCKS))
    pairs = np.column_stack([losses, reference])
    means = [part.mean(axis=0) for part in np.array_split(pairs, count)]
    log_ratios = np.subtract(*np.log(np.maximum(means, np.finfo(float).tiny)).T)
    if log_ratios.mean() * (losses.mean() - reference.mean()) < 0:
        return 1.0
    standard_error = log_ratios.std(ddof=1) / np.sqrt(count)
    return _compute_t_p_value(log_ratios.mean(), standard_error, count - 1)


def compute_pooled_p_value(ratio: Estimate, vessel_count: int) -> float:
    """Test whether a pooled ratio is 1, with the standard error behind its interval.

    Parameters
    ----------
    ratio : Estimate
        From `pool_estimates`.
    vessel_count : int
        The number of estimates that were pooled, at least 2.
    """
    standard_error = np.log(ratio.high / ratio.value) / stdtrit(vessel_count - 1, 0.975)
    return _compute_t_p_value(np.log(ratio.value), standard_error, vessel_count - 1)


def adjust_p_values(p_values: Floats) -> Floats:
    """Apply Holm's correction, which bounds the chance of any false rejection in the family.

    Parameters
    ----------
    p_values : ndarray of shape (test_count,)

    Examples
    --------
    >>> adjust_p_values(np.array([0.04, 0.01, 0.03]))
    array([0.06, 0.03, 0.06])
    """
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _compute_t_p_value(value: float, standard_error: float, degrees: int) -> float:
    if not standard_error:
        return float(value == 0)
    return float(2 * stdtr(degrees, -abs(value) / standard_error))
