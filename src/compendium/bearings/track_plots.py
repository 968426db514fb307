"""Charts of the observer's and the target's tracks, for an evaluation's first run."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compendium.arrays import Floats, subsample_evenly
from compendium.bearings.evaluation import BearingsEvaluation
from compendium.bearings.geometry import (
    Encounter,
    compute_bearing,
    compute_direction,
    compute_length,
    wrap_degrees,
)
from compendium.bearings.solution import BayesianSolution
from compendium.constants import KNOT
from compendium.reporting.models import get_model_styles
from compendium.reporting.style import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    add_legend,
    create_figure,
    set_log_ticks,
)

STYLES = get_model_styles("bearings")
_KM = 1000.0
_MAX_TRACK_POINTS = 1000


def plot_geometry(evaluation: BearingsEvaluation) -> Figure:
    """Plot the tracks, the observer's manoeuvre enlarged, and the bearings.

    Parameters
    ----------
    evaluation : BearingsEvaluation
    """
    figure, (chart, detail, measured) = create_figure(1, 3, height=2.7)
    bearings = evaluation.bearings.select_runs(0)
    shown = subsample_evenly(np.arange(len(bearings.t)), _MAX_TRACK_POINTS)
    _draw_tracks(chart, evaluation)
    _draw_track(detail, bearings.own - bearings.own[0], color=GREEN, label="observer")
    detail.set(xlabel="east of the start (m)", ylabel="north of the start (m)", title="observer")
    detail.set_aspect("equal", adjustable="datalim")
    # Unwrapped along the fitted curve, so that neither north nor an outlier makes a jump.
    curve = np.unwrap(evaluation.fitted_bearings[0], period=360)
    measured.plot(
        bearings.t,
        curve + wrap_degrees(bearings.bearing - curve),
        ".",
        label="bearings",
        **_get_dot_style(evaluation),
    )
    if evaluation.has_truth:
        measured.plot(
            bearings.t[shown],
            (curve + wrap_degrees(evaluation.reference[0] - curve))[shown],
            **STYLES.get_line("truth"),
        )
    measured.set(xlabel="time (s)", ylabel="bearing (deg)")
    measured.yaxis.set_major_formatter(lambda value, _: f"{round(value, 6) % 360:g}")
    add_legend(figure)
    return figure


def plot_solution(evaluation: BearingsEvaluation) -> Figure:
    """Plot the recommended track with its range interval, the 95% ellipse, and the residuals.

    Parameters
    ----------
    evaluation : BearingsEvaluation
    """
    solution, t = evaluation.improved, evaluation.bearings.t
    stated = bool(solution.observable[0])
    figure, (chart, *detail, residuals) = create_figure(1, 2 + stated, height=2.8)
    _draw_tracks(chart, evaluation)
    if stated:
        position, own = solution.state[0, :2], evaluation.bearings.own
        sights = compute_direction(evaluation.bearings.bearing[0] - solution.residuals_deg[0])
        track = own + _get_ranges(evaluation)[:, None] * sights
        _draw_track(chart, track / _KM, **STYLES.get_line("improved"))
        limits = [solution.range_low_m[0], solution.range_high_m[0]]
        interval = own[-1] + np.outer(limits, sights[-1])
        chart.plot(
            *interval.T / _KM, color=BLUE, alpha=0.3, linewidth=4, label="95% range interval"
        )
        outline = _compute_ellipse(evaluation)
        fill_style = {"facecolor": BLUE + "30", "edgecolor": BLUE, "linewidth": 0.6}
        axes = compute_direction(solution.bearing_deg[0] + np.array([90, 0]))
        detail[0].fill(*axes @ outline.T, label="_95% region", **fill_style)
        detail[0].plot(0, 0, "o", color=BLUE)
        if evaluation.has_truth:
            detail[0].plot(*axes @ (_get_true_track(evaluation)[-1] - position), "o", color=BLACK)
        detail[0].set(xlabel="across the line of sight (m)", ylabel="along the line of sight (m)")
        detail[0].set_title("95% region (unequal scales)")
    else:
        chart.set_title("range is not observable")

    is_outlier, values = solution.outliers[0], solution.residuals_deg[0]
    residuals.plot(
        t[~is_outlier], values[~is_outlier], ".", label="_residual", **_get_dot_style(evaluation)
    )
    if is_outlier.any():
        residuals.plot(
            t[is_outlier], values[is_outlier], "x", color=BLACK, label="rejected outlier"
        )
    title = "no sign of a manoeuvre" if solution.consistent[0] else "TARGET NOT STEADY"
    if np.isfinite(turn_time := getattr(solution, "turn_time_s", [np.nan])[0]):
        residuals.axvline(turn_time, color=BLACK, linewidth=0.7, label="detected turn")
    residuals.set(xlabel="time (s)", ylabel="residual (deg)", title=title)
    add_legend(figure, 4)
    return figure


def plot_track(track: pd.DataFrame, encounter: Encounter | None = None) -> Figure:
    """Plot bearing, range with its 95% interval, course and speed against time.

    Parameters
    ----------
    track : DataFrame
        From `track_target`.
    encounter : Encounter, optional
        The truth. Of several runs, the first is drawn.
    """
    figure, grid = create_figure(2, 2, height=4.0, sharex=True)
    bearing, distance, course, speed = panels = np.ravel(grid)
    t, style = track["t"], STYLES.get_line("improved", marker="o", markersize=2.5)
    unwrapped = np.unwrap(track["bearing_deg"], period=360)
    bearing.plot(t, unwrapped, **style)
    distance.plot(t, track["range_m"] / _KM, **style)
    # An unbounded interval runs off the axes.
    limits = track[["range_low_m", "range_high_m"]].to_numpy().T / _KM
    finite = limits[np.isfinite(limits) & (limits > 0)]
    bottom, top = (finite.min() / 1.5, finite.max() * 1.5) if len(finite) else (0.01, 200)
    band = {"color": BLUE, "alpha": 0.15, "linewidth": 0}
    distance.fill_between(t, *limits.clip(bottom, top), label="95% interval", **band)
    for axes, name, unit in ((course, "course", "deg"), (speed, "speed", "kn")):
        margins = np.minimum(1.96 * track[f"{name}_sd_{unit}"], 180)
        axes.errorbar(t, track[f"{name}_{unit}"], margins, fmt="none", color=BLUE, alpha=0.3)
        axes.plot(t, track[f"{name}_{unit}"], **style | {"linestyle": "none"})
    flagged = track[~track["consistent"]]
    if len(flagged):
        bearing.plot(flagged["t"], unwrapped[flagged.index], "x", color=BLACK, label="not steady")
    if encounter is not None:
        states = np.array([np.atleast_2d(encounter.until(end, 1).last_state)[0] for end in t])
        offsets = states[:, :2] - encounter.own[np.searchsorted(encounter.t, t)]
        true_values = (
            unwrapped + wrap_degrees(compute_bearing(offsets) - unwrapped),
            compute_length(offsets) / _KM,
            np.where(states[:, 2:].any(axis=1), compute_bearing(states[:, 2:]), np.nan),
            compute_length(states[:, 2:]) / KNOT,
        )
        for axes, values in zip(panels, true_values, strict=True):
            axes.plot(t, values, **STYLES.get_line("truth", linewidth=0.8, zorder=1.9))
        bottom, top = min(bottom, true_values[1].min() / 1.5), max(top, true_values[1].max() * 1.5)
    bearing.set(ylabel="bearing (deg)")
    bearing.yaxis.set_major_formatter(lambda value, _: f"{round(value, 6) % 360:g}")
    distance.set(ylabel="range (km)", yscale="log", ylim=(bottom, top))
    set_log_ticks(distance.yaxis)
    course.set(xlabel="time (s)", ylabel="course (deg)", ylim=(0, 360), yticks=range(0, 361, 90))
    speed.set(xlabel="time (s)", ylabel="speed (kn)", ylim=(0, None))
    add_legend(figure)
    return figure


def _get_ranges(evaluation: BearingsEvaluation) -> Floats:
    """The range of `improved`'s track at each bearing of the first run."""
    solution, bearings = evaluation.improved, evaluation.bearings
    if isinstance(solution, BayesianSolution):
        return solution.ranges_m[0]
    track = solution.state[0, :2] + np.outer(bearings.t - bearings.t[-1], solution.state[0, 2:])
    return compute_length(track - bearings.own)


