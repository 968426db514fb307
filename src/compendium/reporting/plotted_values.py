"""A figure's plotted values, read from its artists so that they cannot differ from it."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import FixedLocator

from compendium.arrays import Floats
from compendium.reporting.layout import get_axis_label


def extract_plotted_values(figure: Figure, source: str = "") -> pd.DataFrame:
    """Extract one row per point: `panel, element, series, x, y` and, in three dimensions, `z`.

    Panels and their elements are numbered as drawn. A band or a bar is given by its outline.
    `x_category` or `y_category` names the position on an axis of names. Each element's first row
    also has its `kind`, the panel's title and its axis labels, and the very first has `source`.
    """
    parts = []
    for panel, axes in enumerate(figure.axes, start=1):
        description = _describe_panel(axes)
        categories = {"x": _get_categories(axes.xaxis), "y": _get_categories(axes.yaxis)}
        for element, (artist, kind, points) in enumerate(_list_elements(axes), start=1):
            if not len(points):
                continue
            part = {"panel": panel, "element": element, "series": _get_label(artist)}
            part |= dict(zip("xyz", points.T, strict=False))
            for name, values in zip("xy", points.T, strict=False):
                if categories[name]:
                    part[f"{name}_category"] = [categories[name].get(v) for v in values.round()]
            blanks = [""] * (len(points) - 1)
            part |= {key: [text, *blanks] for key, text in ({"kind": kind} | description).items()}
            parts.append(pd.DataFrame(part))
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
    optional = ["z", "x_category", "y_category", "kind", "panel_title"]
    optional += ["x_label", "y_label", "z_label"]
    columns = ["panel", "element", "series", "x", "y", *(c for c in optional if c in table)]
    return table.reindex(columns=columns).assign(source=pd.Series([source][: len(table)]))


def _list_elements(axes: Axes) -> Iterator[tuple[Artist, str, Floats]]:
    for line in axes.lines:
        kind = "points" if line.get_linestyle() == "None" else "line"
        if hasattr(line, "get_data_3d"):
            yield line, kind, np.column_stack(line.get_data_3d())
            continue
        points = np.array(line.get_xydata(), float)
        # A reference line spans its axes, and has a value in one direction only.
        is_data_axis = line.get_transform().contains_branch_separately(axes.transData)
        yield (
            line,
            kind if all(is_data_axis) else "reference",
            np.where(is_data_axis, points, np.nan),
        )
    for collection in axes.collections:
        if isinstance(collection, PathCollection):
            yield collection, "points", np.asarray(collection.get_offsets(), float)
        elif isinstance(collection, LineCollection | PolyCollection):
            kind = "line" if isinstance(collection, LineCollection) else "band"
            for path in collection.get_paths():
                yield collection, kind, np.asarray(path.vertices)
    for patch in axes.patches:
        if isinstance(patch, Rectangle) and patch.get_data_transform() == axes.transData:
            yield patch, "bar", patch.get_corners()


def _get_label(artist: Artist) -> str:
    """A leading underscore hides a label from the legend, but not from the table."""
    label = str(artist.get_label() or "")
    is_automatic = re.fullmatch(r"_(child\d+|container\d+|nolegend_)", label)
    return "" if is_automatic else _join_lines(label.removeprefix("_"))


def _describe_panel(axes: Axes) -> dict[str, str]:
    titles = [axes.get_title(location) for location in ("left", "center", "right")]
    description = {"panel_title": " ".join(titles)}
    for name in "xyz" if axes.name == "3d" else "xy":
        figure_label = getattr(axes.figure, f"get_sup{name}label", str)()
        description[f"{name}_label"] = get_axis_label(axes, name) or figure_label
    return {key: _join_lines(text) for key, text in description.items()}


def _get_categories(axis: Axis) -> dict[float, str]:
    if not isinstance(axis.get_major_locator(), FixedLocator) or axis.get_scale() != "linear":
        return {}
    positions = list(axis.get_majorticklocs())
    if set(np.abs(np.diff(positions))) - {1}:
        return {}
    labels = map(_join_lines, axis.get_major_formatter().format_ticks(positions))
    return dict(zip(positions, labels, strict=True))


def _join_lines(text: str) -> str:
    return " ".join(text.split())
