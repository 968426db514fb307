"""A vehicle's runs as concatenated arrays, with the boundaries between runs."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from compendium.arrays import Bools, Floats, Ints
from compendium.errors import InputError
from compendium.logs import Log
from compendium.logs.names import ANGULAR, EULER
from compendium.rotations import convert_euler_to_quaternion
from compendium.vehicle.kinematics import STATE, VELOCITY

WIND = ("wind_speed", "wind_direction")
"""Inputs with these names are the true wind, its direction measured like yaw, in radians."""
HISTORY = 30
"""The most samples of the past that any model reads."""


@dataclass(frozen=True)
class Layout:
    """The channels and sample interval that a vehicle's runs share.

    Attributes
    ----------
    states : tuple of str
        The subset of the twelve states that the vehicle has, velocities first.
    inputs : tuple of str
    step : float
        The sample interval in seconds.
    """

    states: tuple[str, ...]
    inputs: tuple[str, ...]
    step: float

    @classmethod
    def from_logs(cls, logs: Sequence[Log]) -> Self:
        """Select the first log's velocities, and the pose components that they determine."""
        first, logged = logs[0], set(logs[0].table)
        states = logged & set(VELOCITY)
        if not states:
            raise InputError(f"{first.name} has no body velocity (u, v, w, p, q or r)")
        states |= logged & {a for a, rate in zip(EULER, ANGULAR, strict=True) if rate in states}
        if "yaw" in states and states & {"u", "v"}:
            states |= logged & {"x", "y"}
        if "w" in states:
            states |= logged & {"z"}
        for log in logs[1:]:
            if missing := [
                name for name in [*sorted(states), *first.inputs] if name not in log.table
            ]:
                raise InputError(f"{log.name} lacks {', '.join(missing)}, which {first.name} has")
            if abs(log.rate_hz / first.rate_hz - 1) > 0.02:
                raise InputError(
                    f"{log.name} is sampled at {log.rate_hz:.4g} Hz and {first.name} at "
                    f"{first.rate_hz:.4g} Hz: a vehicle's runs must share one rate"
                )
        return cls(tuple(s for s in STATE if s in states), first.inputs, 1 / first.rate_hz)

    @cached_property
    def state_indices(self) -> Ints:
        """The indices of `states` among the twelve states."""
        return np.array([STATE.index(name) for name in self.states])

    @cached_property
    def velocity_indices(self) -> Ints:
        """The indices of the velocities among the six body velocities."""
        return self.state_indices[self.state_indices < 6]

    @property
    def velocities(self) -> tuple[str, ...]:
        return self.states[: len(self.velocity_indices)]

    @property
    def has_tilt(self) -> bool:
        return "roll" in self.states or "pitch" in self.states

    @property
    def is_level(self) -> tuple[bool, bool]:
        """Whether roll and pitch are taken to be zero, because they are not logged."""
        return "roll" not in self.states, "pitch" not in self.states

    @property
    def has_wind(self) -> bool:
        return set(WIND) <= set(self.inputs)

    @property
    def has_body_wind(self) -> bool:
        """Whether there is a heading by which to rotate the wind into body axes."""
        return self.has_wind and "yaw" in self.states

    @property
    def controls(self) -> list[str]:
        return [name for name in self.inputs if not (self.has_wind and name in WIND)]

    def get_cache_key(self) -> tuple:
        """Get the fields, without the cached properties."""
        return astuple(self)

    def count_steps(self, seconds: float) -> int:
        """Convert `seconds` to a number of samples, at least 1."""
        return max(1, round(seconds / self.step))


