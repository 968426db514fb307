"""The accuracy of `improved` on the measured ships: `python -m benchmarks.forecaster [RECORD]...`.

`release_rmse.csv` holds the RMSE of the first release's `improved`, which was fitted once to roll,
pitch and heave, in degrees or metres, from every origin in the last 40% of each record.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean

from compendium import Backtest, LaguerreStack, read_log
from compendium.logs import Log
from compendium.ship.adaptive_var import AdaptiveVectorAR
from compendium.ship.calm_evaluation import backtest_calm
from compendium.ship.online import MAX_RATE_HZ

HORIZONS = (1, 2, 5, 10)
RELEASE_RMSE = pd.read_csv(Path(__file__).with_name("release_rmse.csv"), index_col=[0, 1])


def score_target(log: Log, target: str) -> list[dict]:
    """Score one motion at each horizon and, for roll, the roll study's default calm window."""
    test, rows, calm = Backtest(log, target, HORIZONS), [], {}
    test.run("improved", LaguerreStack())
    test.run("adaptive_var", AdaptiveVectorAR(round(60 * log.rate_hz)))
    recent_mean = (
        test.table[target].rolling(round(60 * log.rate_hz)).mean().to_numpy()[test.origins]
    )
    if target == "roll":
        scores = backtest_calm(test, None, duration=10, confidence=0.8).scores
        calm = scores.query("model == 'improved'").set_index("metric")["value"].to_dict()
    for index, horizon in enumerate(HORIZONS):
        rmse = np.sqrt(np.mean(test.get_errors("improved", index) ** 2))
        ratio = test.ratio("improved", "adaptive_var", horizon)
        row = {
            "record": log.name,
            "target": target,
            "horizon_s": horizon,
            "over_release": rmse / RELEASE_RMSE.loc[(log.name, target), str(horizon)],
            "over_adaptive_var": ratio.value,
            "over_adaptive_var_low": ratio.low,
            "over_recent_mean": rmse / np.sqrt(np.mean((recent_mean - test.truth[:, index]) ** 2)),
            "coverage": test.estimate_coverage("improved", horizon).value,
        }
        rows.append(row | (calm if horizon == HORIZONS[-1] else {}))
    return rows


def main() -> None:
    rows = []
    for record in sys.argv[1:] or RELEASE_RMSE.index.unique(0):
        log = read_log(record, max_rate_hz=MAX_RATE_HZ)
        for target in RELEASE_RMSE.loc[record].index:
            rows += score_target(log, target)
    table = pd.DataFrame(rows)
    print(table.round(3).to_string(index=False, na_rep=""))
    ratios = table[["over_release", "over_adaptive_var"]]
    means = ratios.groupby(table["record"], sort=False).agg(gmean)
    means.loc["all"] = gmean(ratios)
    print(f"\nGeometric means\n{means.round(3)}")


if __name__ == "__main__":
    main()
