"""How this package uses numba."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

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
    # so a digest of its neighbours in the name keeps it from running stale callees.
    folder = Path(function.__code__.co_filename).parent
    source = b"".join(path.read_bytes() for path in sorted(folder.glob("*.py")))
    function.__qualname__ += "_" + hashlib.sha256(source).hexdigest()[:12]
    try:
        return cast(Function, numba.njit(cache=True, **OPTIONS)(function))
    except RuntimeError:  # No folder is writable, as in a read-only container.
        return cast(Function, numba.njit(**OPTIONS)(function))
