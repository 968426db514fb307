from collections import Counter

from compendium.bearings.mlp import SwarmNetwork
from compendium.bearings.tuning import search_grid


def test_search_finds_a_minimum_that_needs_two_joint_changes():
    calls = []

    def compute_error(network):
        calls.append(network)
        errors = {("linear", 1): 2, ("logistic", 3): 1}
        return errors.get((network.output, network.weight_limit), 3) + 0.1 / network.hidden

    grid = {"hidden": (6, 12), "output": ("linear", "logistic"), "weight_limit": (1, 3)}
    result = search_grid(SwarmNetwork(), grid, compute_error)
    assert result.best == SwarmNetwork(hidden=12, output="logistic", weight_limit=3)
    assert Counter(calls) == Counter(list(result.errors))


def test_search_stays_inside_the_grid():
    assert search_grid(SwarmNetwork(), {"hidden": (20,)}, lambda n: n.hidden).best.hidden == 20
