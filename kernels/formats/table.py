"""The table of formats, and `quantize`, which checks its arguments and looks one up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypedDict, Unpack, get_args

import torch
from torch import Tensor

from . import dispatch
from .base import Backend, Codec, Quantized, Scale, ScaleRule
from .cast import Cast
from .elements import E2M1, E4M3
from .fp8 import FP8
from .hif4 import S1P2, HiF4
from .int4 import INT4, Int4
from .int8 import Int8
from .mx import MX
from .nvfp4.codec import NVFP4Codec
from .triton_parts.jit import HAS_TRITON


@dataclass(frozen=True)
class Format:
    codec: Codec  # What `quantize` does by default, and what a layer does to its weights.
    activations: str | None  # The format of a layer's inputs, or None where they stay as they are.
    tiled_weights: bool = False

    @property
    def weights_only(self) -> bool:
        return self.activations is None

    def takes(self, option: str) -> bool:
        return hasattr(self.codec, option)


FORMATS = {
    "bf16": Format(Cast(torch.bfloat16), activations="bf16"),
    "fp16": Format(Cast(torch.float16), activations="fp16"),
    "fp8": Format(FP8(E4M3), activations="fp8", tiled_weights=True),
    "mxfp8": Format(MX(E4M3, "round_up"), activations="mxfp8"),
    "nvfp4": Format(NVFP4Codec("per_token"), activations="nvfp4"),
    "mxfp4": Format(MX(E2M1, "floor"), activations="mxfp4"),
    "hif4": Format(HiF4(S1P2), activations="hif4"),
    "nvfp4_w4a16": Format(NVFP4Codec("per_tensor"), activations=None),
    "int4_w4a16": Format(Int4(INT4), activations=None),
    "w4a8": Format(MX(E2M1, "floor"), activations="mxfp8"),
    "int8": Format(Int8(), activations="int8"),
}
SIXTEEN_BITS = tuple(name for name, format in FORMATS.items() if format.codec.bits == 16)
# The corrections are for 4-bit activations.
CORRECTABLE = tuple(
    name for name, format in FORMATS.items() if format.activations == name and format.codec.bits == 4
)

INPUT_DTYPES = (torch.bfloat16, torch.float16, torch.float32, torch.float64)


class Options(TypedDict, total=False):
    """The keywords that `quantize` describes. None or False leaves one out."""

    scale: Scale | None
    four_over_six: bool
    amax: Tensor | None
    tiled: bool
    stochastic: bool
    scale_rule: ScaleRule | None


def quantize(
    x: Tensor, format: str, *, backend: Backend | None = None, **options: Unpack[Options]
) -> Quantized:
    """Quantize `x` in blocks along its last dimension. The result carries no gradient.

    Args:
        format: A key of `FORMATS`, such as `nvfp4`. `w4a8` stands for its weight format, MXFP4.
        backend: `triton` or `torch`. Left out, it is Triton for CUDA tensors. The bits are the same.
        scale: Whether NVFP4's outer scale comes from each row (`per_token`, the default for `nvfp4`) or
            from all of `x` (`per_tensor`, the default for `nvfp4_w4a16`).
        four_over_six: Map each NVFP4 block's largest value to 4 or to 6, whichever errs less.
        amax: The largest magnitude behind NVFP4's outer scale, when it is shared with other tensors or
            fixed in advance. It broadcasts to `x.shape[:-1]`, and takes the place of `scale`.
        tiled: Share scales over square tiles of the last two dimensions: 128x128 in FP8, 16x16 in NVFP4.
        stochastic: Round NVFP4's elements up or down at random, without bias. `torch.manual_seed` fixes
            the draws.
        scale_rule: How an MX scale becomes a power of two: `floor` (the default for `mxfp4`) or `round_up`
            (the default for `mxfp8`).
    """
    x, codec = _prepare(x, format, options)
    quantized = codec.empty(x, _choose_backend(backend, x.device))
    dispatch.encode(codec, x, quantized.tensors, quantized.backend)
    return quantized


def fake_quantize(
    x: Tensor,
    format: str,
    *,
    dtype: torch.dtype | None = None,
    backend: Backend | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`quantize(...).dequantize()` in `dtype`, or in the type of `x`: the same bits, and sooner on a CPU.

    The gradient passes straight through to `x`, also where a value saturates.
    """
    values, codec = _prepare(x, format, options)
    if dtype is not None and dtype not in INPUT_DTYPES:
        raise TypeError(f"dtype must be bfloat16, float16, float32 or float64, not {dtype}.")
    round = partial(dispatch.round_trip, codec, values, _choose_backend(backend, x.device), dtype or x.dtype)
    return _StraightThrough.apply(x, round) if x.requires_grad else round()  # type: ignore[no-untyped-call]


