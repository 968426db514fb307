"""What the pitch and roll studies share: the log, the baselines, and the map over conditions."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from compendium.arrays import Floats
from compendium.caching import cache_result
from compendium.evaluation.intervals import Estimate, estimate_mean
from compendium.evaluation.metrics import build_score_rows, build_score_table
from compendium.logs import Log, load_logs
from compendium.logs.names import MOTION_CHANNELS
from compendium.parallel import map_in_threads, show_progress
from compendium.ship.adaptive_var import AdaptiveVectorAR
from compendium.ship.backtest import Backtest
from compendium.ship.baselines import AR, VectorAR
from compendium.ship.ensemble.stack import LaguerreStack
from compendium.ship.forecaster import Forecaster, Persistence
from compendium.ship.gaussian import Autocorrelation, KnownCovariance
from compendium.simulate.ship import UNITS, Sea, Ship, Voyage
from compendium.studies.registry import SIMULATED
from compendium.studies.settings import Fraction, ListOf, StudySettings

MEMORY_S = 60
"""The longest past that `ar`, `var` and `autocorrelation` may choose."""
LIMIT_MEMORY_S = 120
"""Half as much again lowers the limit's error by about 0.2%."""


class ShipSettings(StudySettings):
    """The parameters of both ship studies. Their notebooks describe each."""

    data: str
    covariates: ListOf[str]
    seeds: Annotated[int, Field(ge=1, le=100)]
    map_seeds: Annotated[int, Field(ge=0, le=100)]
    train_share: Fraction
    wave_height: Annotated[float, Field(gt=0, le=20)]
    peak_period: Annotated[float, Field(ge=3, le=25)]
    speed_kn: Annotated[float, Field(ge=0, le=40)]
    heading: float
    quadratic_damping: Annotated[float, Field(ge=0, le=20)]
    noise: Annotated[float, Field(ge=0, le=10)]

    def build_voyage(self, rate_hz: float) -> Voyage | None:
        """Build the simulated voyage at `rate_hz`, or return None if the data are measured."""
        ship = Ship(self.speed_kn, self.heading, quadratic_damping=self.quadratic_damping)
        voyage = Voyage(ship, Sea(self.wave_height, self.peak_period), self.noise, rate_hz)
        return voyage if self.data == SIMULATED else None

    def load_log(self, rate_hz: float, simulated_duration: float) -> Log:
        """Simulate a log, or read one and decimate it causally.

        Parameters
        ----------
        rate_hz : float
            The simulation's rate, and the approximate upper limit of a measured log's.
        simulated_duration : float
            In seconds. A measured log is read whole.
        """
        if voyage := self.build_voyage(rate_hz):
            return voyage.simulate(simulated_duration, self.seed)
        return load_logs(self.data, "ship", self.read_options, rate_hz)[0][0]


def build_ar(test: Backtest) -> AR:
    """Build the `ar` baseline for the sample rate of `test`."""
    return AR(max_order=_count_memory_samples(test))


def build_var(test: Backtest) -> VectorAR:
    """Build the `var` baseline for the sample rate of `test`."""
    return VectorAR(max_order=_count_memory_samples(test))


def _count_memory_samples(test: Backtest) -> int:
    return max(1, round(MEMORY_S * test.log.rate_hz))


def build_limit(test: Backtest, voyage: Voyage, channels: Sequence[str]) -> KnownCovariance:
    """Build the minimum-error forecaster from the simulator's true spectrum and noise.

    Parameters
    ----------
    test : Backtest
        Gives the horizons.
    voyage : Voyage
        With a linear ship.
    channels : sequence of str
        The channels that it uses, target first.
    """
    lags = round(LIMIT_MEMORY_S * voyage.rate_hz)
    indices = [list(UNITS).index(channel) for channel in channels]
    covariance = voyage.compute_covariance(lags + test.steps[-1])
    return KnownCovariance(covariance[:, indices][:, :, indices], lags)


def run_baselines(test: Backtest, voyage: Voyage | None) -> None:
    """Run `persistence`, `ar`, `var`, `adaptive_var`, `autocorrelation` and any `limit`.

    Parameters
    ----------
    test : Backtest
    voyage : Voyage or None
        The simulation behind `test`, if any. Only a linear ship has a `limit`.
    """
    models: dict[str, Forecaster] = {
        "persistence": Persistence(),
        "ar": build_ar(test),
        "var": build_var(test),
        "adaptive_var": AdaptiveVectorAR(_count_memory_samples(test)),
        "autocorrelation": Autocorrelation(_count_memory_samples(test)),
    }
    if voyage and voyage.is_linear:
        models["limit"] = build_limit(test, voyage, test.channels)
    entries = map_in_threads(lambda name: test.compute_entry(name, models[name]), list(models))
    test.entries.update(zip(models, entries, strict=True))


