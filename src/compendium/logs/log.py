"""The checked table that every reader and simulator returns."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal, NamedTuple

import pandas as pd

Kind = Literal["ship", "vehicle", "bearings", "tracks"]
Origin = Literal["simulated", "measured", "user"]


class Gaps(NamedTuple):
    """The incomplete rows of a log. They are held by time, so that a slice of the log is valid."""

    rows: pd.DataFrame
    """With NaN where a channel has no value. `Log.table` fills or omits these rows."""
    table_end_s: float
    """The last time of the whole `Log.table`."""
    final_faults: dict[str, str]
    """Why each channel that has no value in the file's last row has none."""


@dataclass(frozen=True)
class Log:
    """One recording.

    Attributes
    ----------
    name : str
        The record's name, or the file's name without its extension.
    table : DataFrame
        One float column per channel, with no missing values. Its index `t` counts seconds from
        the first sample. Ship and vehicle logs are evenly sampled between `breaks`; bearings and
        tracks keep their own times.
    rate_hz : float
        The sampling rate.
    units : dict
        Each channel's unit.
    origin : {"simulated", "measured", "user"}
        "measured" marks a public record.
    inputs : tuple of str
        A vehicle's input columns.
    breaks : tuple of int
        The row indices at which a segment starts after a long gap.
    filled : tuple of int
        The row indices that were missing and hold values from earlier samples.
    columns : dict
        The file's name for each channel.
    dropped : dict
        The number of rows dropped, by reason.
    assumed : tuple of str
        Each assumption and conversion, as a sentence.
    sha256 : str
        The hash of the file or directory.
    kind : {"ship", "vehicle", "bearings", "tracks"} or None
        The schema that the file was read with.
    unused : tuple of str
        The file's other columns.
    lag_s : float
        The time by which decimation leaves the last row behind the file's last sample.
    gaps : Gaps or None
        What `get_readings` needs to restore a ship log's incomplete rows.
    start_time : str or None
        The first row's date and time in ISO 8601, if the file has dates. Zone offsets are applied.

    Examples
    --------
    >>> table = pd.DataFrame({"roll": [0.1, 0.2, 0.3]}, index=[0.0, 1.0, 9.0])
    >>> [len(segment) for segment in Log("trial", table, 1.0, {}, breaks=(2,)).segments]
    [2, 1]
    """

    name: str
    table: pd.DataFrame
    rate_hz: float
    units: dict[str, str]
    origin: Origin = "user"
    inputs: tuple[str, ...] = ()
    breaks: tuple[int, ...] = ()
    filled: tuple[int, ...] = ()
    columns: dict[str, str] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    assumed: tuple[str, ...] = ()
    sha256: str = ""
    kind: Kind | None = None
    unused: tuple[str, ...] = ()
    lag_s: float = 0.0
    gaps: Gaps | None = field(default=None, repr=False, compare=False)
    start_time: str | None = None

    @property
    def segments(self) -> list[pd.DataFrame]:
        """The gap-free parts of `table`, in order."""
        edges = [0, *self.breaks, len(self.table)]
        return [self.table.iloc[start:stop] for start, stop in pairwise(edges)]

    def get_readings(self) -> pd.DataFrame:
        """Get `table` as it was measured: NaN for a filled value, and the incomplete rows too."""
        if self.gaps is None:
            return self.table
        rows, t = self.gaps.rows, self.table.index
        rows = rows.loc[t[0] : None if t[-1] == self.gaps.table_end_s else t[-1]]
        is_missing = rows.isna().reindex(t, columns=self.table.columns, fill_value=False)
        omitted = rows[~rows.index.isin(t)].reindex(columns=self.table.columns)
        return pd.concat([self.table.mask(is_missing), omitted]).sort_index()

    def get_final_faults(self) -> dict[str, str]:
        """Get the reason for each NaN in the last row of `get_readings`, where it is known."""
        if self.gaps is None or self.table.index[-1] != self.gaps.table_end_s:
            return {}
        return dict(self.gaps.final_faults)
