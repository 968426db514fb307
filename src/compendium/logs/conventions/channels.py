"""Define a table's channels and clock from fields whose meaning a format specifies."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pandas as pd

from compendium.arrays import Floats
from compendium.logs.numbers import parse_numbers
from compendium.logs.raw import Column, RawTable

_MAX_LATENCY_S = 1.0


def read_fields(raw: RawTable, columns: Sequence[Column | None]) -> Floats | None:
    """Stack a vector's columns to shape (size, row_count), or return None if they are unset."""
    if not all(columns):
        return None
    values = np.array([parse_numbers(column, raw.decimal)[0] for column in columns if column])
    return values if np.nan_to_num(values).any() else None


def define_channels(
    raw: RawTable, channels: Sequence[str], columns: Sequence[Column | None], unit: str
) -> None:
    """Define each channel that has a column, unless all are zero, as unset fields are."""
    found = {channel: c for channel, c in zip(channels, columns, strict=True) if c}
    if found and read_fields(raw, list(found.values())) is not None:
        for channel, column in found.items():
            raw.channels[channel] = Column(column.name, column.cells, unit, faults=column.faults)


def negate_channels(raw: RawTable, channels: Sequence[str]) -> None:
    """Negate those of `channels` that are defined."""
    for column in filter(None, map(raw.channels.get, channels)):
        column.cells = pd.Series(-parse_numbers(column, raw.decimal)[0])


def convert_quaternion_frames(raw: RawTable, world: str, body: str) -> None:
    """Convert the defined quaternion to rotate FRD body axes into NED.

    `world` is "ENU", "NWU" or "NED", and `body` is "FLU" or "FRD".
    """
    columns = [raw.channels.get(channel) for channel in ("qx", "qy", "qz", "qw")]
    if (parts := read_fields(raw, columns)) is None:
        return
    # Each change of frame is a product with a half turn. Unlike Rotation, this keeps NaN and norms.
    x, y, z, w = parts
    if body == "FLU":
        x, y, z, w = w, z, -y, -x
    if world == "NWU":
        x, y, z, w = -w, z, -y, x
    elif world == "ENU":
        x, y, z, w = -np.sqrt(0.5) * np.array([w + z, w - z, y - x, -x - y])
    for column, values in zip(filter(None, columns), (x, y, z, w), strict=True):
        column.cells = pd.Series(values)


def define_clock(raw: RawTable, name: str, seconds: Floats) -> None:
    """Define the table's time as the sender's own timestamps, in which zero means unset."""
    if (seconds > 0).mean() > 0.5:
        # A simulation may start at zero.
        is_set = (seconds > 0) | (np.nanmedian(seconds) < 1e8) & (np.arange(len(seconds)) == 0)
        raw.channels["time"] = Column(name, pd.Series(np.where(is_set, seconds, np.nan)), "s")
        raw.has_trusted_times = True


def split_messages(
    raw: RawTable,
    by_message: Mapping[str, list[Column]],
    receipts: Column,
    define_table: Callable[[RawTable, str], None],
) -> list[RawTable]:
    """Split an export whose rows hold different messages into a table for each, on one clock."""
    receipt_s, receipt_times = parse_numbers(receipts, raw.decimal)[0], {}
    for message, columns in by_message.items():
        if (rows := np.any([column.cells.notna() for column in columns], axis=0)).any():
            own = [Column(c.name, c.cells[rows].reset_index(drop=True)) for c in columns]
            table = RawTable(own, message, decimal=raw.decimal, matches_names=False)
            table.dropped, table.assumed = raw.dropped.copy(), raw.assumed.copy()
            define_table(table, message)
            receipt_times[table] = receipt_s[rows]
    align_clocks(receipt_times)
    return list(receipt_times)


def align_clocks(receipt_times: Mapping[RawTable, Floats]) -> None:
    """Put every table of a recording on the clock of the table with the lowest rank.

    A table keeps its own timestamps if they are on that clock. Otherwise its receipt times, in
    seconds, are mapped to that clock, which preserves the order of receipt.
    """
    own_times = {
        t: t.channels["time"].cells.to_numpy() for t in receipt_times if "time" in t.channels
    }
    offsets = {table: np.nanmedian(receipt_times[table] - t) for table, t in own_times.items()}
    reference = min(own_times, key=lambda table: (table.rank, -len(table)), default=None)
    has_reset = False
    if reference is not None:
        is_set = np.isfinite(own_times[reference])
        receipts, t = receipt_times[reference][is_set], own_times[reference][is_set]
        # After a reboot the sender's clock continues from the time that passed at the receiver.
        is_reset = np.diff(t, prepend=t[0]) < -_MAX_LATENCY_S
        if has_reset := bool(is_reset.any()):
            t = t + np.cumsum(is_reset * np.diff(receipts - t, prepend=0))
            reference.channels["time"].cells = pd.Series(t, np.flatnonzero(is_set)).reindex(
                range(len(is_set))
            )
            reference.assumed.append("The sender's clock restarts. Receipt times bridge each gap.")
    for table, seconds in receipt_times.items():
        table.is_concurrent = table.has_trusted_times = True
        if reference is not None:
            is_aligned = abs(offsets.get(table, np.inf) - offsets[reference]) < _MAX_LATENCY_S
            if table is reference or (is_aligned and not has_reset):
                continue
            if abs(offsets[reference]) >= _MAX_LATENCY_S or has_reset:
                seconds = seconds - np.interp(seconds, receipts, receipts - t)
        table.channels["time"] = Column("receipt time", pd.Series(seconds), "s")
        table.assumed.append(f'"{table.title}" is timed by its receipt.')
    # A clock that counts from boot takes its date from the receiver.
    if reference is not None and receipts[0] - t[0] > 1e8:
        for clock in (table.channels["time"] for table in receipt_times):
            clock.cells = clock.cells + round(receipts[0] - t[0], 3)
