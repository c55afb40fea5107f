"""Which calls have a tuned kernel, and how to launch it."""

from typing import Any

import torch
import triton
from torch import Tensor

from ..base import Codec, as_rows
from ..block_codec import BlockCodec
from ..fp8 import FP8
from ..hif4 import HiF4
from ..int4 import Int4
from ..int8 import Int8
from ..mx import MX
from ..nvfp4.codec import NVFP4Codec
from ..nvfp4.kernel import WIDEST_ROW
from ..nvfp4.layout import full_range
from ..triton_parts import tiles
from . import blocks, nvfp4

HOPPER, BLACKWELL = 90, 100
THREAD_VALUES = 64  # Enough to spread a row's own costs thin.
TILE_VALUES = 2**15 if tiles.INTERPRETED else THREAD_VALUES * 32 * tiles.WARPS
TILES_ACROSS = 2**16 - 1  # CUDA's limit on a grid's second dimension.
RUN = 2 * blocks.PAIRS.value
ENCODERS = {MX: blocks.minifloats, FP8: blocks.minifloats, Int4: blocks.int4, HiF4: blocks.hifloat4}


def fits(codec: Codec, x: Tensor, stored: list[Tensor]) -> bool:
    """Whole blocks of BF16 in one aligned piece, within 32-bit offsets, and with rows that fit the grid."""
    return (
        isinstance(codec, (*ENCODERS, NVFP4Codec, Int8))
        and not getattr(codec, "tiled", False)
        and x.dtype == torch.bfloat16
        and x.is_contiguous()
        and x.numel() < 2**31
        and x.shape[-1] % codec.block == 0
        and x.shape[-1] <= (WIDEST_ROW if holds_rows(codec) else TILES_ACROSS * TILE_VALUES)
        and all(tensor.data_ptr() % 16 == 0 for tensor in (x, *stored))
    )


def holds_rows(codec: Codec) -> bool:
    return isinstance(codec, Int8) or (isinstance(codec, NVFP4Codec) and codec.finds_amax)


def tile_columns(codec: Codec, width: int) -> int:
    """A kernel's binary depends on the input's shape only through this."""
    if isinstance(codec, BlockCodec):
        return TILE_VALUES
    return int(min(triton.next_power_of_2(width), WIDEST_ROW if holds_rows(codec) else TILE_VALUES))


def encode(codec: Codec, x: Tensor, stored: list[Tensor], capability: int) -> None:
    height, width = as_rows(x).shape
    columns = tile_columns(codec, width)
    rows = max(1, TILE_VALUES // columns)
    grid = triton.cdiv(height, rows), triton.cdiv(width, columns)
    # Flat first: a dimension of one may have an odd stride, which a view as words refuses.
    tensors = x.view(-1).view(torch.int32), stored[0].view(torch.int32), stored[1]
    options: dict[str, Any] = tiles.COMPILER_OPTIONS | {"num_warps": rows * columns // (32 * THREAD_VALUES)}
    with tiles.on_device_of(x):
        if isinstance(codec, NVFP4Codec):
            amax, _ = codec.per_row(x, stored[2])
            nvfp4.encode_kernel[grid](
                *(*tensors, amax, codec.keys, height, width // codec.block),
                ROWS=rows,
                RUNS=columns // codec.block,
                FULL_RANGE=full_range(codec.four_over_six),
                FIND_AMAX=codec.finds_amax,
                FOUR_OVER_SIX=codec.four_over_six,
                NATIVE=capability >= BLACKWELL and not codec.stochastic,
                **options,
            )
        elif isinstance(codec, BlockCodec):
            blocks.encode_kernel[(triton.cdiv(x.numel(), columns),)](
                *(*tensors, x.numel() // RUN, codec.nan_scale),
                RUNS=columns // RUN,
                SHARING=codec.block // RUN,
                LARGEST=codec.element.largest,
                NORMALIZE=codec.kernels().normalize,
                ENCODE=ENCODERS[type(codec)],
                NATIVE=capability >= BLACKWELL,
                **options,
            )
        else:
            blocks.int8_kernel[grid](
                *tensors, height, width // RUN, ROWS=rows, RUNS=columns // RUN, **options
            )
