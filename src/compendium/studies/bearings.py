"""The bearings paper: a swarm-trained network for a target's range, course and speed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from compendium.arrays import Bools, Floats, subsample_evenly
from compendium.bearings.convergence import Convergence, estimate_step_count
from compendium.bearings.evaluation import (
    BearingsDataset,
    BearingsEvaluation,
    estimate_paired_ratio,
    estimate_rmse,
)
from compendium.bearings.geometry import (
    MAX_BEARINGS,
    Bearings,
    Encounter,
    compute_direction,
    compute_length,
)
from compendium.bearings.mlp import MAX_HIDDEN
from compendium.bearings.mlp_tracker import HistoryErrors
from compendium.bearings.tracker import convert_bearings
from compendium.constants import KNOT, NAUTICAL_MILE
from compendium.errors import InputError
from compendium.evaluation.intervals import Estimate, bootstrap_statistic
from compendium.evaluation.seeds import derive_seeds
from compendium.evaluation.verdicts import (
    ClaimResult,
    build_claim_table,
    mark_not_testable,
)
from compendium.logs import RECORDS, Log, load_logs
from compendium.logs.schemas.geography import project_positions
from compendium.reporting.directories import sanitize_name
from compendium.simulate.bearings import compute_track, simulate_bearings
from compendium.studies.registry import SIMULATED, get_study
from compendium.studies.settings import Nullable, StudySettings

PAPER = get_study("bearings").paper
CLAIMS = get_study("bearings").claims
SCENARIO = PAPER["scenario"]
RANGE_UNITS_M = {"nmi": NAUTICAL_MILE, "km": 1000.0}
MAX_REPORT_GAP_S = 45.0
MIN_SPEED_KN = 4.0
MIN_RANGE_M = 300.0
DEVELOPMENT_VESSELS = (
    *(227273000, 234586000, 235013375, 235031617, 235061621),
    *(235070762, 235072757, 235099969, 311855000, 370869000),
)
"""The MMSIs on which the tracker's priors were chosen: every second vessel with a track."""
_MAX_RUNS = 20_000
_MAX_TUNING_SAMPLES = 1000

Course = Annotated[float, Field(ge=0, le=360)]
RunCount = Annotated[int, Field(ge=2, le=_MAX_RUNS)]


class Settings(StudySettings):
    """The study's parameters. The notebook describes them and holds the defaults."""

    study = "bearings"

    data: str
    runs: RunCount
    network_runs: RunCount
    sweep_runs: RunCount
    tracker_runs: Annotated[int, Field(ge=2, le=5000)]
    repeats: Annotated[int, Field(ge=2, le=1000)]
    tuning_runs: Annotated[int, Field(ge=1, le=100)]
    hidden: Nullable[Annotated[int, Field(ge=1, le=MAX_HIDDEN)]]
    particles: Nullable[Annotated[int, Field(ge=2, le=1000)]]
    weight_limit: Nullable[Annotated[float, Field(gt=0, le=100)]]
    iterations: Annotated[int, Field(ge=10, le=10_000)]
    degree: Nullable[Annotated[int, Field(ge=1, le=7)]]
    noise: Annotated[float, Field(ge=0.001, le=10)]
    outlier_share: Annotated[float, Field(gt=0, le=0.4)]
    duration: Annotated[int, Field(ge=20, le=3600)]
    target_course: Course
    first_leg: Course
    second_leg: Course
    second_turn: Annotated[float, Field(ge=SCENARIO["first_turn_s"])]
    range_unit: Literal["nmi", "km"]
    track_range: Annotated[float, Field(ge=0.2, le=50)]

    def derive_tuning_seeds(self, count: int) -> list[int]:
        """Derive `count` seeds for a search, which no scored run uses."""
        return derive_seeds(self.seed, _MAX_RUNS + count)[_MAX_RUNS:]

    def build_encounter(self, **overrides: Any) -> Encounter:
        """Build the paper's scenario at one sample a second.

        Parameters
        ----------
        **overrides
            Parameters to replace, for another reading of the paper's text.
        """
        reading = Settings(**self.model_dump() | overrides)
        t = np.arange(reading.duration + 1.0)
        legs = [
            (0, SCENARIO["own_course"]),
            (SCENARIO["first_turn_s"], reading.first_leg),
            (reading.second_turn, reading.second_leg),
        ]
        range_m = SCENARIO["range"] * RANGE_UNITS_M[reading.range_unit]
        target = compute_track(t, SCENARIO["target_speed_kn"], [(0, reading.target_course)])
        target += range_m * compute_direction(SCENARIO["bearing"])
        return Encounter(t, compute_track(t, SCENARIO["own_speed_kn"], legs), target)


