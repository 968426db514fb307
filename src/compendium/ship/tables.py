"""Display tables of a ship backtest."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from compendium.reporting.models import ModelStyles
from compendium.ship.backtest import Backtest
from compendium.ship.splits import PooledBacktest


def build_conditions_table(test: Backtest, voyage: Mapping[str, str]) -> pd.DataFrame:
    """Tabulate the record's rate, length, standard deviation and period.

    Parameters
    ----------
    test : Backtest
    voyage : mapping of str to str
        Further rows, such as `Voyage.description`.
    """
    rows = {
        "sample rate (Hz)": f"{test.log.rate_hz:.4g}",
        "duration used (s)": f"{len(test.table) / test.log.rate_hz:.0f}",
        "training samples": str(test.split),
        "test origins": str(len(test.origins)),
        f"{test.target} in training: std ({test.unit})": f"{test.training.std():.3g}",
        f"{test.target} in training: mean period (s)": f"{test.period_s:.3g}",
    }
    return pd.DataFrame((rows | dict(voyage)).items(), columns=["quantity", "value"])


def build_error_table(
    test: Backtest | PooledBacktest, model: str, published: Mapping
) -> pd.DataFrame:
    """Tabulate MSE, RMSE, NMSE and NRMSE at each horizon, beside a paper's values.

    Parameters
    ----------
    test : Backtest or PooledBacktest
    model : str
    published : mapping
        The paper's `horizons` in seconds, and its `nmse` and `nrmse` at the first few of them.
    """
    rows = []
    for horizon in test.horizons:
        metrics = test.compute_metrics(model, horizon)
        rows.append(
            {
                "horizon (s)": horizon,
                "periods": horizon / test.period_s,
                f"MSE ({test.unit}²)": metrics["mse"].value,
                f"RMSE ({test.unit})": metrics["rmse"].value,
                "NMSE": metrics["nmse"].value,
                "NRMSE": f"{metrics['nrmse']:.3f}",
                "published NMSE": np.nan,
                "published NRMSE": np.nan,
            }
        )
    for metric in ("nmse", "nrmse"):
        for horizon, value in zip(published["horizons"], published[metric], strict=False):
            if test.has_horizons(horizon):
                rows[test.get_horizon_index(horizon)][f"published {metric.upper()}"] = value
    return pd.DataFrame(rows)


def build_ratio_table(
    test: Backtest | PooledBacktest, styles: ModelStyles, models: Sequence[str], reference: str
) -> pd.DataFrame:
    """Tabulate RMSE over a reference's, with a row per horizon and a column per model.

    Parameters
    ----------
    test : Backtest or PooledBacktest
    styles : ModelStyles
    models : sequence of str
    reference : str
    """
    columns = {
        styles[model].label: [f"{test.ratio(model, reference, h):.2f}" for h in test.horizons]
        for model in models
    }
    return pd.DataFrame({"horizon (s)": test.horizons} | columns)


def build_useful_horizon_table(
    test: Backtest, styles: ModelStyles, models: Sequence[str], horizon: float
) -> pd.DataFrame:
    """Tabulate the horizon at which each model's NRMSE reaches 0.5, and its envelope error.

    Parameters
    ----------
    test : Backtest
    styles : ModelStyles
    models : sequence of str
    horizon : float
        Of the envelope error, in seconds.
    """
    rows = []
    for model in models:
        useful = test.compute_useful_horizon(model)
        seconds, prefix = (useful, "") if np.isfinite(useful) else (test.horizons[-1], "over ")
        envelope_error = test.estimate_envelope_error(model, horizon)
        rows.append(
            {
                "model": styles[model].label,
                "useful horizon (s)": f"{prefix}{seconds:.1f}",
                "in periods": f"{prefix}{seconds / test.period_s:.2f}",
                f"envelope NRMSE at {horizon:g} s": f"{envelope_error:.2f}",
            }
        )
    return pd.DataFrame(rows)
