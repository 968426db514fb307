"""Excel and OpenDocument workbooks, one table to a sheet."""

import datetime
import io
import warnings
from pathlib import Path

import pandas as pd

from compendium.errors import InputError
from compendium.logs.formats.header import HEAD_ROWS, find_header
from compendium.logs.raw import RawTable, sanitize_text


def _convert_elapsed_times(cells: pd.Series) -> pd.Series:
    """Convert a clock that passes 24 h, which is read as times and then as dates in 1900."""
    types = set(map(type, cells)) if cells.dtype == object else set()
    # pandas 2 gives Timestamp, a subclass of datetime.
    if datetime.time not in types or not any(issubclass(t, datetime.datetime) for t in types):
        return cells
    day_zero = datetime.datetime(1899, 12, 31)
    dated = [
        datetime.datetime.combine(day_zero, c) if isinstance(c, datetime.time) else c for c in cells
    ]
    return pd.to_datetime(pd.Series(dated), errors="coerce") - day_zero


def read_excel(path: Path, requested_names: tuple[str, ...]) -> list[RawTable]:
    with warnings.catch_warnings():
        # pandas leaves this argument of calamine unset, and reads no merged ranges either way.
        warnings.filterwarnings("ignore", ".*load_merged_cells", DeprecationWarning)
        sheets = pd.read_excel(
            io.BytesIO(path.read_bytes()),
            sheet_name=None,
            header=None,
            engine="calamine",
            keep_default_na=False,
            na_values=[""],
        )
    tables = []
    for title, sheet in sheets.items():
        rows = [
            ["" if pd.isna(cell) else str(cell) for cell in row]
            for row in sheet.iloc[:HEAD_ROWS].to_numpy()
        ]
        try:
            header = find_header(rows, sheet.shape[1], requested_names)
        except InputError:
            continue  # A sheet of notes.
        body = sheet.iloc[header.first_row :].reset_index(drop=True).infer_objects()
        body = body.apply(_convert_elapsed_times)
        tables.append(header.build_table(body, sanitize_text(title)))
    return tables
