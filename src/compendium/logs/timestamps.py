"""Find each row's time, in seconds."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats
from compendium.errors import InputError, format_option
from compendium.logs.columns import (
    build_ambiguity_error,
    find_candidates,
    find_columns,
    find_unit,
    get_unit_label,
)
from compendium.logs.dates import (
    DAY_S,
    convert_hhmmss,
    has_clock_time,
    has_date,
    parse_timestamps,
    unwrap_clock,
)
from compendium.logs.names import CALENDAR, split_brackets
from compendium.logs.numbers import parse_numbers
from compendium.logs.options import ReadOptions, format_column_option
from compendium.logs.raw import Column, RawTable, sanitize_text
from compendium.logs.units import UNITS, match_unit

# The smallest Unix time, in 1973, in each unit.
_MIN_UNIX_S = 1e8
_UNIX_UNITS = {"nanoseconds": 1e-9, "microseconds": 1e-6, "milliseconds": 1e-3}
_SUGGESTED_UNITS = {
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
    "d": "days",
}
_UNIX_EPOCH_DAYS = {"spreadsheet": 25_569, "MATLAB": 719_529}
_CENTURY_S = 3.2e9
_MIN_RATE_HZ, _MAX_RATE_HZ = 0.016, 2000.0
# An unlabelled step above these is more likely to be in milliseconds or less than in seconds.
_MAX_MOTION_STEP_S = 4.0
_MAX_BEARING_STEP_S = 900.0


class RowTimes(NamedTuple):
    """Each row's time. `t + origin_s` is on the file's clock: Unix seconds, if it has dates."""

    t: Floats
    origin_s: float
    name: str


def parse_row_times(raw: RawTable, options: ReadOptions, is_uniform: bool) -> RowTimes | None:
    """Parse each row's time, or return None if the table has no usable times."""
    columns = find_candidates(raw, "time", options)
    dates = [c for c in find_candidates(raw, "date", options) if c not in columns]
    if not columns and dates and _has_clock_cells(dates[0]):
        columns, dates = dates[:1], []
    if not columns:
        return _parse_calendar_columns(raw, options)
    parsed = {
        column: RowTimes(*_parse_time_column(raw, column, dates, options, is_uniform), column.name)
        for column in columns
    }
    usable = {column: times for column, times in parsed.items() if _is_clock(times.t)}
    if not usable:
        if options.rate:
            return None
        example = sanitize_text(columns[0].cells.iloc[0], 40)
        raise InputError(
            f'"{columns[0].name}" does not hold times that advance: it starts with "{example}". '
            f"Name the time column with {format_column_option('time')}, or give the sampling "
            f"rate with {format_option('rate')}."
        )
    times, *others = usable.values()
    if any(np.nanstd(other.t - times.t) > compute_median_step(times.t) / 4 for other in others):
        if options.rate:
            return None
        raise build_ambiguity_error(raw, "time", list(usable))
    is_plausible = np.abs(times.t - np.nanmedian(times.t)) < _CENTURY_S
    return times._replace(t=np.where(is_plausible, times.t, np.nan))


def format_date(clock_s: float) -> str | None:
    """Format a time on a file's clock as ISO 8601, or return None if it is not Unix time."""
    if not _MIN_UNIX_S <= clock_s < 2 * _CENTURY_S:
        return None
    return str(np.datetime64(round(1000 * clock_s), "ms"))


def check_motion_rate(rate_hz: float, time_name: str | None) -> None:
    """Refuse a rate that no motion sensor has, which shows that the unit of time is wrong."""
    if time_name and not _MIN_RATE_HZ <= rate_hz <= _MAX_RATE_HZ:
        option = format_column_option("time", split_brackets(time_name)[0] + "(UNIT)")
        raise InputError(
            f'the times in "{time_name}" give {rate_hz:,.6g} Hz, which no motion sensor has. Give '
            f"their unit, as in {option} with s, ms, "
            f"us, ns, min, h or d, or the sampling rate with {format_option('rate')}."
        )


def compute_times_from_rate(
    raw: RawTable, options: ReadOptions, is_sample: Bools, rate: float
) -> Floats:
    """Compute times from a rate. `is_sample` marks the rows that are samples, usable or not."""
    if counter := find_columns(raw, ["counter"], options).get("counter"):
        return unwrap_clock(parse_numbers(counter, raw.decimal)[0], 2.0**16) / rate
    return (np.cumsum(is_sample) - 1) / rate


def compute_median_step(t: Floats) -> float:
    """Compute the median of the steps that are not zero."""
    steps = np.diff(t[np.isfinite(t)])
    # Rows in no order show their step only once sorted.
    steps = (
        np.diff(np.sort(t[np.isfinite(t)])) if 4 * (steps < 0).sum() > len(steps) else abs(steps)
    )
    return float(np.median(steps[steps > 0])) if steps.any() else 0.0


def _is_clock(t: Floats) -> bool:
    known = t[np.isfinite(t)]
    return 2 * len(known) >= len(t) and (len(known) < 2 or bool(np.ptp(known)))


def _has_clock_cells(column: Column) -> bool:
    cells = column.cells
    return cells.dtype.kind in "mM" or any(map(has_clock_time, cells.dropna().iloc[:20]))


