"""The network's compiled forward and backward passes, and its training by gradient descent.

`mlp` gives the equations and the layout of `weights` and `inputs`.
"""

from typing import NamedTuple

import numpy as np

from compendium.activation import tanh
from compendium.arrays import Floats
from compendium.jit import compile_kernel

_compile = compile_kernel(nogil=True, fastmath=True, error_model="numpy")


class Schedule(NamedTuple):
    """The samples on which each step trains."""

    samples: Floats
    """A row for each input, then the targets."""
    counts: np.ndarray
    """Shape (step_count,), never decreasing: a step uses the first so many samples."""
    centres: Floats
    half_ranges: Floats
    """Both of the shape of `samples`. Column n − 1 scales the first n samples."""


class Training(NamedTuple):
    """The state after each step, in scaled units."""

    weights: Floats
    errors: Floats
    newest_outputs: Floats
    """The network's output for the step's last sample."""


@_compile
def scale_samples(schedule: Schedule, count: int, out: Floats) -> None:
    """Write the first `count` samples, scaled, to `out`."""
    for row in range(len(out)):
        centre, half_range = schedule.centres[row, count - 1], schedule.half_ranges[row, count - 1]
        for k in range(count):
            out[row, k] = (schedule.samples[row, k] - centre) / half_range


@_compile
def record_step(
    training: Training, step: int, weights: Floats, scaled: Floats, count: int, is_logistic: bool
) -> None:
    """Store `weights`, and their output for the last of `count` samples in `scaled`."""
    for index in range(len(weights)):
        training.weights[step, index] = weights[index]
    out = training.newest_outputs[step : step + 1]
    propagate_forward(weights, scaled[:-1], is_logistic, count - 1, np.empty(1), out)


@_compile
def _activate_unit(unit: Floats, inputs: Floats, start: int, out: Floats) -> None:
    """One hidden unit's output for the samples from `start` on."""
    bias = unit[len(inputs)]
    for k in range(len(out)):
        out[k] = bias
    for row in range(len(inputs)):
        weight, values = unit[row], inputs[row, start:]
        for k in range(len(out)):
            out[k] += weight * values[k]
    for k in range(len(out)):
        out[k] = 0.5 + 0.5 * tanh(0.5 * out[k])


@_compile
def propagate_forward(
    weights: Floats, inputs: Floats, is_logistic: bool, start: int, hidden: Floats, out: Floats
) -> None:
    """Fill `out` with the outputs for the samples from `start` on. `hidden` is overwritten."""
    width, bias = len(inputs) + 2, weights[-1]
    for k in range(len(out)):
        out[k] = bias
    for first in range(0, len(weights) - 1, width):
        _activate_unit(weights[first:], inputs, start, hidden)
        output_weight = weights[first + width - 1]
        for k in range(len(out)):
            out[k] += output_weight * hidden[k]
    if is_logistic:
        for k in range(len(out)):
            out[k] = tanh(0.5 * out[k])


@_compile
def compute_gradient(
    weights: Floats, inputs: Floats, targets: Floats, is_logistic: bool
) -> tuple[float, Floats]:
    """Compute the error, and its gradient by back-propagation."""
    count, width = len(targets), len(inputs) + 2
    hidden, deltas, gradient = np.empty(count), np.empty(count), np.zeros(len(weights))
    propagate_forward(weights, inputs, is_logistic, 0, hidden, deltas)
    error = 0.0
    for k in range(count):
        hidden[k] = (1 - deltas[k] ** 2) / 2 if is_logistic else 1.0  # The output's derivative.
    for k in range(count):
        error += (deltas[k] - targets[k]) ** 2 / count
        deltas[k] = 2 * (deltas[k] - targets[k]) / count
    for k in range(count):
        deltas[k] *= hidden[k]
    gradient[-1] = deltas.sum()
    for first in range(0, len(weights) - 1, width):
        _activate_unit(weights[first:], inputs, 0, hidden)
        output_weight, total = weights[first + width - 1], 0.0
        for k in range(count):
            total += deltas[k] * hidden[k]
            hidden[k] *= (1 - hidden[k]) * output_weight * deltas[k]
        gradient[first + width - 1], gradient[first + width - 2] = total, hidden.sum()
        for row in range(len(inputs)):
            total = 0.0
            for k in range(count):
                total += hidden[k] * inputs[row, k]
            gradient[first + row] = total
    return error, gradient


@_compile
def train_by_descent(
    schedule: Schedule,
    is_logistic: bool,
    goal: float,
    training: Training,
    weights: Floats,
    rate: float,
    rate_growth: float,
) -> int:
    """Fill `training` until its error is below `goal`, and return the number of steps."""
    scaled: Floats = np.empty(schedule.samples.shape)
    gradient: Floats = np.empty(len(weights))
    count, error = 0, 0.0
    for step in range(len(schedule.counts)):
        if schedule.counts[step] > count:
            count = schedule.counts[step]
            scale_samples(schedule, count, scaled)
            error, gradient = compute_gradient(
                weights, scaled[:-1], scaled[-1, :count], is_logistic
            )
        candidate = np.empty(len(weights))
        for index in range(len(weights)):
            candidate[index] = weights[index] - rate * gradient[index]
        result = compute_gradient(candidate, scaled[:-1], scaled[-1, :count], is_logistic)
        if result[0] < error:
            weights, rate = candidate, rate * rate_growth
            error, gradient = result
        else:
            rate /= 2
        training.errors[step] = error
        record_step(training, step, weights, scaled, count, is_logistic)
        if error < goal:
            return step + 1
    return len(schedule.counts)
