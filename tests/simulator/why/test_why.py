"""The explanations against the runs that they explain."""

import json
import math

import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from pytest import approx

from halfbyte.simulator import Config, InputError, simulate
from halfbyte.simulator.catalogue.formats import FORMATS
from halfbyte.simulator.frameworks import framework_fixes
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.profile.factors import Factors
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.throughput.layout import plan_layout
from halfbyte.simulator.why import PARTS, changes, explain, rank_changes
from halfbyte.simulator.why.changes import candidate_changes
from tests.simulator.logs import made_up

SHORT = {"steps": 40, "batch_size": 16}
CHOICES = {
    "steps": [1, 2, 15],
    "batch_size": [1, 5],
    "horizon": [1, 300, 65_536],
    "prompt_tokens": [0, 256],
    "length_spread": [0, 0.6, 3],
    "oversampling": [1, 2.5],
    "turns": [1, 3],
    "model": ["qwen2.5-1.5b", "qwen3-30b-a3b", "deepseek-v3"],
    "gpu": ["a100", "h100", "b200"],
    "placement": ["split", "colocated"],
    "max_concurrent": [1, 12],
    "off_policy": [0, 1, 4],
    "sync_interval": [1, 1, 2],
    "staleness_rule": ["admit", "drop", "queue"],
    "sync_mode": ["drain", "in_flight", "in_flight_recompute"],
    "rollout_format": list(FORMATS),
    "train_format": list(FORMATS),
    "quantize_on": ["trainer", "sampler"],
    "bf16_last_fraction": [0, 0.15, 1],
}


def part(name, profile=None, **knobs):
    profile = profile or shipped_profile()
    return PARTS[name](predict(Config(**SHORT | knobs), profile), profile)


def throughput(**knobs):
    return predict(Config(**SHORT | knobs)).summary["tokens_per_s"]


def share(slices, cause):
    return sum(each["share"] for each in slices if each["cause"] == cause)


def with_factors(**factors):
    return made_up.with_factors(Factors(**factors))


@pytest.mark.slow
@settings(max_examples=60)
@given(st.fixed_dictionaries({name: st.sampled_from(values) for name, values in CHOICES.items()}))
def test_every_part_of_any_run_adds_up(knobs):
    try:
        run = predict(Config(**knobs))
    except InputError:
        reject()
    why = {name: explain_part(run, shipped_profile()) for name, explain_part in PARTS.items()}
    json.dumps(why, allow_nan=False)
    for side, busy in (("samplers", "sampler_utilization"), ("trainer", "trainer_utilization")):
        slices = why["time"][side]
        assert sum(each["seconds"] for each in slices) == approx(run.summary["step_time_s"])
        assert sum(each["share"] for each in slices if each["kind"] != "idle") == approx(run.summary[busy])
    memory = why["memory"]
    assert sum(memory["sampler_gib"].values()) == approx(
        memory["gpu_gib"] * run.config.kv_memory_fraction, rel=1e-3
    )
    assert memory["kv_peak_tokens"] <= memory["kv_capacity_tokens"]


@pytest.mark.parametrize(
    ("cause", "without", "with_"),
    [
        ("stragglers", {"length_spread": 0, "off_policy": 0}, {"off_policy": 0}),
        ("tool_waits", {}, {"turns": 4, "turn_wait_s": 60}),
        ("kv_cache", {}, {"model": "qwen3-8b", "gpu": "h100", "horizon": 32_768, "off_policy": 4}),
    ],
)
def test_a_cause_shows_on_both_sides_only_when_it_is_there(cause, without, with_):
    absent, present = part("time", **without), part("time", **with_)
    for side in ("samplers", "trainer"):
        assert share(absent[side], cause) == approx(0, abs=1e-9)
        assert share(present[side], cause) > 0.1


def test_the_staleness_limit_costs_the_samplers_nothing_under_drop():
    assert share(part("time")["samplers"], "staleness_limit") > 0
    assert share(part("time", staleness_rule="drop")["samplers"], "staleness_limit") == 0


@pytest.mark.parametrize(
    ("work", "factors"),
    [
        ("sampling", {"sampling": 100}),
        ("training", {"training": 100}),
        ("pushes", {"push": 1000}),
        ("overhead", {"overhead_s": 5000}),
    ],
)
def test_work_that_is_made_slow_becomes_the_bottleneck(work, factors):
    bottleneck = part("bottleneck", with_factors(**factors))
    assert bottleneck["work"] == work
    assert work.replace("pushes", "weight syncs") in bottleneck["sentence"].lower()
    assert 1.7 < bottleneck["if_halved"][0]["throughput_ratio"] < 2.1


def test_slow_tools_become_the_bottleneck():
    assert part("bottleneck", turns=4, turn_wait_s=600)["sentence"].startswith(
        "Tool waits are the bottleneck"
    )


