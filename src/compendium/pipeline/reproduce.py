"""`compendium run`: validate every job, run the stale ones, then the overview and tutorials."""

import json
import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from compendium.caching import NO_CACHE_VARIABLE
from compendium.errors import InputError, RunError
from compendium.logs.registry import SHIP_RECORDS, list_present_ships
from compendium.pipeline import cache
from compendium.pipeline.console import LOGGER, print_result
from compendium.pipeline.jobs import (
    NOTEBOOK,
    Job,
    execute_jobs,
    open_local_workers,
    plan_jobs,
    select_runnable,
)
from compendium.reporting import directories
from compendium.reporting.directories import Result
from compendium.resources import NOTEBOOKS
from compendium.studies.registry import COMPARISON, OVERVIEW, SIMULATED, STUDIES, get_study


def run_studies(
    studies: Sequence[str] = (),
    data: Sequence[str] = (),
    parameters: Mapping[str, Any] | None = None,
    quick: bool = False,
    output_directory: Path | None = None,
    force: bool = False,
) -> None:
    """Execute studies, as `compendium run` does, and print where their results are.

    Parameters
    ----------
    studies : sequence of str
        By default, all four and, unless there are `parameters`, the comparison.
    data : sequence of str
        Files or public records. By default, each study's reference records.
    parameters : mapping, optional
        Values that replace the notebooks' defaults.
    quick : bool
        Use small budgets.
    output_directory : Path, optional
        By default `results/`, or a checkout's `figures/` for the unmodified reference runs.
    force : bool
        Also run jobs whose results are current, and read no cached fit.
    """
    if list(studies) == [COMPARISON] and not data and len(list_present_ships()) < len(SHIP_RECORDS):
        data = list_present_ships() or [SIMULATED]
        LOGGER.warning(f"Comparing on {', '.join(data)}: `compendium fetch` gets all public ships")
    if output_directory is None and directories.FIGURES and not (data or parameters or quick):
        output_directory, is_reference = directories.FIGURES, True
    else:
        output_directory, is_reference = output_directory or Path("results"), False
        directories.check_output_directory(output_directory)

    reasons = [
        (job, "forced" if force else job.get_stale_reason(output_directory))
        for job in plan_jobs(studies, data, parameters or {}, quick)
    ]
    stale = [job for job, reason in reasons if reason]
    # After an edit to figures or prose, the parameters and data are known to be valid.
    edited = [
        job
        for job in stale
        if not force and job.has_only_changes(cache.PRESENTATION, output_directory)
    ]
    prose_only = [job for job in edited if job.has_only_changes({cache.PROSE}, output_directory)]
    stale = select_runnable([job for job in stale if job not in edited], skip_missing=not data)
    stale += [job for job in edited if job not in prose_only]
    for job, reason in reasons:
        if job in stale:
            LOGGER.info(f"{job.label}: to run ({reason})")
        elif job in prose_only:
            _publish(job, job.update_prose(output_directory), output_directory, is_reference)
        elif not reason:
            print_result(f"{job.label}: up to date")
    if stale:
        _run_jobs(stale, output_directory, is_reference, use_cache=not force)

    if is_reference:
        if _refresh_notebook(OVERVIEW, {}, output_directory, OVERVIEW, force):
            from compendium.pipeline.summary import write_summaries

            write_summaries(output_directory)
        for tutorial in [] if studies else sorted(NOTEBOOKS.glob("tutorial_*.ipynb")):
            _refresh_notebook(tutorial, {}, output_directory, tutorial, force)
    elif not studies:
        destination = output_directory / OVERVIEW.name
        parameters = {"results": str(output_directory)}
        _refresh_notebook(OVERVIEW, parameters, output_directory, destination, force)


def _run_jobs(
    jobs: Sequence[Job], output_directory: Path, is_reference: bool, use_cache: bool = False
) -> None:
    """Run all jobs, and raise their failures only after the rest have finished."""
    failures = []
    with open_local_workers(len(jobs)) as workers:
        for job, future in execute_jobs(jobs, *workers, use_cache):
            try:
                _publish(job, future.result(), output_directory, is_reference)
            except (InputError, RunError) as failure:
                LOGGER.error(f"{job.label}: failed")
                failures.append(failure)
    if failures:
        raise type(failures[0])("\n".join(map(str, failures)))


def _publish(job: Job, result: Result, output_directory: Path, is_reference: bool) -> None:
    print_result(f"{job.label}: saved in {job.publish(result, output_directory)}")
    notebook = result.files[NOTEBOOK]
    if not is_reference:
        print_result(textwrap.indent(textwrap.fill(_get_finding(notebook), 98), "  "))
    elif job.parameters["data"] == get_study(job.study).records[0]:
        _store_outputs(job.notebook, notebook)


def _get_finding(notebook: bytes) -> str:
    """Get the notebook's first Markdown output, which also warns of an unreliable result."""
    cells = json.loads(notebook)["cells"]
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
    texts = ("".join(output.get("data", {}).get("text/markdown", "")) for output in outputs)
    return next(filter(None, texts), "").replace("**", "")


def _refresh_notebook(
    notebook: Path,
    parameters: Mapping[str, Any],
    output_directory: Path,
    destination: Path,
    force: bool,
) -> bool:
    """Execute the overview or a tutorial if it is stale, and return whether it was."""
    dependencies = cache.hash_dependencies(notebook, parameters)
    if notebook == OVERVIEW:
        for study in STUDIES:
            for path in sorted(output_directory.glob(f"{study}/*/{directories.MANIFEST}")):
                name = path.relative_to(output_directory).as_posix()
                dependencies[name] = directories.hash_file(path)
    stamp = destination.with_name(f".{notebook.stem}{cache.STAMP}")
    if not (reason := "forced" if force else cache.get_stale_reason(stamp, dependencies)):
        print_result(f"{notebook.stem}: up to date")
        return False
    from compendium.pipeline import execute

    LOGGER.info(f"{notebook.stem}: to run ({reason})")
    environment = {NO_CACHE_VARIABLE: "1"} if force else {}
    executed = execute.execute_notebook(notebook, parameters, notebook.stem, 1, environment)
    if destination == notebook:
        _store_outputs(notebook, execute.serialize_notebook(executed))
    else:
        directories.publish_files(
            output_directory, {destination: execute.serialize_notebook(executed)}
        )
    outputs = [destination]
    outputs += output_directory.glob("overview/all/*") if notebook == OVERVIEW else []
    cache.write_stamp(stamp, dependencies, [os.path.relpath(p, stamp.parent) for p in outputs])
    print_result(f"{notebook.stem}: saved as {destination}")
    return True


def _store_outputs(path: Path, executed: bytes) -> None:
    """Copy a reference run's outputs into its notebook, unless that was edited during the run."""
    import nbformat

    from compendium.pipeline import execute

    notebook = nbformat.read(path, 4)
    cells = [c for c in notebook.cells if cache.SUMMARY_TAG not in c.metadata.get("tags", [])]
    executed_cells = execute.set_parameters(nbformat.reads(executed.decode(), 4), {}).cells
    if [cell.source for cell in cells] == [cell.source for cell in executed_cells]:
        for cell, executed_cell in zip(cells, executed_cells, strict=True):
            cell.update(executed_cell)
        directories.write_atomically(path, execute.serialize_notebook(notebook))
