"""The baselines' velocity model, ν(k + 1) = ν(k) + Θᵀφ(k), fitted on one-step error.

φ holds recent velocities and inputs, and the wind in body axes. Nothing in it depends on position,
or on heading except through the wind.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from compendium.arrays import Floats, Ints, compute_scale
from compendium.jit import compile_kernel
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.kinematics import (
    WORLD_Z,
    Quaternion,
    advance_attitude,
    rotate_to_body_axes,
    rotate_vector,
)

VELOCITY_LIMIT = 5.0
"""A velocity is held within this multiple of its largest in training, so nothing overflows."""
_RIDGE = 1e-8
_BLOCK_ROWS = 5000


class ModelSpec(NamedTuple):
    """The terms of a velocity model.

    Attributes
    ----------
    order : int
        The number of samples of the velocities and inputs, the newest included.
    gravity : bool
        Add the vertical in body axes, for weight and buoyancy.
    quadratic : bool
        Add ν|ν| on each axis, the same for the wind, and the product of each pair of velocities.
    """

    order: int
    gravity: bool = False
    quadratic: bool = False


FOSSEN = ModelSpec(1, gravity=True, quadratic=True)
"""The terms of Fossen's equation."""


class _Terms(NamedTuple):
    """What the kernels need to build φ. Its linear part is 1, the velocities, then the controls."""

    order: int
    has_vertical: bool
    has_wind: bool
    is_quadratic: bool
    velocity_indices: Ints
    scale: Floats
    limit: Floats
    tilt_scale: float
    step: float
    is_level: tuple[bool, bool]


