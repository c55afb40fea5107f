"""A few steady-state steps of a run, laid out for drawing."""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .engine.state import State, columns

TRACED_LANES = 32
MIN_STEPS_DRAWN, MAX_STEPS_DRAWN = 6, 96


def draw_timeline(state: State, steady: slice) -> dict[str, Any]:
    """Steps count from 1, as in `series`: step k trains version k - 1, and its push delivers version k."""
    steps = columns(state.steps)
    spans = columns(state.spans)[: columns(state.runs)["spans"][0]]
    # Long enough to follow a rollout of typical age from its start to its training, twice over.
    mean_age = steps["age_sum"][steady].mean() / (state.rules.batch_groups * state.rules.group_size)
    count = int(np.clip(2 * max(mean_age + 1, state.rules.sync_interval), MIN_STEPS_DRAWN, MAX_STEPS_DRAWN))
    first, end = steady.start, min(steady.start + count, len(steps))
    start_s = float(steps["end_s"][first - 1]) if first else 0.0
    end_s = float(steps["end_s"][end - 1])
    if len(spans) == len(state.spans):
        end_s = min(end_s, float(spans["end_s"][-1]))

    interval = state.rules.sync_interval
    return {
        "start_s": start_s,
        "end_s": end_s,
        "first_version": first // interval * interval,
        "rollouts_shown_one_in": state.watch.trace_stride,
        "rollouts": _in_lanes(spans[spans["start_s"] < end_s]),
        "steps": [_step(steps[index], index + 1, state) for index in range(first, end)],
        "pushes": [
            _push(steps[index], index + 1)
            for index in range(max(0, first - 1), min(end + interval, len(steps)))
            if steps[index]["push_end_s"]
        ],
    }


def _step(step: np.void, number: int, state: State) -> dict[str, Any]:
    return {
        "step": number,
        "start_s": float(step["train_start_s"]),
        "end_s": float(step["train_end_s"]),
        "packed_s": float(step["train_end_s"]) + (state.costs.pack_s if step["push_end_s"] else 0.0),
        "mean_staleness": float(step["staleness_sum"] / step["tokens"]),
        "pauses_samplers": state.rules.colocated,
    }


def _push(step: np.void, version: int) -> dict[str, Any]:
    return {
        "version": version,
        "start_s": float(step["push_start_s"]),
        "end_s": float(step["push_end_s"]),
        "samplers_idle_from_s": float(step["samplers_idle_from_s"]),
    }


def _in_lanes(spans: NDArray[np.void]) -> list[dict[str, Any]]:
    """Each rollout takes the first lane that is free when it starts."""
    by_number: dict[int, dict[str, Any]] = {}
    for number, replica, start_s, end_s in np.sort(spans, order=["start_s", "rollout"]).tolist():
        rollout = by_number.setdefault(number, {"rollout": number, "replica": replica, "spans_s": []})
        rollout["spans_s"].append([round(start_s, 3), round(end_s, 3)])

    free_lanes: list[int] = []
    busy_lanes: list[tuple[float, int]] = []
    for rollout in by_number.values():
        while busy_lanes and busy_lanes[0][0] <= rollout["spans_s"][0][0]:
            heapq.heappush(free_lanes, heapq.heappop(busy_lanes)[1])
        rollout["lane"] = heapq.heappop(free_lanes) if free_lanes else len(busy_lanes)
        heapq.heappush(busy_lanes, (rollout["spans_s"][-1][1], rollout["lane"]))
    return list(by_number.values())
