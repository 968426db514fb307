"""MAVLink telemetry logs (tlog) and ArduPilot dataflash logs, with one table for each message."""

import io
import re
import struct
from collections import defaultdict
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import pandas as pd
from pymavlink.DFReader import DFReader_binary
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from compendium.errors import InputError
from compendium.logs.conventions.autopilots import (
    DATAFLASH_MESSAGES,
    STATE_MESSAGES,
    apply_gps_date,
    define_message,
)
from compendium.logs.conventions.channels import align_clocks
from compendium.logs.formats import TLOG_RECORD
from compendium.logs.formats.messages import (
    build_dataflash_tables,
    build_message_table,
    format_truncation_note,
    select_topics,
)
from compendium.logs.raw import RawTable, check_row_count

_TIMESTAMP_BYTES = 8
# A FMT message that declares a length shorter than the header.
_EMPTY_FORMAT = re.compile(rb"\xa3\x95\x80.[\x00-\x02][A-Z][A-Z0-9]", re.S)


class _DataflashReader(DFReader_binary):
    # On a damaged file, the compiled indexer floods standard error and may exit the process.
    init_arrays_fast = DFReader_binary.init_arrays


def read_tlog(path: Path, requested_names: tuple[str, ...]) -> list[RawTable]:
    """Read a tlog: each MAVLink frame follows its big-endian time of receipt in microseconds."""
    data = path.read_bytes()
    frames, unread_bytes = _index_frames(data)
    selected = select_topics(frames, STATE_MESSAGES, requested_names)
    check_row_count(sum(len(frames[name]) for name in selected & frames.keys()))
    decoder, receipt_times = mavlink.MAVLink(None), {}
    for name, spans in frames.items():
        rows, damaged_count = defaultdict(list), 0
        for start, stop in spans if name in selected else spans[:1]:
            try:
                message = decoder.decode(bytearray(data[start + _TIMESTAMP_BYTES : stop]))
            except mavlink.MAVError:
                damaged_count += 1
                continue
            sender = f"{message.get_srcSystem()}_{message.get_srcComponent()}"
            receipt_us = int.from_bytes(data[start : start + _TIMESTAMP_BYTES])
            rows[sender].append([receipt_us, *(getattr(message, f) for f in message.fieldnames)])
        for sender, values in rows.items():
            frame = pd.DataFrame(values, columns=["", *message.fieldnames])
            title = name if len(rows) == 1 else f"{name}_{sender}"
            table = build_message_table(title, frame.iloc[:, 1:])
            # Component 1 is the autopilot. A gimbal sends ATTITUDE too.
            define_message(table, name, instance=not sender.endswith("_1"))
            table.count_dropped("bad checksum", damaged_count)
            table.assumed += [format_truncation_note(unread_bytes)] if unread_bytes else []
            receipt_times[table] = 1e-6 * frame[""].to_numpy()
    align_clocks(receipt_times)
    return list(receipt_times)


def _index_frames(data: bytes) -> tuple[dict[str, list[tuple[int, int]]], int]:
    """Find each record's byte range, by message name, and count the bytes outside them."""
    frames, stop, record = defaultdict(list), 0, re.compile(TLOG_RECORD + rb".{7}", re.S)
    unread_bytes = len(data)
    while match := record.search(data, stop):
        frame = data[match.start() + _TIMESTAMP_BYTES : match.end() + 2]
        if frame[0] == mavlink.PROTOCOL_MARKER_V2:
            signature_bytes = mavlink.MAVLINK_SIGNATURE_BLOCK_LEN * (frame[2] & 1)
            size, message_id = 12 + signature_bytes, int.from_bytes(frame[7:10], "little")
        else:
            size, message_id = 8, frame[5]
        stop = match.start() + _TIMESTAMP_BYTES + size + frame[1]
        if stop > len(data):
            break
        unread_bytes -= stop - match.start()
        if message_id in mavlink.mavlink_map:
            frames[mavlink.mavlink_map[message_id].msgname].append((match.start(), stop))
    return frames, unread_bytes


def read_dataflash(path: Path, requested_names: tuple[str, ...]) -> list[RawTable]:
    """Read a binary dataflash log."""
    if _EMPTY_FORMAT.search(path.read_bytes()):  # pymavlink would never advance past it.
        raise InputError("it is a damaged dataflash log: a FMT message declares no length.")
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # pymavlink prints.
        reader = _DataflashReader(str(path), zero_time_base=True)
    try:
        formats = {f.name: f for f in reader.formats.values() if reader.offsets[f.type]}
        selected = select_topics(formats, DATAFLASH_MESSAGES, requested_names)
        check_row_count(sum(len(reader.offsets[formats[n].type]) for n in selected & set(formats)))
        tables = [
            table
            for name, layout in formats.items()
            for table in _read_dataflash_message(reader, layout, name in selected)
        ]
        offsets = {f: reader.offsets[f.type] for f in formats.values()}
        read_bytes = sum(
            f.len * (len(o) - (o[-1] + f.len > reader.data_len)) for f, o in offsets.items()
        )
        for table in tables if read_bytes < reader.data_len else ():
            table.assumed.append(format_truncation_note(reader.data_len - read_bytes))
    finally:
        reader.close()
    return apply_gps_date(tables)


def _read_dataflash_message(reader: Any, layout: Any, is_selected: bool) -> list[RawTable]:
    offsets = reader.offsets[layout.type][: None if is_selected else 1]
    unpack = struct.Struct(layout.msg_struct).unpack_from
    # Three header bytes precede the fields.
    rows = [unpack(reader.data_map, i + 3) for i in offsets if i + layout.len <= reader.data_len]
    if not rows or len(rows[0]) != len(layout.columns):
        return []
    frame = pd.DataFrame(rows, columns=layout.columns)
    for name, multiplier in zip(layout.columns, layout.msg_mults, strict=True):
        if multiplier:
            frame[name] *= multiplier
    return build_dataflash_tables(layout.name, frame.select_dtypes("number"), layout.instance_field)
