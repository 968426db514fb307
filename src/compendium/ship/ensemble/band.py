"""The width of the prediction band, from the errors of forecasts whose outcome is known.

The half-width is a multiplier times an error scale. The scale is the running RMSE at the horizon,
raised at once when the one-step errors grow. The multiplier is tuned online until the band holds
its coverage, as in adaptive conformal inference.
"""

from statistics import NormalDist

import numpy as np

from compendium.arrays import Bools, Floats
from compendium.jit import compile_kernel

_RMSE_MEMORY, _VOLATILITY_MEMORY, _PEAK_MEMORY = 25.0, 2.0, 0.25
"""In periods."""
_VOLATILITY_WEIGHT = 0.5
_MULTIPLIER_RATE = 0.06
"""The change of the multiplier's logarithm per period and per unit of coverage error."""
_MAX_Z2 = 16.0
"""Squared errors are clipped at this multiple of the squared scale that was issued with them."""
_PRIOR_PERIODS = 0.25
_EARLY_FORGETTING = 4.0
"""The memory is at most the errors so far over this: the first models are much the worst."""
_KNOT_RATIO = 1.3


class BandCalibrator:
    """Tracks the errors at a geometric series of horizons, the knots.

    Parameters
    ----------
    period : float
        In samples.
    max_step : int
        The longest horizon, in samples.
    coverage : float
    """

    def __init__(self, period: float, max_step: int, coverage: float) -> None:
        self.period, self.coverage = period, coverage
        exponents = np.arange(np.ceil(np.log(max_step) / np.log(_KNOT_RATIO)) + 1)
        self.knots = np.unique(np.ceil(_KNOT_RATIO**exponents).astype(np.int64))
        self.mse = np.minimum(2 * self.knots / period, 1.0) ** 2
        """Starts from a pessimistic guess, in units of the target's variance."""
        self._counts = np.zeros(len(self.knots))
        self._log_multipliers = np.zeros(len(self.knots))
        self._volatility = np.array([1.0, 0.0])
        self._pending = np.full((self.knots[-1] + 1, len(self.knots), 3), np.nan)
        self._sample_count = 0

    def advance(self, forecasts: Floats, target: Floats, is_scored: Bools) -> tuple[Floats, Floats]:
        """Return the error scales and half-widths of `forecasts`, each (samples, knots).

        `target` holds the sample at each origin, or NaN. Only origins `is_scored` are learnt from.
        """
        scales, margins = np.empty((2, *forecasts.shape))
        normal_quantile = -NormalDist().inv_cdf((1 - self.coverage) / 2)
        _calibrate_band(
            (forecasts, target, is_scored),
            (self.knots, self.period, self.coverage, normal_quantile),
            (self.mse, self._counts, self._log_multipliers, self._volatility, self._pending),
            self._sample_count,
            scales,
            margins,
        )
        self._sample_count += len(target)
        return scales, margins

    def restart(self) -> None:
        """Discard the unresolved forecasts, and let new errors replace the RMSE quickly."""
        self._pending[:] = np.nan
        self._counts = np.minimum(self._counts, 4 * _EARLY_FORGETTING * self.period)


@compile_kernel()
def _calibrate_band(
    inputs: tuple, settings: tuple, state: tuple, first_index: int, scales: Floats, margins: Floats
) -> None:
    forecasts, target, is_scored = inputs
    knots, period, coverage, normal_quantile = settings
    mse, counts, log_multipliers, volatility, pending = state
    for t in range(len(target)):
        volatility[1] *= np.exp(-1 / (_PEAK_MEMORY * period))
        for k in range(len(knots)):
            issued = pending[(first_index + t - knots[k]) % len(pending), k]
            error = abs(target[t] - issued[0])
            if np.isnan(error):
                continue
            if k == 0:
                z2 = error**2 / (mse[0] + 1e-20)
                volatility[0] += (min(z2, 100.0) - volatility[0]) / (_VOLATILITY_MEMORY * period)
                volatility[1] = max(volatility[1], z2 / _MAX_Z2)
            counts[k] += 1
            memory = min(
                counts[k] / _EARLY_FORGETTING + _PRIOR_PERIODS * period, _RMSE_MEMORY * period
            )
            mse[k] += (min(error**2, _MAX_Z2 * issued[1] ** 2) - mse[k]) / memory
            step = _MULTIPLIER_RATE / period * (coverage - (error <= issued[2]))
            log_multipliers[k] = min(max(log_multipliers[k] + step, -0.5), 1.0)
        factor = max(1 + _VOLATILITY_WEIGHT * (volatility[0] - 1), volatility[1])
        for k in range(len(knots)):
            scales[t, k] = np.sqrt(mse[k] * factor + 1e-20)
            # About two errors a period are independent; few of them give heavier tails.
            student = 1 + 1 / (1 + 2 * counts[k] / period)
            margins[t, k] = scales[t, k] * normal_quantile * student * np.exp(log_multipliers[k])
            issued = pending[(first_index + t) % len(pending), k]
            issued[0] = forecasts[t, k] if is_scored[t] else np.nan
            issued[1], issued[2] = scales[t, k], margins[t, k]
