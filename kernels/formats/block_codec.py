"""What the formats with one stored scale to a block have in common: everything but the rule for that scale."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from .base import Backend, Codec, Quantized
from .blocks import Blocks, chunks, empty_stored_form, matrices, scale_blocks
from .elements import Element
from .triton_parts.jit import Kernel, jit, tl


class BlockKernels(NamedTuple):
    """A format's Triton functions. Magnitudes are (rows, blocks, block); `amax` and scales (rows, blocks)."""

    normalize: Kernel  # (magnitude, amax, LARGEST) -> the magnitudes over their scales, and the stored scales
    steps: Kernel  # (scales) -> factors that broadcast to the magnitudes
    encode: Kernel  # (magnitude, sign_of) -> the elements' codes
    decode: Kernel  # (codes) -> their values


@jit
def float_steps(scales: tl.tensor) -> tl.tensor:
    return scales[:, :, None]


@dataclass(frozen=True)
class BlockCodec(Codec):
    """Scales are float32 by default. A block that holds NaN or infinity gets `nan_scale` and zero codes."""

    element: Element

    scale_dtype: ClassVar[torch.dtype] = torch.float32
    nan_scale: ClassVar[float] = math.nan

    @abstractmethod
    def normalize(self, blocks: Blocks) -> Tensor:
        """Choose the scales, divide the blocks' magnitudes by them, and return them as they are stored."""

    def steps(self, scales: Tensor) -> Tensor:
        """What to multiply elements by: one factor for each block, or for each equal part of one."""
        return scales

    @abstractmethod
    def kernels(self) -> BlockKernels: ...

    @property
    def bits(self) -> int:
        return self.element.bits

    @property
    def tile_rows(self) -> int:
        """How many rows share their scales."""
        return 1

    def empty(self, x: Tensor, backend: Backend) -> "BlockScaled":
        data, scales = empty_stored_form(x, self.element, self.block, self.scale_dtype)
        if self.tile_rows > 1:
            scales = scales.new_empty(scales[..., :: self.tile_rows, :].shape)
        return BlockScaled(data, scales, x.shape, backend, self)

    def encode(self, x: Tensor, stored: list[Tensor], backend: Backend) -> None:
        data, scales = stored[0], self._by_row(stored[1], x)
        if backend == "triton":
            from .triton_parts.blocks import encode_kernel
            from .triton_parts.tiles import launch

            for matrix in matrices(x, data, scales, tile_rows=self.tile_rows):
                launch(
                    encode_kernel,
                    *matrix,
                    tile_rows=self.tile_rows,
                    nan_scale=self.nan_scale,
                    BLOCK=self.block,
                    BITS=self.bits,
                    LARGEST=self.element.largest,
                    TILED=self.tile_rows > 1,
                    NORMALIZE=self.kernels().normalize,
                    ENCODE=self.kernels().encode,
                )
        else:
            for values, data_rows, scale_rows in chunks(x, data, scales, tile_rows=self.tile_rows):
                blocks = Blocks(values, self.block, self.tile_rows)
                scale_rows.copy_(self._scales(blocks))
                blocks.pack(self.element, data_rows)
        if self.tile_rows > 1:
            stored[1].copy_(scales[..., :: self.tile_rows, :])

    def decode(self, stored: list[Tensor], out: Tensor, backend: Backend) -> None:
        data, scales = stored[0], self._by_row(stored[1], out)
        if backend == "triton":
            from .triton_parts.blocks import decode_kernel
            from .triton_parts.tiles import launch

            _, steps, _, decode = self.kernels()
            for matrix in matrices(out, data, scales):
                launch(decode_kernel, *matrix, BLOCK=self.block, BITS=self.bits, STEPS=steps, DECODE=decode)
        else:
            for out_rows, data_rows, scale_rows in chunks(out, data, scales):
                scale_blocks(self.element.decode(data_rows), self.steps(scale_rows), out_rows)

    def round(self, x: Tensor, out: Tensor) -> None:
        for values, out_rows in chunks(x, out, tile_rows=self.tile_rows):
            blocks = Blocks(values, self.block, self.tile_rows)
            blocks.restore(self.element, self.steps(self._scales(blocks)), out_rows)

    def _by_row(self, scales: Tensor, values: Tensor) -> Tensor:
        """The scales, with a tile's repeated for each of its rows."""
        if self.tile_rows == 1:
            return scales
        return scales.repeat_interleave(self.tile_rows, dim=-2)[..., : values.shape[-2], :].contiguous()

    def _scales(self, blocks: Blocks) -> Tensor:
        return self.normalize(blocks).masked_fill_(blocks.not_finite, self.nan_scale)


@dataclass(frozen=True, eq=False)
class BlockScaled(Quantized):
    """`data` holds the packed codes as bytes, and `scales` one entry for each block or tile."""

    codec: BlockCodec

    def dequantize(self) -> Tensor:
        return self.codec.dequantize(self)
