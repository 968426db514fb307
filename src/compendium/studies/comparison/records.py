"""The logs of a comparison, and which of them count as one vessel."""

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from compendium.errors import InputError
from compendium.logs import RECORDS, Log, ReadOptions, Record, RecordMissing, read_log
from compendium.logs.log import Gaps
from compendium.logs.options import NO_OPTIONS
from compendium.logs.raw import RawTable
from compendium.logs.registry import SHIP_RECORDS, find_record_by_hash, list_present_ships
from compendium.logs.resampling import Samples, decimate_samples
from compendium.studies.comparison.protocol import MAX_RATE_HZ

POOLED = "all vessels"
"""The `case` of the pooled scores."""
_LOGGER = logging.getLogger("compendium")


def load_records(records: Any, target: str, options: ReadOptions = NO_OPTIONS) -> dict[str, Log]:
    """Read logs at the protocol's rate, keyed by their `case` in the scores.

    Parameters
    ----------
    records, target, options
        As for `compare_models`.
    """
    if records is None:
        return _load_public_records(target)
    if isinstance(records, str | os.PathLike | Log | pd.DataFrame | pd.Series):
        records = [records]
    if not isinstance(records, Iterable):
        raise InputError(f"records must be a list of record names, paths or logs; got {records!r}")
    logs: dict[str, Log] = {}
    items = records.items() if isinstance(records, Mapping) else ((None, r) for r in records)
    for label, source in items:
        log = _read_source(source, target, options)
        if same := [case for case, other in logs.items() if other.table.equals(log.table)]:
            raise InputError(f"records holds the samples of {same[0]} twice")
        case = stem = log.name if label is None else str(label)
        number = 1
        while case in (*logs, POOLED):
            case = f"{stem} ({(number := number + 1)})"
        logs[case] = log
    if not logs:
        raise InputError("records is empty: give at least one, or None for the public ships")
    return logs


def find_record(log: Log) -> Record | None:
    """Find the public record that a log was read from, by its name or by its file's hash."""
    return RECORDS[log.name] if log.origin == "measured" else find_record_by_hash(log.sha256)


def get_vessel(case: str, log: Log) -> str | None:
    """Get the vessel that a log counts towards in a pooled score, or None for a buoy."""
    if (record := find_record(log)) is None:
        return case
    return (record.part_of or record.name) if record.casts_verdict else None


def _load_public_records(target: str) -> dict[str, Log]:
    if not (names := list_present_ships()):
        raise RecordMissing(
            "No public ship record has been downloaded. Run `compendium fetch`, or give records."
        )
    if missing := [name for name in SHIP_RECORDS if name not in names]:
        _LOGGER.warning(
            f"Comparing on {len(names)} of the {len(SHIP_RECORDS)} public ships. "
            f"`compendium fetch` downloads the rest: {', '.join(missing)}."
        )
    logs = {name: read_log(name, "ship", max_rate_hz=MAX_RATE_HZ) for name in names}
    if lacking := [name for name, log in logs.items() if target not in log.table]:
        _LOGGER.warning(f"Left out for lack of {target}: {', '.join(lacking)}")
    # If none has the target, the backtest's error names the channels that there are.
    return {name: log for name, log in logs.items() if target in log.table} or logs


def _read_source(source: Any, target: str, options: ReadOptions) -> Log:
    if isinstance(source, Log):
        return _decimate_log(source)
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name if isinstance(source.name, str) else target)
    is_public = isinstance(source, str) and source in RECORDS
    return read_log(source, "ship", NO_OPTIONS if is_public else options, MAX_RATE_HZ)


def _decimate_log(log: Log) -> Log:
    """Decimate a log that is already in memory, as `read_log` would have."""
    is_filled = np.isin(np.arange(len(log.table)), log.filled)
    samples = Samples(log.table, log.rate_hz, np.array(log.breaks, int), is_filled)
    samples.readings = log.get_readings() if log.gaps else None
    if (decimated := decimate_samples(samples, MAX_RATE_HZ, RawTable([]))) is samples:
        return log
    rows, end_s = decimated.readings, decimated.table.index[-1]
    return replace(
        log,
        table=decimated.table,
        rate_hz=decimated.rate_hz,
        breaks=tuple(decimated.breaks.tolist()),
        filled=tuple(np.flatnonzero(decimated.filled).tolist()),
        gaps=None if rows is None else Gaps(rows[rows.isna().any(axis=1)], end_s, {}),
    )
