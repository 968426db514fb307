"""Cells in any locale's notation, parsed to floats."""

import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats
from compendium.errors import InputError
from compendium.logs.raw import Column
from compendium.logs.units import is_unit

_SAMPLE_CELLS = 1000
_NO_VALUE = re.compile(r"|[-+]?(nan|inf|infinity)|#?n/?a|null|none|-+|#[a-z/0]+[!?]", re.I)
_NUMBER = re.compile(
    r"(?P<before>[-+(]?) ?(?P<digits>[.,]?\d(?:[\d.,]|[ '’](?=\d{3}))*)(?P<power>[ed][-+]?\d+)?"
    r"(?P<after>[-)]?) ?(?P<unit>[^\d.,:]*)",
    re.I,
)
_GROUPED = {
    mark: re.compile(rf"[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?")
    for mark, other in (".,", ",.")
}
_PLAIN = {mark: re.compile(rf"\d*\{mark}?\d*") for mark in ".,"}


def _normalize_cell(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell.replace("º", "°")).replace("−", "-").strip()


def _parse_digits(digits: str) -> dict[str, str]:
    """Normalise the digits under each decimal mark that they allow. 1,234 allows both."""
    digits = re.sub("[ '’]", "", digits)
    return {
        mark: digits.replace(other, "").replace(mark, ".")
        for mark, other in (".,", ",.")
        if _PLAIN[mark].fullmatch(digits) or _GROUPED[mark].fullmatch(digits)
    }


def detect_decimal_marks(cells: Iterable[object]) -> str:
    """Find the decimal marks of the cells that allow only one: "", ",", "." or ",."."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    matches = filter(None, map(_NUMBER.fullmatch, map(_normalize_cell, texts)))
    readings = (_parse_digits(match["digits"]) for match in matches)
    return "".join(sorted({mark for reading in readings if len(reading) == 1 for mark in reading}))


def is_blank(cell: object) -> bool:
    """Test for a marker of no value, such as `NaN`, `n/a` or `#DIV/0!`."""
    return bool(_NO_VALUE.fullmatch(cell.strip())) if isinstance(cell, str) else pd.isna(cell)


def _parse_number(cell: object, marks: str, units: set[str]) -> float:
    if isinstance(cell, int | float | np.number):
        return float(cell)
    match = _NUMBER.fullmatch(_normalize_cell(str(cell)))
    if not match or (match["unit"] and not is_unit(match["unit"])):
        return np.nan
    readings = _parse_digits(match["digits"])
    is_ambiguous = len(set(readings.values())) == 2 and len(marks) != 1
    if is_ambiguous and (marks or "," in match["digits"]):
        raise InputError(
            f'the {"comma" if "," in match["digits"] else "point"} in "{cell}" could mark decimals '
            "or thousands. Save the file with decimal points and no thousands separators."
        )
    digits = readings.get(marks or ".") or next(iter(readings.values()), "nan")
    units.add(match["unit"])
    value = float(digits) * float("1e" + (match["power"] or "e0")[1:])
    return -value if match["before"] in ("-", "(") or match["after"] == "-" else value


def parse_numbers(column: Column, file_marks: str) -> tuple[Floats, Bools]:
    """Parse a column, and mark the cells that hold text that is not a number.

    A unit typed beside the numbers becomes the column's unit.
    """
    cells = column.cells
    text = np.zeros(len(cells), bool)
    if cells.dtype.kind in "fiub":
        return cells.to_numpy(float, copy=True, na_value=np.nan), text
    if cells.dtype.kind == "c":
        raise InputError(f'"{column.name}" holds complex numbers.')
    objects = cells.to_numpy(object)
    marks = detect_decimal_marks(cells.dropna().iloc[:_SAMPLE_CELLS])
    marks = marks if len(marks) == 1 else file_marks
    values = pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float, copy=True)
    if "," in marks:
        # pandas would take the thousands point of 1.234 for a decimal one.
        values[[isinstance(cell, str) for cell in objects]] = np.nan
    rest = np.flatnonzero(np.isnan(values) & cells.notna().to_numpy())
    codes, distinct = pd.factorize(objects[rest])
    units: set[str] = set()
    values[rest] = np.array([_parse_number(cell, marks, units) for cell in distinct], float)[codes]
    blank = np.array([is_blank(cell) for cell in distinct], bool)[codes]
    text[rest] = np.isnan(values[rest]) & ~blank
    if len(typed := sorted(units - {""})) > 1:
        raise InputError(f'"{column.name}" mixes the units {" and ".join(typed)}. Use one.')
    if typed:
        column.unit = typed[0]
    return values, text
