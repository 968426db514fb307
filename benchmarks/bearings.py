"""The bearings study's heavy parts."""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from benchmarks.comparison import Comparison, compare_within
from compendium.bearings.geometry import compute_direction
from compendium.bearings.mle import solve_maximum_likelihood
from compendium.bearings.mlp import SwarmNetwork, scale_rows
from compendium.optimize.pso import Swarm
from compendium.simulate.bearings import simulate_bearings
from compendium.studies.bearings import Settings


def simulate_scenario(seconds, run_count):
    encounter = Settings.from_parameters(duration=seconds).build_encounter()
    return simulate_bearings(encounter, 0.5, run_count, seed=7)


def compare_network(seconds):
    """The paper's swarm: 30 particles, 1000 iterations. The peer's swarm takes the same path."""
    model = SwarmNetwork()
    samples = scale_rows(model.build_samples(simulate_scenario(seconds, 1).select_runs(0)))
    inputs, targets = samples[:-1], samples[-1]

    def compute_error(weights):
        units = weights[:-1].reshape(model.hidden, -1)
        hidden = expit(units[:, :-2] @ inputs + units[:, [-2]])
        return np.mean((units[:, -1] @ hidden + weights[-1] - targets) ** 2)

    def run_peer():
        limits = np.full(model.hidden * (len(inputs) + 2) + 1, model.weight_limit)
        swarm = Swarm(-limits, limits, model.particles, model.coefficients, seed=0)
        for _ in range(1000):
            swarm.advance(np.array([compute_error(weights) for weights in swarm.positions]))
        return swarm.best_cost

    def run_ours():
        return model.train(inputs, targets, 1000, seed=0)[1][-1]

    return Comparison(run_ours, run_peer, compare_within(1e-6, "training error", relative=True))


def compare_likelihood(seconds):
    """1000 runs. The peer gets an analytic Jacobian, and starts 10 km along the last bearing."""
    bearings = simulate_scenario(seconds, 1000)
    time_offsets = (bearings.t - bearings.t[-1])[:, None]

    def compute_residuals(state, measured):
        east, north = (state[:2] + time_offsets * state[2:] - bearings.own).T
        return (np.arctan2(east, north) - measured + np.pi) % (2 * np.pi) - np.pi

    def compute_jacobian(state, _):
        offset = state[:2] + time_offsets * state[2:] - bearings.own
        across = offset[:, ::-1] * [1, -1] / np.sum(offset**2, axis=1, keepdims=True)
        return np.hstack([across, time_offsets * across])

    def solve_run(row):
        start = [*(bearings.own[-1] + 1e4 * compute_direction(row[-1])), 0, 0]
        return least_squares(
            compute_residuals, start, compute_jacobian, method="lm", args=(np.radians(row),)
        ).x

    return Comparison(
        lambda: solve_maximum_likelihood(bearings).range_m,
        lambda: np.hypot(
            *(np.array([solve_run(row)[:2] for row in bearings.by_run]) - bearings.own[-1]).T
        ),
        compare_within(1e-3, "ranges", relative=True),
    )
