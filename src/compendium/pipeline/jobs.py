"""A job is one study on one record: validated, executed, and published as a result directory."""

import json
import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from compendium import caching
from compendium.errors import InputError, RunError, format_option
from compendium.logs import RecordMissing
from compendium.pipeline import cache
from compendium.pipeline.console import LOGGER
from compendium.reporting import directories
from compendium.reporting.directories import Result
from compendium.studies.registry import COMPARISON, STUDIES, get_study

NOTEBOOK = "notebook.ipynb"


@dataclass(frozen=True)
class Job:
    """`parameters` holds `data` and every value that differs from the notebook's default."""

    study: str
    parameters: dict[str, Any]

    @property
    def label(self) -> str:
        data = self.parameters["data"]
        return f"{self.study} on {data if isinstance(data, str) else ', '.join(data)}"

    @property
    def notebook(self) -> Path:
        return get_study(self.study).notebook

    @cached_property
    def dependencies(self) -> dict[str, str]:
        return cache.hash_dependencies(self.notebook, self.parameters, self.study)

    def build_settings(self) -> Any:
        module = import_module(f"compendium.studies.{self.study}")
        return module.Settings.from_parameters(**self.parameters)

    def check_inputs(self) -> None:
        """Raise whatever the notebook would raise about its parameters and data."""
        import_module(f"compendium.studies.{self.study}").load_data(self.build_settings())

    def find_directory(self, output_directory: Path) -> Path | None:
        """Find the results of an earlier run of this study on this data."""
        stamp = cache.find_stamp(self.label, output_directory / self.study)
        return stamp.parent if stamp else None

    def get_stale_reason(self, output_directory: Path) -> str | None:
        """Explain why the job must run, or return None if its results are current."""
        if directory := self.find_directory(output_directory):
            return cache.get_stale_reason(directory / cache.STAMP, self.dependencies)
        return "new"

    def has_only_changes(self, names: set[str], output_directory: Path) -> bool:
        """Test whether the job has results, and no dependency outside `names` changed since."""
        if directory := self.find_directory(output_directory):
            return names.issuperset(cache.list_changes(directory / cache.STAMP, self.dependencies))
        return False

    def execute(self, thread_count: int = 1, use_cache: bool = False) -> Result:
        """Run the notebook, possibly on another machine, and return its results unpublished.

        Only with `use_cache` are cached fits read.
        """
        from compendium.pipeline import execute

        environment = {caching.KEY_VARIABLE: cache.compute_cache_key(self.dependencies)}
        environment |= {} if use_cache else {caching.NO_CACHE_VARIABLE: "1"}
        with tempfile.TemporaryDirectory() as temporary_directory:
            result_file = Path(temporary_directory, "result.pickle")
            executed = execute.execute_notebook(
                self.notebook,
                self.parameters | {"out": temporary_directory},
                self.label,
                thread_count,
                environment | {directories.RESULT_FILE_VARIABLE: str(result_file)},
            )
            if not result_file.exists():
                raise RunError(f"{self.label}: the notebook saved no results")
            manifest, files = pickle.loads(result_file.read_bytes())
        notebook = execute.set_parameters(
            execute.drop_cells(executed, cache.SUMMARY_TAG), self.parameters
        )
        return Result(manifest, files | {NOTEBOOK: execute.serialize_notebook(notebook)})

    def update_prose(self, output_directory: Path) -> Result:
        """Return the earlier results with the notebook's current prose, without running it."""
        import nbformat

        from compendium.pipeline import execute

        directory = self.find_directory(output_directory)
        assert directory is not None
        manifest = directories.read_manifest(directory)
        files = {name: (directory / name).read_bytes() for name in manifest.pop("outputs")}
        notebook, executed = (
            execute.set_parameters(execute.drop_cells(nbformat.read(path, 4), tag), self.parameters)
            for path, tag in ((self.notebook, cache.SUMMARY_TAG), (directory / NOTEBOOK, ""))
        )
        code_cells = (cell for cell in executed.cells if cell.cell_type == "code")
        notebook.cells = [next(code_cells) if c.cell_type == "code" else c for c in notebook.cells]
        return Result(manifest, files | {NOTEBOOK: execute.serialize_notebook(notebook)})

    def publish(self, result: Result, output_directory: Path) -> Path:
        with directories.lock_directory(output_directory):
            directory = directories.publish_result(output_directory, result)
            outputs = [*result.files, directories.MANIFEST]
            cache.write_stamp(directory / cache.STAMP, self.dependencies, outputs, self.label)
        return directory


def plan_jobs(
    studies: Sequence[str], data: Sequence[str], parameters: Mapping[str, Any], quick: bool
) -> list[Job]:
    """Plan each study on each of `data`, or on its reference records if there is none."""
    for name in parameters.keys() & {"out", "data"}:
        option = format_option("output_directory" if name == "out" else name)
        raise InputError(f"{name} is not a study parameter here: use {option}")
    if data and not studies:
        raise InputError(f"name the study to run on {data[0]}: one of {', '.join(STUDIES)}")
    jobs = []
    # The comparison has parameters of its own, so those meant for every study leave it out.
    names = studies or (STUDIES if parameters else (*STUDIES, COMPARISON))
    for study in map(get_study, dict.fromkeys(names)):
        # Several files are one vehicle's training runs or one comparison, and else separate runs.
        is_combined = study.name in ("vehicle", COMPARISON) and len(data) > 1
        sources: Sequence[Any] = (
            [list(data)] if is_combined else list(dict.fromkeys(data or study.records))
        )
        overrides = json.loads(json.dumps((study.quick if quick else {}) | dict(parameters)))
        jobs += [Job(study.name, {"data": source} | overrides) for source in sources]
    return jobs


def select_runnable(jobs: Sequence[Job], skip_missing: bool) -> list[Job]:
    """Check every job's inputs. With `skip_missing`, drop those whose public record is absent."""
    runnable = []
    for job in jobs:
        try:
            job.check_inputs()
            runnable.append(job)
        except RecordMissing as error:
            if not skip_missing:
                raise
            LOGGER.warning(f"{job.label}: skipped, {error}")
    return runnable


@contextmanager
def open_local_workers(
    job_count: int, worker_count: int | None = None
) -> Iterator[tuple[Executor, int]]:
    """Yield a pool whose threads each drive one kernel, and each kernel's thread count."""
    from compendium.parallel import get_core_count
    from compendium.pipeline import execute

    worker_count = max(1, min(worker_count or get_core_count(), job_count))
    pool = ThreadPoolExecutor(worker_count)
    try:
        # With no job waiting, the cores of one that finishes early would otherwise stay idle.
        oversubscription = 2 if job_count <= worker_count else 1
        core_count = get_core_count()
        yield pool, min(core_count, max(1, oversubscription * core_count // worker_count))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        execute.kill_kernels()
        pool.shutdown()


def execute_jobs(
    jobs: Sequence[Job], pool: Executor, thread_count: int, use_cache: bool = False
) -> Iterator[tuple[Job, Future[Result]]]:
    """Yield each job with its future, in order of completion."""
    for job in jobs:
        job.dependencies  # noqa: B018 (hashed now, so that an edit during the run stays stale)
    pending = {pool.submit(job.execute, thread_count, use_cache): job for job in jobs}
    for count, future in enumerate(as_completed(pending), start=1):
        yield pending.pop(future), future
        if len(jobs) > 1:
            LOGGER.info(f"{count} of {len(jobs)} runs finished")
    caching.trim_cache()
