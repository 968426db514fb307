"""A range-parameterised bank of extended Kalman filters in modified polar coordinates.

With positions as complex numbers north + i·east, the target lies at z = e^{iβ} / ρ from the
observer. Each filter's state is (β, Re q, Im q, ρ), where q is the target's velocity over z.
When the observer displacements by Δ in a time δ, z is multiplied by s = 1 + q δ − ρ e^{−iβ} Δ, so

    β ← β + arg s,    q ← q / s,    ρ ← ρ / |s|.

Each filter starts at its own range and opening speed, which early bearings do not determine,
and is weighted by the likelihood of its innovations.
"""

import math
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from compendium.arrays import Floats
from compendium.bearings.geometry import MAX_RANGE_M, Bearings, compute_direction, wrap_degrees
from compendium.bearings.mle import solve_steady_motion
from compendium.bearings.mle_solver import arctan2, compute_sight
from compendium.bearings.solution import Solution
from compendium.jit import compile_kernel

START_RANGES_M = 250.0 * 2.0 ** np.arange(9)
START_OPENING_SPEEDS = (-9.0, -3.0, 3.0, 9.0)
"""Along the first line of sight, in metres a second."""
_OPENING_SPEED_SD, _CROSSING_SPEED_SD = 4.0, 10.0
_START_RANGE_SD = 0.35  # Relative; wide enough for neighbouring filters to overlap.
_FILTER_COUNT = len(START_RANGES_M) * len(START_OPENING_SPEEDS)
_ROW_COUNT = 16
"""Of a bank, which has a column for each filter: the state, the covariance's upper triangle by
rows, −2 log likelihood, and a product of variances that it does not include yet."""
_inline = compile_kernel(forceinline=True, error_model="numpy")


def solve_filter_bank(bearings: Bearings, noise_deg: ArrayLike | None = None) -> Solution:
    """Filter the bearings in time order, and merge the filters at the last.

    Parameters
    ----------
    bearings : Bearings
    noise_deg : float or array_like of shape (run_count,), optional
        The standard deviation of one bearing. By default, that of the robust steady fit.
    """
    if noise_deg is None:
        noise_deg = solve_steady_motion(bearings).noise_deg
    displacements = np.diff(bearings.own[:, 1] + 1j * bearings.own[:, 0])
    intervals = np.diff(bearings.t)
    variances = np.broadcast_to(np.radians(noise_deg) ** 2, len(bearings.by_run))
    start_ranges, opening_speeds = np.array(list(product(START_RANGES_M, START_OPENING_SPEEDS))).T
    rho, merged = 1 / start_ranges, []
    start = np.zeros((_ROW_COUNT, _FILTER_COUNT))
    start[1], start[3], start[-1] = opening_speeds * rho, rho, 1
    start[[8, 11, 13]] = (
        np.outer([_OPENING_SPEED_SD, _CROSSING_SPEED_SD, _START_RANGE_SD], rho) ** 2
    )
    for measured, variance in zip(np.radians(bearings.by_run, order="C"), variances, strict=True):
        bank = start.copy()
        bank[0], bank[4] = measured[0], variance
        _run_filters(bank.ravel(), intervals, displacements, measured, variance)
        states, evidence = bank[:4].T, -bank[-2] / 2
        is_finite = np.isfinite(evidence) & np.isfinite(states).all(axis=1)
        states, evidence = states[is_finite], evidence[is_finite]
        states[:, 0] = measured[-1] + np.radians(
            wrap_degrees(np.degrees(states[:, 0] - measured[-1]))
        )
        weights = np.exp(evidence - evidence.max(initial=-np.inf))
        merged.append(weights @ states / (weights.sum() or np.nan))

    beta, radial, across, rho = bearings.squeeze_runs(np.array(merged)).T
    distance = 1 / np.maximum(rho, 1 / MAX_RANGE_M)
    velocity = (radial + 1j * across) * distance * np.exp(1j * beta)
    position = bearings.own[-1] + distance[..., None] * compute_direction(np.degrees(beta))
    state = np.concatenate([position, np.stack([velocity.imag, velocity.real], axis=-1)], axis=-1)
    return Solution(own=bearings.own[-1], bearing_deg=np.degrees(beta) % 360, state=state)


