"""The attitude records of a Generic Sensor Format survey file."""

import io
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
from GSFU.gsfu import gsf

from compendium.errors import InputError
from compendium.logs.raw import Column, RawTable, check_row_count

# GSF's signs are the project's: port up, bow up, and heave below the surface.
_FIELDS = {"Time": "", "Roll_deg": "deg", "Pitch_deg": "deg", "Heave_m": "m", "Heading_deg": "deg"}


def read_gsf(path: Path, _requested_names: tuple[str, ...]) -> list[RawTable]:
    reader = gsf(str(path))
    try:
        with redirect_stdout(io.StringIO()):  # gsfu prints its warnings.
            attitude = reader.read_attitude()
    finally:
        reader.closeFile()
    if not attitude["NumMeasurements"]:
        raise InputError("it is a GSF file without attitude records.")
    check_row_count(attitude["NumMeasurements"])
    return [RawTable([Column(name, pd.Series(attitude[name]), _FIELDS[name]) for name in _FIELDS])]
