"""A BlueROV2 under motion capture: one run, split for comparison with its authors' model."""

from dataclasses import replace

import pandas as pd

from compendium.logs.log import Log
from compendium.logs.options import ReadOptions
from compendium.logs.read import read_log
from compendium.logs.registry import Record

TRAINING_FRACTION = 0.8


def read_marinarium(
    record: Record, options: ReadOptions, _max_rate_hz: float | None
) -> tuple[list[Log], list[Log]]:
    """Return the first 80% and the rest, at the 50 Hz at which the published errors are given."""
    table = pd.read_csv(record.paths[0])
    count = int(TRAINING_FRACTION * len(table))
    training, test = (
        replace(read_log(part, "vehicle", options), sha256=record.files[0].sha256)
        for part in (table.iloc[:count], table.iloc[count:])
    )
    return [training], [test]
