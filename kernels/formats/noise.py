"""The noise of stochastic rounding: a hash of a row's key and a column, so that none of it touches memory.

One hash serves two neighbours with 16 bits each, so a rounding's chance is right to within 2^-16.
"""

import torch
from torch import Size, Tensor

from .triton_parts.jit import jit, tl

# The multipliers and shifts of MurmurHash3's finalizer. A random key makes its first shift needless.
FIRST, SECOND = 0x85EBCA6B, 0xC2B2AE35
_FIRST, _SECOND = tl.constexpr(FIRST), tl.constexpr(SECOND)


def draw_keys(like: Tensor) -> Tensor:
    """Random int32 from PyTorch's generator for the device."""
    return torch.randint(-(2**31), 2**31, like.shape, dtype=torch.int32, device=like.device)


def noise(keys: Tensor, shape: Size) -> Tensor:
    """Uniform float32 in [0, 1), for a column of keys. `shape` starts with the rows."""
    pairs = torch.arange(shape[1:].numel() // 2, dtype=torch.int32, device=keys.device)
    bits = torch.add(keys, pairs, alpha=FIRST - 2**32)
    bits.bitwise_xor_(_shift_right(bits, 13)).mul_(SECOND - 2**32)
    bits.bitwise_xor_(_shift_right(bits, 16))
    return bits.view(torch.uint16).float().mul_(2.0**-16).view(shape)


def _shift_right(bits: Tensor, places: int) -> Tensor:
    """With zeros coming in: PyTorch can't shift unsigned words."""
    return (bits >> places).bitwise_and_((1 << (32 - places)) - 1)


@jit
def random_bits(keys: tl.tensor, pairs: tl.tensor) -> tl.tensor:
    """The hash in Triton, as uint32, for pairs counted from a row's start. The even column has the low bits."""
    bits = keys.to(tl.uint32, bitcast=True) + pairs.to(tl.uint32, bitcast=True) * _FIRST
    bits = (bits ^ (bits >> 13)) * _SECOND
    return bits ^ (bits >> 16)
