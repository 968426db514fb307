"""The pitch paper's SVR forecasters, and the selection of the settings that it does not print."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from compendium.arrays import Floats
from compendium.optimize.svr import FixedSVR, SwarmSVR
from compendium.ship.baselines import scan_ar_orders
from compendium.ship.forecaster import Lagged, add_scaling
from compendium.ship.grey import READINGS, Grey, Reading
from compendium.ship.inputs import convert_fit_inputs, convert_predict_inputs
from compendium.ship.selection import select_settings

SCALERS = {"unit": MinMaxScaler(), "symmetric": MinMaxScaler((-1, 1)), "standard": StandardScaler()}
CANDIDATES: dict[str, Sequence[Any]] = {
    "reading": READINGS,
    "epsilon": (0.01, 0.001, 0.1),
    "scaling": tuple(SCALERS),
}
"""The values that validation tries for each setting that the paper leaves open."""


def build_model(
    svr: SwarmSVR | FixedSVR,
    lags: int,
    scaling: str,
    epsilon: float,
    reading: Reading | None = None,
    **svr_parameters: Any,
) -> Grey | Lagged:
    """Build a copy of `svr`, inside a scaler, inside the grey step.

    Parameters
    ----------
    svr : SwarmSVR or FixedSVR
    lags : int
    scaling : {"unit", "symmetric", "standard"}
    epsilon : float
        Half the tube's width, on the scaled target.
    reading : str, optional
        As for `Grey`. Without it the model is the direct SVR.
    **svr_parameters
        Set on the copy.
    """
    svr = clone(svr).set_params(epsilon=epsilon, **svr_parameters)
    regressor = add_scaling(svr, SCALERS[scaling])
    return Grey(regressor, lags, reading) if reading else Lagged(regressor, lags)


def get_search(model: Grey | Lagged) -> Any:
    """Get the fitted SVR inside a fitted `model` from `build_model`."""
    regressor = model.regressor_ if isinstance(model, Grey) else model.regressors_[0]
    return regressor.regressor_[-1]


def select_lags(training: Floats, max_order: int) -> int:
    """Select the AR order, up to `max_order`, with the least mean absolute error on `training`."""
    return int(scan_ar_orders(training, max_order).argmin()) + 1


def select_design(
    search: SwarmSVR, grid: Mapping[str, Sequence[Any]], training: Floats, max_order: int
) -> dict[str, Any]:
    """Select the arguments of `build_model`: the lags by the AR scan, and the rest by validation.

    Parameters
    ----------
    search : SwarmSVR
        Tunes each candidate.
    grid : mapping of str to sequence
        The candidates for `reading`, `epsilon` and `scaling`.
    training : ndarray of shape (sample_count,)
    max_order : int
    """
    grid = {"lags": [select_lags(training, max_order)], **grid}
    return select_settings(partial(build_model, search), grid, training)


class ValidatedSVR(BaseEstimator):
    """`select_design` and `build_model` as one forecaster, on the first channel alone.

    Parameters
    ----------
    search : SwarmSVR
        Tunes the selected model.
    selection_search, grid, max_order
        Passed to `select_design`.

    Attributes
    ----------
    design_ : dict
    model_ : Grey or Lagged
    """

    def __init__(
        self,
        search: SwarmSVR,
        selection_search: SwarmSVR,
        grid: Mapping[str, Sequence[Any]],
        max_order: int,
    ) -> None:
        self.search = search
        self.selection_search = selection_search
        self.grid = grid
        self.max_order = max_order

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Fit to the first channel of `series` (samples, channels). `Grey` needs `steps` 1."""
        series, steps = convert_fit_inputs(self, series, steps)
        self.design_ = select_design(self.selection_search, self.grid, series[:, 0], self.max_order)
        self.model_ = build_model(self.search, **self.design_).fit(series[:, :1], steps)
        self.steps_ = steps
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps)."""
        series, origins = convert_predict_inputs(self, series, origins)
        return self.model_.predict(series[:, :1], origins)
