"""Number formats, as far as time and mismatch depend on them. A new format is one row of `FORMATS`."""

from typing import NamedTuple

from .gpus import Gpu

BF16_BYTES = 2.0


class Format(NamedTuple):
    label: str
    bytes_per_weight: float  # With the block scales.
    weights: str | None  # The quantizer of each operand, by the name of its row. None is 16 bits.
    activations: str | None
    compute: str  # What its matmuls need of a GPU, as `Gpu.tflops` names it.
    stand_in: str | None = None  # The format whose errors it takes, where no profile has measured its own.

    @property
    def weight_bits(self) -> int:
        """Without the block's scale."""
        return int(8 * self.bytes_per_weight)

    @property
    def activation_bits(self) -> int:
        return FORMATS[self.activations or "bf16"].weight_bits

    def native_tflops(self, gpu: Gpu) -> float | None:
        """The peak rate of a matmul in this format, or None where the GPU must emulate it."""
        return gpu.tflops(self.compute)

    def tflops(self, gpu: Gpu) -> float:
        return self.native_tflops(gpu) or gpu.bf16_tflops


FORMATS = {
    "bf16": Format("BF16", BF16_BYTES, None, None, "BF16"),
    "fp16": Format("FP16", BF16_BYTES, None, None, "BF16"),
    "fp8": Format("FP8", 1 + 4 / 128**2, "fp8", "fp8", "FP8"),
    "mxfp8": Format("MXFP8", 1 + 1 / 32, "mxfp8", "mxfp8", "block-scaled FP8"),
    "nvfp4": Format("NVFP4", 1 / 2 + 1 / 16, "nvfp4", "nvfp4", "FP4"),
    "mxfp4": Format("MXFP4", 1 / 2 + 1 / 32, "mxfp4", "mxfp4", "FP4"),
    "hif4": Format("HiF4", 1 / 2 + 1 / 16, "hif4", "hif4", "HiF4"),  # Made for Ascend chips.
    "nvfp4_w4a16": Format("NVFP4 W4A16", 1 / 2 + 1 / 16, "nvfp4", None, "BF16"),
    "int4_w4a16": Format("INT4 W4A16", 1 / 2 + 1 / 16, "int4_w4a16", None, "BF16"),
    "w4a8": Format("W4A8", 1 / 2 + 1 / 32, "mxfp4", "mxfp8", "block-scaled FP8"),
    "int8": Format("INT8 W8A8", 1.0, "int8", "int8", "INT8"),
}


def native_formats(gpu: Gpu) -> list[str]:
    return [name for name, format_ in FORMATS.items() if format_.native_tflops(gpu)]
