"""Each study's headline score, and the dot plot that compares models by it.

`summary` is the table of that name in a study's description file. It gives the score's `label`,
`metric`, `horizon_s` and optionally `mode` and `target`, the `models` to compare, and optionally
`cases`: the label of each case to show, by name. A run without those shows its first case.
"""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compendium.reporting.directories import sanitize_name
from compendium.reporting.models import get_model_styles
from compendium.reporting.style import add_legend, create_figure, set_log_ticks

_MAX_SWEEP_ROWS = 60
_EMPHASIS = {"markersize": 5, "markeredgecolor": "black", "markeredgewidth": 0.7}


def select_headline_scores(
    scores: pd.DataFrame, summary: Mapping[str, Any]
) -> dict[str, pd.DataFrame]:
    """Select one run's headline scores, keyed by the case's label or by "" for an unnamed case."""
    scores = scores[scores["model"].isin(summary["models"])]
    cases = {
        case: label
        for case, label in summary.get("cases", {}).items()
        if (scores["case"] == case).any()
    }
    selected = {}
    for case, label in (cases or {scores["case"].iloc[0]: ""}).items():
        rows = scores[scores["case"] == case]
        for column in ("metric", "mode", "target"):
            if (matches := rows[column] == summary.get(column)).any():
                rows = rows[matches]
        distance = (rows["horizon_s"] - summary["horizon_s"]).abs().fillna(0)
        selected[label] = rows[distance == distance.min()]
    return selected


def draw_headline_panel(
    axes: Axes, rows: Sequence[tuple[str, pd.DataFrame]], study: str, summary: Mapping[str, Any]
) -> None:
    """Draw one row for each (label, scores), with a marker and an interval for each score."""
    models, styles = summary["models"], get_model_styles(study)
    for row_index, (_, scores) in enumerate(rows):
        if row_index % 2:
            axes.axhspan(row_index - 0.5, row_index + 0.5, color="#f3f3f3", linewidth=0, zorder=0)
        for model_index, model in enumerate(models):
            y = row_index + 0.7 * (model_index / (len(models) - 1) - 0.5)
            emphasis = _EMPHASIS if styles[model].role == "improved" else {}
            for score in scores[scores["model"] == model].itertuples():
                axes.plot(
                    [score.low, score.high],
                    [y, y],
                    color=styles[model].color,
                    label=f"_{styles[model].label}, 95% interval",
                )
                axes.plot(score.value, y, **styles.get_marker(model, **emphasis))
    axes.set_yticks(range(len(rows)), [textwrap.fill(label, 32) for label, _ in rows], size=6.5)
    axes.grid(False, axis="y")
    # A log without truth has stated standard deviations in place of measured errors.
    others = {metric for _, scores in rows for metric in scores["metric"]} - {summary["metric"]}
    label = ", or ".join([summary["label"], *sorted(others)])
    axes.set(xlabel=label, xscale="log", ylim=(len(rows) - 0.5, -0.5))
    set_log_ticks(axes.xaxis)


def plot_sweep(
    scores: pd.DataFrame, varied: Sequence[str], study: str, summary: Mapping[str, Any]
) -> Figure:
    """Plot a sweep's headline score: a row for each log and setting, a marker for each seed."""
    names, rows = [name for name in varied if name != "seed"], []
    for (data, *values), group in scores.groupby(["data", *names], sort=False):
        parts = [f"{n} = {sanitize_name(str(v))}" for n, v in zip(names, values, strict=True)]
        runs = [select_headline_scores(run, summary) for _, run in group.groupby("run", sort=False)]
        for case in runs[0]:
            label = ", ".join(filter(None, [sanitize_name(Path(data).stem), case, *parts]))
            rows.append((label, pd.concat(run[case] for run in runs)))
    figure, axes = create_figure(width=6, height=1.1 + 0.35 * min(len(rows), _MAX_SWEEP_ROWS))
    draw_headline_panel(axes, rows[:_MAX_SWEEP_ROWS], study, summary)
    if len(rows) > _MAX_SWEEP_ROWS:
        axes.set_title(f"the first {_MAX_SWEEP_ROWS} of {len(rows)} settings")
    add_legend(figure)
    return figure
