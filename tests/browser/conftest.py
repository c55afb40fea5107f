from pathlib import Path
from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.chromium import launch
from tests.browser.steps import rest
from tests.server import serving

expect.set_options(timeout=30_000)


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
        if is_reusable and idle_tabs:
            page = idle_tabs.pop()
        else:
            page = browser.new_context(
                permissions=["clipboard-read", "clipboard-write"], **options
            ).new_page()
            page.add_init_script(path=Path(__file__).with_name("network.js"))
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
            page.evaluate("sessionStorage.clear()")
            page.goto("about:blank")
            idle_tabs.append(page)
        else:
            page.context.close()
    assert faults == []
