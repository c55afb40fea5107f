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

    @property
    def tensors(self) -> list[Tensor]:
        return [self.data, self.scales]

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

    @property
    def name(self) -> str:
        """Stands for this codec in a compiled graph, which holds only tensors and plain values."""
        settings = ("bits", "dtype", "scale", "scale_rule", "four_over_six", "tiled", "stochastic")
        return ",".join([type(self).__name__] + [str(getattr(self, setting, "")) for setting in settings])

    @abstractmethod
    def empty(self, x: Tensor, backend: Backend) -> Quantized:
        """Room for the stored form of `x`."""

    @abstractmethod
    def encode(self, x: Tensor, stored: list[Tensor], backend: Backend) -> None:
        """Fill the tensors of a stored form."""

    @abstractmethod
    def decode(self, stored: list[Tensor], out: Tensor, backend: Backend) -> None:
        """Write a stored form's values to the contiguous float32 `out`."""

    @abstractmethod
    def round(self, x: Tensor, out: Tensor) -> None:
        """Write the reference's dequantized values to the contiguous `out`, without packing them on the way."""

    def dequantize(self, quantized: Quantized) -> Tensor:
        out = quantized.data.new_empty(quantized.shape, dtype=torch.float32)
        if torch.compiler.is_compiling():
            torch.ops.halfbyte.decode(self.name, quantized.tensors, out, quantized.backend)
        else:
            self.decode(quantized.tensors, out, quantized.backend)
        return out


def as_rows(x: Tensor) -> Tensor:
    """`x` as a matrix with dense rows: a view where its strides allow one."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return rows if rows.stride(1) == 1 else rows.contiguous()
