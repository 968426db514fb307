from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.statespace.estimation import Estimate, PhysicalProblem
from compendium.vehicle.statespace.network import NetworkProblem
from compendium.vehicle.statespace.system import Structure, build_drive, build_states, run_freely
from compendium.vehicle.statespace.windows import Windows


@pytest.fixture(scope="module")
def runs(simulate_manoeuvre):
    return TrajectoryDataset.from_logs([simulate_manoeuvre(0)])


@pytest.mark.parametrize("interval", [0.01, 5.0])
@pytest.mark.parametrize("is_damped", [False, True])
def test_kinetic_energy_never_grows_at_any_step_size(runs, is_damped, interval):
    structure, rows = Structure(runs), np.array([300])
    kinds = np.array([term.kind for term in structure.terms])
    selected = np.flatnonzero(np.isin(kinds, ["coriolis", "damping"]))
    problem, count = PhysicalProblem(structure, structure.parameters, selected), len(selected)
    start = Estimate(np.random.default_rng(0).normal(size=count), np.ones(6))
    estimate = problem.solve(100 * np.eye(count), np.zeros(count), start, 0)
    estimate.values[kinds[selected] == "damping"] *= is_damped
    parameters = problem.build_parameters(estimate)._replace(interval=interval)
    states = build_states(parameters, runs, rows)
    velocity = run_freely(parameters, states, build_drive(runs), rows, (200, 6))[0]
    energy = (
        np.vstack([states[:, :6], velocity]) / parameters.velocity_scale
    ) ** 2 @ estimate.masses
    assert np.diff(energy).max() < 1e-9 * energy[0] and np.ptp(velocity, axis=0).min() > 1e-4
    assert (energy[-1] < (1 - 1e-6) * energy[0]) == is_damped


@pytest.fixture(scope="module")
def windows(runs):
    with ThreadPoolExecutor(1) as pool:
        yield Windows(runs, 12, pool, 60)


@pytest.fixture(scope="module")
def rough_fit(runs, windows):
    structure = Structure(runs)
    selected = np.flatnonzero([term.is_rigid_body for term in structure.terms])
    problem = PhysicalProblem(structure, structure.parameters, selected)
    return problem, *problem.minimize(windows, Estimate(np.zeros(len(selected)), np.ones(6)), 2)


def test_adjoint_gradient_agrees_with_finite_differences(windows, rough_fit):
    problem, estimate, simulation = rough_fit
    linear = windows.linearize(simulation)

    def compute_loss(change):
        parameters = problem.build_parameters(estimate._replace(values=estimate.values + change))
        return windows.compute_loss(windows.compute_errors(parameters), linear.scale)

    expected = [
        (compute_loss(d) - compute_loss(-d)) / 2e-6 for d in 1e-6 * np.eye(len(estimate.values))
    ]
    gradient = linear.compute_gradient(linear.errors, *problem.entries)
    assert np.linalg.norm(gradient - expected) < 0.15 * np.linalg.norm(expected)
    equations = linear.build_normal_equations(*problem.entries, windows.groups, windows.pool)
    np.testing.assert_allclose(equations.gradients.sum(axis=0), gradient, atol=1e-8)


@pytest.fixture(scope="module")
def network_fit(runs, windows, rough_fit):
    """A model with a trained network, and the predicted change of its weighted errors."""
    simulation = rough_fit[2]
    problem = NetworkProblem(simulation, Structure(runs).acceleration_scale)
    weights, change = problem.fit(windows.linearize(simulation), problem.draw_start(0))
    return problem.add_network(simulation.parameters, weights), change


def test_linearized_effect_of_network_agrees_with_simulation(windows, rough_fit, network_fit):
    (parameters, change), linear = network_fit, windows.linearize(rough_fit[2])
    expected = linear.weights * windows.compute_errors(parameters).reshape(60, -1) - linear.errors
    assert np.linalg.norm(change - expected) < 0.3 * np.linalg.norm(expected)
    assert np.linalg.norm(linear.errors + expected) < 0.8 * np.linalg.norm(linear.errors)


def test_network_fades_outside_the_training_data(runs, rough_fit, network_fit):
    models, rows = (network_fit[0], rough_fit[2].parameters), np.array([300])
    states = build_states(models[0], runs, rows)
    states[:, -1] = 0
    effects = []
    for factor in (1, 20):
        pair = [run_freely(p, states, build_drive(runs) * factor, rows, (1, 6)) for p in models]
        effects.append(np.abs(pair[0] - pair[1]).max())
    assert effects[1] < 1e-3 * effects[0]
