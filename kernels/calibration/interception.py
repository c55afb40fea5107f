"""Catching the torch calls that a recipe changes, so that a model's own code can run as it is."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from ..formats.kv_cache import round_kv
from .matmuls import Matmuls
from .routing import Routing

MATMULS = (torch.matmul, torch.mm, torch.bmm, Tensor.matmul, Tensor.mm, Tensor.bmm, Tensor.__matmul__)


class Interceptor(TorchFunctionMode):
    """Sends matmuls to `matmuls`, and choices of experts to `routing`.

    With `fuses_attention`, eager attention keeps its scores in float32, as fused kernels do. That is the
    sampler's numeric path in a model that has no SDPA.
    """

    def __init__(self, matmuls: Matmuls, routing: Routing, fuses_attention: bool = False) -> None:
        super().__init__()
        self.matmuls, self.routing, self.fuses_attention = matmuls, routing, fuses_attention
        self._handlers: dict[object, Callable[..., Any]] = {
            **dict.fromkeys(MATMULS, self._matmul),
            **dict.fromkeys((torch.topk, Tensor.topk), routing.topk),
            **dict.fromkeys((torch.baddbmm, Tensor.baddbmm, torch.addmm), self._add_matmul),
            functional.linear: self._linear,
            functional.scaled_dot_product_attention: self._attend,
        }

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        handler = self._handlers.get(func, func)
        if not self.matmuls.precision.fp16:
            return handler(*args, **kwargs)
        # Parameters become FP16 as they are used. An embedding's rows are looked up first.
        if func is not functional.embedding and func.__name__ != "__get__":
            args, kwargs = tree_map_only(Tensor, _to_fp16, (args, kwargs))
        result = handler(*args, **kwargs)
        if func is functional.embedding:
            return _to_fp16(result)
        return torch.float16 if result is torch.bfloat16 else result

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        y = self.matmuls.linear(input.to(weight.dtype), weight)
        return y if bias is None else y + bias

    def _matmul(self, input: Tensor, other: Tensor) -> Tensor:
        if other.ndim == 2:
            return self._linear(input, other.T)
        if other.ndim == input.ndim == 3 and len(other) == len(input) and self.matmuls.find(other):
            return torch.stack([self._linear(x, weight.T) for x, weight in zip(input, other, strict=True)])
        if input.dtype == torch.float16 and not self.fuses_attention:
            return _fp16_matmul(input, other)
        is_outer_product = input.shape[-1] == 1  # As for rotary angles.
        if is_outer_product or not self.fuses_attention:
            return (_widen(input) @ _widen(other)).to(input.dtype)
        # What is left is attention: queries by keys, or probabilities by values.
        if self.matmuls.precision.kv_fp8:
            other = round_kv(other)
        return input.float() @ other.float()

    def _add_matmul(
        self, input: Tensor, *operands: Tensor, beta: float = 1, alpha: float = 1, **named: Tensor
    ) -> Tensor:
        y = self._matmul(*operands, *(named[name] for name in sorted(named))) * alpha
        return y + (input * beta).to(y.dtype) if beta else y

    def _attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        attn_mask: Tensor | None = None,
        *options: Any,
        **named: Any,
    ) -> Tensor:
        if self.matmuls.precision.kv_fp8:
            key, value = round_kv(key), round_kv(value)
        mask = None if attn_mask is None else _widen(attn_mask)
        y = functional.scaled_dot_product_attention(
            _widen(query), _widen(key), _widen(value), mask, *options, **named
        )
        return y.to(query.dtype)


def _widen(x: Tensor) -> Tensor:
    """Most CPUs lack 16-bit matmuls, and are many times faster in float32, in which a GPU sums too."""
    return x.float() if x.is_cpu and x.dtype in (torch.bfloat16, torch.float16) else x


def _fp16_matmul(a: Tensor, b: Tensor) -> Tensor:
    """Eager attention scales its scores after the matmul, which can overflow where an FP16 trainer, scaling
    first, would not. Such scores get FP16's precision and float32's range.
    """
    scores = a.float() @ b.float()
    if (narrow := scores.half()).isfinite().all():
        return narrow
    mantissa, exponent = torch.frexp(scores)
    return torch.ldexp(mantissa.half().float(), exponent)


def _to_fp16(x: Tensor) -> Tensor:
    return x.half() if x.dtype == torch.bfloat16 else x
