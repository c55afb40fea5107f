import math
from dataclasses import fields, replace
from functools import cache
from statistics import mean

import pytest
import torch

from halfbyte.kernels.lab import FullStack, Lag, Settings, run_lab
from halfbyte.kernels.lab.objective import advantages, clipped_loss, importance_weights
from halfbyte.kernels.lab.sampler import Sampler
from halfbyte.kernels.lab.supervised import starting_weights
from halfbyte.kernels.lab.task import DIGITS, SEPARATOR, draw_prompts, rewards
from halfbyte.kernels.lab.training import Trainer, norm_noise

START_STEPS = 100  # Enough for some right answers, without which there is no gradient.
LAGS = [Lag(0, 0), Lag(1, 0)]  # A push lands in the middle of the second batch.
PLAIN = Settings(batch_size=4)
NVFP4 = replace(PLAIN, rollout_format="nvfp4")
MXFP4 = replace(PLAIN, rollout_format="mxfp4")
TRAINED_IN_NVFP4 = replace(PLAIN, train_format="nvfp4")
MUON = replace(PLAIN, optimizer="muon")

CHANGES = [
    (PLAIN, "batch_size", 5),
    (PLAIN, "group_size", 6),
    (PLAIN, "minibatches", 2),
    (PLAIN, "seed", 1),
    (PLAIN, "kv_format", "fp8"),
    (PLAIN, "sync_mode", "in_flight_recompute"),
    (PLAIN, "rollout_format", "nvfp4"),
    (PLAIN, "rollout_format", "fp16"),
    (PLAIN, "train_format", "nvfp4"),
    (NVFP4, "quantized_layers", "all_linear"),
    (NVFP4, "quantize_on", "sampler"),
    (TRAINED_IN_NVFP4, "backward", "dequantized"),
    (TRAINED_IN_NVFP4, "backward", "quantized"),
    (NVFP4, "activation_scale", "per_tensor"),
    (NVFP4, "four_over_six", True),
    (NVFP4, "bf16_last_fraction", 0.15),
    (NVFP4, "bf16_shared_experts", True),
    *((MXFP4, "rollout_correction", name) for name in ("quads", "resq", "outlier_fallback")),
    (MXFP4, "macro_block_scaling", True),
    (MXFP4, "adaptive_noise", True),
    (MXFP4, "routing_replay", True),
    (MXFP4, "importance_correction", "none"),
    (PLAIN, "optimizer", "sgd"),
    (PLAIN, "optimizer", "muon"),
    (PLAIN, "learning_rate", 1e-4),
    (TRAINED_IN_NVFP4, "full_stack", FullStack(lora_svd=True)),
    (PLAIN, "full_stack", FullStack(fp4_adam=True)),
    (MUON, "full_stack", FullStack(fp4_muon=True)),
    (PLAIN, "full_stack", FullStack(fp4_attention=True)),
]


def run(settings, lags=LAGS, device="cpu"):
    return list(run_lab(settings, lags, device, starting_weights(START_STEPS)))


run_once = cache(run)


def sample(settings, device, pushes=1):
    """A trainer, and a batch from copies of its weights."""
    trainer = Trainer(settings, starting_weights(START_STEPS), device)
    sampler = Sampler(settings, torch.Generator().manual_seed(0))
    versions = [sampler.receive(trainer.policy, 0) for _ in range(pushes)]
    prompts = draw_prompts(settings.batch_size, torch.Generator().manual_seed(1)).to(device)
    return trainer, sampler.sample(prompts, [versions[token % pushes] for token in range(DIGITS)])


def test_it_learns(device):
    """A run that barely moves sees the same prompts and the same luck."""
    lags = [Lag(0, 0)] * 25
    learned, still = (run(Settings(learning_rate=rate), lags, device)[-8:] for rate in (3e-4, 1e-9))
    assert mean(each.reward for each in learned) > mean(each.reward for each in still) + 0.03
    assert mean(each.entropy for each in learned) < mean(each.entropy for each in still)


def test_the_same_seed_gives_the_same_curves_even_with_stochastic_rounding():
    settings = replace(TRAINED_IN_NVFP4, backward="quantized")
    first = run_once(settings)
    torch.rand(3)
    assert run(settings) == first


