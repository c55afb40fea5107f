"""The element types in Triton: the counterpart of `elements.py`.

Rounding works on the bits. Triton's own E4M3 casts do not compile for sm_80, and are wrong in its
interpreter.
"""

# Triton reads a kernel's annotations itself, so only the constexpr ones are written.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

import triton
import triton.language as tl

from . import elements

FLOAT32_MAX = tl.constexpr(elements.FLOAT32_MAX)
FLOAT32_EXPONENT_MASK = tl.constexpr(elements.FLOAT32_EXPONENT_MASK)
FLOAT32_NAN_BITS = tl.constexpr(0x7FC00000)
E2M1_MAX = tl.constexpr(elements.E2M1.largest)
E4M3_MAX = tl.constexpr(elements.E4M3.largest)
E4M3_NAN = tl.constexpr(elements.E4M3_NAN)
E8M0_NAN = tl.constexpr(elements.E8M0_NAN)


@triton.jit
def as_bits(x):
    return x.to(tl.int32, bitcast=True)


@triton.jit
def as_float(bits):
    return bits.to(tl.float32, bitcast=True)


@triton.jit
def magnitude_bits(x):
    """Magnitudes order as their bits do, with NaN on top, whereas a float maximum would drop NaN."""
    return as_bits(x) & 0x7FFFFFFF


@triton.jit
def is_finite(x):
    return magnitude_bits(x) < FLOAT32_EXPONENT_MASK


@triton.jit
def round_e2m1(magnitude):
    """The nearest value and its code."""
    return _round(tl.minimum(magnitude, E2M1_MAX), MANTISSA_BITS=1, MIN_EXPONENT=0)


@triton.jit
def round_e4m3(magnitude):
    """The nearest value and its code."""
    return _round(tl.minimum(magnitude, E4M3_MAX), MANTISSA_BITS=3, MIN_EXPONENT=-6)


@triton.jit
def with_sign(codes, sign_of, BITS: tl.constexpr):
    return codes | ((as_bits(sign_of) >> 31) & (1 << (BITS - 1)))


@triton.jit
def decode_e2m1(codes):
    return _decode(codes, BITS=4, MANTISSA_BITS=1, MIN_EXPONENT=0)


@triton.jit
def decode_e4m3(codes):
    values = _decode(codes, BITS=8, MANTISSA_BITS=3, MIN_EXPONENT=-6)
    return as_float(tl.where((codes & 0x7F) == E4M3_NAN, FLOAT32_NAN_BITS, as_bits(values)))


@triton.jit
def e8m0_round_up(x):
    """The code of the smallest power of two that is at least `x`. Code 0 is 2^-127, bit 22 in float32."""
    bits = as_bits(x)
    return tl.where(bits <= (1 << 22), 0, ((bits - 1) >> 23) + 1)


@triton.jit
def decode_e8m0(codes):
    return as_float(tl.where(codes == E8M0_NAN, FLOAT32_NAN_BITS, tl.maximum(codes << 23, 1 << 22)))


@triton.jit
def _round(magnitude, MANTISSA_BITS: tl.constexpr, MIN_EXPONENT: tl.constexpr):
    """See `Minifloat`: adding the carrier rounds to the type's step, and counts the steps."""
    dropped_bits: tl.constexpr = 23 - MANTISSA_BITS
    smallest_exponent: tl.constexpr = (MIN_EXPONENT + 127) << 23
    exponent = tl.maximum(as_bits(magnitude) & FLOAT32_EXPONENT_MASK, smallest_exponent)
    carrier = exponent + (dropped_bits << 23)
    total = magnitude + as_float(carrier)
    codes = (as_bits(total) - carrier) + ((exponent - smallest_exponent) >> dropped_bits)
    return total - as_float(carrier), codes


@triton.jit
def _decode(codes, BITS: tl.constexpr, MANTISSA_BITS: tl.constexpr, MIN_EXPONENT: tl.constexpr):
    unsigned = codes & ((1 << (BITS - 1)) - 1)
    normal = (unsigned << (23 - MANTISSA_BITS)) + ((MIN_EXPONENT + 126) << 23)
    subnormal = as_bits(unsigned.to(tl.float32) * (2.0 ** (MIN_EXPONENT - MANTISSA_BITS)))
    bits = tl.where(unsigned < (1 << MANTISSA_BITS), subnormal, normal)
    return as_float(bits | ((codes >> (BITS - 1)) << 31))
