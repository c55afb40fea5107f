"""The random Hadamard transform of TransformerEngine's NVFP4 pretraining recipe."""

from functools import cache

import torch
from torch import Tensor

from .blocks import to_blocks

# "Random" once: TransformerEngine uses these signs for every layer and step.
SIGNS = (1, 1, 1, -1, 1, -1, -1, -1, -1, -1, -1, 1, -1, 1, -1, -1)
ROWS = tuple(
    tuple(sign * (-1) ** (i & j).bit_count() / 4 for j in range(len(SIGNS))) for i, sign in enumerate(SIGNS)
)


def hadamard(x: Tensor) -> Tensor:
    """Rotate each 16 neighbours along the last dimension, which spreads an outlier over all of them.

    The rotation cancels in a matmul whose operands both get it along the summed axis. The result is in
    float32, and padded to a multiple of 16.
    """
    matrix = _matrix if torch.compiler.is_compiling() else _cached_matrix
    return (to_blocks(x, len(SIGNS)) @ matrix(x.device)).flatten(-2)


def _matrix(device: torch.device) -> Tensor:
    return torch.tensor(ROWS, dtype=torch.float32, device=device)


_cached_matrix = cache(_matrix)
