"""The rounding of an FP8 KV cache."""

import math

from torch import Tensor

from .blocks import divide
from .elements import E4M3
from .table import check_input


def round_kv(x: Tensor, scale: float = 1.0) -> Tensor:
    """Keys or values as they come back from an E4M3 cache, in the type of `x`.

    Such a cache has no block scales, only one fixed `scale` for a layer's keys and one for its values,
    which is 1 unless a checkpoint brings its own. Larger magnitudes than 448 times the scale saturate;
    NaN and infinity become NaN.
    """
    if not 0 < scale < math.inf:
        raise ValueError(f"A KV cache's scale must be positive and finite, not {scale}. Leave it out for 1.")
    values = check_input(x).float()
    rounded = E4M3.round(divide(values.abs(), scale)).mul_(scale).copysign_(values)
    return rounded.masked_fill_(values.isinf(), math.nan).to(x.dtype)
