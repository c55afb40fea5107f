"""Cutting a tensor into chunks and blocks, for the PyTorch reference implementations."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch.nn.functional import pad

from .base import as_rows
from .elements import Element, pack_nibbles

# A reference makes a dozen sweeps over its input. On a CPU they are cheap only while it stays in the cache;
# on an accelerator, chunks merely bound the temporaries.
CPU_CHUNK_VALUES = 2**19
ACCELERATOR_CHUNK_VALUES = 2**24


class Blocks:
    """A few rows on their way into a format, which divides `magnitude` by its scales in place."""

    def __init__(self, x: Tensor, block: int, tile_rows: int = 1) -> None:
        # Signs are read from the input as it came, which in 16 bits is half the work.
        self.values = to_blocks(x, block, x.dtype)
        self.magnitude = self.values.abs().float()
        self.amax = over_tiles(largest, largest(self.magnitude), tile_rows)

    @property
    def not_finite(self) -> Tensor:
        return ~(self.amax < math.inf)

    def pack(self, element: Element, data: Tensor) -> None:
        """Write the codes to `data`: zeros for a block that is not finite, whose scale says NaN."""
        codes = element.encode(self.magnitude, sign_of=self.values).flatten(1)
        data.copy_(pack_nibbles(codes) if element.bits == 4 else codes)
        data.view(torch.int64).view(*self.amax.shape, -1).masked_fill_(self.not_finite[..., None], 0)

    def restore(self, element: Element, steps: Tensor, out: Tensor, rounded: bool = False) -> None:
        """Write to `out` what the codes would decode to."""
        scale_blocks((self.magnitude if rounded else element.round(self.magnitude)).flatten(1), steps, out)
        element.apply_sign(out, from_blocks(self.values, out.shape[1]))


def matrices(*tensors: Tensor, tile_rows: int = 1) -> Iterator[tuple[Tensor, ...]]:
    """The tensors as one matrix each, or as one for each expert, since a tile must not span two."""
    if tensors[0].numel() == 0:
        return
    if tile_rows == 1 or tensors[0].ndim <= 2:
        yield tuple(map(as_rows, tensors))
    else:
        for parts in zip(*tensors, strict=True):
            yield from matrices(*parts, tile_rows=tile_rows)


def chunks(*tensors: Tensor, tile_rows: int = 1) -> Iterator[tuple[Tensor, ...]]:
    """Views of the same few rows of each tensor, in whole tiles, sized by the first tensor."""
    values = CPU_CHUNK_VALUES if tensors[0].is_cpu else ACCELERATOR_CHUNK_VALUES
    for parts in matrices(*tensors, tile_rows=tile_rows):
        if torch.compiler.is_compiling():  # It fuses the sweeps, and would unroll the chunks.
            yield parts
            continue
        rows = max(1, values // (parts[0].shape[1] * tile_rows)) * tile_rows
        yield from zip(*(torch.split(part, rows) for part in parts), strict=True)


def empty_stored_form(
    x: Tensor, element: Element, block: int, scale_dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """Room for the codes of `x`, and for one scale to a block."""
    blocks = (x.shape[-1] + block - 1) // block
    data = x.new_empty((*x.shape[:-1], blocks * block * element.bits // 8), dtype=torch.uint8)
    return data, x.new_empty((*x.shape[:-1], blocks), dtype=scale_dtype)


def to_blocks(x: Tensor, block: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """`x` with its last dimension cut into blocks and padded with zeros. May be a view."""
    if padding := -x.shape[-1] % block:
        x = pad(x, (0, padding))
    return x.to(dtype).contiguous().view(*x.shape[:-1], x.shape[-1] // block, block)


def from_blocks(blocks: Tensor, width: int) -> Tensor:
    return blocks.flatten(-2)[..., :width]


def over_tiles(reduce: Callable[[Tensor], Tensor], per_block: Tensor, tile_rows: int) -> Tensor:
    """Give each block of a matrix the figure of its whole tile. `reduce` takes away a last dimension."""
    if tile_rows == 1:
        return per_block
    per_tile = reduce(to_blocks(per_block.T, tile_rows)).T
    return per_tile.repeat_interleave(tile_rows, dim=0)[: len(per_block)]


def scale_blocks(values: Tensor, steps: Tensor, out: Tensor) -> None:
    """Write each block of `values` times its step to `out`, without the padding. May overwrite `values`."""
    blocks = values.view(*steps.shape, -1)
    if values.shape == out.shape and out.dtype == torch.float32:
        torch.mul(blocks, steps[..., None], out=out.view_as(blocks))
    else:
        out.copy_(from_blocks(blocks.mul_(steps[..., None]), out.shape[1]))


def largest(magnitude: Tensor) -> Tensor:
    """The maximum along the last dimension. Magnitudes order as their bits do, with NaN on top."""
    return magnitude.view(torch.int32).amax(-1).view(torch.float32)


def tensor_amax(x: Tensor) -> Tensor:
    """The largest magnitude in all of `x`, in float32, with no temporary of its size."""
    if x.numel() == 0:
        return x.new_zeros((), dtype=torch.float32)
    low, high = x.aminmax()
    return torch.maximum(low.abs(), high.abs()).float()


def divide(a: Tensor | float, b: Tensor | float, /) -> Tensor:
    """True division. Given a Python number, PyTorch may multiply by a reciprocal, which rounds twice."""
    like = a if isinstance(a, Tensor) else b
    assert isinstance(like, Tensor)
    return torch.div(*(x if isinstance(x, Tensor) else like.new_full((), x) for x in (a, b)))
