"""`compendium check`: compare the stored reference results with what the code computes now."""

from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd

from compendium.errors import InputError, RunError, format_option
from compendium.pipeline.console import print_result
from compendium.pipeline.jobs import execute_jobs, open_local_workers, plan_jobs, select_runnable
from compendium.reporting import directories
from compendium.studies.registry import Study, get_study

RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 1e-3, 1e-6
_KEY_COLUMNS = {
    "scores.csv": ["case", "model", "target", "mode", "horizon_s", "metric"],
    "claims.csv": ["case", "claim"],
    "solution.csv": ["model"],
}
_MAX_PRINTED = 12


def check_results(
    studies: Sequence[str], strict: bool = False, figures: Path | None = None
) -> None:
    """Print every difference from the results in `figures`, and raise `RunError` if any."""
    if not (figures := figures or directories.FIGURES):
        option = format_option("figures")
        raise InputError(f"an installed package has no figures/: give a checkout's with {option}")
    jobs = plan_jobs(studies, [], {}, quick=False)
    stored = {job.label: figures / job.study / job.parameters["data"] for job in jobs}
    # Hashing is fast, so altered files are reported before any notebook runs.
    if altered_count := sum(
        _print_problems(job.label, list(find_altered_files(stored[job.label]))) for job in jobs
    ):
        raise RunError(f"{altered_count} stored runs are missing or were altered")

    runnable, drifted_count = select_runnable(jobs, skip_missing=True), 0
    with open_local_workers(len(runnable)) as workers:
        for job, future in execute_jobs(runnable, *workers):
            files = future.result().files
            problems = list(find_differences(stored[job.label], files, get_study(job.study)))
            drifted_count += _print_problems(job.label, problems)
            if not problems:
                print_result(f"{job.label}: agrees")
    agreed_count, skipped_count = len(runnable) - drifted_count, len(jobs) - len(runnable)
    summary = f"{agreed_count} agree, {drifted_count} drifted, {skipped_count} skipped"
    if drifted_count or (strict and skipped_count):
        raise RunError(summary)
    print_result(summary)


def find_altered_files(directory: Path) -> Iterator[str]:
    """Describe each stored file whose hash is not the one in `run.json`."""
    if not (manifest := directories.read_manifest(directory)):
        yield "no stored run"
    for name, digest in manifest.get("outputs", {}).items():
        # Predictions are not under version control.
        if name != "predictions.csv" and directories.hash_file(directory / name) != digest:
            yield f"{name} is not the file that run.json records"


def find_differences(directory: Path, fresh: Mapping[str, bytes], study: Study) -> Iterator[str]:
    """Describe each file, score, verdict and solution in which a fresh run differs."""
    stored = directories.read_manifest(directory)["outputs"].keys()
    yield from (f"{name} is missing from the fresh run" for name in sorted(stored - fresh.keys()))
    yield from (f"{name} is new" for name in sorted(fresh.keys() - stored))
    for name, keys in _KEY_COLUMNS.items():
        if name in stored and name in fresh:
            old, new = pd.read_csv(directory / name), pd.read_csv(BytesIO(fresh[name]))
            yield from (f"{name} {text}" for text in _compare_tables(old, new, keys, study))


def _compare_tables(
    old: pd.DataFrame, new: pd.DataFrame, keys: list[str], study: Study
) -> Iterator[str]:
    timed_claims = [claim.text for claim in study.claims.values() if claim.timed]
    merged = old.merge(new, "outer", on=keys, suffixes=("", " now"), indicator="side")
    for row in merged.to_dict("records"):
        if str(row.get("metric")).endswith("seconds") or row.get("claim") in timed_claims:
            continue
        label = f"[{', '.join(str(row[key]) for key in keys)}]"
        if row["side"] != "both":
            yield f"{label} is {'new' if row['side'] == 'right_only' else 'missing'}"
            continue
        names = [*(row[key] for key in keys), f"{row.get('case')}, {row.get('model')}"]
        tolerance = max(study.tolerances.get(name, RELATIVE_TOLERANCE) for name in names)
        if np.isinf(tolerance):
            continue
        if row.get("metric") == "mse":  # The square of an RMSE at its tolerance.
            tolerance = (1 + tolerance) ** 2 - 1
        for column in old.columns.difference(keys):
            if _has_drifted(row[column], row.get(f"{column} now"), tolerance):
                yield f"{label}: {column} was {row[column]}, now {row.get(f'{column} now')}"
                break


def _has_drifted(old: object, new: object, tolerance: float) -> bool:
    if isinstance(old, float) and isinstance(new, float):
        return not np.isclose(new, old, rtol=tolerance, atol=ABSOLUTE_TOLERANCE, equal_nan=True)
    return old != new


def _print_problems(label: str, problems: Sequence[str]) -> bool:
    for problem in problems[:_MAX_PRINTED]:
        print_result(f"{label}: {problem}")
    if len(problems) > _MAX_PRINTED:
        print_result(f"{label}: and {len(problems) - _MAX_PRINTED} more")
    return bool(problems)
