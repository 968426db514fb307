"""A vehicle's body velocities, pose and inputs, in SI units and radians."""

import numpy as np
from scipy.spatial.transform import Rotation

from compendium.errors import InputError, format_option
from compendium.logs.cleaning import Readings, find_invalid_rows
from compendium.logs.columns import (
    build_missing_column_error,
    find_columns,
    find_unit,
    format_column_names,
    get_input_columns,
    get_unit_label,
    resolve_channel_unit,
)
from compendium.logs.names import (
    ANGULAR,
    CHANNELS,
    DIMENSIONS,
    EARTH_VELOCITY,
    EULER,
    LINEAR,
    POSITION,
    QUATERNION,
)
from compendium.logs.options import ReadOptions, format_column_option
from compendium.logs.raw import Column, RawTable
from compendium.logs.resampling import Samples, decimate_samples
from compendium.logs.schemas import Channels
from compendium.logs.schemas.attitude import (
    infer_angle_units,
    is_unit_quaternion,
    remove_sign_flips,
)
from compendium.logs.sentinels import find_velocity_dropouts
from compendium.logs.units import ANGLE_UNITS, RADIAN, Unit
from compendium.rotations import convert_euler_to_quaternion, convert_quaternion_to_euler

_SI = {"speed": "m/s", "angular rate": "rad/s", "length": "m", "angle": "rad", "number": "1"}
_QUATERNION, _EULER = list(QUATERNION), list(EULER)


def read_vehicle_channels(
    raw: RawTable, options: ReadOptions, max_rate_hz: float | None
) -> Channels:
    """Read the states and inputs, at the rate of the slowest velocity or attitude sensor."""
    states, inputs = _find_state_columns(raw, options), get_input_columns(raw, options)
    for channel in states.keys() & set(LINEAR):
        if (column := states[channel]).table is None:
            is_invalid = find_invalid_rows(raw, "velocity_valid", options)
            column.faults = column.faults | {"velocity flagged invalid": is_invalid}
    _check_inputs(raw, states, inputs)
    leading = [channel for channel in states if channel not in POSITION]
    readings = Readings(raw, states | inputs, options, leading=leading, inputs=inputs)
    _reject_dropouts(readings, states)
    readings.omit_sparse_channels([channel for channel in leading if channel not in QUATERNION])
    # A held position is piecewise constant, which contradicts the velocities.
    readings.omit_sparse_channels([c for c in POSITION if c in states], max_step_s=0)
    states = {channel: states[channel] for channel in states if channel in readings.values}
    if "qw" in states:
        is_unit = is_unit_quaternion(np.column_stack([readings.values[p] for p in QUATERNION]))
        for part in QUATERNION:
            readings.reject(part, "not a unit quaternion", ~is_unit)

    samples = readings.resample_to_grid()
    _convert_states(samples, states, options, raw)
    if EARTH_VELOCITY[0] in states:
        _derive_body_velocity(samples, readings)
    units = {channel: _SI[DIMENSIONS[channel]] for channel in CHANNELS["vehicle"]}
    wrapped = {}
    for name, column in inputs.items():
        angle = find_unit(column, "angle")
        units[name] = "rad" if angle else get_unit_label(column) or "as logged"
        if angle:
            values = samples.table[name] = samples.table[name] * angle.si
            if max_rate_hz and samples.rate_hz > max_rate_hz and values.diff().abs().max() > 5:
                # A direction must be continuous while it is filtered.
                wrapped[name] = -np.pi if values.min() < 0 else 0.0
                samples.table[name] = np.unwrap(values)

    samples = decimate_samples(samples, max_rate_hz, raw)
    table = samples.table
    for name, lower_bound in wrapped.items():
        table[name] = (table[name] - lower_bound) % (2 * np.pi) + lower_bound
    if "qw" in states:
        _derive_attitude(samples)
    samples.table = table = table[[channel for channel in units if channel in table]]
    if constant := [name for name in table if name in readings.names and not np.ptp(table[name])]:
        raw.assumed.append(f"These never change: {', '.join(constant)}.")
    units = {channel: units[channel] for channel in samples.table}
    return Channels(samples, units, readings.names, tuple(inputs))


