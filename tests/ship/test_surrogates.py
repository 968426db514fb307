import numpy as np
import pytest

from compendium import Voyage
from compendium.ship.embedding import estimate_lyapunov_exponent
from compendium.ship.surrogates import (
    SurrogateEnsemble,
    SurrogateTest,
    estimate_noise_fraction,
    generate_surrogates,
    pool_surrogate_tests,
)
from compendium.simulate.chaos import simulate_chaotic_roll
from compendium.studies.roll import CLAIMS


def simulate_roll(seed, **options):
    return Voyage(rate_hz=1, **options).simulate(1080, seed).table["roll"].to_numpy()


def test_surrogates_keep_values_and_spectrum_but_not_order():
    x = simulate_roll(3)
    surrogate = generate_surrogates(x, 1, seed=0)[0]
    np.testing.assert_array_equal(np.sort(surrogate), np.sort(x))
    expected, actual = (np.abs(np.fft.rfft(series)) for series in (x, surrogate))
    assert np.linalg.norm(actual - expected) < 0.03 * np.linalg.norm(expected)
    assert abs(np.corrcoef(x, surrogate)[0, 1]) < 0.5


@pytest.mark.parametrize("noise", [0.01, 0.2])
def test_chaotic_roll_passes_the_chaos_rule_at_a_ship_record_length(noise):
    ensemble = SurrogateEnsemble(simulate_chaotic_roll(1080, 12.3, noise), 19)
    prediction = ensemble.compare_prediction_error()
    assert prediction.p_value == 0.05 and prediction.ratio.value < 0.8
    assert CLAIMS["chaos"].evaluate(prediction.ratio).verdict == "reproduced"
    assert ensemble.compare_correlation_dimension(6).ratio.high < 0.9


def test_linear_sea_is_rejected_at_about_the_nominal_rate():
    tests = [
        SurrogateEnsemble(simulate_roll(s), 19, s).compare_prediction_error() for s in range(10)
    ]
    assert sum(test.p_value <= 0.05 for test in tests) <= 2
    assert CLAIMS["chaos"].evaluate(pool_surrogate_tests(tests).ratio).verdict == "not reproduced"


def test_rising_sea_does_not_pass_the_chaos_rule():
    seas = [simulate_roll(seed) * np.linspace(1, 3, 1080) for seed in range(4)]
    tests = [SurrogateEnsemble(x, 19, s).compare_prediction_error() for s, x in enumerate(seas)]
    assert pool_surrogate_tests(tests).ratio.value == pytest.approx(1, abs=0.07)


def test_lyapunov_exponent_is_positive_for_noise_and_scales_with_the_rate():
    ensemble = SurrogateEnsemble(simulate_roll(0), 2)
    slow, fast = (ensemble.compare_lyapunov_exponent(5, rate_hz) for rate_hz in (1, 10))
    assert slow.surrogates.min() > 0
    assert fast.observed == pytest.approx(10 * slow.observed)


def test_lyapunov_exponent_uses_the_whole_series_that_the_surrogates_imitate():
    ensemble = SurrogateEnsemble(simulate_roll(1), 2)
    expected = estimate_lyapunov_exponent(ensemble.series, ensemble.delay, 5, use_nolds=False)
    assert ensemble.compare_lyapunov_exponent(5, 1).observed == pytest.approx(expected)


def test_ratio_and_p_value_match_known_values():
    test = SurrogateTest(10.0, np.arange(1.0, 40))
    assert test.p_value == 11 / 40
    assert test.ratio == pytest.approx((10 / 20, 10 / 39, 10 / 1))


def test_noise_fraction_matches_the_simulated_sensor():
    x = Voyage(noise=0.05).simulate(1800).table["roll"]
    assert estimate_noise_fraction(x) == pytest.approx(0.05, rel=0.2)
