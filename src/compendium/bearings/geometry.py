"""Bearings from a moving observer, and the coordinates in which a target is fitted to them.

Positions are metres east and north. Bearings and courses are degrees clockwise from north.
"""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from compendium.arrays import Floats
from compendium.errors import InputError
from compendium.validation import check_number, convert_array

MIN_BEARINGS = 8
"""Four determine the track, and four more estimate the noise."""
MAX_BEARINGS = 25_000_000
"""Over all runs."""
MAX_RANGE_M = 200e3
"""A fit that puts the target at infinity is reported at this range."""
_MAX_POSITION_M = 1e9
_ROUNDING_M = 1e-3
_VELOCITY_SPAN_S = 30.0


def wrap_degrees(degrees: ArrayLike) -> Floats:
    """Wrap `degrees` to [−180, 180)."""
    return (np.asarray(degrees) + 180) % 360 - 180


def compute_direction(degrees: ArrayLike) -> Floats:
    """Compute the (east, north) unit vector on each bearing in `degrees`, along a new last axis."""
    radians = np.radians(degrees)
    return np.stack([np.sin(radians), np.cos(radians)], axis=-1)


def compute_bearing(vector: Floats) -> Floats:
    """Compute the bearing of each (east, north) `vector`, in degrees from 0 to 360."""
    return np.degrees(np.arctan2(vector[..., 0], vector[..., 1])) % 360


def compute_length(vector: Floats) -> Floats:
    """Compute the length of each (east, north) `vector`."""
    return np.hypot(vector[..., 0], vector[..., 1])


def compute_departure(t: Floats, track: Floats) -> float:
    """Compute the RMS distance in metres from a track to the nearest constant-velocity track.

    Parameters
    ----------
    t : ndarray of shape (sample_count,)
        Seconds.
    track : ndarray of shape (sample_count, 2)
        Metres east and north.
    """
    design = np.vander((t - t[-1]) / (t[-1] - t[0]), 2)
    shifted = track - track[-1]
    departure = shifted - design @ np.linalg.lstsq(design, shifted)[0]
    return float(np.sqrt(np.mean(compute_length(departure) ** 2)))


def _convert_times(t: Any) -> Any:
    """Convert timestamps and durations, which a cast to float would give in their own unit."""
    kind = getattr(getattr(t, "dtype", None), "kind", "")
    if kind not in ("M", "m"):
        return t
    times = np.asarray(t, f"{kind}8[ns]")
    return (times - times.ravel()[:1] if kind == "M" else times) / np.timedelta64(1, "s")


class Bearings:
    """Bearings to one target from a moving observer.

    Parameters
    ----------
    t : array_like of shape (sample_count,)
        Increasing times in seconds, evenly spaced or not. An array of timestamps is converted to
        seconds from the first.
    bearing : array_like of shape (sample_count,) or (run_count, sample_count)
        Degrees clockwise from north. Runs share the times and the observer, and every result then
        has a value for each run.
    own_x, own_y : array_like of shape (sample_count,)
        The observer's position in metres east and north.

    Attributes
    ----------
    own : ndarray of shape (sample_count, 2)

    Examples
    --------
    >>> t = np.arange(10.0)
    >>> Bearings(t, (355 + t) % 360, 2 * t, 0 * t).until(7).unwrapped
    array([355., 356., 357., 358., 359., 360., 361., 362.])
    """

    def __init__(
        self, t: ArrayLike, bearing: ArrayLike, own_x: ArrayLike, own_y: ArrayLike
    ) -> None:
        for name, values in {"t": t, "bearing": bearing, "own_x": own_x, "own_y": own_y}.items():
            size = getattr(values, "size", len(values) if isinstance(values, Sized) else 1)
            if size > MAX_BEARINGS:
                raise InputError(
                    f"`{name}` must have at most {MAX_BEARINGS:,} values; got {size:,}"
                )
        self.t = convert_array("t", _convert_times(t), (1,))
        self.bearing = convert_array("bearing", bearing, (1, 2))
        x, y = convert_array("own_x", own_x, (1,)), convert_array("own_y", own_y, (1,))
        expected = self.bearing.shape[-1:]
        if not self.t.shape == x.shape == y.shape == expected:
            raise InputError(
                f"`t`, `own_x` and `own_y` must have shape {expected} to match `bearing`; "
                f"got {self.t.shape}, {x.shape}, {y.shape}"
            )
        if len(self.t) < MIN_BEARINGS:
            raise InputError(
                f"too few bearings: {len(self.t)}, where a solution needs at least {MIN_BEARINGS}"
            )
        if (is_unordered := np.diff(self.t) <= 0).any():
            index = int(is_unordered.argmax()) + 1
            raise InputError(
                f"`t` must increase; got {self.t[index]} at index {index} after {self.t[index - 1]}"
            )
        self.own = np.column_stack([x, y])
        if (largest := np.abs(self.own).max()) > _MAX_POSITION_M:
            raise InputError(
                f"`own_x` and `own_y` must be within ±{_MAX_POSITION_M:g} m; got {largest:g}"
            )

    @property
    def by_run(self) -> Floats:
        """The bearings as (run_count, sample_count), even if there is one run."""
        return np.atleast_2d(self.bearing)

    @property
    def unwrapped(self) -> Floats:
        """The bearings without jumps at north."""
        return np.unwrap(self.bearing, period=360)

    def squeeze_runs(self, values: np.ndarray) -> np.ndarray:
        """Drop the run axis from `values`, computed from `by_run`, if `bearing` has none."""
        return values if self.bearing.ndim == 2 else values[0]

    def replace_bearing(self, bearing: Floats) -> "Bearings":
        """Return the same times and observer with another `bearing`, in degrees."""
        return Bearings(self.t, bearing, *self.own.T)

    def select_runs(self, index: int | slice) -> "Bearings":
        """Return the run or runs at `index`."""
        return self.replace_bearing(self.by_run[index])

    def select_samples(self, index: slice | np.ndarray) -> "Bearings":
        """Return the samples at `index`, of every run."""
        return Bearings(self.t[index], self.bearing[..., index], *self.own[index].T)

    def until(self, time: float) -> "Bearings":
        """Return the samples up to and including `time`, in seconds."""
        if time != np.inf:
            check_number("time", time, self.t[MIN_BEARINGS - 1], inclusive=True)
        return self.select_samples(slice(np.searchsorted(self.t, time, "right")))


