"""The MXFP8 kernels. `mxfp8.py` describes the format, and has their twins."""

# Triton reads a kernel's annotations itself, so only the constexpr ones are written.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

import triton
import triton.language as tl
from torch import Tensor

from . import mxfp8
from .elements_triton import (
    E4M3_MAX,
    E8M0_NAN,
    as_float,
    decode_e4m3,
    decode_e8m0,
    e8m0_round_up,
    is_finite,
    magnitude_bits,
    round_e4m3,
    with_sign,
)
from .tiles_triton import first_column, launch, load_bytes, load_values, own_rows, store_bytes, store_values

BLOCK = tl.constexpr(mxfp8.BLOCK)


def encode(x: Tensor, data: Tensor, scales: Tensor) -> None:
    launch(encode_kernel, x, data, scales)


def decode(out: Tensor, data: Tensor, scales: Tensor) -> None:
    launch(decode_kernel, out, data, scales)


@triton.jit
def encode_kernel(values, data, scales, height, width, stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, blocks = own_rows(ROWS), tl.cdiv(width, BLOCK)
    start = first_column()
    while start < width:
        x = load_values(values, rows, start, height, width, stride, COLUMNS)
        x = tl.reshape(x, (ROWS, COLUMNS // BLOCK, BLOCK))
        block_amax = as_float(tl.max(magnitude_bits(x), axis=2))
        scale_codes = e8m0_round_up(tl.div_rn(block_amax, E4M3_MAX))
        _, codes = round_e4m3(tl.abs(x) * decode_e8m0(254 - scale_codes)[:, :, None])

        finite = is_finite(block_amax)
        codes = tl.where(finite[:, :, None], with_sign(codes, x, BITS=8), 0)
        store_bytes(data, tl.reshape(codes, (ROWS, COLUMNS)), rows, start, height, blocks * BLOCK)
        store_bytes(scales, tl.where(finite, scale_codes, E8M0_NAN), rows, start // BLOCK, height, blocks)
        start += COLUMNS


@triton.jit
def decode_kernel(values, data, scales, height, width, stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, blocks = own_rows(ROWS), tl.cdiv(width, BLOCK)
    start = first_column()
    while start < width:
        q = decode_e4m3(load_bytes(data, rows, start, height, blocks * BLOCK, COLUMNS))
        scale = decode_e8m0(load_bytes(scales, rows, start // BLOCK, height, blocks, COLUMNS // BLOCK))
        x = tl.reshape(q, (ROWS, COLUMNS // BLOCK, BLOCK)) * scale[:, :, None]
        store_values(values, tl.reshape(x, (ROWS, COLUMNS)), rows, start, height, width, stride)
        start += COLUMNS
