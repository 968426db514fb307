"""Compiled Levenberg–Marquardt fits of a steady target, in the coordinates of `PolarFrame`.

`observer` holds the frame's rows τ, d east and d north. `sights` holds the sine and cosine of
each measured bearing, so that a residual is the angle between two vectors and needs no wrapping.
"""

import math

import numpy as np

from compendium.arrays import Floats
from compendium.jit import compile_kernel

MIN_NOISE = math.radians(1e-3)
"""Below any sensor's. It keeps rounding errors in exact bearings from counting as outliers."""

_compile = compile_kernel(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
_RANGE_RATIOS = (0.1, 0.25, 0.5, 0.75, 1.0, 1.4, 2.0, 4.0, 10.0)
_INVERSE_RANGES = (0.003, 0.02, 0.06, 0.15, 0.4, 1.0)
_INITIAL_SAMPLE_COUNT = 32
_ARCTAN_SERIES = tuple((-1) ** k / (2 * k + 1) for k in range(13, -1, -1))
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(6, -1, -1))
_COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(6, -1, -1))


@compile_kernel(inline="always", error_model="numpy")
def arctan2(y: float, x: float) -> float:
    """Within 1e-12 of the C library's, which would keep a loop from being vectorised."""
    small, large = min(abs(x), abs(y)), max(abs(x), abs(y))
    folded = small > 0.41421356 * large  # tan(π/8), beyond which the series is taken about π/4
    z = (small - large if folded else small) / (small + large if folded else large + 1e-300)
    series = 0.0
    for coefficient in _ARCTAN_SERIES:
        series = series * z * z + coefficient
    angle = series * z + (math.pi / 4 if folded else 0.0)
    angle = math.pi / 2 - angle if abs(y) > abs(x) else angle
    return math.copysign(math.pi - angle if x < 0 else angle, y)


@_compile
def linearize_bearings(polar: Floats, observer: Floats, sights: Floats, out: Floats) -> None:
    """Fill `out` with the fitted bearings' four derivatives by θ, then the residuals."""
    sine, cosine = math.sin(polar[0]), math.cos(polar[0])
    w_east, w_north, rho = polar[1], polar[2], polar[3]
    # Several short loops vectorise, where one that writes five rows does not.
    for k in range(observer.shape[1]):
        out[1, k] = sine + observer[0, k] * w_east - rho * observer[1, k]
    for k in range(observer.shape[1]):
        out[2, k] = cosine + observer[0, k] * w_north - rho * observer[2, k]
    for k in range(observer.shape[1]):
        x, y = out[1, k], out[2, k]
        out[4, k] = arctan2(
            sights[0, k] * y - sights[1, k] * x, sights[0, k] * x + sights[1, k] * y
        )
    for k in range(observer.shape[1]):
        x, y = out[1, k], out[2, k]
        inverse = 1 / (x * x + y * y + 1e-18)
        out[1, k], out[2, k] = y * inverse, -x * inverse
    for k in range(observer.shape[1]):
        out[0, k] = out[1, k] * cosine - out[2, k] * sine
    for k in range(observer.shape[1]):
        out[3, k] = -out[1, k] * observer[1, k] - out[2, k] * observer[2, k]
    for row in (1, 2):
        for k in range(observer.shape[1]):
            out[row, k] *= observer[0, k]


@_compile
def _accumulate_products(
    rows: Floats, weights: Floats, polar: Floats, ridge: float, out: Floats
) -> None:
    """JᵀWJ, bordered by JᵀWe and the weighted sum of squares, with a penalty `ridge` |w|²."""
    for i in range(5):
        for j in range(i + 1):
            total = 0.0
            for k in range(len(weights)):
                total += weights[k] * rows[i, k] * rows[j, k]
            out[i, j] = out[j, i] = total
    for i in (1, 2):
        out[i, i] += ridge
        out[i, 4] = out[4, i] = out[i, 4] - ridge * polar[i]
        out[4, 4] += ridge * polar[i] ** 2