class Contact(NamedTuple):
    """Measured bearings from one observer to one target whose true track is known."""

    log: Log
    dataset: BearingsDataset
    is_landmark: bool
    is_development: bool


class StudyData(NamedTuple):
    """A record as the notebook uses it.

    Attributes
    ----------
    log : Log
    dataset : BearingsDataset
    tuning_bearings : Bearings
        What the searches train on: fresh noise on the first runs' tracks, or else the log itself.
    label : str, optional
        The note on each figure, where the log's origin alone would mislead.
    is_development : ndarray of shape (run_count,), optional
        For real tracks: whether the tracker's priors were chosen on the run's vessel.
    contacts : tuple of Contact
        For a record of measured bearings: all its logs, of which `dataset` is one.
    """

    log: Log
    dataset: BearingsDataset
    tuning_bearings: Bearings
    label: str | None = None
    is_development: Bools | None = None
    contacts: tuple[Contact, ...] = ()


def load_data(settings: Settings) -> StudyData:
    """Simulate the paper's scenario, synthesise bearings to real tracks, or read a log.

    Parameters
    ----------
    settings : Settings
    """
    if settings.data == SIMULATED:
        return _simulate_scenario(settings)
    if settings.data in RECORDS and RECORDS[settings.data].kind == "tracks":
        return _load_tracks(settings)
    development, held_out = load_logs(settings.data, "bearings", settings.read_options)
    if settings.data in RECORDS:
        return _load_contacts(development, held_out)
    log = development[0]
    bearings = convert_bearings(log)
    indices = subsample_evenly(np.arange(len(bearings.t)), _MAX_TUNING_SAMPLES)
    dataset = BearingsDataset(sanitize_name(log.name), bearings)
    return StudyData(log, dataset, bearings.select_samples(indices))


def _simulate_tuning_bearings(encounter: Encounter, settings: Settings) -> Bearings:
    run_count = len(encounter.target) if encounter.target.ndim == 3 else settings.tuning_runs
    return simulate_bearings(
        encounter, settings.noise, run_count, settings.derive_tuning_seeds(1)[0]
    )


