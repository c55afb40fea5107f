"""The local GPU's measured rates: the `gpu` section of a profile."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..formats import quantize
from ..products import packed_matmul
from .timing import copy_bytes_per_s, large_input, seconds_per_call, time_quantizer

SIDE = 8192  # Of the square matmuls.
FIRST_WITH_FP8, FIRST_WITH_FP4 = (8, 9), (10, 0)


def measure_gpu(device: torch.device | str) -> dict[str, Any]:
    """Takes a few seconds and about 1 GB. A rate is None where the GPU has no such instructions."""
    with torch.cuda.device(device), torch.random.fork_rng([device]):
        gpu = torch.cuda.get_device_properties(device)
        capability = gpu.major, gpu.minor
        memory_bytes_per_s = copy_bytes_per_s(large_input())
        _, quantize_bytes_per_s = time_quantizer(large_input(), partial(quantize, format="nvfp4"))
        a, b = torch.randn(2, SIDE, SIDE, dtype=torch.bfloat16, device="cuda")
        rates = {
            "bf16_tflops": _tflops(partial(torch.mm, a, b.T)),
            "fp8_tflops": _fp8_tflops(a, b) if capability >= FIRST_WITH_FP8 else None,
            "fp4_tflops": _fp4_tflops(a, b) if capability >= FIRST_WITH_FP4 else None,
        }
    return {
        "name": gpu.name,
        "memory_gib": round(gpu.total_memory / 2**30, 1),
        "memory_tb_per_s": round(memory_bytes_per_s / 1e12, 3),
        **rates,
        "quantize_tb_per_s": round(quantize_bytes_per_s / 1e12, 3),
    }


def _tflops(matmul: Callable[[], object]) -> float:
    return round(2 * SIDE**3 / seconds_per_call([matmul] * 2) / 1e12, 1)


def _fp8_tflops(a: Tensor, b: Tensor) -> float:
    a, b, one = a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn), torch.ones((), device=a.device)
    return _tflops(partial(torch._scaled_mm, a, b.T, one, one, out_dtype=torch.bfloat16))


def _fp4_tflops(a: Tensor, b: Tensor) -> float:
    """The vendor's matmul, like the other rates, or ours where this build of torch lacks that."""
    x, w = quantize(a, "nvfp4"), quantize(b, "nvfp4")
    x_data, w_data = (each.data.view(torch.float4_e2m1fn_x2) for each in (x, w))
    # cuBLAS expects the scales in another order, which changes its result but not its time.
    x_scales, w_scales = (each.scales.view(torch.float8_e4m3fn) for each in (x, w))
    try:
        return _tflops(
            partial(torch._scaled_mm, x_data, w_data.T, x_scales, w_scales, out_dtype=torch.bfloat16)
        )
    except (RuntimeError, ValueError):
        return _tflops(partial(packed_matmul, x, w, dtype=torch.bfloat16))
