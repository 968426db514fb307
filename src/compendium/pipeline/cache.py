"""The inputs that a notebook's results depend on, and whether any changed since the last run.

A stamp file beside the results records them. Git ignores it, so a fresh clone recomputes all.
"""

import json
import os
import platform
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from compendium.logs import RECORDS
from compendium.logs.files import list_files, resolve_log_path
from compendium.logs.registry import SHIP_RECORDS
from compendium.reporting.directories import hash_bytes, hash_file, write_atomically
from compendium.resources import DATA, PACKAGE
from compendium.studies.registry import ALL_RECORDS, COMPARISON, STUDIES, get_study

STAMP = ".stamp"
SUMMARY_TAG = "summary"
"""Tags the Markdown cell in which the pipeline writes a study's finding across all records."""
PROSE = "the notebook's prose"
_FIGURE_CELLS, _PLOTTING_CODE = "the notebook's figures", "the plotting code"
PRESENTATION = {PROSE, _FIGURE_CELLS, _PLOTTING_CODE, "data/models.toml", "parameter figure_width"}


def hash_dependencies(
    notebook: Path, parameters: Mapping[str, Any], study: str | None = None
) -> dict[str, str]:
    """Hash everything that can change a notebook's results, keyed by a name for messages.

    A notebook without a `study` may run any of them, so it depends on the whole project.
    """
    # Only a log can be a directory. The output directory, for one, is no input.
    paths = [
        path
        for name, value in parameters.items()
        for path in _list_input_files(value, allow_directory=name in ("data", "test"))
    ]
    # A covariate may be `FILE:COLUMN`, and several may arrive as one string.
    covariates = parameters.get("covariates", [])
    for item in covariates.split(",") if isinstance(covariates, str) else covariates:
        name = item.strip(" '\"[]()")
        paths += _list_input_files([name, name.rpartition(":")[0]], allow_directory=False)
    study_notebooks = [
        get_study(name).notebook for name in (get_study(study).uses if study else STUDIES)
    ]
    return {
        **_hash_notebook(notebook),
        **{path.name: hash_bytes(str(_hash_notebook(path)).encode()) for path in study_notebooks},
        **{f"parameter {name}": json.dumps(value) for name, value in parameters.items()},
        **{f"input {path}": hash_file(path) for path in paths},
        **_hash_project(study),
        **_get_environment(),
    }


def compute_cache_key(dependencies: Mapping[str, str]) -> str:
    """Hash the dependencies that can change a fit: all but the prose and the figures' code."""
    computation = {name: value for name, value in dependencies.items() if name not in PRESENTATION}
    return hash_bytes(json.dumps(computation, sort_keys=True).encode())


def get_stale_reason(stamp: Path, dependencies: Mapping[str, str]) -> str | None:
    """Explain why the results beside `stamp` are stale, or return None if they are current."""
    if not stamp.is_file():
        return "new"
    changed = list_changes(stamp, dependencies)
    remainder = f" and {len(changed) - 3} more" if len(changed) > 3 else ""
    return f"{', '.join(changed[:3])}{remainder} changed" if changed else None


def list_changes(stamp: Path, dependencies: Mapping[str, str]) -> list[str]:
    """List the dependencies and outputs that differ from those that `stamp` records."""
    recorded = json.loads(stamp.read_bytes())
    previous = recorded["depends"]
    changed = [
        name
        for name in {**dependencies, **previous}
        if dependencies.get(name) != previous.get(name)
    ]
    return changed + [
        f"output {name}"
        for name, digest in recorded["outputs"].items()
        if hash_file(stamp.parent / name) != digest
    ]


def write_stamp(
    stamp: Path, dependencies: Mapping[str, str], outputs: Iterable[str], job: str = ""
) -> None:
    """Record `dependencies`, and the hashes of `outputs`, which are relative to the stamp."""
    hashes = {name: hash_file(stamp.parent / name) for name in outputs}
    content = {"job": job, "depends": dependencies, "outputs": hashes}
    write_atomically(stamp, json.dumps(content).encode())


