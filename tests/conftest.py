import ctypes
import gc
import os
from importlib.util import find_spec

import pytest


def has_gpu():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False  # Which saves the seconds that importing torch takes.
    import torch

    return torch.cuda.is_available()


if not has_gpu():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it when first imported, which transformers may do.

if find_spec("hypothesis"):  # The kernels' tests also run without it.
    from hypothesis import HealthCheck, settings

    # Examples are seeded, and a busy machine fails none.
    settings.register_profile(
        "steady", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
    )
    settings.load_profile("steady")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The imports make a million lasting objects, which every full garbage collection would visit."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()


def pytest_collection_modifyitems(items):
    """Slow files go first, so that no worker is left with one at the end."""
    assert len({item.nodeid for item in items}) == len(items), (
        "xdist runs only one of the tests that share an id."
    )
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


def pytest_unconfigure():
    gc.unfreeze()  # Or Triton reports its objects as leaked.
