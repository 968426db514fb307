"""A long short-term memory network as a forecaster. It needs the `deep` extra."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from compendium.arrays import Floats, Ints, compute_scale
from compendium.ship.inputs import check_sample_count, convert_fit_inputs, convert_predict_inputs

_GRID = {"hidden_size": (32, 64, 16), "weight_decay": (0.01, 0.2), "learning_rate": (0.01, 0.003)}
_WINDOW_LENGTH, _WASHOUT, _BATCH_SIZE = 96, 32, 16
_VALIDATION_FRACTION, _VALIDATION_INTERVAL = 0.2, 25
_MAX_STALLED_CHECKS, _DECAY_COUNT, _DECAY_FACTOR = 3, 2, 0.3


class _Trial(NamedTuple):
    loss: float
    learning_rates: list[float]
    """One for each validation interval, up to the one with the lowest loss."""


class LSTM(BaseEstimator):
    """One LSTM layer on all standardised channels, with a linear output for each horizon.

    AdamW minimises the mean over horizons of the logarithm of the MSE, so that each horizon counts
    equally, on random windows of 96 samples without their first 32. The last fifth of the training
    part validates. When its loss stalls the learning rate falls, and the third stall stops the
    training. A coordinate search selects the size, the weight decay and the learning rate. The
    network is then trained on the whole training part, with the selected run's schedule.

    Parameters
    ----------
    max_updates : int
        The most gradient steps in one run.
    random_state : int
        The seed of the weights and of the windows.

    Attributes
    ----------
    settings_ : dict
        The selected `hidden_size`, `weight_decay` and `learning_rate`.
    update_count_ : int
        The number of gradient steps that early stopping selected.
    """

    def __init__(self, max_updates: int = 1500, random_state: int = 0) -> None:
        self.max_updates = max_updates
        self.random_state = random_state

    def fit(self, series: ArrayLike, steps: ArrayLike) -> Self:
        """Fit to `series` (samples, channels), target first, for horizons `steps` in samples."""
        series, steps = convert_fit_inputs(self, series, steps)
        min_count = max(2 * (_WINDOW_LENGTH + steps.max()), 10 * steps.max())
        check_sample_count(series, min_count, f"an LSTM with {steps.max()} steps")
        self.mean_, self.scale_ = series.mean(axis=0), compute_scale(series)
        scaled = self._standardize_series(series)
        settings: dict[str, Any] = {name: values[0] for name, values in _GRID.items()}
        best = self._validate_settings(scaled, steps, settings)
        for name, values in _GRID.items():
            for value in values[1:]:
                trial = self._validate_settings(scaled, steps, settings | {name: value})
                if trial.loss < best.loss:
                    best, settings = trial, settings | {name: value}
        self.network_ = _Network(scaled, steps, settings, self.random_state)
        for learning_rate in best.learning_rates:
            self.network_.run_updates(learning_rate)
        self.settings_ = settings
        self.update_count_ = _VALIDATION_INTERVAL * len(best.learning_rates)
        self.steps_ = steps
        return self

    def predict(self, series: ArrayLike, origins: ArrayLike) -> Floats:
        """Forecast from the row indices `origins` of `series`, as (origins, steps)."""
        series, origins = convert_predict_inputs(self, series, origins)
        outputs = self.network_.predict(self._standardize_series(series), origins)
        return outputs * self.scale_[0] + self.mean_[0]

    def _standardize_series(self, series: Floats) -> Floats:
        return ((series - self.mean_) / self.scale_).astype(np.float32)

    def _validate_settings(self, scaled: Floats, steps: Ints, settings: dict[str, Any]) -> _Trial:
        split = round(len(scaled) * (1 - _VALIDATION_FRACTION))
        network = _Network(scaled[:split], steps, settings, self.random_state)
        origins = np.arange(split - 1, len(scaled) - steps.max())
        truth, start = scaled[origins[:, None] + steps, 0], max(split - _WINDOW_LENGTH, 0)
        rates: list[float] = []
        best, stalled_count, decay_count = _Trial(np.inf, []), 0, 0
        while len(rates) * _VALIDATION_INTERVAL < self.max_updates and decay_count <= _DECAY_COUNT:
            rates.append(settings["learning_rate"] * _DECAY_FACTOR**decay_count)
            network.run_updates(rates[-1])
            errors = network.predict(scaled[start:], origins - start) - truth
            loss, stalled_count = np.log(np.mean(errors**2, axis=0)).mean(), stalled_count + 1
            if loss < best.loss:
                best, stalled_count = _Trial(float(loss), rates.copy()), 0
            elif stalled_count == _MAX_STALLED_CHECKS:
                stalled_count, decay_count = 0, decay_count + 1
        return best


class _Network:
    """The weights, their optimiser and the standardised series that they are trained on."""

    def __init__(self, scaled: Floats, steps: Ints, settings: dict[str, Any], seed: int) -> None:
        import torch

        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.layer = torch.nn.LSTM(scaled.shape[1], settings["hidden_size"], batch_first=True)
            self.readout = torch.nn.Linear(settings["hidden_size"], len(steps))
        self.parameters = [*self.layer.parameters(), *self.readout.parameters()]
        self.optimizer = torch.optim.AdamW(
            self.parameters, weight_decay=settings["weight_decay"], fused=True
        )
        self.inputs = scaled[: -steps.max()]
        self.targets = scaled[np.arange(len(self.inputs))[:, None] + steps, 0]
        self.generator = np.random.default_rng(seed)

    def run_updates(self, learning_rate: float) -> None:
        import torch

        self.optimizer.param_groups[0]["lr"] = learning_rate
        for _ in range(_VALIDATION_INTERVAL):
            starts = self.generator.integers(
                len(self.inputs) - _WINDOW_LENGTH + 1, size=_BATCH_SIZE
            )
            rows = starts[:, None] + np.arange(_WINDOW_LENGTH)
            states = self.layer(torch.from_numpy(self.inputs[rows]))[0][:, _WASHOUT:]
            errors = self.readout(states) - torch.from_numpy(self.targets[rows[:, _WASHOUT:]])
            self.optimizer.zero_grad()
            errors.square().mean(dim=(0, 1)).log().mean().backward()
            torch.nn.utils.clip_grad_norm_(self.parameters, 1.0)
            self.optimizer.step()

    def predict(self, scaled: Floats, origins: Ints) -> Floats:
        import torch

        with torch.no_grad():
            states = self.layer(torch.from_numpy(np.ascontiguousarray(scaled))[None])[0][0]
            return self.readout(states).numpy()[origins].astype(float)
