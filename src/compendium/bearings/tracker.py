"""The recommended estimator: a Bayesian tracker over range, manoeuvres and bearing noise.

For a hypothesis h (last range, speed scale, turns, noise levels) the track x is Gaussian, and a
Kalman smoother gives p(bearings | h) = ∫ p(bearings | x, h) p(x | h) dx by Laplace's method. A
Metropolis chain over h then averages the tracks. docs/bearings.md describes the model.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from compendium.arrays import Floats
from compendium.bearings.geometry import MIN_BEARINGS, Bearings, compute_departure
from compendium.bearings.mle import compute_cramer_rao_bound, solve_steady_motion
from compendium.bearings.solution import BayesianSolution, CheckedSolution, tabulate_solution
from compendium.bearings.tracker_posterior import estimate_posterior
from compendium.bearings.tracker_prior import TrackPrior
from compendium.caching import cache_result
from compendium.errors import InputError
from compendium.logs import Log
from compendium.parallel import map_in_threads
from compendium.validation import check_integer, check_number, convert_array

MAX_TRACKER_BEARINGS = 1_000_000
MAX_TRACK_ROWS = 10_000
_MIN_RECENT_BEARINGS = 40
_MAX_RANGE_ERROR = 0.4
_MAX_STEADY_RANGE_ERROR = 0.2


def solve_motion(
    bearings: Bearings | Log,
    max_range_error: float | None = None,
    min_manoeuvre_m: float = 5.0,
    *,
    assume_steady: bool = False,
    prior: TrackPrior | None = None,
    seed: int = 0,
) -> CheckedSolution:
    """Estimate a target's bearing, range, course and speed at the last bearing.

    The target may turn and change speed, and the bearings may be correlated, slightly biased or
    outliers. The result always has a 95% range interval, which may be unbounded.

    Parameters
    ----------
    bearings : Bearings or Log
        A `Log` is what `read_log(path, kind="bearings")` returns.
    max_range_error : float, optional
        A single range, course and speed are stated only if the range's relative error is below
        this. By default it is 0.4, and applies to the distance in log range that holds 68% of the
        posterior, and to the Cramér–Rao bound at the solution. With `assume_steady` it is 0.2,
        and applies to the standard deviation.
    min_manoeuvre_m : float
        They also need the observer's RMS departure from a steady course to reach this many
        metres. It should exceed the error of the observer's positions.
    assume_steady : bool
        Fit a target that is known to hold course and speed, with independent bearing errors, by
        robust maximum likelihood. The interval is then narrower, and wrong if that is untrue.
    prior : TrackPrior, optional
        The priors on speed, turning and noise. Not allowed with `assume_steady`.
    seed : int
        Of the Markov chain. Equal arguments give equal results.

    Returns
    -------
    BayesianSolution, or CheckedSolution with `assume_steady`

    Examples
    --------
    The target turns from west to north after 600 s, and ends 6,237 m away.

    >>> t = np.arange(0, 901, 2.0)
    >>> own_x, own_y = 3 * np.minimum(t, 300), 3 * np.maximum(t - 300, 0)
    >>> x, y = 2000 - 5 * np.minimum(t, 600), 6240 + 5 * np.maximum(t - 600, 0)
    >>> noise = np.random.default_rng(0).normal(0, 0.2, len(t))
    >>> bearing = np.degrees(np.arctan2(x - own_x, y - own_y)) + noise
    >>> solution = solve_motion(Bearings(t, bearing, own_x, own_y))
    >>> print(solution.range_low_m < 6236 < solution.range_high_m, solution.consistent)
    True False
    >>> print(round(solution.turn_time_s, -2))
    600.0
    """
    bearings = convert_bearings(bearings)
    if not isinstance(assume_steady, bool | np.bool_):
        raise InputError(f"assume_steady must be True or False; got {assume_steady!r}")
    if max_range_error is None:
        max_range_error = _MAX_STEADY_RANGE_ERROR if assume_steady else _MAX_RANGE_ERROR
    elif max_range_error != np.inf:
        check_number("max_range_error", max_range_error, 0)
    check_number("min_manoeuvre_m", min_manoeuvre_m, 0, inclusive=True)
    check_integer("seed", seed, 0, 2**63 - 1)
    if prior is not None and (assume_steady or not isinstance(prior, TrackPrior)):
        raise InputError(f"prior must be a TrackPrior, and None with assume_steady; got {prior!r}")
    if assume_steady:
        return solve_steady_motion(bearings, max_range_error, min_manoeuvre_m)
    check_integer("the number of bearings", len(bearings.t), MIN_BEARINGS, MAX_TRACKER_BEARINGS)

    options = bearings.own, prior or TrackPrior(), min_manoeuvre_m, seed
    by_run = np.radians(bearings.by_run % 360)
    runs = list(map_in_threads(lambda row: _solve_run(bearings.t, row, *options), by_run))
    fields = {name: np.array([run[name] for run in runs]) for name in runs[0]}
    is_stated = fields.pop("log_range_sd") < max_range_error
    is_stated &= (fields["range_low_m"] > 0) & np.isfinite(fields["range_high_m"])
    fields["state"][~is_stated] = fields["covariance"][~is_stated] = np.nan
    squeezed = {name: bearings.squeeze_runs(values) for name, values in fields.items()}
    return BayesianSolution(own=bearings.own[-1], **squeezed)


@cache_result
def track_target(
    bearings: Bearings | Log,
    times: ArrayLike | None = None,
    *,
    row_count: int = 30,
    **options: Any,
) -> pd.DataFrame:
    """Solve a log at a series of times, each from the bearings up to that time.

    Parameters
    ----------
    bearings : Bearings or Log
        One series of bearings.
    times : array_like of shape (time_count,), optional
        Seconds. Each gives a row at the last bearing up to it, once there are 8 bearings.
    row_count : int
        Without `times`, this many are spread evenly over the log, the last at its end.
    **options
        Passed to `solve_motion`.

    Returns
    -------
    DataFrame
        The table in track.csv: `t`, then the columns of solution.csv.

    Examples
    --------
    >>> t = np.arange(0, 901, 5.0)
    >>> own_x, own_y = 3 * np.minimum(t, 450), 3 * np.maximum(t - 450, 0)
    >>> noise = np.random.default_rng(0).normal(0, 0.2, len(t))
    >>> bearing = np.degrees(np.arctan2(2000 - 5 * t - own_x, 4000 - own_y)) + noise
    >>> track_target(Bearings(t, bearing, own_x, own_y), [400, 900])[["t", "observable"]]
           t  observable
    0  400.0       False
    1  900.0        True
    """
    bearings = convert_bearings(bearings)
    if len(bearings.by_run) > 1:
        raise InputError(
            f"track_target needs one series of bearings; got shape {bearings.bearing.shape}"
        )
    t = bearings.t
    if times is None:
        check_integer("row_count", row_count, 1, MAX_TRACK_ROWS)
        times = np.linspace(t[0], t[-1], row_count + 1)[1:]
    counts = np.unique(np.searchsorted(t, convert_array("times", times, (1,)), "right"))
    ends = t[counts[counts >= MIN_BEARINGS] - 1]
    if not 1 <= len(ends) <= MAX_TRACK_ROWS:
        raise InputError(
            f"times must select 1 to {MAX_TRACK_ROWS} bearings at or after "
            f"t = {t[MIN_BEARINGS - 1]:g} s, the first with a solution; got {len(ends)}"
        )

    def solve_until(end: float) -> dict[str, Any]:
        solution = solve_motion(bearings.until(end), **options)
        return {"t": end} | tabulate_solution("improved", solution)

    return pd.DataFrame(map_in_threads(solve_until, ends))


def convert_bearings(source: Bearings | Log) -> Bearings:
    """Return the bearings in `source`.

    Parameters
    ----------
    source : Bearings or Log
        A `Log` needs the channels `bearing`, `own_x` and `own_y`.
    """
    if isinstance(source, Bearings):
        return source
    if not isinstance(source, Log) or source.kind != "bearings":
        found = (
            f'a log of kind "{source.kind}"' if isinstance(source, Log) else type(source).__name__
        )
        raise InputError(
            "bearings must be a Bearings(t, bearing, own_x, own_y) or the result of "
            f'read_log(path, kind="bearings"); got {found}'
        )
    table = source.table
    try:
        return Bearings(table.index, table["bearing"], table["own_x"], table["own_y"])
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None


def _solve_run(
    t: Floats, bearing: Floats, own: Floats, prior: TrackPrior, min_manoeuvre_m: float, seed: int
) -> dict[str, Any]:
    """Return the fields of a `BayesianSolution` for one series of bearings in radians."""

    def solve_from(start: int) -> dict[str, Any]:
        elapsed, offsets = t[start:] - t[start], own[start:] - own[-1]
        has_manoeuvre = compute_departure(elapsed, offsets) >= max(min_manoeuvre_m, 1e-3)
        if not has_manoeuvre:  # Position errors would pass for manoeuvres that no bearing follows.
            offsets = np.outer(elapsed - elapsed[-1], np.polyfit(elapsed, offsets, 1)[0])
        fields = estimate_posterior(elapsed, bearing[start:], offsets, prior, seed)
        if has_manoeuvre:  # The priors alone can narrow the posterior, but must not state a range.
            bound = compute_cramer_rao_bound(elapsed, offsets, fields["state"], fields["noise_deg"])
            fields["log_range_sd"] = max(bound.range_sd_m / bound.range_m, fields["log_range_sd"])
        else:
            fields["log_range_sd"] = np.inf
        fields["state"][:2] += own[-1]
        fields["turn_time_s"] += t[start]
        return fields

    whole = solve_from(0)
    start = min(int(np.searchsorted(t, t[-1] - prior.memory_s)), len(t) - _MIN_RECENT_BEARINGS)
    if start <= 0 or whole["manoeuvre_probability"] < 0.5:
        return whole
    # Old turns are modelled as wander, which is enough to detect them but biases the range.
    recent = solve_from(start)
    for name in ("residuals_deg", "outliers", "ranges_m"):
        recent[name] = np.concatenate([whole[name][:start], recent[name]])
    return recent | {name: whole[name] for name in ("misfit_p", "manoeuvre_probability")}
