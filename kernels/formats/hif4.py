"""HiF4: blocks of 64 with three levels of scale, after the HiFloat4 reference implementation.

A block's scales are one int32. From the lowest bit: the block's own scale in E6M2, a doubling bit for each
8 values, and a doubling bit for each 4.
"""

import math

import torch
from torch import Tensor

from .block_codec import BlockCodec, BlockKernels
from .blocks import Blocks, divide, largest
from .elements import Element
from .triton_parts.elements import FLOAT32_NAN_BITS, as_bits, as_float, with_sign
from .triton_parts.jit import jit, tl

SEVENTH = 0.142578125  # In BF16.
E6M2_MIN, E6M2_MAX = 2.0**-48, 49152.0
E6M2_NAN = 0xFF
E6M2_SHIFT = 21  # float32 has this many more mantissa bits,
E6M2_OFFSET = (127 - 48) << 2  # and a larger bias.


class SignedMagnitude(Element):
    """A sign and an integer, rounded with ties away from zero."""

    def round(self, magnitude: Tensor) -> Tensor:
        return magnitude.clamp_(max=self.largest).add_(0.5).floor_()

    def encode(self, magnitude: Tensor, sign_of: Tensor) -> Tensor:
        return self._with_sign_bit(self.round(magnitude).int().to(torch.uint8), sign_of)

    def value(self, code: int) -> float:
        negative, magnitude = divmod(code, 1 << (self.bits - 1))
        return -float(magnitude) if negative else magnitude


S1P2 = SignedMagnitude(bits=4, largest=7.0)  # Counted in quarters.


class HiF4(BlockCodec):
    block = 64
    scale_dtype = torch.int32
    nan_scale = E6M2_NAN

    def normalize(self, blocks: Blocks) -> Tensor:
        ideal = (blocks.amax * SEVENTH).bfloat16().float().clamp_(E6M2_MIN, E6M2_MAX).view(torch.int32)
        kept = (ideal + ((1 << (E6M2_SHIFT - 1)) - 1) + ((ideal >> E6M2_SHIFT) & 1)) >> E6M2_SHIFT
        gain = divide(1, (kept << E6M2_SHIFT).view(torch.float32)).bfloat16().float()[..., None]

        fours = torch.unflatten(blocks.magnitude, -1, (16, 4))
        four_amax = largest(fours) * gain
        by_eight = (largest(torch.unflatten(four_amax, -1, (8, 2))) >= 4).int()
        divisor = 1 + by_eight.repeat_interleave(2, dim=-1)
        by_four = (four_amax >= 2 * divisor).int()
        fours *= (4 * gain / (divisor << by_four))[..., None]

        flags = torch.cat([by_eight, by_four], dim=-1) << torch.arange(8, 32, device=kept.device).int()
        return (kept - E6M2_OFFSET) | flags.sum(-1, dtype=torch.int32)

    def steps(self, scales: Tensor) -> Tensor:
        codes = scales & 0xFF
        scale = ((codes + E6M2_OFFSET) << E6M2_SHIFT).view(torch.float32)
        quarter = scale.masked_fill_(codes == E6M2_NAN, math.nan) / 4
        fours = torch.arange(16, dtype=torch.int32, device=scales.device)
        doublings = ((scales[..., None] >> (8 + fours // 2)) & 1) + ((scales[..., None] >> (16 + fours)) & 1)
        return (quarter[..., None] * (1 << doublings)).flatten(1)

    def kernels(self) -> BlockKernels:
        return BlockKernels(_normalize, _steps, _encode, _decode)


_SEVENTH, _MIN, _MAX, _NAN, _SHIFT, _OFFSET = map(
    tl.constexpr, (SEVENTH, E6M2_MIN, E6M2_MAX, E6M2_NAN, E6M2_SHIFT, E6M2_OFFSET)
)


@jit
def scale_and_gain(amax: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A block's E6M2 code, and the BF16 reciprocal of its value."""
    scale = _drop_bits(tl.minimum(tl.maximum(_drop_bits(amax * _SEVENTH, 16), _MIN), _MAX), _SHIFT)
    return (as_bits(scale) >> _SHIFT) - _OFFSET, _drop_bits(tl.div_rn(1.0, scale), 16)


@jit
def _normalize(magnitude: tl.tensor, amax: tl.tensor, LARGEST: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    code, gain = scale_and_gain(amax)
    scaled = magnitude * gain[:, :, None]
    nested = tl.reshape(scaled, (scaled.shape[0], scaled.shape[1], 8, 2, 4))
    four_amax = as_float(tl.max(as_bits(nested), axis=4))
    by_eight = as_float(tl.max(as_bits(four_amax), axis=3, keep_dims=True)) >= 4
    by_four = four_amax >= tl.where(by_eight, 4.0, 2.0)
    in_quarters = tl.where(by_eight, 2.0, 4.0) * tl.where(by_four, 0.5, 1.0)

    eights = tl.arange(0, 8)[None, None, :, None]
    fours = 2 * eights + tl.arange(0, 2)[None, None, None, :]
    flags = tl.sum(by_eight.to(tl.int32) << (8 + eights), axis=3)
    flags += tl.sum(by_four.to(tl.int32) << (16 + fours), axis=3)
    stored = code | tl.sum(flags, axis=2)
    return tl.reshape(nested * tl.expand_dims(in_quarters, 4), magnitude.shape), stored


@jit
def _steps(scales: tl.tensor) -> tl.tensor:
    stored, position = scales[:, :, None], tl.arange(0, 64)[None, None, :]
    codes = stored & 0xFF
    doublings = ((stored >> (8 + position // 8)) & 1) + ((stored >> (16 + position // 4)) & 1)
    bits = ((codes + _OFFSET) << _SHIFT) + ((doublings - 2) << 23)
    return as_float(tl.where(codes == _NAN, FLOAT32_NAN_BITS, bits))


@jit
def _encode(magnitude: tl.tensor, sign_of: tl.tensor) -> tl.tensor:
    return with_sign((tl.minimum(magnitude, 7.0) + 0.5).to(tl.int32), sign_of, BITS=4)


@jit
def _decode(codes: tl.tensor) -> tl.tensor:
    return as_float(as_bits((codes & 7).to(tl.float32)) | ((codes >> 3) << 31))


@jit
def _drop_bits(x: tl.tensor, BITS: tl.constexpr) -> tl.tensor:
    """Round away a positive float32's lowest bits, ties to even. The interpreter's BF16 cast is wrong."""
    bits = as_bits(x)
    half = tl.full((), 1, tl.int32) << (BITS - 1)
    return as_float(((bits + (half - 1) + ((bits >> BITS) & 1)) >> BITS) << BITS)
