"""The ensemble as it runs: it filters, forecasts, scores itself and refits on a schedule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from compendium.arrays import Bools, Floats, Ints, compute_scale
from compendium.parallel import limit_blas_threads
from compendium.ship.ensemble.band import BandCalibrator
from compendium.ship.ensemble.laguerre import FilterChain
from compendium.ship.ensemble.members import (
    Member,
    Moments,
    add_polynomial_terms,
    compute_forecast_weights,
    fit_regression_member,
    select_informative_channels,
)
from compendium.ship.ensemble.moments import MEMORIES, RunningMoments
from compendium.ship.ensemble.weighting import MemberWeighting, interpolate_rows
from compendium.ship.period import estimate_period

REFIT_PERIODS = 4.0
_SETTLING_PERIODS = 2.5
"""From a channel's first sample until its filter states are used."""
_SETTLING_DELAYS = 1.5
"""A stage is used once this many of its delays have passed: until then it rings."""
_WARM_UP_PERIODS = 4.0
"""From the target's first sample until the forecasts are reliable."""
_MIN_ROWS = 12
_HISTORY_ROWS, _RETUNE_INTERVAL = 1024, 512
_RETUNE_STD, _RETUNE_RATIO = 5.0, 3.0
"""The growth of the target, and the change of its period, at which the filters are redesigned."""
_MEMBER_COUNT = 2 * len(MEMORIES) + 5
_OWN_MEMBER = 2
"""The index of the member that uses the target alone, with the middle memory."""


class Forecast(NamedTuple):
    """Forecasts as (origins, steps), in the target's unit."""

    forecast: Floats
    low: Floats
    high: Floats
    recent_rmse: Floats
    """The expected size of the error."""
    is_ready: Bools
    """(origins,). False while the target is lost or warming up: the values then mean little."""


