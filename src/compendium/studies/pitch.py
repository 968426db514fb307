"""The pitch paper: grey accumulation and a swarm-tuned SVR, one step ahead."""

import logging
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from compendium.arrays import subsample_evenly
from compendium.errors import InputError
from compendium.evaluation.intervals import Estimate
from compendium.evaluation.seeds import derive_seeds
from compendium.evaluation.verdicts import build_claim_table, mark_not_testable
from compendium.logs import Log
from compendium.logs.registry import RECORDS
from compendium.optimize.pso import MAX_GENERATIONS, MAX_PARTICLES
from compendium.optimize.svr import MAX_SAMPLES, SwarmSVR
from compendium.reporting.directories import sanitize_name
from compendium.ship.backtest import MIN_ORIGINS, Backtest
from compendium.ship.grey import Reading
from compendium.ship.grey_svr import CANDIDATES, ValidatedSVR
from compendium.ship.online import MAX_RATE_HZ
from compendium.ship.splits import PooledBacktest, split_log
from compendium.studies.registry import get_study
from compendium.studies.settings import ListOf, Nullable
from compendium.studies.ship import ShipSettings

RATE_HZ = 1.0
"""The paper's sample rate."""
COMPARISONS = {
    "beats_untuned": ("paper", "untuned_svr"),
    "swarm_helps": ("paper", "grey_untuned"),
    "grey_helps": ("grey_wide", "direct_wide"),
    "published_gain": ("grey_wide", "direct_wide"),
    "beats_direct": ("paper", "direct_svr"),
    "beats_shared": ("paper", "direct_shared"),
    "wide_beats_bp": ("grey_wide", "bp"),
    "beats_bp": ("paper", "bp"),
    "svr_beats_bp": ("direct_svr", "bp"),
}
"""For each testable claim, the two models whose RMSE ratio decides it."""

_logger = logging.getLogger("compendium")


class Settings(ShipSettings):
    """The pitch study's parameters. Its notebook describes each."""

    study = "pitch"

    samples: Annotated[int, Field(ge=1, le=MAX_SAMPLES)]
    max_splits: Annotated[int, Field(ge=1, le=1000)]
    max_order: Annotated[int, Field(ge=1, le=200)]
    reading: Nullable[Reading]
    scaling: Nullable[Literal["unit", "symmetric", "standard"]]
    epsilon: Nullable[Annotated[float, Field(gt=0, le=1)]]
    hidden: Nullable[Annotated[int, Field(ge=1, le=1000)]]
    particles: Annotated[int, Field(ge=1, le=MAX_PARTICLES)]
    generations: Annotated[int, Field(ge=1, le=MAX_GENERATIONS)]
    short_generations: Annotated[int, Field(ge=1, le=1000)]
    random_generations: Annotated[int, Field(ge=1, le=MAX_GENERATIONS)]
    search_seeds: Annotated[int, Field(ge=1, le=100)]
    inertia: Annotated[float, Field(ge=0, le=1)]
    folds: Annotated[int, Field(ge=2, le=100)]
    wide_c: Annotated[float, Field(ge=100, le=1e7)]
    audit: ListOf[Literal["epsilon", "scaling", "folds", "lags", "hidden"]]

    def build_printed_search(self) -> SwarmSVR:
        """Build the paper's search, with its printed ranges, coefficients and velocity limit."""
        paper = get_study("pitch").paper
        bounds = tuple(paper["search_range"])
        return SwarmSVR(
            self.particles,
            self.generations,
            self.folds,
            c_range=bounds,
            gamma_range=bounds,
            log_search=False,
            coefficients=(self.inertia, paper["c1"], paper["c2"]),
            max_velocity=paper["max_velocity"],
            random_state=derive_seeds(self.seed, 1)[0],
        )

    def build_short_search(self) -> SwarmSVR:
        """Build the constricted six-particle swarm that compares the assumed settings."""
        bounds = tuple(get_study("pitch").paper["search_range"])
        return SwarmSVR(
            6, self.short_generations, self.folds, bounds, bounds, random_state=self.seed
        )

    def build_grid(self) -> dict[str, Sequence[Any]]:
        """Build the grey model's candidates. A setting that was given is its only candidate."""
        return {
            name: [given] if (given := getattr(self, name)) else values
            for name, values in CANDIDATES.items()
        }


