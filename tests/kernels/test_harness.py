"""The parts of a calibration: what gets quantized, the passes, and the estimators."""

import copy
import math

import pytest
import torch

from halfbyte.kernels.calibration import gradients, routing
from halfbyte.kernels.calibration.anatomy import dissect
from halfbyte.kernels.calibration.harness import Harness
from halfbyte.kernels.calibration.mismatch import divergence
from halfbyte.kernels.calibration.precision import Noise, Precision
from halfbyte.kernels.calibration.prompts import encode_prompts
from halfbyte.kernels.calibration.rollouts import Batch, Rollouts, plan_batches
from halfbyte.kernels.formats import quantize
from halfbyte.kernels.linear import QuantizedLinear, Recipe
from tests.kernels.tiny_models import VOCABULARY, tiny_model, tiny_tokenizer

NVFP4 = Recipe("nvfp4")


@pytest.fixture
def rollouts(device):
    is_sampled = torch.arange(20) >= torch.tensor([[4], [7], [5]])
    return Rollouts(torch.randint(1, len(VOCABULARY), (3, 20)).to(device), is_sampled.to(device))


def own_logits(model, rollouts):
    return model(rollouts.inputs).logits[rollouts.is_scored]


@pytest.mark.parametrize(
    ("architecture", "experts", "others", "routed", "shared"),
    [
        ("llama", 2 * 3, 2 * 4, 0, False),
        ("gpt2", 2 * 2, 2 * 2, 0, False),
        ("granitemoe", 2 * 8, 2 * 4, 4, False),
        ("phimoe", 2 * 8, 2 * 4, 4, False),
        ("qwen2_moe", 2 * (8 + 3), 2 * 4, 4, True),
        ("deepseek_v3", 3 + (8 + 3), 2 * 5, 4, True),
    ],
)
def test_routers_and_the_head_are_never_among_the_matrices(architecture, experts, others, routed, shared):
    anatomy = dissect(tiny_model(architecture))
    roles = [matrix.is_expert for matrix in anatomy.matrices]
    assert (roles.count(True), roles.count(False)) == (experts, others)
    assert (anatomy.layers, anatomy.routed_experts, anatomy.has_shared_experts) == (2, routed, shared)


@pytest.mark.parametrize(
    "architecture", ["llama", "gpt2", "granitemoe", "gpt_oss", "qwen2_moe", "deepseek_v3"]
)
def test_without_rounding_the_harness_computes_what_transformers_does(device, rollouts, architecture):
    model = tiny_model(architecture).to(device)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.1)
    expected = own_logits(model, rollouts)
    scores = Harness(model).score(rollouts, "trainer", Precision())
    torch.testing.assert_close(scores.logits, expected, rtol=1e-4, atol=1e-4)


def test_each_routed_expert_is_rounded_alone_and_the_last_layers_are_spared(device, rollouts):
    model = tiny_model("granitemoe", num_hidden_layers=4).to(device)
    by_hand = copy.deepcopy(model)
    for layer in by_hand.model.layers[:3]:
        for stack in layer.block_sparse_moe.experts.parameters():
            stack.copy_(torch.stack([quantize(weight, "nvfp4_w4a16").dequantize() for weight in stack]))
    scores = Harness(model).score(rollouts, "sampler", Precision(weights=NVFP4, bf16_last_fraction=0.3))
    torch.testing.assert_close(scores.logits, own_logits(by_hand, rollouts), rtol=1e-4, atol=1e-4)


def test_the_inputs_of_both_expert_products_are_rounded(device):
    model = tiny_model("granitemoe").to(device)
    experts, harness = model.model.layers[0].block_sparse_moe.experts, Harness(model)
    seen = []
    experts.register_forward_hook(lambda module, inputs, output: seen.extend([*inputs, output]))
    ids = torch.tensor([[5, 6]], device=device)
    harness.score(Rollouts(ids, ids == 6), "trainer", Precision(activations=NVFP4))

    (x,), (chosen,), (gates,), (actual,) = seen
    expected = torch.zeros_like(x)
    for expert, weight in zip(chosen, gates, strict=True):
        gate, up = (experts.gate_up_proj[expert] @ quantize(x, "nvfp4").dequantize()).chunk(2)
        inner = quantize(torch.nn.functional.silu(gate) * up, "nvfp4").dequantize()
        expected += weight * (experts.down_proj[expert] @ inner)
    torch.testing.assert_close(actual, expected)


def test_gate_and_up_of_a_dense_mlp_share_their_outer_scale(device, rollouts):
    model = tiny_model("llama").to(device)
    by_hand = copy.deepcopy(model)
    for layer in by_hand.model.layers:
        gate, up, down = layer.mlp.parameters()
        gate[:], up[:] = quantize(torch.cat([gate, up]), "nvfp4_w4a16").dequantize().chunk(2)
        down[:] = quantize(down, "nvfp4_w4a16").dequantize()
    scores = Harness(model).score(rollouts, "sampler", Precision(weights=NVFP4))
    torch.testing.assert_close(scores.logits, own_logits(by_hand, rollouts), rtol=1e-4, atol=1e-4)


def test_a_pass_does_not_depend_on_those_before_it(device, rollouts):
    harness = Harness(tiny_model("granitemoe").to(device))
    precisions = [
        Precision(),
        Precision(Noise()),
        Precision(NVFP4),
        Precision(NVFP4, all_linear=True),
        Precision(Recipe("nvfp4", four_over_six=True)),
    ]
    forwards = [harness.score(rollouts, "sampler", precision).logits for precision in precisions]
    backwards = [harness.score(rollouts, "sampler", precision).logits for precision in precisions[::-1]]
    assert all(map(torch.equal, forwards, backwards[::-1]))
    assert len({logits.sum().item() for logits in forwards}) == len(precisions)


