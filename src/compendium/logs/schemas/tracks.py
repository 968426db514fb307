"""AIS position reports of many vessels, each at its own times."""

import numpy as np
import pandas as pd

from compendium.logs.cleaning import Readings
from compendium.logs.columns import build_missing_column_error, find_columns
from compendium.logs.names import CHANNELS
from compendium.logs.options import ReadOptions
from compendium.logs.raw import RawTable
from compendium.logs.schemas import Channels
from compendium.logs.schemas.geography import convert_coordinate, parse_coordinate_column

_UNITS = {"mmsi": "1", "lat": "deg", "lon": "deg"}
_MAX_DEVIATION_DEG = 1.0


def read_track_channels(
    raw: RawTable, options: ReadOptions, _max_rate_hz: float | None
) -> Channels:
    columns = find_columns(raw, CHANNELS["tracks"], options)
    if missing := [channel for channel in _UNITS if channel not in columns]:
        raise build_missing_column_error(raw, missing[0], missing[0])
    for channel in ("lat", "lon"):
        parse_coordinate_column(raw, columns[channel])
    readings = Readings(raw, columns, options, is_uniform=False)
    for channel in ("lat", "lon"):
        convert_coordinate(readings, channel, columns[channel])
    samples = readings.keep_timestamps(lambda table: _drop_faulty_reports(table, raw))
    return Channels(samples, dict(_UNITS), readings.names)


def _drop_faulty_reports(table: pd.DataFrame, raw: RawTable) -> pd.DataFrame:
    reports = table.dropna().sort_index(kind="stable").reset_index(names="t")
    repeated = reports.duplicated(["t", "mmsi"])
    raw.count_dropped("repeated time", repeated.to_numpy())
    reports = reports[~repeated]
    position = reports[["lat", "lon"]]
    typical = position.groupby(reports["mmsi"]).transform(
        lambda values: values.rolling(5, center=True, min_periods=1).median()
    )
    is_outlier = (np.abs((position - typical + 180) % 360 - 180) > _MAX_DEVIATION_DEG).any(axis=1)
    raw.count_dropped("position far from the vessel's track", is_outlier.to_numpy())
    return reports[~is_outlier].set_index("t")
