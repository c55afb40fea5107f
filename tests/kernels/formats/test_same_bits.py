"""The Triton kernels, and the references on CUDA, against the references on the CPU."""

from dataclasses import replace

import pytest
import torch

from halfbyte.kernels.formats import blocks, fake_quantize, quantize
from tests.kernels.quantizers import bits, every_quantizer, heavy_tailed

# 4.5 errs as much at scale 1 as 4 does at scale 1.5, so the order of the sum decides between the two.
NEAR_TIE = torch.tensor([6.0, *[4.0, 4.5] * 4, *[2.0, 2.25] * 3, 0])


def assert_same_bits(path, x, format, options):
    # Each device has a random stream of its own.
    reference = replace(path, backend="torch", device=path.device if options.get("stochastic") else "cpu")
    actual, expected = path.quantize(x, format, **options), reference.quantize(x, format, **options)
    for name, stored in vars(expected).items():
        if isinstance(stored, torch.Tensor):
            torch.testing.assert_close(
                getattr(actual, name).cpu(), stored.cpu(), rtol=0, atol=0, equal_nan=True
            )
    assert torch.equal(bits(path.dequantize(actual)), bits(reference.round(x, format, **options)))


@every_quantizer
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((1, 1), torch.float32),
        ((300, 40), torch.float16),
        ((35, 512), torch.bfloat16),
        ((3, 4099), torch.float32),
        ((2, 19, 150), torch.bfloat16),
    ],
    ids=str,
)
def test_heavy_tailed_values(other_path, format, options, shape, dtype):
    x = heavy_tailed(*shape) * torch.randn(*shape[:-1], 1).exp()
    assert_same_bits(other_path, x.to(dtype), format, options)


@every_quantizer
def test_rows_of_every_size_from_subnormal_to_overflowing(other_path, format, options):
    x = (torch.randn(280, 64).double() * 2.0 ** torch.arange(-152, 128).double()[:, None]).float()
    for part in (x, x[:30], x[120:150]):
        assert_same_bits(other_path, part, format, options)


@every_quantizer
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_every_16_bit_pattern(other_path, format, options, dtype):
    x = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    assert_same_bits(other_path, x.view(-1, 1024), format, options)


def test_four_over_six_on_near_ties(other_path):
    x = NEAR_TIE[torch.rand(2048, 16).argsort()]
    x = torch.cat([torch.full((2048, 16), 1536.0), x * (1 + 2e-7 * torch.randn(2048, 16))], dim=1)
    x *= 1 + torch.rand(2048, 1)
    assert quantize(x, "nvfp4", four_over_six=True).scales[:, 1].unique().tolist() == [0x38, 0x3C]
    assert_same_bits(other_path, x, "nvfp4", {"four_over_six": True})


def test_four_over_six_on_near_ties_of_tiles(other_path):
    x = NEAR_TIE[torch.rand(16, 128, 16).argsort()]
    x = torch.cat([torch.full((16, 16), 1536.0), (x * (1 + 2e-7 * torch.randn(x.shape))).flatten(1)], dim=1)
    options = {"tiled": True, "four_over_six": True}
    assert quantize(x, "nvfp4_w4a16", **options).scales[:, 1:].unique().tolist() == [0x38, 0x3C]
    assert_same_bits(other_path, x, "nvfp4_w4a16", options)


@every_quantizer
def test_any_floats(other_path, format, options):
    hypothesis = pytest.importorskip("hypothesis")
    st = hypothesis.strategies

    @hypothesis.settings(max_examples=8)
    @hypothesis.given(st.lists(st.floats(width=32) | st.sampled_from([0.0, -0.0, 6.0, 448.0]), max_size=70))
    def check(values):
        assert_same_bits(other_path, torch.tensor([values]), format, options)

    check()


@every_quantizer
def test_the_references_chunks_leave_no_trace(monkeypatch, device, format, options):
    x = torch.randn(140, 50, device=device)

    def both_ways():
        torch.manual_seed(1)
        stored = quantize(x, format, backend="torch", **options)
        return torch.stack([stored.dequantize(), fake_quantize(x, format, backend="torch", **options)])

    whole = both_ways()
    for name in ("CPU_CHUNK_VALUES", "ACCELERATOR_CHUNK_VALUES"):
        monkeypatch.setattr(blocks, name, 1000)
    assert torch.equal(both_ways(), whole)
