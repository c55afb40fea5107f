"""What one side of an RL system rounds, and how."""

from dataclasses import dataclass, replace
from typing import Literal

import torch
from torch import Tensor

from ..linear import Recipe
from .anatomy import Role

Side = Literal["sampler", "trainer"]


@dataclass(frozen=True)
class Noise:
    """`x * (1 + sigma * n)` for standard normal n: an error of known size, in place of a format."""

    sigma: float = 0.1

    @property
    def effect_on_weights(self) -> object:
        return self

    def add_to(self, x: Tensor, seed: int) -> Tensor:
        generator = torch.Generator(x.device).manual_seed(seed)
        factor = torch.empty(x.shape, device=x.device).normal_(1.0, self.sigma, generator=generator)
        return factor.mul_(x).to(x.dtype)


Rounding = Recipe | Noise


@dataclass(frozen=True)
class Precision:
    """The default is BF16 throughout."""

    weights: Rounding | None = None
    activations: Rounding | None = None
    all_linear: bool = False
    layers: frozenset[int] | None = None  # The only ones that are rounded.
    bf16_shared_experts: bool = False
    kv_fp8: bool = False
    fp16: bool = False  # In place of BF16, everywhere.
    straight_through: bool = False  # Differentiate the forward pass that ran, whatever the recipe's mode.

    def covers(self, role: Role) -> bool:
        return (role.is_expert or self.all_linear) and not (role.is_shared and self.bf16_shared_experts)

    def in_layer(self, index: int) -> "Precision":
        is_rounded = self.layers is None or index in self.layers
        return self if is_rounded else replace(self, weights=None, activations=None)

    def up_to(self, index: int) -> "Precision":
        """The plainest precision that does the same in this layer and all before it."""
        if self.layers is None:
            return self
        is_rounded = [layer in self.layers for layer in range(index + 1)]
        return self if any(is_rounded) != all(is_rounded) else replace(self.in_layer(index), layers=None)

    @property
    def effect_on_weights(self) -> object:
        return self.weights and self.weights.effect_on_weights


BF16 = Precision()


@dataclass(frozen=True)
class Pass:
    """One side's way through the model."""

    side: Side
    precision: Precision = BF16
    replays: "Pass | None" = None  # Whose choices of experts it takes.
    exact: bool = False  # See `Matmuls`.


def activation_amax(x: Tensor, calls: Tensor) -> Tensor:
    """For each row, the largest magnitude among the rows of the same forward call."""
    row_amax = x.detach().abs().amax(1).float()
    return row_amax.new_zeros(int(calls.max()) + 1).scatter_reduce_(0, calls, row_amax, "amax")[calls]
