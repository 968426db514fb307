from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, signal

from compendium import InputError
from compendium.constants import KNOT
from compendium.simulate.ship import GRAVITY, Sea, Ship, Voyage, _integrate_roll

# So small and stiff that its heave equals the sea's elevation.
WAVE_FOLLOWER = Ship(speed_kn=0, length=0.01, draught=0, periods=(0.01, 0.01, 0.01), coupling=0)


def test_spectrum_has_the_stated_height_and_peak():
    omega = np.linspace(0.1, 6, 20_000)
    spectrum = Sea(3, 10).compute_spectrum(omega)
    assert 4 * np.sqrt(np.trapezoid(spectrum, omega)) == pytest.approx(3, rel=0.005)
    assert omega[spectrum.argmax()] == pytest.approx(2 * np.pi / 10, rel=0.002)


def test_simulated_sea_follows_its_formula():
    heave = Voyage(WAVE_FOLLOWER, noise=0, rate_hz=2).simulate(30_000).table["heave"].to_numpy()
    hz, density = signal.welch(heave, 2, nperseg=1024)
    for low, high in [(0.07, 0.09), (0.09, 0.11), (0.11, 0.15), (0.15, 0.3)]:
        band = (hz >= low) & (hz < high)
        expected = 2 * np.pi * Sea().compute_spectrum(2 * np.pi * hz[band]).sum()
        assert density[band].sum() == pytest.approx(
            expected, rel=0.12
        )  # 600 or more cycles a band.


@pytest.mark.parametrize("heading", [30, 120, 180])
def test_roll_variance_is_the_integral_over_frequency_and_direction(heading):
    ship = Ship(heading=heading)
    omega, offset = np.meshgrid(np.linspace(0.3, 3, 1500), np.linspace(-np.pi / 2, np.pi / 2, 181))
    k, direction = omega**2 / GRAVITY, np.radians(heading) + offset
    tuning = (omega - k * 12 * KNOT * np.cos(direction)) * 12 / (2 * np.pi)
    slope = k * np.sin(direction) * np.exp(-5 * k) * np.sinc(50 * k * np.cos(direction) / np.pi)
    gain = slope**2 / ((1 - tuning**2) ** 2 + (0.16 * tuning) ** 2)
    density = gain * Sea().compute_spectrum(omega) * 2 / np.pi * np.cos(offset) ** 2
    expected = np.trapezoid(np.trapezoid(density, omega[0]), offset[:, 0]) * np.degrees(1) ** 2
    assert Voyage(ship, noise=0).compute_covariance(1)[0, 0, 0] == pytest.approx(expected, rel=0.01)


def test_record_has_the_stated_covariance_between_motions():
    voyage = Voyage(noise=0.3, rate_hz=1)
    x, stated = voyage.simulate(40_000).table.to_numpy(), voyage.compute_covariance(3)
    std = np.sqrt(np.diag(stated[0]))
    for lag in range(3):
        measured = x[lag:].T @ x[: len(x) - lag] / len(x)
        assert np.abs((measured - stated[lag]) / np.outer(std, std)).max() < 0.08


def test_nonlinear_roll_agrees_with_solve_ivp():
    def compute_derivative(t, state):
        angle, rate = state
        spring = 0.25 * (angle + 5 * angle**3 - 0.1 * np.sin(0.55 * t))
        return [rate, -spring - 0.08 * rate - 1.5 * rate * abs(rate)]

    times = np.arange(2000) * 0.05
    expected = integrate.solve_ivp(
        compute_derivative, (0, 100), [0, 0], t_eval=times[::2], rtol=1e-9, atol=1e-11
    )
    angles = _integrate_roll(0.1 * np.sin(0.55 * times), 0.1, 0.5, 0.08, 1.5, 5.0)
    np.testing.assert_allclose(angles, expected.y[0], atol=1e-5)


def test_quadratic_damping_vanishes_in_the_limit_and_reduces_roll():
    def simulate_roll(damping):
        return Voyage(replace(Ship(), quadratic_damping=damping)).simulate(600).table["roll"]

    np.testing.assert_allclose(simulate_roll(1e-9), simulate_roll(0), atol=1e-3)
    assert simulate_roll(5).std() < 0.85 * simulate_roll(0).std()


def test_the_seed_fixes_the_record():
    first, again, other = (Voyage().simulate(60, seed).table for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (lambda: Voyage().simulate(1e9), "duration"),
        (lambda: Voyage().simulate(-1), "duration"),
        (lambda: Voyage().simulate(60, seed=-1), "seed"),
        (lambda: Voyage(rate_hz=0), "rate_hz"),
        (lambda: Voyage(noise=np.nan), "noise"),
        (lambda: Voyage(Sea(), Ship()), "a Ship and a Sea"),
        (lambda: Sea(peak_period=0), "peak_period"),
        (lambda: Ship(periods=(12, 6)), "periods"),
    ],
)
def test_invalid_parameters_are_rejected(build, name):
    with pytest.raises(InputError, match=name):
        build()
