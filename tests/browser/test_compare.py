"""Pins, undo and the tour: the parts of the page that live in links and in the browser's history."""

from playwright.sync_api import expect

from halfbyte.simulator import Config, parse_link, simulate
from tests.browser.steps import enter, expect_result_of, percent, saved_rows


def cells(page, label):
    return page.get_by_role("row", name=label).locator("td.number")


def test_pins_are_overlaid_with_what_differs_and_a_link_carries_them(open_page):
    page = open_page("?v=1&off_policy=0")
    page.get_by_role("button", name="Pin to compare").click()
    page.get_by_role("tab", name="Compare").click()
    enter(page, "off_policy", 3)
    expect(cells(page, "Off-policy")).to_have_text(["0", "3"])
    page.get_by_role("button", name="Pin the present setting").click()
    page.get_by_label("Other formats").select_option("fp8")
    expect(cells(page, "Trainer format")).to_have_text(["BF16", "BF16", "FP8"])

    other = open_page(page.url)
    configs = [Config(off_policy=0), Config(off_policy=3)]
    results = [simulate(config) for config in (*configs, parse_link(page.url).config)]
    rates = [result["summary"]["tokens_per_s"] for result in results]
    expect(other.locator(".comparison tbody").first.get_by_role("rowheader")).to_have_text(
        ["Knobs that differ", "Off-policy, steps", "Sampler format", "Trainer format"]
    )
    gains = ["", *(f"+{percent(rate / rates[0] - 1)}" for rate in rates[1:])]
    expect(other.get_by_role("row", name="Throughput").locator(".detail")).to_have_text(gains)
    rewards = other.get_by_role("img", name="Reward by step")
    expect(rewards.locator(".legendtext")).to_have_text(["A: Synchronous BF16", "Pin B", "Present"])
    ends = rewards.evaluate("(chart) => chart.data.map(({ y }) => y.at(-1))")
    assert ends == [result["series"]["reward"][-1] for result in results]
    rows = {name: values for name, *values in saved_rows(other, "Comparison as CSV")}
    assert list(map(float, rows["tokens_per_s"])) == rates

    other.get_by_role("button", name="Load Pin B").click()
    expect_result_of(other, off_policy=3)
    other.get_by_role("button", name="Remove A").click()
    expect(other.get_by_role("columnheader")).to_contain_text(["Pin A"])
    assert other.url.count("pin=") == 1


def test_a_fifth_pin_is_refused_and_one_that_cannot_run_spares_the_others(open_page):
    pins = "pin=&pin=off_policy%3D2&pin=off_policy%3D3&pin=model%3Ddeepseek-v3%26gpus%3D8"
    page = open_page(f"?v=1&off_policy=4&{pins}")
    page.get_by_role("button", name="Pin to compare").click()
    expect(page.locator("#notice")).to_contain_text("holds 4")
    page.get_by_role("tab", name="Compare").click()
    expect(page.locator("#view-compare .problem")).to_contain_text(["Pin D"])
    expect(page.get_by_role("img", name="Drift by step").locator(".legendtext")).to_have_count(4)


def test_undo_and_back_take_back_a_whole_gesture_at_a_time(open_page):
    page = open_page()
    undo = page.get_by_role("button", name="Undo")
    expect(undo).to_be_disabled()
    box = page.get_by_label("Off-policy slider").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.09, box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.5, box["y"] + box["height"] / 2, steps=4)
    page.mouse.up()
    for _ in range(2):
        page.get_by_label("Weight sync slider").press("ArrowRight")
    page.get_by_role("tab", name="Compare").click()
    expect_result_of(page, off_policy=8, sync_interval=3)

    page.go_back()
    expect(page.get_by_role("tab", selected=True)).to_have_text("Simulate")
    page.keyboard.press("Control+z")
    expect_result_of(page, off_policy=8)
    page.reload()
    undo.click()
    expect_result_of(page)
    expect(undo).to_be_disabled()
    page.keyboard.press("Control+Shift+z")
    expect_result_of(page, off_policy=8)

    page.get_by_label("Open a link").press("Control+z")  # Here the keys belong to the text.
    page.get_by_role("switch", name="BF16 last 15%").check()
    expect_result_of(page, off_policy=8, bf16_last_fraction=0.15)


def test_the_tour_goes_by_keyboard_from_synchronous_to_collapse_and_recovery(open_page):
    page = open_page("?v=1&tour=1")
    tour = page.get_by_role("region", name="Tour")
    expect(tour).to_contain_text(expect_result_of(page, off_policy=0)["verdict"])
    tour.get_by_role("link", name="Next").focus()
    steps = {"Asynchronous": "holds", "Low precision": "holds", "Collapse": "collapses", "Recovery": "holds"}
    for title, outlook in steps.items():
        link = tour.locator(".next").get_attribute("href")
        page.keyboard.press("Enter")
        expect(tour.get_by_role("heading")).to_contain_text(title)
        assert page.url.endswith(link)
        result = expect_result_of(page, **parse_link(link).config.explicit)
        assert result["outlook"] == outlook
        expect(tour.locator("b")).to_have_text(result["verdict"])

    enter(page, "off_policy", 5)
    expect(tour).to_contain_text("The knobs have moved")
    tour.get_by_role("link", name="End the tour").click()
    expect(tour).to_be_hidden()
    assert "off_policy=5" in page.url and "tour" not in page.url
