"""Baseline vehicle models: persistence, ARX, Fossen's terms, SINDy and a Koopman model."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from compendium.arrays import Floats, Ints, subsample_evenly
from compendium.errors import InputError
from compendium.parallel import limit_blas_threads
from compendium.validation import check_integer, check_number
from compendium.vehicle.dataset import HISTORY, TrajectoryDataset
from compendium.vehicle.folds import Fold, split_folds
from compendium.vehicle.model import VehicleModel
from compendium.vehicle.pose import integrate_pose
from compendium.vehicle.terms import FOSSEN, ModelSpec, VelocityModel

ARX_ORDERS = (1, 2, 3, 5, 8, 12, 20, HISTORY)
SINDY_THRESHOLDS = (0.003, 0.01, 0.03, 0.1)
"""On the coefficients of standardised terms, relative to each increment's standard deviation."""
_HORIZONS_S = (0.0, 0.3, 1.0, 3.0, 10.0)
_ORIGINS_PER_FOLD = 250
_MAX_SINDY_PAIRS, _MAX_CLUSTERED_ROWS, _BLOCK_ROWS = 4000, 10_000, 5000
_OVERFLOW_LIMIT = 1e9


class PersistenceModel(VehicleModel):
    """Predicts that all twelve states keep their values at the origin."""

    def _fit(self, runs: TrajectoryDataset) -> None:
        """Do nothing: the model has no parameters."""

    def _forecast(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> Floats:
        return np.repeat(runs.state[origins, None], steps, axis=1)


class ARX(VehicleModel):
    """Velocities linear in past velocities and inputs, with the pose integrated from them.

    Attributes
    ----------
    horizons_ : ndarray of int
        In samples. Forecasts are interpolated between them, and use the last order after them.
    orders_ : ndarray of int
        The order in `ARX_ORDERS` with the least error on held-out training runs, at each horizon.
    """

    def _fit(self, runs: TrajectoryDataset) -> None:
        folds, self.horizons_ = plan_validation(runs)
        orders = [n for n in ARX_ORDERS if all(_has_enough_rows(n, part) for part, _ in folds)]
        with limit_blas_threads():
            builders = [partial(VelocityModel, ModelSpec(order)) for order in orders]
            errors = [_cross_validate(build, folds, self.horizons_) for build in builders]
            self.orders_ = np.array(orders)[np.argmin(errors, axis=0)]
            self._models = {n: VelocityModel(ModelSpec(n), runs) for n in np.unique(self.orders_)}

    def _forecast(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> Floats:
        log_steps, knots = np.log(np.arange(1, steps + 1)), np.log(self.horizons_)
        velocity = np.zeros((len(origins), steps, len(runs.layout.velocities)))
        for order, model in self._models.items():
            weights = np.interp(log_steps, knots, self.orders_ == order)
            if count := int(np.flatnonzero(weights).max(initial=-1)) + 1:
                velocity[:, :count] += weights[:count, None] * model.predict(runs, origins, count)
        return integrate_pose(runs, origins, velocity)


class Fossen(VehicleModel):
    """One-step least squares on the terms of Fossen's (2011) equation of motion.

    The terms are linear and quadratic damping, Coriolis products, restoring forces and inputs.
    The pose is integrated from the velocities.
    """

    def _fit(self, runs: TrajectoryDataset) -> None:
        self._model = VelocityModel(FOSSEN, runs)

    def _forecast(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> Floats:
        return integrate_pose(runs, origins, self._model.predict(runs, origins, steps))


class SINDy(VehicleModel):
    """PySINDy's thresholded least squares on quadratic polynomials (Brunton et al. 2016).

    Its variables are the velocities, the inputs, and the vertical and wind in body axes. It
    predicts velocity increments, and the pose is integrated from them.

    Attributes
    ----------
    threshold_ : float
        The value in `SINDY_THRESHOLDS` with the least error on held-out training runs.
    """

    def _fit(self, runs: TrajectoryDataset) -> None:
        folds, horizons = plan_validation(runs)
        with limit_blas_threads():
            builders = [partial(_SparseModel, threshold) for threshold in SINDY_THRESHOLDS]
            errors = [_cross_validate(build, folds, horizons) for build in builders]
            scores = np.log(np.add(errors, 1e-300)).mean(axis=1)
            self.threshold_ = SINDY_THRESHOLDS[scores.argmin()]
            self._model = _SparseModel(self.threshold_, runs)

    def _forecast(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> Floats:
        return integrate_pose(runs, origins, self._model.predict(runs, origins, steps))


class Koopman(VehicleModel):
    """Extended dynamic mode decomposition with control: z(k + 1) = Az(k) + Bu(k).

    z is the state in SI units, followed by Gaussian radial basis functions of it about k-means
    centres. The defaults are those of Torroba et al. 2026 (arXiv:2602.23053).

    Parameters
    ----------
    center_count : int
    gamma : float
        Each basis function is exp(−gamma ‖x − c‖²).
    ridge : float
        The penalty on A and B, against the sum of squared errors.
    random_state : int
        Seeds k-means.
    """

    def __init__(
        self, center_count: int = 500, gamma: float = 3.0, ridge: float = 0.1, random_state: int = 0
    ) -> None:
        self.center_count = center_count
        self.gamma = gamma
        self.ridge = ridge
        self.random_state = random_state

    def _fit(self, runs: TrajectoryDataset) -> None:
        rows = runs.find_origins()
        count = min(check_integer("center_count", self.center_count, 1, 5000), len(rows))
        check_number("gamma", self.gamma, 0)
        check_number("ridge", self.ridge, 0)
        seed = check_integer("random_state", self.random_state, 0, 2**32 - 1)
        sample = runs.state[subsample_evenly(rows, _MAX_CLUSTERED_ROWS)]
        with warnings.catch_warnings():
            # A steady run has fewer distinct states than centres, which the ridge tolerates.
            warnings.simplefilter("ignore", ConvergenceWarning)
            self._centers = KMeans(count, n_init=1, random_state=seed).fit(sample).cluster_centers_
        gram, moments = np.zeros(()), np.zeros(())
        for block in np.array_split(rows, len(rows) // _BLOCK_ROWS + 1):
            regressors = np.hstack([self._lift(runs.state[block]), _get_inputs(runs, block)])
            gram = gram + regressors.T @ regressors
            moments = moments + regressors.T @ self._lift(runs.state[block + 1])
        factor = linalg.cho_factor(gram + self.ridge * np.eye(len(gram)))
        self._transition = linalg.cho_solve(factor, moments)

    def _forecast(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> Floats:
        lifted, states = self._lift(runs.state[origins]), np.empty((len(origins), steps, 12))
        for k in range(steps):
            lifted = np.hstack([lifted, _get_inputs(runs, origins + k)]) @ self._transition
            states[:, k] = np.clip(lifted, -_OVERFLOW_LIMIT, _OVERFLOW_LIMIT, out=lifted)[:, :12]
        return states

    def _lift(self, states: Floats) -> Floats:
        exponents = self.gamma * cdist(states, self._centers, "sqeuclidean")
        # Subnormal numbers would slow every later product.
        return np.hstack([states, np.exp(-np.minimum(exponents, 100))])


class _SparseModel(VelocityModel):
    """The products of the linear terms, with the coefficients that PySINDy keeps."""

    def __init__(self, threshold: float, runs: TrajectoryDataset) -> None:
        self._threshold = threshold
        super().__init__(ModelSpec(1, gravity=True), runs)

    def _fit(self, runs: TrajectoryDataset, rows: Ints) -> None:
        import pysindy

        terms, increments = self._build_pairs(runs, subsample_evenly(rows, _MAX_SINDY_PAIRS))
        # Term 0 is the constant, so each monomial is the product of two terms.
        self._factors = np.array(np.triu_indices(terms.shape[1]), np.uint32).T.copy()
        products = terms[:, self._factors[:, 0]] * terms[:, self._factors[:, 1]]
        std = increments.std(axis=0) + 1e-12
        # R of a QR decomposition gives the same regressions from far fewer rows.
        reduced = np.linalg.qr(np.hstack([products, increments / std]), mode="r")
        optimizer = pysindy.STLSQ(self._threshold, alpha=1e-3 * len(terms), unbias=False)
        with warnings.catch_warnings():
            # An axis that never moves has no terms, and PySINDy warns of it.
            warnings.simplefilter("ignore")
            optimizer.fit(*np.hsplit(reduced, [len(self._factors)]))
        self._coefficients = np.asarray(optimizer.coef_).T * std


def plan_validation(runs: TrajectoryDataset) -> tuple[list[Fold], Ints]:
    """Return the folds, and the horizons in samples: up to 10 s, or as far as the runs allow."""
    folds = list(split_folds(runs))
    max_steps = max(1, min(int(np.quantile(held.following_count, 0.75)) for _, held in folds))
    steps = np.unique([min(runs.layout.count_steps(s), max_steps) for s in _HORIZONS_S])
    if not all(
        _has_enough_rows(1, training) and len(held.find_origins(steps[-1]))
        for training, held in folds
    ):
        raise InputError("the training data have too few samples between gaps to validate a model")
    return folds, steps


def _has_enough_rows(order: int, runs: TrajectoryDataset) -> bool:
    """Whether the runs give a model of this order more rows than it has lagged terms."""
    term_count = order * (len(runs.layout.velocities) + runs.controls.shape[1])
    return len(runs.find_origins(history=order - 1)) > term_count


def _cross_validate(
    build: Callable[[TrajectoryDataset], VelocityModel], folds: list[Fold], horizons: Ints
) -> Floats:
    """Compute the mean squared velocity error on the held-out runs, at each horizon."""
    errors, steps = [], int(horizons[-1])
    for training, held in folds:
        origins = subsample_evenly(held.find_origins_with_history(steps), _ORIGINS_PER_FOLD)
        velocity, rows = build(training).predict(held, origins, steps), origins[:, None] + horizons
        errors.append((velocity[:, horizons - 1] - held.velocity[rows]) * held.measured[rows, None])
    return np.mean(np.concatenate(errors) ** 2, axis=(0, 2))


def _get_inputs(runs: TrajectoryDataset, rows: Ints) -> Floats:
    return np.hstack([runs.controls[rows], runs.wind[rows, :2]])
