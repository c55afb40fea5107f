"""A few steady-state steps of a run, laid out for drawing."""

import heapq
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .engine.inputs import Costs
from .engine.state import CAUSES, ENDINGS, FATES, WEIGHT_SYNC, Rules, State, columns

TRACED_LANES = 32
MIN_STEPS_DRAWN, MAX_STEPS_DRAWN = 6, 96


class Recording(NamedTuple):
    """The engine's records of the steps that are drawn. It is cheap to keep, and costly only to lay out."""

    rules: Rules
    costs: Costs
    drawn: range
    start_s: float
    end_s: float
    steps: NDArray[np.void]  # From the one before the first that is drawn, to the weight sync after the last.
    trainer_s: NDArray[np.float64]  # Of those that are drawn.
    stride: int
    scale: float  # The whole batch over the share that was played out.
    spans: NDArray[np.void]
    spans_traced: int  # By the time that the last of `spans` had ended.
    fates: NDArray[np.void]


def record(state: State, steady: slice, scale: float = 1) -> Recording:
    rules, run, steps = state.rules, columns(state.runs)[0], columns(state.steps)
    spans = columns(state.spans)[: run["spans"]]
    # Long enough to follow a rollout of typical age from its start to its training, twice over.
    mean_age = steps["age_sum"][steady].mean() / (rules.batch_groups * rules.group_size)
    count = min(max(int(2 * max(mean_age + 1, rules.sync_interval)), MIN_STEPS_DRAWN), MAX_STEPS_DRAWN)
    first, end = steady.start, min(steady.start + count, len(steps))
    end_s = float(steps["end_s"][end - 1])
    if len(spans) == len(state.spans):
        end_s = min(end_s, float(spans["end_s"][-1]))
    shown = np.flatnonzero(spans["start_s"] < end_s)
    return Recording(
        rules,
        state.costs,
        drawn=range(first, end),
        start_s=float(steps["end_s"][first - 1]) if first else 0.0,
        end_s=end_s,
        steps=steps[max(0, first - 1) : end + rules.sync_interval].copy(),
        trainer_s=state.ledger.trainer_s[first:end].copy(),
        stride=state.watch.trace_stride,
        scale=scale,
        spans=spans[shown],
        spans_traced=int(shown.max(initial=-1)) + 1,
        fates=columns(state.fates)[: run["fates"]].copy(),
    )


def draw_timeline(recording: Recording) -> dict[str, Any]:
    """Steps count from 1, as in `series`: step k trains version k - 1, and its weight sync delivers version k."""
    first, interval = recording.drawn.start, recording.rules.sync_interval
    first_version = first // interval * interval
    steps = dict(enumerate(recording.steps, start=max(1, first)))
    return {
        "start_s": recording.start_s,
        "end_s": recording.end_s,
        "first_version": first_version,
        "rollouts_shown_one_in": round(recording.stride * recording.scale),
        "rollouts": _in_lanes(_rollouts(recording, first_version)),
        "steps": [_step(steps[index + 1], index + 1, recording) for index in recording.drawn],
        "pushes": [
            _weight_sync(step, number, recording) for number, step in steps.items() if step["sync_end_s"]
        ],
    }


def _step(step: np.void, number: int, recording: Recording) -> dict[str, Any]:
    # The wait before training is all that the trainer lost, less the weight sync that followed.
    lost_s = recording.trainer_s[number - 1 - recording.drawn.start].copy()
    lost_s[WEIGHT_SYNC] -= step["end_s"] - step["overhead_end_s"]
    return {
        "step": number,
        "waited_s": {
            cause: round(seconds, 4)
            for cause, seconds in zip(CAUSES, lost_s.tolist(), strict=True)
            if cause not in ("training", "overhead") and seconds >= 1e-4
        },
        "start_s": float(step["train_start_s"]),
        "end_s": float(step["train_end_s"]),
        "overhead_end_s": float(step["overhead_end_s"]),
        "packed_s": float(step["overhead_end_s"]) + (recording.costs.pack_s if step["sync_end_s"] else 0.0),
        "free_s": float(step["end_s"]),
        "tokens": round(recording.scale * step["tokens"]),
        "mean_staleness": float(step["staleness_sum"] / step["tokens"]),
        "max_staleness": int(step["max_staleness"]),
        "pauses_samplers": recording.rules.colocated,
    }


def _weight_sync(step: np.void, version: int, recording: Recording) -> dict[str, Any]:
    return {
        "version": version,
        "start_s": float(step["sync_start_s"]),
        "sent_s": float(step["sync_start_s"]) + recording.costs.transfer_s,
        "end_s": float(step["sync_end_s"]),
        "samplers_idle_from_s": float(step["samplers_idle_from_s"]),
    }


def _rollouts(recording: Recording, present_version: int) -> list[dict[str, Any]]:
    """In the order in which they first appear. `step` is the one that trained it, or was due when it was discarded."""
    fates = {group: (FATES[fate], step + 1) for group, fate, step in recording.fates.tolist()}
    by_number: dict[int, dict[str, Any]] = {}
    spans = recording.spans[np.lexsort((recording.spans["rollout"], recording.spans["start_s"]))]
    for number, replica, start_s, end_s, ending, length_tokens, first_version, evictions in spans.tolist():
        if number not in by_number:
            group = number // recording.rules.group_size
            fate, step = fates.get(group, (None, None))
            by_number[number] = {
                "rollout": number,
                "group": group,
                "replica": replica,
                "first_version": first_version,
                "fate": fate,
                "step": step,
                # One from older weights that is in no batch as the timeline begins is waiting.
                "start_s": round(
                    min(start_s, recording.start_s) if first_version < present_version else start_s, 4
                ),
                "spans_s": [],
                "endings": [],
            }
        by_number[number].update(tokens=length_tokens, evictions=evictions)
        by_number[number]["spans_s"].append([round(start_s, 4), round(end_s, 4)])
        by_number[number]["endings"].append(ENDINGS[ending])
    return sorted(by_number.values(), key=itemgetter("start_s"))


def _in_lanes(rollouts: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each rollout takes the first lane that is free when it starts, and keeps it while it waits."""
    free_lanes: list[int] = []
    busy_lanes: list[tuple[float, int]] = []
    for rollout in rollouts:
        while busy_lanes and busy_lanes[0][0] <= rollout["start_s"]:
            heapq.heappush(free_lanes, heapq.heappop(busy_lanes)[1])
        rollout["lane"] = heapq.heappop(free_lanes) if free_lanes else len(busy_lanes)
        free_s = rollout["spans_s"][-1][1] if rollout["endings"][-1] in ("finished", "timed_out") else np.inf
        heapq.heappush(busy_lanes, (free_s, rollout["lane"]))
    return rollouts
