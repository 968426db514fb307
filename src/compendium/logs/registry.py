"""The public records: their metadata, and where they are stored."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from compendium.errors import InputError
from compendium.logs.options import ReadOptions
from compendium.resources import read_data_file

if TYPE_CHECKING:
    from compendium.logs.log import Kind


class RecordMissing(InputError):
    """A public record has not been downloaded."""


@dataclass(frozen=True)
class RecordFile:
    """One file of a record. data/records.toml describes the fields."""

    name: str
    url: str
    sha256: str
    role: Literal["train", "test", "auxiliary"] | None = None


@dataclass(frozen=True)
class Record:
    """A public log, or a set of runs of one vehicle.

    Attributes
    ----------
    name, description, terms, credit : str
    kind : {"ship", "vehicle", "bearings", "tracks"}
    files : tuple of RecordFile
    options : ReadOptions
        The reading options that its files need.
    assumed : tuple of str
        What had to be inferred about its files.
    part_of : str or None
        The longer record that contains this one, so that pooled evidence counts it once.
    casts_verdict : bool
        False for a platform that the papers are not about, such as a buoy.
    origin : {"measured", "mixed"}
        "mixed" if a study synthesises part of the data.
    reader : str
        `module:function`, for files that `read_log` cannot read. The function takes the record,
        the options and `max_rate_hz`, and returns the lists of training and test logs.

    Examples
    --------
    >>> RECORDS["gould"].part_of
    'gould-day'
    """

    name: str
    kind: "Kind"
    description: str
    terms: str
    credit: str
    files: tuple[RecordFile, ...]
    options: ReadOptions
    assumed: tuple[str, ...] = ()
    part_of: str | None = None
    casts_verdict: bool = True
    origin: Literal["measured", "mixed"] = "measured"
    reader: str = ""

    @property
    def paths(self) -> list[Path]:
        """The local path of each file, whether or not it has been fetched."""
        return [get_data_directory() / self.name / file.name for file in self.files]

    @property
    def present(self) -> bool:
        """Whether every file with a role has been fetched."""
        pairs = zip(self.files, self.paths, strict=True)
        return all(path.is_file() for file, path in pairs if file.role)


def _parse_record(name: str, entry: dict[str, Any]) -> Record:
    files = tuple(RecordFile(**file) for file in entry.pop("files"))
    options = ReadOptions(**entry.pop("options", {}))
    assumed = tuple(entry.pop("assumed", ()))
    return Record(name, files=files, options=options, assumed=assumed, **entry)


RECORDS: Mapping[str, Record] = {
    name: _parse_record(name, entry) for name, entry in read_data_file("records.toml").items()
}
SHIP_RECORDS = tuple(
    record.name
    for record in RECORDS.values()
    if record.kind == "ship" and record.casts_verdict and not record.part_of
)
"""One public record for each vessel. Buoys are not ships."""


def list_present_ships() -> list[str]:
    """List those of `SHIP_RECORDS` that have been fetched."""
    return [name for name in SHIP_RECORDS if RECORDS[name].present]


def get_data_directory() -> Path:
    """Get `COMPENDIUM_DATA` if it is set, else the user's cache directory."""
    if directory := os.environ.get("COMPENDIUM_DATA"):
        return Path(directory).expanduser()
    import pooch

    return Path(pooch.os_cache("marine-motion-compendium"))


def find_record_by_hash(sha256: str) -> Record | None:
    """Find the record that has a file with this hash, if any."""
    matches = (r for r in RECORDS.values() if any(file.sha256 == sha256 for file in r.files))
    return next(matches, None)
