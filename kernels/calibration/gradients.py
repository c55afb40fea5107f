"""The profile's gradient terms: how far each backward mode is from two reference gradients."""

import math
import random
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from ..formats.table import FORMATS
from ..linear import Backward, Recipe
from .anatomy import Matrix
from .harness import UNQUANTIZED, Harness
from .rollouts import MIN_SEQUENCES, Rollouts

TOKENS_PER_SEQUENCE = 32
PROBED_MATRICES = 96
VALUES_PER_MATRIX = 2**17


def plan_backwards(formats: Sequence[str]) -> list[Recipe]:
    """Each format's straight-through gradient comes first, since its other modes are compared with it."""
    modes: tuple[Backward, ...] = ("dequantized", "bf16", "quantized")
    return [
        Recipe(name, mode)
        for name in reversed(formats)  # The harness still holds the last format's weights.
        for mode in modes
        if not (mode == "quantized" and FORMATS[name].weights_only)
    ]


def measure_gradients(
    harness: Harness, rollouts: Rollouts, plan: Sequence[Recipe], begin: Callable[[str], None]
) -> dict[str, float]:
    rollouts = rollouts.crop(MIN_SEQUENCES, TOKENS_PER_SEQUENCE)
    begin("Measuring the unquantized gradient")
    unquantized = sequence_gradients(harness, rollouts, UNQUANTIZED)
    terms: dict[str, float] = {}
    for recipe in plan:
        begin(f"Measuring {recipe.format}.backward_{recipe.backward}")
        gradient = sequence_gradients(harness, rollouts, recipe)
        if recipe.backward == "dequantized":
            straight_through = gradient
        bias, variance = bias_and_variance(gradient, unquantized)
        error = _squared_norm(gradient - straight_through) / _squared_norm(straight_through)
        modes = [recipe.backward]
        if recipe.backward == "dequantized" and FORMATS[recipe.format].weights_only:
            modes.append("quantized")
        for mode in modes:
            prefix = f"{recipe.format}.backward_{mode}"
            terms |= {f"{prefix}.error": error, f"{prefix}.bias": bias, f"{prefix}.variance": variance}
    return terms


def sequence_gradients(harness: Harness, rollouts: Rollouts, recipe: Recipe) -> Tensor:
    """Each sequence's gradient, as a row, for a fixed sample of the experts' weights."""
    experts = [matrix for matrix in harness.anatomy.matrices if matrix.is_expert]
    probed = random.Random(0).sample(experts, min(PROBED_MATRICES, len(experts)))
    stride = math.ceil(max(matrix.weight.numel() for matrix in probed) / VALUES_PER_MATRIX)
    sizes = [matrix.weight[::stride].numel() for matrix in probed]
    gradients = torch.zeros(len(rollouts.ids), sum(sizes), device=rollouts.ids.device)

    def keep_rows(out: Tensor, leaf: Tensor) -> None:
        assert leaf.grad is not None
        out.copy_(leaf.grad[::stride].flatten())
        leaf.grad = None

    probes: dict[Matrix, list[Tensor]] = {}
    for matrix, columns in zip(probed, torch.split(gradients, sizes, dim=1), strict=True):
        probes[matrix] = [matrix.weight.detach().requires_grad_() for _ in columns]
        for leaf, out in zip(probes[matrix], columns, strict=True):
            leaf.register_post_accumulate_grad_hook(partial(keep_rows, out))  # type: ignore[no-untyped-call]
    harness.backward(rollouts, recipe, probes)
    return gradients


def bias_and_variance(gradients: Tensor, references: Tensor) -> tuple[float, float]:
    """Split the squared error into what sequences share and what averages out, over the squared reference.

    For independent sequences, the mean product of two different rows' errors is an unbiased estimate of
    the squared mean error. The square of the rows' mean is not: it keeps a share of the variance.
    """
    errors, sequences = gradients - references, len(gradients)
    total = _squared_norm(errors)
    shared = max((_squared_norm(errors.sum(0)) - total) / (sequences - 1), 0.0)
    norm = _squared_norm(references)
    return shared / norm, max(total - shared, 0.0) / norm


def _squared_norm(x: Tensor) -> float:
    return float(x.square().sum())
