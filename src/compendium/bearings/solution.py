"""What every bearings estimator returns: the target's motion at the last bearing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtri, fdtri

from compendium.arrays import Bools, Floats
from compendium.bearings.geometry import compute_bearing, compute_length
from compendium.constants import KNOT
from compendium.validation import check_number

FALSE_ALARM_RATE = 0.01
"""How often noise alone makes the residuals seem to contradict a steady target."""
MOTION_COLUMNS = ("range_m", "course_deg", "speed_kn", "range_sd_m", "course_sd_deg", "speed_sd_kn")
CHECK_COLUMNS = ("consistent", "range_low_m", "range_high_m")


@dataclass(frozen=True, kw_only=True)
class Solution:
    """One value per run in every field and property. A value that is not stated is NaN."""

    own: Floats
    """The observer's last position."""
    bearing_deg: Floats
    state: Floats
    """The target's x and y in metres, then its velocity in metres a second."""
    covariance: Floats | None = None
    """Of `state`."""
    bearing_sd_deg: Floats | float = np.nan
    degrees_of_freedom: Floats | None = None
    """Of the noise estimate behind `covariance`; None if the noise was given."""

    @property
    def observable(self) -> Bools:
        """Whether range, course and speed are stated."""
        return np.isfinite(self.range_m)

    @property
    def range_m(self) -> Floats:
        return compute_length(self.state[..., :2] - self.own)

    @property
    def course_deg(self) -> Floats:
        return compute_bearing(self.state[..., 2:])

    @property
    def speed_kn(self) -> Floats:
        return compute_length(self.state[..., 2:]) / KNOT

    @property
    def range_sd_m(self) -> Floats:
        return self._compute_sd_along(self.state[..., :2] - self.own, slice(0, 2))

    @property
    def speed_sd_kn(self) -> Floats:
        return self._compute_sd_along(self.state[..., 2:], slice(2, 4)) / KNOT

    @property
    def course_sd_deg(self) -> Floats:
        across = self.state[..., [3, 2]] * [1, -1]
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.degrees(self._compute_sd_along(across, slice(2, 4)) / compute_length(across))

    def region_size(self, dimensions: int, level: float = 0.95) -> Floats:
        """Compute the Mahalanobis distance that bounds a confidence region.

        Parameters
        ----------
        dimensions : int
            1 for an interval, which gives about 1.96; 2 for the position; 4 for the state.
        level : float
            The probability that the region contains the truth.
        """
        check_number("dimensions", dimensions, 1, inclusive=True)
        check_number("level", level, 0, 1)
        if self.degrees_of_freedom is None:
            return np.sqrt(chdtri(dimensions, 1 - level)) * np.ones_like(self.bearing_deg)
        return np.sqrt(dimensions * fdtri(dimensions, self.degrees_of_freedom, level))

    def _compute_sd_along(self, vector: Floats, part: slice) -> Floats:
        if self.covariance is None:
            return np.nan * compute_length(vector)
        block = self.covariance[..., part, part]
        with np.errstate(divide="ignore", invalid="ignore"):
            variance = np.einsum("...i,...ij,...j", vector, block, vector)
            return np.sqrt(variance) / compute_length(vector)


@dataclass(frozen=True, kw_only=True)
class CheckedSolution(Solution):
    """A solution with a range interval, and what its residuals say about sensor and target."""

    range_low_m: Floats
    range_high_m: Floats
    """The 95% interval, stated even if `range_m` is not. Its limits may be 0 and infinity."""
    noise_deg: Floats
    residuals_deg: Floats
    """Measured minus fitted, for each bearing."""
    outliers: Bools
    """Which bearings were rejected."""
    misfit_p: Floats
    """The p-value of the hypothesis that the target held course and speed."""

    @property
    def consistent(self) -> Bools:
        """False if the bearings contradict a steady target."""
        return self.misfit_p >= FALSE_ALARM_RATE


@dataclass(frozen=True, kw_only=True)
class BayesianSolution(CheckedSolution):
    """The default result of `solve_motion`, whose interval allows for manoeuvres.

    `misfit_p` is the Bayes factor for a steady target, capped at 1: by Markov's inequality it is
    a conservative p-value. `covariance` is the posterior's second moment about `state`.
    """

    best_range_m: Floats
    """What `range_m` would be if it were always stated. For scoring; it may mean little."""
    ranges_m: Floats
    """For each bearing: the range of a mean track, scaled to end at `best_range_m`."""
    manoeuvre_probability: Floats
    turn_time_s: Floats
    """The time of the main turn or change of speed, if one is detected."""
    correlated_noise_deg: Floats
    """The part of `noise_deg` that is correlated in time."""
    correlation_time_s: Floats
    """Of that part, if it is more probably present than absent."""
    bias_deg: Floats
    """The estimated constant error of the bearings."""


def tabulate_solution(model: str, solution: Solution) -> dict[str, Any]:
    """Return the first run of `solution` as the row of solution.csv for `model`."""
    names = ("observable", "bearing_deg", *MOTION_COLUMNS, *CHECK_COLUMNS)
    values = {name: np.ravel(getattr(solution, name, np.nan))[0].item() for name in names}
    return {"model": model} | values
