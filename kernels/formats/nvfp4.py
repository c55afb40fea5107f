"""NVFP4: E2M1 values in blocks of 16, an E4M3 scale for each block, and a float32 scale above those.

The arithmetic is TransformerEngine's, one float32 operation at a time. The brackets matter: another order
moves values across ties. A block that holds NaN or infinity, or whose `amax` does, gets the NaN scale and
zero codes.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .base import Options, Quantized, as_rows
from .blocks import chunks, clear_blocks, divide, largest, scale_blocks, tensor_amax, to_blocks
from .elements import E2M1, E4M3, E4M3_NAN, FLOAT32_MAX, pack_nibbles

BLOCK = 16


def full_range(four_over_six: bool) -> float:
    """What `amax` maps to. Four Over Six stops scales at 256, so that 1.5 times one still fits E4M3."""
    return E2M1.largest * (256.0 if four_over_six else E4M3.largest)


@dataclass(frozen=True, eq=False)
class NVFP4(Quantized):
    """`data` holds two E2M1 codes to a byte, `scales` an E4M3 byte a block, and `amax` a float32 a row."""

    amax: Tensor
    four_over_six: bool

    def dequantize(self) -> Tensor:
        out = self.data.new_empty(self.shape, dtype=torch.float32)
        tensors = as_rows(out), as_rows(self.data), as_rows(self.scales), self.amax.view(-1, 1)
        if self.backend == "triton":
            from . import nvfp4_triton

            nvfp4_triton.decode(*tensors, four_over_six=self.four_over_six)
        else:
            for values, data, scales, amax in chunks(*tensors):
                step = (E4M3.decode(scales) * amax) * (1 / full_range(self.four_over_six))
                scale_blocks(E2M1.decode(data), step, out=values)
        return out


def quantize(x: Tensor, options: Options) -> NVFP4:
    rows, blocks = as_rows(x), math.ceil(x.shape[-1] / BLOCK)
    data = x.new_empty((*x.shape[:-1], blocks * BLOCK // 2), dtype=torch.uint8)
    scales = x.new_empty((*x.shape[:-1], blocks), dtype=torch.uint8)
    amax = x.new_empty(x.shape[:-1], dtype=torch.float32)
    find_amax = options.amax is None and options.scale == "per_token" and blocks > 0
    if not find_amax:
        amax.copy_(tensor_amax(rows) if options.amax is None else options.amax)

    tensors = rows, as_rows(data), as_rows(scales), amax.view(-1, 1)
    if options.backend == "triton":
        from . import nvfp4_triton

        nvfp4_triton.encode(*tensors, find_amax=find_amax, four_over_six=options.four_over_six)
    else:
        for chunk in chunks(*tensors):
            _encode(*chunk, find_amax=find_amax, four_over_six=options.four_over_six)
    return NVFP4(data, scales, x.shape, options.backend, amax, options.four_over_six)


def _encode(
    x: Tensor, data: Tensor, scales: Tensor, amax: Tensor, *, find_amax: bool, four_over_six: bool
) -> None:
    x = to_blocks(x, BLOCK)
    magnitude = x.abs()
    block_amax = largest(magnitude)
    if find_amax:
        amax.copy_(largest(block_amax)[:, None])
    gain = divide(full_range(four_over_six), amax).clamp_(max=FLOAT32_MAX).masked_fill_(amax == 0, 1)

    if four_over_six:
        ideal = divide(block_amax, E2M1.largest) * gain
        four, six = E4M3.round(ideal * 1.5), E4M3.round(ideal)
        error_four, error_six = (_squared_error(magnitude, scale, gain, amax) for scale in (four, six))
        scale = torch.where(error_four < error_six, four, six)
    else:
        scale = E4M3.round(block_amax * (gain * (1 / E2M1.largest)))
    magnitude *= _reciprocal_step(scale, gain)

    not_finite = ~(torch.maximum(block_amax, amax) < math.inf)
    data.copy_(pack_nibbles(E2M1.encode(magnitude, sign_of=x).flatten(1)))
    clear_blocks(data, not_finite)
    scales.copy_(E4M3.encode(scale).masked_fill_(not_finite, E4M3_NAN))


def _reciprocal_step(scale: Tensor, gain: Tensor) -> Tensor:
    return divide(1, scale * divide(1, gain)).clamp_(max=FLOAT32_MAX)[..., None]


def _squared_error(magnitude: Tensor, scale: Tensor, gain: Tensor, amax: Tensor) -> Tensor:
    """Each block's error under a Four Over Six candidate."""
    rounded = E2M1.round(magnitude * _reciprocal_step(scale, gain))
    restored = divide(rounded.mul_(scale[..., None]).mul_(amax[..., None]), full_range(four_over_six=True))
    first, *rest = restored.sub_(magnitude).square_().unbind(-1)
    # From left to right: `Tensor.sum` has an order of its own, and would decide near-ties differently.
    return sum(rest, start=first)
