"""The cross-spectrum of a few channels, as a smooth signal seen through sensor noise:

    S(f) = A(f) diag(exp g(f)) A(f)ᴴ + diag(exp n(f)).

A is unit lower triangular: the transfer functions from earlier to later channels. g, n and the
parts of A are cubic splines in log frequency, fitted by Whittle's likelihood with a penalty on
their curvature; n is kept nearly flat. An autoregression needs many weights for the steep edges of
a ship's spectrum and the noise floor beside them. This form needs few.
"""

from typing import NamedTuple, Self

import numpy as np

from compendium.arrays import Floats, Ints
from compendium.ship.ensemble.cholesky import factor_submatrix, solve_triangular
from compendium.ship.ensemble.periodogram import Periodogram

_KNOT_SPACING, _BINS_PER_KNOT, _LINES_PER_KNOT = 0.12, 5, 16
_LINEAR_BELOW = 0.3
"""Below this fraction of the motion's frequency, knots are spaced evenly and not by ratio."""
_PENALTY_G, _PENALTY_A, _PENALTY_N = 0.8, 10.0, 1e5
"""Weights of the squared second differences of g and A, and of the squared differences of n."""
_DAMPING = 1.0
"""Levenberg damping. Without it, bands below the noise floor force tiny line-search steps."""
_FLOOR = 1e-10
_MAX_ITERATIONS, _LOSS_TOLERANCE = 40, 0.25
_SPLINE_ORDER = 4
"""The number of cubic splines that overlap at any frequency."""


class _SpectrumFactors(NamedTuple):
    """A, exp g, exp n, and the lower triangular L and W with L Lᴴ = S and W = L⁻¹.

    Frequency is the last axis, so that NumPy loops over it and not over the few channels.
    """

    transfer: np.ndarray
    signal: Floats
    noise: Floats
    root: np.ndarray
    whiten: np.ndarray


