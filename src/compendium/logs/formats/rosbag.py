"""ROS 1 bags, and ROS 2 bags in SQLite or MCAP storage, with one table for each topic."""

import re
import shutil
import struct
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rosbags.highlevel import AnyReader
from rosbags.interfaces import Nodetype
from rosbags.rosbag2.reader import zstd
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from compendium.arrays import Floats
from compendium.errors import InputError
from compendium.logs.conventions import autopilots, ros
from compendium.logs.conventions.channels import align_clocks
from compendium.logs.files import list_files
from compendium.logs.formats.archives import check_stream_size
from compendium.logs.formats.messages import build_message_table, select_topics
from compendium.logs.raw import RawTable, check_byte_count, check_row_count, sanitize_text
from compendium.logs.units import split_words

_SUFFIXES = {b"#ROS": ".bag", b"SQLi": ".db3", b"\x89MCA": ".mcap"}
# Larger messages and arrays are images, scans and maps.
_MAX_MESSAGE_BYTES = 10_000
_MAX_ARRAY_LENGTH = 32
_EMPTY_FIELD = "structure_needs_at_least_one_member"


def read_rosbag(path: Path, requested_names: tuple[str, ...]) -> list[RawTable]:
    """Read a bag file, a ROS 2 bag's directory, or a directory with the parts of a split bag."""
    with _open_bag(path) as reader:
        _check_chunk_sizes(reader)
        topics = {name: info for name, info in reader.topics.items() if info.msgcount}
        unknown = {t for t, info in topics.items() if info.msgtype not in reader.typestore.types}
        state_topics = [t for t, info in topics.items() if _is_state(t, info.msgtype or "")]
        selected = select_topics(topics, state_topics, requested_names) - unknown
        store = reader.typestore
        deserialize = store.deserialize_cdr if reader.is2 else store.deserialize_ros1
        layouts, rows, receipts = {}, defaultdict(list), defaultdict(list)
        for topic in sorted(topics.keys() - unknown):
            connection, time_ns, data = next(reader.messages(topics[topic].connections))
            if len(data) > _MAX_MESSAGE_BYTES:
                continue
            flat_type, paths = _register_flat_type(store, connection.msgtype)
            message = deserialize(data, flat_type)
            if names := {k: p for k, p in paths.items() if _is_column(p, getattr(message, k))}:
                # The extra name makes attrgetter return a tuple for a single field too.
                get_row = attrgetter(*names, "__msgtype__")
                layouts[topic] = flat_type, get_row, list(names.values())
                if topic not in selected:
                    rows[topic], receipts[topic] = [get_row(message)], [time_ns]
        connections = [c for t in sorted(selected & layouts.keys()) for c in topics[t].connections]
        check_row_count(sum(connection.msgcount for connection in connections))
        byte_count = 0
        for connection, time_ns, data in reader.messages(connections) if connections else ():
            check_byte_count(byte_count := byte_count + len(data))
            flat_type, get_row, _ = layouts[topic := connection.topic]
            rows[topic].append(get_row(deserialize(data, flat_type)))
            receipts[topic].append(time_ns)
    receipt_times: dict[RawTable, Floats] = {}
    for topic, (_, _, columns) in layouts.items():
        frame = pd.DataFrame(rows.pop(topic), columns=[*columns, ""])[columns]
        table = _build_table(topic, topics[topic].msgtype or "", frame)
        if unknown:
            table.assumed.append(
                f"The bag lacks the type of {sanitize_text(', '.join(sorted(unknown)), 300)}."
            )
        if len(table):
            receipt_times[table] = 1e-9 * np.array(receipts[topic], float)
    if not receipt_times:
        raise InputError(
            f"none of its topics ({sanitize_text(', '.join(topics), 200)}) has numeric fields of a "
            "known type. Record an Odometry, Imu, PoseStamped or TwistStamped topic."
        )
    align_clocks(receipt_times)
    return list(receipt_times)


