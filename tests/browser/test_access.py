"""Every view, for keyboards, screen readers and phones."""

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

# With a warning, a pin and the tour, so that those are checked too.
LINK = "?v=1&gpu=h100&rollout_format=nvfp4&steps=60&pin=steps%3D60&tour=4"
# A chart is one labelled image to a screen reader, so its thousands of shapes are left out.
SERIOUS_FAULTS = """async (selector) => {
    const { violations } = await axe.run({ include: selector, exclude: ".chart > *" }, { resultTypes: ["violations"] });
    return violations
        .filter(({ impact }) => ["serious", "critical"].includes(impact))
        .flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 160)}`));
}"""
SCROLLS_SIDEWAYS = (
    "[document.documentElement, results, knobs].some((box) => box.scrollWidth > box.clientWidth)"
)
SETTLE_MS = 300


def faults_in_every_view(page, requests):
    faults = page.evaluate(SERIOUS_FAULTS, "html")
    tabs = page.get_by_role("tab").all()
    assert len(tabs) >= 10
    for tab in tabs[1:]:
        tab.click()
        page.wait_for_selector('[aria-busy="true"]', state="detached")
        page.wait_for_timeout(SETTLE_MS)
        while requests:
            page.wait_for_timeout(SETTLE_MS)
        panel = f"#{tab.get_attribute('aria-controls')}"
        faults += page.evaluate(SERIOUS_FAULTS, panel)
        if page.evaluate(SCROLLS_SIDEWAYS):
            faults.append(f"{panel} is wider than the screen")
    tabs[0].click()
    return faults


def test_no_view_has_a_serious_fault_or_scrolls_sideways_in_light_or_on_a_dark_phone(open_page):
    page = open_page(LINK, height=700)
    page.evaluate(AXE_SCRIPT)
    page.locator("#knobs details").evaluate_all("(groups) => groups.forEach((group) => (group.open = true))")
    requests = set()
    page.on("request", lambda request: requests.add(request))
    for ending in ("requestfinished", "requestfailed"):
        page.on(ending, lambda request: requests.discard(request))
    assert faults_in_every_view(page, requests) == []

    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    assert faults_in_every_view(page, requests) == []
    assert not page.evaluate(SCROLLS_SIDEWAYS)
    page.locator("#drift-chart").scroll_into_view_if_needed()
    expect(page.locator("#risk")).to_be_in_viewport()


def test_the_keyboard_reaches_the_views_past_the_knobs(open_page):
    page = open_page("?v=1&steps=60")
    for key in ("Tab", "Enter", "End", "ArrowRight", *["ArrowRight"] * 4, "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("tab", selected=True)).to_have_text("Compare")
    expect(page.get_by_role("button", name="Pin the present setting")).to_be_visible()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Reward by step as a table").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Pin A")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Reward by step as a table")).to_be_focused()
