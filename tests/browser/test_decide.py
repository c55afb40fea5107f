"""Plan, search, map and compare, and the command or report that they end in."""

import json
import random
import re
from urllib.parse import quote

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect
from pydantic_core import to_jsonable_python

from halfbyte.simulator import Config
from halfbyte.simulator.frameworks import export
from halfbyte.simulator.search import SEARCHED_KNOBS, stream_search
from tests.browser.steps import (
    address,
    answer,
    button,
    enter,
    go_to,
    link_of,
    network,
    press,
    reload,
    rest,
    saved,
    saved_rows,
    show,
    undo,
)
from tests.browser.test_places import EDITS, SCROLLS_SIDEWAYS, SERIOUS_FAULTS, TROUBLES, UNMARKED, recover

KNOBS = {"model": "qwen3-8b", "gpu": "h100", "gpus": 32, "steps": 20, "batch_size": 4, "horizon": 1024}
QUERY = "&".join(f"{name}={value}" for name, value in KNOBS.items())
SMALL = f"?v=1&{QUERY}"
AXES = "&view.map.x=sync_mode&view.map.y=kv_format"  # Six cells.
NARROWED = "&view.plan.max_gpus=16&view.search.fix=" + ",".join(sorted({*SEARCHED_KNOBS} - {"off_policy"}))
# Where a point of the data is on the screen.
PIXEL = """(plot, [x, y]) => {
    const { xaxis, yaxis } = plot._fullLayout, box = plot.getBoundingClientRect();
    return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)];
}"""
# The mouse passes one pixel and clicks another, with no time between, which Playwright's mouse can't promise.
DART = """(plot, [passed, clicked]) => {
    const send = (type, [clientX, clientY]) =>
        plot.querySelector(".nsewdrag").dispatchEvent(new PointerEvent(type, { clientX, clientY, bubbles: true }));
    send("mousemove", passed);
    for (const type of ["mousemove", "pointerdown", "mousedown", "pointerup", "mouseup"]) send(type, clicked);
}"""


@pytest.fixture(scope="module")
def events():
    """A short real search, for the page to be given in place of its own."""
    return to_jsonable_python(list(stream_search(Config(**KNOBS), fix=["kv_format"], trials=30)))


def pins(*changes):
    return "".join(f"&pin={quote(f'{QUERY}&{change}')}" for change in changes)


def run(page, verb):
    button(page, verb).press("Enter")
    rest(page)


def expect_state(page, name, state):
    expect(answer(page, name)).to_have_attribute("data-state", state)


def click_at(page, plot, x, y, aside_px=0):
    page.locator(plot).scroll_into_view_if_needed()
    left, top = page.locator(plot).evaluate(PIXEL, [x, y])
    page.mouse.click(left + aside_px, top)


def force_click(page, locator):
    """As a user would, whether or not it can be clicked."""
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


def setting(page):
    return link_of(page).config


def clipboard(page):
    return page.evaluate("navigator.clipboard.readText()")


def test_a_search_outlasts_loading_its_points_and_a_reload_but_not_a_locked_knob(open_page, events):
    page = open_page(f"{SMALL}&view=search&view.search.fix=kv_format")
    expect(page.locator("#decide summary")).to_contain_text("KV cache format locked")
    network(page, canned={"search": events})
    run(page, "Search")
    found = events[-1]["answer"]
    best = page.get_by_role("link", name="Best", exact=True)
    assert len(saved_rows(page, "Frontier as CSV")) == 1 + len(found["points"])

    best.press("Enter")
    assert setting(page) == Config(**KNOBS | found["points"][found["pick"]]["knobs"])
    expect(page.locator(".candidates [aria-current] th")).to_have_text("Best")
    reload(page)
    expect_state(page, "search", "current")
    expect(page.locator("#decide .lead")).to_have_text(found["verdict"])

    enter(page, "kv_format", "fp8")
    expect(answer(page, "search")).to_contain_text("Outdated")
    rest(page)
    force_click(page, page.locator(".candidates .pick a"))
    assert setting(page).kv_format == "fp8"
    undo(page)
    expect_state(page, "search", "current")

    press(button(page, "Pin Your start"))
    assert link_of(page).page.pins == [KNOBS]
    press(button(page, "Command for Best"))
    expect(page.locator("#command")).to_contain_text("verl")


