import numpy as np
import pytest
from scipy.integrate import solve_ivp, trapezoid
from scipy.spatial.transform import Rotation

from compendium import InputError
from compendium.constants import GRAVITY
from compendium.resources import DATA
from compendium.simulate.vehicle import (
    AT_REST,
    Vehicle,
    add_noise,
    constant_thrust,
    multisine_thrust,
    varying_thrust,
)
from compendium.vehicle.kinematics import STATE


@pytest.fixture(scope="module")
def vehicle():
    return Vehicle.read()


def build_skew_matrix(a):
    return np.array([[0, -a[2], a[1]], [a[2], 0, -a[0]], [-a[1], a[0], 0]])


def compute_textbook_derivatives(_, state, vehicle, force):
    """Fossen's equations with explicit matrices and Euler angles, sharing no code with actual."""
    nu, (roll, pitch, _) = state[:6], state[9:]
    mass = np.diag(vehicle.masses)
    a, b = build_skew_matrix(mass[:3, :3] @ nu[:3]), build_skew_matrix(mass[3:, 3:] @ nu[3:])
    coriolis = np.block([[np.zeros((3, 3)), -a], [-a, -b]])
    damping = np.diag(vehicle.linear_damping + np.abs(nu) * vehicle.quadratic_damping)
    rotation = Rotation.from_euler("ZYX", state[9:][::-1]).as_matrix()
    weight = rotation.T @ [0, 0, vehicle.mass * GRAVITY]
    lift = rotation.T @ [0, 0, -vehicle.buoyancy]
    restoring = np.r_[weight + lift, np.cross(vehicle.centre_of_buoyancy, lift)]
    sin, cos, tan, sec = np.sin(roll), np.cos(roll), np.tan(pitch), 1 / np.cos(pitch)
    angles = np.array([[1, sin * tan, cos * tan], [0, cos, -sin], [0, sin * sec, cos * sec]])
    acceleration = np.linalg.solve(mass, force + restoring - (coriolis + damping) @ nu)
    return np.r_[acceleration, rotation @ nu[:3], angles @ nu[3:]]


def compute_energy(vehicle, states):
    centre = states[:, 6:9] + Rotation.from_quat(states[:, 9:]).apply(vehicle.centre_of_buoyancy)
    potential = vehicle.buoyancy * centre[:, 2] - vehicle.mass * GRAVITY * states[:, 8]
    return states[:, :6] ** 2 @ vehicle.masses / 2 + potential


def test_the_simulator_agrees_with_solve_ivp_on_the_textbook_equations(vehicle):
    times = np.arange(81) / 10
    actual = vehicle.simulate(constant_thrust(times), 0.1).table[list(STATE)]
    force = vehicle.allocation @ [15, -20, 20, -15]
    reference = solve_ivp(
        compute_textbook_derivatives,
        (0, 8),
        np.zeros(12),
        t_eval=times,
        args=(vehicle, force),
        rtol=1e-9,
        atol=1e-10,
    )
    # Fourth-order steps of 0.01 s, against time constants near 0.1 s.
    np.testing.assert_allclose(actual, reference.y.T, atol=1e-5)


def test_energy_changes_by_the_work_of_thrust_less_that_of_damping(vehicle):
    force = np.array([30, 10, -20, 0.5, 1, -2])
    states = vehicle.integrate_motion(np.tile(force, (5001, 1)), 0.001)
    nu = states[:, :6]
    drag = (vehicle.linear_damping + np.abs(nu) * vehicle.quadratic_damping) * nu
    work = trapezoid(((force - drag) * nu).sum(axis=1), dx=0.001)
    assert np.diff(compute_energy(vehicle, states)[[0, -1]])[0] == pytest.approx(work, rel=1e-4)


def test_energy_is_conserved_without_damping(vehicle):
    ideal = vehicle.model_copy(update={"linear_damping": [0] * 6, "quadratic_damping": [0] * 6})
    states = ideal.integrate_motion(
        np.zeros((100, 6)), 0.1, AT_REST + np.r_[0.2, 0, 0, 0, 5, [0] * 8]
    )
    assert Rotation.from_quat(states[:, 9:]).apply([0, 0, 1])[:, 2].min() < -0.9
    np.testing.assert_allclose(
        compute_energy(ideal, states), compute_energy(ideal, states)[0], rtol=1e-4
    )


def test_terminal_speed_balances_thrust_and_drag(vehicle):
    neutral = vehicle.model_copy(update={"volume": vehicle.mass / vehicle.water_density})
    speed = neutral.integrate_motion(np.tile([40.0, 0, 0, 0, 0, 0], (50, 1)), 0.1)[-1, 0]
    assert speed == pytest.approx(max(np.roots([141, 13.7, -40])), rel=1e-6)


def test_thrust_laws_match_paper():
    np.testing.assert_allclose(
        varying_thrust(np.array([10, 75, 100])),
        [[2, -3, 3, -2], [15, -22.5, 22.5, -15], [-20, 30, -30, 20]],
    )
    times = np.arange(1501) / 10
    assert np.linalg.matrix_rank(varying_thrust(times)) == 1
    assert np.linalg.matrix_rank(multisine_thrust(times, 0)) == 4


def test_noise_has_stated_std_and_inputs_are_unchanged(vehicle):
    log = vehicle.simulate(multisine_thrust(np.arange(601) / 10, 0), 0.1)
    added = add_noise(log, 0.1, 0).table - log.table
    assert added["r"].std() == pytest.approx(0.1 * log.table["r"].std(), rel=0.1)
    assert not added[list(log.inputs)].any(axis=None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("mass = 13.5", "mass = -1", "mass"),
        ("volume =", "volum =", "volum"),
        ("= 13.5", "=", "read"),
    ],
)
def test_invalid_vehicle_file_is_rejected(tmp_path, old, new, message):
    path = tmp_path / "mine.toml"
    path.write_text((DATA / "vehicle.toml").read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(InputError, match=message):
        Vehicle.read(path)
