import numpy as np
from scipy.optimize import nnls

from compendium.optimize.stacking import fit_convex_weights


def test_weights_equal_non_negative_least_squares():
    random = np.random.default_rng(0)
    errors = random.normal(size=(200, 40, 1)) + 0.3 * random.normal(size=(200, 40, 11))
    errors *= np.exp(random.normal(size=(200, 1, 11)) * np.geomspace(0.01, 3, 200)[:, None, None])
    weights = fit_convex_weights(errors.swapaxes(1, 2) @ errors)
    for matrix, actual in zip(errors, weights, strict=True):
        # The row of ones excludes w = 0, and changes only the solution's length.
        expected = nnls(np.vstack([matrix, np.ones(11)]), np.eye(41)[-1], maxiter=1000)[0]
        np.testing.assert_allclose(actual, expected / expected.sum(), atol=1e-8)
    assert 0.2 < np.mean(weights == 0) < 0.9


def test_nearly_identical_models_share_their_weight():
    gram = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]) + 1e-6 * np.eye(3)
    np.testing.assert_allclose(fit_convex_weights(gram[None]), [[0.25, 0.25, 0.5]], atol=1e-6)
