"""A linear layer that computes `Q(X) Q(W)^T` from high-precision master weights.

Rounding counts as the identity when differentiating. The backward modes differ in their operands:

    backward       dX             dW
    bf16           dY W           dY^T X
    dequantized    dY Q(W)        dY^T Q(X)        with the forward pass's own Q(W) and Q(X)
    quantized      Q(dY) Q(W)     Q(dY)^T Q(X)     quantized afresh along each product's summed axis

Operands are dequantized before each product, so the layer has a format's error but not its speed.
"""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from .formats import quantize
from .formats.base import Scale, as_rows
from .formats.table import FORMATS, look_up

__all__ = ["QuantizedLinear", "Recipe"]

Backward = Literal["quantized", "bf16", "dequantized"]

# Below this many rows, widening the other operand takes longer than the product saves.
WIDEN_FROM_ROWS = 4
# A whole vocabulary at once would leave the cache, and fault in fresh memory at every call.
WIDEN_COLUMNS = 1024


@dataclass(frozen=True)
class Recipe:
    """How a layer is quantized. The names are the simulator's knobs."""

    format: str
    backward: Backward = "bf16"
    activation_scale: Scale = "per_token"
    four_over_six: bool = False

    def __post_init__(self) -> None:
        look_up(self.format, self.activation_scale, self.four_over_six)
        if self.backward not in get_args(Backward):
            modes = ", ".join(get_args(Backward))
            raise ValueError(f"Unknown backward mode {self.backward!r}. Choose from {modes}.")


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
        x, weight = as_rows(input), self.weight.to(input.dtype)
        # The master weights are what gets quantized: a detour through the input's type would round twice.
        rounded = round_activations(x, self.recipe), round_weight(self.weight, self.recipe).to(x.dtype)
        y = rounded_product(x, weight, *rounded, self.recipe).view(*input.shape[:-1], self.out_features)
        return y if self.bias is None else y + self.bias.to(y.dtype)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, recipe={self.recipe}"


def round_weight(weight: Tensor, recipe: Recipe, amax: Tensor | None = None) -> Tensor:
    """`Q(W)`, with one outer scale for the matrix."""
    return _round(weight, recipe.format, "per_tensor", recipe.four_over_six, amax)


def round_activations(x: Tensor, recipe: Recipe, amax: Tensor | None = None) -> Tensor:
    """`Q(X)`, or `X` under a weights-only format."""
    if FORMATS[recipe.format].weights_only:
        return x.detach()
    return _round(x, recipe.format, recipe.activation_scale, recipe.four_over_six, amax)


def rounded_product(
    x: Tensor, weight: Tensor, x_rounded: Tensor, weight_rounded: Tensor, recipe: Recipe
) -> Tensor:
    """`x_rounded @ weight_rounded.T`, whose gradient goes to `x` and `weight` as the recipe says."""
    y: Tensor = _RoundedProduct.apply(x, weight, x_rounded, weight_rounded, recipe)  # type: ignore[no-untyped-call]
    return y


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b`. Most CPUs lack BF16 products, and run them several times faster by way of float32."""
    if not a.is_cpu or a.dtype != torch.bfloat16 or len(a) < WIDEN_FROM_ROWS:
        return a @ b
    wide = a.float()
    parts = [(wide @ part.float()).to(a.dtype) for part in torch.split(b, WIDEN_COLUMNS, dim=1)]
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def _round(
    x: Tensor, format: str, scale: Scale, four_over_six: bool = False, amax: Tensor | None = None
) -> Tensor:
    if FORMATS[format].outer_scale is None:
        return quantize(x, format).dequantize().to(x.dtype)
    return quantize(x, format, scale=scale, four_over_six=four_over_six, amax=amax).dequantize().to(x.dtype)


class _RoundedProduct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, x_rounded: Tensor, weight_rounded: Tensor, recipe: Recipe
    ) -> Tensor:
        ctx.recipe = recipe
        # A weights-only format has no low-precision product, so its `quantized` is `dequantized`.
        ctx.afresh = recipe.backward == "quantized" and not FORMATS[recipe.format].weights_only
        if ctx.afresh or recipe.backward == "bf16":
            ctx.save_for_backward(x, weight)
        else:
            ctx.save_for_backward(x_rounded, weight_rounded)
        return matmul(x_rounded, weight_rounded.T)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        recipe: Recipe = ctx.recipe
        dy = dy.to(x.dtype)  # Under autocast, the product may have had another type.

        def product(gradient: Tensor, operand: Tensor, gradient_scale: Scale) -> Tensor:
            if ctx.afresh:
                # As in TransformerEngine, Four Over Six never applies to gradients.
                gradient = _round(gradient, recipe.format, gradient_scale)
                operand = _round(operand.T, recipe.format, "per_tensor", recipe.four_over_six).T
            return matmul(gradient, operand)

        dx = product(dy, weight, recipe.activation_scale) if ctx.needs_input_grad[0] else None
        # This product sums over tokens, so a per-token scale could not be taken out of the sum.
        dw = product(dy.T, x, "per_tensor") if ctx.needs_input_grad[1] else None
        return dx, dw, None, None, None
