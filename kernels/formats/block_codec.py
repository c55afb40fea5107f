"""What the formats with one stored scale to a block have in common: everything but the rule for that scale."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from .base import Backend, Codec, Quantized
from .blocks import Blocks, chunks, empty_stored_form, matrices, scale_blocks
from .elements import Element
from .jit import Kernel


@dataclass(frozen=True)
class BlockCodec(Codec):
    """A block that holds NaN or infinity gets `nan_scale` and zero codes."""

    element: Element

    scale_dtype: ClassVar[torch.dtype]
    nan_scale: ClassVar[float]

    @abstractmethod
    def fit(self, blocks: Blocks) -> Tensor:
        """Choose the scales, divide the blocks' magnitudes by them, and return them as they are stored."""

    @abstractmethod
    def steps(self, scales: Tensor) -> Tensor:
        """What to multiply elements by: one factor for each block, or for each equal part of one."""

    @abstractmethod
    def kernels(self) -> tuple[Kernel, Kernel]:
        """`fit` and `steps` in Triton. See `block_triton.py` for their arguments."""

    @property
    def tile_rows(self) -> int:
        """How many rows share their scales."""
        return 1

    def quantize(self, x: Tensor, backend: Backend) -> "BlockScaled":
        data, scales = empty_stored_form(x, self.element, self.block, self.scale_dtype)
        if backend == "triton":
            from . import block_triton

            for matrix in matrices(x, data, scales, tile_rows=self.tile_rows):
                block_triton.encode(self, *matrix)
        else:
            for values, data_rows, scale_rows in chunks(x, data, scales, tile_rows=self.tile_rows):
                blocks = Blocks(values, self.block, self.tile_rows)
                scale_rows.copy_(self._scales(blocks))
                blocks.pack(self.element, data_rows)
        if self.tile_rows > 1:
            scales = scales[..., :: self.tile_rows, :].contiguous()
        return BlockScaled(data, scales, x.shape, backend, self)

    def round(self, x: Tensor, out: Tensor) -> None:
        for values, out_rows in chunks(x, out, tile_rows=self.tile_rows):
            blocks = Blocks(values, self.block, self.tile_rows)
            blocks.restore(self.element, self.steps(self._scales(blocks)), out_rows)

    def _scales(self, blocks: Blocks) -> Tensor:
        return self.fit(blocks).masked_fill_(blocks.not_finite, self.nan_scale)


@dataclass(frozen=True, eq=False)
class BlockScaled(Quantized):
    """`data` holds the packed codes as bytes, and `scales` one entry for each block or tile."""

    codec: BlockCodec

    def dequantize(self) -> Tensor:
        codec, scales = self.codec, self.scales
        if codec.tile_rows > 1:
            scales = scales.repeat_interleave(codec.tile_rows, dim=-2)[..., : self.shape[-2], :].contiguous()
        out = self.data.new_empty(self.shape, dtype=torch.float32)
        if self.backend == "triton":
            from . import block_triton

            for matrix in matrices(out, self.data, scales):
                block_triton.decode(codec, *matrix)
        else:
            for out_rows, data_rows, scale_rows in chunks(out, self.data, scales):
                scale_blocks(codec.element.decode(data_rows), codec.steps(scale_rows), out_rows)
        return out
