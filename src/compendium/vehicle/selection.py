"""Choosing the settings that the vehicle paper leaves open, on the training runs alone."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from compendium.arrays import Floats, compute_scale, subsample_evenly
from compendium.caching import cache_result
from compendium.parallel import open_thread_pool
from compendium.vehicle.baselines import plan_validation
from compendium.vehicle.dataset import TrajectoryDataset
from compendium.vehicle.folds import Fold
from compendium.vehicle.svr import StateSVR

_FOLD_COUNT, _ORIGINS_PER_FOLD = 2, 100
_MIN_CURVE_PAIRS = 100
_ERROR_MARGIN = 1.05


class Candidate(NamedTuple):
    """One setting that was tried.

    Attributes
    ----------
    label : str
    changes : dict
        Its parameters that differ from the starting model's.
    model : StateSVR
        Fitted to all training runs.
    error : float
        From `compute_validation_error`.
    """

    label: str
    changes: dict[str, Any]
    model: StateSVR
    error: float


def compute_validation_error(
    model: StateSVR, runs: TrajectoryDataset, fit_pairs: int | None
) -> float:
    """Refit the regressors without each of the last two folds, and score them on that fold.

    Parameters
    ----------
    model : StateSVR
        Fitted. Its (C, ε, γ) and scales are kept.
    runs : TrajectoryDataset
        The training runs.
    fit_pairs : int or None
        The largest number of pairs in each refit.

    Returns
    -------
    float
        The geometric mean of the NRMSE over all states, over those folds and two horizons: one
        sample, and 10 s or as far as the folds allow.
    """
    folds, horizons = plan_validation(runs)
    steps, std = int(horizons[-1]), compute_scale(runs.state)

    def compute_errors(fold: Fold) -> Floats:
        training, held = fold
        origins = subsample_evenly(held.find_origins(steps), _ORIGINS_PER_FOLD)
        forecasts = model.refit(training, fit_pairs).forecast(held, origins, steps)
        scaled = (forecasts - held.state[held.get_future_rows(origins, steps)]) / std
        return np.mean(scaled[:, [0, -1]][..., runs.layout.state_indices] ** 2, (0, 2))

    with open_thread_pool() as pool:
        errors = list(pool.map(compute_errors, folds[-_FOLD_COUNT:]))
    return float(np.exp(np.mean(np.log(np.maximum(errors, 1e-300))) / 2))


@cache_result
def compare_settings(
    model: StateSVR, runs: TrajectoryDataset, alternatives: Mapping[str, Mapping[str, Any]]
) -> list[Candidate]:
    """Try alternatives in turn, keeping each one that lowers the validation error.

    Parameters
    ----------
    model : StateSVR
        The starting settings.
    runs : TrajectoryDataset
        The training runs.
    alternatives : mapping of str to mapping
        Arguments of `set_params`, by label. Each is applied to the best candidate so far.

    Returns
    -------
    list of Candidate
        The start, then one per alternative. The one with the least `error` is the choice.
    """
    candidates: list[Candidate] = []
    for label, alternative in {"starting values": {}, **alternatives}.items():
        kept = min(candidates, key=lambda c: c.error).changes if candidates else {}
        changes = kept | dict(alternative)
        fitted = clone(model).set_params(**changes).fit(runs)
        error = compute_validation_error(fitted, runs, fitted.fit_pairs)
        candidates.append(Candidate(label, changes, fitted, error))
    return candidates


@cache_result
def compute_learning_curve(model: StateSVR, runs: TrajectoryDataset, max_pairs: int) -> pd.Series:
    """Compute the validation error against the number of fitted pairs, which doubles each time.

    Parameters
    ----------
    model : StateSVR
        Fitted. Its (C, ε, γ) and scales are kept.
    runs : TrajectoryDataset
        The training runs.
    max_pairs : int
        The curve ends here, or at all the pairs that the folds leave for training.

    Returns
    -------
    Series
        `compute_validation_error`, indexed by the increasing number of pairs.
    """
    folds = plan_validation(runs)[0][-_FOLD_COUNT:]
    counts = [min(max_pairs, *(len(training.find_origins()) for training, _ in folds))]
    while counts[0] >= 2 * _MIN_CURVE_PAIRS:
        counts.insert(0, counts[0] // 2)
    return pd.Series({count: compute_validation_error(model, runs, count) for count in counts})


def select_pair_count(curve: pd.Series, max_pairs: int) -> int:
    """Select the largest number of pairs whose validation error is within 5% of the least.

    Parameters
    ----------
    curve : Series
        From `compute_learning_curve`.
    max_pairs : int
        Returned if the curve's last point qualifies, since the final fit has no held-out fold.
    """
    count = int(curve.index[curve <= _ERROR_MARGIN * curve.min()].max())
    return max_pairs if count == curve.index[-1] else count


@cache_result
def refit_models(
    models: Sequence[StateSVR], runs: TrajectoryDataset, pair_count: int
) -> list[StateSVR]:
    """Refit each of the fitted `models` to `pair_count` pairs, keeping its (C, ε, γ)."""
    with open_thread_pool() as pool:
        return list(pool.map(lambda model: model.refit(runs, pair_count), models))


def list_parameters_at_bounds(models: Sequence[StateSVR]) -> list[str]:
    """List the parameters on whose bound any search of the fitted `models` ended."""
    return sorted({name for m in models for search in m.searches_ for name in search.at_bounds_})
