"""Figures of the bearings network's training, and of the estimators' errors."""

from collections.abc import Mapping, Sequence
from itertools import pairwise, product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compendium.arrays import Floats
from compendium.bearings.convergence import Convergence
from compendium.bearings.evaluation import UNITS, BearingsEvaluation
from compendium.bearings.mlp import INPUT_SETS, Network
from compendium.reporting.diagrams import create_canvas
from compendium.reporting.models import get_model_styles
from compendium.reporting.style import (
    BLACK,
    BLUE,
    COLUMN_WIDTH,
    GREY,
    add_legend,
    create_figure,
    set_log_ticks,
)

STYLES = get_model_styles("bearings")
_WIDTH = 4.8
_MAX_CURVE_POINTS = 100
_MIN_ERROR_DEG = 1e-3  # A model compared with its own fit has zero error: no logarithm.


def draw_network(network: Network) -> Figure:
    """Draw a network's layers.

    Parameters
    ----------
    network : Network
    """
    figure, axes = create_canvas(COLUMN_WIDTH, 2.4)
    names, hidden = INPUT_SETS[network.inputs].names, network.hidden
    # Each layer spans at most the same height, so the markers shrink in a large one.
    spacings = [min(1, 6 / size) for size in (len(names), hidden, 1)]
    layers = [
        [(x, (y - (size - 1) / 2) * spacings[x]) for y in range(size)]
        for x, size in enumerate((len(names), hidden, 1))
    ]
    for left, right in pairwise(layers):
        for start, end in product(left, right):
            axes.plot(*zip(start, end, strict=True), color=GREY, linewidth=0.5)
    top, titles = 3.1, ("inputs", "logistic units", f"{network.output} output")
    for layer, title, spacing in zip(layers, titles, spacings, strict=True):
        style = {"markersize": 12 * spacing, "color": BLUE, "markerfacecolor": "#eaf3f9"}
        axes.plot(*np.transpose(layer), "o", **style)  # type: ignore[arg-type]
        axes.text(layer[0][0], top, title, ha="center", va="bottom")
    for (_, y), name in zip(layers[0], reversed(names), strict=True):
        axes.text(-0.17, y, name, ha="right", va="center")
    axes.text(2.17, 0, "bearing", va="center")
    axes.set(xlim=(-0.85, 2.7), ylim=(-top, top + 0.5))
    return figure


def plot_convergence(
    trainings: Sequence[Convergence], model: str, goal: float, published_steps: int
) -> Figure:
    """Plot each seed's training error until it reaches the goal.

    Parameters
    ----------
    trainings : sequence of Convergence
    model : str
    goal : float
        The mean squared error to reach, on scaled data.
    published_steps : int
    """
    figure, axes = create_figure(width=COLUMN_WIDTH, height=2.5)
    curves = [training.errors for training in trainings]
    for errors in curves:
        style = STYLES.get_line(model, linewidth=0.7, alpha=0.6, marker="o", markersize=2)
        style["markevery"] = [-1]
        axes.plot(np.arange(1, len(errors) + 1), errors, **style)
    axes.axhline(goal, color=GREY, linewidth=0.7, label="goal")
    axes.plot(published_steps, goal, "x", color=BLACK, markersize=6, label="published")
    axes.set(xlabel="step", ylabel="training MSE (scaled data)", xscale="log", yscale="log")
    axes.set(xlim=(0.9, 1.1 * max(100, *map(len, curves))), ylim=(goal / 3, 3))
    set_log_ticks(axes.xaxis)
    return _finish_figure(figure, axes, 3)


