"""NVFP4 on pairs. A run is a block, and every float32 step is that of `nvfp4/codec.py`."""

import triton
import triton.language as tl

from ..noise import random_bits
from ..nvfp4.kernel import add_in_order, reciprocal_step
from ..triton_parts.elements import E2M1_MAX, E4M3_NAN, FLOAT32_MAX, as_bits, as_float, is_finite, round_e4m3
from . import e2m1, ptx
from .pairs import load_by_row, load_pairs, locate_runs, run_amax, shared_amax, store_words, widen

PAIRS = tl.constexpr(8)
# 1/1536 in two float32. Both are positive, so that infinity stays infinity.
RECIPROCAL_HIGH = tl.constexpr(0xAAAAAA * 2.0**-34)
RECIPROCAL_LOW = tl.constexpr(0xAAAAAB * 2.0**-58)
BITS_OF_64 = tl.constexpr(0x42800000)  # Its last place is 2^-17.


@triton.jit(do_not_specialize=["height", "runs"])
def encode_kernel(
    values,
    data,
    scales,
    amaxes,
    keys,
    height,
    runs,
    ROWS: tl.constexpr,
    RUNS: tl.constexpr,
    FULL_RANGE: tl.constexpr,
    FIND_AMAX: tl.constexpr,
    FOUR_OVER_SIX: tl.constexpr,
    NATIVE: tl.constexpr,
):
    row, place, inside = locate_runs(height, runs, ROWS, RUNS)
    run = row * runs + place
    pairs = load_pairs(values + run * PAIRS, inside, PAIRS)
    block_amax = run_amax(pairs)
    if FIND_AMAX:
        amax = shared_amax(block_amax, RUNS)
        tl.store(amaxes + row, amax, inside & (place == 0))
    else:
        amax = load_by_row(amaxes, row, height, ROWS)
    finite = is_finite(block_amax) & is_finite(amax)
    gain = tl.where(amax == 0, 1.0, tl.minimum(tl.div_rn(FULL_RANGE, amax), FLOAT32_MAX))
    block_amax = tl.where(inside, block_amax, amax)  # Zeros would take a division's slow path.

    # Divisions branch. With all of them first, the values wait as pairs, in half as many registers.
    if FOUR_OVER_SIX:
        ideal = tl.div_rn(block_amax, E2M1_MAX) * gain
        scale_4, code_4 = round_e4m3(ideal * 1.5)
        scale_6, code_6 = round_e4m3(ideal)
        factor_4, factor_6 = reciprocal_step(scale_4, gain), reciprocal_step(scale_6, gain)
        error_4, words_4 = _candidate(pairs, scale_4, factor_4[:, None], amax, FIND_AMAX, NATIVE)
        error_6, words_6 = _candidate(pairs, scale_6, factor_6[:, None], amax, FIND_AMAX, NATIVE)
        # Past this size, the reference overflows on its way to either error, and so takes six.
        four = (error_4 < error_6) & is_finite(block_amax * FULL_RANGE)
        code, words = tl.where(four, code_4, code_6), tl.where(four[:, None], words_4, words_6)
    else:
        scale, code = round_e4m3(block_amax * (gain * (1 / E2M1_MAX)))
        factor = reciprocal_step(scale, gain)[:, None]
        even, odd = widen(pairs)
        if keys is None:
            even, odd = e2m1.prepare(even * factor, NATIVE), e2m1.prepare(odd * factor, NATIVE)
        else:
            key = load_by_row(keys, row, height, ROWS)
            bits = as_bits(random_bits(key[:, None], place[:, None] * PAIRS + tl.arange(0, PAIRS)[None, :]))
            even = e2m1.prepare_stochastically(
                even * factor, as_float(ptx.pick_bytes(bits, BITS_OF_64, 0x7610))
            )
            odd = e2m1.prepare_stochastically(
                odd * factor, as_float(ptx.pick_bytes(bits, BITS_OF_64, 0x7632))
            )
        words = e2m1.words(even, odd, pairs, NATIVE)

    store_words(data, run, words, finite, inside)
    tl.store(scales + run, tl.where(finite, code, E4M3_NAN).to(tl.uint8), inside)


@triton.jit
def _candidate(pairs, scale, factor, amax, AMAX_IS_BF16: tl.constexpr, NATIVE: tl.constexpr):
    """Under one scale of Four Over Six: the squared error, and the packed codes, to keep if it wins.

    With a BF16 `amax`, the reference's two products are exact, and its division can come first, once a block.
    An element is 1 or 3 times a power of two, and three times a short number's rounded third rounds back to
    that number. A test tries every element, scale and `amax`.
    """
    even, odd = widen(pairs)
    q_even, q_odd = e2m1.magnitudes(even * factor, odd * factor, NATIVE)
    rounded, x = tl.interleave(q_even, q_odd), tl.interleave(even, odd)
    if AMAX_IS_BF16:
        restored = rounded * over_1536(scale * amax)[:, None]
    else:
        restored = over_1536((rounded * scale[:, None]) * amax[:, None])
    error = restored - tl.abs(x)
    words = e2m1.words(e2m1.prepare(even * factor, NATIVE), e2m1.prepare(odd * factor, NATIVE), pairs, NATIVE)
    return add_in_order(tl.zeros_like(scale), error * error), words


@triton.jit
def over_1536(x):
    """Correctly rounded: this errs by 2^-22 of a last place, and a third is never within 1/6 of a tie.

    That fails only for results near the subnormals, which are too small to show in a square.
    """
    return ptx.fma(x, RECIPROCAL_HIGH, x * RECIPROCAL_LOW)
