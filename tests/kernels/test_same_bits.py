"""The Triton kernels, and the twins on CUDA, against the twins on the CPU."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from halfbyte.kernels.formats import blocks, quantize

every_quantizer = pytest.mark.parametrize(
    ("format", "options"),
    [
        ("mxfp8", {}),
        ("nvfp4", {}),
        ("nvfp4", {"four_over_six": True}),
        ("nvfp4", {"scale": "per_tensor"}),
        ("nvfp4", {"scale": "per_tensor", "four_over_six": True}),
    ],
    ids=lambda value: "-".join(map(str, value)) if isinstance(value, dict) else value,
)
every_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)


def assert_same_bits(path, x, format, options):
    actual, expected = path.quantize(x, format, **options), quantize(x, format, backend="torch", **options)
    assert torch.equal(actual.scales.cpu(), expected.scales)
    assert torch.equal(actual.data.cpu(), expected.data)
    assert torch.equal(bits(path.dequantize(actual)), bits(expected.dequantize()))
    if format == "nvfp4":
        assert torch.equal(bits(actual.amax.cpu()), bits(expected.amax))


def bits(x):
    return torch.where(x.isnan(), -1, x.view(torch.int32))


@every_quantizer
@every_dtype
@pytest.mark.parametrize("shape", [(1, 1), (600, 40), (35, 512), (3, 4099)], ids=str)
def test_heavy_tailed_values(other_path, format, options, dtype, shape):
    x = torch.distributions.StudentT(3.0).sample(shape) * torch.randn(shape[0], 1).exp()
    assert_same_bits(other_path, x.to(dtype), format, options)


@every_quantizer
def test_rows_of_every_size_from_subnormal_to_overflowing(other_path, format, options):
    x = (torch.randn(280, 64).double() * 2.0 ** torch.arange(-152, 128).double()[:, None]).float()
    for part in (x, x[:30], x[:150]):
        assert_same_bits(other_path, part, format, options)


@every_quantizer
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_every_16_bit_pattern(other_path, format, options, dtype):
    x = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    assert_same_bits(other_path, x.view(-1, 128), format, options)


def test_four_over_six_on_near_ties(other_path):
    """4.5 errs as much at scale 1 as 4 does at scale 1.5, so the order of the sum decides these."""
    x = torch.tensor([6.0, *[4.0, 4.5] * 4, *[2.0, 2.25] * 3, 0])[torch.rand(2048, 16).argsort()]
    x = torch.cat([torch.full((2048, 16), 1536.0), x * (1 + 2e-7 * torch.randn(2048, 16))], dim=1)
    x *= 1 + torch.rand(2048, 1)
    assert quantize(x, "nvfp4", four_over_six=True).scales[:, 1].unique().tolist() == [0x38, 0x3C]
    assert_same_bits(other_path, x, "nvfp4", {"four_over_six": True})


@every_quantizer
@settings(max_examples=25, deadline=None, database=None)
@given(st.lists(st.floats(width=32) | st.sampled_from([0.0, -0.0, 6.0, 448.0, math.nan]), max_size=70))
def test_any_floats(other_path, format, options, values):
    assert_same_bits(other_path, torch.tensor(values), format, options)


@every_quantizer
def test_the_twins_chunks_leave_no_trace(monkeypatch, format, options):
    x = torch.randn(11, 50)
    whole = quantize(x, format, **options).dequantize()
    monkeypatch.setattr(blocks, "CPU_CHUNK_VALUES", 128)
    assert torch.equal(quantize(x, format, **options).dequantize(), whole)
