"""What `compendium forecast` and `calm` report about their input, and when they refuse it."""

import logging

import pandas as pd

from compendium.errors import InputError
from compendium.logs import Log
from compendium.ship.calm import CalmForecaster
from compendium.ship.online import MotionForecaster

_LOGGER = logging.getLogger("compendium")


def report_forecast_basis(log: Log, forecaster: MotionForecaster | CalmForecaster) -> None:
    """Log the forecast's origin and what was dropped or assumed. Raise if there is no forecast.

    Parameters
    ----------
    log : Log
    forecaster : MotionForecaster or CalmForecaster
        Fitted to `log`.
    """
    start_s, end_s = forecaster.feed_.training_span_s
    origin = f"t = {end_s:.10g} s"
    if log.start_time:
        end_time = pd.Timestamp(log.start_time) + pd.Timedelta(seconds=end_s)
        origin += f" ({end_time.round('ms').isoformat()})"
    for note in log.assumed:
        _LOGGER.info("Note: %s", note)
    if log.dropped:
        _LOGGER.info("Dropped: %s.", "; ".join(f"{k} ({n:,})" for k, n in log.dropped.items()))
    if not forecaster.has_forecast_:
        raise InputError(
            f"cannot forecast from the end of {log.name}, {origin}: {forecaster.status_reason_}."
        )
    _LOGGER.info(
        "Forecast from %s, the last sample. Learnt from %.10g to %.10g s of %s.",
        *(origin, start_s, end_s, ", ".join(forecaster.feed_.channels)),
    )
    if forecaster.status_ != "ok":
        _LOGGER.warning("Degraded: %s.", forecaster.status_reason_)
    if isinstance(forecaster, CalmForecaster) and forecaster.limit_reason_:
        _LOGGER.warning("No window of this log is calm: %s.", forecaster.limit_reason_)
