"""Read a file, a table in memory or a public record."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pandas as pd

from compendium.errors import InputError, format_option
from compendium.logs.columns import build_missing_column_error
from compendium.logs.conventions import apply_conventions
from compendium.logs.files import hash_files, list_files, resolve_log_path
from compendium.logs.formats import get_stem, read_files
from compendium.logs.formats.memory import read_memory
from compendium.logs.log import Gaps, Kind, Log
from compendium.logs.names import CHANNELS, DIMENSIONS, SHIP_COVARIATES
from compendium.logs.options import NO_OPTIONS, ReadOptions
from compendium.logs.raw import RawTable, check_byte_count, check_file_count, sanitize_text
from compendium.logs.registry import RECORDS, Record, RecordMissing, find_record_by_hash
from compendium.logs.selection import detect_kind, select_table
from compendium.logs.timestamps import format_date

# Only the schema in use is imported, since the vehicle's needs SciPy.
_READERS = {
    "ship": "ship:read_ship_channels",
    "vehicle": "vehicle:read_vehicle_channels",
    "bearings": "bearings:read_bearings_channels",
    "tracks": "tracks:read_track_channels",
}
PathLike = str | os.PathLike[str]


def read_log(
    source: PathLike | Sequence[PathLike] | pd.DataFrame | pd.Series | np.ndarray,
    kind: Kind | None = None,
    options: ReadOptions = NO_OPTIONS,
    max_rate_hz: float | None = None,
) -> Log:
    """Read one log, and record in it what was used, dropped and assumed.

    Parameters
    ----------
    source : path, list of paths, record name, DataFrame, Series or ndarray
        A directory or a list holds the files of one recording. A record gives its first training
        log. A table or array has one row for each sample.
    kind : {"ship", "vehicle", "bearings", "tracks"}, optional
        By default the columns determine it.
    options : ReadOptions
    max_rate_hz : float, optional
        A ship or vehicle log with a higher rate is decimated by an integer factor.

    Returns
    -------
    Log

    Raises
    ------
    InputError
        If the source is unusable or ambiguous.

    Examples
    --------
    >>> table = pd.DataFrame({"time (ms)": [0, 500, 1000], "Roll [deg]": [0.5, 1.5, 1.0]})
    >>> log = read_log(table)
    >>> log.kind, log.rate_hz, log.units
    ('ship', 2.0, {'roll': 'deg'})
    """
    if kind is not None and kind not in _READERS:
        raise InputError(f"kind must be one of {', '.join(_READERS)}; got {kind!r}")
    if max_rate_hz is not None and not max_rate_hz > 0:
        raise InputError(f"max_rate_hz must be positive; got {max_rate_hz!r}")
    if not isinstance(options, ReadOptions):
        raise InputError(f"options must be a ReadOptions; got {type(options).__name__}")
    if isinstance(source, str) and source in RECORDS:
        return load_logs(source, kind, options, max_rate_hz)[0][0]
    if isinstance(source, pd.DataFrame | pd.Series | np.ndarray):
        with _prefix_errors("the table"):
            return _build_log([read_memory(source)], "table", kind, options, max_rate_hz)
    sources: Sequence[Any] = source if isinstance(source, list | tuple) and source else [source]
    if not all(isinstance(item, str | os.PathLike) for item in sources):
        raise InputError(
            f"source must be a path, a DataFrame or an array; got {type(source).__name__}"
        )
    covariate_files, options = _split_covariate_files(options)
    sources = [*sources, *covariate_files]
    # Path.expanduser raises on a name such as Excel's "~$trial.xlsx".
    paths = [Path(os.path.expanduser(item)) for item in sources]  # noqa: PTH111
    with _prefix_errors(sanitize_text(paths[0].name or paths[0], 200)):
        return _read_paths(paths, kind, options, max_rate_hz)


def load_logs(
    name_or_path: str,
    kind: Kind | None,
    options: ReadOptions = NO_OPTIONS,
    max_rate_hz: float | None = None,
) -> tuple[list[Log], list[Log]]:
    """Load the logs of a public record, or of a user's file.

    Parameters
    ----------
    name_or_path : str
        A key of `RECORDS`, or a path.
    kind, options, max_rate_hz
        As for `read_log`.

    Returns
    -------
    train, test : list of Log
        For a path, `[log]` and `[]`.

    Raises
    ------
    RecordMissing
        If the record has not been fetched.
    """
    record = RECORDS.get(name_or_path)
    if record is None:
        return [read_log(name_or_path, kind, options, max_rate_hz)], []
    if kind not in (None, record.kind):
        suitable = ", ".join(name for name, other in RECORDS.items() if other.kind == kind)
        raise InputError(
            f"{record.name} is a {record.kind} record, and this needs a {kind} log. "
            f"Give a file{f' or one of {suitable}' if suitable else ''}."
        )
    if not record.present:
        raise RecordMissing(
            f"The record {record.name} has not been downloaded. Run `compendium fetch`."
        )
    for file, path in zip(record.files, record.paths, strict=True):
        if file.role and hash_files([path]) != file.sha256:
            raise InputError(
                f"{file.name} is not the published file of {record.name}: its hash differs. "
                "Run `compendium fetch` to replace it."
            )
    read_record = resolve_name(record.reader) if record.reader else _read_record
    splits = read_record(record, options.apply_defaults(record.options), max_rate_hz)
    train, test = ([_label_log(log, record) for log in logs] for logs in splits)
    return train, test


def _split_covariate_files(options: ReadOptions) -> tuple[list[str], ReadOptions]:
    """Separate the covariates `FILE` and `FILE:COLUMN` into files and names of linked columns."""
    files, names = [], []
    for item in map(os.fspath, options.covariates):
        file, _, column = (item, "", "") if os.path.isfile(item) else item.rpartition(":")  # noqa: PTH113
        if Path(file).suffix and os.path.isfile(file):  # noqa: PTH113
            files.append(file)
            item = get_stem(Path(file)) + (column and f"/{column}")
        names.append(item)
    return list(dict.fromkeys(files)), replace(options, covariates=names)


def _read_record(
    record: Record, options: ReadOptions, max_rate_hz: float | None
) -> tuple[list[Log], list[Log]]:
    paths: dict[str | None, list[Path]] = {"train": [], "test": [], "auxiliary": [], None: []}
    for file, path in zip(record.files, record.paths, strict=True):
        paths[file.role].append(path)
    train, test = (
        [read_log([path, *paths["auxiliary"]], record.kind, options, max_rate_hz) for path in runs]
        for runs in (paths["train"], paths["test"])
    )
    return train, test


def _label_log(log: Log, record: Record) -> Log:
    sha256 = log.sha256 or record.files[0].sha256
    assumed = tuple(dict.fromkeys(record.assumed + log.assumed))
    return replace(log, name=record.name, origin="measured", sha256=sha256, assumed=assumed)


@contextmanager
def _prefix_errors(label: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot read {label}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {label}: {error.strerror}.") from error


def _read_paths(
    paths: list[Path], kind: Kind | None, options: ReadOptions, max_rate_hz: float | None
) -> Log:
    for path in paths:
        if not path.exists():
            raise InputError(
                f"there is no file {sanitize_text(path, 300)}, and the records are "
                f"{', '.join(RECORDS)}."
            )
        if not (path.is_file() or path.is_dir()):
            raise InputError("it is not a regular file. Save it to one first.")
    paths = [resolve_log_path(path) for path in paths]
    files = [file for path in paths for file in list_files(path)]
    check_file_count(len(files))
    check_byte_count(sum(file.stat().st_size for file in files))
    sha256 = hash_files(files)
    assumed: tuple[str, ...] = ()
    if (record := find_record_by_hash(sha256)) and not record.reader:
        options, kind = options.apply_defaults(record.options), kind or record.kind
        assumed = record.assumed
    tables = read_files(paths, options.requested_names)
    log = _build_log(tables, sanitize_text(get_stem(paths[0]), 200), kind, options, max_rate_hz)
    return replace(log, sha256=sha256, assumed=assumed + log.assumed)


def _build_log(
    tables: list[RawTable],
    name: str,
    kind: Kind | None,
    options: ReadOptions,
    max_rate_hz: float | None,
) -> Log:
    known = {*DIMENSIONS, *SHIP_COVARIATES, *options.inputs, *options.covariates}
    if unknown := options.columns.keys() - known:
        channels = ", ".join(dict.fromkeys(c for names in CHANNELS.values() for c in names))
        raise InputError(
            f'{format_option("columns")} names "{sanitize_text(min(unknown))}", which is neither '
            f"one of {format_option('inputs')} nor a channel: time, {channels}."
        )
    raw = select_table(apply_conventions([table for table in tables if len(table)]), kind, options)
    kind = kind or detect_kind(raw, options)
    if kind is None:
        raise build_missing_column_error(raw, "ship motion, body velocity or bearing", "roll")
    read_channels = resolve_name(f"compendium.logs.schemas.{_READERS[kind]}")
    # Faulty cells are NaN by design, and are counted.
    with np.errstate(invalid="ignore", over="ignore"):
        samples, units, columns, inputs = read_channels(raw, options, max_rate_hz)
    used = {*columns.values(), *(name for text in columns.values() for name in text.split(", "))}
    gaps = None
    if (
        samples.readings is not None
        and (is_incomplete := samples.readings.isna().any(axis=1)).any()
    ):
        gaps = Gaps(samples.readings[is_incomplete], samples.table.index[-1], samples.final_faults)
    return Log(
        name=name,
        table=samples.table.rename_axis("t"),
        rate_hz=samples.rate_hz,
        units=units,
        inputs=inputs,
        breaks=tuple(samples.breaks.tolist()),
        filled=tuple(np.flatnonzero(samples.filled).tolist()),
        lag_s=samples.lag_s,
        columns=columns,
        dropped=dict(raw.dropped),
        assumed=tuple(dict.fromkeys(raw.assumed)),
        kind=kind,
        unused=tuple(
            column.name
            for column in raw.columns + (raw.linked_columns if raw.is_concurrent else [])
            if column.name not in used and column.cells.notna().any()
        ),
        gaps=gaps,
        start_time=format_date(samples.start_s),
    )
