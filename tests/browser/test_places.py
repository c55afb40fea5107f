"""What holds in every place, whatever it shows."""

import random

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from tests.browser.steps import (
    address,
    button,
    enter,
    expect_result_of,
    go_to,
    link_of,
    network,
    rest,
    undo,
)

SMALL = "?v=1&model=qwen3-8b&gpu=h100&steps=20&batch_size=4&horizon=1024&pin=steps%3D10"
PLACES = ("Explore", "Decide", "My run", "Evidence")
ROUNDS = {"explore": 4, "map": 1, "compare": 2, "export": 2, "my-run": 1, "evidence": 1}  # By view.
EDITS = {
    "off_policy": [0, 2, 3, 300],
    "batch_size": [4, 6],
    "gpus": [1, 8, 32],
    "model": ["qwen3-8b", "qwen3-4b"],
    "rollout_format": ["bf16", "fp8", "nvfp4"],
}
TROUBLES = [
    {"held": "."},
    {"failing": ".", "status": 500},
    {"held": "simulate"},
    {"failing": ".", "status": 0},
]
# Every figure in view that nothing marks as outdated, whether or not it is in an answer's frame.
UNMARKED = """() => {
    const walker = document.createTreeWalker(main, NodeFilter.SHOW_TEXT);
    const texts = [];
    while (walker.nextNode()) {
        const { data, parentElement: parent } = walker.currentNode;
        const isMarked = parent.closest('[data-state=outdated], .answer-status, .chart');
        if (/\\d/.test(data) && parent.checkVisibility() && !isMarked) texts.push(data);
    }
    return texts;
}"""
# A chart is one labelled image to a screen reader, so its thousands of shapes are left out.
SERIOUS_FAULTS = """async (selector) => {
    const { violations } = await axe.run({ include: selector, exclude: ".chart > *" }, { resultTypes: ["violations"] });
    return violations
        .filter(({ impact }) => ["serious", "critical"].includes(impact))
        .flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html.slice(0, 160)}`));
}"""
SCROLLS_SIDEWAYS = "[document.documentElement, main, knobs].some((box) => box.scrollWidth > box.clientWidth)"


def recover(page):
    """A lost server is asked again unprompted, and a failed one at the press of a button."""
    network(page)
    rest(page)
    while button(page, "Try again").evaluate_all("(all) => all.map((each) => each.click()).length"):
        rest(page)
    expect(page.get_by_text("Trying again").filter(visible=True)).to_have_count(0)
    expect(page.get_by_text("goes on by itself")).to_have_count(0)
    rest(page)


def test_random_edits_slow_replies_and_failures_never_leave_an_old_answer_unmarked(visit):
    chance, outdated = random.Random(0), 0
    for view, rounds in ROUNDS.items():
        page = visit(f"{SMALL}&view={view}", height=900)
        for trouble in chance.sample(TROUBLES, rounds):
            network(page, **trouble)
            for name in chance.sample(sorted(EDITS), chance.randint(1, 3)):
                enter(page, name, chance.choice(EDITS[name]))
            if chance.random() < 0.3:
                undo(page)
            meanwhile = page.evaluate(UNMARKED)
            outdated += page.locator('[data-state="outdated"]:visible').count()
            recover(page)
            assert set(meanwhile) <= set(page.evaluate(UNMARKED)), (trouble, address(page))

            while (fix := page.locator("#problem button")).count():
                fix.click()
                rest(page)
            expect_result_of(page, **link_of(page).config.explicit)
    assert outdated > len(ROUNDS)


def test_no_place_has_a_serious_fault_or_scrolls_sideways_in_light_or_on_a_dark_phone(open_page):
    page = open_page(f"{SMALL}&rollout_format=nvfp4&tour=4", height=2400)
    page.evaluate(AXE_SCRIPT)
    page.get_by_role("button", name="All knobs").click()
    faults = []
    for width, scheme in ((1440, "light"), (360, "dark")):
        page.set_viewport_size({"width": width, "height": 2400})
        page.emulate_media(color_scheme=scheme)
        for place in PLACES:
            go_to(page, place)
            faults += page.evaluate(SERIOUS_FAULTS, "html" if place == "Explore" else ".place:not([hidden])")
            if page.evaluate(SCROLLS_SIDEWAYS):
                faults.append(f"{place} is wider than {width} px")
    assert faults == []


def test_the_keyboard_reaches_the_places_and_skips_the_knobs(open_page):
    page = open_page("?v=1&steps=20", height=700)
    for key in ("Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    expect(page.locator("#scenarios button").first).to_be_focused()
    page.locator("#skip").focus()
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#places [aria-current]")).to_have_text("My run")
