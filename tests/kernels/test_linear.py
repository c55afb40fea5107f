"""The quantized linear layer against its formulas."""

from itertools import combinations

import pytest
import torch

from halfbyte.kernels.formats import quantize
from halfbyte.kernels.formats.hadamard import hadamard
from halfbyte.kernels.formats.table import FORMATS
from halfbyte.kernels.linear import QuantizedLinear, Recipe, matmul, round_weight
from tests.kernels.quantizers import FOUR_OVER_SIX, PER_TENSOR, TILED, heavy_tailed


def q(x, format, **options):
    return quantize(x, format, **options).dequantize()


def run(recipe, device):
    """One step in float32: the operands, then the output and the gradients."""
    layer = QuantizedLinear(80, 48, bias=False, device=device, recipe=recipe)
    x, dy = torch.randn(40, 80, device=device, requires_grad=True), torch.randn(40, 48, device=device)
    y = layer(x)
    torch.manual_seed(1)
    y.backward(dy)
    return (x.detach(), layer.weight.detach(), dy), (y.detach(), x.grad, layer.weight.grad)


@pytest.mark.parametrize("backward", ["bf16", "dequantized"])
@pytest.mark.parametrize(
    ("format", "recipe", "activations", "weights"),
    [
        *((format, {}, {}, {}) for format in ("bf16", "fp16", "mxfp8", "mxfp4", "hif4", "w4a8")),
        ("fp8", {}, {}, TILED),
        ("nvfp4", {}, {}, PER_TENSOR),
        ("nvfp4", {"activation_scale": "per_tensor"}, PER_TENSOR, PER_TENSOR),
        ("nvfp4", FOUR_OVER_SIX, FOUR_OVER_SIX, PER_TENSOR | FOUR_OVER_SIX),
    ],
)
def test_matmuls(device, backward, format, recipe, activations, weights):
    (x, w, dy), actual = run(Recipe(format, backward, **recipe), device)
    qx, qw = q(x, "mxfp8" if format == "w4a8" else format, **activations), q(w, format, **weights)
    gradients = {"bf16": (dy @ w, dy.T @ x), "dequantized": (dy @ qw, dy.T @ qx)}
    torch.testing.assert_close(actual, (qx @ qw.T, *gradients[backward]))


@pytest.mark.parametrize("format", ["fp16", "fp8", "mxfp8", "mxfp4", "hif4", "w4a8"])
def test_quantized_gradients_are_quantized_along_the_summed_axis(device, format):
    (x, w, dy), (_, *actual) = run(Recipe(format, "quantized"), device)
    other = "mxfp8" if format == "w4a8" else format
    expected = q(dy, other) @ q(w.T, format, tiled=format == "fp8").T, q(dy.T, other) @ q(x.T, other).T
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("four_over_six", [False, True])
def test_the_pretraining_recipe(device, four_over_six):
    (x, w, dy), actual = run(Recipe("nvfp4", "quantized", four_over_six=four_over_six), device)
    qw = q(w, "nvfp4", **PER_TENSOR, **TILED, four_over_six=four_over_six)
    torch.manual_seed(1)
    dx = q(dy, "nvfp4", stochastic=True) @ qw
    dw = q(hadamard(dy.T), "nvfp4", **PER_TENSOR, stochastic=True) @ q(hadamard(x.T), "nvfp4", **PER_TENSOR).T
    torch.testing.assert_close(actual, (q(x, "nvfp4", four_over_six=four_over_six) @ qw.T, dx, dw))


@pytest.mark.parametrize(
    "recipe",
    [Recipe("fp8"), Recipe("nvfp4", "quantized"), Recipe("nvfp4", "quantized", four_over_six=True)],
    ids=["fp8", "nvfp4", "four_over_six"],
)
def test_tiled_weights_are_the_same_in_both_passes(device, recipe):
    w = heavy_tailed(150, 270).to(device)
    assert torch.equal(round_weight(w.T, recipe).T, round_weight(w, recipe))


def test_stochastic_rounding_takes_the_neighbours_without_bias(device):
    x = torch.tensor([6, 0.1, -0.3, 0.5, 1.9, -2.25, 3.9, 4.5, -5.8, 0], device=device)
    draws = q(x.expand(20_000, -1), "nvfp4", stochastic=True, amax=torch.tensor(2688.0))
    assert draws.amin(0).tolist() == [6, 0, -0.5, 0.5, 1.5, -3, 3, 4, -6, 0]
    assert draws.amax(0).tolist() == [6, 0.5, 0, 0.5, 2, -2, 4, 6, -4, 0]
    torch.testing.assert_close(draws.mean(0), x, rtol=0, atol=0.03)  # Five standard errors, at most.


