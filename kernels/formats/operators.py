"""The quantizers as custom operators, which `torch.compile` calls without looking inside.

Left to trace them, it would drop casts to 16 bits and draw other random numbers. Eager calls don't come here,
since an operator's dispatch costs as much as quantizing a small tensor.
"""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any, cast, get_args

import torch
from torch import Tensor
from torch.library import custom_op

from . import dispatch, noise
from .base import Backend, Codec, Scale, ScaleRule
from .table import FORMATS, look_up


@custom_op("halfbyte::encode", mutates_args=["stored"])
def encode(
    codec: str, amax: Tensor | None, keys: Tensor | None, x: Tensor, stored: list[Tensor], backend: str
) -> None:
    dispatch.encode_eagerly(_codec(codec, amax, keys), x, stored, cast(Backend, backend))


@custom_op("halfbyte::decode", mutates_args=["out"])
def decode(codec: str, stored: list[Tensor], out: Tensor, backend: str) -> None:
    _codec(codec).decode(stored, out, cast(Backend, backend))


@custom_op("halfbyte::round_trip", mutates_args=[])
def round_trip(
    codec: str, amax: Tensor | None, keys: Tensor | None, x: Tensor, backend: str, dtype: torch.dtype
) -> Tensor:
    return dispatch.round_trip_eagerly(_codec(codec, amax, keys), x, cast(Backend, backend), dtype)


@round_trip.register_fake
def _(codec: str, amax: object, keys: object, x: Tensor, backend: str, dtype: torch.dtype) -> Tensor:
    return x.new_empty(x.shape, dtype=dtype)


draw_keys = custom_op(
    "halfbyte::draw_keys", noise.draw_keys, mutates_args=[], tags=[torch.Tag.nondeterministic_seeded]
)
draw_keys.register_fake(torch.empty_like)


def _codec(name: str, amax: Tensor | None = None, keys: Tensor | None = None) -> Codec:
    held: dict[str, Any] = {} if amax is None and keys is None else {"amax": amax, "keys": keys}
    return replace(_codecs()[name], **held)


@cache
def _codecs() -> dict[str, Codec]:
    choices: dict[str, tuple[Any, ...]] = {
        "scale": (None, *get_args(Scale)),
        "scale_rule": (None, *get_args(ScaleRule)),
        **dict.fromkeys(("four_over_six", "tiled", "stochastic"), (False, True)),
    }
    codecs = []
    for format, *values in product(FORMATS, *choices.values()):
        with suppress(ValueError):  # The format does not take these options.
            codecs.append(look_up(format, **dict(zip(choices, values, strict=True))))
    return {codec.name: codec for codec in codecs}
