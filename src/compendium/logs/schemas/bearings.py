"""Bearings to a target in degrees from north, with the observer's track in metres."""

import re

import numpy as np

from compendium.errors import InputError, format_option
from compendium.logs.cleaning import Readings
from compendium.logs.columns import build_missing_column_error, find_columns, resolve_channel_unit
from compendium.logs.names import DIMENSIONS
from compendium.logs.options import ReadOptions, format_units_option
from compendium.logs.raw import Column, RawTable
from compendium.logs.schemas import Channels
from compendium.logs.schemas.geography import (
    convert_coordinate,
    parse_coordinate_column,
    project_positions,
)
from compendium.logs.units import ANGLE_UNITS, DEGREE

_UNITS = {"bearing": "deg", "own_x": "m", "own_y": "m"}
_MAX_RECKONING_GAP_STEPS = 10
_MIN_STEP_RATIO = 5
_YAW = re.compile("yaw|psi|ψ|偏航|艏摇|角度z", re.IGNORECASE)


def read_bearings_channels(
    raw: RawTable, options: ReadOptions, _max_rate_hz: float | None
) -> Channels:
    """Read the bearings and the observer's positions, at the file's own times.

    A relative bearing is added to the heading, and a log without positions is dead reckoned.
    """
    columns = _find_bearing_columns(raw, options) | _find_position_columns(raw, options)
    readings = Readings(raw, columns, options, is_uniform=False)
    for channel, column in columns.items():
        if channel in ("lat", "lon"):
            convert_coordinate(readings, channel, column)
        elif DIMENSIONS[channel] == "angle":
            _convert_angle(readings, channel, column)
        elif unit := resolve_channel_unit(raw, channel, column):
            readings.values[channel] *= unit.si
        elif channel == "own_speed":
            raise InputError(
                f'"{column.name}" has no unit, so it could be in knots or metres a second, and the '
                'range depends on it. Add a unit to its name, as in "speed (kn)" or "speed (m/s)".'
            )
        else:
            raw.assumed.append(f'"{column.name}" has no unit and is taken to be in metres.')
    values = readings.values
    if "relative_bearing" in columns:
        values["bearing"] = (values["relative_bearing"] + values["own_heading"]) % 360
        raw.assumed.append(
            f'"{columns["relative_bearing"].name}" is taken to be clockwise from the bow, and is '
            f'added to "{columns["own_heading"].name}".'
        )
    if "own_speed" in columns:
        _integrate_position(readings, "own_course" if "own_course" in columns else "own_heading")
    if "lat" in columns:
        # A receiver without a fix reports 0°, 0°.
        offset_deg = np.hypot(values["lat"], values["lon"])
        readings.reject("lat", "position of 0°, 0°", (offset_deg == 0) & (offset_deg > 1).any())
    if options.rate and "time" in readings.names:
        raw.assumed.append(
            f"Bearings keep the file's own times, so {format_option('rate')} is not used."
        )

    samples = readings.keep_timestamps()
    if "lat" in columns:
        table = samples.table
        samples.table = project_positions(*table[["lat", "lon", "bearing"]].to_numpy().T).set_axis(
            table.index
        )
        raw.assumed.append(
            "Positions are projected to metres east and north of the first fix, "
            "and true bearings are rotated to that map's north."
        )
    samples.table = samples.table[list(_UNITS)]
    return Channels(samples, dict(_UNITS), readings.names)


def _find_bearing_columns(raw: RawTable, options: ReadOptions) -> dict[str, Column]:
    if "relative_bearing" not in options.columns and (
        columns := find_columns(raw, ["bearing"], options)
    ):
        return columns
    if not (columns := find_columns(raw, ["relative_bearing"], options)):
        raise build_missing_column_error(raw, "bearing", "bearing")
    if not (heading := _find_heading_column(raw, options)):
        expected = f'the heading that "{columns["relative_bearing"].name}" is relative to'
        raise build_missing_column_error(raw, expected, "own_heading")
    return columns | heading


def _find_heading_column(raw: RawTable, options: ReadOptions) -> dict[str, Column]:
    for channel in ("own_heading", "heading", "yaw"):
        column = find_columns(raw, {channel} & set(DIMENSIONS), options).get(channel)
        # A column called yaw may run anticlockwise from east, so the user has to name it.
        if column and (channel in options.columns or not _YAW.search(column.name)):
            return {"own_heading": column}
    return {}


def _find_position_columns(raw: RawTable, options: ReadOptions) -> dict[str, Column]:
    requested = set(options.columns)
    if not {"lat", "lon", "own_speed"} & requested:
        cartesian = find_columns(raw, ["own_x", "own_y"], options)
        if len(cartesian) == 2:
            return cartesian
    if "own_speed" not in requested:
        degrees = find_columns(raw, ["lat", "lon"], options)
        if len(degrees) == 2:
            for column in degrees.values():
                parse_coordinate_column(raw, column)
            return degrees
    speed = find_columns(raw, ["own_speed"], options)
    direction = find_columns(raw, ["own_course"], options) or _find_heading_column(raw, options)
    if not (speed and direction):
        expected = "the observer's position (own_x and own_y, lat and lon, or heading and speed)"
        raise build_missing_column_error(raw, expected, "own_x", "own_y")
    return speed | direction


def _convert_angle(readings: Readings, channel: str, column: Column) -> None:
    values, raw = readings.values[channel], readings.raw
    unit = resolve_channel_unit(raw, channel, column) or ANGLE_UNITS.get(
        readings.options.units or ""
    )
    if unit is None:
        if np.isfinite(values).any() and not (np.abs(values) > 2 * np.pi).any():
            raise InputError(
                f'"{column.name}" has no unit and never exceeds 2π, so it could be in degrees or '
                f"radians. Give {format_units_option()}."
            )
        origin = "" if channel == "relative_bearing" else " from north"
        raw.assumed.append(f'"{column.name}" has no unit and is taken to be in degrees{origin}.')
    values *= (unit or DEGREE).si / DEGREE.si
    readings.reject(channel, "bearing beyond two turns", np.abs(values) > 720)


def _integrate_position(readings: Readings, direction: str) -> None:
    """Add own_x and own_y by dead reckoning, through the rows without a bearing too."""
    values, names, notes = readings.values, readings.names, readings.raw.assumed
    velocity = values["own_speed"] * np.exp(1j * np.radians(values[direction]))
    rows = np.flatnonzero(np.isfinite(velocity) & np.isfinite(readings.t))
    t, first = np.unique(readings.t[rows], return_index=True)
    position = np.full(len(velocity), complex(np.nan, np.nan))
    if len(t) > 1:
        sampled = velocity[rows[first]]
        changes = np.diff(sampled)
        # A gradual turn is interpolated. An isolated step is an order, which holds from its row.
        sizes = np.pad(np.abs(changes), 1)
        is_step = sizes[1:-1] > _MIN_STEP_RATIO * (sizes[:-2] + sizes[2:])
        track = np.r_[0, np.cumsum(np.diff(t) * (sampled[:-1] + ~is_step * changes / 2))]
        position[rows] = np.interp(readings.t[rows], t, track)
        if (gap := np.diff(t).max()) > _MAX_RECKONING_GAP_STEPS * np.median(np.diff(t)):
            notes.append(
                f"Dead reckoning crosses a gap of {gap:g} s, in which any turn is unknown."
            )
    values["own_x"], values["own_y"] = position.imag, position.real
    notes.append(
        f'The observer\'s position is dead reckoned from "{names[direction]}" and '
        f'"{names["own_speed"]}", with no current or leeway.'
    )
