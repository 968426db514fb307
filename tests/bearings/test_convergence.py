import numpy as np
import pytest

from compendium.bearings.convergence import Convergence, FittingTask, estimate_step_count
from compendium.bearings.mlp import SwarmNetwork


def test_ratio_counts_steps_or_evaluations():
    swarm = [Convergence(np.ones(steps), True, 30) for steps in (5, 20)]
    descent = [Convergence(np.ones(30), True, 3)] * 2
    assert estimate_step_count(swarm).value == pytest.approx(10)
    assert estimate_step_count(swarm, descent).value == pytest.approx(1 / 3)
    assert estimate_step_count(swarm, descent, True).value == pytest.approx(10 / 3)


def test_failures_are_ranked_by_final_error():
    task = FittingTask(lambda x: x, goal=1e-9, max_steps=20)
    narrow, wide = (task.compute_step_count(SwarmNetwork(weight_limit=w), [0]) for w in (0.1, 2))
    assert narrow > wide > 20