@_compile
def _solve_damped_step(products: Floats, damping: float) -> Floats:
    """Gauss–Jordan elimination, which needs no pivoting on a positive definite system."""
    system = products[:4].copy()
    for i in range(4):
        system[i, i] += damping * system[i, i] + 1e-12
    for i in range(4):
        for j in range(4):
            factor = 0.0 if j == i else system[j, i] / system[i, i]
            for k in range(5):
                system[j, k] -= factor * system[i, k]
    step = np.empty(4)
    for i in range(4):
        step[i] = system[i, 4] / system[i, i]
    return step


@_compile
def _minimize_squares(
    polar: Floats,
    observer: Floats,
    sights: Floats,
    weights: Floats,
    rows: Floats,
    max_steps: int,
    ridge: float,
) -> Floats:
    """Minimise the weighted squares. Leaves `rows` at the minimum; returns its products."""
    current, proposed, candidate = np.empty((5, 5)), np.empty((5, 5)), np.empty(4)
    linearize_bearings(polar, observer, sights, rows)
    _accumulate_products(rows, weights, polar, ridge, current)
    damping, rows_are_current = 1e-6, True
    for _ in range(max_steps):
        step = _solve_damped_step(current, damping)
        predicted_decrease = 0.0
        for i in range(4):
            candidate[i] = polar[i] + step[i]
            predicted_decrease += step[i] * current[i, 4]
        if predicted_decrease < 1e-11 * current[4, 4] + 1e-22:
            break
        linearize_bearings(candidate, observer, sights, rows)
        _accumulate_products(rows, weights, candidate, ridge, proposed)
        rows_are_current = proposed[4, 4] < current[4, 4]
        if rows_are_current:
            current, proposed, damping = proposed, current, damping / 5
            for i in range(4):
                polar[i] = candidate[i]
        else:
            damping *= 10
    if not rows_are_current:
        linearize_bearings(polar, observer, sights, rows)
    return current


@_compile
def _find_medoid(sights: Floats, start: int, stop: int) -> int:
    """The sample that is nearest to the others from `start` to `stop`, and so is no outlier."""
    best, min_distance = start, np.inf
    for i in range(start, stop):
        distance = 0.0
        for j in range(start, stop):
            distance += abs(sights[0, i] - sights[0, j]) + abs(sights[1, i] - sights[1, j])
        if distance < min_distance:
            best, min_distance = i, distance
    return best


