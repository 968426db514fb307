"""The causal check of motion sensors that files and the live feed share.

Each sample is judged from the earlier samples of its own channel:

- A spike is further from a running AR(2) prediction than the recent prediction errors allow. A
  ship's inertia keeps even an extreme motion smooth, so size alone never rejects a sample.
- A frozen sensor repeats one value for much longer than it has done before, or shows only noise
  within a small fraction of its recent standard deviation. A small, smooth motion is a calm.

The running statistics start from the first `_PRIMING_S`, with their faults removed.
"""

from collections.abc import Sequence

import numpy as np

from compendium.arrays import Floats, Ints
from compendium.jit import compile_kernel
from compendium.logs.sentinels import find_marks

VALID, REPEATED, MISSING, FILL_VALUE, SPIKE, FROZEN = range(6)
"""`REPEATED` is accepted, but the sensor may have just frozen. The later codes are rejected."""
_POSSIBLE_FILL = -1
FAULT_NAMES = {
    REPEATED: "repeated value",
    MISSING: "missing value",
    FILL_VALUE: "fill value",
    SPIKE: "spike",
    FROZEN: "frozen sensor",
}

_PRIMING_S, _PRIMING_SAMPLES, _MIN_SAMPLES = 30.0, 64, 16
_MEMORY_S, _MEAN_MEMORY_S, _RUN_MEMORY_S = 60.0, 15.0, 1800.0
_SPIKE_RMS, _SPIKE_RECENT, _SPIKE_QUANTA, _GAP_STD = 15.0, 6.0, 6.0, 8.0
"""A spike exceeds these multiples of the RMS error, the latest errors and the resolution. The
threshold grows over a gap, up to `_GAP_STD` standard deviations."""
_STEP_S, _REACQUIRE_S = 3.0, 10.0
"""Rejected samples are the new normal after these times: if they are smooth, and in any case."""
_RUN_FACTOR, _MAX_RUN_S, _ALL_FROZEN_S, _COARSE_QUANTA = 4.0, 60.0, 10.0, 5.0
_FLAT_STD, _FLAT_S, _FLAT_MEMORY_S = 0.04, 15.0, 10.0
_NOISE_RATIO = 1.0
"""The mean squared step over the variance (von Neumann's ratio) is 2 for white noise, and below 1
for a motion with over six samples to its period."""

_STATE = np.dtype(
    [
        (name, float)
        for name in (
            *("count", "centre", "variance", "error_variance", "recent_error", "resolution"),
            *("slope_slope", "slope_level", "level_level", "slope_change", "level_change"),
            *("value", "slope", "gap", "previous_gap", "rejected_count", "smooth_count"),
            *("raw", "code", "run", "longest_run", "flat_value", "flat_run"),
            *("flat_mean", "flat_variance", "flat_squared_step"),
        )
    ],
    align=True,
)


class SensorCheck:
    """Finds fill values, spikes and frozen sensors in evenly spaced samples.

    Parameters
    ----------
    channels : sequence of str
    rate_hz : float
    first_samples : ndarray of shape (sample_count, channel_count)
        The start of the series, from which the statistics are primed. NaN is a gap.

    Examples
    --------
    >>> roll = np.sin(np.arange(400) / 10)[:, None]
    >>> roll[300] = 9.0
    >>> codes = SensorCheck(["roll"], 10, roll).classify_samples(roll)
    >>> np.flatnonzero(codes == SPIKE).tolist()
    [300]
    """

    def __init__(self, channels: Sequence[str], rate_hz: float, first_samples: Floats) -> None:
        self.rate_hz = float(rate_hz)
        self._spike_floors = np.array([_get_spike_floor(channel) for channel in channels])
        self._state = np.zeros(len(channels), _STATE)
        for index, column in enumerate(first_samples.T):
            known = column[np.isfinite(column) & ~np.logical_or(*find_marks(column))]
            known = known[: max(_PRIMING_SAMPLES, round(_PRIMING_S * rate_hz))]
            if len(known) >= _MIN_SAMPLES:
                self._prime_channel(index, _remove_faults(known))

    def classify_samples(self, samples: Floats) -> Ints:
        """Advance over `samples` (sample_count, channel_count), and return a code for each."""
        codes = np.where(np.isfinite(samples), VALID, MISSING)
        is_huge, is_mark = find_marks(samples)
        codes[is_mark], codes[is_huge] = _POSSIBLE_FILL, FILL_VALUE
        _classify(
            np.ascontiguousarray(samples), codes, self._state, self._spike_floors, self.rate_hz
        )
        return codes

    def _prime_channel(self, index: int, values: Floats) -> None:
        # Time is reversed, so that the state ends at the first sample.
        reverse, state = values[::-1, None].copy(), self._state[index : index + 1]
        _classify(
            reverse, np.zeros(reverse.shape, np.int64), state, np.full(1, np.inf), self.rate_hz
        )
        state["gap"], state["raw"], state["run"], state["flat_run"] = 1e3, np.nan, 0, 0
        state["longest_run"] = np.minimum(state["longest_run"], len(values) / 4)


