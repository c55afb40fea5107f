"""A simulation's speed and memory, and how soon the page shows it."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator

import psutil
from playwright.sync_api import Page, sync_playwright

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.config.scenarios import SCENARIOS
from halfbyte.simulator.throughput.costs import estimate_costs
from halfbyte.simulator.throughput.layout import plan_layout
from halfbyte.simulator.throughput.timing import engine_rules
from halfbyte.simulator.throughput.workload import draw_workload
from tests.browser.chromium import launch
from tests.browser.steps import AT_REST
from tests.server import serving
from tests.simulator.throughput.simpy_model import Cluster

# All 400 steps would take SimPy many minutes. The engine's 400 must beat even these few a hundredfold.
SIMPY_STEPS = 10
SEEDS = itertools.count(1)
# From the input event until the frame that shows the result has been painted.
MOVE_SLIDER = """async ([label, stop]) => {
    const slider = document.querySelector(`[aria-label="${label} slider"]`);
    const result = document.querySelector("#headline .answer");
    const start = performance.now();
    slider.value = stop;
    slider.dispatchEvent(new Event("input"));
    await new Promise((resolve) => new MutationObserver(() => result.dataset.state === "current" && resolve())
        .observe(result, { attributeFilter: ["data-state"] }));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""
# Starts a search or a map, and reads it until the page is left. It resolves at the first line.
START_JOB = """async ([path, body]) => {
    const reader = (await fetch(path, { method: "POST", body: JSON.stringify(body) })).body.getReader();
    await reader.read();
    window.isWorking = true;
    (async () => { while (!(await reader.read()).done); window.isWorking = false; })();
}"""
# Each slider's stops around its default, each visited once, so that no cache answers.
MOVES = {
    "Off-policy": [0, *range(2, 12)],
    "Weight sync": range(1, 8),
    "Batch size": [2, 3, 4, 5, 7, 8],
    "Horizon": [2, 3, 4, 5, 7, 8, 9, 10],
}


def cpu_ms(work: Callable[[], object]) -> float:
    start_s = time.process_time()
    work()
    return 1000 * (time.process_time() - start_s)


def simulate_ms(steps: int, repeats: int) -> float:
    """A new seed each time, so that nothing is reused: the baseline and the drift ensemble are included."""
    configs = [Config(steps=steps, seed=steps + seed) for seed in range(repeats)]
    return statistics.median(cpu_ms(lambda config=config: simulate(config)) for config in configs)


def simpy_ms() -> float:
    config = Config(steps=SIMPY_STEPS)
    layout = plan_layout(config)
    return cpu_ms(
        lambda: Cluster(engine_rules(config, layout), estimate_costs(config, layout), draw_workload(config))
    )


def repaints_ms(page: Page, url: str, job: str | None = None) -> list[float]:
    """With a `job`, only the moves that end while it runs. Each job has its own seed, so that no cache answers."""
    times_ms = []
    for label, stops in MOVES.items():
        seed = next(SEEDS)
        page.goto(f"{url}?v=1&seed={seed}")
        page.evaluate(AT_REST, '[aria-busy="true"]')  # The frontier has been found.
        if job:
            page.evaluate(START_JOB, [f"api/{job}", {"seed": next(SEEDS)}])
        for stop in stops:
            time_ms = page.evaluate(MOVE_SLIDER, [label, stop])
            if not job or page.evaluate("isWorking"):
                times_ms.append(time_ms)
    return times_ms


def figures() -> Iterator[tuple[str, str, str]]:
    simulate(Config())
    default_ms = simulate_ms(400, repeats=21)
    yield "Default run, warm CPU time", f"{default_ms:.0f} ms", "50 or less"
    yield "Ten times the steps", f"{simulate_ms(4000, repeats=5) / default_ms:.1f} times", "12 or less"

    frontier = Config(model="deepseek-v3", gpus=16_384, batch_size=2048, group_size=16, steps=1000, turns=100)
    yield "16,384 GPUs, 100 turns", f"{cpu_ms(lambda: simulate(frontier)) / 1000:.1f} s", "10 s or less"

    with serving() as (process, url), sync_playwright() as playwright:
        page = launch(playwright).new_page(viewport={"width": 1440, "height": 900})
        for job, goal_ms in ((None, 60), ("search", 120), ("map", 120)):
            times_ms = repaints_ms(page, url, job)
            yield (
                f"Slider to repaint {f'during a {job}' if job else 'when idle'}, median and slowest of {len(times_ms)}",
                f"{statistics.median(times_ms):.0f} and {max(times_ms):.0f} ms",
                f"a median under {goal_ms}",
            )
        heavy = [{"steps": 20_000}, {"batch_size": 2048, "group_size": 16, "off_policy": 16, "gpus": 1024}]
        for knobs in [*(scenario.config for scenario in SCENARIOS), *heavy]:
            assert page.request.post(f"{url}api/simulate", data=knobs).ok
        memory_mb = psutil.Process(process.pid).memory_info().rss / 1e6
        yield "Server memory, after the largest runs", f"{memory_mb:.0f} MB", "400 or less"

    yield (
        f"SimPy's first {SIMPY_STEPS} steps over our 400",
        f"{simpy_ms() / default_ms:.0f} times",
        "100 or more",
    )
