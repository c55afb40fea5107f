"""The two kernels of every `BlockCodec`, specialized with its Triton functions: see `BlockKernels`."""

import triton
import triton.language as tl

from .elements import is_finite
from .tiles import (
    block_amax,
    first_column,
    load_codes,
    load_values,
    locate,
    own_rows,
    store_codes,
    store_values,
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
    NORMALIZE: tl.constexpr,
    ENCODE: tl.constexpr,
):
    rows, blocks = own_rows(ROWS), tl.cdiv(width, BLOCK)
    start = first_column()
    while start < width:
        x = load_values(values, rows, start, height, width, stride, COLUMNS)
        x = tl.reshape(x, (ROWS, COLUMNS // BLOCK, BLOCK))
        amax = block_amax(x, TILED)
        magnitude, stored = NORMALIZE(tl.abs(x), amax, LARGEST)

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
