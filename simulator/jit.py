"""How this package uses numba."""

import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, serialize

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code here allocates nothing, so it can do without reference counting (`_nrt`), which would
# otherwise cost more than the simulation itself.
OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False}


def compiled(function: Function) -> Function:
    """For a function that only compiled code calls."""
    jit = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)
    return cast(Function, jit(function))


def entry_point(function: Function) -> Function:
    """For a function that Python calls. Its machine code is cached on disk."""
    # numba checks only the function's own file for changes. It names the cache after the function,
    # so a digest of the other sources in the name keeps it from running stale code.
    neighbours = Path(inspect.getfile(function)).parent.glob("*.py")
    sources = sorted({Path(__file__), *neighbours, *_files_of_tuples(function)})
    function.__qualname__ += "_" + _digest(b"".join(path.read_bytes() for path in sources))[:12]
    dispatcher: Any = numba.njit(**OPTIONS)(function)
    with suppress(RuntimeError):  # No folder is writable, as in a read-only container.
        dispatcher._cache = _MendingCache(function)
    return cast(Function, dispatcher)


def _files_of_tuples(annotated: Any) -> Iterator[Path]:
    """Of the named tuples among its arguments, at any depth. Machine code reads their fields by position."""
    for kind in inspect.get_annotations(annotated, eval_str=True).values():
        if hasattr(kind, "_fields"):
            yield Path(inspect.getfile(kind))
            yield from _files_of_tuples(kind)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class _CheckedCode(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Machine code with a checksum, since damaged code can crash the process or give wrong numbers."""

    def reduce(self, cres: Any) -> tuple[str, bytes]:
        code = serialize.dumps(super().reduce(cres))
        return _digest(code), code

    def rebuild(self, target_context: Any, payload: tuple[str, bytes]) -> Any:
        digest, code = payload
        if digest != _digest(code):
            raise ValueError("The cached code is damaged.")
        return super().rebuild(target_context, pickle.loads(code))


class _MendingCache(caching.FunctionCache):  # type: ignore[misc]
    """What can't be loaded is compiled again, and what can't be saved is still run."""

    _impl_class = _CheckedCode

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # A damaged pickle can raise anything.
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)
