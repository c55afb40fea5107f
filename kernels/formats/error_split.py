"""MXFP4's error in three parts, after arXiv 2605.20402.

The abstract names the parts and says that their sum is exact. Their formulas here are halfbyte's own reading.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from .blocks import divide, from_blocks, largest, to_blocks
from .elements import E2M1
from .mx import MX
from .table import check_input, fake_quantize


class ErrorSplit(NamedTuple):
    """Float32 tensors that add up to `Q(x) - x` exactly. Their squares do not add up to its square."""

    scale_bias: Tensor  # From rounding the scale to a power of two.
    deadzone: Tensor  # From values so far under their block's largest that they become zero.
    grid_noise: Tensor  # From rounding the others to E2M1.


def split_mxfp4_error(x: Tensor) -> ErrorSplit:
    """Compare MXFP4 with the same quantizer under the unrounded scale `b / 6`, for a block's largest `b`."""
    x = check_input(x).float()
    blocks = to_blocks(x, MX.block)
    magnitude = blocks.abs()
    amax = largest(magnitude)[..., None]
    scale = divide(amax, E2M1.largest).clamp_(min=torch.finfo(torch.float32).tiny)
    ideal = from_blocks(E2M1.round(magnitude / scale).mul_(scale).copysign_(blocks), x.shape[-1])
    dead = from_blocks(magnitude <= divide(amax, 24), x.shape[-1])
    # Each difference has a zero or two numbers within a factor of two, so float32 does not round it.
    rest = ideal - x
    return ErrorSplit(fake_quantize(x, "mxfp4") - ideal, rest.where(dead, 0.0), rest.masked_fill(dead, 0.0))
