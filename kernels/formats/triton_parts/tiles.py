"""Tiling for the Triton kernels. A program owns a few rows, and walks along them one tile at a time."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

INTERPRETED = triton.knobs.runtime.interpret
WARPS = 4
# 16 values to a thread. The interpreter pays for each program instead, so it gets far larger tiles.
TILE_VALUES = 2**15 if INTERPRETED else 16 * 32 * WARPS
MIN_COLUMNS, MAX_COLUMNS = 128, 2048
# A fused multiply-add skips a rounding, and so would change the bits.
COMPILER_OPTIONS = {"num_warps": WARPS, "enable_fp_fusion": False}


def tile_shape(width: int, tile_rows: int = 1) -> dict[str, int]:
    """Where rows share scales, a program owns exactly those that do."""
    columns = min(max(triton.next_power_of_2(width), MIN_COLUMNS), MAX_COLUMNS)
    if tile_rows > 1:
        return {"ROWS": tile_rows, "COLUMNS": min(columns, max(TILE_VALUES // tile_rows, MIN_COLUMNS))}
    return {"ROWS": TILE_VALUES // columns, "COLUMNS": columns}


def on_device_of(x: Tensor) -> AbstractContextManager[object]:
    """Triton launches on the current device, wherever the tensors are."""
    if not (x.is_cuda or INTERPRETED):
        raise ValueError(
            f"The Triton kernels need a CUDA tensor, and this one is on {x.device}. Use "
            "backend='torch', or set TRITON_INTERPRET=1 before Triton is imported."
        )
    return torch.cuda.device(x.device) if x.is_cuda else nullcontext()


def launch(
    kernel: Any, values: Tensor, *packed: Tensor | None, tile_rows: int = 1, **constants: object
) -> None:
    """Run a kernel between a matrix with dense rows and the contiguous tensors of its stored form."""
    height, width = values.shape
    tile = tile_shape(width, tile_rows)
    grid = (triton.cdiv(height, tile["ROWS"]),)
    with on_device_of(values):
        kernel[grid](
            values, *packed, height, width, values.stride(0), **tile, **constants, **COMPILER_OPTIONS
        )


@triton.jit
def own_rows(ROWS: tl.constexpr):
    """As a column, in 64 bits: a row times its stride may pass 2^31."""
    return tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]


@triton.jit
def first_column():
    """Starts a `while` loop over tiles. Triton 3.6 cannot interpret `range(width)` under NumPy 2.4."""
    return tl.full((), 0, tl.int64)


@triton.jit
def locate(matrix, rows, start, height, width, stride, COLUMNS: tl.constexpr):
    """The pointers to a tile, and which of them lie inside the matrix."""
    columns = start + tl.arange(0, COLUMNS)[None, :]
    return matrix + rows * stride + columns, (rows < height) & (columns < width)


@triton.jit
def load_values(matrix, rows, start, height, width, stride, COLUMNS: tl.constexpr):
    """A tile in float32, padded with zeros."""
    pointers, inside = locate(matrix, rows, start, height, width, stride, COLUMNS)
    return widen(tl.load(pointers, inside, other=0.0))


@triton.jit
def widen(x):
    if x.dtype == tl.bfloat16:
        # By hand, because the interpreter's cast gets subnormals wrong.
        x = (x.to(tl.int16, bitcast=True).to(tl.int32) << 16).to(tl.float32, bitcast=True)
    return x.to(tl.float32)


@triton.jit
def store_values(matrix, tile, rows, start, height, width, stride):
    pointers, inside = locate(matrix, rows, start, height, width, stride, tile.shape[1])
    tl.store(pointers, tile, inside)


@triton.jit
def load_bytes(matrix, rows, start, height, width, COLUMNS: tl.constexpr):
    """A tile of a contiguous byte matrix, in int32."""
    pointers, inside = locate(matrix, rows, start, height, width, width, COLUMNS)
    return tl.load(pointers, inside, other=0).to(tl.int32)


@triton.jit
def store_bytes(matrix, tile, rows, start, height, width):
    store_values(matrix, tile.to(tl.uint8), rows, start, height, width, width)


@triton.jit
def store_codes(data, codes, rows, start, height, padded_width, BITS: tl.constexpr):
    """Pack a tile of codes, of shape (rows, blocks, block). `start` and `padded_width` count codes."""
    if BITS == 4:
        low, high = tl.split(tl.reshape(codes, (codes.shape[0], codes.shape[1] * codes.shape[2] // 2, 2)))
        store_bytes(data, low | (high << 4), rows, start // 2, height, padded_width // 2)
    else:
        flat = tl.reshape(codes, (codes.shape[0], codes.shape[1] * codes.shape[2]))
        store_bytes(data, flat, rows, start, height, padded_width)


@triton.jit
def load_codes(data, rows, start, height, padded_width, COLUMNS: tl.constexpr, BITS: tl.constexpr):
    if BITS == 4:
        pairs = load_bytes(data, rows, start // 2, height, padded_width // 2, COLUMNS // 2)
        codes = tl.interleave(pairs & 0xF, pairs >> 4)
    else:
        codes = load_bytes(data, rows, start, height, padded_width, COLUMNS)
    return codes


@triton.jit
def block_amax(x, TILED: tl.constexpr):
    """Each block's largest magnitude, or that of its tile. The bits order NaN on top."""
    bits = tl.max(x.to(tl.int32, bitcast=True) & 0x7FFFFFFF, axis=2)
    if TILED:
        bits = tl.broadcast_to(tl.max(bits, axis=0, keep_dims=True), bits.shape)
    return bits.to(tl.float32, bitcast=True)
