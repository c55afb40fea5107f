"""What a user does on the page, and what they should then see."""

import csv
import io

from playwright.sync_api import expect

from halfbyte.simulator import Config, parse_link, simulate


def enter(page, name, value):
    page.fill(f"#knob-{name}", str(value))
    page.press(f"#knob-{name}", "Enter")


def percent(share):
    return f"{round(100 * share):,}%".replace("-", "\N{MINUS SIGN}")


def expect_result_of(page, **knobs):
    """The address bar holds just these knobs, and the page shows what Python gets for them."""
    result = simulate(Config(**knobs))
    expect(page.locator("#verdict")).to_have_text(result["verdict"])
    expect(page.locator("#margin")).to_have_text(percent(result["summary"]["stability_margin"]))
    assert parse_link(page.url).config.explicit == knobs
    return result


def saved(page, button):
    """The bytes that a button downloads."""
    page.wait_for_timeout(110)  # Chromium silently drops a page's downloads past ten a second.
    with page.expect_download() as download:
        page.get_by_role("button", name=button, exact=True).click()
    return download.value.path().read_bytes()


def saved_rows(page, button):
    return list(csv.reader(io.StringIO(saved(page, button).decode())))
