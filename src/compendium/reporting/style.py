"""The sizes, fonts and palette of every figure."""

from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

COLUMN_WIDTH, PAGE_WIDTH = 3.5, 7.2
"""A journal's column and page width, in inches."""

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLACK, GREY, ORANGE, SKY = "#000000", "#8c8c8c", "#e69f00", "#56b4e9"
GREEN, BLUE, VERMILLION, PURPLE = "#009e73", "#0072b2", "#d55e00", "#cc79a7"

_RC_PARAMS = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=[BLUE, VERMILLION, GREEN, PURPLE, ORANGE, SKY]),
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "pdf.fonttype": 42,
}


def apply_style() -> None:
    """Set matplotlib's defaults to the project's style."""
    mpl.rcParams.update(_RC_PARAMS)  # type: ignore[arg-type]


def create_figure(
    rows: int = 1, columns: int = 1, width: float = PAGE_WIDTH, height: float = 2.6, **options: Any
) -> tuple[Figure, Any]:
    """Create a figure and its axes, outside pyplot's global state.

    Parameters
    ----------
    rows, columns : int
        The grid of panels.
    width, height : float
        In inches.
    **options
        Passed to `Figure.subplots`.
    """
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def add_legend(figure: Figure, max_columns: int = 6) -> None:
    """Add one legend above all panels, with as many columns as fit the figure's width.

    Parameters
    ----------
    figure : Figure
    max_columns : int
    """
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        artists, labels = axes.get_legend_handles_labels()
        handles.update(zip(labels, artists, strict=True))
    for column_count in range(max(1, min(max_columns, len(handles))), 0, -1):
        legend = figure.legend(
            list(handles.values()), list(handles), loc="outside upper center", ncols=column_count
        )
        if column_count == 1 or legend.get_window_extent().width < 0.97 * figure.bbox.width:
            return
        legend.remove()


def set_log_ticks(axis: Axis) -> None:
    """Label a logarithmic axis 0.5, 1, 2, 5 instead of in powers of ten.

    Parameters
    ----------
    axis : Axis
        An axis whose data are already plotted.
    """
    low, high = sorted(axis.get_view_interval())
    steps = (1.0, 2.0, 5.0) if high / low < 300 else (1.0,)
    axis.set_major_locator(
        MaxNLocator(6, steps=[1, 2, 5, 10])
        if high / low < 5
        else LogLocator(subs=steps, numticks=6 + 6 * (len(steps) > 1))
    )
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")
