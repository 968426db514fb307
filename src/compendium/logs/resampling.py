"""Put samples on an even grid, and decimate it, using earlier samples only."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats
from compendium.errors import InputError, format_option
from compendium.logs.raw import RawTable
from compendium.logs.timestamps import compute_median_step

RATE_TOLERANCE = 0.02
"""Times whose rate is within this fraction of a stated rate agree with it."""
_FILL_SAMPLES = 3
_FILL_S = 1.0
_PHASE_WINDOW = 30
_MAX_JITTER = 0.2
"""In steps, rms. Timestamps that are unrelated to the grid give 0.29."""
_CLOCK_DRIFT = 5e-4
_FILTER_ORDER = 4
_CUTOFF = 0.8
"""As a fraction of the new Nyquist frequency."""


@dataclass
class Samples:
    """Rows without missing values, indexed by seconds from the first."""

    table: pd.DataFrame
    rate_hz: float
    breaks: np.ndarray
    filled: Bools
    lag_s: float = 0.0
    start_s: float = 0.0
    """The first row's time on the file's clock."""
    readings: pd.DataFrame | None = None
    """After a sensor check: `table` with NaN for held values, and the incomplete rows too."""
    final_faults: dict[str, str] = field(default_factory=dict)


GridCheck = Callable[[pd.DataFrame, float], pd.DataFrame]
"""Takes rows indexed by grid index, and the rate. Returns them with NaN for rejected values."""


class UnevenTimesError(InputError):
    """The timestamps have no constant rate."""


def find_constant_rate(t: Floats) -> float | None:
    """Estimate the rate of sorted times in hertz, or return None if they have no constant rate."""
    t = np.unique(t) - t[0]
    try:
        indices, rate, jitter = _assign_grid_indices(t)
    except UnevenTimesError:
        return None
    index_steps = np.diff(indices)
    is_regular = jitter < _MAX_JITTER and (index_steps == 1).mean() > 0.7
    return rate if is_regular else None


def snap_to_grid(
    table: pd.DataFrame,
    raw: RawTable,
    stated_rate_hz: float | None = None,
    optional: Collection[str] = (),
    check: GridCheck | None = None,
) -> Samples:
    """Give each sample its nearest grid time, and hold the last value across short dropouts.

    Jitter is taken to be in the timestamps and not in the sensor, so samples are moved and never
    interpolated: interpolation would mix the next sample into this one. If the times agree with
    `stated_rate_hz`, that is the rate. Gaps in the `optional` channels are held at any length.
    """
    t = table.index.to_numpy() - table.index[0]
    grid_indices, rate, jitter = _assign_grid_indices(t)
    if stated_rate_hz and abs(rate / stated_rate_hz - 1) <= RATE_TOLERANCE:
        rate = stated_rate_hz
    is_required = ~table.columns.isin(list(optional))
    is_first = np.diff(grid_indices, prepend=-1) > 0
    values, grid_indices = table.to_numpy()[is_first], grid_indices[is_first]
    if check:
        values = check(pd.DataFrame(values, grid_indices, table.columns), rate).to_numpy()
    complete = grid_indices[~np.isnan(values[:, is_required]).any(axis=1)]

    if not len(complete):
        raise InputError(f"no grid time has a value for each of {', '.join(table)}.")
    long_gap = np.diff(complete) - 1 > max(_FILL_SAMPLES, round(_FILL_S * rate))
    firsts, lasts = complete[np.r_[True, long_gap]], complete[np.r_[long_gap, True]]
    is_isolated = firsts == lasts
    firsts, lasts = firsts[~is_isolated], lasts[~is_isolated]
    lengths = lasts - firsts + 1
    ends = np.cumsum(lengths)
    grid = np.arange(lengths.sum()) + np.repeat(firsts - (ends - lengths), lengths)
    is_mostly_missing = len(complete) - is_isolated.sum() < max(len(grid), len(complete)) / 2
    is_fragmented = len(lengths) > 5 and lengths.max() < 20
    if (is_mostly_missing or is_fragmented) and len(complete) < 0.7 * len(grid_indices):
        raise InputError(f"too few successive rows have a value for each of {', '.join(table)}.")
    if is_mostly_missing or is_fragmented or is_first.mean() < 0.7:
        raise UnevenTimesError(
            "its times are too uneven to show a sampling rate. If the rows are evenly spaced "
            f"and only the timestamps are not, give their rate with {format_option('rate')}."
        )
    raw.count_dropped("second sample at one grid time", ~is_first)
    raw.count_dropped("alone between long gaps", is_isolated)
    if jitter > 0.05:
        raw.assumed.append(
            f"Timestamps jitter by {jitter / rate:.2g} s rms. Each sample is put at the nearest "
            "grid time."
        )

    # Holding before the gaps are cut out gives an optional channel its latest value after one.
    known = pd.DataFrame(values, grid_indices, table.columns)
    is_missing = known.reindex(grid).isna()
    held = known.ffill().bfill().reindex(grid, method="ffill")
    readings = None
    if check:
        indices = pd.Index(grid).union(pd.Index(grid_indices[grid_indices >= grid[0]]))
        readings = known.reindex(indices).set_axis((indices - grid[0]) / rate)
    return Samples(
        held.set_axis((grid - grid[0]) / rate),
        rate,
        breaks=ends[:-1],
        filled=is_missing.to_numpy()[:, is_required].any(axis=1),
        start_s=float(table.index[is_first][np.searchsorted(grid_indices, grid[0])]),
        readings=readings,
    )


def _assign_grid_indices(t: Floats) -> tuple[np.ndarray, float, float]:
    """Compute each sample's index on the grid, the rate, and the rms jitter in steps."""
    steps = np.diff(t)
    step = compute_median_step(t)
    step = float(steps[steps < 1.75 * step].mean())
    _check_constant_rate(steps, step)
    near = steps < (_FILL_SAMPLES + 1.5) * step
    rows = np.arange(len(t))
    since = np.maximum(np.maximum.accumulate(np.r_[0, ~near] * rows), rows - _PHASE_WINDOW)
    for _ in range(2):
        # The grid follows the mean phase of recent timestamps, so a drifting clock drops nothing.
        sums = np.r_[0, np.cumsum(np.exp(2j * np.pi * (t / step % 1)))]
        position = t / step - np.unwrap(np.angle(sums[1:] - sums[since])) / (2 * np.pi)
        grid_indices = np.maximum.accumulate(np.rint(position).astype(np.int64))
        step = float(steps[near].sum() / max(np.diff(grid_indices)[near].sum(), 1))
    jitter = float(np.std(position - grid_indices))
    uncertainty = 4 * jitter * math.sqrt(1 + (~near).sum()) / len(t)
    return grid_indices, _round_rate(step, uncertainty, is_exact=jitter < 1e-3), jitter


