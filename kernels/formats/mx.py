"""MXFP4 and MXFP8: E2M1 or E4M3 values in blocks of 32, each with a power-of-two scale in E8M0.

`floor` is the Open Compute Project's rule, under which a block's largest values may saturate. `round_up` is
TransformerEngine's: nothing saturates, and more small values become zero.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .base import ScaleRule
from .block_codec import BlockCodec, BlockKernels
from .blocks import Blocks, divide
from .elements import E8M0_NAN, FLOAT32_BIAS, FLOAT32_MANTISSA_BITS, e8m0_decode
from .triton_parts.elements import CODERS, as_bits, decode_e8m0
from .triton_parts.jit import jit, tl


@dataclass(frozen=True)
class MX(BlockCodec):
    scale_rule: ScaleRule

    block = 32
    scale_dtype = torch.uint8
    nan_scale = E8M0_NAN

    def normalize(self, blocks: Blocks) -> Tensor:
        if self.scale_rule == "floor":
            top_exponent = math.frexp(self.element.largest)[1] - 1
            codes = ((blocks.amax.view(torch.int32) >> FLOAT32_MANTISSA_BITS) - top_exponent).clamp_(min=0)
        else:
            ideal = divide(blocks.amax, self.element.largest)
            codes = ((ideal.view(torch.int32) - 1) >> FLOAT32_MANTISSA_BITS) + 1
            codes.masked_fill_(ideal <= 2.0**-FLOAT32_BIAS, 0)
        blocks.magnitude *= e8m0_decode(2 * FLOAT32_BIAS - codes)[..., None]
        return codes

    def steps(self, scales: Tensor) -> Tensor:
        return e8m0_decode(scales)

    def kernels(self) -> BlockKernels:
        normalize = _floor if self.scale_rule == "floor" else _round_up
        return BlockKernels(normalize, _steps, *CODERS[self.element])


@jit
def _floor(magnitude: tl.tensor, amax: tl.tensor, LARGEST: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    top_exponent = (as_bits(tl.full((), LARGEST, tl.float32)) >> 23) - 127
    codes = tl.maximum((as_bits(amax) >> 23) - top_exponent, 0)
    return magnitude * _steps(254 - codes), codes


@jit
def _round_up(magnitude: tl.tensor, amax: tl.tensor, LARGEST: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    ideal = as_bits(tl.div_rn(amax, LARGEST))
    codes = tl.where(ideal <= (1 << 22), 0, ((ideal - 1) >> 23) + 1)  # Bit 22 alone is 2^-127.
    return magnitude * _steps(254 - codes), codes


@jit
def _steps(scales: tl.tensor) -> tl.tensor:
    return decode_e8m0(scales.to(tl.int32))[:, :, None]
