"""What gets quantized, and that a walk through the layers computes what the model would."""

import copy
import weakref

import pytest
import torch
from transformers import DynamicCache

from halfbyte.kernels.calibration import matmuls, weights
from halfbyte.kernels.calibration.anatomy import dissect
from halfbyte.kernels.calibration.checkpoint import Checkpoint
from halfbyte.kernels.calibration.errors import CalibrationError
from halfbyte.kernels.calibration.harness import START, Harness
from halfbyte.kernels.calibration.plan import Comparison, plan_comparisons
from halfbyte.kernels.calibration.precision import BF16, Noise, Pass, Precision
from halfbyte.kernels.calibration.rollouts import Rollouts
from halfbyte.kernels.calibration.routing import Routing, flips
from halfbyte.kernels.calibration.scoring import divergence, score_batch
from halfbyte.kernels.calibration.support import check_support
from halfbyte.kernels.formats import quantize
from halfbyte.kernels.formats.kv_cache import round_kv
from halfbyte.kernels.linear import Recipe
from tests.kernels.tiny_models import ARCHITECTURES, tiny_model, with_separate_experts

NVFP4 = Recipe("nvfp4")


def score(model, rollouts, precision=BF16, side="sampler"):
    harness = model if isinstance(model, Harness) else Harness(model)
    return harness.score([rollouts], Pass(side, precision))[0]


def assert_same_logits(actual, model, rollouts):
    expected = model(rollouts.inputs, use_cache=False).logits[rollouts.is_scored]
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-3)


def tally(harness, rollouts, plan, folder):
    return score_batch(harness, rollouts, plan, Checkpoint(folder), "walk", lambda layer: None)


@pytest.mark.parametrize(
    ("architecture", "experts", "others", "routed", "shared"),
    [
        ("llama", 2 * 3, 2 * 4, 0, False),
        ("gpt2", 2 * 2, 2 * 2, 0, False),
        ("opt", 2 * 2, 2 * 4, 0, False),
        ("granitemoe", 2 * 8, 2 * 4, 4, False),
        ("phimoe", 2 * 8, 2 * 4, 4, False),
        ("qwen2_moe", 2 * (8 + 3), 2 * 4, 4, True),
        ("llama4_text", 2 * (8 + 3), 2 * 4, 4, True),
        ("deepseek_v3", 3 + (8 + 3), 2 * 5, 4, True),
    ],
)
def test_routers_and_the_head_are_never_among_the_matrices(architecture, experts, others, routed, shared):
    anatomy = dissect(tiny_model(architecture))
    roles = [role for layer in anatomy.layers for role in layer.roles]
    assert (anatomy.expert_matrices, sum(not role.is_expert for role in roles)) == (experts, others)
    assert (len(anatomy.layers), anatomy.routed_experts, anatomy.has_shared_experts) == (2, routed, shared)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_walk_computes_what_transformers_does_until_something_is_rounded(device, rollouts, architecture):
    model = tiny_model(architecture).to(device)
    for name, parameter in model.named_parameters():
        if name.endswith("bias"):
            parameter.normal_(std=0.1)
    untouched, harness = copy.deepcopy(model), Harness(model)
    untouched.set_attn_implementation("eager")
    check_support(harness, [3, 4, 5, 6, 7])
    plain = score(harness, rollouts, side="trainer")
    assert_same_logits(plain, untouched, rollouts)
    for precision in (Precision(weights=NVFP4), Precision(activations=NVFP4)):
        assert not torch.allclose(score(harness, rollouts, precision, "trainer"), plain, atol=1e-4)


def test_a_model_with_a_shortcut_past_its_layers_is_refused():
    model, first = tiny_model("llama"), []
    model.model.layers[0].register_forward_hook(lambda layer, inputs, output: first.append(output))
    model.model.norm.register_forward_pre_hook(lambda norm, inputs: inputs[0] + first[-1])
    with pytest.raises(CalibrationError, match=r"does not support LlamaForCausalLM: .* one at a time"):
        check_support(Harness(model), [3, 4, 5, 6, 7])


