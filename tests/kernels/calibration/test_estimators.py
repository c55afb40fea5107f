"""Divergences, gradients and intervals, against known answers."""

import copy
import math

import pytest
import torch

from halfbyte.kernels.calibration import estimates, gradients
from halfbyte.kernels.calibration.harness import Harness
from halfbyte.kernels.calibration.precision import BF16, Precision
from halfbyte.kernels.calibration.scoring import divergence
from halfbyte.kernels.linear import QuantizedLinear, Recipe
from tests.kernels.tiny_models import tiny_model, with_separate_experts


def own_gradients(model, weights, rollouts):
    """By autograd through the whole model, one sequence at a time."""
    model.set_attn_implementation("eager")
    for ids, is_sampled in zip(rollouts.ids, rollouts.is_sampled, strict=True):
        logits = model(ids[None, :-1]).logits[0, is_sampled[1:]]
        loss = torch.nn.functional.cross_entropy(logits, ids[is_sampled], reduction="sum")
        yield torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)]).cpu()


def assert_same_values(gradient, expected):
    """In any order, since the matrices come in their own."""
    actual = torch.cat(list(gradient.values()), dim=1)
    torch.testing.assert_close(
        actual.sort().values, torch.stack(expected).sort().values, rtol=1e-3, atol=1e-3
    )


def test_divergence_by_hand():
    p, q = torch.tensor([[0.5, 0.5, 0.0]]), torch.tensor([[0.9, 0.1, 0.0]])
    kl, gap = divergence(p.log() + 3, q.log(), torch.tensor([0]))
    assert kl.item() == pytest.approx(math.log(5 / 3), rel=1e-5)
    assert gap.item() == pytest.approx(math.log(1.8), rel=1e-5)


@pytest.mark.parametrize("backward", ["bf16", "dequantized", "quantized"])
def test_layer_by_layer_gradients_are_those_of_quantized_linear_layers(device, rollouts, backward):
    model, recipe = tiny_model("llama").to(device), Recipe("mxfp8", backward)
    by_hand = copy.deepcopy(model)
    for mlp in (layer.mlp for layer in by_hand.model.layers):
        for name in ("gate_proj", "up_proj", "down_proj"):
            weight = getattr(mlp, name).weight
            setattr(mlp, name, QuantizedLinear(*weight.T.shape, bias=False, device=device, recipe=recipe))
            getattr(mlp, name).load_state_dict({"weight": weight})
    weights = [parameter for parameter in by_hand.parameters() if parameter.requires_grad]

    (actual,) = gradients.sequence_gradients(Harness(model), rollouts, [Precision(recipe, recipe)])
    assert_same_values(actual, list(own_gradients(by_hand, weights, rollouts)))


@pytest.mark.parametrize("arrange", [lambda model: model, with_separate_experts], ids=["fused", "separate"])
def test_each_sequence_has_its_own_gradient_in_a_mixture(device, rollouts, arrange):
    model = tiny_model("qwen3_moe").to(device)
    by_hand = copy.deepcopy(model)
    by_hand.set_experts_implementation("eager")
    weights = [parameter.requires_grad_() for parameter in by_hand.parameters() if parameter.ndim == 3]
    (actual,) = gradients.sequence_gradients(Harness(arrange(model)), rollouts, [BF16])
    assert_same_values(actual, list(own_gradients(by_hand, weights, rollouts)))


def test_bias_and_variance_are_recovered():
    references = 2 * torch.randn(4, 200_000)
    errors = 0.4 * torch.randn(200_000) + torch.randn(4, 200_000)
    bias, variance = gradients.bias_and_variance({"w": references + errors}, {"w": references})
    assert (bias.value, variance.value) == pytest.approx((0.04, 0.25), rel=0.05)


@pytest.mark.parametrize(("freedom", "tabulated"), [(3, 3.182), (7, 2.365), (15, 2.131), (1000, 1.962)])
def test_students_t(freedom, tabulated):
    assert estimates.student_t(freedom) == pytest.approx(tabulated, rel=0.002)


def test_intervals_cover_the_truth_nineteen_times_in_twenty():
    tokens = torch.tensor([100.0, 128.0] * 4)
    intervals = [estimates.ratio(tokens * (1 + 0.2 * torch.randn(8)), tokens) for _ in range(1000)]
    assert 930 <= sum(low <= 1 <= high for _, low, high in intervals) <= 970