def score_other_channels(test: Backtest, train_share: float) -> pd.DataFrame:
    """Score `ar` and `improved` on each of the log's motions besides the target.

    Parameters
    ----------
    test : Backtest
        Gives the log and the horizons.
    train_share : float
    """
    scores = []
    for channel in filter(MOTION_CHANNELS.__contains__, test.channels[1:]):
        if np.ptp(test.table[channel].to_numpy()[test.origins + test.steps[-1]]):
            other = Backtest(test.log, channel, test.horizons, train_share, test.case)
            other.run("ar", build_ar(other))
            other.run("improved", LaguerreStack())
            scores.append(other.scores())
    return pd.concat(scores) if scores else build_score_table([])


def build_conditions(base: Voyage, vary_roll: bool = True) -> dict[str, Voyage]:
    """Build assumed variations of a voyage, keyed by their `case` in the scores.

    Parameters
    ----------
    base : Voyage
    vary_roll : bool
        Include the conditions with nonlinear roll, which does not affect pitch or heave.
    """
    ship = base.ship
    conditions = {
        "default": base,
        "short sea (1.5 m, 7 s)": replace(base, sea=Sea(1.5, 7)),
        "long swell (5 m, 14 s)": replace(base, sea=Sea(5, 14)),
        "quartering sea (45°)": replace(base, ship=replace(ship, heading=45)),
        "beam sea (90°)": replace(base, ship=replace(ship, heading=90)),
        "head sea (180°)": replace(base, ship=replace(ship, heading=180)),
        "noise 0.1%": replace(base, noise=0.001),
        "noise 10%": replace(base, noise=0.1),
    }
    if vary_roll:
        damped = replace(ship, quadratic_damping=1.5)
        stiff = replace(damped, cubic_stiffness=10.0)
        conditions["quadratic roll damping"] = replace(base, ship=damped)
        conditions["stiff roll, storm (8 m, 12 s)"] = replace(base, ship=stiff, sea=Sea(8, 12))
    return conditions


def map_conditions(
    voyages: dict[str, Voyage], seeds: Sequence[int], run_models: Callable[[Voyage, int], Backtest]
) -> pd.DataFrame:
    """Score a study's models, the baselines and `improved` over simulated conditions.

    Parameters
    ----------
    voyages : dict of str to Voyage
        From `build_conditions`.
    seeds : sequence of int
        One simulated record per seed and condition.
    run_models : callable
        Takes a voyage and a seed, and returns a backtest on which the study's models were run.
        It is called from several threads.

    Returns
    -------
    DataFrame
        The mean `nrmse` and the geometric mean `rmse_over_ar`, with the columns of `scores.csv`.
    """
    jobs, rows = [(voyage, seed) for voyage in voyages.values() for seed in seeds], []
    results = map_in_threads(lambda job: _score_sea(*job, run_models), jobs)
    with closing(results):
        for case in show_progress(voyages, "Mapping the conditions"):
            by_sea = [next(results) for _ in seeds]
            target, modes, first = by_sea[0]
            ar_nrmse = np.array([sea.nrmse["ar"] for sea in by_sea])
            for model in first:
                nrmse = np.array([sea.nrmse[model] for sea in by_sea])
                for index, (horizon, mode) in enumerate(modes.items()):
                    log_ratio = estimate_mean(np.log(nrmse[:, index] / ar_nrmse[:, index]))
                    metrics = {
                        "nrmse": estimate_mean(nrmse[:, index]),
                        "rmse_over_ar": Estimate(*np.exp(log_ratio).tolist()),
                    }
                    rows += build_score_rows(case, model, target, mode, horizon, metrics)
    return build_score_table(rows)


class _SeaScores(NamedTuple):
    """`modes` is by horizon in seconds, and `nrmse` by model."""

    target: str
    modes: dict[float, str]
    nrmse: dict[str, Floats]


@cache_result
def _score_sea(
    voyage: Voyage, seed: int, run_models: Callable[[Voyage, int], Backtest]
) -> _SeaScores:
    test = run_models(voyage, seed)
    run_baselines(test, voyage)
    test.entries["improved"] = test.compute_entry("improved", LaguerreStack(), is_checked=False)
    modes = {horizon: test.get_mode(index) for index, horizon in enumerate(test.horizons)}
    return _SeaScores(test.target, modes, {name: test.compute_nrmse(name) for name in test.entries})
