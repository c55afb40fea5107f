"""The packed matmuls against float64 matmuls of the reference's dequantized values."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from ..formats import Quantized, quantize
from ..products import grouped_packed_matmul, packed_matmul

# Of the sum of the terms' magnitudes. Tensor cores truncate as they add, which over 1,000 inputs can cost
# 2^-17. One wrong code among them costs some ten times this.
TOLERANCE = 2.0**-16

# Tokens for each expert, outputs and inputs. Between them they take every tile.
QUICK = (([5], 200, 1024), ([24], 200, 1024), ([48], 200, 1024), ([1100], 4096, 1024))
GROUPED_QUICK = (([0, 3, 21, 0, 1, 0], 2048, 1024), ([70, 0, 130, 1, 0, 299], 200, 1024))
RAGGED = (([1], 1, 1), ([16], 77, 1001), ([131], 77, 1001))
GROUPED_RAGGED = (([0, 0, 7], 77, 1001), ([150, 0, 1], 77, 1001))


def compare_matmul(device: torch.device, grouped: bool, thorough: bool) -> str | None:
    """The first difference beyond rounding, in words, or None."""
    quick, ragged = (GROUPED_QUICK, GROUPED_RAGGED) if grouped else (QUICK, RAGGED)
    generator = torch.Generator().manual_seed(0)
    for number, (counts, outputs, inputs) in enumerate((*quick, *ragged) if thorough else quick):
        x = _uneven(sum(counts), inputs, generator).to(device)
        w = _uneven(len(counts) * outputs, inputs, generator).to(device)
        w = w.view(len(counts), outputs, inputs) if grouped else w
        x_packed = quantize(x, "nvfp4", backend="torch", four_over_six=number % 2 == 1)
        w_packed = quantize(w, "nvfp4", backend="torch", amax=w.abs().amax((-2, -1))[..., None])
        operands = replace(x_packed, backend="triton"), w_packed
        result = grouped_packed_matmul(*operands, counts) if grouped else packed_matmul(*operands)
        if wrong := int(beyond_rounding(result, x_packed, w_packed, counts).sum()):
            shape = f"{sum(counts)} tokens, {outputs} outputs and {inputs} inputs"
            return f"{wrong:,} of {result.numel():,} results differ by more than rounding, with {shape}"
    return None


def beyond_rounding(result: Tensor, x: Quantized, w: Quantized, counts: Sequence[int]) -> Tensor:
    """Where a float32 matmul is wrong. NaN is."""
    experts = w.dequantize().double().view(len(counts), *w.shape[-2:])
    pairs = list(zip(torch.split(x.dequantize().double(), list(counts)), experts, strict=True))
    exact = torch.cat([tokens @ expert.T for tokens, expert in pairs])
    magnitude = torch.cat([tokens.abs() @ expert.abs().T for tokens, expert in pairs])
    return ~((result - exact).abs() <= TOLERANCE * magnitude)


def _uneven(rows: int, width: int, generator: torch.Generator) -> Tensor:
    """Rows and blocks of unequal sizes, so that a scale in the wrong place shows."""
    sizes = torch.randn(rows, 1, generator=generator) + torch.randn(
        rows, -(-width // 16), generator=generator
    )
    return torch.randn(rows, width, generator=generator) * sizes.exp().repeat_interleave(16, dim=1)[:, :width]
