"""Links, pins, the profile and Undo: nothing is lost or replaced without a word."""

import json
from pathlib import Path

from playwright.sync_api import expect

from halfbyte.simulator import Config, make_link, parse_link
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.profile.outcomes import KnownRun
from tests.browser.steps import (
    address,
    answer,
    button,
    enter,
    expect_result_of,
    link_of,
    network,
    press,
    reload,
    undo,
)

SAVED_LINKS = json.loads((Path(__file__).parents[1] / "simulator/saved/links.json").read_text())
OLD_VIEWS = {
    "Explore": ["simulate", "why"],
    "Decide": ["search", "map", "compare", "export"],
    "My run": ["fit", "custom", "calibration"],
    "Evidence": ["evidence", "lab"],
}


def paste(page, link):
    page.get_by_label("Open a link").fill(link)
    page.keyboard.press("Enter")


def pins(page):
    return link_of(page).page.pins


def test_saved_links_open_with_their_knobs_and_old_views_open_their_places(visit):
    page = visit("?v=1&steps=20")
    network(page, held="^(?!link|health)")
    for each in SAVED_LINKS:
        paste(page, each["link"])
        expect(page.get_by_label("Open a link")).to_be_empty()
        opened = link_of(page)
        assert opened.config.model_dump(mode="json", include=set(each["config"])) == each["config"]
        assert opened.profile == parse_link(each["link"]).profile
    for place, views in OLD_VIEWS.items():
        for view in views:
            paste(page, f"?v=1&view={view}")
            expect(page.get_by_label("Open a link")).to_be_empty()
            expect(page.locator("#places [aria-current]")).to_have_text(place)


def test_pins_outlast_a_bad_pin_a_reload_a_foreign_link_and_a_double_click(visit):
    page = visit("?v=1&steps=20&pin=steps%3D30&pin=steps%3D40")
    network(page, held="simulate")  # So that the page can't know yet that it is refused.
    enter(page, "off_policy", 300)
    page.get_by_role("button", name="Pin", exact=True).click()
    enter(page, "off_policy", 3)
    reload(page)
    expect_result_of(page, steps=20, off_policy=3)
    assert len(pins(page)) == 3

    link = address(page)
    for foreign in ("https://example.com/foo", "https://example.com/?utm_source=mail"):
        paste(page, foreign)
        expect(page.get_by_role("alert")).to_contain_text("holds no setting")
        assert address(page) == link
        press(button(page, "Dismiss"))
    paste(page, "https://colleague.example:8443/?v=1&steps=25&rev=99")
    expect(page.locator("#notice")).to_contain_text("revision 99")
    expect_result_of(page, steps=25)
    page.get_by_role("button", name="Remove Pin A").dblclick()
    assert [int(pin["steps"]) for pin in pins(page)] == [40, 20]

    paste(page, "?v=1&steps=20&pin=steps%3D50")
    expect(page.locator("#notice")).to_contain_text("replaced your pins")
    page.keyboard.press("Tab")
    page.keyboard.press("Control+z")
    expect(page.locator("#knob-steps")).to_have_value("25")
    expect_result_of(page, steps=25)
    assert len(pins(page)) == 2


def test_a_refused_link_shows_no_answer_keeps_the_address_and_offers_the_rest(open_page, url):
    whole = make_link(Config(steps=20, gpus=128), origin=url.rstrip("/"))
    cut = whole[: whole.index("gpus=128") + 7]
    page = open_page(cut, height=700)
    expect(page.get_by_role("alert")).to_contain_text("cut short")
    expect(answer(page, "why")).to_contain_text("the link can't be opened")
    expect(page.get_by_role("button", name="JSON")).to_have_count(0)
    assert address(page) == cut
    page.get_by_role("button", name="Open what is left").click()
    expect_result_of(page, steps=20, gpus=12)

    paste(page, "?v=1&steps=30&warp_drive=true&rev=3")
    expect(page.get_by_role("alert")).to_contain_text("update halfbyte")
    expect_result_of(page, steps=20, gpus=12)
    page.get_by_role("button", name="Open it without warp_drive").click()
    expect_result_of(page, steps=30)


def test_a_half_typed_field_counts_when_a_tap_copies_or_pins(visit):
    page = visit("?v=1&steps=20", width=360, height=640)
    network(page, held="knobs")
    for text, name, notice in (("0.2", "Copy link", "Copied"), ("25%", "Pin", "Pinned")):
        page.locator("#knob-bf16_last_fraction").select_text()
        page.locator("#knob-bf16_last_fraction").press_sequentially(text)
        # As on iOS, where a tap on a button leaves the focus in the field.
        page.evaluate("addEventListener('mousedown', (event) => event.preventDefault(), { once: true })")
        button(page, name).click()
        expect(page.locator("#notice")).to_contain_text(notice)
    assert parse_link(page.evaluate("navigator.clipboard.readText()")).config.bf16_last_fraction == 0.2
    assert pins(page) == [{"steps": 20, "bf16_last_fraction": 0.25}]


def test_a_part_of_the_profile_goes_alone_and_a_published_run_opens_without_any(visit, url):
    shipped = shipped_profile()
    own = shipped.model_copy(
        update={
            "terms": shipped.terms | {"nvfp4.weights_kl": 0.002},
            "source": shipped.source.model_copy(update={"model": "<img src=x onerror=boom()>"}),
            "outcomes": [KnownRun(knobs={"steps": 20}, steps=20, collapsed=False)],
        }
    )
    page = visit(make_link(Config(steps=20), own, url.rstrip("/")))
    network(page, held="why")
    page.get_by_role("heading", name="Save this result").scroll_into_view_if_needed()
    expect(page.locator("#profile")).to_contain_text(own.source.model)
    press(button(page, "Remove your outcomes"))
    expect(page.locator("#notice")).to_contain_text("Before and after: step time")
    kept = link_of(page).profile
    assert (kept.terms, kept.outcomes) == (own.terms, None)

    network(page, held="why|simulate")
    press(page.locator("#nearest a").first)
    expect(page.locator("#notice")).to_contain_text("without your profile")
    assert link_of(page).profile is None
    undo(page)
    expect(page.locator("#knob-steps")).to_have_value("20")
    assert link_of(page).profile == kept
