"""Explore and the knobs."""

import json
import re
from xml.etree import ElementTree

from playwright.sync_api import expect
from pytest import approx

from halfbyte.simulator import Config, make_link, simulate
from halfbyte.simulator.config.scenarios import SCENARIOS, TOUR
from halfbyte.simulator.config.schema import describe_schema
from tests.browser.steps import (
    address,
    answer,
    button,
    enter,
    expect_result_of,
    network,
    press,
    reload,
    rest,
    saved,
    saved_rows,
    undo,
)
from tests.simulator.custom_files import GPU

# The corners of each trace's line, from Plotly's drawing and from the sketch that stands in for it.
DRAWN_LINE = (
    "(id) => document.querySelector(`#${id} .trace:nth-child(3) .js-line`).getBoundingClientRect().toJSON()"
)
SKETCHED_LINE = (
    "(id) => document.querySelectorAll(`#${id} + .sketch polyline`)[2].getBoundingClientRect().toJSON()"
)


def knob(page, name):
    return page.locator(f'[data-knob="{name}"]')


def points(page, name):
    page.wait_for_selector('.chart[aria-busy="true"]', state="detached")
    return page.evaluate(
        "(name) => window['tradeoff-chart'].data.find((trace) => trace.name === name).y", name
    )


def test_a_newcomer_sees_a_collapse_and_recovers_with_three_controls_without_scrolling(open_page):
    page = open_page()
    page.get_by_role("button", name="Uncorrected NVFP4").click()
    expect(page.locator("#figure-risk")).to_have_text("High")
    cures = {"train_format": "nvfp4", "quantized_layers": "experts", "importance_correction": "truncated"}
    for name, value in cures.items():
        expect(knob(page, name)).to_be_in_viewport(ratio=1)
        page.select_option(f"#knob-{name}", value)
    expect(page.locator("#figure-risk")).to_have_text("Low")
    result = expect_result_of(page, off_policy=2, rollout_format="nvfp4", train_format="nvfp4")
    expect(page.locator("#figure-speed")).to_have_text(
        f"{result['summary']['speedup_over_colocated']:.2f}\u00d7"
    )
    for figure in page.locator(".charts figure, .timeline").all():
        expect(figure).to_be_in_viewport(ratio=0.99)
    assert page.evaluate("main.scrollTop") == 0


def test_a_dragged_slider_moves_the_point_leaves_a_trail_and_is_one_step_of_undo(visit):
    page = visit("?v=1&steps=40")
    box = page.get_by_label("Off-policy slider").bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] * 0.09, middle)
    page.mouse.down()
    speeds = [simulate(Config(steps=40))["summary"]["tokens_per_s"]]
    for share, lag in ((0.23, 3), (0.5, 8)):
        page.mouse.move(box["x"] + box["width"] * share, middle)
        expect(page).to_have_url(re.compile(f"off_policy={lag}&"))  # The button is still down.
        summary = expect_result_of(page, steps=40, off_policy=lag)["summary"]
        speeds.append(summary["tokens_per_s"])
    page.mouse.up()
    assert points(page, "trail")[-3:] == approx(speeds)
    assert points(page, "baseline") == approx([speeds[-1] / summary["speedup_over_colocated"]])
    undo(page)
    expect_result_of(page, steps=40)


def test_a_moving_slider_writes_the_address_only_when_it_is_let_go(visit):
    page = visit("?v=1&steps=40")
    before = address(page)
    during, after = page.get_by_label(
        "Off-policy slider"
    ).evaluate("""(slider) => ["input", "change"].map((type) => {
        slider.value = 3;
        slider.dispatchEvent(new Event(type, { bubbles: true }));
        return location.href;
    })""")
    assert during == before and "off_policy=3&" in after


def test_a_sketch_lies_where_plotly_then_draws(visit):
    page = visit("?v=1&steps=100")
    page.wait_for_selector(".sketch", state="detached")
    page.evaluate(f"""() => new MutationObserver(() => {{
        window.sketched ??= ["reward-chart", "mismatch-chart"].map({SKETCHED_LINE});
    }}).observe(window["mismatch-chart"].parentNode, {{ childList: true }})""")
    enter(page, "eval_s", 4)  # It can't move an axis, which would call for Plotly at once.
    expect_result_of(page, steps=100, eval_s=4)
    page.wait_for_selector(".sketch", state="detached")
    for name, sketched in zip(("reward-chart", "mismatch-chart"), page.evaluate("sketched"), strict=True):
        assert sketched == approx(page.evaluate(DRAWN_LINE, name), abs=1)


