"""The paths of the notebooks and data files, in a checkout or an installed wheel."""

import shutil
import tomllib
from pathlib import Path
from typing import Any

from compendium.errors import InputError

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = None if (PACKAGE / "notebooks").is_dir() else PACKAGE.parents[1]
NOTEBOOKS = (CHECKOUT or PACKAGE) / "notebooks"
DATA = (CHECKOUT or PACKAGE) / "data"


def read_data_file(name: str) -> dict[str, Any]:
    """Parse one of the TOML files in `data/`."""
    return tomllib.loads((DATA / name).read_text(encoding="utf-8"))


def copy_notebooks(directory: Path) -> list[Path]:
    """Copy the notebooks to `directory`, without overwriting a file."""
    sources = sorted(NOTEBOOKS.glob("*.ipynb"))
    for source in sources:
        if (directory / source.name).exists():
            raise InputError(f"{directory / source.name} already exists: choose another directory")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        return [Path(shutil.copyfile(source, directory / source.name)) for source in sources]
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}") from None