class _StraightThrough(torch.autograd.Function):
    """`rounded + (x - x.detach())` would lose the sign of zero, and turn infinity into NaN."""

    @staticmethod
    def forward(x: Tensor, round: Callable[[], Tensor]) -> Tensor:
        return round().detach()  # Autograd forbids changing a view in place, and this may be one.

    @staticmethod
    def setup_context(ctx: Any, inputs: object, output: object) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


def look_up(format: str, **options: Unpack[Options]) -> Codec:
    """The format's codec with these options, provided that it has them."""
    if format not in FORMATS:
        raise ValueError(f"Unknown format {format!r}. Choose from {', '.join(FORMATS)}.")
    entry = FORMATS[format]
    given: dict[str, object] = {}
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise TypeError(f"Unknown option {name!r}. Choose from {', '.join(Options.__annotations__)}.")
        if value is None or value is False:
            continue
        if choices := {"scale": Scale, "scale_rule": ScaleRule}.get(name):
            check_choice(name, value, choices)
        if entry.takes(name):
            given[name] = value
        # Without an outer scale, rows are independent anyway.
        elif not (name == "scale" and value == "per_token"):
            option = "per_tensor scale" if name == "scale" else f"{name} option"
            others = " or ".join(other for other in FORMATS if FORMATS[other].takes(name))
            raise ValueError(f"{format} has no {option}. Leave it out, or use {others}.")
    return replace(entry.codec, **given) if given else entry.codec


def check_choice(name: str, value: object, literal: object) -> None:
    if value not in get_args(literal):
        raise ValueError(f"Unknown {name} {value!r}. Choose from {', '.join(get_args(literal))}.")


def check_input(x: Tensor) -> Tensor:
    """`x` without its gradient, in 32 bits at most."""
    if not isinstance(x, Tensor) or x.dtype not in INPUT_DTYPES:
        found = x.dtype if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(f"x must be a tensor of bfloat16, float16, float32 or float64, not {found}.")
    if x.ndim == 0:
        raise ValueError("x has no dimension for blocks to run along. Pass x.reshape(1).")
    return x.detach().float() if x.dtype == torch.float64 else x.detach()


def default_backend(device: torch.device) -> Backend:
    return "triton" if device.type == "cuda" and HAS_TRITON else "torch"


def _prepare(x: Tensor, format: str, options: Options) -> tuple[Tensor, Codec]:
    x = check_input(x)
    if (amax := options.get("amax")) is not None:
        options["amax"] = _check_amax(amax, x)
    codec = look_up(format, **options)
    if options.get("tiled") and x.ndim < 2:
        raise ValueError("Tiles span two dimensions, and x has one. Pass a matrix, or leave tiled out.")
    if isinstance(codec, NVFP4Codec) and codec.stochastic:
        codec = replace(codec, keys=dispatch.row_keys(x))
    return x, codec


def _choose_backend(backend: Backend | None, device: torch.device) -> Backend:
    if backend is None:
        return default_backend(device)
    check_choice("backend", backend, Backend)
    if backend == "triton" and not HAS_TRITON:
        raise ValueError("Triton is not installed. Install it, or use backend='torch' for the same bits.")
    return backend


def _check_amax(amax: Tensor, x: Tensor) -> Tensor:
    if not isinstance(amax, Tensor):
        raise TypeError(f"amax must be a tensor, not {type(amax).__name__}. Wrap it in torch.tensor().")
    rows = x.shape[:-1]
    if amax.ndim > len(rows) or any(
        a != 1 and a != b for a, b in zip(amax.shape[::-1], rows[::-1], strict=False)
    ):
        raise ValueError(
            f"amax has shape {tuple(amax.shape)}, which does not broadcast to the rows of x, "
            f"{tuple(rows)}. Pass one value, or one for each row."
        )
    return amax.detach().to(x.device, torch.float32).abs()
