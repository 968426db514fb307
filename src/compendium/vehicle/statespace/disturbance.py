"""The disturbance state, estimated from the model's own one-step errors over the recent past.

The one-step errors, or innovations, are correlated in time: a current or a tether pulls for a
while, and a sensor's noise or filter leaves a pattern. A linear map takes the last `HISTORY`
samples' innovations to the amplitudes of decaying exponentials that continue them. It is zero on
the model's own output, so restarting a simulation from its past changes nothing.
"""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg
from scipy.ndimage import uniform_filter1d

from compendium.arrays import Bools, Floats, Ints, subsample_evenly
from compendium.vehicle.dataset import HISTORY, TrajectoryDataset
from compendium.vehicle.statespace.integrator import Parameters
from compendium.vehicle.statespace.system import build_drive, build_states, run_freely
from compendium.vehicle.statespace.windows import ERROR_FLOOR, FOLD_COUNT

_ORDERS = (0, 1, 2, 4, 8, 16, HISTORY - 1)
"""A map is fitted for each of these numbers of innovations, for histories that are short."""
_CLIPPED_LAG_COUNT, _CLIP_LEVELS = 4, (1.0, 4.0)
"""The newest innovations also enter clipped at these multiples of their scale, to tell spikes."""
_OWN_RIDGES = ((1e-5, 1e3), (1e-3, 1e3), (0.02, 1e3), (0.3, 1e3), (5, 1e3), (1e3, 1e3))
_RIDGES = (*_OWN_RIDGES, (1e-4, 1e-3), (1e-3, 0.1), (0.02, 0.1), (0.3, 1), (5, 5))
"""The penalties on an axis's own innovations and on the others', relative to their power."""
_MAX_ORIGIN_COUNT = 15_000


def compute_innovations(parameters: Parameters, runs: TrajectoryDataset, origins: Ints) -> Floats:
    """Compute the velocities minus their one-step predictions from the rows `origins`.

    Returns an array of shape (row_count, d) in SI units, which is zero where nothing is predicted.
    """
    d, states = len(parameters.velocity_scale), build_states(parameters, runs, origins)
    innovations = np.zeros((len(runs), d))
    predicted = run_freely(parameters, states, build_drive(runs), origins, (1, d))[:, 0]
    innovations[origins + 1] = runs.velocity[origins + 1] - predicted
    return innovations


def match_sensor_noise(innovations: Floats, recent: Floats, random: np.random.Generator) -> Floats:
    """Add the innovations of the white sensor noise by which `recent` exceeds `innovations`.

    Both have shape (n, d). Only power above that of 9 in 10 stretches of `innovations` counts.
    """
    if not 0 < len(recent) <= len(innovations):
        return innovations
    powers = uniform_filter1d(innovations**2, len(recent), axis=0)
    excess = np.maximum(np.mean(recent**2, axis=0) - np.quantile(powers, 0.9, axis=0), 0)
    noise = random.normal(size=innovations.shape) * np.sqrt(excess / 2)
    return innovations + noise - np.roll(noise, 1, axis=0)


