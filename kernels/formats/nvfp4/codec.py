"""NVFP4's reference implementation, and the choice between it and the kernels."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..base import Backend, Codec, Quantized, Scale
from ..blocks import (
    Blocks,
    chunks,
    divide,
    empty_stored_form,
    largest,
    matrices,
    over_tiles,
    scale_blocks,
    tensor_amax,
)
from ..elements import E2M1, E4M3, E4M3_NAN, FLOAT32_MAX
from ..noise import noise
from .layout import BLOCK, full_range


@dataclass(frozen=True, eq=False)
class NVFP4(Quantized):
    """`data` holds two E2M1 codes to a byte, `scales` an E4M3 byte a block, and `amax` a float32 a row."""

    amax: Tensor
    four_over_six: bool
    scale: Scale = "per_token"  # `per_tensor` if all rows have one `amax`.

    @property
    def tensors(self) -> list[Tensor]:
        return [self.data, self.scales, self.amax]

    @property
    def global_scale(self) -> Tensor:
        """A value is its code times its block's scale times this: a float32 scalar, or a column of them."""
        amax = tensor_amax(self.amax) if self.scale == "per_tensor" else self.amax[..., None]
        return divide(amax, full_range(self.four_over_six))

    def dequantize(self) -> Tensor:
        return NVFP4Codec(self.scale, self.four_over_six).dequantize(self)


