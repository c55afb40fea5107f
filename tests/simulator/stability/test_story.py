"""The tradeoff that halfbyte exists to show, from the model and the shipped profile alone."""

import itertools

import pytest

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.config.scenarios import NVFP4_RECIPE, SCENARIOS, TOUR

PLAIN_NVFP4 = {"rollout_format": "nvfp4", "train_format": "nvfp4"}


def summary(**knobs):
    return simulate(Config(**knobs))["summary"]


def rises(values):
    return all(a < b for a, b in itertools.pairwise(values))


def test_the_defaults_are_stable():
    result = simulate(Config())
    assert result["summary"]["collapse_risk"] < 0.1
    assert result["summary"]["final_reward"] > 2 * result["series"]["reward"][0]
    assert result["warnings"] == []


def test_more_off_policy_is_faster_and_less_stable_until_a_side_saturates():
    runs = [summary(off_policy=lag) for lag in (0, 1, 2, 4, 8)]
    assert rises([run["tokens_per_s"] for run in runs])
    assert rises([-run["stability_margin"] for run in runs])
    far, further = summary(off_policy=24), summary(off_policy=48)
    assert further["tokens_per_s"] == pytest.approx(far["tokens_per_s"], rel=0.02)
    assert max(far["sampler_utilization"], far["trainer_utilization"]) > 0.9


def test_a_longer_horizon_needs_more_off_policy():
    def lag_for_most_of_the_throughput(horizon):
        rates = [
            summary(horizon=horizon, mean_response_tokens=2048, off_policy=lag)["tokens_per_s"]
            for lag in range(17)
        ]
        return next(lag for lag, rate in enumerate(rates) if rate > 0.9 * max(rates))

    assert lag_for_most_of_the_throughput(4096) < lag_for_most_of_the_throughput(32_768)


@pytest.mark.parametrize("sampler_only", [False, True])
def test_fewer_bits_raise_throughput_and_mismatch(sampler_only):
    runs = [
        summary(rollout_format=name, train_format="bf16" if sampler_only else name)
        for name in ("bf16", "mxfp8", "nvfp4")
    ]
    for field in ("tokens_per_s", "kl", "logprob_gap", "mismatch"):
        assert rises([run[field] for run in runs]), field


def test_h100_has_no_fp4_rate_and_says_so():
    (warning,) = simulate(Config(gpu="h100", **PLAIN_NVFP4))["warnings"]
    assert "H100 has no FP4 compute" in warning


def test_the_recipe_holds_and_beats_bf16():
    recipe = summary(**NVFP4_RECIPE)
    assert recipe["added_risk"] < 0.05
    assert recipe["tokens_per_s"] > 1.05 * summary()["tokens_per_s"]


@pytest.mark.parametrize(
    ("stabilizer", "slows"),
    [
        ({"backward": "dequantized"}, "train_s"),
        ({"four_over_six": True}, "generation_s"),
        ({"bf16_last_fraction": 0.15}, "generation_s"),
        ({"rollout_correction": "quads"}, "generation_s"),
        ({"routing_replay": True}, "generation_s"),
        ({"train_format": "nvfp4", "importance_correction": "masked"}, None),
        ({"importance_correction": "decoupled"}, None),
        ({"learning_rate": 5e-7}, None),
    ],
)
def test_each_stabilizer_raises_the_margin_at_a_cost(stabilizer, slows):
    plain, stabilized = simulate(Config(**PLAIN_NVFP4)), simulate(Config(**PLAIN_NVFP4 | stabilizer))
    assert stabilized["summary"]["stability_margin"] > plain["summary"]["stability_margin"]
    if slows:
        assert stabilized["summary"][slows] > plain["summary"][slows]
    else:
        assert stabilized["series"]["reward"][30] < plain["series"]["reward"][30]


@pytest.mark.parametrize(
    "riskier",
    [
        {"backward": "quantized"},
        {"quantized_layers": "all_linear"},
        {"importance_correction": "none"},
        {"loss": "unclipped"},
        {"kv_format": "fp8"},
        {"steps": 2000},
    ],
)
def test_these_lower_the_margin(riskier):
    assert summary(**PLAIN_NVFP4 | riskier)["stability_margin"] < summary(**PLAIN_NVFP4)["stability_margin"]


def test_shared_experts_matter_only_where_there_are_some():
    def gain(model):
        kept, quantized = (
            summary(model=model, bf16_shared_experts=keep, **PLAIN_NVFP4) for keep in (True, False)
        )
        assert kept["generation_s"] >= quantized["generation_s"]
        return kept["stability_margin"] - quantized["stability_margin"]

    assert gain("deepseek-v3") > 0
    assert gain("qwen3-30b-a3b") == 0
    assert "published figure" in simulate(Config(model="deepseek-v3"))["profile"]["notes"][-1]