@contextmanager
def _open_bag(path: Path) -> Iterator[AnyReader]:
    files = list_files(path)
    for file in files:
        if file.suffix == ".zstd":
            with file.open("rb") as source, zstd.open(source) as stream:
                check_stream_size(stream, source)
    with tempfile.TemporaryDirectory() as directory:
        # rosbags selects the storage by extension.
        is_ros2_directory = (path / "metadata.yaml").is_file()
        paths = [path] if is_ros2_directory else [_fix_suffix(f, Path(directory)) for f in files]
        if is_ros2_directory and path.suffix == ".bag":
            paths = [Path(shutil.copytree(path, Path(directory, "bag")))]
        with AnyReader(paths, default_typestore=get_typestore(Stores.EMPTY)) as reader:
            if not any(connection.msgdef.data for connection in reader.connections):
                reader.typestore = get_typestore(Stores.LATEST)  # As in ROS 2 before Iron.
            yield reader


def _fix_suffix(path: Path, temporary_directory: Path) -> Path:
    with path.open("rb") as file:
        suffix = _SUFFIXES.get(file.read(4), path.suffix)
    if suffix == path.suffix:
        return path
    return Path(shutil.copyfile(path, temporary_directory / (path.name + suffix)))


def _check_chunk_sizes(reader: AnyReader) -> None:
    """Apply the size limit to the chunks' declared sizes, before any chunk is decompressed."""
    byte_count = 0
    parts: list[Any] = list(reader.readers)
    for part in parts:
        if reader.is2:
            for storage in getattr(part.storage, "storages", [part.storage]):
                byte_count += sum(c.uncompressed_size for c in getattr(storage, "chunks", ()))
            continue
        for position, chunk in part.chunks.items():
            part.bio.seek(position)
            if size := re.search(rb"size=(.{4})", part.bio.read(chunk.datapos - position), re.S):
                byte_count += struct.unpack("<I", size[1])[0]
    check_byte_count(byte_count)


def _get_px4_topic(message_type: str) -> str:
    package, _, name = message_type.partition("/msg/")
    return "_".join(split_words(name)) if package == "px4_msgs" else ""


def _is_state(topic: str, message_type: str) -> bool:
    is_px4_state = _get_px4_topic(message_type) in autopilots.STATE_MESSAGES
    return is_px4_state or ros.is_state_topic(topic, message_type)


def _register_flat_type(store: Typestore, message_type: str) -> tuple[str, dict[str, str]]:
    """Register the type with its nested messages inlined. Return its name and its fields' paths.

    Nesting does not change a message's bytes, but takes most of the time to deserialize it.
    """
    flat_type = f"flat_{message_type}"
    leaves = {f"f{i}": leaf for i, leaf in enumerate(_list_leaves(store, message_type))}
    store.register({flat_type: ([], [(key, kind) for key, (_, kind) in leaves.items()])})
    return flat_type, {key: path for key, (path, _) in leaves.items()}


def _list_leaves(
    store: Typestore, message_type: str, prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for name, kind in store.fielddefs[message_type][1]:
        if name == _EMPTY_FIELD:  # It takes a byte in ROS 2 and none in ROS 1.
            yield prefix, (Nodetype.NAME, message_type)
        elif kind[0] == Nodetype.NAME:
            yield from _list_leaves(store, kind[1], f"{prefix}{name}.")
        else:
            yield prefix + name, kind


def _is_column(path: str, value: object) -> bool:
    """Test for a number, a short numeric array or a frame's name."""
    if isinstance(value, np.ndarray):
        is_covariance = path.endswith("covariance") and not path.endswith("orientation_covariance")
        return len(value) <= _MAX_ARRAY_LENGTH and not is_covariance
    return path.endswith("frame_id") or isinstance(value, int | float)


def _build_table(topic: str, message_type: str, frame: pd.DataFrame) -> RawTable:
    table = build_message_table(topic, frame)
    if px4_topic := _get_px4_topic(message_type):
        autopilots.define_message(table, px4_topic)
        return table
    ros.define_ros_clock(table)
    if ros.is_state_topic(topic, message_type):
        ros.define_ros_states(table)
        table.rank = ros.STATE_TYPES.index(message_type)
    return table
