import numpy as np
import pytest
from scipy import signal

from compendium.ship.ensemble.periodogram import Periodogram
from compendium.ship.ensemble.spectrum import SmoothSpectrum

PERIOD, NOISE, DELAY = 20, 0.01, 3
BAND = signal.butter(3, [0.04, 0.06], "bandpass", fs=1)


def simulate_record(samples):
    """A narrow band, and a delayed copy, each with its own white noise."""
    random = np.random.default_rng(0)
    motion = 5 * signal.lfilter(*BAND, random.normal(size=samples + 1000))
    pair = np.column_stack([motion, np.roll(motion, DELAY)])[1000:]
    return pair + NOISE * random.normal(size=pair.shape)


def compute_true_density(frequencies):
    return 25 * np.abs(signal.freqz(*BAND, frequencies, fs=1)[1]) ** 2 + NOISE**2


def test_periodogram_resolves_noise_floor_50_db_below_peak():
    periodogram = Periodogram(simulate_record(2000), order=40)
    far = periodogram.frequencies > 0.2
    for excluded_rows in (None, np.arange(700, 950)):
        floor = periodogram.compute_values(excluded_rows)[0, 0, far].real.mean()
        assert floor == pytest.approx(
            compute_true_density(periodogram.frequencies[far]).mean(), rel=0.15
        )


def test_smooth_spectrum_recovers_power_and_delay():
    spectrum = SmoothSpectrum(PERIOD).fit(simulate_record(20_000))
    frequencies, roots = spectrum.line_frequencies, spectrum.compute_lines().transpose(2, 0, 1)
    lines = roots @ roots.conj().swapaxes(1, 2)
    density = lines[:, 0, 0].real / (2 * np.gradient(frequencies))
    # The splines round off the band's corners, so the bound is on the typical error.
    assert np.median(np.abs(np.log(density / compute_true_density(frequencies)))) < 0.1
    assert lines[:, 0, 0].real.sum() == pytest.approx(simulate_record(20_000)[:, 0].var(), rel=0.05)
    inside = np.abs(frequencies - 0.05) < 0.01
    delay = -np.angle(lines[inside, 1, 0]) / (2 * np.pi * frequencies[inside])
    np.testing.assert_allclose(delay, DELAY, rtol=0.01)


def test_excluded_rows_do_not_affect_spectrum():
    series, amplified_rows = simulate_record(4000), np.arange(2900, 4000)
    series[3000:] *= 1 + np.minimum(np.arange(1000), 200)[:, None] / 200
    spectrum = SmoothSpectrum(PERIOD).fit(series)
    whole, rest = (
        np.sum(np.abs(spectrum.compute_lines(rows)[0]) ** 2) for rows in (None, amplified_rows)
    )
    assert whole == pytest.approx(series[:, 0].var(), rel=0.2)
    assert rest == pytest.approx(series[:2900, 0].var(), rel=0.2)
