"""Inline PTX for Triton's interpreter, which has none. It follows the PTX manual, and no GPU vouches for it."""

import re
from types import SimpleNamespace

import ml_dtypes
import numpy as np
from triton.runtime.interpreter import TensorHandle

ELEMENTS = {"e4m3x2": (ml_dtypes.float8_e4m3fn, 448, 8), "e2m1x2": (ml_dtypes.float4_e2m1fn, 6, 4)}


def inline_asm(assembly, constraints, arguments, types, is_pure, pack):
    """Every register is an array of uint32."""
    registers = {f"${i}": np.array(a.data).view(np.uint32) for i, a in enumerate(arguments, len(types))}
    for name, operands in re.findall(
        r"(?<![\w.])([a-z][\w.]+) ([^;]+);", re.sub(r"\.reg[^;]+;", "", assembly)
    ):
        target, *sources = re.findall(r"[$\w]+", operands)
        if operands.startswith("{"):
            registers[target], registers[sources[0]] = (
                registers[sources[1]] & 0xFFFF,
                registers[sources[1]] >> 16,
            )
        else:
            registers[target] = execute(name, *(registers[source] for source in sources)).view(np.uint32)
    dtypes = [np.float32 if kind == "=f" else np.int32 for kind in constraints.split(",")]
    return SimpleNamespace(
        get_result=lambda i: TensorHandle(registers[f"${i}"].view(dtypes[i]), types[i].scalar)
    )


def execute(name, *words):
    floats = [word.view(np.float32) for word in words]
    match name.split("."):
        case ["mov", "b32"]:
            return sum(word << (32 // len(words) * i) for i, word in enumerate(words))
        case ["prmt", "b32"]:
            both = words[0].astype(np.uint64) | words[1].astype(np.uint64) << 32
            return sum((both >> 8 * (words[2] >> 4 * i & 7) & 0xFF) << 8 * i for i in range(4)).astype(
                np.uint32
            )
        case ["max", "NaN", "xorsign", "abs", "bf16x2"]:
            halves = (np.maximum(*(word >> shift & 0x7FFF for word in words)) for shift in (0, 16))
            low, high = (np.where(half > 0x7F80, 0x7FFF, half) for half in halves)
            return low | high << 16 | (words[0] ^ words[1]) & 0x80008000
        case ["fma", "rn" | "rp" as rounding, "f32"]:
            return fma(*floats, upward=rounding == "rp")
        case ["cvt", "rn", "satfinite", element, "f32"]:
            dtype, largest, bits = ELEMENTS[element]
            high, low = (
                x.clip(-largest, largest).astype(dtype).view(np.uint8).astype(np.uint32) for x in floats
            )
            return high << bits | low
        case ["cvt", "rn", "f16x2", "e2m1x2"]:
            codes = (
                code.astype(np.uint8).view(ml_dtypes.float4_e2m1fn) for code in (words[0] & 15, words[0] >> 4)
            )
            low, high = (code.astype(np.float16).view(np.uint16).astype(np.uint32) for code in codes)
            return high << 16 | low
        case ["cvt", "f32", "f16"]:
            return words[0].astype(np.uint16).view(np.float16).astype(np.float32)
    raise NotImplementedError(name)


def fma(a, b, c, upward=False):
    """The product is exact in float64. Rounding the sum to odd there keeps the second rounding right."""
    product = a.astype(np.float64) * b
    total = product + c
    part = total - product
    lost = (product - (total - part)) + (c - part)
    inexact_and_even = np.isfinite(total) & (lost != 0) & (total.view(np.int64) & 1 == 0)
    total = np.where(inexact_and_even, np.nextafter(total, np.copysign(np.inf, lost)), total)
    nearest = total.astype(np.float32)
    return np.where(upward & (nearest < total), np.nextafter(nearest, np.float32(np.inf)), nearest)
