"""The code and environment that produced a result."""

import ast
import json
import platform
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from compendium.reporting.directories import hash_bytes
from compendium.resources import CHECKOUT

_PACKAGES = (
    *("marine-motion-compendium", "numpy", "scipy", "scikit-learn", "pandas", "numba"),
    *("matplotlib", "nolds", "pyswarms", "papermill"),
)


def get_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def get_commit() -> str | None:
    """Get the checkout's commit, with "-modified" if `src/` or `data/` differs from it."""
    head = _run_git("rev-parse", "--verify", "--quiet", "HEAD")
    is_modified = head and _run_git("status", "--porcelain", "src", "data")
    return head + ("-modified" if is_modified else "") or None


def get_edited_code(notebook: Path | None, parameters: Collection[str]) -> str | None:
    """Get the code that this kernel has run, unless it is the released `notebook`'s so far.

    Cells that only assign to `parameters` are ignored, since `run.json` records their values.
    """
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    executed = _list_code(shell.user_ns["In"] if shell else [], parameters)
    if notebook is not None and executed:
        committed = _run_git("show", f"HEAD:./notebooks/{notebook.name}")
        cells = json.loads(committed or notebook.read_bytes())["cells"]
        code = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
        released = _list_code(map(shell.transform_cell, code), parameters)  # type: ignore[union-attr]
        if executed == released[: len(executed)]:
            return None
    return "\n\n# %%\n".join(["# The cells as executed.", *executed]) + "\n" if executed else None


def find_last_commit(path: Path) -> str:
    """Find the last commit that held `path`, a file that git tracked, or return ""."""
    deletion = _run_git("log", "-1", "--format=%H", "--diff-filter=D", "--", str(path))
    return deletion and _run_git("rev-parse", "--short", f"{deletion}^")


def format_provenance(manifest: Mapping[str, Any]) -> str:
    """Summarise `run.json` in one line, for an image's metadata and its citation."""
    parameters = hash_bytes(json.dumps(manifest["parameters"]).encode())
    data = " ".join(digest[:12] for digest in manifest["inputs"]) or manifest["origin"]
    code = manifest["commit"] or f"version {manifest['versions']['marine-motion-compendium']}"
    if edited := manifest.get("edited_code"):
        code += f" with an edited notebook {edited[:12]}"
    seed = manifest["parameters"].get("seed", manifest["seeds"][0])  # The overview has none.
    return f"code {code}; parameters {parameters[:12]}; seed {seed}; data {data}"


def _list_code(cells: Iterable[str], parameters: Collection[str]) -> list[str]:
    """Normalise the cells, without comments, repeats or cells that only set parameters."""
    normalized = []
    for cell in cells:
        try:
            module = ast.parse(cell)
        except SyntaxError:  # Such a cell did not run.
            continue
        if not all(
            isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) in parameters
            for line in module.body
        ):
            normalized.append(ast.unparse(module))
    return list(dict.fromkeys(normalized))


def _run_git(*arguments: str) -> str:
    if not (CHECKOUT and (CHECKOUT / ".git").exists() and shutil.which("git")):
        return ""
    process = subprocess.run(
        ["git", *arguments], cwd=CHECKOUT, capture_output=True, encoding="utf-8"
    )
    return process.stdout.strip()
