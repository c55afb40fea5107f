"""MXFP8: E4M3 values in blocks of 32, each with a power-of-two scale in E8M0.

The scale is rounded up, as in TransformerEngine, so that no value saturates. A block that holds NaN or
infinity gets the NaN scale and zero codes.
"""

import math

import torch
from torch import Tensor

from .base import Options, Quantized, as_rows
from .blocks import chunks, clear_blocks, divide, largest, scale_blocks, to_blocks
from .elements import E4M3, E8M0_NAN, FLOAT32_BIAS, e8m0_decode, e8m0_round_up

BLOCK = 32


class MXFP8(Quantized):
    """`data` holds one E4M3 byte for each value, and `scales` one E8M0 byte for each block."""

    def dequantize(self) -> Tensor:
        out = self.data.new_empty(self.shape, dtype=torch.float32)
        tensors = as_rows(out), as_rows(self.data), as_rows(self.scales)
        if self.backend == "triton":
            from . import mxfp8_triton

            mxfp8_triton.decode(*tensors)
        else:
            for values, data, scales in chunks(*tensors):
                scale_blocks(E4M3.decode(data), e8m0_decode(scales), out=values)
        return out


def quantize(x: Tensor, options: Options) -> MXFP8:
    blocks = math.ceil(x.shape[-1] / BLOCK)
    data = x.new_empty((*x.shape[:-1], blocks * BLOCK), dtype=torch.uint8)
    scales = x.new_empty((*x.shape[:-1], blocks), dtype=torch.uint8)
    tensors = as_rows(x), as_rows(data), as_rows(scales)
    if options.backend == "triton":
        from . import mxfp8_triton

        mxfp8_triton.encode(*tensors)
    else:
        for chunk in chunks(*tensors):
            _encode(*chunk)
    return MXFP8(data, scales, x.shape, options.backend)


def _encode(x: Tensor, data: Tensor, scales: Tensor) -> None:
    x = to_blocks(x, BLOCK)
    magnitude = x.abs()
    block_amax = largest(magnitude)
    scale_codes = e8m0_round_up(divide(block_amax, E4M3.largest))
    magnitude *= e8m0_decode(2 * FLOAT32_BIAS - scale_codes)[..., None]

    not_finite = ~(block_amax < math.inf)
    data.copy_(E4M3.encode(magnitude, sign_of=x).flatten(1))
    clear_blocks(data, not_finite)
    scales.copy_(scale_codes.masked_fill_(not_finite, E8M0_NAN))
