"""An ArduPilot dataflash log as Mission Planner converts it to text, with one message to a line."""

import io
from collections import defaultdict
from csv import QUOTE_NONE
from pathlib import Path

import pandas as pd

from compendium.logs.conventions.autopilots import DATAFLASH_MESSAGES, apply_gps_date
from compendium.logs.formats.archives import check_stream_size
from compendium.logs.formats.messages import (
    build_dataflash_tables,
    format_truncation_note,
    select_topics,
)
from compendium.logs.raw import RawTable


def read_dataflash_text(path: Path, requested_names: tuple[str, ...]) -> list[RawTable]:
    """Read one table for each message. A `FMT` line names its fields, which are already scaled."""
    with path.open("rb") as file:
        check_stream_size(file)
    *lines, incomplete_line = path.read_text("utf-8-sig", "replace").replace(" ", "").split("\n")
    bodies = defaultdict(list)
    for line in lines:
        name, _, body = line.partition(",")
        bodies[name].append(body)
    fields = {row[2]: row[4:] for body in bodies["FMT"] if len(row := body.split(",")) > 4}
    selected, tables = select_topics(fields, DATAFLASH_MESSAGES, requested_names), []
    for name, columns in fields.items():
        rows = bodies[name][: None if name in selected else 1]
        if rows := [row for row in rows if row.count(",") == len(columns) - 1]:
            frame = pd.read_csv(io.StringIO("\n".join(rows)), header=None, quoting=QUOTE_NONE)
            numbers = frame.set_axis(columns, axis=1).apply(pd.to_numeric, errors="coerce")
            tables += build_dataflash_tables(name, numbers.dropna(axis=1, how="all"))
    for table in tables if incomplete_line else ():
        table.assumed.append(format_truncation_note(len(incomplete_line)))
    return apply_gps_date(tables)
