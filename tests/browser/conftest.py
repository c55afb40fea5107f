import pytest
from playwright.sync_api import sync_playwright

from tests.browser.chromium import launch
from tests.server import serving


@pytest.fixture(scope="package")
def url():
    with serving() as (_, address):
        yield address


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture
def open_page(browser, url):
    """Opens a link in a fresh context, and fails the test on a script error or a request to another host."""
    contexts, faults = [], []

    def open_(link=url, width=1440, height=900, **options):
        viewport = {"width": width, "height": height}
        contexts.append(
            browser.new_context(
                viewport=viewport, permissions=["clipboard-read", "clipboard-write"], **options
            )
        )
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
        page.goto(link)
        page.wait_for_selector('main[aria-busy="false"]', state="attached")
        return page

    yield open_
    for context in contexts:
        context.close()
    assert faults == []
