"""Figures of a ship's record and of forecasts against it."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compendium.arrays import Floats, subsample_evenly
from compendium.errors import InputError
from compendium.evaluation.intervals import Estimate
from compendium.reporting.models import ModelStyles, get_model_styles
from compendium.reporting.style import (
    BLACK,
    COLUMN_WIDTH,
    GREY,
    PAGE_WIDTH,
    add_legend,
    create_figure,
    set_log_ticks,
)
from compendium.ship.backtest import Backtest
from compendium.ship.splits import PooledBacktest

_PERIODS_SHOWN, _MAX_CALM_POINTS = 16, 1500


def plot_record(test: Backtest) -> Figure:
    """Plot the target through the training and test parts.

    Parameters
    ----------
    test : Backtest
    """
    figure, axes = create_figure(height=2.0)
    values = test.table[test.target]
    axes.plot(values.iloc[: test.split], color=GREY, linewidth=0.5, label="training part")
    axes.plot(values.iloc[test.split - 1 :], color=BLACK, linewidth=0.5, label="test part")
    axes.set(xlabel="time (s)", ylabel=f"{test.target} ({test.unit})")
    axes.margins(x=0)
    add_legend(figure)
    return figure


def plot_forecasts(
    test: Backtest,
    styles: ModelStyles | None = None,
    model: str | None = None,
    horizon: float | None = None,
) -> Figure:
    """Plot the first seed's forecasts early in the test part, above the error through all of it.

    Parameters
    ----------
    test : Backtest
    styles : ModelStyles, optional
        A model without a style is labelled with its name, and gets its own colour.
    model : str, optional
        By default, the last that was run.
    horizon : float, optional
        In seconds. Required if the backtest has several.
    """
    styles, models = _resolve_styles(test, styles, model)
    model = models[-1]
    index, entry = test.get_horizon_index(horizon), test.get_entry(model)
    times = test.table.index.to_numpy()[test.origins + test.steps[index]]
    truth, forecast = test.truth[:, index], entry.forecasts[0, :, index]
    shown = times <= times[0] + _PERIODS_SHOWN * test.period_s
    figure, (detail, overview) = create_figure(2, height=3.5, height_ratios=[2, 1])
    label = f"{styles[model].label}, {test.horizons[index]:g} s ahead"
    label += ", first seed" * (len(entry.models) > 1)
    detail.plot(times[shown], truth[shown], **styles.get_line("truth", linewidth=1.8, alpha=0.5))
    detail.plot(times[shown], forecast[shown], **styles.get_line(model, label=label))
    if entry.bands is not None:
        low, high = entry.bands[:, 0, shown, index]
        coverage = getattr(entry.model, "coverage", None)
        label = f"{coverage:.0%} band" if isinstance(coverage, float) else "band"
        detail.fill_between(
            times[shown], low, high, color=styles[model].color, alpha=0.2, linewidth=0, label=label
        )
    detail.set(xlabel="time (s)", ylabel=f"{test.target} ({test.unit})")
    overview.axvspan(times[0], times[shown][-1], color="#eeeeee", label="span of the upper panel")
    overview.plot(times, forecast - truth, color=styles[model].color, linewidth=0.5, label="_error")
    overview.set(xlabel="time (s)", ylabel=f"error ({test.unit})")
    detail.margins(x=0)
    overview.margins(x=0)
    add_legend(figure, 2 if entry.bands is not None else 3)
    return figure


def plot_error_by_horizon(
    test: Backtest | PooledBacktest,
    styles: ModelStyles | None = None,
    models: Sequence[str] | None = None,
    reference: str | None = None,
    published: Mapping | None = None,
) -> Figure:
    """Plot NRMSE against horizon, beside each model's RMSE over a reference's.

    Good models' curves nearly coincide, so the second panel separates them and has the paired
    95% intervals. In the first, only the reference has its interval.

    Parameters
    ----------
    test : Backtest or PooledBacktest
    styles : ModelStyles, optional
        A model without a style is labelled with its name, and gets its own colour.
    models : sequence of str, optional
        By default, all that were run.
    reference : str, optional
        By default, `ar` if it is among `models`, and else the first.
    published : mapping, optional
        A paper's `horizons` in seconds, and its `nrmse` at each.
    """
    styles, models = _resolve_styles(test, styles, models)
    reference = reference or ("ar" if "ar" in models else models[0])
    others = [model for model in models if model != reference]
    styles, _ = _resolve_styles(test, styles, reference)
    if not others:
        figure, curves = create_figure(width=COLUMN_WIDTH, height=2.9)
    else:
        figure, (curves, ratios) = create_figure(1, 2, height=3.1, width_ratios=[2, 3])
        _draw_ratios_by_horizon(ratios, test, styles, others, reference)
    for model in [reference, *others]:
        estimates = [test.compute_metrics(model, horizon)["nrmse"] for horizon in test.horizons]
        value, low, high = np.transpose(estimates)
        style = styles[model]
        options = {"marker": style.marker, "markersize": 2.5, "linewidth": 0.8}
        zorder = 3 if style.role in ("paper", "improved", "user") else 2
        curves.plot(test.horizons, value, **styles.get_line(model, zorder=zorder, **options))
        if model == reference:
            label = f"_{style.label}, 95% interval"
            curves.fill_between(
                test.horizons, low, high, color=style.color, alpha=0.15, linewidth=0, label=label
            )
    if published:
        options = {"color": BLACK, "markersize": 6, "fillstyle": "none", "zorder": 4}
        curves.plot(published["horizons"], published["nrmse"], "D", label="Published", **options)
    curves.set(xlabel="horizon (s)", ylabel="NRMSE (–)", xlim=(0, None), ylim=(0, None))
    period = test.period_s
    conversions = partial(np.multiply, 1 / period), partial(np.multiply, period)
    curves.secondary_xaxis("top", functions=conversions).set_xlabel("horizon (periods)")
    add_legend(figure, 4)
    return figure


def plot_ratios(
    test: Backtest | PooledBacktest,
    styles: ModelStyles,
    models: Sequence[str],
    reference: str,
    horizon: float | None = None,
) -> Figure:
    """Plot each model's RMSE over a reference's, with paired intervals.

    Parameters
    ----------
    test : Backtest or PooledBacktest
    styles : ModelStyles
    models : sequence of str
    reference : str
    horizon : float, optional
        In seconds. Required if the backtest has several.
    """
    figure, axes = create_figure(width=5.4, height=0.9 + 0.22 * len(models))
    for row, model in enumerate(models):
        _draw_estimate(axes, styles, model, row, test.ratio(model, reference, horizon))
    axes.axvline(1, color=BLACK, linewidth=0.7)
    axes.set_yticks(range(len(models)), [styles[model].label for model in models])
    label = f"RMSE relative to {styles[reference].label} (–)"
    axes.set(xlabel=label, xscale="log", ylim=(len(models) - 0.5, -0.5))
    set_log_ticks(axes.xaxis)
    return figure


def plot_split_ratios(
    pooled: PooledBacktest,
    styles: ModelStyles,
    models: Sequence[str],
    reference: str,
    horizon: float | None = None,
) -> Figure:
    """Plot each model's RMSE over a reference's on every split, and pooled in the last row.

    Parameters
    ----------
    pooled : PooledBacktest
    styles : ModelStyles
    models : sequence of str
        Each was run on every split.
    reference : str
    horizon : float, optional
        In seconds. Required if the backtests have several.
    """
    labels = [f"{test.table.index[0] / 60:.0f} min" for test in pooled.tests] + ["pooled"]
    figure, axes = create_figure(width=5.4, height=1.2 + 0.1 * (len(models) + 1) * len(labels))
    tests: list[Backtest | PooledBacktest] = [*pooled.tests, pooled]
    for row, test in enumerate(tests):
        for model, offset in zip(models, _compute_offsets(len(models)), strict=True):
            _draw_estimate(axes, styles, model, row + offset, test.ratio(model, reference, horizon))
    axes.axvline(1, color=BLACK, linewidth=0.7)
    axes.set(xlabel=f"RMSE relative to {styles[reference].label} (–)", xscale="log")
    axes.set_ylabel("start of the split")
    _label_row_groups(axes, labels)
    add_legend(figure, 3)
    return figure


def plot_condition_map(scores: pd.DataFrame, styles: ModelStyles, models: Sequence[str]) -> Figure:
    """Plot each model's RMSE over `ar`'s in each simulated condition, a panel for each horizon.

    Parameters
    ----------
    scores : DataFrame
        From `compendium.studies.ship.map_conditions`.
    styles : ModelStyles
    models : sequence of str
    """
    cases = list(scores["case"].unique())
    ratios = scores[(scores["metric"] == "rmse_over_ar") & scores["model"].isin(models)]
    offsets = dict(zip(models, _compute_offsets(len(models)), strict=True))
    panels = ratios.groupby("horizon_s", sort=False)
    size = {"width": min(3.6 + 1.2 * len(panels), PAGE_WIDTH), "height": 1.1 + 0.38 * len(cases)}
    figure, grid = create_figure(1, len(panels), sharey=True, squeeze=False, **size)
    for axes, (horizon, panel) in zip(grid[0], panels, strict=True):
        for score in panel.itertuples():
            row = cases.index(score.case) + offsets[score.model]
            _draw_estimate(
                axes, styles, score.model, row, Estimate(score.value, score.low, score.high)
            )
        axes.axvline(1, **styles.get_line("ar", linewidth=0.8))
        axes.set(title=f"{horizon:g} s ahead", xlabel="RMSE relative to AR (–)", xscale="log")
        # An interval over few seas can reach zero, which a logarithmic axis cannot show.
        low = np.fmin(panel["value"], panel["low"].clip(lower=panel["value"] / 2)).min()
        axes.set_xlim(min(low, 1) / 1.03, panel[["value", "high"]].max().max().clip(min=1) * 1.03)
        _label_row_groups(axes, cases)
    add_legend(figure, 3)
    return figure


def plot_calm_windows(
    styles: ModelStyles, times: Floats, probability: Floats, calm: Floats, confidence: float
) -> Figure:
    """Plot the forecast probability of a calm window over whether one followed.

    Parameters
    ----------
    styles : ModelStyles
    times, probability, calm : ndarray of shape (origin_count,)
        Each origin's time in seconds, forecast probability and outcome.
    confidence : float
        The probability at which the decision is "go".
    """
    figure, axes = create_figure(height=2.1)
    edges = np.unique([0, *np.flatnonzero(np.diff(calm)) + 1, len(calm) - 1])
    options = {"color": "#d9d9d9", "linewidth": 0, "label": "a calm window began"}
    axes.fill_between(times[edges], calm[edges], step="post", **options)
    kept = subsample_evenly(np.arange(len(times)), _MAX_CALM_POINTS)
    axes.plot(times[kept], probability[kept], **styles.get_line("improved", linewidth=0.7))
    axes.axhline(confidence, color=BLACK, linestyle=":", label="go above this")
    axes.set(xlabel="time (s)", ylabel="probability of calm (–)")
    axes.margins(x=0)
    add_legend(figure)
    return figure


def plot_reliability(styles: ModelStyles, reliability: pd.DataFrame) -> Figure:
    """Plot the observed frequency of calm against its forecast probability.

    Parameters
    ----------
    styles : ModelStyles
    reliability : DataFrame
        From `compute_reliability`.
    """
    figure, axes = create_figure(width=COLUMN_WIDTH, height=COLUMN_WIDTH)
    x, y = reliability["probability"], reliability["frequency"]
    axes.plot([0, 1], [0, 1], color=GREY, linestyle=":", label="Perfect reliability")
    axes.vlines(
        x,
        reliability["low"],
        reliability["high"],
        color=styles["improved"].color,
        label="_95% interval",
    )
    axes.plot(x, y, **styles.get_marker("improved"))
    axes.set(xlabel="forecast probability of calm (–)", ylabel="observed frequency of calm (–)")
    add_legend(figure)
    return figure


def _resolve_styles(
    test: Backtest | PooledBacktest, styles: ModelStyles | None, models: str | Sequence[str] | None
) -> tuple[ModelStyles, list[str]]:
    """Return a copy of `styles` that covers every model of `test`, and `models` as a list."""
    first = test.tests[0] if isinstance(test, PooledBacktest) else test
    styles = ModelStyles(styles or get_model_styles("common"))
    for name in first.entries:
        if name not in styles:
            styles.add(name, name)
    names = (
        [models] if isinstance(models, str) else list(first.entries if models is None else models)
    )
    if not names:
        raise InputError("there is no model to plot: call run first, or name one in models")
    for name in names:
        first.get_entry(name)
    return styles, names


def _draw_ratios_by_horizon(
    axes: Axes,
    test: Backtest | PooledBacktest,
    styles: ModelStyles,
    models: Sequence[str],
    reference: str,
) -> None:
    columns = np.arange(len(test.horizons))
    for model, offset in zip(models, _compute_offsets(len(models)), strict=True):
        value, low, high = np.transpose([test.ratio(model, reference, h) for h in test.horizons])
        label = f"_{styles[model].label}"
        axes.vlines(
            columns + offset, low, high, styles[model].color, label=f"{label}, 95% interval"
        )
        axes.plot(columns + offset, value, **styles.get_marker(model, label=label))
    axes.axhline(1, **styles.get_line(reference, label=f"_{styles[reference].label}"))
    axes.set(xlabel="horizon (s)", yscale="log", xlim=(-0.5, len(columns) - 0.5))
    axes.set_ylabel(f"RMSE relative to\n{styles[reference].label} (–)")
    labels = [f"{horizon:.3g}" for horizon in test.horizons]
    axes.set_xticks(columns, labels, rotation=90 * (len(columns) > 10))
    axes.set_xticks(columns[1:] - 0.5, minor=True)
    axes.grid(False, axis="x")
    axes.grid(True, axis="x", which="minor")
    axes.tick_params(axis="x", which="both", length=0)
    set_log_ticks(axes.yaxis)


def _draw_estimate(
    axes: Axes, styles: ModelStyles, model: str, row: float, estimate: Estimate
) -> None:
    axes.plot(
        [estimate.low, estimate.high],
        [row, row],
        color=styles[model].color,
        label=f"_{styles[model].label}, 95% interval",
    )
    axes.plot(estimate.value, row, **styles.get_marker(model))


def _compute_offsets(model_count: int) -> Floats:
    """Space the models of one group closer together than neighbouring groups."""
    return 0.8 * (np.arange(model_count) - (model_count - 1) / 2) / (model_count + 0.5)


def _label_row_groups(axes: Axes, labels: Sequence[str]) -> None:
    axes.set_yticks(range(len(labels)), labels)
    axes.set_yticks(np.arange(len(labels)) + 0.5, minor=True)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.grid(False, axis="y")
    axes.grid(True, axis="y", which="minor")
    axes.tick_params(axis="y", which="both", length=0)
    set_log_ticks(axes.xaxis)