def test_halving_the_samplers_costs_only_where_they_are_the_bottleneck():
    fewer = part("fewer_samplers", sampler_gpus=6)
    assert fewer["what_if"] == {"gpus": 13, "sampler_gpus": 3}
    assert fewer["throughput_ratio"] == throughput(**fewer["what_if"]) / throughput(sampler_gpus=6) < 0.95
    assert part("fewer_samplers", with_factors(training=100))["throughput_ratio"] == approx(1, abs=0.01)
    assert part("fewer_samplers", placement="colocated") is part("fewer_samplers", sampler_tp=4) is None


@pytest.mark.parametrize(
    ("formats", "others", "peak"),
    [
        ({"rollout_format": "fp8"}, {"gpu": "h100", "model": "qwen3-8b", "horizon": 32_768}, 2),
        ({"rollout_format": "nvfp4", "train_format": "nvfp4"}, {"rollout_correction": "quads"}, 4),
        ({"rollout_format": "nvfp4"}, {"gpu": "h100", "quantize_on": "sampler"}, 2 / (9 / 16)),
        ({"train_format": "mxfp8"}, {"placement": "colocated", "backward": "quantized"}, 2),
        ({"train_format": "int4_w4a16"}, {"kv_format": "fp8", "turns": 2}, 1),
    ],
)
def test_the_waterfall_leads_from_the_datasheet_to_the_ratio_of_two_runs(formats, others, peak):
    waterfall = part("waterfall", **formats, **others)
    assert waterfall["peak"] == approx(peak, rel=1e-3)
    product = waterfall["peak"] * math.prod(step["factor"] for step in waterfall["steps"])
    assert product == approx(throughput(**formats, **others) / throughput(**others), rel=1e-9)
    assert product == approx(waterfall["realised"])


def test_each_step_of_the_waterfall_answers_to_its_own_knob():
    def factors(**knobs):
        return {
            step["name"]: step["factor"]
            for step in part("waterfall", rollout_format="nvfp4", **knobs)["steps"]
        }

    plain = factors()
    assert not {"correction", "training"} & set(plain)
    assert factors(rollout_correction="quads")["correction"] < 1
    assert factors(bf16_last_fraction=0.5)["coverage"] < plain["coverage"] < 1
    assert factors(prompt_tokens=8192)["attention"] < plain["attention"] < 1
    assert factors(quantize_on="sampler")["pushes"] < plain["pushes"]
    assert factors(sampler_gpus=14)["rest_of_step"] < plain["rest_of_step"]
    assert factors(gpu="h100", sampler_tp=2, kv_memory_fraction=0.5, off_policy=3)["layout"] > 1.05


def test_a_run_in_bf16_is_shown_the_format_that_its_gpu_runs():
    for gpu, name in (("b200", "mxfp8"), ("h100", "fp8"), ("a100", "int4_w4a16")):
        waterfall = part("waterfall", gpu=gpu)
        assert waterfall["what_if"] == {"rollout_format": name, "train_format": name}
        assert waterfall["realised"] == approx(
            throughput(gpu=gpu, **waterfall["what_if"]) / throughput(gpu=gpu)
        )


def test_there_is_no_waterfall_where_bf16_does_not_fit():
    waterfall = part("waterfall", gpu="h100", sampler_gpus=1, kv_memory_fraction=0.5, rollout_format="nvfp4")
    assert (waterfall["realised"], waterfall["steps"]) == (None, [])
    assert "doesn't fit" in waterfall["sentence"]


def test_drop_discards_the_long_rollouts_first():
    knobs = {"off_policy": 2, "max_concurrent": 128, "steps": 80}
    lengths = part("dropping", staleness_rule="drop", **knobs)["lengths"]
    summary = predict(Config(**SHORT | knobs, staleness_rule="drop")).summary
    assert lengths["dropped_of_longest"] > lengths["dropped_of_shortest"] + 0.1
    assert lengths["mean_trained_tokens"] < 0.95 * lengths["mean_generated_tokens"]
    assert lengths["mean_generated_tokens"] == approx(4096, rel=0.03)
    trained, dropped = sum(lengths["trained"]), sum(lengths["dropped"])
    generated_tokens = (trained + dropped) * lengths["mean_generated_tokens"]
    assert 1 - trained * lengths["mean_trained_tokens"] / generated_tokens == approx(summary["dropped_share"])

    supposed = part("dropping", **knobs)
    assert supposed["what_if"] == {"staleness_rule": "drop"}
    assert supposed["lengths"] == lengths | {
        "throughput_ratio": summary["tokens_per_s"] / throughput(**knobs)
    }


