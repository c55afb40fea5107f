"""AdamW whose second moment lies in NVFP4 between steps."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from ...formats import Quantized, quantize
from ...formats.hadamard import SIGNS, hadamard

BETAS = 0.9, 0.999
EPSILON = 1e-8
FLOOR = 0.1  # Of the row's mean: about the rounding error, which could take a small root to zero or below.


class SecondMoment(NamedTuple):
    """Square roots halve the range, the mean frees the sign bit, and the rotation spreads outliers."""

    means: Tensor  # Of each row's square roots, in float32.
    rest: Quantized
    width: int

    @classmethod
    def quantize(cls, moment: Tensor) -> "SecondMoment":
        roots = moment.sqrt()
        means = roots.mean(-1, keepdim=True)
        return cls(means, quantize(hadamard(roots - means), "nvfp4"), moment.shape[-1])

    def dequantize(self) -> Tensor:
        inverse = hadamard(torch.eye(len(SIGNS), device=self.means.device)).T
        rest = (torch.unflatten(self.rest.dequantize(), -1, (-1, len(SIGNS))) @ inverse).flatten(-2)
        return torch.maximum(self.means + rest[..., : self.width], FLOOR * self.means).square()


class Fp4AdamW(Optimizer):
    def __init__(
        self,
        parameters: Iterable[Tensor],
        rate: float,
        weight_decay: float = 0.0,
        store: Callable[[Tensor], SecondMoment | Quantized] = SecondMoment.quantize,
    ) -> None:
        super().__init__(parameters, {"lr": rate, "weight_decay": weight_decay})
        self.store = store

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    parameter.mul_(1 - group["lr"] * group["weight_decay"])
                    parameter.sub_(self._direction(parameter, parameter.grad), alpha=group["lr"])

    def _direction(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        state = self.state[parameter]
        if not state:
            state.update(
                step=0, first=torch.zeros_like(gradient), second=self.store(torch.zeros_like(gradient))
            )
        state["step"] += 1
        first: Tensor = state["first"].lerp_(gradient, 1 - BETAS[0])
        second: Tensor = state["second"].dequantize().lerp_(gradient.square(), 1 - BETAS[1])
        state["second"] = self.store(second)
        first_share, second_share = (1 - beta ** state["step"] for beta in BETAS)
        direction: Tensor = first / first_share / (second.sqrt() / math.sqrt(second_share) + EPSILON)
        return direction