def _find_state_columns(raw: RawTable, options: ReadOptions) -> dict[str, Column]:
    quaternion = find_columns(raw, QUATERNION, options)
    if len(quaternion) == len(QUATERNION):
        raw.assumed.append("Roll, pitch and yaw are the ZYX angles of the quaternions.")
        unused = _EULER
    else:
        if quaternion:
            raw.assumed.append(
                f"A quaternion needs four parts: {format_column_names(quaternion.values())} unused."
            )
        unused = _QUATERNION
    states = find_columns(raw, [c for c in CHANNELS["vehicle"] if c not in unused], options)
    if not states.keys() & set(LINEAR) and ("qw" in states or states.keys() >= set(EULER)):
        earth_velocity = find_columns(raw, EARTH_VELOCITY, options)
        states |= earth_velocity if len(earth_velocity) == len(EARTH_VELOCITY) else {}
    if not states.keys() & {*LINEAR, *ANGULAR, *EARTH_VELOCITY}:
        raise build_missing_column_error(raw, "a body velocity (u, v, w, p, q or r)", "u")
    return states


def _reject_dropouts(readings: Readings, states: dict[str, Column]) -> None:
    if not (channels := [channel for channel in LINEAR if channel in states]):
        return
    units = [find_unit(states[channel], "speed") for channel in channels]
    velocities = np.column_stack([readings.values[channel] for channel in channels])
    dropouts = find_velocity_dropouts(velocities * [unit.si if unit else 1 for unit in units])
    for channel, is_dropout in zip(channels, dropouts.T, strict=True):
        readings.reject(channel, "velocity drop-out", is_dropout)


def _derive_body_velocity(samples: Samples, readings: Readings) -> None:
    table = samples.table
    if not {*EULER, *EARTH_VELOCITY} <= set(table):
        return
    attitude = Rotation.from_quat(convert_euler_to_quaternion(table[_EULER].to_numpy()))
    earth_velocity = np.array(table[list(EARTH_VELOCITY)])
    table[list(LINEAR)] = attitude.apply(earth_velocity, inverse=True)
    name = ", ".join(readings.names.pop(channel) for channel in EARTH_VELOCITY)
    readings.names |= dict.fromkeys(LINEAR, name)
    readings.raw.assumed.append("u, v and w are the NED velocity, rotated into body axes.")


def _check_inputs(raw: RawTable, states: dict[str, Column], inputs: dict[str, Column]) -> None:
    for name, column in inputs.items():
        if name in (*CHANNELS["vehicle"], "time") or column in states.values():
            raise InputError(
                f'the input "{name}" has the name or the column of a state. If it is an input, '
                f"rename it with {format_column_option('input1', column.name)} and "
                f"{format_option('inputs', ['input1'])}."
            )
    if not inputs:
        raw.assumed.append(
            f"No column is an input. {format_option('inputs', [*'ABC'])} names them."
        )


def _convert_states(
    samples: Samples, states: dict[str, Column], options: ReadOptions, raw: RawTable
) -> None:
    table = samples.table
    known: dict[str, Unit] = {}
    unlabelled = []
    for channel, column in states.items():
        if channel in QUATERNION:
            continue
        unit = resolve_channel_unit(raw, channel, column)
        if channel in EULER + ANGULAR:
            if unit := unit or ANGLE_UNITS.get(options.units or ""):
                known[channel] = unit
        elif unit:
            table[channel] *= unit.si
        else:
            unlabelled.append(channel)
    if unlabelled:
        raw.assumed.append(f"{', '.join(unlabelled)}: no unit is given, so SI is assumed.")
    if "qw" in states:
        _derive_attitude(samples)
        known |= dict.fromkeys(EULER, RADIAN)

    inferred = infer_angle_units(samples, known)
    for unit, reason in dict.fromkeys(inferred.values()):
        channels = [channel for channel in inferred if inferred[channel] == (unit, reason)]
        symbol = unit.symbol + ("/s" if channels[0] in ANGULAR else "")
        raw.assumed.append(f"{', '.join(channels)}: no unit is given; read as {symbol} ({reason}).")
        known |= dict.fromkeys(channels, unit)
    for channel, unit in known.items():
        table[channel] *= unit.si
        if channel in EULER:
            table[channel] = np.unwrap(table[channel])
    if "pitch" in table:
        # Pitch cannot pass ±90°, so a first value near 360° is a small negative one.
        table["pitch"] -= 2 * np.pi * round(table["pitch"].iloc[0] / (2 * np.pi))


def _derive_attitude(samples: Samples) -> None:
    quaternions = remove_sign_flips(samples.table[_QUATERNION].to_numpy())
    samples.table[_QUATERNION] = quaternions
    samples.table[_EULER] = convert_quaternion_to_euler(quaternions)
