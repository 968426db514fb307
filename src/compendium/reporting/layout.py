"""Refitting a finished figure to a journal's column or page width."""

import textwrap
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compendium.errors import InputError
from compendium.reporting.style import COLUMN_WIDTH, PAGE_WIDTH, add_legend

FigureWidth = Literal["column", "page"]
_WIDTHS = {"column": COLUMN_WIDTH, "page": PAGE_WIDTH}
_MAX_HEIGHT, _MAX_STACKED_PANELS, _CHARACTERS_PER_INCH = 9.0, 6, 13


def resize_figure(figure: Figure, width: FigureWidth | None) -> None:
    """Change a figure's width in place, keeping the size of its text.

    Parameters
    ----------
    figure : Figure
    width : {"column", "page"} or None
        None changes nothing. In a column, panels that stood side by side are stacked.
    """
    if width not in (*_WIDTHS, None):
        raise InputError(f"width must be 'column' or 'page'; got {width!r}")
    if width is None or figure.get_figwidth() == _WIDTHS[width]:
        return
    height = figure.get_figheight()
    if width == "column":
        height *= _stack_panels(figure)
    figure.set_size_inches(_WIDTHS[width], min(height, _MAX_HEIGHT))
    if figure.legends:
        previous_height = figure.legends.pop().get_window_extent().height
        add_legend(figure)
        growth = (figure.legends[0].get_window_extent().height - previous_height) / figure.dpi
        figure.set_figheight(min(height + growth, _MAX_HEIGHT))
    # Narrower panels get other ticks, so one pass of the layout would clip a label.
    figure.draw_without_rendering()


def get_axis_label(axes: Axes, name: str) -> str:
    """Get the label of axis "x", "y" or "z", or else that of a panel that shares the axis."""
    siblings = axes._shared_axes[name].get_siblings(axes)  # type: ignore[attr-defined]
    panels = [axes, *(other for other in axes.figure.axes if other in siblings)]
    return next(filter(None, (getattr(panel, f"get_{name}label")() for panel in panels)), "")


def _stack_panels(figure: Figure) -> float:
    """Rearrange the panels in one or two columns, and return the factor on the height."""
    panels = [axes for axes in figure.axes if axes.get_subplotspec()]
    if not panels:
        return 1
    row_count, column_count = panels[0].get_gridspec().get_geometry()  # type: ignore[union-attr]
    new_column_count = 1 if len(panels) <= _MAX_STACKED_PANELS else 2
    for axes in panels:
        _wrap_text(axes, int(_CHARACTERS_PER_INCH * COLUMN_WIDTH / new_column_count))
        if legend := axes.get_legend():
            handles = filter(None, legend.legend_handles)
            labels = [text.get_text() for text in legend.texts]
            axes.legend(list(handles), labels, loc="upper center", bbox_to_anchor=(0.5, -0.3))
    if column_count <= new_column_count:
        return 1
    grid = figure.add_gridspec(-(-len(panels) // new_column_count), new_column_count)
    for above, axes in zip(panels, panels[column_count:], strict=False):
        axes.set_title(axes.get_title() or above.get_title())
    for axes, cell in zip(panels, grid, strict=False):  # type: ignore[call-overload]
        axes.set(xlabel=get_axis_label(axes, "x"), ylabel=get_axis_label(axes, "y"))
        axes.tick_params(labelleft=True, labelbottom=True)
        axes.set_subplotspec(cell)
    return 0.8 * grid.nrows / row_count


def _wrap_text(axes: Axes, width: int) -> None:
    texts = [axes.title, axes._left_title, axes.xaxis.label]  # type: ignore[attr-defined]
    for text in texts:
        if "$" not in text.get_text():
            text.set_text("\n".join(textwrap.fill(s, width) for s in text.get_text().split("\n")))
