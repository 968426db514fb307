import numpy as np
import pytest
from reservoirpy.nodes import Reservoir as ReferenceReservoir
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from compendium import EchoStateNetwork, InputError, Voyage
from compendium.ship.esn import Tuning
from compendium.ship.reservoir import generate_reservoir
from compendium.simulate.chaos import simulate_henon

VOYAGE = Voyage(rate_hz=1, noise=0.05)
SERIES = VOYAGE.simulate(700).table.to_numpy().copy()


def test_reservoir_states_agree_with_reservoirpy():
    reservoir = generate_reservoir(3, 60, 0.9, 0.1, 0.8, 0.3, seed=0)
    assert np.abs(np.linalg.eigvals(reservoir.matrix)).max() == pytest.approx(0.9)
    assert np.mean(reservoir.matrix != 0) == pytest.approx(0.1)
    reference = ReferenceReservoir(
        W=reservoir.matrix, Win=reservoir.input_weights.T, lr=0.3, bias=0.0
    )
    state = np.zeros(60)
    states = np.vstack(
        [reservoir.compute_features(block, state) for block in np.split(SERIES, [13, 400])]
    )[:, 3:]
    np.testing.assert_allclose(states, reference.run(SERIES), atol=1e-9)


def test_readout_matches_scikit_learn_ridge():
    series = VOYAGE.simulate(2500).table.to_numpy()  # Longer than one block of states.
    model = EchoStateNetwork(4, 2, 30, tuning=Tuning(), ridge=1e-3).fit(series, np.array([3]))
    inputs = model.build_inputs((series - model.mean_) / model.scale_, np.arange(2500))
    features, rows = (
        model.reservoir_.compute_features(inputs, np.zeros(30)),
        np.arange(6 + 50, 2497),
    )
    reference = make_pipeline(StandardScaler(), Ridge(1e-3 * len(rows)))
    expected = reference.fit(features[rows], series[rows + 3, 0]).predict(features[rows])
    np.testing.assert_allclose(model.predict(series, rows)[:, 0], expected, atol=1e-7)
    resumed = model.predict(series, np.array([2499]))
    assert resumed[0, 0] == pytest.approx(reference.predict(features[-1:])[0])


@pytest.mark.parametrize("constant", [0.0, 0.1])
def test_constant_channel_is_ignored_even_if_it_moves_later(constant):
    training = np.column_stack([SERIES[:500, 0], np.full(500, constant)])
    model = EchoStateNetwork(4, 2, 30).fit(training, [2])
    origins = np.arange(500, 690)
    forecasts = model.predict(SERIES[:, :2], origins)[:, 0]
    assert np.std(forecasts - SERIES[origins + 2, 0]) < 0.3 * SERIES[:, 0].std()
    still = np.column_stack([SERIES[:, 0], np.full(700, constant)])
    np.testing.assert_allclose(model.predict(still, origins)[:, 0], forecasts)


@pytest.mark.parametrize("washout", [10, 200])
def test_shared_sums_equal_those_of_a_separate_pass(washout):
    model, tuning = EchoStateNetwork(4, 2, 30), Tuning(washout=washout)
    scaled, steps = model._prepare_training(SERIES, [1, 5])
    partial = model._sum_moments(Tuning(), scaled[:500], steps)
    shared, separate = (model._sum_moments(tuning, scaled, steps, s) for s in (partial, None))
    np.testing.assert_allclose(shared.moments, separate.moments, atol=1e-9)
    np.testing.assert_allclose(shared.state, separate.state)


def test_forecasts_do_not_depend_on_the_thread_count(monkeypatch):
    series, forecasts = VOYAGE.simulate(3500).table.to_numpy(), []
    for thread_count in "13":
        monkeypatch.setenv("OMP_NUM_THREADS", thread_count)
        forecasts.append(EchoStateNetwork(4, 2, 30).fit(series, [2]).predict(series, [5, 3499]))
    np.testing.assert_array_equal(*forecasts)


def test_replicas_share_the_first_seed_tuning_and_are_unfitted():
    network = EchoStateNetwork(4, 2, 20)
    copies = network.replicate_tuned(SERIES, [2], seeds=[7, 8])
    expected = EchoStateNetwork(4, 2, 20, random_state=7).fit(SERIES, [2]).tuning_
    assert [(c.random_state, c.tuning) for c in copies] == [(7, expected), (8, expected)]
    assert not any(hasattr(model, "mean_") for model in [network, *copies])


def test_constant_target_is_rejected():
    with pytest.raises(InputError, match="constant"):
        EchoStateNetwork(2, 1, 10).fit(np.full(100, 3.0), [1, 4])


@pytest.mark.parametrize(("seed", "sample_count"), [(0, 126), (1, 162), (1, 174), (1, 198)])
def test_error_stays_bounded_with_about_as_many_rows_as_nodes(seed, sample_count):
    series = Voyage(rate_hz=1).simulate(700, seed).table.to_numpy()[400 - sample_count :, :2]
    model = EchoStateNetwork(3, 2, 100, random_state=seed).fit(series[:sample_count], [5])
    origins = np.arange(sample_count, len(series) - 5)
    errors = model.predict(series, origins)[:, 0] - series[origins + 5, 0]
    assert np.sqrt(np.mean(errors**2)) < series[:, 0].std()


def test_search_keeps_a_nonlinear_reservoir_for_a_nonlinear_map():
    x = simulate_henon(1500)
    model = EchoStateNetwork(2, 1, 60).fit(x[:1000], [1])
    origins = np.arange(1000, 1499)
    assert np.std(model.predict(x, origins)[:, 0] - x[origins + 1]) < 0.1 * x.std()
    assert model.validation_nrmse_[0] < 0.1


def test_grid_edges_are_reported_except_the_maximum_leak():
    def find_edges(**settings):
        return (
            EchoStateNetwork(2, 1, 10, tuning=Tuning(**settings)).fit(SERIES, 1).find_grid_edges()
        )

    assert find_edges(leak=1.0) == []
    assert find_edges(input_scaling=1e-4, leak=0.03) == ["input_scaling", "leak"]


def test_estimator_conventions():
    model, table = EchoStateNetwork(3, 2, 20), VOYAGE.simulate(300).table
    with pytest.raises(NotFittedError):
        model.predict(table, [250])
    expected = clone(model).fit(table.to_numpy(), [1, 3]).predict(table.to_numpy(), [100, 250])
    np.testing.assert_allclose(model.fit(table, [1, 3]).predict(table, [250, 100]), expected[::-1])
    assert model.fit(table["roll"], 2).predict(table["roll"], 250).shape == (1, 1)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"nodes": 10**9}, "nodes"),
        ({"dimension": 10**9}, "dimension"),
        ({"dimension": 0}, "dimension"),
        ({"delay": 1.5}, "delay"),
        ({"delay": 100}, "too short"),
        ({"ridge": -1}, "ridge"),
        ({"spectral_radius": np.nan}, "spectral_radius"),
        ({"random_state": -1}, "random_state"),
        ({"tuning": {"leak": 1}}, "tuning"),
        ({"tuning": Tuning(leak=2)}, "leak"),
    ],
)
def test_invalid_parameters_are_rejected(parameters, message):
    with pytest.raises(InputError, match=message):
        EchoStateNetwork(**parameters).fit(SERIES, [1])