def _get_spike_floor(channel: str) -> float:
    """Get the smallest spike, in standard deviations. Infinity turns both checks off."""
    if channel == "rudder":  # It rests and steps by design.
        return np.inf
    if channel in ("roll", "pitch", "heave"):
        return 0.5
    # Slamming is real, and an unknown column may be anything.
    return 2.0 if channel.endswith(("_rate", "_velocity")) else 8.0


def _remove_faults(values: Floats) -> Floats:
    """Drop a run of repeats that is far longer than any other, and replace outliers."""
    runs = np.cumsum(np.diff(values, prepend=values[0]) != 0)
    lengths = np.bincount(runs)
    if len(lengths) > _MIN_SAMPLES and lengths.max() > _RUN_FACTOR * np.sort(lengths)[-2]:
        values = values[runs != lengths.argmax()]
    low, median, high = np.quantile(values, [0.1, 0.5, 0.9])
    return np.where(np.abs(values - median) > 4 * (high - low or np.inf), median, values)


@compile_kernel()
def _classify(
    samples: Floats, codes: Ints, states: np.ndarray, spike_floors: Floats, rate_hz: float
) -> None:
    for t in range(len(samples)):
        shortest_run = np.inf
        for c in range(len(states)):
            if codes[t, c] == VALID:
                shortest_run = min(shortest_run, states[c].run * (samples[t, c] == states[c].raw))
        is_all_frozen = shortest_run >= max(_ALL_FROZEN_S * rate_hz, 10)
        for c in range(len(states)):
            state, x, code = states[c], samples[t, c], codes[t, c]
            prediction = _predict_sample(state)
            if code == _POSSIBLE_FILL:  # A slow channel can really pass through 99.99.
                is_near = state.count and abs(x - state.value) < _GAP_STD * np.sqrt(state.variance)
                code = VALID if is_near else FILL_VALUE
            if code == VALID:
                code = _detect_frozen(state, x, spike_floors[c], is_all_frozen, rate_hz)
                is_stuck = x == state.raw and state.code == SPIKE and spike_floors[c] < 1
                if (code != FROZEN and is_stuck) or (
                    code != FROZEN and _detect_spike(state, x, prediction, spike_floors[c], rate_hz)
                ):
                    code = SPIKE
                if code <= REPEATED:
                    _learn_sample(state, x, prediction, rate_hz)
                state.raw, state.code = x, code
            if code > REPEATED:
                state.gap += 1
                if state.gap <= 3:
                    state.slope, state.value = prediction - state.value, prediction
            codes[t, c] = code


@compile_kernel()
def _predict_sample(state: np.record) -> float:
    """Regress the next change on the last change and on the distance from the mean."""
    a, b, d = state.slope_slope * 1.000001, state.slope_level, state.level_level * 1.000001
    determinant = a * d - b * b
    if state.count < _MIN_SAMPLES or not determinant > 0:
        return state.value
    slope_weight = (d * state.slope_change - b * state.level_change) / determinant
    level_weight = (a * state.level_change - b * state.slope_change) / determinant
    return state.value + slope_weight * state.slope + level_weight * (state.value - state.centre)


