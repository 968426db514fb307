import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

from compendium.ship.network import TanhNetwork


def make_problem():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (400, 3))
    return x, np.sin(2 * x[:, 0]) * x[:, 1] + 0.05 * random.normal(size=400)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("hidden", [1, 7])
def test_follows_scikit_learns_training_path(hidden):
    # Later iterations magnify rounding errors.
    x, y = make_problem()
    options = {"activation": "tanh", "solver": "lbfgs", "max_iter": 15, "tol": 1e-6}
    reference = MLPRegressor(hidden_layer_sizes=(hidden,), random_state=3, **options).fit(x, y)
    predicted = TanhNetwork(hidden, 15, random_state=3).fit(x, y).predict(x)
    np.testing.assert_allclose(predicted, reference.predict(x), atol=1e-6)


def test_converges_to_the_noise_level():
    x, y = make_problem()
    network = TanhNetwork(8, random_state=0).fit(x[:300], y[:300])
    assert np.std(network.predict(x[300:]) - y[300:]) < 0.07
