"""A Metropolis sampler over hypotheses about a target's range, manoeuvres and bearing noise.

Each hypothesis is a function of the last log range and of independent standard normal latent
variables. Most proposals leave their prior invariant, so the acceptance ratio is the ratio of the
evidences that `fit_track` returns: the track itself is integrated out.
"""

import math
from typing import NamedTuple

import numpy as np

from compendium.arrays import Bools, Floats
from compendium.bearings.tracker_smoother import Bins, Hypothesis, allocate_workspace, fit_track
from compendium.jit import compile_kernel

# Indices of the latent variables. Each turn has four: presence, time, duration and size.
_RANGE, _MOTION, _SPEED, _WHITE, _CORRELATED, _CORRELATION_TIME = range(6)
_WANDER, _HISTORY, _TURNS = range(6, 9)
_STATIONARY, _STEADY, _MANOEUVRING = range(3)
_STATIONARY_VELOCITY_SD = 0.005
_WANDER_LOG_SD = 2.0
_TURN_SIZE_LOG_SD = 1.2
_EARLY_REJECTION_MARGIN = 8.0
_kernel = compile_kernel(nogil=True, error_model="numpy")


class SamplerPrior(NamedTuple):
    """`TrackPrior` for one log, in metres, seconds and radians."""

    min_log_range: float
    max_log_range: float
    far_log_range: float
    stationary_probability: float
    steady_probability: float
    velocity_sd: float
    speed_log_sd: float
    wander_rate: float
    history_end: float
    history_rate: float
    """Before `history_end`, turns are not resolved and add to the wander rate."""
    turn_slot_count: int
    turn_probability: float
    turn_decay: float
    turn_duration: float
    turn_time_quantiles: Floats
    white_sd: float
    correlated_probability: float
    correlation_time: float
    bias_sd: float


class Samples(NamedTuple):
    """One row for each hypothesis that the chain accepted."""

    weight: Floats
    """The fraction of the steps that the chain spent there."""
    bearing: Floats
    range: Floats
    is_manoeuvring: Bools
    white_sd: Floats
    correlated_sd: Floats
    correlation_time: Floats
    mean: Floats
    """Shape (rows, 6): the last state."""
    covariance: Floats
    """Shape (rows, 4, 4): of the last position and velocity."""
    turn_times: Floats
    """Shape (rows, turn slots); NaN for a turn that is absent."""
    turn_sizes: Floats
    """The same shape: the fitted change of velocity over each turn, divided by the range."""
    track: Floats
    """Shape (bins, 2): the mean over the steps of `fit_track`'s track."""


@_kernel
def _compute_normal_cdf(value: float) -> float:
    return 0.5 * math.erfc(-value / math.sqrt(2))


@_kernel
def _compute_range_log_prior(log_range: float, prior: SamplerPrior) -> float:
    """Return the log density of `log_range`: uniform in range, then falling as its cube."""
    return log_range - math.log1p(math.exp(3 * (log_range - prior.far_log_range)))


@_kernel
def _get_motion(latent: Floats, prior: SamplerPrior) -> int:
    quantile = _compute_normal_cdf(latent[_MOTION]) - prior.stationary_probability
    if quantile < 0:
        return _STATIONARY
    return _STEADY if quantile < prior.steady_probability else _MANOEUVRING


@_kernel
def _build_hypothesis(
    latent: Floats, prior: SamplerPrior, t: Floats, decay: Floats, turns: Floats
) -> Hypothesis:
    """Return the hypothesis, which refers to `decay`. Fill `turns` with start and end times."""
    motion = _get_motion(latent, prior)
    decay[:] = 0.0
    turns[:] = np.nan
    if motion == _MANOEUVRING:
        rate = prior.wander_rate * math.exp(_WANDER_LOG_SD * latent[_WANDER])
        history_rate = prior.history_rate * math.exp(_WANDER_LOG_SD * latent[_HISTORY])
        for k in range(1, len(t)):
            decay[k] = rate * (t[k] - t[k - 1])
            decay[k] += history_rate * max(min(t[k], prior.history_end) - t[k - 1], 0.0)
        for index in range(_TURNS, len(latent), 4):
            if _compute_normal_cdf(latent[index]) >= prior.turn_probability:
                continue
            quantiles = prior.turn_time_quantiles
            middle = quantiles[
                int(_compute_normal_cdf(latent[index + 1]) * (len(quantiles) - 1e-9))
            ]
            half = 0.5 * prior.turn_duration * math.exp(latent[index + 2])
            size = prior.turn_decay * math.exp(_TURN_SIZE_LOG_SD * latent[index + 3])
            for k in range(1, len(t)):
                overlap = min(t[k], middle + half) - max(t[k - 1], middle - half)
                decay[k] += size * max(overlap, 0.0) / (2 * half)
            slot = (index - _TURNS) // 4
            turns[slot, 0], turns[slot, 1] = middle - half, middle + half

    # The slowest 5% have a longer tail, for drifting targets.
    speed = latent[_SPEED] + 5 * min(latent[_SPEED] + 1.645, 0.0)
    velocity_sd = prior.velocity_sd * math.exp(prior.speed_log_sd * speed)
    white_sd = prior.white_sd * math.exp(0.7 * latent[_WHITE])
    quantile = 1 - _compute_normal_cdf(-latent[_CORRELATED]) / prior.correlated_probability
    quantile = min(quantile, 1 - 1e-6)
    # Log-logistic about the white level, or absent.
    correlated_sd = white_sd * (quantile / (1 - quantile)) ** 0.6 if quantile > 0 else 0.0
    return Hypothesis(
        latent[_RANGE],
        _STATIONARY_VELOCITY_SD if motion == _STATIONARY else velocity_sd,
        white_sd,
        correlated_sd,
        prior.correlation_time * math.exp(latent[_CORRELATION_TIME]),
        prior.bias_sd,
        decay,
    )