def check_promises(config, ranking, profile=None):
    before = simulate(config, profile)
    assert ranking["faster"]
    for suggestion in ranking["faster"] + ranking["safer"]:
        after = simulate(config.replace(**suggestion["change"]), profile)
        assert suggestion["summary"].items() <= after["summary"].items()
        assert (
            suggestion["throughput_ratio"]
            == after["summary"]["tokens_per_s"] / before["summary"]["tokens_per_s"]
        )
        moved = {name: value for name, value in after["config"].items() if value != before["config"][name]}
        assert moved == suggestion["change"] | suggestion["followers"]


@pytest.mark.parametrize(
    "knobs", [{}, {"gpu": "h100", "rollout_format": "nvfp4", "off_policy": 3, "learning_rate": 1e-5}]
)
def test_each_change_gives_exactly_what_it_promised(knobs):
    config, profile = Config(**SHORT | knobs), with_factors(sampling=1.3, mismatch=1.5)
    ranking = explain(config, profile)["changes"]
    check_promises(config, ranking, profile)
    order = [(not each["at_risk"], each["throughput_ratio"]) for each in ranking["faster"]]
    assert order == sorted(order, reverse=True)
    assert ranking["safer"]
    assert all(each["margin_gain"] > 0 for each in ranking["safer"])


def test_the_first_change_is_the_fastest_of_all_that_hold():
    config = Config(**SHORT, sampler_gpus=12, off_policy=2)
    *_, ranking = rank_changes(config, shipped_profile())
    summaries = [
        predict(config.replace(**each)).summary for each in candidate_changes(config, predict(config).layout)
    ]
    assert ranking["faster"][0]["summary"]["tokens_per_s"] == max(
        summary["tokens_per_s"] for summary in summaries if summary["added_risk"] <= 0.05
    )


def test_a_large_run_is_screened_and_only_its_best_changes_run_in_full(monkeypatch):
    monkeypatch.setattr(changes, "MOST_TURNS", 1)
    config = Config(steps=100, batch_size=16)
    *runs, ranking = rank_changes(config, shipped_profile())
    assert (
        ranking["tried"]
        == ranking["candidates"]
        < len(runs)
        <= ranking["candidates"] + 2 * changes.MOST_LISTED
    )
    check_promises(config, ranking)


def test_a_trainer_that_is_short_of_memory_is_offered_only_what_mends_it():
    config = Config(model="qwen3-235b-a22b", gpu="h200", gpus=32, sampler_gpus=30, steps=10)
    candidates = candidate_changes(config, plan_layout(config))
    assert {name for each in candidates for name in each} == {"sampler_gpus", "placement"}
    why = explain(config)
    assert why["changes"]["shortage"].startswith("This won't start")
    assert why["fewer_samplers"] is None


@pytest.mark.parametrize("framework", ["verl", "nemo-rl", "miles"])
def test_under_a_framework_each_change_is_one_that_it_runs(framework):
    config = Config(**SHORT, framework=framework, gpus=32, sampler_gpus=16)
    candidates = candidate_changes(config, plan_layout(config))
    assert {each["sampler_gpus"] for each in candidates if "sampler_gpus" in each} <= {8, 24}
    assert any("rollout_format" in each for each in candidates)
    for change in candidates:
        changed = config.replace(**change)
        assert not framework_fixes(changed) and plan_layout(changed).trainer.fits


def test_a_run_that_its_framework_refuses_is_told_so_and_offered_the_mend():
    *_, ranking = rank_changes(Config(**SHORT, framework="verl"), shipped_profile())
    assert "whole nodes" in ranking["shortage"]
    assert {"sampler_gpus": 8} in [each["change"] for each in ranking["faster"]]


def test_formats_that_no_framework_runs_are_offered_only_as_research():
    def formats(**options):
        candidates = candidate_changes(Config(), plan_layout(Config()), **options)
        return {each.get("rollout_format") for each in candidates}

    assert "nvfp4" in formats() and "w4a8" in formats(research=True) - formats()


def test_a_layout_that_the_user_set_is_offered_the_chosen_one():
    config = Config(**SHORT, placement="colocated", trainer_pp=16)
    assert any(each.get("trainer_pp", 16) < 16 for each in candidate_changes(config, plan_layout(config)))


def test_candidates_keep_the_workload_and_fit_the_gpus():
    config = Config(gpu="h100", gpus=12, sampler_gpus=4)
    candidates = candidate_changes(config, predict(config.replace(steps=2)).layout)
    knobs = {name for change in candidates for name in change}
    assert not knobs & {
        "model",
        "batch_size",
        "horizon",
        "gpu",
        "gpus",
        "optimizer",
        "learning_rate",
        "four_over_six",
    }
    formats = {change.get("rollout_format") for change in candidates}
    assert "fp8" in formats
    assert not formats & {"mxfp8", "nvfp4", "hif4"}
    assert all(plan_layout(config.replace(**change)).trainer.fits for change in candidates)
