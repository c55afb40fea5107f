"""The Lab view, with one real run."""

from urllib.parse import quote, urljoin

import psutil
from playwright.sync_api import expect

from halfbyte.simulator import parse_link
from halfbyte.simulator.lab.comparison import shipped_study

SETTINGS = shipped_study()["settings"]


def plotted(page, title, last):
    """The chart's traces by name, once it has the one called `last`."""
    chart = page.get_by_role("img", name=title)
    expect(chart.locator(".legendtext").last).to_contain_text(last)
    return {trace.get("name"): trace for trace in chart.evaluate("(chart) => chart.data")}


def lab_processes():
    return [each for each in psutil.Process().children(recursive=True) if is_lab(each)]


def is_lab(process):
    try:
        return {"halfbyte.app.cli.tethered", "lab"} <= set(process.cmdline())
    except psutil.NoSuchProcess:
        return False


def test_the_study_by_keyboard_on_a_narrow_screen_that_may_not_run(open_page):
    page = open_page("?v=1&steps=50&view.lab.setting=gone&view.lab.measure=entropy", width=360)
    page.route("**/api/lab/run", lambda route: route.continue_(headers={"X-Forwarded-For": "127.0.0.1"}))
    page.get_by_role("tab", name="Lab").press("Enter")
    view = page.get_by_role("tabpanel")
    study = page.request.get(page.url.partition("?")[0] + "api/lab").json()
    expect(view.locator(".lead")).to_contain_text(f"rank correlation of {study['rank_correlation']:.2f}")
    expect(view.get_by_role("option")).to_have_count(len(SETTINGS))
    expect(view.get_by_label("Entropy")).to_be_checked()

    view.get_by_role("combobox", name="Setting").press("End")
    setting = next(each for each in study["settings"] if each["group"] == SETTINGS[-1]["group"])
    row = view.get_by_role("button", name=setting["name"], exact=True)
    row.press("Enter")
    expect(row).to_be_focused()
    view.get_by_label("Entropy").press("ArrowLeft")
    view.get_by_label("Gap").press("ArrowLeft")
    second = plotted(page, "Diagnostics", "simulator")
    assert (second["study"]["y"], second["simulator"]["y"]) == (
        setting["curves"]["kl"],
        setting["simulated"]["kl"],
    )
    reward = plotted(page, "Reward in the lab", "simulator")
    assert reward["study, low"]["y"] == setting["curves"]["reward_low"]
    assert reward["simulator"]["y"] == setting["simulated"]["reward"]
    held_out = [each["simulated"]["final_reward"] for each in study["settings"] if each["held_out"]]
    assert plotted(page, "Final reward", "held out")[f"held out ({len(held_out)})"]["y"] == held_out
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    view.get_by_role("button", name="Use these knobs").press("Enter")
    assert setting["knobs"].items() <= parse_link(page.url).config.model_dump().items()
    expect(view).to_contain_text("Run `halfbyte lab` in a terminal")
    expect(view.get_by_role("button", name="Run your knobs")).to_have_count(0)


def test_runs_are_one_at_a_time_end_with_their_page_and_stream_their_curves(open_page, url):
    page = open_page("?v=1&steps=1001&batch_size=2&view=lab&view.lab.setting=" + quote(SETTINGS[1]["name"]))
    view = page.get_by_role("tabpanel")
    picker, status = view.get_by_role("combobox"), view.get_by_role("status")
    expect(picker).to_have_value(SETTINGS[1]["name"])
    expect(view).to_contain_text("take the lab's own: group_size=8, learning_rate")

    view.get_by_role("button", name="Run your knobs").click()
    view.get_by_role("button", name="Run with steps=1000").press("Enter")
    expect(picker).to_have_value("your knobs")
    page.keyboard.press("Enter")  # On Cancel.
    expect(status).to_have_text("Cancelled.")
    assert not psutil.wait_procs(lab_processes(), timeout=30)[1]

    with page.expect_response("**/api/lab/run"):
        view.get_by_role("button", name="Run this setting").click()
    (child,) = lab_processes()
    another = page.request.post(urljoin(url, "api/lab/run"), headers={"Origin": url.rstrip("/")})
    assert another.status == 429
    page.goto(urljoin(url, "?v=1&steps=3&view=lab"), wait_until="commit")
    child.wait(timeout=30)

    view.get_by_role("button", name="Run your knobs").click()
    expect(status).to_contain_text("held, with a final reward", timeout=300_000)
    live = plotted(page, "Reward in the lab", "this run")["this run"]
    assert live["x"] == [2] and 0 < live["y"][0] < 1
    expect(status).to_contain_text(f"{live['y'][0]:.2f}")
