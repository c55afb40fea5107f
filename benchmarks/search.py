"""How good a search's answer is, and how soon it and a map come: `python -m benchmarks.search`."""

import json
import math
import time
from collections.abc import Iterator
from typing import Any
from urllib.request import Request, urlopen

import psutil
from playwright.sync_api import sync_playwright

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.search import search, stream_search
from halfbyte.simulator.search.explore import USUAL_TRIALS
from tests.browser.chromium import launch
from tests.server import serving
from tests.simulator.search import rivals

# Each has more points than a search tries.
SPACES: dict[str, tuple[Config, dict[str, list[Any]]]] = {
    "schedule": (
        Config(steps=200, learning_rate=2e-6),
        {
            "off_policy": list(range(13)),
            "sampler_gpus": list(range(2, 13)),
            "sync_interval": [1, 2, 3, 4],
            "sync_mode": ["drain", "in_flight", "in_flight_recompute"],
        },
    ),
    "precision": (
        Config(steps=200, off_policy=3, sampler_gpus=5, learning_rate=1.5e-6),
        {
            "rollout_format": ["bf16", "fp8", "nvfp4", "mxfp4", "nvfp4_w4a16"],
            "train_format": ["bf16", "fp8", "nvfp4", "mxfp4", "nvfp4_w4a16"],
            "backward": ["bf16", "dequantized", "quantized"],
            "quantized_layers": ["experts", "all_linear"],
            "bf16_last_fraction": [0, 0.15, 0.3],
            "kv_format": ["bf16", "fp8"],
            "routing_replay": [False, True],
        },
    ),
    "dense on H100": (
        Config(steps=200, model="qwen3-8b", gpu="h100", learning_rate=2e-6),
        {
            "placement": ["split", "colocated"],
            "off_policy": [0, 1, 2, 3, 4, 6, 8],
            "sampler_gpus": [4, 6, 8, 10, 12],
            "sampler_tp": [1, 2],
            "rollout_format": ["bf16", "fp8", "int4_w4a16"],
            "train_format": ["bf16", "fp8", "int4_w4a16"],
        },
    ),
}
WORKLOADS = {
    "the defaults": Config(),
    "235B on GB200": Config(model="qwen3-235b-a22b", gpu="gb200", learning_rate=2e-6),
    "8B under verl": Config(model="qwen3-8b", gpu="h100", gpus=32, framework="verl"),
}
LARGE = {"model": "deepseek-v3", "gpus": 512, "batch_size": 512, "group_size": 16, "steps": 200}
FULL_MAP = {"x": "off_policy", "y": "sampler_gpus"}


def figures() -> Iterator[tuple[str, str, str]]:
    yield from cpu_time()
    yield from quality()
    yield from speed()


def cpu_time() -> Iterator[tuple[str, str, str]]:
    """Of all threads together, so on two cores the wall time is no longer."""
    simulate(Config(steps=2))  # Loads the engine.
    for name, start in WORKLOADS.items():
        start_s = time.process_time()
        first_s, *_, last_s = (time.process_time() - start_s for _ in stream_search(start))
        yield f"A search's CPU time, {name}", f"{last_s:.1f} s", "4 s or less"
        yield "Until its first answer", f"{first_s:.2f} s", "1 s or less"


def quality() -> Iterator[tuple[str, str, str]]:
    for name, (start, lists) in SPACES.items():
        answer, size = rivals.search_within(start, lists), math.prod(map(len, lists.values()))
        share = rivals.best_speed(answer) / rivals.best_by_enumeration(start, lists)
        yield (
            f"Search against all {size:,} points, {name}",
            f"{share:.1%} in {answer['trials']} trials",
            "98% or more",
        )

    for name, start in WORKLOADS.items():
        answer = search(start)
        others = {"the best scenario": rivals.best_scenario(start)}
        others[f"{answer['trials']} random trials"] = rivals.best_at_random(start, answer["trials"])
        for rival, speed in others.items():
            ratio = f"{rivals.best_speed(answer) / speed:.2f} times" if speed else "it has no stable point"
            yield f"Search over {rival}, {name}", ratio, "over 1"
        share = rivals.best_speed(answer) / rivals.best_speed(search(start, trials=4 * USUAL_TRIALS))
        yield f"Search against one of four times the trials, {name}", f"{share:.1%}", "97% or more"

    lags = [Config(off_policy=lag, sampler_gpus=gpus) for lag in (0, 1, 2, 4, 8, 16) for gpus in (2, 4, 8)]
    scaled = [Config().replace(**LARGE | {"off_policy": lag, "steps": 60}) for lag in (2, 4, 8)]
    for kind, configs in {"A window's": lags, "A scaled-down window's": scaled}.items():
        yield (
            f"{kind} throughput, worst error of {len(configs)}",
            f"{max(map(window_error, configs)):.1%}",
            "none",
        )


def window_error(config: Config) -> float:
    quick = predict(config, budget_turns=0)
    return abs(quick.summary["tokens_per_s"] / predict(config).summary["tokens_per_s"] - 1)


def speed() -> Iterator[tuple[str, str, str]]:
    with serving() as (process, url), sync_playwright() as playwright:
        first_s, *_, last_s = arrivals_s(f"{url}api/search", {})
        yield "A full search", f"{last_s:.1f} s", "4 s or less"
        yield "Its first point", f"{first_s:.2f} s", "1 s or less"
        _, *cells_s = arrivals_s(f"{url}api/map", FULL_MAP)
        yield f"A map of {len(cells_s)} cells", f"{cells_s[-1]:.1f} s", "3 s or less"
        large_s = arrivals_s(f"{url}api/search", LARGE)[-1]
        yield "A search with 8,192 rollouts a step on 512 GPUs", f"{large_s:.0f} s", "none"

        page = launch(playwright).new_page()
        page.goto(f"{url}?v=1&seed=2")
        page.wait_for_selector('[data-answer="frontier"][data-state="current"][aria-busy="true"]')
        page.close()
        yield "Server CPU time after the tab closes", f"{cpu_s_over(process.pid, 3):.2f} s", "0.5 s or less"


def arrivals_s(url: str, body: dict[str, Any]) -> list[float]:
    """When each line of the answer came."""
    start_s = time.perf_counter()
    with urlopen(Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})) as lines:
        return [time.perf_counter() - start_s for _ in lines]


def cpu_s_over(pid: int, span_s: float) -> float:
    server = psutil.Process(pid)
    before_s = sum(server.cpu_times()[:2])
    time.sleep(span_s)
    return sum(server.cpu_times()[:2]) - before_s


if __name__ == "__main__":
    for figure, measured, goal in figures():
        print(f"{figure:<60}{measured:>22}   goal: {goal}", flush=True)
