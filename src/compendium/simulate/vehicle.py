"""An underwater vehicle in six degrees of freedom, after Fossen:

    η̇ = J(η)ν,    Mν̇ + C(ν)ν + D(ν)ν + g(η) = τ = Bu.

M and D are diagonal, C follows from M, and the world's z axis points down. Thrust is held between
samples. There is no current, free surface or thruster lag.
"""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import pandas as pd
import pydantic
from pydantic import Field, NonNegativeFloat, PositiveFloat

from compendium.arrays import Floats
from compendium.constants import GRAVITY
from compendium.errors import InputError
from compendium.jit import compile_kernel
from compendium.logs import Log
from compendium.resources import DATA
from compendium.rotations import convert_quaternion_to_euler
from compendium.validation import check_number, convert_array
from compendium.vehicle.kinematics import (
    STATE,
    STATE_UNITS,
    compute_cross_product,
    multiply_quaternions,
    rotate_vector,
)

FORCES = {"X": "N", "Y": "N", "Z": "N", "K": "N m", "M": "N m", "N": "N m"}
"""The components of τ, which are a simulated log's inputs."""
AT_REST = np.array([0.0] * 12 + [1.0])
"""Six velocities, the position and the attitude's quaternion."""
_MAX_STEP_S = 0.01

Triple = tuple[float, float, float]
PerAxis = Annotated[list[NonNegativeFloat], Field(min_length=6, max_length=6)]


