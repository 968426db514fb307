"""A chain of generalised Laguerre filters, which holds the past of every channel.

An ordinary autoregression holds the past in a chain of unit delays. Here stage k is the all-pass
filter (z⁻¹ − aₖ) / (1 − aₖ z⁻¹), in lattice form with bₖ = √(1 − aₖ²):

    sₖ(t) = aₖ sₖ(t − 1) + bₖ uₖ(t),    uₖ₊₁(t) = bₖ sₖ(t − 1) − aₖ uₖ(t),    u₀ = x.

A pole aₖ of 0 is a unit delay. The poles rise along the chain, so the first stages resolve the
newest samples and the last ones span several periods. The states sₖ are the regressors.
"""

import numpy as np

from compendium.arrays import Bools, Floats
from compendium.jit import compile_kernel

POLYNOMIAL_COUNT = 5
_TIME_CONSTANT_RANGE = (0.01, 0.4)
"""Of the first and the last pole, in periods of the motion."""
_MAX_STAGES, _MAX_STATES = 28, 200
"""Many channels get fewer stages each, which bounds the time of a refit."""
_LOWPASS_TIME_CONSTANTS = np.array([4.0, 1 / 16])
"""Of the target's recent mean, and of the lag that its rate is measured against, in periods."""
_MAX_UNKNOWNS = 32
"""The most recent missing values that later samples can still correct."""


