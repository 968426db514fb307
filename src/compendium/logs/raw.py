"""A file's columns as every format returns them, before they are mapped to channels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from compendium.arrays import Bools
from compendium.errors import InputError

MAX_BYTES = 2_000_000_000
MAX_ROWS = 20_000_000
MAX_FILES = 500
UNRANKED = 1000


@dataclass(eq=False)
class Column:
    """One column's unparsed cells and its metadata."""

    name: str
    cells: pd.Series
    unit: str = ""
    """The unit, where the file gives it apart from the name."""
    standard_name: str = ""
    faults: dict[str, Bools] = field(default_factory=dict)
    """Cells that the format itself marks as unusable, by reason."""
    table: "RawTable | None" = None
    """The table whose rows it has, if that is not the table being read."""
    notes: tuple[str, ...] = ()
    """What to report if the column is read."""


@dataclass(eq=False)
class RawTable:
    """A sheet, a struct, a topic, one type of sentence, or the whole of a plain table.

    Each later step adds what it drops and assumes, so that the log can report it.
    """

    columns: list[Column]
    title: str = ""
    rate_hz: float | None = None
    """A sampling rate that the file states."""
    decimal: str = ""
    """The decimal marks that the first rows show."""
    dropped: Counter[str] = field(default_factory=Counter)
    assumed: list[str] = field(default_factory=list)
    preamble: str = ""
    """The text above the header."""
    channels: dict[str, Column] = field(default_factory=dict)
    """The channels that the format defines, with their units, converted to NED and FRD axes."""
    rank: int = UNRANKED
    """Among tables that hold the same channel, the lowest rank is read."""
    matches_names: bool = True
    """False if only the format's `channels` count, since a field `x` or `roll` may be anything."""
    has_trusted_times: bool = False
    """Whether uneven timestamps show uneven sampling, and not a logger's latency."""
    is_concurrent: bool = False
    """Whether the table is a topic or file of one recording, and not one of several runs."""
    metadata_names: tuple[str, ...] = ()
    """Columns such as timestamps and sequence numbers, which are never inputs."""
    linked_columns: list[Column] = field(default_factory=list)
    """The columns of the source's other tables, named `TITLE/NAME`."""

    def __len__(self) -> int:
        return len(self.columns[0].cells) if self.columns else 0

    def count_dropped(self, reason: str, rows: Bools | int) -> None:
        """Add a mask or a number of rows to `dropped`."""
        if count := int(np.sum(rows)):
            self.dropped[reason] += count


def check_row_count(row_count: int) -> None:
    """Raise `InputError` above `MAX_ROWS`. Formats call this before parsing, where they can."""
    if row_count > MAX_ROWS:
        raise InputError(
            f"it has over {MAX_ROWS:,} rows, which is the limit. Split it into shorter logs."
        )


def check_byte_count(byte_count: int) -> None:
    """Raise `InputError` above `MAX_BYTES`, which applies to decompressed data too."""
    if byte_count > MAX_BYTES:
        raise InputError(
            f"its data are larger than the limit of {MAX_BYTES / 1e9:g} GB. "
            "Split it into shorter logs."
        )


def check_file_count(file_count: int) -> None:
    """Raise `InputError` for a directory or archive of more than `MAX_FILES` files."""
    if file_count > MAX_FILES:
        raise InputError(f"it holds {file_count:,} files and the limit is {MAX_FILES}.")


def sanitize_text(text: object, limit: int = 80) -> str:
    """Remove control characters and truncate to `limit`, for one line of a terminal."""
    line = " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def join_truncated(items: Sequence[str], separator: str, max_count: int = 12) -> str:
    """Join at most `max_count` items for a message, and count the rest."""
    rest = [f"and {len(items) - max_count:,} more"] if len(items) > max_count else []
    return separator.join([*items[:max_count], *rest])
