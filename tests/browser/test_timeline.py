"""The timeline, as a mouse, a keyboard and fingers use it."""

import json
import re
from functools import cache
from itertools import pairwise
from xml.etree import ElementTree

from playwright.sync_api import expect
from pytest import approx

from halfbyte.simulator import Config, simulate
from halfbyte.simulator.result.trace import chrome_trace
from tests.browser.steps import (
    enter,
    expect_result_of,
    rest,
    saved,
)

KNOBS = {"steps": 40}
LINK = "?v=1&steps=40"
LABELS_PX, TRAINER_UP_PX = 60, 30


@cache
def timeline():
    return simulate(Config(**KNOBS))["timeline"]


def point_between(page, from_s, to_s):
    """On the trainer's track, while nothing is zoomed."""
    start_s, end_s, box = timeline()["start_s"], timeline()["end_s"], page.locator("#timeline").bounding_box()
    share = ((from_s + to_s) / 2 - start_s) / (end_s - start_s)
    return box["x"] + LABELS_PX + share * (box["width"] - LABELS_PX), box["y"] + box["height"] - TRAINER_UP_PX


def point_on_step(page, index):
    """The middle of a training step's bar, and the step."""
    step = timeline()["steps"][index]
    return point_between(page, step["start_s"], step["end_s"]), step


def outline(page):
    """Of the slice that is selected or under the mouse, once the next frame is drawn."""
    page.evaluate("() => new Promise(requestAnimationFrame)")
    return page.locator(".timeline .outline").bounding_box()


def test_hovering_explains_steps_waits_and_rollouts(visit):
    page = visit(LINK, height=900)
    tip = page.locator("#timeline-tip")
    (x, y), step = point_on_step(page, 0)
    page.mouse.move(x, y)
    expect(tip).to_contain_text(f"Training step {step['step']}")
    expect(tip).to_contain_text(f"{step['tokens']:,} tokens")

    last, step = max(pairwise(timeline()["steps"]), key=lambda pair: pair[1]["start_s"] - pair[0]["free_s"])
    page.mouse.move(*point_between(page, last["free_s"], step["start_s"]))
    expect(tip).to_contain_text(f"Waiting for batch {step['step']}")
    shares = [int(share) for share in re.findall(r"(\d+)%", tip.inner_text())]
    assert sum(shares) == approx(100, abs=2)

    box = page.locator("#timeline").bounding_box()
    for across_px in range(10, 500, 20):  # Along a lane, which has gaps.
        page.mouse.move(box["x"] + LABELS_PX + across_px, box["y"] + 120)
        if tip.is_visible():
            break
    expect(tip).to_contain_text(re.compile(r"Rollout [\d,]+, [\d,]+ tokens.*Trained in step"))
    page.mouse.move(0, 0)
    expect(tip).to_be_hidden()


def test_the_mouse_zooms_and_pans_and_a_plain_wheel_scrolls_the_page(open_page):
    page = open_page(LINK, height=800)
    (x, y), _ = point_on_step(page, 2)
    page.mouse.click(x, y)
    before = outline(page)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -160)
    page.keyboard.up("Control")
    expect(page.locator("#timeline")).to_have_class("zoomed")
    zoomed = outline(page)
    assert zoomed["width"] == approx(2 * before["width"], abs=1)
    assert zoomed["x"] + zoomed["width"] / 2 == approx(x, abs=2)

    page.mouse.down()
    page.mouse.move(x - 100, y, steps=2)
    page.mouse.up()
    assert outline(page)["x"] == approx(zoomed["x"] - 100, abs=1)

    page.mouse.wheel(0, 40)
    page.wait_for_function("() => document.querySelector('main').scrollTop > 0")
    assert outline(page)["width"] == approx(zoomed["width"], abs=1)


def test_the_keyboard_selects_zooms_pans_and_fits(open_page):
    page = open_page(LINK)
    canvas, tip = page.locator("#timeline"), page.locator("#timeline-tip")
    page.get_by_role("button", name="Timeline as a table").focus()
    page.keyboard.press("Tab")
    expect(canvas).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(tip).to_be_visible()
    for _ in range(3):  # On to a bar that is wide enough to measure.
        if outline(page)["width"] < 20:
            page.keyboard.press("ArrowRight")
    whole = outline(page)
    expect(page.locator(".timeline [role=status]")).to_contain_text(tip.locator("b").inner_text())

    page.keyboard.press("w")
    zoomed = outline(page)
    assert zoomed["width"] == approx(1.5 * whole["width"], abs=1)
    page.keyboard.press("d")
    assert outline(page)["x"] < zoomed["x"] - 50
    page.keyboard.press("a")
    assert outline(page)["x"] == approx(zoomed["x"], abs=1)
    page.keyboard.press("s")
    assert outline(page) == approx(whole, abs=1)
    page.keyboard.press("f")
    assert outline(page)["width"] > 0.7 * canvas.bounding_box()["width"]
    page.keyboard.press("f")
    assert outline(page) == approx(whole, abs=1)

    for _ in range(3):
        page.keyboard.press("ArrowUp")
    expect(tip).to_contain_text("Rollout")
    page.keyboard.press("?")
    expect(page.locator("#timeline-keys")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("#timeline-keys")).to_be_hidden()
    expect(tip).to_be_hidden()

    # With the mouse over the timeline, typing is still typing.
    canvas.hover()
    page.get_by_label("Open a link").focus()
    page.keyboard.type("wasdfw")
    expect(page.get_by_label("Open a link")).to_have_value("wasdfw")
    outline(page)
    expect(canvas).not_to_have_class("zoomed")


def test_fingers_select_and_pinch_on_a_narrow_screen(open_page):
    page = open_page(LINK, width=360, height=700, has_touch=True)
    page.locator("#timeline").evaluate("(canvas) => canvas.scrollIntoView({ block: 'center' })")
    rest(page)
    (x, y), step = point_on_step(page, 2)
    page.touchscreen.tap(x, y)
    expect(page.locator("#timeline-tip")).to_contain_text(f"Training step {step['step']}")
    before = outline(page)
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360

    screen = page.context.new_cdp_session(page)
    for kind, reach_px in (("touchStart", 20), ("touchMove", 40), ("touchMove", 60), ("touchEnd", None)):
        points = [{"x": x + side * reach_px, "y": y, "id": side + 1} for side in (-1, 1) if reach_px]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.locator("#timeline")).to_have_class("zoomed")
    assert outline(page)["width"] == approx(3 * before["width"], rel=0.05)


def test_more_rollouts_load_on_demand_and_everything_saves(open_page):
    page = open_page(LINK)
    caption = page.locator("#timeline-caption")
    expect(caption).to_contain_text("One rollout in")
    few = len(ElementTree.fromstring(saved(page, "Timeline as SVG")))
    page.get_by_role("button", name="More rollouts").click()
    expect(caption).to_contain_text("Every rollout")
    assert len(ElementTree.fromstring(saved(page, "Timeline as SVG"))) > 3 * few

    enter(page, "off_policy", 3)
    expect_result_of(page, **KNOBS, off_policy=3)
    expect(caption).to_contain_text("Every rollout")
    trace = json.loads(saved(page, "Timeline as a Chrome trace, for Perfetto"))
    assert trace["traceEvents"] == chrome_trace(Config(**KNOBS, off_policy=3))["traceEvents"]
    assert saved(page, "Timeline as PNG").startswith(b"\x89PNG")
    page.get_by_role("button", name="Fewer rollouts").click()
    expect(caption).to_contain_text("One rollout in")
