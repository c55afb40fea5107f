"""The instructions that Triton has no name for. A pair is a word of two BF16, the even one in the low half."""

import triton
import triton.language as tl


@triton.jit
def larger(a, b):
    """The larger magnitude in each half of two pairs, or NaN. The signs are junk."""
    return tl.inline_asm_elementwise(
        "max.NaN.xorsign.abs.bf16x2 $0, $1, $2;", "=r,r,r", [a, b], tl.int32, True, 1
    )


@triton.jit
def pick_bytes(a, b, CHOICE: tl.constexpr):
    """Each hex digit of CHOICE names a byte: 0 to 3 are those of `a`, and 4 to 7 those of `b`."""
    choice = tl.full(a.shape, CHOICE, tl.int32)
    return tl.inline_asm_elementwise(
        "prmt.b32 $0, $1, $2, $3;", "=r,r,r,r", [a, b, choice], tl.int32, True, 1
    )


@triton.jit
def fma(a, b, c):
    """Rounds once, which `tl.fma` does not in the interpreter."""
    return tl.inline_asm_elementwise("fma.rn.f32 $0, $1, $2, $3;", "=f,f,f,f", [a, b, c], tl.float32, True, 1)


@triton.jit
def fma_upward(a, b, c):
    return tl.inline_asm_elementwise("fma.rp.f32 $0, $1, $2, $3;", "=f,f,f,f", [a, b, c], tl.float32, True, 1)


@triton.jit
def e4m3_word(a, b, c, d):
    """Four codes, the first in the low byte. Like the reference, it saturates and rounds ties to even."""
    assembly: tl.constexpr = """{ .reg .b16 low, high;
        cvt.rn.satfinite.e4m3x2.f32 low, $2, $1;
        cvt.rn.satfinite.e4m3x2.f32 high, $4, $3;
        mov.b32 $0, {low, high}; }"""
    return tl.inline_asm_elementwise(assembly, "=r,f,f,f,f", [a, b, c, d], tl.int32, True, 1)


@triton.jit
def e2m1_word(a, b, c, d, e, f, g, h):
    """Eight codes likewise, from Blackwell on."""
    assembly: tl.constexpr = """{ .reg .b8 b0, b1, b2, b3;
        cvt.rn.satfinite.e2m1x2.f32 b0, $2, $1;
        cvt.rn.satfinite.e2m1x2.f32 b1, $4, $3;
        cvt.rn.satfinite.e2m1x2.f32 b2, $6, $5;
        cvt.rn.satfinite.e2m1x2.f32 b3, $8, $7;
        mov.b32 $0, {b0, b1, b2, b3}; }"""
    values = [a, b, c, d, e, f, g, h]
    return tl.inline_asm_elementwise(assembly, "=r,f,f,f,f,f,f,f,f", values, tl.int32, True, 1)


@triton.jit
def nearest_e2m1(a, b):
    """Two values rounded to E2M1, in float32, from Blackwell on."""
    assembly: tl.constexpr = """{ .reg .b8 codes; .reg .b16 low, high; .reg .b32 both;
        cvt.rn.satfinite.e2m1x2.f32 codes, $3, $2;
        cvt.rn.f16x2.e2m1x2 both, codes;
        mov.b32 {low, high}, both;
        cvt.f32.f16 $0, low;
        cvt.f32.f16 $1, high; }"""
    return tl.inline_asm_elementwise(assembly, "=f,=f,f,f", [a, b], (tl.float32, tl.float32), True, 1)
