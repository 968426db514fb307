"""Forest plots: a claim's estimate on each record, and pooled."""

import textwrap
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compendium.evaluation.verdicts import Claim
from compendium.reporting.ledger import ESTIMATE_COLUMNS, label_records
from compendium.reporting.style import BLACK, BLUE, GREY, add_legend, create_figure, set_log_ticks

_MARKERS: dict[str, dict] = {
    "pooled": {"marker": "s", "color": BLACK, "label": "Record in the pool"},
    "other": {"marker": "o", "color": GREY, "markerfacecolor": "white", "label": "Not pooled"},
    "overall": {"marker": "D", "color": BLUE, "markersize": 5, "label": "Overall"},
}


def plot_forests(
    ledger: pd.DataFrame, verdicts: pd.DataFrame, claims: Mapping[str, Claim]
) -> Figure:
    """Plot a panel for each of one study's distinct claims that has an estimate.

    Parameters
    ----------
    ledger, verdicts : DataFrame
        That study's rows of `read_ledger` and `pool_ledger`.
    claims : mapping of str to Claim
        Its claims, by key.
    """
    estimates = ledger[ledger["measured"] > 0]
    estimates = estimates.sort_values("data", key=lambda data: data == "simulated", kind="stable")
    has_threshold = verdicts["key"].map(lambda key: claims[key].threshold is not None)
    is_shown = (verdicts["variant_of"] == "") & (has_threshold | (verdicts["vessels"] > 0))
    overall = verdicts[is_shown & verdicts["key"].isin(estimates["key"])]
    row_count = max(1, -(-len(overall) // 2))
    height = 1.15 + 0.125 * (1 + estimates.groupby("key").size().max())
    figure, grid = create_figure(row_count, 2, height=0.4 + row_count * height, squeeze=False)
    for axes, (_, row) in zip(grid.flat, overall.iterrows(), strict=False):
        _draw_forest(axes, estimates[estimates["key"] == row["key"]], row, claims[row["key"]])
    for axes in grid.flat[len(overall) :]:
        axes.remove()
    add_legend(figure)
    return figure


def _draw_forest(axes: Axes, rows: pd.DataFrame, overall: pd.Series, claim: Claim) -> None:
    labels, kinds = list(label_records(rows)), list(np.where(rows["pooled"], "pooled", "other"))
    estimates = rows[ESTIMATE_COLUMNS].to_numpy().tolist()
    if claim.threshold is not None and overall["vessels"]:
        labels, kinds = [*labels, "overall"], [*kinds, "overall"]
        estimates.append(overall[ESTIMATE_COLUMNS].tolist())
    for y, ((value, low, high), kind) in enumerate(zip(estimates, kinds, strict=True)):
        axes.plot([low, high], [y, y], color=_MARKERS[kind]["color"], label="_95% interval")
        axes.plot(value, y, linestyle="none", **_MARKERS[kind])
    axes.set(xscale="log", ylim=(len(labels) - 0.5, -0.5))
    if claim.threshold is not None:
        low, high = axes.get_xlim()
        low, high = min(low, claim.threshold / 1.05), max(high, claim.threshold * 1.05)
        span = (low, claim.threshold) if claim.below is not None else (claim.threshold, high)
        axes.axvspan(*span, color="#e2f1ea", linewidth=0, zorder=0, label="The claim holds here")
        axes.set_xlim(low, high)
    set_log_ticks(axes.xaxis)
    axes.set_yticks(range(len(labels)), labels, size=7)
    axes.grid(False, axis="y")
    axes.set_xlabel(textwrap.fill(claim.quantity, 46), size=7)
    axes.set_title(f"{textwrap.fill(claim.text, 46)}\n({overall['verdict']})")
