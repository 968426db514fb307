"""The comparison notebook's parameters, and the records that they select."""

from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import Field

from compendium.evaluation.seeds import derive_seeds
from compendium.logs import Log
from compendium.logs.registry import SHIP_RECORDS
from compendium.simulate.ship import Voyage
from compendium.studies.comparison import run
from compendium.studies.comparison.baselines import BASELINES
from compendium.studies.comparison.deep import DEEP_MODELS, check_extra
from compendium.studies.comparison.formatting import format_data_label
from compendium.studies.comparison.protocol import MAX_RATE_HZ
from compendium.studies.comparison.records import find_record, load_records
from compendium.studies.registry import ALL_RECORDS, COMPARISON, SIMULATED
from compendium.studies.report import StudyReport
from compendium.studies.settings import FileList, ListOf, Nullable, StudySettings
from compendium.studies.ship import build_conditions

_SIMULATED_SEAS = ("default", "short sea (1.5 m, 7 s)", "quartering sea (45°)")
_SIMULATED_DURATION_S = 1200


class Settings(StudySettings):
    """The comparison's parameters. Its notebook describes each."""

    study = COMPARISON

    data: Annotated[FileList, Field(min_length=1)]
    targets: Annotated[ListOf[Literal["roll", "pitch", "heave"]], Field(min_length=1)]
    horizons: Annotated[
        ListOf[Annotated[float, Field(gt=0, le=run.MAX_HORIZON_S)]],
        Field(min_length=1, max_length=run.MAX_HORIZON_COUNT),
    ]
    baselines: Nullable[ListOf[str]]
    deep: bool
    covariates: ListOf[str]


def load_data(settings: Settings) -> dict[str, Log]:
    """Read or simulate the records, and raise `InputError` unless each can be scored.

    Parameters
    ----------
    settings : Settings

    Returns
    -------
    dict of str to Log
        The `records` of `compare_models`.
    """
    run.select_baselines(settings.baselines or [])
    if settings.deep:
        check_extra()
    sources: list[Any] = []
    for source in settings.data:
        if source == SIMULATED:
            sources += _simulate_logs(settings.seed)
        else:
            sources += SHIP_RECORDS if source == ALL_RECORDS else [source]
    logs = load_records(sources, settings.targets[0], settings.read_options)
    for target in settings.targets:
        run.build_backtests(
            select_logs(logs, target), target, settings.horizons, settings.read_options
        )
    return logs


def select_logs(logs: dict[str, Log], target: str) -> dict[str, Log]:
    """Select the logs that have the channel `target`, or all if none has, for the error."""
    return {case: log for case, log in logs.items() if target in log.table} or logs


def list_baselines(settings: Settings, logs: dict[str, Log]) -> list[str]:
    """List the baselines to compare. Only public records have stored results of the deep ones."""
    has_deep_losses = settings.deep or any(map(find_record, logs.values()))
    names = settings.baselines or BASELINES
    return [name for name in names if has_deep_losses or name not in DEEP_MODELS]


def create_report(settings: Settings, logs: dict[str, Log]) -> StudyReport:
    """Create the writer of `comparison/<record>/`, where `<record>` describes all of `logs`."""
    first, *others = settings.data if len(settings.data) == 1 else logs
    is_named = others or first in (ALL_RECORDS, SIMULATED)
    record = f"{first} and {len(others)} more" if others else first
    label = format_data_label(logs)
    return StudyReport(settings, list(logs.values()), label, record if is_named else None)


def _simulate_logs(seed: int) -> list[Log]:
    voyages = build_conditions(Voyage(rate_hz=MAX_RATE_HZ))
    return [
        replace(
            voyages[name].simulate(_SIMULATED_DURATION_S, sea_seed), name=name.partition(" (")[0]
        )
        for name, sea_seed in zip(_SIMULATED_SEAS, derive_seeds(seed, 3), strict=True)
    ]
