"""The roll paper: phase-space reconstruction and an echo state network, 5 to 20 s ahead."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_low
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field, PositiveInt
from scipy.stats import gmean

from compendium.arrays import Floats
from compendium.caching import cache_result
from compendium.errors import InputError
from compendium.evaluation.intervals import Estimate, estimate_mean, estimate_rmse_ratio
from compendium.evaluation.metrics import build_score_rows, build_score_table
from compendium.evaluation.pooling import pool_estimates
from compendium.evaluation.seeds import derive_seeds
from compendium.evaluation.verdicts import ClaimResult, build_claim_table, mark_not_testable
from compendium.logs import Log
from compendium.logs.registry import find_record_by_hash
from compendium.parallel import map_in_threads
from compendium.reporting.directories import sanitize_name
from compendium.ship.backtest import Backtest
from compendium.ship.baselines import apply_filters
from compendium.ship.embedding import (
    MAX_DIMENSION,
    compute_min_samples,
    scan_dimensions,
    select_delay,
)
from compendium.ship.ensemble.stack import LaguerreStack
from compendium.ship.esn import MAX_NODES, EchoStateNetwork
from compendium.ship.limits import convert_limits, list_source_channels
from compendium.ship.splits import PooledBacktest, split_log
from compendium.ship.surrogates import SurrogateTest
from compendium.simulate.ship import Voyage
from compendium.studies.registry import get_study
from compendium.studies.settings import Fraction, Limits, ListOf
from compendium.studies.ship import ShipSettings, build_limit

PAPER, CLAIMS = get_study("roll").paper, get_study("roll").claims
RATE_HZ = 10.0
PAPER_PERIOD_S = 14.0
"""The roll period for which the paper's autocorrelation rule gives its printed τ of 2 s."""
MIN_SPLITS = 4
"""A shorter record is one long split: a Student interval on two or three is uninformative."""
_MIN_TRAINING_SAMPLES, _MIN_HORIZONS_IN_TRAINING = 600, 8
_Seconds = Annotated[float, Field(gt=0, le=86_400)]


class Settings(ShipSettings):
    """The roll study's parameters. Its notebook describes each."""

    study = "roll"

    horizons: Annotated[ListOf[_Seconds], Field(min_length=1, max_length=50)]
    split_duration: Annotated[float, Field(gt=0, le=1e7)]
    max_splits: Annotated[int, Field(ge=1, le=1000)]
    max_dimension: Annotated[int, Field(ge=4, le=MAX_DIMENSION)]
    dimension_tolerance: Fraction
    nodes: Annotated[int, Field(ge=10, le=MAX_NODES)]
    spectral_radius: Annotated[float, Field(gt=0, le=2)]
    surrogates: Annotated[int, Field(ge=19, le=999)]
    limits: Limits
    window: _Seconds
    confidence: Fraction
    duration: _Seconds
    limit_seeds: Annotated[PositiveInt, Field(le=100)]


class RollData(NamedTuple):
    """A record and its train-test splits.

    Attributes
    ----------
    log : Log
        The whole record.
    splits : PooledBacktest
    casts_verdict : bool
        False for a buoy.
    horizon_scale : float
        Converts the paper's horizons to this record's. It is 1 for a ship. For a buoy it keeps
        the number of roll periods.
    """

    log: Log
    splits: PooledBacktest
    casts_verdict: bool = True
    horizon_scale: float = 1.0


