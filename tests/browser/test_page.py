"""The page, in real Chromium."""

import json
import re
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from halfbyte.app.server.requests import MAX_BODY_BYTES
from halfbyte.simulator import Config, make_link, simulate
from halfbyte.simulator.config.scenarios import SCENARIOS
from halfbyte.simulator.config.schema import describe_schema
from halfbyte.simulator.profile import shipped_profile
from tests.browser.steps import enter, expect_result_of
from tests.server import serving
from tests.simulator.custom_files import GPU

MAIN_KNOBS = "off_policy sync_interval batch_size horizon precision sampler_only backward_switch"
MAIN_KNOBS += " bf16_last_fraction_switch bf16_shared_experts"


def knob(page, name):
    return page.locator(f'[data-knob="{name}"]')


def curves(page):
    """The shapes on the screen, once the page is at rest."""
    page.wait_for_selector('main[aria-busy="false"]')
    shapes = page.locator(".chart .scatterlayer :is(path, text)")
    return sorted(
        filter(
            None, shapes.evaluate_all("(all) => all.map((one) => one.getAttribute('d') ?? one.textContent)")
        )
    )


@pytest.fixture
def gentle_profile(tmp_path):
    data = shipped_profile().model_dump()
    data["terms"] |= {"nvfp4.weights_kl": 0.002, "nvfp4.activations_kl": 0.002}
    data["source"]["model"] = "<img src=x onerror=boom()>"
    path = tmp_path / "gentle.json"
    path.write_text(json.dumps(data))
    return path


def test_it_opens_on_a_result_with_the_main_knobs_and_every_chart_in_view(open_page):
    page = open_page()
    expect_result_of(page)
    for name in MAIN_KNOBS.split():
        expect(knob(page, name)).to_be_in_viewport(ratio=0.99)
    for figure in page.locator("figure").all():
        expect(figure).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#profile-source")).to_contain_text("granite-3.1-1b-a400m-instruct")
    controls = page.locator('[id^="knob-"]').evaluate_all("(all) => all.map(({ id }) => id.slice(5))")
    plain = [knob["name"] for knob in describe_schema()["knobs"] if knob["type"] != "object"]
    assert [name for name in plain if controls.count(name) != 1] == []


def test_a_result_shows_its_ranges_and_opens_the_nearest_published_run(open_page):
    page = open_page()
    result = simulate(Config())
    for name in ("tokens_per_s", "step_time_s", "logprob_gap"):
        ends = (
            page.inner_text(f'[data-range="{name}"]').removeprefix("80% range").replace(",", "").split("to")
        )
        assert list(map(float, ends)) == pytest.approx(result["ranges"][name], rel=0.05)
    run = result["nearest_runs"][0]
    setup, source = page.locator("#nearest li").first.get_by_role("link").all()
    expect(source).to_have_attribute("href", run["source"])
    setup.click()
    expect(page.locator("#verdict")).to_have_text(simulate(Config(**run["config"]))["verdict"])


def test_results_follow_a_slider_while_it_is_dragged(open_page):
    page = open_page()
    before = curves(page)
    box = page.get_by_label("Off-policy slider").bounding_box()
    middle = box["y"] + box["height"] / 2
    page.mouse.move(box["x"] + box["width"] * 0.09, middle)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.5, middle, steps=8)
    expect_result_of(page, off_policy=8)  # The button is still down.
    assert curves(page) != before
    page.mouse.up()


def test_charts_that_were_moved_look_like_fresh_ones(open_page):
    page = open_page()
    for lags in ((8, 6), (0,)):
        for lag in lags:
            enter(page, "off_policy", lag)
            expect_result_of(page, off_policy=lag)
        moved = curves(page)
        page.reload()
        assert curves(page) == moved


def test_stabilizers_bring_a_collapsing_run_back(open_page):
    page = open_page()
    page.get_by_role("radio", name="NVFP4").check()
    page.get_by_role("switch", name="Sampler only").check()
    expect_result_of(page, rollout_format="nvfp4")
    expect(page.locator("#verdict")).to_contain_text("Collapses")
    page.get_by_role("switch", name="Sampler only").uncheck()
    page.get_by_role("switch", name="Dequantized backward").check()
    page.get_by_role("switch", name="BF16 last 15%").check()
    expect_result_of(
        page, rollout_format="nvfp4", train_format="nvfp4", backward="dequantized", bf16_last_fraction=0.15
    )
    expect(page.locator("#verdict")).to_contain_text("Holds")


