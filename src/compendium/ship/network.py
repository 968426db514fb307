"""The pitch paper's rival, a back-propagation network with one hidden layer."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from compendium.activation import tanh
from compendium.arrays import Floats
from compendium.jit import compile_kernel
from compendium.validation import check_integer

WEIGHT_DECAY, GRADIENT_TOLERANCE = 1e-4, 1e-6


class TanhNetwork(RegressorMixin, BaseEstimator):
    """scikit-learn's `MLPRegressor` with tanh units and L-BFGS, but with a compiled gradient.

    It has the same loss and the same initial weights for a seed, and trains several times faster.

    Parameters
    ----------
    hidden : int
        The number of hidden units.
    max_iterations : int
    random_state : int, optional

    Examples
    --------
    >>> x = np.linspace(-1, 1, 50)[:, None]
    >>> TanhNetwork(4, random_state=0).fit(x, x[:, 0] ** 2).predict([[0.5]]).round(2)
    array([0.25])
    """

    def __init__(
        self, hidden: int = 8, max_iterations: int = 15_000, random_state: int | None = None
    ) -> None:
        self.hidden = hidden
        self.max_iterations = max_iterations
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X` of shape (n, features) and `y` of shape (n,)."""
        x, targets = validate_data(self, X, y, dtype=float, y_numeric=True)
        hidden = check_integer("hidden", self.hidden, 1, 10_000)
        random, layers = check_random_state(self.random_state), []
        for input_count, unit_count in [(x.shape[1], hidden), (hidden, 1)]:
            bound = np.sqrt(6 / (input_count + unit_count))  # Glorot's initialisation.
            layers.append(random.uniform(-bound, bound, (input_count + 1) * unit_count))
        weights = minimize(
            _compute_loss_and_gradient,
            np.concatenate(layers),
            args=(np.array(x.T, order="C"), np.array(targets, float), hidden),
            method="L-BFGS-B",
            jac=True,
            options={"maxiter": self.max_iterations, "gtol": GRADIENT_TOLERANCE},
        ).x
        # The last row of each layer holds its biases.
        self.hidden_layer_ = weights[: -hidden - 1].reshape(-1, hidden)
        self.output_layer_ = weights[-hidden - 1 :]
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the targets for `X` of shape (n, features)."""
        check_is_fitted(self)
        x = validate_data(self, X, dtype=float, reset=False)
        units = np.tanh(x @ self.hidden_layer_[:-1] + self.hidden_layer_[-1])
        return units @ self.output_layer_[:-1] + self.output_layer_[-1]


@compile_kernel(nogil=True, fastmath=True, error_model="numpy")
def _compute_loss_and_gradient(
    weights: Floats, features: Floats, y: Floats, hidden: int
) -> tuple[float, Floats]:
    """Compute (Σ error² + `WEIGHT_DECAY` Σ weight²) / 2n, for `features` (feature_count, n)."""
    feature_count, n = features.shape
    bias_start, output_start = feature_count * hidden, (feature_count + 1) * hidden
    units, errors, gradient = np.empty((hidden, n)), np.empty(n), np.empty(len(weights))
    for i in range(n):
        errors[i] = weights[-1] - y[i]
    for h in range(hidden):
        unit, bias, output_weight = units[h], weights[bias_start + h], weights[output_start + h]
        for i in range(n):
            unit[i] = bias
        for k in range(feature_count):
            weight = weights[k * hidden + h]
            for i in range(n):
                unit[i] += weight * features[k, i]
        for i in range(n):
            unit[i] = tanh(unit[i])
            errors[i] += output_weight * unit[i]
    loss = error_sum = 0.0
    for i in range(n):
        loss += errors[i] ** 2
        error_sum += errors[i]
    gradient[-1] = error_sum / n
    for h in range(hidden):
        unit, output_weight, output_sum, bias_sum = units[h], weights[output_start + h], 0.0, 0.0
        for i in range(n):
            output_sum += errors[i] * unit[i]
            unit[i] = errors[i] * output_weight * (1 - unit[i] ** 2)
            bias_sum += unit[i]
        gradient[bias_start + h] = bias_sum / n
        gradient[output_start + h] = (output_sum + WEIGHT_DECAY * output_weight) / n
        loss += WEIGHT_DECAY * output_weight**2
        for k in range(feature_count):
            weight, total = weights[k * hidden + h], 0.0
            for i in range(n):
                total += unit[i] * features[k, i]
            gradient[k * hidden + h] = (total + WEIGHT_DECAY * weight) / n
            loss += WEIGHT_DECAY * weight**2
    return loss / (2 * n), gradient
