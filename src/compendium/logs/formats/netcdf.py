"""NetCDF files, with the CF conventions for units, times, signs, fill values and quality flags."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cftime
import netCDF4
import numpy as np
import pandas as pd

from compendium.arrays import Bools
from compendium.errors import InputError
from compendium.logs.raw import Column, RawTable, check_byte_count, check_row_count, sanitize_text
from compendium.logs.units import match_unit

# UDUNITS accepts each of these for "since".
_TIME_UNITS = re.compile(r"\s*(\w+)\s+(?:since|after|from|ref|@)\s+(\d.*)", re.I)
_UNIX_UNITS = "seconds since 1970-01-01"
_POSITIVE_UP = re.compile(
    r"positive[\s_:=]*up|\bup(wards?)?[\s_]+(is )?positive|heave(_rate)?_up", re.I
)
_REVERSED_NAME = re.compile(r"platform_(roll|pitch|yaw)(_rate)?_(starboard_up|fore_down|fore_port)")
# CF leaves the words of flag_meanings free. These come from its examples, QARTOD and OceanSITES.
_FAULT = r"bad|fail|invalid|missing|error|fault|spike|non_?functional|outside|out_of|unusable"
_BAD_MEANING = re.compile(rf"(?!not?_).*({_FAULT})|not_(valid|good|usable|functional)", re.I)
_GOOD_MEANING = re.compile(
    rf".*(good|pass|nominal|normal)|ok$|valid|not?_({_FAULT}|qc|eval|quality)", re.I
)


def read_netcdf(path: Path, _requested_names: tuple[str, ...]) -> list[RawTable]:
    with netCDF4.Dataset("log.nc", memory=path.read_bytes()) as dataset:
        check_byte_count(sum(8 * variable.size for variable, _ in _list_series(dataset, True)))
        return _collect_tables(dataset, {})


def _list_series(group: Any, recursive: bool = False) -> Iterator[tuple[Any, str]]:
    """List the variables that vary along one dimension, with that dimension."""
    for variable in group.variables.values():
        sizes = zip(variable.dimensions, variable.shape, strict=True)
        varying = [dimension for dimension, size in sizes if size > 1]
        if len(varying) == 1 and np.dtype(variable.dtype).kind != "S":
            check_row_count(variable.size)
            yield variable, varying[0]
    for inner in group.groups.values() if recursive else ():
        yield from _list_series(inner, recursive)


def _collect_tables(group: Any, outer: dict[str, Column]) -> list[RawTable]:
    """Build a table for each dimension of each group. Groups inherit their parents' coordinates."""
    by_dimension: dict[str, list[Column]] = defaultdict(list)
    coordinates = dict(outer)
    for variable, dimension in _list_series(group):
        by_dimension[dimension].append(_read_variable(variable, group))
        if variable.name == dimension:
            coordinates[dimension] = by_dimension[dimension][-1]
    tables = []
    for dimension, columns in by_dimension.items():
        coordinate = coordinates.get(dimension)
        if coordinate and coordinate not in columns:
            columns.append(coordinate)
        if any(column.cells.dtype.kind == "f" for column in columns):
            tables.append(RawTable(columns, sanitize_text(group.path.strip("/") or dimension)))
            if coordinate and coordinate.standard_name == "time":
                tables[-1].channels["time"] = coordinate
    inner_tables = [_collect_tables(inner, coordinates) for inner in group.groups.values()]
    return tables + [table for part in inner_tables for table in part]


def _read_variable(variable: Any, group: Any) -> Column:
    attributes = defaultdict(str, {key: str(value) for key, value in vars(variable).items()})
    name, standard_name = sanitize_text(variable.name), attributes["standard_name"]
    values, unit = variable[:].ravel(), sanitize_text(attributes["units"])
    notes: list[str] = []
    faults = {"fill value": np.ma.getmaskarray(values)}
    for flag_name in attributes["ancillary_variables"].split():
        if flag_name in group.variables and group[flag_name].size == variable.size:
            is_bad, flag_notes = _read_flags(group[flag_name])
            faults["flagged invalid"] = is_bad | faults.get("flagged invalid", False)
            notes += flag_notes
    if values.dtype.kind in "fiu":
        values = np.ma.filled(values.astype(float), np.nan)
        if match := _TIME_UNITS.fullmatch(unit):
            values = _convert_times(values, match, attributes["calendar"] or "standard")
            unit, standard_name = "s", "time"
        elif _REVERSED_NAME.fullmatch(standard_name):
            values = -values
            notes.append(f'"{name}" is {standard_name}, and is negated.')
    labels = " ".join(attributes[key] for key in ("standard_name", "long_name", "comment"))
    direction = attributes["positive"].strip().casefold()
    if direction == "up" or (not direction and _POSITIVE_UP.search(labels)):
        unit += ", up"
    return Column(name, pd.Series(values), unit, standard_name, faults, notes=tuple(notes))


def _convert_times(values: np.ndarray, units: re.Match[str], calendar: str) -> np.ndarray:
    """Convert `UNIT since DATE` to Unix seconds, or to plain seconds if cftime refuses the date."""
    if not (unit := match_unit(units[1], "time")):
        raise InputError(f'its times are in "{units[0]}", which is not a fixed unit of time.')
    try:
        origin = cftime.num2date(0, f"seconds since {units[2]}", calendar)
    except ValueError:
        return values * unit.si
    return values * unit.si + float(cftime.date2num(origin, _UNIX_UNITS, calendar))


def _read_flags(flags: Any) -> tuple[Bools, list[str]]:
    """Find the bad samples, as in section 3.5 of CF, and describe the flags not understood."""
    attributes, name = vars(flags), sanitize_text(flags.name)
    is_bad = np.zeros(flags.size, bool)
    notes: list[str] = []
    is_flag = any(key.startswith("flag_") for key in attributes)
    if not (is_flag or "flag" in str(attributes.get("standard_name"))):
        return is_bad, notes
    stored = flags[:].ravel()
    values, is_set = np.ma.filled(stored, 0).astype(np.int64), ~np.ma.getmaskarray(stored)
    meanings = attributes.get("flag_assessments", attributes.get("flag_meanings", ""))
    masks, codes = (_parse_codes(attributes.get(key, [])) for key in ("flag_masks", "flag_values"))
    # With masks alone, zero means that no condition holds.
    is_explained = ~is_set | ((values == 0) & bool(masks))
    for index, meaning in enumerate(meanings.split() if isinstance(meanings, str) else meanings):
        if index >= max(len(masks), len(codes)):
            break
        masked = values & masks[index] if index < len(masks) else values
        rows = is_set & (masked == codes[index] if index < len(codes) else masked != 0)
        is_explained |= rows
        if _BAD_MEANING.match(meaning):
            is_bad |= rows
        elif rows.any() and not _GOOD_MEANING.match(meaning):
            notes.append(
                f'The flag "{sanitize_text(meaning)}" of "{name}" is not known to mean bad data. '
                f"Its {rows.sum():,} rows are kept."
            )
    if count := np.sum(~is_explained):
        notes.append(
            f'"{name}" has flags without a stated meaning in {count:,} rows. They are kept.'
        )
    return is_bad, notes


def _parse_codes(attribute: Any) -> list[int]:
    codes = re.findall(r"-?\d+", attribute) if isinstance(attribute, str) else attribute
    return [int(code) for code in np.atleast_1d(codes)]
