"""Published corrections of 4-bit rounding error.

The papers' full texts were not available. What their abstracts say is marked as such; every formula is
halfbyte's own reading, and may differ from the authors' algorithm.

A residual correction takes a float32 matrix `x` of tokens by channels, `rounded = Q(x)`, and `Q` with its
block size. It returns `Q(x)` plus a second quantized term, since adding the two before the matmul with
`Q(W)` gives what a sampler gets from two 4-bit matmuls. It may overwrite `rounded`.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from .formats.blocks import chunks, divide, from_blocks, largest, over_tiles, to_blocks
from .formats.elements import E2M1

Rounding = Callable[[Tensor], Tensor]

QUADS_CHANNEL_SHARE = 0.5
QUADS_CHANNEL_MULTIPLE = 16
FALLBACK_BLOCK_SHARE = 0.25  # A free choice.
MACRO_BLOCK = 128
MACRO_MANTISSA_MASK = 0x007F8000  # Eight bits.
ONE_BITS = 0x3F800000


def quads(x: Tensor, rounded: Tensor, round: Rounding, block: int) -> Tensor:
    """QUADS (arXiv 2607.15810). Abstract: the sampler corrects the activation channels with the most error.

    Reading: quantize the residual of the worse half of the channels. They are chosen from all of `x`, so a
    token's result depends on its batch.
    """
    residual = x - rounded
    groups = math.floor(x.shape[1] * QUADS_CHANNEL_SHARE / QUADS_CHANNEL_MULTIPLE + 0.5)
    channels = _worst(residual.square().sum(0), max(groups, 1) * QUADS_CHANNEL_MULTIPLE).expand(len(x), -1)
    return rounded.scatter_add_(1, channels, round(residual.gather(1, channels)))


def resq(x: Tensor, rounded: Tensor, round: Rounding, block: int) -> Tensor:
    """Rollout-ResQ (arXiv 2607.26515). Abstract: the sampler adds one sparse residual term.

    Reading: of each four neighbours in the residual, quantize the two largest, the earlier on a tie.
    """
    residual = to_blocks(x - rounded, 4)
    for (fours,) in chunks(residual.flatten(1)):
        _keep_two_of_four(fours.view(-1, 4))
    return rounded.add_(round(from_blocks(residual, x.shape[1])))


def outlier_fallback(x: Tensor, rounded: Tensor, round: Rounding, block: int) -> Tensor:
    """Outlier fallback (arXiv 2605.20402). Abstract: it recovers values that were truncated to zero.

    Reading: in each row, quantize the residual of the quarter of the blocks that lost most energy to zeros.
    """
    residual, result = to_blocks(x - rounded, block), to_blocks(rounded, block)
    lost = residual.square().masked_fill_(result != 0, 0).sum(-1)
    chosen = _worst(lost, math.ceil(lost.shape[1] * FALLBACK_BLOCK_SHARE))[..., None].expand(-1, -1, block)
    second = round(residual.gather(1, chosen).flatten(1)).view(chosen.shape)
    return from_blocks(result.scatter_add_(1, chosen, second), x.shape[1])


RESIDUAL_CORRECTIONS = {"quads": quads, "resq": resq, "outlier_fallback": outlier_fallback}


def macro_block_scaled(x: Tensor, round: Rounding, *, tiled: bool, dtype: torch.dtype) -> Tensor:
    """Macro-block scaling (arXiv 2605.20402). Abstract: it reduces the bias of MXFP4's power-of-two scales.

    Reading: `Q(x * f) / f`, where `f` in [1, 2) has the first eight mantissa bits of `6 / b`, and `b` is
    the largest magnitude among 1x128 activations, or 128x128 weights if `tiled`.
    """
    out, tile_rows = x.new_empty(x.shape, dtype=dtype), MACRO_BLOCK if tiled else 1
    for values, out_rows in chunks(x, out, tile_rows=tile_rows):
        blocks = to_blocks(values, MACRO_BLOCK)
        # A block of zeros gives infinity, whose mantissa is that of 1.
        ideal = divide(E2M1.largest, over_tiles(largest, largest(blocks.abs()), tile_rows))
        factor = ((ideal.view(torch.int32) & MACRO_MANTISSA_MASK) | ONE_BITS).view(torch.float32)[..., None]
        out_rows.copy_(from_blocks(round(blocks * factor).div_(factor), x.shape[-1]))
    return out


def _worst(errors: Tensor, count: int) -> Tensor:
    """Where the largest errors lie along the last dimension, in order. Ties go to the earlier."""
    return errors.argsort(dim=-1, descending=True, stable=True)[..., :count].sort().values


def _keep_two_of_four(fours: Tensor) -> None:
    size = fours.T.contiguous().abs_()
    beaten = torch.zeros_like(size)
    for first in range(4):
        for second in range(first + 1, 4):
            second_wins = torch.gt(size[second], size[first], out=torch.empty_like(size[0]))
            beaten[first] += second_wins
            beaten[second] -= second_wins
    # A value starts out beaten by all before it, and each of its wins has taken one away.
    fours *= beaten.add_(torch.arange(4, device=fours.device)[:, None]).lt_(2).T
