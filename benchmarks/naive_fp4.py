"""The forms that Full-Stack FP4's modules should beat: every operand is rounded to NVFP4, and none is protected.

For linear layers, that is `QuantizedLinear`.
"""

from typing import Any

import torch
from torch import Tensor

from halfbyte.kernels.formats import Quantized, fake_quantize, quantize
from halfbyte.kernels.lab.fullstack.attention import causal_softmax
from halfbyte.kernels.lab.fullstack.muon import COEFFICIENTS


def naive_second_moment(moment: Tensor) -> Quantized:
    return quantize(moment, "nvfp4")


def naive_iteration(x: Tensor) -> Tensor:
    c1, c2, c3 = COEFFICIENTS
    gram = _matmul(x, x.mT)
    return c1 * x + _matmul(c2 * gram + c3 * _matmul(gram, gram), x)


def naive_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    scores = _Matmul.apply(queries, keys.mT)  # type: ignore[no-untyped-call]
    attended: Tensor = _Matmul.apply(causal_softmax(scores, queries.shape[-1]), values)  # type: ignore[no-untyped-call]
    return attended


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`, with both rounded in blocks along the summed axis."""
    return fake_quantize(a, "nvfp4") @ fake_quantize(b.mT, "nvfp4").mT


class _Matmul(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return _matmul(a, b)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        return _matmul(gradient, b.mT), _matmul(a.mT, gradient)
