"""The causal join of streams that have different clocks: topics, files or interleaved rows.

One stream, or an even grid, gives the rows their times. Every other stream contributes its latest
sample at or before each of those times, so that no row depends on a later sample.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats, Ints
from compendium.errors import InputError
from compendium.logs.order import distribute_shared_timestamps, sort_by_time
from compendium.logs.raw import RawTable, check_row_count
from compendium.logs.resampling import RATE_TOLERANCE, find_constant_rate
from compendium.logs.timestamps import compute_median_step

MAX_LEADING_STEP_S = 1.5
"""A slower stream sets the grid only if the user named it, or if no stream is faster."""
_MAX_AGE_STEPS = 2.5
_SIMULTANEOUS_S = 9e-7
"""Timestamps this close are equal: a float holds Unix seconds to 2.4e-7."""
_MAX_RESPONSE_STEPS = 0.25
_LONG_STEP_S = 0.25
"""Over a longer step, a marine vehicle's inputs change too much for their first sample to serve."""


@dataclass(eq=False)
class Stream:
    """Channels that are sampled together."""

    channels: list[str]
    rows: Ints
    """The indices of its samples in its table, in time order."""
    t: Floats

    @property
    def step_s(self) -> float:
        """The median time between samples."""
        return compute_median_step(self.t) or np.inf

    @property
    def long_step_s(self) -> float:
        """The 90th percentile of the time between samples."""
        steps = np.diff(np.unique(self.t))
        return float(np.quantile(steps, 0.9)) if len(steps) else 0.0


def group_by_rows(presence: dict[str, Bools], is_uniform: bool) -> list[tuple[list[str], Bools]]:
    """Group a table's channels by the rows that they occupy.

    There is one group unless the rows are interleaved: a channel that merely has gaps, or stops,
    is not a separate stream.
    """
    groups: list[tuple[list[str], Bools]] = []
    for channel, rows in presence.items():
        for channels, group_rows in groups:
            if not rows.any() or (rows & group_rows).sum() > 0.6 * (rows | group_rows).sum():
                channels.append(channel)
                group_rows |= rows
                break
        else:
            groups.append(([channel], rows.copy()))
    masks = [rows for _, rows in groups]
    occupied = np.any(masks, axis=0)
    repeating = [rows[occupied] for rows in masks if rows.sum() > 1]
    alternates = any((rows[1:] & rows[:-1]).sum() < 0.6 * (rows.sum() - 1) for rows in repeating)
    is_disjoint = not np.all(repeating, axis=0).any()
    if len(repeating) > 1 and ((alternates and is_uniform) or is_disjoint):
        return groups
    return [(list(presence), occupied)]


def build_streams(
    t: Floats, groups: list[tuple[list[str], Bools]], raw: RawTable, may_restart: bool
) -> list[Stream]:
    """Sort each group of one table by time. Rows under a coarse clock keep the file's order."""
    is_timed, t = np.isfinite(t), t.copy()
    steps = [np.diff(t[rows & is_timed]) for _, rows in groups]
    is_coarse = any((s == 0).sum() > 0.3 * len(s) and s.any() for s in steps)
    if is_coarse and (np.diff(t[is_timed]) >= 0).all():
        t[is_timed] = distribute_shared_timestamps(t[is_timed])
        raw.assumed.append("Rows that share a timestamp are spaced evenly.")
    streams = []
    for channels, rows in groups:
        indices = pd.DataFrame({"row": np.flatnonzero(rows & is_timed)}, t[rows & is_timed])
        indices = sort_by_time(indices, raw, may_restart)
        streams.append(Stream(channels, indices["row"].to_numpy(), indices.index.to_numpy()))
    return streams


def select_leading_stream(
    streams: list[Stream], leading: Collection[str], named: Collection[str]
) -> Stream:
    """Select the slowest stream with a `leading` channel, so that none of those is held."""
    candidates = [stream for stream in streams if set(stream.channels) & set(leading)]
    usable = [
        stream
        for stream in candidates
        if stream.step_s <= MAX_LEADING_STEP_S or set(stream.channels) & set(named)
    ]
    if not usable:
        return min(candidates, key=lambda stream: stream.step_s)
    max_step_s = max(stream.step_s for stream in usable)
    # Streams at the same nominal rate tie, and the first is selected.
    return next(stream for stream in usable if stream.step_s >= 0.9 * max_step_s)


def build_grid(stream: Stream, rate_hz: float | None) -> tuple[Floats, float] | None:
    """Build even row times and return them with their rate, or None if the stream's own serve.

    Without `rate_hz`, the grid is slow enough for nine rows in ten to get a new sample.
    """
    if not stream.long_step_s:
        return None
    own_rate_hz = find_constant_rate(stream.t)
    if own_rate_hz and abs(own_rate_hz / (rate_hz or own_rate_hz) - 1) <= RATE_TOLERANCE:
        return None
    rate_hz = rate_hz or float(f"{1 / stream.long_step_s:.2g}")
    first = np.unique(np.ceil((stream.t - stream.t[0] - _SIMULTANEOUS_S) * rate_hz))
    # The grid skips the stream's gaps, however long they are.
    max_count = np.ceil(_MAX_AGE_STEPS * stream.long_step_s * rate_hz)
    counts = np.minimum(np.diff(first, append=first[-1] + 1), max_count).astype(int)
    check_row_count(counts.sum())
    indices = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
    return stream.t[0] + indices / rate_hz, rate_hz


def compute_input_delay(stream: Stream, t: Floats) -> float:
    """Compute how long after states at `t` a row must be timed to hold the input of its step.

    A model takes a row's input to act until the next row. It can learn that an input acts late,
    but not that it acted before its row. So a row waits for a command that follows each state
    closely, and for the middle of a long step over which the input changes.
    """
    step_s = compute_median_step(t)
    samples = stream.t[(stream.t >= t[0]) & (stream.t <= t[-1])] if step_s else stream.t[:0]
    if not len(samples):
        return 0.0
    max_delay_s = _MAX_RESPONSE_STEPS * step_s
    delays = samples - t[np.searchsorted(t, samples + max_delay_s) - 1]
    if (is_close := delays < max_delay_s).mean() > 0.9:
        delay_s = float(delays[is_close].max())
        return delay_s if delay_s > _SIMULTANEOUS_S else 0.0
    return step_s / 2 if step_s > _LONG_STEP_S and stream.step_s < 0.4 * step_s else 0.0


def find_latest_rows(stream: Stream, t: Floats) -> Ints:
    """Find the row of the stream's latest sample at or before each of `t`, or -1 if it is stale."""
    if not len(stream.t):
        return np.full(len(t), -1)
    indices = np.searchsorted(stream.t, t + _SIMULTANEOUS_S, side="right") - 1
    max_age_s = max(_MAX_AGE_STEPS * stream.long_step_s, compute_median_step(t))
    is_recent = (indices >= 0) & (t - stream.t[indices] <= max_age_s)
    return np.where(is_recent, stream.rows[indices], -1)


def build_overlap_error(name: str, stream: Stream, t: Floats, origin_s: float) -> InputError:
    """Build the error for a stream that has no sample near any of the row times `t`."""
    spans = [f"{origin_s + s[0]:,.1f} to {origin_s + s[-1]:,.1f} s" for s in (stream.t, t)]
    return InputError(
        f'the times of "{name}" ({spans[0]}) do not overlap the others ({spans[1]}). '
        "Joined columns must share a clock."
    )
