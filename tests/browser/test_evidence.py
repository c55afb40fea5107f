"""Evidence: accuracy, the claims, and the lab, whose runs come from a stand-in."""

import json

from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect
from pytest import approx

from halfbyte.simulator import Config, make_link
from halfbyte.simulator.data import TUNED_TIME
from halfbyte.simulator.lab.comparison import shipped_study
from halfbyte.simulator.profile import shipped_profile
from halfbyte.simulator.profile.factors import Factors
from halfbyte.simulator.validation.report import stored_predictions
from tests.browser.steps import button, link_of, network, numbers, press, rest, show
from tests.browser.test_my_run import SMALL
from tests.browser.test_places import SCROLLS_SIDEWAYS, SERIOUS_FAULTS

CASES = {case["id"]: case for case in stored_predictions()}


def plotted(page, title):
    traces = page.get_by_role("img", name=title).locator(".js-plotly-plot").evaluate("(plot) => plot.data")
    return {trace.get("name"): trace for trace in traces}


def test_a_published_run_shows_three_figures_and_opens_without_the_users_fit(open_page, url):
    profile = shipped_profile().model_copy(update={"fit": Factors(sampling=4)})
    page = open_page(make_link(Config(steps=10), profile, url.rstrip("/")) + "&view=evidence")
    parts = page.get_by_role("group", name="Time, by part")
    expect(parts.locator("tbody tr").first).to_contain_text("users' runs")
    error = TUNED_TIME["held_out"]["runs"]["step_time_s"]["value"]
    assert numbers(parts.locator("tbody .number").nth(2), r"(\d+)%") == approx([100 * error], abs=0.51)

    point = page.get_by_role("img", name="Predicted against measured").locator(".point").first
    point.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text("measured")
    point.click(force=True)
    case = CASES[page.locator(".picked a").first.inner_text()]
    expect(page.locator(".picked a").last).to_have_attribute("href", case["source"])
    figures = page.locator(".picked tbody tr").first.locator(".number").all_inner_texts()
    assert [float(text.rstrip(" s").replace(",", "")) for text in figures] == approx(
        [case[source]["step_time_s"] for source in ("measured", "by_study", "fitted")], rel=0.005
    )

    network(page, held="simulate")
    button(page, "Open in Explore").click()
    for text in (*figures, "without your profile"):
        expect(page.locator("#notice")).to_contain_text(text)
    link = link_of(page)
    assert link.profile is None and link.config.gpus == case["config"]["gpus"]


def test_misses_come_first_and_the_claims_fit_on_a_phone(open_page):
    page = open_page(f"{SMALL}&view=claims&view.scheme=fitted", width=360)
    claims = page.get_by_role("group", name="The sources' claims").locator("tbody tr")
    expect(claims.first).to_contain_text("not reproduced")
    expect(claims.last).to_contain_text("input")
    assert not page.evaluate(SCROLLS_SIDEWAYS)

    show(page, "Accuracy")
    expect(page.get_by_label("Fitted to all")).to_be_checked()
    button(page, "Weight sync").press("Enter")
    page.get_by_text("Weight sync, by study").press("Enter")
    expect(page.get_by_role("cell", name="checkpoint-engine")).to_be_visible()
    page.get_by_text("Every published run").press("Enter")
    row = page.locator(".every-run tbody tr").first
    expect(row).to_contain_text("miss")
    case = CASES[row.locator("a").first.inner_text()]
    network(page, held="simulate")
    row.locator("a").first.press("Enter")
    expect(page.locator("#notice")).to_contain_text(case["id"])


def test_the_lab_shows_its_study_and_a_cancelled_second_run_keeps_the_first(open_page):
    page = open_page(f"{SMALL}&view=claims&view.lab.setting=gone&view.lab.measure=entropy", width=360)
    simulated = {"step": [2], "reward": [0.4], "final_reward": 0.4}
    steps = [{"step": step, "steps": 2, "reward": 0.25 * step} for step in (1, 2)]
    lines = [{"simulated": simulated}, *steps, {"summary": {"final_reward": 0.5}, "warnings": []}]
    replies = [
        {"status": 422, "json": {"detail": "Too long.", "fix": {"steps": 2}}},
        {"body": "\n".join(map(json.dumps, lines))},
    ]

    def stand_in(route):
        if route.request.method == "GET":
            route.fallback()
        elif replies:  # The third never ends.
            route.fulfill(**replies.pop(0))

    page.route("**/api/lab/run", stand_in)
    show(page, "Lab")
    picker, settings = page.get_by_role("combobox", name="Setting"), shipped_study()["settings"]
    expect(picker.get_by_role("option")).to_have_count(len(settings))
    expect(page.get_by_label("Entropy")).to_be_checked()
    picker.select_option(settings[-1]["name"])
    assert plotted(page, "Diagnostics")["study"]["y"] == settings[-1]["curves"]["entropy"]

    press(button(page, "Run your knobs"))
    button(page, "Run with steps=2").press("Enter")
    outcome = page.locator('[data-answer="lab-run"][data-state="current"]')
    expect(outcome).to_contain_text("held, with a final reward of 0.50")
    press(button(page, "Run your knobs"))
    button(page, "Cancel").press("Enter")
    expect(outcome).to_contain_text("held, with a final reward of 0.50")
    assert plotted(page, "Reward in the lab")["this run"]["y"] == [0.375]

    rest(page)
    page.evaluate(AXE_SCRIPT)
    assert page.evaluate(SERIOUS_FAULTS, "#evidence") == [] and not page.evaluate(SCROLLS_SIDEWAYS)
    press(button(page, "Use these knobs"))
    assert link_of(page).config.steps == 2
