"""The files of a log, which is one file or a directory, and their hash."""

import hashlib
from collections.abc import Sequence
from pathlib import Path


def resolve_log_path(path: Path) -> Path:
    """Map a ROS 2 bag's `metadata.yaml` to the bag's directory. Other paths are unchanged."""
    return path.absolute().parent if path.name == "metadata.yaml" else path


def list_files(path: Path) -> list[Path]:
    """List `path` itself, or the visible files directly inside it if it is a directory."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.is_file() and file.name[0] != ".")


def hash_files(paths: Sequence[Path]) -> str:
    """Compute one file's SHA-256 hash, or the hash of the names and hashes of several."""
    if len(paths) != 1:
        listing = "".join(f"{hash_files([path])} {path.name!a}\n" for path in paths)
        return hashlib.sha256(listing.encode()).hexdigest()
    with paths[0].open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