def load_data(settings: Settings) -> RollData:
    """Simulate or read the log, and cut it into splits. An unusable split is skipped with a note.

    Parameters
    ----------
    settings : Settings
    """
    log = settings.load_log(RATE_HZ, settings.duration)
    horizons, scale = list(settings.horizons), 1.0
    record = find_record_by_hash(log.sha256) if log.sha256 else None
    if not (casts_verdict := record is None or record.casts_verdict):
        scale = Backtest(log, "roll", horizons, settings.train_share).period_s / PAPER_PERIOD_S
        horizons += [scale * horizon for horizon in horizons if horizon >= PAPER["horizons"][0]]
    lookahead = max(*horizons, settings.window) * log.rate_hz
    min_length = max(
        settings.split_duration * log.rate_hz,
        max(_MIN_TRAINING_SAMPLES, _MIN_HORIZONS_IN_TRAINING * (lookahead + 1))
        / settings.train_share,
    )
    # Splits are lengthened until they fill the longest segment, so no remainder is discarded.
    longest = max(map(len, log.segments))
    length = longest // max(1, longest // round(min_length))
    pieces = split_log(log, length, None)
    tests, notes = [], []
    if len(pieces) >= MIN_SPLITS:
        for piece in split_log(log, length, settings.max_splits):
            try:
                tests.append(_build_backtest(piece, horizons, settings))
            except InputError as error:
                notes.append(f"Skipped the split from {piece.table.index[0]:g} s: {error}")
    for note in notes if tests else ():
        logging.getLogger("compendium").warning(note)
    tests = tests or [_build_backtest(split_log(log, longest, 1)[0], horizons, settings)]
    return RollData(log, PooledBacktest(tests), casts_verdict, scale)


def _build_backtest(log: Log, horizons: list[float], settings: Settings) -> Backtest:
    test = Backtest(log, "roll", horizons, settings.train_share, sanitize_name(log.name))
    if absent := set(
        list_source_channels(convert_limits(settings.limits), test.log) if settings.limits else ()
    ) - set(test.channels):
        raise InputError(f"limits names {', '.join(sorted(absent))}, which {log.name} lacks")
    delay, window = select_delay(test.training), round(settings.window * log.rate_hz)
    lookahead = max(test.steps[-1], window)
    min_count = max(
        math.ceil(1.25 * compute_min_samples(delay, 1)),  # The surrogate test trims up to a fifth.
        60 * delay,
        2 * (PAPER["dimension"] * get_printed_delay(test) + lookahead),
        _MIN_HORIZONS_IN_TRAINING * lookahead,
    )
    if test.split < min_count:
        raise InputError(
            f"{log.name} is too short: it has {test.split} training samples without a gap, and "
            f"τ = {delay} and a horizon of {lookahead} samples need {min_count}"
        )
    if len(test.table) - test.split < 2 * window:
        raise InputError(f"{log.name} is too short to test windows of {settings.window:g} s")
    return test


def get_printed_delay(test: Backtest) -> int:
    """Get the printed τ = 2, read as seconds, in samples of `test`."""
    return max(1, round(PAPER["delay"] * test.log.rate_hz))


def get_inputs(test: Backtest) -> list[str]:
    """Get the paper's input channels that `test` has: the target, then roll or pitch."""
    return [channel for channel in test.channels if channel in (test.target, "roll", "pitch")]


def build_paper_models(
    test: Backtest,
    seeds: Sequence[int],
    nodes: int = 500,
    spectral_radius: float = 0.9,
    max_dimension: int = 32,
    dimension_tolerance: float = 0.03,
) -> list[EchoStateNetwork]:
    """Build the study's `paper`: an unfitted network for each seed, to run on `get_inputs(test)`.

    Parameters
    ----------
    test : Backtest
        Its training part selects τ, d and, with the first seed, the tuning.
    seeds : sequence of int
    nodes, spectral_radius, max_dimension, dimension_tolerance
        The notebook's parameters.
    """
    delay = select_delay(test.training)
    scan = scan_dimensions(test.training, delay, max_dimension, dimension_tolerance)
    network = EchoStateNetwork(
        scan.select_dimension(dimension_tolerance), delay, nodes, spectral_radius
    )
    training = test.table[get_inputs(test)].to_numpy()[: test.split]
    return network.replicate_tuned(training, test.steps, seeds)


