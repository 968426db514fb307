import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint

from compendium import ReadOptions, VehicleDynamics, read_log
from compendium.simulate.vehicle import Vehicle, multisine_thrust


@pytest.fixture(scope="session")
def vehicle():
    return Vehicle.read()


@pytest.fixture(scope="session")
def simulate_manoeuvre(vehicle):
    """A simulated identification run of the stand-in."""

    def simulate_run(seed, seconds=60):
        return vehicle.simulate(multisine_thrust(np.arange(10 * seconds + 1) / 10, seed), 0.1)

    return simulate_run


@pytest.fixture(scope="session")
def build_cart_table():
    """A table from u(k + 1) = 0.9 u(k) + 0.05 thrust(k − 1), as a known answer."""

    def build_table(seed, sample_count=400, rate=10):
        thrust = np.repeat(np.random.default_rng(seed).normal(size=sample_count // 4), 4)
        u = np.zeros(sample_count)
        for k in range(1, sample_count - 1):
            u[k + 1] = 0.9 * u[k] + 0.05 * thrust[k - 1]
        return pd.DataFrame({"t": np.arange(sample_count) / rate, "u": u, "thrust": thrust})

    return build_table


@pytest.fixture(scope="session")
def read_table():
    def read_vehicle_log(table, *inputs):
        return read_log(table, "vehicle", ReadOptions(units="rad", inputs=inputs))

    return read_vehicle_log


@pytest.fixture(scope="session")
def simulate_ship():
    """A ship whose rudder works in the flow, integrated by SciPy as an independent reference."""

    def compute_rates(state, _, rudder, propeller):
        u, v, r, _, _, yaw = state
        return [
            0.1 * (propeller**2 - u * abs(u)) + 1.5 * v * r,
            -0.3 * abs(u) * v - 0.4 * u * r + 0.03 * u * abs(u) * rudder,
            -0.5 * abs(u) * r - r * abs(r) - 0.05 * u * v - 0.1 * u * abs(u) * rudder,
            u * np.cos(yaw) - v * np.sin(yaw),
            u * np.sin(yaw) + v * np.cos(yaw),
            r,
        ]

    def simulate_run(rudder, propeller):
        inputs, states = np.column_stack(np.broadcast_arrays(rudder, propeller)), [np.eye(6)[0]]
        for row in inputs[:-1]:
            states.append(odeint(compute_rates, states[-1], [0, 0.25], tuple(row))[-1])
        names = ["u", "v", "r", "x", "y", "yaw", "rudder", "propeller"]
        table = pd.DataFrame(np.hstack([states, inputs]), columns=names)
        return table.assign(t=0.25 * table.index)

    return simulate_run


@pytest.fixture(scope="session")
def ship_model(simulate_ship, read_table):
    random = np.random.default_rng(0)
    rudder, propeller = random.uniform(-0.6, 0.6, 40), random.uniform(0.8, 1.2, 20)
    table = simulate_ship(rudder.repeat(40), propeller.repeat(80))
    return VehicleDynamics().fit(read_table(table, "rudder", "propeller"))
