"""From the selected columns to timed rows, counting every row that is dropped."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats
from compendium.errors import InputError, format_option
from compendium.logs import joining
from compendium.logs.columns import find_columns, find_own_column, split_unit_override
from compendium.logs.names import EARTH_VELOCITY
from compendium.logs.numbers import parse_numbers
from compendium.logs.options import ReadOptions, format_column_option
from compendium.logs.order import deduplicate_timestamps, sort_by_time
from compendium.logs.raw import Column, RawTable
from compendium.logs.resampling import GridCheck, Samples, UnevenTimesError, snap_to_grid
from compendium.logs.sentinels import find_command_fill_values, find_fill_values
from compendium.logs.timestamps import (
    check_motion_rate,
    compute_median_step,
    compute_times_from_rate,
    parse_row_times,
)


class Readings:
    """The values of the selected columns on common rows, with NaN wherever one is unusable.

    Columns with different clocks are joined causally; see `joining`.

    Parameters
    ----------
    raw : RawTable
        It receives the notes and the counts of dropped rows.
    columns : dict
        Each channel's column, from `raw` or from a table linked to it.
    options : ReadOptions
    is_uniform : bool
        Whether the rows will be put on an even grid, or keep their own times.
    leading : collection of str
        The channels whose slowest stream gives the rows their times. The default is the first.
    inputs : collection of str
        A vehicle's inputs. For these and a rudder, a number such as -99 can be a real value.

    Attributes
    ----------
    t : ndarray of shape (row_count,)
        Seconds, or NaN for a row without a time.
    values : dict of ndarray of shape (row_count,)
        In the file's units. A schema converts them in place.
    names : dict
        The file's name for each channel, and for "time".
    """

    def __init__(
        self,
        raw: RawTable,
        columns: dict[str, Column],
        options: ReadOptions,
        is_uniform: bool = True,
        leading: Collection[str] = (),
        inputs: Collection[str] = (),
    ) -> None:
        self.raw, self.options, self._inputs = raw, options, set(inputs)
        self.names = {channel: column.name for channel, column in columns.items()}
        self.values: dict[str, Floats] = {}
        self._faults: dict[str, dict[str, Bools]] = {channel: {} for channel in columns}
        self._streams: dict[str, joining.Stream] = {}
        self._rate_hz, self._origin_s = options.rate, 0.0
        presence: dict[RawTable, dict[str, Bools]] = {}
        has_text, has_number = np.zeros((2, len(raw)), bool)
        for channel, column in columns.items():
            table = raw if column.table is None else column.table
            values, is_text = parse_numbers(column, table.decimal)
            self.values[channel] = values
            raw.assumed += column.notes
            presence.setdefault(table, {})[channel] = is_present = ~np.isnan(values)
            if table is raw:
                has_text, has_number = has_text | is_text, has_number | is_present
            faults = column.faults | {"text in place of a number": is_text}
            for reason, cells in faults.items():
                self.reject(channel, reason, cells)
            is_command = channel in inputs or channel == "rudder"
            find_marks = find_command_fill_values if is_command else find_fill_values
            self.reject(channel, "fill value", find_marks(values))
        for table, channels in presence.items():
            is_invalid = find_invalid_rows(table, "valid", self._get_options(table))
            for channel in channels:
                self.reject(channel, "flagged invalid", is_invalid)
        # A row of nothing but text is a comment or a repeated header, and takes no time.
        self._is_sample = has_number | ~has_text
        self.t = self._parse_times(is_uniform)
        self._join_streams(presence, leading or list(columns)[:1], is_uniform)

    def reject(self, channel: str, reason: str, cells: Bools) -> None:
        """Set `cells` of a channel to NaN, and count them under `reason`."""
        if cells.any():
            self.values[channel][cells] = np.nan
            self._faults[channel][reason] = cells | self._faults[channel].get(reason, False)

    def omit_channel(self, channel: str, reason: str) -> None:
        """Remove a channel, with a note that ends in `reason`."""
        self.raw.assumed.append(f'{channel} is left out: "{self.names.pop(channel)}" {reason}.')
        del self.values[channel], self._faults[channel]

    def rename_channel(self, channel: str, new_name: str | None) -> None:
        """Rename a channel, or with None remove it without a note."""
        for mapping in cast(list[dict], [self.names, self.values, self._faults]):
            item = mapping.pop(channel)
            if new_name:
                mapping[new_name] = item

    def get_fault(self, channel: str, row: int) -> str:
        """Get the reason why a channel has no value in a row."""
        faults = self._faults.get(channel, {}).items()
        return next((reason for reason, cells in faults if cells[row]), "missing value")

    def omit_sparse_channels(
        self, optional: Collection[str], max_step_s: float = joining.MAX_LEADING_STEP_S
    ) -> None:
        """Omit the `optional` channels that the user did not name and that would spoil the rest.

        These have under half as many values as the fullest channel, or are sampled more slowly
        than both `max_step_s` and the rows.
        """
        counts = {channel: np.isfinite(values).sum() for channel, values in self.values.items()}
        max_step_s = max(max_step_s, 1.5 * compute_median_step(self.t))
        named = set(self.options.columns)
        if named & set(EARTH_VELOCITY):  # One part cannot be rotated without the others.
            named |= set(EARTH_VELOCITY)
        for channel in optional:
            if channel in named and counts[channel]:
                continue
            hint = f"; {format_column_option(channel, self.names[channel])} keeps it"
            if counts[channel] < max(counts.values()) / 2:
                reason = f"has {counts[channel]:,} usable values in {len(self.t):,} rows"
                reason += self._format_main_fault(channel) + hint * bool(counts[channel])
                self.omit_channel(channel, reason)
            elif (stream := self._streams.get(channel)) and stream.step_s > max_step_s:
                self.omit_channel(channel, f"is sampled at only {1 / stream.step_s:.3g} Hz{hint}")

    def resample_to_grid(
        self, optional: Collection[str] = (), check: GridCheck | None = None
    ) -> Samples:
        """Put the rows on an even grid. A stated rate overrides times that disagree with it.

        A gap in one of the `optional` channels does not split the log: the channel holds its last
        value, or before it starts its first.
        """
        raw, rate_hz = self.raw, self._rate_hz
        dropped, assumed = raw.dropped.copy(), raw.assumed.copy()
        can_ignore_times = bool(rate_hz) and "time" in self.names and not self._streams
        try:
            table = self._build_sorted_table(is_uniform=True, optional=optional)
            samples = snap_to_grid(table, raw, rate_hz or raw.rate_hz, optional, check)
            if not rate_hz:
                check_motion_rate(samples.rate_hz, self.names.get("time"))
            if not can_ignore_times or samples.rate_hz == rate_hz:
                return replace(samples, start_s=samples.start_s + self._origin_s)
            finding = f"give {samples.rate_hz:.6g} Hz"
        except UnevenTimesError:
            if not can_ignore_times:
                raise
            finding = "are uneven"
        assert rate_hz
        name = self.names.pop("time")
        raw.dropped = dropped
        raw.assumed[:] = [note for note in assumed if not note.startswith(f'"{name}" has no unit')]
        raw.assumed.append(
            f'The times in "{name}" {finding}. They are ignored, gaps included, '
            f"for {format_option('rate', rate_hz)}."
        )
        self.t = compute_times_from_rate(raw, self.options, self._is_sample, rate_hz)
        self._origin_s = 0.0
        return self.resample_to_grid(optional, check)

    def keep_timestamps(self, repair: Callable[..., pd.DataFrame] | None = None) -> Samples:
        """Return the complete rows at the file's own times. `repair` replaces the sorting."""
        table = repair(self._build_timed_table()) if repair else self._build_sorted_table(False)
        table = table.dropna()
        t = table.index.to_numpy() - table.index[0]
        if not (step_s := compute_median_step(t)):
            raise InputError("it has fewer than two usable rows at different times.")
        breaks, filled = np.array([], int), np.zeros(len(t), bool)
        start_s = self._origin_s + table.index[0]
        return Samples(table.set_axis(t), 1 / step_s, breaks, filled, start_s=start_s)

    def _get_options(self, table: RawTable) -> ReadOptions:
        """A linked table takes only the options that apply to its clock."""
        if table is self.raw:
            return self.options
        name = self.options.columns.get("time")
        has_name = name and find_own_column(table, split_unit_override(table, name)[0])
        return ReadOptions(
            columns={"time": name} if name and has_name else {}, dates=self.options.dates
        )

    def _parse_times(self, is_uniform: bool) -> Floats:
        if times := parse_row_times(self.raw, self.options, is_uniform):
            self.names["time"], self._origin_s = times.name, times.origin_s
            return times.t
        if not (rate_hz := self.options.rate or self.raw.rate_hz):
            raise InputError(
                f"it has no times. Give the sampling rate in hertz with {format_option('rate')}, "
                f"or name the time column with {format_column_option('time')}."
            )
        if not self.options.rate:
            self.raw.assumed.append(
                f"There are no times. The file states a rate of {rate_hz:g} Hz."
            )
        return compute_times_from_rate(self.raw, self.options, self._is_sample, rate_hz)

    def _parse_linked_times(self, table: RawTable) -> Floats:
        """Parse a linked table's times, as seconds on this table's clock."""
        self.raw.assumed += table.assumed
        self.raw.dropped += table.dropped
        times = parse_row_times(table, self._get_options(table), is_uniform=False)
        if times is None or "time" not in self.names:
            title = self.raw.title if times else table.title
            raise InputError(f'"{title}" has no times, so it cannot be joined to another table.')
        return times.t + (times.origin_s - self._origin_s)

    def _join_streams(
        self, presence: dict[RawTable, dict[str, Bools]], leading: Collection[str], is_uniform: bool
    ) -> None:
        raw = self.raw
        groups = {t: joining.group_by_rows(rows, is_uniform) for t, rows in presence.items()}
        is_single = list(groups) == [raw] and len(groups[raw]) == 1
        if is_single and not (raw.has_trusted_times and is_uniform):
            return
        streams = []
        # A single stream that needs no grid is sorted later, and must be counted only then.
        report = RawTable([]) if is_single else raw
        for table in groups:
            t = self.t if table is raw else self._parse_linked_times(table)
            streams += joining.build_streams(t, groups[table], report, may_restart=is_single)
        lead = joining.select_leading_stream(streams, leading, self.options.columns)
        # Without times, the stated rate is that of the file's rows, not of the grid.
        self._rate_hz = self._rate_hz if "time" in self.names else None
        grid = joining.build_grid(lead, self._rate_hz) if is_uniform else None
        if is_single and not grid:
            return
        self.t, self._rate_hz = grid or (lead.t, self._rate_hz)
        self._streams = {channel: stream for stream in streams for channel in stream.channels}
        others = [stream for stream in streams if stream is not lead or grid]
        input_streams = [s for s in others if s is not lead and self._inputs & set(s.channels)]
        delay_s = max((joining.compute_input_delay(s, self.t) for s in input_streams), default=0)
        for channel, stream in self._streams.items():
            t = self.t + delay_s * (channel in self._inputs)
            rows = joining.find_latest_rows(stream, t) if stream in others else lead.rows
            if len(stream.t) and len(rows) and (rows < 0).all():
                raise joining.build_overlap_error(self.names[channel], stream, t, self._origin_s)
            self.values[channel] = self.values[channel][rows]
            faults = self._faults[channel].items()
            self._faults[channel] = {key: cells[rows] & (rows >= 0) for key, cells in faults}
            self.reject(channel, "no recent sample to join", rows < 0)
        basis = f"are on a grid of {grid[1]:g} Hz" if grid else f"follow {', '.join(lead.channels)}"
        if held := [f"{', '.join(s.channels)} ({1 / s.step_s:.3g} Hz)" for s in others]:
            raw.assumed.append(
                f"The rows {basis}. Each holds the latest sample at or before its time of: "
                f"{'; '.join(held)}."
            )
        if delay_s:
            self._origin_s += delay_s
            raw.assumed.append(
                f"Each row is timed {delay_s:.2g} s after its states, so that it holds the inputs "
                "that act over its step."
            )

    def _format_main_fault(self, channel: str) -> str:
        faults = self._faults.get(channel, {})
        return f" ({max(faults, key=lambda reason: faults[reason].sum())})" if faults else ""

    def _build_timed_table(self, optional: Collection[str] = ()) -> pd.DataFrame:
        """Collect the rows with a time and a value. A faulty row counts under its first reason."""
        table = pd.DataFrame(self.values, index=self.t)
        required = [channel for channel in table if channel not in optional]
        is_timed, is_missing = np.isfinite(self.t), table[required].isna().to_numpy()
        faults = [fault for channel in required for fault in self._faults.get(channel, {}).items()]
        faults += [("no readable time", ~is_timed), ("missing value", is_missing.any(axis=1))]
        is_faulty = np.zeros(len(table), bool)
        for reason, rows in faults:
            self.raw.count_dropped(reason, rows & ~is_faulty)
            is_faulty |= rows
        if empty := [channel for channel, values in self.values.items() if np.isnan(values).all()]:
            reason = self._format_main_fault(empty[0])
            raise InputError(
                f'"{self.names.get(empty[0], empty[0])}" has no usable values{reason}.'
            )
        if (~is_faulty).sum() < 2:
            reasons = "; ".join(f"{key}: {count:,}" for key, count in self.raw.dropped.items())
            raise InputError(
                f"it has fewer than two usable rows of {', '.join(required)}"
                + (f" ({reasons})." if reasons else ".")
            )
        return table[is_timed & ~is_missing.all(axis=1)]

    def _build_sorted_table(self, is_uniform: bool, optional: Collection[str] = ()) -> pd.DataFrame:
        table = self._build_timed_table(optional)
        table = sort_by_time(table if is_uniform else table.dropna(), self.raw, is_uniform)
        table = deduplicate_timestamps(table, self.raw, is_uniform)
        if table.drop(columns=list(optional)).notna().all(axis=1).sum() < 2:
            raise InputError("it has fewer than two usable rows at different times.")
        return table


def find_invalid_rows(raw: RawTable, flag_channel: str, options: ReadOptions) -> Bools:
    """Find the rows in which the table's `flag_channel` column, if it has one, is false."""
    if flags := find_columns(raw, [flag_channel], options).get(flag_channel):
        labels = flags.cells.astype(str).str.strip().str.casefold()
        return labels.isin(["0", "0.0", "false", "no", "n"]).to_numpy()
    return np.zeros(len(raw), bool)
