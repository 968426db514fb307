"""The comparison's figure."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compendium.reporting import style
from compendium.reporting.models import ModelStyles
from compendium.studies.comparison.records import POOLED

_MAX_COLUMNS, _LABEL_WIDTH = 2, 30
_TICKS = (0.01, 0.1, 0.2, 0.3, 0.5, 0.7, 0.8, 0.9, 1.1, 1.2, 1.5, 2, 3, 5, 10, 20, 50, 100, 1000)


def plot_ratios(scores: pd.DataFrame, styles: ModelStyles) -> Figure:
    """Plot each model's RMSE over the autoregression's, on each record and pooled.

    Parameters
    ----------
    scores : DataFrame
        As in `Comparison.scores`. Each horizon gets a panel.
    styles : ModelStyles
        The models, from top to bottom.
    """
    ratios = scores[scores["metric"] == "rmse_over_ar"]
    horizons = np.unique(ratios["horizon_s"])
    row_count = -(-len(horizons) // _MAX_COLUMNS)
    is_wrapped = any(len(model.label) > _LABEL_WIDTH for model in styles.values())
    figure, grid = style.create_figure(
        row_count,
        -(-len(horizons) // row_count),
        width=style.PAGE_WIDTH if len(horizons) > 1 else style.COLUMN_WIDTH,
        height=0.4 + row_count * (0.7 + (0.3 if is_wrapped else 0.19) * len(styles)),
        sharey=True,
        squeeze=False,
    )
    for axes in grid.flat[len(horizons) :]:
        axes.remove()
    for axes, horizon in zip(grid.flat, horizons, strict=False):
        _draw_panel(axes, ratios[ratios["horizon_s"] == horizon], styles)
        axes.set_title(f"{scores['target'].iloc[0].capitalize()}, {horizon:g} s ahead")
    marks = [("One record", "|", style.GREY, "none"), ("All vessels, 95% interval", "o", "k", "-")]
    for label, marker, color, linestyle in marks:
        grid.flat[0].plot([], [], marker=marker, color=color, linestyle=linestyle, label=label)
    style.add_legend(figure)
    return figure


def _draw_panel(axes: Axes, ratios: pd.DataFrame, styles: ModelStyles) -> None:
    axes.axvline(1, color=style.BLACK, linewidth=0.6, label="_Autoregression")
    for y, (name, model) in enumerate(styles.items()):
        rows = ratios[ratios["model"] == name]
        single = rows.loc[rows["case"] != POOLED, "value"]
        ticks = np.full(len(single), y + 0.27)
        axes.plot(single, ticks, "|", color=style.GREY, markeredgewidth=0.8, label="_One record")
        for row in rows[rows["case"] == POOLED].itertuples():
            axes.plot([row.low, row.high], [y, y], color=model.color, label="_95% interval")
            axes.plot(row.value, y, **styles.get_marker(name, label="_All vessels", markersize=4.5))
    labels = [textwrap.fill(model.label, _LABEL_WIDTH, max_lines=2) for model in styles.values()]
    # A pair of dollar signs in a user's name would start mathtext.
    axes.set_yticks(range(len(styles)), [label.replace("$", r"\$") for label in labels])
    axes.set(xscale="log", xlabel="RMSE over AR's (–)", ylim=(len(styles) - 0.4, -0.6))
    axes.grid(axis="y", visible=False)
    axes.set_xticks(_select_ticks(*axes.get_xlim()))
    axes.set_xticks([], minor=True)
    axes.xaxis.set_major_formatter("{x:g}")


def _select_ticks(low: float, high: float) -> list[float]:
    """Select round ratios outwards from 1, far enough apart for their labels."""
    ticks, min_ratio = [1.0], (high / low) ** (1 / 7)
    for tick in sorted(_TICKS, key=lambda tick: abs(np.log(tick))):
        if low <= tick <= high and all(max(tick / t, t / tick) >= min_ratio for t in ticks):
            ticks.append(tick)
    return sorted(ticks)
