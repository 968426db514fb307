"""Figures of a vehicle's layout, its motion and the errors of its models."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.path import Path
from numpy.typing import ArrayLike

from compendium.arrays import Floats, Ints
from compendium.reporting.diagrams import draw_arrow
from compendium.reporting.models import get_model_styles
from compendium.reporting.style import (
    BLACK,
    BLUE,
    COLUMN_WIDTH,
    GREY,
    ORANGE,
    SKY,
    add_legend,
    create_figure,
    set_log_ticks,
)
from compendium.vehicle.evaluation import VehicleEvaluation, predict_one_step
from compendium.vehicle.kinematics import STATE, STATE_UNITS
from compendium.vehicle.manoeuvres import TurningCircle

_STYLES = get_model_styles("vehicle")
_AXIS_LABELS = {
    "velocity": "velocity RMSE (m/s, rad/s)",
    "position": "position RMSE (m)",
    "yaw": "yaw RMSE (rad)",
}
_TRUTH = _STYLES.get_line("truth", linewidth=1.5)
_THINNING_TOLERANCE = 1 / 600
"""As a fraction of a curve's extent: about a third of a line's width in a small panel."""


def plot_thruster_layout(positions: ArrayLike, directions: ArrayLike) -> Figure:
    """Plot each thruster's position and its direction of positive thrust.

    Parameters
    ----------
    positions, directions : array_like of shape (thruster_count, 3)
        In body axes: positions in m, and unit vectors.
    """
    figure, (side, top) = create_figure(1, 2, width=6, height=2.7)
    starts = np.asarray(positions, float)
    size = np.abs(starts).max() or 1.0
    ends = starts + 0.7 * size * np.asarray(directions)
    for axes, up, view in ((side, 2, "From starboard"), (top, 1, "From above")):
        hull = Rectangle((-1.3 * size, -0.4 * size), 2.6 * size, 0.8 * size, color="#dddddd")
        axes.add_patch(hull)
        axes.plot(0, 0, "+", color=BLACK, markersize=7, label="centre of gravity")
        numbers: dict[tuple[float, ...], list[str]] = {}
        for index, (start, end) in enumerate(
            zip(starts[:, [0, up]], ends[:, [0, up]], strict=True)
        ):
            axes.plot(*start, "o", color=BLUE, markersize=6, label="thruster")
            draw_arrow(axes, tuple(start), tuple(end), color=BLUE, shrinkA=0)
            if up == 2:
                axes.plot(*np.transpose([start, start - 3 * (end - start)]), ":", color=GREY)
            numbers.setdefault(tuple(end), []).append(str(index + 1))
        for point, names in numbers.items():
            axes.text(point[0], point[1] - 0.08 * size, ", ".join(names), ha="center")
        axes.set(xlim=(-1.8 * size, 1.8 * size), ylim=(1.5 * size, -1.5 * size), aspect="equal")
        axes.set(title=view, xlabel="x, forward (m)")
    side.set_ylabel("z, down (m)")
    top.set_ylabel("y, starboard (m)")
    add_legend(figure)
    return figure


def plot_fit_and_prediction(case: VehicleEvaluation, model: str, seconds: float) -> Figure:
    """Plot the paper's Figures 3 and 4: the fit to the training part, then both predictions.

    Parameters
    ----------
    case : VehicleEvaluation
    model : str
        A key of `case.results`. Each of its seeds has its own curves.
    seconds : float
        The longest duration shown of each part.
    """
    training, shown, result = case.training, _select_first_run(case, seconds), case.results[model]
    fitted = training.find_origins()
    fitted = fitted[training.run_index[fitted] == training.run_index[fitted[-1]]]
    fitted = fitted[-case.layout.count_steps(seconds) :]
    before, after = training.time[fitted + 1], case.test.time[case.rows[shown]]
    if not case.continues_training:
        before, after = before - before[-1], after - after[0]
    fits, label = predict_one_step(result.models, training, fitted), _STYLES[model].label
    one_step = {"color": ORANGE, "linestyle": "--", "linewidth": 0.7, "label": f"{label}, one step"}
    free_run = _STYLES.get_line(model, linewidth=0.7, label=f"{label}, free run")
    curves = [
        (before, training.state[fitted + 1], _TRUTH),
        (after, case.test.state[case.rows[shown]], _TRUTH),
        *(
            (before, fit, {"color": SKY, "linewidth": 0.7, "label": f"{label}, fit"})
            for fit in fits
        ),
        *((after, states[shown], one_step) for states in result.predicted["one_step"]),
        *((after, states[shown], free_run) for states in result.predicted["free_run"]),
    ]
    figure = _plot_states(case.layout.states, curves)
    part = "Training part" if case.continues_training else "Training, from a separate log"
    for axes in figure.axes:
        axes.axvspan(before[0], after[0], color="#e6e6e6", linewidth=0, zorder=0, label=part)
    add_legend(figure, 3)
    return figure


def plot_free_runs(case: VehicleEvaluation, models: Sequence[str], seconds: float) -> Figure:
    """Plot each state in the first test run, with each model's free run.

    Parameters
    ----------
    case : VehicleEvaluation
    models : sequence of str
        Keys of `case.results`. Their first seeds are shown.
    seconds : float
        The longest duration shown.
    """
    shown = _select_first_run(case, seconds)
    times, truth = case.test.time[case.rows[shown]], case.test.state[case.rows[shown]]
    curves = [(times, truth, _TRUTH)]
    for model in models:
        states = case.results[model].predicted["free_run"][0, shown]
        curves.append((times, states, _STYLES.get_line(model, linewidth=0.8)))
    add_legend(figure := _plot_states(case.layout.states, curves))
    return figure


def plot_error_by_horizon(
    cases: Mapping[str, VehicleEvaluation], errors: Mapping[str, Mapping[str, pd.DataFrame]]
) -> Figure:
    """Plot the RMSE of velocity, position and yaw against the horizon.

    Parameters
    ----------
    cases : mapping of str to VehicleEvaluation
        By title. Each gets a row of panels.
    errors : mapping
        From `diagnostics.compute_errors_by_horizon`, by title and then by model.
    """
    targets = [target for target in _AXIS_LABELS if target in next(iter(cases.values())).targets]
    width, height = max(1.2 + 2 * len(targets), COLUMN_WIDTH), 0.9 + 1.9 * len(cases)
    figure, grid = create_figure(len(cases), len(targets), width, height, squeeze=False)
    for (title, case), row in zip(cases.items(), grid, strict=True):
        for target, axes in zip(targets, row, strict=True):
            for model, squared in errors[title].items():
                rmse = np.maximum(np.sqrt(case.pool_errors(squared.to_numpy(), target)), 1e-12)
                style = _STYLES.get_line(model, marker=_STYLES[model].marker, markersize=3)
                axes.loglog(squared.index, rmse, **style)
            axes.set(xlabel="horizon (s)", ylabel=_AXIS_LABELS[target], title=_wrap_title(title))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.minorticks_off()
            set_log_ticks(axes.yaxis)
    add_legend(figure, 4)
    return figure


def plot_tracks(
    cases: Mapping[str, VehicleEvaluation], models: Sequence[str], seconds: float, z_down: bool
) -> Figure:
    """Plot each free run's track in plan and, if there is a z, that against time.

    Parameters
    ----------
    cases : mapping of str to VehicleEvaluation
        By title. Each gets a row of panels.
    models : sequence of str
        Keys of each case's `results`. Their first seeds are shown.
    seconds : float
        The longest duration shown.
    z_down : bool
        Whether the z axis points down.
    """
    columns = 1 + ("z" in next(iter(cases.values())).layout.states)
    width, height = COLUMN_WIDTH * columns, 0.6 + 2.6 * len(cases)
    figure, grid = create_figure(len(cases), columns, width, height, squeeze=False)
    for (title, case), (plan, *depths) in zip(cases.items(), grid, strict=True):
        shown = _select_first_run(case, seconds)
        rows = case.rows[shown]
        times = case.test.time[rows] - case.test.time[rows[0] - 1]
        curves = [(case.test.state[rows], _TRUTH)]
        for model in models:
            states = case.results[model].predicted["free_run"][0, shown]
            curves.append((states, _STYLES.get_line(model, linewidth=0.8)))
        for states, style in curves:
            _plot_thinned(plan, states[:, 6], states[:, 7], style)
            for axes in depths:
                _plot_thinned(axes, times, states[:, 8], style)
        plan.plot(*case.test.state[rows[:1] - 1, 6:8].T, "o", color=BLACK, label="Start")
        plan.set(xlabel="x (m)", ylabel="y (m)", title=title, aspect="equal", adjustable="datalim")
        for axes in depths:
            axes.set(xlabel="time (s)", ylabel="z, down (m)" if z_down else "z (m)", title=title)
        for axes in (plan, *depths):  # With z down, inverting y keeps the view from above.
            axes.yaxis.set_inverted(z_down)
    add_legend(figure)
    return figure


def plot_turning_circles(turns: Mapping[str, Mapping[str, TurningCircle]]) -> Figure:
    """Plot each turn's tracks through a full circle, and the surge velocity to its end.

    Parameters
    ----------
    turns : mapping
        From `diagnostics.compare_turning_circles`.
    """
    figure, grid = create_figure(2, len(turns), height=5.4, squeeze=False)
    for (label, circles), (plan, speed) in zip(turns.items(), grid.T, strict=True):
        truth = circles["truth"].track
        count = np.sum(np.abs(truth["yaw"] - truth["yaw"].iloc[0]) < 2 * np.pi)
        for name, circle in circles.items():
            track, style = circle.track, _STYLES.get_line(name)
            _plot_thinned(plan, track["y"].iloc[:count], track["x"].iloc[:count], style)
            if "u" in track:
                _plot_thinned(speed, track.index - track.index[0], track["u"], style)
        plan.set(title=label, xlabel="y (m)", ylabel="x (m)", aspect="equal", adjustable="datalim")
        speed.set(xlabel="time from the rudder order (s)", ylabel="u (m/s)")
    add_legend(figure)
    return figure


def plot_learning_curves(curves: Mapping[str, pd.Series]) -> Figure:
    """Plot the validation error against the number of fitted pairs.

    Parameters
    ----------
    curves : mapping of str to Series
        From `compute_learning_curve`, by title. Each gets a panel.
    """
    figure, grid = create_figure(1, len(curves), COLUMN_WIDTH * len(curves), 2.4, squeeze=False)
    for (title, curve), axes in zip(curves.items(), grid.flat, strict=True):
        axes.plot(curve, **_STYLES.get_marker("paper", linestyle="-"))
        axes.set(xscale="log", xlabel="pairs fitted", ylabel="validation NRMSE, all states")
        axes.set(ylim=(0, 1.15 * curve.max()), title=title)
        axes.set_xticks(curve.index, [f"{count:,}" for count in curve.index])
        axes.minorticks_off()
    return figure


def _select_first_run(case: VehicleEvaluation, seconds: float) -> Ints:
    """Select the first `seconds` of the first test run, as indices into `case.rows`."""
    run_indices = case.test.run_index[case.rows]
    return np.flatnonzero(run_indices == run_indices[0])[: case.layout.count_steps(seconds)]


def _plot_states(names: Sequence[str], curves: Sequence[tuple[Floats, Floats, dict]]) -> Figure:
    """Plot a panel for each state, with a line for each (times, states, style)."""
    columns = min(3, len(names))
    rows = -(-len(names) // columns)
    figure, grid = create_figure(rows, columns, height=0.8 + 1.25 * rows, squeeze=False)
    for index, axes in enumerate(grid.flat):
        if index >= len(names):
            axes.remove()
            continue
        for times, states, style in curves:
            _plot_thinned(axes, times, states[:, STATE.index(names[index])], style)
        axes.set_ylabel(f"{names[index]} ({STATE_UNITS[names[index]]})")
        axes.margins(x=0)
        axes.locator_params(nbins=4)
        if index + columns >= len(names):
            axes.set_xlabel("time (s)")
        else:
            axes.tick_params(labelbottom=False)
    return figure


def _plot_thinned(axes: Axes, x: ArrayLike, y: ArrayLike, style: dict) -> None:
    """Plot a line through only the points that make a visible difference to it."""
    points = np.column_stack([x, y])
    if np.isfinite(points).all() and len(points) > 2:
        low, extent = points.min(axis=0), np.ptp(points, axis=0) + 1e-300
        path = Path((points - low) / extent / _THINNING_TOLERANCE)
        path.should_simplify, path.simplify_threshold = True, 1.0
        points = (
            low
            + np.asarray(path.cleaned(simplify=True).vertices)[:-1] * extent * _THINNING_TOLERANCE
        )
    axes.plot(*points.T, **style)


def _wrap_title(title: str) -> str:
    return title.replace(", ", ",\n")
