"""The Why view."""

import json

from playwright.sync_api import expect

from halfbyte.simulator import Config
from halfbyte.simulator.why import explain
from tests.browser.steps import enter, expect_result_of, saved

KNOBS = {"steps": 40, "batch_size": 8}
LINK = "?v=1&view=why&steps=40&batch_size=8"


def settled(page):
    expect(page.locator("#why-changes")).to_have_attribute("aria-busy", "false")
    return page


def test_it_explains_the_run_and_a_change_gives_what_it_promised(open_page):
    page, why = settled(open_page(LINK)), explain(Config(**KNOBS))
    expect(page.locator("#bottleneck")).to_have_text(why["bottleneck"]["sentence"])
    expect(page.locator("#view-why .chart").nth(0)).to_contain_text("Stragglers")
    expect(page.locator("#view-why .chart").nth(1)).to_contain_text(f"{why['waterfall']['realised']:.2f}")
    expect(page.locator("#view-why .chart").nth(2)).to_contain_text("GiB, of 180")
    expect(page.locator("#why-dropping")).to_contain_text(why["dropping"]["sentence"])
    assert json.loads(saved(page, "Why as JSON")) == why

    first = page.locator("#why-faster tbody tr").first
    tokens_per_s, margin = first.locator(".value").all_inner_texts()
    first.get_by_role("button").click()
    change = why["changes"]["faster"][0]["change"]
    expect_result_of(page, **KNOBS | change)
    expect(page.locator("#throughput")).to_have_text(tokens_per_s)
    expect(page.locator("#margin")).to_have_text(margin)
    after = explain(Config(**KNOBS | change))
    expect(page.locator("#bottleneck")).to_have_text(after["bottleneck"]["sentence"])


def test_the_keyboard_applies_a_change_and_keeps_its_place_on_a_narrow_screen(open_page):
    page = settled(open_page(LINK, width=360))
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
    table = page.get_by_role("group", name="Faster changes")
    assert table.evaluate("(node) => node.scrollWidth <= node.clientWidth")
    table.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect_result_of(page, **KNOBS | explain(Config(**KNOBS))["changes"]["faster"][0]["change"])
    expect(page.locator("#why-changes")).to_be_focused()


def test_an_outdated_change_does_nothing_and_a_failure_can_be_retried(open_page):
    page = settled(open_page(LINK))
    held = []
    page.route("**/api/why/changes", lambda route: held.append(route))
    with page.expect_request("**/api/why/changes"):
        enter(page, "off_policy", 0)
    page.locator("#why-faster").get_by_role("button").first.click()
    expect_result_of(page, **KNOBS, off_policy=0)

    held[0].fulfill(status=429, json={"detail": "The server is busy."})
    expect(page.locator("#view-why .problem")).to_contain_text("The server is busy.")
    page.unroute("**/api/why/changes")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#why-faster")).to_contain_text("Off-policy: 0 →")
    expect(page.locator("#view-why .problem")).to_be_hidden()
