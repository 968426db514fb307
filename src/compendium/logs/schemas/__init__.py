"""What each kind of log needs from a table: its channels, units and conventions."""

from typing import NamedTuple

from compendium.logs.resampling import Samples


class Channels(NamedTuple):
    """What a schema returns: the samples, and each channel's unit and column name."""

    samples: Samples
    units: dict[str, str]
    columns: dict[str, str]
    inputs: tuple[str, ...] = ()
