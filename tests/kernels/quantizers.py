"""The quantizers that the tests walk through, and how they are compared."""

import math

import numpy as np
import pytest
import torch

PER_TENSOR = {"scale": "per_tensor"}
FOUR_OVER_SIX = {"four_over_six": True}
TILED = {"tiled": True}

# A row's result depends on that row alone.
BY_ROW = {
    "fp8": ("fp8", {}),
    "mxfp8": ("mxfp8", {}),
    "mxfp8-floor": ("mxfp8", {"scale_rule": "floor"}),
    "mxfp4": ("mxfp4", {}),
    "mxfp4-round_up": ("mxfp4", {"scale_rule": "round_up"}),
    "hif4": ("hif4", {}),
    "int4": ("int4_w4a16", {}),
    "int8": ("int8", {}),
    "nvfp4": ("nvfp4", {}),
    "four_over_six": ("nvfp4", FOUR_OVER_SIX),
}
BY_TENSOR = {
    "per_tensor": ("nvfp4_w4a16", {}),
    "per_tensor-four_over_six": ("nvfp4", PER_TENSOR | FOUR_OVER_SIX),
}
BY_TILE = {
    "fp8-tiled": ("fp8", TILED),
    "nvfp4-tiled": ("nvfp4", PER_TENSOR | TILED),
    "tiled-four_over_six": ("nvfp4", PER_TENSOR | TILED | FOUR_OVER_SIX),
}
STOCHASTIC = {
    "stochastic": ("nvfp4", {"stochastic": True}),
    "tiled-stochastic": ("nvfp4", PER_TENSOR | TILED | {"stochastic": True}),
}
QUANTIZERS = BY_ROW | BY_TENSOR | BY_TILE | STOCHASTIC


def each(quantizers):
    return pytest.mark.parametrize(("format", "options"), quantizers.values(), ids=quantizers)


every_quantizer = each(QUANTIZERS)


def bits(x):
    """Tells -0 from 0, and makes all NaNs equal."""
    x = x.float().cpu()
    return torch.where(x.isnan(), -1, x.view(torch.int32))


def heavy_tailed(*shape):
    """Student's t with 3 degrees of freedom: its quantiles, shuffled, since one freak draw could sway a sum."""
    count, angles = math.prod(shape), np.linspace(-math.pi / 2, math.pi / 2, 10_001)
    shares = 0.5 + (angles + np.sin(angles) * np.cos(angles)) / math.pi
    quantiles = math.sqrt(3) * np.tan(np.interp((np.arange(count) + 0.5) / count, shares, angles))
    return torch.from_numpy(quantiles).float()[torch.randperm(count)].view(shape)


def squared_error(rounded, x):
    return ((rounded - x).square().sum() / x.square().sum()).item()
