"""The Export view."""

import json

import pytest
from playwright.sync_api import expect

from halfbyte.simulator import Config
from halfbyte.simulator.frameworks import export
from tests.browser.steps import enter, saved

PATH = "/my <b>models</b>/$(it's)"


@pytest.mark.parametrize("width", [1440, 360])
def test_it_follows_the_knobs_and_by_keyboard_copies_and_saves_the_command(open_page, width):
    page = open_page("?v=1&view=export&importance_correction=none", width=width)
    command = page.locator("#export-command")
    expect(command).to_contain_text("verl.trainer.main_ppo")
    page.get_by_label("Framework").press("ArrowDown")
    page.keyboard.press("Tab")
    page.keyboard.insert_text(PATH)
    enter(page, "off_policy", 3)

    exported = export(Config(importance_correction="none", off_policy=3), "nemo-rl", PATH)
    expect(command).to_have_text(exported["command"])
    expect(page.locator("#view-export .warning")).to_have_text(exported["warnings"])
    expect(page.locator("#view-export td code")).to_have_text(exported["unsupported"])
    page.get_by_role("button", name="Copy command").press("Enter")
    expect(page.locator("#view-export").get_by_text("Copied.")).to_be_visible()
    assert page.evaluate("() => navigator.clipboard.readText()") == exported["command"]
    assert exported["command"] in saved(page, "Export as Script").decode()
    assert json.loads(saved(page, "Export as JSON")) == exported
    assert "view.export.to=nemo-rl" in page.url and "models" not in page.url
    assert page.evaluate("() => document.documentElement.scrollWidth") <= width


def test_a_refused_setting_leaves_no_old_command_to_copy(open_page):
    page = open_page("?v=1&view=export&view.export.to=miles&off_policy=1")
    expect(page.locator("#export-command")).to_contain_text("train_async.py")
    enter(page, "sync_interval", 8)
    expect(page.get_by_role("button", name="Copy command")).to_be_disabled()
    expect(page.locator("#export-command")).to_have_count(0)
