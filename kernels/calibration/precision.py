"""What one side of an RL system rounds, and how."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from ..formats.blocks import tensor_amax
from ..formats.table import FORMATS
from ..linear import Recipe, round_activations, round_weight
from .anatomy import Matrix

Side = Literal["sampler", "trainer"]


@dataclass(frozen=True)
class Noise:
    """`x * (1 + sigma * n)` for standard normal n: an error of known size, in place of a format."""

    sigma: float = 0.1

    def add_to(self, x: Tensor, generator: torch.Generator) -> Tensor:
        factor = torch.empty(x.shape, device=x.device).normal_(1.0, self.sigma, generator=generator)
        return factor.mul_(x).to(x.dtype)


Rounding = Recipe | Noise


@dataclass(frozen=True)
class Precision:
    """The default is BF16 throughout."""

    weights: Rounding | None = None
    activations: Rounding | None = None
    all_linear: bool = False
    bf16_last_fraction: float = 0.0

    def covers(self, matrix: Matrix, layers: int) -> bool:
        quantized_layers = layers - round(self.bf16_last_fraction * layers)
        return (matrix.is_expert or self.all_linear) and matrix.layer < quantized_layers


def effect_on_weights(rounding: Rounding) -> object:
    """Equal for roundings that give the same weights, such as `nvfp4` and `nvfp4_w4a16`."""
    if isinstance(rounding, Noise):
        return rounding
    return FORMATS[rounding.format].quantize, rounding.four_over_six


def rounded_weight(matrix: Matrix, rounding: Rounding, seed: int) -> Tensor:
    if isinstance(rounding, Noise):
        return rounding.add_to(matrix.weight, torch.Generator(matrix.weight.device).manual_seed(seed))
    amax = torch.stack([tensor_amax(weight) for weight in (matrix.weight, *matrix.fused_with)]).max()
    return round_weight(matrix.weight, rounding, amax)


def rounded_activations(
    x: Tensor, rounding: Rounding, calls: Tensor | None, generator: torch.Generator
) -> Tensor:
    """`calls` numbers the forward call that each row would belong to, and so its per-tensor scale."""
    if isinstance(rounding, Noise):
        return rounding.add_to(x, generator)
    if rounding.activation_scale == "per_token" or calls is None:
        return round_activations(x, rounding)
    row_amax = x.detach().abs().amax(1).float()
    call_amax = row_amax.new_zeros(int(calls.max()) + 1).scatter_reduce_(0, calls, row_amax, "amax")
    return round_activations(x, rounding, call_amax[calls])
