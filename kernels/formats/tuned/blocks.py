"""The other formats on pairs, in runs of 32 values. Scales come from the plain kernels' own functions."""

import triton
import triton.language as tl

from .. import hif4, int8
from ..triton_parts.elements import E2M1_MAX, as_bits, as_float, is_finite
from . import e2m1, ptx
from .pairs import (
    alternate,
    largest,
    load_pairs,
    locate_runs,
    low_bytes,
    nibbles,
    run_amax,
    shared_amax,
    sign_nibbles,
    store_words,
    widen,
)

PAIRS = tl.constexpr(16)
ROUNDER = tl.constexpr(1.5 * 2**23)  # Adding it leaves the nearest integer in the low bits, ties to even.
INT8_LARGEST, INT8_SMALLEST_SCALE = tl.constexpr(int8.LARGEST), tl.constexpr(int8.SMALLEST_SCALE)


@triton.jit(do_not_specialize=["runs"])
def encode_kernel(
    values,
    data,
    scales,
    runs,
    nan_scale,
    RUNS: tl.constexpr,
    SHARING: tl.constexpr,
    LARGEST: tl.constexpr,
    NORMALIZE: tl.constexpr,
    ENCODE: tl.constexpr,
    NATIVE: tl.constexpr,
):
    """Whole blocks in a contiguous tensor need no rows. SHARING runs make a block."""
    run = tl.program_id(0) * RUNS + tl.arange(0, RUNS)
    pairs = load_pairs(values + run * PAIRS, run < runs, PAIRS)
    words, stored, amax = ENCODE(pairs, SHARING, LARGEST, NORMALIZE, NATIVE)
    store_words(data, run, words, is_finite(amax), run < runs)
    stored = tl.where(is_finite(amax), stored, nan_scale).to(scales.dtype.element_ty)
    tl.store(scales + run // SHARING, stored, (run < runs) & (run % SHARING == 0))


@triton.jit
def minifloats(
    pairs, SHARING: tl.constexpr, LARGEST: tl.constexpr, NORMALIZE: tl.constexpr, NATIVE: tl.constexpr
):
    """MX and FP8 multiply a block by one factor."""
    amax = shared_amax(run_amax(pairs), SHARING)
    factor, stored = _normalize_one(amax, LARGEST, NORMALIZE)
    even, odd = widen(pairs)
    even, odd = even * factor, odd * factor
    if LARGEST == E2M1_MAX:
        words = e2m1.words(e2m1.prepare(even, NATIVE), e2m1.prepare(odd, NATIVE), pairs, NATIVE)
    else:
        a, c = alternate(even)
        b, d = alternate(odd)
        words = ptx.e4m3_word(a, b, c, d)
    return words, stored, amax


@triton.jit
def int4(pairs, SHARING: tl.constexpr, LARGEST: tl.constexpr, NORMALIZE: tl.constexpr, NATIVE: tl.constexpr):
    """No quotient reaches 7.5, so none needs a clamp. The offset of 8 is even, and leaves ties alone."""
    amax = run_amax(pairs)
    reciprocal, scale = _normalize_one(amax, LARGEST, NORMALIZE)
    even, odd = widen(pairs)
    even, odd = _divide(even, scale[:, None], reciprocal), _divide(odd, scale[:, None], reciprocal)
    return low_bytes(nibbles(even + (ROUNDER + 8), odd + (ROUNDER + 8))), scale, amax


@triton.jit
def hifloat4(
    pairs, SHARING: tl.constexpr, LARGEST: tl.constexpr, NORMALIZE: tl.constexpr, NATIVE: tl.constexpr
):
    """A BF16 value times the BF16 gain has 16 bits, so it is a tie, or 2^-16 of itself away from one.

    A gain that is 2^-20 too large therefore sends ties away from zero, and moves nothing else.
    """
    fours = largest(pairs, 8)
    amax = shared_amax(as_float(tl.max(as_bits(fours), axis=1)), SHARING)
    code, gain = hif4.scale_and_gain(amax)
    left, right = alternate(fours * gain[:, None])
    by_eight = tl.maximum(left, right) >= 4
    limit = tl.where(by_eight, 4.0, 2.0)
    gain = gain[:, None] * (1 + 2.0**-20)
    gain = tl.where(by_eight, 2 * gain, 4 * gain)
    factor = tl.interleave(
        tl.where(left >= limit, gain * 0.5, gain), tl.where(right >= limit, gain * 0.5, gain)
    )
    even, odd = widen(pairs)
    factor = tl.interleave(factor, factor)
    even = tl.minimum(ptx.fma(tl.abs(even), factor, ROUNDER), ROUNDER + 7)
    odd = tl.minimum(ptx.fma(tl.abs(odd), factor, ROUNDER), ROUNDER + 7)

    eight, half = tl.arange(0, 4)[None, :], tl.arange(0, pairs.shape[0]) % 2
    eights = tl.sum(tl.where(by_eight, 0x100 << eight, 0), axis=1)
    by_four = tl.where(left >= limit, 0x10000, 0) | tl.where(right >= limit, 0x20000, 0)
    flags = (eights << (4 * half)) | (tl.sum(by_four << (2 * eight), axis=1) << (8 * half))
    flags = tl.reshape(flags, (pairs.shape[0] // 2, 2))
    flags = tl.reshape(tl.broadcast_to(tl.sum(flags, axis=1, keep_dims=True), flags.shape), amax.shape)
    return low_bytes(nibbles(even, odd)) | sign_nibbles(pairs), code | flags, amax


@triton.jit(do_not_specialize=["height", "runs"])
def int8_kernel(values, data, scales, height, runs, ROWS: tl.constexpr, RUNS: tl.constexpr):
    """Unlike the plain kernel, it finds the scales too, while the rows are in registers."""
    row, place, inside = locate_runs(height, runs, ROWS, RUNS)
    run = row * runs + place
    pairs = load_pairs(values + run * PAIRS, inside, PAIRS)
    amax = shared_amax(run_amax(pairs), RUNS)
    scale = tl.maximum(tl.div_rn(amax, INT8_LARGEST), INT8_SMALLEST_SCALE)
    tl.store(scales + row, tl.where(is_finite(amax), scale, float("nan")), inside & (place == 0))

    lift = tl.where(scale < 1, 2.0**32, 1.0)[:, None]  # Keeps the remainders out of the subnormals.
    divisor = scale[:, None] * lift
    even, odd = widen(pairs)
    quotients = _divide(tl.interleave(even, odd) * lift, divisor, tl.div_rn(1.0, divisor))
    store_words(data, run, low_bytes(as_bits(quotients + ROUNDER)), is_finite(amax), inside)


@triton.jit
def _normalize_one(amax, LARGEST: tl.constexpr, NORMALIZE: tl.constexpr):
    """What a format makes of a magnitude of 1, as a column, and its stored scales."""
    one, stored = NORMALIZE(tl.full((amax.shape[0], 1, 1), 1.0, tl.float32), amax[:, None], LARGEST)
    return tl.reshape(one, (amax.shape[0], 1)), tl.reshape(stored, amax.shape)


@triton.jit
def _divide(x, divisor, reciprocal):
    """Markstein's correction of a product by its remainder. A test tries every BF16 value with every scale."""
    estimate = x * reciprocal
    return ptx.fma(ptx.fma(estimate, -divisor, x), reciprocal, estimate)
