from urllib.parse import urljoin

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.chromium import launch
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


@pytest.fixture
def open_page(browser, url):
    """Opens a link or a query in a fresh context. A script error or a request to another host fails the test."""
    contexts, faults = [], []

    def open_(link=url, width=1440, height=900, **options):
        link = urljoin(url, link)
        viewport = {"width": width, "height": height}
        contexts.append(
            browser.new_context(
                viewport=viewport, permissions=["clipboard-read", "clipboard-write"], **options
            )
        )
        allowed = (urljoin(link, "/"), "blob:", "data:")
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith(allowed) or faults.append(request.url))
        page.goto(link)
        page.wait_for_selector('main[aria-busy="false"]', state="attached")
        page.wait_for_selector('.view[aria-busy="true"]', state="detached")
        return page

    yield open_
    for context in contexts:
        context.close()
    assert faults == []
