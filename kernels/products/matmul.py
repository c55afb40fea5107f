"""The two matmuls, which check their arguments and run on the backend that quantized `x`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..formats import Quantized
from ..formats.nvfp4.codec import NVFP4
from . import reference

OUTPUT_DTYPES = (torch.float32, torch.bfloat16, torch.float16)


def packed_matmul(x: Quantized, w: Quantized, *, dtype: torch.dtype = torch.float32) -> Tensor:
    """`x.dequantize() @ w.dequantize().T`, computed from the packed bytes. It carries no gradient.

    Args:
        x: NVFP4 of shape (..., inputs), with either kind of outer scale, with or without Four Over Six.
        w: The same, of shape (outputs, inputs).
        dtype: The result's type. The sums are float32 in any case.
    """
    if len(_nvfp4(w, "w").shape) != 2:
        raise ValueError(
            f"w must have shape (outputs, inputs), not {tuple(w.shape)}. For experts, use grouped_packed_matmul."
        )
    return _multiply(_nvfp4(x, "x"), _nvfp4(w, "w"), None, dtype)


def grouped_packed_matmul(
    x: Quantized, w: Quantized, counts: Tensor | Sequence[int], *, dtype: torch.dtype = torch.float32
) -> Tensor:
    """`packed_matmul` of each expert's tokens with that expert's matrix, in one launch.

    Args:
        x: NVFP4 of shape (tokens, inputs), sorted by expert.
        w: NVFP4 of shape (experts, outputs, inputs). For one outer scale an expert, quantize it with an
            `amax` of shape (experts, 1).
        counts: How many tokens each expert has, zero included. Checking a CUDA tensor waits for the GPU,
            so the check is left out while a CUDA graph is being captured.
        dtype: The result's type.
    """
    x, w = _nvfp4(x, "x"), _nvfp4(w, "w")
    if len(x.shape) != 2 or len(w.shape) != 3:
        raise ValueError(
            "x must have shape (tokens, inputs) and w (experts, outputs, inputs), "
            f"not {tuple(x.shape)} and {tuple(w.shape)}. Reshape them before quantizing."
        )
    counts = torch.as_tensor(counts)
    _check_counts(counts, experts=w.shape[0], tokens=x.shape[0])
    return _multiply(x, w, counts, dtype)


def _multiply(x: NVFP4, w: NVFP4, counts: Tensor | None, dtype: torch.dtype) -> Tensor:
    if x.shape[-1] != w.shape[-1]:
        raise ValueError(
            f"x {tuple(x.shape)} and w {tuple(w.shape)} differ in their last dimension, which the matmul "
            "sums over. Lay w out as nn.Linear does, with the inputs last."
        )
    if x.data.device != w.data.device:
        raise ValueError(f"x is on {x.data.device} and w on {w.data.device}. Quantize them on one device.")
    if dtype not in OUTPUT_DTYPES:
        raise ValueError(f"The result cannot be {dtype}. Choose float32, bfloat16 or float16.")

    out = x.data.new_empty((*x.shape[:-1], w.shape[-2]), dtype=dtype)
    if out.numel() == 0 or x.shape[-1] == 0:
        return out.zero_()
    operands = reference.Operand.of(x), reference.Operand.of(w), counts, out.view(-1, w.shape[-2])
    if x.backend == "triton":
        from . import kernel

        kernel.multiply(*operands)
    else:
        reference.multiply(*operands)
    return out


def _nvfp4(operand: Quantized, name: str) -> NVFP4:
    if not isinstance(operand, NVFP4):
        raise TypeError(
            f'{name} must be NVFP4, not {type(operand).__name__}. Pass quantize({name}, "nvfp4").'
        )
    return operand


def _check_counts(counts: Tensor, experts: int, tokens: int) -> None:
    if counts.shape != (experts,) or counts.is_floating_point() or counts.dtype == torch.bool:
        raise ValueError(
            f"counts must hold one integer for each of the {experts} experts, not {counts.dtype} of shape "
            f"{tuple(counts.shape)}. Use torch.bincount(expert_of_token, minlength={experts})."
        )
    if counts.is_cuda and torch.cuda.is_current_stream_capturing():
        return
    sizes = counts.tolist()
    if sum(sizes) != tokens or min(sizes, default=0) < 0:
        raise ValueError(
            f"counts add up to {sum(sizes)}, the smallest being {min(sizes, default=0)}, and x has {tokens} rows. "
            "Give each expert's own number of tokens, not an offset."
        )
