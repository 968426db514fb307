"""What NMEA and TSS1 logs share: checksums, GNSS time sentences, and a logger's timestamps."""

import io
import re
from csv import QUOTE_NONE
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats, Ints
from compendium.errors import InputError
from compendium.logs.dates import DAY_S, convert_hhmmss, has_clock_time, unwrap_clock
from compendium.logs.options import NO_OPTIONS
from compendium.logs.order import distribute_shared_timestamps
from compendium.logs.raw import Column, RawTable
from compendium.logs.timestamps import parse_row_times

# Ashtech's other $PASHR sentences have a word where this one has its time.
NMEA_ATTITUDE = re.compile(rb"\$(PSXN,23|PASHR(?=,[\d.]*,)|PRDID),")
TSS1 = re.compile(rb":[0-9A-Fa-f]{6} ([ +-]?\d{4})([A-Za-z?])([ +-]?\d{4}) ([ +-]?\d{4})")
_NUMBER = re.compile(r"(?<![\w.])(\d+(?:\.\d+)?)(?![\w.])")
_DATE_SEPARATOR = r"[,;\t](?=\d\d?:)"
_LINE_END = re.compile(rb'[ \t"]*\n')
# A character that is no hexadecimal digit makes a checksum negative.
_HEX_VALUES = np.array(["0123456789abcdef".find(chr(i).lower()) for i in range(256)])
_HEX_VALUES[_HEX_VALUES < 0] = -256


@dataclass
class Sentences:
    """Every sentence of one type, in file order."""

    offsets: Ints
    bodies: list[bytes]
    """The text between the tag and the checksum, which is empty if the sentence is damaged."""
    is_damaged: Bools
    is_truncated: bool
    """Whether an incomplete last line was left out."""

    def parse_fields(self, count: int) -> Floats:
        """Parse the first `count` fields to an array of shape (count, n), with NaN for text."""
        if not self.bodies:
            return np.empty((count, 0))
        # pandas takes the table's width from its first row, and `usecols` ignores further fields.
        lines = io.BytesIO(b"\n,".join([b"," * count, *self.bodies]))
        frame = pd.read_csv(
            lines, header=None, usecols=range(1, count + 1), quoting=QUOTE_NONE, low_memory=False
        )
        return frame.iloc[1:].apply(pd.to_numeric, errors="coerce").to_numpy(float).T

    def get_latest(self, values: Floats, offsets: Ints) -> Floats:
        """Get the last of `values`, one for each sentence, that is not NaN before each offset."""
        is_known = ~np.isnan(values)
        return np.r_[np.nan, values[is_known]][np.searchsorted(self.offsets[is_known], offsets)]


