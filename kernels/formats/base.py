"""What every format takes and gives."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Size, Tensor

Backend = Literal["torch", "triton"]
Scale = Literal["per_token", "per_tensor"]
ScaleRule = Literal["floor", "round_up"]


@dataclass(frozen=True, eq=False)
class Quantized(ABC):
    """A tensor in its stored form. Leading dimensions are kept, and the last is padded to whole blocks."""

    data: Tensor
    scales: Tensor
    shape: Size
    backend: Backend

    @abstractmethod
    def dequantize(self) -> Tensor:
        """The stored values in float32, in the input's shape."""


@dataclass(frozen=True)
class Codec(ABC):
    """One way to store numbers. A field named like a keyword of `quantize` is an option that it takes."""

    block: ClassVar[int]  # How many neighbours share a scale.

    @property
    @abstractmethod
    def bits(self) -> int:
        """Of one value, without its share of the scales."""

    @abstractmethod
    def quantize(self, x: Tensor, backend: Backend) -> Quantized: ...

    @abstractmethod
    def round(self, x: Tensor, out: Tensor) -> None:
        """Write the reference's dequantized values to the contiguous `out`, without packing them on the way."""

    def fake_quantize(self, x: Tensor, backend: Backend, dtype: torch.dtype) -> Tensor:
        if backend == "triton":
            return self.quantize(x, backend).dequantize().to(dtype)
        out = x.new_empty(x.shape, dtype=dtype)
        self.round(x, out)
        return out


def as_rows(x: Tensor) -> Tensor:
    """`x` as a matrix with dense rows: a view where its strides allow one."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return rows if rows.stride(1) == 1 else rows.contiguous()
