"""The NVFP4 kernel of the pretraining recipe, with 16x16 tiles and stochastic rounding.

It stands apart so that the sampler's kernel in `kernel.py` stays lean.
"""

import triton
import triton.language as tl
from torch import Tensor

from ..noise import random_bits
from ..triton_parts.elements import (
    E2M1_MAX,
    E4M3_NAN,
    FLOAT32_MAX,
    encode_e2m1,
    is_finite,
    round_e2m1_stochastically,
    round_e4m3,
)
from ..triton_parts.tiles import (
    block_amax,
    first_column,
    launch,
    load_values,
    own_rows,
    store_bytes,
    store_codes,
)
from .kernel import BLOCK, HALF, add_in_order, reciprocal_step, squared_error
from .layout import full_range


def encode(
    x: Tensor,
    data: Tensor,
    scales: Tensor,
    amax: Tensor,
    keys: Tensor | None,
    tile_rows: int,
    four_over_six: bool,
) -> None:
    launch(
        encode_kernel,
        *(x, data, scales, amax, keys),
        tile_rows=tile_rows,
        FULL_RANGE=full_range(four_over_six),
        FOUR_OVER_SIX=four_over_six,
        TILED=tile_rows > 1,
    )


@triton.jit
def encode_kernel(
    values,
    data,
    scales,
    amaxes,
    keys,
    height,
    width,
    stride,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    FULL_RANGE: tl.constexpr,
    FOUR_OVER_SIX: tl.constexpr,
    TILED: tl.constexpr,
):
    rows, blocks = own_rows(ROWS), tl.cdiv(width, BLOCK)
    amax = tl.load(amaxes + rows, rows < height, other=0.0)
    gain = tl.where(amax == 0, 1.0, tl.minimum(tl.div_rn(FULL_RANGE, amax), FLOAT32_MAX))

    start = first_column()
    while start < width:
        x = load_values(values, rows, start, height, width, stride, COLUMNS)
        x = tl.reshape(x, (ROWS, COLUMNS // BLOCK, BLOCK))
        largest = block_amax(x, TILED)
        if FOUR_OVER_SIX:
            six = tl.div_rn(largest, E2M1_MAX) * gain
            error_four = _tile_error(x, six * 1.5, gain, amax, FULL_RANGE)
            ideal = tl.where(error_four < _tile_error(x, six, gain, amax, FULL_RANGE), six * 1.5, six)
        else:
            ideal = largest * (gain * (1 / E2M1_MAX))
        scale, scale_codes = round_e4m3(ideal)
        magnitude = tl.abs(x) * reciprocal_step(scale, gain)[:, :, None]
        if keys is not None:
            pairs = (start // 2).to(tl.int32) + tl.arange(0, COLUMNS // 2)[None, :]
            bits = random_bits(tl.load(keys + rows, rows < height, other=0), pairs)
            draws = tl.interleave(bits & 0xFFFF, bits >> 16).to(tl.float32) * 2.0**-16
            magnitude = round_e2m1_stochastically(magnitude, tl.reshape(draws, x.shape))

        finite = is_finite(largest) & is_finite(amax)
        codes = tl.where(finite[:, :, None], encode_e2m1(magnitude, x), 0)
        store_codes(data, codes, rows, start, height, blocks * BLOCK, BITS=4)
        store_bytes(scales, tl.where(finite, scale_codes, E4M3_NAN), rows, start // BLOCK, height, blocks)
        start += COLUMNS


@triton.jit
def _tile_error(x, ideal, gain, amax, FULL_RANGE: tl.constexpr):
    """Each tile's error under a Four Over Six candidate: along its blocks, then down its rows."""
    halves = tl.reshape(x, (ideal.shape[0] * ideal.shape[1], 2, HALF))
    left, right = tl.split(tl.permute(halves, (0, 2, 1)))
    gains, amaxes = tl.broadcast_to(gain, ideal.shape), tl.broadcast_to(amax, ideal.shape)
    errors = squared_error(left, right, tl.ravel(ideal), tl.ravel(gains), tl.ravel(amaxes), FULL_RANGE)
    by_tile = tl.trans(tl.reshape(errors, ideal.shape))
    return add_in_order(tl.zeros((ideal.shape[1],), tl.float32), by_tile)[None, :]
