"""Save a fitted model as a versioned ZIP archive of JSON and arrays, and load it again.

The archive holds `model.json` and one `.npy` member for each array. Loading runs no code from the
file: it creates only the classes in `MODEL_CLASSES` and `COMPONENT_CLASSES`, and unpickles nothing.
"""

import io
import json
import zipfile
import zlib
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from compendium.errors import InputError
from compendium.reporting.directories import write_atomically

FORMAT_NAME = "compendium-model"
FORMAT_VERSION = 1
"""Increment this when the attributes of a saved class change."""
MAX_BYTES = 2**30
"""The largest uncompressed archive that is loaded."""

MODEL_CLASSES = {
    "MotionForecaster": "compendium.ship.online",
    "CalmForecaster": "compendium.ship.calm",
    "LaguerreStack": "compendium.ship.ensemble.stack",
    "VehicleDynamics": "compendium.vehicle.dynamics",
}
"""The module of each class that `save_model` accepts. A file stores only the class name."""
COMPONENT_CLASSES = {
    "BandCalibrator": "compendium.ship.ensemble.band",
    "ErrorPaths": "compendium.ship.error_paths",
    "FilterChain": "compendium.ship.ensemble.laguerre",
    "Member": "compendium.ship.ensemble.members",
    "MemberWeighting": "compendium.ship.ensemble.weighting",
    "RunningMoments": "compendium.ship.ensemble.moments",
    "SensorCheck": "compendium.logs.sensor_check",
    "SensorFeed": "compendium.ship.feed",
    "Tracker": "compendium.ship.ensemble.tracker",
    "DisturbanceEstimator": "compendium.vehicle.statespace.disturbance",
    "Layout": "compendium.vehicle.dataset",
    "Parameters": "compendium.vehicle.statespace.integrator",
    "TrainingRange": "compendium.vehicle.ranges",
}
"""The module of each class that may occur in a model's attributes."""

_DOCUMENT = "model.json"


def save_model(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model to one file, atomically.

    Parameters
    ----------
    model : MotionForecaster, CalmForecaster, LaguerreStack or VehicleDynamics
    path : str or path-like
        The file to create or replace. No suffix is added.
    """
    name = type(model).__name__
    if MODEL_CLASSES.get(name) != type(model).__module__:
        raise InputError(f"model must be one of {', '.join(MODEL_CLASSES)}; got {name}")
    if not any(attribute.endswith("_") for attribute in vars(model)):
        from sklearn.exceptions import NotFittedError  # Importing scikit-learn is slow.

        raise NotFittedError(f"This {name} is not fitted. Call fit before save_model.")
    arrays: list[np.ndarray] = []
    document = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "model": _encode(model, arrays)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        # ZipInfo's fixed date makes the bytes reproducible.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document))
        for index, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w") as member:
                np.save(member, array, allow_pickle=False)
    try:
        write_atomically(Path(path), buffer.getvalue())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def load_model(path: str | PathLike[str]) -> Any:
    """Read a model that `save_model` wrote.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    The fitted model. A ship forecaster warms up on new samples before it forecasts again.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(member.file_size for member in archive.infolist())) > MAX_BYTES:
                raise InputError(f"{path} holds {size:,} bytes; the limit is {MAX_BYTES:,}")
            document = json.loads(archive.read(_DOCUMENT))
            _check_header(document, path)
            return _decode(document["model"], archive)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        LookupError,
        ValueError,
        TypeError,
        AttributeError,
        RuntimeError,
    ) as error:
        raise InputError(f"{path} is damaged, or was not written by save_model: {error}") from None


def _check_header(document: dict[str, Any], path: str | PathLike[str]) -> None:
    if document["format"] != FORMAT_NAME:
        raise ValueError(f"its format is {document['format']!r}")
    if (version := document["version"]) != FORMAT_VERSION:
        remedy = "upgrade compendium" if version > FORMAT_VERSION else "fit and save it again"
        raise InputError(
            f"{path} has model format version {version}, and this release reads version "
            f"{FORMAT_VERSION}: {remedy}"
        )
    if (name := document["model"]["object"][0]) not in MODEL_CLASSES:
        raise ValueError(f"{name!r} is not a model class")


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """Return `value` as JSON data, in which each non-scalar is `{type tag: content}`."""
    name = type(value).__name__
    if (MODEL_CLASSES | COMPONENT_CLASSES).get(name) == type(value).__module__:
        attributes = value._asdict() if hasattr(value, "_asdict") else vars(value)
        return {"object": [name, {key: _encode(item, arrays) for key, item in attributes.items()}]}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, pd.DataFrame):
        return {"table": _encode(value.to_dict("tight"), arrays)}
    if isinstance(value, dict):
        return {"dict": [_encode(item, arrays) for item in value.items()]}
    if type(value) in (list, tuple):
        return {name: [_encode(item, arrays) for item in value]}
    raise InputError(f"the model has an attribute of type {name}, which cannot be saved")


def _decode(data: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(data, dict):
        return data
    [(tag, content)] = data.items()
    if tag == "array":
        return np.load(io.BytesIO(archive.read(f"{content}.npy")), allow_pickle=False)
    if tag == "table":
        return pd.DataFrame.from_dict(_decode(content, archive), "tight")
    if tag != "object":
        container = {"dict": dict, "list": list, "tuple": tuple}[tag]
        return container([_decode(item, archive) for item in content])
    name, encoded = content
    model_class = getattr(import_module((MODEL_CLASSES | COMPONENT_CLASSES)[name]), name)
    attributes = {key: _decode(item, archive) for key, item in encoded.items()}
    if issubclass(model_class, tuple):
        return model_class(**attributes)
    instance = object.__new__(model_class)
    vars(instance).update(attributes)
    if hasattr(instance, "_reset_after_load"):
        instance._reset_after_load()
    return instance
