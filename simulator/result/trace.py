"""The timeline in detail, and as a Chrome trace, which Perfetto and chrome://tracing open."""

import math
from collections.abc import Iterator
from typing import Any

from ..config import Config
from ..factors.reach import factors_for
from ..profile import Profile, shipped_profile
from ..throughput.costs import estimate_costs
from ..throughput.engine import MAX_SPANS
from ..throughput.timing import time_with_costs
from .prediction import predict

MOST_ROLLOUTS = 8000
TRAINER_PID, SYNC_PID, FIRST_REPLICA_PID = 1, 2, 3
FIRST_THREAD_ID = 10_000  # Viewers take a thread for a special one if its id is 0, or that of its process.
GAPS = {"tool_wait": "tool wait", "preempted": "preempted"}

Event = dict[str, Any]


def detailed_timeline(config: Config, profile: Profile | None = None) -> dict[str, Any]:
    """The same steps as a result's `timeline`, with every rollout, or with a few thousand if there are more."""
    profile = profile or shipped_profile()
    run = predict(config, profile)
    sample = run.timing.recording
    rollouts = len(set(sample.spans["rollout"].tolist()))
    # The sample only estimates the number of spans, so leave room.
    excess = sample.stride * max(rollouts / MOST_ROLLOUTS, 1.25 * sample.spans_traced / MAX_SPANS)
    stride = min(sample.stride, math.ceil(excess) | 1)
    costs = estimate_costs(run.config, run.layout, factors_for(run.config, profile))
    return time_with_costs(run.config, run.layout, costs, stride).timeline


def chrome_trace(config: Config, profile: Profile | None = None) -> dict[str, Any]:
    """Each replica is a process, with a thread for each lane of rollouts. Times are those of the run."""
    timeline = detailed_timeline(config, profile)
    replicas = sorted({rollout["replica"] for rollout in timeline["rollouts"]})
    names = {TRAINER_PID: "Trainer", SYNC_PID: "Weight syncs"}
    names |= {FIRST_REPLICA_PID + replica: f"Replica {replica}" for replica in replicas}
    events = [
        *(
            {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
            for pid, name in names.items()
        ),
        *_trainer_events(timeline),
        *_sync_events(timeline),
        *(event for rollout in timeline["rollouts"] for event in _rollout_events(rollout)),
    ]
    about = {"knobs": config.explicit, "rollouts_shown_one_in": timeline["rollouts_shown_one_in"]}
    return {"traceEvents": [event for event in events if event.get("dur") != 0], "otherData": about}


def _slice(name: str, pid: int, lane: int, start_s: float, end_s: float, **arguments: Any) -> Event:
    # Whole microseconds, so that a slice never overlaps the next by a rounding error.
    start_us, end_us = round(1e6 * start_s), round(1e6 * end_s)
    thread = {"pid": pid, "tid": FIRST_THREAD_ID + lane}
    return {"ph": "X", "name": name, **thread, "ts": start_us, "dur": end_us - start_us, "args": arguments}


def _trainer_events(timeline: dict[str, Any]) -> Iterator[Event]:
    free_s = timeline["start_s"]
    for step in timeline["steps"]:
        waits = {f"{cause}_s": seconds for cause, seconds in step["waited_s"].items()}
        facts = {name: step[name] for name in ("step", "tokens", "mean_staleness", "max_staleness")}
        yield _slice("wait for a batch", TRAINER_PID, 0, free_s, step["start_s"], **waits)
        yield _slice("train", TRAINER_PID, 0, step["start_s"], step["end_s"], **facts)
        yield _slice("overhead", TRAINER_PID, 0, step["end_s"], step["overhead_end_s"])
        yield _slice("pack", TRAINER_PID, 0, step["overhead_end_s"], step["packed_s"])
        yield _slice("sync", TRAINER_PID, 0, step["packed_s"], step["free_s"])
        free_s = step["free_s"]


def _sync_events(timeline: dict[str, Any]) -> Iterator[Event]:
    for sync in timeline["pushes"]:
        yield _slice("transfer", SYNC_PID, 0, sync["start_s"], sync["sent_s"], version=sync["version"])
        yield _slice("unpack", SYNC_PID, 0, sync["sent_s"], sync["end_s"], version=sync["version"])


def _rollout_events(rollout: dict[str, Any]) -> Iterator[Event]:
    pid, lane, spans = FIRST_REPLICA_PID + rollout["replica"], rollout["lane"], rollout["spans_s"]
    facts = {
        name: rollout[name]
        for name in ("rollout", "group", "tokens", "first_version", "fate", "step", "evictions")
    }
    facts["timed_out"] = rollout["endings"][-1] == "timed_out" or None
    known = {name: fact for name, fact in facts.items() if fact is not None}
    for start_s, end_s in spans:
        yield _slice("decode", pid, lane, start_s, end_s, **known)
    for before, after, ending in zip(spans, spans[1:], rollout["endings"], strict=False):
        yield _slice(GAPS[ending], pid, lane, before[1], after[0], rollout=rollout["rollout"])