class SmoothSpectrum:
    """For standardised (samples, channels) whose typical `period` is given in samples.

    `curves_` holds a row of spline coefficients for each g, then for the real and the imaginary
    parts of A, then for each n. `compute_lines` discretises the spectrum at `line_frequencies`.
    """

    def __init__(self, period: float) -> None:
        self.period = period
        self._span = np.log1p(0.5 * period / _LINEAR_BELOW)
        self._knots = int(np.ceil(self._span / _KNOT_SPACING))
        positions = np.linspace(0, self._span, _LINES_PER_KNOT * self._knots + 1)
        edges = np.expm1(positions) * _LINEAR_BELOW / period
        self.line_frequencies, self._line_widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        self._line_basis = self._evaluate_splines(self.line_frequencies)

    def fit(self, series: Floats) -> Self:
        samples, channels = series.shape
        self._channels, self._lower_indices = channels, np.tril_indices(channels, -1)
        self._identity = np.eye(channels, dtype=complex)[..., None]
        self._periodogram = Periodogram(series, int(min(2 * self.period, 256, samples / 10)))
        self._build_bins()
        self._penalties = self._build_penalty_matrices()
        observed = self._bin_periodogram()
        self.curves_, self._factor = self._minimize_loss(
            self._initialize_curves(observed), observed
        )
        return self

    def compute_lines(self, excluded_rows: Ints | None = None) -> np.ndarray:
        """Compute the Cholesky factor of each line's covariance, as (channels, channels, lines).

        Given `excluded_rows`, the curves are first refitted without them.
        """
        curves = self.curves_
        if excluded_rows is not None:
            curves = self._minimize_loss(
                curves, self._bin_periodogram(excluded_rows), self._factor
            )[0]
        roots = self._compute_factors(curves @ self._line_basis).root
        return roots * np.sqrt(2 * self._line_widths)

    def _build_bins(self) -> None:
        frequencies = self._periodogram.frequencies
        bins = (self._convert_to_knot_units(frequencies) * _BINS_PER_KNOT).astype(int)
        _, self._starts, self._counts = np.unique(bins, return_index=True, return_counts=True)
        self._basis = self._evaluate_splines(
            np.add.reduceat(frequencies, self._starts) / self._counts
        )
        splines = np.arange(len(self._basis))
        first, second = np.nonzero(np.abs(splines[:, None] - splines) < _SPLINE_ORDER)
        self._pairs, self._overlaps = (first, second), self._basis[first] * self._basis[second]
        second_differences = np.diff(np.eye(len(splines)), 2, axis=0)
        self._curvature = second_differences.T @ second_differences

    def _convert_to_knot_units(self, frequencies: Floats) -> Floats:
        return np.log1p(frequencies * self.period / _LINEAR_BELOW) * self._knots / self._span

    def _evaluate_splines(self, frequencies: Floats) -> Floats:
        """Evaluate the uniform cubic B-splines, as (splines, frequencies)."""
        centres = np.arange(-1, self._knots + 2)[:, None]
        distances = np.abs(self._convert_to_knot_units(frequencies) - centres)
        outer, inner = np.maximum(2 - distances, 0), np.maximum(1 - distances, 0)
        return (outer**2 * outer - 4 * inner**2 * inner) / 6

    def _bin_periodogram(self, excluded_rows: Ints | None = None) -> np.ndarray:
        """Compute the periodogram's mean over each bin."""
        values = self._periodogram.compute_values(excluded_rows)
        return np.add.reduceat(values, self._starts, axis=2) / self._counts

    def _initialize_curves(self, observed: np.ndarray) -> Floats:
        channels, basis = self._channels, self._basis
        power = np.log(observed.diagonal().real + _FLOOR)
        curves = np.zeros((channels * (channels + 1), len(basis)))
        curves[:channels] = np.linalg.solve(basis @ basis.T + self._curvature, basis @ power).T
        curves[-channels:] = np.quantile(power, 0.1, axis=0)[:, None]
        return curves

    def _compute_factors(self, values: Floats) -> _SpectrumFactors:
        """Compute the factors from the curves' values, given as (curves, frequencies)."""
        channels, count = self._channels, values.shape[1]
        signal, noise = np.exp(np.array([values[:channels], values[-channels:]]).clip(-40, 20))
        real, imaginary = values[channels:-channels].reshape(2, -1, count)
        identity = self._identity.repeat(count, axis=2)
        transfer = identity.copy()
        transfer[self._lower_indices] = real + 1j * imaginary
        density = _multiply_matrices(transfer * signal, _conjugate_transpose(transfer))
        rows = np.concatenate([density, identity], axis=1)
        diagonal = np.einsum("ccf->cf", rows[:, :channels])
        diagonal += noise + _FLOOR + 1e-12 * diagonal
        for c in range(channels):  # Elimination turns [S, I] into [Lᴴ, W].
            if not diagonal[c].real.min() > 0:
                raise np.linalg.LinAlgError("the spectral density is not positive definite")
            rows[c, c:] *= 1 / np.sqrt(diagonal[c].real)
            rows[c + 1 :] -= rows[c, c + 1 : channels, None].conj() * rows[c]
            rows[c + 1 :, c] = 0
        root = _conjugate_transpose(rows[:, :channels])
        return _SpectrumFactors(transfer, signal, noise, root, rows[:, channels:])

    def _build_penalty_matrices(self) -> Floats:
        """Build one matrix for each curve."""
        identity, channels = np.eye(len(self._curvature)), self._channels
        differences = np.diff(identity, axis=0)
        # The small multiples of the identity regularise the curves where there is no signal.
        g = _PENALTY_G * self._curvature + 1e-4 * identity
        a = _PENALTY_A * self._curvature + 0.03 * identity
        n = _PENALTY_N * differences.T @ differences + 1e-4 * identity
        return np.repeat([g, a, n], [channels, channels**2 - channels, channels], axis=0)

    def _compute_loss(
        self, curves: Floats, observed: np.ndarray
    ) -> tuple[float, _SpectrumFactors, np.ndarray]:
        """Compute the penalised Whittle loss, the factors, and the whitened periodogram."""
        factors = self._compute_factors(curves @ self._basis)
        whitened = _multiply_matrices(
            _multiply_matrices(factors.whiten, observed), _conjugate_transpose(factors.whiten)
        )
        terms = 2 * np.log(factors.root.diagonal().real) + whitened.diagonal().real
        penalty = np.vdot(curves, self._penalties @ curves[..., None]) / 2
        return (self._counts @ terms).sum() + penalty, factors, whitened

    def _minimize_loss(
        self, curves: Floats, observed: np.ndarray, fixed_factor: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Run Fisher scoring. Return the curves and the information's Cholesky factor.

        For nearly the same data, `fixed_factor` is reused at every step.
        """
        loss, factors, whitened = self._compute_loss(curves, observed)
        for _ in range(_MAX_ITERATIONS):
            u, v = self._compute_derivatives(factors)
            excess = _multiply_matrices(self._identity - whitened, u)
            gradient = 2 * self._counts * (v.conj() * excess).real.sum(axis=0) @ self._basis.T
            gradient += (self._penalties @ curves[..., None])[..., 0]
            factor = self._factor_information(u, v) if fixed_factor is None else fixed_factor
            step = solve_triangular(factor, gradient.T.reshape(1, -1))
            step = solve_triangular(factor, step, transpose=True).reshape(-1, len(curves)).T
            while (trial := self._compute_loss(curves - step, observed))[0] > loss:
                step /= 2
            curves, gain = curves - step, loss - trial[0]
            loss, factors, whitened = trial
            if gain < _LOSS_TOLERANCE:
                break
        return curves, factor

    def _compute_derivatives(self, factors: _SpectrumFactors) -> tuple[np.ndarray, np.ndarray]:
        """Compute u and v, each (channels, curves, frequencies): W (∂S/∂curve) Wᴴ = uvᴴ + vuᴴ."""
        transfer, signal, noise, _, whiten = factors
        rows, columns = self._lower_indices
        sources = _multiply_matrices(whiten, transfer)
        transfer_terms, partners = whiten[:, rows] * signal[columns], sources[:, columns]
        u = [sources * (signal / 2), transfer_terms, 1j * transfer_terms, whiten * (noise / 2)]
        v = [sources, partners, partners, whiten]
        return np.concatenate(u, axis=1), np.concatenate(v, axis=1)

    def _factor_information(self, u: np.ndarray, v: np.ndarray) -> Floats:
        """Factor the damped Fisher information. Ordered by spline and then curve, it is banded."""
        curve_count, spline_count = u.shape[1], len(self._basis)
        halves = u[:, None] * v.conj()
        # The real plus the imaginary part of a Hermitian matrix preserves its inner products.
        packed = halves.real + halves.imag + (halves.real - halves.imag).swapaxes(0, 1)
        packed = packed.reshape(-1, *u.shape[1:]).T.copy()
        local = (packed @ packed.swapaxes(1, 2).copy()).reshape(len(packed), -1)
        blocks = ((self._overlaps * self._counts) @ local).reshape(-1, curve_count, curve_count)
        first, second = self._pairs
        diagonals = np.einsum("pcc->cp", blocks)
        diagonals += self._penalties[:, first, second] + _DAMPING * (first == second)
        information = np.zeros((spline_count, curve_count, spline_count, curve_count))
        information[first, :, second] = blocks
        indices = np.arange(spline_count * curve_count)
        return factor_submatrix(
            information.reshape(len(indices), -1), indices, 0.0, _SPLINE_ORDER * curve_count
        )


def _multiply_matrices(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right).sum(axis=1)


def _conjugate_transpose(matrices: np.ndarray) -> np.ndarray:
    return matrices.conj().swapaxes(0, 1)
