"""Losses on disk: the user's cache of the baselines, and the stored results of the deep models."""

import hashlib
import io
import logging
import os
import platform
import zipfile
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from compendium.caching import NO_CACHE_VARIABLE, get_cache_directory
from compendium.reporting.directories import hash_file, write_atomically
from compendium.resources import DATA, PACKAGE
from compendium.studies.comparison.protocol import Losses, ProtocolBacktest
from compendium.studies.registry import get_study

STORED_DIRECTORY = DATA / "comparison"
_SUBPACKAGES = ("evaluation", "optimize", "ship", "studies")
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "nolds", "pyswarms")
_DEEP_LIBRARIES = ("torch", "chronos-forecasting")


def get_stored_path(name: str, model: Any, test: ProtocolBacktest) -> Path:
    """Get the file of a deep model's stored losses, whether or not it exists.

    Its name holds a hash of the model's parameters, the samples and the protocol, so losses are
    never paired with those from other origins or other data.
    """
    key = repr((sorted(model.get_params().items()), test.compute_digest()))
    return STORED_DIRECTORY / f"{name}-{test.target}-{_hash_text(key)[:16]}.npz"


def load_or_compute(name: str, test: ProtocolBacktest, compute: Callable[[], Losses]) -> Losses:
    """Load a baseline's losses from the user's cache, or compute and cache them.

    The key covers the package's code, the libraries' versions, the samples and the protocol. The
    cache is not read if the environment variable `COMPENDIUM_NO_CACHE` is set.
    """
    samples = hashlib.sha256(test.readings.to_numpy().tobytes()).hexdigest()
    key = repr((name, hash_code(), test.compute_digest(), samples))
    path = get_cache_directory() / "calls" / f"{_hash_text(key)}.npz"
    if not os.environ.get(NO_CACHE_VARIABLE) and (cached := read_losses(path)):
        return cached
    losses = compute()
    try:
        write_losses(path, losses)
    except OSError as error:
        _warn_once(f"Cannot cache the baselines in {path.parent}: {error.strerror}")
    return losses


@cache
def hash_code() -> str:
    """Hash the models' source, the studies' settings and the versions of the libraries."""
    files = [*PACKAGE.glob("*.py"), *DATA.glob("studies/*.toml")]
    files += [path for name in _SUBPACKAGES for path in (PACKAGE / name).rglob("*.py")]
    files = sorted(path for path in files if not path.stem.endswith("plots"))
    defaults = [get_study(study).parameters for study in ("roll", "pitch")]
    names = _LIBRARIES + _DEEP_LIBRARIES
    versions = [found.version for name in names for found in metadata.distributions(name=name)]
    return _hash_text(repr((list(map(hash_file, files)), defaults, versions, platform.machine())))


def read_losses(path: Path) -> Losses | None:
    """Read what `write_losses` wrote, or return None if the file is absent or damaged."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            has_band = "is_covered" in arrays
            return Losses(
                arrays["errors"].astype(float),
                arrays["interval_scores"].astype(float) if has_band else None,
                arrays["is_covered"] if has_band else None,
                float(arrays["fit_seconds"]),
                float(arrays["forecast_seconds"]),
            )
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None


def write_losses(path: Path, losses: Losses, dtype: type = np.float64) -> None:
    """Write losses as a NumPy archive, with the errors and the interval scores as `dtype`."""
    arrays: dict[str, Any] = {
        name: np.asarray(value, dtype if name in ("errors", "interval_scores") else None)
        for name, value in losses._asdict().items()
        if value is not None
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    write_atomically(path, buffer.getvalue())


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("compendium").warning(message)
