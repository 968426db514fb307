"""The residual network, fitted to the linearised errors of a physical model.

To first order, a window's errors are linear in the accelerations that are added during its blocks.
Training against that linear map needs no simulation, which makes a full cross-validation cheap.
"""

import numpy as np
from scipy import optimize

from compendium.arrays import Floats
from compendium.vehicle.statespace.integrator import Parameters
from compendium.vehicle.statespace.windows import Linearization, Simulation

HIDDEN_COUNT = 10
_HIDDEN_WEIGHT_STD = 0.4
_MAX_ITERATIONS = 40


class NetworkProblem:
    """The network's weights, as one vector in units of their prior standard deviations.

    Parameters
    ----------
    simulation : Simulation
        Of the physical model. The network fades outside the range of its terms.
    output_std : ndarray of shape (d,)
        The prior standard deviation of each axis's output weights.
    """

    def __init__(self, simulation: Simulation, output_std: Floats) -> None:
        self._width, self._output_std = (
            simulation.parameters.whitening.shape[1],
            output_std[:, None],
        )
        inputs = simulation.features[..., : self._width].reshape(-1, self._width)
        covariance = np.atleast_2d(np.cov(inputs[:, 1:].T))
        covariance += np.diag(0.02 * np.diag(covariance) + 1e-6)
        root = np.linalg.inv(np.linalg.cholesky(covariance))
        whitening = np.column_stack([-root @ inputs[:, 1:].mean(axis=0), root])
        radius = np.quantile(np.linalg.norm(inputs @ whitening.T, axis=1), 0.995)
        self._whitening = np.ascontiguousarray(whitening / max(radius, 1.0))

    def draw_start(self, seed: int) -> Floats:
        """Draw the hidden weights. The output weights start at zero."""
        hidden = np.random.default_rng(seed).normal(size=HIDDEN_COUNT * self._width)
        hidden /= _HIDDEN_WEIGHT_STD * np.sqrt(self._width)
        return np.r_[hidden, np.zeros(HIDDEN_COUNT * len(self._output_std))]

    def add_network(self, physical: Parameters, weights: Floats) -> Parameters:
        """Add the network with `weights` to a model that has none."""
        hidden, output = self._split_weights(weights)
        coefficients = np.hstack([physical.coefficients, output])
        return physical._replace(
            coefficients=coefficients, hidden_weights=hidden, whitening=self._whitening
        )

    def fit(
        self, linear: Linearization, start: Floats, held_out: slice = slice(0)
    ) -> tuple[Floats, Floats]:
        """Minimise the linearised loss by L-BFGS.

        Parameters
        ----------
        linear : Linearization
            Of the model with the weights `start`.
        start : ndarray
        held_out : slice
            The windows not to train on.

        Returns
        -------
        weights : ndarray
        change : ndarray of shape (window_count, checkpoint_count * d)
            Their predicted effect on the weighted errors of every window.
        """
        (count, error_count, d, _), width = linear.influence.shape, self._width
        # Single precision halves the time. The network sees the block means of its inputs.
        inputs = linear.simulation.features[..., :width].astype(np.float32).reshape(-1, width)
        influence = linear.influence.swapaxes(2, 3).astype(np.float32, "C")
        influence = influence.reshape(count, error_count, -1)
        excess = np.sum((inputs @ self._whitening.T) ** 2, axis=1, keepdims=True) - 1
        fade = np.exp(-(np.clip(excess, 0, 5) ** 2)).astype(np.float32)

        def compute_effect(weights: Floats) -> tuple[Floats, Floats, Floats]:
            hidden, output = map(np.float32, self._split_weights(weights))
            totals = inputs @ hidden.T
            gains = 1 / np.sqrt(1 + totals**2)
            activations = fade * gains * totals
            effect = influence @ (activations @ output.T).reshape(count, -1, 1)
            return effect[..., 0], activations, fade * gains * gains * gains

        initial_effect = compute_effect(start)[0]

        def compute_loss(weights: Floats) -> tuple[float, Floats]:
            effect, activations, slopes = compute_effect(weights)
            errors = linear.errors + (effect - initial_effect)
            errors[held_out] = 0
            by_output = (errors[:, None].astype(np.float32) @ influence).reshape(-1, d)
            by_total = by_output @ self._split_weights(weights)[1].astype(np.float32) * slopes
            by_hidden_weight = _HIDDEN_WEIGHT_STD * (by_total.T @ inputs)
            by_output_weight = self._output_std * (by_output.T @ activations)
            gradient = np.r_[by_hidden_weight.ravel(), by_output_weight.ravel()] + weights
            return float(np.sum(errors**2) + weights @ weights) / 2, gradient

        weights = optimize.minimize(
            compute_loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _MAX_ITERATIONS}
        ).x
        return weights, (compute_effect(weights)[0] - initial_effect).astype(float)

    def _split_weights(self, weights: Floats) -> tuple[Floats, Floats]:
        hidden, output = np.split(weights, [HIDDEN_COUNT * self._width])
        return (
            _HIDDEN_WEIGHT_STD * hidden.reshape(HIDDEN_COUNT, -1),
            self._output_std * output.reshape(-1, HIDDEN_COUNT),
        )
