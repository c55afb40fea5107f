"""One shared worker under load: `python -m benchmarks.load`, or with `dragging` or `heavy` for one part.

Each client does as the page does: one request is out at a time, and the next follows at once.
"""

import gzip
import http.client
import json
import random
import socket
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from select import select
from threading import Event
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import psutil

from halfbyte.simulator.config.schema import describe_schema
from halfbyte.simulator.frameworks import pack_reading, read_log
from halfbyte.simulator.logs.transport import MAX_FILES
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

HEAVY_S = 8
DROPPING = {"steps": 2000, "staleness_rule": "drop", "off_policy": 1, "gpus": 128, "sampler_gpus": 96}
MOST_TURNS = {"steps": 2400, "batch_size": 512, "group_size": 16}
MOST_STEPS = {"steps": 20_000, "batch_size": 120, "group_size": 8}
SEEDS = count(1)  # So that no answer comes from a cache.

Request = tuple[str, Callable[[], bytes]]  # A route, and what makes its body.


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


def dragging() -> Iterator[tuple[str, str, str]]:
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


def fresh(**values: Any) -> Callable[[], bytes]:
    return lambda: json.dumps(values | {"seed": next(SEEDS)}).encode()


def heavy_mixes() -> dict[str, list[Request]]:
    """Four requests each, at or near their limits. Two long jobs are the most that a worker takes."""
    rows = "".join(f"{step},95.5\n" for step in range(100_000)).encode()
    log = gzip.compress(b"step,step_time_s\n") + gzip.compress(rows) * 150
    lengths = "".join(f"{tokens}\n" for tokens in range(1, 160_000)).encode()
    reading = pack_reading(read_log("log", [b"step,step_time_s\n", rows]))
    fit = json.dumps({"logs": [reading] * MAX_FILES}).encode()
    return {
        "runs that drop most rollouts": [("simulate", fresh(**DROPPING))] * 4,
        "the largest runs": [("simulate", fresh(**MOST_TURNS)), ("simulate", fresh(**MOST_STEPS))] * 2,
        "why, changes, timeline and trace": [
            (route, fresh(**MOST_TURNS)) for route in ("why", "why/changes", "timeline", "trace")
        ],
        "a search, a map and two runs": [
            ("search", fresh(trials=10_000)),
            ("map", fresh(**MOST_STEPS)),
            *[("simulate", fresh(**DROPPING))] * 2,
        ],
        "two fits to 32 long logs and two runs": [("fit", lambda: fit), ("simulate", fresh(**DROPPING))] * 2,
        "two logs and two files of lengths": [("logs", lambda: log), ("lengths", lambda: lengths)] * 2,
    }


def keep_asking(url: str, request: Request, leave: Event) -> None:
    """Until `leave` is set, and then it hangs up in the middle of a request."""
    route, body = request
    address = urlsplit(url)
    while not leave.is_set():
        with socket.create_connection((address.hostname, address.port)) as server:
            content, start = body(), b""
            head = f"POST /api/{route} HTTP/1.0\r\nContent-Length: {len(content)}\r\n\r\n"
            server.sendall(head.encode() + content)
            while not leave.is_set():
                if select([server], [], [], 0.05)[0]:
                    if not (received := server.recv(2**20)):
                        break
                    start = start or received
            assert not start or start.startswith(b"HTTP/1.1 200"), start


def default_runs_ms(url: str, duration_s: float) -> list[float]:
    latencies_ms, end_s = [], time.monotonic() + duration_s
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        while (start_s := time.monotonic()) < end_s or len(latencies_ms) < 2:
            connection.request("POST", "/api/simulate", fresh()())
            assert b'"summary"' in connection.getresponse().read()
            latencies_ms.append(1000 * (time.monotonic() - start_s))
            time.sleep(
                random.uniform(0, 0.05)
            )  # Or heavy work would hardly be running when the next arrives.
    return latencies_ms


def heavy() -> Iterator[tuple[str, str, str]]:
    with serving("--shared") as (process, url), ThreadPoolExecutor(4) as pool:
        worker = psutil.Process(process.pid)
        idle_ms = statistics.median(default_runs_ms(url, HEAVY_S / 2))
        yield "A default run on an idle worker, the median", f"{idle_ms:.0f} ms", "none"
        for name, requests in heavy_mixes().items():
            leave = Event()
            clients = [pool.submit(keep_asking, url, request, leave) for request in requests]
            try:
                latencies_ms = default_runs_ms(url, HEAVY_S)
                memory_mb = worker.memory_info().rss / 1e6
            finally:
                leave.set()
            for future in clients:
                future.result()
            left_cpu_s = sum(worker.cpu_times()[:2])
            time.sleep(2)
            late_ms = statistics.quantiles(latencies_ms, n=20, method="inclusive")[-1]
            yield (
                f"Beside {name}: its 95th percentile",
                f"{late_ms:.0f} ms, {late_ms / idle_ms:.1f} times idle "
                f"(slowest of {len(latencies_ms)}: {max(latencies_ms):.0f} ms; worker: {memory_mb:.0f} MB)",
                "under 5 times",
            )
            cpu_s = sum(worker.cpu_times()[:2]) - left_cpu_s
            yield "  CPU time in the 2 s after their clients leave", f"{cpu_s:.2f} s", "under 0.5 s"


def figures() -> Iterator[tuple[str, str, str]]:
    yield from dragging()
    yield from heavy()


if __name__ == "__main__":
    parts = {"dragging": dragging, "heavy": heavy}
    for part in sys.argv[1:] or parts:
        for row in parts[part]():
            print(*row, sep=" | ", flush=True)
