"""The recommended forecaster of ship motion: an adaptive average of Laguerre filter models."""

import hashlib
from contextlib import suppress
from copy import deepcopy
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from compendium.arrays import Floats, Ints
from compendium.errors import InputError
from compendium.parallel import limit_blas_threads
from compendium.ship.ensemble.members import Member, fit_spectral_members
from compendium.ship.ensemble.tracker import REFIT_PERIODS, Forecast, Tracker
from compendium.ship.inputs import (
    ParameterMixin,
    check_sample_count,
    convert_fit_inputs,
    convert_predict_inputs,
)
from compendium.validation import check_number

MIN_SAMPLES, MAX_SAMPLES = 50, 40_000
MAX_CHANNELS, MAX_STEPS = 24, 2500
_REPLAY_PERIODS = 100
"""The end of the training part that is replayed at the live refit rate. The rest is coarser."""
_COARSE_REFIT_PERIODS = 25
_SPECTRAL_CHANNELS = 3
"""Further channels join the regressions only: a cross-spectrum's cost grows too steeply."""
_FOLD_COUNT = 4


class LaguerreStack(ParameterMixin):
    """Vector autoregressions with several memories, refitted and reweighted as samples arrive.

    `predict` runs through the series in order, exactly as a live feed would: each forecast comes
    from models fitted to the rows up to its origin. It does not change the fitted estimator.
    NaN marks a gap in a channel. `docs/ship.md` describes the method.

    Parameters
    ----------
    coverage : float
        The fraction of the truth that the band should hold.
    adaptive : bool
        If False, the models stay as `fit` left them. The band still follows the errors.

    Attributes
    ----------
    period_ : float
        The target's period in samples, which sets every time constant.
    tracker_ : Tracker
        The state before the last training row.

    Examples
    --------
    >>> from compendium import Voyage
    >>> series = Voyage(rate_hz=2).simulate(600).table.to_numpy()
    >>> model = LaguerreStack().fit(series[:800], steps=[2, 10])
    >>> origins = np.arange(799, 1190)
    >>> errors = model.predict(series, origins)[:, 1] - series[origins + 10, 0]
    >>> bool(errors.std() < 0.3 * series[:, 0].std())
    True
    """

    accepts_gaps = is_sequential = True

    def __init__(self, coverage: float = 0.9, adaptive: bool = True) -> None:
        self.coverage = coverage
        self.adaptive = adaptive

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Learn from the last `MAX_SAMPLES` rows of the training part.

        Parameters
        ----------
        series : array_like or DataFrame of shape (sample_count, channel_count) or (sample_count,)
            The target comes first.
        steps : int or array_like of int
            The horizons, in samples.
        """
        self.fit_forecast(series, steps, np.zeros(0, int))
        return self

    @limit_blas_threads()
    def fit_forecast(self, series: ArrayLike, steps: ArrayLike, origins: Ints) -> Forecast:
        """Fit, and return the out-of-sample forecasts made on the way through the training part.

        Parameters
        ----------
        series, steps
            As for `fit`.
        origins : ndarray of int
            Increasing row indices among the last `MAX_SAMPLES`, before the last row.
        """
        series, steps = convert_fit_inputs(self, series, steps)
        coverage = check_number("coverage", self.coverage, 0, 1)
        if series.shape[1] > MAX_CHANNELS or steps.max() > MAX_STEPS:
            raise InputError(
                f"the limits are {MAX_CHANNELS} channels and {MAX_STEPS} samples ahead; "
                f"got {series.shape[1]} and {steps.max()}"
            )
        self._training_count, self._training_digest = len(series), _compute_digest(series)
        origins, series = origins - max(len(series) - MAX_SAMPLES, 0), series[-MAX_SAMPLES:]
        check_sample_count(
            series[~np.isnan(series[:, 0])],
            max(MIN_SAMPLES, 4 * steps.max()),
            f"a horizon of {steps.max()} samples",
        )
        if np.nanmin(series[:, 0]) == np.nanmax(series[:, 0]):
            raise InputError("the target, the first channel of series, is constant")
        tracker = Tracker(series, steps, coverage)
        replay_start = max(len(series) - round(_REPLAY_PERIODS * tracker.period), 0)
        edges = np.linspace(replay_start, len(series) - 1, _FOLD_COUNT + 1).astype(int)
        by_fold = _fit_spectral_members(series, edges, tracker)
        parts, tracker.refit_periods = [], _COARSE_REFIT_PERIODS
        for start, stop, members in zip([0, *edges], edges, [by_fold[0], *by_fold], strict=False):
            tracker.spectral_members = members
            if start:
                tracker.refit()
            kept = origins[(origins >= start) & (origins < stop)] - start
            parts.append(tracker.advance(series[start:stop], kept))
            tracker.refit_periods = REFIT_PERIODS
        tracker.spectral_members = by_fold[-1]
        tracker.refit()
        tracker.is_adaptive = bool(self.adaptive)
        self.tracker_, self.period_, self.steps_ = tracker, tracker.period, steps
        return Forecast(*map(np.concatenate, zip(*parts, strict=True)))

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps)."""
        return self.forecast(series, origins).forecast

    def band(self, series: ArrayLike, origins: ArrayLike) -> tuple[Floats, Floats]:
        """Compute the low and high edges of the band around `predict`, each (origins, steps)."""
        return self.forecast(series, origins)[1:3]

    def predict_with_band(self, series: ArrayLike, origins: ArrayLike) -> tuple[Floats, ...]:
        """Compute `predict` and both edges of `band` in one pass."""
        return self.forecast(series, origins)[:3]

    @limit_blas_threads()
    def forecast(self, series: ArrayLike, origins: ArrayLike) -> Forecast:
        """Compute the forecasts, the band, the expected error and the warm-up flags.

        Parameters
        ----------
        series : array_like or DataFrame of shape (sample_count, channel_count) or (sample_count,)
            If it begins with the training part, the run continues from there. Any other series
            starts with a warm-up, as after a long gap.
        origins : int or array_like of int
            Row indices into `series`, in any order.
        """
        series, origins = convert_predict_inputs(self, series, origins)
        origins, order = np.unique(origins, return_inverse=True)
        tracker, start = deepcopy(self.tracker_), self._training_count - 1
        if origins[0] < start or _compute_digest(series[: start + 1]) != self._training_digest:
            tracker.restart()
            start = 0
        forecast = tracker.advance(series[start : origins[-1] + 1], origins - start)
        return Forecast._make(np.asarray(values)[order] for values in forecast)


