"""The one-step vector autoregressions that `LaguerreStack` averages, on `FilterChain` states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from compendium.arrays import Floats, Ints
from compendium.jit import compile_kernel
from compendium.ship.ensemble.cholesky import factor_submatrix, solve_triangular
from compendium.ship.ensemble.laguerre import POLYNOMIAL_COUNT, FilterChain
from compendium.ship.ensemble.spectrum import SmoothSpectrum

_NULL_Z2 = 1.25
"""The z² below which a term is dropped. It exceeds 1 because the noise level is estimated too."""
_ROWS_PER_REGRESSOR = 4
_ROWS_PER_DELAY = 3.0
"""Dense samples are no substitute for time: a chain that they fill only once gets huge weights."""
_OFFSET_STD = 0.03
"""The change of list or trim that a model must tolerate, in standard deviations of the motion."""
_SELECTION_STAGES, _SELECTION_F = 8, 2.5
"""A channel is selected if its first stages pass an F-test, at a level of about 1%."""
_POLYNOMIAL_PRIOR_ROWS = 100
"""The ridge penalty of the polynomial terms, as a number of rows in which they have no effect."""
_JITTER = 1e-10


class Member(NamedTuple):
    """x(t + 1) − means = weights (states − their steady state at means) + polynomial terms."""

    weights: Floats
    """(channel_count, state_count), with zeros for the channels that the member does not use."""
    means: Floats
    innovation_std: Floats
    polynomial_weights: Floats
    """(channel_count, 1 + POLYNOMIAL_COUNT), the intercept first."""


class Moments(NamedTuple):
    """Of [states, polynomial terms, recent mean, next sample]."""

    means: Floats
    covariance: Floats
    row_count: float
    stage_count: int
    """The stages that may be used, because their start-up transients have decayed."""


def select_informative_channels(moments: Moments, candidates: Ints, chain: FilterChain) -> Ints:
    """Select the target, the `candidates` that help to predict it, and those that predict these."""
    if len(candidates) == 1:
        return candidates
    states, factor = _factor_regression(moments, candidates, chain, _SELECTION_STAGES)
    size, width = len(states), len(candidates)
    inverse = solve_triangular(factor, np.eye(size), transpose=True)
    weights = (factor[size:, :size] @ inverse).reshape(width, -1, width).T
    by_channel = inverse.reshape(size, -1, width).T.copy()
    wald = np.sum(weights * np.linalg.solve(by_channel @ by_channel.swapaxes(1, 2), weights), 1)
    noise = np.sum(factor[size:, size:] ** 2, axis=1) / max(moments.row_count - size, 1)
    predicts = (wald / noise > _SELECTION_F * size / width) | np.eye(width, dtype=bool)
    is_selected = predicts[:, 0]
    for _ in range(width - 2):
        is_selected = predicts[:, is_selected].any(axis=1)
    return candidates[is_selected]


def fit_regression_member(moments: Moments, channels: Ints, chain: FilterChain) -> Member:
    """Fit a member on `channels`, with shrinkage in place of a choice of order.

    The states are orthogonalised stage by stage, which gives each a z-score. A later stage is
    assumed to matter no more than an earlier one, so z² is smoothed into a non-increasing curve
    v, and each term keeps the fraction 1 − 1/v of its least-squares weight.
    """
    states, factor = _factor_regression(moments, channels, chain, len(chain.poles))
    shrunk, noise = np.empty((len(channels), len(states))), np.empty(len(channels))
    degrees_of_freedom = max(moments.row_count - len(states), 1.0)
    _shrink_weights(factor, degrees_of_freedom, np.empty((2, len(states) + 1)), shrunk, noise)
    member = _build_empty_member(moments.means[-chain.channel_count :], chain)
    member.weights[channels[:, None], states] = _constrain_dc_gain(factor, shrunk, chain)
    member.innovation_std[channels] = np.sqrt(noise * moments.row_count)
    return member


def add_polynomial_terms(member: Member, moments: Moments) -> Member:
    """Regress a member's innovations on the target's quadratic and cubic terms."""
    channel_count, state_count = member.weights.shape
    terms = slice(state_count, state_count + POLYNOMIAL_COUNT)
    rows = moments.covariance[terms]
    with_innovations = rows[:, -channel_count:] - rows[:, :state_count] @ member.weights.T
    penalty = np.diag(np.diag(rows[:, terms])) * _POLYNOMIAL_PRIOR_ROWS / moments.row_count
    weights = np.linalg.solve(rows[:, terms] + penalty, with_innovations)
    weights *= member.innovation_std > 0
    intercepts = -moments.means[terms] @ weights
    return member._replace(polynomial_weights=np.vstack([intercepts, weights]).T.copy())


def fit_spectral_members(series: Floats, folds: Sequence[Ints], chain: FilterChain) -> list[Member]:
    """Fit the best member for the smoothed spectrum of `series`: the first few channels.

    Returns one member without each of the row sets `folds`, then one on all rows.
    """
    width, members = series.shape[1], []
    means, std = series.mean(axis=0), series.std(axis=0)
    spectrum = SmoothSpectrum(chain.period).fit((series - means) / std)
    states = _index_states(np.arange(width), chain.channel_count, len(chain.poles))
    delay, poles = np.exp(-2j * np.pi * spectrum.line_frequencies), chain.poles[:, None]
    lowpass = np.sqrt(1 - poles**2) / (1 - poles * delay)
    allpass = (delay - poles) / (1 - poles * delay)
    gains = np.vstack([lowpass * np.cumprod(allpass, axis=0) / allpass, 1 / delay])
    for excluded_rows in (*folds, None):
        roots = np.ascontiguousarray(spectrum.compute_lines(excluded_rows) * std[:, None, None])
        rows = (gains[:, None, None] * roots).reshape(len(gains) * width, -1).view(float)
        factor = factor_submatrix(rows @ rows.T, np.arange(len(rows)), _JITTER)
        member = _build_empty_member(np.append(means, np.zeros(chain.channel_count - width)), chain)
        member.weights[:width, states] = _constrain_dc_gain(factor, factor[-width:, :-width], chain)
        members.append(member)
    return members


def compute_forecast_weights(member: Member, chain: FilterChain, steps: Ints) -> Floats:
    """Iterate `member` to the target at strictly increasing `steps`, as (steps, regressors).

    Beyond two periods the weights' norm may not grow, which bounds an unstable model.
    """
    result = np.zeros((len(steps), len(chain.column_channels)))
    _iterate_weights(
        (member.weights, member.means, member.polynomial_weights),
        (chain.poles, chain.input_gains, chain.dc_gains),
        steps,
        int(2 * chain.period),
        member.weights[0].copy(),
        np.zeros(chain.channel_count),
        result,
    )
    return result


def _build_empty_member(means: Floats, chain: FilterChain) -> Member:
    width = len(means)
    weights = np.zeros((width, len(chain.poles) * width))
    return Member(weights, means.copy(), np.zeros(width), np.zeros((width, 1 + POLYNOMIAL_COUNT)))


def _index_states(channels: Ints, channel_count: int, stage_count: int) -> Ints:
    return (np.arange(stage_count)[:, None] * channel_count + channels).ravel()


def _factor_regression(
    moments: Moments, channels: Ints, chain: FilterChain, max_stage_count: int
) -> tuple[Ints, Floats]:
    """Return the states that the rows support, and the factor of [those, the next sample]."""
    channel_count, rows_per_channel = chain.channel_count, moments.row_count / len(channels)
    supported = min(
        moments.stage_count,
        int(rows_per_channel / _ROWS_PER_REGRESSOR),
        int(chain.delays.searchsorted(rows_per_channel / _ROWS_PER_DELAY)),
    )
    states = _index_states(channels, channel_count, min(max(supported, 2), max_stage_count))
    columns = np.concatenate([states, channels - channel_count])
    return states, factor_submatrix(moments.covariance, columns, _JITTER)


def _constrain_dc_gain(factor: Floats, orthogonal_weights: Floats, chain: FilterChain) -> Floats:
    """Convert weights on the orthogonalised states to weights with a DC gain near 1.

    A clean record has no power at zero frequency, so its best filter may amplify a later change
    of list or trim a hundredfold. This is the least-squares solution had it `_OFFSET_STD` there.
    """
    width, size = orthogonal_weights.shape
    identity = np.eye(width)
    steady_state = chain.dc_gains[: size // width, None] * identity[:, None]
    constant = solve_triangular(factor, steady_state.reshape(width, size))
    gram = constant @ constant.T + identity / _OFFSET_STD**2
    shortfall = identity - constant @ orthogonal_weights.T
    multipliers = shortfall / gram if width == 1 else np.linalg.solve(gram, shortfall)
    return solve_triangular(factor, orthogonal_weights + multipliers.T @ constant, transpose=True)


@compile_kernel(error_model="numpy")
def _shrink_weights(
    factor: Floats, degrees_of_freedom: float, pools: Floats, shrunk: Floats, noise: Floats
) -> None:
    """Fill `noise`, the residual variances, and `shrunk`, the weights on orthogonalised states.

    `pools` is workspace for isotonic regression by pooling adjacent violators.
    """
    width, size = shrunk.shape
    for output in range(width):
        explained, variance = factor[size + output], 0.0
        for i in range(size, size + width):
            variance += explained[i] * explained[i] / degrees_of_freedom
        noise[output] = variance
        for channel in range(width):
            pool = 0
            for i in range(channel, size, width):
                total, count = explained[i] * explained[i] / variance, 1.0
                while pool and total * pools[1, pool] > pools[0, pool] * count:
                    total, count, pool = total + pools[0, pool], count + pools[1, pool], pool - 1
                pool += 1
                pools[0, pool], pools[1, pool] = total, count
            pool, count = 1, 0.0
            for i in range(channel, size, width):
                if count == pools[1, pool]:
                    pool, count = pool + 1, 0.0
                z2, count = pools[0, pool] / pools[1, pool], count + 1
                shrunk[output, i] = explained[i] * (1 - _NULL_Z2 / z2) if z2 > _NULL_Z2 else 0.0


@compile_kernel(fastmath=True, error_model="numpy")
def _iterate_weights(
    member: tuple,
    chain: tuple,
    steps: Ints,
    free_step_count: int,
    current: Floats,
    response: Floats,
    result: Floats,
) -> None:
    """Advance `current`, the weights on the states, and `response`, those on the innovations."""
    weights, means, polynomial_weights = member
    poles, input_gains, dc_gains = chain
    channel_count, state_count = weights.shape
    response[0], index, max_norm = 1.0, 0, 0.0
    for step in range(1, steps[-1] + 1):
        norm, scale = 0.0, 1.0
        for i in range(state_count):
            norm += current[i] * current[i]
        if norm > max_norm and step <= free_step_count:
            max_norm = norm
        elif norm > max_norm:
            scale = (max_norm / norm) ** 0.5
        row, is_output = result[index], step == steps[index]
        index += is_output
        for c in range(channel_count):
            if is_output:
                row[0] += response[c] * polynomial_weights[c, 0] + (c == 0) * means[0]
                for i in range(1, 1 + POLYNOMIAL_COUNT):
                    row[state_count + i] += response[c] * polynomial_weights[c, i]
            passed = steady_state = 0.0
            for k in range(len(poles) - 1, -1, -1):  # The adjoint of the chain's update.
                i = k * channel_count + c
                old = scale * current[i]
                if is_output:
                    row[1 + i] = old
                    steady_state += old * dc_gains[k]
                current[i] = poles[k] * old + input_gains[k] * passed
                passed = input_gains[k] * old - poles[k] * passed
            row[0] -= steady_state * means[c]
            response[c] = passed
        for c in range(channel_count):
            passed = response[c]
            for i in range(state_count if passed else 0):
                current[i] += weights[c, i] * passed