def _simulate_scenario(settings: Settings) -> StudyData:
    if settings.runs > (max_runs := MAX_BEARINGS // (settings.duration + 1)):
        raise InputError(
            f"runs must be at most {max_runs} with duration = {settings.duration}; "
            f"got {settings.runs}"
        )
    encounter = settings.build_encounter()
    bearings = simulate_bearings(encounter, settings.noise, settings.runs, settings.seed)
    units = {"bearing": "deg", "own_x": "m", "own_y": "m"}
    first_run = np.column_stack([bearings.by_run[0], bearings.own])
    table = pd.DataFrame(first_run, pd.Index(bearings.t, name="t"), list(units))
    log = Log(SIMULATED, table, 1.0, units, origin="simulated", kind="bearings")
    dataset = BearingsDataset(SIMULATED, bearings, encounter, settings.noise)
    return StudyData(log, dataset, _simulate_tuning_bearings(encounter, settings))


def _load_tracks(settings: Settings) -> StudyData:
    """Make one run of each track segment, seen from the paper's observer."""
    log = load_logs(settings.data, "tracks", settings.read_options)[0][0]
    scenario = settings.build_encounter()
    start = settings.track_range * NAUTICAL_MILE * compute_direction(SCENARIO["bearing"])
    targets, vessels = [], []
    for vessel, reports in log.table.groupby("mmsi"):
        for track in extract_segments(reports, scenario.t):
            if (
                compute_length((target := start + track - track[0]) - scenario.own).min()
                > MIN_RANGE_M
            ):
                targets.append(target)
                vessels.append(vessel)
    if len(targets) < 2:
        raise InputError(
            f"{log.name} has too few tracks that last {settings.duration} s and keep "
            f"{MIN_RANGE_M:g} m from the observer: lower duration or raise track_range"
        )
    # Shuffled, so that a model given only the first few runs gets a random sample of them.
    order = np.random.default_rng(settings.seed).permutation(len(targets))[: settings.runs]
    shuffled = np.array(targets)[order]
    encounter = Encounter(scenario.t, scenario.own, shuffled)
    bearings = simulate_bearings(encounter, settings.noise, len(shuffled), settings.seed)
    label = f"Measured tracks: {log.name}; observer and bearings synthesised"
    dataset = BearingsDataset(sanitize_name(log.name), bearings, encounter)
    is_development = np.isin(vessels, DEVELOPMENT_VESSELS)[order]
    tuning_bearings = _simulate_tuning_bearings(encounter, settings)
    return StudyData(log, dataset, tuning_bearings, label, is_development)


def _load_contacts(development: list[Log], held_out: list[Log]) -> StudyData:
    """Make a dataset of each log with a truth. The longest development landmark is the example."""
    contacts = []
    for index, log in enumerate(development + held_out):
        bearings, target = convert_bearings(log), log.table[["target_x", "target_y"]].to_numpy()
        dataset = BearingsDataset(log.name, bearings, Encounter(bearings.t, bearings.own, target))
        contacts.append(
            Contact(log, dataset, not np.ptp(target, axis=0).any(), index < len(development))
        )
    example = max(contacts, key=lambda c: (c.is_development, c.is_landmark, len(c.log.table)))
    label = f"Measured bearings: {example.log.name}; positions enlarged a hundredfold"
    return StudyData(
        example.log, example.dataset, example.dataset.bearings, label, contacts=tuple(contacts)
    )


def extract_segments(reports: pd.DataFrame, t: Floats) -> Iterator[Floats]:
    """Yield consecutive segments in which a vessel is under way and reports frequently.

    Parameters
    ----------
    reports : DataFrame
        The columns `mmsi`, `lat` and `lon`, indexed by seconds.
    t : ndarray of shape (sample_count,)
        Seconds from a segment's start.

    Yields
    ------
    ndarray of shape (sample_count, 2)
        Metres east and north.
    """
    for _, vessel in reports.groupby("mmsi"):
        times = vessel.index.to_numpy()
        projected = project_positions(vessel["lat"].to_numpy(), vessel["lon"].to_numpy(), 0 * times)
        breaks = np.flatnonzero(np.diff(times) > MAX_REPORT_GAP_S) + 1
        for unbroken in np.split(times, breaks):
            for start in np.arange(unbroken[0], unbroken[-1] - t[-1], t[-1]):
                track = np.column_stack(
                    [np.interp(start + t, times, projected[axis]) for axis in ("own_x", "own_y")]
                )
                if compute_length(track[-1] - track[0]) > MIN_SPEED_KN * KNOT * t[-1]:
                    yield track


def evaluate_accuracy(
    evaluation: BearingsEvaluation, history: HistoryErrors | None = None, model: str = "paper"
) -> dict[str, ClaimResult]:
    """Evaluate the claims on a network's accuracy. Errors in degrees need the paper's scenario.

    Parameters
    ----------
    evaluation : BearingsEvaluation
    history : HistoryErrors, optional
        The same network's training on the whole history.
    model : str
        The network's key in `evaluation.solutions`.

    Returns
    -------
    dict of str to ClaimResult
        By claim key. A claim that the arguments cannot test is `not testable`.
    """
    results = dict.fromkeys(CLAIMS, mark_not_testable())
    iterations = history.training_rmse.shape[1] if history else 0
    if history and iterations > PAPER["level_iterations"]:
        early, final = history.training_rmse[:, [PAPER["level_iterations"] - 1, -1]].T
        results["levels_off"] = CLAIMS["levels_off"].evaluate(estimate_paired_ratio(early, final))
    if not evaluation.has_truth:
        return results

    absolute = {}
    times, errors = evaluation.compute_errors_in_time(model)
    for key, time in (("in_time", PAPER["goal_time_s"]), ("final", PAPER["final_time_s"])):
        if times[0] <= time <= times[-1]:
            at_time = errors[:, np.searchsorted(times, time, "right") - 1]
            absolute[key] = bootstrap_statistic(np.asarray, np.abs(at_time))
    if "final" in absolute:
        absolute["final_rmse"] = estimate_rmse(at_time)
    if history and iterations >= PAPER["goal_iterations"]:
        by_seed = history.reference_mae[:, PAPER["goal_iterations"] - 1]
        absolute["trained"] = bootstrap_statistic(np.asarray, by_seed)
    for key, error in absolute.items():
        results[key] = (
            CLAIMS[key].evaluate(error) if evaluation.has_bound else mark_not_testable(error)
        )
    return results | _evaluate_rivals(evaluation, model)


def _evaluate_rivals(evaluation: BearingsEvaluation, model: str) -> dict[str, ClaimResult]:
    return {
        key: CLAIMS[key].evaluate(evaluation.estimate_ratio(model, rival))
        for key, rival in PAPER["rivals"].items()
        if rival in evaluation.solutions
    }


def evaluate_claims(
    evaluation: BearingsEvaluation,
    trainings: Mapping[str, Mapping[str | int, Sequence[Convergence]]],
    history: HistoryErrors,
    time_ratio: Estimate,
    low_noise: BearingsEvaluation | None = None,
    outliers: BearingsEvaluation | None = None,
    pooled: BearingsEvaluation | None = None,
) -> pd.DataFrame:
    """Build the contents of `claims.csv`, by the rules in `data/studies/bearings.toml`.

    Parameters
    ----------
    evaluation : BearingsEvaluation
    trainings : mapping
        For "bearings" and optionally "curves": the trainings of "paper", of "bp", and of the
        swarms of 10 and of 100 particles, under those keys.
    history : HistoryErrors
        The paper's network, trained on the whole history.
    time_ratio : Estimate
        The network's computing time over the polynomial's.
    low_noise, outliers : BearingsEvaluation, optional
        The paper's scenario with 0.02° of noise, and with outliers.
    pooled : BearingsEvaluation, optional
        Several logs, which replace `evaluation` in the comparisons with other models.
    """
    on_bearings = trainings["bearings"]
    pair = on_bearings["paper"], on_bearings["bp"]
    estimates = {
        "fewer_steps": estimate_step_count(*pair),
        "third_of_steps": estimate_step_count(*pair),
        "fewer_evaluations": estimate_step_count(*pair, count_evaluations=True),
        "more_particles": estimate_step_count(on_bearings[100], on_bearings[10]),
        "faster": time_ratio,
    }
    if curves := trainings.get("curves"):
        estimates["fewer_steps_on_curves"] = estimate_step_count(curves["paper"], curves["bp"])
    results = evaluate_accuracy(evaluation, history)
    results |= {key: CLAIMS[key].evaluate(estimate) for key, estimate in estimates.items()}
    if "time_only" in evaluation.solutions:
        results["time_only"] = evaluate_accuracy(evaluation, model="time_only")["final"]
    if pooled and pooled.has_truth:
        results |= _evaluate_rivals(pooled, "paper")
    if low_noise:
        results["at_low_noise"] = evaluate_accuracy(low_noise)["final"]
    if outliers:
        results["with_outliers"] = evaluate_accuracy(outliers)["beats_polynomial"]
    return build_claim_table(CLAIMS, [(evaluation.case, key, results[key]) for key in CLAIMS])
