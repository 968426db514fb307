"""Notebook execution with papermill, on this interpreter. No other module imports papermill."""

import copy
import logging
import subprocess
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakSet

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from compendium.errors import InputError, RunError
from compendium.pipeline.console import get_progress_options

with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "IProgress")  # In a notebook, tqdm warns without ipywidgets.
    import papermill
    import tqdm.auto  # noqa: F401
    from papermill.parameterize import parameterize_notebook

_INJECTED_TAG = "injected-parameters"
_kernels: "WeakSet[AsyncKernelManager]" = WeakSet()


def execute_notebook(
    notebook: Path,
    parameters: Mapping[str, Any],
    label: str,
    thread_count: int = 1,
    environment: Mapping[str, str] | None = None,
) -> NotebookNode:
    """Return the executed notebook, without timestamps, progress bars or papermill's metadata."""
    source = nbformat.read(notebook, as_version=4)
    logging.getLogger("papermill").setLevel(logging.CRITICAL)  # Its errors are also raised.
    variables = {
        # BLAS rounding depends on its thread count, and results must not.
        **dict.fromkeys(("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
        "OMP_NUM_THREADS": str(thread_count),
        "TQDM_DISABLE": "1",
        "PYTHONHASHSEED": "0",  # The order of a set is part of a cache key.
        **(environment or {}),
    }
    try:
        executed = papermill.execute_notebook(
            source,
            None,
            dict(parameters),
            kernel_name="python3",
            kernel_manager_class=_create_kernel_manager(variables),
            extra_arguments=["--HistoryManager.enabled=False"],
            shutdown_kernel="immediate",  # A graceful exit takes a second and races with ZeroMQ.
            progress_bar={"desc": label, "unit": "cell", "leave": False} | get_progress_options(),
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == InputError.__name__:
            raise InputError(error.evalue) from None
        raise RunError(f"{label} failed in {notebook.name}:{error}") from None
    except DeadKernelError:
        raise RunError(f"{label}: the kernel died, perhaps for lack of memory") from None
    if any(cell.cell_type == "code" and not cell.execution_count for cell in executed.cells):
        raise RunError(f"{label}: {notebook.name} stopped before its last cell")
    return _normalize_metadata(executed)


def kill_kernels() -> None:
    """Kill every running kernel. They have their own process groups, so SIGINT misses them."""
    for manager in list(_kernels):
        if process := getattr(manager.provisioner, "process", None):
            process.kill()


def drop_cells(notebook: NotebookNode, tag: str) -> NotebookNode:
    """Return a copy without the cells that have `tag`."""
    notebook = copy.deepcopy(notebook)
    notebook.cells = [cell for cell in notebook.cells if tag not in cell.metadata.get("tags", [])]
    return notebook


def set_parameters(executed: NotebookNode, parameters: Mapping[str, Any]) -> NotebookNode:
    """Return a copy whose injected cell holds `parameters`, or without one if there are none."""
    notebook = drop_cells(executed, _INJECTED_TAG)
    if parameters:
        notebook.metadata.papermill = {}
        for cell in notebook.cells:
            cell.metadata.setdefault("tags", [])
        notebook = parameterize_notebook(notebook, dict(parameters))
    return _normalize_metadata(notebook)


def serialize_notebook(notebook: NotebookNode) -> bytes:
    return (nbformat.writes(notebook) + "\n").encode()


def _create_kernel_manager(environment: Mapping[str, str]) -> type[AsyncKernelManager]:
    class CurrentInterpreterKernelManager(AsyncKernelManager):
        def __init__(self, **options: Any) -> None:
            # With no kernel directories to search, "python3" is the running interpreter.
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)
            self.kernel_spec.env.update(environment)  # type: ignore[union-attr]
            _kernels.add(self)

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            # The cells' output reaches the notebook. The rest is the kernel's own logging.
            await super().start_kernel(stderr=subprocess.DEVNULL, **options)

    return CurrentInterpreterKernelManager


def _normalize_metadata(notebook: NotebookNode) -> NotebookNode:
    notebook.metadata = nbformat.from_dict(
        {"kernelspec": notebook.metadata.kernelspec, "language_info": {"name": "python"}}
    )
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for count, cell in enumerate(code_cells, start=1):
        cell.execution_count = count
    for cell in notebook.cells:
        tags = cell.metadata.get("tags")
        cell.metadata = nbformat.from_dict({"tags": tags} if tags else {})
        if tags == [_INJECTED_TAG]:
            cell.id = _INJECTED_TAG
    return notebook
