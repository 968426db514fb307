"""Numbers that stand for a missing value: fill values such as -999, and DVL drop-outs."""

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats

_FILL_VALUES = (
    *(-99.0, -99.9, -99.99, -999.0, -999.9, -999.99, -999.25, -9999.0, -9999.9, -99999.0),
    *(99.99, 999.0, 999.9, 999.99, 9999.0, 9999.9, 99999.0, 65535.0),
    # The limits of a 16-bit integer, which DVLs log in mm/s and their drivers scale to m/s.
    *(limit / scale for limit in (32767, -32767, -32768) for scale in (1, 100, 1000)),
)
_MIN_DROPOUT_JUMP = 2.0
"""In m/s. No marine vehicle's velocity changes this much between samples."""


def find_marks(values: Floats) -> tuple[Bools, Bools]:
    """Find the values that no sensor gives, and those that equal a common fill value."""
    is_huge = np.abs(values) >= 1e30
    # Single precision does not hold -999.9 exactly.
    singles = np.where(is_huge, 0, values).astype(np.float32)
    return is_huge, np.isin(singles, np.array(_FILL_VALUES, np.float32))


def find_fill_values(values: Floats) -> Bools:
    """Find a sensor's fill values. A position can pass through -999, so a jump is required."""
    is_huge, is_mark = find_marks(values)
    if not is_mark.any():
        return is_huge
    others = pd.Series(np.where(is_mark | is_huge, np.nan, values))
    typical_step = others.dropna().diff().abs().quantile(0.9)
    if typical_step == 0:
        # A piecewise constant signal always jumps, so only its range is evidence.
        return is_huge | (is_mark & ((values < others.min()) | (values > others.max())))
    is_near = np.abs(values - others.ffill().bfill().to_numpy()) <= 5 * typical_step
    return is_huge | (is_mark & ~is_near)


def find_command_fill_values(values: Floats) -> Bools:
    """Find a command's fill values. A command can jump to -99, so only its range is evidence."""
    is_huge, is_mark = find_marks(values)
    others = values[~(is_mark | is_huge | np.isnan(values))]
    if not len(others) or not np.ptp(others):
        return is_huge
    low, high = others.min(), others.max()
    # Up to 100 is a plausible percentage, unless the other commands are far smaller.
    is_outside = np.where(
        np.abs(values) <= 100,
        np.abs(values) > 10 * max(-low, high),
        np.maximum(low - values, values - high) > 2 * (high - low),
    )
    return is_huge | (is_mark & is_outside)


def find_velocity_dropouts(velocities: Floats) -> Bools:
    """Find a velocity sensor's drop-outs, whatever number it logs for them.

    A drop-out is a run of samples that is entered by a jump, and is either far outside the
    vehicle's range of speeds or exactly zero on every axis.

    Parameters
    ----------
    velocities : ndarray of shape (sample_count, axis_count)
        In m/s, with NaN for a missing value.

    Returns
    -------
    ndarray of the same shape
    """
    table = pd.DataFrame(velocities).ffill().bfill()
    jumps = table.diff().abs().bfill()
    iqr = (table.quantile(0.75) - table.quantile(0.25)).max()
    is_outlier = (table - table.median()).abs() > max(5 * iqr, _MIN_DROPOUT_JUMP)
    # With one axis that moves, as in a planar odometry, a jump to zero may be a stop.
    is_zero = (table == 0).all(axis=1) & ((table != 0).any().sum() > 1)
    largest_jumps = jumps.max(axis=1)
    min_zero_jump = 10 * largest_jumps[largest_jumps > 0].quantile(0.75)
    is_zeroed = _find_abrupt_runs(is_zero, largest_jumps > min_zero_jump)
    is_abrupt = jumps > np.maximum(10 * jumps.quantile(0.75), _MIN_DROPOUT_JUMP)
    dropouts = [_find_abrupt_runs(is_outlier[axis], is_abrupt[axis]) | is_zeroed for axis in table]
    return np.column_stack(dropouts) & ~np.isnan(velocities)


def _find_abrupt_runs(mask: pd.Series, is_jump: pd.Series) -> Bools:
    """Find the runs of True in `mask` that start and end with a jump, or at an end of the log."""
    edges = np.flatnonzero(np.diff(mask.to_numpy(int), prepend=0, append=0))
    is_abrupt = np.r_[True, is_jump.to_numpy()[1:], True][edges].reshape(-1, 2).all(axis=1)
    result = mask.to_numpy(copy=True)
    result[result] = np.repeat(is_abrupt, edges[1::2] - edges[::2]) & ~mask.all()
    return result
