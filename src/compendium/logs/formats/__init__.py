"""One reader for each file format. Each returns the file's tables, not yet mapped to channels."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from compendium.errors import InputError
from compendium.logs.files import list_files
from compendium.logs.formats import archives
from compendium.logs.raw import RawTable, check_byte_count, sanitize_text


class Format(NamedTuple):
    description: str
    signature: bytes
    """A regular expression that matches the start of the file."""
    reader: str
    """`module:function`. Only the module of the file's format is imported."""
    extra: str = ""
    """The package's extra that installs the reader's library."""


_WORKBOOK = Format("a workbook", rb"\xd0\xcf\x11\xe0", "excel:read_excel")
_ROSBAG = Format(
    "a ROS bag",
    rb"#ROSBAG V|\x89MCAP|SQLite format 3|rosbag2_bagfile_information",
    "rosbag:read_rosbag",
    "ros",
)
TLOG_RECORD = rb"\x00[\x00-\x0f].{6}[\xfd\xfe]"
"""Unix microseconds, and the first byte of a MAVLink frame."""
_FORMATS = (
    _WORKBOOK,
    Format("a MATLAB file", rb"MATLAB .{1,9}MAT-file", "matlab:read_matlab"),
    Format("a NetCDF file", rb"CDF[\x01\x02\x05]|\x89HDF", "netcdf:read_netcdf"),
    Format("a GSF file", rb".{8,12}GSF-v", "gsf:read_gsf"),
    _ROSBAG,
    Format("a MAVLink telemetry log", TLOG_RECORD, "ardupilot:read_tlog", "ardupilot"),
    Format("an ArduPilot dataflash log", rb"\xa3\x95\x80", "ardupilot:read_dataflash", "ardupilot"),
    Format("a dataflash text log", rb".{0,3}FMT, ?128,", "dataflash_text:read_dataflash_text"),
    Format("a PX4 log", rb"ULog\x01\x12\x35", "ulog:read_ulog", "px4"),
    Format("a Parquet file", rb"PAR1", "parquet:read_parquet", "parquet"),
)
# Formats that would otherwise get advice about columns that cannot work.
_UNSUPPORTED = {
    rb"7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd": "a 7z, RAR or Zstandard archive. Extract it first",
    rb"(#[^\n]*\n)*([^,\n]+,[0-7],\d{5,6},(\d{1,3},){3}([0-9a-f]{2},)+[0-9a-f]{2}\r?\n){2}": (
        "raw NMEA 2000 frames, which are not decoded. Convert PGN 127257 (attitude) to a table "
        "or to NMEA 0183 XDR sentences"
    ),
    rb"[\x01-\x04]\x00.*Time {2,}": "OpenFAST binary output. Write text output (OutFileFmt = 1)",
}
_ZIP = b"PK\x03\x04"
_MAX_NESTING = 2


def read_tables(path: Path, requested_names: tuple[str, ...], depth: int = 0) -> list[RawTable]:
    """Read a file or directory. The content selects the format, since extensions vary.

    Parameters
    ----------
    path : Path
    requested_names : tuple of str
        The column names that the user gave, which help to find a header row or a topic.
    depth : int
        The number of archives that enclose `path`.
    """
    if path.is_dir() and not _is_bag_directory(path):
        return read_files(list_files(path), requested_names, depth)
    head = b"rosbag2_bagfile_information" if path.is_dir() else _read_head(path)
    for signature, advice in _UNSUPPORTED.items():
        if re.match(signature, head, re.S):
            raise InputError(f"it is {advice}.")
    description = "an archive"
    try:
        if head.startswith(_ZIP) and archives.is_workbook(path):
            file_format: Format | None = _WORKBOOK
        elif head.startswith((_ZIP, *archives.DECOMPRESSORS)):
            return _read_archive(path, head, requested_names, depth + 1)
        else:
            file_format = next((f for f in _FORMATS if re.match(f.signature, head, re.S)), None)
        if file_format:
            description = file_format.description
            return _import_reader(file_format)(path, requested_names)
    except InputError:
        raise
    except Exception as error:  # A damaged file makes these libraries raise almost anything.
        raise InputError(
            f"it starts like {description} but cannot be read as one "
            f"({sanitize_text(error).rstrip('.')}). It may be truncated or damaged."
        ) from error
    from compendium.logs.formats.text import read_text

    return read_text(path, requested_names)


def read_files(
    paths: Sequence[Path], requested_names: tuple[str, ...], depth: int = 0
) -> list[RawTable]:
    """Read the files of one recording, and title each table with its file's name."""
    if len(paths) == 1:
        return read_tables(paths[0], requested_names, depth)
    tables, failures = [], []
    for path in paths:
        stem = sanitize_text(get_stem(path))
        names = tuple(name.removeprefix(f"{stem}/") for name in requested_names)
        try:
            file_tables = read_tables(path, names, depth)
        except InputError as error:
            failures.append(f'"{sanitize_text(path.name)}" is skipped: {error}')
            continue
        for table in file_tables:
            table.title = f"{stem}/{table.title.lstrip('/')}" if len(file_tables) > 1 else stem
            table.is_concurrent |= len(file_tables) == 1
        tables += file_tables
        check_byte_count(sum(8 * len(table) * len(table.columns) for table in tables))
    if not tables:
        raise InputError(f"it holds no readable file. {''.join(failures[:1])}".strip())
    for table in tables:
        table.assumed += failures[:5]
    return tables


def get_stem(path: Path) -> str:
    """Get a directory's name, or a file's without its extension and compression suffix."""
    if path.is_dir():
        return path.resolve().name
    return Path(re.sub(r"(?<=.)\.(gz|bz2|xz)$", "", path.name)).stem


def _read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2048)


def _is_bag_directory(directory: Path) -> bool:
    """Test for a ROS 2 bag, or for nothing but the parts of a split or unfinished bag."""
    is_bag = {f.name: re.match(_ROSBAG.signature, _read_head(f)) for f in list_files(directory)}
    return bool(is_bag.get("metadata.yaml") or (is_bag and all(is_bag.values())))


def _import_reader(file_format: Format) -> Callable[..., list[RawTable]]:
    try:
        return resolve_name(f"{__name__}.{file_format.reader}")
    except ImportError as error:
        if not file_format.extra:
            raise
        library = str(error.name).split(".")[0]
        raise InputError(
            f"it is {file_format.description}, which needs {library}, from the extra "
            f"marine-motion-compendium[{file_format.extra}]. Run: pip install {library}"
        ) from error


def _read_archive(
    path: Path, head: bytes, requested_names: tuple[str, ...], depth: int
) -> list[RawTable]:
    if depth > _MAX_NESTING:
        raise InputError(
            f"its archives are nested more than {_MAX_NESTING} deep. Extract it first."
        )
    if head.startswith(_ZIP):
        with archives.extract_zip(path) as directory:
            return read_tables(directory, requested_names, depth)
    signature = next(filter(head.startswith, archives.DECOMPRESSORS))
    with archives.decompress_file(path, signature) as (extracted, is_truncated):
        tables = read_tables(extracted, requested_names, depth)
    for table in tables if is_truncated else []:
        table.assumed.append("The compressed file is truncated. The part before that is read.")
    return tables