def test_the_frontier_is_found_once_for_a_workload_and_a_click_loads_the_point_under_it(open_page):
    page = open_page("?v=1&steps=40", height=700)
    found = [
        {"knobs": {"off_policy": lag}, "figures": {"collapse_risk": risk, "tokens_per_s": speed}}
        for lag, risk, speed in ((2, 0.3, 15_000), (3, 0.35, 15_500))
    ]
    network(page, frontier=[{"answer": {"points": found}}])
    enter(page, "steps", 30)
    dots = page.locator("#tradeoff-chart .trace").filter(has_text="frontier").locator(".point")
    expect(dots).to_have_count(2)
    searches = page.evaluate("network.asked").count("frontier")
    for index, lag in enumerate((2, 3)):
        page.wait_for_selector(".sketch", state="detached")
        box = dots.nth(index).bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect_result_of(page, steps=30, off_policy=lag)
    assert page.evaluate("network.asked").count("frontier") == searches

    reload(page)
    expect(answer(page, "frontier")).to_have_attribute("data-state", "current")
    assert points(page, "frontier") == [15_000, 15_500]
    network(page, held="search")
    enter(page, "batch_size", 16)
    expect_result_of(page, steps=30, off_policy=3, batch_size=16)
    assert points(page, "frontier") == []

    network(page, failing="search", status=500)
    enter(page, "batch_size", 8)
    again = answer(page, "frontier").get_by_role("button", name="Try again")
    expect(again).to_be_visible()
    network(page)
    again.click()
    expect(answer(page, "frontier")).to_have_attribute("data-state", "current")


def test_every_knob_is_a_search_away_and_a_changed_one_stays_in_view(visit):
    page = visit("?v=1&steps=40&trainer_tp=2")
    expect(knob(page, "trainer_tp")).to_be_visible()
    expect(knob(page, "learning_rate")).to_be_hidden()
    page.get_by_role("button", name="All knobs").click()
    plain = [each for each in describe_schema()["knobs"] if each["type"] != "object"]
    expect(page.locator(".knob:visible")).to_have_count(len(plain))
    page.get_by_role("button", name="All knobs").click()

    page.get_by_label("Search the knobs").fill("learning rate")
    page.press("#knob-learning_rate", "ArrowUp")
    page.get_by_label("Search the knobs").clear()
    enter(page, "horizon", "4k")
    expect(page.locator("#knob-horizon")).to_have_value("4096")
    enter(page, "bf16_layers", "3,5")
    page.get_by_role("button", name="Reset Tensor parallel").click()
    result = expect_result_of(page, steps=40, learning_rate=1.5e-6, horizon=4096, bf16_layers="3,5")
    expect(knob(page, "learning_rate")).to_be_visible()
    expect(page.locator("#knob-trainer_tp")).to_have_value(str(result["config"]["trainer_tp"]))


def test_a_refusal_and_a_run_that_wont_start_each_offer_a_fix_that_works(visit):
    page = visit("?v=1&steps=40&off_policy=2")
    enter(page, "sync_interval", 8)
    expect(knob(page, "sync_interval")).to_contain_text("would stall")
    expect(page.locator("#headline .answer")).to_contain_text("Outdated")
    page.get_by_role("alert").get_by_role("button", name="Set off_policy=7").click()
    expect_result_of(page, steps=40, off_policy=7, sync_interval=8)

    page.fill("#link-box", "?v=1&steps=20&model=deepseek-v3&gpu=h100&gpus=8")
    page.keyboard.press("Enter")
    page.get_by_role("alert").get_by_role("button", name="Set").click()
    expect(page.locator('#headline [data-state="current"]')).to_contain_text("risk of collapse")

    page.fill("#link-box", "?v=1&steps=20&model=qwen3-235b-a22b&gpu=h100&gpus=24&sampler_gpus=16")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_contain_text("won't start")
    page.get_by_role("button", name="Make it fit").click()
    expect(page.locator("#verdict")).to_contain_text("risk of collapse")


