"""A simulation's speed and memory, and how soon the page shows it."""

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
from tests.server import serving
from tests.simulator.throughput.simpy_model import Cluster

# All 400 steps would take SimPy many minutes. The engine's 400 must beat even these few a hundredfold.
SIMPY_STEPS = 10
# From the input event until the frame that shows the result has been painted.
MOVE_SLIDER = """async ([label, stop]) => {
    const slider = document.querySelector(`[aria-label="${label} slider"]`);
    const results = document.getElementById("results");
    const start = performance.now();
    slider.value = stop;
    slider.dispatchEvent(new Event("input"));
    await new Promise((resolve) => new MutationObserver(() => results.ariaBusy === "false" && resolve())
        .observe(results, { attributeFilter: ["aria-busy"] }));
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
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


def repaints_ms(page: Page, url: str) -> list[float]:
    times_ms = []
    for label, stops in MOVES.items():
        page.goto(url)
        page.wait_for_selector('main[aria-busy="false"]')
        times_ms += [page.evaluate(MOVE_SLIDER, [label, stop]) for stop in stops]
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
        times_ms = repaints_ms(page, url)
        for name, value_ms in {"median": statistics.median(times_ms), "slowest": max(times_ms)}.items():
            yield f"Slider move to repaint, {name} of {len(times_ms)}", f"{value_ms:.0f} ms", "150 or less"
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
