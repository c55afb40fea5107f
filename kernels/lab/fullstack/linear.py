"""LoRA-SVD: `Y = X L^T + Q(X) Q(W - L)^T`, where `L` is the best low-rank part of `W` and stays in BF16."""

import torch
from torch import Tensor

from ...formats.table import SIXTEEN_BITS
from ...linear import QuantizedLinear, Recipe

RANK = 8


class LoraSvdLinear(QuantizedLinear):
    """`L` is a projection of the one master weight, so the parameters and their updates are a plain layer's."""

    def _multiply(self, x: Tensor, weight: Tensor, recipe: Recipe) -> Tensor:
        if recipe.format in SIXTEEN_BITS:
            return super()._multiply(x, weight, recipe)
        low = low_rank_part(weight)
        return super()._multiply(x, low, Recipe("bf16")) + super()._multiply(x, weight - low, recipe)


def low_rank_part(weight: Tensor) -> Tensor:
    """The truncated SVD. Its subspace counts as a constant when differentiating."""
    with torch.no_grad():
        basis: Tensor = torch.linalg.eigh(weight.T @ weight).eigenvectors[:, -RANK:]  # Faster than an SVD.
    return weight @ basis @ basis.T
