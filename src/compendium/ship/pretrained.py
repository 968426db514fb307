"""Chronos-2, a pretrained time-series model, as a forecaster. It needs the `deep` extra."""

import hashlib
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from compendium.arrays import Floats
from compendium.ship.inputs import convert_fit_inputs, convert_predict_inputs
from compendium.validation import check_integer

_QUANTILES = [0.5, 0.05, 0.95]
_BATCH_ORIGINS = 8


class Chronos2(BaseEstimator):
    """Zero-shot forecasts from the recent past of all channels: the median and a 90% band.

    Parameters
    ----------
    context_length : int
        The number of samples, up to and including the origin, that the model sees.
    checkpoint : str
        A model's name on the Hugging Face Hub, or a directory.
    """

    def __init__(self, context_length: int = 512, checkpoint: str = "amazon/chronos-2") -> None:
        self.context_length = context_length
        self.checkpoint = checkpoint

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Load the weights and record the horizons `steps`. Nothing is learned from `series`."""
        _, steps = convert_fit_inputs(self, series, steps)
        check_integer("context_length", self.context_length, 1, 8192)
        _load_pipeline(self.checkpoint)
        # Keyed by the context's values, so `band`, the look-ahead check and another target of the
        # same log repeat no inference.
        self.quantiles_: dict[bytes, Floats] = getattr(self, "quantiles_", {})
        self.steps_ = steps
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps)."""
        return self._compute_quantiles(series, origins)[..., 0]

    def band(self, series: ArrayLike, origins: ArrayLike) -> tuple[Floats, Floats]:
        """Compute the 5% and 95% quantiles, each (origins, steps)."""
        quantiles = self._compute_quantiles(series, origins)
        return quantiles[..., 1], quantiles[..., 2]

    def _compute_quantiles(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        series, origins = convert_predict_inputs(self, series, origins)
        contexts = [series[max(row + 1 - self.context_length, 0) : row + 1].T for row in origins]
        keys = [self._compute_keys(context) for context in contexts]
        missing = [index for index, key in enumerate(keys) if key[0] not in self.quantiles_]
        for start in range(0, len(missing), _BATCH_ORIGINS):
            batch = missing[start : start + _BATCH_ORIGINS]
            outputs, _ = _load_pipeline(self.checkpoint).predict_quantiles(
                [contexts[index].astype(np.float32) for index in batch],
                prediction_length=int(self.steps_.max()),
                quantile_levels=_QUANTILES,
            )
            for index, output in zip(batch, outputs, strict=True):
                self.quantiles_.update(zip(keys[index], output.numpy().astype(float), strict=True))
        return np.array([self.quantiles_[key[0]][self.steps_ - 1] for key in keys])

    def _compute_keys(self, context: Floats) -> list[bytes]:
        """Identify each channel's forecast. The model does not depend on the channels' order."""
        digests = [hashlib.sha256(channel.tobytes()).digest() for channel in context]
        settings = repr((self.checkpoint, self.steps_.max())).encode()
        group = hashlib.sha256(b"".join([settings, *sorted(digests)])).digest()
        return [group + digest for digest in digests]


@cache
def _load_pipeline(checkpoint: str) -> Any:
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained(checkpoint, device_map="cpu")
