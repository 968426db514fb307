"""MATLAB files up to version 7.3: vectors, matrices and nested structs."""

import struct
import warnings
import zlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from pymatreader import read_mat

from compendium.errors import InputError
from compendium.logs.raw import Column, RawTable, check_byte_count, check_row_count, sanitize_text

_HEADER_BYTES, _COMPRESSED = 128, 15
_RATE_NAMES = ("fs", "rate", "samplerate", "sample_rate", "sampling_rate")


def read_matlab(path: Path, _requested_names: tuple[str, ...]) -> list[RawTable]:
    check_byte_count(_count_decompressed_bytes(path))
    with warnings.catch_warnings(action="ignore"):
        tables = _collect_tables(read_mat(path), "", [], None)
    if not tables:
        raise InputError(
            "it holds no numeric vectors. A MATLAB table or timeseries is readable only by "
            'MATLAB: save table2struct(T, "ToScalar", true) instead.'
        )
    return tables


def _count_decompressed_bytes(path: Path) -> int:
    """Sum the variables' declared sizes, without loading them."""
    sizes = []
    if h5py.is_hdf5(path):
        with h5py.File(path) as hdf:
            hdf.visititems(lambda _, item: sizes.append(getattr(item, "nbytes", 0)))
        return sum(sizes)
    with path.open("rb") as file:
        byte_order = "<" if file.read(_HEADER_BYTES)[-2:] == b"IM" else ">"
        while len(tag := file.read(8)) == 8:
            data_type, size = struct.unpack(byte_order + "II", tag)
            next_position = file.tell() + size
            if data_type == _COMPRESSED:
                # The compressed data start with the tag of the variable itself.
                size = struct.unpack(
                    byte_order + "II", zlib.decompressobj().decompress(file.read(1024), 8)
                )[1]
            sizes.append(size)
            file.seek(next_position)
    return sum(sizes)


def _split_struct_array(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """Split a struct array whose elements hold vectors. pymatreader gives a list for each field."""
    values = list(fields.values())
    is_array = all(isinstance(v, list) and len(v) == len(values[0]) for v in values)
    if not (
        is_array
        and any(
            np.size(item) > 1 or isinstance(item, dict)
            for v in values
            for item in v
            if not isinstance(item, list)
        )
    ):
        return []
    return [dict(zip(fields, element, strict=True)) for element in zip(*values, strict=True)]


def _collect_tables(
    fields: dict[str, Any], title: str, outer: list[Column], rate_hz: float | None
) -> list[RawTable]:
    """Build a table for each length of array. A struct inherits its parents' vectors and rate."""
    if elements := _split_struct_array(fields):
        parts = [
            _collect_tables(e, f"{title}.{i}", outer, rate_hz) for i, e in enumerate(elements, 1)
        ]
        return [table for part in parts for table in part]
    by_length: dict[int, list[Column]] = defaultdict(list)
    for name, value in fields.items():
        array = _convert_numeric(value)
        if array is None or name.startswith("__"):
            continue
        if array.size == 1 and name.casefold() in _RATE_NAMES and array.item() > 0:
            rate_hz = float(array.item())
        elif array.size > 1 and array.ndim <= 2:
            by_length[max(array.shape)] += _split_columns(sanitize_text(name), array)

    tables = []
    for length, own in by_length.items():
        names = {column.name for column in own}
        shared = [c for c in outer if len(c.cells) == length and c.name not in names]
        label = title if len(by_length) == 1 and title else f"{title}.{own[0].name}".lstrip(".")
        tables.append(RawTable(own + shared, label, rate_hz))
    inherited = [column for own in by_length.values() for column in own] + outer
    for name, value in fields.items():
        if isinstance(value, dict):
            tables += _collect_tables(
                value, f"{title}.{sanitize_text(name)}".lstrip("."), inherited, rate_hz
            )
    return tables


def _convert_numeric(value: object) -> np.ndarray | None:
    if isinstance(value, list) and not all(np.isscalar(item) for item in value):
        return None
    array = np.squeeze(np.asarray(value))
    return array if array.dtype.kind in "fiub" else None


def _split_columns(name: str, array: np.ndarray) -> list[Column]:
    check_row_count(max(array.shape))
    if array.ndim == 1:
        return [Column(name, pd.Series(array))]
    channels = array if array.shape[0] < array.shape[1] else array.T
    return [Column(f"{name}.{i}", pd.Series(values)) for i, values in enumerate(channels, 1)]
