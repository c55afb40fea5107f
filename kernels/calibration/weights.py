"""One layer's weights while the layer is being visited, with at most one rounded copy of them."""

import zlib
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from ..formats import Quantized, quantize
from ..formats.blocks import tensor_amax
from ..recipe import Recipe, round_weight
from .anatomy import Layer, Role
from .precision import Noise, Rounding

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Matrix:
    """A view of a parameter as one matmul's weight, (outputs, inputs), or as a stack of such."""

    weight: Tensor
    role: Role
    name: str  # The same wherever the layer is loaded.

    @property
    def seed(self) -> int:
        return zlib.crc32(self.name.encode())


class LayerWeights:
    def __init__(self, layer: Layer, index: int) -> None:
        self.index = index
        self._parameters = dict(layer.module.named_parameters())
        self._roles = sorted(layer.roles, key=lambda role: self._parameters[role.name].data_ptr())
        self._starts = [self._parameters[role.name].data_ptr() for role in self._roles]
        self._effect: object = None
        self._kept: dict[tuple[str, str], Any] = {}

    def find(self, weight: Tensor) -> Matrix | None:
        """Models slice and transpose their parameters in many ways, so an operand is known by its address."""
        position = bisect_right(self._starts, weight.data_ptr()) - 1
        if position < 0:
            return None
        role, offset = self._roles[position], weight.data_ptr() - self._starts[position]
        parameter = self._parameters[role.name]
        if offset >= parameter.nbytes:
            return None
        return Matrix(weight, role, f"{self.index}.{role.name}+{offset // parameter.itemsize}")

    def rounded(self, matrix: Matrix, rounding: Rounding) -> Tensor:
        def round_it() -> Tensor:
            if isinstance(rounding, Noise):
                return rounding.add_to(matrix.weight, matrix.seed)
            return round_weight(matrix.weight, rounding, self._shared_amax(matrix))

        return self._keep("rounded", matrix, rounding, round_it)

    def packed(self, matrix: Matrix, recipe: Recipe) -> Quantized:
        """In NVFP4, with one outer scale for each matrix of a stack."""

        def pack_it() -> Quantized:
            amax = self._shared_amax(matrix)
            if matrix.weight.ndim == 3:
                amax = torch.stack([tensor_amax(expert) for expert in matrix.weight])[:, None]
            return quantize(matrix.weight, "nvfp4_w4a16", four_over_six=recipe.four_over_six, amax=amax)

        return self._keep("packed", matrix, recipe, pack_it)

    def close(self) -> None:
        """Let the memory go before the next layer comes, whoever still refers to this one."""
        self._parameters.clear()
        self._kept.clear()

    def _shared_amax(self, matrix: Matrix) -> Tensor | None:
        if matrix.role.partner is None:
            return None
        return torch.maximum(tensor_amax(matrix.weight), tensor_amax(self._parameters[matrix.role.partner]))

    def _keep(self, kind: str, matrix: Matrix, rounding: Rounding, make: Callable[[], T]) -> T:
        """Rounding a layer takes as long as running it, so passes that round alike come in a row and share."""
        if (effect := rounding.effect_on_weights) != self._effect:
            self._effect, self._kept = effect, {}
        if (kind, matrix.name) not in self._kept:
            self._kept[kind, matrix.name] = make()
        kept: T = self._kept[kind, matrix.name]
        return kept
