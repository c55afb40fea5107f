"""BF16 and FP16: plain casts with ties to even. They have no scales, and need no kernel."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .base import Backend, Codec, Quantized


class Unscaled(Quantized):
    def dequantize(self) -> Tensor:
        return self.data.float()


@dataclass(frozen=True)
class Cast(Codec):
    dtype: torch.dtype

    block = 1
    bits = 16

    def quantize(self, x: Tensor, backend: Backend) -> Unscaled:
        no_scales = x.new_empty((*x.shape[:-1], 0), dtype=torch.uint8)
        return Unscaled(x.to(self.dtype, copy=True), no_scales, x.shape, backend)

    def round(self, x: Tensor, out: Tensor) -> None:
        out.copy_(x.to(self.dtype))
