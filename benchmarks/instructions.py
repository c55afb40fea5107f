"""Instructions per value of each encoder, plain and tuned: `python -m benchmarks.instructions [NAME ...]`.

It needs no GPU. The kernels are compiled for 8,192 BF16 values a row, and `cuobjdump -sass` lists them. A loop
counts once for each trip. The slow path of a division, which lies past the last exit, does not count.
"""

import math
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
import triton
from triton.backends.compiler import GPUTarget

from halfbyte.kernels.formats import quantize
from halfbyte.kernels.formats.triton_parts import tiles
from halfbyte.kernels.formats.tuned import guard
from halfbyte.kernels.selfcheck.quantizers import quantizers

SHAPE = 128, 8192
CAPABILITIES = 90, 100
NAMES = (
    "nvfp4",
    "nvfp4.four_over_six",
    "nvfp4.stochastic",
    "mxfp8",
    "fp8",
    "mxfp4",
    "int4_w4a16",
    "hif4",
    "int8",
)


class AbsentGPU(NamedTuple):
    """As much of a driver as compiling takes."""

    capability: int

    def get_current_device(self) -> int:
        return self.capability

    def get_current_stream(self, device: int) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.capability, 32)


class Launch(NamedTuple):
    kernel: Any
    keywords: dict[str, Any]


@contextmanager
def compiling(capability: int, tuned: bool = False) -> Iterator[list[Launch]]:
    """Within it, Triton specializes and compiles each kernel as it would for that GPU, and runs nothing."""
    launches: list[Launch] = []
    run = triton.JITFunction.run

    def only_compile(*arguments: Any, **keywords: Any) -> None:
        launches.append(Launch(run(*arguments, **keywords | {"warmup": True}), keywords))

    triton.runtime.driver.set_active(AbsentGPU(capability))
    with (
        patch.object(triton.JITFunction, "run", only_compile),
        patch.object(tiles, "INTERPRETED", True),  # Lets other tensors than CUDA's through.
        patch.multiple(guard, capability_of=lambda _: capability if tuned else 0, _passes=lambda *_: True),
    ):
        yield launches


def cuobjdump(kernel: Any, option: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        return subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, option, cubin.name], text=True)


def thread_instructions(launch: Launch, width: int) -> int:
    """What all threads of a launch execute together."""
    code = re.findall(r"/\*([\da-f]{4,})\*/\s+(.*?);", cuobjdump(launch.kernel, "-sass"))
    code = code[: max(index for index, (_, text) in enumerate(code) if "EXIT" in text) + 1]
    count = len(code)
    for address, text in code:
        if (jump := re.search(r"BRA.*0x([\da-f]+)", text)) and int(jump[1], 16) < int(address, 16):
            body = (int(address, 16) - int(jump[1], 16)) // 16 + 1
            count += body * (math.ceil(width / launch.keywords["COLUMNS"]) - 1)
    return int(count * 32 * launch.kernel.metadata.num_warps * math.prod(launch.keywords["grid"]))


def per_value(name: str, capability: int, tuned: bool) -> float:
    format, options = quantizers()[name]
    x = torch.empty(SHAPE, dtype=torch.bfloat16, device="meta")
    with compiling(capability, tuned) as launches:
        quantize(x, format, backend="triton", **options)
    return sum(thread_instructions(launch, SHAPE[1]) for launch in launches) / x.numel()


if __name__ == "__main__":
    print("| Quantizer |", *(f"sm_{c} {path} |" for c in CAPABILITIES for path in ("plain", "tuned")))
    for name in sys.argv[1:] or NAMES:
        counts = (
            per_value(name, capability, tuned) for capability in CAPABILITIES for tuned in (False, True)
        )
        print(f"| `{name}` |", *(f"{count:.1f} |" for count in counts), flush=True)
