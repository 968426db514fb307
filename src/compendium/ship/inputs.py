"""The estimator conventions that all forecasters share: parameters, `fit` and `predict` inputs."""

import inspect
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from compendium.arrays import Floats, Ints
from compendium.errors import InputError
from compendium.validation import convert_array

MAX_STEP = 100_000
"""The longest horizon, in samples."""


class ParameterMixin:
    """The part of `BaseEstimator` that `sklearn.clone` needs.

    Importing scikit-learn would add half a second to `compendium forecast` and `calm`.
    """

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the constructor's arguments. None is an estimator, so `deep` has no effect."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **parameters: Any) -> Self:
        """Replace constructor arguments. They take effect at the next `fit`."""
        if unknown := parameters.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no parameter {min(unknown)!r}")
        vars(self).update(parameters)
        return self

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{type(self).__name__}({arguments})"


def convert_fit_inputs(model: Any, series: ArrayLike, steps: ArrayLike) -> tuple[Floats, Ints]:
    """Validate the arguments of `fit`, and record the channels on the model.

    The model counts as unfitted until its `fit` assigns `steps_`, which it should do last.

    Parameters
    ----------
    model : forecaster
        Gains `n_features_in_` and, for a DataFrame, `feature_names_in_`.
    series : array_like or DataFrame of shape (sample_count, channel_count) or (sample_count,)
        The target comes first.
    steps : int or array_like of int
        The horizons, in samples.

    Returns
    -------
    series : ndarray of shape (sample_count, channel_count)
    steps : ndarray of shape (step_count,)
    """
    values, indices = _convert_series(model, series), _convert_indices("steps", steps, 1, MAX_STEP)
    for name in ("steps_", "feature_names_in_"):
        vars(model).pop(name, None)
    model.n_features_in_ = values.shape[1]
    if isinstance(series, pd.DataFrame):
        model.feature_names_in_ = series.columns.to_numpy(object)
    return values, indices


def convert_predict_inputs(
    model: Any, series: ArrayLike, origins: ArrayLike
) -> tuple[Floats, Ints]:
    """Validate the arguments of `predict` against what `fit` saw.

    Parameters
    ----------
    model : forecaster
    series : array_like or DataFrame of shape (sample_count, channel_count) or (sample_count,)
        A DataFrame's columns are matched by name if the model was fitted to one.
    origins : int or array_like of int
        Row indices into `series`, in any order.

    Returns
    -------
    series : ndarray of shape (sample_count, channel_count)
    origins : ndarray of shape (origin_count,)
    """
    check_fitted(model, "steps_")
    names = list(getattr(model, "feature_names_in_", []))
    if isinstance(series, pd.DataFrame) and names and list(series) != names:
        if not set(names) <= set(series):
            raise InputError(f"series must have the columns {names}; got {list(series)}")
        series = series[names]
    values = _convert_series(model, series)
    if values.shape[1] != model.n_features_in_:
        raise InputError(
            f"series must have {model.n_features_in_} channels, as in fit; got shape {values.shape}"
        )
    return values, _convert_indices("origins", origins, 0, len(values) - 1)


def check_fitted(model: Any, attribute: str) -> None:
    """Raise `NotFittedError` unless `model` has the `attribute` that its `fit` assigns last."""
    if not hasattr(model, attribute):
        from sklearn.exceptions import NotFittedError  # See ParameterMixin.

        raise NotFittedError(f"this {type(model).__name__} is not fitted: call fit first")


def check_sample_count(series: Floats, min_count: int, requirement: str) -> None:
    """Raise `InputError` if `series` has fewer than the `min_count` rows of `requirement`."""
    if len(series) < min_count:
        raise InputError(
            f"too short to learn from: {len(series)} samples without a gap, "
            f"where {requirement} needs {min_count}"
        )


def find_varying_channels(series: Floats) -> Ints:
    """Find the columns that are not constant. Raise `InputError` if the target is."""
    if 0 not in (indices := np.flatnonzero(np.ptp(series, axis=0))):
        raise InputError("the target, which is the first channel of series, is constant")
    return indices


def _convert_series(model: Any, series: ArrayLike) -> Floats:
    if isinstance(series, pd.DataFrame | pd.Series):
        # NumPy would convert timestamps to floats without an error.
        for name, dtype in pd.DataFrame(series).dtypes.items():
            if dtype.kind in "mM":
                raise InputError(f"series must hold only channels; column {name!r} holds times")
    values = convert_array("series", series, (1, 2), getattr(model, "accepts_gaps", False))
    return values.reshape(len(values), -1)


def _convert_indices(name: str, indices: ArrayLike, low: int, high: int) -> Ints:
    values = np.atleast_1d(convert_array(name, indices, (0, 1)))
    if np.asarray(indices).dtype == bool:
        raise InputError(f"{name} must be integers from {low} to {high}; got booleans")
    if (invalid := values[(values < low) | (values > high) | (values % 1 != 0)]).size:
        raise InputError(f"{name} must be integers from {low} to {high}; got {invalid[0]:g}")
    return values.astype(np.int64)
