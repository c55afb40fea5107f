"""How good a plan is, and how soon it comes: `python -m benchmarks.plan`."""

import json
import time
from collections.abc import Iterator
from typing import Any
from urllib.request import Request, urlopen

import psutil

from halfbyte.simulator import Config
from tests.server import serving
from tests.simulator.plan.grid import Grid

LAGS, FORMATS = {"off_policy": [0, 1, 2, 4]}, {"rollout_format": ["bf16", "fp8"]}
SHORT = Config(steps=120, mean_response_tokens=3000)
# The start, the prices, the most GPUs, and the knobs that vary besides placement and split.
GRIDS: dict[str, tuple[Config, dict[str, float], int, dict[str, list[Any]]]] = {
    "30B on H200": (SHORT, {"h200": 3.5}, 40, LAGS | FORMATS),
    "dense 8B on H100 or B200": (
        SHORT.replace(model="qwen3-8b", horizon=16384, mean_response_tokens=8000),
        {"h100": 2.5, "b200": 5.5},
        32,
        LAGS,
    ),
    "32B under verl": (
        SHORT.replace(
            model="qwen3-32b", framework="verl", batch_size=96, checkpoint_every=20, checkpoint_s=90
        ),
        {"h100": 2.5},
        96,
        LAGS,
    ),
    "235B under Miles on GB200": (
        SHORT.replace(model="qwen3-235b-a22b", framework="miles", sampler_tp=4, batch_size=48),
        {"gb200": 7},
        80,
        {"off_policy": [0, 1], "kv_format": ["bf16", "fp8"]},
    ),
    "an agent with slow tools": (
        SHORT.replace(model="qwen3-8b", turns=4, turn_wait_s=10, batch_size=16, learning_rate=2e-6),
        {"h100": 2.5},
        32,
        {"off_policy": [0, 1, 2, 4, 8]},
    ),
}
REQUESTS = {
    "the defaults": {"deadline": "8h", "prices": {"b200": 5.5}},
    "1,000 steps on H200": {"steps": 1000, "deadline": "5d", "prices": {"h200": 3.5}},
    "a budget, on three types": {
        "seed": 1,
        "budget": 1000,
        "prices": {"h100": 2.5, "h200": 3.5, "b200": 5.5},
    },
}


def figures() -> Iterator[tuple[str, str, str]]:
    yield from quality()
    yield from speed()


def quality() -> Iterator[tuple[str, str, str]]:
    for name, arguments in GRIDS.items():
        grid = Grid(*arguments)
        ratios = {aim: grid.plan_over_best(aim) for aim in ("cost", "gpus", "time")}
        ratios["cost, with every knob free"] = grid.plan_over_best("cost", locked=False)
        found = "; ".join(f"{aim} {ratio - 1:+.1%}" for aim, ratio in ratios.items())
        yield f"Plans against all {grid.size:,} points, {name}", found, "+3% or less"


def speed() -> Iterator[tuple[str, str, str]]:
    with serving() as (process, url):
        server = psutil.Process(process.pid)
        for name, body in REQUESTS.items():
            start_s, cpu_s = time.perf_counter(), sum(server.cpu_times()[:2])
            request = Request(
                f"{url}api/plan", json.dumps(body).encode(), {"Content-Type": "application/json"}
            )
            with urlopen(request) as lines:
                events = [(json.loads(line), time.perf_counter() - start_s) for line in lines]
            first_s = next(time_s for event, time_s in events if "leader" in event)
            cpu_s = sum(server.cpu_times()[:2]) - cpu_s
            yield f"A plan, {name}", f"{events[-1][1]:.1f} s, and {cpu_s:.1f} s of CPU", "10 s or less"
            yield "Its first answer", f"{first_s:.2f} s", "1 s or less"


if __name__ == "__main__":
    for figure, measured, goal in figures():
        print(f"{figure}: {measured} (goal: {goal})", flush=True)
