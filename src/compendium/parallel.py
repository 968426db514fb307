"""Thread pools for work that releases the GIL, and progress bars."""

import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
Result = TypeVar("Result")


@cache
def _get_blas_controller(has_scipy_blas: bool) -> ThreadpoolController:
    """Scan the loaded libraries: once, and again after SciPy has loaded its own BLAS."""
    return ThreadpoolController()


def get_core_count() -> int:
    """Return `OMP_NUM_THREADS` if it is set, else the number of cores available to the process."""
    from joblib import cpu_count  # Imported late, like tqdm: `forecast` and `calm` need neither.

    return int(os.environ.get("OMP_NUM_THREADS") or cpu_count())


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Use single-threaded BLAS, which is faster on small matrices."""
    with _get_blas_controller("scipy.linalg" in sys.modules).limit(limits=1):
        yield


@contextmanager
def open_thread_pool(thread_count: int | None = None) -> Iterator[Executor]:
    """Open a pool whose threads each use single-threaded BLAS.

    Parameters
    ----------
    thread_count : int, optional
        By default, one thread per core.
    """
    pool = ThreadPoolExecutor(thread_count or get_core_count())
    with limit_blas_threads():
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def map_in_threads(
    function: Callable[[T], Result], items: Iterable[T], max_threads: int | None = None
) -> Generator[Result, None, None]:
    """Yield `function(item)` in order, computed on all cores with single-threaded BLAS.

    Parameters
    ----------
    function : callable
    items : iterable
        A generator is read only one item per thread ahead, which bounds the memory.
    max_threads : int, optional
    """
    thread_count = min(get_core_count(), max_threads or sys.maxsize)
    max_pending = len(items) if isinstance(items, Sized) else thread_count
    if min(thread_count, max_pending) <= 1:
        with limit_blas_threads():
            yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    with open_thread_pool(thread_count) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > max_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def show_progress(items: Iterable[T], label: str) -> Iterable[T]:
    """Iterate with a progress bar, shown on a terminal or in a notebook after two seconds.

    Parameters
    ----------
    items : iterable
    label : str
        The text before the bar.
    """
    from tqdm import tqdm

    is_interactive = "ipykernel" in sys.modules or sys.stderr.isatty()
    return tqdm(items, desc=label, delay=2, leave=False) if is_interactive else items