@_compile
def _initialize_state(observer: Floats, sights: Floats, polar: Floats) -> None:
    """Try tracks between an early and a late line of sight, at a grid of ranges along each."""
    count = observer.shape[1]
    window = min(count // 3, max(7, min(count // 15, 31))) | 1
    a, b = _find_medoid(sights, 0, window), _find_medoid(sights, count - window, count)
    subset_count = min(count, _INITIAL_SAMPLE_COUNT)
    subset_observer, subset_sights, rows = (
        np.empty((3, subset_count)),
        np.empty((2, subset_count)),
        np.empty((5, subset_count)),
    )
    for k in range(subset_count):
        sample = k * (count - 1) // (subset_count - 1)
        for row in range(3):
            subset_observer[row, k] = observer[row, sample]
        for row in range(2):
            subset_sights[row, k] = sights[row, sample]

    min_misfit, candidate, last = np.inf, np.empty(4), np.empty(2)
    for rho in _INVERSE_RANGES:
        for ratio in _RANGE_RATIOS:
            for axis in range(2):
                early = ratio * sights[axis, a] + rho * observer[1 + axis, a]
                late = sights[axis, b] + rho * observer[1 + axis, b]
                candidate[1 + axis] = (late - early) / (observer[0, b] - observer[0, a])
                last[axis] = late - observer[0, b] * candidate[1 + axis]
            candidate[0], candidate[3] = arctan2(last[0], last[1]), rho
            for i in range(1, 4):
                candidate[i] /= math.sqrt(last[0] ** 2 + last[1] ** 2) + 1e-12
            linearize_bearings(candidate, subset_observer, subset_sights, rows)
            misfit = 0.0
            for k in range(subset_count):
                misfit += abs(rows[4, k])
            if misfit < min_misfit:
                min_misfit = misfit
                for i in range(4):
                    polar[i] = candidate[i]


@compile_kernel(inline="always", error_model="numpy")
def compute_sight(bearing: float) -> tuple[float, float]:
    """The sine and cosine within 1e-13, by a series at an eighth of the angle, which vectorises."""
    x = (bearing - 2 * math.pi * np.rint(bearing / (2 * math.pi))) / 8
    sine = cosine = 0.0
    for coefficient in _SINE_SERIES:
        sine = sine * x * x + coefficient
    for coefficient in _COSINE_SERIES:
        cosine = cosine * x * x + coefficient
    sine *= x
    for _ in range(3):
        sine, cosine = 2 * sine * cosine, cosine * cosine - sine * sine
    return sine, cosine


@_compile
def compute_sights(bearings: Floats) -> Floats:
    """Rows of the sines and cosines of `bearings`."""
    sights = np.empty((2, len(bearings)))
    for k in range(len(bearings)):
        sights[0, k], sights[1, k] = compute_sight(bearings[k])
    return sights


@_compile
def fit_least_squares(observer: Floats, bearings: Floats, polar: Floats, products: Floats) -> None:
    """Fill in θ and the output of `_accumulate_products` for each row of `bearings` (rad)."""
    rows, weights = np.empty((5, observer.shape[1])), np.ones(observer.shape[1])
    for run in range(len(bearings)):
        sights = compute_sights(bearings[run])
        _initialize_state(observer, sights, polar[run])
        fitted = _minimize_squares(polar[run], observer, sights, weights, rows, 200, 0.0)
        for i in range(5):
            for j in range(5):
                products[run, i, j] = fitted[i, j]


@_compile
def fit_robust(
    observer: Floats, bearing: Floats, cutoff: float, polar: Floats, weights: Floats, rows: Floats
) -> Floats:
    """Fit one run without the bearings beyond `cutoff` times the noise, which get weight 0."""
    count, sights = len(bearing), compute_sights(bearing)
    _initialize_state(observer, sights, polar)
    linearize_bearings(polar, observer, sights, rows)
    # Cauchy's weights on the median residual identify the inliers.
    noise = np.inf
    for _ in range(20):
        previous_noise = noise
        noise = max(1.4826 * (1 + 5 / (count - 4)) * np.median(np.abs(rows[4])), MIN_NOISE)
        if noise > 0.99 * previous_noise:
            break
        for k in range(count):
            weights[k] = 1 / (1 + (rows[4, k] / (2.385 * noise)) ** 2)
        _minimize_squares(polar, observer, sights, weights, rows, 10, 0.0)
    # Equal weights on the inliers are then efficient if the noise is Gaussian.
    products: Floats = np.empty((5, 5))
    for attempt in range(10):
        changed = attempt == 0
        for k in range(count):
            weight = 1.0 if abs(rows[4, k]) <= cutoff * noise else 0.0
            changed, weights[k] = changed or weight != weights[k], weight
        if not changed:
            break
        products = _minimize_squares(polar, observer, sights, weights, rows, 200, 0.0)
        noise = max(math.sqrt(products[4, 4] / max(weights.sum() - 4, 1.0)), MIN_NOISE)
    return products


@_compile
def compute_squares_at_infinity(
    observer: Floats, bearing: Floats, polar: Floats, weights: Floats
) -> float:
    """The least weighted squares of a target at infinite range, where ρ = 0."""
    steady, sights = np.zeros_like(observer), compute_sights(bearing)
    for k in range(len(bearing)):
        steady[0, k] = observer[0, k]
    rows, restart = np.empty((5, len(bearing))), np.zeros(4)
    _initialize_state(steady, sights, restart)
    return min(
        _minimize_squares(polar.copy(), steady, sights, weights, rows, 50, 0.0)[4, 4],
        _minimize_squares(restart, steady, sights, weights, rows, 50, 0.0)[4, 4],
    )


@_compile
def fit_regularized(
    observer: Floats, bearing: Floats, weights: Floats, ridge: float, polar: Floats, rows: Floats
) -> Floats:
    """Refit from a new initial state, with the penalty `ridge` |w|²."""
    sights = compute_sights(bearing)
    _initialize_state(observer, sights, polar)
    return _minimize_squares(polar, observer, sights, weights, rows, 200, ridge)