class Tracker:
    """Follows a series, in which NaN is a gap. The results do not depend on how it is batched.

    Parameters
    ----------
    sample : ndarray of shape (sample_count, channel_count)
        Sets the standardisation and the period. Nothing else is learnt from it.
    steps : ndarray of shape (step_count,)
        The horizons, in samples.
    coverage : float
    """

    def __init__(self, sample: Floats, steps: Ints, coverage: float) -> None:
        known = [column[~np.isnan(column)] for column in sample.T]
        self.means = np.array([column.mean() if len(column) else 0 for column in known])
        self.scales = np.array([compute_scale(column) if len(column) else 1 for column in known])
        self.steps, self.period = steps, estimate_recent_period(known[0])
        channel_count, period = sample.shape[1], self.period
        self.max_gap = max(3, round(period / 8))
        """The most missing samples in a row that are imputed. A longer gap loses the channel."""
        self.warm_up_count = round(_WARM_UP_PERIODS * period)
        self.is_adaptive, self.refit_periods = True, REFIT_PERIODS
        self.gap_lengths = np.full(channel_count, self.max_gap + 1)
        self.ages = np.zeros(channel_count, np.int64)
        """For each channel, the samples since it was last lost."""
        self.is_active = np.zeros(channel_count, bool)
        self.selected_channels: Ints = np.zeros(1, np.int64)
        self.spectral_members: list[Member] = []

        self.chain = FilterChain(period, channel_count)
        regressor_count = len(self.chain.column_channels)
        self._moments = RunningMoments(period, regressor_count + channel_count)
        self._weighting = MemberWeighting(period, _MEMBER_COUNT)
        self._band = BandCalibrator(period, int(steps.max()), coverage)
        self._interpolation = interpolate_rows(
            np.eye(len(self._band.knots)), self._band.knots, steps
        )
        self._has_model = False
        self._probe_weights = np.zeros((*self._weighting.weights.shape, regressor_count))
        self._forecast_weights = np.zeros((len(steps), regressor_count))
        self._knot_weights = np.zeros((len(self._band.knots), regressor_count))
        self._forecast_weights[:, -1] = 1
        self._block: list[Floats] = []
        """Rows of [regressors, imputed sample, measured target] since the last refit."""
        self._block_length = self._rows_since_change = self._rows_since_activation = 0
        self._stage_count, self._is_restart = 0, False
        self._previous_regressors = np.zeros(regressor_count)
        self._history, self._history_count = np.full((_HISTORY_ROWS, channel_count), np.nan), 0

    def advance(self, samples: Floats, origins: Ints) -> Forecast:
        """Take `samples` (sample_count, channel_count), and forecast at increasing row indices."""
        parts: list[Forecast] = []
        start = 0
        while start < len(samples) or not parts:
            offset = self._history_count % _HISTORY_ROWS
            rows = samples[start : start + _RETUNE_INTERVAL - offset % _RETUNE_INTERVAL]
            kept = origins[slice(*origins.searchsorted([start, start + len(rows)]))]
            parts.append(self._advance_rows(rows, kept - start))
            self._history[offset : offset + len(rows)] = rows
            self._history_count, start = self._history_count + len(rows), start + len(rows)
            if self._history_count % _RETUNE_INTERVAL == 0 and self.is_adaptive:
                self._retune_after_harbour()
        return (
            parts[0]
            if len(parts) == 1
            else Forecast(*map(np.concatenate, zip(*parts, strict=True)))
        )

    def _retune_after_harbour(self) -> None:
        """Start again if the time scale was set from sensor noise, and real motion has begun."""
        history = np.roll(self._history, -self._history_count, axis=0)
        target = history[:, 0]
        if np.isnan(target).mean() > 0.1:
            return
        target = target[~np.isnan(target)]
        if min(part.std() for part in np.array_split(target, 4)) < _RETUNE_STD * self.scales[0]:
            return
        if 1 / _RETUNE_RATIO < estimate_recent_period(target) / self.period < _RETUNE_RATIO:
            return
        vars(self).update(vars(Tracker(history, self.steps, self._band.coverage)))
        self._advance_rows(history[-round(1.5 * self.warm_up_count) :], np.zeros(0, int))

    def _advance_rows(self, samples: Floats, origins: Ints) -> Forecast:
        scaled = np.ascontiguousarray((samples - self.means) / self.scales)
        ages, target_gaps = _count_ages(scaled, self.max_gap, self.gap_lengths, self.ages)
        is_active = ages > _SETTLING_PERIODS * self.period
        changes = np.append(np.flatnonzero((is_active[1:] != is_active[:-1]).any(1)) + 1, len(ages))
        forecast, scale, margin = np.empty((3, len(origins), len(self.steps)))
        is_ready, start = ages[origins, 0] >= self.warm_up_count, 0
        while start < len(scaled):
            if (is_active[start] != self.is_active).any():
                self.refit(is_active[start])
            elif self._block_length >= self._get_refit_interval():
                self.refit()
            next_refit = start + self._get_refit_interval() - self._block_length
            rows = slice(start, min(next_refit, changes[changes.searchsorted(start, "right")]))
            regressors, scales, margins = self._filter_rows(scaled[rows], ages[rows] == 1)
            kept = slice(*origins.searchsorted([rows.start, rows.stop]))
            local, start = origins[kept] - rows.start, rows.stop
            forecast[kept] = regressors[local] @ self._forecast_weights.T
            scale[kept] = scales[local] @ self._interpolation.T
            margin[kept] = margins[local] @ self._interpolation.T
            is_ready[kept] &= self._has_model
        # While the target is imputed, the forecast is really made from an earlier origin.
        gaps = np.minimum(target_gaps[origins, None], self.max_gap)
        widening = self.scales[0] * (1 + gaps / self.steps) ** 1.5
        forecast, margin = forecast * self.scales[0] + self.means[0], margin * widening
        return Forecast(forecast, forecast - margin, forecast + margin, scale * widening, is_ready)

    @limit_blas_threads()
    def refit(self, is_active: Bools | None = None) -> None:
        """Learn from the rows since the last refit, then solve for the channels `is_active`."""
        is_active = self.is_active if is_active is None else is_active.copy()
        is_same = np.array_equal(is_active, self.is_active)
        if self._block:
            self._learn_block(np.concatenate(self._block))
        self._block, self._block_length = [], 0
        if not is_active[0]:
            self._band.restart()
            self._weighting.restart()
        elif (self.is_active & ~is_active)[self.selected_channels].any():
            self._band.mse *= self._weighting.estimate_mse_ratios(_OWN_MEMBER, self._band.knots)
        if (is_active & ~self.is_active).any():
            self._rows_since_activation, self._is_restart = 0, self._has_model
        age = self._rows_since_activation + _SETTLING_PERIODS * self.period
        stage_count = int(self.chain.delays.searchsorted(age / _SETTLING_DELAYS))
        is_same &= stage_count == self._stage_count
        self.is_active, self._stage_count = is_active, stage_count
        if not is_active[0]:
            self._forecast_weights[:, :-1], self._forecast_weights[:, -1] = 0, 1  # The recent mean.
            self.chain.clear_predictor()
        elif (self.is_adaptive or not is_same) and self._moments.row_count >= _MIN_ROWS:
            self._combine_members(self._fit_members())

    def restart(self) -> None:
        """Treat every channel as lost, so that the next samples start a warm-up."""
        self.advance(np.full((self.max_gap + 1, len(self.ages)), np.nan), np.zeros(0, int))

    def _get_refit_interval(self) -> int:
        """In samples. It is short after a start or a change, when each new row matters most."""
        longest = self.refit_periods * self.period
        if self.is_active[0] and self.is_adaptive:
            longest = min(longest, max(self._rows_since_change / 4, self.period / 2))
        return max(int(longest), 6)

    def _filter_rows(self, scaled: Floats, is_first: Bools) -> tuple[Floats, Floats, Floats]:
        regressors, imputed = self.chain.advance(scaled, is_first)
        target = scaled[:, 0].copy()
        self._block.append(np.concatenate([regressors, imputed, target[:, None]], axis=1))
        self._block_length += len(scaled)
        self._rows_since_activation += len(scaled)
        is_scored = ~np.isnan(target) & (self._has_model and self.is_active[0])
        return regressors, *self._band.advance(regressors @ self._knot_weights.T, target, is_scored)

    def _learn_block(self, block: Floats) -> None:
        regressors, target = block[:, : len(self._previous_regressors)], block[:, -1]
        rows = block[:, :-1].copy()
        rows[0, : regressors.shape[1]] = self._previous_regressors
        rows[1:, : regressors.shape[1]] = regressors[:-1]
        self._previous_regressors = regressors[-1].copy()
        if not self.is_adaptive:
            return
        is_measured = ~np.isnan(target) & self.is_active[0]
        shape = (len(block), *self._weighting.weights.shape)
        probe_weights = self._probe_weights.reshape(-1, regressors.shape[1])
        forecasts = (regressors @ probe_weights.T).reshape(shape)
        forecasts[~(is_measured & self._has_model)] = np.nan
        has_changed = self._weighting.add_block(forecasts, target)
        if is_measured.any():
            power = float(np.mean((target - regressors[:, -1])[is_measured] ** 2))
            is_known = self.is_active[self.chain.column_channels]
            if self._is_restart:  # At the first start, nothing better than ringing states is known.
                is_known &= self.chain.column_stages < self._stage_count
            self._moments.add_rows(rows[is_measured], np.append(is_known, self.is_active), power)
            self._rows_since_change += int(is_measured.sum())
        if has_changed:
            self._moments.discount_after_change()
            self._rows_since_change = round(4 * self.period)

    def _fit_members(self) -> list[Member]:
        """Fit two members per memory, then all-channel, polynomial and two spectral members."""
        active, chain = np.flatnonzero(self.is_active), self.chain
        by_memory = [
            Moments(*self._moments.compute_covariance(i), self._stage_count)
            for i in range(len(MEMORIES))
        ]
        selected = select_informative_channels(by_memory[1], active, chain)
        self.selected_channels, members = selected, []
        for moments in by_memory:
            own = fit_regression_member(moments, active[:1], chain)
            members += [
                own,
                fit_regression_member(moments, selected, chain) if selected[1:].size else own,
            ]
        full = members[_OWN_MEMBER + 1]
        if len(selected) < len(active):
            full = fit_regression_member(by_memory[1], active, chain)
        chain.set_predictor(full.weights, full.means, full.innovation_std)
        usable = [m for m in self.spectral_members if not m.weights[~self.is_active].any()]
        is_settled = self._stage_count == len(chain.poles)
        spectral = [m._replace(means=full.means) for m in usable if is_settled] or members[-2:]
        polynomial = add_polynomial_terms(members[-1], by_memory[-1])
        return [*members, full, polynomial, spectral[0], spectral[-1]]

    def _combine_members(self, members: Sequence[Member]) -> None:
        probes, knots = self._weighting.probe_steps, self._band.knots
        steps = np.unique(np.concatenate([probes, knots, self.steps]))
        fractions = self._weighting.interpolate_weights(steps)
        combined = np.zeros((len(steps), len(self.chain.column_channels)))
        self._probe_weights = np.zeros((len(probes), _MEMBER_COUNT, combined.shape[1]))
        combined[:, -1], self._probe_weights[:, -1, -1] = fractions[:, -1], 1
        probe_rows = steps.searchsorted(probes)
        for index, member in enumerate(members):
            count = len(steps) if fractions[probe_rows[-1], index] else probe_rows[-1] + 1
            weights = compute_forecast_weights(member, self.chain, steps[:count])
            self._probe_weights[:, index] = weights[probe_rows]
            weights *= fractions[:count, index, None]
            combined[:count] += weights
        self._knot_weights = combined[steps.searchsorted(knots)]
        self._forecast_weights = combined[steps.searchsorted(self.steps)]
        self._has_model = True


def estimate_recent_period(target: Floats) -> float:
    """Estimate the period over about the last 100, in samples: from 4 to an eighth of `target`."""
    period = estimate_period(target[-max(200, round(100 * estimate_period(target))) :])
    return max(min(period, len(target) / 8), 4.5)


def _count_ages(series: Floats, max_gap: int, gap_lengths: Ints, ages: Ints) -> tuple[Ints, Ints]:
    """Advance `gap_lengths` and `ages`. Return all ages, and the target's gap lengths, per row."""
    counts = np.arange(1, len(series) + 1)[:, None]
    all_gaps = counts - np.maximum.accumulate(np.where(np.isnan(series), -gap_lengths, counts))
    all_ages = counts - np.maximum.accumulate(np.where(all_gaps > max_gap, counts, -ages))
    if len(series):
        gap_lengths[:], ages[:] = all_gaps[-1], all_ages[-1]
    return all_ages, all_gaps[:, 0]