@pytest.mark.parametrize(("base", "knob", "value"), CHANGES, ids=[f"{k}={v}" for _, k, v in CHANGES])
def test_each_knob_changes_the_run(base, knob, value):
    changed = run_once(replace(base, **{knob: value}))
    assert changed != run_once(base)
    assert all(math.isfinite(figure) for record in changed for figure in record)
    assert all(record.gradient_norm > 0 for record in changed)


def test_that_is_every_knob():
    assert {knob for _, knob, _ in CHANGES} == {field.name for field in fields(Settings)}


def test_lag_opens_a_gap():
    fresh, stale = (run(PLAIN, [Lag(lag, lag)] * 3)[-1] for lag in (0, 2))
    assert stale.kl > 10 * fresh.kl and stale.effective_sample_share < fresh.effective_sample_share


def test_sampler_and_trainer_agree_closely_but_not_exactly_in_equal_formats(device):
    def gap(sampler, trainer):
        (record,) = run(Settings(rollout_format=sampler, train_format=trainer), LAGS[:1], device)
        return record.logprob_gap

    assert 0 < gap("fp16", "fp16") < gap("bf16", "bf16") < 0.01
    assert 0 < gap("mxfp4", "mxfp4") < gap("mxfp4", "bf16") / 2


@pytest.mark.parametrize("kv_format", ["bf16", "fp8"])
def test_the_kv_cache_gives_what_a_recompute_gives(device, kv_format, monkeypatch):
    # In 16 bits, a sum in another order can tip a rounding, which would need a tolerance that hides faults.
    monkeypatch.setattr(Sampler, "_narrow", lambda _, x: x)
    settings = replace(PLAIN, kv_format=kv_format)
    _, cached = sample(settings, device)
    _, recomputed = sample(replace(settings, sync_mode="in_flight_recompute"), device, pushes=2)
    assert torch.equal(cached.completions, recomputed.completions)
    assert torch.equal(cached.routes, recomputed.routes)
    assert (cached.log_probs - recomputed.log_probs).abs().mean() < 1e-4


def test_a_replayed_route_is_the_samplers(device):
    trainer, rollouts = sample(PLAIN, device)
    own, replayed, other = (
        (trainer.policy(rollouts.inputs, routes) - rollouts.log_probs).abs().mean()
        for routes in (None, rollouts.routes, (rollouts.routes + 1) % 4)
    )
    assert replayed <= own * 1.001 and other > 10 * replayed


def test_all_modules_together(device):
    settings = replace(MUON, train_format="nvfp4", full_stack=FullStack(True, True, True, True))
    assert all(0 < each.logprob_gap < 0.5 and each.gradient_norm > 0 for each in run(settings, LAGS, device))


@pytest.mark.parametrize(
    ("correction", "expected"),
    [
        ("none", [1, 1, 1, 1, 1]),
        ("truncated", [0.25, 0.6, 1, 1.5, 2]),
        ("masked", [0, 0.6, 1, 1.5, 0]),
        ("decoupled", [0.25, 0.6, 1, 1.5, 4]),
    ],
)
def test_importance_weights_by_hand(correction, expected):
    trainer, sampler = torch.tensor([[0.1, 0.3, 0.5, 0.3, 0.8], [0.4, 0.5, 0.5, 0.2, 0.2]]).log()
    assert importance_weights(correction, trainer, sampler).tolist() == pytest.approx(expected)


def test_advantages_and_the_clipped_loss_by_hand():
    assert advantages(torch.tensor([1.0, 0, 1, 1]), 2).tolist() == pytest.approx([1, -1, 0, 0], abs=1e-5)
    log_ratios = torch.tensor([[1.5, 0.5], [1.5, 0.5]]).log()
    weights = torch.tensor([[2.0, 1], [1, 1]])
    loss = clipped_loss(log_ratios, torch.zeros(2, 2), torch.tensor([1.0, -1]), weights)
    assert loss.item() == pytest.approx(-(2 * 1.2 + 0.5 - 1.5 - 0.8) / 4)


def test_only_a_wholly_sorted_answer_is_rewarded():
    prompts = torch.tensor([[3, 1, 4, 1, 5, 9, 2, 6, SEPARATOR]] * 2)
    completions = torch.tensor([[1, 1, 2, 3, 4, 5, 6, 9], [1, 2, 2, 3, 4, 5, 6, 9]])
    assert rewards(prompts, completions).tolist() == [1, 0]


def test_the_noise_follows_its_published_schedule():
    assert [norm_noise(progress) for progress in (0.05, 0.15, 0.95)] == pytest.approx([0, 0.01, 0.0005])
