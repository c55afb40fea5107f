"""Number formats, as far as time and mismatch depend on them."""

from typing import NamedTuple

from .gpus import Gpu

BF16_BYTES = 2.0


class Format(NamedTuple):
    label: str
    bytes_per_weight: float  # With the block scales.
    weights: str | None  # The quantizer of each operand, by its name in a profile. None is 16 bits.
    activations: str | None

    def native_tflops(self, gpu: Gpu) -> float | None:
        """The peak rate of a matmul in this format, or None where the GPU must emulate it."""
        block_scaled = gpu.fp4_tflops is not None
        return {
            None: gpu.bf16_tflops,
            "fp8": gpu.fp8_tflops,
            "mxfp8": gpu.fp8_tflops if block_scaled else None,
            "nvfp4": gpu.fp4_tflops,
            "mxfp4": gpu.fp4_tflops,
            "hif4": None,  # Made for Ascend chips.
        }[self.activations]


FORMATS = {
    "bf16": Format("BF16", BF16_BYTES, None, None),
    "fp16": Format("FP16", BF16_BYTES, None, None),
    "fp8": Format("FP8", 1 + 4 / 128**2, "fp8", "fp8"),
    "mxfp8": Format("MXFP8", 1 + 1 / 32, "mxfp8", "mxfp8"),
    "nvfp4": Format("NVFP4", 1 / 2 + 1 / 16, "nvfp4", "nvfp4"),
    "mxfp4": Format("MXFP4", 1 / 2 + 1 / 32, "mxfp4", "mxfp4"),
    "hif4": Format("HiF4", 1 / 2 + 1 / 16, "hif4", "hif4"),
    "nvfp4_w4a16": Format("NVFP4 W4A16", 1 / 2 + 1 / 16, "nvfp4", None),
    "int4_w4a16": Format("INT4 W4A16", 1 / 2 + 1 / 16, "int4_w4a16", None),
    "w4a8": Format("W4A8", 1 / 2 + 1 / 32, "mxfp4", "mxfp8"),
}
