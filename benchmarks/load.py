"""Twenty people drag sliders on one shared worker: `python -m benchmarks.load`.

Each does as the page does: one request is out at a time, and the next follows at once.
"""

import http.client
import json
import random
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import psutil

from halfbyte.simulator.schema import describe_schema
from tests.server import serving

CLIENTS = 20
DURATION_S = 30
# Each slider's everyday span. A knob that leaves the timing alone is answered from a cache, so only one such is here.
SLIDERS = {
    "off_policy": (0, 16),
    "batch_size": (8, 64),
    "horizon": (2048, 32_768),
    "learning_rate": (2e-7, 5e-6),
}


class Answer(NamedTuple):
    latency_s: float
    is_good: bool


def drags(seed: int) -> Iterator[dict[str, Any]]:
    """Endless knobs: a slider is dragged stop by stop to a new place, then another. No two clients share a run."""
    choose = random.Random(seed)
    stops = {knob["name"]: knob.get("stops") for knob in describe_schema()["knobs"]}
    knobs: dict[str, Any] = {"seed": seed, "rollout_format": choose.choice(["bf16", "mxfp8", "nvfp4"])}
    while True:
        name, (low, high) = choose.choice(list(SLIDERS.items()))
        usual = [stop for stop in stops[name] if low <= stop <= high]
        start, end = usual.index(knobs.get(name, usual[0])), choose.randrange(len(usual))
        for at in range(start, end, 1 if end > start else -1):
            knobs[name] = usual[at + (1 if end > start else -1)]
            yield knobs


def client(url: str, seed: int, end_s: float) -> list[Answer]:
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=DURATION_S)
    answers = []
    for knobs in drags(seed):
        if (start_s := time.monotonic()) >= end_s:
            break
        try:
            connection.request("POST", "/api/simulate", json.dumps(knobs))
            response = connection.getresponse()
            is_good = b'"summary"' in response.read() and response.status == 200
        except (OSError, http.client.HTTPException):
            connection.close()
            is_good = False
        answers.append(Answer(time.monotonic() - start_s, is_good))
    connection.close()
    return answers


def figures() -> Iterator[tuple[str, str, str]]:
    with serving("--shared") as (process, url), ThreadPoolExecutor(CLIENTS) as pool:
        worker, end_s = psutil.Process(process.pid), time.monotonic() + DURATION_S
        start_cpu_s = sum(worker.cpu_times()[:2])
        clients = [pool.submit(client, url, seed, end_s) for seed in range(CLIENTS)]
        memory_mb = []
        while time.monotonic() < end_s:
            memory_mb.append(worker.memory_info().rss / 1e6)
            time.sleep(0.25)
        answers = [answer for future in clients for answer in future.result()]
        cpu_s = sum(worker.cpu_times()[:2]) - start_cpu_s

    # Caches fill in the first third.
    third = len(memory_mb) // 3
    middle_mb, last_mb = (
        statistics.median(memory_mb[third : 2 * third]),
        statistics.median(memory_mb[2 * third :]),
    )
    latency_ms = statistics.quantiles([1000 * answer.latency_s for answer in answers], n=20)
    errors = sum(not answer.is_good for answer in answers)
    load = f"{CLIENTS} clients dragging for {DURATION_S} s"
    yield f"{load}: errors", f"{errors} in {len(answers):,} requests", "0"
    yield (
        f"{load}: 95th-percentile latency",
        f"{latency_ms[-1]:,.0f} ms (median {latency_ms[9]:,.0f})",
        "none",
    )
    yield f"{load}: the worker's CPU time a request", f"{1000 * cpu_s / len(answers):.0f} ms", "none"
    yield f"{load}: memory in the middle and last third", f"{middle_mb:.0f} and {last_mb:.0f} MB", "flat"


if __name__ == "__main__":
    for row in figures():
        print(*row, sep=" | ")
