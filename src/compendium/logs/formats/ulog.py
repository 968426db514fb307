"""PX4 ULog files, with one table for each topic. Instance N, from 1, is the table `NAME_N`."""

import io
from contextlib import redirect_stdout
from pathlib import Path

import pandas as pd
from pyulog import ULog

from compendium.logs.conventions.autopilots import apply_gps_date, define_message
from compendium.logs.formats.messages import build_message_table, format_truncation_note
from compendium.logs.raw import RawTable, check_row_count

_FILE_HEADER_BYTES, _MESSAGE_HEADER_BYTES = 16, 3


def read_ulog(path: Path, _requested_names: tuple[str, ...]) -> list[RawTable]:
    data = path.read_bytes()
    with redirect_stdout(io.StringIO()):  # pyulog prints its warnings.
        log = ULog(io.BytesIO(data))
    # The messages are aligned after a synchronisation message, and where data were appended.
    sync_offset = data.rfind(ULog.SYNC_BYTES) - _MESSAGE_HEADER_BYTES
    start = max(_FILE_HEADER_BYTES, sync_offset, *log._appended_offsets)
    unread_bytes = _count_trailing_bytes(data, min(start, len(data)))
    notes = [format_truncation_note(unread_bytes)] if unread_bytes else []
    if log.file_corruption:
        notes = ["The file is damaged in places. The intact messages are read."]
    tables = []
    for topic in log.data_list:
        fields = {name: values for name, values in topic.data.items() if "_padding" not in name}
        check_row_count(len(fields["timestamp"]))
        title = f"{topic.name}_{topic.multi_id}" if topic.multi_id else topic.name
        table = build_message_table(title, pd.DataFrame(fields))
        define_message(table, topic.name, topic.multi_id)
        table.assumed += notes
        tables.append(table)
    return apply_gps_date(tables)


def _count_trailing_bytes(data: bytes, offset: int) -> int:
    """Follow the messages' sizes, since pyulog drops an incomplete message without a report."""
    last_offset, size = offset, len(data)
    while offset < size - 1:
        last_offset = offset
        offset += _MESSAGE_HEADER_BYTES + data[offset] + 256 * data[offset + 1]
    return size - (offset if offset <= size else last_offset)
