"""Figures of the roll paper's phase-space analysis and of its network."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import LogLocator, MaxNLocator

from compendium.arrays import Floats, subsample_evenly
from compendium.reporting.diagrams import create_canvas, draw_arrow
from compendium.reporting.models import ModelStyles
from compendium.reporting.style import (
    BLACK,
    BLUE,
    COLUMN_WIDTH,
    GREEN,
    GREY,
    VERMILLION,
    add_legend,
    create_figure,
    set_log_ticks,
)
from compendium.ship import embedding
from compendium.ship.embedding import DimensionScan
from compendium.ship.forecaster import build_delay_vectors
from compendium.ship.surrogates import SurrogateTest

_SERIES_STYLES = [(BLACK, "o", "-"), (GREEN, "^", "-"), (GREY, "s", "--")]
_SELECTED = {"color": VERMILLION, "marker": "*", "markersize": 9, "linestyle": "none", "zorder": 3}


def plot_delay_rules(x: Floats, delay: int, rate_hz: float, information: Floats) -> Figure:
    """Plot the autocorrelation and the mutual information, with the delay that each selects.

    Parameters
    ----------
    x : ndarray of shape (sample_count,)
    delay : int
        τ in samples.
    rate_hz : float
    information : ndarray of shape (lag_count,)
        From `compute_mutual_information`.
    """
    figure, (left, right) = create_figure(1, 2, height=2.3)
    lags = np.arange(len(information)) / rate_hz
    left.plot(
        lags,
        embedding.compute_autocorrelation(x)[: len(lags)],
        color=BLACK,
        label="_autocorrelation",
    )
    left.axhline(embedding.AUTOCORRELATION_THRESHOLD, color=GREY, linestyle=":", label="1 − 1/e")
    left.set(xlabel="lag (s)", ylabel="autocorrelation (–)")
    right.plot(lags[1:], information[1:], color=BLACK, label="_mutual information")
    right.set(xlabel="lag (s)", ylabel="mutual information (bit)", ylim=(0, None))
    for axes in (left, right):
        axes.axvline(delay / rate_hz, color=VERMILLION, label="τ by the paper's rule")
    minimum_lag = lags[embedding.find_first_minimum(information)]
    right.axvline(minimum_lag, color=BLUE, linestyle="--", label="first minimum")
    add_legend(figure)
    return figure


def plot_dimension_rules(
    scans: Mapping[str, DimensionScan], false_fractions: Mapping[str, Floats], tolerance: float
) -> Figure:
    """Plot D₂ against d with the selected point, beside the false nearest neighbours.

    Parameters
    ----------
    scans : mapping of str to DimensionScan
        Up to three series, by label.
    false_fractions : mapping of str to ndarray
        From `compute_false_neighbours`, with the same labels.
    tolerance : float
        As in `DimensionScan.select_dimension`.
    """
    figure, (left, right) = create_figure(1, 2, height=2.7, width_ratios=[3, 2])
    for (label, scan), (color, marker, line) in zip(scans.items(), _SERIES_STYLES, strict=False):
        style: dict[str, Any] = {
            "color": color,
            "marker": marker,
            "linestyle": line,
            "label": label,
        }
        style |= {"markersize": 2.5} if line == "-" else {"markersize": 4, "fillstyle": "none"}
        fractions, selected = false_fractions[label], scan.select_dimension(tolerance)
        left.plot(scan.dimensions, scan.estimates, **style)
        left.plot(selected, scan.estimates[selected - 1], label="selected d", **_SELECTED)
        right.plot(np.arange(1, len(fractions) + 1), 100 * fractions, **style)
    ceiling = next(iter(scans.values())).ceiling
    left.axhline(ceiling, color=GREY, linestyle=":", label="largest reliable D₂")
    left.set(ylabel="correlation dimension D₂ (–)", ylim=(0, None))
    right.set(ylabel="false neighbours (%)")
    for axes in (left, right):
        axes.set_xlabel("embedding dimension d (–)")
        axes.xaxis.set_major_locator(MaxNLocator(7, integer=True))
    add_legend(figure)
    return figure


def plot_local_slopes(scans: Mapping[str, DimensionScan]) -> Figure:
    """Plot each series' correlation sums above their local slopes, for up to eight d.

    Parameters
    ----------
    scans : mapping of str to DimensionScan
        By label. Solid lines mark the radii that D₂ is fitted to.
    """
    figure, grid = create_figure(2, len(scans), height=4, sharex=True, sharey="row", squeeze=False)
    last_dimension = max(scan.dimensions[-1] for scan in scans.values())
    colors = ScalarMappable(Normalize(1, last_dimension), "viridis")
    count = embedding.FIT_RADIUS_COUNT
    for (top, bottom), (label, scan) in zip(grid.T, scans.items(), strict=True):
        midpoints, slopes = np.sqrt(scan.radii[:, 1:] * scan.radii[:, :-1]), scan.local_slopes
        for row in subsample_evenly(np.arange(1, len(scan.dimensions)), 8):
            style = {"color": colors.to_rgba(scan.dimensions[row]), "linewidth": 0.8}
            style["label"] = f"_d = {scan.dimensions[row]}"
            top.loglog(scan.radii[row, :count], scan.sums[row, :count], **style)
            top.loglog(scan.radii[row, count - 1 :], scan.sums[row, count - 1 :], ":", **style)
            bottom.plot(midpoints[row, : count - 1], slopes[row, : count - 1], **style)
            bottom.plot(midpoints[row, count - 2 :], slopes[row, count - 2 :], ":", **style)
        top.set_title(label)
        bottom.set_xlabel("r (standard deviations)")
    for axis in (grid[1, 0].xaxis, grid[0, 0].yaxis):
        set_log_ticks(axis)
    grid[1, 0].xaxis.set_major_locator(LogLocator(subs=(1, 3)))  # The panels are narrow.
    grid[0, 0].set_ylabel("correlation sum C(r) (–)")
    grid[1, 0].set(ylabel="local slope (–)", ylim=(0, None))
    figure.colorbar(colors, ax=grid, label="embedding dimension d (–)", aspect=35)
    return figure


def plot_attractor(x: Floats, delay: int, unit: str) -> Figure:
    """Plot the first three delay coordinates, over at most 200 τ.

    Parameters
    ----------
    x : ndarray of shape (sample_count,)
    delay : int
        τ in samples.
    unit : str
        The unit of `x`.
    """
    figure, axes = create_figure(width=COLUMN_WIDTH, height=3.2, subplot_kw={"projection": "3d"})
    vectors = build_delay_vectors(x, np.arange(2 * delay, min(len(x), 200 * delay)), 3, delay)
    axes.plot(*vectors.T, color=BLACK, linewidth=0.4, label="_trajectory")
    axes.set(xlabel=f"x(t − 2τ) ({unit})", ylabel=f"x(t − τ) ({unit})", zlabel=f"x(t) ({unit})")
    axes.set_box_aspect(None, zoom=0.85)
    axes.locator_params(nbins=4)
    return figure


def plot_surrogate_tests(tests: Mapping[str, Mapping[str, SurrogateTest]]) -> Figure:
    """Plot each statistic against the histogram of its surrogates.

    Parameters
    ----------
    tests : mapping of str to mapping of str to SurrogateTest
        One row for each series' label, and one column for each statistic's axis label.
    """
    column_count = len(next(iter(tests.values())))
    figure, grid = create_figure(
        len(tests), column_count, height=0.5 + 1.6 * len(tests), squeeze=False
    )
    for row, (label, by_statistic) in zip(grid, tests.items(), strict=True):
        for axes, (statistic, test) in zip(row, by_statistic.items(), strict=True):
            axes.hist(test.surrogates, 12, color=GREY, label="surrogates")
            axes.axvline(test.observed, color=VERMILLION, label="the series itself")
            axes.set(title=label, xlabel=statistic)
            axes.locator_params(nbins=4)
        row[0].set_ylabel("surrogates (count)")
    add_legend(figure)
    return figure


def plot_embedding_errors(
    errors: pd.DataFrame,
    selected: tuple[int, int],
    rate_hz: float,
    styles: ModelStyles,
    references: Mapping[str, float],
) -> Figure:
    """Plot the validation and test NRMSE against d, with one line for each τ.

    Parameters
    ----------
    errors : DataFrame
        From `map_embedding_errors`.
    selected : (int, int)
        The selected d, and τ in samples.
    rate_hz : float
    styles : ModelStyles
    references : mapping of str to float
        Other models' test NRMSE, by name.
    """
    figure, grid = create_figure(1, 2, height=2.7)
    point = errors[(errors[["dimension", "delay"]] == selected).all(axis=1)]
    colors = colormaps["cividis"](np.linspace(0, 0.8, errors["delay"].nunique()))
    for axes, part in zip(grid, ("validation", "test"), strict=True):
        column = f"{part}_nrmse"
        for (delay, rows), color, marker in zip(
            errors.groupby("delay"), colors, "osD^v", strict=False
        ):
            label = f"τ = {delay / rate_hz:.2g} s"
            axes.plot(rows["dimension"], rows[column], color=color, marker=marker, label=label)
        axes.plot(point["dimension"], point[column], label="selected d and τ", **_SELECTED)
        axes.set(xlabel="embedding dimension d (–)", ylabel=f"{part} NRMSE (–)", xscale="log")
        set_log_ticks(axes.xaxis)
    for model, nrmse in references.items():
        grid[1].axhline(nrmse, **styles.get_line(model))
    add_legend(figure, 3)
    return figure


def draw_topology(nodes: int) -> Figure:
    """Draw the echo state network, the paper's figure 1, with a reservoir of size `nodes`."""
    figure, axes = create_canvas(5.2, 2.5)
    axes.set(xlim=(-3.1, 3.1), ylim=(-1.6, 1.55), aspect="equal")
    axes.add_patch(Circle((0, 0), 1, facecolor="#eaf3f9", edgecolor=BLUE))
    indices = np.arange(11)
    inner = 0.26 * np.sqrt(indices + 0.3) * np.exp(2.4j * indices)
    for a, b in zip(inner, np.roll(inner, 3), strict=True):
        draw_arrow(axes, (a.real, a.imag), (b.real, b.imag), 0.15, linewidth=0.5, mutation_scale=6)
    axes.plot(inner.real, inner.imag, "o", color=BLUE)
    axes.plot([-2.3] * 3 + [2.3], [-0.4, 0, 0.4, 0], "o", color=BLACK, markersize=6)
    for height in (-0.4, 0, 0.4):
        draw_arrow(axes, (-2.2, height), (-0.95, height))
    draw_arrow(axes, (1, 0), (2.2, 0), color=VERMILLION)
    draw_arrow(axes, (-2.25, 0.5), (2.25, 0.1), -0.48, color=VERMILLION)
    draw_arrow(axes, (2.25, -0.1), (0.8, -0.65), -0.3, linestyle="--")
    labels = {
        (-2.3, -0.9): "delay vectors u(t)\nof roll and pitch",
        (0, -1.3): f"reservoir x(t): {nodes} nodes, W",
        (2.7, 0.3): "roll y",
        (-1.6, 0.15): "$W_{in}$",
        (1.5, 0.15): "$W_{out}$",
        (1.9, -0.8): "$W_{back}$",
    }
    for (x, y), text in labels.items():
        axes.text(x, y, text, ha="center", va="center")
    return figure
