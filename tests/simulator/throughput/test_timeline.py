"""The timeline's data, in detail and as a Chrome trace."""

import json
from collections import Counter, defaultdict
from itertools import pairwise

import pytest
from pytest import approx

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.result.trace import MOST_ROLLOUTS, chrome_trace, detailed_timeline
from halfbyte.simulator.throughput.timeline import draw_timeline, record
from tests.simulator.throughput.toy import finished_state, inputs

CASES = [
    {},
    {"placement": "colocated", "off_policy": 1, "rollout_format": "nvfp4", "quantize_on": "sampler"},
    {
        "staleness_rule": "drop",
        "off_policy": 3,
        "sync_interval": 2,
        "oversampling": 1.5,
        "max_concurrent": 32,
    },
    {
        "turns": 3,
        "sync_mode": "drain",
        "model": "qwen3-8b",
        "gpu": "h100",
        "horizon": 32_768,
        "rollout_format": "fp8",
    },
]


def toy_timeline(lengths, **changes):
    return draw_timeline(record(finished_state(*inputs(lengths, steps=1, **changes)), slice(0, 1)))


def test_a_step_shows_its_wait_its_overhead_and_its_push():
    timeline = toy_timeline([2, 10], group_size=2, overhead_s=5.0, pack_s=2.0, unpack_s=4.0)
    (step,), (push,) = timeline["steps"], timeline["pushes"]
    assert step["waited_s"] == {"sampling": 6, "stragglers": 4}
    assert [step[name] for name in ("start_s", "end_s", "overhead_end_s", "packed_s", "free_s")] == [
        10,
        13,
        18,
        20,
        21,
    ]
    assert [push[name] for name in ("samplers_idle_from_s", "start_s", "sent_s", "end_s")] == [10, 20, 21, 25]


def test_a_rollout_shows_why_it_left_the_batch_and_what_became_of_it():
    _, younger = toy_timeline([10], batch_groups=2, kv_capacity_tokens=12)["rollouts"]
    assert (younger["spans_s"], younger["endings"]) == ([[0, 6], [10, 14]], ["preempted", "finished"])
    assert (younger["tokens"], younger["fate"], younger["step"], younger["lane"]) == (10, "trained", 1, 1)
    (waiting,) = toy_timeline([4], turns=2, waits_s=[5.0])["rollouts"]
    assert (waiting["spans_s"], waiting["endings"]) == ([[0, 2], [7, 9]], ["tool_wait", "finished"])
    assert [each["fate"] for each in toy_timeline([20, 5], oversampling_permille=2000)["rollouts"]] == [
        "filtered",
        "trained",
    ]


def test_the_detail_has_every_rollout_of_the_same_steps():
    config = Config(steps=40)
    sample, detail = simulate(config)["timeline"], detailed_timeline(config)
    assert detail["rollouts_shown_one_in"] == 1 < sample["rollouts_shown_one_in"]
    assert (detail["steps"], detail["pushes"]) == (sample["steps"], sample["pushes"])
    tokens = Counter()
    for rollout in detail["rollouts"]:
        tokens[rollout["step"]] += rollout["tokens"]
    # The first steps also train on rollouts that ended before the timeline begins.
    assert [tokens[step["step"]] for step in detail["steps"][2:]] == [
        step["tokens"] for step in detail["steps"][2:]
    ]


@pytest.mark.parametrize("knobs", [{"batch_size": 1024, "gpus": 256}, {"turns": 32, "batch_size": 64}])
def test_the_detail_of_a_large_run_is_thinned_and_not_cut_short(knobs):
    config = Config(steps=16, **knobs)
    sample, detail = simulate(config)["timeline"], detailed_timeline(config)
    assert 4 * len(sample["rollouts"]) < len(detail["rollouts"]) < 1.1 * MOST_ROLLOUTS
    assert detail["end_s"] == sample["end_s"]


@pytest.mark.parametrize("knobs", CASES)
def test_a_trace_has_no_overlap_on_a_thread_and_no_gap_on_the_trainer(knobs):
    config = Config(steps=24, batch_size=8, **knobs)
    events = json.loads(json.dumps(chrome_trace(config), allow_nan=False))["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["ph"] == "M"}
    threads = defaultdict(list)
    for event in sorted((event for event in events if event["ph"] == "X"), key=lambda event: event["ts"]):
        assert event["dur"] > 0
        threads[names[event["pid"]], event["tid"]].append(event)
    for (name, _), slices in threads.items():
        gaps_us = {after["ts"] - before["ts"] - before["dur"] for before, after in pairwise(slices)}
        assert gaps_us == {0} if name == "Trainer" else min(gaps_us, default=0) >= 0

    ends_s = simulate(config)["series"]["time_s"]
    trainer = next(slices for (name, _), slices in threads.items() if name == "Trainer")
    last_step = max(event["args"].get("step", 0) for event in trainer)
    assert (trainer[-1]["ts"] + trainer[-1]["dur"]) / 1e6 == approx(ends_s[last_step - 1])
    for wait in (event for event in trainer if event["name"] == "wait for a batch"):
        assert sum(wait["args"].values()) == approx(wait["dur"] / 1e6, abs=1e-3)


def test_a_rollout_that_is_waiting_as_the_timeline_begins_has_its_lane_from_the_start():
    timeline = detailed_timeline(Config(steps=30, batch_size=4, off_policy=4, turns=3, turn_wait_s=100))
    waiting = [each for each in timeline["rollouts"] if each["start_s"] < each["spans_s"][0][0]]
    assert len({each["lane"] for each in waiting}) == len(waiting) > 10
    assert [each["start_s"] for each in waiting] == approx([timeline["start_s"]] * len(waiting))