@compile_kernel()
def _detect_frozen(
    state: np.record, x: float, spike_floor: float, is_all_frozen: bool, rate_hz: float
) -> int:
    std, max_run = np.sqrt(state.variance), max(_MAX_RUN_S * rate_hz, 10)
    if x == state.raw:
        state.run += 1
    else:
        # A run that ends in a step of the resolution was a calm, not a fault.
        if state.code <= REPEATED or abs(x - state.raw) < 1.5 * state.resolution:
            decayed = state.longest_run * (1 - state.run / (_RUN_MEMORY_S * rate_hz + state.run))
            state.longest_run = max(decayed, min(state.run, max_run / _RUN_FACTOR), 1)
        state.run = 1
    if abs(x - state.flat_value) > _FLAT_STD * std:
        state.flat_value, state.flat_run = x, 0
    state.flat_run += 1
    gain = 1 / min(state.flat_run, max(_FLAT_MEMORY_S * rate_hz, 40))
    step = x - state.raw if state.flat_run > 1 else 0.0
    state.flat_mean += gain * (x - state.flat_mean)
    state.flat_variance += gain * ((x - state.flat_mean) ** 2 - state.flat_variance)
    state.flat_squared_step += gain * (step**2 - state.flat_squared_step)
    if np.isinf(spike_floor):
        return VALID
    if is_all_frozen or state.run > max_run:
        return FROZEN
    if state.count < _MIN_SAMPLES or std <= _COARSE_QUANTA * state.resolution:
        return VALID
    is_flat = spike_floor < 1 and state.flat_run > max(_FLAT_S * rate_hz, 15)
    is_noise = state.flat_squared_step >= _NOISE_RATIO * state.flat_variance
    if (is_flat and is_noise) or state.run > _RUN_FACTOR * state.longest_run:
        return FROZEN
    return REPEATED if state.run > state.longest_run else VALID


@compile_kernel()
def _detect_spike(
    state: np.record, x: float, prediction: float, spike_floor: float, rate_hz: float
) -> bool:
    std, error = np.sqrt(state.variance), abs(x - prediction)
    if state.count < _MIN_SAMPLES or std == 0 or np.isinf(spike_floor):
        return False
    rms_threshold = _SPIKE_RMS * np.sqrt(state.error_variance)
    threshold = max(
        rms_threshold,
        _SPIKE_RECENT * state.recent_error,
        min(_SPIKE_QUANTA * state.resolution, _GAP_STD * std + 3 * state.resolution),
        spike_floor * std,
    )
    gap = max(state.gap, state.previous_gap)
    if error <= max(threshold, min(threshold * (1 + gap), _GAP_STD * std)):
        return False
    state.rejected_count += 1
    state.smooth_count = state.smooth_count + 1 if abs(x - state.raw) < error / 2 else 0
    is_step = state.smooth_count > max(_STEP_S * rate_hz, 4)
    if is_step or state.rejected_count > max(_REACQUIRE_S * rate_hz, 8):
        state.count = state.rejected_count = 0
        return False
    return True


@compile_kernel()
def _learn_sample(state: np.record, x: float, prediction: float, rate_hz: float) -> None:
    if state.count == 0:
        state.value = prediction = x
    state.count += 1
    gain = 1 / min(state.count, max(_MEMORY_S * rate_hz, 60))
    state.centre += (x - state.centre) / min(state.count, max(_MEAN_MEMORY_S * rate_hz, 15))
    state.variance += gain * ((x - state.centre) ** 2 - state.variance)
    change, level, error = x - state.value, state.value - state.centre, abs(x - prediction)
    if state.gap == 0 and state.previous_gap == 0:
        state.slope_slope += gain * (state.slope**2 - state.slope_slope)
        state.slope_level += gain * (state.slope * level - state.slope_level)
        state.level_level += gain * (level**2 - state.level_level)
        state.slope_change += gain * (state.slope * change - state.slope_change)
        state.level_change += gain * (level * change - state.level_change)
        if change:  # A slower sensor's held values would make its steps look like spikes.
            state.resolution = min(abs(change), state.resolution or np.inf)
            if state.count > _MIN_SAMPLES or state.error_variance == 0:
                state.error_variance += gain * (error**2 - state.error_variance)
        state.recent_error = max(error, 0.7 * state.recent_error)
    state.slope = change if state.gap == 0 else state.slope * (state.gap <= 3)
    state.value, state.previous_gap = x, state.gap
    state.gap = state.smooth_count = 0
    state.rejected_count = max(state.rejected_count - 0.5, 0)
