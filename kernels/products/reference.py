"""The packed matmul in PyTorch.

Only codes times block scales enter the sum. Those have six significant bits, so every product is exact in
float32, and the kernels differ from this reference only in the order of the additions.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..formats.base import as_rows
from ..formats.elements import E2M1, E4M3
from ..formats.nvfp4.codec import NVFP4
from ..formats.nvfp4.layout import BLOCK, full_range

# Weights are unpacked this many at a time, so that no float32 copy of a whole matrix exists.
UNPACKED_VALUES = 2**21


class Operand(NamedTuple):
    """An NVFP4 tensor as contiguous rows. A row's outer scale is its `amax` times `unit`."""

    data: Tensor
    scales: Tensor
    amax: Tensor
    unit: float

    @classmethod
    def of(cls, packed: NVFP4) -> "Operand":
        data, scales = as_rows(packed.data).contiguous(), as_rows(packed.scales).contiguous()
        return cls(data, scales, packed.amax.contiguous().view(-1), 1 / full_range(packed.four_over_six))

    def split(self, rows: int | list[int]) -> Iterator["Operand"]:
        parts = (torch.split(tensor, rows) for tensor in (self.data, self.scales, self.amax))
        return (Operand(data, scales, amax, self.unit) for data, scales, amax in zip(*parts, strict=True))

    def unpack(self) -> Tensor:
        """Codes times block scales, in float32."""
        blocks = E2M1.decode(self.data).view(*self.scales.shape, BLOCK)
        return blocks.mul_(E4M3.decode(self.scales)[..., None]).flatten(1)


def multiply(x: Operand, w: Operand, counts: Tensor | None, out: Tensor) -> None:
    """Write `x @ w.T` to `out`. Given `counts`, `w` has the experts' matrices one below the other."""
    sizes = [len(out)] if counts is None else counts.tolist()
    for tokens, expert, result in zip(
        x.split(sizes), w.split(out.shape[1]), torch.split(out, sizes), strict=True
    ):
        if len(result):
            _multiply_one(tokens, expert, result)


def _multiply_one(x: Operand, w: Operand, out: Tensor) -> None:
    values, outer_scale = x.unpack(), x.amax[:, None] * x.unit
    rows = max(1, UNPACKED_VALUES // values.shape[1])
    for part, result in zip(w.split(rows), torch.split(out, rows, dim=1), strict=True):
        # With `out`, autocast leaves the sums in float32.
        sums = torch.mm(values, part.unpack().T, out=values.new_empty(result.shape))
        result.copy_(sums.mul_(outer_scale * (part.amax * part.unit)))
