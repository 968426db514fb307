"""Dates and clock times, parsed to seconds."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
from dateutil import parser

from compendium.arrays import Floats
from compendium.errors import InputError, format_option
from compendium.logs.raw import RawTable, sanitize_text

DAY_S = 86400.0
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+][\d:]+)?"
_TIMESTAMP = re.compile(
    r"(?P<date>\d\d\+\d{3}:|.*?)(?P<hour>\d{1,2}):(?P<minute>\d\d?)(?::(?P<second>\d\d?))?"
    r"(?:(?P<mark>[.,:])(?P<fraction>\d+))? ?(?P<half>[ap]m\b)?(?P<rest>.*)",
    re.I,
)
_DAY_OF_YEAR = re.compile(r"\d\d\+\d{3}:")
_DATE = re.compile(
    r"\d[-/.年]\d+[-/.月]\d|\d{6}|\d\d\+\d{3}:|\d[- ]?[a-z]{3}[- ]|[a-z]{3}\.? \d", re.I
)


def has_clock_time(cell: object) -> bool:
    return bool(_TIMESTAMP.fullmatch(str(cell).strip()))


def has_date(cell: object) -> bool:
    match = _TIMESTAMP.fullmatch(str(cell).strip())
    return bool(match and _DATE.search(f"{match['date']}|{match['rest']}"))


def convert_hhmmss(hhmmss: Floats) -> Floats:
    """Convert a clock time written as one number to seconds of the day."""
    return hhmmss // 10_000 * 3600 + hhmmss // 100 % 100 * 60 + hhmmss % 100


def unwrap_clock(seconds: Floats, period: float = DAY_S) -> Floats:
    """Add `period` at each point where a clock wraps, as at midnight."""
    known = ~np.isnan(seconds)
    steps = np.diff(seconds[known], prepend=seconds[known][:1])
    # A step forward of almost a period is one timestamp out of order at midnight, not a gap.
    wrap_count = (steps < -period / 2).astype(int) - (steps > 0.99 * period)
    unwrapped = seconds.copy()
    unwrapped[known] += period * np.cumsum(wrap_count)
    return unwrapped


def parse_timestamps(
    cells: pd.Series, order: str | None, raw: RawTable, is_uniform: bool
) -> tuple[Floats, float]:
    """Return the cells as seconds, or NaN, and the Unix time of zero if they have dates."""
    if cells.dtype.kind == "m":
        return cells.dt.total_seconds().to_numpy(float), 0.0
    first = cells.dropna().iloc[:20].astype(str)
    if cells.dtype.kind == "M" or first.str.fullmatch(_ISO).all():
        stamps = pd.to_datetime(cells, format="ISO8601", utc=True, errors="coerce")
        if stamps.count():
            origin = stamps.min()
            return (stamps - origin).dt.total_seconds().to_numpy(float), origin.timestamp()
    # pandas needs one format for all rows, which a local timestamp's optional fraction breaks.
    dates: dict[str, int] = {}
    parts: Floats = np.fromiter((_split_timestamp(c, dates) for c in cells.tolist()), "2f8")
    codes, clock = parts[:, 0].astype(int), parts[:, 1]
    if not any(map(_DATE.search, dates)):
        example = next(filter(None, map(_TIMESTAMP.fullmatch, first.str.strip())), None)
        if example and not example["second"]:
            return _parse_two_field_times(clock, example, raw, is_uniform), 0.0
        return unwrap_clock(clock), 0.0
    return _parse_dates(list(dates), codes, order, raw) + clock, _EPOCH.timestamp()


def _parse_two_field_times(
    clock: Floats, example: re.Match[str], raw: RawTable, is_uniform: bool
) -> Floats:
    """Read 12:01 as hours and minutes or minutes and seconds, by the rate that results."""
    if example["fraction"]:
        return unwrap_clock(clock, 3600.0)
    ticks, rows = np.unique(clock[~np.isnan(clock)], return_counts=True)
    example_text = sanitize_text(example[0])
    if ticks[-1] >= DAY_S or (is_uniform and np.median(rows) < 30):
        raw.assumed.append(f'Times such as "{example_text}" are taken as minutes and seconds.')
        return unwrap_clock(clock / 60, 3600.0)
    if len(ticks) > 1 and np.median(np.diff(ticks)) >= 600:
        raise InputError(
            f'"{example_text}" could be hours and minutes or minutes and seconds. '
            "Write it as hh:mm:ss."
        )
    raw.assumed.append(f'Times such as "{example_text}" are taken as hours and minutes.')
    return unwrap_clock(clock)


def _split_timestamp(cell: object, dates: dict[str, int]) -> tuple[int, float]:
    """Split a timestamp into its date's index in `dates` and its second of the day.

    A log has few distinct dates, so a slow, flexible parser costs little.
    """
    match = _TIMESTAMP.fullmatch(str(cell).strip())
    if not match:
        return -1, np.nan
    date, hour, minute, second, mark, fraction, half, rest = match.groups("")
    if mark == ":":
        fraction = fraction.zfill(3)  # A fourth field counts milliseconds.
    if fraction and not second:
        hour, minute, second = "0", hour, minute
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    seconds = 3600 * hours + 60 * int(minute) + float(f"0{second}.{fraction}")
    return dates.setdefault(f"{date}|{rest}", len(dates)), seconds


def _parse_date(text: str, day_first: bool) -> float:
    date, rest = text.split("|", 1)
    if _DAY_OF_YEAR.fullmatch(date):
        start = datetime(2000 + int(date[:2]), 1, 1, tzinfo=UTC)
        return (start + timedelta(int(date[3:6]) - 1) - _EPOCH).total_seconds()
    date = re.sub("[年月]", "-", date).rstrip("T_-:,日 ")
    year_first = re.search(r"(?<!\d)\d{4}[-/.]\d|\d{8}", date)
    try:
        parsed = parser.parse(
            f"{date} 00:00:00 {rest}",
            default=_EPOCH,
            dayfirst=day_first and not year_first,
            fuzzy=True,
            tzinfos=lambda _name, offset: offset or 0,
        )
    except (ValueError, OverflowError):
        return np.nan
    return (parsed - _EPOCH).total_seconds()


def _parse_dates(dates: list[str], codes: np.ndarray, order: str | None, raw: RawTable) -> Floats:
    day_first, month_first = (
        np.array([*(_parse_date(date, first) for date in dates), np.nan]) for first in (True, False)
    )
    if order is None:
        order = _infer_date_order(dates, day_first, month_first, raw)
    return (month_first if order == "month-first" else day_first)[codes]


def _infer_date_order(
    dates: list[str], day_first: Floats, month_first: Floats, raw: RawTable
) -> str:
    """Infer the order of day and month from a number above 12, unless it makes no difference."""
    pairs = [m for date in dates if (m := re.search(r"(?<![\d/.-])(\d\d?)[-/.](\d\d?)[-/.]", date))]
    if any(int(pair[1]) > 12 for pair in pairs):
        return "day-first"
    if any(int(pair[2]) > 12 for pair in pairs):
        return "month-first"
    shifts = day_first - month_first
    if len(np.unique(shifts[~np.isnan(shifts)])) > 1:
        raise InputError(
            f'the date "{sanitize_text(dates[0].split("|")[0])}" could have its day or its month '
            f"first. Give {format_option('dates', 'day-first')} or "
            f"{format_option('dates', 'month-first')}."
        )
    if np.nan_to_num(shifts).any():
        raw.assumed.append(
            "The date is taken to have its day first, which changes no interval. If it has not, "
            f"give {format_option('dates', 'month-first')}."
        )
    return "day-first"
