"""Chaotic systems, as positive controls for the embedding analysis."""

import numpy as np
from scipy.integrate import odeint

from compendium.arrays import Floats
from compendium.caching import cache_result
from compendium.validation import check_integer, check_number

_TRANSIENT_SAMPLES, _MAX_SAMPLES = 1000, 10**7
_ROLL_TRANSIENT = 200.0  # In the equation's time unit.


@cache_result
def simulate_chaotic_roll(
    sample_count: int, period: float, noise: float = 0.0, seed: int = 0
) -> Floats:
    """Simulate chaotic roll in regular beam waves: φ″ + 0.05 φ′ + φ³ = 7.5 cos t.

    This is Ueda's oscillator. It describes a wall-sided ship with no initial stability, whose
    righting moment is cubic. The coefficients are chosen for chaos and belong to no real ship.

    Parameters
    ----------
    sample_count : int
    period : float
        The period of the waves, which is also the mean roll period, in samples.
    noise : float
        The standard deviation of white sensor noise, as a fraction of the roll's.
    seed : int
        The seed of the noise.

    Returns
    -------
    ndarray of shape (sample_count,)
        The dimensionless roll angle φ.
    """

    def compute_derivative(state: Floats, time: float) -> list[float]:
        angle, rate = state.tolist()
        return [rate, 7.5 * np.cos(time) - 0.05 * rate - angle**3]

    check_integer("sample_count", sample_count, 2, _MAX_SAMPLES)
    step = 2 * np.pi / check_number("period", period, 1)
    times = np.append(0, _ROLL_TRANSIENT + step * np.arange(sample_count))
    roll = odeint(compute_derivative, [3.0, 4.0], times, mxstep=100_000)[1:, 0]
    return roll + noise * roll.std() * np.random.default_rng(seed).normal(size=sample_count)


def simulate_lorenz(sample_count: int, step: float = 0.05) -> Floats:
    """Simulate x of the Lorenz system with σ = 10, ρ = 28 and β = 8/3, for which D₂ = 2.05.

    Parameters
    ----------
    sample_count : int
    step : float
        The sampling interval, in the equations' time unit.
    """

    def compute_derivative(state: Floats, _: float) -> list[float]:
        x, y, z = state.tolist()
        return [10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z]

    check_integer("sample_count", sample_count, 1, _MAX_SAMPLES)
    times = step * np.arange(_TRANSIENT_SAMPLES + sample_count)
    return odeint(compute_derivative, [1.0, 1.0, 1.0], times)[_TRANSIENT_SAMPLES:, 0]


def simulate_henon(sample_count: int) -> Floats:
    """Simulate x of the Hénon map with a = 1.4 and b = 0.3, for which D₂ = 1.22.

    Parameters
    ----------
    sample_count : int
    """
    check_integer("sample_count", sample_count, 1, _MAX_SAMPLES)
    x = [0.0, 0.1]
    while len(x) < _TRANSIENT_SAMPLES + sample_count:
        x.append(1 - 1.4 * x[-1] ** 2 + 0.3 * x[-2])
    return np.array(x[_TRANSIENT_SAMPLES:])
