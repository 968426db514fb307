"""ε-support-vector regression with the kernel exp(−γ‖x − x′‖²), fixed or tuned by a swarm."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.model_selection import KFold
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from compendium.arrays import Floats
from compendium.errors import InputError
from compendium.optimize.pso import CONSTRICTION, MAX_GENERATIONS, Coefficients, Swarm
from compendium.optimize.rbf import multiply_rbf_kernel
from compendium.optimize.svr_decomposition import create_solver
from compendium.optimize.svr_search import CrossValidation, Hyperparameters
from compendium.parallel import open_thread_pool, show_progress
from compendium.validation import check_integer, check_number

MAX_SAMPLES = 200_000
"""Memory is linear in the samples, but time is quadratic."""


class FixedSVR(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """The model of `sklearn.svm.SVR`, for one output or several that share a kernel.

    Parameters
    ----------
    C : float
        The bound on each dual coefficient, in the target's unit.
    gamma : float
        The kernel is exp(−γ‖x − x′‖²).
    epsilon : float
        Errors up to this size cost nothing, in the target's unit.
    """

    def __init__(self, C: float = 1.0, gamma: float = 1.0, epsilon: float = 0.01) -> None:
        self.C = C
        self.gamma = gamma
        self.epsilon = epsilon

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X` of shape (n, features) and `y` of shape (n,) or (n, outputs)."""
        x, targets = _check_training_data(self, X, y)
        c, gamma, epsilon = _check_ranges(C=self.C, gamma=self.gamma, epsilon=self.epsilon)[0]
        columns = np.array(targets.reshape(len(x), -1).T, order="C")
        betas = np.zeros_like(columns)
        biases, _ = create_solver(x, gamma).solve(columns, np.ones(len(x), bool), c, epsilon, betas)
        support = betas.any(axis=0)
        self.support_vectors_ = x[support]
        self.dual_coef_ = betas.T.reshape(targets.shape)[support]
        self.intercept_ = np.reshape(biases, targets.shape[1:])
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the targets for `X` of shape (n, features)."""
        check_is_fitted(self)
        x = _validate(self, X, reset=False)
        sums = multiply_rbf_kernel(x, self.support_vectors_, self.gamma, self.dual_coef_)
        return sums + self.intercept_


class SwarmSVR(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """An RBF ε-SVR whose C, γ and optionally ε are chosen by a swarm under cross-validation.

    Like `sklearn.svm.SVR` it does not scale the features, and the default `gamma_range` suits
    features of about unit size. Several outputs share one setting.

    Parameters
    ----------
    particles, generations : int
        The search evaluates particles × generations settings.
    folds : int
        As `n_splits` in `sklearn.model_selection.KFold`.
    c_range : (float, float), optional
        In the target's unit. By default (0.01, 100) times the target's scale, which is 1 if its
        standard deviation is from 0.1 to 10, and otherwise that standard deviation.
    gamma_range : (float, float)
        In the inverse square of the features' unit.
    epsilon : float or (float, float), optional
        Half the width of the tube, or a range to search. By default 0.01 times the target's scale.
    shuffle : bool
        Use random folds instead of consecutive ones.
    tolerance : float, optional
        Minimise the fraction of errors above this instead of the mean squared error.
    log_search : bool
        Move the particles in the logarithms of the parameters.
    coefficients : (float, float, float)
        The swarm's w, c₁ and c₂.
    max_velocity : float, optional
        The largest step in search coordinates. By default, the range's width.
    random_search : bool
        Draw every position uniformly instead, as a baseline with as many evaluations.
    n_jobs : int, optional
        Threads, by default one per core. The result does not depend on it.
    random_state : int or RandomState, optional

    Attributes
    ----------
    best_params_ : dict
        `C` and `gamma`, and `epsilon` if it was searched.
    best_loss_ : float
        The lowest cross-validation loss.
    loss_curve_ : list of float
        The same after each generation.
    best_estimator_ : FixedSVR
        With that setting, fitted to all the data.
    at_bounds_ : list of str
        The searched parameters that ended within 1% of the range's width from a bound and, without
        `log_search`, also within a factor of 1.25 of it.

    Examples
    --------
    >>> x = np.linspace(0, 1, 50)[:, None]
    >>> svr = SwarmSVR(particles=5, generations=5, random_state=0).fit(x, x[:, 0] ** 2)
    >>> bool(abs(svr.predict([[0.5]])[0] - 0.25) < 0.02)
    True
    """

    def __init__(
        self,
        particles: int = 20,
        generations: int = 30,
        folds: int = 5,
        c_range: tuple[float, float] | None = None,
        gamma_range: tuple[float, float] = (0.01, 100.0),
        epsilon: float | tuple[float, float] | None = None,
        *,
        shuffle: bool = False,
        tolerance: float | None = None,
        log_search: bool = True,
        coefficients: tuple[float, float, float] = tuple(CONSTRICTION),  # type: ignore[assignment]
        max_velocity: float | None = None,
        random_search: bool = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.particles = particles
        self.generations = generations
        self.folds = folds
        self.c_range = c_range
        self.gamma_range = gamma_range
        self.epsilon = epsilon
        self.shuffle = shuffle
        self.tolerance = tolerance
        self.log_search = log_search
        self.coefficients = coefficients
        self.max_velocity = max_velocity
        self.random_search = random_search
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X` of shape (n, features) and `y` of shape (n,) or (n, outputs)."""
        x, targets = _check_training_data(self, X, y)
        check_integer("generations", self.generations, 1, MAX_GENERATIONS)
        check_integer("folds", self.folds, 2, MAX_SAMPLES)
        if self.folds > len(x):
            raise InputError(f"folds={self.folds} exceeds n_samples={len(x)}")
        if self.tolerance is not None:
            check_number("tolerance", self.tolerance, 0)
        std = np.atleast_1d(targets.std(axis=0))
        scales = np.where((std > 10) | ((std < 0.1) & (np.ptp(targets, axis=0) > 0)), std, 1)
        default_c_range = 0.01 * scales.min(), 100 * scales.max()
        limits = _check_ranges(
            c_range=default_c_range if self.c_range is None else self.c_range,
            gamma_range=self.gamma_range,
            epsilon=0.01 * scales.min() if self.epsilon is None else self.epsilon,
        )
        searched = limits[0] < limits[1]
        seed = int(check_random_state(self.random_state).randint(2**31))
        folds = KFold(self.folds, shuffle=self.shuffle, random_state=seed if self.shuffle else None)
        training_rows = [np.isin(np.arange(len(x)), train) for train, _ in folds.split(x)]
        validation = CrossValidation(x, targets.reshape(len(x), -1), training_rows, self.tolerance)

        def decode_positions(positions: Floats) -> list[Hyperparameters]:
            values = np.tile(limits[0], (len(positions), 1))
            values[:, searched] = np.exp(positions) if self.log_search else positions
            return [Hyperparameters(*row) for row in np.clip(values, *limits).tolist()]

        low, high = np.log(limits[:, searched]) if self.log_search else limits[:, searched]
        coefficients = Coefficients(*self.coefficients)
        swarm = Swarm(low, high, self.particles, coefficients, self.max_velocity, seed)
        self.loss_curve_ = []
        with open_thread_pool(self.n_jobs if self.n_jobs != -1 else None) as pool:
            for _ in show_progress(range(self.generations), "Tuning the SVR"):
                settings = decode_positions(swarm.positions)
                # A loss above the particle's own best cannot change the swarm's path.
                swarm.advance(validation.compute_losses(settings, swarm.personal_best_costs, pool))
                if self.random_search:
                    swarm.resample_positions()
                self.loss_curve_.append(swarm.best_cost)

        (best,) = decode_positions(swarm.best[None])
        self.best_loss_ = swarm.best_cost
        self.best_params_ = best._asdict()
        if not searched[2]:
            del self.best_params_["epsilon"]
        is_near = np.abs(swarm.best - [low, high]) < 0.01 * (high - low)
        if not self.log_search:  # Every small value is near the lower end of a linear range.
            is_near &= np.abs(np.log(swarm.best / [low, high])) < np.log(1.25)
        self.at_bounds_ = np.array(best._fields)[searched][is_near.any(axis=0)].tolist()
        self.best_estimator_ = FixedSVR(*best).fit(x, targets)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the targets for `X` of shape (n, features)."""
        check_is_fitted(self)
        return self.best_estimator_.predict(_validate(self, X, reset=False))


def _validate(estimator: BaseEstimator, *arrays: ArrayLike, **options: Any) -> Any:
    try:
        return validate_data(estimator, *arrays, dtype=float, **options)
    except ValueError as error:
        raise InputError(str(error)) from None


def _check_training_data(
    estimator: BaseEstimator, X: ArrayLike, y: ArrayLike
) -> tuple[Floats, Floats]:
    x, targets = _validate(estimator, X, y, multi_output=True, y_numeric=True)
    if len(x) > MAX_SAMPLES:
        raise InputError(f"X must have at most {MAX_SAMPLES} samples; got {len(x)}")
    return x, np.asarray(targets, float)


def _check_ranges(**ranges: Any) -> Floats:
    """Return rows of lower and upper limits, from (low, high) pairs or fixed values."""
    pairs = []
    for name, value in ranges.items():
        pair = (value, value) if np.ndim(value) == 0 else tuple(value)
        is_zero_epsilon = name == "epsilon" and pair == (0, 0)
        limits = [0.0 if is_zero_epsilon else check_number(name, end, 0) for end in pair]
        if len(limits) != 2 or limits[0] > limits[1]:
            raise InputError(f"{name} must be a pair (low, high); got {value!r}")
        pairs.append(limits)
    return np.array(pairs, float).T