@_kernel
def _perturb(latent: Floats, index: int, step: float, rng: np.random.Generator) -> None:
    """Make a Crank-Nicolson move; `step` = 1 draws from the prior."""
    latent[index] = math.sqrt(1 - step**2) * latent[index] + step * rng.standard_normal()


@_kernel
def _shift(latent: Floats, index: int, offset: float) -> float:
    """Add `offset` to one latent variable, and return the log of its prior ratio."""
    latent[index] += offset
    return -offset * (latent[index] - offset / 2)


@_kernel
def _propose(latent: Floats, prior: SamplerPrior, rng: np.random.Generator) -> float:
    """Change one group of `latent` in place, and return the log of the Hastings correction."""
    manoeuvring = _get_motion(latent, prior) == _MANOEUVRING
    if not manoeuvring:  # The evidence does not depend on these, so this is a Gibbs step.
        for index in range(_WANDER, len(latent)):
            _perturb(latent, index, 1.0, rng)
    move, step = rng.random(), min(1.0, 0.1 * 20 ** rng.random())
    range_step = 0.12 * 6 ** rng.random() * rng.standard_normal()
    if move < 0.22 or rng.random() < 0.3:
        latent[_RANGE] += range_step
    if move < 0.1:
        return 0.0
    if move < 0.16:  # A target k times as far and as fast gives nearly the same bearings.
        return _shift(latent, _SPEED, rng.random() * range_step / prior.speed_log_sd)
    if move < 0.22:  # So does one whose manoeuvres are k times as large.
        correction = _shift(latent, _WANDER, 2 * range_step / _WANDER_LOG_SD)
        if prior.history_end:
            correction += _shift(latent, _HISTORY, 2 * range_step / _WANDER_LOG_SD)
        for index in range(_TURNS, len(latent), 4):
            if _compute_normal_cdf(latent[index]) < prior.turn_probability:
                correction += _shift(latent, index + 3, 2 * range_step / _TURN_SIZE_LOG_SD)
        return correction
    if move < 0.36:
        _perturb(latent, _MOTION, 1.0, rng)
        if rng.random() < 0.4:  # Manoeuvres and correlated errors explain the same residuals.
            _perturb(latent, _CORRELATED, 1.0, rng)
            _perturb(latent, _CORRELATION_TIME, 1.0, rng)
    elif move < 0.42:
        _perturb(latent, _SPEED, step, rng)
    elif move < 0.46:
        _perturb(latent, _WHITE, step / 3, rng)
    elif move < 0.56:
        _perturb(latent, _CORRELATED, step, rng)
        _perturb(latent, _CORRELATION_TIME, step, rng)
    elif not manoeuvring:  # Moves keep their probabilities in every class, for reversibility.
        return -np.inf
    elif move < 0.66:
        _perturb(latent, _HISTORY if prior.history_end and move < 0.6 else _WANDER, step, rng)
    else:
        first = _TURNS + 4 * int(rng.random() * prior.turn_slot_count)
        if rng.random() < 0.55:
            for index in range(first, first + 4):
                _perturb(latent, index, 1.0, rng)
        else:
            _perturb(latent, first + 1, step / 3, rng)
            _perturb(latent, first + 2, step, rng)
            _perturb(latent, first + 3, step, rng)
    return 0.0


