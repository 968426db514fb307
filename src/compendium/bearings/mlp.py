"""A three-layer network with logistic hidden units, trained by a swarm or by gradient descent.

    z = b + Σⱼ vⱼ f(cⱼ + wⱼ · x),    f(z) = 1 / (1 + e^{−z})

The output is z, or 2 f(z) − 1 for a logistic output unit. The weights are one vector: (wⱼ, cⱼ, vⱼ)
for each hidden unit, then b. `inputs` has a row for each input and a column for each sample. The
training error is the mean squared error.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import minimize

from compendium.arrays import Floats
from compendium.bearings.geometry import Bearings
from compendium.bearings.mlp_kernels import (
    Schedule,
    Training,
    compute_gradient,
    propagate_forward,
    train_by_descent,
)
from compendium.bearings.mlp_swarm import compute_tolerance, train_by_swarm
from compendium.errors import InputError
from compendium.optimize.pso import (
    BOUNDARY_RULES,
    MAX_GENERATIONS,
    MAX_PARTICLES,
    Coefficients,
)
from compendium.validation import check_integer, check_number, convert_array

MAX_HIDDEN = 100
LAG_COUNT = 4
_MIN_HALF_RANGE = 1e-6


def _stack_lagged_bearings(bearings: Bearings) -> list[Floats]:
    padded = np.pad(bearings.unwrapped, (LAG_COUNT, 0), "edge")
    return [padded[start : start + len(bearings.t)] for start in range(LAG_COUNT)]


class InputSet(NamedTuple):
    """The names of a network's inputs, and the function that builds them from one run."""

    names: list[str]
    build_rows: Callable[[Bearings], list[Floats]]


INPUT_SETS = {
    "time": InputSet(["time"], lambda run: [run.t]),
    "time and position": InputSet(
        ["time", "own east", "own north"], lambda run: [run.t, *run.own.T]
    ),
    "time and past bearings": InputSet(
        ["time", *(f"bearing k − {lag}" for lag in range(LAG_COUNT, 0, -1))],
        lambda run: [run.t, *_stack_lagged_bearings(run)],
    ),
}


def scale_rows(values: Floats) -> Floats:
    """Map each row of `values` onto [−1, 1]. A constant row becomes zero."""
    low, high = values.min(axis=-1, keepdims=True), values.max(axis=-1, keepdims=True)
    return np.ascontiguousarray(
        (values - (high + low) / 2) / np.maximum((high - low) / 2, _MIN_HALF_RANGE)
    )


def unscale_outputs(outputs: Floats, targets: Floats) -> Floats:
    """Undo `scale_rows(targets)` on a network's `outputs`."""
    low, high = targets.min(), targets.max()
    return (high + low) / 2 + outputs * (high - low) / 2


def build_schedule(samples: Floats, counts: np.ndarray) -> Schedule:
    """Schedule steps on the first `counts` of `samples`, each scaled as by `scale_rows`."""
    # Scaling by the whole log's extremes would leak later samples.
    low, high = np.minimum.accumulate(samples, axis=1), np.maximum.accumulate(samples, axis=1)
    half_ranges = np.maximum((high - low) / 2, _MIN_HALF_RANGE)
    return Schedule(np.ascontiguousarray(samples), counts, (high + low) / 2, half_ranges)


@dataclass(frozen=True, kw_only=True)
class Network(ABC):
    """A network's architecture. A subclass adds the training method.

    Parameters
    ----------
    inputs : {"time", "time and position", "time and past bearings"}
        What the bearing is learnt from. The position is the observer's, and the past bearings
        are the four measured before each sample.
    hidden : int
        The number of logistic hidden units.
    output : {"linear", "logistic"}
        The output unit's activation.
    weight_limit : float
        Initial weights are uniform within ± this.
    """

    inputs: str = "time and position"
    hidden: int = 6
    output: Literal["linear", "logistic"] = "linear"
    weight_limit: float = 1.0

    def __post_init__(self) -> None:
        _check_choice("inputs", self.inputs, tuple(INPUT_SETS))
        _check_choice("output", self.output, ("linear", "logistic"))
        check_integer("hidden", self.hidden, 1, MAX_HIDDEN)
        check_number("weight_limit", self.weight_limit, 0)

    @property
    def is_logistic(self) -> bool:
        return self.output == "logistic"

    @property
    @abstractmethod
    def evaluations_per_step(self) -> int:
        """The cost of one training step, in forward passes."""

    @abstractmethod
    def _run_steps(self, schedule: Schedule, seed: int, goal: float, training: Training) -> int:
        """Fill `training` from initial weights drawn from `seed`, and return the step count."""

    def build_samples(self, bearings: Bearings) -> Floats:
        """Stack one run's inputs and then its bearing in rows, unscaled."""
        return np.array([*INPUT_SETS[self.inputs].build_rows(bearings), bearings.unwrapped])

    def train(
        self, inputs: Floats, targets: Floats, max_steps: int, seed: int, goal: float = 0.0
    ) -> tuple[Floats, Floats]:
        """Train on fixed samples.

        Parameters
        ----------
        inputs : ndarray of shape (input_count, sample_count)
        targets : ndarray of shape (sample_count,)
            Both scaled to [−1, 1].
        max_steps, seed : int
        goal : float
            Training stops once the mean squared error is below this.

        Returns
        -------
        weights : ndarray of shape (step_count, weight_count)
        errors : ndarray of shape (step_count,)
            The weights and the training error after each step.
        """
        check_integer("max_steps", max_steps, 1, MAX_GENERATIONS)
        samples, counts = (
            np.vstack(_convert_samples(inputs, targets)),
            np.full(max_steps, len(targets)),
        )
        schedule = Schedule(samples, counts, np.zeros_like(samples), np.ones_like(samples))
        return self.train_on_schedule(schedule, seed, goal)[:2]

    def train_on_schedule(self, schedule: Schedule, seed: int, goal: float = 0.0) -> Training:
        """Train on samples that grow between steps, with `seed` and `goal` as in `train`."""
        shape = len(schedule.counts), self._count_weights(len(schedule.samples) - 1)
        training = Training(np.empty(shape), *np.empty((2, shape[0])))
        step_count = self._run_steps(schedule, seed, float(goal), training)
        return Training(*(values[:step_count] for values in training))

    def predict(self, weights: Floats, inputs: Floats) -> Floats:
        """Compute the output under `weights` for each column of `inputs`, in scaled units."""
        if len(weights) != (expected := self._count_weights(len(inputs))):
            raise InputError(
                f"weights must have length {expected} for {len(inputs)} inputs; got {len(weights)}"
            )
        hidden, outputs = np.empty((2, inputs.shape[1]))
        inputs = np.ascontiguousarray(inputs)
        propagate_forward(weights, inputs, self.is_logistic, 0, hidden, outputs)
        return outputs

    def refine_weights(self, weights: Floats, inputs: Floats, targets: Floats) -> Floats:
        """Take up to 200 unbounded L-BFGS steps from `weights`, on samples as in `train`."""
        options = {"maxiter": 200, "ftol": 1e-12, "gtol": 1e-9}
        samples = (*_convert_samples(inputs, targets), self.is_logistic)
        return minimize(compute_gradient, weights, samples, "L-BFGS-B", jac=True, options=options).x

    def _count_weights(self, input_count: int) -> int:
        return self.hidden * (input_count + 2) + 1