@pytest.mark.parametrize("architecture", ["granitemoe", "llama4_text", "gpt_oss"])
def test_each_routed_expert_is_rounded_alone_and_the_last_layers_are_spared(device, rollouts, architecture):
    model = tiny_model(architecture, num_hidden_layers=4).to(device)
    by_hand = copy.deepcopy(model)
    for name, parameter in by_hand.model.layers[:3].named_parameters():
        if "shared_expert" in name:
            parameter.zero_()
            model.model.layers.get_parameter(name).zero_()
        elif parameter.ndim == 3:
            for weight in parameter if architecture == "granitemoe" else parameter.mT:
                weight.copy_(quantize(weight, "nvfp4_w4a16").dequantize())
    assert_same_logits(
        score(model, rollouts, Precision(NVFP4, layers=frozenset(range(3)))), by_hand, rollouts
    )


def test_the_sampler_keeps_a_soft_cap_on_attention(device, rollouts):
    harness = Harness(tiny_model("gemma2", attn_logit_softcapping=0.1, initializer_range=0.2).to(device))
    sampler, trainer = (score(harness, rollouts, side=side) for side in ("sampler", "trainer"))
    torch.testing.assert_close(sampler, trainer, rtol=1e-3, atol=1e-3)


def test_the_inputs_of_both_expert_matmuls_are_rounded(device):
    model = tiny_model("granitemoe").to(device)
    experts, seen = model.model.layers[0].block_sparse_moe.experts, []
    experts.register_forward_hook(lambda module, inputs, output: seen.extend([*inputs, output]))
    ids = torch.tensor([[5, 6]], device=device)
    score(model, Rollouts(ids, ids == 6), Precision(activations=NVFP4))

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
    assert_same_logits(score(model, rollouts, Precision(weights=NVFP4)), by_hand, rollouts)


def test_separate_experts_are_measured_as_fused_ones_are(device, rollouts, tmp_path):
    fused = tiny_model("qwen3_moe").to(device)
    harnesses = Harness(with_separate_experts(copy.deepcopy(fused))), Harness(fused)
    assert [(h.anatomy.routed_experts, h.anatomy.hides_tokens) for h in harnesses] == [(4, True), (4, False)]
    plan = [Comparison("kl", None, Precision(NVFP4, NVFP4), flips_term="flips")]
    separate, together = (tally(h, rollouts, plan, tmp_path)["by_sequence"] for h in harnesses)
    assert together["flips"].any()
    torch.testing.assert_close(separate, together, rtol=0.1, atol=0)


@pytest.mark.parametrize(
    "recipe",
    [NVFP4, Recipe("nvfp4", four_over_six=True), Recipe("nvfp4", activation_scale="per_tensor")],
    ids=str,
)
def test_packed_matmuls_agree_with_dequantized_ones(device, rollouts, recipe, monkeypatch):
    harness, precision = Harness(tiny_model("qwen2_moe").to(device)), Precision(recipe, recipe)
    plain, dequantized = score(harness, rollouts), score(harness, rollouts, precision)
    harness.packs = True
    monkeypatch.delattr(weights, "round_weight")
    monkeypatch.delattr(matmuls, "round_activations")
    packed = score(harness, rollouts, precision)
    assert (packed - dequantized).norm() < 0.2 * (plain - dequantized).norm()


@pytest.mark.parametrize("architecture", ["llama", "gpt_oss"])
def test_an_fp8_cache_rounds_keys_and_values(device, rollouts, architecture, monkeypatch):
    monkeypatch.setattr(DynamicCache, "update", lambda cache, k, v, *_, **__: (round_kv(k), round_kv(v)))
    model = tiny_model(architecture).to(device)
    expected = model(rollouts.inputs, use_cache=True).logits[rollouts.is_scored]
    harness = Harness(model)
    rounded, plain = score(harness, rollouts, Precision(kv_fp8=True)), score(harness, rollouts)
    assert (rounded - expected).norm() < 0.1 * (plain - expected).norm()


def test_an_fp16_pass_is_the_model_in_fp16(device, rollouts):
    model = tiny_model("granitemoe").to(device, torch.bfloat16)
    expected = score(copy.deepcopy(model).half(), rollouts)
    actual = score(model, rollouts, Precision(fp16=True))
    assert actual.dtype == torch.float16
    torch.testing.assert_close(actual, expected)


