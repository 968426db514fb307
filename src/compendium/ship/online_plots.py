"""The figure that `compendium forecast --plot` draws."""

from pathlib import Path

from matplotlib.figure import Figure

from compendium.errors import InputError
from compendium.logs import Log
from compendium.reporting import images
from compendium.reporting.directories import sanitize_name
from compendium.reporting.models import get_model_styles
from compendium.reporting.style import add_legend, apply_style, create_figure
from compendium.ship.online import MotionForecaster

STYLES = get_model_styles("roll")
_FORMATS = (".png", ".pdf", ".svg")


def plot_forecast(log: Log, forecaster: MotionForecaster) -> Figure:
    """Plot the end of a log, then the forecast and its band.

    Parameters
    ----------
    log : Log
    forecaster : MotionForecaster
        Fitted to `log`.
    """
    table, past = forecaster.forecast(), log.get_readings()[forecaster.channel]
    past = past.iloc[-max(3 * len(table), round(5 * forecaster.tracker_.period)) :]
    past = past[past.index >= past.index[-1] - len(past) / log.rate_hz]
    apply_style()
    figure, axes = create_figure(height=2.5)
    axes.plot(past.index - past.index[-1], past, **STYLES.get_line("truth", label="logged"))
    horizons = [0, *table["horizon_s"]]
    forecast, low, high = ([past.iloc[-1], *table[name]] for name in ("forecast", "low", "high"))
    axes.plot(horizons, forecast, **STYLES.get_line("improved", label="forecast"))
    band = f"{forecaster.coverage:.0%} band"
    axes.fill_between(
        horizons, low, high, color=STYLES["improved"].color, alpha=0.2, linewidth=0, label=band
    )
    unit = log.units[forecaster.channel]
    axes.set(xlabel="time from the last sample (s)", ylabel=f"{forecaster.channel} ({unit})")
    axes.margins(x=0)
    add_legend(figure)
    return figure


def save_forecast_plot(path: Path, log: Log, forecaster: MotionForecaster) -> None:
    """Save `plot_forecast` with its data label, in the format of the suffix of `path`."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"the plot's name must end in one of {', '.join(_FORMATS)}")
    figure = plot_forecast(log, forecaster)
    images.add_data_label(figure, images.format_data_label(log.origin, sanitize_name(log.name)))
    try:
        figure.savefig(path, dpi=images.PNG_DPI)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
