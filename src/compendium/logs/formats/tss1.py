"""TSS1 sentences, `:XXAAAASMHHHHQMRRRRSMPPPP`, in centimetres and hundredths of a degree."""

import io
import re
from array import array

import numpy as np
import pandas as pd

from compendium.logs.formats.sentences import TSS1, build_time_column
from compendium.logs.raw import Column, RawTable

_START = re.compile(rb":[0-9A-Fa-f]{6}|^:")
_MISSING_ROW = (np.nan, np.nan, np.nan, 0)


def read_tss1(text: bytes) -> RawTable:
    raw = RawTable([], assumed=["TSS1 heave is positive up, and is negated to positive down."])
    numbers, offsets, line_end = array("d"), [], 0
    for line in io.BytesIO(text):
        line_end += len(line)
        if match := TSS1.search(line):
            heave, status, roll, pitch = match.groups()
            numbers.extend((int(roll), int(pitch), -int(heave), not status.isupper()))
        elif b"$" in line:
            continue
        elif not line.endswith(b"\n"):
            raw.count_dropped("cut-off last line", 1)
            continue
        elif match := _START.search(line):
            # A damaged sentence keeps its row, in case the rows have no times.
            numbers.extend(_MISSING_ROW)
        else:
            continue
        offsets.append(line_end - len(line) + match.start())
    *values, unsettled = np.frombuffer(numbers).reshape(-1, 4).T
    faults = {"damaged sentence": np.isnan(values[0]), "sensor not settled": unsettled > 0}
    labels = zip(("roll", "pitch", "heave"), ("deg", "deg", "m"), values, strict=True)
    raw.columns = [
        Column(f"TSS1 {name}", pd.Series(hundredths / 100), unit, name, faults)
        for name, unit, hundredths in labels
    ]
    if times := build_time_column(text, np.array(offsets), raw):
        raw.columns.append(times)
    return raw
