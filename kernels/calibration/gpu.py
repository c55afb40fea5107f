"""The local GPU: whether its kernels can be trusted, and how fast it is."""

from collections.abc import Callable
from typing import Any

import torch

from ..driver import unusable_gpu
from ..formats.table import default_backend
from .errors import CalibrationError

TIMINGS = 3
UNSTEADY_SHARE = 0.1
CONTEXT_BYTES = 2e9  # More than this process's own CUDA context takes.


def check_driver() -> None:
    """A run on the CPU takes many times as long and times no GPU, so beside a GPU it must be asked for."""
    if problem := unusable_gpu():
        raise CalibrationError(f"{problem} To calibrate on the CPU, set CUDA_VISIBLE_DEVICES= (to nothing).")


def check_and_measure_gpu(warn: Callable[[str], None]) -> dict[str, Any] | None:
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
    free, total = torch.cuda.mem_get_info(0)
    others_bytes = total - free - torch.cuda.memory_reserved(0)
    timings = [measure_gpu(torch.device("cuda", 0)) for _ in range(TIMINGS)]
    torch.cuda.empty_cache()
    return trusted_rates(timings, others_bytes, warn)


def trusted_rates(
    timings: list[dict[str, Any]], others_bytes: int, warn: Callable[[str], None]
) -> dict[str, Any] | None:
    """The best of each rate, since other work only ever slows a GPU. None if there are signs of such work."""
    slowest, fastest = (pick(timing["bf16_tflops"] for timing in timings) for pick in (min, max))
    if others_bytes > CONTEXT_BYTES:
        sign = f"other processes hold {others_bytes / 1e9:.0f} GB of it"
    elif slowest < (1 - UNSTEADY_SHARE) * fastest:
        sign = f"it timed from {slowest:.0f} to {fastest:.0f} TFLOPS"
    else:
        return {key: first and max(timing[key] for timing in timings) for key, first in timings[0].items()}
    warn(
        f"The GPU seems to be shared: {sign}. Its rates are left out; for gpu=local, calibrate on an idle one."
    )
    return None
