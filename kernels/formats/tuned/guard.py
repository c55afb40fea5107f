"""A tuned kernel's first use on a device: it must give the reference's bits, or the plain kernel takes over."""

import math
import warnings
from dataclasses import replace

import torch
from torch import Tensor

from ..base import Codec
from ..nvfp4.codec import NVFP4Codec
from ..nvfp4.kernel import WIDEST_ROW
from . import launch

# A smaller call, such as a decoding step's, costs little but its launch, and is not worth a check.
MIN_VALUES = 2**20
PROBE_VALUES = 2**16  # Of each kind.

_verdicts: dict[tuple[object, ...], bool] = {}


def try_encode(codec: Codec, x: Tensor, stored: list[Tensor]) -> bool:
    """Fill `stored` with a tuned kernel, if this call has one that has passed."""
    if x.numel() < MIN_VALUES or not launch.fits(codec, x, stored):
        return False
    capability = capability_of(x.device)
    if capability < launch.HOPPER:
        return False
    binary = x.device, codec.name, launch.holds_rows(codec), launch.tile_columns(codec, x.shape[-1])
    if binary not in _verdicts:
        if x.is_cuda and torch.cuda.is_current_stream_capturing():
            return False  # A check waits for the GPU, which a graph's capture forbids.
        _verdicts[binary] = _passes(codec, min(x.shape[-1], WIDEST_ROW), x.device, capability)
    if _verdicts[binary]:
        launch.encode(codec, x, stored, capability)
    return _verdicts[binary]


def capability_of(device: torch.device) -> int:
    """Zero where there is no PTX, as on AMD's GPUs, which have such numbers too."""
    is_nvidia = device.type == "cuda" and not torch.version.hip
    major, minor = torch.cuda.get_device_capability(device) if is_nvidia else (0, 0)
    return 10 * major + minor


def _passes(codec: Codec, width: int, device: torch.device, capability: int) -> bool:
    x = _probe(width)
    on_cpu, on_device = _for_probe(codec, x, x.device), _for_probe(codec, x, device)
    expected, actual = on_cpu.empty(x, "torch").tensors, on_device.empty(x.to(device), "triton").tensors
    on_cpu.encode(x, expected, "torch")
    try:
        launch.encode(on_device, x.to(device), actual, capability)
    except Exception as error:  # Triton and its assembler fail in many ways.
        fault = f"does not run ({type(error).__name__}: {error})"
    else:
        if all(
            ((a.cpu() == b) | (a.cpu().isnan() & b.isnan())).all()
            for a, b in zip(actual, expected, strict=True)
        ):
            return True
        fault = "differs from the reference"
    warnings.warn(
        f"On {device}, the tuned {type(codec).__name__} kernel {fault}. The plain one runs in its place.",
        RuntimeWarning,
        stacklevel=1,
    )
    return False


def _probe(width: int) -> Tensor:
    """Every BF16 value, heavy-tailed rows of all sizes, ties, and zeros. It leaves the global generator alone."""
    generator, shape = torch.Generator().manual_seed(0), (math.ceil(PROBE_VALUES / width), width)
    with torch.device("cpu"):
        patterns = torch.arange(math.prod(shape)).to(torch.int16).view(torch.bfloat16).view(shape)
        normal, spread = torch.randn(2, *shape, generator=generator, dtype=torch.float32)
        heavy_tailed = normal * spread.exp()
        sizes = 2.0 ** torch.linspace(-130, 115, shape[0], dtype=torch.float32)[:, None]
        ties = torch.randint(-24, 25, shape, generator=generator) / 4
    kinds = patterns, heavy_tailed, heavy_tailed * sizes, ties, 0 * ties[:1]
    return torch.cat([kind.bfloat16() for kind in kinds])


def _for_probe(codec: Codec, x: Tensor, device: torch.device) -> Codec:
    """With tensors for the probe's rows. One `amax` for all of them would be NaN, and hide everything."""
    if not isinstance(codec, NVFP4Codec):
        return codec
    amax = None if codec.finds_amax else (0.9 * x.float().abs().amax(1)).to(device)
    keys = torch.arange(len(x), dtype=torch.int32, device=device) * 0x3C6EF372 if codec.stochastic else None
    return replace(codec, amax=amax, keys=keys)
