"""Decide which column holds which channel, and in what unit."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from itertools import combinations

from compendium.errors import InputError, format_option
from compendium.logs.names import DIMENSIONS, match_channel, split_brackets, split_unqualified_words
from compendium.logs.options import ReadOptions, format_column_option
from compendium.logs.raw import Column, RawTable, join_truncated, sanitize_text
from compendium.logs.units import UNITS, Unit, is_unit, match_unit, split_words


def format_column_names(columns: Iterable[Column]) -> str:
    """Format column names for a message."""
    return join_truncated([f'"{column.name}"' for column in columns], ", ")


def find_own_column(raw: RawTable, name: str) -> Column | None:
    """Look up a column of `raw` itself by its name, with or without its unit, or its number."""
    for prefix in (raw.title, raw.title.lstrip("/")) if raw.title else ():
        if name.startswith((f"{prefix}/", f"{prefix}.")) and not _match_columns(raw.columns, name):
            name = name[len(prefix) + 1 :]
    matches = _match_columns(raw.columns, name)
    if len(matches) > 1:
        numbers = " or ".join(str(raw.columns.index(column) + 1) for column in matches)
        raise InputError(f'several columns are called "{name}". Give its number: {numbers}.')
    matches += [column for column in raw.columns if name and column.standard_name == name]
    if name.isdecimal() and 1 <= int(name) <= len(raw.columns):
        matches.append(raw.columns[int(name) - 1])
    return matches[0] if matches else raw.channels.get(name)


def get_column(raw: RawTable, name: str) -> Column:
    """Look up one column, in `raw` or else in the source's other tables."""
    first, *others = matches = _get_columns(raw, name)
    if others:
        raise InputError(f'"{name}" could be any of {format_column_names(matches)}. Name one.')
    return first


def _get_columns(raw: RawTable, name: str) -> list[Column]:
    """Look up a column, or every field of the topic, file or array called `name`."""
    if column := find_own_column(raw, name):
        return [column]
    linked, words = raw.linked_columns, split_words(name)
    matches = _match_columns(linked, name) or [
        column
        for column in linked
        if column.table and split_words(column.name)[: len(words)] == words
        if len(words) >= len(split_words(column.table.title)) > 0
    ]
    if not matches:
        own_names = [replace(c, name=c.name[len(c.table.title) + 1 :]) for c in linked if c.table]
        matches = [linked[own_names.index(c)] for c in _match_columns(own_names, name)]
    if len({column.table for column in matches}) > 1:
        raise InputError(f'"{name}" could be any of {format_column_names(matches)}. Name one.')
    if matches:
        return matches
    columns = raw.columns + linked
    similar = get_close_matches(name, [column.name for column in columns], n=1)
    hint = f' Did you mean "{similar[0]}"?' if similar else ""
    raise InputError(
        f'there is no column "{sanitize_text(name)}" among {format_column_names(columns)}.{hint} '
        f"Check {format_option('columns')} and {format_option('inputs')}."
    )


def _match_columns(columns: list[Column], name: str) -> list[Column]:
    words = split_words(name)
    tests = (
        lambda label: label == name,
        lambda label: split_brackets(label)[0] == name,
        lambda label: split_words(label) == words,
        lambda label: split_words(split_brackets(label)[0]) == words,
    )
    return next(filter(None, ([c for c in columns if test(c.name)] for test in tests)), [])


def split_unit_override(raw: RawTable, name: str) -> tuple[str, str]:
    """Split `timestamp(us)` into a name and a unit, unless a column has that whole name."""
    bare_name, unit = split_brackets(name)
    if is_unit(unit) and not find_own_column(raw, name):
        return (name, "") if _match_columns(raw.linked_columns, name) else (bare_name, unit)
    return name, ""


def find_candidates(raw: RawTable, channel: str, options: ReadOptions) -> list[Column]:
    """Find the columns that could hold `channel`: the user's, else the format's, else by name."""
    if channel in options.columns:
        name, unit = split_unit_override(raw, options.columns[channel])
        column = get_column(raw, name)
        if unit:
            return [replace(column, unit=unit)]
        defined = raw.channels.get(channel)
        return [defined if defined and defined.name == column.name else column]
    matches = [
        column
        for column in (raw.columns if raw.matches_names else ())
        if channel in (match_channel(column.name), match_channel(column.standard_name))
        and not _has_other_dimension(column.unit, DIMENSIONS[channel])
        and column.cells.notna().any()
    ]
    if channel in raw.channels:
        matches = [raw.channels[channel]]
    if not matches:
        return []
    taken = [get_column(raw, split_unit_override(raw, n)[0]) for n in options.columns.values()]
    taken_names = {column.name for column in (*taken, *get_input_columns(raw, options).values())}
    matches = [column for column in matches if column.name not in taken_names]
    # In the field's notation X, Y, Z and T are forces, beside x, y, z and t.
    capitals = [c for c in matches if split_brackets(c.name)[0] in ("X", "Y", "Z", "T")]
    return [column for column in matches if column not in capitals] or matches


