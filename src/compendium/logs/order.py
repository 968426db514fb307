"""Put rows in time order, with one row to each time."""

import numpy as np
import pandas as pd

from compendium.arrays import Floats
from compendium.errors import InputError
from compendium.logs.raw import RawTable
from compendium.logs.timestamps import compute_median_step

_OUTLIER_STEPS = 10
_RESTART_GAP_S = 60.0


def sort_by_time(table: pd.DataFrame, raw: RawTable, may_restart: bool) -> pd.DataFrame:
    """Sort a table by its index. A clock that is set back starts a new segment."""
    if table.index.is_monotonic_increasing:
        return table
    steps = np.diff(table.index)
    if (steps < 0).sum() > 3 * (steps > 0).sum():
        raw.assumed.append("The file has its newest row first, and is read from the end.")
        return sort_by_time(table.iloc[::-1], raw, may_restart)
    if (steps < 0).mean() < 0.25:
        table = _offset_clock_resets(_drop_outlier_timestamps(table, raw), raw, may_restart)
    if not table.index.is_monotonic_increasing:
        raw.assumed.append("Rows that were out of order are sorted by time.")
    return table.sort_index(kind="stable")


def _drop_outlier_timestamps(table: pd.DataFrame, raw: RawTable) -> pd.DataFrame:
    t = table.index.to_numpy()
    threshold_s = _OUTLIER_STEPS * compute_median_step(t)
    is_outlier = np.zeros(len(t), bool)
    is_outlier[1:-1] = (np.abs(t[2:] - t[:-2]) < threshold_s) & (
        np.abs(t[1:-1] - t[:-2]) > 2 * threshold_s
    )
    is_outlier[[0, -1]] = t[0] - t[1] > threshold_s, t[-2] - t[-1] > threshold_s
    raw.count_dropped("time far from its neighbours", is_outlier)
    return table[~is_outlier]


def _offset_clock_resets(table: pd.DataFrame, raw: RawTable, may_restart: bool) -> pd.DataFrame:
    threshold_s = _OUTLIER_STEPS * compute_median_step(table.index.to_numpy())
    if not (np.diff(table.index) < -threshold_s).any():
        return table
    # A block that was sent twice also looks like a clock set back.
    is_duplicate = table.reset_index(names="").duplicated().to_numpy()
    raw.count_dropped("repeated time", is_duplicate)
    table = table[~is_duplicate]
    t = table.index.to_numpy()
    steps = np.diff(t, prepend=t[0])
    restarts = steps < -threshold_s
    if not restarts.any() or (
        not may_restart and table.index.is_unique and _has_disjoint_blocks(t)
    ):
        return table
    if not may_restart:
        raise InputError(
            f"its time goes back by {-steps[restarts][0]:,.6g} s. Put each run in its own file."
        )
    raw.assumed.append(
        f"The time goes back {restarts.sum()} time(s). Each starts a new segment, "
        "after a gap whose length is unknown."
    )
    return table.set_axis(
        t + np.cumsum(np.where(restarts, max(threshold_s, _RESTART_GAP_S) - steps, 0))
    )


def _has_disjoint_blocks(t: Floats) -> bool:
    """Test whether sorting concatenates blocks, and does not interleave two runs."""
    return bool((np.diff(np.argsort(t)) == 1).mean() > 0.9)


def distribute_shared_timestamps(t: Floats) -> Floats:
    """Space evenly the samples that share a timestamp, as under a clock of whole seconds."""
    starts = np.flatnonzero(np.diff(t, prepend=np.nan) != 0)
    counts = np.diff(starts, append=len(t))
    tick = compute_median_step(t)
    inner = counts[1:-1] if len(counts) > 2 else counts
    typical = inner[np.abs(inner - np.median(inner)) <= np.median(inner) / 2]
    step = tick / (typical.mean() if len(typical) else inner.mean())
    available_s = np.diff(t[starts], append=np.inf)
    spacing = np.where(available_s > 0, np.minimum(step, available_s / counts), step)
    # At 2.5 samples to a tick, groups of two and of three both fill their tick.
    full = (np.abs(counts - tick / step) < 0.9) & (np.abs(available_s - tick) < tick / 2)
    full[0] = False
    spacing[full] = available_s[full] / counts[full]
    index_in_group = np.arange(len(t)) - np.repeat(starts, counts)
    spaced = t + index_in_group * np.repeat(spacing, counts)
    # Logging began part of the way through the first tick.
    spaced[: counts[0]] += max(tick - counts[0] * step, 0)
    return spaced


def deduplicate_timestamps(
    table: pd.DataFrame, raw: RawTable, may_distribute: bool
) -> pd.DataFrame:
    """Drop repeated timestamps, unless the clock is coarser than the sampling."""
    repeated = np.diff(table.index, prepend=np.nan) == 0
    if not repeated.any():
        return table
    changes = table.diff().abs()
    if may_distribute and (repeated & (changes > 0).any(axis=1)).mean() > 0.3:
        rows_per_timestamp = round(len(table) / (~repeated).sum())
        if (
            rows_per_timestamp > 1
            and (changes.median() > 2 * table.diff(rows_per_timestamp).abs().median()).any()
        ):
            raise InputError(
                f"about {rows_per_timestamp} rows share each time and seem to come from "
                "different sensors. Put each sensor in its own file or its own columns."
            )
        raw.assumed.append(
            f"About {rows_per_timestamp} rows share each timestamp, and are spaced evenly."
        )
        return table.set_axis(distribute_shared_timestamps(table.index.to_numpy()))
    raw.count_dropped("repeated time", repeated)
    return table[~repeated]
