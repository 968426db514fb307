"""Roll, pitch and heave of a ship in an irregular, short-crested sea.

The sea has a JONSWAP spectrum with cos² spreading. A wave of frequency ω, wavenumber k = ω²/g
and direction μ meets the ship at ωₑ = ω − kU cos μ. With κ = ½kL cos μ, a wave of unit amplitude
excites a box of length L and draught T by its undisturbed pressure (Froude-Krylov):

    heave: e^(−kT) j₀(κ)      pitch: i k cos μ e^(−kT) 3 j₁(κ)/κ      roll: i k sin μ e^(−kT) j₀(κ)

Each motion responds as a damped oscillator at ωₑ. Heave and pitch share a restoring term, and roll
may have quadratic damping and a stiffening spring. All values are assumed: this is no real ship.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import fft
from scipy.special import spherical_jn

from compendium.arrays import Floats, Ints
from compendium.constants import GRAVITY, KNOT
from compendium.errors import InputError
from compendium.jit import compile_kernel
from compendium.logs import Log
from compendium.validation import check_integer, check_number, convert_array

UNITS = {"roll": "deg", "pitch": "deg", "heave": "m"}
_DIRECTION_COUNT = 15
_WARM_UP_S = 300
_MAX_SUBSTEP_COUNT = 10**7


@dataclass(frozen=True)
class Sea:
    """A JONSWAP sea.

    Parameters
    ----------
    wave_height : float
        The significant height, in m.
    peak_period : float
        In s.
    peak_enhancement : float
        JONSWAP's γ. 1 gives the Pierson-Moskowitz spectrum.
    """

    wave_height: float = 3.0
    peak_period: float = 10.0
    peak_enhancement: float = 3.3

    def __post_init__(self) -> None:
        check_number("wave_height", self.wave_height, 0, 100, inclusive=True)
        check_number("peak_period", self.peak_period, 1, 100, inclusive=True)
        check_number("peak_enhancement", self.peak_enhancement, 1, 20, inclusive=True)

    def compute_spectrum(self, omega: Floats) -> Floats:
        """Compute the density in m² s/rad at `omega` in rad/s, with an area near (Hs/4)²."""
        peak, gamma = 2 * np.pi / self.peak_period, self.peak_enhancement
        width = np.where(omega <= peak, 0.07, 0.09)
        scale = 5 / 16 * self.wave_height**2 * peak**4 * (1 - 0.287 * np.log(gamma))
        enhancement = gamma ** np.exp(-0.5 * ((omega - peak) / (width * peak)) ** 2)
        return scale * omega**-5 * np.exp(-1.25 * (peak / omega) ** 4) * enhancement


@dataclass(frozen=True)
class Ship:
    """A box-shaped ship on a steady course.

    Parameters
    ----------
    speed_kn : float
    heading : float
        Degrees between the course and the waves' travel: 0 is a following sea, 180 a head sea.
    length, draught : float
        In m.
    periods : (float, float, float)
        The natural periods of roll, pitch and heave, in s.
    damping : (float, float, float)
        Fractions of critical damping, in the same order.
    coupling : float
        The waterplane's centre aft of the centre of gravity, in radii of gyration (L/4).
    quadratic_damping : float
        b in φ̈ + 2ζωφ̇ + bφ̇|φ̇| + ω²(φ + cφ³) = ω² × excitation, per radian.
    cubic_stiffness : float
        c in the same equation, per square radian.
    """

    speed_kn: float = 12.0
    heading: float = 120.0
    length: float = 100.0
    draught: float = 5.0
    periods: tuple[float, float, float] = (12.0, 6.5, 7.0)
    damping: tuple[float, float, float] = (0.08, 0.25, 0.25)
    coupling: float = 0.1
    quadratic_damping: float = 0.0
    cubic_stiffness: float = 0.0

    def __post_init__(self) -> None:
        for name in ("speed_kn", "draught", "quadratic_damping"):
            check_number(name, getattr(self, name), 0, inclusive=True)
        for name in ("heading", "cubic_stiffness"):
            check_number(name, getattr(self, name))
        check_number("length", self.length, 0)
        check_number("coupling", self.coupling, -1, 1)
        for name in ("periods", "damping"):
            values = convert_array(name, getattr(self, name), (1,))
            if len(values) != len(UNITS) or values.min() <= 0:
                raise InputError(f"{name} must be 3 positive numbers; got {values.tolist()}")

    def compute_encounter_frequency(self, omega: Floats, direction: Floats) -> Floats:
        """Compute ωₑ in rad/s, for `omega` in rad/s and `direction` in rad."""
        return omega - omega**2 / GRAVITY * self.speed_kn * KNOT * np.cos(direction)

    def compute_excitation(self, omega: Floats, direction: Floats) -> np.ndarray:
        """Compute the static roll (rad), pitch (rad) and heave (m) per metre of amplitude."""
        k = omega**2 / GRAVITY
        kappa = np.maximum(np.abs(k * self.length / 2 * np.cos(direction)), 1e-6)
        along = spherical_jn(0, kappa)
        pitch = 1j * k * np.cos(direction) * 3 * spherical_jn(1, kappa) / kappa
        shapes = [1j * k * np.sin(direction) * along, pitch, along]
        return np.stack(shapes, axis=-1) * np.exp(-k * self.draught)[..., None]

    def compute_response(self, encounter: Floats) -> np.ndarray:
        """Compute the 3 × 3 matrix from excitation to linear motion at each encounter frequency."""
        ratio = encounter[:, None] * np.array(self.periods) / (2 * np.pi)
        diagonal = 1 - ratio**2 + 2j * np.array(self.damping) * ratio
        impedance = diagonal[:, :, None] * np.eye(3)
        impedance[:, 1, 2] = self.coupling / (self.length / 4)
        impedance[:, 2, 1] = self.coupling * (self.length / 4)
        return np.linalg.inv(impedance)


@dataclass(frozen=True)
class Voyage:
    """A simulated ship in a sea, with its motion sensor.

    Parameters
    ----------
    ship : Ship
    sea : Sea
    noise : float
        The sensor's white noise, as a fraction of each motion's standard deviation.
    rate_hz : float
        The sample rate, from 0.1 to 1000.

    Examples
    --------
    >>> log = Voyage(sea=Sea(wave_height=2), rate_hz=5).simulate(60, seed=1)
    >>> log.table.shape, log.units
    ((300, 3), {'roll': 'deg', 'pitch': 'deg', 'heave': 'm'})
    """

    ship: Ship = Ship()
    sea: Sea = Sea()
    noise: float = 0.01
    rate_hz: float = 10.0

    def __post_init__(self) -> None:
        if not (isinstance(self.ship, Ship) and isinstance(self.sea, Sea)):
            raise InputError(f"ship and sea must be a Ship and a Sea; got {self.ship}, {self.sea}")
        check_number("noise", self.noise, 0, inclusive=True)
        check_number("rate_hz", self.rate_hz, 0.1, 1000, inclusive=True)

    def simulate(self, duration: float, seed: int = 0) -> Log:
        """Simulate a log of roll, pitch and heave. The waves never repeat within it.

        Parameters
        ----------
        duration : float
            In s, for at most 10 million integration steps: 500,000 s at 1 or 10 Hz.
        seed : int
            Of the waves and the noise.
        """
        max_duration = _MAX_SUBSTEP_COUNT / (self.rate_hz * self._substeps)
        check_number("duration", duration, 1 / self.rate_hz, max_duration, inclusive=True)
        check_integer("seed", seed, 0, 2**128)
        random = np.random.default_rng(seed)
        grid = self._build_grid(duration + _WARM_UP_S)
        bins, amplitudes = self._build_waves(grid)
        phasors = random.normal(size=len(bins)) + 1j * random.normal(size=len(bins))
        forcing = np.zeros((len(grid), 3), complex)
        np.add.at(forcing, bins, amplitudes * phasors[:, None])
        motion = _synthesize_series(
            np.einsum("fij,fj->fi", self.ship.compute_response(grid), forcing)
        )
        motion = motion[:: self._substeps]
        if not self.is_linear:
            motion[:, 0] = self._simulate_nonlinear_roll(_synthesize_series(forcing[:, 0]))[
                :: self._substeps // 2
            ]
        if not np.isfinite(motion).all():
            raise InputError("the roll diverges: change quadratic_damping or cubic_stiffness")
        start, samples = round(_WARM_UP_S * self.rate_hz), round(duration * self.rate_hz)
        motion = motion[start : start + samples] * _TO_UNITS
        # Taken from the spectrum, so that no sample depends on a later one.
        std = np.sqrt(np.diag(self._compute_motion_covariance(self._build_grid(1800), 1)[0]))
        motion += self.noise * std * random.normal(size=motion.shape)
        times = pd.Index(np.arange(samples) / self.rate_hz, name="t")
        table = pd.DataFrame(motion, times, list(UNITS))
        return Log("simulated", table, self.rate_hz, dict(UNITS), origin="simulated", kind="ship")

    @property
    def is_linear(self) -> bool:
        return not (self.ship.quadratic_damping or self.ship.cubic_stiffness)

    @property
    def description(self) -> dict[str, str]:
        values = {
            "significant wave height (m)": self.sea.wave_height,
            "peak period (s)": self.sea.peak_period,
            "speed (kn)": self.ship.speed_kn,
            "heading to the waves (deg; 180 is head-on)": self.ship.heading,
            "natural roll period (s)": self.ship.periods[0],
            "quadratic roll damping (1/rad)": self.ship.quadratic_damping,
            "sensor noise (% of each motion's standard deviation)": 100 * self.noise,
        }
        return {f"assumed {name}": f"{value:g}" for name, value in values.items()}

    def compute_covariance(self, lags: int) -> Floats:
        """Compute E[x(t + lag) x(t)ᵀ] of the linear ship's noisy log, as (lags, 3, 3)."""
        covariance = self._compute_motion_covariance(
            self._build_grid(max(3600, 4 * lags / self.rate_hz)), lags
        )
        covariance[0] += self.noise**2 * np.diag(np.diag(covariance[0]))
        return covariance

    @property
    def _substeps(self) -> int:
        """Fine steps per sample: an even number, each at most 0.05 s."""
        return 2 * int(np.ceil(10 / self.rate_hz))

    def _build_grid(self, duration: float) -> Floats:
        """List the frequencies of a Fourier series with a period of at least `duration`."""
        samples = fft.next_fast_len(int(duration * self.rate_hz) + 2) * self._substeps
        return 2 * np.pi * fft.rfftfreq(samples, 1 / (self.rate_hz * self._substeps))

    def _build_waves(self, grid: Floats) -> tuple[Ints, np.ndarray]:
        """Compute each wave's nearest frequency index in `grid`, and its RMS excitation."""
        peak = 2 * np.pi / self.sea.peak_period
        step = grid[1] / 2 / _DIRECTION_COUNT
        omega = np.arange(0.5 * peak, max(3.0, 3 * peak), step)
        # Golden-ratio steps fill the half circle evenly, and no two waves share a direction.
        offset = np.pi * (np.arange(len(omega)) * (np.sqrt(5) - 1) / 2 % 1 - 0.5)
        direction = np.radians(self.ship.heading) + offset
        variance = self.sea.compute_spectrum(omega) * step * 2 * np.cos(offset) ** 2
        amplitudes = self.ship.compute_excitation(omega, direction) * np.sqrt(variance)[:, None]
        encounter = self.ship.compute_encounter_frequency(omega, direction)
        overtaken = encounter < 0
        amplitudes[overtaken] = amplitudes[overtaken].conj()
        bins = np.clip(np.rint(np.abs(encounter) / grid[1]), 1, len(grid) - 2).astype(int)
        return bins, amplitudes

    def _compute_motion_covariance(self, grid: Floats, lags: int) -> Floats:
        bins, amplitudes = self._build_waves(grid)
        motions = (
            np.einsum("wij,wj->wi", self.ship.compute_response(grid[bins]), amplitudes) * _TO_UNITS
        )
        spectrum = np.zeros((len(grid), 3, 3), complex)
        np.add.at(spectrum, bins, motions[:, :, None] * motions[:, None, :].conj())
        return _synthesize_series(spectrum)[:: self._substeps][:lags]

    def _simulate_nonlinear_roll(self, excitation: Floats) -> Floats:
        ship = self.ship
        terms = (ship.damping[0], ship.quadratic_damping, ship.cubic_stiffness)
        step = 2 / (self.rate_hz * self._substeps)
        return _integrate_roll(excitation, step, 2 * np.pi / ship.periods[0], *terms)


