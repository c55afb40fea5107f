"""The formats whose scales are plain float32 numbers: block-scaled FP8, and INT4."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .block_codec import BlockCodec
from .blocks import Blocks, divide
from .jit import Kernel, jit, tl


class FloatScaled(BlockCodec):
    scale_dtype = torch.float32
    nan_scale = math.nan

    def steps(self, scales: Tensor) -> Tensor:
        return scales


@dataclass(frozen=True)
class FP8(FloatScaled):
    """DeepSeek-V3's layout, 1x128 blocks or 128x128 tiles, in torchao's order of operations."""

    tiled: bool = False

    block = 128

    @property
    def tile_rows(self) -> int:
        return self.block if self.tiled else 1

    def fit(self, blocks: Blocks) -> Tensor:
        gain = divide(self.element.largest, blocks.amax.clamp(min=1e-12))
        blocks.magnitude *= gain[..., None]
        return divide(1, gain)

    def kernels(self) -> tuple[Kernel, Kernel]:
        return _fit_fp8, _steps


class Int4(FloatScaled):
    """Symmetric groups of 32, as in Miles's quantization-aware training."""

    block = 32

    def fit(self, blocks: Blocks) -> Tensor:
        scales = divide(blocks.amax, self.element.largest).clamp_(min=1e-5)
        blocks.magnitude /= scales[..., None]
        return scales

    def kernels(self) -> tuple[Kernel, Kernel]:
        return _fit_int4, _steps


@jit
def _fit_fp8(magnitude: tl.tensor, amax: tl.tensor, LARGEST: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    gain = tl.div_rn(LARGEST, tl.maximum(amax, 1e-12))
    return magnitude * gain[:, :, None], tl.div_rn(1.0, gain)


@jit
def _fit_int4(magnitude: tl.tensor, amax: tl.tensor, LARGEST: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    scales = tl.maximum(tl.div_rn(amax, LARGEST), 1e-5)
    return tl.div_rn(magnitude, scales[:, :, None]), scales


@jit
def _steps(scales: tl.tensor) -> tl.tensor:
    return scales[:, :, None]