def build_paper_model(seed: int = 0) -> ValidatedSVR:
    """Build the study's `paper`, with the notebook's defaults, as one unfitted forecaster.

    Parameters
    ----------
    seed : int
        As the study's `seed`.
    """
    settings = Settings.from_parameters(seed=seed)
    searches = settings.build_printed_search(), settings.build_short_search()
    return ValidatedSVR(*searches, settings.build_grid(), settings.max_order)


def load_data(settings: Settings) -> PooledBacktest:
    """Load a record at the paper's rate, and cut it into splits of the paper's size.

    A fast log that would be too short at 1 Hz is read at up to 10 Hz instead. Splits that cannot
    be scored, such as those with a constant pitch, are skipped.

    Parameters
    ----------
    settings : Settings

    Returns
    -------
    PooledBacktest
        Up to `max_splits` one-step backtests, evenly spaced from the first split to the last.
    """
    min_training = max(50, 5 * settings.max_order, 4 * settings.folds)
    for rate_hz in (RATE_HZ, MAX_RATE_HZ)[: 1 if settings.build_voyage(RATE_HZ) else 2]:
        log = settings.load_log(rate_hz, settings.samples / RATE_HZ)
        pieces = split_log(log, settings.samples, None)
        sample_count = len(pieces[0].table)
        training_count = round(sample_count * settings.train_share)
        if training_count >= min_training and sample_count - training_count >= MIN_ORIGINS:
            break
    else:
        raise InputError(
            f"{log.name} is too short: {sample_count} samples without a gap leave {training_count} "
            f"for training and the rest for testing, which need {min_training} and {MIN_ORIGINS}"
        )
    if rate_hz != RATE_HZ:
        _logger.warning("%s is too short at 1 Hz, so pitch uses %g Hz", log.name, log.rate_hz)
    tests = _build_backtests(pieces, settings.train_share)
    indices = subsample_evenly(np.arange(len(tests)), settings.max_splits)
    return PooledBacktest([tests[index] for index in indices])


def _build_backtests(pieces: list[Log], train_share: float) -> list[Backtest]:
    tests, errors = [], []
    for piece in pieces:
        try:
            tests.append(Backtest(piece, "pitch", None, train_share, sanitize_name(piece.name)))
        except InputError as error:
            errors.append(error)
    if not tests:
        raise errors[0]
    if errors:
        _logger.warning("Skipped %d of %d splits. %s", len(errors), len(pieces), errors[0])
    return tests


def evaluate_claims(pooled: PooledBacktest, order: int) -> pd.DataFrame:
    """Give each claim its verdict on this record, by the rules in `data/studies/pitch.toml`.

    Parameters
    ----------
    pooled : PooledBacktest
        With results for the models in `COMPARISONS`.
    order : int
        The AR order that the paper's scan selected, shown for context.

    Returns
    -------
    DataFrame
        The contents of `claims.csv`. No claim is testable on a record that is not a ship's.
    """
    claims, first = get_study("pitch").claims, pooled.tests[0]
    estimates = {key: pooled.ratio(*models) for key, models in COMPARISONS.items()} | {
        "order": Estimate(order),
        "rmse": pooled.compute_metrics("paper")["rmse"],
        "seconds": Estimate(first.get_entry("paper").seconds),
    }
    is_testable = first.log.origin != "measured" or RECORDS[first.log.name].casts_verdict
    results = [
        (pooled.case, key, (claim.evaluate if is_testable else mark_not_testable)(estimates[key]))
        for key, claim in claims.items()
    ]
    return build_claim_table(claims, results)
