"""Result directories: their names, their manifest, and their atomic replacement.

Outside `figures/`, whatever a new result replaces is moved under `superseded/<time>/`.
"""

import hashlib
import json
import logging
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from compendium.errors import InputError
from compendium.resources import CHECKOUT

_LOGGER = logging.getLogger("compendium")
FORMAT = 1
MANIFEST = "run.json"
FIGURES = CHECKOUT / "figures" if CHECKOUT else None
RESULT_FILE_VARIABLE = "COMPENDIUM_RESULT_FILE"
"""Names the file in which a notebook returns its `Result` to the pipeline, which publishes it."""


class Result(NamedTuple):
    """A result directory in memory: `run.json` without its output hashes, and the other files."""

    manifest: dict[str, Any]
    files: dict[str, bytes]


def hash_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str:
    """Compute a file's SHA-256 hash, or return "absent"."""
    if not path.is_file():
        return "absent"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def sanitize_name(name: str) -> str:
    """Remove from a log's name whatever a path, a page or a spreadsheet would interpret."""
    return re.sub(r"[^\w .()-]+", "_", name)[:60].strip(" .-") or "log"


def check_output_directory(output_directory: Path) -> None:
    """Raise `InputError` if `output_directory` is inside `figures/` or cannot be written."""
    path = output_directory.resolve()
    if _is_reference(path):
        raise InputError("figures/ holds only the reference runs: choose another output directory")
    try:
        tempfile.TemporaryFile(dir=next(filter(Path.exists, (path, *path.parents)))).close()
    except OSError as error:
        raise InputError(f"cannot write results to {output_directory}: {error.strerror}") from None


def read_manifest(directory: Path) -> dict[str, Any]:
    """Read a directory's `run.json`. The result is empty if there is none."""
    path = directory / MANIFEST
    try:
        return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}
    except ValueError:
        raise InputError(f"{path} is not valid JSON: move its directory and run again") from None


@contextmanager
def lock_directory(output_directory: Path) -> Iterator[None]:
    """Exclude other processes from publishing to `output_directory`. The lock is re-entrant."""
    output_directory.mkdir(parents=True, exist_ok=True)
    with FileLock(output_directory.resolve() / ".lock", is_singleton=True):
        yield


def publish_result(output_directory: Path, result: Result) -> Path:
    """Write `<output_directory>/<study>/<record>/`, superseding an earlier run of the same log."""
    manifest, files = result
    hashes = {name: hash_bytes(files[name]) for name in sorted(files)}
    text = json.dumps(manifest | {"outputs": hashes}, indent=1, ensure_ascii=False) + "\n"
    with (
        lock_directory(output_directory),
        tempfile.TemporaryDirectory(dir=output_directory, prefix=".writing-") as temporary,
    ):
        directory = _choose_directory(output_directory, manifest)
        directory.parent.mkdir(exist_ok=True)
        new, old = Path(temporary, "new"), Path(temporary, "old")
        if directory.exists():  # Files that the user added are kept.
            shutil.copytree(directory, new, symlinks=True)
            for name in read_manifest(directory).get("outputs", {}):
                (new / Path(name).name).unlink(missing_ok=True)
        new.mkdir(exist_ok=True)
        for name, content in {**files, MANIFEST: text.encode()}.items():
            (new / name).write_bytes(content)
        if directory.exists() and not _is_reference(directory) and not _is_same(directory, new):
            old = _choose_archive(output_directory) / directory.relative_to(output_directory)
            old.parent.mkdir(parents=True, exist_ok=True)
        try:
            if directory.exists():
                directory.rename(old)
            new.rename(directory)
        finally:
            if old.exists() and not directory.exists():
                old.rename(directory)
    if old.exists():
        _LOGGER.warning(f"The previous results are now in {old}")
    return directory


def publish_files(output_directory: Path, files: Mapping[Path, bytes | None]) -> None:
    """Replace files under `output_directory`, or delete those given as None, keeping old copies."""
    with lock_directory(output_directory):
        archive = _choose_archive(output_directory)
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                write_atomically(archive / path.relative_to(output_directory), path.read_bytes())
            if content is None:
                path.unlink(missing_ok=True)
            else:
                write_atomically(path, content)
    if archive.exists():
        _LOGGER.warning(f"The previous files are now in {archive}")


def _is_reference(path: Path) -> bool:
    return bool(FIGURES and path.resolve().is_relative_to(FIGURES))


def _is_same(old: Path, new: Path) -> bool:
    return all(hash_file(path) == hash_file(new / path.name) for path in old.iterdir())


def _choose_archive(output_directory: Path) -> Path:
    return output_directory / "superseded" / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%fZ}"


def _choose_directory(output_directory: Path, manifest: Mapping[str, Any]) -> Path:
    """Use the record's name, with a suffix if that directory holds another log's results."""
    directory = output_directory / manifest["study"] / manifest["record"]
    previous = read_manifest(directory)
    if not directory.exists() or previous.get("source") == manifest["source"]:
        return directory
    if manifest["inputs"] and previous.get("inputs") == manifest["inputs"]:
        return directory
    return directory.with_name(f"{directory.name}-{manifest['source'][:8]}")


def write_atomically(path: Path, content: bytes) -> None:
    """Replace one file, so that an interruption leaves either the old or the new content."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".writing-") as temporary:
        Path(temporary, path.name).write_bytes(content)
        Path(temporary, path.name).replace(path)
