"""Each module against its full-precision form, and against the naive 4-bit form."""

from functools import partial

import pytest
import torch
from torch import nn
from torch.optim import AdamW, Muon

from benchmarks.naive_fp4 import naive_attention, naive_iteration, naive_second_moment
from halfbyte.kernels.formats import fake_quantize
from halfbyte.kernels.lab.fullstack import Fp4AdamW, Fp4Muon, LoraSvdLinear, mixed_attention, muon
from halfbyte.kernels.lab.fullstack.adam import SecondMoment
from halfbyte.kernels.lab.fullstack.linear import RANK, low_rank_part
from halfbyte.kernels.lab.model import causal_attention
from halfbyte.kernels.linear import QuantizedLinear, Recipe


def error(found, exact):
    return float((found - exact).norm() / exact.norm())


def with_spectrum(rows, columns, decay):
    """Singular values that fall as a power of their rank."""
    left, _, right = torch.linalg.svd(torch.randn(rows, columns), full_matrices=False)
    return left * torch.arange(1.0, len(right) + 1) ** -decay @ right


def output_and_gradients(function, inputs, dy, parameters=()):
    inputs = [each.clone().requires_grad_() for each in inputs]
    y = function(*inputs)
    return [y.detach(), *torch.autograd.grad(y, [*inputs, *parameters], dy)]


def movement(make_optimizer, gradients):
    parameter = nn.Parameter(torch.ones_like(gradients[0]))
    optimizer = make_optimizer([parameter])
    for gradient in gradients:
        parameter.grad = gradient.clone()
        optimizer.step()
    return parameter.detach() - 1


@pytest.mark.parametrize("shape", [(128, 64), (32, 64)])
def test_the_low_rank_part_is_the_truncated_svd(device, shape):
    weight = with_spectrum(*shape, decay=0.5).to(device)
    left, values, right = torch.linalg.svd(weight, full_matrices=False)
    assert error(low_rank_part(weight), left[:, :RANK] * values[:RANK] @ right[:RANK]) < 1e-3


@pytest.mark.parametrize(("decay", "share"), [(0, 1), (1, 0.4)])
def test_lora_svd_errs_less_than_plain_nvfp4_and_far_less_where_a_few_directions_dominate(
    device, decay, share
):
    weight = with_spectrum(128, 64, decay)
    x, dy = torch.randn(4, 32, 64).to(device), torch.randn(4, 32, 128).to(device)
    recipe, results = Recipe("nvfp4", "quantized"), []
    for make in (nn.Linear, partial(QuantizedLinear, recipe=recipe), partial(LoraSvdLinear, recipe=recipe)):
        layer = make(64, 128, device=device)
        layer.load_state_dict({"weight": weight, "bias": torch.full((128,), 0.01)})
        results.append(output_and_gradients(layer, [x], dy, [layer.weight]))
    # The weight's gradient is spared only in the subspace, whatever the spectrum.
    for exact, naive, ours, most in zip(*results, (share, share, 1), strict=True):
        assert 0.01 < error(ours, exact) < most * error(naive, exact) < 0.25


def test_a_layer_of_low_rank_keeps_bf16_accuracy(device):
    layer = LoraSvdLinear(64, 32, bias=False, device=device, recipe=Recipe("nvfp4"))
    layer.load_state_dict({"weight": torch.randn(32, RANK) @ torch.randn(RANK, 64)})
    x = torch.randn(16, 64).to(device)
    with torch.no_grad():
        assert error(layer(x), x @ layer.weight.T) < 0.005
        assert layer(x[:0]).shape == (0, 32)  # An expert with no tokens.


def test_adamw_with_an_exact_store_is_pytorchs(device):
    class Exact:
        def __init__(self, moment):
            self.dequantize = moment.clone

    gradients = torch.randn(5, 8, 32).to(device)
    ours = movement(partial(Fp4AdamW, rate=0.01, weight_decay=0.1, store=Exact), gradients)
    assert error(ours, movement(partial(AdamW, lr=0.01, weight_decay=0.1), gradients)) < 1e-4


def test_the_second_moment_really_takes_under_five_bits_a_value(device):
    parameter = nn.Parameter(torch.zeros(8, 256, device=device))
    parameter.grad = torch.randn_like(parameter)
    optimizer = Fp4AdamW([parameter], 0.01)
    optimizer.step()
    assert optimizer.state[parameter].keys() == {"step", "first", "second"}
    means, rest, _ = optimizer.state[parameter]["second"]
    held = means, rest.data, rest.scales, rest.amax
    assert 8 * sum(each.untyped_storage().nbytes() for each in held) / parameter.numel() == 4.75


