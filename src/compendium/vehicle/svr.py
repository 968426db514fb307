"""The vehicle paper's black box: one ε-SVR per state, from {η, ν, τ}(k) to {η, ν}(k + 1)."""

from copy import copy
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from compendium.arrays import Floats, Ints, compute_scale, subsample_evenly
from compendium.errors import InputError
from compendium.optimize.svr import MAX_SAMPLES, FixedSVR, SwarmSVR
from compendium.validation import check_integer
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.kernel_sum import KernelSum
from compendium.vehicle.kinematics import WORLD_Z, rotate_to_body_axes
from compendium.vehicle.model import VehicleModel
from compendium.vehicle.pose import compute_poses, integrate_pose

Scaling = Literal["standard", "range", "none"]


class StateSVR(VehicleModel):
    """One RBF ε-SVR per state, from the state and inputs at one sample to the next state.

    This is the model of Bian, Kou and Xiang (2019), doi:10.11918/j.issn.0367-6234.201807078.

    Parameters
    ----------
    search : SwarmSVR, optional
        Chooses (C, ε, γ), with γ = 1 / σ², for outputs of unit variance. None takes LIBSVM's
        defaults: C = 1, ε = 0.1 and γ = 1 / feature count.
    per_output : bool
        Search once for each state instead of once for all.
    search_pairs, fit_pairs : int or None
        The largest number of evenly spaced pairs in the search and in the final fit. None means
        all, up to `MAX_SAMPLES`.
    scaling : {"standard", "range", "none"}
        Scale each feature to unit variance, to [−1, 1], or not at all.

    Attributes
    ----------
    searches_ : list of SwarmSVR
        The fitted searches.
    pairs_ : dict
        The numbers of pairs that were `available`, `searched` and `fitted`.

    Examples
    --------
    >>> import pandas as pd
    >>> t = np.arange(200) / 10
    >>> table = pd.DataFrame({"t": t, "u": np.sin(t), "thrust": np.cos(t)})
    >>> search = SwarmSVR(particles=4, generations=3, random_state=0)
    >>> StateSVR(search, search_pairs=50).fit(table, inputs=["thrust"]).pairs_
    {'available': 199, 'searched': 50, 'fitted': 199}
    """

    def __init__(
        self,
        search: SwarmSVR | None = None,
        per_output: bool = False,
        search_pairs: int | None = 400,
        fit_pairs: int | None = 2000,
        scaling: Scaling = "standard",
    ) -> None:
        self.search = search
        self.per_output = per_output
        self.search_pairs = search_pairs
        self.fit_pairs = fit_pairs
        self.scaling = scaling

    def refit(self, runs: TrajectoryDataset, fit_pairs: int | None) -> Self:
        """Fit a copy to at most `fit_pairs` pairs of `runs`, keeping (C, ε, γ) and the scales."""
        check_is_fitted(self, "layout_")
        model = copy(self).set_params(fit_pairs=fit_pairs)
        model._fit_regressors(runs, model._select_pairs(runs))
        return model

    def _fit(self, runs: TrajectoryDataset) -> None:
        rows = self._select_pairs(runs)
        x, y = self._build_pairs(runs, rows)
        self._x_scale, self._y_scale = _fit_scale(x, self.scaling), _fit_scale(y, "standard")
        x, y = _apply_scale(x, self._x_scale), _apply_scale(y, self._y_scale)
        searched = subsample_evenly(
            np.arange(len(rows)), _check_pair_count("search_pairs", self.search_pairs)
        )
        self.pairs_ = {"searched": len(searched)}
        self.searches_ = [
            clone(self.search).fit(x[searched], outputs[searched])
            for outputs in np.hsplit(y, y.shape[1] if self.per_output else 1)
            if self.search is not None
        ]
        self._fit_regressors(runs, rows)

    def _select_pairs(self, runs: TrajectoryDataset) -> Ints:
        return subsample_evenly(runs.find_origins(), _check_pair_count("fit_pairs", self.fit_pairs))

    def _fit_regressors(self, runs: TrajectoryDataset, rows: Ints) -> None:
        x, y = self._build_pairs(runs, rows)
        x, y = _apply_scale(x, self._x_scale), _apply_scale(y, self._y_scale)
        defaults: dict[str, Any] = {"C": 1.0, "gamma": 1 / x.shape[1], "epsilon": 0.1}
        chosen = [search.best_estimator_.get_params() for search in self.searches_] or [defaults]
        self._regressors = [
            KernelSum(FixedSVR(**parameters).fit(x, outputs))
            for parameters, outputs in zip(chosen, np.hsplit(y, len(chosen)), strict=True)
        ]
        self.pairs_ = {
            "available": len(runs.find_origins()),
            "searched": self.pairs_["searched"],
            "fitted": len(rows),
        }

    def _predict_outputs(self, features: Floats) -> Floats:
        x, (mean, std) = _apply_scale(features, self._x_scale), self._y_scale
        return mean + std * np.concatenate([part.evaluate(x) for part in self._regressors], axis=1)

    def _build_pairs(self, runs: TrajectoryDataset, rows: Ints) -> tuple[Floats, Floats]:
        targets = runs.state[rows + 1][:, runs.layout.state_indices]
        return _build_state_features(runs, rows), targets

    def _forecast(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> Floats:
        features = _build_state_features(runs, origins)
        inputs, indices = _build_input_features(runs, slice(None)), runs.layout.state_indices
        outputs, states = (
            np.empty((len(origins), steps, len(indices))),
            np.zeros((len(origins), steps, 12)),
        )
        for k in range(steps):
            features[:, len(indices) :] = inputs[origins + k]
            features[:, : len(indices)] = outputs[:, k] = self._predict_outputs(features)
        states[..., indices] = outputs
        return states


class IncrementSVR(StateSVR):
    """The same learner on another representation: ν(k + 1) − ν(k), with the pose integrated.

    The features are the velocities, the inputs, and the vertical and the wind in body axes.
    Parameters and attributes are those of `StateSVR`.
    """

    def _build_pairs(self, runs: TrajectoryDataset, rows: Ints) -> tuple[Floats, Floats]:
        velocity = runs.velocity[rows]
        features = _build_body_features(runs, rows, velocity, runs.attitude[rows])
        return features, runs.velocity[rows + 1] - velocity

    def _forecast(self, runs: TrajectoryDataset, origins: Ints, steps: int) -> Floats:
        velocity, attitude = runs.velocity[origins], runs.attitude[origins]
        velocities = np.empty((len(origins), steps, velocity.shape[1]))
        for k in range(steps):
            features = _build_body_features(runs, origins + k, velocity, attitude)
            velocities[:, k] = velocity + self._predict_outputs(features)
            ends = np.stack([velocity, velocities[:, k]], axis=1)
            attitude = compute_poses(runs.layout, attitude, ends)[:, 1, 3:]
            velocity = velocities[:, k]
        return integrate_pose(runs, origins, velocities)


def _build_state_features(runs: TrajectoryDataset, rows: Ints) -> Floats:
    return np.hstack(
        [runs.state[rows][:, runs.layout.state_indices], _build_input_features(runs, rows)]
    )


def _build_input_features(runs: TrajectoryDataset, rows: Ints | slice) -> Floats:
    return np.hstack([runs.controls[rows], runs.wind[rows, : 2 * runs.layout.has_body_wind]])


def _build_body_features(
    runs: TrajectoryDataset, rows: Ints, velocity: Floats, attitude: Floats
) -> Floats:
    parts = [velocity, runs.controls[rows]]
    if runs.layout.has_tilt:
        parts.insert(1, rotate_to_body_axes(attitude, WORLD_Z)[:, :2])
    if runs.layout.has_body_wind:
        parts.append(rotate_to_body_axes(attitude, runs.wind[rows])[:, :2])
    return np.hstack(parts)


def _check_pair_count(name: str, count: int | None) -> int:
    return MAX_SAMPLES if count is None else check_integer(name, count, 2, MAX_SAMPLES)


def _fit_scale(values: Floats, scaling: Scaling) -> tuple[Floats, Floats]:
    """Return each column's offset and divisor."""
    if scaling == "standard":
        return values.mean(axis=0), compute_scale(values)
    if scaling == "range":
        # The mean and standard deviation of two points are their midpoint and half their range.
        return _fit_scale(np.array([values.min(axis=0), values.max(axis=0)]), "standard")
    if scaling == "none":
        return np.zeros(values.shape[1]), np.ones(values.shape[1])
    raise InputError(f"scaling must be 'standard', 'range' or 'none'; got {scaling!r}")


def _apply_scale(values: Floats, scale: tuple[Floats, Floats]) -> Floats:
    return (values - scale[0]) / scale[1]