def test_each_scenario_is_one_click(open_page):
    page = open_page()
    for scenario in SCENARIOS:
        page.get_by_role("button", name=scenario.name, exact=True).click()
        expect_result_of(page, **scenario.config)
        expect(page.locator('#scenarios [aria-pressed="true"]')).to_have_text(scenario.name)


def test_a_scenario_keeps_ones_own_gpu_and_reset_all_drops_it(open_page, url):
    own = Config(gpu=GPU).explicit
    page = open_page(make_link(Config(**own, batch_size=8), origin=url.rstrip("/")))
    page.get_by_role("button", name=SCENARIOS[0].name, exact=True).click()
    expect_result_of(page, **SCENARIOS[0].config, **own)
    expect(page.locator("#knob-gpu :checked")).to_have_text(GPU["name"])
    page.get_by_role("button", name="Reset all").click()
    expect_result_of(page)


def test_a_copied_link_gives_the_same_curves_in_a_fresh_context_profile_included(open_page, gentle_profile):
    page = open_page()
    page.get_by_role("button", name="Naive NVFP4").click()
    expect(page.locator("#verdict")).to_contain_text("Collapses")
    page.set_input_files("#profile-file", gentle_profile)
    expect(page.locator("#verdict")).to_contain_text("Holds")
    page.get_by_role("button", name="Copy link").click()
    expect(page.locator("#copy-hint")).to_contain_text(re.compile("Copied.*any host", re.DOTALL))

    other = open_page(page.evaluate("navigator.clipboard.readText()"), fresh=True)
    assert curves(other) == curves(page)
    expect(other.locator("#profile-source")).to_contain_text("<img src=x onerror=boom()>")
    other.get_by_role("button", name="Use the shipped one").click()
    expect(other.locator("#verdict")).to_contain_text("Collapses")
    assert "profile" not in other.url


def test_a_dropped_profile_is_used_and_a_damaged_one_changes_nothing(open_page, gentle_profile):
    page = open_page()
    drop = """(text) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "mine.json"));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }"""
    page.evaluate(drop, gentle_profile.read_text())
    expect(page.locator("#profile-source")).to_contain_text("custom")
    link = page.url
    page.evaluate(drop, gentle_profile.read_text()[:200])
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"mine\.json.*not valid JSON"))
    assert page.url == link


def test_a_link_from_another_host_can_be_pasted(open_page):
    page = open_page()
    page.get_by_label("Open a link").fill("https://colleague.example:8443/?v=1&off_policy=3&rev=99")
    page.keyboard.press("Enter")
    expect_result_of(page, off_policy=3)
    expect(page.locator("#notice")).to_contain_text("revision 99")


def test_a_conflict_keeps_the_last_result_and_offers_the_fix(open_page, url):
    page = open_page(f"{url}?v=1&off_policy=2")
    reward = (
        "document.getElementById('reward-chart').data[2].y"  # Not its shape: the banner takes some height.
    )
    before = page.evaluate(reward), page.inner_text("#throughput")
    enter(page, "sync_interval", 8)
    expect(knob(page, "sync_interval")).to_contain_text("would stall")
    assert (page.evaluate(reward), page.inner_text("#throughput")) == before
    page.get_by_role("alert").get_by_role("button", name="Set off_policy=7").click()
    expect_result_of(page, off_policy=7, sync_interval=8)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_refused_knob_shows_the_value_that_it_followed_to(open_page, url):
    page = open_page(f"{url}?v=1&staleness_rule=queue")
    page.locator("summary", has_text="Cluster").click()
    page.select_option("#knob-placement", "colocated")
    expect(knob(page, "off_policy")).to_contain_text("no room")
    expect(page.locator("#knob-off_policy")).to_have_value("0")


