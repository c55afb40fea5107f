from playwright.sync_api import expect

from halfbyte.simulator import Config, parse_link
from halfbyte.simulator.catalogue.cases import shipped_cases

CASES = {case.id: case for case in shipped_cases()}


def test_a_point_opens_its_run_and_links_to_its_source(open_page):
    page = open_page("?v=1&view=evidence")
    point = page.locator('[aria-label="Collapse step, as a chart"] .point').first
    point.scroll_into_view_if_needed()
    point.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text("measured")
    point.click(force=True)
    name, source = page.locator(".card:visible a").first, page.locator(".card:visible a").last
    case = CASES[name.inner_text()]
    expect(source).to_have_attribute("href", case.source)
    assert parse_link(page.url).config.model_dump() == Config(**case.config).model_dump()


def test_the_misses_come_first_and_open_by_keyboard_on_a_narrow_screen(open_page):
    page = open_page("?v=1&view=evidence&view.scheme=fitted", width=360)
    expect(page.get_by_label("Fitted to all")).to_be_checked()
    rows = page.get_by_role("group", name="Every comparison").locator("tbody tr")
    expect(rows.first).to_contain_text("miss")
    expect(rows.last).to_contain_text("hit")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    link = rows.first.locator("a").first
    case = CASES[link.inner_text()]
    link.press("Enter")
    expect(page.locator("#timeline")).to_be_visible()
    assert parse_link(page.url).config.model_dump() == Config(**case.config).model_dump()
