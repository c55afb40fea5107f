"""Compile the kernels for GPUs that need not be here, and print what came out as JSON.

Calls go through `quantize` and Triton's own dispatch, so each kernel is specialized as it would be on the
GPU. This needs a process without TRITON_INTERPRET, so `test_compile.py` runs it as a script.
"""

import json
import re
import sys
from functools import partial

import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

from halfbyte.kernels.formats import mxfp8_triton, nvfp4_triton, quantize, tiles_triton

# Between them, these take every branch of every kernel.
QUANTIZERS = {
    "mxfp8": ("mxfp8", {}),
    "per_token": ("nvfp4", {}),
    "per_tensor_four_over_six": ("nvfp4", {"scale": "per_tensor", "four_over_six": True}),
}
INPUTS = {
    "aligned": partial(torch.empty, 48, 7168, dtype=torch.bfloat16),
    "ragged": partial(torch.empty, 3, 19, dtype=torch.float16),
    # Triton turns arguments equal to 1 into constants, and widens those past 2^31.
    "single": partial(torch.empty, 1, 1),
    "huge": partial(torch.empty, 2**31 + 64, dtype=torch.bfloat16, device="meta"),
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


class CompileOnly:
    def __init__(self, kernel, compiled):
        self.kernel, self.compiled = kernel, compiled

    def __getitem__(self, grid):
        return lambda *args, **kwargs: self.compiled.append(self.kernel.warmup(*args, grid=grid, **kwargs))


def describe(kernel):
    ptx = kernel.asm["ptx"]
    return {
        "target": re.search(r"\.target (sm_\d+)", ptx)[1],
        "cubin_bytes": len(kernel.asm["cubin"]),
        "instructions": sorted(
            set(re.findall(r"^\s*(?:@!?%p\d+ )?([a-z]+(?:\.[\w:]+)+)\s", ptx, re.MULTILINE))
        ),
    }


def main(jobs):
    compiled, report = [], {}
    tiles_triton.INTERPRETED = True  # Lets CPU tensors through. The tile sizes are fixed by now.
    for module in (mxfp8_triton, nvfp4_triton):
        module.encode_kernel = CompileOnly(module.encode_kernel, compiled)
        module.decode_kernel = CompileOnly(module.decode_kernel, compiled)
    for job in jobs:
        capability, input_name = job.split("-")
        driver.set_active(AbsentGPU(int(capability)))
        report[job] = {}
        for name, (format, options) in QUANTIZERS.items():
            compiled.clear()
            quantize(INPUTS[input_name](), format, backend="triton", **options).dequantize()
            report[job][name] = [describe(kernel) for kernel in compiled]
    print(json.dumps(report))


if __name__ == "__main__":
    main(sys.argv[1:])
