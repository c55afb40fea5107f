"""Running a codec: directly, or as the operators of `operators.py` under `torch.compile`."""

import torch
from torch import Tensor

from .base import Backend, Codec
from .noise import draw_keys


def encode(codec: Codec, x: Tensor, stored: list[Tensor], backend: Backend) -> None:
    if torch.compiler.is_compiling():
        torch.ops.halfbyte.encode(codec.name, *_held_tensors(codec), x, stored, backend)
    else:
        encode_eagerly(codec, x, stored, backend)


def encode_eagerly(codec: Codec, x: Tensor, stored: list[Tensor], backend: Backend) -> None:
    if backend == "triton":
        from .tuned.guard import try_encode

        if try_encode(codec, x, stored):
            return
    codec.encode(x, stored, backend)


def round_trip(codec: Codec, x: Tensor, backend: Backend, dtype: torch.dtype) -> Tensor:
    if torch.compiler.is_compiling():
        rounded: Tensor = torch.ops.halfbyte.round_trip(codec.name, *_held_tensors(codec), x, backend, dtype)
        return rounded
    return round_trip_eagerly(codec, x, backend, dtype)


def round_trip_eagerly(codec: Codec, x: Tensor, backend: Backend, dtype: torch.dtype) -> Tensor:
    if backend == "triton":
        stored, out = codec.empty(x, backend).tensors, x.new_empty(x.shape, dtype=torch.float32)
        encode_eagerly(codec, x, stored, backend)
        codec.decode(stored, out, backend)
        return out.to(dtype)
    out = x.new_empty(x.shape, dtype=dtype)
    codec.round(x, out)
    return out


def row_keys(x: Tensor) -> Tensor:
    """The compiler merges equal calls, but never two of `torch.empty`, so each draw stays its own."""
    draw = torch.ops.halfbyte.draw_keys if torch.compiler.is_compiling() else draw_keys
    return draw(torch.empty(x.shape[:-1], dtype=torch.int32, device=x.device))


def _held_tensors(codec: Codec) -> tuple[Tensor | None, Tensor | None]:
    return getattr(codec, "amax", None), getattr(codec, "keys", None)