def plot_training(errors: Mapping[str, Floats], label: str, published: tuple) -> Figure:
    """Plot the RMS over the seeds against iteration, in a band that holds 80% of them.

    Parameters
    ----------
    errors : mapping of str to ndarray of shape (seed_count, iterations)
        In degrees, by model.
    label : str
        The quantity's name.
    published : tuple
        The paper's (iteration, error), (iteration, None) or nothing.
    """
    figure, axes = create_figure(width=_WIDTH, height=2.6)
    for model in errors:
        last = errors[model].shape[1]
        iterations = np.unique(np.geomspace(1, last, _MAX_CURVE_POINTS).round().astype(int))
        by_seed = np.maximum(errors[model][:, iterations - 1], _MIN_ERROR_DEG)
        axes.plot(iterations, np.sqrt(np.mean(by_seed**2, axis=0)), **STYLES.get_line(model))
        axes.fill_between(
            iterations,
            *np.quantile(by_seed, [0.1, 0.9], axis=0),
            color=STYLES[model].color,
            alpha=0.12,
            linewidth=0,
            label=f"_{STYLES[model].label}: middle 80% of seeds",
        )
    if published and published[1] is None:
        axes.axvline(published[0], color=BLACK, linewidth=0.7, label="published: level from here")
    elif published:
        axes.plot(*published, "x", color=BLACK, markersize=6, label="published")
    axes.set(xlabel="iteration", ylabel=f"{label} (deg)", xscale="log", yscale="log")
    set_log_ticks(axes.xaxis)
    return _finish_figure(figure, axes, 2)


def plot_error_in_time(
    curves: Mapping[str, tuple[Floats, Floats]], label: str, published: Sequence[tuple]
) -> Figure:
    """Plot the RMS error of the newest bearing against time.

    Parameters
    ----------
    curves : mapping of str to (times, errors)
        By model: seconds, and degrees as (run_count, time_count).
    label : str
        The quantity's name.
    published : sequence of (time, error)
    """
    figure, axes = create_figure(width=_WIDTH, height=3.2)
    for model, (times, by_run) in curves.items():
        errors = np.sqrt(np.mean(by_run**2, axis=0))
        style = STYLES.get_line(model, linewidth=0.9)
        if len(by_run) > 1:
            style["label"] += f" ({len(by_run)} runs)"
        axes.plot(times, np.maximum(errors, _MIN_ERROR_DEG), **style)
    if published:
        axes.plot(*np.transpose(published), "x", color=BLACK, markersize=6, label="published")
    axes.set(xlabel="time (s)", ylabel=f"{label} (deg)", yscale="log")
    return _finish_figure(figure, axes, 2)


def plot_error_ratios(evaluation: BearingsEvaluation) -> Figure:
    """Plot each model's RMSE over the bound, or over `improved`'s where no bound applies.

    Parameters
    ----------
    evaluation : BearingsEvaluation
    """
    models = list(evaluation.solutions)
    elements = [e for e in UNITS if e != "course" or np.any(evaluation.truth.speed_kn)]
    figure, panels = create_figure(1, len(elements), height=1.0 + 0.19 * len(models), sharey=True)
    reference = "bound" if evaluation.has_bound else "recommended"
    for axes, element in zip(panels, elements, strict=True):
        for row, model in enumerate(models):
            if evaluation.has_bound:
                ratio = evaluation.estimate_bound_ratio(model, element)
            else:
                ratio = evaluation.estimate_ratio(model, "improved", element)
            axes.plot(
                [ratio.low, ratio.high],
                [row, row],
                color=STYLES[model].color,
                label="_95% interval",
            )
            axes.plot(ratio.value, row, **STYLES.get_marker(model) | {"markersize": 5})
        axes.axvline(1, color=BLACK, linewidth=0.7)
        axes.set(title=element, xlabel=f"RMSE / {reference}", xscale="log")
        low, high = axes.get_xlim()
        axes.set_xlim(min(low, 0.7), max(high, 12))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(axis="x", which="minor", labelbottom=False)
    panels[0].set_yticks(range(len(models)), [STYLES[model].label for model in models])
    panels[0].set_ylim(len(models) - 0.5, -0.5)
    return figure


