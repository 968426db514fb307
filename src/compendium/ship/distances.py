"""Compiled loops over all pairs of delay vectors. Distances are squared, and in float32."""

import numpy as np

from compendium.arrays import Floats, Ints
from compendium.jit import compile_kernel

_SAMPLE_STRIDE, _COUNT_BLOCK, _SEARCH_BLOCK = 7, 4096, 64


@compile_kernel(nogil=True)
def add_squared_differences(coordinates: Floats, first_partners: Ints, totals: Floats) -> Floats:
    """Add `coordinates` (added, vectors) to the pairs' distances, and return a sample of those.

    `totals` holds, row after row, each vector's distances to those from its first partner on.
    """
    count = len(first_partners)
    sample = np.empty(len(totals) // _SAMPLE_STRIDE + count, np.float32)
    start = sample_size = 0
    for row, first in enumerate(first_partners):
        row_totals = totals[start : start + count - first]
        for index in range(len(coordinates)):
            _add_squares(coordinates[index, first:], coordinates[index, row], row_totals)
        for index in range(-(row * count + first) % _SAMPLE_STRIDE, count - first, _SAMPLE_STRIDE):
            sample[sample_size] = row_totals[index]
            sample_size += 1
        start += count - first
    return sample[:sample_size]


@compile_kernel(nogil=True)
def count_within(distances: Floats, radii: Floats) -> Ints:
    """Count the `distances` that are at most each of `radii`."""
    counts = np.zeros(len(radii), np.int64)
    for start in range(0, len(distances), _COUNT_BLOCK):
        for index, radius in enumerate(radii):
            counts[index] += _count_at_most(distances[start : start + _COUNT_BLOCK], radius)
    return counts


@compile_kernel(nogil=True)
def find_nearest(coordinates: Floats, starts: Ints, stops: Ints, count: int) -> Ints:
    """Find each vector's `count` nearest, except from its `starts` to its `stops`.

    `coordinates` has shape (dimension, vectors). Of equally near vectors, the earlier comes first.
    """
    size = coordinates.shape[1]
    rows = np.zeros((size, count), np.int64)
    distances, nearest = np.empty(size + 1, np.float32), np.empty(count, np.float32)
    for row in range(size):
        distances[:] = 0
        for index in range(len(coordinates)):
            _add_squares(coordinates[index], coordinates[index, row], distances)
        distances[starts[row] : stops[row]] = distances[size] = np.inf
        # The successors of the previous row's neighbours give a bound that skips most blocks.
        bound = np.float32(0 if row else np.inf)
        for rank in range(count if row else 0):
            bound = max(bound, distances[rows[row - 1, rank] + 1])
        nearest[:] = np.inf
        for start in range(0, size, _SEARCH_BLOCK):
            block = distances[start : start + _SEARCH_BLOCK]
            for other in range(len(block) if _count_at_most(block, bound) else 0):
                if block[other] <= bound and block[other] < nearest[-1]:
                    rank = count - 1
                    while rank and nearest[rank - 1] > block[other]:
                        nearest[rank], rows[row, rank] = nearest[rank - 1], rows[row, rank - 1]
                        rank -= 1
                    nearest[rank], rows[row, rank] = block[other], start + other
    return rows


@compile_kernel(nogil=True, error_model="numpy")
def compute_divergence(vectors: Floats, neighbours: Ints, step_count: int) -> Floats:
    """Compute the mean log distance of each row from its neighbour, 0, 1, … steps later.

    As in `nolds.lyap_r`, distances of zero are left out.
    """
    means = np.empty(step_count)
    for step in range(step_count):
        total, count = 0.0, 0
        for row, other in enumerate(neighbours):
            squared = 0.0
            for index in range(vectors.shape[1]):
                squared += (vectors[row + step, index] - vectors[other + step, index]) ** 2
            if squared:
                total, count = total + np.log(squared) / 2, count + 1
        means[step] = total / count
    return means


@compile_kernel(inline="always")
def _add_squares(values: Floats, centre: float, totals: Floats) -> None:
    for index in range(len(values)):
        difference = values[index] - centre
        totals[index] += difference * difference


@compile_kernel(inline="always")
def _count_at_most(values: Floats, bound: np.float32) -> int:
    count = np.int32(0)
    for index in range(len(values)):
        count = np.int32(count + (values[index] <= bound))
    return count  # type: ignore[return-value]