@dataclass(frozen=True)
class TrajectoryDataset:
    """Concatenated runs, one row per sample. A gap starts a new run.

    Attributes
    ----------
    layout : Layout
    state : ndarray of shape (n, 12)
        In SI units, with unwrapped angles and zeros for the states that the vehicle lacks.
    attitude : ndarray of shape (n, 4)
        Unit quaternions (x, y, z, w).
    controls : ndarray of shape (n, control_count)
        In the log's units.
    wind : ndarray of shape (n, 3)
        In world axes, and zero if there is none.
    time : ndarray of shape (n,)
        Seconds from the start of each log.
    measured : ndarray of bool, of shape (n,)
        False where the reader filled in a missing sample.
    starts : ndarray of bool, of shape (n,)
        True on the first row of each run.
    """

    layout: Layout
    state: Floats
    attitude: Floats
    controls: Floats
    wind: Floats
    time: Floats
    measured: Bools
    starts: Bools

    @classmethod
    def from_logs(cls, logs: Sequence[Log], layout: Layout | None = None) -> "TrajectoryDataset":
        """Concatenate `logs`, with the channels of `layout` or by default of the first log."""
        layout = layout or Layout.from_logs(logs)
        parts = [cls.from_table(log.table, layout, log.breaks, log.filled) for log in logs]
        arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in _ARRAYS)
        return cls(layout, *arrays)

    @classmethod
    def from_table(
        cls,
        table: pd.DataFrame,
        layout: Layout,
        breaks: Sequence[int] = (),
        filled: Sequence[int] = (),
    ) -> Self:
        """Convert one table. `breaks` and `filled` are row indices, as in `Log`."""
        rows = np.arange(len(table))
        state, wind = np.zeros((len(table), 12)), np.zeros((len(table), 3))
        state[:, layout.state_indices] = table[list(layout.states)]
        angles = np.unwrap(state[:, 9:], axis=0)
        # A log may count its heading from any multiple of 2π.
        state[:, 9:] = angles - 2 * np.pi * np.round(angles[0] / (2 * np.pi))
        controls = table[layout.controls].to_numpy(float)
        if layout.has_wind:
            speed, direction = table[list(WIND)].to_numpy(float).T
            if np.any(np.abs(np.diff(direction)) > 4 * np.pi) or np.median(np.abs(direction)) > 8:
                raise InputError(
                    "wind_direction seems to be in degrees: put (deg) after its column's name"
                )
            wind[:, 0], wind[:, 1] = speed * np.cos(direction), speed * np.sin(direction)
        if layout.has_wind and not layout.has_body_wind:
            controls = np.hstack([controls, wind[:, :2]])
        times, attitude = table.index.to_numpy(float), convert_euler_to_quaternion(state[:, 9:])
        measured, starts = ~np.isin(rows, filled), np.isin(rows, [0, *breaks])
        return cls(layout, state, attitude, controls, wind, times, measured, starts)

    def __len__(self) -> int:
        return len(self.state)

    def get_cache_key(self) -> tuple:
        """Get the fields, without the cached properties."""
        return self.layout, *(getattr(self, name) for name in _ARRAYS)

    @cached_property
    def velocity(self) -> Floats:
        return self.state[:, self.layout.velocity_indices]

    @cached_property
    def run_index(self) -> Ints:
        """Each row's run, counted from 0."""
        return np.cumsum(self.starts) - 1

    @cached_property
    def preceding_count(self) -> Ints:
        """The number of earlier rows in each row's run."""
        return np.arange(len(self)) - np.flatnonzero(self.starts)[self.run_index]

    @cached_property
    def following_count(self) -> Ints:
        """The number of later rows in each row's run."""
        return np.bincount(self.run_index)[self.run_index] - 1 - self.preceding_count

    def build_table(self, rows: slice = slice(None)) -> pd.DataFrame:
        """Build a table of the states and inputs at `rows`, indexed by time."""
        layout, wind = self.layout, self.wind[rows]
        columns = dict(zip(layout.states, self.state[rows, layout.state_indices].T, strict=True))
        columns |= dict(zip(layout.controls, self.controls[rows].T, strict=False))
        if layout.has_wind:
            columns[WIND[0]] = np.hypot(wind[:, 0], wind[:, 1])
            columns[WIND[1]] = np.arctan2(wind[:, 1], wind[:, 0])
        return pd.DataFrame(columns, pd.Index(self.time[rows], name="t"))

    def select_rows(self, keep: Bools) -> Self:
        """Select the rows where `keep` is true. Omitted rows become gaps."""
        cut = replace(self, starts=self.starts | ~np.r_[False, keep[:-1]])
        return replace(cut, **{name: getattr(cut, name)[keep] for name in _ARRAYS})

    def find_origins(self, steps: int = 1, history: int = 0) -> Ints:
        """Find measured rows with `history` rows before them and a measured row `steps` after."""
        rows = np.flatnonzero(
            (self.following_count >= steps) & (self.preceding_count >= history) & self.measured
        )
        return rows[self.measured[rows + steps]]

    def find_origins_with_history(self, steps: int) -> Ints:
        """Find origins with `HISTORY` earlier rows, or all origins if under half have them."""
        with_history, origins = self.find_origins(steps, HISTORY), self.find_origins(steps)
        return with_history if 2 * len(with_history) > len(origins) else origins

    def get_past_rows(self, rows: Ints, lags: int) -> Ints:
        """Get `lags` indices per row, newest first, repeating a run's first row as padding."""
        return rows[:, None] - np.minimum(np.arange(lags), self.preceding_count[rows, None])

    def get_future_rows(self, rows: Ints, steps: int) -> Ints:
        """Get the indices of the `steps` rows that follow each row."""
        return rows[:, None] + np.arange(1, steps + 1)


_ARRAYS = [field.name for field in fields(TrajectoryDataset)][1:]