def test_hadamard_matrix(device):
    matrix = 4 * hadamard(torch.eye(16, device=device))
    assert "".join("+" if sign > 0 else "-" for sign in matrix[:, 0]) == "+++-+------+-+--"
    assert matrix[3].tolist() == [-1, 1, 1, -1] * 4
    assert torch.equal(matrix @ matrix.T, 16 * torch.eye(16, device=device))


def test_hadamard_cancels_in_a_ragged_matmul_and_spreads_outliers(device):
    a, b = torch.randn(5, 40, device=device), torch.randn(7, 40, device=device)
    torch.testing.assert_close(hadamard(a) @ hadamard(b).T, a @ b.T)
    assert hadamard(torch.tensor([0, 8.0], device=device)).abs().tolist() == [2] * 16


@pytest.mark.parametrize("backward", ["bf16", "dequantized", "quantized"])
@pytest.mark.parametrize(
    ("format", "recipe"),
    [("nvfp4_w4a16", {}), ("int4_w4a16", {}), ("mxfp4", {"weights_only": True})],
)
def test_a_weights_only_recipe_rounds_nothing_else(device, backward, format, recipe):
    (x, w, dy), actual = run(Recipe(format, backward, **recipe), device)
    qw = q(w, format)
    torch.testing.assert_close(actual, (x @ qw.T, dy @ (w if backward == "bf16" else qw), dy.T @ x))


def test_recipes_with_the_same_effect_on_weights_say_so():
    recipes = [Recipe(format, backward) for format in FORMATS for backward in ("bf16", "quantized")]
    recipes += [Recipe("nvfp4", four_over_six=True), Recipe("w4a8", macro_block_scaling=True)]
    w = torch.randn(32, 64)
    for a, b in combinations(recipes, 2):
        assert (a.effect_on_weights == b.effect_on_weights) == torch.equal(
            round_weight(w, a), round_weight(w, b)
        )


def test_dequantized_is_the_straight_through_gradient(device):
    (x, w, dy), (_, *actual) = run(Recipe("mxfp8", "dequantized"), device)
    leaves = x.requires_grad_(), w.requires_grad_()
    qx, qw = (leaf + (q(leaf, "mxfp8") - leaf).detach() for leaf in leaves)
    torch.testing.assert_close(actual, torch.autograd.grad(qx @ qw.T, leaves, dy))


@pytest.mark.parametrize("autocast", [False, True])
def test_master_weights_bias_and_leading_dimensions(device, autocast):
    layer = QuantizedLinear(32, 16, device=device, recipe=Recipe("mxfp8", "quantized"))
    layer.load_state_dict(torch.nn.Linear(32, 16).state_dict())
    x = torch.randn(2, 5, 32, device=device, dtype=torch.float32 if autocast else torch.bfloat16)
    with torch.autocast(device, torch.bfloat16, enabled=autocast):
        y = layer(x)
    y.sum().backward()
    expected = q(x, "mxfp8") @ q(layer.weight, "mxfp8").T + layer.bias
    torch.testing.assert_close(y, expected.bfloat16(), rtol=0.01, atol=0.01)
    assert layer.weight.grad.dtype == torch.float32
    assert layer.bias.grad.tolist() == [10] * 16


@pytest.mark.parametrize("backward", ["bf16", "dequantized", "quantized"])
@pytest.mark.parametrize("format", FORMATS)
def test_an_expert_without_tokens_has_a_zero_gradient(device, format, backward):
    layer = QuantizedLinear(32, 16, device=device, recipe=Recipe(format, backward))
    y = layer(torch.empty(0, 32, device=device, requires_grad=True))
    y.sum().backward()
    assert y.shape == (0, 16) and not layer.weight.grad.any()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("rows", [1, 64])
def test_16_bit_matmuls_accumulate_in_float32(rows, dtype):
    # In BF16, 256 + 1 is 256. In FP16, 2048 + 1 is 2048.
    ones = torch.ones(rows, 4096, dtype=dtype)
    assert matmul(ones, ones.T).unique().tolist() == [4096]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"format": "int3"}, "Unknown format"),
        ({"format": "nvfp4", "backward": "fp32"}, "Unknown backward mode 'fp32'"),
        ({"format": "mxfp8", "four_over_six": True}, "mxfp8 has no four_over_six"),
        ({"format": "nvfp4", "correction": "gptq"}, "Unknown correction 'gptq'"),
        ({"format": "int4_w4a16", "correction": "resq"}, "resq corrects quantized activations"),
        ({"format": "nvfp4", "macro_block_scaling": True}, "nvfp4 has no macro_block_scaling"),
    ],
)
def test_bad_recipes_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Recipe(**arguments)
