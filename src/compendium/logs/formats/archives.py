"""Compressed files and zip archives, extracted to a temporary directory within the size limits."""

import bz2
import gzip
import lzma
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedIOBase
from pathlib import Path, PurePosixPath
from typing import IO

from compendium.errors import InputError
from compendium.logs.raw import check_byte_count, check_file_count, check_row_count

DECOMPRESSORS: dict[bytes, Callable[..., BufferedIOBase]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_CHUNK_BYTES, _SAMPLE_BYTES = 2**16, 10**8
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


def check_stream_size(stream: IO[bytes] | BufferedIOBase, source: IO[bytes] | None = None) -> None:
    """Apply the byte and row limits to a stream, in constant memory, and rewind it.

    If `stream` decompresses the file `source`, the size is extrapolated from the first 100 MB, so
    that a refusal does not wait for gigabytes to be decompressed.
    """
    byte_count = line_count = 0
    with suppress(EOFError):
        while chunk := stream.read(_CHUNK_BYTES):
            byte_count, line_count = byte_count + len(chunk), line_count + chunk.count(b"\n")
            check_byte_count(byte_count)
            check_row_count(line_count - 1)
            if source and byte_count > _SAMPLE_BYTES:
                check_byte_count(byte_count * os.fstat(source.fileno()).st_size // source.tell())
    stream.seek(0)


@contextmanager
def decompress_file(path: Path, signature: bytes) -> Iterator[tuple[Path, bool]]:
    """Yield a temporary decompressed copy, and whether the compressed stream was truncated."""
    with tempfile.TemporaryDirectory() as directory:
        output_path, is_truncated = Path(directory, path.stem), False
        with (
            path.open("rb") as file,
            DECOMPRESSORS[signature](file) as source,
            output_path.open("wb") as output,
        ):
            check_stream_size(source, file)
            try:
                # Unlike read, read1 returns the data before a truncation.
                while chunk := source.read1(_CHUNK_BYTES):
                    output.write(chunk)
            except EOFError:
                is_truncated = True
        yield output_path, is_truncated


def is_workbook(path: Path) -> bool:
    """Test whether a zip file is a workbook, after checking its decompressed size."""
    with zipfile.ZipFile(path) as archive:
        # zipfile stops reading a member at its declared size.
        check_byte_count(sum(member.file_size for member in archive.infolist()))
        return bool(_WORKBOOK_MEMBERS & set(archive.namelist()))


@contextmanager
def extract_zip(path: Path) -> Iterator[Path]:
    """Yield a temporary directory that holds the archive's visible files, without subdirectories.

    The members' paths are discarded, so none can be written outside that directory.
    """
    with zipfile.ZipFile(path) as archive, tempfile.TemporaryDirectory() as directory:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not PurePosixPath(member.filename).name.startswith(".")
        ]
        check_file_count(len(members))
        names = [PurePosixPath(member.filename).name for member in members]
        for member, name in zip(members, names, strict=True):
            if member.flag_bits & 1:
                raise InputError("it is an encrypted archive. Extract it first.")
            if names.count(name) > 1:
                name = member.filename.replace("/", "_")
            with archive.open(member) as source, Path(directory, Path(name).name).open("xb") as out:
                check_stream_size(source)
                shutil.copyfileobj(source, out)
        yield Path(directory)
