"""The corrections, the split of MXFP4's error and the KV cache, on cases that fit on paper and on noise."""

import math

import pytest
import torch

from halfbyte.kernels import corrections
from halfbyte.kernels.formats import fake_quantize
from halfbyte.kernels.formats.error_split import split_mxfp4_error
from halfbyte.kernels.formats.kv_cache import round_kv
from halfbyte.kernels.linear import QuantizedLinear, Recipe, round_activations, round_weight
from tests.kernels.quantizers import heavy_tailed, squared_error

MACRO = Recipe("mxfp4", macro_block_scaling=True)
every_correction = pytest.mark.parametrize("correction", corrections.RESIDUAL_CORRECTIONS)


def kept(correction, x, block=16, rounded=None):
    """What a correction restores if the first quantizer loses everything and the second nothing."""
    return correction(x, torch.zeros_like(x) if rounded is None else rounded.clone(), torch.clone, block)


def test_quads_takes_the_worse_half_of_the_channels(device):
    x = torch.ones(2, 64, device=device)
    x[0, 1::2] = 2
    assert torch.equal(kept(corrections.quads, x), x * (torch.arange(64, device=device) % 2))


@pytest.mark.parametrize(("channels", "corrected"), [(8, 8), (40, 16), (48, 32), (70, 32), (1024, 512)])
def test_quads_takes_channels_by_the_sixteen(device, channels, corrected):
    result = kept(corrections.quads, torch.ones(1, channels, device=device))
    assert result[0].tolist() == [1] * corrected + [0] * (channels - corrected)


def test_resq_keeps_the_two_largest_of_four_and_the_earlier_on_ties(device):
    x = torch.tensor([[1.0, -4, 2, 3, 5, -5, 5, 5, 1, 2, 1, 1, 1, 2, 3]], device=device)
    assert kept(corrections.resq, x).tolist() == [[0, -4, 0, 3, 5, -5, 0, 0, 1, 2, 0, 0, 0, 2, 3]]


def test_outlier_fallback_takes_the_blocks_that_lost_most_to_zeros(device):
    x = torch.tensor([[9.0, 9, 1, 1, 5, 2, 1, 1], [1, 1, 1, 1, 1, 1, 3, 1]], device=device)
    rounded = torch.tensor([[4.0, 4, 0, 0, 4, 0, 0, 0], [0] * 8], device=device)
    result = kept(corrections.outlier_fallback, x, 2, rounded)
    assert result.tolist() == [[4, 4, 0, 0, 5, 2, 0, 0], [0, 0, 0, 0, 0, 0, 3, 1]]


@pytest.mark.parametrize(
    ("recipe", "normal", "student"),
    [
        (MACRO, 0.0122, 0.015),
        (Recipe("mxfp4", correction="outlier_fallback"), 0.0099, 0.0089),
        (Recipe("nvfp4", correction="quads"), 0.0043, 0.0038),
        (Recipe("mxfp4", correction="resq"), 0.0016, 0.0025),
        (Recipe("hif4", correction="resq"), 0.0014, 0.0017),
    ],
    ids=["macro_block_scaling", "outlier_fallback", "quads", "mxfp4-resq", "hif4-resq"],
)
def test_relative_squared_error(device, recipe, normal, student):
    for x, expected, within in (
        (torch.randn(1024, 1024), normal, 0.04),
        (heavy_tailed(1024, 1024), student, 0.1),
    ):
        x = x.to(device)
        assert squared_error(round_activations(x, recipe), x) == pytest.approx(expected, rel=within)


@every_correction
@pytest.mark.parametrize("format", ["fp8", "mxfp8", "nvfp4", "mxfp4", "hif4", "w4a8"])
def test_a_correction_lowers_the_error_of_any_format(device, format, correction):
    x = heavy_tailed(2, 20, 301).to(device)
    x[..., ::50] *= 1e5 if "8" in format else 1  # Or E4M3 would lose nothing to zeros.
    plain, corrected = (
        round_activations(x, Recipe(format, correction=each)) for each in ("none", correction)
    )
    assert squared_error(corrected, x) < 0.9 * squared_error(plain, x)


