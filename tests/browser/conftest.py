from pathlib import Path
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.chromium import launch
from tests.browser.steps import network, rest
from tests.server import serving

PATIENCE_MS = 120_000  # A busy machine takes far longer over a view's runs than a user's does.
expect.set_options(timeout=PATIENCE_MS)

NETWORK = Path(__file__).with_name("network.js")
# As when the user goes back to an entry that the page didn't make.
OPEN_IN_PLACE = """(link) => {
    document.activeElement.blur();
    for (const box of [main, settings, document.querySelector("#knob-list")]) box.scrollTo(0, 0);
    history.pushState(null, "", link);
    dispatchEvent(new PopStateEvent("popstate"));
}"""


def new_page(browser, **options):
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options)
    context.set_default_timeout(PATIENCE_MS)
    page = context.new_page()
    page.add_init_script(path=NETWORK)
    return page


@pytest.fixture(scope="session")
def url():
    with serving() as (_, address):
        yield address


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture(scope="session")
def idle_tabs():
    """A tab that has compiled Plotly loads the page in a third of the time."""
    return []


@pytest.fixture
def open_page(browser, url, idle_tabs):
    """Opens a link or a query. A script error, a breach of the page's policy or a request elsewhere fails the test.

    `fresh`, or any option of Playwright's for a context, gives a context that no other test has used.
    """
    opened, faults = [], []

    def open_(link=url, width=1440, height=900, color_scheme="light", fresh=False, **options):
        link = urljoin(url, link)
        allowed = (urljoin(link, "/"), "blob:", "data:")
        is_reusable = not (fresh or options)
        page = idle_tabs.pop() if is_reusable and idle_tabs else new_page(browser, **options)
        listeners = {
            "pageerror": lambda error: faults.append(str(error)),
            "console": lambda message: (
                "Content Security Policy" in message.text and faults.append(message.text)
            ),
            "request": lambda request: request.url.startswith(allowed) or faults.append(request.url),
        }
        for event, listener in listeners.items():
            page.on(event, listener)
        opened.append((page, listeners, is_reusable))
        page.set_viewport_size({"width": width, "height": height})
        page.emulate_media(color_scheme=color_scheme)
        page.goto(link)
        rest(page)
        return page

    yield open_
    for page, listeners, is_reusable in opened:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
        if is_reusable and not page.is_closed():
            page.unroute_all(behavior="ignoreErrors")
            page.goto(urljoin(page.url, "/api/health"))  # Where no late reply can store an answer again.
            page.evaluate("sessionStorage.clear()")
            page.mouse.move(0, 0)
            idle_tabs.append(page)
        else:
            page.context.close()
    assert faults == []


@pytest.fixture(scope="session")
def loaded_page(browser, url):
    page = new_page(browser)
    page.goto(f"{url}?v=1&steps=10")
    rest(page)
    return page


@pytest.fixture
def visit(loaded_page):
    """Opens a link in a page that stays loaded, which is far cheaper. What a link doesn't hold is left from before."""
    faults = []

    def visit_(link="?v=1", width=1440, height=700):
        loaded_page.set_viewport_size({"width": width, "height": height})
        loaded_page.evaluate(OPEN_IN_PLACE, link)
        rest(loaded_page)
        return loaded_page

    def note(error):
        faults.append(str(error))

    loaded_page.on("pageerror", note)
    yield visit_
    network(loaded_page)
    loaded_page.mouse.move(0, 0)
    loaded_page.remove_listener("pageerror", note)
    assert faults == []