@_inline
def _differentiate(change: tuple, terms: tuple) -> tuple:
    """Multiply a `change` of the state by the Jacobian of one prediction."""
    interval, displacement, inverse, scale, q, rho, previous_rho = terms
    dq = complex(change[1], change[2])
    log_change = (
        interval * dq + complex(-change[3], previous_rho * change[0]) * displacement
    ) * inverse
    dq = dq * inverse - q * log_change
    return change[0] + log_change.imag, dq.real, dq.imag, change[3] * scale - rho * log_change.real


@compile_kernel(nogil=True, error_model="numpy", fastmath={"contract"})
def _run_filters(
    bank: Floats, intervals: Floats, displacements: np.ndarray, measured: Floats, variance: float
) -> None:
    """Advance a flattened `bank` to the last bearing. Constant offsets let it vectorise."""
    n = _FILTER_COUNT
    for k in range(len(intervals)):
        interval, own_step, bearing = intervals[k], displacements[k], measured[k + 1]
        for i in range(n):
            beta, q, previous_rho = bank[i], complex(bank[n + i], bank[2 * n + i]), bank[3 * n + i]
            sine, cosine = compute_sight(beta)
            displacement = complex(cosine, -sine) * own_step
            s = 1 + q * interval - previous_rho * displacement
            inverse_norm = 1 / (s.real * s.real + s.imag * s.imag)
            inverse, scale = s.conjugate() * inverse_norm, math.sqrt(inverse_norm)
            beta, q, rho = beta + arctan2(s.imag, s.real), q * inverse, previous_rho * scale

            # F P Fᵀ: the columns of P, then the rows of the product.
            terms = interval, displacement, inverse, scale, q, rho, previous_rho
            p01, p02, p03 = bank[5 * n + i], bank[6 * n + i], bank[7 * n + i]
            p12, p13, p23 = bank[9 * n + i], bank[10 * n + i], bank[12 * n + i]
            a = _differentiate((bank[4 * n + i], p01, p02, p03), terms)
            b = _differentiate((p01, bank[8 * n + i], p12, p13), terms)
            c = _differentiate((p02, p12, bank[11 * n + i], p23), terms)
            d = _differentiate((p03, p13, p23, bank[13 * n + i]), terms)
            p00, p01, p02, p03 = _differentiate((a[0], b[0], c[0], d[0]), terms)
            _, p11, p12, p13 = _differentiate((a[1], b[1], c[1], d[1]), terms)
            _, _, p22, p23 = _differentiate((a[2], b[2], c[2], d[2]), terms)
            p33 = _differentiate((a[3], b[3], c[3], d[3]), terms)[3]

            innovation = bearing - beta - 2 * math.pi * np.rint((bearing - beta) / (2 * math.pi))
            precision = 1 / (p00 + variance)
            g0, g1, g2, g3 = p00 * precision, p01 * precision, p02 * precision, p03 * precision
            bank[i], bank[n + i] = beta + g0 * innovation, q.real + g1 * innovation
            bank[2 * n + i], bank[3 * n + i] = q.imag + g2 * innovation, rho + g3 * innovation
            bank[4 * n + i], bank[5 * n + i] = g0 * variance, g1 * variance
            bank[6 * n + i], bank[7 * n + i] = g2 * variance, g3 * variance
            bank[8 * n + i], bank[9 * n + i] = p11 - g1 * p01, p12 - g1 * p02
            bank[10 * n + i], bank[11 * n + i] = p13 - g1 * p03, p22 - g2 * p02
            bank[12 * n + i], bank[13 * n + i] = p23 - g2 * p03, p33 - g3 * p03
            bank[14 * n + i] += innovation * innovation * precision
            bank[15 * n + i] *= max(p00 + variance, 0.0)
        if k % 8 == 7 or k == len(intervals) - 1:  # Before the product can underflow.
            for i in range(n):
                bank[14 * n + i] += math.log(bank[15 * n + i])
                bank[15 * n + i] = 1.0
