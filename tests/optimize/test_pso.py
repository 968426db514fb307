import subprocess
import sys

import numpy as np
import pytest

from compendium.optimize.pso import Coefficients, Swarm


def compute_cost(positions):
    return np.sum((positions - [1, -2]) ** 2, axis=1)


def test_minimises_a_quadratic():
    swarm = Swarm([-5, -5], [5, 5], 20, seed=0)
    for _ in range(100):
        swarm.advance(compute_cost(swarm.positions))
    np.testing.assert_allclose(swarm.best, [1, -2], atol=1e-3)


def test_respects_bounds_and_max_velocity_from_the_first_step():
    swarm = Swarm([0, 0], [3, 3], 200, Coefficients(0.8, 2, 2), max_velocity=0.5, seed=0)
    for _ in range(20):
        before = swarm.positions.copy()
        swarm.advance(compute_cost(swarm.positions))
        assert swarm.positions.min() >= 0 and swarm.positions.max() <= 3
        assert np.abs(swarm.positions - before).max() <= 0.5 + 1e-12


def test_refuses_one_cost_for_the_whole_swarm():
    with pytest.raises(ValueError, match="one cost per particle"):
        Swarm([0], [1], 5).advance(np.float64(1))


def test_has_no_side_effects_on_logging_generator_environment_or_files(tmp_path):
    script = """
import logging, os, numpy as np
logging.basicConfig()
handlers = list(logging.root.handlers)
np.random.seed(1); expected = np.random.rand(); np.random.seed(1)
from compendium.optimize.pso import Swarm
Swarm([0], [1], 3, seed=0).advance(np.zeros(3))
assert np.random.rand() == expected and logging.root.handlers == handlers
assert "LOG_CFG" not in os.environ
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())