def test_a_click_on_the_best_point_loads_it_and_not_its_neighbour(open_page, events):
    found = events[-1]["answer"]
    best = found["points"][found["pick"]]
    beside = best["figures"] | {"tokens_per_s": 0.999 * best["figures"]["tokens_per_s"]}
    far = best["figures"] | {"collapse_risk": 0.81}
    others = [{**best, "knobs": {"off_policy": lag}, "figures": at} for lag, at in ((17, beside), (19, far))]
    page = open_page(f"{SMALL}&view=search")
    network(page, canned={"search": [*({"point": point} for point in others), *events]})
    run(page, "Search")
    speed = best["figures"]["tokens_per_s"]
    click_at(page, "#search-chart", best["figures"]["collapse_risk"] ** 0.5, speed, aside_px=1)
    expect(page.locator(".candidates [aria-current] th")).to_have_text("Best")
    rest(page)
    plot = page.locator("#search-chart")
    plot.evaluate(
        DART, [plot.evaluate(PIXEL, [x, speed]) for x in (best["figures"]["collapse_risk"] ** 0.5, 0.9)]
    )
    expect(page.locator("#knob-off_policy")).to_have_value("19")
    expect_state(page, "search", "current")


def test_a_search_sends_the_links_limits_and_its_error_ends_with_its_cause(open_page):
    options = "search.risk=<b>low&view.search.objective=time_to_reward&view.search.target=0.3"
    page = open_page(f"{SMALL}&view=search&view.{options}&view.search.research=on&view.search.fix=placement")
    with page.expect_request(lambda request: request.url.endswith("search")) as asked:
        run(page, "Search")
    terms = {"objective": "time_to_reward", "target_reward": "0.3", "research": True, "fix": ["placement"]}
    assert asked.value.post_data_json.items() >= terms.items()
    status = answer(page, "search").locator(".answer-status")
    expect(status).to_contain_text("<b>low")
    page.get_by_label("Risk limit").fill("20%")
    expect(status).to_be_empty()

    network(page, held="search")
    button(page, "Search").click()
    button(page, "Cancel").press("Enter")
    expect(page.locator("#decide .empty")).to_be_visible()


def test_a_plan_takes_its_question_from_the_link_and_ends_in_a_report(open_page):
    page = open_page(f"{SMALL}&view=plan{NARROWED}")
    page.get_by_label("H100, $/h").fill("2.50")
    page.get_by_label("Deadline").fill("5d")
    reload(page)
    run(page, "Plan")
    expect(page.locator("#decide .lead")).to_contain_text("The cheapest setup within 5 days")
    best = json.loads(saved(page, "Plans as JSON"))["best"]
    assert best["cost_usd"] == pytest.approx(2.5 * best["gpu_hours"])
    expect(page.locator('.pick [data-label="Cost"]')).to_have_text(re.compile(r"\$.+ \$.+ to \$"))
    page.get_by_role("link", name=best["label"], exact=True).click()
    assert setting(page).gpus == best["config"]["gpus"]
    expect_state(page, "plan", "current")
    page.get_by_label("Add a type of GPU").select_option("h200")
    expect_state(page, "plan", "outdated")
    press(button(page, "Leave out H200"))

    show(page, "Report")
    page.get_by_label("Question").fill("Is <b>this</b> enough?")
    page.locator("#view-report select").first.select_option("plan")
    run(page, "Write report")
    report = saved(page, "Download halfbyte-report.html").decode()
    assert "Is &lt;b&gt;this&lt;/b&gt; enough?" in report
    assert best["label"] in report
    enter(page, "batch_size", 6)
    expect_state(page, "report", "outdated")


def test_a_cell_is_loaded_by_click_or_key_without_a_new_map(open_page):
    page = open_page(f"{SMALL}&view=map{AXES}")
    click_at(page, "#map-chart", 0, 1)
    expect(page).to_have_url(re.compile("kv_format=fp8"))
    expect(page.locator("#map-reading")).to_contain_text(re.compile(r"started: .*% to .*%"))
    assert setting(page).sync_mode == "drain"
    rest(page)
    for key in ("ArrowDown", "Enter"):
        page.get_by_role("application", name="Stability map").press(key)
    assert (setting(page).sync_mode, setting(page).kv_format) == ("drain", "bf16")
    rest(page)
    assert page.evaluate("network.asked").count("map") == 1

    numbered = page.locator("#map-chart .textpoint")
    expect(numbered).to_have_count(6)
    page.set_viewport_size({"width": 360, "height": 900})
    expect(numbered).to_have_count(0)

    page.get_by_label("Across").select_option("kv_format")
    expect(page.locator("#decide select").last).to_have_value("sync_mode")


def test_a_map_retries_and_a_refused_setting_leaves_no_old_cell_to_click(open_page):
    page = open_page(f"{SMALL}&view=map{AXES}")
    network(page, failing="map")
    enter(page, "gpus", 2)
    enter(page, "model", "kimi-k2")
    expect(answer(page, "map")).to_contain_text("Outdated. The server doesn't answer. Trying again")
    link = address(page)
    click_at(page, "#map-chart", 0, 1)
    network(page)
    expect(answer(page, "map")).to_contain_text("Every cell is refused")
    rest(page)
    click_at(page, "#map-chart", 0, 0)
    expect(page.locator("#map-reading")).to_contain_text("Refused: ")
    assert address(page) == link