@dataclass(frozen=True, kw_only=True)
class SwarmNetwork(Network):
    """The PSO-BP network of Cheng and Zhou: each particle is a whole set of weights.

    Parameters
    ----------
    inputs, hidden, output
        As in `Network`.
    weight_limit : float
        Every weight stays within ± this. The velocity limit is the whole range.
    coefficients : Coefficients
        The inertia, c₁ and c₂. By default, the paper's.
    particles : int
    boundary : {"intermediate", "nearest", "reflective"}
        As in `Swarm`.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 41)
    >>> weights, errors = SwarmNetwork().train(x[None], x / 2, max_steps=100, seed=0, goal=0.01)
    >>> bool(errors[-1] < 0.01)
    True
    """

    coefficients: Coefficients = Coefficients(0.8, 2, 2)  # noqa: RUF009
    particles: int = 30
    boundary: str = "intermediate"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("particles", self.particles, 1, MAX_PARTICLES)
        _check_choice("boundary", self.boundary, BOUNDARY_RULES)

    @property
    def evaluations_per_step(self) -> int:
        return self.particles

    def _run_steps(self, schedule: Schedule, seed: int, goal: float, training: Training) -> int:
        rng, limit = np.random.default_rng(seed), float(self.weight_limit)
        shape = self.particles, training.weights.shape[1]
        positions = rng.uniform(-limit, limit, shape)
        state = np.array([positions, rng.uniform(-2 * limit, 2 * limit, shape) / 2, positions])
        max_value = np.abs((schedule.samples - schedule.centres) / schedule.half_ranges).max()
        tolerance = compute_tolerance(
            self.hidden, len(schedule.samples) - 1, limit, max(max_value, 1)
        )
        rules = np.array(self.coefficients, float), limit, BOUNDARY_RULES.index(self.boundary)
        return train_by_swarm(
            schedule, self.is_logistic, goal, training, state, *rules, tolerance, rng
        )


@dataclass(frozen=True, kw_only=True)
class BackPropagationNetwork(Network):
    """The paper's rival, trained by its equation 4: w ← w − a ∇E.

    Parameters
    ----------
    inputs, hidden, output
        As in `Network`.
    weight_limit, output_limit : float
        The initial weights of the hidden and of the output layer are uniform within ± these.
    learning_rate : float
        The initial a.
    rate_growth : float
        The factor on a after a step that lowers the error. Any other step is rejected and halves a.
    """

    output_limit: float = 0.5
    learning_rate: float = 0.5
    rate_growth: float = 1.2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("output_limit", self.output_limit, 0)
        check_number("learning_rate", self.learning_rate, 0)
        check_number("rate_growth", self.rate_growth, 1, 10, inclusive=True)

    @property
    def evaluations_per_step(self) -> int:
        return 3  # A forward pass, and a backward pass that costs about two.

    def _run_steps(self, schedule: Schedule, seed: int, goal: float, training: Training) -> int:
        width = len(schedule.samples) + 1
        limits = np.full(training.weights.shape[1], self.weight_limit, float)
        limits[width - 1 :: width] = limits[-1] = self.output_limit
        weights = np.random.default_rng(seed).uniform(-limits, limits)
        rates = float(self.learning_rate), float(self.rate_growth)
        return train_by_descent(schedule, self.is_logistic, goal, training, weights, *rates)


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {choices}; got {value!r}")


def _convert_samples(inputs: Floats, targets: Floats) -> tuple[Floats, Floats]:
    inputs, targets = convert_array("inputs", inputs, (2,)), convert_array("targets", targets, (1,))
    if inputs.shape[1] != len(targets):
        raise InputError(
            f"inputs must have shape (input_count, {len(targets)}) to match targets; "
            f"got {inputs.shape}"
        )
    return np.ascontiguousarray(inputs), np.ascontiguousarray(targets)
