"""Rounding to E2M1. With NATIVE, Blackwell's conversion does it. Otherwise the float32 adder does.

As in `Minifloat`, adding a carrier to a magnitude leaves the number of steps in the sum's low bits. Here the
carrier is the magnitude's binade, 1, 2 or 4, times CARRIER. Each binade adds two to the code, so the code is
the low byte of `sum + (sum >> 22)`. The shift also brings down twice the exponent of 2^22, and CARRIER's extra
214 steps make that up to 512. They are even, so ties still go to the even code.
"""

import triton
import triton.language as tl

from ..triton_parts.elements import E2M1_MAX, FLOAT32_EXPONENT_MASK, as_bits, as_float
from . import ptx
from .pairs import alternate, low_bytes, nibbles, sign_nibbles

CARRIER = tl.constexpr(2.0**22 + 214 * 0.5)


@triton.jit
def prepare(x, NATIVE: tl.constexpr):
    """What `words` takes: the sum with the carrier, or `x` itself for the hardware."""
    if not NATIVE:
        magnitude, binade = _clamp(x)
        x = tl.fma(binade, CARRIER, magnitude)  # The product is exact.
    return x


@triton.jit
def prepare_stochastically(x, draws):
    """`draws` are 64 plus half of the noise, which makes `binade * (draws - 64)` that share of a step.

    The reference rounds up if the fraction of a step exceeds the noise: it takes the ceiling of steps less
    noise. Rounding upward twice gives that ceiling, since the first grid contains the second.
    """
    magnitude, binade = _clamp(x)
    return ptx.fma_upward(binade, CARRIER + 64, ptx.fma_upward(binade, -draws, magnitude))


@triton.jit
def magnitudes(even, odd, NATIVE: tl.constexpr):
    """The magnitudes of unprepared values, rounded to nearest."""
    if NATIVE:
        even, odd = ptx.nearest_e2m1(even, odd)
        even, odd = tl.abs(even), tl.abs(odd)
    else:
        even = tl.fma(_clamp(even)[1], -CARRIER, prepare(even, False))
        odd = tl.fma(_clamp(odd)[1], -CARRIER, prepare(odd, False))
    return even, odd


@triton.jit
def words(even, odd, pairs, NATIVE: tl.constexpr):
    """The packed codes of prepared values, which have the signs of `pairs`."""
    if NATIVE:
        a, c, e, g = _every_fourth(even)
        b, d, f, h = _every_fourth(odd)
        packed = ptx.e2m1_word(a, b, c, d, e, f, g, h)
    else:
        both = nibbles(even, odd)  # One shift serves two sums.
        packed = low_bytes(both + (both >> 22)) | sign_nibbles(pairs)
    return packed


@triton.jit
def _every_fourth(x):
    even, odd = alternate(x)
    first, third = alternate(even)
    second, fourth = alternate(odd)
    return first, second, third, fourth


@triton.jit
def _clamp(x):
    magnitude = tl.minimum(tl.abs(x), E2M1_MAX)
    return magnitude, as_float(as_bits(tl.maximum(magnitude, 1.0)) & FLOAT32_EXPONENT_MASK)
