"""What the Bayesian tracker assumes about ships and sensors before it sees a bearing."""

import math
from dataclasses import dataclass

import numpy as np

from compendium.arrays import Floats
from compendium.bearings.geometry import MAX_RANGE_M
from compendium.bearings.tracker_sampler import SamplerPrior
from compendium.constants import KNOT
from compendium.errors import InputError
from compendium.validation import check_number

_RAYLEIGH_MEDIAN = math.sqrt(2 * math.log(2))
_WANDER_INTERVAL_S = 600.0
_MAX_RESOLVED_TURNS = 8
"""The chain mixes poorly over more, so earlier turns are modelled as wander."""
_TURN_TIME_CELLS = 256


@dataclass(frozen=True, kw_only=True)
class TrackPrior:
    """The priors of `solve_motion`. The defaults are assumed values for ships in coastal waters.

    A target is stationary, steady or manoeuvring. A manoeuvring target's velocity wanders all the
    time, and also changes in short turns, which may change its speed as well as its course. Sizes
    are medians of wide log-normal distributions, so the bearings can overrule them.

    Parameters
    ----------
    speed_kn : float
        The median speed of a moving target.
    speed_log_sd : float
        The standard deviation of the log of the scale of that Rayleigh distribution.
    stationary_probability, steady_probability : float
        Of a fixed target, and of one that holds course and speed. Their sum must be in (0, 1).
    wander_deg : float
        The RMS change of course in ten minutes between turns.
    turn_interval_s : float
        The mean time between turns.
    turn_deg, turn_duration_s : float
        The RMS size of one turn, and its duration.
    reaction_probability : float
        The fraction of turns that coincide with the observer's own, and so mimic another range.
    correlated_probability : float
        Of a correlated bearing error beside the independent one. Both levels are estimated.
    correlation_time_s : float
        Of that error; at least two sampling intervals are used.
    bias_deg : float
        The standard deviation of a constant bearing error.
    min_range_m, far_range_m, max_range_m : float
        The last range r lies between the outer two, with a density proportional to
        1 / (1 + (r / far_range_m)³).
    interval_inflation : float
        The factor by which the 95% interval is widened in log range, for what the model omits.

    Examples
    --------
    >>> TrackPrior(speed_kn=25, turn_interval_s=120).speed_kn
    25
    """

    speed_kn: float = 11.0
    speed_log_sd: float = 0.35
    stationary_probability: float = 0.1
    steady_probability: float = 0.15
    wander_deg: float = 11.0
    turn_interval_s: float = 400.0
    turn_deg: float = 45.0
    turn_duration_s: float = 15.0
    reaction_probability: float = 0.25
    correlated_probability: float = 0.4
    correlation_time_s: float = 15.0
    bias_deg: float = 0.2
    min_range_m: float = 10.0
    far_range_m: float = 20e3
    max_range_m: float = MAX_RANGE_M
    interval_inflation: float = 1.3

    def __post_init__(self) -> None:
        limits = {
            "speed_kn": (1e-3, 2000),
            "speed_log_sd": (0.01, 2),
            "stationary_probability": (0, 1),
            "steady_probability": (0, 1),
            "wander_deg": (0, 180),
            "turn_interval_s": (1, 1e9),
            "turn_deg": (0, 180),
            "turn_duration_s": (0.1, 1e5),
            "reaction_probability": (0, 0.99),
            "correlated_probability": (0, 1),
            "correlation_time_s": (1e-3, 1e6),
            "bias_deg": (0, 10),
            "min_range_m": (0.01, 1e7),
            "far_range_m": (0.01, 1e7),
            "max_range_m": (0.01, 1e7),
            "interval_inflation": (1, 10),
        }
        for name, (low, high) in limits.items():
            check_number(name, getattr(self, name), low, high, inclusive=True)
        check_number("stationary_probability + steady_probability", self.constant_probability, 0, 1)
        if self.max_range_m < 10 * self.min_range_m:
            raise InputError(
                f"max_range_m must be at least 10 times min_range_m; got {self.max_range_m:g} and "
                f"{self.min_range_m:g}"
            )

    @property
    def memory_s(self) -> float:
        """How much of a long log gives the range of a target that manoeuvres."""
        return _MAX_RESOLVED_TURNS * self.turn_interval_s

    @property
    def constant_probability(self) -> float:
        """The probability that the target does not manoeuvre."""
        return self.stationary_probability + self.steady_probability


def build_sampler_prior(prior: TrackPrior, t: Floats, own: Floats, noise: float) -> SamplerPrior:
    """Convert `prior` for a log with times `t` from 0 and a first noise estimate in radians."""
    history_end = float(max(t[-1] - prior.memory_s, 0))
    turn_count = (t[-1] - history_end) / prior.turn_interval_s
    slot_count = int(3 + turn_count)
    # A change of course with variance θ² leaves the velocity a correlation of exp(-θ² / 2).
    turn_decay = math.radians(prior.turn_deg) ** 2 / 2
    quantiles = _compute_turn_time_quantiles(t, own, history_end, prior.reaction_probability)
    return SamplerPrior(
        min_log_range=math.log(prior.min_range_m),
        max_log_range=math.log(prior.max_range_m),
        far_log_range=math.log(prior.far_range_m),
        stationary_probability=float(prior.stationary_probability),
        steady_probability=float(prior.steady_probability),
        velocity_sd=prior.speed_kn * KNOT / _RAYLEIGH_MEDIAN,
        speed_log_sd=float(prior.speed_log_sd),
        wander_rate=math.radians(prior.wander_deg) ** 2 / 2 / _WANDER_INTERVAL_S,
        history_end=history_end,
        history_rate=turn_decay / prior.turn_interval_s,
        turn_slot_count=slot_count,
        turn_probability=float(turn_count / slot_count),
        turn_decay=turn_decay,
        turn_duration=float(prior.turn_duration_s),
        turn_time_quantiles=quantiles,
        white_sd=noise,
        correlated_probability=max(float(prior.correlated_probability), 1e-300),
        correlation_time=max(float(prior.correlation_time_s), 2 * float(np.median(np.diff(t)))),
        bias_sd=math.radians(prior.bias_deg),
    )


def _compute_turn_time_quantiles(
    t: Floats, own: Floats, start: float, reaction_probability: float
) -> Floats:
    """Mix a uniform density with one proportional to the observer's squared acceleration."""
    edges = np.linspace(start, t[-1], _TURN_TIME_CELLS + 1)
    positions = np.array([np.interp(edges, t, axis) for axis in own.T])
    squares = np.sum(np.diff(positions, 2) ** 2, axis=0) + 1e-9
    density = (1 - reaction_probability) / len(squares)
    cumulative = np.cumsum(density + reaction_probability * squares / squares.sum())
    levels = (np.arange(2 * _TURN_TIME_CELLS) + 0.5) / (2 * _TURN_TIME_CELLS)
    return np.interp(levels, np.r_[0, cumulative], (edges[:-1] + edges[1:]) / 2)
