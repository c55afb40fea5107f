"""Muon whose Newton-Schulz iteration takes every matmul in NVFP4."""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.optim import Optimizer

from ...formats import fake_quantize

COEFFICIENTS = 3.4445, -4.775, 2.0315  # PyTorch's. We don't have the paper's.
ITERATIONS = 5
ROUNDING_ERROR = 0.1  # NVFP4's, relative to the values.
ADAM_RMS = 0.2  # Of a typical Adam update, which Muon's are scaled to match.

Iteration = Callable[[Tensor], Tensor]


def coefficients(rows: int, columns: int) -> list[float]:
    """PyTorch's polynomial, stretched by the spectral norm of rounding noise in a matrix of this shape.

    Unstretched, it takes singular values up to 1.2 and diverges from 1.26, which leaves no room for noise.
    """
    stretch = 1 + ROUNDING_ERROR * (1 + math.sqrt(rows / columns))
    return [each / stretch**power for each, power in zip(COEFFICIENTS, (1, 3, 5), strict=True)]


def clipped_iteration(x: Tensor) -> Tensor:
    """`c1 X + (c2 P + c3 P^2) X` for `P = X X^T`, with the diagonals clipped out of the 4-bit operands.

    As `X` nears an orthogonal matrix, a diagonal entry dwarfs the others of its block, and most of the matmul
    cancels against `c1 X`. A diagonal only scales rows, so it needs no matmul.
    """
    c1, c2, c3 = coefficients(*x.shape[-2:])
    diagonal, rest = x.square().sum(-1, keepdim=True), _without_diagonal(_gram(x))
    scales = c1 + c2 * diagonal + c3 * (diagonal.square() + rest.square().sum(-1, keepdim=True))
    mixing = c2 * rest + c3 * ((diagonal + diagonal.mT) * rest + _without_diagonal(_gram(rest)))
    return scales * x + fake_quantize(mixing, "nvfp4") @ fake_quantize(x.mT, "nvfp4").mT


def orthogonalize(matrices: Tensor, iterate: Iteration = clipped_iteration) -> Tensor:
    """Move each matrix's singular values to about 1."""
    if matrices.shape[-2] > matrices.shape[-1]:
        return orthogonalize(matrices.mT, iterate).mT
    x = F.normalize(matrices, dim=(-2, -1), eps=1e-7)  # type: ignore[arg-type]
    for _ in range(ITERATIONS):
        x = iterate(x)
    return x


class Fp4Muon(Optimizer):
    """As `torch.optim.Muon` with Nesterov momentum, no weight decay, and its rate on Adam's scale."""

    def __init__(
        self, matrices: Iterable[Tensor], rate: float, momentum: float, iterate: Iteration = clipped_iteration
    ) -> None:
        by_shape: dict[torch.Size, list[Tensor]] = {}  # Those of one shape are quantized in one call.
        for matrix in matrices:
            by_shape.setdefault(matrix.shape, []).append(matrix)
        super().__init__([{"params": each} for each in by_shape.values()], {"lr": rate})
        self.momentum, self.iterate = momentum, iterate

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if matrices := [each for each in group["params"] if each.grad is not None]:
                ahead = torch.stack([self._look_ahead(each, each.grad) for each in matrices])
                rate = group["lr"] * ADAM_RMS * math.sqrt(max(ahead.shape[1:]))
                for matrix, update in zip(matrices, orthogonalize(ahead, self.iterate), strict=True):
                    matrix.sub_(update, alpha=rate)

    def _look_ahead(self, matrix: Tensor, gradient: Tensor) -> Tensor:
        average = self.state[matrix].setdefault("average", torch.zeros_like(gradient))
        return gradient.lerp(average.lerp_(gradient, 1 - self.momentum), self.momentum)


def _gram(x: Tensor) -> Tensor:
    rounded = fake_quantize(x, "nvfp4")
    return rounded @ rounded.mT


def _without_diagonal(square: Tensor) -> Tensor:
    square.diagonal(dim1=-2, dim2=-1).zero_()
    return square