def find_columns(raw: RawTable, channels: Iterable[str], options: ReadOptions) -> dict[str, Column]:
    """Map each of `channels` that the table has to its column."""
    found = {}
    for channel in channels:
        match find_candidates(raw, channel, options):
            case [column]:
                found[channel] = column
            case [_, *_] as matches:
                raise build_ambiguity_error(raw, channel, matches)
    for (one, column), (other, other_column) in combinations(found.items(), 2):
        if column is other_column:
            raise InputError(
                f'"{column.name}" cannot be both {one} and {other}. '
                f"Check {format_option('columns')}."
            )
    return found


def build_ambiguity_error(raw: RawTable, channel: str, matches: list[Column]) -> InputError:
    """Build the error for several candidates, with an option that selects the first."""
    first = matches[0]
    repeated = sum(column.name == first.name for column in matches) > 1
    example = raw.columns.index(first) + 1 if repeated else first.name
    return InputError(
        f"{format_column_names(matches)} could each be {channel}. "
        f"Choose one, as in {format_column_option(channel, example)}."
    )


def build_missing_column_error(raw: RawTable, expected: str, *channels: str) -> InputError:
    """Build the error for a table without `expected`, with the option that names `channels`."""
    if all(column.name.isdecimal() for column in raw.columns):
        numbers = {channel: str(number) for number, channel in enumerate(channels, 1)}
        return InputError(
            f"no header row names its {len(raw.columns)} column(s). Give each channel's column "
            f"number, counting from 1, as in {format_option('columns', numbers)}."
        )
    columns = [
        replace(column, name=f"{raw.title}/{column.name}") if raw.linked_columns else column
        for column in raw.columns
    ]
    names = format_column_names(columns + raw.linked_columns)
    return InputError(
        f"found no values of {expected} among the columns {names}. "
        f"Name the column with {format_option('columns', dict.fromkeys(channels, 'NAME'))}."
    )


def get_input_columns(raw: RawTable, options: ReadOptions) -> dict[str, Column]:
    """Map each input's name in the log to its column. A topic or array gives all its fields."""
    inputs: dict[str, Column] = {}
    for name in options.inputs:
        columns = _get_columns(raw, options.columns.get(name, name))
        columns = [column for column in columns if column.cells.notna().any()] or columns
        if len(columns) > 1:
            named = {column.name: column for column in columns}
        else:
            named = {sanitize_text(split_brackets(name)[0] or name): columns[0]}
        if named.keys() & inputs.keys() or set(columns) & set(inputs.values()):
            raise InputError(f"{format_option('inputs')} names the same column twice.")
        inputs |= named
    return inputs


def get_unit_label(column: Column) -> str:
    """Get the unit as the file writes it: in its own field, or in brackets after the name."""
    separate_label = (
        (split_brackets(column.unit)[1] or column.unit) if split_words(column.unit) else ""
    )
    return separate_label or split_brackets(column.name)[1]


def find_unit(column: Column, dimension: str) -> Unit | None:
    """Find the unit of `dimension` in a column's label, if there is one."""
    if label := get_unit_label(column):
        # The second form finds the unit in a label such as "deg, port up".
        forms = ("".join(split_unqualified_words(label)), label.split(",")[0])
        return next(filter(None, (match_unit(form, dimension) for form in forms)), None)
    parts = split_unqualified_words(column.name)
    endings = ("".join(parts[split_index:]) for split_index in range(1, len(parts)))
    return next((UNITS[dimension][end] for end in endings if end in UNITS[dimension]), None)


def resolve_channel_unit(raw: RawTable, channel: str, column: Column) -> Unit | None:
    """Like `find_unit`, but reject a unit of another dimension and report an unknown one."""
    dimension, label = DIMENSIONS[channel], get_unit_label(column)
    if _has_other_dimension(label, dimension):
        raise InputError(
            f'"{column.name}" is in {label}, which is no unit of {dimension}, so it cannot be '
            f"{channel}. Name another column with {format_column_option(channel)}."
        )
    unit = find_unit(column, dimension)
    if unit is None and split_words(label):
        raw.assumed.append(f'The unit "{label}" of "{column.name}" is not known and is ignored.')
    return unit


def _has_other_dimension(label: str, dimension: str) -> bool:
    return dimension not in ("number", "time") and (
        is_unit(label) and not match_unit(label, dimension)
    )
