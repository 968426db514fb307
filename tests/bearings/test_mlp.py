import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

from compendium import InputError
from compendium.bearings.mlp import (
    BackPropagationNetwork,
    SwarmNetwork,
    build_schedule,
    scale_rows,
    unscale_outputs,
)
from compendium.bearings.mlp_kernels import compute_gradient
from compendium.bearings.mlp_swarm import allocate_workspace, approximate_rmse, compute_tolerance
from compendium.optimize.pso import BOUNDARY_RULES, CONSTRICTION, Coefficients, Swarm

GENERATOR = np.random.default_rng(0)
INPUTS = GENERATOR.uniform(-1, 1, (3, 300))
TARGETS = np.sin(INPUTS[0] + INPUTS[1])
WEIGHTS = GENERATOR.uniform(-3, 3, 31)


def compute_expected_output(weights, output="linear", inputs=INPUTS):
    units = weights[:-1].reshape(-1, len(inputs) + 2)
    z = units[:, -1] @ expit(units[:, :-2] @ inputs + units[:, -2:-1]) + weights[-1]
    return z if output == "linear" else 2 * expit(z) - 1


def compute_expected_error(weights, output="linear", inputs=INPUTS, targets=TARGETS):
    return np.mean((compute_expected_output(weights, output, inputs) - targets) ** 2)


@pytest.mark.parametrize("output", ["linear", "logistic"])
def test_output_and_gradient_match_the_equations(output):
    network = SwarmNetwork(output=output)
    np.testing.assert_allclose(
        network.predict(WEIGHTS, INPUTS), compute_expected_output(WEIGHTS, output), atol=1e-9
    )
    error, gradient = compute_gradient(WEIGHTS, INPUTS, TARGETS, network.is_logistic)
    assert error == pytest.approx(compute_expected_error(WEIGHTS, output))
    expected = approx_fprime(WEIGHTS, lambda weights: compute_expected_error(weights, output))
    np.testing.assert_allclose(gradient, expected, atol=1e-5)


@pytest.mark.parametrize(
    "network",
    [
        *(SwarmNetwork(boundary=boundary, particles=12) for boundary in BOUNDARY_RULES),
        # It converges, so that the errors differ by less than the single-precision tolerance.
        SwarmNetwork(coefficients=Coefficients(0.4, 1, 1), particles=12, output="logistic"),
    ],
)
def test_compiled_swarm_takes_the_path_of_pyswarms_as_samples_arrive(network):
    samples, counts = np.vstack([INPUTS, TARGETS]), np.repeat([20, 63, 64, 65, 300], 20)
    training = network.train_on_schedule(build_schedule(samples, counts), seed=3)
    limits = np.ones(31)
    swarm = Swarm(-limits, limits, 12, network.coefficients, seed=3, boundary=network.boundary)
    for step, count in enumerate(counts):
        scaled = scale_rows(samples[:, :count])
        arguments = network.output, scaled[:-1], scaled[-1]
        if step:
            costs = [compute_expected_error(row, *arguments) for row in swarm.personal_bests]
            swarm.personal_best_costs = np.array(costs)
        swarm.advance(np.array([compute_expected_error(w, *arguments) for w in swarm.positions]))
        np.testing.assert_allclose(training.weights[step], swarm.best, atol=1e-6)
        assert training.errors[step] == pytest.approx(swarm.best_cost)
        expected = compute_expected_output(swarm.best, *arguments[:2])[-1]
        assert training.newest_outputs[step] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("output", ["linear", "logistic"])
@pytest.mark.parametrize("limit", [0.1, 1, 5, 100])
@pytest.mark.parametrize(("hidden", "input_count"), [(1, 1), (3, 2), (6, 3), (5, 5)])
def test_approximate_rmse_is_within_its_tolerance_or_beyond_the_cutoff(
    output, limit, hidden, input_count
):
    rng, weight_count = np.random.default_rng(1), hidden * (input_count + 2) + 1
    samples = rng.uniform(-1, 1, (input_count + 1, 300))
    batches = samples.reshape(-1, 5, 60).swapaxes(0, 1).astype("f4", order="C")
    work = allocate_workspace(weight_count, input_count, 60)
    tolerance = compute_tolerance(hidden, input_count, limit, 1)
    for weights in rng.uniform(-limit, limit, (30, weight_count)):
        expected = np.sqrt(compute_expected_error(weights, output, samples[:-1], samples[-1]))
        whole, partial = (
            approximate_rmse(weights, batches, 300, output == "logistic", cutoff, work)
            for cutoff in (1e30, expected / 3)
        )
        assert abs(whole - expected) < tolerance
        assert expected / 3 < partial < 0.9 * expected


def test_descent_scores_new_samples_afresh():
    samples = np.vstack([INPUTS, TARGETS + 3 * (np.arange(300) >= 100)])
    schedule = build_schedule(samples, np.repeat([100, 300], 20))
    weights, errors, _ = BackPropagationNetwork().train_on_schedule(schedule, seed=0)
    scaled = scale_rows(samples)
    expected = compute_expected_error(weights[20], "linear", scaled[:-1], scaled[-1])
    assert errors[19] < errors[20] == pytest.approx(expected)


@pytest.mark.parametrize(
    "network",
    [
        SwarmNetwork(coefficients=CONSTRICTION, weight_limit=3),
        BackPropagationNetwork(weight_limit=3),
    ],
)
def test_training_stops_at_goal_and_refinement_continues(network):
    weights, errors = network.train(INPUTS, TARGETS, 1000, seed=1, goal=0.02)
    assert errors[-1] < 0.02 <= errors[-2]
    assert np.all(np.diff(errors) <= 0)
    assert compute_expected_error(network.refine_weights(weights[-1], INPUTS, TARGETS)) < 0.001


def test_scaling_is_invertible_and_accepts_constant_row():
    np.testing.assert_allclose(
        scale_rows(np.array([[2.0, 4, 3], [7, 7, 7]])), [[-1, 1, 0], [0, 0, 0]]
    )
    np.testing.assert_allclose(unscale_outputs(scale_rows(TARGETS), TARGETS), TARGETS)


@pytest.mark.parametrize(
    "fields",
    [
        {"particles": 10**9},
        {"hidden": 0},
        {"output": "relu"},
        {"inputs": "range"},
        {"boundary": ""},
    ],
)
def test_invalid_field_is_named(fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        SwarmNetwork(**fields)


def test_mismatched_shapes_are_rejected():
    with pytest.raises(InputError, match="to match targets"):
        SwarmNetwork().train(INPUTS.T, TARGETS, 5, seed=0)
    with pytest.raises(InputError, match="weights must have length 19"):
        SwarmNetwork().predict(WEIGHTS, INPUTS[:1])