@dataclass(frozen=True)
class Encounter:
    """The true tracks of an observer and a target.

    Parameters
    ----------
    t : ndarray of shape (sample_count,)
        Seconds.
    own : ndarray of shape (sample_count, 2)
    target : ndarray of shape (sample_count, 2) or (run_count, sample_count, 2)
        Metres east and north.
    """

    t: Floats
    own: Floats
    target: Floats

    @property
    def true_bearings(self) -> Floats:
        """In degrees, at each time."""
        return compute_bearing(self.target - self.own)

    @property
    def last_state(self) -> Floats:
        """The target's last position, and its mean velocity over the preceding 30 s."""
        start = max(np.searchsorted(self.t, self.t[-1] - _VELOCITY_SPAN_S, "right") - 1, 0)
        last, earlier = self.target[..., -1, :], self.target[..., start, :]
        return np.concatenate([last, (last - earlier) / (self.t[-1] - self.t[start])], axis=-1)

    def until(self, time: float, run_count: int | None = None) -> "Encounter":
        """Return the samples up to `time`, in seconds, of the first `run_count` runs."""
        mask = self.t <= time
        target = self.target[:run_count, mask] if self.target.ndim == 3 else self.target[mask]
        return Encounter(self.t[mask], self.own[mask], target)


@dataclass(frozen=True)
class PolarFrame:
    """Modified polar coordinates θ = (β, w_east, w_north, ρ) at the last bearing.

    The observer's track is split into a steady course and a departure d from it. Over the last
    range, the line of sight at time τ is then

        (sin β, cos β) + τ w − ρ d(τ)

    where τ runs from −1 to 0, w is the relative velocity over the range, and ρ is the inverse
    range. Range enters through the departure alone, so without one the other three still fit.
    """

    observer: Floats
    """Rows τ, d east and d north, the last two in units of `baseline_m`."""
    last_position: Floats
    steady_velocity: Floats
    duration_s: float
    baseline_m: float

    @classmethod
    def from_track(cls, t: Floats, own: Floats) -> Self:
        """Build the frame of an observer at positions `own` (m) at times `t` (s)."""
        duration = float(t[-1] - t[0])
        tau, shifted = (t - t[-1]) / duration, own - own[-1]
        steady = tau @ shifted / (tau @ tau)
        baseline = compute_departure(t, own)
        baseline = baseline if baseline > _ROUNDING_M else 0.0
        departure = (shifted - np.outer(tau, steady)) / (baseline or np.inf)
        observer = np.ascontiguousarray([tau, *departure.T])
        return cls(observer, own[-1], steady / duration, duration, baseline)

    def to_polar(self, state: Floats) -> Floats:
        """θ for the target's (x, y, vx, vy)."""
        sight = state[..., :2] - self.last_position
        inverse = 1 / compute_length(sight)[..., None]
        w = (state[..., 2:] - self.steady_velocity) * self.duration_s * inverse
        beta = np.radians(compute_bearing(sight))[..., None]
        return np.concatenate([beta, w, self.baseline_m * inverse], axis=-1)

    def to_cartesian(self, polar: Floats) -> tuple[Floats, Floats]:
        """The target's (x, y, vx, vy) and its derivative by θ; NaN if the observer held steady."""
        baseline = self.baseline_m or np.nan
        rho = np.maximum(polar[..., 3:], baseline / MAX_RANGE_M)
        distance = baseline / rho
        sight = distance * compute_direction(np.degrees(polar[..., 0]))
        relative = np.concatenate([sight, distance * polar[..., 1:3] / self.duration_s], axis=-1)
        derivative = np.zeros((*polar.shape, 4))
        derivative[..., 0, 0], derivative[..., 1, 0] = sight[..., 1], -sight[..., 0]
        derivative[..., 2, 1] = derivative[..., 3, 2] = distance[..., 0] / self.duration_s
        derivative[..., 3] = -relative / rho
        return relative + np.r_[self.last_position, self.steady_velocity], derivative