def test_on_a_refused_link_each_view_says_why_it_has_no_answer(open_page):
    page = open_page("?v=1&off_policy=many&view=map")
    go_to(page, "Decide")
    for view in ("Map", "Plan", "Search", "Compare", "Command", "Report"):
        show(page, view)
        expect(page.locator("#decide .answer-status:visible")).to_contain_text("the link can't be opened")


def test_compare_gives_ranges_spares_a_refused_pin_and_removes_one_pin_at_a_time(open_page):
    page = open_page(
        f"{SMALL}&view=compare" + pins("off_policy=0", "off_policy=0&sampler_gpus=9", "sampler_gpus=40")
    )
    gains = page.locator(".comparison tr", has_text="Gain in speed").locator("td")
    none, close, ranged = "\N{EN DASH}", re.compile("too close to call|the same"), re.compile(r"% to \+")
    expect(gains).to_have_text([none, close, none, ranged])
    expect(page.locator("#decide .problem")).to_contain_text("Pin C: ")
    rows = {name: values for name, *values in saved_rows(page, "Comparison as CSV")}
    assert rows["off_policy"][::3] == ["0", "1"]

    button(page, "Remove Pin A").dblclick(delay=150)
    expect(gains).to_have_count(3)
    assert len(link_of(page).page.pins) == 2
    button(page, "Load Pin A").click()
    assert setting(page).sampler_gpus == 9


def test_the_command_leads_with_what_will_run_and_an_old_one_cannot_be_copied(open_page):
    page = open_page(f"{SMALL}&rollout_format=nvfp4&view=export&view.export.to=nemo-rl")
    exported = export(Config(**KNOBS, rollout_format="nvfp4"), "nemo-rl")
    expect(page.locator("#decide .lead")).to_have_text(exported["verdict"])
    expect(page.get_by_role("group", name="What will run")).to_contain_text("NVFP4 → ")
    button(page, "Copy command").press("Enter")
    expect(page.get_by_text("Copied.")).to_be_visible()
    assert clipboard(page) == exported["command"]
    assert exported["command"] in saved(page, "Command as Script").decode()

    page.evaluate("navigator.clipboard.writeText('nothing')")
    network(page, failing=".")
    page.locator("#decide").get_by_label("Framework").select_option("verl")
    expect(answer(page, "export")).to_contain_text("Outdated. The server doesn't answer")
    force_click(page, page.locator("#decide button", has_text="Copy command"))
    assert clipboard(page) == "nothing"
    network(page)
    expect(page.locator("#command")).to_contain_text("verl.trainer")
    press(button(page, "Load what will run"))
    expect(page.locator("#decide .lead")).to_have_attribute("data-differs", "false")


def test_random_edits_and_failures_leave_no_old_answer_unmarked_in_any_view(open_page, events):
    page, chance = open_page(f"{SMALL}&view=search{AXES}" + pins("seed=1")), random.Random(0)
    network(page, canned={"search": events})
    run(page, "Search")
    for view, name in (("Search", "search"), ("Map", "map"), ("Compare", "compare"), ("Command", "export")):
        show(page, view)
        trouble = chance.choice([each for each in TROUBLES if "." in each.values()])
        network(page, **trouble)
        enter(page, "seed", chance.randrange(2, 10_000))
        for knob in chance.sample(["batch_size", "model", "rollout_format"], chance.randint(0, 2)):
            enter(page, knob, chance.choice(EDITS[knob]))
        expect_state(page, name, "outdated")
        meanwhile = page.evaluate(UNMARKED)
        recover(page)
        assert set(meanwhile) <= set(page.evaluate(UNMARKED)), (view, trouble, address(page))
        expect_state(page, name, "outdated" if view == "Search" else "current")


def test_no_view_overflows_a_phone_or_has_a_serious_fault(open_page, events):
    four = pins("off_policy=0", "sync_mode=in_flight_recompute", "rollout_format=nvfp4_w4a16", "seed=1")
    page = open_page(f"{SMALL}&view=plan{AXES}{NARROWED}{four}", width=360, color_scheme="dark")
    page.evaluate(AXE_SCRIPT)
    network(page, canned={"search": events})
    page.locator("#decide summary").click()
    for view in ("Plan", "Search", "Map", "Compare", "Command", "Report"):
        show(page, view)
        if view in ("Plan", "Search"):
            run(page, view)
            expect_state(page, view.lower(), "current")
        assert not page.evaluate(SCROLLS_SIDEWAYS), view
        for table in page.locator("#decide table:visible").all():
            assert table.evaluate("(table) => table.scrollWidth") <= 360 - 24, view
        assert page.evaluate(SERIOUS_FAULTS, "#decide") == [], view
