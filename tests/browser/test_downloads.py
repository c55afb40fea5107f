"""Results and charts as files, and users' text in them."""

import json
import struct
from xml.etree import ElementTree

from playwright.sync_api import expect

from halfbyte.simulator import Config, simulate
from tests.browser.steps import saved, saved_rows

LABELS = ['<a href="x">run</a> &amp; %{x}', "=1+1", "@sum", '-a,"b"\nc']
DRAW_LABELS = """async (labels) => {
    const { chart, plainText } = await import("./static/plot.js");
    const figure = chart("Labels");
    document.getElementById("views").append(figure.node);
    await figure.draw(labels.map((label) => ({ x: [1], y: [-2], name: plainText(label) })), { showlegend: true });
}"""


def test_the_result_and_each_chart_download(open_page):
    page = open_page("?v=1&steps=50")
    result = simulate(Config(steps=50))
    assert json.loads(saved(page, "JSON"))["summary"] == result["summary"]
    figures = {name: rest for _, name, *rest in saved_rows(page, "CSV")}
    assert list(map(float, figures["step_time_s"])) == [
        result["summary"]["step_time_s"],
        *result["ranges"]["step_time_s"],
    ]
    assert figures["model"][0] == result["config"]["model"]
    header, *steps = saved_rows(page, "CSV by step")
    assert [float(row[header.index("reward")]) for row in steps] == result["series"]["reward"]

    labels = {
        "Timeline": "Trainer",
        "Reward": "median",
        "Mismatch by cause": "staleness",
        "Drift": "tipping point",
    }
    for title, label in labels.items():
        svg = ElementTree.fromstring(saved(page, f"{title} as SVG"))
        assert label in "".join(svg.itertext())
        png = saved(page, f"{title} as PNG")
        assert png.startswith(b"\x89PNG") and len(png) > 15_000  # A blank one is smaller.
        assert struct.unpack(">I", png[16:20])[0] == 2 * int(svg.get("width"))


def test_text_stays_text_in_a_chart_its_table_and_its_csv(open_page):
    page = open_page("?v=1&steps=50")
    page.evaluate(DRAW_LABELS, LABELS)
    expect(page.get_by_role("img", name="Labels").locator(".legendtext").first).to_have_text(LABELS[0])
    page.get_by_role("button", name="Labels as a table").click()
    expect(page.locator("dialog td").first).to_have_text(LABELS[0])
    with page.expect_download() as download:
        page.get_by_role("dialog").get_by_role("button", name="CSV").click()
    assert download.value.path().read_bytes().decode().split("\r\n")[2:5] == [
        "'=1+1,1,-2",
        "'@sum,1,-2",
        '"\'-a,""b""\nc",1,-2',
    ]
