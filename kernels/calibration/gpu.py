"""The local GPU: whether its kernels can be trusted, and how fast it is."""

from collections.abc import Callable
from typing import Any

import torch

from ..selfcheck import failed_kernels, measure_gpu
from .errors import CalibrationError

TIMINGS = 3
UNSTEADY_SHARE = 0.1
CONTEXT_BYTES = 2e9  # More than this process's own CUDA context takes.


def check_kernels(device: torch.device, warn: Callable[[str], None]) -> bool:
    """Refuses a GPU whose quantizers fail. Returns whether its packed matmuls work, which are not needed."""
    if not (failed := failed_kernels(device)):
        return True
    finding = (
        f"On {torch.cuda.get_device_name(device)}, these kernels fail their check: {', '.join(failed)}. "
        f"For the first, {next(iter(failed.values())).rstrip('.')}."
    )
    if not all(name.endswith("packed_matmul") for name in failed):
        raise CalibrationError(
            f"{finding} The kernels need Ampere or later, a C compiler, and the Triton that torch pins. To "
            "calibrate on the CPU, set CUDA_VISIBLE_DEVICES= (to nothing)."
        )
    warn(f"{finding} Dequantized operands are multiplied instead, as on a CPU.")
    return False


def measure_rates(device: torch.device, warn: Callable[[str], None]) -> dict[str, Any] | None:
    """Before the model is loaded, while there is room. Returns the profile's `gpu` section."""
    free, total = torch.cuda.mem_get_info(device)
    others_bytes = total - free - torch.cuda.memory_reserved(device)
    timings = [measure_gpu(device) for _ in range(TIMINGS)]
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
