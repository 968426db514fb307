"""The vehicle study: swarm-tuned SVRs as a black-box model of an underwater vehicle."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat

from compendium.errors import InputError, format_option
from compendium.evaluation.verdicts import build_claim_table, mark_not_testable
from compendium.logs import Log, load_logs
from compendium.optimize.pso import MAX_GENERATIONS, MAX_PARTICLES
from compendium.optimize.svr import MAX_SAMPLES
from compendium.reporting.directories import sanitize_name
from compendium.simulate.vehicle import (
    Vehicle,
    add_noise,
    constant_thrust,
    multisine_thrust,
    varying_thrust,
)
from compendium.studies.registry import SIMULATED, get_study
from compendium.studies.settings import FileList, Fraction, ListOf, Nullable, StudySettings
from compendium.vehicle.baselines import plan_validation
from compendium.vehicle.dataset import Layout, TrajectoryDataset
from compendium.vehicle.dynamics import MAX_ITERATIONS
from compendium.vehicle.evaluation import VehicleEvaluation
from compendium.vehicle.model import check_training_data

MAX_RATE_HZ = 25.0
PairCount = Annotated[int, Field(ge=20, le=MAX_SAMPLES)]


class Settings(StudySettings):
    """The vehicle study's parameters. The notebook's parameters cell describes each."""

    study = "vehicle"

    data: Annotated[FileList, Field(min_length=1)]
    test: FileList
    inputs: ListOf[str]
    seeds: Annotated[int, Field(ge=1, le=100)]
    train_share: Fraction
    origins: Annotated[int, Field(ge=10, le=10_000)]
    folds: Annotated[int, Field(ge=2, le=20)]
    particles: Annotated[int, Field(ge=1, le=MAX_PARTICLES)]
    generations: Annotated[int, Field(ge=1, le=MAX_GENERATIONS)]
    tolerance: Nullable[PositiveFloat]
    per_output: Nullable[bool]
    search_pairs: PairCount
    fit_pairs: PairCount
    ablation_pairs: PairCount
    iterations: Annotated[int, Field(ge=1, le=MAX_ITERATIONS)]
    held_out_runs: Annotated[int, Field(ge=0, le=100)]
    vehicle: Nullable[str]
    step: Annotated[float, Field(ge=0.02, le=0.5)]
    noise: Annotated[float, Field(ge=0, le=100)]
    noise_levels: Annotated[ListOf[Annotated[float, Field(gt=0, le=100)]], Field(max_length=20)]


@dataclass(frozen=True)
class VehicleData:
    """The logs of one run of the study, and the cases built from them.

    Attributes
    ----------
    logs : list of Log
        In simulation: the paper's two runs, then the identification manoeuvre.
    paper_cases : list of VehicleEvaluation
        The paper's two cases, or the one case of a record. The claims are judged on these.
    identified_cases : list of VehicleEvaluation
        In simulation, the paper's two runs as tests of a model trained on the manoeuvre.
    vehicle : Vehicle or None
        The simulated vehicle.
    """

    logs: list[Log]
    paper_cases: list[VehicleEvaluation]
    identified_cases: list[VehicleEvaluation] = field(default_factory=list)
    vehicle: Vehicle | None = None

    @property
    def cases(self) -> list[VehicleEvaluation]:
        return self.paper_cases + self.identified_cases

    def get_title(self, case: VehicleEvaluation) -> str:
        """Get the words for a simulated case. A record has one case, which needs no title."""
        return get_study("vehicle").summary["cases"][case.case].capitalize() if self.vehicle else ""


def load_data(settings: Settings) -> VehicleData:
    """Simulate or read the runs, split them, and check that a model can be fitted.

    Parameters
    ----------
    settings : Settings
    """
    data = _simulate_data(settings) if settings.data == [SIMULATED] else _read_data(settings)
    for case in data.cases:
        check_training_data(case.training)
        plan_validation(case.training)
        if not np.ptp(case.training.velocity, axis=0).any():
            raise InputError(f"the velocities never change in the training data of {case.case}")
    return data


def evaluate_claims(data: VehicleData) -> pd.DataFrame:
    """Judge each claim by its rule in `data/studies/vehicle.toml`.

    Parameters
    ----------
    data : VehicleData
        Each of its `paper_cases` needs results for "paper", "persistence" and "untuned_svr".

    Returns
    -------
    DataFrame
        The contents of `claims.csv`.
    """
    claims, rows = get_study("vehicle").claims, []
    for case in data.paper_cases:
        against_holding = ("paper", "persistence", "state")
        estimates = {
            "fits_training": case.estimate_training_ratio("paper", "persistence"),
            "effective_one_step": case.estimate_ratio(*against_holding, "one_step"),
            "effective_ten_seconds": case.estimate_ratio(*against_holding, "n_step", 10),
            "effective_free_run": case.estimate_ratio(*against_holding, "free_run"),
            "agrees_free_run": case.estimate_rmse("paper", "state", "free_run"),
            "swarm_helps": case.estimate_ratio("paper", "untuned_svr", "state", "one_step"),
        }
        if data.vehicle:
            estimates[f"yaw_{case.case}"] = case.estimate_rmse("paper", "yaw", "free_run")
        results = {key: claims[key].evaluate(estimate) for key, estimate in estimates.items()}
        best = min(case.estimate_rmse(name, "state", "free_run").value for name in case.results)
        # The simulated cases are the paper's own, where it claims to reach such an error.
        if not data.vehicle and best >= (claims["agrees_free_run"].below or np.inf):
            results["agrees_free_run"] = mark_not_testable(estimates["agrees_free_run"])
        rows += [(case.case, key, result) for key, result in results.items()]
    return build_claim_table(claims, rows)


def _simulate_data(settings: Settings) -> VehicleData:
    if settings.test or settings.inputs:
        raise InputError(
            f"{format_option('test')} and {format_option('inputs')} are for logs: "
            f"give the training runs as {format_option('data')}"
        )
    vehicle, step = Vehicle.read(settings.vehicle), settings.step
    times = np.arange(round(get_study("vehicle").paper["duration_s"] / step) + 1) * step
    thrusts = {
        "constant": constant_thrust(times),
        "varying": varying_thrust(times),
        "identification": multisine_thrust(times, settings.seed),
    }
    logs = [
        add_noise(vehicle.simulate(thrust, step, name), settings.noise, [settings.seed, index])
        for index, (name, thrust) in enumerate(thrusts.items())
    ]
    *tests, manoeuvre = logs
    training = TrajectoryDataset.from_logs([manoeuvre])
    identified = [
        VehicleEvaluation(
            f"{log.name}_identified",
            training,
            TrajectoryDataset.from_logs([log]),
            origins=settings.origins,
        )
        for log in tests
    ]
    return VehicleData(logs, [_split_run(log, settings) for log in tests], identified, vehicle)


def _read_data(settings: Settings) -> VehicleData:
    if SIMULATED in settings.data + settings.test:
        raise InputError(f"{SIMULATED!r} cannot be combined with logs")

    def read_sources(names: list[str]) -> tuple[list[Log], list[Log]]:
        parts = [load_logs(name, "vehicle", settings.read_options, MAX_RATE_HZ) for name in names]
        return [log for a, _ in parts for log in a], [log for _, b in parts for log in b]

    training, test = read_sources(settings.data)
    if settings.test:
        files, record_tests = read_sources(settings.test)
        test = record_tests or files
    logs = training + test
    _check_logs(logs)
    layout = Layout.from_logs(logs)
    if len(logs) == 1:
        return VehicleData(logs, [_split_run(logs[0], settings)])
    if not test:
        training, test = training[:-1], training[-1:]
    case = VehicleEvaluation(
        sanitize_name(logs[0].name),
        TrajectoryDataset.from_logs(training, layout),
        TrajectoryDataset.from_logs(test, layout),
        origins=settings.origins,
    )
    return VehicleData(logs, [case])


def _check_logs(logs: list[Log]) -> None:
    if not logs[0].inputs:
        example = format_option("inputs", ["thrust", "rudder"])
        raise InputError(f"{logs[0].name}: name the vehicle's input columns, as in {example}")
    # The parts of one file share its hash, and differ in length.
    seen: set[tuple[str, int]] = set()
    for log in logs:
        if (log.sha256, len(log.table)) in seen:
            raise InputError(
                f"{log.name} is given twice, so a model would be scored on its own training data"
            )
        seen.add((log.sha256, len(log.table)))


def _split_run(log: Log, settings: Settings) -> VehicleEvaluation:
    """Split as the paper does: the first part of a run trains, and the rest is predicted."""
    runs = TrajectoryDataset.from_logs([log])
    is_training = np.arange(len(runs)) <= (len(runs) - 1) * settings.train_share
    check_training_data(training := runs.select_rows(is_training))
    name = sanitize_name(log.name)
    return VehicleEvaluation(name, training, runs, ~is_training, settings.origins)