_TO_UNITS = np.array([np.degrees(1), np.degrees(1), 1])


def _synthesize_series(phasors: np.ndarray) -> Floats:
    """Compute the real part of Σ phasor × exp(iωt), over one period."""
    return fft.irfft(phasors, axis=0, norm="forward") / 2


@compile_kernel()
def _integrate_roll(
    excitation: Floats, step: float, omega: float, zeta: float, quadratic: float, cubic: float
) -> Floats:
    """Integrate from rest by RK4. `excitation` is sampled every half step."""

    def compute_derivative(state: complex, moment: float) -> complex:
        # The state is angle + i × rate.
        angle, rate = state.real, state.imag
        restoring = omega**2 * (angle + cubic * angle**3 - moment)
        return complex(rate, -restoring - (2 * zeta * omega + quadratic * abs(rate)) * rate)

    angles, state = np.zeros(len(excitation) // 2), 0j
    for k in range(len(angles) - 1):
        a = compute_derivative(state, excitation[2 * k])
        b = compute_derivative(state + step / 2 * a, excitation[2 * k + 1])
        c = compute_derivative(state + step / 2 * b, excitation[2 * k + 1])
        d = compute_derivative(state + step * c, excitation[2 * k + 2])
        state += step / 6 * (a + 2 * b + 2 * c + d)
        angles[k + 1] = state.real
    return angles
