"""How many steps a network needs to reach a training error: the paper's 10 against 30."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from compendium.arrays import Floats, subsample_evenly
from compendium.bearings.geometry import Bearings
from compendium.bearings.mlp import Network, scale_rows
from compendium.evaluation.intervals import Estimate, bootstrap_statistic

STANDARD_CURVES: dict[str, Callable[[Floats], Floats]] = {
    "sin πx": lambda x: np.sin(np.pi * x),
    "x²": np.square,
    "exp(−4x²)": lambda x: np.exp(-4 * x**2),
}
_SAMPLE_COUNT = 41


class Convergence(NamedTuple):
    """One training: its error after each step, whether it reached the goal, and a step's cost."""

    errors: Floats
    has_converged: bool
    evaluations_per_step: int


@dataclass(frozen=True)
class FittingTask:
    """A curve that a network must fit at 41 evenly spaced samples.

    Parameters
    ----------
    curve : Bearings or callable
        One run of noise-free bearings, or a function on [−1, 1].
    goal : float
        The mean squared error to reach, on data scaled to [−1, 1].
    max_steps : int
        A training that does not converge counts as this many steps.
    """

    curve: Bearings | Callable[[Floats], Floats]
    goal: float
    max_steps: int

    def train_network(self, network: Network, seeds: Sequence[int]) -> list[Convergence]:
        """Train `network` once from each of `seeds`."""
        if isinstance(self.curve, Bearings):
            indices = subsample_evenly(np.arange(len(self.curve.t)), _SAMPLE_COUNT)
            samples = scale_rows(network.build_samples(self.curve)[:, indices])
        else:
            x = np.linspace(-1, 1, _SAMPLE_COUNT)
            samples = np.array([x, scale_rows(self.curve(x))])
        curves = (
            network.train(samples[:-1], samples[-1], self.max_steps, seed, self.goal)[1]
            for seed in seeds
        )
        return [Convergence(e, e[-1] < self.goal, network.evaluations_per_step) for e in curves]

    def compute_step_count(self, network: Network, seeds: Sequence[int]) -> float:
        """Compute the geometric mean of the steps that `network` needs, over `seeds`.

        A training that does not converge is multiplied by its final error over the goal, so that a
        search can rank two failures.
        """
        trainings = self.train_network(network, seeds)
        steps = [len(t.errors) * max(t.errors[-1] / self.goal, 1) for t in trainings]
        return float(np.exp(np.mean(np.log(steps))))


def estimate_step_count(
    trainings: Sequence[Convergence],
    reference: Sequence[Convergence] | None = None,
    count_evaluations: bool = False,
) -> Estimate:
    """Estimate the geometric mean of the number of steps, or of its ratio to a reference.

    Parameters
    ----------
    trainings : sequence of Convergence
    reference : sequence of Convergence, optional
        Paired with `trainings`.
    count_evaluations : bool
        Count forward passes in place of steps.
    """

    def compute_logs(items: Sequence[Convergence]) -> Floats:
        costs = [item.evaluations_per_step if count_evaluations else 1 for item in items]
        return np.log([len(item.errors) * cost for item, cost in zip(items, costs, strict=True)])

    logs = compute_logs(trainings) - (compute_logs(reference) if reference else 0)
    return bootstrap_statistic(np.exp, logs)
