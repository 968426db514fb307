"""Find the names, the units and the first data row among the top rows of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

import pandas as pd

from compendium.errors import InputError
from compendium.logs.names import EULER, POSITION, match_channel, split_brackets
from compendium.logs.numbers import detect_decimal_marks
from compendium.logs.raw import Column, RawTable, sanitize_text
from compendium.logs.units import is_unit

HEAD_ROWS = 1000
_VALUE = re.compile(r"[-+−(]? ?[.,]?\d|[-+]?(nan|inf)$|.*\d:\d\d(:\d\d|$)", re.I)
_DERIVATIVE = re.compile(r"(angular )?(rates?|velocity|acceleration)|角速度", re.I)
_DISPLACEMENTS = (*EULER, *POSITION, "heave")
_STATED_RATE = re.compile(
    r"(?:(?:sampl|update|output|data)\w*[ _]*(?:rate|freq\w*)|采样(?:频)?率)\W*(\d+(?:\.\d+)?) ?hz",
    re.I,
)


@dataclass
class Header:
    names: list[str]
    units: list[str]
    first_row: int
    decimal: str
    rate_hz: float | None
    preamble: str
    skipped: int
    """Rows of numbers above the header."""

    def build_table(self, body: pd.DataFrame, title: str = "") -> RawTable:
        """Build the table from this header and the rows below it."""
        raw = RawTable([], title, self.rate_hz, self.decimal, preamble=self.preamble)
        empty = body.isna().all(axis=1).to_numpy()
        raw.count_dropped("above the header", self.skipped)
        raw.count_dropped("empty row", empty)
        body = body[~empty].reset_index(drop=True) if empty.any() else body
        labels = zip(self.names, self.units, body, strict=True)
        raw.columns = [Column(name, body[key], unit) for name, unit, key in labels]
        return raw


def is_value(cell: str) -> bool:
    """Test whether a cell starts like a number, a date or a time."""
    return bool(_VALUE.match(cell))


def find_header(
    rows: Sequence[Sequence[str]], width: int, requested_names: tuple[str, ...]
) -> Header:
    """Read the top of a table. Columns without a name are called by their number, from 1."""
    rows = [[*(cell.strip() for cell in row), *[""] * width][:width] for row in rows]
    with_values = [row for row in rows if any(map(is_value, row))]
    if not with_values:
        raise InputError("it has no rows of numbers, so it is not a log.")
    sample = with_values[len(with_values) // 2 :][-50:]
    numeric = [
        i for i in range(width) if sum(is_value(row[i]) for row in sample) >= len(sample) / 4
    ]
    value_counts = (len([i for i in numeric if _VALUE.match(row[i])]) for row in rows)
    is_data = [2 * count > len(numeric) for count in value_counts]
    start = next(
        (index for index in range(len(rows)) if all(is_data[index : index + 3])), len(rows)
    )
    known = {
        index: sum(
            bool(match_channel(cell)) or split_brackets(cell)[0] in requested_names for cell in row
        )
        for index, row in enumerate(rows)
        if not is_data[index]
    }

    def is_header_candidate(index: int) -> bool:
        """A title is short, and a line of settings holds values. Known names override both."""
        cells = [rows[index][i] for i in numeric]
        full = 2 * sum(map(bool, cells)) > len(cells) and not any(map(is_value, cells))
        return (full and index < start) or known[index] > 1

    def rank_header(index: int) -> tuple[int, bool, int]:
        return known[index], not _is_units_row(rows[index]), index if index < start else -index

    names, units, first = [""] * width, [""] * width, start
    if labelled := list(filter(is_header_candidate, known)):
        index = max(labelled, key=rank_header)
        # Rows of text next to the header hold its units or the rest of its names.
        below = list(takewhile(_is_text_row, rows[index + 1 : index + 4]))
        neighbours = below + list(takewhile(_is_text_row, rows[max(index - 1, 0) : index]))
        units = next(filter(_is_units_row, neighbours), units)
        names = _merge_header_rows(rows[index], [row for row in neighbours if row is not units])
        first = index + 1 + len(below)
    elif start == len(rows):
        raise InputError("it has no table of numbers, so it is not a log.")
    preamble = "\n".join(" ".join(row) for row in rows[:first])
    stated = _STATED_RATE.search(preamble)
    return Header(
        [sanitize_text(name) or str(number) for number, name in enumerate(names, 1)],
        [sanitize_text(unit) for unit in units],
        first,
        _detect_file_marks([[row[i] for row in rows[first:][:100]] for i in numeric[:20]]),
        float(stated[1]) if stated else None,
        preamble,
        sum(is_data[start:first]),
    )


def _detect_file_marks(columns: list[list[str]]) -> str:
    """Collect the columns' decimal marks. A column with both has a typo, and is skipped."""
    return "".join(
        sorted({marks for marks in map(detect_decimal_marks, columns) if len(marks) == 1})
    )


def _is_text_row(row: Sequence[str]) -> bool:
    return not any(map(is_value, row))


def _is_units_row(row: Sequence[str]) -> bool:
    return any(map(is_unit, row)) and _is_text_row(row)


def _merge_header_rows(header: list[str], others: list[list[str]]) -> list[str]:
    """Join a header of two rows, so that "roll" under "Angular rate" is no angle."""
    names = list(header)
    for row in others:
        group = ""
        for i, cell in enumerate(row):
            # A merged cell is saved in its first column only.
            group = cell or group
            if not names[i] and match_channel(cell):
                names[i] = cell
            elif _DERIVATIVE.fullmatch(group) and match_channel(names[i]) in _DISPLACEMENTS:
                names[i] += " " + group.split()[-1]
    return names
