"""The models that every comparison includes."""

import time
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from sklearn.base import BaseEstimator, clone

from compendium.arrays import Floats
from compendium.ship.adaptive_var import AdaptiveVectorAR
from compendium.ship.arma import ARMA
from compendium.ship.ensemble.stack import LaguerreStack
from compendium.ship.forecaster import Persistence, build_delay_vectors
from compendium.ship.grey import apply_ago, apply_iago
from compendium.ship.inputs import convert_fit_inputs, convert_predict_inputs
from compendium.studies import pitch, roll, ship
from compendium.studies.comparison.deep import DEEP_MODELS
from compendium.studies.comparison.protocol import BAND_COVERAGE, Losses, ProtocolBacktest


class IteratedGrey(BaseEstimator):
    """The pitch paper's one-step model at its own sample rate, fed its own forecasts.

    Parameters
    ----------
    model : forecaster
        Unfitted. Once fitted, its attribute `model_` is a `Grey`.
    stride : int
        The number of the log's samples in one of the model's steps. A horizon between two steps
        is interpolated by a cubic spline.
    sample_count : int
        The model is fitted to this many of its own steps, at the end of the training part.
    """

    def __init__(self, model: Any, stride: int, sample_count: int) -> None:
        self.model = model
        self.stride = stride
        self.sample_count = sample_count

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Fit to the first channel of `series` (samples, channels), for `steps` in samples."""
        series, steps = convert_fit_inputs(self, series, steps)
        rows = np.arange(len(series))[:: -self.stride][: self.sample_count][::-1]
        self.grey_ = clone(self.model).fit(series[rows, :1], np.array([1])).model_
        self.first_row_, self.steps_ = rows[0], steps
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps)."""
        series, origins = convert_predict_inputs(self, series, origins)
        grey, stride = self.grey_, self.stride
        x = series[self.first_row_ :, 0] - grey.mean_
        sums = np.empty(len(x))
        for phase in range(stride):
            sums[phase::stride] = apply_ago(x[phase::stride])
        width = grey.lags + 2
        paths = build_delay_vectors(sums, origins - self.first_row_, width, stride)
        for _ in range(-(-self.steps_.max() // stride)):
            # One series whose running sum passes through each origin's last sums in turn.
            joined = apply_iago(paths[:, -width:].ravel()) + grey.mean_
            forecasts = grey.predict(joined, np.arange(width - 1, len(joined), width))
            paths = np.hstack([paths, paths[:, -1:] + forecasts - grey.mean_])
        values = np.diff(paths) + grey.mean_
        offsets = stride * (np.arange(values.shape[1]) - grey.lags)
        return CubicSpline(offsets, values, axis=1)(self.steps_)


def build_roll_paper(test: ProtocolBacktest) -> list[Any]:
    """Build the roll study's `paper`, with one network for each of that study's seeds."""
    settings = roll.Settings.from_parameters()
    return roll.build_paper_models(
        test,
        settings.model_seeds,
        settings.nodes,
        settings.spectral_radius,
        settings.max_dimension,
        settings.dimension_tolerance,
    )


def build_pitch_paper(test: ProtocolBacktest) -> list[Any]:
    """Build the pitch study's `paper`, with that study's sample rate and training length."""
    settings = pitch.Settings.from_parameters()
    stride = max(1, round(test.log.rate_hz / pitch.RATE_HZ))
    sample_count = round(settings.samples * settings.train_share)
    return [IteratedGrey(pitch.build_paper_model(), stride, sample_count)]


_BUILDERS: dict[str, Callable[[ProtocolBacktest], list[Any]]] = {
    "persistence": lambda _: [Persistence()],
    "ar": lambda test: [ship.build_ar(test)],
    "arma": lambda _: [ARMA()],
    "var": lambda test: [ship.build_var(test)],
    "adaptive_var": lambda test: [AdaptiveVectorAR(ship.build_var(test).max_order)],
    "pitch_paper": build_pitch_paper,
    "roll_paper": build_roll_paper,
    "lstm": lambda _: [DEEP_MODELS["lstm"]()],
    "chronos2": lambda _: [DEEP_MODELS["chronos2"]()],
    "improved_frozen": lambda _: [LaguerreStack(BAND_COVERAGE, adaptive=False)],
    "improved": lambda _: [LaguerreStack(BAND_COVERAGE)],
}
BASELINES = tuple(_BUILDERS)


def measure_baseline(name: str, test: ProtocolBacktest) -> Losses:
    """Build, fit and score the baseline `name`."""
    channels = roll.get_inputs(test) if name == "roll_paper" else None
    start = time.process_time()
    seeds = _BUILDERS[name](test)
    tuning_seconds = time.process_time() - start
    losses = test.measure_losses(name, seeds, channels)
    return losses._replace(fit_seconds=tuning_seconds + losses.fit_seconds)
