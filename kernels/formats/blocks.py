"""Cutting a matrix into chunks and blocks, for the PyTorch twins."""

from collections.abc import Iterator

import torch
from torch import Tensor

# A twin makes a dozen sweeps over its input. On a CPU they are cheap only while it stays in the cache;
# on an accelerator, chunks merely bound the temporaries.
CPU_CHUNK_VALUES = 2**19
ACCELERATOR_CHUNK_VALUES = 2**24


def chunks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Views of the same few rows of each tensor, sized by the first one, which is a matrix."""
    first = tensors[0]
    if first.numel() == 0:
        return iter(())
    values = CPU_CHUNK_VALUES if first.is_cpu else ACCELERATOR_CHUNK_VALUES
    rows = max(1, values // first.shape[1])
    return zip(*(torch.split(tensor, rows) for tensor in tensors), strict=True)


def to_blocks(x: Tensor, block: int) -> Tensor:
    """A matrix as float32 of shape (rows, blocks, block), padded with zeros. May be a view of `x`."""
    if padding := -x.shape[1] % block:
        x = torch.nn.functional.pad(x, (0, padding))
    return x.float().contiguous().view(x.shape[0], -1, block)


def scale_blocks(values: Tensor, scales: Tensor, out: Tensor) -> None:
    """Write each block of `values` times its scale to `out`, without the padding."""
    blocks = values.view(*scales.shape, -1)
    if values.shape == out.shape:
        torch.mul(blocks, scales[..., None], out=out.view_as(blocks))
    else:
        out.copy_(blocks.mul_(scales[..., None]).flatten(1)[:, : out.shape[1]])


def largest(magnitude: Tensor) -> Tensor:
    """The maximum along the last dimension. Magnitudes order as their bits do, with NaN on top."""
    return magnitude.view(torch.int32).amax(-1).view(torch.float32)


def tensor_amax(x: Tensor) -> Tensor:
    """The largest magnitude in all of `x`, in float32, with no temporary of its size."""
    if x.numel() == 0:
        return x.new_zeros((), dtype=torch.float32)
    low, high = x.aminmax()
    return torch.maximum(low.abs(), high.abs()).float()


def clear_blocks(data: Tensor, where: Tensor) -> None:
    """Zero the bytes of the chosen blocks, eight at a time."""
    data.view(torch.int64).view(*where.shape, -1).masked_fill_(where[..., None], 0)


def divide(a: Tensor | float, b: Tensor | float, /) -> Tensor:
    """True division. Given a Python number, PyTorch may multiply by a reciprocal, which rounds twice."""
    like = a if isinstance(a, Tensor) else b
    assert isinstance(like, Tensor)
    return torch.div(*(x if isinstance(x, Tensor) else like.new_full((), x) for x in (a, b)))
