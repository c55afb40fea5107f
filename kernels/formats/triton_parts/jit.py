"""Triton, or just enough of its names for a format's file to load where it is not installed."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

__all__ = ["HAS_TRITON", "Kernel", "jit", "tl"]

Kernel = Callable[..., Any]

try:
    import triton
    import triton.language as tl
except ImportError:
    triton = None
    tl = SimpleNamespace(constexpr=lambda value: value, tensor=None)

HAS_TRITON = triton is not None


def jit(function: Kernel) -> Kernel:
    return triton.jit(function) if HAS_TRITON else function
