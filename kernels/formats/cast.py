"""BF16 and FP16: plain casts with ties to even. They have no scales, and need no kernel."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .base import Backend, Codec, Quantized


@dataclass(frozen=True, eq=False)
class Unscaled(Quantized):
    def dequantize(self) -> Tensor:
        return Cast(self.data.dtype).dequantize(self)


@dataclass(frozen=True)
class Cast(Codec):
    dtype: torch.dtype

    block = 1
    bits = 16

    def empty(self, x: Tensor, backend: Backend) -> Unscaled:
        no_scales = x.new_empty((*x.shape[:-1], 0), dtype=torch.uint8)
        return Unscaled(x.new_empty(x.shape, dtype=self.dtype), no_scales, x.shape, backend)

    def encode(self, x: Tensor, stored: list[Tensor], backend: Backend) -> None:
        stored[0].copy_(x)

    def decode(self, stored: list[Tensor], out: Tensor, backend: Backend) -> None:
        out.copy_(stored[0])

    def round(self, x: Tensor, out: Tensor) -> None:
        out.copy_(x.to(self.dtype))
