"""Compile the kernels for GPUs that need not be here, and print what came out as JSON.

Each argument is `capability-call-input`, where the input `tuned` allows the tuned kernels.
This needs a process without TRITON_INTERPRET, so `test_compile.py` runs it as a script.
"""

import json
import math
import re
import sys
from collections import Counter
from dataclasses import replace

import torch

from benchmarks.instructions import compiling, cuobjdump
from halfbyte.kernels.formats import quantize
from halfbyte.kernels.products import grouped_packed_matmul, packed_matmul
from halfbyte.kernels.products import kernel as _kernel  # noqa: F401
from halfbyte.kernels.selfcheck.quantizers import quantizers

INPUTS = {
    "aligned": ((128, 7168), torch.bfloat16),
    "tuned": ((256, 7168), torch.bfloat16),
    "few": ((4, 7168), torch.bfloat16),
    "some": ((48, 7168), torch.bfloat16),
    "many": ((4096, 7168), torch.bfloat16),
    "ragged": ((3, 19), torch.float16),
    # Triton turns arguments equal to 1 into constants, and widens those past 2^31.
    "single": ((1, 1), torch.float32),
    "huge": ((1, 2**31 + 64), torch.bfloat16),
}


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
    usage = cuobjdump(kernel, "-res-usage")
    return {
        "name": kernel.name,
        "target": re.search(r"\.target (sm_\d+)", ptx)[1],
        "stack_bytes": int(re.search(r"STACK:(\d+)", usage)[1]),
        "shared_bytes": kernel.metadata.shared,
        "may_fuse": kernel.metadata.enable_fp_fusion,
        "asks_for_fma": "math.fma" in source or "fma.r" in source,
        "bytes_read": tile_bytes(source, "load"),
        "bytes_written": tile_bytes(source, "store"),
        "loops": len(re.findall(r"scf\.(?:for|while) ", source)),
        "instructions": Counter(
            re.findall(r"[\s{;]([a-z][a-z\d]+(?:\.[\w:]+)+)\s", re.sub(r"//.*", "", ptx))
        ),
    }


def main(jobs):
    report = {}
    for job in jobs:
        capability, name, input_name = job.split("-")
        shape, dtype = INPUTS[input_name]
        with compiling(int(capability), tuned=input_name == "tuned") as launches:
            call(name, torch.empty(shape, dtype=dtype, device="meta"))
        report[job] = [describe(launch.kernel) for launch in launches]
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1:])