def find_stamp(job: str, directory: Path) -> Path | None:
    """Find the newest stamp that `job` wrote in a subdirectory of `directory`."""
    stamps = sorted(directory.glob(f"*/{STAMP}"), key=lambda path: -path.stat().st_mtime_ns)
    return next((s for s in stamps if json.loads(s.read_bytes())["job"] == job), None)


def _hash_notebook(notebook: Path) -> dict[str, str]:
    code, figures, prose = [], [], []
    for cell in json.loads(notebook.read_bytes())["cells"]:
        source = "".join(cell["source"])
        if cell["cell_type"] == "code":
            is_figure = bool(re.search(r"\.add_(figure|diagram)\(", source))
            code.append("" if is_figure else source)
            figures.append(source if is_figure else "")
            prose.append("")
        elif SUMMARY_TAG not in cell["metadata"].get("tags", []):
            prose.append(source)
    parts = {"the notebook": list(filter(None, code)), _FIGURE_CELLS: figures, PROSE: prose}
    return {name: hash_bytes(json.dumps(part).encode()) for name, part in parts.items()}


def _hash_project(study: str | None) -> dict[str, str]:
    """Hash each subpackage and data file, except those that only other studies use."""
    excluded = set()
    if study:
        excluded = {"pipeline", "cli", COMPARISON, *STUDIES}
        excluded |= {get_study(name).subpackage for name in STUDIES}
        excluded -= {study, get_study(study).subpackage, *get_study(study).uses}
    by_subpackage: dict[str, list[str]] = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        first, *rest = parts = path.relative_to(PACKAGE).with_suffix("").parts
        # These two subpackages have a module for each subject or study.
        if not excluded & set(parts if first in ("simulate", "studies") else [first]):
            name = f"compendium.{first}" if rest else "compendium"
            name = _PLOTTING_CODE if path.stem.endswith(("plots", "diagrams")) else name
            by_subpackage.setdefault(name, []).append(hash_file(path))
    hashes = {name: hash_bytes("".join(files).encode()) for name, files in by_subpackage.items()}
    for path in sorted(DATA.rglob("*.toml")):
        if path.stem not in excluded:
            hashes[path.relative_to(DATA.parent).as_posix()] = hash_file(path)
    if study == COMPARISON:
        stored = [(path.name, hash_file(path)) for path in sorted(DATA.glob("comparison/*.npz"))]
        hashes["data/comparison"] = hash_bytes(str(stored).encode())
    return hashes


def _list_input_files(value: Any, allow_directory: bool) -> Iterator[Path]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _list_input_files(item, allow_directory)
    elif allow_directory and value == ALL_RECORDS:
        yield from _list_input_files(SHIP_RECORDS, allow_directory)
    elif isinstance(value, str) and value.startswith('["') and value.endswith('"]'):
        yield from _list_input_files(json.loads(value), allow_directory)
    elif isinstance(value, str):
        yield from RECORDS[value].paths if value in RECORDS else ()
        # Unlike Path.is_file, this accepts text of any length.
        if os.path.isfile(value) or (allow_directory and os.path.isdir(value)):  # noqa: PTH112, PTH113
            yield from list_files(resolve_log_path(Path(value)))


@cache
def _get_environment() -> dict[str, str]:
    required = metadata.requires("marine-motion-compendium") or []
    names = {re.split(r"[^\w.-]", line)[0] for line in required if "extra ==" not in line}
    # The first match is the one imported. pkg_resources appends its vendored copies to sys.path.
    matches = (next(iter(metadata.distributions(name=name)), None) for name in sorted(names))
    installed = filter(None, matches)
    versions = {f"the version of {package.name}": package.version for package in installed}
    return versions | {"the version of Python": platform.python_version()}
