"""The random, untrained part of an echo state network."""

from dataclasses import dataclass
from functools import lru_cache
from threading import Lock

import numpy as np

from compendium.activation import tanh
from compendium.arrays import Floats, Ints
from compendium.jit import compile_kernel

_lock = Lock()


@dataclass(frozen=True)
class Reservoir:
    """x(t) = (1 − leak) x(t − 1) + leak tanh(W_in u(t) + W x(t − 1)).

    W is stored by wrapped diagonals, so that a sparse product reads memory sequentially.

    Attributes
    ----------
    input_weights : ndarray of shape (input_count, node_count)
        The transpose of W_in.
    offsets : ndarray of shape (link_count,)
    weights : ndarray of shape (link_count, node_count)
        W[i, (i + offsets[k]) mod node_count] = weights[k, i]. The product is memory-bound, so
        they are stored as float32. The arithmetic is in float64.
    leak : float
    """

    input_weights: Floats
    offsets: Ints
    weights: Floats
    leak: float

    @property
    def matrix(self) -> Floats:
        """W as a dense matrix."""
        return _build_dense_matrix(self.offsets, self.weights)

    def compute_features(self, inputs: Floats, state: Floats) -> Floats:
        """Append x(t) to each row of `inputs`, which ends with u(t). `state` advances in place."""
        return self.advance_state(self.append_drive(inputs), state)

    def append_drive(self, inputs: Floats) -> Floats:
        """Append W_in u(t) to each row. This step needs no state, so threads can run ahead."""
        input_count, node_count = self.input_weights.shape
        rows = np.empty((len(inputs), inputs.shape[1] + node_count))
        rows[:, :-node_count] = inputs
        np.matmul(inputs[:, -input_count:], self.input_weights, out=rows[:, -node_count:])
        return rows

    def advance_state(self, rows: Floats, state: Floats) -> Floats:
        """Replace W_in u(t) by x(t) in `rows`, and return them. `state` advances in place."""
        _advance_state(rows, self.offsets, self.weights, self.leak, state)
        return rows


def generate_reservoir(
    input_count: int,
    node_count: int,
    spectral_radius: float,
    connectivity: float,
    input_scaling: float,
    leak: float,
    seed: int,
) -> Reservoir:
    """Generate a reservoir with random weights and random diagonals.

    Parameters
    ----------
    input_count, node_count : int
    spectral_radius : float
        The largest modulus of W's eigenvalues.
    connectivity : float
        The fraction of W that is not zero.
    input_scaling : float
        The standard deviation of W_in u for independent inputs of unit variance.
    leak : float
    seed : int
    """
    link_count = max(1, round(connectivity * node_count))
    with _lock:  # Otherwise threads would each compute the same eigenvalues.
        offsets, weights = _generate_unit_radius_weights(node_count, link_count, seed)
    input_weights = np.random.default_rng([seed, 1]).uniform(-1, 1, (input_count, node_count))
    input_weights *= input_scaling * np.sqrt(3 / input_count)
    return Reservoir(input_weights, offsets, (spectral_radius * weights).astype(np.float32), leak)


@lru_cache(maxsize=16)
def _generate_unit_radius_weights(
    node_count: int, link_count: int, seed: int
) -> tuple[Ints, Floats]:
    generator = np.random.default_rng([seed, 0])
    offsets = generator.choice(node_count, link_count, replace=False)
    weights = generator.normal(size=(link_count, node_count))
    return offsets, weights / np.abs(np.linalg.eigvals(_build_dense_matrix(offsets, weights))).max()


def _build_dense_matrix(offsets: Ints, weights: Floats) -> Floats:
    nodes = np.arange(weights.shape[1])
    matrix = np.zeros((len(nodes), len(nodes)))
    matrix[nodes, (nodes + offsets[:, None]) % len(nodes)] = weights
    return matrix


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def _advance_state(
    rows: Floats, offsets: Ints, weights: Floats, leak: float, state: Floats
) -> None:
    node_count = len(state)
    tiled = np.empty(2 * node_count)  # Two copies of the state avoid the modulo in the index.
    for t in range(len(rows)):
        total, second_copy = rows[t, -node_count:], tiled[node_count:]
        for i in range(node_count):
            tiled[i] = second_copy[i] = state[i]
        # Unrolled by five diagonals: the loop is memory-bound, and this saves most of its writes.
        for k in range(0, len(offsets) - 4, 5):
            a, b, c = tiled[offsets[k] :], tiled[offsets[k + 1] :], tiled[offsets[k + 2] :]
            d, e, w = tiled[offsets[k + 3] :], tiled[offsets[k + 4] :], weights[k : k + 5]
            for i in range(node_count):
                first_three = w[0, i] * a[i] + w[1, i] * b[i] + w[2, i] * c[i]
                total[i] += first_three + w[3, i] * d[i] + w[4, i] * e[i]
        for k in range(len(offsets) - len(offsets) % 5, len(offsets)):
            source, weight = tiled[offsets[k] :], weights[k]
            for i in range(node_count):
                total[i] += weight[i] * source[i]
        for i in range(node_count):
            state[i] += leak * (tanh(total[i]) - state[i])
        for i in range(node_count):
            total[i] = state[i]
