"""What moves the risk and the reward, and which way."""

import random
from itertools import pairwise

import pytest

from halfbyte.simulator import Config, make_link, parse_link, simulate
from halfbyte.simulator.catalogue.formats import FORMATS
from halfbyte.simulator.config import KNOBS
from halfbyte.simulator.config.scenarios import NVFP4_RECIPE
from halfbyte.simulator.logfit.outcome import Outcome, with_outcome
from halfbyte.simulator.profile import shipped_profile
from tests.simulator.stability.forecasts import forecast, scaled_profile

NOISE = 0.015  # Another seed moves the lag reached, and so the risk, by about this much.
PLAIN_MXFP4 = {"rollout_format": "mxfp4", "train_format": "mxfp4"}


def knowing(last_step, collapsed, profile=None, **knobs):
    return with_outcome(
        profile or shipped_profile(), Config(off_policy=0, **knobs), Outcome(last_step, collapsed)
    )


def draw_knobs(rng):
    chosen = (
        "importance_correction",
        "loss",
        "start",
        "routing_replay",
        "assume_bf16_holds",
        "quantized_layers",
    )
    return {name: rng.choice(KNOBS[name].values) for name in chosen} | {
        "model": rng.choice(["qwen2.5-1.5b", "qwen3-8b", "qwen3-30b-a3b"]),
        "gpu": rng.choice(["h100", "b200"]),
        "gpus": 32,
        "sampler_gpus": rng.choice([4, 8, 16, 24]),
        "batch_size": rng.choice([4, 8, 16]),
        "minibatches": rng.choice([1, 4]),
        "rollout_format": rng.choice(list(FORMATS)),
        "train_format": rng.choice(["bf16", "mxfp8", "nvfp4"]),
        "learning_rate": 10 ** rng.uniform(-7, -5),
        "off_policy": rng.choice([0, 1, 2, 4, 6, 8]),
        "steps": rng.choice([40, 60]),
    }


@pytest.mark.slow
@pytest.mark.parametrize("more", ["off_policy", "learning_rate", "steps", "error"])
def test_more_of_it_never_lowers_the_risk_beyond_noise(more):
    """A thousand configurations in all."""
    rng, profiles = random.Random(more), [scaled_profile(factor) for factor in (1.2, 4)]
    for _ in range(250):
        knobs = draw_knobs(rng)
        if more == "error":
            after = forecast(rng.choice(profiles), **knobs)
        else:
            after = forecast(**knobs | {more: (knobs[more] or 1) * rng.choice([2, 3])})
        assert after.risk >= forecast(**knobs).risk - NOISE, knobs


def test_a_lag_that_no_longer_binds_leaves_the_risk_alone():
    risks = [forecast(model="qwen3-8b", gpu="h100", gpus=32, off_policy=lag).risk for lag in (6, 8, 24)]
    assert all(later >= earlier - NOISE for earlier, later in pairwise(risks))


def test_an_absurd_rate_collapses_whatever_the_batch():
    assert forecast(model="qwen3-8b", batch_size=512, learning_rate=1).risk > 0.95


def test_doubling_the_rate_is_no_cliff():
    assert 0 < forecast(learning_rate=2e-6).risk - forecast().risk < 0.1


@pytest.mark.slow
def test_a_large_batch_does_not_hide_a_long_uncorrected_lag():
    run = forecast(batch_size=512, off_policy=64, sampler_gpus=12, importance_correction="none")
    assert run.risk > max(0.15, 3 * forecast(batch_size=512).risk)


def test_learning_needs_a_baseline_and_room_to_reason():
    usual = forecast().reward[-1]
    assert forecast(group_size=1, batch_size=256).reward[-1] == pytest.approx(forecast().reward[0], abs=0.01)
    assert forecast(group_size=1, batch_size=256, critic=True).reward[-1] == pytest.approx(usual, abs=0.02)
    assert forecast(horizon=16).reward[-1] < usual - 0.2


def test_a_strong_kl_penalty_holds_the_policy_near_its_start():
    assert forecast(kl_coef=0.04).reward[-1] == pytest.approx(forecast().reward[-1], abs=0.01)
    assert forecast(kl_coef=10).reward[-1] < forecast().reward[0] + 0.03


def test_identical_engines_are_no_guarantee():
    run = forecast(rollout_format="fp16", train_format="fp16", assume_bf16_holds=False)
    assert 0.01 < run.risk < run.baseline_risk / 2


