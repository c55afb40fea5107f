"""INT8 W8A8: integers from -127 to 127, with a float32 scale for each row: an output channel, or a token.

A row that holds NaN or infinity gets a NaN scale and zero codes.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .base import Backend, Codec, Quantized
from .blocks import chunks, divide, largest, matrices
from .triton_parts.elements import as_bits, is_finite
from .triton_parts.jit import HAS_TRITON, jit, tl

if HAS_TRITON:
    from .triton_parts.tiles import first_column, launch, load_values, own_rows, store_values

LARGEST = 127.0
SMALLEST_SCALE = torch.finfo(torch.float32).tiny


@dataclass(frozen=True, eq=False)
class RowScaled(Quantized):
    """`data` holds an int8 a value, and `scales` a float32 a row."""

    def dequantize(self) -> Tensor:
        return Int8().dequantize(self)


@dataclass(frozen=True)
class Int8(Codec):
    block = 128  # A row shares one scale, so this only sizes the corrections' blocks.
    bits = 8

    def empty(self, x: Tensor, backend: Backend) -> RowScaled:
        scales = x.new_empty((*x.shape[:-1], 1), dtype=torch.float32)
        return RowScaled(x.new_empty(x.shape, dtype=torch.int8), scales, x.shape, backend)

    def encode(self, x: Tensor, stored: list[Tensor], backend: Backend) -> None:
        if x.numel() == 0:
            stored[1].zero_()
        for values, data_rows, scale_rows in (matrices if backend == "triton" else chunks)(x, *stored):
            scale = divide(largest(values.abs().float())[:, None], LARGEST).clamp_(min=SMALLEST_SCALE)
            scale_rows.copy_(scale.masked_fill_(scale.isinf(), math.nan))
            if backend == "triton":
                launch(_encode, values, data_rows, scale_rows)
            else:
                data_rows.copy_((values.float() / scale).round_().nan_to_num_(0.0))

    def decode(self, stored: list[Tensor], out: Tensor, backend: Backend) -> None:
        if backend == "triton":
            for matrix in matrices(out, *stored):
                launch(_decode, *matrix)
        else:
            torch.mul(*stored, out=out)

    def round(self, x: Tensor, out: Tensor) -> None:
        for values, out_rows in chunks(x, out):
            stored = self.empty(values, "torch").tensors
            self.encode(values, stored, "torch")
            out_rows.copy_(torch.mul(*stored))


# Triton reads a kernel's annotations itself, so only the constexpr ones are written.
# mypy: allow-untyped-defs, allow-incomplete-defs


@jit
def _encode(values, data, scales, height, width, stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = own_rows(ROWS)
    scale = tl.load(scales + rows, rows < height, other=1.0)
    start = first_column()
    while start < width:
        x = load_values(values, rows, start, height, width, stride, COLUMNS)
        # The last place of 2^23 is 1, so the sum's low bits hold the nearest integer, ties to even.
        steps = as_bits(tl.div_rn(tl.abs(x), scale) + 2.0**23) & 0xFF
        codes = tl.where(is_finite(scale), tl.where(x < 0, -steps, steps), 0)
        store_values(data, codes.to(tl.int8), rows, start, height, width, width)
        start += COLUMNS


@jit
def _decode(values, data, scales, height, width, stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows = own_rows(ROWS)
    scale = tl.load(scales + rows, rows < height, other=1.0)
    start = first_column()
    while start < width:
        codes = load_values(data, rows, start, height, width, width, COLUMNS)
        store_values(values, codes * scale, rows, start, height, width, stride)
        start += COLUMNS
