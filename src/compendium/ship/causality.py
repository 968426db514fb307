"""The backtest's checks that a forecaster returns valid output and does not look ahead."""

from typing import Any

import numpy as np

from compendium.arrays import Floats, Ints, compute_scale, subsample_evenly
from compendium.errors import InputError

_CUT_COUNT = 5
_SEQUENTIAL_ORIGINS = 200
"""A model that refits as it goes is checked on its first origins, since each cut reruns it."""


def compute_outputs(
    name: str, model: Any, series: Floats, origins: Ints, step_count: int
) -> Floats:
    """Compute the forecasts, then any band's two edges, as (1 or 3, origins, steps)."""
    if _is_sequential(model) and hasattr(model, "predict_with_band"):
        return np.array(model.predict_with_band(series, origins))
    outputs = [model.predict(series.copy(), origins.copy())]
    if hasattr(model, "band"):
        outputs += list(model.band(series.copy(), origins.copy()))
        if len(outputs) != 3:
            raise InputError(f"{name}: band must return (low, high); got {len(outputs) - 1} items")
    expected = (len(origins), step_count)
    for output, method in zip(outputs, ("predict", "band", "band"), strict=False):
        if np.shape(output) != expected:
            raise InputError(
                f"{name}: {method} must return shape {expected}; got {np.shape(output)}"
            )
        if not np.isfinite(np.asarray(output, float)).all():
            raise InputError(f"{name}: {method} must return finite values")
    return np.array(outputs, float)


def check_causality(name: str, model: Any, series: Floats, origins: Ints, outputs: Floats) -> None:
    """Raise `InputError` if perturbing the samples after an origin changes `outputs` up to it.

    Five origins are tried, evenly spaced from the first to the last.
    """
    # An offset alone would not change a leaked difference, nor noise alone a leaked mean.
    scale = compute_scale(np.where(np.isnan(series), np.nanmean(series, axis=0), series))
    perturbation = scale * np.random.default_rng(0).normal(1, 1, series.shape)
    origins = origins[:_SEQUENTIAL_ORIGINS] if _is_sequential(model) else origins
    for index in subsample_evenly(np.arange(len(origins)), _CUT_COUNT):
        is_later = np.arange(len(series))[:, None] > origins[index]
        perturbed = np.where(is_later, series + perturbation, series)
        actual = compute_outputs(name, model, perturbed, origins[: index + 1], outputs.shape[2])
        changes = np.abs(actual - outputs[:, : index + 1]).max(axis=(1, 2))
        if (is_changed := changes > 1e-5 * np.nanstd(series[:, 0])).any():
            raise InputError(
                f"{name} looks ahead, or is not deterministic: changing the samples after row "
                f"{origins[index]} changed an earlier {'forecast' if is_changed[0] else 'band'}"
            )


def _is_sequential(model: Any) -> bool:
    """Read the class's own `is_sequential`: a subclass may override `predict`."""
    return bool(vars(type(model)).get("is_sequential"))
