"""The channels besides roll, pitch and heave that a ship's motion is forecast from."""

from dataclasses import replace

import numpy as np

from compendium.arrays import Floats, Ints
from compendium.errors import InputError, format_option
from compendium.logs.cleaning import Readings
from compendium.logs.columns import find_candidates, find_unit, get_input_columns, get_unit_label
from compendium.logs.names import DIMENSIONS, SHIP_COVARIATES
from compendium.logs.options import ReadOptions, format_column_option
from compendium.logs.raw import Column, RawTable
from compendium.logs.units import ANGLE_UNITS, DEGREE, split_words

AS_LOGGED = "as logged"
HEADING = "heading"
_UNITS = {
    "angle": ("deg", DEGREE.si),
    "angular rate": ("deg/s", DEGREE.si),
    "length": ("m", 1.0),
    "speed": ("m/s", 1.0),
    "acceleration": ("m/s²", 1.0),
}
_BODY, _EARTH = ("surge_velocity", "sway_velocity"), ("north_velocity", "east_velocity")


def find_covariates(
    raw: RawTable, options: ReadOptions, motions: dict[str, Column]
) -> dict[str, Column]:
    """Find the recognised covariates, then the columns that `options.covariates` names."""
    found: dict[str, Column] = {}
    for name, sources in SHIP_COVARIATES.items():
        named = options.columns.get(name)
        own_options = replace(options, columns={sources[0]: named}) if named else options
        matches = next(filter(None, (find_candidates(raw, c, own_options) for c in sources)), [])
        if len(matches) == 1:
            found[name] = matches[0]
        elif matches:
            raw.assumed.append(
                f"Several columns could be {name}, so none is used. "
                f"{format_column_option(name, matches[0].name)} selects one."
            )
    for name in options.covariates:
        if name in found:
            continue
        for label, column in get_input_columns(raw, replace(options, inputs=[name])).items():
            if column.name in (other.name for other in (*motions.values(), *found.values())):
                continue
            if label in motions | found or label == "time":
                label = column.name
            if label in motions | found or label == "time":
                raise InputError(f'{format_option("covariates")} cannot add a second "{label}".')
            found[label] = column
    if found.keys() >= set(_BODY):
        found = {name: column for name, column in found.items() if name not in _EARTH}
    return found


def convert_covariates(
    readings: Readings, columns: dict[str, Column], options: ReadOptions
) -> dict[str, str]:
    """Convert the covariates in `readings` in place, and return their units.

    Earth velocities are turned to body axes where the heading is known. The heading itself is left
    under the name `HEADING` only if `differentiate_heading` must make it the yaw rate.
    """
    units, values = {}, readings.values
    for name, column in columns.items():
        units[name] = get_unit_label(column) or AS_LOGGED
        if name not in SHIP_COVARIATES:
            continue
        dimension = DIMENSIONS[SHIP_COVARIATES[name][0]]
        unit = find_unit(column, dimension)
        if name == HEADING and np.nanmax(np.abs(values[name]), initial=0) > 7:
            unit = unit or DEGREE
        if dimension.startswith("ang"):
            unit = unit or ANGLE_UNITS.get(options.units or "")
        if unit:
            units[name], size = _UNITS[dimension]
            values[name] *= unit.si / size
        if name.startswith("heave") and "up" in split_words(f"{column.name} {column.unit}"):
            values[name] *= -1
    if (
        units.get(HEADING) == "deg"
        and units.keys() >= set(_EARTH)
        and not units.keys() & set(_BODY)
    ):
        north, east = (values[name] for name in _EARTH)
        body = (north + 1j * east) * np.exp(-1j * np.radians(values[HEADING]))
        for earth_name, body_name, part in zip(_EARTH, _BODY, (body.real, body.imag), strict=True):
            readings.rename_channel(earth_name, body_name)
            values[body_name], units[body_name] = part.copy(), units.pop(earth_name)
        readings.raw.assumed.append("North and east velocities are turned to body axes.")
    if HEADING in units and "yaw_rate" in units:
        readings.rename_channel(HEADING, None)
        del units[HEADING]
    return units


def differentiate_heading(heading: Floats, grid_indices: Ints, rate_hz: float) -> Floats:
    """Compute the mean yaw rate since the previous known heading, in degrees or radians."""
    rates, known = np.full(len(heading), np.nan), np.flatnonzero(~np.isnan(heading))
    turn = 360 if np.abs(heading[known]).max(initial=0) > 7 else 2 * np.pi
    steps = np.diff(np.unwrap(heading[known], period=turn)) / np.diff(grid_indices[known])
    # Rounding errors would hide the heading's resolution from the sensor check.
    rates[known[1:]] = np.round(steps * rate_hz, 8)
    return rates
