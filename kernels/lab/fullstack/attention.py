"""Causal attention with Q, K, V and the scores' gradient in NVFP4, and the probabilities and `dO` in BF16."""

import math
from functools import partial

import torch
from torch import Tensor

from ...formats import fake_quantize


def mixed_attention(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """Each tensor is rounded once, and the backward pass reuses it. No scale spans two tokens."""
    queries, keys, values = (fake_quantize(each, "nvfp4") for each in (queries, keys, values))
    scores = _with_rounded_gradient(queries @ keys.mT, "nvfp4")
    probabilities = fake_quantize(causal_softmax(scores, queries.shape[-1]), "bf16")
    return _with_rounded_gradient(probabilities @ values, "bf16")


def causal_softmax(scores: Tensor, head_width: int) -> Tensor:
    later = torch.ones(scores.shape[-2:], dtype=torch.bool, device=scores.device).triu(1)
    return (scores / math.sqrt(head_width)).masked_fill(later, -math.inf).softmax(-1)


def _with_rounded_gradient(x: Tensor, format: str) -> Tensor:
    if x.requires_grad:
        x.register_hook(partial(fake_quantize, format=format))  # type: ignore[no-untyped-call]
    return x