def plot_observability(history: Sequence[BearingsEvaluation]) -> Figure:
    """Plot how often `improved` and `steady` state a range, its coverage and its error.

    Parameters
    ----------
    history : sequence of BearingsEvaluation
        From `BearingsEvaluation.evaluate_history`, on a steady target.
    """
    times = [item.bearings.t[-1] for item in history]
    figure, (fractions, coverages, errors) = create_figure(1, 3, height=2.5, sharex=True)
    ranges = np.array([item.truth.range_m for item in history])
    for model in ("improved", "steady"):
        style = STYLES.get_line(model, marker=STYLES[model].marker, markersize=3)
        stated = [item.solutions[model].observable.mean() for item in history]
        covered = [item.estimate_coverage("range", model).value for item in history]
        rmses = [item.estimate_rmse(model, "range").value for item in history]
        for axes, values in ((fractions, stated), (coverages, covered), (errors, rmses / ranges)):
            axes.plot(times, 100 * np.array(values), **style)
    bounds = [item.get_bound("range") for item in history]
    errors.plot(times, 100 * (bounds / ranges), **STYLES.get_line("limit"))
    fractions.set(xlabel="time (s)", ylabel="range stated (%)", ylim=(-3, 103))
    coverages.set(xlabel="time (s)", ylabel="of those, covered (%)", ylim=(-3, 103))
    errors.set(xlabel="time (s)", ylabel="their range RMSE (%)", ylim=(0, 100))
    errors.set_xlim(0, None)
    add_legend(figure)
    return figure


def plot_noise_sweep(evaluations: Mapping[float, BearingsEvaluation], published: float) -> Figure:
    """Plot each model's RMSE at the last bearing against the noise.

    Parameters
    ----------
    evaluations : mapping of float to BearingsEvaluation
        By noise, in degrees.
    published : float
        The paper's error, in degrees.
    """
    figure, axes = create_figure(width=_WIDTH, height=3.2)
    levels, items = list(evaluations), list(evaluations.values())
    for model in items[0].solutions:
        value, low, high = np.transpose([item.estimate_rmse(model) for item in items])
        axes.plot(levels, value, **STYLES.get_line(model, marker=STYLES[model].marker))
        label = f"_{STYLES[model].label}: 95% interval"
        axes.vlines(levels, low, high, color=STYLES[model].color, linewidth=0.7, label=label)
    axes.plot(levels, [item.get_bound() for item in items], **STYLES.get_line("limit"))
    axes.axhline(published, color=GREY, linewidth=0.7, label="published")
    axes.set(xlabel="bearing noise (deg)", ylabel="last bearing's RMSE (deg)")
    axes.set(xscale="log", yscale="log")
    set_log_ticks(axes.xaxis)
    return _finish_figure(figure, axes, 2)


def plot_range_intervals(outcomes: Mapping[str, pd.DataFrame]) -> Figure:
    """Plot each run's estimated range and 95% interval against the truth, a panel for each model.

    Parameters
    ----------
    outcomes : mapping of str to DataFrame
        By model, from `BearingsEvaluation.build_track_table`.
    """
    figure, panels = create_figure(1, len(outcomes), height=2.9, sharex=True, sharey=True)
    for axes, (model, table) in zip(panels, outcomes.items(), strict=True):
        limits = table["true_range_m"].min() / 3, table["true_range_m"].max() * 3
        style = STYLES[model]
        for is_covered, color, marker in ((True, style.color, style.marker), (False, BLACK, "x")):
            rows = table[table["covered"] == is_covered]
            truth, ends = rows["true_range_m"], rows[["range_low_m", "range_high_m"]].clip(*limits)
            bar_style = {"color": color, "alpha": 0.4, "linewidth": 0.8, "label": "_95% interval"}
            axes.vlines(truth, *ends.to_numpy().T, **bar_style)
            label = f"{style.label}: interval covers" if is_covered else "interval misses"
            axes.plot(truth, rows["range_m"], marker, color=color, markersize=3, label=label)
        axes.plot(limits, limits, color=GREY, linewidth=0.7, label="_no error")
        axes.set(xlabel="true range (m)", title=STYLES[model].label, xscale="log", yscale="log")
        axes.set(xlim=(2 * limits[0], limits[1] / 2), ylim=limits)
        set_log_ticks(axes.xaxis)
    panels[0].set_ylabel("estimated range (m)")
    set_log_ticks(panels[0].yaxis)
    add_legend(figure)
    return figure


def _finish_figure(figure: Figure, axes: Axes, legend_columns: int) -> Figure:
    set_log_ticks(axes.yaxis)
    add_legend(figure, legend_columns)
    return figure
