"""Each link of docs/guide.md opens, and shows what the text says of it."""

import json
import re
from pathlib import Path
from urllib.parse import urljoin, urlsplit

from playwright.sync_api import expect

from halfbyte.simulator import Config
from halfbyte.simulator.result.prediction import predict
from tests.browser.steps import saved

DOCUMENT = Path(__file__).parents[2] / "docs" / "guide.md"
# A busy machine takes far longer over a view's runs than a user's does.
PATIENT = {"timeout": 180_000}


def links_under(question):
    section = DOCUMENT.read_text().split(f"## {question}\n")[1].split("\n## ")[0]
    return [f"?{urlsplit(link).query}" for link in re.findall(r"\]\((http://127[^)]+)\)", section)]


def numbers(locator, pattern):
    """What the pattern's groups catch, once the text is there."""
    expect(locator).to_contain_text(re.compile(pattern), **PATIENT)
    groups = re.search(pattern, locator.text_content()).groups()
    return [float(group.replace(",", "").replace("\N{MINUS SIGN}", "-")) for group in groups]


def test_why_is_fp8_no_faster(open_page):
    (link,) = links_under("Why is FP8 no faster?")
    page = open_page(link)
    peak, realised = numbers(
        page.locator("#why-waterfall"), r"FP8 peaks at ([\d.]+) .* realises (\d+(?:\.\d+)?)"
    )
    assert peak == 2
    assert realised < 1.2
    (gain,) = numbers(page.locator("#why-faster tr", has_text="KV cache format: BF16 → FP8"), r"\+(\d+)%")
    assert 1 + gain / 100 > realised
    factors = {
        step["name"]: step["factor"] for step in json.loads(saved(page, "Why as JSON"))["waterfall"]["steps"]
    }
    assert set(sorted(factors, key=factors.get)[:3]) == {"coverage", "fixed_work", "attention"}


def test_why_does_async_lose_to_sync(open_page):
    (link,) = links_under("Why does async lose to sync?")
    page = open_page(link)
    headline = page.locator("#speedup-colocated")
    assert numbers(headline, r"([\d.]+). synchronous BF16, colocated")[0] < 1
    assert (
        numbers(page.locator("#bottleneck"), r"Sampling is the bottleneck: the trainer idles for (\d+)%")[0]
        > 75
    )
    expect(page.locator("#why-memory")).to_contain_text("The trainer has 12 GPUs")
    page.locator("#why-faster").get_by_role("button", name="Apply Sampler GPUs").click(**PATIENT)
    expect(headline).to_have_text(re.compile(r"^[1-9]"))


def test_can_i_halve_my_samplers(open_page):
    explained, compared = links_under("Can I halve my samplers?")
    page = open_page(explained)
    assert -33 < numbers(page.locator("#why-fewer"), r"With 4 of the 8 .* change by (-\d+)%")[0] < 0

    page.goto(urljoin(page.url, compared))
    rows = page.locator(".comparison tr")
    expect(rows.filter(has_text="Sampler GPUs").locator(".number")).to_have_text(["8", "4", "4"], **PATIENT)
    throughputs, margins = (
        [numbers(cell, r"(.?[\d,]+)")[0] for cell in rows.filter(has_text=name).locator(".number").all()]
        for name in ("Throughput", "Stability margin")
    )
    eight, four, four_in_mxfp8 = throughputs
    assert four < four_in_mxfp8
    assert four_in_mxfp8 > 0.9 * eight
    assert margins[2] < margins[0]


def test_how_stale_is_safe(open_page):
    (link,) = links_under("How stale is safe?")
    page = open_page("?v=1&steps=2")
    with page.expect_response("**/api/map", **PATIENT) as answer:
        page.goto(urljoin(page.url, link))
    expect(page.locator("figure:has(#map-chart)")).to_have_attribute("aria-busy", "false", **PATIENT)
    expect(page.locator("#map-chart")).to_contain_text("critical mismatch")
    # Chromium doesn't keep the body of an answer that the page streamed, so ask again.
    again = page.request.post(answer.value.url, data=answer.value.request.post_data)
    axes, *cells = map(json.loads, again.text().splitlines())
    assert (axes["x"]["name"], axes["y"]["name"]) == ("off_policy", "precision")

    def row(label):
        index = [tick["label"] for tick in axes["y"]["ticks"]].index(label)
        return sorted((cell for cell in cells if cell["row"] == index), key=lambda cell: cell["column"])

    def first_past_the_line(label):
        return next(cell["column"] for cell in row(label) if cell["collapse_risk"] >= 0.5)

    none, one, *_, long, longest = row("BF16")
    assert none["tokens_per_s"] < one["tokens_per_s"] < longest["tokens_per_s"] < 1.05 * long["tokens_per_s"]
    assert one["collapse_risk"] <= 0.1 < longest["collapse_risk"]
    assert first_past_the_line("NVFP4") <= first_past_the_line("BF16")
    at_the_line = Config(**axes["x"]["ticks"][first_past_the_line("BF16")]["knobs"])
    margins = [
        predict(at_the_line.replace(**change)).summary["stability_margin"]
        for change in ({}, {"learning_rate": 5e-7}, {"steps": 100})
    ]
    assert margins[0] < min(margins[1:])


def test_should_i_drop_or_pace(open_page):
    sampling, tools = links_under("Should I drop or pace?")
    page = open_page(sampling)
    figures = (
        r"(\d+)% of the longest.* (\d+)% of the shortest.* ([\d,]+) tokens, against ([\d,]+).* ([+-]\d+)%"
    )
    longest, shortest, trained_tokens, generated_tokens, gain = numbers(
        page.locator("#why-dropping"), figures
    )
    expect(page.locator("#bottleneck")).to_contain_text("Sampling is the bottleneck")
    assert gain < 0
    assert shortest < 33
    assert longest > 50
    assert trained_tokens < 0.9 * generated_tokens

    page.goto(urljoin(page.url, tools))
    *_, less_biased_tokens, _, gain = numbers(page.locator("#why-dropping"), figures)
    expect(page.locator("#bottleneck")).to_contain_text("Tool waits are the bottleneck")
    assert gain > 0
    assert less_biased_tokens > trained_tokens