class _ValidatedModel(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Thruster(_ValidatedModel):
    position: Triple
    tilt_deg: float

    @property
    def direction(self) -> Floats:
        tilt = np.radians(self.tilt_deg)
        return np.array([np.cos(tilt), 0, -np.sin(tilt)])


class Vehicle(_ValidatedModel):
    """A four-thruster underwater vehicle with Fossen's (2011) equations of motion.

    Attributes
    ----------
    mass : float
        In kg.
    inertia : tuple of 3 floats
        About the body axes, in kg m².
    added_mass, linear_damping, quadratic_damping : list of 6 floats
        For surge, sway, heave, roll, pitch and yaw, in SI units.
    volume : float
        In m³.
    centre_of_buoyancy : tuple of 3 floats
        From the centre of gravity, in body axes, in m.
    water_density : float
        In kg/m³.
    thrusters : list of 4 Thruster
        Each has a `position` in m and a `tilt_deg` upwards from the x axis.

    Examples
    --------
    >>> log = Vehicle.read().simulate(constant_thrust(np.arange(100) / 10), step=0.1)
    >>> log.table.shape
    (100, 18)
    """

    mass: PositiveFloat
    inertia: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    added_mass: PerAxis
    linear_damping: PerAxis
    quadratic_damping: PerAxis
    volume: PositiveFloat
    centre_of_buoyancy: Triple
    water_density: PositiveFloat
    thrusters: Annotated[list[Thruster], Field(min_length=4, max_length=4)]

    @classmethod
    def read(cls, path: str | Path | None = None) -> Self:
        """Read the TOML file at `path`, by default the stand-in in `data/vehicle.toml`."""
        file = Path(path or DATA / "vehicle.toml")
        try:
            return cls(**tomllib.loads(file.read_text(encoding="utf-8")))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            field = ".".join(map(str, first["loc"]))
            raise InputError(f"vehicle file {file}: {field}: {first['msg']}") from None
        except (OSError, ValueError) as error:
            raise InputError(f"vehicle file {file} cannot be read: {error}") from None

    @property
    def masses(self) -> Floats:
        """The diagonal of M."""
        return np.add([self.mass] * 3 + list(self.inertia), self.added_mass)

    @property
    def buoyancy(self) -> float:
        return self.water_density * self.volume * GRAVITY

    @property
    def allocation(self) -> Floats:
        """B, which turns four thrusts into three forces and three moments."""
        columns = [[*t.direction, *np.cross(t.position, t.direction)] for t in self.thrusters]
        # Rounded, so that a moment that the layout cancels is exactly zero.
        return np.round(np.transpose(columns), 12)

    def integrate_motion(self, forces: Floats, step: float, start: Floats = AT_REST) -> Floats:
        """Integrate from `start`: one row like `AT_REST` for each row of `forces` (τ)."""
        coefficients = np.array([self.masses, self.linear_damping, self.quadratic_damping])
        statics = np.array([*self.centre_of_buoyancy, self.buoyancy, self.mass * GRAVITY])
        substeps = int(np.ceil(step / _MAX_STEP_S - 1e-9))
        forces, start = np.array(forces, float, order="C"), np.array(start, float)
        states = _integrate_motion(start, forces, coefficients, statics, step / substeps, substeps)
        if not np.isfinite(states).all():
            raise InputError("the simulation diverged: the vehicle is too light for its damping")
        return states

    def list_coefficients(self) -> pd.DataFrame:
        """List the true `term`, `equation` and `value` of `VehicleDynamics.coefficients_`."""
        names, masses, rows = STATE[:6], self.masses, []
        for i, (name, force) in enumerate(zip(names, FORCES, strict=True)):
            forces = {name: -self.linear_damping[i], f"{name}|{name}|": -self.quadratic_damping[i]}
            j, k = (i + 1) % 3, (i + 2) % 3
            if i < 3:
                products = {(j, 3 + k): masses[j], (k, 3 + j): -masses[k]}
                forces[f"g{'xyz'[i]}"] = self.mass * GRAVITY - self.buoyancy
            else:
                products = {(j + n, k + n): masses[j + n] - masses[k + n] for n in (0, 3)}
                forces[f"g{'xyz'[j]}"] = self.buoyancy * self.centre_of_buoyancy[k]
                forces[f"g{'xyz'[k]}"] = -self.buoyancy * self.centre_of_buoyancy[j]
            forces |= {f"{names[min(p)]}*{names[max(p)]}": value for p, value in products.items()}
            rows += [
                (term, name, value / masses[i]) for term, value in (forces | {force: 1}).items()
            ]
        return pd.DataFrame(rows, columns=["term", "equation", "value"])

    def simulate(self, thrusts: Floats, step: float, name: str = "simulated") -> Log:
        """Simulate a run from rest.

        Parameters
        ----------
        thrusts : array_like of shape (n, 4)
            In N. Row k acts from sample k to sample k + 1.
        step : float
            The sample interval in seconds, below 100.
        name : str
            The log's name.

        Returns
        -------
        Log
            The twelve states and the six components of τ, in SI units.
        """
        thrusts, step = convert_array("thrusts", thrusts, (2,)), check_number("step", step, 0, 100)
        if thrusts.shape[1] != len(self.thrusters):
            raise InputError(f"thrusts must have shape (n, 4); got {thrusts.shape}")
        # Adding the products in turn, unlike BLAS, lets equal and opposite thrusts cancel exactly.
        forces = np.round((thrusts[:, None, :] * self.allocation).sum(axis=2), 10)
        states = self.integrate_motion(forces, step)
        table = pd.DataFrame(
            np.hstack([states[:, :9], convert_quaternion_to_euler(states[:, 9:]), forces]),
            pd.Index(np.arange(len(forces)) * step, name="t"),
            [*STATE, *FORCES],
        )
        units = STATE_UNITS | FORCES
        return Log(name, table, 1 / step, units, "simulated", tuple(FORCES), kind="vehicle")


def constant_thrust(times: Floats) -> Floats:
    """Return the paper's first thrust law in N, of shape (n, 4), at n `times` in s."""
    return np.tile([15.0, -20.0, 20.0, -15.0], (len(times), 1))


def varying_thrust(times: Floats) -> Floats:
    """Return the paper's second thrust law in N, of shape (n, 4), at n `times` in s.

    It is a ramp that changes sign after 75 s.
    """
    return np.outer(np.where(times <= 75 + 1e-9, times, -times), [0.2, -0.3, 0.3, -0.2])


def multisine_thrust(times: Floats, seed: int) -> Floats:
    """Return an identification manoeuvre: surge, heave, roll and yaw each follow a sum of sines.

    The frequencies run from 0.01 to 0.5 Hz. Surge and yaw reach at least the forces of the
    paper's cases, and roll is gentle enough not to capsize the stand-in.

    Parameters
    ----------
    times : ndarray of shape (n,)
        In seconds.
    seed : int
        Of the frequencies and phases.

    Returns
    -------
    ndarray of shape (n, 4)
        Thrusts in N.
    """
    patterns = np.array([[1, -1, 1, -1], [1, 1, 1, 1], [1, -1, -1, 1], [1, 1, -1, -1]])
    peaks = np.array([40.0, 3.0, 1.0, 10.0])
    random = np.random.default_rng(seed)
    frequencies = np.geomspace(0.01, 0.5, 12) * random.uniform(0.85, 1.15, (4, 12))
    phases = 2 * np.pi * (times[:, None, None] * frequencies + random.random(frequencies.shape))
    waves = np.sin(phases).sum(axis=2)
    return (peaks * waves / np.abs(waves).max(axis=0)) @ patterns


def add_noise(log: Log, fraction: float, seed: int | list[int]) -> Log:
    """Return a copy of a simulated log with white noise on each state.

    Parameters
    ----------
    log : Log
    fraction : float
        The noise's standard deviation over each velocity's. For the pose it is relative to the
        RMS displacement in 1 s, because the pose's variance grows with the length of the run.
    seed : int or list of int
    """
    table = log.table.copy()
    velocity = table[list(STATE[:6])].to_numpy()
    sizes = np.concatenate([velocity.std(axis=0), np.sqrt(np.mean(velocity**2, axis=0))])
    table[list(STATE)] += (
        fraction * sizes * np.random.default_rng(seed).normal(size=(len(table), 12))
    )
    return replace(log, table=table)


@compile_kernel(error_model="numpy")
def _compute_derivatives(
    state: Floats, force: Floats, coefficients: Floats, statics: Floats, rates: Floats
) -> None:
    m, linear, quadratic = coefficients[0], coefficients[1], coefficients[2]
    v, omega, attitude = state[:3], state[3:6], state[9:]
    momentum = (m[0] * v[0], m[1] * v[1], m[2] * v[2])
    spin = (m[3] * omega[0], m[4] * omega[1], m[5] * omega[2])
    coriolis, munk, gyroscopic = (
        compute_cross_product(omega, momentum),
        compute_cross_product(v, momentum),
        compute_cross_product(omega, spin),
    )
    down, buoyancy, weight = rotate_vector(attitude, (0.0, 0.0, 1.0), -1.0), statics[3], statics[4]
    righting, travel = compute_cross_product(statics, down), rotate_vector(attitude, v, 1.0)
    for i in range(3):
        rates[i] = (weight - buoyancy) * down[i] - coriolis[i]
        rates[3 + i] = -buoyancy * righting[i] - munk[i] - gyroscopic[i]
        rates[6 + i] = travel[i]
    for i in range(6):
        damping = (linear[i] + quadratic[i] * abs(state[i])) * state[i]
        rates[i] = (rates[i] + force[i] - damping) / m[i]
    turning = multiply_quaternions(attitude, omega, 0.0)
    for i in range(4):
        rates[9 + i] = turning[i] / 2


@compile_kernel(error_model="numpy")
def _integrate_motion(
    state: Floats, forces: Floats, coefficients: Floats, statics: Floats, h: float, substeps: int
) -> Floats:
    """Integrate by the classical Runge-Kutta method."""
    states, slopes, stage_state = np.empty((len(forces), 13)), np.zeros((5, 13)), np.empty(13)
    for row in range(len(forces)):
        for i in range(13):
            states[row, i] = state[i]
        for _ in range(substeps):
            for stage, offset in enumerate((0.0, h / 2, h / 2, h)):
                for i in range(13):
                    stage_state[i] = state[i] + offset * slopes[stage, i]
                _compute_derivatives(
                    stage_state, forces[row], coefficients, statics, slopes[stage + 1]
                )
            for i in range(13):
                state[i] += (
                    h / 6 * (slopes[1, i] + 2 * (slopes[2, i] + slopes[3, i]) + slopes[4, i])
                )
        norm = np.sqrt(state[9] ** 2 + state[10] ** 2 + state[11] ** 2 + state[12] ** 2)
        for i in range(9, 13):
            state[i] /= norm
    return states
