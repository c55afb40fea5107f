"""The NVFP4 kernels. `codec.py` has their reference implementation.

Encoding reads its input once: a program keeps whole rows in registers while it finds their `amax`. To keep
up with the memory it has about 20 instructions a value, so each thread owns whole blocks and packs its own
words. Every division is `tl.div_rn`, since `/` compiles to an approximation.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..triton_parts import tiles
from ..triton_parts.elements import (
    E2M1_MAX,
    E4M3_NAN,
    FLOAT32_MAX,
    as_bits,
    as_float,
    decode_e2m1,
    decode_e4m3,
    is_finite,
    magnitude_bits,
    round_e2m1,
    round_e4m3,
)
from ..triton_parts.tiles import first_column, launch, load_bytes, on_device_of, own_rows, store_values, widen
from . import layout

BLOCK = tl.constexpr(layout.BLOCK)
HALF = tl.constexpr(layout.BLOCK // 2)  # One 16-byte load of BF16, and one 32-bit word of codes.
INFINITY = tl.constexpr(math.inf)
WIDEST_ROW = 2**15  # More would not fit one program's registers.


def encode(
    x: Tensor, data: Tensor, scales: Tensor, amax: Tensor, *, find_amax: bool, four_over_six: bool
) -> None:
    height, width = x.shape
    if find_amax and width > WIDEST_ROW:
        low, high = x.aminmax(dim=1, keepdim=True)
        amax.copy_(torch.maximum(low.abs(), high.abs()))
        find_amax = False
    columns = max(triton.next_power_of_2(width), layout.BLOCK)
    columns = columns if find_amax else min(columns, tiles.TILE_VALUES)
    rows = max(1, tiles.TILE_VALUES // columns)
    warps = min(max(rows * columns // (32 * layout.BLOCK), 4), 16)  # One block to a thread, where that fits.
    with on_device_of(x):
        encode_kernel[(triton.cdiv(height, rows) * triton.cdiv(width, columns),)](
            *(x, data.view(torch.int32), scales, amax, height, width, x.stride(0)),
            ROWS=rows,
            BLOCKS=columns // layout.BLOCK,
            FULL_RANGE=layout.full_range(four_over_six),
            FIND_AMAX=find_amax,
            FOUR_OVER_SIX=four_over_six,
            **tiles.COMPILER_OPTIONS | {"num_warps": warps},
        )


def decode(out: Tensor, data: Tensor, scales: Tensor, amax: Tensor, *, four_over_six: bool) -> None:
    launch(decode_kernel, out, data, scales, amax, FULL_RANGE=layout.full_range(four_over_six))


@triton.jit(do_not_specialize=["height"])
def encode_kernel(
    values,
    words,
    scales,
    amaxes,
    height,
    width,
    stride,
    ROWS: tl.constexpr,
    BLOCKS: tl.constexpr,
    FULL_RANGE: tl.constexpr,
    FIND_AMAX: tl.constexpr,
    FOUR_OVER_SIX: tl.constexpr,
):
    """A tile is a flat list of blocks, BLOCKS from each of ROWS rows."""
    blocks = tl.cdiv(width, BLOCK)
    tiles_across = 1 if FIND_AMAX else tl.cdiv(blocks, BLOCKS)
    index = tl.arange(0, ROWS * BLOCKS)
    row = (tl.program_id(0) // tiles_across).to(tl.int64) * ROWS + index // BLOCKS
    block = (tl.program_id(0) % tiles_across).to(blocks.dtype) * BLOCKS + index % BLOCKS
    inside = (row < height) & (block < blocks)

    # Loaded in one piece, a block would be spread over two threads.
    columns = block[:, None] * BLOCK + tl.arange(0, HALF)[None, :]
    pointers = values + row[:, None] * stride + columns
    left = tl.load(pointers, (row < height)[:, None] & (columns < width), other=0.0)
    right = tl.load(pointers + HALF, (row < height)[:, None] & (columns + HALF < width), other=0.0)
    largest = tl.maximum(_largest_bits(left), _largest_bits(right))
    left, right, block_amax = widen(left), widen(right), as_float(largest)

    if FIND_AMAX:
        by_row = tl.max(tl.reshape(largest, (ROWS, BLOCKS)), axis=1, keep_dims=True)
        amax = as_float(tl.reshape(tl.broadcast_to(by_row, (ROWS, BLOCKS)), (ROWS * BLOCKS,)))
        tl.store(amaxes + row, amax, inside & (block == 0))
    else:
        amax = tl.load(amaxes + row, row < height, other=0.0)
    gain = tl.where(amax == 0, 1.0, tl.minimum(tl.div_rn(FULL_RANGE, amax), FLOAT32_MAX))

    # Padding takes `amax` for its own, since zeros would send its warp down the slow path of a division.
    if FOUR_OVER_SIX:
        ideal = tl.div_rn(tl.where(inside, block_amax, amax), E2M1_MAX) * gain
        error_four = squared_error(left, right, ideal * 1.5, gain, amax, FULL_RANGE)
        error_six = squared_error(left, right, ideal, gain, amax, FULL_RANGE)
        ideal = tl.where(error_four < error_six, ideal * 1.5, ideal)
    else:
        ideal = tl.where(inside, block_amax, amax) * (gain * (1 / E2M1_MAX))
    scale, scale_code = round_e4m3(ideal)
    factor = reciprocal_step(scale, gain)

    finite, at = is_finite(block_amax) & is_finite(amax), row * blocks + block
    packed = tl.where(finite[:, None], tl.join(_pack(left, factor), _pack(right, factor)), 0)
    tl.store(words + 2 * at[:, None] + tl.arange(0, 2)[None, :], packed, inside[:, None])
    tl.store(scales + at, tl.where(finite, scale_code, E4M3_NAN).to(tl.uint8), inside)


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
def _largest_bits(x):
    """The float32 bits of the largest magnitude along the last dimension, with NaN on top."""
    if x.dtype == tl.float32:
        bits = tl.max(magnitude_bits(x), axis=1)
    else:
        # Compared two to a register, the values wait for `amax` in half as many registers.
        low, high = tl.split(tl.reshape(x.to(tl.int16, bitcast=True) & 0x7FFF, (x.shape[0], HALF // 2, 2)))
        pairs = low.to(tl.uint16).to(tl.int32) | (high.to(tl.int32) << 16)
        top = tl.maximum(tl.max(pairs, axis=1), tl.max(pairs << 16, axis=1)) >> 16
        bits = magnitude_bits(widen(top.to(tl.int16).to(x.dtype, bitcast=True)))
    return bits


@triton.jit
def _pack(x, factor):
    """Eight E2M1 codes of `x * factor` in one word.

    The code of a magnitude v is the least of 2v, v + 2, v/2 + 4 and 7, rounded. Adding 2^23 rounds, ties to
    even, and leaves the integer in the low bits. The products in the multiply-adds are exact.
    """
    v = tl.abs(x) * factor[:, None]
    fine, middle, coarse = tl.fma(v, 2.0, 2.0**23), v + (2.0**23 + 2), tl.fma(v, 0.5, 2.0**23 + 4)
    zero: tl.constexpr = (127 + 23) << 23
    codes = tl.minimum(tl.minimum(as_bits(fine), as_bits(middle)), tl.minimum(as_bits(coarse), zero + 7))
    codes = (codes - zero) + ((as_bits(x) >> 28) & 8)
    return tl.sum(codes << (4 * tl.arange(0, HALF))[None, :], axis=1)


@triton.jit
def reciprocal_step(scale, gain):
    return tl.minimum(tl.div_rn(1.0, scale * tl.div_rn(1.0, gain)), FLOAT32_MAX)


@triton.jit
def squared_error(left, right, ideal, gain, amax, FULL_RANGE: tl.constexpr):
    """Each block's error under a Four Over Six candidate."""
    tl.static_assert(FULL_RANGE == 3 * 512)
    scale, _ = round_e4m3(ideal)
    factor, total = reciprocal_step(scale, gain), tl.zeros_like(scale)
    for half in tl.static_range(2):
        magnitude = tl.abs(right if half else left)
        rounded, _ = round_e2m1(magnitude * factor[:, None])
        # Unlike one division, this may round a subnormal twice, which is too small to show in a square.
        error = _third((rounded * scale[:, None]) * amax[:, None]) * (1 / 512) - magnitude
        total = add_in_order(total, error * error)
    return tl.where(total < INFINITY, total, INFINITY)  # `_third` turns an overflow into NaN.


@triton.jit
def _third(x):
    """`x / 3`, correctly rounded, at a fraction of a division's cost. The remainder is exact."""
    estimate = x * (1 / 3)
    return estimate + ((x - (estimate + estimate)) - estimate) * (1 / 3)


@triton.jit
def add_in_order(total, terms):
    """Add the last dimension from left to right. `tl.sum` is a tree, and would decide near-ties otherwise."""
    if terms.shape[1] == 2:
        left, right = tl.split(terms)
        return (total + left) + right
    else:  # noqa: RET505 (Triton would go on to compile the lines after a return)
        halves = tl.reshape(terms, (terms.shape[0], 2, terms.shape[1] // 2))
        left, right = tl.split(tl.permute(halves, (0, 2, 1)))
        return add_in_order(add_in_order(total, left), right)
