"""Tracks of an observer and a target, and noisy bearings from one to the other."""

from collections.abc import Sequence

import numpy as np

from compendium.arrays import Floats
from compendium.bearings.geometry import (
    MAX_BEARINGS,
    Bearings,
    Encounter,
    compute_direction,
    compute_length,
)
from compendium.constants import KNOT
from compendium.validation import check_integer, check_number

OUTLIER_SIZES_DEG = (5.0, 30.0)
STANDARD_NOISE_DEG = 1.5


def simulate_bearings(
    encounter: Encounter, noise_deg: float, run_count: int, seed: int, outlier_fraction: float = 0.0
) -> Bearings:
    """Add independent Gaussian noise to an encounter's true bearings.

    Parameters
    ----------
    encounter : Encounter
    noise_deg : float
        The standard deviation of one bearing.
    run_count : int
    seed : int
        It gives each run the same noise whatever `run_count` and `outlier_fraction` are.
    outlier_fraction : float
        The fraction of bearings that are also offset by 5 to 30°, with either sign.

    Returns
    -------
    Bearings
        Of shape (run_count, sample_count).
    """
    check_number("noise_deg", noise_deg, 0, inclusive=True)
    check_integer("run_count", run_count, 1, MAX_BEARINGS // len(encounter.t))
    check_number("outlier_fraction", outlier_fraction, 0, 1, inclusive=True)
    noise_generator, mask_generator, size_generator = np.random.default_rng(seed).spawn(3)
    shape = (run_count, len(encounter.t))
    errors = noise_deg * noise_generator.standard_normal(shape)
    if outlier_fraction:
        draws = mask_generator.uniform(-1, 1, shape)
        offsets = np.sign(draws) * size_generator.uniform(*OUTLIER_SIZES_DEG, shape)
        errors += np.where(np.abs(draws) < outlier_fraction, offsets, 0)
    return Bearings(encounter.t, (encounter.true_bearings + errors) % 360, *encounter.own.T)


def compute_track(t: Floats, speed_kn: float, legs: Sequence[tuple[float, float]]) -> Floats:
    """Compute a track from the origin at constant speed, with instant turns.

    Parameters
    ----------
    t : ndarray of shape (sample_count,)
        Seconds.
    speed_kn : float
    legs : sequence of (float, float)
        Each leg's start time in seconds and course in degrees.

    Returns
    -------
    ndarray of shape (sample_count, 2)
        Metres east and north.

    Examples
    --------
    >>> compute_track(np.array([3600.0]), 2, [(0, 0), (1800, 90)]).round()
    array([[1852., 1852.]])
    """
    starts, courses = np.array(legs, float).T
    time_on_leg = np.clip(t[:, None] - starts, 0, np.diff(starts, append=np.inf))
    return speed_kn * KNOT * time_on_leg @ compute_direction(courses)


def build_standard_encounter() -> Encounter:
    """Build a benchmark of the tracking literature: a bearing a minute, and one slow turn.

    The values are second-hand, after Leong, Arulampalam, Lamahewa and Abhayapala, IEEE Signal
    Processing Letters 21(5), 2014. The turn is taken in equal parts at steps 13 to 16.
    """
    t = 60.0 * np.arange(32)
    turn = [(t[12 + part], 140 - 30 * (part + 1)) for part in range(4)]
    target = np.array([4920.0, 850.0]) + compute_track(t, 4, [(0, -140)])
    return Encounter(t, compute_track(t, 5, [(0, 140), *turn]), target)


def build_turn_encounter(turn_deg: float, seed: int) -> tuple[Encounter, float]:
    """Build a random geometry in which the target turns once, at a random time and to either side.

    Over 900 s, the observer sails two or three equal legs at 4-12 kn, with turns of 60-120°. The
    target starts 2-10 km away at 4-20 kn, and stays beyond 300 m. These ranges are assumed.

    Parameters
    ----------
    turn_deg : float
    seed : int

    Returns
    -------
    encounter : Encounter
        With a sample every 2 s.
    turn_time : float
        In seconds, within the middle 80% of the encounter.
    """
    rng, t = np.random.default_rng(seed), np.arange(0, 901, 2.0)
    while True:
        own_course, course, bearing = rng.uniform(0, 360, 3)
        own_turn, turn = rng.choice([-1, 1], 2) * [rng.uniform(60, 120), turn_deg]
        starts = np.linspace(0, t[-1], rng.integers(2, 4), endpoint=False)
        legs = [(start, own_course + own_turn * (leg % 2)) for leg, start in enumerate(starts)]
        own, turn_time = compute_track(t, rng.uniform(4, 12), legs), rng.uniform(0.1, 0.9) * t[-1]
        target = compute_track(t, rng.uniform(4, 20), [(0, course), (turn_time, course + turn)])
        target += rng.uniform(2000, 10_000) * compute_direction(bearing)
        if compute_length(target - own).min() > 300:
            return Encounter(t, own, target), float(turn_time)
