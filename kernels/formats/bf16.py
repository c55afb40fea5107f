"""BF16: a plain cast with ties to even. It has no scales, and needs no kernel."""

import torch
from torch import Tensor

from .base import Options, Quantized


class BF16(Quantized):
    def dequantize(self) -> Tensor:
        return self.data.float()


def quantize(x: Tensor, options: Options) -> BF16:
    no_scales = x.new_empty((*x.shape[:-1], 0), dtype=torch.uint8)
    return BF16(x.to(torch.bfloat16, copy=True), no_scales, x.shape, options.backend)
