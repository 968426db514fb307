"""Latitude and longitude: reading them, and projecting them to metres east and north."""

import re

import numpy as np
import pandas as pd

from compendium.arrays import Floats
from compendium.errors import InputError
from compendium.logs.cleaning import Readings
from compendium.logs.columns import find_unit
from compendium.logs.raw import Column, RawTable
from compendium.logs.units import DEGREE

_LIMITS = {"lat": 90, "lon": 360}
_SEXAGESIMAL = re.compile(
    r"([-NSEW]?) ?(\d+(?:\.\d+)?)[°º: ]*(?:(?<=[°º: ])(\d+(?:\.\d+)?)['′’: ]*)?"
    r"(?:(?<=['′’: ])(\d+(?:\.\d+)?)[\"″” ]*)?([NSEW]?)"
)


def _parse_sexagesimal(cell: object) -> object:
    """Convert 50°46.4'S to decimal degrees. Any other cell is returned unchanged."""
    match = _SEXAGESIMAL.fullmatch(str(cell).strip().upper().replace(",", "."))
    if not match:
        return cell
    before, degrees, minutes, seconds, after = match.groups("0")
    sign = -1 if {before, after} & {"-", "S", "W"} else 1
    return sign * (float(degrees) + float(minutes) / 60 + float(seconds) / 3600)


def parse_coordinate_column(raw: RawTable, column: Column) -> None:
    """Parse minutes, seconds and hemisphere letters, which may be in the next column."""
    cells = column.cells
    for following in raw.columns[raw.columns.index(column) + 1 :][:1]:
        letters = following.cells.dropna()
        if len(letters) and letters.isin(list("NSEW")).all():
            cells = cells.astype(str) + following.cells
    if cells.dtype.kind == "O":
        column.cells = cells.astype(object).map(_parse_sexagesimal)


def convert_coordinate(readings: Readings, channel: str, column: Column) -> None:
    """Convert a coordinate to degrees, and reject those that are not on the Earth."""
    values = readings.values[channel]
    values *= (find_unit(column, "angle") or DEGREE).si / DEGREE.si
    is_invalid = np.abs(values) > _LIMITS[channel]
    if is_invalid.mean() > 0.5:
        raise InputError(
            f'"{column.name}" holds {values[is_invalid][0]:g}, which is not in degrees. '
            "Convert it to decimal degrees."
        )
    readings.reject(channel, "impossible position", is_invalid)


def project_positions(lat: Floats, lon: Floats, bearing: Floats) -> pd.DataFrame:
    """Project positions to metres from the first, and true bearings to the map's north.

    Meridians converge, so away from the first fix true north is not the map's y axis.

    Parameters
    ----------
    lat, lon, bearing : ndarray of shape (n,)
        In degrees, on WGS 84.

    Returns
    -------
    DataFrame
        `bearing` in degrees, and `own_x` and `own_y` in metres east and north.
    """
    from pyproj import Geod, Proj

    to_map = Proj(proj="aeqd", lat_0=lat[0], lon_0=lon[0], ellps="WGS84")
    x, y = to_map(lon, lat)
    x_ahead, y_ahead = to_map(
        *Geod(ellps="WGS84").fwd(lon, lat, bearing, np.full(len(lat), 1000.0))[:2]
    )
    convergence = (np.degrees(np.arctan2(x_ahead - x, y_ahead - y)) - bearing + 180) % 360 - 180
    return pd.DataFrame({"bearing": bearing + convergence, "own_x": x, "own_y": y})
