"""Decode a text file, and select the reader for sentences or for a delimited table."""

import io
import re
import string
from pathlib import Path

from compendium.errors import InputError
from compendium.logs.formats.archives import check_stream_size
from compendium.logs.formats.delimited import read_delimited
from compendium.logs.formats.nmea import read_nmea
from compendium.logs.formats.sentences import NMEA_ATTITUDE, TSS1
from compendium.logs.formats.tss1 import read_tss1
from compendium.logs.raw import RawTable, check_row_count

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
_HEAD_BYTES = 100_000
_ANY_NMEA = re.compile(rb"[$!][A-Z]{4,5},.*\*[0-9A-F]{2}|\$\w\wXDR,")


def read_text(path: Path, requested_names: tuple[str, ...]) -> list[RawTable]:
    """Read NMEA or TSS1 sentences, or a delimited table."""
    with path.open("rb") as file:
        encoding = _detect_encoding(head := file.read(_HEAD_BYTES))
        if max(map(len, head.splitlines()), default=0) == _HEAD_BYTES:
            raise InputError("it is not a table with one sample to a line. Export it as CSV.")
        file.seek(0)
        check_stream_size(file)
        # UTF-8 with LF line ends, as bytes, which pandas reads without a copy.
        text = io.TextIOWrapper(file, encoding, errors="replace").read().encode()
    # A logger that loses power leaves NUL padding.
    text = text.translate(None, b"\0\x1a")
    head = text[:_HEAD_BYTES]
    if not head.strip():
        raise InputError("it is empty.")
    check_row_count(text.count(b"\n") - 1)
    is_tss1 = TSS1.search(head)
    if NMEA_ATTITUDE.search(head) or (
        not is_tss1 and len(_ANY_NMEA.findall(head)) > head.count(b"\n") / 2
    ):
        return read_nmea(text)
    return [read_tss1(text) if is_tss1 else read_delimited(text, requested_names)]


def _detect_encoding(head: bytes) -> str:
    if not head.translate(None, string.printable.encode()):
        return "utf-8"  # Plain ASCII need not wait for chardet's import.
    import chardet

    sample = head.rstrip(b"\0") or head
    found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding="utf-8")
    if found["encoding"] is None:
        raise InputError(
            "it is a binary file, and not a workbook, MATLAB, NetCDF, Parquet or GSF file, a ROS "
            "bag, or an ArduPilot or PX4 log. Export it as CSV from the program that wrote it."
        )
    return found["encoding"]
