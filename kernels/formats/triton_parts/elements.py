"""The element types in Triton: the counterpart of `formats/elements.py`.

Rounding works on the bits. Triton's own E4M3 casts do not compile for sm_80, and are wrong in its
interpreter.
"""

from .. import elements
from .jit import Kernel, jit, tl

FLOAT32_MAX = tl.constexpr(elements.FLOAT32_MAX)
FLOAT32_EXPONENT_MASK = tl.constexpr(elements.FLOAT32_EXPONENT_MASK)
FLOAT32_NAN_BITS = tl.constexpr(0x7FC00000)
E2M1_MAX = tl.constexpr(elements.E2M1.largest)
E4M3_MAX = tl.constexpr(elements.E4M3.largest)
E4M3_NAN = tl.constexpr(elements.E4M3_NAN)
E8M0_NAN = tl.constexpr(elements.E8M0_NAN)


@jit
def as_bits(x):
    return x.to(tl.int32, bitcast=True)


@jit
def as_float(bits):
    return bits.to(tl.float32, bitcast=True)


@jit
def magnitude_bits(x):
    """Magnitudes order as their bits do, with NaN on top, whereas a float maximum would drop NaN."""
    return as_bits(x) & 0x7FFFFFFF


@jit
def is_finite(x):
    return magnitude_bits(x) < FLOAT32_EXPONENT_MASK


@jit
def round_e2m1(magnitude):
    """The nearest value and its code."""
    return _round(tl.minimum(magnitude, E2M1_MAX), MANTISSA_BITS=1, MIN_EXPONENT=0)


@jit
def round_e2m1_stochastically(magnitude, noise):
    """One of the two neighbours, such that the mean over uniform `noise` in [0, 1) is the magnitude."""
    magnitude = tl.minimum(magnitude, E2M1_MAX)
    steps = magnitude * tl.where(magnitude < 2, 2.0, tl.where(magnitude < 4, 1.0, 0.5))
    below = steps.to(tl.int32).to(tl.float32)
    chosen = tl.where(steps - below > noise, below + 1, below)
    return chosen * tl.where(magnitude < 2, 0.5, tl.where(magnitude < 4, 1.0, 2.0))


@jit
def round_e4m3(magnitude):
    """The nearest value and its code."""
    return _round(tl.minimum(magnitude, E4M3_MAX), MANTISSA_BITS=3, MIN_EXPONENT=-6)


@jit
def with_sign(codes, sign_of, BITS: tl.constexpr):
    return codes | ((as_bits(sign_of) >> 31) & (1 << (BITS - 1)))


@jit
def encode_e2m1(magnitude, sign_of):
    _, codes = round_e2m1(magnitude)
    return with_sign(codes, sign_of, BITS=4)


@jit
def encode_e4m3(magnitude, sign_of):
    _, codes = round_e4m3(magnitude)
    return with_sign(codes, sign_of, BITS=8)


@jit
def decode_e2m1(codes):
    return _decode(codes, BITS=4, MANTISSA_BITS=1, MIN_EXPONENT=0)


@jit
def decode_e4m3(codes):
    values = _decode(codes, BITS=8, MANTISSA_BITS=3, MIN_EXPONENT=-6)
    return as_float(tl.where((codes & 0x7F) == E4M3_NAN, FLOAT32_NAN_BITS, as_bits(values)))


@jit
def decode_e8m0(codes):
    return as_float(tl.where(codes == E8M0_NAN, FLOAT32_NAN_BITS, tl.maximum(codes << 23, 1 << 22)))


@jit
def _round(magnitude, MANTISSA_BITS: tl.constexpr, MIN_EXPONENT: tl.constexpr):
    """See `Minifloat`: adding the carrier rounds to the type's step, and counts the steps."""
    dropped_bits: tl.constexpr = 23 - MANTISSA_BITS
    smallest_exponent: tl.constexpr = (MIN_EXPONENT + 127) << 23
    exponent = tl.maximum(as_bits(magnitude) & FLOAT32_EXPONENT_MASK, smallest_exponent)
    carrier = exponent + (dropped_bits << 23)
    total = magnitude + as_float(carrier)
    codes = (as_bits(total) - carrier) + ((exponent - smallest_exponent) >> dropped_bits)
    return total - as_float(carrier), codes


@jit
def _decode(codes, BITS: tl.constexpr, MANTISSA_BITS: tl.constexpr, MIN_EXPONENT: tl.constexpr):
    unsigned = codes & ((1 << (BITS - 1)) - 1)
    normal = (unsigned << (23 - MANTISSA_BITS)) + ((MIN_EXPONENT + 126) << 23)
    subnormal = as_bits(unsigned.to(tl.float32) * (2.0 ** (MIN_EXPONENT - MANTISSA_BITS)))
    bits = tl.where(unsigned < (1 << MANTISSA_BITS), subnormal, normal)
    return as_float(bits | ((codes >> (BITS - 1)) << 31))


CODERS: dict[elements.Element, tuple[Kernel, Kernel]] = {
    elements.E2M1: (encode_e2m1, decode_e2m1),
    elements.E4M3: (encode_e4m3, decode_e4m3),
}
