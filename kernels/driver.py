"""Why torch sees no GPU on a machine that has one, and what to install."""

import os
import re
import shlex
import subprocess
import sys
import warnings

import torch

Version = tuple[int, int]

# The oldest torch that the kernels support, since later ones have no build for Blackwell on CUDA 12.
TORCH = "2.11.0"
# By the least CUDA version that the driver must support. Any driver of CUDA 12 runs a build for 12.6.
BUILDS = {(13, 0): "cu130", (12, 8): "cu128", (12, 0): "cu126"}


def unusable_gpu() -> str | None:
    """The cause and the cure, if there is an NVIDIA driver and torch can't use it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):  # The user chose the CPU.
        return None
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if torch.cuda.is_available():
            return None
    driver = _cuda_of_driver(" ".join(str(warning.message) for warning in caught))
    if driver is None:
        return None
    built_for = torch.version.cuda
    if built_for and int(built_for.partition(".")[0]) <= driver[0]:
        return "This machine has an NVIDIA driver, but torch finds no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."
    cause = (
        f"torch {torch.__version__} can't use the GPU: it was built "
        f"{f'for CUDA {built_for}' if built_for else 'without CUDA'}, and the NVIDIA driver supports up to CUDA "
        f"{driver[0]}.{driver[1]}."
    )
    build = next((build for least, build in BUILDS.items() if driver >= least), None)
    if build is None:
        return f"{cause} Update the driver to 580 or later."
    python = shlex.quote(sys.executable)
    return (
        f"{cause} Install a build that fits: `{python} -m pip install uv && {python} -m uv pip install "
        f"--reinstall-package torch --torch-backend {build} torch=={TORCH}`."
    )


def _cuda_of_driver(complaint: str) -> Version | None:
    """torch names an old driver's version, but only once, and a build without CUDA never looks."""
    if found := re.search(r"too old \(found version (\d+)", complaint):
        return int(found[1]) // 1000, int(found[1]) % 1000 // 10
    try:
        status = subprocess.run(["nvidia-smi"], capture_output=True, text=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    found = re.search(r"CUDA (?:UMD )?Version *: *(\d+)\.(\d+)", status)
    return (int(found[1]), int(found[2])) if found else None