class VelocityModel:
    """The terms of `form`, fitted to `runs` by least squares.

    Parameters
    ----------
    form : ModelSpec
    runs : TrajectoryDataset
    """

    def __init__(self, form: ModelSpec, runs: TrajectoryDataset) -> None:
        layout, largest, controls = runs.layout, np.abs(runs.velocity).max(axis=0), runs.controls
        # A steady velocity has almost no variance, and would make the terms enormous.
        scale = np.maximum(runs.velocity.std(axis=0), largest / 20) + 1e-12
        self._control_offset = compute_control_offset(controls)
        self._control_scale = compute_scale(controls)
        self._wind_scale = float(np.sqrt(np.mean(runs.wind**2))) or 1.0
        vertical = rotate_to_body_axes(runs.attitude, WORLD_Z)
        self._terms = _Terms(
            int(form.order),
            form.gravity and layout.has_tilt,
            layout.has_body_wind,
            form.quadratic,
            layout.velocity_indices,
            scale,
            VELOCITY_LIMIT * largest / scale,
            max(float(vertical.std(axis=0).max()), 0.01),
            float(layout.step),
            layout.is_level,
        )
        # With `_factors`, each row of `_coefficients` multiplies a product of two terms.
        self._factors, self._coefficients = np.zeros((0, 2), np.uint32), np.zeros((0, 0))
        self._fit(runs, runs.find_origins(history=form.order - 1))

    def predict(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> Floats:
        """Predict the velocities in SI units, of shape (len(origins), steps, velocity_count)."""
        return self._run(runs, origins, steps)[1]

    def _fit(self, runs: TrajectoryDataset, rows: Ints) -> None:
        gram, moments = np.zeros(()), np.zeros(())
        for block in np.array_split(rows, len(rows) // _BLOCK_ROWS + 1):
            terms, increments = self._build_pairs(runs, block)
            gram = gram + terms.T @ terms / len(rows)
            moments = moments + terms.T @ increments / len(rows)
        factor = linalg.cho_factor(gram + _RIDGE * np.eye(len(gram)))
        self._coefficients = linalg.cho_solve(factor, moments)

    def _build_pairs(self, runs: TrajectoryDataset, rows: Ints) -> tuple[Floats, Floats]:
        """Build the measured terms at `rows`, and the scaled increments that follow them."""
        increments = (runs.velocity[rows + 1] - runs.velocity[rows]) / self._terms.scale
        return self._run(runs, rows, 0)[0], increments

    def _run(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> tuple[Floats, Floats]:
        """Return φ after `steps` steps from each origin, and the velocities on the way."""
        spec, d, count = self._terms, len(self._terms.scale), len(origins)
        controls = np.ascontiguousarray(
            (runs.controls - self._control_offset) / self._control_scale
        )
        past = runs.get_past_rows(origins, spec.order)
        other_count = 3 * spec.has_vertical + 2 * spec.has_wind * (1 + spec.is_quadratic)
        other_count += spec.is_quadratic * d * (d + 1) // 2
        lagged = [
            values.take(past, 0).reshape(count, -1)
            for values in (runs.velocity / spec.scale, controls)
        ]
        terms = np.hstack([np.ones((count, 1)), *lagged, np.empty((count, other_count))])
        velocity, coefficients = np.empty((count, steps, d)), self._coefficients.T.copy()
        drive = controls, np.ascontiguousarray(runs.wind / self._wind_scale)
        starts = np.array(origins, np.int64), np.ascontiguousarray(runs.attitude[origins])
        work = np.zeros(len(self._factors)), np.zeros((2, 6))
        _run_freely(spec, coefficients, self._factors, *drive, *starts, *work, terms, velocity)
        return terms, velocity


_compile = compile_kernel(
    nogil=True, error_model="numpy", fastmath={"reassoc", "contract"}, _nrt=False
)


@_compile
def _complete_terms(
    spec: _Terms, terms: Floats, start: int, attitude: Quaternion, wind: Floats
) -> None:
    """Set the terms from index `start` on, which follow from the newest velocities and the pose."""
    if spec.has_vertical:
        vertical = rotate_vector(attitude, WORLD_Z, -1.0)
        for axis in range(3):
            terms[start + axis] = (vertical[axis] - WORLD_Z[axis]) / spec.tilt_scale
        start += 3
    if spec.has_wind:
        x, y, _ = rotate_vector(attitude, (wind[0], wind[1], wind[2]), -1.0)
        terms[start], terms[start + 1] = x, y
        if spec.is_quadratic:
            terms[start + 2], terms[start + 3] = x * np.hypot(x, y), y * np.hypot(x, y)
        start += 2 + 2 * spec.is_quadratic
    for i in range(len(spec.scale) * spec.is_quadratic):
        first = min(max(terms[1 + i], -spec.limit[i]), spec.limit[i])
        for j in range(i, len(spec.scale)):
            second = min(max(terms[1 + j], -spec.limit[j]), spec.limit[j])
            terms[start] = first * (abs(second) if i == j else second)
            start += 1


@_compile
def _run_freely(
    spec: _Terms,
    coefficients: Floats,
    factors: Ints,
    controls: Floats,
    wind: Floats,
    origins: Ints,
    attitudes: Floats,
    products: Floats,
    twists: Floats,
    all_terms: Floats,
    velocity: Floats,
) -> None:
    """Advance each row of `all_terms` in place, and fill `velocity`."""
    d, m, step_count = len(spec.scale), controls.shape[1], velocity.shape[1]
    for run in range(len(origins)):
        terms, a = all_terms[run], attitudes[run]
        attitude, linear_count = (a[0], a[1], a[2], a[3]), 1 + spec.order * (d + m)
        for k in range(step_count + 1):
            _complete_terms(spec, terms, linear_count, attitude, wind[origins[run] + k])
            if k == step_count:
                break
            for f in range(len(factors)):
                products[f] = terms[factors[f, 0]] * terms[factors[f, 1]]
            regressors = products if len(factors) else terms
            for i in range(d):
                total = terms[1 + i]
                for f in range(len(regressors)):
                    total += coefficients[i, f] * regressors[f]
                velocity[run, k, i] = min(max(total, -spec.limit[i]), spec.limit[i])
                twists[0, spec.velocity_indices[i]] = terms[1 + i] * spec.scale[i]
                twists[1, spec.velocity_indices[i]] = velocity[run, k, i] * spec.scale[i]
            if spec.has_vertical or spec.has_wind:
                attitude = advance_attitude(
                    attitude, twists[0], twists[1], spec.step, spec.is_level
                )
            _push_front(terms[1 : 1 + spec.order * d], velocity[run, k])
            _push_front(terms[1 + spec.order * d : linear_count], controls[origins[run] + k + 1])
            for i in range(d):
                velocity[run, k, i] *= spec.scale[i]


@_compile
def _push_front(queue: Floats, values: Floats) -> None:
    shift = np.uint64(len(values))  # Unsigned indices spare numba its check for negative ones.
    for index in range(len(queue) - len(values) - 1, -1, -1):
        queue[np.uint64(index) + shift] = queue[np.uint64(index)]
    for index in range(len(values)):
        queue[index] = values[index]


def compute_control_offset(controls: Floats) -> Floats:
    """Compute the median of each column that never nears zero, such as a pulse width, else 0."""
    has_offset = np.abs(controls).min(axis=0) > np.ptp(controls, axis=0) / 2
    return np.where(has_offset, np.median(controls, axis=0), 0.0)