def _fit_spectral_members(series: Floats, edges: Ints, tracker: Tracker) -> list[list[Member]]:
    """Fit on the target and on the first channels: without each fold in turn, then on all rows."""
    by_width = []
    for width in sorted({1, min(series.shape[1], _SPECTRAL_CHANNELS)}):
        start, scaled = _find_last_segment(series[:, :width], tracker)
        if len(scaled) >= max(MIN_SAMPLES, 4 * tracker.period) and scaled.std(axis=0).min() > 1e-6:
            rows = np.clip(edges - start, 0, len(scaled))
            folds = [np.arange(*rows[index : index + 2]) for index in range(_FOLD_COUNT)]
            # A fold that holds most of a short segment would leave nothing to fit.
            folds = [fold[: len(scaled) // 2] for fold in folds]
            # Noise-free sinusoids have no smooth spectrum, and the regressions fit them exactly.
            with suppress(np.linalg.LinAlgError):
                by_width.append(fit_spectral_members(scaled, folds, tracker.chain))
    return [[members[index] for members in by_width] for index in range(_FOLD_COUNT + 1)]


def _find_last_segment(series: Floats, tracker: Tracker) -> tuple[int, Floats]:
    """Find the newest long run of rows without a long gap: its first row, and its scaled values."""
    complete = np.flatnonzero(~np.isnan(series).any(axis=1))
    if not len(complete):
        return 0, series[:0]
    runs = np.split(complete, np.flatnonzero(np.diff(complete) > tracker.max_gap + 1) + 1)
    longest = max(map(len, runs))
    rows = [run for run in runs if 2 * len(run) >= longest][-1]
    width, grid = series.shape[1], np.arange(rows[0], rows[-1] + 1)
    scaled = (series[rows] - tracker.means[:width]) / tracker.scales[:width]
    return int(rows[0]), np.column_stack([np.interp(grid, rows, column) for column in scaled.T])


def _compute_digest(series: Floats) -> str:
    return hashlib.sha256(series.tobytes()).hexdigest()