@pytest.mark.parametrize(("side", "looks_ahead"), [("sampler", False), ("trainer", True)])
def test_only_the_trainers_per_tensor_scale_sees_later_tokens(device, rollouts, side, looks_ahead):
    harness = Harness(tiny_model("llama").to(device))
    precision = Precision(activations=Recipe("nvfp4", activation_scale="per_tensor"))
    changed = Rollouts(torch.cat([rollouts.ids[:, :8], rollouts.ids[:, 8:] // 2], 1), rollouts.is_sampled)
    before, after = (harness.score(r, side, precision).logits[:4] for r in (rollouts, changed))
    assert torch.allclose(before, after, atol=1e-4) != looks_ahead


@pytest.mark.parametrize("architecture", ["granitemoe", "qwen2_moe", "deepseek_v3"])
def test_replay_removes_every_flip(device, rollouts, architecture):
    harness = Harness(tiny_model(architecture).to(device))
    sampler = harness.score(rollouts, "sampler", Precision(Noise(0.5), all_linear=True))
    free, replayed = (harness.score(rollouts, "trainer", Precision(), replay) for replay in (None, sampler))
    assert routing.flips(sampler.experts, free.experts).any()
    assert not routing.flips(sampler.experts, replayed.experts).any()


def test_replay_takes_the_choice_from_the_tape_and_the_scores_from_the_pass():
    with routing.TopKTape([torch.tensor([[0, 1]])]):
        values, indices = torch.tensor([[0.5, 1.0, 4.0]]).topk(2)
    assert (values.tolist(), indices.tolist()) == ([[0.5, 1.0]], [[0, 1]])


def test_the_order_of_chosen_experts_is_no_flip():
    choices, others = torch.tensor([[[0, 1]], [[2, 3]]]), torch.tensor([[[1, 0]], [[2, 1]]])
    assert routing.flips(choices, others).tolist() == [0.5]


def test_divergence_by_hand():
    p, q = torch.tensor([[0.5, 0.5]]), torch.tensor([[0.9, 0.1]])
    kl, gap = divergence(p.log() + 3, q.log(), torch.tensor([0]))
    assert kl.item() == pytest.approx(math.log(5 / 3), rel=1e-5)
    assert gap.item() == pytest.approx(math.log(1.8), rel=1e-5)


@pytest.mark.parametrize("backward", ["bf16", "dequantized", "quantized"])
def test_each_sequences_gradient_is_that_of_quantized_linear_layers(device, rollouts, backward):
    model, recipe = tiny_model("llama").to(device), Recipe("mxfp8", backward)
    by_hand = copy.deepcopy(model)
    by_hand.set_attn_implementation("eager")
    for mlp in (layer.mlp for layer in by_hand.model.layers):
        for name in ("gate_proj", "up_proj", "down_proj"):
            weight = getattr(mlp, name).weight
            setattr(mlp, name, QuantizedLinear(*weight.T.shape, bias=False, device=device, recipe=recipe))
            getattr(mlp, name).load_state_dict({"weight": weight})
    weights = [parameter for parameter in by_hand.parameters() if parameter.requires_grad]

    actual = gradients.sequence_gradients(Harness(model), rollouts, recipe)
    for row, gradient in enumerate(actual):
        alone = Rollouts(rollouts.ids[row, None], rollouts.is_sampled[row, None])
        loss = torch.nn.functional.cross_entropy(
            own_logits(by_hand, alone), alone.sampled_ids, reduction="sum"
        )
        expected = torch.cat([part.flatten() for part in torch.autograd.grad(loss, weights)])
        # The probed matrices come in a shuffled order.
        torch.testing.assert_close(gradient.sort().values, expected.sort().values, rtol=1e-3, atol=1e-3)


def test_bias_and_variance_are_recovered():
    references = 2 * torch.randn(4, 200_000)
    errors = 0.4 * torch.randn(200_000) + torch.randn(4, 200_000)
    assert gradients.bias_and_variance(references + errors, references) == pytest.approx(
        (0.04, 0.25), rel=0.05
    )


@pytest.mark.parametrize("tokens", [64, 1000, 2049, 10_000])
def test_batches_add_up_to_the_tokens_asked_for(tokens):
    batches = plan_batches([[1], [2], [3]], tokens)
    assert sum(batch.tokens for batch in batches) == tokens
    assert all(4 <= len(batch.prompts) <= 16 for batch in batches)


def test_sampling_keeps_the_prompts_and_never_ends_early(device):
    model = tiny_model("llama").to(device)
    model.generation_config.eos_token_id = list(range(32))
    rollouts = Harness(model).sample(Batch([[1, 2], [3, 4, 5, 6]], tokens=41), seed=0)
    assert rollouts.ids[0, :2].tolist() == [1, 2] and rollouts.ids[1, :4].tolist() == [3, 4, 5, 6]
    assert rollouts.is_sampled.sum(1).tolist() == [22, 19]
    assert rollouts.sampled_ids.min() >= 32 and len(rollouts.sampled_ids.unique()) > 10


@pytest.mark.parametrize(("refusal", "start"), [("", "sRsbsuHm"), ("{{ raise_exception('No') }}", "uHm")])
def test_chat_templates_get_a_system_message_if_they_take_one(refusal, start):
    template = (
        "{% for m in messages %}{% if m.role == 'system' %}REFUSAL{% endif %}"
        "{{ m.role }} {{ m.content }} {% endfor %}"
    )
    ids = encode_prompts(tiny_tokenizer(template.replace("REFUSAL", refusal)))[0]
    assert "".join(VOCABULARY[i] for i in ids).startswith(start)