def build_embedding_scores(splits: PooledBacktest) -> pd.DataFrame:
    """Build the scores `embedding_dimension` and `embedding_delay_s` of every network.

    Parameters
    ----------
    splits : PooledBacktest
        Each score is the lower median over the splits on which the network ran.
    """
    first, rows = splits.tests[0], []
    for name, entry in first.entries.items():
        if isinstance(entry.model, EchoStateNetwork):
            networks = [test.entries[name].model for test in splits.select_tests(name)]
            delay = median_low(network.delay for network in networks)
            metrics = {
                "embedding_dimension": Estimate(median_low(n.dimension for n in networks)),
                "embedding_delay_s": Estimate(delay / first.log.rate_hz),
            }
            rows += build_score_rows(first.case, name, "roll", "n_step", np.nan, metrics)
    return build_score_table(rows)


def measure_gap_to_limit(settings: Settings, test: Backtest) -> pd.DataFrame:
    """Score `improved`'s RMSE over the limit's on fresh seas. Empty unless the ship is linear.

    Parameters
    ----------
    settings : Settings
    test : Backtest
        One on which the baselines were run.
    """
    voyage = settings.build_voyage(RATE_HZ)
    if not (voyage and voyage.is_linear):
        return build_score_table([])
    # A limit learns nothing from a record, so it is solved once.
    roll_only = build_limit(test, voyage, ["roll"]).fit(test.training[:, None], test.steps)
    limits = {"improved": test.entries["limit"].model, "improved_roll_only": roll_only}
    arguments = voyage, len(test.table) / RATE_HZ, settings.horizons, settings.train_share
    weights = [limit.weights_ for limit in limits.values()]
    seeds = derive_seeds(settings.seed, settings.limit_seeds)
    ratios = list(
        map_in_threads(lambda seed: _compare_with_limits(*arguments, weights, seed), seeds)
    )
    rows = []
    for name, by_sea in zip(limits, np.swapaxes(ratios, 0, 1), strict=True):
        for index, horizon in enumerate(test.horizons):
            metrics = {"rmse_over_limit": estimate_mean(by_sea[:, index])}
            mode = test.get_mode(index)
            rows += build_score_rows("fresh seas", name, "roll", mode, horizon, metrics)
    return build_score_table(rows)


@cache_result
def _compare_with_limits(
    voyage: Voyage,
    duration: float,
    horizons: Sequence[float],
    train_share: float,
    limits: list[Floats],
    seed: int,
) -> Floats:
    """Compute `improved`'s RMSE over that of each limit's filter weights, on the same channels."""
    sea, ratios = Backtest(voyage.simulate(duration, seed), "roll", horizons, train_share), []
    for weights in limits:
        channels = sea.channels[: weights.shape[1]]
        entry = sea.compute_entry("improved", LaguerreStack(), channels=channels, is_checked=False)
        limit = apply_filters(weights, sea.table[channels].to_numpy(), sea.origins)
        mse = np.mean((np.array([entry.forecasts[0], limit]) - sea.truth) ** 2, axis=1)
        ratios.append(np.sqrt(mse[0] / mse[1]))
    return np.array(ratios)


