"""Figures of the pitch study: the order scan, the search and the ablations."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from compendium.arrays import Floats
from compendium.reporting.models import ModelStyles
from compendium.reporting.style import COLUMN_WIDTH, add_legend, create_figure, set_log_ticks
from compendium.ship.backtest import Backtest
from compendium.ship.plots import plot_ratios


def plot_order_scan(errors: Floats, styles: ModelStyles, unit: str) -> Figure:
    """Plot the training error of each autoregressive order.

    Parameters
    ----------
    errors : ndarray of shape (max_order,)
        From `scan_ar_orders`.
    styles : ModelStyles
    unit : str
        Of the errors.
    """
    figure, axes = create_figure(width=COLUMN_WIDTH, height=2.3)
    orders = np.arange(1, len(errors) + 1)
    axes.plot(orders, errors, **styles.get_line("ar", marker=styles["ar"].marker))
    axes.set(xlabel="AR order (samples)", ylabel=f"training MAE ({unit})", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_search_curves(curves: Mapping[str, Sequence[float]], styles: ModelStyles) -> Figure:
    """Plot the best validation error of each search against its generation.

    Parameters
    ----------
    curves : mapping of str to sequence of float
        Each model's `SwarmSVR.loss_curve_`: mean squared errors of the scaled target.
    styles : ModelStyles
    """
    figure, axes = create_figure(width=COLUMN_WIDTH, height=2.7)
    for model, losses in curves.items():
        line = styles.get_line(model, drawstyle="steps-post")
        axes.plot(np.arange(1, len(losses) + 1), np.sqrt(losses), **line)
    axes.set(xlabel="generation", ylabel="best validation RMSE (–)", xscale="log", yscale="log")
    set_log_ticks(axes.xaxis)
    set_log_ticks(axes.yaxis)
    add_legend(figure, 1)
    return figure


def plot_ranking(test: Backtest, styles: ModelStyles, reference: str) -> Figure:
    """Plot every model's RMSE over a reference's, best first, with the ratio printed beside it.

    Parameters
    ----------
    test : Backtest
        With a single horizon.
    styles : ModelStyles
    reference : str
    """
    ratios = {name: test.ratio(name, reference).value for name in test.entries if name != reference}
    models = sorted(ratios, key=ratios.__getitem__)
    figure = plot_ratios(test, models=models, reference=reference, styles=styles)
    # One failed reading can stretch the axis until the other ratios cannot be read from it.
    values = figure.axes[0].secondary_yaxis("right")
    values.set_yticks(range(len(models)), [f"{ratios[name]:.2f}" for name in models])
    values.tick_params(length=0)
    values.spines["right"].set_visible(False)
    return figure
