"""The Map view."""

from playwright.sync_api import expect

from halfbyte.simulator import Config
from halfbyte.simulator.search import stream_map
from tests.browser.steps import enter, expect_result_of

KNOBS = {"steps": 100, "batch_size": 8, "group_size": 4}
LINK = "?v=1&view=map&steps=100&batch_size=8&group_size=4"
TRACE = "(name) => document.getElementById('map-chart').data.find((trace) => trace.name === name)"


def settled(page):
    page.wait_for_selector('#view-map figure[aria-busy="false"]', state="attached")
    return page


def click_cell(page, column, row, columns, rows):
    box = page.locator("#map-chart .nsewdrag").bounding_box()
    x, y = (column + 0.5) / columns, 1 - (row + 0.5) / rows
    page.mouse.click(box["x"] + x * box["width"], box["y"] + y * box["height"])


def test_a_click_moves_the_setting_and_its_dot_without_a_new_map(open_page):
    page = settled(open_page(LINK))
    maps = []
    page.on("request", lambda request: request.url.endswith("api/map") and maps.append(request))
    click_cell(page, 4, 2, columns=12, rows=10)
    expect_result_of(page, **KNOBS, off_policy=4, rollout_format="fp8", train_format="fp8")
    page.wait_for_function(
        f"() => {{ const {{ x, y }} = ({TRACE})('present setting'); return Math.round(x[0]) === 4 && y[0] === 2; }}"
    )
    with page.expect_request("**/api/map"):
        enter(page, "batch_size", 4)
    assert [request.post_data_json["batch_size"] for request in maps] == [4]


def test_the_line_parts_the_cells_that_hold_from_those_that_collapse(open_page):
    page = settled(
        open_page(LINK + "&rollout_format=mxfp4&view.map.x=learning_rate&view.map.y=routing_replay")
    )
    _, *cells = stream_map(Config(**KNOBS, rollout_format="mxfp4"), x="learning_rate", y="routing_replay")
    holds = {(cell["column"], cell["row"]): cell["stability_margin"] > 0 for cell in cells}
    between = {
        (column + right / 2, row + up / 2)
        for (column, row), here in holds.items()
        for right, up in ((1, 0), (0, 1))
        if holds.get((column + right, row + up), here) != here
    }
    line = page.evaluate(TRACE, "critical mismatch")
    middles = [
        [(start + end) / 2 for start, end in zip(line[axis][::3], line[axis][1::3], strict=True)]
        for axis in "xy"
    ]
    assert set(zip(*middles, strict=True)) == between != set()


def test_by_keyboard_on_a_narrow_screen_it_reads_cells_and_will_not_enter_a_refused_one(open_page):
    page = open_page(LINK + "&view.map.y=placement", width=360)
    page.get_by_role("combobox", name="Up", exact=True).select_option("staleness_rule")
    expect(page.locator("#map-chart")).to_contain_text("refused")
    settled(page).locator("#map-chart").focus()
    for key in ("ArrowUp", "ArrowUp", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#map-reading")).to_contain_text("Off-policy 0, Staleness rule Queue. Refused:")
    expect_result_of(page, **KNOBS)
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect_result_of(page, **KNOBS, off_policy=2, staleness_rule="queue")
    assert "view.map.y=staleness_rule" in page.url
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


def test_axes_that_clash_are_explained_and_the_same_one_twice_swaps_them(open_page):
    page = open_page(LINK + "&view.map.x=train_format")
    expect(page.locator("#view-map .problem")).to_contain_text("Both axes would set train_format")
    page.get_by_role("combobox", name="Up", exact=True).select_option("placement")
    page.get_by_role("combobox", name="Across").select_option("placement")
    expect(page.get_by_role("combobox", name="Up", exact=True)).to_have_value("train_format")
    expect(settled(page).locator("#map-chart .xtitle")).to_have_text("Placement")
    expect(page.locator("#view-map .problem")).to_be_hidden()
