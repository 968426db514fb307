"""The members' weights in the average, from the errors that they have made out of sample."""

import numpy as np

from compendium.arrays import Floats, Ints
from compendium.optimize.stacking import fit_convex_weights

PROBE_HORIZONS = np.array([0.125, 0.25, 0.5, 1.0, 2.0])
"""The horizons at which the members are scored, in periods."""
_MEMORY = 100.0
"""Of the errors, in periods."""
_RIDGE_PERIODS = 1.0
"""Shrinks the weights towards inverse MSE, as this many periods of uncorrelated errors would."""
_LEVEL_MEMORY = 20.0
_CHANGE_RATIO = 3.0
"""A block whose MSE exceeds the recent level by this factor marks a change of sea."""
_CHANGE_DISCOUNT = 0.05
_MAX_MSE_RATIO = 10.0
_EARLY_FORGETTING = 3.0
"""The memory is at most the time so far over this: the first models are much the worst."""


class MemberWeighting:
    """Online stacking: convex weights per probe horizon that minimise the recent squared error.

    Parameters
    ----------
    period : float
        In samples.
    member_count : int
        The last member is the recent mean, which starts with a weight of 0.
    """

    def __init__(self, period: float, member_count: int) -> None:
        self.period = period
        self.probe_steps = np.unique(np.ceil(PROBE_HORIZONS * period).astype(np.int64))
        self.weights = np.zeros((len(self.probe_steps), member_count))
        self.weights[:, :-1] = 1 / (member_count - 1)
        self._error_grams = np.zeros((*self.weights.shape, member_count))
        self._periods = np.zeros(len(self.probe_steps))
        self._pending = np.full((self.probe_steps[-1], *self.weights.shape), np.nan)
        self._log_level = self._level_periods = self._total_periods = 0.0

    def add_block(self, forecasts: Floats, target: Floats) -> bool:
        """Score the forecasts that `target` resolves, and return whether the sea has changed.

        `forecasts` is (samples, probes, members) and `target` is (samples,). NaNs are not scored.
        """
        count, queued = len(target), np.concatenate([self._pending, forecasts])
        self._pending = queued[count:]
        origins = np.arange(count) + (self.probe_steps[-1] - self.probe_steps[:, None])
        errors = queued[origins, np.arange(len(origins))[:, None]] - target[:, None]
        is_scored = ~np.isnan(errors[:, :, 0])
        errors[~is_scored] = 0
        grams, periods = errors.swapaxes(1, 2) @ errors, is_scored.sum(axis=1) / self.period
        squared = np.einsum("pm,pmn,pn->p", self.weights, grams, self.weights) + 1e-20
        has_changed = periods[1] >= 0.5 and self._detect_change(
            squared[:2] / periods[:2], periods[1]
        )
        self._total_periods += count / self.period
        memory = min(_MEMORY, self._total_periods / _EARLY_FORGETTING)
        retained = np.exp(-periods / memory) * (_CHANGE_DISCOUNT if has_changed else 1)
        # One block in which a member failed must not exclude it for the whole memory.
        ratios = np.einsum("pmm->pm", grams) / squared[:, None]
        clipping = np.sqrt(_MAX_MSE_RATIO / np.maximum(ratios, _MAX_MSE_RATIO))
        clipping[:, -1] = 1
        grams *= clipping[:, :, None] * clipping[:, None]
        # Blocks count equally, so that a rough spell does not decide the weights for long.
        self._error_grams *= retained[:, None, None]
        self._error_grams += grams * (periods / squared)[:, None, None]
        self._periods = retained * self._periods + periods
        if len(ready := np.flatnonzero(self._periods > 0.5)):
            grams = self._error_grams[ready]
            diagonals = np.einsum("pmm->pm", grams)
            diagonals += _RIDGE_PERIODS / self._periods[ready, None] * (diagonals + 1e-30)
            # A horizon with too few errors takes the weights of the nearest shorter one.
            for index, weights in zip(ready, fit_convex_weights(grams), strict=True):
                self.weights[index:] = weights
        return has_changed

    def restart(self) -> None:
        """Discard the unresolved forecasts."""
        self._pending[:] = np.nan

    def interpolate_weights(self, steps: Ints) -> Floats:
        """Interpolate the weights at `steps`, as (steps, members)."""
        return interpolate_rows(self.weights, self.probe_steps, steps)

    def estimate_mse_ratios(self, member_index: int, steps: Ints) -> Floats:
        """Estimate one member's MSE over that of the average at `steps`, as at least 1."""
        grams = self._error_grams
        average = np.einsum("pm,pmn,pn->p", self.weights, grams, self.weights) + 1e-20
        ratios = np.maximum(grams[:, member_index, member_index] / average, 1)
        return np.interp(steps, self.probe_steps, ratios)

    def _detect_change(self, mse: Floats, periods: float) -> bool:
        excess = float(np.log(mse + 1e-20).mean()) - self._log_level
        has_changed = self._level_periods > _LEVEL_MEMORY / 2 and excess > np.log(_CHANGE_RATIO)
        self._level_periods = 0 if has_changed else self._level_periods + periods
        gain = min(1, periods / min(self._level_periods + 1e-9, _LEVEL_MEMORY))
        self._log_level += gain * excess
        return bool(has_changed)


def interpolate_rows(values: Floats, knots: Ints, steps: Ints) -> Floats:
    """Interpolate the rows of `values`, one per knot, linearly at `steps`."""
    position = np.interp(steps, knots, np.arange(len(knots)))
    lower, fraction = position.astype(int), (position % 1)[:, None]
    return values[lower] * (1 - fraction) + values[np.minimum(lower + 1, len(knots) - 1)] * fraction
