"""The local GPU: whether its kernels can be trusted, and how fast it is."""

from typing import Any

import torch

from ..driver import unusable_gpu
from ..formats.table import default_backend
from .errors import CalibrationError


def check_driver() -> None:
    """A run on the CPU takes many times as long and times no GPU, so beside a GPU it must be asked for."""
    if problem := unusable_gpu():
        raise CalibrationError(f"{problem} To calibrate on the CPU, set CUDA_VISIBLE_DEVICES= (to nothing).")


def check_and_measure_gpu() -> dict[str, Any]:
    """Before the model is loaded, while there is room. Returns the profile's `gpu` section."""
    from ..selfcheck import failed_kernels, measure_gpu  # A CPU has no use for it, and may lack Triton.

    for index in range(torch.cuda.device_count()):
        device = torch.device("cuda", index)
        with torch.cuda.device(device):
            failed = failed_kernels(device) if default_backend(device) == "triton" else []
        if failed:
            raise CalibrationError(
                f"On {torch.cuda.get_device_name(device)}, these kernels disagree with their references, so "
                f"their measurements would be wrong: {', '.join(failed)}. `halfbyte selfcheck` has the details. "
                "Try another version of Triton, or set CUDA_VISIBLE_DEVICES= to calibrate on the CPU."
            )
    gpu: dict[str, Any] = measure_gpu(torch.device("cuda", 0))
    torch.cuda.empty_cache()
    return gpu