class DisturbanceEstimator:
    """Ridge regression from past innovations to future ones, with cross-validated penalties.

    Parameters
    ----------
    parameters : Parameters
    runs : TrajectoryDataset
        The training data.
    innovations : ndarray of shape (row_count, d)
        Of models that were not fitted to those rows, since a model's errors in use are like those.
    horizon : int
        The number of future innovations that the modes are fitted to.
    """

    def __init__(
        self, parameters: Parameters, runs: TrajectoryDataset, innovations: Floats, horizon: int
    ) -> None:
        d, decays = innovations.shape[1], parameters.mode_decays
        floor = 10 * ERROR_FLOOR * parameters.velocity_scale * min(1, 10 / horizon)
        self.scale = np.maximum(np.quantile(np.abs(innovations), 0.68, axis=0), floor)
        origins = subsample_evenly(runs.find_origins_with_history(horizon), _MAX_ORIGIN_COUNT)
        features = self._build_features(innovations, origins, runs.preceding_count[origins])
        lags = np.r_[np.arange(_ORDERS[-1]), np.tile(np.arange(_CLIPPED_LAG_COUNT), 2)].repeat(d)
        axes = np.tile(np.arange(d), len(lags) // d)

        # The modes are fitted to cumulative innovations, with most weight on the first steps.
        averaging = np.tri(horizon) / np.arange(1, horizon + 1)[:, None] ** 1.5
        modes = averaging @ decays ** np.arange(horizon)[:, None]
        to_targets = averaging.T @ (basis := np.linalg.qr(modes).Q)
        to_amplitudes = (np.linalg.pinv(modes, 1e-6) @ basis).T

        # Errors are larger after large errors, so those origins get less weight.
        weights = (1 + np.vecdot(features, features)[:, None] / len(lags) / 4) ** -0.5
        features *= weights
        folds = np.array_split(np.arange(len(origins)), FOLD_COUNT)
        grams = np.array([features[fold].T @ features[fold] for fold in folds]) / len(origins)
        self.gains = np.zeros((len(_ORDERS), len(lags), len(decays), d))
        for axis in range(d):
            targets = (
                sliding_window_view(innovations[:, axis].copy(), horizon)[origins + 1]
                @ to_targets
                * weights
            )
            moments = np.array([features[f].T @ targets[f] for f in folds]) / len(origins)
            for ridge, columns in _choose_ridges(grams, moments, axes == axis):
                matrix, moment = grams.sum(axis=0) + ridge, moments.sum(axis=0)[:, columns]
                for index, order in enumerate(_ORDERS[1:], 1):
                    used = lags < order
                    gains = _solve_positive(matrix[np.ix_(used, used)], moment[used])
                    self.gains[index, used, :, axis] += gains @ to_amplitudes[columns]

    def estimate_modes(self, innovations: Floats, rows: Ints, counts: Ints) -> Floats:
        """Estimate the disturbance at `rows`, each from the last `counts` innovations up to it.

        Returns an array of shape (len(rows), mode_count * d), in SI units per sample.
        """
        features = self._build_features(innovations, rows, counts)
        gains = self.gains.reshape(*self.gains.shape[:2], -1)
        orders = np.searchsorted(_ORDERS, counts, side="right") - 1
        modes = np.zeros((len(rows), gains.shape[2]))
        for order in np.unique(orders):
            modes[orders == order] = features[orders == order] @ gains[order]
        return modes

    def _build_features(self, innovations: Floats, rows: Ints, counts: Ints) -> Floats:
        lags = np.arange(_ORDERS[-1])
        past = (innovations / self.scale).take(np.maximum(rows[:, None] - lags, 0), axis=0)
        past[lags >= counts[:, None]] = 0
        clipped = [np.clip(past[:, :_CLIPPED_LAG_COUNT], -level, level) for level in _CLIP_LEVELS]
        return np.hstack([past, *clipped]).reshape(len(rows), -1)


def _choose_ridges(grams: Floats, moments: Floats, is_own: Bools) -> Iterator[tuple[Floats, Bools]]:
    """Yield each penalty matrix with the targets for which it has the least held-out error."""
    gram, moment = grams.sum(axis=0), moments.sum(axis=0)
    ridges = [np.diag(np.where(is_own, *pair) * np.maximum(np.diag(gram), 1)) for pair in _RIDGES]
    errors, training_grams = [], gram - grams
    for ridge in ridges:
        gains = np.array(list(map(_solve_positive, training_grams + ridge, moment - moments)))
        errors.append(np.sum(gains * (grams @ gains - 2 * moments), axis=(0, 1)))
    best = np.argmin(errors, axis=0)
    for index in np.unique(best):
        yield ridges[index], best == index


def _solve_positive(matrix: Floats, right: Floats) -> Floats:
    factor = linalg.cho_factor(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, right, check_finite=False)
