"""NMEA 0183 logs with `$PSXN,23`, `$PASHR`, `$PRDID` or `XDR` attitude sentences."""

import re

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats
from compendium.errors import InputError
from compendium.logs.dates import convert_hhmmss
from compendium.logs.formats.sentences import Sentences, build_time_column, scan_sentences
from compendium.logs.raw import Column, RawTable

_TAGS = {
    "PSXN,23": rb"PSXN,23",
    "PASHR": rb"PASHR(?=,[\d.]*,)",
    "PRDID": rb"PRDID",
    "XDR": rb"\w\wXDR",
}
_FIELD_INDICES = {
    "PSXN,23": {"roll": 0, "pitch": 1, "heave": 3, "heading": 2},
    "PASHR": {"roll": 3, "pitch": 4, "heave": 5, "heading": 1, "time": 0, "status": 10},
    "PRDID": {"roll": 1, "pitch": 0, "heading": 2},
}
"""The index of each field after the tag."""
_UNITS = {"roll": "deg", "pitch": "deg", "heave": "m", "heading": "deg"}
# A transducer is four fields: A for an angle, the value, D for degrees, and a name.
_XDR_TRANSDUCERS = {
    channel: re.compile(rb"(?:^|,)A,([-+.\d]*),D?,(?:\w+_)?(?:" + names + rb") *(?:,|$)", re.I)
    for channel, names in {"roll": rb"ROLL|HEEL", "pitch": rb"PI?TCH|TRIM"}.items()
}
_PSXN_QUALITY_INDICES = {"roll": 3, "pitch": 3, "heave": 1, "heading": 2}
_PSXN_REDUCED, _PSXN_INVALID = 1, 2
_TRIMBLE_COARSE_LEVELLING, _TRIMBLE_ALIGNED = 1, 3


def read_nmea(text: bytes) -> list[RawTable]:
    """Read one table for each type of attitude sentence."""
    found = {name: scan_sentences(text, tag) for name, tag in _TAGS.items()}
    found["XDR"] = _select_attitude_transducers(found["XDR"])
    max_count = max(len(sentences.bodies) for sentences in found.values())
    if not max_count:
        raise InputError(
            "it has NMEA sentences, but no $PSXN,23, $PASHR, $PRDID or XDR with attitude."
        )
    return [
        _build_table(name, sentences, text)
        for name, sentences in found.items()
        if len(sentences.bodies) > max_count / 20
    ]


def _select_attitude_transducers(sentences: Sentences) -> Sentences:
    patterns = _XDR_TRANSDUCERS.values()
    is_kept = np.array([any(p.search(body) for p in patterns) for body in sentences.bodies], bool)
    # A damaged sentence may have held any transducer, unless the others all hold attitude.
    if is_kept.any() and (is_kept | sentences.is_damaged).all():
        return sentences
    bodies = [body for body, keep in zip(sentences.bodies, is_kept, strict=True) if keep]
    is_damaged = sentences.is_damaged[is_kept]
    return Sentences(sentences.offsets[is_kept], bodies, is_damaged, sentences.is_truncated)


def _parse_transducers(bodies: list[bytes]) -> dict[str, Floats]:
    values = {}
    for channel, pattern in _XDR_TRANSDUCERS.items():
        cells = [match[1].decode() if (match := pattern.search(body)) else "" for body in bodies]
        values[channel] = pd.to_numeric(cells, errors="coerce").astype(float)
    return values


def _build_table(name: str, sentences: Sentences, text: bytes) -> RawTable:
    """A damaged sentence keeps its row, in case there are no times."""
    raw = RawTable([], name.split(",")[0])
    raw.count_dropped("cut-off last line", sentences.is_truncated)
    is_invalid: dict[str, Bools] = {}
    if name == "XDR":
        values = _parse_transducers(sentences.bodies)
        raw.assumed.append("XDR does not define the signs of its angles. They are left as logged.")
        raw.rank += 1  # A motion sensor's own sentence is preferred.
    else:
        fields = sentences.parse_fields(max(_FIELD_INDICES[name].values()) + 1)
        values = {channel: fields[index] for channel, index in _FIELD_INDICES[name].items()}
    if name == "PASHR":
        raw.assumed.append("Makers differ on the sign of $PASHR heave. It is left as logged.")
        is_invalid = dict.fromkeys(_UNITS, _check_pashr_status(values["status"], raw))
    elif name == "PSXN,23":
        is_invalid = _check_psxn_quality(sentences, text, raw)
    for channel in (channel for channel in _UNITS if channel in values):
        faults = {"bad checksum or damaged sentence": sentences.is_damaged}
        faults |= {"flagged invalid": is_invalid[channel]} if is_invalid else {}
        cells = pd.Series(values[channel])
        raw.columns.append(Column(f"${name} {channel}", cells, _UNITS[channel], channel, faults))
    own_seconds = convert_hhmmss(values["time"]) if "time" in values else None
    if times := build_time_column(text, sentences.offsets, raw, own_seconds):
        raw.columns.append(times)
    return raw


def _check_psxn_quality(sentences: Sentences, text: bytes, raw: RawTable) -> dict[str, Bools]:
    """Find each channel's invalid rows, from the last `$PSXN,20` before them."""
    flags = scan_sentences(text, rb"PSXN,20")
    fields = flags.parse_fields(4)
    quality = {
        channel: flags.get_latest(fields[index], sentences.offsets)
        for channel, index in _PSXN_QUALITY_INDICES.items()
    }
    for channel, label in (("roll", "roll and pitch"), ("heave", "heave")):
        if count := np.sum(quality[channel] == _PSXN_REDUCED):
            raw.assumed.append(f"$PSXN,20 gives reduced accuracy of {label} in {count:,} rows.")
    return {channel: values == _PSXN_INVALID for channel, values in quality.items()}


def _check_pashr_status(status: Floats, raw: RawTable) -> Bools:
    """Find the rows without an aligned IMU. Most makers write 0 or 1, and Trimble 0 to 4."""
    codes, counts = np.unique(status[np.isfinite(status)], return_counts=True)
    if not codes.any():
        raw.assumed += ["The IMU status of $PASHR is always 0, and is ignored."] * len(codes)
        return np.zeros(len(status), bool)
    is_trimble = codes[-1] >= _TRIMBLE_ALIGNED
    if len(codes) > 1:
        listed = ", ".join(f"{c:g} in {n:,} rows" for c, n in zip(codes[:6], counts, strict=False))
        dropped = "0 or 1 (on Trimble's scale, not yet aligned)" if is_trimble else "0"
        raw.assumed.append(
            f"The IMU status of $PASHR changes: {listed}. Rows with {dropped} are dropped."
        )
    return status <= (_TRIMBLE_COARSE_LEVELLING if is_trimble else 0)