class FilterChain:
    """Computes the regressors of a standardised series, and imputes its missing values.

    A row of regressors is [1, states by stage and then channel, polynomial terms, recent mean].

    Parameters
    ----------
    period : float
        The motion's period, in samples.
    channel_count : int
    """

    def __init__(self, period: float, channel_count: int) -> None:
        self.period, self.channel_count = period, channel_count
        stage_count = min(_MAX_STAGES, _MAX_STATES // channel_count)
        self.poles = np.exp(-1 / (np.geomspace(*_TIME_CONSTANT_RANGE, stage_count) * period))
        self.input_gains = np.sqrt(1 - self.poles**2)
        self.dc_gains = np.sqrt((1 + self.poles) / (1 - self.poles))
        self.delays = np.cumsum(self.dc_gains**2)
        """Each stage's group delay at zero frequency, in samples."""
        state_count = stage_count * channel_count
        self.column_channels = np.r_[
            0, np.arange(state_count) % channel_count, np.zeros(POLYNOMIAL_COUNT + 1, int)
        ]
        self.column_stages = np.r_[
            0, np.arange(state_count) // channel_count, [0] * (POLYNOMIAL_COUNT + 1)
        ]
        """The channel and the stage that each regressor depends on."""
        self._state = np.zeros(state_count)
        self._previous = np.zeros(channel_count)
        self._lowpass = np.zeros(2)
        self._covariance_root = np.zeros((_MAX_UNKNOWNS, state_count))
        self._unknown_lifetimes = np.zeros(_MAX_UNKNOWNS, np.int64)
        self.clear_predictor()

    def clear_predictor(self) -> None:
        """Impute by holding the previous value."""
        zeros = np.zeros(self.channel_count)
        self.set_predictor(np.zeros((self.channel_count, len(self._state))), zeros, zeros)

    def set_predictor(self, weights: Floats, means: Floats, innovation_std: Floats) -> None:
        """Set the one-step model that imputes. A channel with `innovation_std` 0 is held."""
        self._weights, self._innovation_std = weights, innovation_std
        self._intercepts = means - weights @ np.outer(self.dc_gains, means).ravel()

    def advance(self, series: Floats, is_first: Bools) -> tuple[Floats, Floats]:
        """Filter `series` (samples, channels), restarting a channel wherever `is_first` is set.

        Returns the regressors after each sample, and `series` with its NaNs imputed.
        """
        regressors, imputed = np.empty((len(series), len(self.column_channels))), series.copy()
        # Without a gap, the imputing branch is pruned, which shortens the first compilation.
        imputation, width = None, self.channel_count
        if self._unknown_lifetimes.any() or np.isnan(series).any():
            imputation = (
                (self._weights, self._intercepts, self._innovation_std),
                (self._covariance_root, self._unknown_lifetimes, int(self.period / 2) + 2),
                (
                    np.empty(width),
                    np.empty((_MAX_UNKNOWNS, width)),
                    np.empty(_MAX_UNKNOWNS),
                    np.zeros(len(self._state)),
                ),
            )
        lowpass_gains = 1 - np.exp(-1 / (_LOWPASS_TIME_CONSTANTS * self.period))
        _filter_series(
            imputed,
            is_first,
            (self.poles, self.input_gains, self.dc_gains, lowpass_gains),
            (self._state, self._previous, self._lowpass),
            imputation,
            regressors,
        )
        return regressors, imputed


@compile_kernel()
def _filter_series(
    series: Floats,
    is_first: Bools,
    coefficients: tuple,
    states: tuple,
    imputation: tuple | None,
    regressors: Floats,
) -> None:
    poles, input_gains, dc_gains, lowpass_gains = coefficients
    state, previous, lowpass = states
    channel_count = series.shape[1]
    for t in range(len(series)):
        sample = series[t]
        for c in range(channel_count):
            if is_first[t, c]:  # The steady state avoids a step, which would ring for long.
                for k in range(len(poles)):
                    state[k * channel_count + c] = dc_gains[k] * sample[c]
                if c == 0:
                    lowpass[0] = lowpass[1] = sample[0]
        if imputation is not None:
            _impute_sample(sample, previous, state, imputation, poles, input_gains)
        _advance_state(state, sample, poles, input_gains)
        for c in range(channel_count):
            previous[c] = sample[c]
        for i in range(2):
            lowpass[i] += lowpass_gains[i] * (sample[0] - lowpass[i])
        level, rate, row = sample[0] - lowpass[0], sample[0] - lowpass[1], regressors[t]
        row[0] = 1
        for i in range(len(state)):
            row[1 + i] = state[i]
        row[-6], row[-5], row[-4] = level * level, level * rate, rate * rate
        row[-3], row[-2], row[-1] = level * level * level, rate * level * level, lowpass[0]


@compile_kernel()
def _advance_state(state: Floats, sample: Floats, poles: Floats, input_gains: Floats) -> None:
    for c in range(len(sample)):
        passed = sample[c]
        for k in range(len(poles)):
            old = state[k * len(sample) + c]
            state[k * len(sample) + c] = poles[k] * old + input_gains[k] * passed
            passed = input_gains[k] * old - poles[k] * passed


@compile_kernel(error_model="numpy")
def _impute_sample(
    sample: Floats,
    previous: Floats,
    state: Floats,
    imputation: tuple,
    poles: Floats,
    input_gains: Floats,
) -> None:
    """Apply one step of a square-root Kalman filter, with one row of the root per missing value.

    Without the correction of earlier imputed values, the first sample after a gap would act as
    one very large innovation, and the forecast would overshoot.
    """
    (weights, intercepts, innovation_std), (root, lifetimes, lifetime), workspace = imputation
    prediction, loadings, column, zeros = workspace
    channel_count, is_uncertain = len(sample), False
    for c in range(channel_count):
        is_uncertain |= np.isnan(sample[c])
    for row in range(len(root)):
        is_uncertain |= lifetimes[row] > 0
    if not is_uncertain:
        return
    for c in range(channel_count):
        prediction[c] = intercepts[c] + _compute_dot(weights[c], state)
        for row in range(len(root)):
            loadings[row, c] = _compute_dot(weights[c], root[row]) if lifetimes[row] else 0.0
    for c in range(channel_count):
        if np.isnan(sample[c]) or innovation_std[c] == 0:
            continue
        for row in range(len(root)):
            column[row] = loadings[row, c]
        variance = innovation_std[c] * innovation_std[c] + _compute_dot(column, column)
        gain = (sample[c] - prediction[c]) / variance
        reduction = 1 / (variance + innovation_std[c] * np.sqrt(variance))
        _condition_estimate(state, root, column, gain, reduction, zeros)
        _condition_estimate(prediction, loadings, column, gain, reduction, zeros)
    for c in range(channel_count):
        if not np.isnan(sample[c]):
            for row in range(len(root)):
                loadings[row, c] = 0
        elif innovation_std[c] == 0:
            sample[c] = previous[c]
        else:
            sample[c], row = prediction[c], 0
            for other in range(len(root)):
                row = other if lifetimes[other] < lifetimes[row] else row
            for i in range(len(state)):
                root[row, i] = 0
            for other in range(channel_count):
                loadings[row, other] = innovation_std[c] if other == c else 0.0
            lifetimes[row] = lifetime
    for row in range(len(root)):
        if lifetimes[row]:
            _advance_state(root[row], loadings[row], poles, input_gains)
            lifetimes[row] -= 1


@compile_kernel(fastmath=True)
def _compute_dot(left: Floats, right: Floats) -> float:
    """Compute the dot product: numba's own would import SciPy."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@compile_kernel(fastmath=True)
def _condition_estimate(
    mean: Floats, root: Floats, loadings: Floats, gain: float, reduction: float, covariance: Floats
) -> None:
    """Apply Potter's update for one scalar measurement. `covariance` is zeroed workspace."""
    for row in range(len(root)):
        for i in range(len(mean) if loadings[row] else 0):
            covariance[i] += loadings[row] * root[row, i]
    for row in range(len(root)):
        for i in range(len(mean) if loadings[row] else 0):
            root[row, i] -= reduction * loadings[row] * covariance[i]
    for i in range(len(mean)):
        mean[i] += gain * covariance[i]
        covariance[i] = 0
