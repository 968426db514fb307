"""Units in their common spellings, and their sizes in SI."""

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from compendium.constants import GRAVITY, KNOT, NAUTICAL_MILE


class Unit(NamedTuple):
    symbol: str
    si: float


DEGREE = Unit("deg", math.pi / 180)
RADIAN = Unit("rad", 1.0)
ANGLE_UNITS = {"deg": DEGREE, "rad": RADIAN}

_SECOND = "s sec secs second seconds 秒"
_DEGREE = "deg degree degrees 度 arcdegree degt degtrue degreestrue degreetrue"
_RADIAN = "rad radian radians 弧度"
_METRE = "m meter meters metre metres 米"


def _append_per_second(spellings: str) -> str:
    endings = ("s", "s1", "sec", "second", "pers", "persec", "persecond", "秒")
    return " ".join(word + ending for word in spellings.split() for ending in endings)


# Spellings have no punctuation, since `split_words` removes it: m/s is "ms" and m s-1 is "ms1".
_SPELLINGS = {
    "angle": {
        DEGREE: _DEGREE + " degreesnorth degreeseast degn dege",
        RADIAN: _RADIAN,
        Unit("mrad", 1e-3): "mrad",
        Unit("cdeg", DEGREE.si / 100): "cdeg",
    },
    "angular rate": {
        Unit("deg/s", DEGREE.si): _append_per_second(_DEGREE) + " dps",
        Unit("rad/s", 1.0): _append_per_second(_RADIAN) + " radps",
        Unit("deg/min", DEGREE.si / 60): "degmin",
    },
    "length": {
        Unit("m", 1.0): _METRE,
        Unit("cm", 0.01): "cm 厘米",
        Unit("mm", 0.001): "mm 毫米",
        Unit("km", 1000.0): "km 千米 公里",
        Unit("ft", 0.3048): "ft feet",
        Unit("yd", 0.9144): "yd yds yards",
        Unit("nmi", NAUTICAL_MILE): "nm nmi 海里",
    },
    "speed": {
        Unit("m/s", 1.0): _append_per_second(_METRE) + " mps",
        Unit("cm/s", 0.01): _append_per_second("cm"),
        Unit("mm/s", 0.001): _append_per_second("mm"),
        Unit("ft/s", 0.3048): _append_per_second("ft"),
        Unit("km/h", 1 / 3.6): "kmh kph",
        Unit("kn", KNOT): "kn kt kts knot knots 节",
    },
    "acceleration": {
        Unit("m/s²", 1.0): "ms2 mss mpers2 mps2",
        Unit("g", GRAVITY): "g",
    },
    "time": {
        Unit("s", 1.0): _SECOND,
        Unit("ms", 1e-3): "ms msec millis millisecond milliseconds 毫秒",
        Unit("µs", 1e-6): "us μs usec micros microsecond microseconds",
        Unit("ns", 1e-9): "ns nsec nanosecond nanoseconds",
        Unit("min", 60.0): "min mins minute minutes 分 分钟",
        Unit("h", 3600.0): "h hr hrs hour hours 小时",
        Unit("d", 86400.0): "d day days",
    },
}
UNITS = {
    dimension: {word: unit for unit, spellings in units.items() for word in spellings.split()}
    for dimension, units in _SPELLINGS.items()
}


@lru_cache(maxsize=2**14)
def split_words(text: str) -> tuple[str, ...]:
    """Split a label at punctuation and camel case: `RollAngle(°)` gives roll, angle, deg."""
    text = unicodedata.normalize("NFKC", re.sub("[°º˚]", " deg ", text))
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return tuple(re.findall(r"[^\W_]+", text.casefold()))


def match_unit(text: str, dimension: str) -> Unit | None:
    """Find the unit of `dimension` that `text` spells, if any."""
    return UNITS.get(dimension, {}).get("".join(split_words(text)))


def is_unit(text: str) -> bool:
    return any(match_unit(text, dimension) for dimension in UNITS)
