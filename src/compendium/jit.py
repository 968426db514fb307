"""numba compilation with a disk cache that follows edits in other modules.

numba's `cache=True` checks only the file that defines a kernel. The kernels that it calls and the
constants that it reads are compiled into it, so an edit to those would leave stale machine code.
"""

import hashlib
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np
from numba import config, njit
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

from compendium.caching import list_names

Function = TypeVar("Function", bound=Callable[..., Any])


def compile_kernel(**options: Any) -> Callable[[Function], Function]:
    """Return a decorator like `numba.njit(cache=True, **options)`."""
    if options.get("fastmath"):
        # Otherwise a caller runs its callee's own machine code when just compiled, and a copy
        # that was optimised again when loaded from the cache. With fastmath they round differently.
        options["forceinline"] = True

    def decorate(function: Function) -> Function:
        kernel: Any = njit(**options)(function)
        if not config.DISABLE_JIT:  # type: ignore[attr-defined]
            kernel._cache = _DependencyCache(function)
            kernel._cache.kernel, kernel.compile_options = kernel, options
        return cast(Function, kernel)

    return decorate


class _DependencyCache(FunctionCache):
    kernel: Any

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Load without numba's import of its whole compiler and scipy.linalg, which takes 0.3 s."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)

    def _index_key(self, signature: Any, codegen: Any) -> tuple:
        digest = hashlib.sha256(b"".join(_serialize(self.kernel, set()))).hexdigest()
        return (*super()._index_key(signature, codegen), digest)


def _serialize(value: Any, visited: set[Any]) -> Iterator[bytes]:
    """Yield the loaded code and constants that compiling `value` would read."""
    if is_jitted(value) and value not in visited:
        visited.add(value)
        function = value.py_func
        for name, option in sorted(getattr(value, "compile_options", {}).items()):
            yield repr((name, sorted(option) if isinstance(option, set) else option)).encode()
        yield from _serialize((function.__code__, function.__defaults__), visited)
        names = list(list_names(function.__code__))
        for item in map(function.__globals__.get, names):
            members = tuple(map(vars(item).get, names)) if isinstance(item, ModuleType) else item
            yield from _serialize(members, visited)
    elif isinstance(value, CodeType):
        yield value.co_code + repr(value.co_names).encode()
        yield from _serialize(value.co_consts, visited)
    elif isinstance(value, tuple):
        for item in value:
            yield from _serialize(item, visited)
    elif isinstance(value, np.ndarray):
        yield repr((value.shape, value.dtype)).encode() + value.tobytes()
    elif isinstance(value, int | float | complex | str | np.generic):
        yield repr(value).encode()
