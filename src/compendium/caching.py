"""A disk cache for a notebook's expensive calls, so that editing a figure repeats none of them.

It is active only where the pipeline sets `KEY_VARIABLE`, to a hash of the code, data and settings.
"""

import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, ParamSpec, TypeVar
from uuid import uuid4

import numpy as np

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

KEY_VARIABLE = "COMPENDIUM_CACHE_KEY"
NO_CACHE_VARIABLE = "COMPENDIUM_NO_CACHE"
"""If this is set, results are computed and stored but never read."""
MAX_CACHE_BYTES = 2**30

# The key covers the versions of these. Any other module could be edited unnoticed.
_KEYED_PACKAGES = {
    *sys.stdlib_module_names,
    *("compendium", "numpy", "scipy", "pandas", "sklearn", "numba", "pyarrow"),
    *("matplotlib", "mpl_toolkits", "cycler"),
}
_PICKLING_ERRORS = (pickle.PickleError, TypeError, AttributeError, ValueError, RecursionError)
_thread_state = threading.local()


def cache_result(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Cache a deterministic function's result or, for a method, its result and its instance.

    Only the outermost call is cached. A call whose arguments or result cannot be pickled, or
    hold code from a user's own module, is computed every time.

    Parameters
    ----------
    function : callable
        It must not modify its arguments, except `self`.
    """
    is_method = function.__code__.co_varnames[:1] == ("self",)
    name = f"{function.__module__}.{function.__qualname__}"
    code = function if name.startswith("__main__.") else name

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        key = os.environ.get(KEY_VARIABLE)
        if not key or getattr(_thread_state, "is_nested", False):
            return function(*args, **kwargs)
        instance = args[0] if is_method else SimpleNamespace()
        try:
            attributes = {k: hash_value(value) for k, value in vars(instance).items()}
            inputs = (key, code, type(instance), attributes, args[is_method:], kwargs)
            path = get_cache_directory() / "calls" / hash_value(inputs)
        except _PICKLING_ERRORS:
            return _call_nested(function, *args, **kwargs)
        if not os.environ.get(NO_CACHE_VARIABLE) and (entry := _read_entry(path)):
            returns_self, result, changes = entry
            vars(instance).update(changes)
            return instance if returns_self else result
        result = _call_nested(function, *args, **kwargs)
        # Neither a full disk nor a result that cannot be pickled may fail the run.
        with suppress(OSError, *_PICKLING_ERRORS):
            state = vars(instance).items()
            changes = {k: value for k, value in state if hash_value(value) != attributes.get(k)}
            returns_self = result is instance
            _write_entry(path, (returns_self, None if returns_self else result, changes))
        return result

    return call


def get_cache_directory() -> Path:
    """Get `COMPENDIUM_CACHE`, or else the user's cache directory for this package."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("COMPENDIUM_CACHE") or user_cache_path("marine-motion-compendium"))


def trim_cache() -> None:
    """Delete the least recently used entries beyond `MAX_CACHE_BYTES`."""
    entries = []
    for path in get_cache_directory().glob("calls/*"):
        with suppress(FileNotFoundError):  # Another process may be writing or trimming.
            entries.append((path.stat(), path))
    byte_count = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (byte_count := byte_count + status.st_size) > MAX_CACHE_BYTES:
            path.unlink(missing_ok=True)


def hash_value(value: Any) -> str:
    """Hash `value` so that an equal value in another process has the same hash."""
    digest = hashlib.sha256()
    _Hasher(SimpleNamespace(write=digest.update), protocol=5).dump(value)
    return digest.hexdigest()


def _call_nested(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    _thread_state.is_nested = True
    try:
        return function(*args, **kwargs)
    finally:
        _thread_state.is_nested = False


def _read_entry(path: Path) -> Any:
    try:
        os.utime(path)
        return pickle.loads(path.read_bytes())
    except (OSError, EOFError, *_PICKLING_ERRORS):
        return None


def _write_entry(path: Path, entry: Any) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    temporary = path.with_name(uuid4().hex)
    temporary.write_bytes(pickle.dumps(entry, protocol=5))
    temporary.replace(path)


class _Hasher(pickle.Pickler):
    """Pickles values without their identity or memory layout, and a notebook's code by value."""

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:
            return value.encode(errors="surrogatepass")
        if isinstance(value, np.dtype | np.generic):
            return repr(value).encode()
        if type(value) is np.ndarray and not value.dtype.hasobject:
            content = hashlib.sha256(value.tobytes()).hexdigest()
            return f"{value.dtype} {value.shape} {content}".encode()
        if hasattr(type(value), "get_cache_key"):
            return hash_value((type(value), value.get_cache_key())).encode()
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            return str, (_check_module(value.__name__),)
        if isinstance(value, CodeType):
            return tuple, ((value.co_code, value.co_consts, value.co_names, value.co_varnames),)
        if isinstance(value, FunctionType | type):
            is_local = value.__module__ == "__main__" or "<" in value.__qualname__
            if is_local or _check_module(value.__module__).endswith("plots"):
                return dict, (), _describe_code(value)  # As state, which may refer to `value`.
        elif "_parents" in getattr(value, "__dict__", ()):  # A transform's, keyed by address.
            return dict, (), (type(value), vars(value) | {"_parents": None})
        return NotImplemented


def _check_module(name: str) -> str:
    if name.partition(".")[0] not in _KEYED_PACKAGES:
        raise pickle.PicklingError(f"the cache key does not cover the module {name}")
    return name


def _describe_code(value: Any) -> tuple[Any, ...]:
    if isinstance(value, type):
        members = {k: v for k, v in vars(value).items() if k not in ("__dict__", "__weakref__")}
        return value.__name__, value.__bases__, members
    names = dict.fromkeys(list_names(value.__code__))
    return (
        value.__code__,
        value.__defaults__,
        value.__kwdefaults__,
        [cell.cell_contents for cell in value.__closure__ or ()],
        {name: value.__globals__[name] for name in names if name in value.__globals__},
    )


def list_names(code: CodeType) -> Iterator[str]:
    """List the global and attribute names that `code` and the functions inside it use."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from list_names(constant)