def test_reward_goes_by_the_lag_reached():
    near, far = (forecast(off_policy=lag, sampler_gpus=1, steps=100) for lag in (8, 24))
    assert far.mismatch.lag.steady == pytest.approx(near.mismatch.lag.steady, abs=0.2)
    assert far.reward[-1] == pytest.approx(near.reward[-1], abs=0.001)


@pytest.mark.parametrize("knobs", [{"rollout_format": "nvfp4"}, NVFP4_RECIPE, PLAIN_MXFP4])
def test_the_measured_error_reaches_the_risk(knobs):
    less, same, more = (
        forecast(scaled_profile(times), **knobs).summary["added_risk"] for times in (0.25, 1, 4)
    )
    assert 0 < 2 * less < same < more / 2


def test_plain_mxfp4_is_riskier_than_the_recipe():
    assert forecast(**PLAIN_MXFP4).risk > forecast(**NVFP4_RECIPE).risk + 0.02


def test_two_settings_share_their_runs():
    safer, riskier = forecast(), forecast(rollout_format="nvfp4")
    assert (riskier.chances > safer.chances).mean() > 0.99
    assert riskier.summary["added_risk"] == pytest.approx((riskier.chances - safer.chances).mean(), abs=0.001)


def test_the_smallest_change_moves_the_risk_smoothly():
    risks = [forecast(learning_rate=1e-6 * 1.001**power).risk for power in range(3)]
    assert 0 < risks[1] - risks[0] == pytest.approx(risks[2] - risks[1], rel=0.05)


def test_plain_synchronous_bf16_adds_no_risk_with_or_without_its_correction():
    none, truncated, masked = (
        forecast(importance_correction=name) for name in ("none", "truncated", "masked")
    )
    assert none.summary["added_risk"] == truncated.summary["added_risk"] == 0 > masked.summary["added_risk"]


def test_the_assumption_narrows_the_risk_and_is_stated():
    assumed, open_ = (simulate(Config(off_policy=0, assume_bf16_holds=on)) for on in (True, False))
    assert assumed["outlook"] == "holds" and open_["outlook"] == "edge"
    assert assumed["ranges"]["collapse_risk"][1] < open_["ranges"]["collapse_risk"][1] / 2
    assert "assumes that plain synchronous BF16 holds" in assumed["verdict"]
    assert "assumes nothing" in open_["verdict"]


@pytest.mark.parametrize("assumes", [True, False])
def test_a_known_run_moves_the_risk_of_other_settings(assumes):
    def risk(profile):
        return forecast(profile, rollout_format="nvfp4", assume_bf16_holds=assumes).risk

    long, short = knowing(400, False, rollout_format="mxfp4"), knowing(10, False, rollout_format="mxfp4")
    assert risk(long) < risk(short) <= risk(None) + 0.002 < risk(knowing(400, True)) < risk(knowing(20, True))


@pytest.mark.parametrize("held_steps", [10, 50, 200])
@pytest.mark.parametrize("held_format", ["bf16", "fp8", "nvfp4"])
def test_a_run_that_held_raises_no_risk_beyond_rounding(held_format, held_steps):
    profile = knowing(held_steps, False, rollout_format=held_format)
    for knobs in ({}, {"learning_rate": 3e-6}, {"off_policy": 4, "steps": 20, "batch_size": 8}):
        assert forecast(profile, **knobs).risk <= forecast(**knobs).risk + 0.001


def test_a_known_run_travels_in_a_link_and_replaces_its_earlier_self():
    profile = knowing(150, True, knowing(100, False, knowing(300, False), seed=1), seed=1, steps=200)
    result = simulate(*parse_link(make_link(Config(), profile))[:2])
    assert result["summary"] == simulate(Config(), profile)["summary"]
    assert "your run that held for 300 steps, and one that collapsed at step 150." in result["verdict"]


def test_the_causes_add_up():
    result = simulate(Config(rollout_format="mxfp4", train_format="nvfp4"))
    assert sum(cause["share"] for cause in result["causes"]) == pytest.approx(1)
    assert sum(cause["kl"] for cause in result["causes"]) == pytest.approx(result["summary"]["kl"])
    assert all(cause["share"] > 0 for cause in result["causes"])
    assert {cause["name"]: cause["basis"] for cause in result["causes"]}["weights"] == "measured"
