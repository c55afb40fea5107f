"""The table of formats, and `quantize`, which checks its arguments and looks one up."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import get_args

import torch
from torch import Tensor

from . import bf16, mxfp8, nvfp4
from .base import Backend, Options, Quantized, Scale


@dataclass(frozen=True)
class Format:
    quantize: Callable[[Tensor, Options], Quantized]
    outer_scale: Scale | None = None  # The default, for a format with a scale above its block scales.
    weights_only: bool = False


FORMATS = {
    "bf16": Format(bf16.quantize),
    "mxfp8": Format(mxfp8.quantize),
    "nvfp4": Format(nvfp4.quantize, outer_scale="per_token"),
    "nvfp4_w4a16": Format(nvfp4.quantize, outer_scale="per_tensor", weights_only=True),
}

INPUT_DTYPES = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


def quantize(
    x: Tensor,
    format: str,
    *,
    scale: Scale | None = None,
    four_over_six: bool = False,
    amax: Tensor | None = None,
    backend: Backend | None = None,
) -> Quantized:
    """Quantize `x` in blocks along its last dimension. The result carries no gradient.

    Args:
        format: `bf16`, `mxfp8`, `nvfp4` or `nvfp4_w4a16`.
        scale: Whether NVFP4's outer scale comes from each row (`per_token`, the default for `nvfp4`) or
            from all of `x` (`per_tensor`, the default for `nvfp4_w4a16`).
        four_over_six: Map each NVFP4 block's largest value to 4 or to 6, whichever errs less.
        amax: The largest magnitude behind NVFP4's outer scale, when it is shared with other tensors or
            fixed in advance. It broadcasts to `x.shape[:-1]`, and takes the place of `scale`.
        backend: `triton` or `torch`. Left out, it is Triton for CUDA tensors. The bits are the same.
    """
    entry = look_up(format, scale, four_over_six)
    if not isinstance(x, Tensor) or x.dtype not in INPUT_DTYPES:
        found = x.dtype if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(f"x must be a tensor of bfloat16, float16, float32 or float64, not {found}.")
    if x.ndim == 0:
        raise ValueError("x has no dimension for blocks to run along. Pass x.reshape(1).")
    if amax is not None:
        if entry.outer_scale is None:
            raise ValueError(f"{format} has no outer scale for amax to set. Leave it out, or use nvfp4.")
        amax = _amax_per_row(amax, x)
    options = Options(
        backend=_choose_backend(backend, x.device),
        scale=scale or entry.outer_scale or "per_token",
        four_over_six=four_over_six,
        amax=amax,
    )
    return entry.quantize(x.detach().float() if x.dtype == torch.float64 else x.detach(), options)


def look_up(format: str, scale: Scale | None = None, four_over_six: bool = False) -> Format:
    """The format's row of the table, provided that it has these options."""
    if format not in FORMATS:
        raise ValueError(f"Unknown format {format!r}. Choose from {', '.join(FORMATS)}.")
    if scale is not None and scale not in get_args(Scale):
        raise ValueError(f"Unknown scale {scale!r}. Choose per_token or per_tensor.")
    entry = FORMATS[format]
    if entry.outer_scale is None and (scale == "per_tensor" or four_over_six):
        option = "four_over_six" if four_over_six else "per_tensor scale"
        raise ValueError(f"{format} has no {option}. Leave it out, or use nvfp4.")
    return entry


def default_backend(device: torch.device) -> Backend:
    return "triton" if device.type == "cuda" and _has_triton() else "torch"


def _choose_backend(backend: Backend | None, device: torch.device) -> Backend:
    if backend is None:
        return default_backend(device)
    if backend not in get_args(Backend):
        raise ValueError(f"Unknown backend {backend!r}. Choose torch or triton.")
    if backend == "triton" and not _has_triton():
        raise ValueError("Triton is not installed. Install it, or use backend='torch' for the same bits.")
    return backend


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


def _amax_per_row(amax: Tensor, x: Tensor) -> Tensor:
    if not isinstance(amax, Tensor):
        raise TypeError(f"amax must be a tensor, not {type(amax).__name__}. Wrap it in torch.tensor().")
    magnitude = amax.detach().to(x.device, torch.float32).abs()
    try:
        return magnitude.expand(x.shape[:-1])
    except RuntimeError:
        raise ValueError(
            f"amax has shape {tuple(amax.shape)}, which does not broadcast to the rows of x, "
            f"{tuple(x.shape[:-1])}. Pass one value, or one for each row."
        ) from None