def evaluate_forecast_claims(data: RollData, model: str = "paper") -> dict[str, ClaimResult]:
    """Evaluate the claims about forecasts whose horizons and models were run.

    Parameters
    ----------
    data : RollData
    model : str
        The network that stands for the paper's.

    Returns
    -------
    dict of str to ClaimResult
        By the claim's key in `data/studies/roll.toml`.
    """
    splits = PooledBacktest(data.splits.select_tests(model))
    models = [name for name in splits.tests[0].entries if splits.select_tests(name) == splits.tests]
    horizons = {
        printed: scaled
        for printed in PAPER["horizons"]
        if splits.has_horizons(scaled := printed * data.horizon_scale)
    }
    results = {}

    def add_normalized_error(key: str, estimate: Estimate, by_model: Iterable[float]) -> None:
        # A threshold that no model reaches tests the sea, and not the method.
        is_reachable = any(value < (CLAIMS[key].below or 0) for value in by_model)
        results[key] = (
            CLAIMS[key].evaluate(estimate) if is_reachable else mark_not_testable(estimate)
        )

    for printed, horizon in horizons.items():
        index, metrics = splits.get_horizon_index(horizon), splits.compute_metrics(model, horizon)
        nrmse = gmean([[t.compute_nrmse(name)[index] for name in models] for t in splits.tests])
        for metric, by_model in (("nmse", nrmse**2), ("nrmse", nrmse)):
            if (key := f"{metric}_{printed}") in CLAIMS:
                add_normalized_error(key, metrics[metric], by_model)
        for prefix, reference in (("beats_var", "var_same_channels"), ("beats_ar", "ar")):
            if (key := f"{prefix}_{printed}") in CLAIMS and reference in models:
                results[key] = CLAIMS[key].evaluate(splits.ratio(model, reference, horizon))
        if printed == 10:
            estimate = _estimate_training_nmse(splits, horizon, model)
            rescaled = nrmse**2 * estimate.value / metrics["nmse"].value
            add_normalized_error("nmse_training", estimate, rescaled)
            envelopes = (splits.estimate_envelope_error(name, horizon).value for name in models)
            add_normalized_error(
                "envelope", splits.estimate_envelope_error(model, horizon), envelopes
            )
    if {5, 20} <= horizons.keys():
        ratios = [_estimate_growth(test, model, horizons[5], horizons[20]) for test in splits.tests]
        results["grows"] = CLAIMS["grows"].evaluate(pool_estimates(ratios))
    return results if data.casts_verdict else _withhold_verdicts(results)


def evaluate_claims(
    data: RollData, prediction: SurrogateTest, correlation_dimension: SurrogateTest
) -> pd.DataFrame:
    """Build the contents of `claims.csv`, with one row for each claim, pooled over the splits.

    Parameters
    ----------
    data : RollData
        After the models were run.
    prediction, correlation_dimension : SurrogateTest
        The nearest-neighbour forecast error and D₂, against surrogates.
    """
    splits, horizon = data.splits, 10 * data.horizon_scale
    dimension = median_low(test.entries["paper"].model.dimension for test in splits.tests)
    estimates = {
        "chaos": prediction.ratio,
        "chaos_dimension": correlation_dimension.ratio,
        "embedding": Estimate(dimension),
    }
    for key, pair in (
        ("beats_var_validated", ("esn_validated", "var_same_channels")),
        ("beats_ar_roll_only", ("esn_no_pitch", "ar")),
    ):
        if splits.has_horizons(horizon) and set(pair) <= splits.tests[0].entries.keys():
            estimates[key] = splits.ratio(*pair, horizon)
    results = {key: CLAIMS[key].evaluate(estimate) for key, estimate in estimates.items()}
    results = results if data.casts_verdict else _withhold_verdicts(results)
    results |= evaluate_forecast_claims(data)
    return build_claim_table(CLAIMS, [(splits.case, k, results[k]) for k in CLAIMS if k in results])


def _withhold_verdicts(results: Mapping[str, ClaimResult]) -> dict[str, ClaimResult]:
    return {key: mark_not_testable(result.measured) for key, result in results.items()}


def _estimate_training_nmse(splits: PooledBacktest, horizon: float, model: str) -> Estimate:
    return pool_estimates(
        [
            Estimate(*np.divide(test.compute_metrics(model, horizon)["mse"], test.training.var()))
            for test in splits.tests
        ]
    )


def _estimate_growth(test: Backtest, model: str, short: float, long: float) -> Estimate:
    short_index, long_index = test.get_horizon_index(short), test.get_horizon_index(long)
    errors = test.get_errors(model, long_index), test.get_errors(model, short_index)
    return estimate_rmse_ratio(*errors, test.get_block_length(long_index))
