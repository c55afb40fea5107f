"""How long the Why view's answers take, and a frame of the timeline: `python -m benchmarks.why`."""

import statistics
import time
from collections.abc import Iterator

from playwright.sync_api import sync_playwright

from halfbyte.simulator import Config
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.result.prediction import predict
from halfbyte.simulator.result.trace import detailed_timeline
from halfbyte.simulator.why import PARTS, rank_changes
from tests.browser.chromium import launch
from tests.server import serving

CROWDED = Config(batch_size=128, gpus=64, off_policy=4, steps=40)
# Zooms in and out again. Reading a pixel makes the browser finish each frame.
PAINT_FRAMES = """async (timeline) => {
    const [{ Camera }, { paintCanvas }, { buildScene }] = await Promise.all(
        ["camera", "paint", "scene"].map((name) => import(`./static/timeline/${name}.js`)));
    const [camera, canvas] = [new Camera(), document.createElement("canvas")];
    camera.aim(buildScene(timeline), 1072, 504, true);
    return Array.from({ length: 40 }, (_, frame) => {
        const start = performance.now();
        camera.zoom(frame < 20 ? 1.2 : 1 / 1.2);
        paintCanvas(canvas, camera);
        canvas.getContext("2d").getImageData(0, 0, 1, 1);
        return performance.now() - start;
    });
}"""


def figures() -> Iterator[tuple[str, str, str]]:
    profile = shipped_profile()
    run = predict(Config(), profile)
    start_s = time.process_time()
    for part in PARTS.values():
        part(run, profile)
    yield "Why, at the defaults, CPU time", f"{time.process_time() - start_s:.2f} s", "none"
    start_s = time.process_time()
    *runs, _ = rank_changes(Config(), profile)
    yield f"Its {len(runs)} single changes, CPU time", f"{time.process_time() - start_s:.2f} s", "none"

    timeline = detailed_timeline(CROWDED)
    with serving() as (_, url), sync_playwright() as playwright:
        page = launch(playwright).new_page()
        page.goto(url)
        page.wait_for_selector("#timeline")
        frame_ms = statistics.median(page.evaluate(PAINT_FRAMES, timeline))
    yield (
        f"Timeline frame, {len(timeline['rollouts']):,} rollouts, median",
        f"{frame_ms:.1f} ms",
        "16 or less",
    )


if __name__ == "__main__":
    for figure, measured, goal in figures():
        print(f"{figure}: {measured} (goal: {goal})")
