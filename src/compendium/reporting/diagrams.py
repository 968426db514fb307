"""Drawing primitives for flow charts and network diagrams."""

from collections.abc import Sequence
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compendium.reporting.style import BLUE, COLUMN_WIDTH, GREY, create_figure

Point = tuple[float, float]


def create_canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """Create a figure without axis lines, `width` by `height` inches."""
    figure, axes = create_figure(width=width, height=height)
    axes.set_axis_off()
    return figure, axes


def draw_arrow(axes: Axes, start: Point, end: Point, bend: float = 0, **style: object) -> None:
    """Draw an arrow between two points in data coordinates, curved by `bend`."""
    defaults = {"arrowstyle": "-|>", "color": GREY, "connectionstyle": f"arc3,rad={bend}"}
    axes.annotate("", end, start, arrowprops=defaults | style)


def draw_flow_chart(steps: Sequence[str], loop: tuple[int, int, str] | None = None) -> Figure:
    """Draw a flow chart from top to bottom.

    Parameters
    ----------
    steps : sequence of str
        The text of each box.
    loop : (int, int, str), optional
        A backward arrow: the index of the step it leaves, of the step it enters, and its label.
    """
    figure, axes = create_canvas(COLUMN_WIDTH, 0.52 * len(steps) + 0.2)
    axes.set(xlim=(-1, 1.3 if loop else 1), ylim=(len(steps) - 0.5, -0.5))
    for row, step in enumerate(steps):
        axes.fill([-0.95, 0.95, 0.95, -0.95], [row - 0.33] * 2 + [row + 0.33] * 2, **_BOX)
        axes.text(0, row, step, ha="center", va="center")
    for upper, lower in pairwise(range(len(steps))):
        draw_arrow(axes, (0, upper + 0.33), (0, lower - 0.33), shrinkA=0, shrinkB=0)
    if loop:
        start, end, label = loop
        axes.plot([0.95, 1.13, 1.13], [start, start, end], color=GREY, linewidth=1)
        draw_arrow(axes, (1.13, end), (0.95, end), shrinkA=0, shrinkB=0)
        axes.text(1.17, (start + end) / 2, label, rotation=90, va="center")
    return figure


_BOX: dict = {"facecolor": "#eaf3f9", "edgecolor": BLUE, "linewidth": 0.8}
