"""Compile the kernels for GPUs that need not be here, and print what came out as JSON.

Each argument is `capability-call-input`. Calls go through the public functions and Triton's own dispatch, so
each kernel is specialized as it would be on the GPU. This needs a process without TRITON_INTERPRET, so
`test_compile.py` runs it as a script.
"""

import json
import math
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace

import torch
import triton
from triton.backends.compiler import GPUTarget

from halfbyte.kernels.formats import quantize
from halfbyte.kernels.formats.triton_parts import tiles
from halfbyte.kernels.products import grouped_packed_matmul, packed_matmul
from halfbyte.kernels.products import kernel as _kernel  # noqa: F401
from halfbyte.kernels.selfcheck.quantizers import quantizers

INPUTS = {
    "aligned": ((128, 7168), torch.bfloat16),
    "few": ((4, 7168), torch.bfloat16),
    "some": ((48, 7168), torch.bfloat16),
    "many": ((4096, 7168), torch.bfloat16),
    "ragged": ((3, 19), torch.float16),
    # Triton turns arguments equal to 1 into constants, and widens those past 2^31.
    "single": ((1, 1), torch.float32),
    "huge": ((1, 2**31 + 64), torch.bfloat16),
}


class AbsentGPU:
    """As much of a driver as compiling takes."""

    def __init__(self, capability):
        self.capability = capability

    def get_current_device(self):
        return self.capability

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        return GPUTarget("cuda", self.capability, 32)


def call(name, x):
    if name not in ("matmul", "grouped"):
        format, options = quantizers()[name]
        quantize(x, format, backend="triton", **options).dequantize()
        return
    # The reference makes the operands, and on the meta device that costs nothing.
    outputs = 4096 if len(x) > 3 else len(x)
    w = x.new_empty((3, outputs, x.shape[1]) if name == "grouped" else (outputs, x.shape[1]))
    x, w = (replace(quantize(each, "nvfp4", backend="torch"), backend="triton") for each in (x, w))
    if name == "grouped":
        grouped_packed_matmul(x, w, [0, x.shape[0], 0], dtype=torch.bfloat16)
    else:
        packed_matmul(x, w, dtype=torch.bfloat16)


def tile_bytes(source, operation):
    """The type and size of each tile that a program loads, or stores."""
    tiles = re.findall(rf"tt\.{operation} .* : tensor<([\dx]+)x!tt\.ptr<([a-z]+)(\d+)>", source)
    return [
        (kind + bits, math.prod(map(int, shape.split("x"))) * int(bits) // 8) for shape, kind, bits in tiles
    ]


def describe(kernel):
    source, ptx = kernel.asm["ttir"], kernel.asm["ptx"]
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        cubin.write(kernel.asm["cubin"])
        cubin.flush()
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", cubin.name], text=True
        )
    return {
        "name": kernel.name,
        "target": re.search(r"\.target (sm_\d+)", ptx)[1],
        "stack_bytes": int(re.search(r"STACK:(\d+)", usage)[1]),
        "shared_bytes": kernel.metadata.shared,
        "may_fuse": kernel.metadata.enable_fp_fusion,
        "asks_for_fma": "math.fma" in source,
        "bytes_read": tile_bytes(source, "load"),
        "bytes_written": tile_bytes(source, "store"),
        "loops": len(re.findall(r"scf\.(?:for|while) ", source)),
        "instructions": Counter(
            re.findall(r"[\s{;]([a-z][a-z\d]+(?:\.[\w:]+)+)\s", re.sub(r"//.*", "", ptx))
        ),
    }


def main(jobs):
    compiled, report, run = [], {}, triton.JITFunction.run
    triton.JITFunction.run = lambda *args, **kwargs: compiled.append(run(*args, **kwargs | {"warmup": True}))
    tiles.INTERPRETED = True  # Lets other tensors than CUDA's through. The kernels have read it by now.
    for job in jobs:
        capability, name, input_name = job.split("-")
        shape, dtype = INPUTS[input_name]
        triton.runtime.driver.set_active(AbsentGPU(int(capability)))
        compiled.clear()
        call(name, torch.empty(shape, dtype=dtype, device="meta"))
        report[job] = [describe(kernel) for kernel in compiled]
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1:])