def test_equal_weights_cancel_but_activations_do_not():
    assert (
        summary(rollout_format="nvfp4_w4a16", train_format="nvfp4_w4a16", off_policy=0)["kl"]
        == summary(off_policy=0)["kl"]
    )
    assert summary(off_policy=0, **PLAIN_NVFP4)["kl"] > 2 * summary(off_policy=0)["kl"]


def test_rebuilding_the_cache_trades_throughput_for_mismatch():
    kept, rebuilt = summary(off_policy=4), summary(off_policy=4, sync_mode="in_flight_recompute")
    assert rebuilt["tokens_per_s"] < kept["tokens_per_s"]
    assert rebuilt["kl"] < kept["kl"]


def test_more_updates_per_step_learn_faster():
    assert summary(steps=30, minibatches=4)["final_reward"] > summary(steps=30)["final_reward"]


def test_the_backward_mode_leaves_the_gap_alone():
    gaps = {
        summary(off_policy=0, backward=mode, **PLAIN_NVFP4)["logprob_gap"]
        for mode in ("bf16", "quantized", "dequantized")
    }
    assert len(gaps) == 1


def test_three_controls_lead_to_a_collapse_and_three_back():
    knobs = {"rollout_format": "nvfp4", "quantized_layers": "all_linear", "importance_correction": "none"}
    assert simulate(Config(**knobs))["outlook"] == "collapses"
    knobs |= {"train_format": "nvfp4", "routing_replay": True, "importance_correction": "truncated"}
    assert simulate(Config(**knobs))["outlook"] == "holds"


def test_the_scenarios_and_the_tour_say_what_the_model_shows():
    results = {scenario.name: simulate(Config(**scenario.config)) for scenario in SCENARIOS}
    added = {name: result["summary"]["added_risk"] for name, result in results.items()}
    assert [results[step.scenario]["outlook"] for step in TOUR] == ["holds"] * 3 + ["collapses", "holds"]
    assert [results[step.scenario]["risk"]["tipped"] for step in TOUR] == [False] * 3 + [True, False]
    assert added["Asynchronous BF16"] < 0.01 and added["MXFP8"] < 0.02
    assert results["Naive NVFP4"]["outlook"] == "edge" and added["Naive NVFP4"] > 2 * added["NVFP4 recipe"]
    assert "weight error" in results["Uncorrected NVFP4"]["verdict"]
    assert results["Too stale"]["outlook"] == "collapses" and "staleness" in results["Too stale"]["verdict"]
    assert added["Long multi-turn"] > 0.05
    assert results["Synchronous BF16"]["summary"]["speedup"] == 1
    assert results["Long multi-turn"]["summary"]["mean_rollout_age"] > 24


def test_speedup_is_against_the_synchronous_bf16_run():
    fast, colocated = summary(off_policy=4, **PLAIN_NVFP4), summary(placement="colocated")
    assert fast["speedup_over_colocated"] == pytest.approx(
        fast["tokens_per_s"] / colocated["tokens_per_s"], rel=0.02
    )
    assert fast["speedup"] == pytest.approx(
        fast["tokens_per_s"] / summary(off_policy=0)["tokens_per_s"], rel=0.02
    )
    assert summary(model="qwen3-235b-a22b", gpus=8, sampler_gpus=2, steps=8, **PLAIN_NVFP4)["speedup"] is None


def test_the_formats_mismatch_in_the_measured_order():
    def kl(name):
        return summary(rollout_format=name, off_policy=0, steps=4)["kl"]

    assert kl("fp16") < kl("bf16") < kl("mxfp8") < kl("nvfp4_w4a16") < kl("nvfp4") < kl("mxfp4")
    assert kl("hif4") < kl("mxfp4")
    assert kl("w4a8") < kl("mxfp4")


@pytest.mark.parametrize(
    "correction",
    [
        {"macro_block_scaling": True},
        *({"rollout_correction": name} for name in ("quads", "resq", "outlier_fallback")),
    ],
)
def test_each_correction_of_mxfp4_lowers_the_mismatch_and_slows_the_sampler(correction):
    knobs = {"rollout_format": "mxfp4", "train_format": "mxfp4", "off_policy": 0, "steps": 8}
    plain, corrected = summary(**knobs), summary(**knobs | correction)
    assert corrected["kl"] < plain["kl"]
    assert corrected["generation_s"] > plain["generation_s"]


def test_adaptive_noise_raises_the_reward_and_leaves_the_gap():
    plain, noisy = (summary(adaptive_noise=noise, **NVFP4_RECIPE) for noise in (False, True))
    assert noisy["final_reward"] > plain["final_reward"]
    assert noisy["kl"] == plain["kl"]
