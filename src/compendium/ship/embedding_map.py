"""The echo state network's forecast error over a grid of embeddings."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import pandas as pd
from sklearn.base import clone

from compendium.errors import InputError
from compendium.parallel import map_in_threads
from compendium.ship.backtest import Backtest
from compendium.ship.esn import EchoStateNetwork


def map_embedding_errors(
    test: Backtest,
    channels: Sequence[str],
    networks: Sequence[EchoStateNetwork],
    dimensions: Iterable[int],
    delays: Iterable[int],
    horizon: float,
) -> pd.DataFrame:
    """Refit a network at each d and τ that the training part is long enough for.

    Parameters
    ----------
    test : Backtest
    channels : sequence of str
        The input channels, with the target first.
    networks : sequence of EchoStateNetwork
        Fitted networks. A full search at every embedding would be slow, so each embedding takes
        the tuning of the one whose d is nearest in ratio, and validates only the ridge.
    dimensions, delays : iterable of int
        d, and τ in samples.
    horizon : float
        The horizon of the reported NRMSE, in seconds.

    Returns
    -------
    DataFrame
        `dimension`, `delay`, `validation_nrmse`, `test_nrmse`, and `validation_loss`: the mean
        logarithm of the validation NRMSE over all horizons.
    """
    index = test.get_horizon_index(horizon)
    series = test.table[list(channels)].to_numpy()

    def score_embedding(dimension: int, delay: int) -> tuple[float, ...] | None:
        network = min(networks, key=lambda network: abs(np.log(network.dimension / dimension)))
        if network.dimension == dimension and (network.delay == delay or dimension == 1):
            forecasts = network.predict(series, test.origins)
        else:
            network = clone(network).set_params(
                dimension=dimension, delay=delay, tuning=network.tuning_
            )
            try:
                entry = test.compute_entry("map", network, channels=channels, is_checked=False)
            except InputError:
                return None
            forecasts = entry.forecasts[0]
        errors, validation = (forecasts - test.truth)[:, index], network.validation_nrmse_
        test_nrmse = np.sqrt(np.mean(errors**2)) / test.truth[:, index].std()
        return dimension, delay, validation[index], test_nrmse, np.log(validation).mean()

    grid = list(product(sorted(set(dimensions)), sorted(set(delays))))
    rows = [row for row in map_in_threads(lambda point: score_embedding(*point), grid) if row]
    columns = ["dimension", "delay", "validation_nrmse", "test_nrmse", "validation_loss"]
    return pd.DataFrame(rows, columns=columns)
