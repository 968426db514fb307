"""A ship's roll and pitch in degrees, its heave in metres, and its covariates."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from compendium.arrays import Floats
from compendium.errors import InputError, format_option
from compendium.logs.cleaning import Readings
from compendium.logs.columns import build_missing_column_error, find_columns, resolve_channel_unit
from compendium.logs.names import CHANNELS
from compendium.logs.options import ReadOptions, format_units_option
from compendium.logs.raw import RawTable
from compendium.logs.resampling import Samples, decimate_samples
from compendium.logs.schemas import Channels
from compendium.logs.schemas.attitude import add_euler_columns
from compendium.logs.schemas.ship_covariates import (
    AS_LOGGED,
    HEADING,
    convert_covariates,
    differentiate_heading,
    find_covariates,
)
from compendium.logs.sensor_check import (
    FAULT_NAMES,
    FILL_VALUE,
    FROZEN,
    MISSING,
    REPEATED,
    SPIKE,
    SensorCheck,
)
from compendium.logs.units import ANGLE_UNITS, DEGREE, RADIAN, split_words

_MAX_GAP_ROWS, _MAX_LOST_ROWS = 20, 10_000


def read_ship_channels(raw: RawTable, options: ReadOptions, max_rate_hz: float | None) -> Channels:
    """Read the motions and covariates onto an even grid, decimated to at most `max_rate_hz`."""
    add_euler_columns(raw, options)
    columns = find_columns(raw, CHANNELS["ship"], options)
    if not columns:
        raise build_missing_column_error(raw, "roll, pitch or heave", "roll")
    covariates = find_covariates(raw, options, columns)
    readings = Readings(raw, columns | covariates, options)
    units = {}
    angles = [readings.values[channel] for channel in columns if channel != "heave"]
    wraps_at_two_pi = any(map(_wraps_at_two_pi, angles))
    default_unit = ANGLE_UNITS.get(options.units or "")
    for channel, column in columns.items():
        values, unit = readings.values[channel], resolve_channel_unit(raw, channel, column)
        if channel == "heave":
            units[channel] = "m" if unit else AS_LOGGED
            values *= unit.si if unit else 1
            if "up" in split_words(f"{column.name} {column.unit}"):
                raw.assumed.append(
                    f'"{column.name}" is positive up, and is negated to positive down.'
                )
                values *= -1
            continue
        if unit and options.units and unit != ANGLE_UNITS[options.units]:
            raw.assumed.append(
                f'"{column.name}" is labelled {unit.symbol}, which overrides '
                f"{format_option('units')}."
            )
        if not (unit := unit or default_unit) and wraps_at_two_pi:
            unit = RADIAN
            raw.assumed.append(f'"{column.name}" has no unit; read as rad (angles wrap at 2π).')
        units[channel] = "deg" if unit else AS_LOGGED
        if unit:
            values *= unit.si / DEGREE.si
            readings.reject(channel, "angle beyond 360°", np.abs(values) > 360)
        if _unwrap_angle(values):
            raw.assumed.append(f'"{column.name}" wraps at 360°, and is unwrapped.')

    units |= convert_covariates(readings, covariates, options)
    _omit_constant_channels(readings, columns)
    readings.omit_sparse_channels([channel for channel in readings.values if channel in columns])
    if not (motions := [channel for channel in columns if channel in readings.values]):
        raise InputError(f"none of {', '.join(columns)} is usable. {raw.assumed[-1]}")
    if HEADING in readings.values:
        units["yaw_rate"] = "deg/s" if units[HEADING] == "deg" else AS_LOGGED
    samples = _resample_checked(readings, motions)
    units = {str(channel): units[str(channel)] for channel in samples.table}
    if unlabelled := [c for c in ("roll", "pitch") if units.get(c) == AS_LOGGED]:
        raw.assumed.append(
            f"The file gives no unit for {' or '.join(unlabelled)}. "
            f"{format_units_option()} sets it."
        )
    return Channels(decimate_samples(samples, max_rate_hz, raw), units, readings.names)


def _has_wraps(degrees: Floats) -> bool:
    """Test for steps of almost 360° in a signal whose other steps are small."""
    steps = np.abs(np.diff(degrees[~np.isnan(degrees)]))
    if not (steps > 330).any():
        return False
    return bool(((steps > 30) & (steps <= 330)).mean() <= 0.01 and steps.max() <= 360.1)


def _wraps_at_two_pi(values: Floats) -> bool:
    """Test for wraps in values from 0 to 2π or from -π to π, which rules out a spike."""
    if not _has_wraps(np.degrees(values)):
        return False
    low, high = np.nanmin(values), np.nanmax(values)
    return bool((low >= 0 and high < 6.29) or max(-low, high) < 3.15)


def _unwrap_angle(degrees: Floats) -> bool:
    """Unwrap in place: some sensors log -0.5° as 359.5°, and an inverted one is near ±180°."""
    if not _has_wraps(degrees):
        return False
    known = degrees[~np.isnan(degrees)]
    centre = 180 * (90 < known[0] % 360 < 270)
    degrees -= 360 * np.round((degrees - centre) / 360)
    return True


def _omit_constant_channels(readings: Readings, motions: Collection[str]) -> None:
    for channel, values in list(readings.values.items()):
        known = values[~np.isnan(values)]
        if channel not in motions and not len(known):
            readings.omit_channel(channel, "has no usable values")
        elif len(known) >= 2 and not np.ptp(known):
            if readings.values.keys() & set(motions) == {channel}:
                raise InputError(
                    f'"{readings.names[channel]}" never changes: the sensor is frozen.'
                )
            readings.omit_channel(channel, "never changes")


def _resample_checked(readings: Readings, motions: Collection[str]) -> Samples:
    """Put the rows on a grid after the sensor check, and keep the incomplete rows at the end."""
    last_codes: dict[str, int] = {}

    def check_sensors(table: pd.DataFrame, rate_hz: float) -> pd.DataFrame:
        if is_derived:
            heading = table["yaw_rate"].to_numpy()
            table["yaw_rate"] = differentiate_heading(heading, table.index.to_numpy(), rate_hz)
        # A few rows of NaN stand for a gap of any length.
        rows = (
            np.cumsum(np.diff(table.index, prepend=table.index[0] - 1).clip(max=_MAX_GAP_ROWS)) - 1
        )
        values = np.full((rows[-1] + 1, table.shape[1]), np.nan)
        values[rows] = table.to_numpy()
        codes = SensorCheck(list(table), rate_hz, values).classify_samples(values)[rows]
        is_motion = table.columns.isin(list(motions))
        is_counted = (codes[:, is_motion] == MISSING).any(axis=1)
        for code in (FILL_VALUE, SPIKE, FROZEN):
            is_faulty = (codes[:, is_motion] == code).any(axis=1)
            readings.raw.count_dropped(FAULT_NAMES[code], is_faulty & ~is_counted)
            is_counted |= is_faulty
        last_codes.update(zip(table, codes[-1].tolist(), strict=True))
        return table.mask(codes > REPEATED)

    if is_derived := HEADING in readings.values:
        readings.rename_channel(HEADING, "yaw_rate")
        readings.raw.assumed.append("yaw_rate is the change of the heading between samples.")
    samples = readings.resample_to_grid(readings.values.keys() - set(motions), check_sensors)
    assert samples.readings is not None
    timed = np.flatnonzero(np.isfinite(readings.t))
    has_motion = np.isfinite([readings.values[channel][timed] for channel in motions]).any(axis=0)
    # Rows without any motion are dropped, but at the end they show that the newest row is stale.
    lost_s = readings.t[timed[-1]] - readings.t[timed[has_motion][-1]]
    if (lost_count := round(lost_s * samples.rate_hz)) > 0:
        steps = np.unique(np.append(np.arange(1, min(lost_count, _MAX_LOST_ROWS)), lost_count))
        times = samples.readings.index.append(
            pd.Index(samples.readings.index[-1] + steps / samples.rate_hz)
        )
        samples.readings, last_codes = (
            samples.readings.reindex(times),
            dict.fromkeys(last_codes, MISSING),
        )
    samples.final_faults = {
        channel: readings.get_fault(channel, timed[-1]) if code == MISSING else FAULT_NAMES[code]
        for channel, code in last_codes.items()
        if code > REPEATED
    }
    return samples
