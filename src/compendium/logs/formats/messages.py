"""What logs of typed messages share: which types to decode, and a table for each."""

from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from compendium.logs.conventions.autopilots import INSTANCE_FIELDS, define_message
from compendium.logs.raw import Column, RawTable, sanitize_text
from compendium.logs.units import split_words


def format_truncation_note(byte_count: int) -> str:
    """Write the note for a log of which `byte_count` bytes are not complete messages."""
    return (
        f"The file is truncated or damaged: {byte_count:,} bytes are not complete messages. "
        "The complete ones are read."
    )


def select_topics(
    topics: Collection[str], state_topics: Iterable[str], requested_names: tuple[str, ...]
) -> set[str]:
    """Select the topics to decode in full. Of the others, one message shows the field names.

    A requested name that starts with no topic may be a field of any, so it selects all.
    """
    selected = set(state_topics)
    for words in map(split_words, requested_names):
        matches = {t for t in topics if words[: len(split_words(t))] == split_words(t)}
        selected |= matches or set(topics)
    return selected


def build_message_table(title: str, frame: pd.DataFrame) -> RawTable:
    """Build one topic's table. An array field becomes the columns `NAME[0]`, `NAME[1]`, …."""
    columns = []
    for name, cells in frame.reset_index(drop=True).items():
        if pd.api.types.is_list_like(cells.iloc[0]):
            elements = pd.DataFrame(cells.tolist()).items()
            columns += [Column(sanitize_text(f"{name}[{i}]"), part) for i, part in elements]
        else:
            columns.append(Column(sanitize_text(name), cells))
    return RawTable(columns, sanitize_text(title), matches_names=False, is_concurrent=True)


def build_dataflash_tables(
    name: str, frame: pd.DataFrame, instance_field: str | None = None
) -> list[RawTable]:
    """Build the tables of a timed dataflash message. Instance N, from 1, is the table `NAME_N`."""
    if not {"TimeUS", "TimeMS"} & set(frame):
        return []
    instance_field = instance_field or INSTANCE_FIELDS.get(name, "")
    instances = frame.pop(instance_field) if instance_field in frame else np.zeros(len(frame))
    tables = []
    for instance, part in frame.groupby(instances):
        tables.append(build_message_table(f"{name}_{instance:g}" if instance else name, part))
        define_message(tables[-1], name, int(instance))
    return tables
