"""The matmuls of one pass through one layer, with their operands rounded as the pass says."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from ..formats import Quantized, quantize
from ..formats.base import as_rows
from ..linear import Recipe, matmul, rounded_matmul
from ..products import grouped_packed_matmul, packed_matmul
from ..recipe import round_activations
from .precision import BF16, Noise, Precision, activation_amax
from .weights import LayerWeights, Matrix

UNQUANTIZED = Recipe("bf16")


class Probe(Protocol):
    def __call__(self, matrix: Matrix, x: Tensor) -> list[Tensor] | None:
        """Sees each matmul. May answer with a leaf for each sequence, to stand in for the weight."""


@dataclass(frozen=True)
class Dispatch:
    """A mixture's rows, sorted by expert."""

    tokens: Tensor  # Each row's index in the flattened batch.
    counts: list[int]  # By expert.

    def split(self, rows: Tensor) -> list[Tensor]:
        """The rows of each expert that has any."""
        return list(torch.split(rows, [count for count in self.counts if count]))

    @property
    def experts(self) -> list[int]:
        return [expert for expert, count in enumerate(self.counts) if count]


@dataclass
class Matmuls:
    """Without `weights`, no matrix is known, and so nothing is rounded."""

    weights: LayerWeights | None = None
    precision: Precision = BF16
    calls: Tensor | None = None  # For each token, the forward call whose per-tensor scale it shares.
    probe: Probe | None = None
    packs: bool = False  # Whether NVFP4 matmuls run on packed operands.
    exact: bool = False  # Sum in float64, so that a row's result can't depend on the other rows.
    seed: int = 0

    def __post_init__(self) -> None:
        self._last_input: tuple[Tensor, Tensor] | None = None

    def find(self, weight: Tensor) -> Matrix | None:
        return self.weights.find(weight) if self.weights else None

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        """`x @ weight.T`."""
        rows, matrix = as_rows(x), self.find(weight)
        if matrix is None or not self.precision.covers(matrix.role) or len(rows) == 0:
            y = self._multiply(rows, weight, rows, weight, UNQUANTIZED)
        elif self.weights and (recipe := self._packed_recipe()):
            y = packed_matmul(
                self._pack(rows, recipe, None), self.weights.packed(matrix, recipe), dtype=x.dtype
            )
        else:
            # Projections that share an input, such as gate and up, share its error too.
            if self._last_input is None or self._last_input[0] is not x:
                self._last_input = x, self._round(matrix, rows, None)
            y = self._matmul(matrix, rows, self._last_input[1], None)
        return y.view(*x.shape[:-1], len(weight))

    def grouped(self, x: Tensor, stack: Tensor, dispatch: Dispatch, dispatched: bool) -> Iterator[Tensor]:
        """Each chosen expert's matmul. `x` has a row for each token, unless it is `dispatched` already."""

        def by_expert(rows: Tensor) -> Iterator[Tensor]:
            if dispatched:
                return iter(dispatch.split(rows))
            return (rows.index_select(0, tokens) for tokens in dispatch.split(dispatch.tokens))

        whole = self.find(stack)
        if whole is None or self.weights is None:
            for expert, rows in zip(dispatch.experts, by_expert(x), strict=True):
                yield matmul(rows, stack[expert].to(x).T)  # Of an offloaded stack, only these are fetched.
        elif recipe := self._packed_recipe():
            packed = self._pack(x if dispatched else x[dispatch.tokens], recipe, dispatch.tokens)
            y = grouped_packed_matmul(
                packed, self.weights.packed(whole, recipe), dispatch.counts, dtype=x.dtype
            )
            yield from dispatch.split(y)
        else:
            # Tokens are rounded once, before they are dispatched.
            rounded = self._round(whole, x, dispatch.tokens if dispatched else None)
            originals = by_expert(x) if self.probe and rounded is not x else None
            parts = zip(dispatch.experts, by_expert(rounded), dispatch.split(dispatch.tokens), strict=True)
            for expert, rows, tokens in parts:
                matrix = self.find(stack[expert])
                assert matrix is not None
                yield self._matmul(matrix, next(originals) if originals else rows, rows, tokens)

    def _matmul(self, matrix: Matrix, x: Tensor, x_rounded: Tensor, tokens: Tensor | None) -> Tensor:
        """`tokens` gives each row's index in the flattened batch, unless they are all there in order."""
        rounding, weight = self.precision.weights, matrix.weight
        rounded = self.weights.rounded(matrix, rounding) if self.weights and rounding else weight
        recipe = rounding if isinstance(rounding, Recipe) else UNQUANTIZED
        if self.precision.straight_through:
            recipe = replace(recipe, backward="dequantized")
        leaves = self.probe(matrix, x) if self.probe else None
        if not leaves:
            return self._multiply(x, weight, x_rounded, rounded, recipe)
        sizes = [len(x) // len(leaves)] * len(leaves)
        if tokens is not None and self.calls is not None:
            sizes = (tokens // self.calls.shape[1]).bincount(minlength=len(leaves)).tolist()
        sequences = zip(torch.split(x, sizes), leaves, torch.split(x_rounded, sizes), strict=True)
        return torch.cat([self._multiply(*each, rounded, recipe) for each in sequences if len(each[0])])

    def _multiply(
        self, x: Tensor, weight: Tensor, x_rounded: Tensor, rounded: Tensor, recipe: Recipe
    ) -> Tensor:
        if self.exact:
            return (x_rounded.double() @ rounded.double().T).to(x.dtype)
        if x.requires_grad or weight.requires_grad:
            return rounded_matmul(x, weight, x_rounded, rounded, recipe)
        return matmul(x_rounded, rounded.to(x.dtype).T)

    def _round(self, matrix: Matrix, x: Tensor, tokens: Tensor | None) -> Tensor:
        rounding = self.precision.activations
        if rounding is None:
            return x
        if isinstance(rounding, Noise):
            return rounding.add_to(x, zlib.crc32(b"input", matrix.seed) + self.seed)
        return round_activations(x, rounding, self._amax(x, rounding, tokens))

    def _pack(self, x: Tensor, recipe: Recipe, tokens: Tensor | None) -> Quantized:
        amax = self._amax(x, recipe, tokens)
        return quantize(
            x, "nvfp4", scale=recipe.activation_scale, four_over_six=recipe.four_over_six, amax=amax
        )

    def _amax(self, x: Tensor, recipe: Recipe, tokens: Tensor | None) -> Tensor | None:
        if recipe.activation_scale == "per_token" or self.calls is None:
            return None
        calls = self.calls.flatten().to(x.device)
        calls = calls if tokens is None else calls[tokens]
        return activation_amax(x, calls) if len(calls) == len(x) else None

    def _packed_recipe(self) -> Recipe | None:
        """The activations' recipe, if both operands are plain NVFP4 and no gradient is wanted."""
        weights, activations = self.precision.weights, self.precision.activations
        if not (self.packs and isinstance(weights, Recipe) and isinstance(activations, Recipe)) or self.probe:
            return None
        is_plain = weights.format == activations.format == "nvfp4" and activations.correction == "none"
        return activations if is_plain and weights.four_over_six == activations.four_over_six else None
