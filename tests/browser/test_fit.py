"""The "Your run" view."""

import json

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from halfbyte.simulator import Config, parse_link
from halfbyte.simulator.frameworks import observe, read_log_file
from halfbyte.simulator.logfit import fit_run
from tests.browser.steps import enter, saved
from tests.browser.test_access import SERIOUS_FAULTS
from tests.simulator.logs.made_up import SAMPLES, plain_csv

LINK = "?v=1&steps=60&view=fit"
APPLIED = "Every view now uses the fit"


def pick(page, *files):
    """By keyboard. Each file is a name and its text."""
    button = page.get_by_role("button", name="Choose log files")
    with page.expect_file_chooser() as chooser:
        button.focus()  # Also gives Playwright the time to start listening.
        button.press("Enter")
    chooser.value.set_files(
        [{"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in files]
    )


def drop(page, path):
    script = """([name, text]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], name));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    page.evaluate(script, [path.name, path.read_text(encoding="utf-8")])


def test_a_dropped_log_is_fitted_drawn_and_carried_by_the_link(open_page):
    page = open_page("?v=1&steps=60")
    drop(page, log := SAMPLES / "verl_console.log")
    view = page.locator("#view-fit")
    expect(view).to_contain_text(APPLIED)
    expect(view).to_contain_text("2 steps logged again")
    expect(view.get_by_role("row", name="generation_s")).to_contain_text(
        ["from generation_s", "timing_s/gen"]
    )

    config, profile, report = fit_run(observe([read_log_file(log)]), Config(steps=60))
    link = parse_link(page.url)
    assert (link.config, link.profile.fit) == (config, profile.fit)
    assert json.loads(saved(page, "Save the profile"))["fit"] == profile.fit.model_dump()
    curves = view.get_by_role("img", name="Step time").evaluate(
        "(plot) => plot.data.map(({ name, y }) => [name, y])"
    )
    assert [name for name, _ in curves] == ["unfitted", "simulated", "logged"]
    assert curves[2][1] == report["series"]["step_time_s"]

    enter(page, "off_policy", 2)
    expect(view).to_contain_text("times your run's throughput")
    assert parse_link(page.url).profile.fit == profile.fit

    page.reload()
    expect(view).to_contain_text("The profile in use was fitted to a log")
    view.get_by_role("button", name="Remove the fit").click()
    expect(view).not_to_contain_text("was fitted")
    assert parse_link(page.url).profile.fit is None


def test_a_saved_fit_opens_on_its_run(open_page, tmp_path):
    config, profile, _ = fit_run(observe([read_log_file(SAMPLES / "verl_console.log")]), Config(steps=60))
    (file := tmp_path / "mine.json").write_text(profile.model_dump_json(exclude_none=True))
    page = open_page("")
    drop(page, file)
    expect(page.locator("#profile-notes")).to_contain_text("Fitted to a log")
    link = parse_link(page.url)
    assert (link.config, link.profile.run) == (config, profile.run)


def test_a_phone_shows_findings_and_choices_and_names_stay_text(open_page):
    page = open_page(LINK, width=360, color_scheme="dark")
    view, name = page.locator("#view-fit"), "<img src=x onerror=alert(1)>"
    rows = [{"run": "calm", "kl": 0.001}] + [
        {"run": name, "step_time_s": 90, "mean_staleness": 2.5, "kl": 0.001 * 2 ** max(0, (step - 50) / 6)}
        for step in range(80)
    ]
    pick(page, (f"{name}.csv", plain_csv(rows)), ("notes.txt", "nothing"))
    expect(view.get_by_role("alert")).to_contain_text("holds 2 runs")
    view.get_by_role("button", name=name).press("Enter")
    expect(view).to_contain_text("exponential rise")
    expect(view).to_contain_text("notes.txt has no metrics")
    expect(view.get_by_role("row", name="Weight push")).to_contain_text("left alone")
    expect(view.get_by_role("img", name="KL")).to_contain_text("the rise begins")
    expect(view.locator("img")).to_have_count(0)
    assert page.evaluate(
        "[document.documentElement, results].every((box) => box.scrollWidth <= box.clientWidth)"
    )
    page.evaluate(AXE_SCRIPT)
    assert page.evaluate(SERIOUS_FAULTS, "#view-fit") == []

    view.get_by_role("button", name="Fit with off_policy=3").press("Enter")
    expect(page.locator("#knob-off_policy")).to_have_value("3")
    expect(view).not_to_contain_text("more than off_policy")
    expect(view.get_by_role("button", name="Choose log files")).to_be_focused()


def test_a_second_log_replaces_the_first_and_a_bad_or_stopped_one_loses_nothing(open_page):
    page = open_page(LINK)
    view = page.locator("#view-fit")
    pick(page, ("first.csv", "sync_s,mean_response_tokens\n30,1000\n"))
    expect(view).to_contain_text(APPLIED)
    pick(page, ("second.csv", "train_s,mean_response_tokens\n50,2000\n"))
    expect(view).to_contain_text("mean_response_tokens was not set, and is now 2,000")
    link = parse_link(address := page.url)
    assert (link.config.mean_response_tokens, link.profile.fit.push) == (2000, pytest.approx(1))

    pick(page, ("empty.log", ""))
    expect(view.get_by_role("alert")).to_contain_text("empty.log is empty")
    page.route("**/api/logs*", lambda route: None)  # An upload that never ends.
    pick(page, ("slow.log", "train_s\n70\n"))
    expect(view.get_by_role("progressbar")).to_be_visible()
    expect(view).to_contain_text("Reading slow.log")
    view.get_by_role("button", name="Stop").click()
    expect(view.get_by_role("progressbar")).to_be_hidden()
    expect(view.get_by_role("heading", name="second.csv")).to_be_visible()
    assert page.url == address

    view.get_by_role("button", name="Remove the fit").click()
    expect(view).to_contain_text("This fit is not in use")
    assert parse_link(page.url).profile is None
