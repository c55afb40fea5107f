"""Turns, shared prompts and scoring, worked out by hand. A token takes 1 s, a trainer step 3 s and a push 1 s."""

import numpy as np
import pytest
from pytest import approx

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.throughput.workload import draw_workload
from tests.simulator.throughput.test_ledger import last_step
from tests.simulator.throughput.toy import steps_of


def test_tool_output_is_prefilled_and_trained_through_but_not_generated():
    costs = {"prefill_s_per_token": 0.1, "train_s_per_token": 1.0}
    steps = steps_of([6], steps=1, turns=3, waits_s=[5.0], tool_tokens=20, **costs)
    assert steps["train_start_s"] == approx([6 + 2 * (5 + 2)])
    assert steps["train_end_s"] == approx([20 + 3 + 6 + 40])
    assert steps["tokens"] == [6]


def test_a_waiting_rollout_is_evicted_for_a_running_one_and_prefilled_again():
    # Both wait with 5 tokens. The second is back at 11 s, and its tool's 8 tokens push out the first,
    # which is back at 25 s to prefill all 13 of its own.
    changes = {"turns": 2, "waits_s": [20.0, 6.0], "tool_tokens": 8, "prefill_s_per_token": 0.5}
    changes |= {"steps": 1, "group_size": 2}
    roomy, tight = (steps_of([10], kv_capacity_tokens=tokens, **changes) for tokens in (100, 18))
    assert (roomy["train_start_s"], roomy["evictions"]) == ([25 + 4 + 5], [0])
    assert (tight["train_start_s"], tight["evictions"]) == ([25 + 6.5 + 5], [1])


def test_rollouts_queue_for_sandboxes():
    # Two waves of 2 + 5 + 2 s. During the first, half of the slots lack a sandbox.
    trainer, _, _ = last_step([4], group_size=4, turns=2, waits_s=[5.0], sandboxes=2)
    assert trainer == {"sampling": 2 + 4, "tool_waits": 2.5 + 5, "sandboxes": 4.5, "training": 3, "pushes": 1}


@pytest.mark.parametrize(
    ("timeout_s", "end_s", "tokens"), [(2.0, 3, 3), (5.0, 5, 3), (14.0, 16, 6), (99.0, 29, 9)]
)
def test_a_timeout_cuts_a_wait_short_and_lets_a_turn_finish(timeout_s, end_s, tokens):
    steps = steps_of([9], steps=1, turns=3, waits_s=[10.0], timeout_s=timeout_s)
    assert (steps["train_start_s"], steps["tokens"], steps["timed_out"]) == ([end_s], [tokens], [tokens < 9])


def test_a_group_that_shares_its_prompt_prefills_and_holds_it_once():
    changes = {"steps": 1, "group_size": 4, "prompt_tokens": 40, "prefill_s_per_token": 0.1}
    changes |= {"kv_capacity_tokens": 60}
    assert steps_of([5], **changes)["train_start_s"] == approx([4 * (4 + 5)])
    assert steps_of([5], own_prompt_tokens=10, **changes)["train_start_s"] == approx([4 + 5])


def test_scoring_is_booked_on_both_sides():
    trainer, _, idle = last_step([10], reward_s=2.0)
    assert (trainer, idle) == (
        {"sampling": 10, "scoring": 2, "training": 3, "pushes": 1},
        {"scoring": 2, "staleness_limit": 3, "pushes": 1},
    )


@pytest.mark.parametrize("knobs", [{"off_policy": 0}, {"placement": "colocated"}, {"off_policy": 4}])
def test_nothing_overlaps_scoring(knobs):
    plain, scored = (simulate(Config(steps=60, reward_s=s, **knobs))["summary"] for s in (0, 30))
    assert scored["step_time_s"] - plain["step_time_s"] == approx(30, abs=1.5)


def test_checkpoints_and_evaluations_count_in_the_duration_alone():
    config = Config(steps=25)
    plain = simulate(config)["summary"]
    result = simulate(config.replace(checkpoint_every=10, checkpoint_s=100, eval_every=5, eval_s=7))
    summary = result["summary"]
    assert summary["step_time_s"] == plain["step_time_s"]
    assert summary["duration_s"] == approx(plain["duration_s"] + 2 * 100 + 5 * 7)
    assert summary["duration_s"] == result["series"]["time_s"][-1] == approx(summary["gpu_hours"] * 3600 / 16)


@pytest.mark.parametrize("knob", ["checkpoint_every", "checkpoint_s", "eval_every", "eval_s"])
def test_half_of_a_pause_is_inactive_until_its_fix(knob):
    config = Config(steps=50, **{knob: 5})
    result = simulate(config)
    fixed = simulate(config.replace(**result["inactive_knobs"][knob]["fix"]))
    assert fixed["summary"]["duration_s"] > result["summary"]["duration_s"]


@pytest.mark.parametrize(("spread", "median_s"), [(None, 10 * np.log(2)), (0, 10), (1, 10 * np.exp(-0.5))])
def test_the_spread_moves_the_median_wait_and_keeps_the_mean(spread, median_s):
    waits_s = draw_workload(Config(turns=4, turn_wait_s=10, turn_wait_spread=spread)).waits_s
    assert (waits_s.mean(), np.median(waits_s)) == approx((10, median_s), rel=0.02)


def test_the_timeline_shows_a_timeout_and_the_summary_counts_it():
    result = simulate(Config(steps=20, turns=8, turn_wait_s=30, rollout_timeout_s=200))
    assert 0.1 < result["summary"]["timed_out_share"] < 0.9
    assert "timed_out" in {rollout["endings"][-1] for rollout in result["timeline"]["rollouts"]}
    assert any("time out" in warning for warning in result["warnings"])
