"""Global-best particle swarm optimisation, moved by pyswarms' backend.

    v ← w v + c₁ r₁ (personal best − x) + c₂ r₂ (swarm's best − x),    x ← x + v

pyswarms' own optimisers draw from NumPy's global generator, write `report.log` and replace the
root logger's handlers. Going through this module avoids all three.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from compendium.arrays import Floats
from compendium.validation import check_integer

MAX_PARTICLES, MAX_GENERATIONS = 10_000, 100_000
BOUNDARY_RULES = ("intermediate", "nearest", "reflective")
_pyswarms_lock = threading.Lock()
_global_random: Any = np.random  # NumPy's type stubs omit the two functions used here.


@contextmanager
def _disable_pyswarms_logging() -> Iterator[None]:
    """Point `LOG_CFG` at a configuration that changes nothing."""
    previous = os.environ.get("LOG_CFG")
    os.environ["LOG_CFG"] = str(Path(__file__).with_name("pyswarms_logging.yaml"))
    try:
        yield
    finally:
        if previous is None:
            del os.environ["LOG_CFG"]
        else:
            os.environ["LOG_CFG"] = previous


with _disable_pyswarms_logging():
    from pyswarms import backend


class Coefficients(NamedTuple):
    """The coefficients of the velocity update.

    Attributes
    ----------
    inertia, cognitive, social : float
        w, c₁ and c₂.
    """

    inertia: float
    cognitive: float
    social: float


CONSTRICTION = Coefficients(0.7298, 1.49618, 1.49618)
"""Clerc and Kennedy's constriction factor for c₁ + c₂ = 4.1, written as an inertia."""


class Swarm:
    """A bounded swarm. Evaluate `positions`, pass the costs to `advance`, and repeat.

    Parameters
    ----------
    low, high : array_like of shape (dimension_count,)
        The bounds.
    particles : int
    coefficients : Coefficients
    max_velocity : float, optional
        The largest step in each dimension. By default, `high - low`.
    seed : int, optional
    boundary : {"intermediate", "nearest", "reflective"}
        A particle that would cross a bound stops half way to it, stops on it, or is reflected.

    Examples
    --------
    >>> swarm = Swarm([-5], [5], particles=10, seed=0)
    >>> for _ in range(50):
    ...     swarm.advance((swarm.positions[:, 0] - 2) ** 2)
    >>> swarm.best.round(2)
    array([2.])
    """

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        particles: int,
        coefficients: Coefficients = CONSTRICTION,
        max_velocity: float | None = None,
        seed: int | None = None,
        boundary: str = "intermediate",
    ) -> None:
        check_integer("particles", particles, 1, MAX_PARTICLES)
        low, high = self._bounds = np.asarray(low, float), np.asarray(high, float)
        limit = high - low if max_velocity is None else np.full(len(low), max_velocity)
        self._clamp = (-limit, limit)
        self._random = np.random.default_rng(seed)
        shape = (particles, len(low))
        self._state = backend.Swarm(
            position=self._random.uniform(low, high, shape),
            velocity=self._random.uniform(-limit, limit, shape) / 2,
            options=dict(zip(("w", "c1", "c2"), coefficients, strict=True)),
            pbest_cost=np.full(particles, np.inf),
        )
        with _pyswarms_lock, _disable_pyswarms_logging():
            self._boundary_handler = backend.BoundaryHandler(boundary)
            self._velocity_handler = backend.VelocityHandler("unmodified")
        # The handler only stores the positions on its first call, without applying the bounds.
        self._boundary_handler(self._state.position, self._bounds)

    @property
    def positions(self) -> Floats:
        return self._state.position

    @property
    def personal_bests(self) -> Floats:
        return self._state.pbest_pos

    @property
    def personal_best_costs(self) -> Floats:
        """Each particle's lowest cost. Assign new values whenever the objective changes."""
        return self._state.pbest_cost

    @personal_best_costs.setter
    def personal_best_costs(self, costs: Floats) -> None:
        self._state.pbest_cost = costs

    @property
    def best(self) -> Floats:
        return self.personal_bests[np.argmin(self.personal_best_costs)]

    @property
    def best_cost(self) -> float:
        return float(self.personal_best_costs.min())

    def advance(self, costs: Floats) -> None:
        """Record the cost of each position, then move every particle once."""
        state = self._state
        if np.shape(costs) != state.pbest_cost.shape:
            raise ValueError("the swarm needs one cost per particle")
        state.current_cost = costs
        state.pbest_pos, state.pbest_cost = backend.compute_pbest(state)
        state.best_pos = self.best
        with self._use_own_generator():
            state.velocity = backend.compute_velocity(state, self._clamp, self._velocity_handler)
        state.position = backend.compute_position(state, self._bounds, self._boundary_handler)

    def resample_positions(self) -> None:
        """Draw new positions uniformly. Called after each `advance`, this is random search."""
        self._state.position = self._random.uniform(*self._bounds, self.positions.shape)

    @contextmanager
    def _use_own_generator(self) -> Iterator[None]:
        with _pyswarms_lock:
            previous = _global_random.get_bit_generator()
            _global_random.set_bit_generator(self._random.bit_generator)
            try:
                yield
            finally:
                _global_random.set_bit_generator(previous)
