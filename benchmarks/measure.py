"""Time one side of a comparison, in a subprocess."""

import os
import pickle
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path


def measure_process(arguments, compile_cache, directory=None, variables=None):
    """Measure seconds, and the peak megabytes of the largest process among it and its children."""
    start = time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(compile_cache)} | (variables or {})
    child = subprocess.Popen(arguments, cwd=directory, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, arguments)
    return time.perf_counter() - start, usage.ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def call_in_subprocess(temporary_directory, compile_cache, function, *arguments):
    """Return the result of `module.function(*arguments)` in a new process, and its peak megabytes.

    A child starts with its parent's peak, so everything heavy is kept out of the parent.
    """
    exchange_file = Path(temporary_directory, "exchange.pickle")
    exchange_file.write_bytes(pickle.dumps((function, *arguments)))
    _, megabytes = measure_process([sys.executable, "-m", __name__, exchange_file], compile_cache)
    return pickle.loads(exchange_file.read_bytes()), megabytes


def time_side(work, side):
    """Return the result, and the seconds of the first call and of the best of up to five."""
    call, seconds = getattr(_call(*work), side), []
    while len(seconds) < 5 and sum(seconds) < 4:
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, seconds[0], min(seconds)


def compare_results(work, ours, peer):
    agrees, description = _call(*work).compare(ours, peer)
    return description if agrees else f"DISAGREE: {description}"


def _call(function, *arguments):
    module, name = function.split(".")
    return getattr(import_module(f"benchmarks.{module}"), name)(*arguments)


if __name__ == "__main__":
    exchange_file = Path(sys.argv[1])
    exchange_file.write_bytes(pickle.dumps(_call(*pickle.loads(exchange_file.read_bytes()))))
