"""The NVFP4 kernels. `nvfp4.py` describes the format, and has their twins.

Every division is `tl.div_rn`, since `/` compiles to an approximation.
"""

# Triton reads a kernel's annotations itself, so only the constexpr ones are written.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

import triton
import triton.language as tl
from torch import Tensor

from . import nvfp4
from .elements_triton import (
    E2M1_MAX,
    E4M3_NAN,
    FLOAT32_MAX,
    as_float,
    decode_e2m1,
    decode_e4m3,
    is_finite,
    magnitude_bits,
    round_e2m1,
    round_e4m3,
    with_sign,
)
from .tiles_triton import first_column, launch, load_bytes, load_values, own_rows, store_bytes, store_values

BLOCK = tl.constexpr(nvfp4.BLOCK)


def encode(
    x: Tensor, data: Tensor, scales: Tensor, amax: Tensor, *, find_amax: bool, four_over_six: bool
) -> None:
    constants = {"FIND_AMAX": find_amax, "FOUR_OVER_SIX": four_over_six}
    launch(encode_kernel, x, data, scales, amax, FULL_RANGE=nvfp4.full_range(four_over_six), **constants)


def decode(out: Tensor, data: Tensor, scales: Tensor, amax: Tensor, *, four_over_six: bool) -> None:
    launch(decode_kernel, out, data, scales, amax, FULL_RANGE=nvfp4.full_range(four_over_six))


@triton.jit
def encode_kernel(
    values,
    data,
    scales,
    amaxes,
    height,
    width,
    stride,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    FULL_RANGE: tl.constexpr,
    FIND_AMAX: tl.constexpr,
    FOUR_OVER_SIX: tl.constexpr,
):
    rows, blocks = own_rows(ROWS), tl.cdiv(width, BLOCK)
    if FIND_AMAX:
        amax = _row_amax(values, rows, height, width, stride, ROWS, COLUMNS)
        tl.store(amaxes + rows, amax, rows < height)
    else:
        amax = tl.load(amaxes + rows, rows < height, other=0.0)
    gain = tl.where(amax == 0, 1.0, tl.minimum(tl.div_rn(FULL_RANGE, amax), FLOAT32_MAX))

    start = first_column()
    while start < width:
        x = load_values(values, rows, start, height, width, stride, COLUMNS)
        x = tl.reshape(x, (ROWS, COLUMNS // BLOCK, BLOCK))
        magnitude = tl.abs(x)
        block_amax = as_float(tl.max(magnitude_bits(x), axis=2))
        if FOUR_OVER_SIX:
            ideal = tl.div_rn(block_amax, E2M1_MAX) * gain
            error_four = _squared_error(magnitude, ideal * 1.5, gain, amax, FULL_RANGE)
            error_six = _squared_error(magnitude, ideal, gain, amax, FULL_RANGE)
            ideal = tl.where(error_four < error_six, ideal * 1.5, ideal)
        else:
            ideal = block_amax * (gain * (1 / E2M1_MAX))
        scale, scale_codes = round_e4m3(ideal)
        _, codes = round_e2m1(magnitude * _reciprocal_step(scale, gain))

        finite = is_finite(block_amax) & is_finite(amax)
        codes = tl.where(finite[:, :, None], with_sign(codes, x, BITS=4), 0)
        low, high = tl.split(tl.reshape(codes, (ROWS, COLUMNS // 2, 2)))
        store_bytes(data, low | (high << 4), rows, start // 2, height, blocks * (BLOCK // 2))
        store_bytes(scales, tl.where(finite, scale_codes, E4M3_NAN), rows, start // BLOCK, height, blocks)
        start += COLUMNS


@triton.jit
def decode_kernel(
    values,
    data,
    scales,
    amaxes,
    height,
    width,
    stride,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    FULL_RANGE: tl.constexpr,
):
    rows, blocks = own_rows(ROWS), tl.cdiv(width, BLOCK)
    amax = tl.load(amaxes + rows, rows < height, other=0.0)
    start = first_column()
    while start < width:
        pairs = load_bytes(data, rows, start // 2, height, blocks * (BLOCK // 2), COLUMNS // 2)
        q = decode_e2m1(tl.reshape(tl.join(pairs & 0xF, pairs >> 4), (ROWS, COLUMNS // BLOCK, BLOCK)))
        scale = decode_e4m3(load_bytes(scales, rows, start // BLOCK, height, blocks, COLUMNS // BLOCK))
        x = q * ((scale * amax) * (1 / FULL_RANGE))[:, :, None]
        store_values(values, tl.reshape(x, (ROWS, COLUMNS)), rows, start, height, width, stride)
        start += COLUMNS


@triton.jit
def _row_amax(values, rows, height, width, stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    largest = tl.zeros((ROWS, COLUMNS), tl.int32)
    start = first_column()
    while start < width:
        x = load_values(values, rows, start, height, width, stride, COLUMNS)
        largest = tl.maximum(largest, magnitude_bits(x))
        start += COLUMNS
    return as_float(tl.max(largest, axis=1, keep_dims=True))


@triton.jit
def _reciprocal_step(scale, gain):
    return tl.minimum(tl.div_rn(1.0, scale * tl.div_rn(1.0, gain)), FLOAT32_MAX)[:, :, None]


@triton.jit
def _squared_error(magnitude, ideal, gain, amax, FULL_RANGE: tl.constexpr):
    """Each block's error under a Four Over Six candidate."""
    scale, _ = round_e4m3(ideal)
    rounded, _ = round_e2m1(magnitude * _reciprocal_step(scale, gain))
    error = tl.div_rn((rounded * scale[:, :, None]) * amax[:, :, None], FULL_RANGE) - magnitude
    return _add_in_order(tl.zeros_like(scale), error * error)


@triton.jit
def _add_in_order(total, terms):
    """Add the last dimension from left to right. `tl.sum` is a tree, and would decide near-ties otherwise."""
    if terms.shape[2] == 2:
        left, right = tl.split(terms)
        return (total + left) + right
    else:  # noqa: RET505 (Triton would go on to compile the lines after a return)
        halves = tl.reshape(terms, (terms.shape[0], terms.shape[1], 2, terms.shape[2] // 2))
        left, right = tl.split(tl.permute(halves, (0, 1, 3, 2)))
        return _add_in_order(_add_in_order(total, left), right)