@_kernel
def find_start(bins: Bins, prior: SamplerPrior, motions: Floats) -> tuple[Floats, Floats]:
    """Return the latent variables and track that are best on a coarse grid.

    `motions` holds a latent value for each class of motion that the prior allows.
    """
    count = len(bins.t)
    work, decay, track = allocate_workspace(count), np.empty(count), np.zeros((count, 2))
    latent = np.zeros(_TURNS + 4 * prior.turn_slot_count)
    latent[_TURNS::4] = 1.0  # No turns: `turn_probability` is at most 0.8.
    turns = np.empty((prior.turn_slot_count, 2))
    best = best_total = -np.inf
    best_latent, best_track = latent.copy(), track.copy()
    for motion in motions:
        latent[_MOTION] = motion
        manoeuvring = _get_motion(latent, prior) == _MANOEUVRING
        for correlated, wander in ((0.0, 0.5), (1.3, 0.5), (0.0, 2.0), (2.0, 0.0)):
            if wander > 1 and not manoeuvring:
                continue
            latent[_CORRELATED], latent[_WANDER] = correlated, wander * manoeuvring
            for log_range in np.linspace(prior.min_log_range, prior.max_log_range, 16):
                latent[_RANGE] = log_range
                for k in range(count):
                    track[k, 0], track[k, 1] = bins.bearing[k], math.exp(log_range)
                hypothesis = _build_hypothesis(latent, prior, bins.t, decay, turns)
                if fit_track(bins, hypothesis, track, work, 6, -np.inf) < best - 100:
                    continue
                # The grid is coarser than the range kernel, so follow the fit's own range.
                log_range = max(math.log(track[-1, 1]), prior.min_log_range)
                latent[_RANGE] = min(log_range, prior.max_log_range)
                hypothesis = _build_hypothesis(latent, prior, bins.t, decay, turns)
                score = fit_track(bins, hypothesis, track, work, 6, -np.inf)
                score -= 0.5 * (latent[_CORRELATED] ** 2 + latent[_WANDER] ** 2)
                total = score + _compute_range_log_prior(latent[_RANGE], prior)
                if total > best_total:
                    best_total = total
                    best, best_latent, best_track = score, latent.copy(), track.copy()
    return best_latent, best_track


@_kernel
def run_chain(
    bins: Bins,
    prior: SamplerPrior,
    latent: Floats,
    track: Floats,
    step_count: int,
    rng: np.random.Generator,
) -> Samples:
    """Advance `latent` and `track` in place by `step_count` steps, and return the samples."""
    count, slot_count = len(bins.t), prior.turn_slot_count
    work, decay, turns = allocate_workspace(count), np.empty(count), np.empty((slot_count, 2))
    scalars, means = np.zeros((7, step_count)), np.zeros((step_count, 6))
    covariances = np.zeros((step_count, 4, 4))
    turn_times, turn_sizes = np.zeros((step_count, slot_count)), np.zeros((step_count, slot_count))
    mean_track, proposal, proposed_track = np.zeros((count, 2)), latent.copy(), track.copy()
    log_evidence, row = -np.inf, -1
    for step in range(step_count):
        _copy(latent, proposal)
        correction = _propose(proposal, prior, rng) if step else 0.0
        correction += _compute_range_log_prior(proposal[_RANGE], prior)
        correction -= _compute_range_log_prior(latent[_RANGE], prior)
        threshold, proposed = log_evidence + math.log(rng.random()) - correction, -np.inf
        if threshold < np.inf and prior.min_log_range <= proposal[_RANGE] <= prior.max_log_range:
            hypothesis = _build_hypothesis(proposal, prior, bins.t, decay, turns)
            scale = math.exp(proposal[_RANGE] - latent[_RANGE])
            for k in range(count):
                proposed_track[k, 0], proposed_track[k, 1] = track[k, 0], scale * track[k, 1]
            floor = threshold - _EARLY_REJECTION_MARGIN
            proposed = fit_track(bins, hypothesis, proposed_track, work, 6 if step else 30, floor)
            if proposed > threshold or not step:
                log_evidence, row = proposed, row + 1
                _copy(proposal, latent)
                _copy(proposed_track, track)
                _copy(work.mean, means[row])
                _copy(work.covariance[:4, :4], covariances[row])
                scalars[1, row], scalars[2, row] = track[-1, 0], track[-1, 1]
                scalars[3, row] = _get_motion(latent, prior)
                scalars[4, row], scalars[5, row] = hypothesis.white_sd, hypothesis.correlated_sd
                scalars[6, row] = hypothesis.correlation_time
                for slot in range(slot_count):
                    turn_times[row, slot] = (turns[slot, 0] + turns[slot, 1]) / 2
                    if not math.isnan(turns[slot, 0]):
                        change = _compute_velocity_change(bins.t, work.velocity, turns[slot])
                        turn_sizes[row, slot] = change / track[-1, 1]
        scalars[0, row] += 1 / step_count
        for k in range(count):
            for j in range(2):
                mean_track[k, j] += track[k, j] / step_count
    end = row + 1
    return Samples(
        *(scalars[0, :end], scalars[1, :end], scalars[2, :end], scalars[3, :end] == _MANOEUVRING),
        *(scalars[4, :end], scalars[5, :end], scalars[6, :end], means[:end], covariances[:end]),
        *(turn_times[:end], turn_sizes[:end], mean_track),
    )


@_kernel
def _copy(source: Floats, destination: Floats) -> None:
    """Copy by a loop, which compiles much faster than a slice assignment."""
    for index in np.ndindex(source.shape):
        destination[index] = source[index]


@_kernel
def _compute_velocity_change(t: Floats, velocity: Floats, span: Floats) -> float:
    """Return the change of `velocity` between the bins that enclose the two times in `span`."""
    first = last = 0
    for k in range(len(t) - 1):
        first, last = k if t[k] <= span[0] else first, k + 1 if t[k] < span[1] else last
    east, north = velocity[last, 0] - velocity[first, 0], velocity[last, 1] - velocity[first, 1]
    return math.hypot(east, north)
