"""A linear layer that computes `Q(X) Q(W)^T` from high-precision master weights.

Rounding counts as the identity when differentiating. The backward modes differ in their operands:

    backward       dX             dW
    bf16           dY W           dY^T X
    dequantized    dY Q(W)        dY^T Q(X)        with the forward pass's own Q(W) and Q(X)
    quantized      Q(dY) Q(W)     Q(dY)^T Q(X)     quantized afresh along each matmul's summed axis

For NVFP4, `quantized` is the pretraining recipe: see `Recipe.pretraining`.

Operands are dequantized before each matmul, so the layer has a format's error but not its speed.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from .formats.base import as_rows
from .recipe import Recipe, input_gradient_operands, round_activations, round_weight, weight_gradient_operands

__all__ = ["QuantizedLinear", "Recipe", "matmul", "rounded_matmul"]

# Below this many rows, widening the other operand takes longer than the matmul saves.
WIDEN_FROM_ROWS = 4
# A whole vocabulary at once would leave the cache, and fault in fresh memory at every call.
WIDEN_COLUMNS = 1024


class QuantizedLinear(nn.Linear):
    """`nn.Linear` under a recipe, with the same parameters and state dict."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        recipe: Recipe,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.recipe = recipe

    def forward(self, input: Tensor) -> Tensor:
        y = self._multiply(as_rows(input), self.weight, self.recipe).view(
            *input.shape[:-1], self.out_features
        )
        return y if self.bias is None else y + self.bias.to(y.dtype)

    def _multiply(self, x: Tensor, weight: Tensor, recipe: Recipe) -> Tensor:
        # The master weights are what gets quantized: a detour through the input's type would round twice.
        rounded = round_activations(x, recipe), round_weight(weight, recipe).to(x.dtype)
        return rounded_matmul(x, weight.to(x.dtype), *rounded, recipe)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, recipe={self.recipe}"


def rounded_matmul(
    x: Tensor, weight: Tensor, x_rounded: Tensor, weight_rounded: Tensor, recipe: Recipe
) -> Tensor:
    """`x_rounded @ weight_rounded.T`, whose gradient goes to `x` and `weight` as the recipe says."""
    y: Tensor = _RoundedMatmul.apply(x, weight, x_rounded, weight_rounded, recipe)  # type: ignore[no-untyped-call]
    return y


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`. A CPU that lacks a type's matmuls runs them several times faster by way of float32."""
    if not a.is_cpu or a.dtype not in EMULATED_ON_CPU or len(a) < WIDEN_FROM_ROWS:
        return a @ b
    return (_widened_operator if torch.compiler.is_compiling() else _widened)(a, b)


def _widened(a: Tensor, b: Tensor) -> Tensor:
    wide = a.float()
    parts = [(wide @ part.float()).to(a.dtype) for part in torch.split(b, WIDEN_COLUMNS, dim=1)]
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


# Traced, the loop would be unrolled, and an operand's cast to 16 bits dropped.
_widened_operator = torch.library.custom_op("halfbyte::widened_matmul", _widened, mutates_args=[])
_widened_operator.register_fake(lambda a, b: a.new_empty((*a.shape[:-1], b.shape[1])))


def _emulated_on_cpu() -> tuple[torch.dtype, ...]:
    # PyTorch has only private names for these.
    checks = (
        getattr(torch.cpu, name, None) for name in ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    )
    has_bf16 = any(check() for check in checks if check)
    return (torch.float16,) if has_bf16 else (torch.float16, torch.bfloat16)


EMULATED_ON_CPU = _emulated_on_cpu()


class _RoundedMatmul(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, x_rounded: Tensor, weight_rounded: Tensor, recipe: Recipe
    ) -> Tensor:
        ctx.recipe = recipe
        if recipe.quantizes_gradients or recipe.backward == "bf16":
            ctx.save_for_backward(x, weight)
        else:
            ctx.save_for_backward(x_rounded, weight_rounded)
        return matmul(x_rounded, weight_rounded.T)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        recipe: Recipe = ctx.recipe
        dy = dy.to(x.dtype)  # Under autocast, the matmul may have had another type.

        dx = dw = None
        if ctx.needs_input_grad[0]:
            dx = matmul(
                *(input_gradient_operands(dy, weight, recipe) if recipe.quantizes_gradients else (dy, weight))
            )
        if ctx.needs_input_grad[1]:
            dw = matmul(
                *(weight_gradient_operands(dy, x, recipe) if recipe.quantizes_gradients else (dy.T, x))
            )
        return dx, dw, None, None, None
