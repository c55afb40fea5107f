"""The two kernels of every `BlockCodec`, specialized with its Triton functions.

    FIT(magnitude, amax, LARGEST) -> the magnitudes divided by their scales, and the stored scales
    STEPS(scales)                 -> factors that broadcast to the magnitudes

Magnitudes have the shape (rows, blocks, block), and `amax` and scales (rows, blocks). `LARGEST` is the
element type's.
"""

# Triton reads a kernel's annotations itself, so only the constexpr ones are written.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

import triton
import triton.language as tl
from torch import Tensor

from .block_codec import BlockCodec
from .elements_triton import DECODERS, ENCODERS, is_finite
from .tiles_triton import (
    block_amax,
    first_column,
    launch,
    load_codes,
    load_values,
    locate,
    own_rows,
    store_codes,
    store_values,
)


def encode(codec: BlockCodec, x: Tensor, data: Tensor, scales: Tensor) -> None:
    launch(
        encode_kernel,
        x,
        data,
        scales,
        tile_rows=codec.tile_rows,
        nan_scale=codec.nan_scale,
        BLOCK=codec.block,
        BITS=codec.element.bits,
        LARGEST=codec.element.largest,
        TILED=codec.tile_rows > 1,
        FIT=codec.kernels()[0],
        ENCODE=ENCODERS[codec.element],
    )


def decode(codec: BlockCodec, out: Tensor, data: Tensor, scales: Tensor) -> None:
    launch(
        decode_kernel,
        out,
        data,
        scales,
        BLOCK=codec.block,
        BITS=codec.element.bits,
        STEPS=codec.kernels()[1],
        DECODE=DECODERS[codec.element],
    )


@triton.jit
def encode_kernel(
    values,
    data,
    scales,
    height,
    width,
    stride,
    nan_scale,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
    BITS: tl.constexpr,
    LARGEST: tl.constexpr,
    TILED: tl.constexpr,
    FIT: tl.constexpr,
    ENCODE: tl.constexpr,
):
    rows, blocks = own_rows(ROWS), tl.cdiv(width, BLOCK)
    start = first_column()
    while start < width:
        x = load_values(values, rows, start, height, width, stride, COLUMNS)
        x = tl.reshape(x, (ROWS, COLUMNS // BLOCK, BLOCK))
        amax = block_amax(x, TILED)
        magnitude, stored = FIT(tl.abs(x), amax, LARGEST)

        finite = is_finite(amax)
        codes = tl.where(finite[:, :, None], ENCODE(magnitude, x), 0)
        store_codes(data, codes, rows, start, height, blocks * BLOCK, BITS)
        stored = tl.where(finite, stored, nan_scale).to(scales.dtype.element_ty)
        store_values(scales, stored, rows, start // BLOCK, height, blocks, blocks)
        start += COLUMNS


@triton.jit
def decode_kernel(
    values,
    data,
    scales,
    height,
    width,
    stride,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    BLOCK: tl.constexpr,
    BITS: tl.constexpr,
    STEPS: tl.constexpr,
    DECODE: tl.constexpr,
):
    rows, blocks = own_rows(ROWS), tl.cdiv(width, BLOCK)
    start = first_column()
    while start < width:
        q = DECODE(load_codes(data, rows, start, height, blocks * BLOCK, COLUMNS, BITS))
        pointers, inside = locate(scales, rows, start // BLOCK, height, blocks, blocks, COLUMNS // BLOCK)
        x = tl.reshape(q, (ROWS, COLUMNS // BLOCK, BLOCK)) * STEPS(tl.load(pointers, inside, other=0))
        store_values(values, tl.reshape(x, (ROWS, COLUMNS)), rows, start, height, width, stride)
        start += COLUMNS
