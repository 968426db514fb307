"""An echo state network on delay vectors, with output feedback and a ridge readout."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone

from compendium.arrays import Floats, Ints, compute_scale, subsample_evenly
from compendium.caching import cache_result
from compendium.errors import InputError
from compendium.parallel import limit_blas_threads, map_in_threads
from compendium.ship.forecaster import build_delay_vectors
from compendium.ship.inputs import (
    check_fitted,
    check_sample_count,
    convert_fit_inputs,
    convert_predict_inputs,
    find_varying_channels,
)
from compendium.ship.reservoir import Reservoir, generate_reservoir
from compendium.ship.ridge import RIDGES, RidgeProblem
from compendium.validation import check_integer, check_number

MAX_NODES = MAX_INPUTS = 5000
TUNING_GRID: dict[str, tuple[Any, ...]] = {
    "input_scaling": (1e-4, 0.001, 0.01, 0.1, 0.4, 1.2, 4.0),
    "leak": (0.003, 0.01, 0.03, 0.1, 0.3, 1.0),
    "connectivity": (0.005, 0.02, 0.1),
    "washout": (10, 50, 200),
}
"""The values that the search tries. At the smallest input scaling the reservoir is linear."""
_SEARCH_ORDER = ("input_scaling", "leak", "input_scaling", "connectivity", "washout")
# A reservoir whose memory, 1 / leak, is a large part of the training series never leaves its
# initial transient. The readout then fits trends, and extrapolates them without bound.
_MIN_MEMORIES_IN_TRAINING = 20
_MIN_GAIN = 0.002  # The relative fall in validation MSE for which the search changes a setting.
_BLOCK_ROWS, _MAX_TUNING_SAMPLES, _MAX_VALIDATION_ORIGINS, _MIN_ROWS = 1024, 20_000, 750, 10
_MAX_THREADS = 4  # Each holds several matrices of nodes² elements.


class Tuning(NamedTuple):
    """The settings that the roll paper leaves open. The defaults are where the search starts.

    Attributes
    ----------
    input_scaling : float
        The standard deviation of a node's input.
    leak : float
        Above 0 and at most 1, which is the paper's equation.
    connectivity : float
        The fraction of W that is not zero.
    washout : int
        The number of initial states that the readout is not fitted to.
    """

    input_scaling: float = 0.1
    leak: float = 0.3
    connectivity: float = 0.02
    washout: int = 50


class _Sums(NamedTuple):
    """ZᵀZ of the rows Z = [1, targets, u, y, x] from `start` to `stop`, and the state then."""

    reservoir: Reservoir
    moments: Floats
    start: int
    stop: int
    state: Floats


class _Trial(NamedTuple):
    """A validated tuning. `errors` is the NMSE on the rows `features`, as (ridges, steps)."""

    tuning: Tuning
    sums: _Sums
    features: Floats
    errors: Floats

    @property
    def loss(self) -> float:
        return float(np.log(self.errors.min(axis=0) + 1e-30).mean())


class EchoStateNetwork(BaseEstimator):
    """The roll paper's forecaster (Hou et al., equations 4 and 5), with a leak rate a.

    x(t) = (1 − a) x(t − 1) + a tanh(W_in u(t) + W x(t − 1) + W_back y(t))
    ŷ(t + h) = W_out [u(t), y(t), x(t)]

    u(t) holds every channel's delay vector. y(t) is the target's newest measured sample, because
    the true value of an earlier h-step output is unknown at the origin. Each horizon has its own
    W_out. Any other channel that is constant in training is ignored.

    Parameters
    ----------
    dimension, delay : int
        d, and τ in samples.
    nodes : int
        The size of the reservoir, at most 5000.
    spectral_radius : float
        The spectral radius of W.
    tuning : Tuning, optional
        By default, a coordinate search of `TUNING_GRID` on the last quarter of the training part.
    ridge : float, optional
        The penalty per sample on standardised features. By default it is validated for each
        horizon, and leaves the readout at most half as many degrees of freedom as it has samples.
    random_state : int
        The seed of the reservoir.

    Attributes
    ----------
    tuning_ : Tuning
    grid_ : dict of str to tuple
        `TUNING_GRID` without the leak rates below 20 / sample_count.
    ridges_ : ndarray of shape (step_count,)
    validation_nrmse_ : ndarray of shape (step_count,)
        On the last quarter of the training part. NaN if `tuning` and `ridge` were both given.

    Examples
    --------
    >>> series = np.sin(np.arange(400) / 3)
    >>> network = EchoStateNetwork(dimension=3, delay=2, nodes=20).fit(series[:300], steps=[5])
    >>> print(network.predict(series, origins=[350]).round(2), series[355].round(2))
    [[-0.87]] -0.87
    """

    def __init__(
        self,
        dimension: int = 20,
        delay: int = 2,
        nodes: int = 500,
        spectral_radius: float = 0.9,
        tuning: Tuning | None = None,
        ridge: float | None = None,
        random_state: int = 0,
    ) -> None:
        self.dimension = dimension
        self.delay = delay
        self.nodes = nodes
        self.spectral_radius = spectral_radius
        self.tuning = tuning
        self.ridge = ridge
        self.random_state = random_state

    @limit_blas_threads()
    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Tune the reservoir and fit the readout.

        Parameters
        ----------
        series : array_like or DataFrame of shape (sample_count, channel_count) or (sample_count,)
            The training part, with the target first.
        steps : int or array_like of int
            The horizons, in samples.
        """
        scaled, steps = self._prepare_training(series, steps)
        resumed = None
        if self.tuning is None or self.ridge is None:
            self.tuning_, sums, _, errors = self._search_tuning(scaled, steps)
            resumed = sums if len(scaled) <= _MAX_TUNING_SAMPLES else None
        else:
            self.tuning_, errors = self.tuning, np.full((1, len(steps)), np.nan)
        self.validation_nrmse_ = np.sqrt(errors.min(axis=0))
        sums = self._sum_moments(self.tuning_, scaled, steps, resumed)
        self.reservoir_, self._state, self._consumed = (
            sums.reservoir,
            sums.state,
            scaled[: sums.stop],
        )
        problem = RidgeProblem(sums.moments, len(steps))
        if self.ridge is None:
            self.ridges_ = np.maximum(RIDGES[errors.argmin(axis=0)], problem.find_min_ridge())
        else:
            self.ridges_ = np.full(len(steps), float(self.ridge))
        self.weights_, self.intercepts_ = problem.solve_weights(self.ridges_)
        self.steps_ = steps
        return self

    @cache_result
    def replicate_tuned(
        self, series: ArrayLike, steps: ArrayLike, seeds: Sequence[int]
    ) -> list[Self]:
        """Tune with the first seed, and return an unfitted copy with that tuning for each seed.

        Parameters
        ----------
        series, steps
            As for `fit`.
        seeds : sequence of int
        """
        copies = [clone(self).set_params(random_state=seed) for seed in seeds]
        if self.tuning is not None or len(copies) < 2:  # A single copy's `fit` does the search.
            return copies
        first = clone(copies[0])
        tuning = first._search_tuning(*first._prepare_training(series, steps)).tuning
        return [network.set_params(tuning=tuning) for network in copies]

    @limit_blas_threads()
    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast the target from each origin.

        Parameters
        ----------
        series : array_like or DataFrame of shape (sample_count, channel_count) or (sample_count,)
        origins : int or array_like of int
            Row indices. A forecast uses the rows up to and including its origin.

        Returns
        -------
        ndarray of shape (origin_count, step_count)
            In the target's unit.
        """
        series, origins = convert_predict_inputs(self, series, origins)
        scaled = self._standardize_series(series[: origins.max() + 1])
        start, state = len(self._consumed), self._state.copy()
        # Only a series that continues the training part can resume from the final training state.
        if origins.min() < start or not np.array_equal(scaled[:start], self._consumed):
            start, state = 0, np.zeros_like(state)
        origins, order = np.unique(origins, return_inverse=True)
        blocks = self._iterate_origins(self.reservoir_, scaled, start, state, origins)
        outputs = np.concatenate([features @ self.weights_ for features in blocks])
        return (outputs[order] + self.intercepts_) * self.scale_[0] + self.mean_[0]

    def find_grid_edges(self) -> list[str]:
        """Find the settings at an end of `grid_`, except a leak of 1, which is the maximum."""
        check_fitted(self, "steps_")
        return [
            name
            for name, value in self.tuning_._asdict().items()
            if value in (self.grid_[name][0], self.grid_[name][-1]) and (name, value) != ("leak", 1)
        ]

    def build_inputs(self, scaled: Floats, rows: Ints) -> Floats:
        """Build [u(t), y(t)] for each of `rows`, from the standardised series `scaled`."""
        vectors = build_delay_vectors(scaled, rows, self.dimension, self.delay)
        return np.column_stack([vectors, scaled[rows, 0]])

    def _prepare_training(self, series: ArrayLike, steps: ArrayLike) -> tuple[Floats, Ints]:
        """Validate the arguments of `fit`, learn the scaling and `grid_`, and standardise."""
        series, steps = convert_fit_inputs(self, series, steps)
        self._check_parameters(series, steps)
        self.mean_, self.scale_ = series.mean(axis=0), compute_scale(series)
        self._is_varying = np.isin(np.arange(series.shape[1]), find_varying_channels(series))
        min_leak = min(_MIN_MEMORIES_IN_TRAINING / len(series), Tuning().leak)
        self.grid_ = TUNING_GRID | {"leak": tuple(a for a in TUNING_GRID["leak"] if a >= min_leak)}
        return self._standardize_series(series), steps

    def _check_parameters(self, series: Floats, steps: Ints) -> None:
        check_integer("dimension", self.dimension, 1, MAX_INPUTS // series.shape[1])
        check_integer("delay", self.delay, 1, 10**6)
        check_integer("nodes", self.nodes, 1, MAX_NODES)
        check_integer("random_state", self.random_state, 0, 2**63)
        check_integer("the number of steps", len(steps), 1, 2000)
        check_number("spectral_radius", self.spectral_radius, 0, 100, inclusive=True)
        if self.ridge is not None:
            check_number("ridge", self.ridge, 0)
        if self.tuning is not None:
            if not isinstance(self.tuning, Tuning):
                raise InputError(f"tuning must be a Tuning or None; got {self.tuning!r}")
            check_number("tuning.input_scaling", self.tuning.input_scaling, 0)
            check_number("tuning.leak", self.tuning.leak, 1e-9, 1, inclusive=True)
            check_number("tuning.connectivity", self.tuning.connectivity, 0, 1, inclusive=True)
            check_integer("tuning.washout", self.tuning.washout, 0, 10**6)
        requirement = f"dimension {self.dimension} with delay {self.delay} and step {max(steps)}"
        check_sample_count(series, self._compute_min_samples(steps), requirement)

    def _compute_min_samples(self, steps: Ints) -> int:
        """Three quarters must give rows to fit, and the last quarter an origin to validate."""
        span = (self.dimension - 1) * self.delay + max(steps)
        return int(max((span + _MIN_ROWS) * 4 // 3, 4 * max(steps)))

    def _standardize_series(self, series: Floats) -> Floats:
        return (series - self.mean_) / self.scale_ * self._is_varying

    def _generate_reservoir(self, tuning: Tuning) -> Reservoir:
        return generate_reservoir(
            len(self.mean_) * self.dimension + 1,
            self.nodes,
            self.spectral_radius,
            tuning.connectivity,
            tuning.input_scaling,
            tuning.leak,
            self.random_state,
        )

    def _iterate_origins(
        self, reservoir: Reservoir, scaled: Floats, start: int, state: Floats, origins: Ints
    ) -> Iterator[Floats]:
        """Run from row `start`, and yield [u, y, x] at the increasing `origins`, in blocks."""
        blocks = list(_split_rows(start, origins[-1] + 1))
        inputs = (self.build_inputs(scaled, rows) for rows in blocks)
        driven = map_in_threads(reservoir.append_drive, inputs, 2 if len(blocks) > 2 else 1)
        for rows, block in zip(blocks, driven, strict=True):
            features = reservoir.advance_state(block, state)
            yield features[origins[(origins >= rows[0]) & (origins <= rows[-1])] - rows[0]]

    def _sum_moments(
        self, tuning: Tuning, scaled: Floats, steps: Ints, resumed: _Sums | None = None
    ) -> _Sums:
        """Sum over every row after the washout whose targets are in `scaled`.

        `resumed` holds the same reservoir's sums over a range of rows, which is not summed again.
        """
        stop, span = len(scaled) - max(steps), (self.dimension - 1) * self.delay
        start = span + min(tuning.washout, (stop - span) // 2)
        reservoir = resumed.reservoir if resumed else self._generate_reservoir(tuning)

        def iterate_blocks(first: int, low: int, high: int, state: Floats) -> Iterator[Floats]:
            for rows in _split_rows(first, high):
                targets = scaled[rows[:, None] + steps, 0]
                known = np.column_stack(
                    [np.ones(len(rows)), targets, self.build_inputs(scaled, rows)]
                )
                yield reservoir.compute_features(known, state)[max(low - rows[0], 0) :]

        def sum_rows(first: int, low: int, high: int, state: Floats) -> Any:
            blocks = iterate_blocks(first, low, high, state)
            return sum(map_in_threads(lambda z: z.T @ z, blocks, _MAX_THREADS))

        state: Floats = np.zeros(self.nodes)
        if not resumed:
            return _Sums(reservoir, sum_rows(0, start, stop, state), start, stop, state)
        moments = resumed.moments
        if start != resumed.start:
            low, high = sorted((start, resumed.start))
            moments = moments + np.sign(resumed.start - start) * sum_rows(0, low, high, state)
        state = resumed.state.copy()
        moments = moments + sum_rows(resumed.stop, resumed.stop, stop, state)
        return _Sums(reservoir, moments, start, stop, state)

    @limit_blas_threads()
    def _search_tuning(self, scaled: Floats, steps: Ints) -> _Trial:
        """Validate `tuning`, or search the grid if it is None."""
        scaled = scaled[-max(_MAX_TUNING_SAMPLES, self._compute_min_samples(steps)) :]
        split = len(scaled) * 3 // 4
        origins = np.arange(split - 1, len(scaled) - max(steps))
        origins = subsample_evenly(origins, _MAX_VALIDATION_ORIGINS)
        truth = scaled[origins[:, None] + steps, 0]

        def run_trial(tuning: Tuning, other: _Trial | None = None) -> _Trial:
            if other and other.tuning._replace(washout=tuning.washout) == tuning:
                sums = self._sum_moments(tuning, scaled[:split], steps, other.sums)
                features = other.features
            else:
                sums = self._sum_moments(tuning, scaled[:split], steps)
                state = sums.state.copy()
                blocks = self._iterate_origins(sums.reservoir, scaled, sums.stop, state, origins)
                features = np.concatenate(list(blocks))
            predictions = RidgeProblem(sums.moments, len(steps)).predict_path(features)
            errors = np.mean((predictions - truth) ** 2, axis=1) / compute_scale(truth) ** 2
            return _Trial(tuning, sums, features, errors)

        best = run_trial(self.tuning or Tuning())
        tried = {best.tuning}
        for name in _SEARCH_ORDER if self.tuning is None else ():
            options = [best.tuning._replace(**{name: value}) for value in self.grid_[name]]
            options = [option for option in options if option not in tried]
            tried.update(options)
            trials = map_in_threads(partial(run_trial, other=best), options, _MAX_THREADS)
            option = min(trials, key=lambda trial: trial.loss, default=best)
            best = option if option.loss < best.loss - _MIN_GAIN else best
        return best


def _split_rows(start: int, stop: int) -> Iterator[Ints]:
    for first in range(start, stop, _BLOCK_ROWS):
        yield np.arange(first, min(first + _BLOCK_ROWS, stop))
