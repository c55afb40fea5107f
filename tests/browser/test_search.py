"""The Search view."""

import json

import pytest
from playwright.sync_api import expect

from halfbyte.simulator import Config
from halfbyte.simulator.search import SEARCHED_KNOBS, Goal, search
from tests.browser.steps import enter, expect_result_of, saved, saved_rows

KNOBS = {"steps": 40, "batch_size": 8, "group_size": 4}
LOCKS = [name for name in SEARCHED_KNOBS if name not in ("off_policy", "placement")]
LINK = f"?v=1&view=search&steps=40&batch_size=8&group_size=4&view.search.fix={','.join(LOCKS)}"


def button(page, name):
    return page.locator("#view-search").get_by_role("button", name=name, exact=True)


@pytest.mark.parametrize("width", [1440, 360])
def test_by_keyboard_it_locks_a_knob_finds_the_best_point_and_loads_it(open_page, width):
    page = open_page(LINK, width=width)
    page.locator("#view-search summary").press("Enter")
    page.get_by_role("group", name="Locks").get_by_label("Placement").press("Space")
    page.get_by_label("Risk limit").fill("20%")
    page.keyboard.press("Enter")

    answer = search(Config(**KNOBS), goal=Goal(max_risk=0.2), fix=[*LOCKS, "placement"])
    expect(page.locator("#search-verdict")).to_have_text(answer["verdict"])
    assert json.loads(saved(page, "Frontier as JSON")) == answer
    assert len(saved_rows(page, "Frontier as CSV")) == 1 + len(answer["frontier"])
    page.get_by_role("link", name="Best", exact=True).press("Enter")
    expect_result_of(page, **KNOBS, **answer["points"][answer["pick"]]["knobs"])
    assert "view.search.risk=20%25" in page.url and "placement%2C" in page.url
    assert page.evaluate("() => document.documentElement.scrollWidth") <= width


def test_a_click_loads_a_point_and_a_new_workload_outdates_the_answer(open_page):
    page = open_page(LINK + "&off_policy=0")
    button(page, "Search").click()
    expect(page.locator("#search-verdict")).to_contain_text("The best point")
    best = page.locator("#search-chart .scatterlayer .trace").nth(2).locator(".point")
    best.click(force=True)
    expect(page.locator("#knob-off_policy")).not_to_have_value("0")
    expect(page.get_by_text("Search again")).to_be_hidden()
    enter(page, "batch_size", 12)
    expect(page.get_by_text("Search again")).to_be_visible()


def test_points_appear_while_it_runs_the_sliders_work_and_it_can_be_cancelled(open_page):
    page = open_page("?v=1&view=search&steps=4000&batch_size=8")
    button(page, "Search").click()
    expect(page.locator("#search-chart .point").nth(4)).to_be_attached()
    enter(page, "off_policy", 2)
    expect_result_of(page, steps=4000, batch_size=8, off_policy=2)
    with page.expect_event("requestfailed", lambda request: request.url.endswith("api/search")):
        button(page, "Cancel").click()
    expect(page.locator("#search-verdict")).to_contain_text("Stopped after")
    expect(page.get_by_role("link", name="Best so far")).to_be_visible()
    expect(button(page, "Search")).to_be_visible()


def test_it_says_when_nothing_meets_the_goal_or_the_goal_is_no_number(open_page):
    page = open_page(LINK)
    page.get_by_label("Objective").select_option("time_to_reward")
    page.get_by_label("Target reward").fill("high")
    button(page, "Search").click()
    expect(page.locator("#view-search .problem")).to_contain_text("target_reward can't be 'high'")
    page.get_by_label("Target reward").fill("1")
    button(page, "Search").click()
    expect(page.locator("#search-verdict")).to_contain_text("Lower the target")
    expect(page.get_by_role("link", name="Nearest")).to_be_visible()
    expect(page.locator("#view-search .problem")).to_be_hidden()
