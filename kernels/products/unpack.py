"""NVFP4 to BF16 in registers, for GPUs without FP4 instructions.

A code times its block scale has six significant bits, so BF16 holds it exactly. Everything works on pairs of
BF16 in one 32-bit word, and nothing is converted: a small float's bits, put at the low end of BF16's exponent,
already mean its value times a power of two, subnormals included.
"""

import triton
import triton.language as tl

from ..formats.triton_parts import tiles
from ..formats.triton_parts.elements import E4M3_NAN, as_bits, as_float

# The interpreter has no inline assembly, and its BF16 products are wrong.
INTERPRETED = tl.constexpr(tiles.INTERPRETED)
# A code comes out times 2^-126, and a scale times 2^-120 * 2^119 * 2^119. Much more would overflow 448.
SHRINKAGE = tl.constexpr(2.0**-8)
PAIR_OF_2_TO_THE_119 = tl.constexpr(0x7B007B00)
PAIR_OF_NANS = tl.constexpr(0x7FC07FC0)
SIGNS_AND_MAGNITUDES = tl.constexpr(0x81C081C0 - 2**32)


@triton.jit
def unpack(words, scales, RUN: tl.constexpr):
    """Codes times block scales times SHRINKAGE, in an order that is the same for both operands.

    `words` is (..., rows, 2 * blocks), and `scales` is (..., rows, blocks). Tensor cores deal a row to
    four threads in turn, RUN values each. Since a sum may take any order, each thread's values are put where
    it is dealt them, and none moves between threads.
    """
    scales = scales.to(tl.int32)
    scales = tl.where(scales == E4M3_NAN, PAIR_OF_NANS, scales * 0x00100010)
    scales = _multiply_pairs(_multiply_pairs(scales, PAIR_OF_2_TO_THE_119), PAIR_OF_2_TO_THE_119)
    scales = tl.interleave(scales, scales)
    values = tl.join(_two_pairs(words, scales), _two_pairs(words >> 8, scales))

    width: tl.constexpr = words.shape[-1]
    # By row, thread, word, half of a pair, and pair.
    by_thread = tl.reshape(values, (words.numel // width, 4, width // 4, 2, 4))
    dealt = tl.permute(by_thread, (0, 2, 4, 1, 3) if RUN == 2 else (0, 2, 1, 4, 3))
    return tl.reshape(dealt, words.shape[:-1] + [8 * width])  # noqa: RUF005 (Triton has no such syntax)


@triton.jit
def _two_pairs(words, scales):
    """The codes in the low byte of each half-word. One multiplication copies a code to bits 6 and 12."""
    first = ((words & 0x000F000F) * 0x1040) & SIGNS_AND_MAGNITUDES
    second = ((words & 0x00F000F0) * 0x0104) & SIGNS_AND_MAGNITUDES
    return tl.join(_halves(_multiply_pairs(first, scales)), _halves(_multiply_pairs(second, scales)))


@triton.jit
def _multiply_pairs(a, b):
    if INTERPRETED:
        b = tl.zeros_like(a) + b
        low, high = as_float(a << 16) * as_float(b << 16), as_float(a & -0x10000) * as_float(b & -0x10000)
        product = ((as_bits(low) >> 16) & 0xFFFF) | (as_bits(high) & -0x10000)
    else:
        # Ampere has only the multiply-add. Adding -0 changes nothing.
        assembly: tl.constexpr = (
            "{ .reg .b32 zero; mov.b32 zero, 0x80008000; fma.rn.bf16x2 $0, $1, $2, zero; }"
        )
        product = tl.inline_asm_elementwise(assembly, "=r,r,r", [a, b], tl.int32, is_pure=True, pack=1)
    return product


@triton.jit
def _halves(pairs):
    if INTERPRETED:
        halves = as_float(tl.join(pairs << 16, pairs & -0x10000))
    else:
        halves = tl.join(pairs.to(tl.int16), (pairs >> 16).to(tl.int16)).to(tl.bfloat16, bitcast=True)
    return halves
