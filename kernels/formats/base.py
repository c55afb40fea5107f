"""What every format takes and gives."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

from torch import Size, Tensor

Backend = Literal["torch", "triton"]
Scale = Literal["per_token", "per_tensor"]


@dataclass(frozen=True)
class Options:
    """The keywords of `quantize`, checked and with defaults filled in."""

    backend: Backend
    scale: Scale
    four_over_six: bool
    amax: Tensor | None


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


def as_rows(x: Tensor) -> Tensor:
    """`x` as a matrix with dense rows: a view where its strides allow one."""
    rows = x.reshape(math.prod(x.shape[:-1]), x.shape[-1])
    return rows if rows.stride(1) == 1 else rows.contiguous()
