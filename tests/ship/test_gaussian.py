import numpy as np

from compendium.ship.gaussian import KnownCovariance


def test_known_covariance_of_ar1_gives_its_coefficient():
    covariance = (0.8 ** np.arange(10))[:, None, None]
    weights = KnownCovariance(covariance, 5).fit(np.zeros((1, 1)), np.array([1, 3])).weights_
    np.testing.assert_allclose(weights[:, 0], [[0.8, 0.512]] + [[0, 0]] * 4, atol=1e-9)
