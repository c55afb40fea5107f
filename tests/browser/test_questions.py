"""Each link of docs/guide.md opens, and shows what the text says of it."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import expect

from tests.browser.steps import (
    answer,
    numbers,
    press,
    saved,
    saved_rows,
)

DOCUMENT = Path(__file__).parents[2] / "docs" / "guide.md"


def links_under(question):
    section = DOCUMENT.read_text().split(f"## {question}\n")[1].split("\n## ")[0]
    return [f"?{urlsplit(link).query}" for link in re.findall(r"\]\((http://127[^)]+)\)", section)]


def faster(page):
    answer(page, "changes").scroll_into_view_if_needed()
    return page.get_by_role("group", name="Faster changes")


def test_why_is_fp8_no_faster(open_page):
    (link,) = links_under("Why is FP8 no faster?")
    page = open_page(link)
    peak, realised = numbers(answer(page, "why"), r"FP8 peaks at ([\d.]+) .* realises (\d+(?:\.\d+)?)")
    steps = json.loads(saved(page, "Why as JSON"))["waterfall"]["steps"]
    (gain,) = numbers(faster(page), r"KV cache format: BF16 → FP8.*?\+(\d+)%")
    assert peak == 2
    assert realised < min(1.2, 1 + gain / 100)
    largest_losses = sorted(steps, key=lambda step: step["factor"])[:3]
    assert {step["name"] for step in largest_losses} == {"coverage", "fixed_work", "attention"}


def test_why_does_async_lose_to_sync(open_page):
    (link,) = links_under("Why does async lose to sync?")
    page = open_page(link)
    speed = page.locator("#figure-speed")
    assert numbers(speed, r"([\d.]+)")[0] < 1
    (idle,) = numbers(
        page.locator("#bottleneck"), r"Sampling is the bottleneck: the trainer idles for (\d+)%"
    )
    assert idle > 75
    expect(answer(page, "why")).to_contain_text("The trainer has 12 GPUs")
    press(faster(page).get_by_role("button", name="Apply Sampler GPUs"))
    expect(speed).to_have_text(re.compile(r"^[1-9]"))


def test_can_i_halve_my_samplers(open_page):
    explained, compared = links_under("Can I halve my samplers?")
    (change,) = numbers(answer(open_page(explained), "why"), r"With 4 of the 8 .*? change by (.\d+)%")

    rows = {name: values for name, *values in saved_rows(open_page(compared), "Comparison as CSV")}
    assert -33 < change < 0
    assert rows["sampler_gpus"] == ["8", "4", "4"]
    eight, four, four_in_mxfp8 = map(float, rows["tokens_per_s"])
    assert four < 0.95 * eight < four_in_mxfp8
    assert float(rows["stability_margin"][2]) < float(rows["stability_margin"][0])


def test_how_stale_is_safe(open_page):
    (link,) = links_under("How stale is safe?")
    page = open_page(link)
    page.get_by_role("button", name="Stability map as a table").click()
    header, *rows = saved_rows(page, "CSV")
    cells = [dict(zip(header, row, strict=True)) for row in rows]
    speeds, risks = (
        [float(cell[name]) for cell in cells if cell["rollout_format"] == "bf16"]
        for name in ("tokens_per_s", "collapse_risk")
    )
    assert speeds[0] < speeds[1] < speeds[-1] < 1.05 * speeds[-2]
    assert risks[0] < risks[-1] < risks[0] + 0.1


def test_should_i_drop_or_pace(open_page):
    figures = (
        r"(\d+)% of the longest.*? (\d+)% of the shortest.*? ([\d,]+) tokens, against ([\d,]+).*? ([-+]\d+)%"
    )
    sampling, tools = links_under("Should I drop or pace?")
    page = open_page(sampling)
    longest, shortest, trained_tokens, generated_tokens, gain = numbers(answer(page, "why"), figures)
    expect(page.locator("#bottleneck")).to_contain_text("Sampling is the bottleneck")
    page = open_page(tools)
    *_, less_biased_tokens, _, tools_gain = numbers(answer(page, "why"), figures)
    expect(page.locator("#bottleneck")).to_contain_text("Tool waits are the bottleneck")
    assert gain < 0 < tools_gain
    assert shortest < 33 < 50 < longest
    assert trained_tokens < min(0.9 * generated_tokens, less_biased_tokens)
