import numpy as np
import pytest

from compendium.optimize.svr import FixedSVR
from compendium.vehicle.kernel_sum import KernelSum


@pytest.mark.parametrize(("gamma", "epsilon"), [(1e-5, 0.01), (0.3, 0.01), (30, 0.01), (1, 100)])
def test_sum_equals_prediction_of_the_svr(gamma, epsilon):
    random = np.random.default_rng(0)
    x, queries = 1000 + random.normal(size=(60, 3)), 1000 + 3 * random.normal(size=(2000, 3))
    svr = FixedSVR(1e3, gamma, epsilon).fit(x, np.sin(x[:, :2]))
    np.testing.assert_allclose(KernelSum(svr).evaluate(queries), svr.predict(queries), atol=1e-9)
