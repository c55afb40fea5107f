"""Each quantizer's kernels against its reference, bit for bit."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from ..formats import Quantized, quantize
from ..formats.base import Backend, Codec
from ..formats.cast import Cast
from ..formats.table import FORMATS, Options, look_up

# Each is tried on every format that takes it.
VARIANTS: dict[str, Options] = {
    "per_tensor": {"scale": "per_tensor"},
    "four_over_six": {"four_over_six": True},
    "per_tensor_four_over_six": {"scale": "per_tensor", "four_over_six": True},
    "tiled": {"tiled": True},
    "tiled_four_over_six": {"tiled": True, "four_over_six": True},
    "stochastic": {"stochastic": True},
    "floor": {"scale_rule": "floor"},
    "round_up": {"scale_rule": "round_up"},
}


def quantizers() -> dict[str, tuple[str, Options]]:
    """A format and its options for every distinct quantizer that has a kernel, by a name like `fp8.tiled`."""
    candidates: list[tuple[str, str, Options]] = [(format, format, {}) for format in FORMATS]
    candidates += [(f"{format}.{name}", format, VARIANTS[name]) for format in FORMATS for name in VARIANTS]
    found: dict[Codec, tuple[str, tuple[str, Options]]] = {}
    for name, format, options in candidates:
        with suppress(ValueError):  # The format does not take these options.
            codec = look_up(format, **options)
            if not isinstance(codec, Cast):
                found.setdefault(codec, (name, (format, options)))
    return dict(sorted(found.values()))


def compare_quantizer(format: str, options: Options, device: torch.device, thorough: bool) -> str | None:
    """The first difference from the reference, in words, or None."""
    for description, x in _inputs(thorough, device):
        x = x.to(device)
        kernel = _stored_form(x, format, options, "triton")
        # The CPU's reference is the one that the known answers vouch for, but it draws other random numbers.
        reference = _stored_form(x if options.get("stochastic") else x.cpu(), format, options, "torch")
        for part, expected in reference.items():
            if wrong := int((_bits(kernel[part]) != _bits(expected)).sum()):
                return f"{wrong:,} of {expected.numel():,} in `{part}` differ from the reference on {description}"
    return None


def stored_tensors(quantized: Quantized) -> dict[str, Any]:
    return {name: value for name, value in vars(quantized).items() if isinstance(value, Tensor)}


def _stored_form(x: Tensor, format: str, options: Options, backend: Backend) -> dict[str, Tensor]:
    with torch.random.fork_rng([x.device] if x.is_cuda else []):
        generator = torch.cuda.default_generators[x.device.index] if x.is_cuda else torch.default_generator
        generator.manual_seed(0)
        quantized = quantize(x, format, backend=backend, **options)
    return stored_tensors(quantized) | {"dequantize()": quantized.dequantize()}


def _bits(x: Tensor) -> Tensor:
    """NaNs count as equal, whatever their payload."""
    x = x.cpu()
    return torch.where(x.isnan(), -1, x.float().view(torch.int32)) if x.is_floating_point() else x


def _inputs(thorough: bool, device: torch.device) -> Iterator[tuple[str, Tensor]]:
    """Every shape and type is compiled anew, so the quick ones share theirs."""
    generator = torch.Generator().manual_seed(0)

    def heavy_tailed(*shape: int) -> Tensor:
        normal, spread = torch.randn(2, *shape, generator=generator)
        return torch.mul(normal, spread.exp())

    patterns = torch.arange(-(2**15), 2**15).to(torch.int16).view(32, 2048)
    yield "heavy-tailed BF16", heavy_tailed(32, 2048).bfloat16()
    yield "every BF16 value", patterns.view(torch.bfloat16)
    ties = torch.randint(-24, 25, (32, 2048), generator=generator) / 4
    yield "ties", ties.bfloat16()
    if thorough:
        yield "a ragged FP16 view", heavy_tailed(37, 333).half()[:, 2:]
        sizes = 2.0 ** torch.arange(-152, 128, dtype=torch.float64)[:, None]
        rows = (heavy_tailed(280, 128) * sizes).float()
        yield "float32 from subnormal to infinite", rows
        yield "tiny float32", rows[:40]
        yield "wide BF16 rows", heavy_tailed(16, 7168).bfloat16()
        if device.type == "cuda":
            yield "enough BF16 rows for the tuned kernels", heavy_tailed(160, 7168).bfloat16()
