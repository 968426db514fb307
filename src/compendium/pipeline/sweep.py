"""`compendium sweep`: one study over many logs, parameter values and seeds."""

import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from compendium.errors import InputError, RunError, format_option
from compendium.pipeline.console import LOGGER
from compendium.pipeline.jobs import Job, execute_jobs, open_local_workers, plan_jobs
from compendium.reporting import directories, images, tables
from compendium.reporting.headline import plot_sweep
from compendium.reporting.style import apply_style
from compendium.studies.registry import COMPARISON, get_study

MAX_RUN_COUNT = 10_000


def run_sweep(
    study: str,
    data: Sequence[str],
    values: Mapping[str, Sequence[Any]],
    quick: bool = False,
    output_directory: Path = Path("results"),
    worker_count: int | None = None,
    scheduler: str | None = None,
) -> Path:
    """Run every combination of `data` and `values`, and return the sweep's directory.

    Finished runs are kept under `runs/` there, so the same call resumes an interrupted sweep.
    """
    if study == COMPARISON:
        raise InputError("the comparison's protocol is fixed: use `compendium run comparison`")
    directories.check_output_directory(output_directory)
    directory = output_directory / f"sweep-{get_study(study).name}"
    sources = list(dict.fromkeys(data or get_study(study).records[:1]))
    values = {name: list({repr(v): v for v in items}.values()) for name, items in values.items()}
    if (run_count := prod(map(len, [sources, *values.values()]))) > MAX_RUN_COUNT:
        raise InputError(f"a sweep takes at most {MAX_RUN_COUNT} runs; got {run_count}")
    jobs = [
        plan_jobs([study], [source], dict(zip(values, combination, strict=True)), quick)[0]
        for source, *combination in product(sources, *values.values())
    ]
    for job in jobs:
        job.build_settings()

    stale = [job for job in jobs if job.get_stale_reason(_get_run_directory(directory, job))]
    LOGGER.info(f"{len(jobs)} runs, of which {len(jobs) - len(stale)} are already done")
    failures = {}
    pool = _open_cluster(scheduler) if scheduler else open_local_workers(len(stale), worker_count)
    with pool as workers:
        for job, future in tqdm(execute_jobs(stale, *workers), "sweep", len(stale), disable=None):
            try:
                job.publish(future.result(), _get_run_directory(directory, job))
            except Exception as error:  # One failed log or worker must not stop the others.
                failures[_hash_job(job)] = f"{job.label}: {error}"

    varied = [name for name, items in values.items() if len(items) > 1]
    _write_summary(directory, [job for job in jobs if _hash_job(job) not in failures], varied)
    if failures:
        causes = "\n".join(sorted(set(failures.values())))
        raise RunError(
            f"{len(failures)} of {len(jobs)} runs failed; the rest are in {directory}\n{causes}"
        )
    return directory


@contextmanager
def _open_cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            f'{format_option("scheduler")} needs Dask: pip install ".[cluster]" in the checkout'
        ) from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError):
        raise InputError(f"cannot connect to a Dask scheduler at {address}") from None
    with client:
        yield client.get_executor(pure=False), 1


def _hash_job(job: Job) -> str:
    return directories.hash_bytes(json.dumps(job.parameters, sort_keys=True).encode())[:12]


def _get_run_directory(directory: Path, job: Job) -> Path:
    return directory / "runs" / _hash_job(job)


def _write_summary(directory: Path, jobs: Sequence[Job], varied: Sequence[str]) -> None:
    """Write `scores.csv` and `claims.csv` of all runs, and a figure of the headline score."""
    runs = [
        (job, run)
        for job in jobs
        if (run := job.find_directory(_get_run_directory(directory, job)))
    ]
    combined = {}
    for name in ("scores.csv", "claims.csv"):
        parts = [_read_labelled(job, run / name, varied) for job, run in runs]
        combined[name] = pd.concat(parts) if parts else pd.DataFrame()
    files: dict[str, bytes | None] = dict.fromkeys(["summary.pdf", "summary.png"])
    files |= {name: tables.render_csv(table) for name, table in combined.items()}
    if runs:
        apply_style()
        study = get_study(jobs[0].study)
        figure = plot_sweep(combined["scores.csv"], varied, study.name, study.summary)
        manifests = [directories.read_manifest(run) for _, run in runs]
        labels = list(dict.fromkeys(manifest["data_label"] for manifest in manifests))
        images.add_data_label(
            figure, labels[0] if len(labels) == 1 else "Data as named in each row"
        )
        rendered = images.render_figure(figure, directory.name, f"code {manifests[0]['commit']}")
        files |= {"summary.pdf": rendered.pdf, "summary.png": rendered.png}
    directories.publish_files(directory, {directory / name: files[name] for name in files})


def _read_labelled(job: Job, path: Path, varied: Sequence[str]) -> pd.DataFrame:
    """Read one run's table, with leading columns for the parameters that were varied."""
    table = pd.read_csv(path, dtype={"case": str, "published": str}, float_precision="round_trip")
    labels = {name: job.parameters[name] for name in ("data", *varied)} | {"run": _hash_job(job)}
    return table.assign(**labels)[[*labels, *table]]