@dataclass(frozen=True)
class NVFP4Codec(Codec):
    scale: Scale
    four_over_six: bool = False
    tiled: bool = False
    stochastic: bool = False
    amax: Tensor | None = None
    keys: Tensor | None = None  # Of stochastic rounding's noise, one for each row.

    block = BLOCK
    bits = E2M1.bits

    def __post_init__(self) -> None:
        if self.tiled and self.scale == "per_token":
            raise ValueError(
                "The rows of a 16x16 tile share their scales. Pass scale='per_tensor' with tiled."
            )
        if self.stochastic and self.four_over_six:
            raise ValueError(
                "Four Over Six compares errors of rounding to nearest. Leave it or stochastic out."
            )

    @property
    def tile_rows(self) -> int:
        return BLOCK if self.tiled else 1

    def empty(self, x: Tensor, backend: Backend) -> NVFP4:
        data, scales = empty_stored_form(x, E2M1, BLOCK, torch.uint8)
        scale = self.scale if self.amax is None else "per_tensor" if self.amax.numel() == 1 else "per_token"
        amax = x.new_empty(x.shape[:-1], dtype=torch.float32)
        return NVFP4(data, scales, x.shape, backend, amax, self.four_over_six, scale)

    def encode(self, x: Tensor, stored: list[Tensor], backend: Backend) -> None:
        data, scales, amax = stored
        tensors = x, data, scales, *self.per_row(x, amax)
        if backend == "triton":
            for matrix in matrices(*tensors, tile_rows=self.tile_rows):
                self._launch(*matrix)
        else:
            for values, data_rows, scale_rows, *per_row in chunks(*tensors, tile_rows=self.tile_rows):
                blocks, scale = self._normalize(values, *per_row)
                scale_rows.copy_(E4M3.encode(scale).masked_fill_(blocks.not_finite, E4M3_NAN))
                blocks.pack(E2M1, data_rows)

    def decode(self, stored: list[Tensor], out: Tensor, backend: Backend) -> None:
        tensors = out, stored[0], stored[1], stored[2][..., None]
        if backend == "triton":
            from . import kernel

            for matrix in matrices(*tensors):
                kernel.decode(*matrix, four_over_six=self.four_over_six)
        else:
            for values, data, scales, amax in chunks(*tensors):
                scale_blocks(E2M1.decode(data), _steps(E4M3.decode(scales), amax, self.four_over_six), values)

    def round(self, x: Tensor, out: Tensor) -> None:
        tensors = x, out, *self.per_row(x, x.new_empty(x.shape[:-1], dtype=torch.float32))
        for values, out_rows, amax, keys in chunks(*tensors, tile_rows=self.tile_rows):
            blocks, scale = self._normalize(values, amax, keys)
            steps = _steps(scale.masked_fill_(blocks.not_finite, math.nan), amax, self.four_over_six)
            blocks.restore(E2M1, steps, out_rows, rounded=self.stochastic)

    @property
    def finds_amax(self) -> bool:
        """A row's own amax is found while the row is in the cache anyway."""
        return self.amax is None and self.scale == "per_token"

    def per_row(self, x: Tensor, amax: Tensor) -> tuple[Tensor, Tensor]:
        """Columns of `amax`, filled in unless each row finds its own, and of the keys, if there are any."""
        if not self.finds_amax or x.numel() == 0:
            amax.copy_(tensor_amax(x) if self.amax is None else self.amax)
        return amax[..., None], x.new_empty((*amax.shape, 0)) if self.keys is None else self.keys[..., None]

    def _launch(self, x: Tensor, data: Tensor, scales: Tensor, amax: Tensor, keys: Tensor) -> None:
        from . import kernel, training_kernel

        if self.tiled or self.stochastic:
            if self.finds_amax:
                amax.copy_(x.abs().amax(1, keepdim=True))
            row_keys = keys if self.stochastic else None
            training_kernel.encode(x, data, scales, amax, row_keys, self.tile_rows, self.four_over_six)
        else:
            kernel.encode(x, data, scales, amax, find_amax=self.finds_amax, four_over_six=self.four_over_six)

    def _normalize(self, x: Tensor, amax: Tensor, keys: Tensor) -> tuple[Blocks, Tensor]:
        """The blocks of `x`, divided by their steps, and their scales in float32."""
        blocks = Blocks(x, BLOCK, self.tile_rows)
        if self.finds_amax:
            amax.copy_(largest(blocks.amax)[:, None])
        gain = divide(full_range(self.four_over_six), amax).clamp_(max=FLOAT32_MAX).masked_fill_(amax == 0, 1)

        if self.four_over_six:
            ideal = divide(blocks.amax, E2M1.largest) * gain
            four, six = E4M3.round(ideal * 1.5), E4M3.round(ideal)
            error_four, error_six = (self._squared_error(blocks, scale, gain, amax) for scale in (four, six))
            scale = torch.where(error_four < error_six, four, six)
        else:
            scale = E4M3.round(blocks.amax * (gain * (1 / E2M1.largest)))
        blocks.magnitude *= _reciprocal_step(scale, gain)
        if self.stochastic:
            E2M1.round_stochastically(blocks.magnitude, noise(keys, blocks.magnitude.shape))
        blocks.amax = torch.maximum(blocks.amax, amax)  # A row's NaN spoils all of its blocks.
        return blocks, scale

    def _squared_error(self, blocks: Blocks, scale: Tensor, gain: Tensor, amax: Tensor) -> Tensor:
        """Each block's or tile's error under a Four Over Six candidate."""
        rounded = E2M1.round(blocks.magnitude * _reciprocal_step(scale, gain))
        restored = divide(
            rounded.mul_(scale[..., None]).mul_(amax[..., None]), full_range(four_over_six=True)
        )
        return over_tiles(
            _add_in_order, _add_in_order(restored.sub_(blocks.magnitude).square_()), self.tile_rows
        )


def _steps(scale: Tensor, amax: Tensor, four_over_six: bool) -> Tensor:
    return (scale * amax) * (1 / full_range(four_over_six))


def _reciprocal_step(scale: Tensor, gain: Tensor) -> Tensor:
    return divide(1, scale * divide(1, gain)).clamp_(max=FLOAT32_MAX)[..., None]


def _add_in_order(terms: Tensor) -> Tensor:
    """From left to right: `Tensor.sum` has an order of its own, and would decide near-ties differently."""
    first, *rest = terms.unbind(-1)
    return sum(rest, start=first)
