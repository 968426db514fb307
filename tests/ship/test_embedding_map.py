import pytest

from compendium import Backtest, EchoStateNetwork, Voyage
from compendium.ship.embedding_map import map_embedding_errors


def test_map_matches_the_backtest_and_skips_embeddings_that_are_too_long():
    test = Backtest(Voyage(rate_hz=1).simulate(600), "roll", [2, 5])
    network = test.run("paper", EchoStateNetwork(4, 2, 20), channels=["pitch"])
    errors = map_embedding_errors(test, ["roll", "pitch"], [network], [1, 4], [2, 200], 5)
    errors = errors.set_index(["dimension", "delay"])
    assert errors.index.tolist() == [(1, 2), (1, 200), (4, 2)]
    assert errors.loc[(4, 2), "test_nrmse"] == pytest.approx(test.compute_nrmse("paper")[1])
    assert errors.loc[(4, 2), "validation_nrmse"] == pytest.approx(network.validation_nrmse_[1])