@pytest.mark.parametrize(
    "recipe",
    [MACRO, *(Recipe("nvfp4", correction=name) for name in corrections.RESIDUAL_CORRECTIONS)],
    ids=["macro_block_scaling", *corrections.RESIDUAL_CORRECTIONS],
)
def test_awkward_inputs(device, recipe):
    for shape in [(0, 32), (4, 0), (5,), (2, 3, 19)]:
        zeros = torch.zeros(shape, dtype=torch.bfloat16, device=device)
        torch.testing.assert_close(round_activations(zeros, recipe), zeros, rtol=0, atol=0)

    x = torch.randn(70, 6, device=device, requires_grad=True).T
    before, result = x.detach().clone(), round_activations(x, recipe)
    assert torch.equal(x, before) and not result.requires_grad
    assert torch.equal(result, round_activations(x.contiguous(), recipe))

    before[1, 5] = math.nan
    assert round_activations(before, recipe).isnan().any(1).tolist() == [False, True, *[False] * 4]


@every_correction
def test_only_quads_couples_tokens(device, correction):
    recipe, x = Recipe("nvfp4", correction=correction), torch.randn(8, 128, device=device)
    alone = torch.equal(round_activations(x, recipe)[:2], round_activations(x[:2], recipe))
    assert alone == (correction != "quads")


@every_correction
def test_the_layer_corrects_in_the_sampler_only(device, correction):
    recipe, x = Recipe("nvfp4", correction=correction), torch.randn(8, 64, device=device)
    layer = QuantizedLinear(64, 16, bias=False, device=device, recipe=recipe)
    weight = fake_quantize(layer.weight, "nvfp4_w4a16")
    torch.testing.assert_close(layer(x), round_activations(x, recipe) @ weight.T)
    layer.recipe = recipe.in_trainer()
    torch.testing.assert_close(
        layer(x), (x if correction == "quads" else fake_quantize(x, "nvfp4")) @ weight.T
    )


def test_macro_block_scaling_keeps_the_largest_value_from_saturating(device):
    x = torch.zeros(2, 128, device=device)
    x[0, 0], x[1, 0] = 7.5, 6.0
    assert fake_quantize(x, "mxfp4")[:, 0].tolist() == [6, 6]
    # 6 / 7.5 is 1.6 / 2, and 1.6 is cut to 409 / 256. Activations have a factor for each row.
    assert round_activations(x, MACRO)[:, 0].tolist() == pytest.approx([12 * 256 / 409, 6])
    assert round_weight(x, MACRO)[:, 0].tolist() == pytest.approx([12 * 256 / 409, 8 * 256 / 409])


def test_macro_block_scaling_leaves_the_8_bit_side_of_w4a8_alone(device):
    recipe, x = Recipe("w4a8", macro_block_scaling=True), torch.randn(8, 128, device=device)
    assert torch.equal(round_weight(x, recipe), round_weight(x, MACRO))
    assert torch.equal(round_activations(x, recipe), fake_quantize(x, "mxfp8"))


def test_the_split_by_hand(device):
    # MXFP4's scale is 1, and the unrounded one 1.25.
    split = split_mxfp4_error(torch.tensor([7.5, -0.125, 1.125], device=device))
    assert [part.tolist() for part in split] == [[-1.5, 0, -0.25], [0, 0.125, 0], [0, 0, 0.125]]


@pytest.mark.parametrize("shape", [(256, 1000), (2, 3, 19), (0, 32)], ids=str)
def test_the_three_parts_add_up_exactly(device, shape):
    x = (heavy_tailed(*shape) * (10 * torch.randn(*shape[:-1], 1)).exp()).to(device)
    x[:1] = 0
    assert torch.equal(
        sum(part.double() for part in split_mxfp4_error(x)), fake_quantize(x, "mxfp4").double() - x
    )


def test_the_three_parts_on_normal_data(device):
    x = torch.randn(256, 1024, device=device)
    squares = [squared_error(x + part, x) for part in split_mxfp4_error(x)]
    assert squares == pytest.approx([0.0234, 0.0003, 0.0100], rel=0.03, abs=5e-5)


def test_kv_cache_rounding(device):
    x = torch.tensor([1.0625, -1.1875, 500, 2**-10, 3 * 2**-10], dtype=torch.bfloat16, device=device)
    assert round_kv(x).tolist() == [1, -1.25, 448, 0, 2**-8] and round_kv(x).dtype == x.dtype
    assert round_kv(x, scale=2).tolist() == [1, -1.25, 512, 0, 2**-8]
    assert round_kv(torch.tensor([math.nan, -math.inf], device=device)).isnan().all()
    with pytest.raises(ValueError, match="must be positive"):
        round_kv(x, scale=0)