def _parse_time_column(
    raw: RawTable, column: Column, dates: list[Column], options: ReadOptions, is_uniform: bool
) -> tuple[Floats, float]:
    if not _has_clock_cells(column):
        values = parse_numbers(column, raw.decimal)[0]
        values[np.isinf(values)] = np.nan
        max_step = np.inf if options.rate else _MAX_MOTION_STEP_S
        return _convert_numeric_times(
            raw, column, values, max_step if is_uniform else _MAX_BEARING_STEP_S
        )
    cells = column.cells
    if dates and cells.dtype.kind == "O" and not any(map(has_date, cells.dropna().iloc[:20])):
        days = dates[0].cells.ffill().astype(str).str.replace(r"( 00:00:00|\.0)$", "", regex=True)
        cells = days + " " + cells.astype(str)
    return parse_timestamps(cells, options.dates, raw, is_uniform)


def _convert_numeric_times(
    raw: RawTable, column: Column, values: Floats, max_step: float
) -> tuple[Floats, float]:
    known = values[np.isfinite(values)]
    if not (step := compute_median_step(known)):
        return values, 0.0
    name, median = column.name, float(np.median(known))
    label = re.split(" (?:since|after|from) ", get_unit_label(column).casefold())[0]
    unit = match_unit(label, "time") or find_unit(column, "time") or match_unit(name, "time")
    if unit and unit.si == 1:
        return _unwrap_midnight(values), 0.0
    if unit:
        return (values - median) * unit.si, median * unit.si
    for unit_name, unit_s in _UNIX_UNITS.items():
        if median * unit_s >= _MIN_UNIX_S:
            raw.assumed.append(f'"{name}" counts {unit_name}, from the size of its values.')
            return (values - median) * unit_s, median * unit_s
    if 20_000 < median < 800_000 and (step < 5e-4 or np.ptp(known) < 2):
        program = "MATLAB" if median > 600_000 else "spreadsheet"
        raw.assumed.append(f'"{name}" counts days, as {program} dates do.')
        return np.round((values - median) * DAY_S, 4), (median - _UNIX_EPOCH_DAYS[program]) * DAY_S
    if (clock := _try_convert_hhmmss(values, known, step)) is not None:
        raw.assumed.append(f'"{name}" is a clock time written as hhmmss.')
        return clock, 0.0
    if step > max_step or (step < 1 / _MAX_RATE_HZ and np.isfinite(max_step)):
        raise _build_unit_error(name, step, max_step)
    if median < _MIN_UNIX_S:
        raw.assumed.append(f'"{name}" has no unit and is taken to be in seconds.')
    return _unwrap_midnight(values), 0.0


def _build_unit_error(name: str, step: float, max_step: float) -> InputError:
    """List the units that give a plausible rate, each with the option that selects it."""
    min_rate_hz = _MIN_RATE_HZ if max_step == _MAX_MOTION_STEP_S else 1 / DAY_S
    choices = [
        f"{format_column_option('time', f'{name}({symbol})')} for {unit_name} ({rate_hz:.4g} Hz)"
        for symbol, unit_name in _SUGGESTED_UNITS.items()
        if min_rate_hz <= (rate_hz := 1 / (step * UNITS["time"][symbol].si)) <= _MAX_RATE_HZ
    ]
    return InputError(
        f'"{name}" has no unit and advances by {step:g} a row. Give '
        f"{', or '.join([*choices, 'the sampling rate'])} with {format_option('rate')}."
    )


def _unwrap_midnight(seconds: Floats) -> Floats:
    """Seconds of the day start again at midnight; other counts are unchanged."""
    return unwrap_clock(seconds) if DAY_S - 60 < np.nanmax(seconds) <= DAY_S else seconds


def _try_convert_hhmmss(values: Floats, known: Floats, step: float) -> Floats | None:
    """Convert numbers that are hhmmss, which shows as a jump of 40 at every new minute."""
    valid = (known >= 0) & (known < 240_000) & (known % 100 < 60) & (known // 100 % 100 < 60)
    if not valid.all():
        return None
    clock = unwrap_clock(convert_hhmmss(values))
    new_minute = (np.abs(np.diff(values)) > 40 + step / 2) & (np.abs(np.diff(clock)) < 1.5 * step)
    return clock if step < 30 and new_minute.any() else None


def _parse_calendar_columns(raw: RawTable, options: ReadOptions) -> RowTimes | None:
    """Combine separate columns, from `hour`, `minute` and `second` up to `year`."""
    columns = find_columns(raw, CALENDAR, options)
    if not {"hour", "minute", "second"} <= set(columns):
        return None
    parts = {part: parse_numbers(column, raw.decimal)[0] for part, column in columns.items()}
    t = 3600 * parts["hour"] + 60 * parts["minute"] + parts["second"]
    name = ", ".join(column.name for column in columns.values())
    if len(parts) < len(CALENDAR):
        return RowTimes(unwrap_clock(t), 0.0, name)
    dates = pd.to_datetime(pd.DataFrame({p: parts[p] for p in CALENDAR[:3]}), errors="coerce")
    midnights, origin_s = parse_timestamps(dates, None, raw, is_uniform=True)
    return RowTimes(t + midnights, origin_s, name)
