import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression

from compendium.ship.grey import READINGS, Grey, apply_ago, apply_iago

ONE = np.array([1])


@settings(max_examples=30, derandomize=True, database=None)
@given(st.lists(st.floats(-100, 100), min_size=1, max_size=50))
def test_iago_inverts_ago(values):
    np.testing.assert_allclose(apply_iago(apply_ago(np.array(values))), values, atol=1e-9)


@pytest.mark.parametrize("reading", READINGS)
def test_every_grey_reading_continues_a_sine_with_offset_exactly(reading):
    x = 3 + np.sin(0.7 * np.arange(300))[:, None]
    origins = np.arange(200, 299)
    forecast = Grey(LinearRegression(), 4, reading).fit(x[:200], ONE).predict(x, origins)
    np.testing.assert_allclose(forecast, x[origins + 1], atol=1e-4)
