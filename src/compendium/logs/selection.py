"""Select the table to read and the kind of log, and link the source's other tables to it."""

from dataclasses import replace
from itertools import combinations

from compendium.errors import InputError
from compendium.logs.columns import find_candidates, find_own_column, split_unit_override
from compendium.logs.log import Kind
from compendium.logs.names import (
    ANGULAR,
    CHANNELS,
    DIMENSIONS,
    EARTH_VELOCITY,
    EULER,
    LINEAR,
    POSITION,
    QUATERNION,
    match_channel,
)
from compendium.logs.options import NO_OPTIONS, ReadOptions, format_column_option
from compendium.logs.raw import UNRANKED, Column, RawTable, join_truncated

# A table holds a log of a kind if it has one of these channels.
_DEFINING_CHANNELS = {
    "ship": (*CHANNELS["ship"], "qw"),
    "vehicle": (*LINEAR, *ANGULAR),
    "bearings": ("bearing", "relative_bearing"),
    "tracks": ("mmsi",),
}
# The channels of a group come from one table.
_GROUPS = (
    (*EULER, *QUATERNION),
    (*LINEAR, *EARTH_VELOCITY),
    ANGULAR,
    POSITION,
    ("heave",),
    ("rudder",),
    ("wave_elevation",),
    ("air_gap",),
    ("own_x", "own_y", "lat", "lon"),
)


def select_table(tables: list[RawTable], kind: Kind | None, options: ReadOptions) -> RawTable:
    """Select the table with the most columns that the user named, and then the lowest rank."""
    if not tables:
        raise InputError("it has no rows of numbers.")
    if len(tables) == 1:
        return tables[0]
    defining = [c for k, names in _DEFINING_CHANNELS.items() if kind in (None, k) for c in names]
    named = {c: name for c, name in options.columns.items() if c in DIMENSIONS}
    offered: dict[RawTable, list[str]] = {}
    for table in tables:
        own_names = {c: name for c, name in named.items() if _count_own_columns(table, [name])}
        own_options = ReadOptions(columns=own_names)
        offered[table] = [c for c in defining if find_candidates(table, c, own_options)]

    def get_priority(table: RawTable) -> tuple[int, ...]:
        is_named = any(name.startswith(f"{table.title}/") for name in named.values())
        named_count = _count_own_columns(table, list(named.values()))
        input_count = _count_own_columns(table, list(options.requested_names))
        return not offered[table], not is_named, -named_count, table.rank, -input_count

    ordered = sorted(tables, key=lambda table: (get_priority(table), -len(table)))
    raw, priority = ordered[0], get_priority(ordered[0])
    tied = [table for table in tables if offered[table] and get_priority(table) == priority]
    if any(
        set(offered[one]) & set(offered[other]) or not one.is_concurrent
        for one, other in combinations(tied, 2)
    ):
        titles = join_truncated([f'"{table.title}"' for table in tied], ", ")
        raise InputError(
            f"{titles} each hold a log. Choose one, as in "
            f"{_format_table_option(tied[0], offered[tied[0]], named)}."
        )
    note = f'Of its {len(tables)} tables, "{raw.title}" is read.'
    if alternatives := [table for table in ordered[1:] if set(offered[table]) & set(offered[raw])]:
        other = alternatives[0]
        note += f" {_format_table_option(other, offered[other], {})} selects another."
    raw.assumed.append(note)
    _link_tables(raw, ordered[1:])
    return raw


def _count_own_columns(table: RawTable, names: list[str]) -> int:
    return sum(bool(find_own_column(table, split_unit_override(table, n)[0])) for n in names)


def _format_table_option(table: RawTable, channels: list[str], named: dict[str, str]) -> str:
    channel = min(channels, key=lambda channel: (channel not in named, channel == "qw"))
    if name := named.get(channel):
        return format_column_option(channel, f"{table.title}/{name}")
    column = find_candidates(table, channel, NO_OPTIONS)[0]
    name = channel if find_own_column(table, channel) is column else column.name
    return format_column_option(channel, f"{table.title}/{name}")


def _link_tables(raw: RawTable, others: list[RawTable]) -> None:
    """Make the other tables' columns addressable, and take from them the channels `raw` lacks."""

    def link_column(table: RawTable, column: Column) -> Column:
        return replace(column, name=f"{table.title}/{column.name}", table=table)

    def find_group(table: RawTable, group: tuple[str, ...]) -> dict[str, Column]:
        candidates = {channel: find_candidates(table, channel, NO_OPTIONS) for channel in group}
        return {channel: found[0] for channel, found in candidates.items() if len(found) == 1}

    for table in others:
        raw.linked_columns += [
            link_column(table, column)
            for column in table.columns
            if match_channel(column.name) != "time" and column.name not in table.metadata_names
        ]
    if not raw.is_concurrent:
        return
    defining = tuple(channel for names in _DEFINING_CHANNELS.values() for channel in names)
    own_channels = find_group(raw, defining).keys()
    other_runs = {table for table in others if own_channels & find_group(table, defining).keys()}
    for group in (group for group in _GROUPS if not find_group(raw, group)):
        for table in sorted(others, key=lambda table: (table.rank, -len(table))):
            # A file with the same channels is another run, and a file's x, y, z may be anything.
            if table.rank == UNRANKED and (group == POSITION or table in other_runs):
                continue
            if columns := find_group(table, group):
                raw.channels |= {channel: link_column(table, c) for channel, c in columns.items()}
                break


def detect_kind(raw: RawTable, options: ReadOptions) -> Kind | None:
    """Infer the kind of log from the options and the channels that the table has."""
    channels = {channel for channel in DIMENSIONS if find_candidates(raw, channel, options)}
    has_motion = channels & set(CHANNELS["ship"]) or channels >= set(QUATERNION)
    has_linear, velocities = channels & set(LINEAR), channels & {*LINEAR, *ANGULAR}
    if options.inputs or options.columns.keys() & set(LINEAR):
        return "vehicle"
    has_velocity = (has_linear and len(velocities) > 1) or (
        has_motion and raw.channels.keys() >= set(EARTH_VELOCITY)
    )
    if has_velocity and "heave" not in channels and not options.covariates:
        return "vehicle"
    if channels & {"bearing", "relative_bearing"} and (
        not has_motion or channels & {"own_x", "lat"}
    ):
        return "bearings"
    if has_motion:
        return "ship"
    if "mmsi" in channels:
        return "tracks"
    return "vehicle" if has_linear else None