def test_a_field_takes_arrow_keys_and_typed_numbers_and_a_bad_one_can_be_reset(open_page):
    page = open_page()
    page.locator("summary", has_text="Stabilizers").click()
    page.press("#knob-learning_rate", "ArrowUp")
    expect_result_of(page, learning_rate=1.5e-6)
    enter(page, "horizon", "4k")
    expect_result_of(page, learning_rate=1.5e-6, horizon=4096)
    expect(page.locator("#knob-horizon")).to_have_value("4096")
    enter(page, "horizon", "long")
    expect(knob(page, "horizon").locator(".refused")).to_contain_text("long")
    page.get_by_role("button", name="Reset horizon", exact=True).click()

    enter(page, "batch_size", -5)
    expect(page.get_by_role("alert")).to_contain_text("from 1 to 8192")
    page.get_by_role("button", name="Reset batch_size").click()
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("#knob-batch_size")).to_have_value("32")


def test_a_damaged_link_opens_without_its_damaged_part(open_page, url):
    damaged = make_link(Config(off_policy=3), shipped_profile(), url.rstrip("/"))[:-40]
    page = open_page(damaged)
    expect(page.get_by_role("alert")).to_contain_text("cut short")
    assert page.url == damaged
    page.get_by_role("button", name="Open the link without it").click()
    expect_result_of(page, off_policy=3)


def test_a_link_whose_knobs_conflict_still_shows_them_and_the_fix(open_page, url):
    page = open_page(f"{url}?v=1&model=deepseek-v3&gpus=8")
    expect(page.get_by_role("alert")).to_contain_text("doesn't fit")
    page.get_by_role("alert").get_by_role("button").click()
    expect(page.locator("#verdict")).to_contain_text("synchronous BF16")
    expect(page.locator("#knob-model")).to_have_value("deepseek-v3")


def test_a_knob_that_cannot_matter_says_why_and_offers_where_it_would(open_page):
    page = open_page()
    shared = knob(page, "bf16_shared_experts")
    expect(shared).to_contain_text("Qwen3-30B-A3B has no shared experts")
    shared.get_by_role("button", name="Try DeepSeek-V3").click()
    expect_result_of(page, model="deepseek-v3", rollout_format="nvfp4", train_format="nvfp4")
    expect(shared.locator(".note")).to_be_empty()
    expect(shared.get_by_role("switch")).to_be_focused()


def test_the_page_goes_on_by_itself_after_a_restart_and_loses_nothing(open_page):
    with serving() as (server, url):
        page = open_page(f"{url}?v=1&pin=off_policy%3D0")
        server.kill()
    enter(page, "off_policy", 2)
    expect(page.get_by_role("alert")).to_contain_text("doesn't answer")
    enter(page, "batch_size", 16)
    page.get_by_role("tab", name="Compare").click()
    with serving("--port", str(urlsplit(url).port)):
        expect_result_of(page, off_policy=2, batch_size=16)
        expect(page.get_by_role("row", name="Batch size").locator("td.number")).to_have_text(["32", "16"])
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_busy_server_and_a_file_too_large_are_explained(open_page, tmp_path):
    page = open_page()
    busy = {"status": 429, "json": {"detail": "No room for <b>this</b>."}}
    page.route("**/api/simulate", lambda route: route.fulfill(**busy), times=1)
    enter(page, "off_policy", 2)
    expect(page.get_by_role("alert")).to_contain_text("No room for <b>this</b>.")
    page.get_by_role("button", name="Try again").click()
    expect_result_of(page, off_policy=2)
    (tmp_path / "big.json").write_text(" " * (MAX_BODY_BYTES + 1))
    page.set_input_files("#profile-file", tmp_path / "big.json")
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"big\.json.*MiB"))


def test_reward_can_be_shown_by_wall_time_and_as_a_table(open_page):
    page = open_page()
    page.get_by_role("radio", name="Time").check()
    last_hour = page.evaluate("document.getElementById('reward-chart').data[0].x.at(-1)")
    assert last_hour == pytest.approx(simulate(Config())["series"]["time_s"][-1] / 3600)
    page.get_by_role("button", name="Reward as a table").click()
    expect(page.locator("dialog tbody tr")).to_have_count(400)
