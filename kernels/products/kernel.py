"""The packed matmul in Triton. `reference.py` has its reference.

A program computes `w @ x.T` for its tile, since tensor cores need many rows on the left and few on the right.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ..formats.triton_parts.tiles import on_device_of
from .reference import Operand
from .tiles import HOPPER, NATIVE, choose_tile
from .unpack import INTERPRETED, SHRINKAGE, unpack


def multiply(x: Operand, w: Operand, counts: Tensor | None, out: Tensor) -> None:
    if INTERPRETED and out.dtype == torch.bfloat16:  # The interpreter does not round this cast.
        wide = out.float()
        multiply(x, w, counts, wide)
        out.copy_(wide)
        return
    tokens, outputs = out.shape
    experts = 1 if counts is None else len(counts)
    in_use = min(experts, tokens)
    with on_device_of(out):
        capability = HOPPER if INTERPRETED else triton.runtime.driver.active.get_current_target().arch
        native, tile = (
            capability in NATIVE,
            choose_tile(capability, triton.cdiv(tokens, in_use), in_use * outputs, x.scales.shape[1]),
        )
        # Every expert in use may end in a tile that is not full.
        token_tiles = (tokens - in_use) // tile.tokens + in_use
        x_data, w_data = (data if native else data.view(torch.int32) for data in (x.data, w.data))
        matmul_kernel[(token_tiles * triton.cdiv(outputs, tile.outputs),)](
            *(out, x_data, x.scales, x.amax, x.unit, w_data, w.scales, w.amax, w.unit),
            *(None if counts is None else counts.to(out.device).contiguous(), tokens, outputs),
            EXPERTS=experts,
            BLOCKS=x.scales.shape[1],
            TOKENS=tile.tokens,
            OUTPUTS=tile.outputs,
            SPLITS=tile.splits,
            STEP=tile.step,
            NATIVE=native,
            RUN=2 if capability == HOPPER and tile.splits == 1 else 8,  # For wgmma, or for mma.sync.
            num_warps=tile.warps,
            num_stages=tile.stages,
            enable_fp_fusion=False,
        )


@triton.jit(do_not_specialize=["tokens"])
def matmul_kernel(
    out,
    x_data,
    x_scales,
    x_amax,
    x_unit,
    w_data,
    w_scales,
    w_amax,
    w_unit,
    counts,
    tokens,
    outputs,
    EXPERTS: tl.constexpr,
    BLOCKS: tl.constexpr,
    TOKENS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    SPLITS: tl.constexpr,
    STEP: tl.constexpr,
    NATIVE: tl.constexpr,
    RUN: tl.constexpr,
):
    tiles_across = tl.cdiv(outputs, OUTPUTS)
    token_tile = (tl.program_id(0) // tiles_across).to(tl.int64)
    if counts is None:
        expert, first, end = 0, token_tile * TOKENS, tokens
    else:
        expert, first, end = _find_expert(counts, token_tile, tokens, EXPERTS, TOKENS)
        if first >= end:
            return
    columns = (tl.program_id(0) % tiles_across) * OUTPUTS + tl.arange(0, OUTPUTS)
    x_rows, w_rows = first + tl.arange(0, TOKENS), expert * outputs + columns.to(tl.int64)
    x_inside = tl.arange(0, TOKENS) < tl.minimum(end - first, TOKENS).to(tl.int32)
    w_inside = columns < outputs
    if SPLITS > 1:  # A short matmul should not wait for these at its end. A large tile has no room for them.
        x_largest, w_largest = tl.load(x_amax + x_rows, x_inside), tl.load(w_amax + w_rows, w_inside)

    sums = tl.zeros((OUTPUTS, TOKENS) if SPLITS == 1 else (SPLITS, OUTPUTS, TOKENS), tl.float32)
    for start in range(0, BLOCKS, SPLITS * STEP):
        w, w_scale = _load(w_data, w_scales, w_rows, w_inside, start, BLOCKS, SPLITS, STEP)
        x, x_scale = _load(x_data, x_scales, x_rows, x_inside, start, BLOCKS, SPLITS, STEP)
        if NATIVE:
            w_scale = w_scale.to(tl.float8e4nv, bitcast=True)
            x_scale = x_scale.to(tl.float8e4nv, bitcast=True)
            sums = tl.dot_scaled(w, w_scale, "e2m1", tl.trans(x), x_scale, "e2m1", sums)
        else:
            w, x = unpack(w, w_scale, RUN), unpack(x, x_scale, RUN)
            sums = tl.dot(w, tl.trans(x) if SPLITS == 1 else tl.permute(x, (0, 2, 1)), sums)
    if SPLITS > 1:
        sums = tl.sum(sums, axis=0)
    else:
        x_largest, w_largest = tl.load(x_amax + x_rows, x_inside), tl.load(w_amax + w_rows, w_inside)
    if not NATIVE:
        sums *= 1 / (SHRINKAGE * SHRINKAGE)

    result = sums * ((x_largest * x_unit)[None, :] * (w_largest * w_unit)[:, None])
    tl.store(
        out + x_rows[None, :] * outputs + columns[:, None], result, x_inside[None, :] & w_inside[:, None]
    )


@triton.jit
def _find_expert(counts, token_tile, tokens, EXPERTS: tl.constexpr, TOKENS: tl.constexpr):
    """Whose tile this is, its first row, and where that expert's rows end. Wrong counts stay inside `x`."""
    experts = tl.arange(0, triton.next_power_of_2(EXPERTS))
    sizes = tl.maximum(tl.load(counts + experts, experts < EXPERTS, other=0), 0).to(tl.int64)
    tiles = tl.cdiv(sizes, TOKENS)
    earlier = tl.cumsum(tiles, axis=0) <= token_tile
    expert = tl.sum(earlier.to(tl.int64))
    first = token_tile * TOKENS - tl.sum(tl.where(earlier, tiles * TOKENS - sizes, 0))
    return expert, first, tl.minimum(tl.sum(tl.where(experts <= expert, sizes, 0)), tokens)


@triton.jit
def _load(data, scales, rows, inside, start, BLOCKS: tl.constexpr, SPLITS: tl.constexpr, STEP: tl.constexpr):
    """STEP blocks of each row, with a leading dimension if there are splits."""
    rows, inside = rows[:, None], inside[:, None]
    if SPLITS > 1:
        start += STEP * tl.arange(0, SPLITS)[:, None, None]
    per_block: tl.constexpr = 64 // data.dtype.element_ty.primitive_bitwidth
    items = start * per_block + tl.arange(0, STEP * per_block)[None, :]
    blocks = start + tl.arange(0, STEP)[None, :]
    data, scales = data + rows * (BLOCKS * per_block) + items, scales + rows * BLOCKS + blocks
    # Rows outside are never stored, and codes are always finite, so only the scales past the end must be zero.
    if BLOCKS % (SPLITS * STEP) == 0:
        tile = tl.load(data, inside), tl.load(scales, inside)
    else:
        tile = (
            tl.load(data, inside & (items < BLOCKS * per_block)),
            tl.load(scales, inside & (blocks < BLOCKS), other=0),
        )
    return tile