def test_a_scenario_keeps_ones_own_gpu_and_reset_all_drops_it(visit, url):
    own = Config(gpu=GPU).explicit
    page = visit(make_link(Config(**own, steps=20), origin=url.rstrip("/")))
    page.get_by_role("button", name=SCENARIOS[0].name, exact=True).click()
    expect_result_of(page, **SCENARIOS[0].config, **own)
    expect(page.locator("#knob-gpu :checked")).to_have_text(GPU["name"])
    page.get_by_role("button", name="Reset all").click()
    expect_result_of(page)


def test_why_explains_the_run_and_a_change_gives_what_it_promised(open_page):
    page = open_page("?v=1&steps=20&batch_size=8&view=why", height=1600)
    expect(page.locator("#bottleneck")).to_contain_text("bottleneck")
    answer(page, "changes").scroll_into_view_if_needed()  # It is asked for only in view.
    rest(page)
    apply = answer(page, "changes").get_by_role("button", name="Apply").first
    promised = apply.locator("xpath=../../td[2]").inner_text().split()[0]
    network(page, held="why")
    press(apply)
    expect(page.locator("#headline .speed")).to_contain_text(f"{promised} tokens/s")
    expect(answer(page, "changes")).to_be_focused()
    expect(answer(page, "changes")).to_contain_text("Outdated")


def test_results_and_charts_save_with_their_titles_and_the_link_keeps_the_reward_axis(visit):
    page = visit("?v=1&steps=40")
    result = simulate(Config(steps=40))
    page.get_by_role("radio", name="Time").check()
    link = address(page)
    visit("?v=1&steps=40")
    expect(page.get_by_role("radio", name="Step")).to_be_checked()
    visit(link)
    expect(page.get_by_role("radio", name="Time")).to_be_checked()
    texts = list(ElementTree.fromstring(saved(page, "Reward as SVG")).itertext())
    assert {"Reward", "median", "middle 80% of runs", "wall time, min"} <= set(texts)
    assert not [text for text in texts if "percentile" in text]
    assert saved(page, "Throughput against risk as PNG").startswith(b"\x89PNG")
    press(button(page, "Mismatch as a table"))
    expect(page.locator("dialog tbody tr")).to_have_count(40)
    page.keyboard.press("Escape")

    network(page, held="why")
    assert json.loads(saved(page, "JSON"))["summary"] == result["summary"]
    assert len(saved_rows(page, "CSV by step")) == 41


def test_on_a_phone_the_slider_stays_under_the_finger_with_the_verdict_and_a_chart_in_view(visit):
    page = visit("?v=1&steps=40", width=360, height=640)
    slider = page.get_by_label("Weight sync slider")
    box = slider.bounding_box()
    page.mouse.move(box["x"] + 8, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] - 2, box["y"] + box["height"] / 2)
    expect(page).to_have_url(re.compile("sync_interval=32&"))
    assert expect_result_of(page, steps=40, sync_interval=32)["warnings"]
    assert slider.bounding_box() == box
    for part in ("#verdict", "#tradeoff-chart"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    page.mouse.up()


def test_the_tour_goes_by_keyboard_and_shows_what_it_talks_about_on_a_phone(visit):
    page = visit(width=360, height=640)
    network(page, held="why")
    page.get_by_role("link", name="Tour").focus()
    for step in TOUR:
        page.keyboard.press("Enter")
        expect_result_of(page, **next(each.config for each in SCENARIOS if each.name == step.scenario))
        expect(page.locator("#tour")).to_contain_text(step.story)
        figure = page.locator("#timeline" if step.shows == "timeline" else f"#{step.shows}-chart")
        expect(figure).to_be_in_viewport(ratio=0.99)
        headline = page.locator("#headline").bounding_box()
        assert figure.bounding_box()["y"] >= headline["y"] + headline["height"]


def test_an_outdated_result_cannot_be_used_even_before_it_is_dimmed(visit):
    page = visit("?v=1&steps=20")
    network(page, held="simulate")
    page.get_by_role("button", name="Don't assume that").evaluate("""(button) => {
        document.querySelector("#scenarios button").click();
        button.click();
    }""")
    expect(page.locator("#headline")).to_contain_text("Outdated")
    network(page)
    expect_result_of(page, **SCENARIOS[0].config)
