"""The log that a forecaster is given, and which of its channels it uses."""

from typing import Any

import numpy as np
import pandas as pd

from compendium.errors import InputError, format_option
from compendium.logs import Log, read_log


def convert_log(log: Any, channel: str) -> Log:
    """Return a `Log` as it is, and pass anything else through `read_log` as a ship's log.

    Parameters
    ----------
    log : Log, DataFrame, Series or path
    channel : str
        The channel that an unnamed Series holds.
    """
    if isinstance(log, pd.Series):
        log = log.to_frame(log.name if isinstance(log.name, str) else channel)
    return log if isinstance(log, Log) else read_log(log, "ship")


def select_channels(training: pd.DataFrame, target: str, log_name: str) -> list[str]:
    """List the target, then every other channel that varies in the training part.

    Parameters
    ----------
    training : DataFrame
        One column per channel.
    target : str
    log_name : str
        For error messages.
    """
    if not isinstance(target, str) or target not in training:
        raise InputError(
            f"{log_name} has no usable {target}, only {', '.join(training)}: `compendium inspect` "
            f"says why, and {format_option('columns', {str(target): 'NAME'})} names its column"
        )
    varying = training.columns[np.ptp(training.to_numpy(), axis=0) > 0]
    if target not in varying:
        raise InputError(f"{log_name}: {target} is constant in the training part")
    return [target, *varying.drop(target)]