def _check_constant_rate(steps: Floats, step: float) -> None:
    """Refuse a log whose rate changes, since one grid would stretch part of it."""
    parts = np.array_split(steps, np.clip(len(steps) // 100, 1, 20))
    rates = np.array([1 / p[p < 1.75 * np.maximum(step, np.median(p))].mean() for p in parts])
    if rates.max() > 1.2 * rates.min():
        raise UnevenTimesError(
            f"its times show a rate that varies from {rates.min():.3g} to {rates.max():.3g} Hz. "
            "Put each part in its own file or, if only the timestamps are uneven, give the rate "
            f"with {format_option('rate')}."
        )


def _round_rate(step: float, uncertainty: float, is_exact: bool) -> float:
    """Find the roundest rate or step that the timestamps allow: 10 Hz, not 9.99998.

    `uncertainty` is relative. Timestamps without jitter are computed, so they have no drift.
    """
    for digits in range(1, 7):
        tolerance = uncertainty + (1e-7 if is_exact and digits > 2 else _CLOCK_DRIFT)
        rates = [float(f"{1 / step:.{digits}g}")]
        # With drift, a step of three digits fits almost any rate.
        rates += [1 / float(f"{step:.{digits}g}")] if is_exact or digits <= 2 else []
        if fitting := [rate for rate in rates if abs(rate * step - 1) <= tolerance]:
            return fitting[0]
    return 1 / step


def decimate_samples(samples: Samples, max_rate_hz: float | None, raw: RawTable) -> Samples:
    """Keep every nth row, after a causal low-pass filter that stops vibration from aliasing."""
    factor = math.ceil(samples.rate_hz / max_rate_hz - 0.05) if max_rate_hz else 1
    if factor <= 1:
        return samples
    from scipy import signal

    sections = signal.butter(_FILTER_ORDER, _CUTOFF / factor, output="sos")
    tables, kept = [], []
    edges = [0, *samples.breaks, len(samples.table)]
    for start, stop in pairwise(edges):
        values = samples.table.iloc[start:stop].to_numpy()
        # Filtering the change from the first row starts the filter as if at rest there.
        smooth = signal.sosfilt(sections, values - values[0], axis=0)[::factor] + values[0]
        times = samples.table.index[start:stop:factor]
        tables.append(pd.DataFrame(smooth, times, samples.table.columns))
        kept.append(np.arange(start, stop, factor))
    rate = samples.rate_hz / factor
    cutoff_hz = _CUTOFF * rate / 2
    delay_s = 1 / (2 * math.pi * cutoff_hz * math.sin(math.pi / (2 * _FILTER_ORDER)))
    raw.assumed.append(
        f"Decimated from {samples.rate_hz:.6g} to {rate:.6g} Hz after a causal low-pass filter at "
        f"{cutoff_hz:.3g} Hz, which delays every channel by about {delay_s:.2g} s."
    )
    breaks = np.cumsum([len(table) for table in tables])[:-1]
    lag_s = delay_s + samples.table.index[-1] - tables[-1].index[-1]
    readings = samples.readings
    if readings is not None:
        starts = readings.index.searchsorted(samples.table.index[edges[:-1]])
        parts = [readings.iloc[start:stop] for start, stop in pairwise([*starts, None])]
        end_s = readings.index[-1]
        readings = pd.concat(
            [_decimate_readings(p, samples.rate_hz, factor, sections) for p in parts]
        )
        lag_s = min(delay_s + end_s - readings.index[-1], delay_s + 1 / rate)
    return replace(
        samples,
        table=pd.concat(tables),
        rate_hz=rate,
        breaks=breaks,
        filled=samples.filled[np.concatenate(kept)],
        lag_s=lag_s,
        readings=readings,
    )


def _decimate_readings(
    readings: pd.DataFrame, rate_hz: float, factor: int, sections: Floats
) -> pd.DataFrame:
    """Continue a segment's filter and phase through the incomplete rows that follow it."""
    from scipy import signal

    values = readings.ffill().bfill().to_numpy()
    smooth = signal.sosfilt(sections, values - values[0], axis=0) + values[0]
    is_kept = np.rint((readings.index - readings.index[0]) * rate_hz) % factor == 0
    return readings.mask(readings.notna(), smooth)[is_kept]