def scan_sentences(text: bytes, tag: bytes) -> Sentences:
    """Find the NMEA sentences that match the pattern `tag`, and verify their checksums."""
    matches = re.finditer(rb"\$" + tag + rb',([^*"\n]*)', text)
    spans = np.fromiter(chain.from_iterable((m.start(), *m.span(1)) for m in matches), np.int64)
    if not len(spans):
        return Sentences(np.array([], int), [], np.array([], bool), False)
    offsets, starts, stops = spans.reshape(-1, 3).T
    bodies = [text[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
    data = np.frombuffer(text + b"\n" * 4, np.uint8)
    computed = np.bitwise_xor.reduceat(data, np.column_stack([offsets + 1, stops]).ravel())[::2]
    checksums = 16 * _HEX_VALUES[data[stops + 1]] + _HEX_VALUES[data[stops + 2]]
    has_checksum = (data[stops] == ord("*")) & (checksums >= 0)
    # Where sentences carry checksums, one without has lost its end.
    has_checksums = has_checksum[:1000].any()
    is_damaged = np.where(has_checksum, checksums != computed, has_checksums)
    ends = stops + 3 * has_checksum
    for index in np.flatnonzero(data[ends] != ord("\n")):
        is_damaged[index] |= not _LINE_END.match(data.data, ends[index])
    is_truncated = text.find(b"\n", offsets[-1]) < 0 and bool(
        is_damaged[-1]
        or (not has_checksums and not _has_known_punctuation(bodies[-1], bodies[-20:-1]))
    )
    count = len(bodies) - is_truncated
    for index in np.flatnonzero(is_damaged):
        bodies[index] = b""
    return Sentences(offsets[:count], bodies[:count], is_damaged[:count], is_truncated)


def _has_known_punctuation(body: bytes, others: list[bytes]) -> bool:
    return re.sub(rb"[^,.]", b"", body) in {re.sub(rb"[^,.]", b"", other) for other in others}


def build_time_column(
    text: bytes, offsets: Ints, raw: RawTable, own_seconds: Floats | None = None
) -> Column | None:
    """Time the sentences at `offsets` by their own clock, the GNSS sentences, or the logger.

    The logger comes last because its timestamps may be those of a replay. `own_seconds` are
    seconds of the day.
    """
    gnss_s = _read_gnss_times(text, offsets)
    if own_seconds is not None and np.isfinite(own_seconds).mean() > 0.5:
        t = _add_dates(
            own_seconds, gnss_s if _has_dates(gnss_s) else _read_logger_times(text, offsets)
        )
        return Column("$PASHR time", pd.Series(t), "s", "time")
    if gnss_s is None:
        return _read_logger_column(text, offsets)
    is_shared = (np.diff(gnss_s) == 0).mean() > 0.3
    logger_s = _read_logger_times(text, offsets) if is_shared or not _has_dates(gnss_s) else None
    if not _has_dates(gnss_s):
        gnss_s = _add_dates(gnss_s, logger_s)
    if is_shared and logger_s is not None and np.nanstd(logger_s - gnss_s) < 1:
        return _read_logger_column(text, offsets)
    if is_shared:
        raw.assumed.append("Samples are spaced evenly between the GNSS time sentences.")
    is_known = np.isfinite(gnss_s)
    gnss_s[is_known] = distribute_shared_timestamps(gnss_s[is_known])
    return Column("GNSS time sentences", pd.Series(gnss_s), "s", "time")


def _read_gnss_times(text: bytes, offsets: Ints) -> Floats | None:
    """Read the last time before each offset, from the first of ZDA, RMC and GGA that has times."""
    for tag, field_count in ((b"ZDA", 4), (b"RMC", 9), (b"GGA", 1)):
        sentences = scan_sentences(text, rb"\w\w" + tag)
        fields = sentences.parse_fields(field_count)
        seconds = convert_hhmmss(fields[0])
        if tag != b"GGA" and len(seconds):
            ddmmyy = fields[-1]
            year = 1980 + (ddmmyy % 100 + 20) % 100
            day, month, year = (
                fields[1:] if tag == b"ZDA" else (ddmmyy // 1e4, ddmmyy // 100 % 100, year)
            )
            parts = pd.DataFrame({"year": year, "month": month, "day": day})
            midnights = pd.to_datetime(parts, errors="coerce") - pd.Timestamp(0)
            dated = midnights.dt.total_seconds().to_numpy() + seconds
            # A date that does not advance at midnight is a placeholder.
            is_stuck = (np.diff(dated[np.isfinite(dated)]) < -0.9 * DAY_S).any()
            if np.isfinite(dated).sum() > np.isfinite(seconds).sum() / 2 and not is_stuck:
                seconds = dated
        t = sentences.get_latest(seconds, offsets)
        is_mostly_set = 2 * np.isfinite(seconds).sum() > len(seconds)
        if is_mostly_set and np.isfinite(t).mean() >= 0.5 and np.nanmax(t) > np.nanmin(t):
            return t
    return None


def _has_dates(t: Floats | None) -> bool:
    return t is not None and bool(np.nanmedian(t) > 1e8)


def _add_dates(day_seconds: Floats, reference_s: Floats | None) -> Floats:
    """Add the days of a dated clock that runs at the same speed, or else count the midnights."""
    if reference_s is not None and _has_dates(reference_s):
        offsets_s = pd.Series(reference_s).ffill().bfill().to_numpy() - day_seconds
        # The logger may keep local time.
        zone_s = (offsets_s[np.isfinite(offsets_s)][0] + DAY_S / 2) % DAY_S - DAY_S / 2
        days = np.round((offsets_s - zone_s) / DAY_S)
        if np.nanmedian(np.abs(offsets_s - zone_s - DAY_S * days)) < 10:
            return day_seconds + DAY_S * days
    return unwrap_clock(day_seconds)


def _read_logger_column(text: bytes, offsets: Ints) -> Column | None:
    """Read the timestamps that a logger wrote at the start of the lines, if it wrote any."""
    line_starts = np.r_[0, np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n")) + 1]
    starts = line_starts[np.searchsorted(line_starts, offsets, side="right") - 1]
    spans = zip(starts.tolist(), offsets.tolist(), strict=True)
    cells = pd.Series([text[i:j].decode().strip(' \t,;[]<>"') for i, j in spans], dtype=object)
    sample = cells.iloc[:20]
    if sample.str.endswith("\\").any():
        # In an NMEA 4 tag block, `c` is Unix time and `n` counts lines.
        cells = pd.to_numeric(cells.str.extract(r"[\\,]c:(\d+(?:\.\d+)?)")[0])
    elif any(map(has_clock_time, sample)):
        # A date and a time may be separate fields.
        if sample.str.contains(_DATE_SEPARATOR).any():
            cells = cells.str.replace(_DATE_SEPARATOR, " ", regex=True)
    elif any(map(_NUMBER.search, sample)):
        cells = pd.to_numeric(cells.str.extract(_NUMBER)[0])
    else:
        return None
    return Column("logger stamp", cells, standard_name="time") if cells.count() else None


def _read_logger_times(text: bytes, offsets: Ints) -> Floats | None:
    column = _read_logger_column(text, offsets)
    try:
        times = parse_row_times(RawTable([column]), NO_OPTIONS, True) if column else None
    except InputError:
        return None  # An instrument's clock is available, so the logger's is not needed.
    return times.t + times.origin_s if times else None