def test_scores_that_overflow_only_before_they_are_scaled_do_no_harm_in_fp16(device, rollouts):
    model = tiny_model("granitemoe", attention_multiplier=2**-18).to(device, torch.bfloat16)
    for attention in (layer.self_attn for layer in model.model.layers):
        attention.q_proj.weight *= 256
        attention.k_proj.weight *= 256
    harness = Harness(model)
    sampler, trainer = (
        score(harness, rollouts, Precision(fp16=True), side) for side in ("sampler", "trainer")
    )
    assert 0 < (sampler - trainer).abs().mean() < 0.01


def test_passes_that_walk_together_do_not_disturb_each_other(device, rollouts, tmp_path):
    harness = Harness(tiny_model("granitemoe").to(device))
    plan = [c for c in plan_comparisons(["nvfp4", "mxfp4"], False, harness.anatomy) if "weights" in c.term]
    together = tally(harness, rollouts, plan, tmp_path)["by_sequence"]
    for comparison in plan:
        logits = (harness.score([rollouts], run)[0] for run in comparison.passes)
        alone = divergence(*logits, rollouts.sampled_ids)[0]
        assert torch.equal(together[comparison.term], rollouts.sum_by_sequence(alone))


def test_weights_are_rounded_once_and_only_one_layers_copy_is_held(rollouts, device, tmp_path, monkeypatch):
    copies, most_alive, round_weight = [], [0], weights.round_weight

    def watched(*arguments):
        copies.append(weakref.ref(rounded := round_weight(*arguments)))
        most_alive[0] = max(most_alive[0], sum(copy() is not None for copy in copies))
        return rounded

    monkeypatch.setattr(weights, "round_weight", watched)
    harness = Harness(tiny_model("llama", num_hidden_layers=3).to(device))
    tally(harness, rollouts, plan_comparisons(["mxfp8", "hif4"], False, harness.anatomy), tmp_path)
    assert (len(copies), most_alive[0]) == (2 * 3 * 7, 7)


@pytest.mark.parametrize(("side", "looks_ahead"), [("sampler", False), ("trainer", True)])
def test_only_the_trainers_per_tensor_scale_sees_later_tokens(device, rollouts, side, looks_ahead):
    harness = Harness(tiny_model("llama").to(device))
    precision = Precision(activations=Recipe("nvfp4", activation_scale="per_tensor"))
    changed = Rollouts(torch.cat([rollouts.ids[:, :12], rollouts.ids[:, 12:] // 2], 1), rollouts.is_sampled)
    before, after = (score(harness, r, precision, side)[:4] for r in (rollouts, changed))
    assert torch.allclose(before, after, atol=1e-4) != looks_ahead


@pytest.mark.parametrize("architecture", ["granitemoe", "qwen2_moe", "deepseek_v3", "llama4_text", "jetmoe"])
def test_replay_removes_every_flip(device, rollouts, architecture):
    harness = Harness(tiny_model(architecture).to(device))
    with harness.layer(0) as layer:
        state = harness.step(layer, rollouts, Pass("trainer"), START)
    sampler, free = Routing(), Routing()
    with harness.layer(1) as layer:
        harness.step(layer, rollouts, Pass("sampler", Precision(Noise(0.5), all_linear=True)), state, sampler)
        for routing in (free, replayed := Routing(sampler)):
            harness.step(layer, rollouts, Pass("trainer"), state, routing)
    assert flips(sampler.experts, free.experts).any()
    assert not flips(sampler.experts, replayed.experts).any()


def test_replay_takes_the_choice_from_the_sampler_and_the_scores_from_the_pass():
    sampler = Routing()
    sampler.topk(torch.tensor([[3.0, 2.0, 1.0]]), 2)
    values, indices = Routing(sampler).topk(torch.tensor([[0.5, 1.0, 4.0]]), 2)
    assert (values.tolist(), indices.tolist()) == ([[0.5, 1.0]], [[0, 1]])


def test_the_order_of_chosen_experts_is_no_flip():
    assert flips(torch.tensor([[0, 1], [2, 3]]), torch.tensor([[1, 0], [2, 1]])).tolist() == [False, True]
