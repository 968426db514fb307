"""Selection of a one-step forecaster's settings by its error inside the training part."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from compendium.arrays import Floats
from compendium.caching import cache_result
from compendium.ship.forecaster import Forecaster


def compute_holdout_rmse(model: Forecaster, training: Floats) -> float:
    """Fit to the first half of the training part, and score one-step forecasts of the second.

    Halves mirror the pitch paper's own split: a short holdout would hide a running sum's drift.

    Parameters
    ----------
    model : Forecaster
        Fitted in place.
    training : ndarray of shape (sample_count,)

    Returns
    -------
    float
        The RMSE, in the unit of `training`.
    """
    series, split = training[:, None], len(training) // 2
    origins = np.arange(split - 1, len(series) - 1)
    model.fit(series[:split], np.array([1]))
    return float(np.sqrt(np.mean((model.predict(series, origins) - series[origins + 1]) ** 2)))


@cache_result
def select_settings(
    build_model: Callable[..., Forecaster], grid: Mapping[str, Sequence[Any]], training: Floats
) -> dict[str, Any]:
    """Minimise `compute_holdout_rmse` over one setting at a time, in the order of `grid`.

    Parameters
    ----------
    build_model : callable
        Takes the settings as keywords, and returns an unfitted forecaster.
    grid : mapping of str to sequence
        The candidates for each setting. The search starts from the first of each.
    training : ndarray of shape (sample_count,)

    Returns
    -------
    dict
        The selected value of each setting.

    Examples
    --------
    >>> from compendium import AR
    >>> select_settings(AR, {"order": [1, 2]}, np.sin(0.5 * np.arange(100)))
    {'order': 2}
    """

    @cache
    def compute_loss(**settings: Any) -> float:
        return compute_holdout_rmse(build_model(**settings), training)

    selected = {name: candidates[0] for name, candidates in grid.items()}
    for name, candidates in grid.items():
        if len(candidates) > 1:
            losses = [compute_loss(**selected | {name: value}) for value in candidates]
            selected[name] = candidates[int(np.argmin(losses))]
    return selected
