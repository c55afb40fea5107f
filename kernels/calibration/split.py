"""MXFP4's error in three parts, on the experts' weights and on the inputs that they meet."""

from collections import defaultdict

import torch
from torch import Tensor

from ..formats.error_split import ErrorSplit, split_mxfp4_error
from .harness import Harness
from .precision import Pass
from .rollouts import Rollouts
from .weights import Matrix

SEQUENCES = 4
TOKENS_PER_SEQUENCE = 32
# Blocks run along rows, so a sample of rows loses nothing but a little precision.
ROWS_PER_MATRIX = 32
SPLIT_TERMS = [
    f"mxfp4.split.{operand}.{part}"
    for operand in ("weights", "activations")
    for part in (*ErrorSplit._fields, "total")
]


@torch.no_grad()
def measure_split(harness: Harness, rollouts: Rollouts) -> dict[str, float]:
    """Each row's squared error over its squared norm, averaged, so that a few huge tokens don't decide it."""
    sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros(()))
    rows: dict[str, int] = defaultdict(int)

    def look(matrix: Matrix, x: Tensor) -> None:
        weight = matrix.weight[:: max(len(matrix.weight) // ROWS_PER_MATRIX, 1)]
        for operand, values in {"weights": weight, "activations": x}.items():
            norms = values.float().square().sum(1)
            split = split_mxfp4_error(values[norms > 0])
            parts = split._asdict() | {"total": split.scale_bias + split.deadzone + split.grid_noise}
            rows[operand] += len(split.deadzone)
            for part, error in parts.items():
                sums[f"{operand}.{part}"] += (error.square().sum(1) / norms[norms > 0]).sum().cpu()

    harness.walk([rollouts.crop(slice(SEQUENCES), TOKENS_PER_SEQUENCE)], Pass("trainer"), look)
    return {f"mxfp4.split.{name}": float(total) / rows[name.split(".")[0]] for name, total in sums.items()}
