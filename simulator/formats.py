"""Number formats, as far as time and mismatch depend on them."""

from typing import NamedTuple

from .gpus import Gpu

BF16_BYTES = 2.0


class Format(NamedTuple):
    label: str
    bytes_per_weight: float  # With the block scales.
    weights: str | None  # The quantizer of each operand, by its name in a profile. None is BF16.
    activations: str | None

    def native_tflops(self, gpu: Gpu) -> float | None:
        """The peak rate of a product in this format, or None where the GPU must emulate it."""
        if self.activations is None:
            return gpu.bf16_tflops
        if gpu.fp4_tflops is None:
            return None
        return gpu.fp8_tflops if self.activations == "mxfp8" else gpu.fp4_tflops


FORMATS = {
    "bf16": Format("BF16", BF16_BYTES, None, None),
    "mxfp8": Format("MXFP8", 1 + 1 / 32, "mxfp8", "mxfp8"),
    "nvfp4": Format("NVFP4", 1 / 2 + 1 / 16, "nvfp4", "nvfp4"),
    "nvfp4_w4a16": Format("NVFP4 W4A16", 1 / 2 + 1 / 16, "nvfp4", None),
}
