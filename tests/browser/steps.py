"""What a user does on the page, and what they should then see.

Each step waits for a state, never for a time. A reply can move a button between the two halves of a click, so while
one is on its way, `rest` first or use `press`.
"""

import csv
import io
import re

from playwright.sync_api import expect

from halfbyte.simulator import Config, parse_link, simulate

# A frame learns that it is in view only after a layout, so the page must be quiet for two frames.
AT_REST = """async (busy) => {
    const deadline = performance.now() + 120_000;
    for (let quiet = 0; quiet < 2; quiet = document.querySelector(busy) ? 0 : quiet + 1) {
        if (performance.now() > deadline) throw new Error(`Still busy: ${document.querySelector(busy).outerHTML}`);
        await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve, quiet ? 0 : 20)));
    }
}"""
DROP = """(files) => {
    const dataTransfer = new DataTransfer();
    for (const [name, text] of Object.entries(files)) dataTransfer.items.add(new File([text], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


def rest(page):
    """Until nothing on the page is being loaded or asked for."""
    page.evaluate(AT_REST, '[aria-busy="true"]:not(.chart, [data-answer="frontier"])')


def network(page, **settings):
    """See network.js. Without settings, it lets every request and reply through again."""
    page.evaluate(
        "(all) => Object.keys(all).length ? void Object.assign(network, all) : network.release()", settings
    )


def address(page):
    """Playwright's `page.url` may lag behind it."""
    return page.evaluate("location.href")


def link_of(page):
    return parse_link(address(page))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(control):
    """By keyboard, once a mouse could click it."""
    control.click(trial=True)
    control.press("Enter")


def reload(page):
    page.reload()
    rest(page)


def undo(page):
    """The browser takes a moment to go back, and would drop that for a click that came sooner."""
    before = address(page)
    button(page, "Undo").click()
    page.wait_for_function("(before) => location.href !== before", arg=before)


def go_to(page, place):
    page.get_by_role("navigation", name="Places").get_by_role("link", name=place).click()
    rest(page)


def show(page, view):
    page.locator(".views").get_by_role("link", name=view).press("Enter")
    rest(page)


def drop(page, files):
    """Texts, by their files' names."""
    page.evaluate(DROP, files)


def answer(page, name):
    """Its `data-state` is empty, outdated or current."""
    return page.locator(f'[data-answer="{name}"]')


def enter(page, name, value):
    """In a field or a menu, which the search box finds if it is not in view."""
    knob, search = page.locator(f"#knob-{name}"), page.locator("#knob-search")
    if is_searched := knob.is_hidden():
        search.fill(name)
    if knob.evaluate("(input) => input.tagName") == "SELECT":
        knob.select_option(value)
    else:
        knob.fill(str(value))
        knob.press("Enter")
    if is_searched:
        search.fill("")


def numbers(locator, pattern):
    """What the pattern's groups catch, once the text is there."""
    expect(locator).to_contain_text(re.compile(pattern))
    groups = re.search(pattern, locator.text_content()).groups()
    return [float(group.replace(",", "").replace("\N{MINUS SIGN}", "-")) for group in groups]


def expect_result_of(page, **knobs):
    """The address bar holds just these knobs, and the page shows what Python gets for them."""
    result = simulate(Config(**knobs))
    page.evaluate(AT_REST, 'main[aria-busy="true"]')  # An earlier setting may have the same verdict.
    expect(page.locator('#headline [data-state="current"] #verdict')).to_have_text(result["verdict"])
    assert link_of(page).config.explicit == knobs
    return result


def saved(page, name):
    """The bytes that a button downloads."""
    page.wait_for_timeout(110)  # Chromium silently drops a page's downloads past ten a second.
    with page.expect_download() as download:
        press(button(page, name))
    return download.value.path().read_bytes()


def saved_rows(page, name):
    return list(csv.reader(io.StringIO(saved(page, name).decode())))