@pytest.mark.parametrize("shape", [(32, 64), (3, 40), (64,)])
def test_the_stored_moment_loses_no_small_value_and_the_naive_one_does(device, shape):
    moment = (0.7 * torch.randn(shape)).exp().square().to(device)
    ours, naive = SecondMoment.quantize(moment).dequantize(), naive_second_moment(moment).dequantize()
    assert (ours > 0).all() and (naive == 0).any()
    assert error(ours.sqrt(), moment.sqrt()) < min(0.08, error(naive.sqrt(), moment.sqrt()))
    assert not SecondMoment.quantize(0 * moment).dequantize().any()


def test_adamw_moves_as_pytorchs_does_and_the_naive_form_does_not(device):
    gradients = (torch.randn(20, 32, 64) * (0.7 * torch.randn(32, 64)).exp()).to(device)
    exact = movement(partial(AdamW, lr=0.01, weight_decay=0), gradients)
    ours = movement(partial(Fp4AdamW, rate=0.01), gradients)
    naive = movement(partial(Fp4AdamW, rate=0.01, store=naive_second_moment), gradients)
    assert error(ours, exact) < min(0.3, error(naive, exact) / 3)


def exact_iteration(x):
    c1, c2, c3 = muon.coefficients(*x.shape[-2:])
    gram = x @ x.mT
    return c1 * x + (c2 * gram + c3 * gram @ gram) @ x


def test_clipping_the_diagonals_changes_nothing_but_the_rounding(device, monkeypatch):
    monkeypatch.setattr(muon, "fake_quantize", lambda x, _: x)
    x = torch.randn(2, 16, 48).to(device) / 12
    assert error(muon.clipped_iteration(x), exact_iteration(x)) < 1e-5


@pytest.mark.parametrize("shape", [(3, 64), (64, 64), (192, 64)])
@pytest.mark.parametrize("decay", [0.3, 1])
def test_newton_schulz_nears_the_polar_factor_more_than_the_naive_form(device, shape, decay):
    gradient = with_spectrum(*shape, decay).to(device)
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    ours, naive = muon.orthogonalize(gradient), muon.orthogonalize(gradient, naive_iteration)
    assert error(ours, left @ right) < 0.45 and torch.linalg.matrix_norm(ours, 2) < 1.6
    assert error(ours, left @ right) < error(naive.nan_to_num(), left @ right)
    assert not muon.orthogonalize(0 * gradient).any()


def test_muon_with_exact_matmuls_is_pytorchs(device, monkeypatch):
    monkeypatch.setattr(muon, "ROUNDING_ERROR", 0)
    gradients = torch.randn(3, 48, 16).to(device)
    exact = movement(
        partial(Muon, lr=0.01, weight_decay=0, momentum=0.9, adjust_lr_fn="match_rms_adamw"), gradients
    )
    ours = movement(partial(Fp4Muon, rate=0.01, momentum=0.9, iterate=exact_iteration), gradients)
    assert error(ours, exact) < 0.03  # PyTorch's iterates in BF16.


def test_attention_errs_less_than_the_naive_form_in_its_output_and_every_gradient(device):
    *inputs, dy = torch.randn(4, 8, 4, 16, 16).to(device)
    forms = causal_attention, naive_attention, mixed_attention
    for exact, naive, ours in zip(*(output_and_gradients(form, inputs, dy) for form in forms), strict=True):
        assert 0.01 < error(ours, exact) < error(naive, exact) < 0.4


def test_attention_differentiates_the_rounded_tensors_of_its_forward_pass(device):
    *inputs, dy = torch.randn(4, 2, 4, 16, 16).to(device)
    exact = output_and_gradients(causal_attention, [fake_quantize(each, "nvfp4") for each in inputs], dy)
    y, dq, dk, dv = map(error, output_and_gradients(mixed_attention, inputs, dy), exact)
    assert max(y, dv) < 0.005  # BF16's error.
    assert 0.03 < min(dq, dk) <= max(dq, dk) < 0.12  # That of dS in NVFP4.


def test_a_later_token_changes_no_earlier_one(device):
    inputs = torch.randn(3, 2, 4, 16, 16).to(device)
    changed = inputs.clone()
    changed[..., -1, :] *= 50
    assert torch.equal(mixed_attention(*inputs)[..., :-1, :], mixed_attention(*changed)[..., :-1, :])
