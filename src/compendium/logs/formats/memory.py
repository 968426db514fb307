"""A DataFrame, Series or array passed from Python."""

import numpy as np
import pandas as pd

from compendium.errors import InputError
from compendium.logs.names import match_channel
from compendium.logs.raw import Column, RawTable, check_row_count, sanitize_text

_MAX_COLUMNS = 100


def read_memory(source: pd.DataFrame | pd.Series | np.ndarray) -> RawTable:
    check_row_count(len(source) if source.ndim else 0)
    if isinstance(source, np.ndarray):
        if source.ndim not in (1, 2):
            raise InputError(f"it has {source.ndim} dimensions. Give one row to each sample.")
        if source.shape[-1] > max(len(source), _MAX_COLUMNS):
            raise InputError(f"its shape is {source.shape}. Transpose it: one row to each sample.")
        frame = pd.DataFrame(source)
        if not source.dtype.names:
            frame.columns += 1
    else:
        frame = pd.DataFrame(source)
    columns = [
        Column(sanitize_text(" ".join(map(str, name)) if isinstance(name, tuple) else name), cells)
        for name, cells in frame.reset_index(drop=True).items()
    ]
    index = frame.index
    has_time = any(match_channel(column.name) == "time" for column in columns)
    if index.nlevels == 1 and not has_time:
        name = sanitize_text(index.name or "")
        if index.dtype.kind in "mMf" and match_channel(name) != "time":
            name = "time"
        if name:
            columns.append(Column(name, pd.Series(index)))
    return RawTable(columns)
