"""The usual names of each channel."""

import re
import unicodedata
from functools import lru_cache

from compendium.logs.units import UNITS, split_words

LINEAR = ("u", "v", "w")
ANGULAR = ("p", "q", "r")
POSITION = ("x", "y", "z")
EULER = ("roll", "pitch", "yaw")
QUATERNION = ("qx", "qy", "qz", "qw")
EARTH_VELOCITY = ("north_velocity", "east_velocity", "down_velocity")
CALENDAR = ("year", "month", "day", "hour", "minute", "second")

MOTION_CHANNELS = ("roll", "pitch", "heave")
SHIP_COVARIATES = {
    "roll_rate": ("p",),
    "pitch_rate": ("q",),
    "yaw_rate": ("r", "rate_of_turn"),
    "heave_rate": ("w", "down_velocity"),
    "surge_velocity": ("u",),
    "sway_velocity": ("v",),
    "heading": ("yaw", "own_heading"),
    **{name: (name,) for name in (*EARTH_VELOCITY[:2], "rudder", "wave_elevation", "air_gap")},
    **{f"{axis}_acceleration": (f"{axis}_acceleration",) for axis in ("surge", "sway", "heave")},
}
"""Each further channel of a ship's log, and the channels of `_NAMES` that can supply it."""

CHANNELS = {
    "ship": MOTION_CHANNELS,
    "vehicle": (*LINEAR, *ANGULAR, *POSITION, *EULER, *QUATERNION),
    "bearings": ("bearing", "relative_bearing", "own_x", "own_y", "lat", "lon"),
    "tracks": ("mmsi", "lat", "lon"),
}