def _get_dot_style(evaluation: BearingsEvaluation) -> dict:
    is_dense = len(evaluation.bearings.t) > 100
    return {"color": GREY, "markersize": 1.5 if is_dense else 5, "rasterized": is_dense}


def _compute_ellipse(evaluation: BearingsEvaluation) -> Floats:
    """The outline of the 95% region of position, around the origin."""
    assert evaluation.improved.covariance is not None
    variances, axes = np.linalg.eigh(evaluation.improved.covariance[0, :2, :2])
    radii = evaluation.improved.region_size(2)[0] * np.sqrt(np.maximum(variances, 0))
    return compute_direction(np.linspace(0, 360, 121)) * radii @ axes.T


def _get_true_track(evaluation: BearingsEvaluation) -> Floats:
    assert evaluation.encounter
    return evaluation.encounter.target.reshape(-1, len(evaluation.encounter.t), 2)[0]


def _draw_tracks(axes: Axes, evaluation: BearingsEvaluation) -> None:
    """The observer, its first and last lines of sight, and the true track if it is known."""
    own, solution = evaluation.bearings.own, evaluation.improved
    sight_lengths = np.full(2, max(3 * np.ptp(own, axis=0).max(), _KM))
    if evaluation.has_truth:
        _draw_track(axes, _get_true_track(evaluation) / _KM, **STYLES.get_line("truth", zorder=3))
        sight_lengths = compute_length(_get_true_track(evaluation) - own)[[0, -1]]
    elif solution.observable[0]:
        sight_lengths = _get_ranges(evaluation)[[0, -1]]
    for sample, distance in zip((0, -1), sight_lengths, strict=True):
        sight = own[sample] + np.outer(
            [0, distance], compute_direction(evaluation.fitted_bearings[0, sample])
        )
        axes.plot(*sight.T / _KM, ":", color=GREY, linewidth=0.7, label="lines of sight")
    _draw_track(axes, own / _KM, color=GREEN, label="observer")
    axes.set(xlabel="east (km)", ylabel="north (km)")
    axes.set_aspect("equal", adjustable="datalim")


def _draw_track(axes: Axes, positions: Floats, **style: object) -> None:
    """A line with a dot where it ends."""
    shown = subsample_evenly(np.arange(len(positions)), _MAX_TRACK_POINTS)
    axes.plot(*positions[shown].T, marker="o", markevery=[-1], **style)  # type: ignore[arg-type]
