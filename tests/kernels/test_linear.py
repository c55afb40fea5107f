"""The quantized linear layer against its formulas."""

import pytest
import torch

from halfbyte.kernels.formats import quantize
from halfbyte.kernels.linear import QuantizedLinear, Recipe, matmul

PER_TENSOR = {"scale": "per_tensor"}
FOUR_OVER_SIX = {"four_over_six": True}


def q(x, format, **options):
    return quantize(x, format, **options).dequantize()


def run(recipe, device):
    """One step in float32: the operands, then the output and the gradients."""
    layer = QuantizedLinear(80, 48, bias=False, device=device, recipe=recipe)
    x, dy = torch.randn(40, 80, device=device, requires_grad=True), torch.randn(40, 48, device=device)
    y = layer(x)
    y.backward(dy)
    return (x.detach(), layer.weight.detach(), dy), (y.detach(), x.grad, layer.weight.grad)


@pytest.mark.parametrize("backward", ["bf16", "dequantized", "quantized"])
@pytest.mark.parametrize(
    ("format", "recipe", "activations", "weights"),
    [
        ("bf16", {}, {}, {}),
        ("mxfp8", {}, {}, {}),
        ("nvfp4", {}, {}, PER_TENSOR),
        ("nvfp4", {"activation_scale": "per_tensor"}, PER_TENSOR, PER_TENSOR),
        ("nvfp4", FOUR_OVER_SIX, FOUR_OVER_SIX, PER_TENSOR | FOUR_OVER_SIX),
    ],
    ids=["bf16", "mxfp8", "nvfp4", "per_tensor", "four_over_six"],
)
def test_products(device, backward, format, recipe, activations, weights):
    (x, w, dy), actual = run(Recipe(format, backward, **recipe), device)
    qx, qw = q(x, format, **activations), q(w, format, **weights)
    gradients = {
        "bf16": (dy @ w, dy.T @ x),
        "dequantized": (dy @ qw, dy.T @ qx),
        "quantized": (
            q(dy, format, scale=activations.get("scale")) @ q(w.T, format, **weights).T,
            q(dy.T, format, scale=weights.get("scale")) @ q(x.T, format, **weights).T,
        ),
    }
    torch.testing.assert_close(actual, (qx @ qw.T, *gradients[backward]))


@pytest.mark.parametrize("backward", ["bf16", "dequantized", "quantized"])
def test_a_weights_only_format_rounds_nothing_else(device, backward):
    (x, w, dy), actual = run(Recipe("nvfp4_w4a16", backward), device)
    qw = q(w, "nvfp4_w4a16")
    torch.testing.assert_close(actual, (x @ qw.T, dy @ (w if backward == "bf16" else qw), dy.T @ x))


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
def test_an_expert_without_tokens_has_a_zero_gradient(device, backward):
    layer = QuantizedLinear(32, 16, device=device, recipe=Recipe("nvfp4", backward))
    y = layer(torch.empty(0, 32, device=device, requires_grad=True))
    y.sum().backward()
    assert y.shape == (0, 16) and not layer.weight.grad.any()


@pytest.mark.parametrize("rows", [1, 64])
def test_bf16_products_accumulate_in_float32(rows):
    # In BF16, 256 + 1 is 256.
    ones = torch.ones(rows, 1024, dtype=torch.bfloat16)
    assert matmul(ones, ones.T).unique().tolist() == [1024]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"format": "int3"}, "Unknown format"),
        ({"format": "nvfp4", "backward": "fp32"}, "Unknown backward mode 'fp32'"),
        ({"format": "mxfp8", "four_over_six": True}, "mxfp8 has no four_over_six"),
    ],
)
def test_bad_recipes_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Recipe(**arguments)
