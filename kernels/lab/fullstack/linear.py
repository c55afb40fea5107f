"""LoRA-SVD: `Y = X L^T + Q(X) Q(W - L)^T`, where `L` is the best low-rank part of `W` and stays in BF16."""

import torch
from torch import Tensor

from ...formats.base import as_rows
from ...formats.table import SIXTEEN_BITS
from ...linear import QuantizedLinear, Recipe, rounded_matmul
from ...recipe import round_activations, round_weight

RANK = 8


class LoraSvdLinear(QuantizedLinear):
    """`L` is a projection of the one master weight, so the parameters and their updates are a plain layer's."""

    def forward(self, input: Tensor) -> Tensor:
        if self.recipe.format in SIXTEEN_BITS:
            return super().forward(input)
        x, low = as_rows(input), low_rank_part(self.weight)
        y = _matmul(x, low, Recipe("bf16")) + _matmul(x, self.weight - low, self.recipe)
        y = y.view(*input.shape[:-1], self.out_features)
        return y if self.bias is None else y + self.bias.to(y.dtype)


def low_rank_part(weight: Tensor) -> Tensor:
    """The truncated SVD. Its subspace counts as a constant when differentiating."""
    with torch.no_grad():
        basis: Tensor = torch.linalg.eigh(weight.T @ weight).eigenvectors[:, -RANK:]  # Faster than an SVD.
    return weight @ basis @ basis.T


def _matmul(x: Tensor, weight: Tensor, recipe: Recipe) -> Tensor:
    rounded = round_activations(x, recipe), round_weight(weight, recipe).to(x.dtype)
    return rounded_matmul(x, weight.to(x.dtype), *rounded, recipe)
