"""The PyTorch reference implementations on one CPU core, side by side with torchao's eager quantizers.

python -m benchmarks.quantizers
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale

from halfbyte.kernels.formats import fake_quantize, quantize

SIDE = 4096
REPEATS = 5


def torchao_nvfp4(x: Tensor) -> object:
    return nvfp4_quantize(x, 16, per_tensor_amax_to_scale(x.abs().max()))


def torchao_mxfp4(x: Tensor) -> object:
    return to_mx(x, torch.float4_e2m1fn_x2, 32, ScaleCalculationMode.FLOOR)


def million_values_per_s(x: Tensor, *quantizers: Callable[[Tensor], object]) -> list[float]:
    """The best of a few runs in CPU time. They take turns, so that a busy machine slows all alike."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        runs = [[_cpu_s(quantizer, x) for quantizer in quantizers] for _ in range(REPEATS)]
    finally:
        torch.set_num_threads(threads)
    return [x.numel() / min(times_s) / 1e6 for times_s in zip(*runs, strict=True)]


def _cpu_s(quantizer: Callable[[Tensor], object], x: Tensor) -> float:
    start_s = time.process_time()
    quantizer(x)
    return time.process_time() - start_s


def figures() -> Iterator[tuple[str, str, str]]:
    x = torch.randn(SIDE, SIDE, generator=torch.Generator().manual_seed(0)).bfloat16()
    # Both sides find the outer scale, and pack their codes and scales.
    for name, ours, theirs in [
        ("NVFP4", partial(quantize, format="nvfp4", scale="per_tensor"), torchao_nvfp4),
        ("MXFP4", partial(quantize, format="mxfp4"), torchao_mxfp4),
    ]:
        our_rate, their_rate = million_values_per_s(x, ours, theirs)
        yield (
            f"{name} quantization of {SIDE}x{SIDE} BF16 on one core, over torchao's eager rate",
            f"{our_rate / their_rate:.1f} times ({our_rate:.0f} against {their_rate:.0f} million values/s)",
            "3 or more",
        )
    direct, packed = million_values_per_s(
        x, partial(fake_quantize, format="nvfp4"), lambda x: quantize(x, "nvfp4").dequantize().to(x.dtype)
    )
    yield (
        "NVFP4 fake_quantize, over quantizing and dequantizing",
        f"{direct / packed:.1f} times ({direct:.0f} against {packed:.0f} million values/s)",
        "more than 1",
    )


if __name__ == "__main__":
    for row in figures():
        print(*row, sep=" | ")
