"""The scales and term structure that training data imply, and runs of the integrator."""

import numpy as np
from scipy import fft, signal

from compendium.arrays import Bools, Floats, Ints
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.statespace.integrator import (
    CONTROL_SIGNALS,
    LAG_COUNT,
    Parameters,
    allocate_workspace,
    integrate,
)
from compendium.vehicle.statespace.terms import list_network_inputs, list_signals, list_terms
from compendium.vehicle.terms import compute_control_offset

SATURATION = 1.5
"""Non-conservative terms saturate at this multiple of a variable's largest training value."""
MODE_COUNT = 8
"""The disturbance's first mode lasts one sample, and its slowest a third of the window."""
_LAG_FRACTIONS = (1 / 32, 1 / 32, 1 / 16, 1 / 8)
"""The time constants of the lags after the actuator's, as fractions of the window."""
_MIN_WINDOW, _MIN_WINDOW_COUNT, _CORRELATION_TIMES = 10, 60, 2.5
_EMPTY_3D, _EMPTY_4D = np.zeros((0, 0, 0)), np.zeros((0, 0, 0, 0))


class Structure:
    """The terms of one vehicle's model, and its `Parameters` with every coefficient at zero.

    Parameters
    ----------
    runs : TrajectoryDataset
        The training data.

    Attributes
    ----------
    window : int
        The length in samples of the free runs to fit: a few correlation times of the velocities.
    terms : list of Term
    equations, columns : ndarray of shape (term_count,)
        Each term's row and column in `Parameters.coefficients`.
    acceleration_scale : ndarray of shape (d,)
        The typical acceleration over `velocity_scale`, in 1/s, which is the unit of the priors.
    """

    def __init__(self, runs: TrajectoryDataset) -> None:
        layout, d = runs.layout, len(runs.layout.velocities)
        self.layout, self.window = layout, _choose_window(runs)
        controls = [f"c{j}" for j in np.flatnonzero(_find_varying(runs.controls))]
        self.terms = list_terms(layout, controls)
        network_inputs = list_network_inputs(layout, controls)
        # The rigid body's products come early, so that its form can skip the rest.
        rigid_first = sorted(self.terms, key=lambda term: not term.is_rigid_body)
        products = list(dict.fromkeys([*network_inputs, *(term.signals for term in rigid_first)]))
        self.signals = list_signals(layout.velocities, runs.controls.shape[1])
        self.equations = np.array([layout.velocities.index(term.equation) for term in self.terms])
        self.columns = np.array([products.index(term.signals) for term in self.terms])
        factors = [[self.signals.index(s) for s in (*p, "1", "1", "1")[:3]] for p in products]

        velocity_scale = _compute_velocity_scale(runs)
        low, high = runs.controls.min(axis=0), runs.controls.max(axis=0)
        offset = compute_control_offset(runs.controls)
        control_scale = np.sqrt(np.mean((runs.controls - offset) ** 2, axis=0))
        control_scale[~_find_varying(runs.controls)] = 1.0
        largest_control = np.maximum(high - offset, offset - low) / control_scale
        largest_velocity = np.maximum(np.abs(runs.velocity).max(axis=0) / velocity_scale, 1)
        window_s, width = self.window * layout.step, len(network_inputs)
        pose = ("x", "y", "z", "roll", "pitch", "yaw")
        self.parameters = Parameters(
            interval=float(layout.step),
            substep_count=1,
            velocity_indices=np.array(layout.velocity_indices),
            pose_indices=np.array(
                [layout.states.index(n) if n in layout.states else -1 for n in pose]
            ),
            velocity_scale=velocity_scale,
            velocity_limit=SATURATION * largest_velocity,
            barrier_rate=np.zeros(d),
            control_offset=offset,
            control_scale=control_scale,
            control_limit=SATURATION * largest_control,
            tilt_scale=max(float(np.sqrt(np.mean(np.sin(runs.state[:, 9:11]) ** 2))), 0.05),
            wind_scale=float(np.sqrt(np.mean(runs.wind**2) * 3)) or 1.0,
            lag_gains=np.r_[1.0, compute_lag_gain(self.window * np.array(_LAG_FRACTIONS))],
            mode_decays=np.r_[
                0.0, np.exp(-1 / np.geomspace(0.7, max(self.window / 3, 1), MODE_COUNT - 1))
            ],
            # Unsigned indices spare numba its check for negative ones.
            factors=np.array(factors, np.uint32),
            coefficients=np.zeros((d, len(products))),
            implicit_tensor=np.zeros((1 + 2 * d, d * d)),
            hidden_weights=np.zeros((0, width)),
            whitening=np.zeros((width - 1, width)),
        )
        self.window_s, steps = window_s, max(1, self.window // 8)
        rows = runs.find_origins(steps)
        change = np.sqrt(np.mean((runs.velocity[rows + steps] - runs.velocity[rows]) ** 2, axis=0))
        self.acceleration_scale = np.maximum(
            change / velocity_scale / (steps * layout.step), 0.1 / window_s
        )

    def compute_unit_factors(self) -> Floats:
        """Compute the factor that converts each term's coefficient to SI units."""
        p = self.parameters
        attitude = [p.tilt_scale, p.tilt_scale, 1, p.wind_scale, p.wind_scale, p.wind_scale]
        controls = np.tile(p.control_scale, (len(CONTROL_SIGNALS), 1))
        controls[3] = 1  # sat() has no unit.
        scales = np.r_[1, np.tile(p.velocity_scale, 4), attitude, controls.ravel()]
        return p.velocity_scale[self.equations] / scales[p.factors[self.columns]].prod(axis=1)


def compute_lag_gain(time_constant: Floats | float) -> Floats:
    """Compute a lag's gain from its time constant in samples, which is made at least 0.6."""
    return -np.expm1(-1 / np.maximum(time_constant, 0.6))


def build_drive(runs: TrajectoryDataset) -> Floats:
    """Build the integrator's `drive`, of shape (row_count, control_count + 2)."""
    return np.ascontiguousarray(np.hstack([runs.controls, runs.wind[:, :2]]))


def build_states(parameters: Parameters, runs: TrajectoryDataset, rows: Ints) -> Floats:
    """Build the state at each of `rows` from the samples up to it, with no disturbance."""
    lags = np.empty((len(rows), LAG_COUNT, runs.controls.shape[1]))
    starts = rows - runs.preceding_count[rows]
    for start in np.unique(starts):
        is_in_run, first = starts == start, runs.controls[start]
        source = (np.vstack([first, runs.controls[start : rows[is_in_run].max()]]) - first).T.copy()
        for lag, gain in enumerate(parameters.lag_gains):
            source = signal.lfilter([gain], [1, gain - 1], source)
            lags[is_in_run, lag] = source.T[rows[is_in_run] - start] + first
    parts = [
        runs.state[rows][:, runs.layout.state_indices],
        lags.reshape(len(rows), LAG_COUNT * lags.shape[2]),
        np.zeros((len(rows), len(parameters.mode_decays) * len(parameters.velocity_scale))),
        runs.preceding_count[rows, None] > 0,
    ]
    return np.ascontiguousarray(np.hstack(parts))


def run_freely(
    parameters: Parameters,
    states: Floats,
    drive: Floats,
    origins: Ints,
    shape: tuple[int, int],
    stride: int = 1,
    noise: Floats = _EMPTY_3D,
    features: Floats = _EMPTY_3D,
    jacobians: Floats = _EMPTY_4D,
) -> Floats:
    """Run `integrate` on a copy of `states`. Its outputs have shape (run_count, *shape)."""
    outputs, origins = np.empty((len(states), *shape)), np.array(origins, np.int64)
    work, states = allocate_workspace(parameters), states.copy()
    integrate(parameters, work, states, drive, origins, stride, noise, outputs, features, jacobians)
    return outputs


def advance_states(parameters: Parameters, states: Floats, drive: Floats, rows: Ints) -> None:
    """Advance each of `states` in place by one sample, under its row of `drive`."""
    work, outputs = allocate_workspace(parameters), np.empty((len(states), 1, 0))
    integrate(parameters, work, states, drive, rows, 1, _EMPTY_3D, outputs, _EMPTY_3D, _EMPTY_4D)


def _find_varying(values: Floats) -> Bools:
    return np.ptp(values, axis=0) > 1e-9 * np.abs(values).max(axis=0)


def _compute_velocity_scale(runs: TrajectoryDataset) -> Floats:
    """Compute each velocity's RMS, but at least 2% of the largest that has the same unit."""
    scale = np.sqrt(np.mean(runs.velocity**2, axis=0))
    is_angular = runs.layout.velocity_indices >= 3
    for group in (is_angular, ~is_angular):
        scale[group] = np.maximum(scale[group], 0.02 * scale[group].max(initial=0))
    return np.where(scale > 0, scale, 1.0)


def _choose_window(runs: TrajectoryDataset) -> int:
    centred = runs.velocity - runs.velocity.mean(axis=0)
    size = fft.next_fast_len(2 * len(runs))
    covariance = fft.irfft(np.abs(fft.rfft(centred, size, axis=0)) ** 2, size, axis=0)
    correlation_time = np.median(np.argmax(covariance <= covariance[0] / np.e, axis=0))
    window = min(_CORRELATION_TIMES * correlation_time, len(runs) / _MIN_WINDOW_COUNT)
    longest = np.median(runs.following_count[runs.find_origins()])
    return int(max(1, min(max(window, _MIN_WINDOW), longest)))