# Each name is written without separators. Only a whole name matches, with or without a unit of
# the right dimension, so `roll_rate` and `roll (deg/s)` are never an angle.
_NAMES = {
    "time": {
        "time": "t time timestamp datetime utc gmt clock epoch unix posix elapsed seconds secs "
        "millis unixtime unixtimestamp epochtime elapsedtime timeelapsed timeofday systemtime "
        "localtime simtime sampletime sampletimefine chiptime tout "
        " zeit 时间 时刻 时间戳 日期时间",
    },
    "angle": {
        "roll": "roll rolling heel heeling phi φ eulerroll eulerx anglex "
        "横摇 横摇角 横摇角度 横倾 横倾角 "
        "横滚 横滚角 角度x",
        "pitch": "pitch pitching trim theta θ eulerpitch eulery angley "
        "纵摇 纵摇角 纵摇角度 纵倾 纵倾角 "
        "俯仰 俯仰角 角度y",
        "yaw": "yaw heading hdg psi ψ euleryaw eulerz anglez "
        "艏向 艏向角 首向 艏摇 航向 航向角 偏航角 角度z",
        "bearing": "bearing bearings brg azimuth targetbearing 方位 方位角",
        "relative_bearing": "relativebearing relativebrg relbearing relbrg bearingrelative "
        "bearingrel brgrel 舷角 相对方位",
        "own_heading": "ownheading ownshipheading ownhdg observerheading gyroheading",
        "own_course": "owncourse ownshipcourse observercourse cog courseoverground",
        "rudder": "rudder rudderpos rudderposition deltarudder 舵角",
        "lat": "lat latitude ownlat ownlatitude 纬度",
        "lon": "lon long lng longitude ownlon ownlongitude 经度",
    },
    "length": {
        "heave": "heave heaving 垂荡 升沉",
        "wave_elevation": "waveelevation elevationwave surfaceelevation seasurfaceelevation "
        "waveprobe wave 波面 波面高程",
        "air_gap": "airgap",
        "x": "x posx xpos positionx xposition",
        "y": "y posy ypos positiony yposition",
        "z": "z posz zpos positionz zposition",
        "own_x": "ownx ownshipx observerx owneast east easting",
        "own_y": "owny ownshipy observery ownnorth north northing",
    },
    "speed": {
        "own_speed": "speed ownspeed ownshipspeed observerspeed sog stw speedoverground "
        "speedthroughwater logspeed 航速",
        "u": "u surgevelocity surgespeed surgevel",
        "v": "v swayvelocity swayspeed swayvel",
        "w": "w heavevelocity heavespeed heavevel heaverate",
        **{
            f"{axis}_velocity": f"{axis}velocity velocity{axis} {axis}vel vel{axis} v{axis[0]}"
            for axis in ("north", "east", "down")
        },
    },
    "angular rate": {
        "p": "p rollrate rollvelocity angularvelocityx 角速度x 横摇角速度",
        "q": "q pitchrate pitchvelocity angularvelocityy 角速度y 纵摇角速度",
        "r": "r yawrate yawvelocity angularvelocityz 角速度z 艏摇角速度",
        "rate_of_turn": "rateofturn turnrate headingrate",
    },
    "acceleration": {
        f"{motion}_acceleration": " ".join(
            f"{motion}{word} {word}{motion} {word}{axis} {axis}{word} linear{word}{axis}"
            for word in ("acceleration", "accel", "acc")
        )
        + f" a{axis} 加速度{axis}"
        for motion, axis in (("surge", "x"), ("sway", "y"), ("heave", "z"))
    },
    "number": {
        **{part: f"{part} quat{part[1]} quaternion{part[1]}" for part in QUATERNION},
        **{part: part for part in CALENDAR},
        "date": "date datum 日期",
        "counter": "packetcounter",
        "valid": "valid isvalid",
        "velocity_valid": "velocityvalid dvlvalid bottomlock",
        "mmsi": "mmsi",
    },
}
DIMENSIONS = {channel: dimension for dimension, names in _NAMES.items() for channel in names}
_CHANNEL_BY_NAME = {
    name: channel
    for names in _NAMES.values()
    for channel, spellings in names.items()
    for name in spellings.split()
}
# Words that do not change which quantity a name means.
_QUALIFIERS = {
    *("angle", "in", "true", "measured", "motion", "up", "down", "positive", "utc", "gmt"),
    *("port", "starboard", "stbd", "bow", "fore"),
    *("ship", "vessel", "platform", "imu", "mru", "ins", "ahrs", "gps"),
}
# `data[0]` has an index, not a unit.
_BRACKETS = re.compile(r"(?!(?<=\w)\[\d+\])[(\[{【](.*?)[)\]}】]")
_NOT_TIME_UNIT = re.compile(r"(°|deg).*|[CFK]|k?N.?m?|m|%")


def split_brackets(label: str) -> tuple[str, str]:
    """Split `roll (deg)` into "roll" and "deg"."""
    label = unicodedata.normalize("NFKC", label.replace("º", "°"))
    return _BRACKETS.sub(" ", label).strip(), " ".join(_BRACKETS.findall(label)).strip()


def split_unqualified_words(label: str) -> tuple[str, ...]:
    """Split a label and drop its qualifiers, unless it has no other word, as in `UTC`."""
    all_words = split_words(label)
    return tuple(word for word in all_words if word not in _QUALIFIERS) or all_words


@lru_cache(maxsize=4096)
def match_channel(label: str) -> str | None:
    """Find the channel that a column's label names, if any."""
    name, bracketed = split_brackets(label)
    bare_name = "".join(split_unqualified_words(name))
    if (channel := _CHANNEL_BY_NAME.get(bare_name)) in ("time", "date"):
        # The brackets may hold a format or a zone, but T (°C) is a temperature and T (N) a thrust.
        return None if bare_name == "t" and _NOT_TIME_UNIT.fullmatch(bracketed) else channel
    all_words = split_words(label)
    for parts in (all_words, split_unqualified_words(label)):
        for index in range(len(parts), 0, -1):
            channel, unit = _CHANNEL_BY_NAME.get("".join(parts[:index])), "".join(parts[index:])
            if channel == "valid" and {"utc", "gmt", "gps"} & set(all_words):
                return None  # It describes the clock or the fix, not the motion.
            if channel and (not unit or unit in UNITS.get(DIMENSIONS[channel], ())):
                return channel
    return None
